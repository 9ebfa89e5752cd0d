//! All that the controller knows. It does no I/O: callers change it under one lock, and it notes
//! which owners need planning and which records need saving for the reconciler to pick up.

mod adoption;
mod books;
mod brake;
mod budget;
mod census;
mod changes;
mod config_maps;
mod directories;
mod enrolment;
mod node;
mod outlook;
mod pauses;
mod records;
mod report;
mod rollouts;
mod session;
mod snapshot;
mod surroundings;
mod telling;
mod tokens;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use books::{Book, Claims};
use brake::Brake;
pub use census::Census;
pub use changes::Changes;
use changes::Watchers;
use config_maps::ConfigMaps;
pub use enrolment::{Enrolment, JoinError};
use granary_pillar::Target;
use granary_render::{Directory, ObjectId, Owner, Policy, Roster, Storage};
use indexmap::IndexSet;
use jiff::Timestamp;
pub use node::Node;
pub use outlook::{Candidates, Prospect};
use parking_lot::{Mutex, MutexGuard};
pub use pauses::Pauses;
pub use rollouts::MaxUnavailable;
use rollouts::Rollouts;
pub use session::{Admission, Session, SessionError, SessionId, Signal};
pub use snapshot::{Published, Snapshot};
pub use tokens::Token;
use tokio::sync::{Notify, oneshot};

use crate::{
    control::Member,
    ledger::Claim,
    sink::{Sinks, Urgency},
    store::Key,
};

/// A node's name in lower case, which is how names are compared.
pub type NodeKey = Arc<str>;

#[derive(Clone, Debug)]
pub struct Settings {
    pub instance: String,
    pub prune_delay: Duration,
    pub max_unavailable: MaxUnavailable,
}

/// Learns the keys that could not be saved, and why.
pub type SaveWaiter = oneshot::Sender<Arc<[(Key, String)]>>;

pub struct Fleet {
    settings: Settings,
    sinks: Arc<Sinks>,
    tokens: HashMap<String, Token>,
    nodes: BTreeMap<NodeKey, Node>,
    /// Which node each Kubernetes Node name stands for.
    hosts: HashMap<String, NodeKey>,
    books: HashMap<Owner, Book>,
    claims: Claims,
    rollouts: Rollouts,
    brake: Brake,
    config_maps: ConfigMaps,
    pauses: Pauses,
    policy: Policy,
    roster: Roster,
    storage: Storage,
    control_directories: HashMap<NodeKey, Vec<Directory>>,
    /// Why the control pillar cannot be read, if so.
    control_problem: Option<String>,
    policy_problem: Option<String>,
    /// The owners to plan for, by urgency.
    unplanned: [IndexSet<Owner>; 2],
    reviews: BTreeSet<(Timestamp, Owner)>,
    unsaved: BTreeSet<Key>,
    /// Records whose last save failed, and why.
    unsavable: BTreeMap<Key, String>,
    save_waiters: Vec<SaveWaiter>,
    watchers: Watchers,
    sessions_started: u64,
    started_at: Timestamp,
    wake: Arc<Notify>,
}

impl Fleet {
    pub fn new(settings: Settings, policy: Policy, sinks: Arc<Sinks>) -> Self {
        Self {
            rollouts: Rollouts::new(settings.max_unavailable),
            brake: Brake::default(),
            config_maps: ConfigMaps::default(),
            pauses: Pauses::default(),
            policy,
            roster: Roster::default(),
            storage: Storage::new(),
            control_directories: HashMap::new(),
            settings,
            sinks,
            tokens: HashMap::new(),
            nodes: BTreeMap::new(),
            hosts: HashMap::new(),
            books: HashMap::new(),
            claims: Claims::default(),
            control_problem: None,
            policy_problem: None,
            unplanned: Default::default(),
            reviews: BTreeSet::new(),
            unsaved: BTreeSet::new(),
            unsavable: BTreeMap::new(),
            save_waiters: Vec::new(),
            watchers: Watchers::default(),
            sessions_started: 0,
            started_at: Timestamp::now(),
            wake: Arc::default(),
        }
    }

