//! The one pod builder, which every workload goes through.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PodSpec, PodTemplateSpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::model::{Pod, non_empty};

pub(super) fn template(pod: Pod, labels: BTreeMap<String, String>, pin: Option<&[String]>) -> PodTemplateSpec {
    let spec = PodSpec {
        containers: pod.containers,
        volumes: non_empty(pod.volumes),
        node_selector: non_empty(pod.node_selector),
        host_network: pod.host_network.then_some(true),
        host_pid: pod.host_pid.then_some(true),
        affinity: pin.map(pinned_to),
        // The node's root user could read the token, and with it reach beyond the node.
        automount_service_account_token: pin.map(|_| false),
        ..Default::default()
    };
    let metadata = ObjectMeta { labels: Some(labels), ..Default::default() };
    PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) }
}

/// Matches on the Node's name, which unlike a label is not the kubelet's to set.
///
/// A field requirement takes one value, so each name is a term; any one term may match.
fn pinned_to(nodes: &[String]) -> Affinity {
    let term = |node: &String| NodeSelectorTerm {
        match_fields: Some(vec![NodeSelectorRequirement {
            key: "metadata.name".to_owned(),
            operator: "In".to_owned(),
            values: Some(vec![node.clone()]),
        }]),
        match_expressions: None,
    };
    let required = NodeSelector { node_selector_terms: nodes.iter().map(term).collect() };
    let node_affinity =
        NodeAffinity { required_during_scheduling_ignored_during_execution: Some(required), ..Default::default() };
    Affinity { node_affinity: Some(node_affinity), ..Default::default() }
}
