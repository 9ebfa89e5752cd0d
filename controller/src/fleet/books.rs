//! Each owner's way from a declaration to the sinks: render, plan, and after saving, hand over.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use granary_render::{Manifest, Owner, Rendering};
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};

use super::{Fleet, surroundings::View};
use crate::{
    ledger::{self, Claim, Ledger},
    plan::{Obstacle, Planner},
    sink::Urgency,
    store::Key,
};

/// Enough to share one disk flush among many owners, and few enough that an edit waits only milliseconds.
const OWNERS_PER_ROUND: usize = 64;
/// A plan takes in all of an owner's accounts. Past this many, one for each object that is done would fill a core.
const CROWDED: usize = 64;
const CROWDED_REVIEW_MILLIS: i64 = 200;

#[derive(Default)]
pub struct Book {
    pub declared: Option<Rendering>,
    /// Whether `declared` was rendered from the owner's latest input.
    pub is_rendered: bool,
    pub ledger: Ledger,
    /// Whether the sinks have this ledger.
    pub is_handed_over: bool,
    pub obstacles: BTreeMap<String, Obstacle>,
    /// When the input was received that the sinks have yet to hear of.
    pub changed_at: Option<Timestamp>,
}

impl Book {
    /// The objects of the valid definitions, by key.
    pub fn valid_units(&self) -> HashMap<&str, &[Arc<Manifest>]> {
        let units = self.declared.iter().flat_map(|declared| &declared.units);
        units.filter_map(|unit| Some((unit.key.as_str(), unit.outcome.as_deref().ok()?))).collect()
    }
}

/// Who has each object and file.
#[derive(Default)]
pub struct Claims {
    holders: HashMap<Claim, Owner>,
    /// Owners that want something which another has.
    contenders: HashSet<Owner>,
}

impl Claims {
    pub fn holder(&self, claim: &Claim) -> Option<&Owner> {
        self.holders.get(claim)
    }

    /// Follows a change of an owner's ledger, and says whether it has freed anything.
    pub fn transfer(&mut self, owner: &Owner, old: &Ledger, new: &Ledger) -> bool {
        let claims = |ledger: &Ledger| -> HashSet<Claim> {
            ledger::entries(ledger).flat_map(|entry| Claim::all_of(&entry.manifest)).collect()
        };
        let mut freed = claims(old);
        for claim in claims(new) {
            if !freed.remove(&claim) {
                self.holders.insert(claim, owner.clone());
            }
        }
        freed.iter().for_each(|claim| drop(self.holders.remove(claim)));
        !freed.is_empty()
    }
}

impl Fleet {
    /// Plans for the next few owners with news, and returns them for [`Fleet::hand_over`].
    pub fn plan_round(&mut self, now: Timestamp) -> Vec<(Owner, Urgency)> {
        while let Some((_, owner)) = self.reviews.first().filter(|(at, _)| *at <= now).cloned() {
            self.reviews.pop_first();
            self.replan(owner, Urgency::Bulk);
        }
        let mut round = Vec::new();
        for urgency in [Urgency::Edit, Urgency::Bulk] {
            let queue = &mut self.unplanned[urgency as usize];
            round.extend(queue.drain(..queue.len().min(OWNERS_PER_ROUND - round.len())).map(|owner| (owner, urgency)));
        }
        if self.unplanned.iter().any(|queue| !queue.is_empty()) {
            self.wake.notify_one();
        }
        for (owner, _) in &round {
            self.render(owner);
            self.plan(owner, now);
        }
        for owner in self.rollouts.call_next() {
            self.replan(owner, Urgency::Bulk);
        }
        round
    }

    /// Takes in the control pillar. If it could not be read, what it last declared stays.
    pub fn declare_control(&mut self, loaded: Result<Rendering, String>) {
        if let Some(storage) = loaded
            .as_ref()
            .ok()
            .and_then(|declared| declared.storage.as_ref())
            .filter(|storage| **storage != self.storage)
        {
            self.storage = storage.clone();
            self.rerender(self.nodes.keys().cloned().collect());
        }
        let book = self.books.entry(Owner::Control).or_default();
        book.changed_at = book.declared.is_some().then(Timestamp::now);
        self.control_problem = loaded.map(|declared| book.declared = Some(declared)).err();
        self.index_directories();
        self.replan(Owner::Control, Urgency::Bulk);
    }

    /// Has the reconciler look at an owner that the sinks have made progress for.
    pub fn note_progress(&mut self, owner: Owner, now: Timestamp) {
        let beat =
            TimestampRound::new().smallest(Unit::Millisecond).increment(CROWDED_REVIEW_MILLIS).mode(RoundMode::Ceil);
        if self.books.get(&owner).is_some_and(|book| book.ledger.len() > CROWDED)
            && let Ok(next_beat) = now.round(beat)
        {
            self.reviews.insert((next_beat, owner));
        } else {
            self.replan(owner, Urgency::Bulk);
        }
    }

