//! Objects as the API server sent them. Most of one is bookkeeping, so each reader parses only what it needs.

use std::borrow::Cow;

use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, value::RawValue};

/// With `ONLY_METADATA`, a watch asks for no more than that.
///
/// In a watch event it can be read only after `type`, which is where the API server puts it.
#[derive(Clone, Debug)]
pub struct Sent<const ONLY_METADATA: bool = false> {
    /// Only the name, the namespace and the version.
    pub metadata: ObjectMeta,
    pub json: Box<RawValue>,
}

impl Sent {
    pub fn parsed(&self) -> Value {
        serde_json::from_str(self.json.get()).unwrap_or_default()
    }
}

impl From<Sent<true>> for Sent {
    fn from(Sent { metadata, json }: Sent<true>) -> Self {
        Self { metadata, json }
    }
}

impl<'de, const ONLY_METADATA: bool> Deserialize<'de> for Sent<ONLY_METADATA> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Names,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Names {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Object { metadata: Names { name, namespace, resource_version } } =
            serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        Ok(Self { metadata: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, json })
    }
}

impl<const ONLY_METADATA: bool> Resource for Sent<ONLY_METADATA> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn metadata_api() -> bool {
        ONLY_METADATA
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
