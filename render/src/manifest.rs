//! What rendering produces: objects, where they go, and whose they are.
//!
//! The controller stores these types, so their serde form is part of the store's format.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Kind;

/// The label on everything that Granary makes, with the value `granary`.
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
/// The label that names the installation which made an object.
pub const INSTANCE_LABEL: &str = "granary.dev/instance";
/// The annotation that names an object's [`Owner`].
pub const OWNER_ANNOTATION: &str = "granary.dev/owner";
/// The annotation that holds [`Manifest::digest`].
pub const DIGEST_ANNOTATION: &str = "granary.dev/digest";
/// The label on a ReplicationController's pods that holds [`Manifest::pod_digest`], to tell the stale ones by.
pub const TEMPLATE_LABEL: &str = "granary.dev/template";

/// The label that names the workload of a claim, and of a pod whose `app` label does not.
pub const WORKLOAD_LABEL: &str = "granary.dev/workload";

/// Who declared an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// The control pillar.
    Control,
    /// A node, by its name in lower case.
    Node(std::sync::Arc<str>),
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Control => f.write_str("control"),
            Self::Node(name) => write!(f, "node/{name}"),
        }
    }
}

/// Names an object in the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId {
    /// Its kind.
    pub kind: Kind,
    /// Its namespace, unless the kind is cluster-wide.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// One rendered object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// The object's name in the cluster.
    pub id: ObjectId,
    /// Its file, relative to the manifest folder; `None` for what must never reach a file.
    pub path: Option<String>,
    /// Whether it goes to the cluster.
    pub apply: bool,
    /// A hash of the object.
    pub digest: String,
    /// For a workload, a hash of its pod template: pods restart when this changes.
    pub pod_digest: Option<String>,
    /// Whether a change to an immutable field is refused, rather than made by deleting the object first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_never_recreated: bool,
    /// For a workload, the ConfigMaps that it uses.
    #[serde(default, skip_serializing_if = "Config::is_empty")]
    pub config: Config,
    /// The object as compact JSON, or for a plain file, its text as a JSON string.
    pub json: Box<RawValue>,
}

impl Manifest {
    /// Whether it is only a file, and holds no object.
    pub fn is_plain_file(&self) -> bool {
        self.json.get().starts_with('"')
    }
}

/// See [`Rendering::stamp`](crate::Rendering::stamp).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Config {
    pub(crate) names: Vec<String>,
    pub(crate) stamp: Option<String>,
}

impl Config {
    fn is_empty(&self) -> bool {
        self.names.is_empty()
    }
}

impl PartialEq for Manifest {
    fn eq(&self, other: &Self) -> bool {
        (&self.digest, &self.path, self.apply, self.is_never_recreated)
            == (&other.digest, &other.path, other.apply, other.is_never_recreated)
    }
}

impl Eq for Manifest {}