    /// When time alone next gives the reconciler something to do.
    pub fn next_review(&self) -> Option<Timestamp> {
        self.reviews.first().map(|(at, _)| *at)
    }

    fn render(&mut self, owner: &Owner) {
        let Owner::Node(key) = owner else { return };
        let (Some(node), Some(book)) = (self.nodes.get_mut(key), self.books.get_mut(owner)) else {
            return;
        };
        if let Some(incoming) = node.incoming.take() {
            book.changed_at = Some(incoming.snapshot.received_at);
            node.published = Some(incoming);
            book.is_rendered = false;
            self.unsaved.insert(Key::Node(key.clone()));
        }
        if !std::mem::replace(&mut book.is_rendered, true) {
            let declared = self.render_node(key, &self.policy);
            self.books.entry(owner.clone()).or_default().declared = declared;
        }
    }

    fn plan(&mut self, owner: &Owner, now: Timestamp) {
        if let Some(declared) = self.books.get_mut(owner).and_then(|book| book.declared.as_mut()) {
            declared.stamp(|id| self.config_maps.digest(id));
        }
        let Some(book) = self.books.get(owner).filter(|_| !self.is_paused(owner)) else { return };
        let surroundings = View { owner, fleet: self, now };
        let planner = Planner {
            surroundings: &surroundings,
            prune_delay: self.settings.prune_delay,
            started_at: self.started_at,
            now,
        };
        let plan = planner.plan(&book.ledger, book.declared.as_ref());
        self.reviews.extend(plan.review_at.map(|at| (at, owner.clone())));
        if plan.gives_up && *owner != Owner::Control {
            self.brake.note(owner, now);
        }
        for obstacle in plan.obstacles.values() {
            match obstacle {
                Obstacle::Taken(_) => drop(self.claims.contenders.insert(owner.clone())),
                Obstacle::Turn(service) => self.rollouts.wait(owner, service),
                Obstacle::Removal | Obstacle::Directory => {}
            }
        }
        self.set_ledger(owner, plan.ledger).obstacles = plan.obstacles;
    }

    /// Changes a ledger on an operator's word.
    pub(super) fn amend(&mut self, owner: &Owner, urgency: Urgency, change: impl FnOnce(&mut Ledger)) {
        let Some(mut ledger) = self.books.get(owner).map(|book| book.ledger.clone()) else { return };
        change(&mut ledger);
        self.set_ledger(owner, ledger);
        self.replan(owner.clone(), urgency);
    }

    pub(super) fn set_ledger(&mut self, owner: &Owner, ledger: Ledger) -> &mut Book {
        let book = self.books.entry(owner.clone()).or_default();
        if book.ledger != ledger {
            match owner {
                Owner::Node(key) => {
                    self.unsaved.insert(Key::Node(key.clone()));
                    self.rollouts.update(owner, &book.ledger, &ledger);
                    self.unplanned[Urgency::Edit as usize].extend(self.brake.update(owner, &ledger));
                }
                Owner::Control => {
                    let changed =
                        book.ledger.keys().chain(ledger.keys()).filter(|key| book.ledger.get(*key) != ledger.get(*key));
                    self.unsaved.extend(changed.cloned().map(Key::Control));
                }
            }
            self.unplanned[Urgency::Bulk as usize].extend(self.config_maps.update(owner, &book.ledger, &ledger));
            if self.claims.transfer(owner, &book.ledger, &ledger) {
                self.unplanned[Urgency::Bulk as usize].extend(self.claims.contenders.drain());
            }
            book.ledger = ledger;
            book.is_handed_over = false;
            self.wake.notify_one();
        }
        book
    }

    /// Gives an owner's ledger to the sinks and reports to its agent, unless some of it is not durable yet.
    pub fn hand_over(&mut self, owner: &Owner, urgency: Urgency) {
        if self.is_unsaved(owner) {
            return self.tell_of_failed_save(owner);
        }
        let is_paused = self.is_paused(owner);
        let Some(book) = self.books.get_mut(owner) else { return };
        let changed_at = book.changed_at.take();
        if !std::mem::replace(&mut book.is_handed_over, true) && !is_paused {
            self.sinks.follow(owner, &book.ledger, urgency, changed_at);
        }
        let is_empty = book.ledger.is_empty();
        self.tell(owner);
        if let Owner::Node(key) = owner {
            self.watchers.tell(key);
            if is_empty && !self.nodes.contains_key(key) {
                self.books.remove(owner);
            }
        }
    }

    fn is_unsaved(&self, owner: &Owner) -> bool {
        match owner {
            Owner::Node(key) => {
                self.unsaved.contains(&Key::Node(key.clone())) || self.unsavable.contains_key(&Key::Node(key.clone()))
            }
            Owner::Control => {
                self.unsaved.iter().chain(self.unsavable.keys()).any(|key| matches!(key, Key::Control(_)))
            }
        }
    }
}
