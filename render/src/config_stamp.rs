//! Rolling a workload when a ConfigMap that it uses changes, by a hash of them all in its pod template.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::api::core::v1::PodSpec;
use serde_json::{Value, json};

use crate::build::seal::digest;
use crate::model::containers;
use crate::{DIGEST_ANNOTATION, Kind, Manifest, ObjectId, Rendering, TEMPLATE_LABEL};

const CONFIG_ANNOTATION: &str = "granary.dev/config";

/// The names of the ConfigMaps that pods mount or take variables from.
pub(crate) fn used_by(pod: &PodSpec) -> BTreeSet<&String> {
    let mounted = pod.volumes.iter().flatten().filter_map(|volume| Some(&volume.config_map.as_ref()?.name));
    let variables = containers(pod).flat_map(|container| container.env.iter().flatten());
    let variables =
        variables.filter_map(|variable| Some(&variable.value_from.as_ref()?.config_map_key_ref.as_ref()?.name));
    let imports = containers(pod).flat_map(|container| container.env_from.iter().flatten());
    mounted.chain(variables).chain(imports.filter_map(|import| Some(&import.config_map_ref.as_ref()?.name))).collect()
}

impl Manifest {
    /// The ConfigMaps that this workload uses.
    pub fn config_maps(&self) -> impl Iterator<Item = ObjectId> {
        let id = |name: &String| ObjectId {
            kind: Kind::ConfigMap,
            namespace: self.id.namespace.clone(),
            name: name.clone(),
        };
        self.config.names.iter().map(id)
    }

    fn stamped(&self, stamp: Option<String>) -> serde_json::Result<Self> {
        let mut object: Value = serde_json::from_str(self.json.get())?;
        let template = &mut object["spec"]["template"];
        set(&mut template["metadata"], "annotations", CONFIG_ANNOTATION, stamp.as_ref());
        set(&mut template["metadata"], "labels", TEMPLATE_LABEL, None);
        let pod_digest = digest(template)?;
        if self.id.kind == Kind::ReplicationController {
            set(&mut template["metadata"], "labels", TEMPLATE_LABEL, Some(&pod_digest));
        }
        set(&mut object["metadata"], "annotations", DIGEST_ANNOTATION, None);
        let digest = digest(&object)?;
        set(&mut object["metadata"], "annotations", DIGEST_ANNOTATION, Some(&digest));

        let mut manifest = Self {
            digest,
            pod_digest: Some(pod_digest),
            json: serde_json::value::to_raw_value(&object)?,
            ..self.clone()
        };
        manifest.config.stamp = stamp;
        Ok(manifest)
    }
}

/// Keys stay in the order that typed objects have, so that taking a stamp off gives the first digest again.
fn set(metadata: &mut Value, pairs: &str, key: &str, value: Option<&String>) {
    metadata[pairs][key] = json!(value);
    metadata[pairs].as_object_mut().into_iter().for_each(|pairs| pairs.retain(|_, value| !value.is_null()));
    metadata.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| *value != json!({})));
    metadata.sort_all_objects();
}

impl Rendering {
    /// Stamps each workload with its ConfigMaps' digests: those rendered here, or else those that `in_place` knows.
    ///
    /// A Job is left out, since it would run again.
    pub fn stamp<'a>(&mut self, in_place: impl Fn(&ObjectId) -> Option<&'a str>) {
        let own = self.manifests().filter(|manifest| manifest.id.kind == Kind::ConfigMap);
        let own: HashMap<_, _> = own.map(|manifest| (manifest.id.clone(), manifest.digest.clone())).collect();
        for manifest in self.units.iter_mut().flat_map(|unit| &mut unit.outcome).flatten() {
            let known = |id: ObjectId| own.get(&id).map(String::as_str).or_else(|| in_place(&id));
            let digests = Vec::from_iter(manifest.config_maps().filter_map(known));
            let stamp = (!digests.is_empty() && manifest.id.kind != Kind::Job).then(|| digest(&digests).ok()).flatten();
            if stamp != manifest.config.stamp
                && let Ok(stamped) = manifest.stamped(stamp)
            {
                *manifest = Arc::new(stamped);
            }
        }
    }
}
