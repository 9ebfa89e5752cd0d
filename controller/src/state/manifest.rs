//! From YAML as Salt types it to the JSON that the API server wants.

use anyhow::{Context, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use granary_pillar::{Map, Value};
use granary_render::{DIGEST_ANNOTATION, INSTANCE_LABEL, OWNER_ANNOTATION};
use serde_json::{Value as Json, json};

use super::{group_of, is_built_in};

/// Fields of Kubernetes' own kinds that hold text, or a list or map of it, whatever it looks like.
const TEXT_FIELDS: [&str; 17] = [
    "annotations",
    "args",
    "command",
    "env",
    "httpHeaders",
    "key",
    "labels",
    "matchExpressions",
    "matchLabels",
    "name",
    "namespace",
    "nodeName",
    "nodeSelector",
    "selector",
    "subPath",
    "sysctls",
    "parameters",
];
/// The exception within those.
const FLAG_FIELD: &str = "optional";
const AUTHORED_METADATA: [&str; 6] = ["name", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];
/// What `kubectl get -o yaml` adds.
const SERVER_METADATA: [&str; 7] =
    ["creationTimestamp", "generateName", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

pub fn to_json(object: &Map, warnings: &mut Vec<String>) -> anyhow::Result<Json> {
    let required = |key: &str| {
        let text = object.get(key).and_then(Value::as_text).filter(|text| !text.is_empty());
        text.with_context(|| format!("the object needs `{key}`"))
    };
    let (api_version, kind) = (required("apiVersion")?, required("kind")?);
    // A custom kind, and the schema in its definition, may use any field name for anything.
    let is_known = is_built_in(group_of(api_version)) && kind != super::DEFINITION;
    let mut json = json!({"metadata": {}});
    for (key, value) in object.iter().filter(|(key, value)| *key != "status" && **value != Value::Null) {
        json[key.as_str()] = match (api_version, key.as_str()) {
            (_, "metadata") => metadata(value, warnings)?,
            ("v1", "data" | "stringData" | "binaryData") => texts(key, value)?,
            _ if is_known => field(key, value, false),
            _ => json!(value),
        };
    }
    if (api_version, kind) == ("v1", "Secret") {
        encode_secret(&mut json)?;
    }
    Ok(json)
}

fn metadata(metadata: &Value, warnings: &mut Vec<String>) -> anyhow::Result<Json> {
    let entries =
        metadata.as_map().with_context(|| format!("`metadata` must be a map, not {}", metadata.kind_name()))?;
    let mut json = json!({});
    for (key, value) in entries.iter().filter(|(_, value)| **value != Value::Null) {
        if key == "labels" || key == "annotations" {
            json[key.as_str()] = texts(key, value)?;
        } else if AUTHORED_METADATA.contains(&key.as_str()) {
            json[key.as_str()] = field(key, value, false);
        } else if !SERVER_METADATA.contains(&key.as_str()) {
            warnings.push(format!("`metadata.{key}` is ignored, as in Salt: put it under `labels` if it is one"));
        }
    }
    // With these a controller would take the object for its own, and prune it.
    for (key, mark) in
        [("labels", INSTANCE_LABEL), ("annotations", OWNER_ANNOTATION), ("annotations", DIGEST_ANNOTATION)]
    {
        if json.get_mut(key).and_then(Json::as_object_mut).and_then(|marks| marks.shift_remove(mark)).is_some() {
            warnings.push(format!("`{mark}` is left out: it marks a controller's objects"));
        }
    }
    Ok(json)
}

fn texts(field: &str, value: &Value) -> anyhow::Result<Json> {
    let entries = value.as_map().with_context(|| format!("`{field}` must be a map, not {}", value.kind_name()))?;
    let entry = |(key, value): (&_, &Value)| match value.as_text() {
        Some(text) => Ok((format!("{key}"), text.to_owned())),
        None => bail!("the value of `{key}` must be text, not {}: quote it, or write it after `|`", value.kind_name()),
    };
    entries.iter().map(entry).collect()
}

/// A field's value, typed by its name. As in Salt, a field without a value is left out.
fn field(name: &str, value: &Value, in_text: bool) -> Json {
    let is_text = (in_text && name != FLAG_FIELD) || TEXT_FIELDS.contains(&name);
    match value {
        Value::Map(entries) => {
            let is_pairs = matches!(name, "labels" | "annotations" | "matchLabels" | "nodeSelector");
            let entry = |key: &str, value: &Value| match value.as_text() {
                Some(text) if is_pairs || (name, key) == ("tolerations", "value") => Some(text.into()),
                _ => (*value != Value::Null).then(|| field(key, value, is_text)),
            };
            entries.iter().filter_map(|(key, value)| Some((key.as_str(), entry(key, value)?))).collect()
        }
        Value::List(items) => items.iter().map(|item| field(name, item, is_text)).collect(),
        Value::Literal(spelling) if is_text => spelling.as_str().into(),
        // Salt would read 0400 as four hundred, which is a mode that lets the group write.
        Value::Literal(spelling) if matches!(name, "mode" | "defaultMode") && spelling.starts_with('0') => {
            u32::from_str_radix(spelling, 8).map_or_else(|_| json!(value), Json::from)
        }
        _ => json!(value),
    }
}

/// The API server never stores `stringData`, so applying could not remove a key that came through it.
fn encode_secret(secret: &mut Json) -> anyhow::Result<()> {
    for (key, value) in secret["data"].as_object().into_iter().flatten() {
        let unwrapped = value.as_str().unwrap_or_default().replace(['\r', '\n'], "");
        ensure!(
            BASE64_STANDARD.decode(unwrapped).is_ok(),
            "`data.{key}` is not base64: put plain text under `stringData`"
        );
    }
    let plain = secret.as_object_mut().and_then(|fields| fields.shift_remove("stringData")).unwrap_or_default();
    for (key, value) in plain.as_object().into_iter().flatten() {
        secret["data"][key] = BASE64_STANDARD.encode(value.as_str().unwrap_or_default()).into();
    }
    Ok(())
}
