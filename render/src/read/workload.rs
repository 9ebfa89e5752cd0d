//! A definition's `kind`, and the keys that only some kinds have.

use crate::model::Workload;
use crate::reader::Table;
use crate::syntax::DNS_LABEL;
use crate::volume::{self, LocalVolume};

const KINDS: &[&str] = &["Deployment", "ReplicationController", "StatefulSet", "PetSet", "DaemonSet", "Job"];

pub(super) fn of_kind(table: &mut Table<'_>, volumes: &[LocalVolume]) -> Workload {
    let workload = match table.get("kind").and_then(|field| field.one_of(KINDS)) {
        Some("ReplicationController") => Workload::ReplicationController { replicas: replicas(table) },
        Some("StatefulSet" | "PetSet") => Workload::StatefulSet {
            replicas: replicas(table),
            service_name: table.string("service_name|serviceName", &DNS_LABEL),
            claims: table.get("pvc").map(|field| volume::claims(field, volumes)).unwrap_or_default(),
        },
        Some("DaemonSet") => Workload::DaemonSet,
        Some("Job") => job(table),
        _ => Workload::Deployment { replicas: replicas(table) },
    };
    table.forbid("pvc", "only a StatefulSet makes claims; set `kind`");
    let keys = "replicas|service_name|serviceName|backoff_limit|backoffLimit";
    table.without_effect(keys, format_args!("on a {}", workload.kind()));
    workload
}

pub(super) fn job(table: &mut Table<'_>) -> Workload {
    Workload::Job { backoff_limit: table.integer("backoff_limit|backoffLimit", 0..=i32::MAX) }
}

fn replicas(table: &mut Table<'_>) -> i32 {
    table.integer("replicas", 0..=i32::MAX).unwrap_or(1)
}
