//! Records as Kubernetes objects: a NodeGrain for each node, and a Secret for each of the rest.

use anyhow::Context;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::store::{FORMAT, Key, Record, check_format};

pub const STORE_LABEL: &str = "granary.dev/store";
/// Below this a node's record stays readable. etcd takes 1.5 MiB, and a record has its grain's text twice.
const MAX_PLAIN_BYTES: usize = 256 << 10;
/// Its window of 2 MiB spans the largest grain.
const ZSTD_LEVEL: i32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shelf {
    NodeGrains,
    Secrets,
}

/// A record as the API server has it.
pub struct Shelved {
    pub key: Key,
    pub record: Record,
    pub version: String,
}

impl Shelf {
    pub const ALL: [Self; 2] = [Self::NodeGrains, Self::Secrets];

    pub fn of(key: &Key) -> Self {
        if matches!(key, Key::Node(_)) { Self::NodeGrains } else { Self::Secrets }
    }

    /// The API version, the kind and its plural.
    pub fn resource(self) -> [&'static str; 3] {
        match self {
            Self::NodeGrains => ["granary.dev/v1", "NodeGrain", "nodegrains"],
            Self::Secrets => ["v1", "Secret", "secrets"],
        }
    }

    pub fn read(self, object: &Value) -> anyhow::Result<Shelved> {
        let read = || {
            let bytes =
                |value: &Value| ByteString::deserialize(value).ok().map(|bytes| bytes.0).context("it is incomplete");
            let unpack = |value: &Value| anyhow::Ok(zstd::decode_all(&bytes(value)?[..])?);
            let (spec, data) = (&object["spec"], &object["data"]);
            let (format, key) = match self {
                Self::NodeGrains => (spec["format"].to_string(), spec["key"].as_str().unwrap_or_default().to_owned()),
                Self::Secrets => {
                    (String::from_utf8(bytes(&data["format"])?)?, String::from_utf8(bytes(&data["key"])?)?)
                }
            };
            check_format(format.parse().context("it has no format")?)?;
            let key = key.parse()?;
            let record = match (self, spec["record"].as_str()) {
                (Self::NodeGrains, Some(json)) => Record::decode(&key, json.as_bytes()),
                (Self::NodeGrains, None) => Record::decode(&key, &unpack(&spec["packedRecord"])?),
                (Self::Secrets, _) => Record::decode(&key, &unpack(&data["record"])?),
            };
            anyhow::Ok(Shelved { key, record: record?, version: version_of(object) })
        };
        read().with_context(|| {
            let (kind, name) = (self.resource()[1], &object["metadata"]["name"]);
            format!(
                "the store's {kind} {name} is corrupt or unusable, and nothing was changed. Restore it from a backup"
            )
        })
    }
}

pub fn version_of(object: &Value) -> String {
    object["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned()
}

/// A node's own name where Kubernetes allows it.
pub fn name_of(instance: &str, key: &Key) -> String {
    let hash = || granary_runtime::digest(&[instance.as_bytes(), key.to_string().as_bytes()])[..20].to_owned();
    let is_plain = |name: &str| {
        name.split('.').all(|label| !label.contains('_') && !label.starts_with('-') && !label.ends_with('-'))
    };
    match key {
        Key::Node(name) if instance == "default" && is_plain(name) && !name.starts_with("granary-") => name.to_string(),
        _ => format!("granary-{}-{}", key.to_string().split('/').next().unwrap_or_default(), hash()),
    }
}

pub fn write(instance: &str, key: &Key, record: &Record) -> anyhow::Result<Value> {
    let json = serde_json::to_string(record)?;
    let packed = || zstd::bulk::compress(json.as_bytes(), ZSTD_LEVEL).map(ByteString);
    let [api_version, kind, _] = Shelf::of(key).resource();
    let metadata = json!({"name": name_of(instance, key), "labels": {STORE_LABEL: instance}});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    let (Key::Node(name), Record::Node(node)) = (key, record) else {
        let [key, format] = [key.to_string(), FORMAT.to_string()].map(|text| ByteString(text.into_bytes()));
        (object["type"], object["data"]) =
            ("granary.dev/record".into(), json!({"key": key, "format": format, "record": packed()?}));
        return Ok(object);
    };
    let mut spec = json!({
        "node": name,
        "accepted": node.enrolment.as_ref().is_some_and(|enrolment| enrolment.is_accepted),
        "services": node.ledger.len(),
        "format": FORMAT,
        "key": key.to_string(),
    });
    if let Some(snapshot) = &node.snapshot {
        spec["revision"] = i64::try_from(snapshot.revision).unwrap_or(i64::MAX).into();
        spec["agentVersion"] = snapshot.agent_version.clone().into();
        spec["publishedAt"] = snapshot.received_at.strftime("%FT%TZ").to_string().into();
    }
    if json.len() > MAX_PLAIN_BYTES {
        spec["packedRecord"] = json!(packed()?);
    } else {
        spec["record"] = json.into();
    }
    object["spec"] = spec;
    Ok(object)
}
