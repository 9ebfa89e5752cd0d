//! The kinds of object, and where the API serves them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The kinds of object that Granary renders, in the order in which they should be applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "these are Kubernetes' own names")]
pub enum Kind {
    Namespace,
    Node,
    Secret,
    ConfigMap,
    StorageClass,
    PersistentVolume,
    Role,
    ClusterRole,
    RoleBinding,
    ClusterRoleBinding,
    Service,
    Ingress,
    Deployment,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    Job,
}

struct Resource {
    name: &'static str,
    api_version: &'static str,
    plural: &'static str,
}

impl Resource {
    fn of<R: k8s_openapi::Resource>() -> Self {
        Self { name: R::KIND, api_version: R::API_VERSION, plural: R::URL_PATH_SEGMENT }
    }
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 17] = [
        Self::Namespace,
        Self::Node,
        Self::Secret,
        Self::ConfigMap,
        Self::StorageClass,
        Self::PersistentVolume,
        Self::Role,
        Self::ClusterRole,
        Self::RoleBinding,
        Self::ClusterRoleBinding,
        Self::Service,
        Self::Ingress,
        Self::Deployment,
        Self::ReplicationController,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::Job,
    ];

    fn resource(self) -> Resource {
        use k8s_openapi::api::{apps, batch, core, networking, rbac, storage};
        match self {
            Self::Namespace => Resource::of::<core::v1::Namespace>(),
            Self::Node => Resource::of::<core::v1::Node>(),
            Self::Secret => Resource::of::<core::v1::Secret>(),
            Self::ConfigMap => Resource::of::<core::v1::ConfigMap>(),
            Self::StorageClass => Resource::of::<storage::v1::StorageClass>(),
            Self::PersistentVolume => Resource::of::<core::v1::PersistentVolume>(),
            Self::Ingress => Resource::of::<networking::v1::Ingress>(),
            Self::Role => Resource::of::<rbac::v1::Role>(),
            Self::ClusterRole => Resource::of::<rbac::v1::ClusterRole>(),
            Self::RoleBinding => Resource::of::<rbac::v1::RoleBinding>(),
            Self::ClusterRoleBinding => Resource::of::<rbac::v1::ClusterRoleBinding>(),
            Self::Service => Resource::of::<core::v1::Service>(),
            Self::Deployment => Resource::of::<apps::v1::Deployment>(),
            Self::ReplicationController => Resource::of::<core::v1::ReplicationController>(),
            Self::StatefulSet => Resource::of::<apps::v1::StatefulSet>(),
            Self::DaemonSet => Resource::of::<apps::v1::DaemonSet>(),
            Self::Job => Resource::of::<batch::v1::Job>(),
        }
    }

    /// Its name in a manifest's `kind`.
    pub fn as_str(self) -> &'static str {
        self.resource().name
    }

    /// Its group and version, such as `apps/v1`.
    pub fn api_version(self) -> &'static str {
        self.resource().api_version
    }

    /// Its name in the API's URLs, such as `deployments`.
    pub fn plural(self) -> &'static str {
        self.resource().plural
    }

    /// Whether it runs pods.
    pub fn is_workload(self) -> bool {
        matches!(self, Self::Deployment | Self::ReplicationController | Self::StatefulSet | Self::DaemonSet | Self::Job)
    }

    /// Whether an object that is no longer declared is deleted. The others hold data, or what others have made.
    pub fn is_pruned(self) -> bool {
        !matches!(self, Self::Namespace | Self::Node | Self::StorageClass | Self::PersistentVolume)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Kind {
    type Err = UnknownKind;

    fn from_str(text: &str) -> Result<Self, UnknownKind> {
        let named = |kind: &Self| kind.as_str().eq_ignore_ascii_case(text);
        Self::ALL.into_iter().find(named).ok_or(UnknownKind)
    }
}

/// The text names no [`Kind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnknownKind;

impl fmt::Display for UnknownKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unknown kind; use one of {}", Kind::ALL.map(Kind::as_str).join(", "))
    }
}

impl std::error::Error for UnknownKind {}
