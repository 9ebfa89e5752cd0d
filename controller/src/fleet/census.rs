//! Counting the fleet, for `granary status` and the metrics.

use std::collections::BTreeMap;

use granary_proto::Report;
use granary_render::Owner;
use granary_runtime::report::State;
use jiff::Timestamp;

use super::{Fleet, SharedFleet};
use crate::ledger::{self, Entry};

type Counts = BTreeMap<&'static str, u32>;

#[derive(Debug, Default)]
pub struct Census {
    pub nodes: Counts,
    pub services: Counts,
    pub objects: Counts,
    /// Whether each of the operator's files is unusable.
    pub input_faults: Counts,
    pub unready_services: u32,
    pub held_removals: u32,
    pub paused_nodes: u32,
    pub first_expiry: Option<Timestamp>,
}

impl SharedFleet {
    /// Takes the lock for one node at a time, so that edits pass.
    pub fn census(&self) -> Census {
        let zeroes = |states: &[&'static str]| states.iter().map(|state| (*state, 0)).collect();
        let mut census = Census {
            nodes: zeroes(&["connected", "away", "waiting"]),
            services: zeroes(&["applied", "pending", "refused", "held", "removing"]),
            objects: zeroes(&["applied", "pending", "failed", "removing"]),
            ..Census::default()
        };
        for key in self.node_keys() {
            let fleet = self.lock();
            let Some(node) = fleet.node_by_key(&key) else { continue };
            let state = if !node.is_accepted() {
                "waiting"
            } else if node.is_connected() {
                "connected"
            } else {
                "away"
            };
            *census.nodes.entry(state).or_default() += 1;
            census.paused_nodes += u32::from(fleet.is_paused(&node.owner()));
            census.first_expiry = census.first_expiry.into_iter().chain([node.enrolment.certified_until]).min();
            census.count(&fleet, &node.owner(), &fleet.report(node));
        }
        let fleet = self.lock();
        census.count(&fleet, &Owner::Control, &fleet.control_report());
        census.input_faults = [("pillar", &fleet.control_problem), ("policy", &fleet.policy_problem)]
            .map(|(input, problem)| (input, problem.is_some().into()))
            .into();
        census
    }
}

impl Census {
    fn count(&mut self, fleet: &Fleet, owner: &Owner, report: &Report) {
        for service in &report.services {
            *self.services.entry(State::from(service.state()).name()).or_default() += 1;
            self.unready_services += u32::from(service.rollout.as_ref().is_some_and(|rollout| !rollout.complete));
        }
        let Some(book) = fleet.books.get(owner) else { return };
        self.held_removals += book.leftovers(owner).iter().map(|leftover| u32::from(leftover.is_held)).sum::<u32>();
        for entry in ledger::entries(&book.ledger) {
            *self.objects.entry(fleet.sinks.state_of(entry)).or_default() += 1;
        }
    }
}

impl Fleet {
    /// An owner's entries, each with the key of its definition and its state.
    pub fn placed(&self, owner: &Owner) -> impl Iterator<Item = (&String, &Entry, &'static str)> {
        let accounts = self.books.get(owner).into_iter().flat_map(|book| &book.ledger);
        accounts.flat_map(move |(key, account)| {
            account.entries.iter().map(move |entry| (key, entry, self.sinks.state_of(entry)))
        })
    }
}
