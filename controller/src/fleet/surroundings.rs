//! The fleet and the sinks, as one owner's planner sees them.

use granary_render::{Directory, Manifest, ObjectId, Owner, Quota};
use jiff::Timestamp;

use super::Fleet;
use crate::{
    ledger::{Claim, Entry},
    plan::{Losses, Surroundings},
    sink::{Cluster, Failure, Progress, Rollout},
};

pub struct View<'a> {
    pub owner: &'a Owner,
    pub fleet: &'a Fleet,
    pub now: Timestamp,
}

impl View<'_> {
    /// Turns are for nodes, and without a cluster there is no readiness to go by.
    fn cluster_for_turns(&self) -> Option<&Cluster> {
        self.fleet.sinks.cluster.as_deref().filter(|_| *self.owner != Owner::Control)
    }
}

impl Surroundings for View<'_> {
    fn rival(&self, claim: &Claim) -> Option<&Owner> {
        self.fleet.claims.holder(claim).filter(|holder| *holder != self.owner)
    }

    fn is_done(&self, entry: &Entry) -> bool {
        self.fleet.sinks.is_done(entry)
    }

    fn is_foreign(&self, entry: &Entry) -> bool {
        self.fleet.sinks.is_foreign(entry)
    }

    fn can_take_over(&self, entry: &Entry) -> bool {
        matches!(
            self.fleet.sinks.progress(entry).last(),
            None | Some(Progress::Done | Progress::Failed(Failure::Allocated(_)))
        )
    }

    fn rollout(&self, entry: &Entry) -> Option<Rollout> {
        self.fleet.sinks.rollout(entry)
    }

    fn has_directory(&self, directory: &Directory) -> bool {
        self.fleet.has_directory(directory)
    }

    fn is_used(&self, id: &ObjectId) -> bool {
        self.fleet.config_maps.is_used(id)
    }

    fn is_serving(&self, id: &ObjectId) -> bool {
        self.cluster_for_turns().is_some_and(|cluster| cluster.is_serving(id))
    }

    fn serves_other_version(&self, manifest: &Manifest) -> bool {
        self.cluster_for_turns().is_some_and(|cluster| cluster.serves_other_version(self.owner, manifest))
    }

    fn may_restart(&self, service: &str) -> bool {
        self.fleet.rollouts.may_restart(self.owner, service)
    }

    fn quota(&self, staying: Vec<&Manifest>, leaving: Vec<&Manifest>) -> Option<Quota> {
        let Owner::Node(key) = self.owner else { return None };
        Some(self.fleet.policy.quota(key, staying, leaving))
    }

    fn is_too_much(&self, losses: &Losses) -> bool {
        self.fleet.brake.is_too_much(self.owner, losses, self.now)
    }
}
