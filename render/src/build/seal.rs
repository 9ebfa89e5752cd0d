//! Marks an object as Granary's and freezes it into a [`Manifest`].

use k8s_openapi::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use ring::digest::SHA256;
use serde::Serialize;

use super::Origin;
use crate::{Config, DIGEST_ANNOTATION, INSTANCE_LABEL, Kind, MANAGED_BY_LABEL, Manifest, OWNER_ANNOTATION, ObjectId};

/// 128 bits, so that not even a node that tries can find two objects with one digest.
const DIGEST_BYTES: usize = 16;

/// An object of Granary's own, to be applied and so far without a file.
pub(crate) fn manifest(
    origin: &Origin<'_>,
    kind: Kind,
    mut object: impl Metadata<Ty = ObjectMeta> + Serialize,
) -> serde_json::Result<Manifest> {
    let metadata = object.metadata_mut();
    let labels = metadata.labels.get_or_insert_default();
    labels.insert(MANAGED_BY_LABEL.to_owned(), "granary".to_owned());
    labels.insert(INSTANCE_LABEL.to_owned(), origin.instance.to_owned());
    annotate(metadata, OWNER_ANNOTATION, origin.owner.to_string());

    let digest = digest(&object)?;
    annotate(object.metadata_mut(), DIGEST_ANNOTATION, digest.clone());
    freeze(kind, &object, digest)
}

/// Some fields of an object that is not Granary's, and so must not bear its marks.
pub(crate) fn unmarked(kind: Kind, object: impl Metadata<Ty = ObjectMeta> + Serialize) -> serde_json::Result<Manifest> {
    freeze(kind, &object, digest(&object)?)
}

/// One value of a ConfigMap, as a file.
pub(crate) fn plain_file(of: &ObjectId, path: String, text: &str) -> serde_json::Result<Manifest> {
    Ok(Manifest {
        id: ObjectId { name: path.clone(), ..of.clone() },
        path: Some(path),
        apply: false,
        digest: digest(&text)?,
        pod_digest: None,
        is_never_recreated: false,
        config: Config::default(),
        json: serde_json::value::to_raw_value(text)?,
    })
}

pub(crate) fn digest(value: &impl Serialize) -> serde_json::Result<String> {
    let hash = ring::digest::digest(&SHA256, &serde_json::to_vec(value)?);
    Ok(hex::encode(&hash.as_ref()[..DIGEST_BYTES]))
}

fn freeze(
    kind: Kind,
    object: &(impl Metadata<Ty = ObjectMeta> + Serialize),
    digest: String,
) -> serde_json::Result<Manifest> {
    let ObjectMeta { name, namespace, .. } = object.metadata();
    let id = ObjectId { kind, namespace: namespace.clone(), name: name.clone().unwrap_or_default() };
    let json = serde_json::value::to_raw_value(object)?;
    Ok(Manifest {
        id,
        path: None,
        apply: true,
        digest,
        pod_digest: None,
        is_never_recreated: false,
        config: Config::default(),
        json,
    })
}

fn annotate(metadata: &mut ObjectMeta, key: &str, value: String) {
    metadata.annotations.get_or_insert_default().insert(key.to_owned(), value);
}
