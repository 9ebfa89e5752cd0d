//! Which version of each ConfigMap is in place, and whose workloads use it.

use std::collections::{HashMap, HashSet};

use granary_render::{Kind, ObjectId, Owner};

use crate::ledger::{self, Ledger, Stage};

#[derive(Default)]
pub struct ConfigMaps {
    in_place: HashMap<ObjectId, (Owner, String)>,
    users: HashMap<ObjectId, HashSet<Owner>>,
}

impl ConfigMaps {
    pub fn digest(&self, id: &ObjectId) -> Option<&str> {
        self.in_place.get(id).map(|(_, digest)| digest.as_str())
    }

    pub fn is_used(&self, id: &ObjectId) -> bool {
        self.users.contains_key(id)
    }

    /// Follows a change of an owner's ledger, and returns the owners whose plans that may change.
    pub fn update(&mut self, owner: &Owner, old: &Ledger, new: &Ledger) -> Vec<Owner> {
        let mut affected = Vec::new();
        let (used_before, used) = (used_in(old), used_in(new));
        for id in used_before.difference(&used) {
            if self.users.get_mut(id).is_some_and(|users| users.remove(owner) && users.is_empty()) {
                self.users.remove(id);
                affected.extend(self.in_place.get(id).map(|(holder, _)| holder.clone()));
            }
        }
        used.into_iter().for_each(|id| _ = self.users.entry(id).or_default().insert(owner.clone()));

        let (held_before, held) = (held_in(old), held_in(new));
        for (id, _) in held_before.symmetric_difference(&held) {
            self.in_place.remove(id);
            affected.extend(self.users.get(id).into_iter().flatten().cloned());
        }
        let fresh = held.difference(&held_before);
        self.in_place.extend(fresh.map(|(id, digest)| ((*id).clone(), (owner.clone(), (*digest).to_owned()))));
        affected
    }
}

fn used_in(ledger: &Ledger) -> HashSet<ObjectId> {
    ledger::entries(ledger).flat_map(|entry| entry.manifest.config_maps()).collect()
}

fn held_in(ledger: &Ledger) -> HashSet<(&ObjectId, &str)> {
    let entries =
        ledger::entries(ledger).filter(|entry| entry.manifest.id.kind == Kind::ConfigMap && entry.stage != Stage::Due);
    entries.map(|entry| (&entry.manifest.id, entry.manifest.digest.as_str())).collect()
}
