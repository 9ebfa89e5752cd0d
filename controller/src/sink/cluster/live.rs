//! The part of a live object that Granary needs, kept small because there are thousands.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use granary_render::{DIGEST_ANNOTATION, INSTANCE_LABEL, Kind, Manifest, OWNER_ANNOTATION};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::Rollout;
use crate::{
    api::{
        Sent,
        drift::{self, Manager},
    },
    sink::Failure,
};

#[derive(Clone, Debug)]
pub struct Live {
    pub uid: String,
    pub version: u64,
    pub instance: Option<String>,
    pub owner: Option<String>,
    pub digest: Option<String>,
    pub terminating: bool,
    /// Whether kubectl has set fields that applying alone would leave in place.
    pub hand_edited: bool,
    /// The object as JSON, without what changes by itself. It is dropped once applying is known to gain nothing.
    content: Option<Box<str>>,
    content_hash: u64,
    pub rollout: Rollout,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    metadata: Metadata,
    spec: Spec,
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: String,
    resource_version: String,
    generation: Option<u64>,
    deletion_timestamp: Option<IgnoredAny>,
    labels: Value,
    annotations: Value,
    managed_fields: Vec<Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: Value,
}

impl Live {
    pub fn of(kind: Kind, object: &Sent) -> Result<Self, Failure> {
        // serde's own message could quote a Secret.
        let unreadable = |_| Failure::Outage(format!("the API server sent a {kind} that cannot be read"));
        let Outline { metadata, spec, status } = serde_json::from_str(object.json.get()).map_err(unreadable)?;
        let content = match kind {
            Kind::Node => {
                json!({"labels": metadata.labels, "labellers": drift::labellers(&object.parsed())}).to_string()
            }
            _ => authored(&object.json, &metadata).map_err(unreadable)?,
        };
        let text = |value: &Value| value.as_str().map(str::to_owned);
        Ok(Self {
            uid: metadata.uid,
            version: metadata.resource_version.parse().unwrap_or_default(),
            instance: text(&metadata.labels[INSTANCE_LABEL]),
            owner: text(&metadata.annotations[OWNER_ANNOTATION]),
            digest: text(&metadata.annotations[DIGEST_ANNOTATION]),
            terminating: metadata.deletion_timestamp.is_some(),
            hand_edited: metadata.managed_fields.iter().any(Manager::has_edited_by_hand),
            content_hash: BuildHasherDefault::<DefaultHasher>::default().hash_one(&content),
            content: Some(content.into()),
            rollout: Rollout::of(kind, metadata.generation, &spec.replicas, &status),
        })
    }

    /// Notes that this is what the API server makes of the manifest with its digest.
    pub fn settle(&mut self) {
        self.content = None;
    }

    pub fn settle_like(&mut self, earlier: &Self) {
        if earlier.content.is_none() && earlier.same_content(self) {
            self.settle();
        }
    }

    fn content(&self) -> Value {
        self.content.as_ref().and_then(|content| serde_json::from_str(content).ok()).unwrap_or_default()
    }

    /// A Node's labels.
    pub fn labels(&self) -> Value {
        self.content()["labels"].take()
    }

    /// Whether a Node has these labels, and no others from this installation.
    pub fn has_labels_by(&self, instance: &str, labels: &Value) -> bool {
        let node = self.content();
        let set_by_us = node["labellers"][drift::labeller(instance)].as_array().into_iter().flatten();
        let wanted = labels.as_object().into_iter().flatten();
        wanted.into_iter().all(|(key, value)| node["labels"][key] == *value)
            && set_by_us.filter_map(Value::as_str).all(|key| labels.get(key).is_some())
    }

    /// Whether there is nothing to apply.
    pub fn matches(&self, manifest: &Manifest) -> bool {
        let holds_all = || {
            serde_json::from_str(manifest.json.get()).is_ok_and(|mut wanted| {
                drift::strip_bookkeeping(&mut wanted);
                drift::contains(&self.content(), &wanted)
            })
        };
        self.digest.as_ref() == Some(&manifest.digest) && !self.hand_edited && (self.content.is_none() || holds_all())
    }

    pub fn same_content(&self, other: &Self) -> bool {
        (&self.uid, self.content_hash, self.hand_edited, self.terminating)
            == (&other.uid, other.content_hash, other.hand_edited, other.terminating)
    }
}

/// What [`drift::strip_bookkeeping`] would leave of an object, without parsing that.
fn authored(object: &RawValue, metadata: &Metadata) -> serde_json::Result<String> {
    let marks = to_raw_value(&json!({"labels": metadata.labels, "annotations": metadata.annotations}))?;
    let mut parts: BTreeMap<String, &RawValue> = serde_json::from_str(object.get())?;
    parts.retain(|name, _| drift::is_authored(name));
    parts.insert("metadata".into(), &marks);
    serde_json::to_string(&parts)
}
