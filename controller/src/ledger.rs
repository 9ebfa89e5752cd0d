//! What Granary has agreed to keep in place for one owner.
//!
//! A grain says what a node wants; its ledger says what it got. The ledger holds the last good version
//! of each service, and remembers what is to be removed until it is gone. It is stored before anything
//! is written, so whatever Granary made is in some ledger.

use std::{collections::BTreeMap, fmt, sync::Arc};

use granary_render::{Manifest, ObjectId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// An owner's accounts, by the key of their definition.
pub type Ledger = BTreeMap<String, Account>;

/// Every entry of a ledger.
pub fn entries(ledger: &Ledger) -> impl Iterator<Item = &Entry> + Clone {
    ledger.values().flat_map(|account| &account.entries)
}

/// All that one definition has in place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// The definition's `service`.
    pub service: String,
    pub entries: Vec<Entry>,
    /// The service whose ready pods this account has stopped, until its own are ready.
    pub restarting: Option<String>,
    pub removal: Removal,
}

/// Whether an account may lose the objects that are no longer declared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Removal {
    #[default]
    Free,
    /// Too much was to go at once.
    Held,
    /// An operator has said to go ahead.
    Confirmed,
}

/// How far an operator's wish to take over a foreign object has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Adoption {
    #[default]
    None,
    /// It waits for its turn to restart pods.
    Asked,
    Granted,
}

impl Account {
    /// The entries that are meant to stay.
    pub fn current(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.entries.iter().filter(|entry| entry.stage == Stage::Current)
    }

    /// Its current workload, if that goes to the cluster.
    pub fn workload(&self) -> Option<&Entry> {
        self.current().find(|entry| entry.manifest.apply && entry.manifest.id.kind.is_workload())
    }
}

/// One object and its file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub manifest: Arc<Manifest>,
    pub stage: Stage,
    /// Whether it is a Job that has ended.
    pub has_run: bool,
    pub adoption: Adoption,
}

impl Entry {
    pub fn new(manifest: Arc<Manifest>) -> Self {
        Self { manifest, stage: Stage::Current, has_run: false, adoption: Adoption::None }
    }

    /// Whether removing it deletes an object.
    pub fn is_pruned(&self) -> bool {
        self.manifest.id.kind.is_pruned() && !self.manifest.is_plain_file()
    }
}

/// Where an entry is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Current,
    /// No longer declared. It goes after the prune delay, unless it returns.
    Withdrawn {
        since: Timestamp,
    },
    /// Renamed. It goes as soon as its successor is in place.
    Replaced,
    /// Being removed.
    Due,
}

/// Something that only one owner can have.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    Object(ObjectId),
    File(String),
}

impl Claim {
    pub fn all_of(manifest: &Manifest) -> impl Iterator<Item = Self> + use<> {
        let object = manifest.apply.then(|| Self::Object(manifest.id.clone()));
        object.into_iter().chain(manifest.path.clone().map(Self::File))
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(id) => id.fmt(f),
            Self::File(path) => write!(f, "the file {path}"),
        }
    }
}
