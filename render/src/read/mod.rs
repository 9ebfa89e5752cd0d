//! Reads a definition into the model. This file has the keys that name and place its objects.

mod affinity;
pub(crate) mod container;
pub(crate) mod labels;
pub(crate) mod pod;
pub(crate) mod ports;
pub(crate) mod probe;
pub(crate) mod resources;
pub(crate) mod service;
mod tolerations;
pub(crate) mod variables;
mod volumes;
pub(crate) mod workload;

use granary_pillar::Target;

use crate::fault::Printable;
use crate::model::{DEFAULT_NAMESPACE, Definition, Folder, Workload};
use crate::reader::{Field, Table};
use crate::syntax::{DNS_LABEL, FILE_NAME, NAME_PART, dashed};
use crate::volume::LocalVolume;

/// A StatefulSet's pods get a label of its name and a hash, and a label holds 63 characters.
const MAX_STATEFUL_SET_NAME: usize = 52;

/// Reads a definition. The result only counts if no fault was reported.
pub(crate) fn definition(field: Field<'_>, default_role: Option<&str>, volumes: &[LocalVolume]) -> Option<Definition> {
    field.table(|table| {
        let name = name(table, default_role);
        let folder = Folder::Cluster(table.string("cluster", &FILE_NAME).unwrap_or_else(|| "default".to_owned()));
        let workload = workload::of_kind(table, volumes);
        let service = service::service(table);
        let definition = Definition { service, ..common(table, name, folder, workload)? };

        check_name(field, &definition.name, &definition.workload, definition.service.is_some());
        Some(definition)
    })
}

/// Refuses a name that suits other objects, but not these.
pub(crate) fn check_name(field: Field<'_>, name: &str, workload: &Workload, has_service: bool) {
    if has_service && name.starts_with(|c: char| c.is_ascii_digit()) {
        field.refuse(format_args!("a Service cannot be named `{name}`; start with a letter"));
    }
    if matches!(workload, Workload::StatefulSet { .. }) && name.len() > MAX_STATEFUL_SET_NAME {
        field.refuse(format_args!(
            "a StatefulSet named `{name}` gets no pods; use {MAX_STATEFUL_SET_NAME} characters at most"
        ));
    }
}

/// Reads the entry `key` under `kubernetes:control:job`.
pub(crate) fn job(field: Field<'_>, key: &str) -> Option<Definition> {
    field.table(|table| {
        let job = table.get("job").map_or(Some(key), |field| field.matching(&NAME_PART));
        let name = job.map(|job| checked(table, format!("{}-job", dashed(job)), "job"));
        let workload = workload::job(table);
        table.without_effect("enabled|service|role|cluster|kind|replicas|type|ports", "on a job");
        common(table, name, Folder::Jobs, workload)
    })
}

/// A list of nodes' names, or a glob on them.
pub(crate) fn node_names(field: Field<'_>) -> Option<Target> {
    let names = field.one_or_more(|name| name.text().map(str::to_owned));
    Target::glob(&names.join(",")).inspect_err(|error| field.refuse(error)).ok()
}

/// The namespace of whatever `table` describes.
pub(crate) fn namespace(table: &mut Table<'_>) -> String {
    table.string("namespace", &DNS_LABEL).unwrap_or_else(|| DEFAULT_NAMESPACE.to_owned())
}

/// The keys that services and jobs share.
fn common(table: &mut Table<'_>, name: Option<String>, folder: Folder, workload: Workload) -> Option<Definition> {
    let namespace = namespace(table);
    // Whichever version the definition was written for, the current one is rendered.
    table.get("apiVersion|api_version").and_then(Field::text);
    let create = table.unless_off("create");
    let labels = table.get("labels").map(|field| labels::labels(field, workload.kind())).unwrap_or_default();
    let annotations = table.get("annotations").map(labels::annotations).unwrap_or_default();
    // The formula's job template is the one place where it adds no version to a ConfigMap's name.
    let default_version = matches!(folder, Folder::Cluster(_)).then_some("1");
    let pod = pod::pod(table, &workload, default_version);
    Some(Definition { name: name?, namespace, folder, create, labels, annotations, workload, pod, service: None })
}

fn name(table: &mut Table<'_>, default_role: Option<&str>) -> Option<String> {
    let service = table.require("service").and_then(|field| field.matching(&NAME_PART));
    // A role is usually a host name, so it is made to fit where `service` has to fit as written.
    let role = match table.get("role") {
        Some(field) => Some(field.text().map(dashed).filter(|role| field.check(role, &NAME_PART))?),
        None => default_role.map(dashed),
    };
    let mut name = dashed(service?);
    if let Some(role) = role {
        name.extend(["-", &role]);
    }
    Some(checked(table, name, "role"))
}

fn checked(table: &Table<'_>, name: String, key_to_change: &str) -> String {
    if !(DNS_LABEL.accepts)(&name) {
        let (name, rule) = (Printable(&name), DNS_LABEL.description);
        table.field.refuse(format_args!("the name `{name}` must be {rule}; set another `{key_to_change}`"));
    }
    name
}
