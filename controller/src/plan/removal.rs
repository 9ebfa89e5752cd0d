//! The way out of the ledger: withdrawn, perhaps held, due, and gone.

use std::{collections::HashSet, sync::Arc};

use granary_render::{Kind, Manifest, ObjectId};
use jiff::Timestamp;

use super::{Declared, Plan, Planner, Surroundings, same_part};
use crate::ledger::{self, Account, Entry, Ledger, Removal, Stage};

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
        let wanted: HashSet<&ObjectId> = manifests.map(|manifest| &manifest.id).collect();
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
                counts(entry) && !wanted.contains(&entry.manifest.id) && (lets_go || entry.stage != Stage::Current)
            });
            // A ConfigMap's name changes with each version, which is no loss.
            let lost = lost.filter(|entry| unit.is_none() || entry.manifest.id.kind != Kind::ConfigMap);
            let (objects, is_new) = (lost.clone().count(), lost.clone().any(|entry| entry.stage == Stage::Current));
            if objects == 0 {
                account.removal = Removal::Free;
            } else if account.removal != Removal::Confirmed {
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
    pub(super) fn withdraw(&self, ledger: &mut Ledger, declared: &Declared) {
        let absent =
            ledger.iter_mut().filter(|(key, _)| declared.is_whole && !declared.units.contains_key(key.as_str()));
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
                Stage::Withdrawn { .. } if account.removal == Removal::Held => false,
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

/// Whether an entry is an object that is still there, and whose removal would destroy it.
fn counts(entry: &Entry) -> bool {
    matches!(entry.stage, Stage::Current | Stage::Withdrawn { .. }) && entry.is_pruned()
}

/// Whether `manifests` would replace one of the account's objects with another.
pub(super) fn is_renamed(account: &Account, manifests: &[Arc<Manifest>]) -> bool {
    account.current().map(|entry| &entry.manifest.id).any(|old| {
        let mut successors = manifests.iter().filter(|new| same_part(new.id.kind, old.kind)).peekable();
        successors.peek().is_some() && successors.all(|new| new.id != *old)
    })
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
