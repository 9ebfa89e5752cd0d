//! Wraps a pod template in the object that runs it.

use k8s_openapi::api::apps::v1::{
    DaemonSet, DaemonSetSpec, Deployment, DeploymentSpec, DeploymentStrategy, StatefulSet, StatefulSetSpec,
};
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec, ReplicationController, ReplicationControllerSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use super::{Origin, seal};
use crate::model::{Pairs, Workload, containers, non_empty};
use crate::{Config, Manifest, TEMPLATE_LABEL, config_stamp};

pub(crate) fn manifest(
    origin: &Origin<'_>,
    workload: Workload,
    metadata: ObjectMeta,
    match_labels: Pairs,
    mut template: PodTemplateSpec,
) -> serde_json::Result<Manifest> {
    let kind = workload.kind();
    let pod_digest = seal::digest(&template)?;
    let config = Config { names: template.spec.iter().flat_map(config_stamp::used_by).cloned().collect(), stamp: None };
    let selector = LabelSelector { match_labels: Some(match_labels), match_expressions: None };
    let sealed = match workload {
        Workload::Deployment { replicas } => {
            // A rolling update would wait for a port that the old pod holds, or run both at once.
            let recreate = || DeploymentStrategy { type_: Some("Recreate".into()), rolling_update: None };
            let strategy = template.spec.as_ref().is_some_and(is_exclusive).then(recreate);
            let spec = DeploymentSpec { replicas: Some(replicas), selector, strategy, template, ..Default::default() };
            seal::manifest(origin, kind, Deployment { metadata, spec: Some(spec), status: None })
        }
        Workload::ReplicationController { replicas } => {
            let labels = template.metadata.get_or_insert_default().labels.get_or_insert_default();
            labels.insert(TEMPLATE_LABEL.to_owned(), pod_digest.clone());
            let spec = ReplicationControllerSpec {
                replicas: Some(replicas),
                selector: selector.match_labels,
                template: Some(template),
                ..Default::default()
            };
            seal::manifest(origin, kind, ReplicationController { metadata, spec: Some(spec), status: None })
        }
        Workload::StatefulSet { replicas, service_name, claims } => {
            let (replicas, service_name) = (Some(replicas), service_name.or_else(|| metadata.name.clone()));
            let templates =
                claims.iter().map(|claim| claim.template(origin, metadata.name.as_deref().unwrap_or_default()));
            let volume_claim_templates = non_empty(Vec::from_iter(templates));
            let spec = StatefulSetSpec {
                replicas,
                service_name,
                selector,
                template,
                volume_claim_templates,
                ..Default::default()
            };
            seal::manifest(origin, kind, StatefulSet { metadata, spec: Some(spec), status: None })
        }
        Workload::DaemonSet => {
            let spec = DaemonSetSpec { selector, template, ..Default::default() };
            seal::manifest(origin, kind, DaemonSet { metadata, spec: Some(spec), status: None })
        }
        Workload::Job { backoff_limit } => {
            // The API server makes a Job's selector.
            let spec = JobSpec { backoff_limit, template, ..Default::default() };
            seal::manifest(origin, kind, Job { metadata, spec: Some(spec), status: None })
        }
    };
    Ok(Manifest { pod_digest: Some(pod_digest), config, ..sealed? })
}

/// Whether two copies on one node would get in each other's way.
fn is_exclusive(pod: &PodSpec) -> bool {
    let mut ports = containers(pod).flat_map(|container| container.ports.iter().flatten());
    pod.host_network == Some(true) || pod.host_pid == Some(true) || ports.any(|port| port.host_port.is_some())
}
