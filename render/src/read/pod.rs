//! The keys of a definition that describe its pods.

use k8s_openapi::api::core::v1::{LocalObjectReference, PodSpec};

use super::affinity::affinity;
use super::container::Containers;
use super::labels::selector;
use super::tolerations::toleration;
use super::volumes::Volumes;
use crate::Kind;
use crate::model::{Workload, non_empty};
use crate::reader::{Field, Table};
use crate::syntax::{DNS_LABEL, DNS_NAME};

pub(super) fn pod(table: &mut Table<'_>, workload: &Workload, default_version: Option<&str>) -> PodSpec {
    let host_network = table.flag("hostNetwork|host_network");
    let host_pid = table.flag("host_pid|hostPID");
    let node_selector = table.get("nodeSelector|node_selector").map(selector).and_then(non_empty);
    let volumes = table.get("volume").map(|field| Volumes::read(field, default_version)).unwrap_or_default();
    let volumes = volumes.with_claims(table.field, workload.claims());
    let mut containers = Containers::new(&volumes, host_network);
    let pod = PodSpec {
        containers: table.require("container").map(|field| containers.main(field)).unwrap_or_default(),
        init_containers: table.get("init_containers|initContainers").and_then(|f| non_empty(containers.init(f))),
        host_network: host_network.then_some(true),
        host_pid: host_pid.then_some(true),
        node_selector,
        hostname: table.string("hostname", &DNS_LABEL),
        affinity: table.get("affinity").and_then(affinity),
        tolerations: non_empty(table.list("tolerations", toleration)),
        service_account_name: table
            .string("service_account|serviceAccount|service_account_name|serviceAccountName", &DNS_NAME),
        image_pull_secrets: table.get("image_pull_secrets|image_pull_secretes|imagePullSecrets").and_then(pull_secrets),
        restart_policy: restart_policy(table, workload.kind()).map(str::to_owned),
        volumes: non_empty(volumes.into_vec()),
        ..Default::default()
    };
    table.without_effect("privileged|image_pull_policy", "here; set it on a container");
    pod
}

/// Server-side apply takes each name only once, and their order means nothing.
fn pull_secrets(field: Field<'_>) -> Option<Vec<LocalObjectReference>> {
    let mut names = field.one_or_more(|item| match item.value.as_map() {
        Some(_) => item.table(|table| table.require("name")?.string(&DNS_NAME)),
        None => item.string(&DNS_NAME),
    });
    names.sort();
    names.dedup();
    non_empty(names.into_iter().map(|name| LocalObjectReference { name }).collect())
}

fn restart_policy(table: &mut Table<'_>, kind: Kind) -> Option<&'static str> {
    const KEY: &str = "restart_policy|restartPolicy";
    if kind != Kind::Job {
        table.without_effect(KEY, format_args!("on a {kind}, whose pods always restart"));
        return None;
    }
    table.get(KEY).map_or(Some("Never"), |field| field.one_of(&["Never", "OnFailure"]))
}
