//! The one pod builder, which every workload goes through.

use std::mem;

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub(crate) fn template(mut pod: PodSpec, metadata: ObjectMeta, pin: Option<&[String]>) -> PodTemplateSpec {
    if let Some(nodes) = pin {
        pin_to(&mut pod, nodes);
        // The node's root user could read the token, and with it reach beyond the node.
        pod.automount_service_account_token = pod.service_account_name.is_none().then_some(false);
    }
    PodTemplateSpec { metadata: Some(metadata), spec: Some(pod) }
}

/// Matches on the Node's name, which unlike a label is not the kubelet's to set.
///
/// Any one term may match, so the pin goes into each of the pod's own. A field requirement takes
/// one value, so each term is repeated for each name.
fn pin_to(pod: &mut PodSpec, nodes: &[String]) {
    let affinity = pod.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    let required = affinity.required_during_scheduling_ignored_during_execution.get_or_insert_default();
    let mut own = mem::take(&mut required.node_selector_terms);
    if own.is_empty() {
        own.push(NodeSelectorTerm::default());
    }
    for term in own {
        for node in nodes {
            let mut term = term.clone();
            term.match_fields.get_or_insert_default().push(NodeSelectorRequirement {
                key: "metadata.name".to_owned(),
                operator: "In".to_owned(),
                values: Some(vec![node.clone()]),
            });
            required.node_selector_terms.push(term);
        }
    }
}
