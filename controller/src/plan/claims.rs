//! Passing objects and files from one definition to another. Each has one holder at a time.

use std::{collections::HashMap, sync::Arc};

use granary_render::{Manifest, Owner, Unit};

use super::{Declared, Obstacle, Planner, Surroundings, same_part};
use crate::ledger::{Account, Adoption, Claim, Entry, Ledger, Stage};

/// The key of the account that has each claim.
pub(super) struct Holders(HashMap<Claim, String>);

impl Holders {
    pub fn of(ledger: &Ledger) -> Self {
        let entries = ledger.iter().flat_map(|(key, account)| account.entries.iter().map(move |entry| (key, entry)));
        Self(
            entries.flat_map(|(key, entry)| Claim::all_of(&entry.manifest).map(|claim| (claim, key.clone()))).collect(),
        )
    }

    pub fn get(&self, claim: &Claim) -> Option<&String> {
        self.0.get(claim)
    }
}

impl<S: Surroundings> Planner<'_, S> {
    pub(super) fn check_claims(
        &self,
        unit: &Unit,
        manifests: &[Arc<Manifest>],
        holders: &Holders,
        declared: &Declared,
    ) -> Result<(), Obstacle> {
        for claim in claims_of(manifests) {
            let sibling = || {
                let key = holders.get(&claim).filter(|key| **key != unit.key)?;
                let keeps_it = match &declared.units.get(key.as_str())?.outcome {
                    Ok(manifests) => claims_of(manifests).any(|kept| kept == claim),
                    Err(_) => true,
                };
                keeps_it.then(|| format!("`{key}`"))
            };
            if let Some(holder) = self.surroundings.rival(&claim).map(Owner::to_string).or_else(sibling) {
                let reason = format!("{claim} belongs to {holder}: choose another name, or remove it there first");
                return Err(Obstacle::Taken(reason));
            }
        }
        Ok(())
    }

    /// Makes `manifests` the unit's current entries, and starts retiring what they do not take over.
    pub(super) fn release<'a>(
        &self,
        ledger: &'a mut Ledger,
        unit: &Unit,
        manifests: &[Arc<Manifest>],
        holders: &mut Holders,
    ) -> &'a mut Account {
        let before = ledger.get(&unit.key).map_or(&[][..], |account| &account.entries);
        let entry = |manifest: &Arc<Manifest>| {
            let earlier = before.iter().find(|entry| entry.manifest.id == manifest.id);
            Entry {
                has_run: earlier.is_some_and(|entry| entry.has_run && entry.manifest.digest == manifest.digest),
                adoption: earlier.map_or(Adoption::None, |entry| entry.adoption),
                ..Entry::new(manifest.clone())
            }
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
            holders.0.extend(Claim::all_of(manifest).map(|claim| (claim, unit.key.clone())));
        }
        let account = ledger.entry(unit.key.clone()).or_default();
        account.service.clone_from(&unit.service);
        for entry in account.entries.iter_mut().filter(|entry| entry.stage == Stage::Current) {
            let has_successor = manifests.iter().any(|manifest| same_part(manifest.id.kind, entry.manifest.id.kind));
            entry.stage = if has_successor { Stage::Replaced } else { Stage::Withdrawn { since: self.now } };
        }
        account.entries.extend(entries);
        account
    }
}

fn claims_of(manifests: &[Arc<Manifest>]) -> impl Iterator<Item = Claim> {
    manifests.iter().flat_map(|manifest| Claim::all_of(manifest))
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
