//! All that a definition asks of the cluster. A new key of the language that can reach beyond a node belongs here.

use k8s_openapi::api::core::v1::{Affinity, Container, PodAffinityTerm, PodSpec, ServiceSpec};

use super::terms::{EVERY_TAINT, Limit, Subject};
use crate::model::{Definition, Workload, containers};

/// Shows `want` each thing that the definition names.
pub(super) fn named(definition: &Definition, want: &mut impl FnMut(Subject, &str)) {
    let Definition { name, namespace, labels, annotations, workload, pod, service, folder: _, create: _ } = definition;
    want(Subject::Namespace, namespace);
    want(Subject::Name, name);
    if let Workload::StatefulSet { service_name: Some(service_name), .. } = workload {
        want(Subject::Name, service_name);
    }
    workload.claims().iter().for_each(|claim| want(Subject::StorageClass, &claim.class));
    labels.iter().for_each(|(key, value)| want(Subject::Label, &format!("{key}={value}")));
    annotations.keys().for_each(|key| want(Subject::Annotation, key));
    of_pod(pod, want);
    service.iter().for_each(|service| of_service(service, want));
}

fn of_pod(pod: &PodSpec, want: &mut impl FnMut(Subject, &str)) {
    pod.service_account_name.iter().for_each(|name| want(Subject::ServiceAccount, name));
    pod.image_pull_secrets.iter().flatten().for_each(|secret| want(Subject::Secret, &secret.name));
    for volume in pod.volumes.iter().flatten() {
        volume.secret.iter().flat_map(|secret| &secret.secret_name).for_each(|name| want(Subject::Secret, name));
        volume.config_map.iter().for_each(|map| want(Subject::ConfigMap, &map.name));
        volume.persistent_volume_claim.iter().for_each(|claim| want(Subject::Claim, &claim.claim_name));
    }
    containers(pod).for_each(|container| of_container(container, want));
    for toleration in pod.tolerations.iter().flatten() {
        want(Subject::Toleration, toleration.key.as_deref().unwrap_or(EVERY_TAINT));
    }
    pod.affinity.iter().flat_map(pod_terms).for_each(|term| want(Subject::TopologyKey, &term.topology_key));
}

fn of_container(container: &Container, want: &mut impl FnMut(Subject, &str)) {
    for source in container.env.iter().flatten().flat_map(|variable| &variable.value_from) {
        source.secret_key_ref.iter().for_each(|secret| want(Subject::Secret, &secret.name));
        source.config_map_key_ref.iter().for_each(|map| want(Subject::ConfigMap, &map.name));
    }
    for import in container.env_from.iter().flatten() {
        import.secret_ref.iter().for_each(|secret| want(Subject::Secret, &secret.name));
        import.config_map_ref.iter().for_each(|map| want(Subject::ConfigMap, &map.name));
    }
}

fn pod_terms(affinity: &Affinity) -> impl Iterator<Item = &PodAffinityTerm> {
    let towards = affinity.pod_affinity.iter().map(|rules| {
        (
            &rules.required_during_scheduling_ignored_during_execution,
            &rules.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let away = affinity.pod_anti_affinity.iter().map(|rules| {
        (
            &rules.required_during_scheduling_ignored_during_execution,
            &rules.preferred_during_scheduling_ignored_during_execution,
        )
    });
    towards.chain(away).flat_map(|(required, preferred)| {
        required.iter().flatten().chain(preferred.iter().flatten().map(|weighted| &weighted.pod_affinity_term))
    })
}

fn of_service(service: &ServiceSpec, want: &mut impl FnMut(Subject, &str)) {
    service.external_ips.iter().flatten().for_each(|address| want(Subject::ExternalIp, address));
    service.cluster_ip.iter().for_each(|address| want(Subject::ClusterIp, address));
    for number in service.ports.iter().flatten().filter_map(|port| port.node_port) {
        want(Subject::NodePort, &number.to_string());
    }
}

/// How much one service takes of a limit.
pub(super) fn amount(limit: Limit, replicas: usize, service: Option<&ServiceSpec>) -> usize {
    let type_ = service.and_then(|service| service.type_.as_deref());
    let ports = service.into_iter().flat_map(|service| service.ports.iter().flatten());
    match (limit, type_) {
        (Limit::Services, _) | (Limit::LoadBalancers, Some("LoadBalancer")) => 1,
        (Limit::Replicas, _) => replicas,
        (Limit::Ports, _) => ports.count(),
        (Limit::NodePorts, Some("NodePort" | "LoadBalancer")) => ports.filter(|port| port.node_port.is_none()).count(),
        _ => 0,
    }
}
