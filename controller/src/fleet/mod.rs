//! All that the controller knows. It does no I/O: callers change it under one lock, and it notes
//! which owners need planning and which records need saving for the reconciler to pick up.

mod books;
mod enrolment;
mod node;
mod records;
mod report;
mod session;
mod snapshot;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use books::{Book, Claims};
pub use enrolment::{Enrolment, JoinError, Token};
use granary_pillar::Target;
use granary_render::Owner;
use indexmap::IndexSet;
use jiff::Timestamp;
pub use node::Node;
use parking_lot::{Mutex, MutexGuard};
pub use session::{Admission, Session, SessionError, SessionId, Signal};
pub use snapshot::{Published, Snapshot};
use tokio::sync::{Notify, oneshot};

use crate::{
    sink::{Sinks, Urgency},
    store::Key,
};

/// A node's name in lower case, which is how names are compared.
pub type NodeKey = Arc<str>;

#[derive(Clone, Debug)]
pub struct Settings {
    pub instance: String,
    pub prune_delay: Duration,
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
    /// Why the control pillar cannot be read, if so.
    control_problem: Option<String>,
    /// The owners to plan for, by urgency.
    unplanned: [IndexSet<Owner>; 2],
    reviews: BTreeSet<(Timestamp, Owner)>,
    unsaved: BTreeSet<Key>,
    /// Records whose last save failed, and why.
    unsavable: BTreeMap<Key, String>,
    save_waiters: Vec<SaveWaiter>,
    sessions_started: u64,
    wake: Arc<Notify>,
}

impl Fleet {
    pub fn new(settings: Settings, sinks: Arc<Sinks>) -> Self {
        Self {
            settings,
            sinks,
            tokens: HashMap::new(),
            nodes: BTreeMap::new(),
            hosts: HashMap::new(),
            books: HashMap::new(),
            claims: Claims::default(),
            control_problem: None,
            unplanned: Default::default(),
            reviews: BTreeSet::new(),
            unsaved: BTreeSet::new(),
            unsavable: BTreeMap::new(),
            save_waiters: Vec::new(),
            sessions_started: 0,
            wake: Arc::default(),
        }
    }

    /// The nodes that a target matches, in order of name.
    pub fn matching<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a Node> {
        self.nodes.values().filter(|node| target.matches(node.name(), node.grains()))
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

    /// Ends when there is something to plan or save.
    pub async fn has_work(&self) {
        self.wake.notified().await;
    }

    /// Ends once the given records are durable as they stand now.
    pub async fn saved(&self, keys: &[Key]) -> Result<(), String> {
        let (waiter, outcome) = oneshot::channel();
        self.lock().save_waiters.push(waiter);
        self.wake.notify_one();
        let failures = outcome.await.map_err(|_| "the controller is stopping")?;
        failures.iter().find(|(key, _)| keys.contains(key)).map_or(Ok(()), |(_, reason)| Err(reason.clone()))
    }
}
