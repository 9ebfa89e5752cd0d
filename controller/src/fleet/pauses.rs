//! Whose objects and files an operator wants left alone for now.

use std::collections::BTreeSet;

use granary_pillar::Target;
use granary_render::Owner;
use serde::{Deserialize, Serialize};
use tracing::info;

use super::{Fleet, NodeKey};
use crate::{sink::Urgency, store::Key};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pauses {
    /// Covers the control pillar, and nodes that enrol later.
    everything: bool,
    /// The nodes for which the opposite holds.
    except: BTreeSet<NodeKey>,
}

impl Pauses {
    pub fn cover(&self, owner: &Owner) -> bool {
        self.everything != matches!(owner, Owner::Node(key) if self.except.contains(key))
    }

    /// Says whether there was anything to forget.
    pub(super) fn forget(&mut self, node: &str) -> bool {
        self.except.remove(node)
    }
}

impl Fleet {
    pub fn is_paused(&self, owner: &Owner) -> bool {
        // Forgetting a node is an order to remove what it has.
        self.pauses.cover(owner) && !matches!(owner, Owner::Node(key) if !self.nodes.contains_key(key))
    }

    /// Pauses or resumes the nodes of a target, or without one, everything. Returns the nodes' names.
    pub fn set_paused(&mut self, target: Option<&Target>, paused: bool) -> Vec<String> {
        let before = self.pauses.clone();
        let nodes = self.nodes.iter().filter(|(_, node)| target.is_none_or(|target| node.is_in(target)));
        let mut names = Vec::new();
        if target.is_none() {
            self.pauses = Pauses { everything: paused, except: BTreeSet::new() };
        }
        for (key, node) in nodes {
            names.push(node.name().to_string());
            if paused == self.pauses.everything {
                self.pauses.except.remove(key);
            } else {
                self.pauses.except.insert(key.clone());
            }
        }
        let changed = self.books.keys().filter(|owner| before.cover(owner) != self.pauses.cover(owner));
        for owner in Vec::from_iter(changed.cloned()) {
            self.books.entry(owner.clone()).and_modify(|book| book.is_handed_over = false);
            if paused {
                // At once, so that nothing new starts after the operator has been told.
                self.sinks.release(&owner);
            }
            self.replan(owner, Urgency::Bulk);
        }
        self.mark_unsaved(Key::Pauses);
        info!(nodes = names.len(), "an operator has {} writing", if paused { "paused" } else { "resumed" });
        names
    }
}
