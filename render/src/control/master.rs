//! Namespaces and pull secrets, which go to the API and never to a file.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::IgnoredAny;

use crate::build::seal;
use crate::reader::Field;
use crate::unit::Renderer;
use crate::{Kind, Manifest, read};

/// The API server's limit for a Secret's data.
const MAX_SECRET_BYTES: usize = 1024 * 1024;

pub(super) fn namespace(renderer: &mut Renderer<'_>, name: &str, field: Field<'_>) -> Option<Vec<Manifest>> {
    if !field.table(|table| Some(table.unless_off("enabled")))? {
        return Some(Vec::new());
    }
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..Default::default() };
    let namespace = Namespace { metadata, ..Default::default() };
    Some(vec![field.sealed(seal::manifest(&renderer.origin, Kind::Namespace, namespace))?])
}

pub(super) fn pull_secret(renderer: &mut Renderer<'_>, name: &str, field: Field<'_>) -> Option<Vec<Manifest>> {
    field.table(|table| {
        let enabled = table.unless_off("enabled");
        let namespace = read::namespace(table);
        let key = if enabled { table.require("key") } else { table.get("key") };
        table.conceal_stray_text();
        if !enabled {
            return Some(Vec::new());
        }
        let secret = Secret {
            metadata: ObjectMeta { name: Some(name.to_owned()), namespace: Some(namespace), ..Default::default() },
            type_: Some("kubernetes.io/dockerconfigjson".to_owned()),
            data: Some(BTreeMap::from([(".dockerconfigjson".to_owned(), docker_config(key?)?)])),
            ..Default::default()
        };
        Some(vec![field.sealed(seal::manifest(&renderer.origin, Kind::Secret, secret))?])
    })
}

/// The parsers' own errors are dropped, since they quote their input.
fn docker_config(field: Field<'_>) -> Option<ByteString> {
    // `base64` wraps its lines.
    let encoded: String = field.text()?.split_ascii_whitespace().collect();
    let config = serde_json::from_value(encoded.into()).ok().filter(|ByteString(bytes)| {
        bytes.len() <= MAX_SECRET_BYTES && serde_json::from_slice::<HashMap<String, IgnoredAny>>(bytes).is_ok()
    });
    if config.is_none() {
        field.refuse("must be a JSON object of 1 MiB at most in base64, as from `base64 ~/.docker/config.json`");
    }
    config
}
