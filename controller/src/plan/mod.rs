//! Deciding: from an owner's ledger and what it now declares, the next ledger. No I/O.
//!
//! A changed definition enters the ledger unless someone else has what it needs (`claims`), too
//! much is being removed at once (`removal`), or too many nodes are restarting it (`restart`).

mod claims;
mod removal;
mod restart;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use claims::Holders;
use granary_render::{Directory, Kind, Manifest, ObjectId, Owner, Quota, Rendering, Unit};
use jiff::Timestamp;
pub use removal::{Losses, survives};

use crate::{
    ledger::{Account, Claim, Entry, Ledger, Removal, Stage},
    sink::Rollout,
};

/// What planning needs to know beyond the owner itself.
pub trait Surroundings {
    /// Who else has this.
    fn rival(&self, claim: &Claim) -> Option<&Owner>;
    /// Whether the sinks have carried the entry out: put it in place or, if it is due, removed it.
    fn is_done(&self, entry: &Entry) -> bool;
    /// Whether the cluster has been asked, and has an object in the entry's way.
    fn is_foreign(&self, entry: &Entry) -> bool;
    /// Whether the entry is in the cluster, or lacks only an address or port that another object holds.
    /// Its file counts only if it goes to no cluster.
    fn can_take_over(&self, entry: &Entry) -> bool;
    /// How the entry's pods are doing, if the cluster has this very version of it.
    fn rollout(&self, entry: &Entry) -> Option<Rollout>;
    fn has_directory(&self, directory: &Directory) -> bool;
    /// Whether any owner has a workload that uses this ConfigMap.
    fn is_used(&self, id: &ObjectId) -> bool;
    /// Whether a workload has ready pods to lose, or may have.
    fn is_serving(&self, id: &ObjectId) -> bool;
    /// Whether the cluster has another version of this workload from the same owner, with ready pods.
    fn serves_other_version(&self, manifest: &Manifest) -> bool;
    /// Whether the owner may stop its ready pods of a service now.
    fn may_restart(&self, service: &str) -> bool;
    /// The owner's limits, if it has any.
    fn quota(&self, staying: Vec<&Manifest>, leaving: Vec<&Manifest>) -> Option<Quota>;
    /// Whether these losses need an operator's word.
    fn is_too_much(&self, losses: &Losses) -> bool;
}

/// Why a valid definition is not in effect.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// Someone else has what it needs, or the owner's other services fill its limits.
    Taken(String),
    /// Too many nodes are restarting this service.
    Turn(String),
    /// It would remove its predecessor while removals are held.
    Removal,
    /// Its node has not made its directory.
    Directory,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub ledger: Ledger,
    pub obstacles: BTreeMap<String, Obstacle>,
    /// Whether the owner has withdrawn or renamed something that was in place until now.
    pub gives_up: bool,
    /// When time alone will change the plan.
    pub review_at: Option<Timestamp>,
}

pub struct Planner<'a, S> {
    pub surroundings: &'a S,
    pub prune_delay: Duration,
    /// When the controller started. Before that, no node could say that a service has returned.
    pub started_at: Timestamp,
    pub now: Timestamp,
}

/// An owner's declaration, by key.
struct Declared<'a> {
    units: HashMap<&'a str, &'a Unit>,
    /// A slip of indentation hides one service inside another, so only a valid whole withdraws anything.
    /// A refused newcomer may be a service that is gone under its old key.
    is_whole: bool,
}

impl<'a> Declared<'a> {
    fn new(rendering: Option<&'a Rendering>, ledger: &Ledger) -> Self {
        // A template that fails says nothing against the rest of the pillar.
        let is_config =
            |account: &Account| account.entries.iter().all(|entry| entry.manifest.id.kind == Kind::ConfigMap);
        let units = rendering.iter().flat_map(|rendering| &rendering.units);
        Self {
            is_whole: rendering.is_some_and(|rendering| rendering.faults.is_empty())
                && units.clone().all(|unit| {
                    unit.outcome.is_ok()
                        || ledger.get(&unit.key).is_some_and(|account| unit.is_denied || is_config(account))
                }),
            units: units.map(|unit| (unit.key.as_str(), unit)).collect(),
        }
    }
}

