//! The things that a grant can allow, and the limits that it can raise.

use std::net::IpAddr;

use crate::syntax::{ANNOTATION_KEY, DNS_LABEL, DNS_NAME, LABEL_KEY, LABEL_VALUE, Syntax};

/// Stands for the key of a toleration that has none.
pub(super) const EVERY_TAINT: &str = "*";

/// A kind of thing that is granted by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Namespace,
    Name,
    Secret,
    ServiceAccount,
    ConfigMap,
    Claim,
    StorageClass,
    Toleration,
    TopologyKey,
    Label,
    Annotation,
    ExternalIp,
    ClusterIp,
    NodePort,
}

pub(super) struct Wording {
    /// Its key in a grant.
    pub key: &'static str,
    /// What a refusal calls it.
    pub noun: &'static str,
    pub syntax: &'static Syntax,
}

impl Subject {
    pub const ALL: [Self; 14] = [
        Self::Namespace,
        Self::Name,
        Self::Secret,
        Self::ServiceAccount,
        Self::ConfigMap,
        Self::Claim,
        Self::StorageClass,
        Self::Toleration,
        Self::TopologyKey,
        Self::Label,
        Self::Annotation,
        Self::ExternalIp,
        Self::ClusterIp,
        Self::NodePort,
    ];

    /// Whether it names an object in a namespace.
    pub fn is_namespaced(self) -> bool {
        matches!(self, Self::Name | Self::Secret | Self::ServiceAccount | Self::ConfigMap | Self::Claim)
    }

    pub fn wording(self) -> Wording {
        let (key, noun, syntax) = match self {
            Self::Namespace => ("namespaces", "the namespace", &DNS_LABEL),
            Self::Name => ("names", "the name", &DNS_LABEL),
            Self::Secret => ("secrets", "the Secret", &DNS_NAME),
            Self::ServiceAccount => ("service_accounts", "the service account", &DNS_NAME),
            Self::ConfigMap => ("config_maps", "the ConfigMap", &DNS_NAME),
            Self::Claim => ("claims", "the claim", &DNS_NAME),
            Self::StorageClass => ("storage_classes", "the storage class", &DNS_NAME),
            Self::Toleration => ("tolerations", "a toleration of", &LABEL_KEY),
            Self::TopologyKey => ("topology_keys", "pod affinity or anti-affinity across", &LABEL_KEY),
            Self::Label => ("labels", "the label", &LABEL),
            Self::Annotation => ("annotations", "the annotation", &ANNOTATION_KEY),
            Self::ExternalIp => ("external_ips", "the external address", &ADDRESS),
            Self::ClusterIp => ("cluster_ips", "the fixed cluster address", &ADDRESS),
            Self::NodePort => ("node_ports", "the fixed node port", &PORT),
        };
        Wording { key, noun, syntax }
    }
}

/// Something that a node may have only so much of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    Services,
    Replicas,
    Ports,
    NodePorts,
    LoadBalancers,
    ConfigMaps,
    ConfigBytes,
    Volumes,
}

pub(super) struct Measure {
    /// Its key in a grant.
    pub key: &'static str,
    /// What a refusal says is counted.
    pub what: &'static str,
    pub default: usize,
}

impl Limit {
    pub const ALL: [Self; 8] = [
        Self::Services,
        Self::Replicas,
        Self::Ports,
        Self::NodePorts,
        Self::LoadBalancers,
        Self::ConfigMaps,
        Self::ConfigBytes,
        Self::Volumes,
    ];

    pub fn measure(self) -> Measure {
        let (key, what, default) = match self {
            Self::Services => ("max_services", "the services of this node", 64),
            Self::Replicas => ("max_replicas", "the replicas of a service", 16),
            // Each becomes rules on every node, and variables in every pod of the namespace.
            Self::Ports => ("max_ports", "the Service ports of this node", 1024),
            Self::NodePorts => ("max_node_ports", "the allocated node ports of this node", 8),
            Self::LoadBalancers => ("max_load_balancers", "the LoadBalancers of this node", 1),
            Self::Volumes => ("max_volumes", "the local volumes of this node", 64),
            Self::ConfigMaps => ("max_config_maps", "the ConfigMaps of this node", 64),
            Self::ConfigBytes => ("max_config_bytes", "the bytes in this node's ConfigMaps", 2 << 20),
        };
        Measure { key, what, default }
    }
}

const LABEL: Syntax = Syntax {
    accepts: |text| {
        let (key, value) = text.split_once('=').unwrap_or((text, ""));
        (LABEL_KEY.accepts)(key) && (LABEL_VALUE.accepts)(value)
    },
    description: "a label as `key=value`, or a key alone for any value",
};

/// Addresses are compared as text, so only the spelling that definitions are rendered to can match.
const ADDRESS: Syntax = Syntax {
    accepts: |text| text.parse().is_ok_and(|address: IpAddr| address.to_canonical().to_string() == text),
    description: "an IP address in its shortest form, or a glob such as `192.0.2.*`",
};

const PORT: Syntax = Syntax {
    accepts: |text| text.parse().is_ok_and(|port: u16| port.to_string() == text),
    description: "a port number, or a glob such as `300??`",
};
