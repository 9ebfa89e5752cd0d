//! What Granary never deletes, and nothing declares any more.

use granary_proto::OwnedObject;
use granary_render::{INSTANCE_LABEL, Kind, OWNER_ANNOTATION, ObjectId, WORKLOAD_LABEL};
use serde_json::Value;

use crate::{
    api::{Address, ApiError},
    fleet::SharedFleet,
};

pub async fn list(fleet: &SharedFleet) -> Result<Vec<OwnedObject>, ApiError> {
    let (cluster, selector, directories) = {
        let fleet = fleet.lock();
        (
            fleet.sinks().cluster.clone(),
            format!("{INSTANCE_LABEL}={}", fleet.instance()),
            fleet.directories_left_behind(),
        )
    };
    let mut kept = Vec::new();
    for (kind, plural) in
        [("PersistentVolume", "persistentvolumes"), ("PersistentVolumeClaim", "persistentvolumeclaims")]
    {
        let Some(cluster) = &cluster else { break };
        for object in cluster.api().list(&Address::new("v1", plural, None, ""), &selector).await? {
            let (metadata, text) = (&object["metadata"], |value: &Value| value.as_str().map(str::to_owned));
            let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]).unwrap_or_default());
            let reason_to_be = match text(&metadata["labels"][WORKLOAD_LABEL]) {
                Some(workload) => ObjectId { kind: Kind::StatefulSet, namespace: namespace.clone(), name: workload },
                None => ObjectId { kind: Kind::PersistentVolume, namespace: None, name: name.clone() },
            };
            if !fleet.lock().keeps(reason_to_be) {
                let owner = text(&metadata["annotations"][OWNER_ANNOTATION]).unwrap_or_default();
                kept.push(OwnedObject { owner, kind: kind.into(), namespace: namespace.unwrap_or_default(), name });
            }
        }
    }
    kept.extend(directories.into_iter().map(|(owner, name)| OwnedObject {
        owner: owner.to_string(),
        kind: "Directory".into(),
        name,
        ..OwnedObject::default()
    }));
    Ok(kept)
}