    /// The nodes that a target matches, in order of name.
    pub fn matching<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a Node> {
        self.nodes.values().filter(|node| node.is_in(target))
    }

    /// Judges every node anew. What the policy now refuses keeps running as it is.
    pub fn set_policy(&mut self, loaded: Result<Policy, String>) {
        self.policy_problem = loaded.as_ref().err().cloned();
        self.replan(Owner::Control, Urgency::Bulk);
        if let Ok(policy) = loaded
            && self.policy != policy
        {
            self.policy = policy;
            self.rerender(self.nodes.keys().cloned().collect());
        }
    }

    fn rerender(&mut self, nodes: Vec<NodeKey>) {
        for owner in nodes.into_iter().map(Owner::Node) {
            self.books.entry(owner.clone()).and_modify(|book| book.is_rendered = false);
            self.replan(owner, Urgency::Bulk);
        }
    }

    /// Whether some ledger has this object.
    pub fn keeps(&self, id: ObjectId) -> bool {
        self.claims.holder(&Claim::Object(id)).is_some()
    }

    pub fn sinks(&self) -> &Arc<Sinks> {
        &self.sinks
    }

    pub fn instance(&self) -> &str {
        &self.settings.instance
    }

    /// Has the reconciler look at an owner.
    pub fn replan(&mut self, owner: Owner, urgency: Urgency) {
        self.unplanned[urgency as usize].insert(owner);
        self.wake.notify_one();
    }

    fn mark_unsaved(&mut self, key: Key) {
        self.unsaved.insert(key);
        self.wake.notify_one();
    }
}

/// The fleet, as tasks share it.
#[derive(Clone)]
pub struct SharedFleet {
    fleet: Arc<Mutex<Fleet>>,
    wake: Arc<Notify>,
}

impl SharedFleet {
    pub fn new(fleet: Fleet) -> Self {
        Self { wake: fleet.wake.clone(), fleet: Arc::new(Mutex::new(fleet)) }
    }

    pub fn lock(&self) -> MutexGuard<'_, Fleet> {
        self.fleet.lock()
    }

    /// For going through the nodes in order without holding the lock.
    pub fn node_keys(&self) -> Vec<NodeKey> {
        self.lock().nodes.keys().cloned().collect()
    }

    /// The nodes of a target on names that have published.
    pub fn members(&self, target: &Target) -> Vec<Member> {
        let member = |node: &Node| {
            let grains = node.published()?.clone();
            Some(Member { node: node.enrolment.placement(), grains })
        };
        self.lock().matching(target).filter_map(member).collect()
    }

    /// Ends when the reconciler has come round once more.
    pub async fn pulse(&self) {
        self.durably(|_| Ok::<_, Unsaved>(())).await.ok();
    }

    /// Ends when there is something to plan or save.
    pub async fn has_work(&self) {
        self.wake.notified().await;
    }

    /// Makes a change, and ends once it is durable.
    pub async fn durably<T, E: From<Unsaved>>(&self, change: impl FnOnce(&mut Fleet) -> Result<T, E>) -> Result<T, E> {
        let (waiter, outcome) = oneshot::channel();
        let (value, keys) = {
            let mut fleet = self.lock();
            let earlier = std::mem::take(&mut fleet.unsaved);
            let value = change(&mut fleet);
            let keys = std::mem::replace(&mut fleet.unsaved, earlier);
            fleet.unsaved.extend(keys.iter().cloned());
            fleet.save_waiters.push(waiter);
            (value, keys)
        };
        self.wake.notify_one();
        let value = value?;
        let failures = outcome.await.map_err(|_| Unsaved("the controller is stopping".into()))?;
        match failures.iter().find(|(key, _)| keys.contains(key)) {
            Some((_, reason)) => Err(Unsaved(reason.clone()).into()),
            None => Ok(value),
        }
    }
}

/// Why a change is not durable. Saving it is tried again for as long as the controller runs.
pub struct Unsaved(pub String);
