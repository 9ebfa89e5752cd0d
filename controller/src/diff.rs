//! An object before and after a change, as text that is safe to show.

use granary_pillar::yaml;
use granary_render::{DIGEST_ANNOTATION, Kind, Manifest};
use serde_json::{Value, json};

use crate::{
    api::{Address, Api, ApiError, Apply, Expect, drift},
    sink::Sinks,
};

/// Asks the cluster what it would make of a manifest, or of its removal. Without one, compares its file.
pub async fn compare(
    sinks: &Sinks,
    instance: &str,
    manifest: &Manifest,
    present: bool,
) -> Result<[String; 2], ApiError> {
    match (sinks.cluster.as_ref().filter(|_| manifest.apply), &manifest.path) {
        (Some(cluster), _) if present && cluster.has(manifest) => Ok(Default::default()),
        (Some(cluster), _) => Ok(shown(in_cluster(cluster.api(), manifest, present).await?)),
        (None, Some(path)) => {
            let texts = [sinks.files.folder().text(path), present.then(|| manifest.file_text(instance))];
            let object = |text: String| serde_json::to_value(yaml::parse(&text).ok()?).ok();
            Ok(shown(texts.map(|text| text.and_then(object))))
        }
        (None, None) => Ok(Default::default()),
    }
}

async fn in_cluster(api: &Api, manifest: &Manifest, present: bool) -> Result<[Option<Value>; 2], ApiError> {
    let at = Address::of(&manifest.id);
    let live = api.get(&at).await?;
    let wanted: Value = serde_json::from_str(manifest.json.get()).unwrap_or_default();
    let after = match (manifest.id.kind, &live) {
        _ if !present => None,
        (Kind::Namespace | Kind::StorageClass, Some(_)) | (Kind::Node, None) => live.clone(),
        (Kind::Node, Some(_)) => Some(api.merge(&at, &wanted, true).await?),
        _ => {
            let uid = live.as_ref().and_then(|live| live["metadata"]["uid"].as_str());
            let how = Apply::new(uid.map_or(Expect::Absent, Expect::Uid), true);
            match api.apply(&at, &wanted, Apply { may_recreate: !manifest.is_never_recreated, ..how }).await {
                // Its namespace, or its address, comes with the same change.
                Err(ApiError::Refused { code: 404, .. } | ApiError::Allocated(_)) => Some(wanted),
                other => Some(other?.parsed()),
            }
        }
    };
    Ok([live, after])
}

/// Both as YAML. Equal texts mean no change.
pub fn shown(objects: [Option<Value>; 2]) -> [String; 2] {
    visible(objects).map(|object| object.and_then(|object| serde_saphyr::to_string(&object).ok()).unwrap_or_default())
}

/// Both without what changes by itself and without a Secret's values.
pub fn visible(mut objects: [Option<Value>; 2]) -> [Option<Value>; 2] {
    for object in objects.iter_mut().flatten() {
        let head = json!({"apiVersion": object["apiVersion"], "kind": object["kind"]});
        let name = ["name", "namespace"].map(|field| (field, object["metadata"][field].clone()));
        drift::strip_bookkeeping(object);
        let (Some(fields), Value::Object(head)) = (object.as_object_mut(), head) else { continue };
        fields.extend(head);
        if let Some(metadata) = fields.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.extend(
                name.into_iter().filter(|(_, value)| !value.is_null()).map(|(field, value)| (field.into(), value)),
            );
            // kubectl's copy of the object would show a Secret's values too.
            if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
                annotations.retain(|key, _| {
                    key != DIGEST_ANNOTATION && key != "kubectl.kubernetes.io/last-applied-configuration"
                });
            }
            metadata.retain(|_, value| *value != json!({}));
        }
        object.sort_all_objects();
    }
    mask_secrets(&mut objects);
    objects
}

/// As kubectl does, so that a changed value shows as changed.
pub fn mask_secrets(objects: &mut [Option<Value>; 2]) {
    let clear = objects.clone();
    for (side, mark) in ["*** (before)", "*** (after)"].into_iter().enumerate() {
        let Some(secret) = objects[side].as_mut().filter(|object| object["kind"] == "Secret") else { continue };
        for field in ["data", "stringData"] {
            for (key, value) in secret.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten() {
                let other = clear[1 - side].as_ref().and_then(|other| other[field].get(key));
                *value = if other.is_some_and(|other| other != value) { mark } else { "***" }.into();
            }
        }
    }
}
