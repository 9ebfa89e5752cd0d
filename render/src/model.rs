//! A checked definition with its defaults filled in.
//!
//! Parts that Kubernetes already has a type for are kept in that type. All that the user asked for
//! is here, and nothing that Granary adds: no selector, no pin, none of its own labels.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec, ServiceSpec};

use crate::Kind;
use crate::volume::Claim;

/// The namespace of a definition that names none.
pub(crate) const DEFAULT_NAMESPACE: &str = "default";

/// Labels or annotations.
pub(crate) type Pairs = BTreeMap<String, String>;

/// A workload, and perhaps a Service in front of it.
pub(crate) struct Definition {
    /// The name of both objects, and the value of their `app` label.
    pub name: String,
    pub namespace: String,
    pub folder: Folder,
    /// Whether the objects go to the API as well as to files.
    pub create: bool,
    /// For both objects and the pods.
    pub labels: Pairs,
    /// For both objects and the pods.
    pub annotations: Pairs,
    pub workload: Workload,
    pub pod: PodSpec,
    pub service: Option<ServiceSpec>,
}

/// Where a workload's file goes.
pub(crate) enum Folder {
    Cluster(String),
    Jobs,
}

/// What runs the pods.
pub(crate) enum Workload {
    Deployment { replicas: i32 },
    ReplicationController { replicas: i32 },
    StatefulSet { replicas: i32, service_name: Option<String>, claims: Vec<Claim> },
    DaemonSet,
    Job { backoff_limit: Option<i32> },
}

impl Workload {
    /// How many pods it runs at once on a node that it is pinned to.
    pub fn replicas(&self) -> usize {
        match self {
            Self::Deployment { replicas }
            | Self::ReplicationController { replicas }
            | Self::StatefulSet { replicas, .. } => usize::try_from(*replicas).unwrap_or_default(),
            Self::DaemonSet | Self::Job { .. } => 1,
        }
    }

    pub fn claims(&self) -> &[Claim] {
        match self {
            Self::StatefulSet { claims, .. } => claims,
            _ => &[],
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Deployment { .. } => Kind::Deployment,
            Self::ReplicationController { .. } => Kind::ReplicationController,
            Self::StatefulSet { .. } => Kind::StatefulSet,
            Self::DaemonSet => Kind::DaemonSet,
            Self::Job { .. } => Kind::Job,
        }
    }
}

/// A pod's containers, init containers first.
pub(crate) fn containers(pod: &PodSpec) -> impl Iterator<Item = &Container> {
    pod.init_containers.iter().flatten().chain(&pod.containers)
}

/// Leaves out an empty list or map, as the API server does.
pub(crate) fn non_empty<T>(items: T) -> Option<T>
where
    for<'a> &'a T: IntoIterator,
{
    let any = (&items).into_iter().next().is_some();
    any.then_some(items)
}
