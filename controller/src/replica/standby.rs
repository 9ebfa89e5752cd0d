//! A replica that does not lead: it mirrors the store, and keeps its own manifest folder equal to it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::UNIX_EPOCH,
};

use futures::{StreamExt, stream};
use granary_render::Owner;
use jiff::Timestamp;
use kube::runtime::watcher::Event;
use tokio::{sync::mpsc, task::block_in_place};
use tracing::warn;

use crate::{
    fleet::Pauses,
    ledger::{self, Entry},
    sink::{Files, Folder, Want},
    store::{Key, Kubernetes, Record, Shelf, Shelved},
};

pub struct Standby {
    files: Arc<Files>,
    records: HashMap<Key, Shelved>,
    /// The record that each file comes from.
    sources: HashMap<String, Key>,
    pauses: Pauses,
}

impl Standby {
    pub fn new(folder: Folder) -> Self {
        let files = Files::new(folder, mpsc::unbounded_channel().0);
        Self { files, records: HashMap::new(), sources: HashMap::new(), pauses: Pauses::default() }
    }

    /// Ends only on a record that cannot be read. Calls `in_sync` once it has the whole store.
    pub async fn mirror(&mut self, store: &Kubernetes, born_at: Timestamp, in_sync: impl Fn()) -> anyhow::Result<()> {
        // Pauses are among the Secrets, and no file is written before they are known.
        let files = self.files.clone();
        let mut writing = std::pin::pin!(files.run());
        let mut events =
            stream::select_all(Shelf::ALL.map(|shelf| store.watch(shelf).map(move |event| (shelf, event))));
        let (mut unlisted, mut listed) = (HashSet::from(Shelf::ALL), HashMap::<Shelf, HashSet<Key>>::new());
        loop {
            let (shelf, event) = tokio::select! {
                Some(event) = events.next() => event,
                () = &mut writing, if unlisted.is_empty() => return Ok(()),
            };
            match event {
                Ok(Event::Init) => drop(listed.remove(&shelf)),
                Ok(Event::InitApply(shelved)) => {
                    let shelved = shelved?;
                    listed.entry(shelf).or_default().insert(shelved.key.clone());
                    self.set(shelved.key.clone(), Some(shelved));
                }
                Ok(Event::InitDone) => {
                    let listed = listed.remove(&shelf).unwrap_or_default();
                    let gone = self.records.keys().filter(|key| Shelf::of(key) == shelf && !listed.contains(key));
                    Vec::from_iter(gone.cloned()).into_iter().for_each(|key| self.set(key, None));
                    if unlisted.remove(&shelf) && unlisted.is_empty() {
                        sweep(self.files.folder(), self.records.values().map(|shelved| &shelved.record), born_at);
                        in_sync();
                    }
                }
                Ok(Event::Apply(shelved)) => shelved.map(|shelved| self.set(shelved.key.clone(), Some(shelved)))?,
                Ok(Event::Delete(shelved)) => self.set(shelved?.key, None),
                Err(cause) => warn!("cannot follow the store: {cause}"),
            }
        }
    }

    pub fn into_records(self) -> Vec<Shelved> {
        self.records.into_values().collect()
    }

    fn set(&mut self, key: Key, shelved: Option<Shelved>) {
        let before = match shelved {
            Some(shelved) => self.records.insert(key.clone(), shelved),
            None => self.records.remove(&key),
        };
        if let Some(Record::Pauses(pauses)) = self.records.get(&key).map(|shelved| &shelved.record) {
            self.pauses = pauses.clone();
            Vec::from_iter(self.records.keys().cloned()).iter().for_each(|key| self.follow(key, None));
        }
        self.follow(&key, before.as_ref().map(|before| &before.record));
    }

    /// The leader drops an entry once its own file is gone, so here a file goes when its entry does.
    fn follow(&mut self, key: &Key, before: Option<&Record>) {
        let (owner, now) =
            (if let Key::Node(name) = key { Owner::Node(name.clone()) } else { Owner::Control }, self.records.get(key));
        let files = |record| entries(record).filter_map(|entry| Some((entry.manifest.path.clone()?, Want::of(entry))));
        let mut wants: HashMap<_, _> =
            before.into_iter().flat_map(files).map(|(path, want)| (path, Want { present: false, ..want })).collect();
        wants.retain(|path, _| self.sources.get(path) == Some(key));
        wants.extend(now.into_iter().flat_map(|now| files(&now.record)));
        for (path, want) in wants {
            if want.present {
                self.sources.insert(path.clone(), key.clone());
            } else if self.sources.get(&path).is_some_and(|source| source != key) {
                continue;
            } else {
                self.sources.remove(&path);
            }
            let is_left_alone = want.present && self.pauses.cover(&owner);
            self.files.set(path, &owner, Some(want).filter(|_| !is_left_alone));
        }
    }
}

fn entries(record: &Record) -> Box<dyn Iterator<Item = &Entry> + '_> {
    match record {
        Record::Node(node) => Box::new(ledger::entries(&node.ledger)),
        Record::Control(account) => Box::new(account.entries.iter()),
        _ => Box::new(std::iter::empty()),
    }
}

/// Removes the files whose objects were removed while this replica was away.
///
/// Files from before the store was born stay: a lost store must delete nothing.
pub fn sweep<'a>(folder: &Folder, records: impl Iterator<Item = &'a Record>, born_at: Timestamp) {
    let wanted: HashSet<&str> = records.flat_map(entries).filter_map(|entry| entry.manifest.path.as_deref()).collect();
    if let Err(error) = block_in_place(|| {
        folder.remove_own(UNIX_EPOCH + born_at.as_duration().unsigned_abs(), &|path| !wanted.contains(path))
    }) {
        warn!("cannot clear {} of removed objects' files: {error}", folder.root().display());
    }
}
