//! Telling whether a live object has moved away from its manifest.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::FIELD_MANAGER;

/// Whether `live` has everything that `wanted` has. Defaults and other tools' fields may come on top.
pub fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) => wanted.iter().all(|(key, wanted)| match live.get(key) {
            Some(live) => contains(live, wanted),
            None => is_zero(wanted),
        }),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| contains(live, wanted))
        }
        _ => live == wanted,
    }
}

/// The API server leaves most zero values out of its answers.
fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(value) => !value,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_zero),
    }
}

/// Whether a top-level field holds anything that an object's author decides.
pub fn is_authored(field: &str) -> bool {
    !matches!(field, "apiVersion" | "kind" | "status")
}

/// Leaves what an object's author decides, with its keys in order.
pub fn strip_bookkeeping(object: &mut Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|name, _| is_authored(name));
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|name, _| matches!(name.as_str(), "labels" | "annotations"));
    }
    object.sort_all_objects();
}

/// One entry of `managedFields`, without the bulk of its fields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Manager {
    manager: String,
    operation: String,
    subresource: Option<String>,
    #[serde(rename = "fieldsV1")]
    top_fields: BTreeMap<String, IgnoredAny>,
}

impl Manager {
    /// Whether it is kubectl, and holds a field outside the metadata. Labels and annotations are anyone's to add.
    pub fn has_edited_by_hand(&self) -> bool {
        self.is_by_hand() && self.top_fields.keys().any(|field| !matches!(field.as_str(), "f:metadata" | "f:status"))
    }

    fn is_by_hand(&self) -> bool {
        let by_hand = match self.manager.as_str() {
            // Undoing the stamp of `kubectl rollout restart` would restart the pods a second time.
            "kubectl-rollout" => false,
            // Our own plain patches are not removed by applying either.
            FIELD_MANAGER => self.operation == "Update",
            manager => manager.starts_with("kubectl") || manager == "before-first-apply",
        };
        by_hand && self.subresource.is_none()
    }
}

/// The object's `managedFields` with some entries counted as Granary's, if there are any such.
pub(super) fn with_fields_as_ours(live: &Value, is_taken: fn(&Value) -> bool) -> Option<Vec<Value>> {
    managers(live).find(|entry| is_taken(entry))?;
    let is_ours = |entry: &Value| entry["manager"] == FIELD_MANAGER && entry["subresource"].is_null();
    let (taken, others): (Vec<_>, Vec<_>) = managers(live).partition(|entry| is_taken(entry) || is_ours(entry));
    let mut fields = json!({});
    taken.iter().for_each(|entry| unite(&mut fields, &entry["fieldsV1"]));
    let ours = json!({
        "manager": FIELD_MANAGER,
        "operation": "Apply",
        "apiVersion": taken[0]["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": fields,
    });
    Some(others.into_iter().cloned().chain([ours]).collect())
}

/// The field manager for Nodes' labels. Installations share Nodes, so each has its own.
pub fn labeller(instance: &str) -> String {
    format!("{FIELD_MANAGER}/{instance}")
}

/// The keys of the labels that each manager has applied.
pub fn labellers(live: &Value) -> Value {
    let applied = managers(live).filter(|entry| entry["operation"] == "Apply").filter_map(|entry| {
        let labels = entry["fieldsV1"]["f:metadata"]["f:labels"].as_object()?.keys();
        Some((entry["manager"].as_str()?, labels.filter_map(|key| key.strip_prefix("f:")).collect::<Value>()))
    });
    applied.collect()
}

pub(super) fn managers(live: &Value) -> impl Iterator<Item = &Value> {
    live["metadata"]["managedFields"].as_array().into_iter().flatten()
}

pub(super) fn is_hand_edit(entry: &Value) -> bool {
    Manager::deserialize(entry).is_ok_and(|manager| manager.is_by_hand())
}

/// Field sets are trees of maps, so their union is a deep merge.
pub(super) fn unite(into: &mut Value, from: &Value) {
    if let (Some(into), Some(from)) = (into.as_object_mut(), from.as_object()) {
        for (key, value) in from {
            match into.get_mut(key) {
                // An empty map stands for the field itself, which beside children is spelled ".".
                Some(known) => {
                    let owns_itself = known == &json!({}) || value == &json!({});
                    unite(known, value);
                    if owns_itself && known != &json!({}) {
                        known["."] = json!({});
                    }
                }
                None => drop(into.insert(key.clone(), value.clone())),
            }
        }
    }
}
