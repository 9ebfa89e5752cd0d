//! The way out of the ledger: withdrawn, perhaps held, due, and gone.

use std::{collections::HashMap, sync::Arc};

use granary_render::{Kind, Manifest, ObjectId};
use jiff::Timestamp;
use serde::Deserialize;

use super::{Declared, Obstacle, Plan, Planner, Surroundings, same_part};
use crate::ledger::{self, Account, Entry, Removal, Stage};

/// What an owner stands to lose without an operator having confirmed it.
#[derive(Debug, Default)]
pub struct Losses {
    pub definitions: usize,
    pub objects: usize,
    /// How many objects it has in all.
    pub of: usize,
    /// Whether any of them was meant to stay until now.
    pub is_new: bool,
}

impl<S: Surroundings> Planner<'_, S> {
    /// Decides for each account whether it may lose what is no longer declared.
    pub(super) fn weigh_losses(&self, plan: &mut Plan, declared: &Declared) {
        let manifests = declared.units.values().flat_map(|unit| unit.outcome.iter().flatten());
        let wanted: HashMap<&ObjectId, &Arc<Manifest>> = manifests.map(|manifest| (&manifest.id, manifest)).collect();
        let mut losses =
            Losses { of: ledger::entries(&plan.ledger).filter(|entry| counts(entry)).count(), ..Losses::default() };
        let mut losers = Vec::new();
        for (key, account) in &mut plan.ledger {
            let unit = declared.units.get(key.as_str());
            if unit.is_some_and(|unit| unit.outcome.is_err()) {
                reprieve(account);
            }
            let lets_go = unit.map_or(declared.is_whole, |unit| unit.outcome.is_ok());
            let lost = account.entries.iter().filter(|entry| {
                counts(entry)
                    && !survives(&entry.manifest, wanted.get(&entry.manifest.id).copied())
                    && (lets_go || entry.stage != Stage::Current)
            });
            // A ConfigMap's name changes with each version, which is no loss.
            let lost = lost.filter(|entry| unit.is_none() || entry.manifest.id.kind != Kind::ConfigMap);
            let (objects, is_new) = (lost.clone().count(), lost.clone().any(|entry| entry.stage == Stage::Current));
            // A confirmed rename that is still waiting for its turn says nothing about a withdrawal.
            if objects == 0 || (is_new && unit.is_none() && account.removal == Removal::Confirmed) {
                account.removal = Removal::Free;
            }
            if objects > 0 && account.removal != Removal::Confirmed {
                losses.definitions += 1;
                losses.objects += objects;
                losses.is_new |= is_new;
                losers.push(account);
            }
        }
        plan.gives_up = losses.is_new;
        if !losers.is_empty() && self.surroundings.is_too_much(&losses) {
            losers.into_iter().for_each(|account| account.removal = Removal::Held);
        }
    }

    /// Starts the prune delay for the definitions that are gone.
    pub(super) fn withdraw(&self, Plan { ledger, obstacles, .. }: &mut Plan, declared: &Declared) {
        // A definition that cannot come in yet may be the successor of one that is gone.
        if !declared.is_whole
            || obstacles.iter().any(|(key, obstacle)| *obstacle != Obstacle::Directory && !ledger.contains_key(key))
        {
            return;
        }

        let absent = ledger.iter_mut().filter(|(key, _)| !declared.units.contains_key(key.as_str()));
        for entry in absent.flat_map(|(_, account)| &mut account.entries) {
            if matches!(entry.stage, Stage::Current | Stage::Replaced) {
                entry.stage = Stage::Withdrawn { since: self.now };
            }
        }
    }

    /// Moves entries towards removal, and says when the next one falls due.
    pub(super) fn retire(&self, account: &mut Account) -> Option<Timestamp> {
        account.entries.retain(|entry| entry.stage != Stage::Due || !self.surroundings.is_done(entry));
        let mut review_at = None;
        for index in 0..account.entries.len() {
            let entry = &account.entries[index];
            let is_due = match entry.stage {
                Stage::Current | Stage::Due => false,
                _ if entry.manifest.apply && self.surroundings.is_used(&entry.manifest.id) => false,
                Stage::Withdrawn { .. } if account.removal == Removal::Held => false,
                Stage::Withdrawn { since } => {
                    let due_at = since.max(self.started_at).saturating_add(self.prune_delay).unwrap_or(Timestamp::MAX);
                    review_at = review_at.into_iter().chain(Some(due_at).filter(|at| *at > self.now)).min();
                    due_at <= self.now
                }

                Stage::Replaced => account
                    .current()
                    // Until the new workload is in, the old pods need the rest of what they had.
                    .filter(|successor| {
                        successor.manifest.id.kind.is_workload() || successor.manifest.id.kind == entry.manifest.id.kind
                    })
                    .all(|successor| self.surroundings.can_take_over(successor)),
            };
            if is_due {
                account.entries[index].stage = Stage::Due;
            }
        }
        review_at
    }
}

/// Whether an entry is an object that is still there, and whose removal would destroy it.
fn counts(entry: &Entry) -> bool {
    matches!(entry.stage, Stage::Current | Stage::Withdrawn { .. }) && entry.is_pruned()
}

/// Whether an object is still declared, and not scaled down to nothing.
pub fn survives<'a>(old: &Manifest, declared: impl IntoIterator<Item = &'a Arc<Manifest>>) -> bool {
    let has_no_replicas = |manifest: &Manifest| {
        serde_json::from_str::<Scalable>(manifest.json.get()).is_ok_and(|workload| workload.spec.replicas == 0)
    };
    let new = declared.into_iter().find(|new| new.id == old.id);
    new.is_some_and(|new| new.digest == old.digest || !has_no_replicas(new) || has_no_replicas(old))
}

#[derive(Deserialize)]
struct Scalable {
    spec: Scale,
}

#[derive(Deserialize)]
struct Scale {
    replicas: u32,
}

/// Whether `manifests` would do away with one of the account's objects without the prune delay.
pub(super) fn would_lose_at_once(account: &Account, manifests: &[Arc<Manifest>]) -> bool {
    account
        .current()
        .map(|entry| &entry.manifest)
        .any(|old| !survives(old, manifests) && manifests.iter().any(|new| same_part(new.id.kind, old.id.kind)))
}

/// A withdrawn service that returns keeps its last good version, even if the new one cannot be used.
pub(super) fn reprieve(account: &mut Account) {
    if account.current().next().is_none() {
        for entry in &mut account.entries {
            if matches!(entry.stage, Stage::Withdrawn { .. }) {
                entry.stage = Stage::Current;
            }
        }
    }
}
