//! Marks an object as Granary's and freezes it into a [`Manifest`].

use k8s_openapi::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use ring::digest::SHA256;
use serde::Serialize;

use super::Origin;
use crate::{DIGEST_ANNOTATION, INSTANCE_LABEL, Kind, MANAGED_BY_LABEL, Manifest, OWNER_ANNOTATION, ObjectId};

/// 128 bits, so that not even a node that tries can find two objects with one digest.
const DIGEST_BYTES: usize = 16;

pub(super) fn manifest(
    origin: &Origin<'_>,
    kind: Kind,
    mut object: impl Metadata<Ty = ObjectMeta> + Serialize,
    path: String,
    apply: bool,
) -> serde_json::Result<Manifest> {
    let metadata = object.metadata_mut();
    let name = metadata.name.clone().unwrap_or_default();
    let id = ObjectId { kind, namespace: metadata.namespace.clone(), name };
    let labels = metadata.labels.get_or_insert_default();
    labels.insert(MANAGED_BY_LABEL.to_owned(), "granary".to_owned());
    labels.insert(INSTANCE_LABEL.to_owned(), origin.instance.to_owned());
    annotate(metadata, OWNER_ANNOTATION, origin.owner.to_string());

    let digest = digest(&object)?;
    annotate(object.metadata_mut(), DIGEST_ANNOTATION, digest.clone());
    let json = serde_json::value::to_raw_value(&object)?;
    Ok(Manifest { id, path: Some(path), apply, digest, pod_digest: None, json })
}

pub(super) fn digest(value: &impl Serialize) -> serde_json::Result<String> {
    let hash = ring::digest::digest(&SHA256, &serde_json::to_vec(value)?);
    Ok(hex::encode(&hash.as_ref()[..DIGEST_BYTES]))
}

fn annotate(metadata: &mut ObjectMeta, key: &str, value: String) {
    metadata.annotations.get_or_insert_default().insert(key.to_owned(), value);
}
