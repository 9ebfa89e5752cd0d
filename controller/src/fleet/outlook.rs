//! What would change if all that is declared took effect.

use std::{collections::HashSet, sync::Arc};

use granary_render::{Context, Manifest, Owner, Policy, Rendering};

use super::{Fleet, SharedFleet, books::Book};
use crate::{ledger::Stage, plan::Obstacle};

/// Files to try in place of the controller's own.
#[derive(Default)]
pub struct Candidates {
    pub control: Option<Rendering>,
    pub policy: Option<Policy>,
}

pub enum Prospect {
    /// It may differ from what is in place.
    Put(Arc<Manifest>),
    Remove(Arc<Manifest>),
    /// A definition that is accepted now would not be.
    Refuse {
        key: String,
        reason: String,
    },
}

impl SharedFleet {
    /// Takes the lock for one owner at a time, so that edits pass.
    pub fn outlook(&self, candidates: &Candidates) -> Vec<(Owner, Prospect)> {
        let owners = [Owner::Control].into_iter().chain(self.node_keys().into_iter().map(Owner::Node));
        let of_owner = |owner: Owner| {
            let prospects = self.lock().prospects(&owner, candidates);
            prospects.into_iter().map(move |prospect| (owner.clone(), prospect))
        };
        owners.flat_map(of_owner).collect()
    }
}

impl Fleet {
    pub(super) fn render_node(&self, key: &str, policy: &Policy) -> Option<Rendering> {
        let node = self.nodes.get(key)?;
        let (context, declaration) =
            (Context { instance: &self.settings.instance, storage: &self.storage }, node.published()?.declaration()?);
        Some(granary_render::node(&context, policy, &self.roster, &node.enrolment.placement(), declaration))
    }

    fn prospects(&self, owner: &Owner, candidates: &Candidates) -> Vec<Prospect> {
        let Some(book) = self.books.get(owner) else { return Vec::new() };
        let mut candidate = match owner {
            Owner::Control => candidates.control.clone(),
            Owner::Node(key) => candidates.policy.as_ref().and_then(|policy| self.render_node(key, policy)),
        };
        candidate.iter_mut().for_each(|candidate| candidate.stamp(|id| self.config_maps.digest(id)));
        let units = candidate.as_ref().or(book.declared.as_ref()).into_iter().flat_map(|declared| &declared.units);
        let (mut prospects, mut declared, mut kept) = (Vec::new(), HashSet::new(), HashSet::new());
        let valid = book.valid_units();
        for unit in units {
            let is_taken = candidate.is_none() && matches!(book.obstacles.get(&unit.key), Some(Obstacle::Taken(_)));
            match &unit.outcome {
                Ok(manifests) if !is_taken => {
                    declared.extend(manifests.iter().map(|manifest| &manifest.id));
                    let open = manifests.iter().filter(|manifest| {
                        !manifest.is_plain_file() && !self.is_in_place(owner, book, &unit.key, manifest)
                    });
                    prospects.extend(open.cloned().map(Prospect::Put));
                    continue;
                }
                Err(faults) if candidate.is_some() && valid.contains_key(unit.key.as_str()) => {
                    let reason = Vec::from_iter(faults.iter().map(ToString::to_string)).join("\n");
                    prospects.push(Prospect::Refuse { key: unit.key.clone(), reason });
                }
                _ => {}
            }
            kept.insert(&unit.key);
        }
        let is_whole =
            kept.is_empty() && candidate.as_ref().or(book.declared.as_ref()).is_some_and(|all| all.faults.is_empty());
        for (key, account) in &book.ledger {
            let is_changing = !kept.contains(key) && (is_whole || valid.contains_key(key.as_str()));
            let going = account.entries.iter().filter(|entry| {
                entry.is_pruned()
                    && !declared.contains(&entry.manifest.id)
                    && (is_changing || entry.stage != Stage::Current)
            });
            prospects.extend(going.map(|entry| Prospect::Remove(entry.manifest.clone())));
        }
        prospects
    }

    /// A paused owner's objects may have been edited, so they are always compared.
    fn is_in_place(&self, owner: &Owner, book: &Book, key: &str, manifest: &Manifest) -> bool {
        let mut current = book.ledger.get(key).into_iter().flat_map(|account| account.current());
        current.any(|entry| {
            *entry.manifest == *manifest && (entry.has_run || (!self.is_paused(owner) && self.sinks.is_done(entry)))
        })
    }
}
