//! Deciding: from an owner's ledger and what it now declares, the next ledger. No I/O.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use granary_render::{Kind, Manifest, Owner, Rendering, Unit};
use jiff::Timestamp;

use crate::{
    ledger::{Account, Claim, Entry, Ledger, Stage},
    sink::Rollout,
};

/// What planning needs to know beyond the owner itself.
pub trait Surroundings {
    /// Who else has this.
    fn rival(&self, claim: &Claim) -> Option<&Owner>;
    /// Whether the sinks have carried the entry out: put it in place or, if it is due, removed it.
    fn is_done(&self, entry: &Entry) -> bool;
    /// Whether the entry is valid and lacks only an address or port that another object holds.
    fn awaits_allocation(&self, entry: &Entry) -> bool;
    /// How the entry's pods are doing, if the cluster has this very version of it.
    fn rollout(&self, entry: &Entry) -> Option<Rollout>;
}

/// Why a valid definition is not in the ledger.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// Someone else has what it needs.
    Taken(String),
}

#[derive(Debug)]
pub struct Plan {
    pub ledger: Ledger,
    pub obstacles: BTreeMap<String, Obstacle>,
    /// When time alone will change the plan.
    pub review_at: Option<Timestamp>,
}

pub struct Planner<'a, S> {
    pub surroundings: &'a S,
    pub prune_delay: Duration,
    pub now: Timestamp,
}

impl<S: Surroundings> Planner<'_, S> {
    /// `declared` is `None` while the owner has declared nothing, which is not the same as declaring no services.
    pub fn plan(&self, ledger: &Ledger, declared: Option<&Rendering>) -> Plan {
        let mut plan = Plan { ledger: ledger.clone(), obstacles: BTreeMap::new(), review_at: None };
        if let Some(declared) = declared {
            self.take_in(&mut plan, declared);
        }
        for account in plan.ledger.values_mut() {
            for job in account.entries.iter_mut().filter(|entry| entry.manifest.id.kind == Kind::Job) {
                job.has_run |= self.surroundings.rollout(job).is_some_and(|rollout| rollout.is_finished);
            }
            plan.review_at = plan.review_at.into_iter().chain(self.retire(account)).min();
        }
        plan.ledger.retain(|_, account| !account.entries.is_empty());
        plan
    }

    fn take_in(&self, plan: &mut Plan, declared: &Rendering) {
        let units: HashMap<&str, &Unit> = declared.units.iter().map(|unit| (unit.key.as_str(), unit)).collect();
        // Built on the first change: most plans have none.
        let mut holders: Option<HashMap<Claim, String>> = None;
        for unit in &declared.units {
            let Ok(manifests) = &unit.outcome else {
                plan.ledger.get_mut(&unit.key).into_iter().for_each(reprieve);
                continue;
            };
            let current = plan.ledger.get(&unit.key).into_iter().flat_map(Account::current);
            if current.map(|entry| &entry.manifest).eq(manifests) {
                continue;
            }
            let holders = holders.get_or_insert_with(|| holders_of(&plan.ledger));
            match self.obstacle(unit, manifests, holders, &units) {
                Some(obstacle) => {
                    plan.ledger.get_mut(&unit.key).into_iter().for_each(reprieve);
                    plan.obstacles.insert(unit.key.clone(), obstacle);
                }
                None => self.release(&mut plan.ledger, unit, manifests, holders),
            }
        }
        // A slip of indentation hides one service inside another, so only a valid whole withdraws anything.
        if declared.faults.is_empty() && declared.units.iter().all(|unit| unit.outcome.is_ok()) {
            let absent = plan.ledger.iter_mut().filter(|(key, _)| !units.contains_key(key.as_str()));
            for entry in absent.flat_map(|(_, account)| &mut account.entries) {
                if matches!(entry.stage, Stage::Current | Stage::Replaced) {
                    entry.stage = Stage::Withdrawn { since: self.now };
                }
            }
        }
    }

    fn obstacle(
        &self,
        unit: &Unit,
        manifests: &[Arc<Manifest>],
        holders: &HashMap<Claim, String>,
        units: &HashMap<&str, &Unit>,
    ) -> Option<Obstacle> {
        manifests.iter().flat_map(|manifest| Claim::all_of(manifest)).find_map(|claim| {
            let sibling = || {
                let sibling = units.get(holders.get(&claim).filter(|key| **key != unit.key)?.as_str())?;
                let keeps_it = |manifests: &Vec<Arc<Manifest>>| {
                    manifests.iter().flat_map(|manifest| Claim::all_of(manifest)).any(|kept| kept == claim)
                };
                sibling.outcome.as_ref().ok().is_none_or(keeps_it).then(|| format!("`{}`", sibling.key))
            };
            let holder = self.surroundings.rival(&claim).map(Owner::to_string).or_else(sibling)?;
            Some(Obstacle::Taken(format!("{claim} belongs to {holder}: choose another name, or remove it there first")))
        })
    }

    /// Makes `manifests` the unit's current entries, and starts retiring what they do not take over.
    fn release(
        &self,
        ledger: &mut Ledger,
        unit: &Unit,
        manifests: &[Arc<Manifest>],
        holders: &mut HashMap<Claim, String>,
    ) {
        let before = ledger.get(&unit.key).map_or(&[][..], |account| &account.entries);
        let entry = |manifest: &Arc<Manifest>| {
            let same = before.iter().find(|entry| entry.manifest.digest == manifest.digest);
            Entry { has_run: same.is_some_and(|entry| entry.has_run), ..Entry::new(manifest.clone()) }
        };
        let entries: Vec<Entry> = manifests.iter().map(entry).collect();
        for manifest in manifests {
            // With `create: false` the object is let go rather than deleted, so it counts as taken over too.
            let claims = [Some(Claim::Object(manifest.id.clone())), manifest.path.clone().map(Claim::File)];
            for claim in claims.into_iter().flatten() {
                if let Some(account) = holders.get(&claim).and_then(|key| ledger.get_mut(key)) {
                    give_up(account, &claim);
                }
            }
            holders.extend(Claim::all_of(manifest).map(|claim| (claim, unit.key.clone())));
        }
        let account = ledger.entry(unit.key.clone()).or_default();
        account.service.clone_from(&unit.service);
        for entry in account.entries.iter_mut().filter(|entry| entry.stage == Stage::Current) {
            let has_successor = manifests.iter().any(|manifest| same_part(manifest.id.kind, entry.manifest.id.kind));
            entry.stage = if has_successor { Stage::Replaced } else { Stage::Withdrawn { since: self.now } };
        }
        account.entries.extend(entries);
    }

    /// Moves entries towards removal, and says when the next one falls due.
    fn retire(&self, account: &mut Account) -> Option<Timestamp> {
        account.entries.retain(|entry| entry.stage != Stage::Due || !self.surroundings.is_done(entry));
        let mut review_at = None;
        for index in 0..account.entries.len() {
            let entry = &account.entries[index];
            let is_due = match entry.stage {
                Stage::Current | Stage::Due => false,
                Stage::Withdrawn { since } => {
                    let due_at = since.saturating_add(self.prune_delay).unwrap_or(Timestamp::MAX);
                    review_at = review_at.into_iter().chain(Some(due_at).filter(|at| *at > self.now)).min();
                    due_at <= self.now
                }
                Stage::Replaced => account
                    .current()
                    .filter(|successor| same_part(successor.manifest.id.kind, entry.manifest.id.kind))
                    .all(|successor| {
                        self.surroundings.is_done(successor) || self.surroundings.awaits_allocation(successor)
                    }),
            };
            if is_due {
                account.entries[index].stage = Stage::Due;
            }
        }
        review_at
    }
}

