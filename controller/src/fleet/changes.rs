//! Telling watchers which nodes have changed. A slow one holds only a set of names, and holds nobody up.

use std::sync::{Arc, Weak};

use indexmap::IndexSet;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Fleet, NodeKey};

#[derive(Default)]
pub struct Changes {
    nodes: Mutex<IndexSet<NodeKey>>,
    bell: Notify,
}

impl Changes {
    /// The nodes that may have joined, published, connected, left, progressed or been forgotten since the last call.
    pub async fn next(&self) -> IndexSet<NodeKey> {
        loop {
            let nodes = std::mem::take(&mut *self.nodes.lock());
            if !nodes.is_empty() {
                return nodes;
            }
            self.bell.notified().await;
        }
    }
}

#[derive(Default)]
pub struct Watchers(Vec<Weak<Changes>>);

impl Watchers {
    pub fn tell(&mut self, node: &NodeKey) {
        self.0.retain(|watcher| {
            let Some(changes) = watcher.upgrade() else { return false };
            changes.nodes.lock().insert(node.clone());
            changes.bell.notify_one();
            true
        });
    }
}

impl Fleet {
    /// Follows the nodes from now on, until the result is dropped.
    pub fn subscribe(&mut self) -> Arc<Changes> {
        let changes = Arc::default();
        self.watchers.0.retain(|watcher| watcher.strong_count() > 0);
        self.watchers.0.push(Arc::downgrade(&changes));
        changes
    }

    pub fn node_by_key(&self, key: &str) -> Option<&super::Node> {
        self.nodes.get(key)
    }
}
