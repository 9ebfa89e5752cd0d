//! A checked definition with its defaults filled in.
//!
//! Parts that Kubernetes already has a type for are kept in that type.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, ServicePort, Volume};

/// A workload, and perhaps a Service in front of it.
pub(crate) struct Definition {
    /// The name of both objects, and the value of their `app` label.
    pub name: String,
    pub namespace: String,
    /// The folder of the workload's file.
    pub cluster: String,
    /// Whether the objects go to the API as well as to files.
    pub create: bool,
    pub replicas: i32,
    pub pod: Pod,
    pub service: Option<Service>,
}

pub(crate) struct Service {
    pub type_: Option<&'static str>,
    pub ports: Vec<ServicePort>,
}

pub(crate) struct Pod {
    pub containers: Vec<Container>,
    pub volumes: Vec<Volume>,
    pub node_selector: BTreeMap<String, String>,
    pub host_network: bool,
    pub host_pid: bool,
}

impl Pod {
    /// Whether two copies on one node would get in each other's way.
    pub fn is_exclusive(&self) -> bool {
        let mut ports = self.containers.iter().flat_map(|c| c.ports.iter().flatten());
        self.host_network || self.host_pid || ports.any(|port| port.host_port.is_some())
    }
}

/// Leaves out an empty list or map, as the API server does.
pub(crate) fn non_empty<T>(items: T) -> Option<T>
where
    for<'a> &'a T: IntoIterator,
{
    let any = (&items).into_iter().next().is_some();
    any.then_some(items)
}