/// Whether two kinds play the same part in a service, so that one can succeed the other.
fn same_part(one: Kind, other: Kind) -> bool {
    one == other || (one.is_workload() && other.is_workload())
}

fn holders_of(ledger: &Ledger) -> HashMap<Claim, String> {
    let entries = ledger.iter().flat_map(|(key, account)| account.entries.iter().map(move |entry| (key, entry)));
    entries.flat_map(|(key, entry)| Claim::all_of(&entry.manifest).map(|claim| (claim, key.clone()))).collect()
}

/// Strips a claim from the account's entries, and drops those left with nothing.
fn give_up(account: &mut Account, claim: &Claim) {
    for entry in &mut account.entries {
        match claim {
            Claim::Object(id) if entry.manifest.id == *id => Arc::make_mut(&mut entry.manifest).apply = false,
            Claim::File(path) if entry.manifest.path.as_ref() == Some(path) => {
                Arc::make_mut(&mut entry.manifest).path = None
            }
            _ => {}
        }
    }
    account.entries.retain(|entry| entry.manifest.apply || entry.manifest.path.is_some());
}

/// A withdrawn service that returns keeps its last good version, even if the new one cannot be used.
fn reprieve(account: &mut Account) {
    if account.current().next().is_none() {
        for entry in &mut account.entries {
            if matches!(entry.stage, Stage::Withdrawn { .. }) {
                entry.stage = Stage::Current;
            }
        }
    }
}