impl<S: Surroundings> Planner<'_, S> {
    /// `rendering` is `None` while the owner has declared nothing, which is not the same as declaring no services.
    pub fn plan(&self, ledger: &Ledger, rendering: Option<&Rendering>) -> Plan {
        let mut plan = Plan { ledger: ledger.clone(), ..Plan::default() };
        let declared = Declared::new(rendering, ledger);
        self.weigh_losses(&mut plan, &declared);
        self.take_in(&mut plan, rendering.map_or(&[], |rendering| &rendering.units), &declared);
        self.withdraw(&mut plan, &declared);
        for (key, account) in &mut plan.ledger {
            for job in account.entries.iter_mut().filter(|entry| entry.manifest.id.kind == Kind::Job) {
                job.has_run |= self.surroundings.rollout(job).is_some_and(|rollout| rollout.is_finished);
            }
            if let Err(obstacle) = self.adopt(account) {
                plan.obstacles.entry(key.clone()).or_insert(obstacle);
            }
            self.finish_restart(account);
            plan.review_at = plan.review_at.into_iter().chain(self.retire(account)).min();
        }
        plan.ledger.retain(|_, account| !account.entries.is_empty());
        plan
    }

    fn take_in(&self, plan: &mut Plan, units: &[Unit], declared: &Declared) {
        // Built on the first change: most plans have none.
        let (mut holders, mut quota) = (None, None);
        for unit in units {
            let Ok(manifests) = &unit.outcome else { continue };
            let current = plan.ledger.get(&unit.key).into_iter().flat_map(Account::current);
            if current.clone().map(|entry| &entry.manifest).eq(manifests) {
                continue;
            }
            let holders = holders.get_or_insert_with(|| Holders::of(&plan.ledger));
            let admitted = self.admit(&plan.ledger, unit, manifests, holders, declared).and_then(|restarts| {
                if let Some(quota) = quota.get_or_insert_with(|| self.quota(&plan.ledger, declared)) {
                    let (old, new) = (current.map(|entry| &*entry.manifest), manifests.iter().map(Arc::as_ref));
                    quota.replace(old, new).map_err(Obstacle::Taken)?;
                }
                Ok(restarts)
            });
            match admitted {
                Ok(restarts) => {
                    let account = self.release(&mut plan.ledger, unit, manifests, holders);
                    account.restarting = account.restarting.take().or(restarts);
                }
                Err(obstacle) => {
                    let objects = manifests.iter().map(|manifest| Claim::Object(manifest.id.clone()));
                    for key in objects.filter_map(|claim| holders.get(&claim)).chain([&unit.key]) {
                        plan.ledger.get_mut(key).into_iter().for_each(removal::reprieve);
                    }
                    plan.obstacles.insert(unit.key.clone(), obstacle);
                }
            }
        }
    }

    fn quota(&self, ledger: &Ledger, declared: &Declared) -> Option<Quota> {
        let (mut staying, mut leaving) = (Vec::new(), Vec::new());
        for (key, account) in ledger {
            let is_withdrawn = declared.is_whole && !declared.units.contains_key(key.as_str());
            for entry in &account.entries {
                let side = if entry.stage == Stage::Current && !is_withdrawn { &mut staying } else { &mut leaving };
                side.push(&*entry.manifest);
            }
        }
        self.surroundings.quota(staying, leaving)
    }

    /// Whether a change may go ahead, and if so, which service it restarts.
    fn admit(
        &self,
        ledger: &Ledger,
        unit: &Unit,
        manifests: &[Arc<Manifest>],
        holders: &Holders,
        declared: &Declared,
    ) -> Result<Option<String>, Obstacle> {
        self.check_claims(unit, manifests, holders, declared)?;
        if unit.directory.as_ref().is_some_and(|directory| !self.surroundings.has_directory(directory)) {
            return Err(Obstacle::Directory);
        }
        let held = ledger.get(&unit.key).filter(|account| account.removal == Removal::Held);
        if held.is_some_and(|account| removal::would_lose_at_once(account, manifests)) {
            return Err(Obstacle::Removal);
        }
        self.take_turn(ledger, unit, manifests, holders)
    }
}

/// Whether two kinds play the same part in a service, so that one can succeed the other.
fn same_part(one: Kind, other: Kind) -> bool {
    one == other || (one.is_workload() && other.is_workload())
}
