//! Reads a definition into the model. This file has the keys that name and place its objects.

mod container;
mod pod;
mod ports;
mod variables;
mod volumes;

use crate::model::{Definition, Service};
use crate::reader::{Field, Table};
use crate::syntax::{DNS_LABEL, FILE_NAME, NAME_PART, dashed};

/// Reads a definition. The result only counts if no fault was reported.
pub(crate) fn definition(field: Field<'_>, default_role: Option<&str>) -> Option<Definition> {
    field.table(|table| {
        let name = name(table, default_role);
        let namespace = table.get("namespace").and_then(|field| field.matching(&DNS_LABEL));
        let cluster = table.get("cluster").and_then(|field| field.matching(&FILE_NAME));
        table.get("kind").and_then(|field| field.one_of(&["Deployment"]));
        // Whichever version the definition was written for, the current one is rendered.
        table.get("apiVersion|api_version").and_then(Field::text);
        let create = table.get("create").and_then(Field::boolean);
        let replicas = table.get("replicas").and_then(|field| field.integer(0..=i32::MAX));
        let service = service(table);
        let pod = pod::pod(table);

        let name = name?;
        if service.is_some() && name.starts_with(|c: char| c.is_ascii_digit()) {
            field.refuse(format_args!("a Service cannot be named `{name}`; start with a letter"));
        }
        Some(Definition {
            name,
            namespace: namespace.unwrap_or("default").to_owned(),
            cluster: cluster.unwrap_or("default").to_owned(),
            create: create.unwrap_or(true),
            replicas: replicas.unwrap_or(1),
            pod,
            service,
        })
    })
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
    if !(DNS_LABEL.accepts)(&name) {
        let rule = DNS_LABEL.description;
        table.field.refuse(format_args!("the name `{name}` must be {rule}; set another `role`"));
    }
    Some(name)
}

fn service(table: &mut Table<'_>) -> Option<Service> {
    let enabled = table.get("enabled");
    let type_ = table.get("type");
    let type_ = type_.and_then(|field| field.one_of(&["ClusterIP", "NodePort", "LoadBalancer"]));
    let listed = table.get("ports");
    let listed = listed.filter(|field| field.value.as_list().is_none_or(|list| !list.is_empty()));
    let ports = listed.map(|field| ports::of_service(field, type_));
    match (enabled, ports) {
        (Some(enabled), _) if enabled.boolean() != Some(true) => None,
        (Some(enabled), None) => {
            enabled.refuse("a Service needs `ports`; add some, or set this to false");
            None
        }
        (_, ports) => Some(Service { type_, ports: ports? }),
    }
}
