//! One enrolled node.

use std::sync::Arc;

use granary_pillar::{NodeName, Target, Value};
use granary_render::Owner;
use jiff::Timestamp;

use super::{Enrolment, Published, Session, budget::Budget, directories::Directories};

pub struct Node {
    pub(super) enrolment: Enrolment,
    /// Its entry in the mine.
    pub(super) published: Option<Arc<Published>>,
    /// A newer snapshot that the reconciler has yet to take in.
    pub(super) incoming: Option<Arc<Published>>,
    pub(super) session: Option<Session>,
    /// Never stored: a node that only comes and goes causes no writes.
    pub(super) disconnected_at: Option<Timestamp>,
    /// When a second agent with its identity was last turned away, and from where.
    pub(super) rival: Option<(Timestamp, String)>,
    pub(super) budget: Budget,
    pub(super) directories: Directories,
}

impl Node {
    pub(super) fn new(enrolment: Enrolment, published: Option<Arc<Published>>) -> Self {
        Self {
            enrolment,
            published,
            incoming: None,
            session: None,
            disconnected_at: None,
            rival: None,
            budget: Budget::new(),
            directories: Directories::default(),
        }
    }

    pub fn name(&self) -> &NodeName {
        &self.enrolment.name
    }

    pub fn owner(&self) -> Owner {
        Owner::Node(self.name().key().into())
    }

    pub fn published(&self) -> Option<&Arc<Published>> {
        self.published.as_ref()
    }

    pub fn grains(&self) -> &Value {
        self.published.as_ref().map_or(&Value::Null, |published| &published.grains)
    }

    pub fn is_in(&self, target: &Target) -> bool {
        target.matches(self.name(), self.grains())
    }

    pub fn enrolment(&self) -> &Enrolment {
        &self.enrolment
    }

    pub fn is_accepted(&self) -> bool {
        self.enrolment.is_accepted
    }

    pub fn is_connected(&self) -> bool {
        self.session.is_some()
    }

    pub fn last_seen(&self) -> Option<Timestamp> {
        let last_snapshot = || self.published.as_ref().map(|published| published.snapshot.received_at);
        self.is_connected().then(Timestamp::now).or(self.disconnected_at).or_else(last_snapshot)
    }

    pub fn agent_version(&self) -> &str {
        let stored = || self.published.as_ref().map(|published| published.snapshot.agent_version.as_str());
        self.session.as_ref().map(|session| session.hello.version.as_str()).or_else(stored).unwrap_or_default()
    }

    pub(super) fn newest(&self) -> Option<&Arc<Published>> {
        self.incoming.as_ref().or(self.published.as_ref())
    }
}
