//! Holding removals when too many come at once, as they do when a shared class is broken.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
};

use granary_render::{ObjectId, Owner};
use jiff::{SignedDuration, Timestamp};
use tracing::{info, warn};

use super::{Fleet, books::Book};
use crate::{
    ledger::{Ledger, Removal, Stage},
    plan::{Losses, Obstacle, survives},
    sink::Urgency,
};

const MOST_NODES: usize = 10;
const WINDOW: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub struct Brake {
    /// When each node last withdrew or renamed something. More than are needed to trip it are not kept.
    recent: HashMap<Owner, Timestamp>,
    /// The nodes with held removals. While there are any, later ones are held too.
    holding: HashSet<Owner>,
}

impl Brake {
    pub fn is_too_much(&self, owner: &Owner, losses: &Losses, now: Timestamp) -> bool {
        match owner {
            // Taking out one definition is an ordinary edit, even if it is most of a small pillar.
            Owner::Control => losses.definitions > 1 && losses.objects * 2 > losses.of,
            Owner::Node(_) => {
                let others =
                    self.recent.iter().filter(|(node, at)| *node != owner && now.duration_since(**at) < WINDOW);
                !self.holding.is_empty() || others.count() >= MOST_NODES
            }
        }
    }

    /// Notes that a node has withdrawn or renamed something.
    pub fn note(&mut self, owner: &Owner, at: Timestamp) {
        self.recent.insert(owner.clone(), at);
        if self.recent.len() > MOST_NODES + 1 {
            let oldest = self.recent.iter().min_by_key(|(_, at)| **at).map(|(node, _)| node.clone());
            self.recent.retain(|node, _| Some(node) != oldest.as_ref());
        }
    }

    /// Follows a change of a node's ledger. If that trips the brake, returns the nodes that led up to it.
    pub fn update(&mut self, owner: &Owner, ledger: &Ledger) -> Vec<Owner> {
        if !ledger.values().any(|account| account.removal == Removal::Held) {
            self.holding.remove(owner);
        } else if self.holding.insert(owner.clone()) && self.holding.len() == 1 {
            warn!(
                "more than {MOST_NODES} nodes have withdrawn or renamed services, so removals are held: see `granary prune`"
            );
            return self.recent.keys().cloned().collect();
        }
        Vec::new()
    }
}

/// An object that is no longer declared.
pub struct Leftover {
    pub owner: Owner,
    pub id: ObjectId,
    pub is_held: bool,
}

impl Book {
    /// The objects that wait for the prune delay or for an operator.
    pub fn leftovers(&self, owner: &Owner) -> Vec<Leftover> {
        let (valid, mut leftovers) = (LazyCell::new(|| self.valid_units()), Vec::new());
        for (key, account) in &self.ledger {
            let is_renamed = self.obstacles.get(key) == Some(&Obstacle::Removal);
            let successors = if is_renamed { valid.get(key.as_str()) } else { None };
            let entries = account.entries.iter().filter(|entry| match entry.stage {
                Stage::Withdrawn { .. } => true,
                Stage::Current => successors.is_some_and(|successors| !survives(&entry.manifest, *successors)),
                Stage::Replaced | Stage::Due => false,
            });
            leftovers.extend(entries.filter(|entry| entry.is_pruned()).map(|entry| Leftover {
                owner: owner.clone(),
                id: entry.manifest.id.clone(),
                is_held: account.removal == Removal::Held,
            }));
        }
        leftovers
    }
}

impl Fleet {
    /// Every owner's [`Book::leftovers`], in order.
    pub fn leftovers(&self) -> Vec<Leftover> {
        let mut leftovers = Vec::from_iter(self.books.iter().flat_map(|(owner, book)| book.leftovers(owner)));
        leftovers.sort_by(|one, other| (&one.owner, &one.id).cmp(&(&other.owner, &other.id)));
        leftovers
    }

    /// Lets the held removals go ahead, and starts counting afresh.
    pub fn confirm_removals(&mut self) {
        let owners = Vec::from_iter(self.brake.holding.iter().cloned().chain([Owner::Control]));
        for owner in owners {
            self.amend(&owner, Urgency::Bulk, |ledger| {
                let held = ledger.values_mut().filter(|account| account.removal == Removal::Held);
                held.for_each(|account| account.removal = Removal::Confirmed);
            });
        }
        self.brake.recent.clear();
        info!("an operator confirmed the held removals");
    }
}
