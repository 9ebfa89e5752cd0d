//! Following a query's answer. A watcher does its work only when its client asks for more.

use std::{collections::HashMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use granary_proto::{GetResponse, WatchResponse};
use indexmap::IndexSet;
use tonic::Status;

use super::{Entry, Query, aside};
use crate::{
    fleet::{Changes, NodeKey, SharedFleet},
    rpc::{Answers, in_parts},
};

struct Watcher {
    fleet: SharedFleet,
    query: Arc<Query>,
    changes: Arc<Changes>,
    /// The answer as the client has it.
    sent: HashMap<NodeKey, Entry>,
}

pub fn start(fleet: SharedFleet, query: Arc<Query>) -> Result<Answers<WatchResponse>, Status> {
    let (changes, entries) = {
        let mut fleet = fleet.lock();
        (fleet.subscribe(), Entry::all(&fleet))
    };
    let selected = query.select(entries)?;
    let watcher = Watcher { fleet, query, changes, sent: selected.iter().cloned().map(keyed).collect() };
    let first = watcher.messages(Vec::new(), selected);
    let synced = stream::iter([Ok(WatchResponse { synced: true, ..WatchResponse::default() })]);
    let later = stream::try_unfold(watcher, |mut watcher| async {
        let keys = watcher.changes.next().await;
        aside(move || Ok(Some((watcher.catch_up(&keys)?, watcher)))).await
    });
    Ok(first.chain(synced).chain(later.try_flatten()).boxed())
}

impl Watcher {
    /// What the client needs to hear about these nodes, which may be nothing.
    fn catch_up(&mut self, keys: &IndexSet<NodeKey>) -> Result<Answers<WatchResponse>, Status> {
        let entries = {
            let fleet = self.fleet.lock();
            keys.iter().filter_map(|key| Entry::of(fleet.node_by_key(key)?)).collect()
        };
        let mut selected: HashMap<_, _> = self.query.select(entries)?.into_iter().map(keyed).collect();
        let (mut removed, mut changed) = (Vec::new(), Vec::new());
        for key in keys {
            let (mut old, new) = (self.sent.remove(key), selected.remove(key));
            // A node can be forgotten and join again under another spelling of its name.
            let gone = old.take_if(|old| new.as_ref().is_none_or(|new| new.name != old.name));
            removed.extend(gone.map(|old| old.name.to_string()));
            if let Some(new) = new {
                if old.is_none_or(|old| self.query.value(&old) != self.query.value(&new)) {
                    changed.push(new.clone());
                }
                self.sent.insert(key.clone(), new);
            }
        }
        Ok(self.messages(removed, changed))
    }

    fn messages(&self, removed: Vec<String>, changed: Vec<Entry>) -> Answers<WatchResponse> {
        let removals = in_parts(removed.into_iter(), |removed| WatchResponse { removed, ..WatchResponse::default() });
        let values = (self.query.clone().answer(changed)).map_ok(|GetResponse { nodes, encoded, .. }| WatchResponse {
            nodes,
            encoded,
            ..WatchResponse::default()
        });
        removals.chain(values).try_filter(|message| std::future::ready(*message != WatchResponse::default())).boxed()
    }
}

fn keyed(entry: Entry) -> (NodeKey, Entry) {
    (entry.name.key().into(), entry)
}
