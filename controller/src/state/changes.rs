//! The `changes` of a state: each field that differs, with its old and its new value.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{Target, upgrade};
use crate::diff;

pub fn creation(target: &Target, object: &Value) -> Value {
    let key = match &target.namespace {
        Some(namespace) => format!("{namespace}.{}", target.name),
        None => target.noun(),
    };
    let [_, new] = diff::visible([None, Some(without_token(object))]);
    json!({key: {"old": {}, "new": new}})
}

pub fn between(before: &Value, after: &Value) -> Value {
    let [old, new] = diff::visible([before, after].map(|object| Some(without_token(object))));
    let mut changes = Map::new();
    compare("", &old.unwrap_or_default(), &new.unwrap_or_default(), &mut changes);
    for field in ["finalizers", "ownerReferences"] {
        compare(&format!("metadata.{field}"), &before["metadata"][field], &after["metadata"][field], &mut changes);
    }
    changes.shift_remove("metadata.namespace");
    changes.into()
}

fn compare(path: &str, old: &Value, new: &Value, changes: &mut Map<String, Value>) {
    let keys: BTreeSet<&String> = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
    match (old, new) {
        _ if old == new => {}
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) if !keys.is_empty() => {
            let dot = if path.is_empty() { "" } else { "." };
            keys.into_iter().for_each(|key| compare(&format!("{path}{dot}{key}"), &old[key], &new[key], changes));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(&format!("{path}[{index}]"), old, new, changes);
            }
        }
        _ => drop(changes.insert(path.to_owned(), json!({"old": old, "new": new}))),
    }
}

/// Every new pod gets a volume for its service account's token, under a random name.
fn without_token(object: &Value) -> Value {
    let drop_token = |parent: &mut Value, field: &str| {
        let Some(items) = parent.get_mut(field).and_then(Value::as_array_mut) else { return };
        items.retain(|item| !item["name"].as_str().is_some_and(|name| name.starts_with("kube-api-access-")));
        if items.is_empty() {
            upgrade::remove(Some(parent), field);
        }
    };
    let mut object = object.clone();
    if object["kind"] == "Pod" {
        object.get_mut("spec").into_iter().for_each(|spec| drop_token(spec, "volumes"));
        for containers in ["/spec/containers", "/spec/initContainers"] {
            upgrade::items(&mut object, containers).for_each(|container| drop_token(container, "volumeMounts"));
        }
    }
    object
}
