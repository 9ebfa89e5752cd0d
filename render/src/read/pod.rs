//! The keys of a definition that describe its pods.

use std::collections::BTreeMap;

use super::container::container;
use super::ports::PodPorts;
use super::volumes::Volumes;
use crate::model::Pod;
use crate::reader::{Field, Table};
use crate::syntax::{LABEL_KEY, LABEL_VALUE};

pub(super) fn pod(table: &mut Table<'_>) -> Pod {
    let host_network = table.flag("hostNetwork|host_network");
    let host_pid = table.flag("host_pid|hostPID");
    let node_selector = table.get("nodeSelector|node_selector").map(labels).unwrap_or_default();
    let volumes = table.get("volume").map(Volumes::read).unwrap_or_default();
    let mut ports = PodPorts::new(host_network);
    let containers = table.require("container").map(|field| {
        if field.value.as_map().is_some_and(|map| map.is_empty()) {
            field.refuse("needs at least one container");
        }
        field.entries(|name, field| container(name, field, &volumes, &mut ports))
    });
    Pod {
        containers: containers.unwrap_or_default(),
        volumes: volumes.into_vec(),
        node_selector,
        host_network,
        host_pid,
    }
}

/// Labels as a map, or as a list of `key` and `value`, in which the last use of a key counts.
fn labels(field: Field<'_>) -> BTreeMap<String, String> {
    let pairs = if field.value.as_list().is_some() {
        field.list(|item| {
            item.table(|table| {
                let key = table.require("key").and_then(|field| field.matching(&LABEL_KEY));
                let value = table.nullable("value").or_else(|| table.require("value"));
                let value = value?.matching(&LABEL_VALUE)?;
                Some((key?.to_owned(), value.to_owned()))
            })
        })
    } else {
        field.entries(|key, value| {
            value.check(key, &LABEL_KEY);
            Some((key.to_owned(), value.matching(&LABEL_VALUE)?.to_owned()))
        })
    };
    pairs.into_iter().collect()
}
