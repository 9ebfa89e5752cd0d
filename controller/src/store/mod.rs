//! What outlives the controller: records under keys, and the places that keep them.

mod backup;
mod kubernetes;
mod sqlite;

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Arc};

use anyhow::bail;
pub use backup::{export, import};
use futures::future::BoxFuture;
use granary_runtime::tls::Credentials;
pub use kubernetes::{Kubernetes, Shelf, Shelved};
use serde::{Deserialize, Serialize};
pub use sqlite::Sqlite;

use crate::{
    fleet::{Enrolment, Pauses, Snapshot, Token},
    ledger::{Account, Ledger},
};

/// The version of the records' JSON. A change that an older release would misread raises it, with a migration.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Authority,
    Pauses,
    /// By the hash of its secret.
    Token(String),
    /// By its name in lower case.
    Node(Arc<str>),
    /// By the key of its definition.
    Control(String),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Authority => f.write_str("authority"),
            Self::Pauses => f.write_str("pauses"),
            Self::Token(hash) => write!(f, "token/{hash}"),
            Self::Node(name) => write!(f, "node/{name}"),
            Self::Control(key) => write!(f, "control/{key}"),
        }
    }
}

impl FromStr for Key {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        Ok(match text.split_once('/').unwrap_or((text, "")) {
            ("authority", "") => Self::Authority,
            ("pauses", "") => Self::Pauses,
            ("token", hash) => Self::Token(hash.into()),
            ("node", name) => Self::Node(name.into()),
            ("control", key) => Self::Control(key.into()),
            _ => bail!("{text:?} is not the key of any record"),
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Authority(Credentials),
    Pauses(Pauses),
    Token(Token),
    Node(Box<NodeRecord>),
    Control(Account),
}

impl Record {
    pub fn decode(key: &Key, json: &[u8]) -> anyhow::Result<Self> {
        // Only the place is told, because serde's message may quote a secret.
        serde_json::from_slice(json).or_else(|error| bail!("the record {key} is damaged at byte {}", error.column()))
    }
}

/// Refuses what a later release wrote. An earlier format would be migrated here.
fn check_format(format: u32) -> anyhow::Result<()> {
    anyhow::ensure!(
        format == FORMAT,
        "it has format {format} and this release reads {FORMAT}: run the release that wrote it"
    );
    Ok(())
}

/// A node's grain and ledger share a record, so that they change together.
#[derive(Clone, Serialize, Deserialize)]
pub struct NodeRecord {
    /// `None` for a forgotten node whose objects are still being removed.
    pub enrolment: Option<Enrolment>,
    pub snapshot: Option<Arc<Snapshot>>,
    pub ledger: Ledger,
    /// The directories that it has made for local volumes.
    pub directories: BTreeSet<String>,
}

/// A record to write, or with `None` to delete.
pub type Change = (Key, Option<Record>);

pub trait Store: Send + Sync {
    /// Every record. A store that cannot be read whole is an error, never an empty one.
    fn load(&self) -> BoxFuture<'_, anyhow::Result<Vec<(Key, Record)>>>;

    /// Makes changes durable, and returns those that failed, with the reason.
    fn commit(&self, changes: Vec<Change>) -> BoxFuture<'_, Vec<(Key, String)>>;
}
