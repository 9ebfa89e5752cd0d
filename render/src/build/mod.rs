//! Lowers the model to Kubernetes objects and gives each its file.

pub(crate) mod pod;
pub(crate) mod seal;
pub(crate) mod workload;

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::model::{Definition, Folder, Pairs, non_empty};
use crate::{Kind, Manifest, Owner};

/// The label that ties a workload and a Service to their pods.
pub(crate) const APP_LABEL: &str = "app";

/// Whose objects these are and where they run.
pub(crate) struct Origin<'a> {
    pub instance: &'a str,
    pub owner: Owner,
    /// The only Nodes that the pods may run on; `None` leaves them free.
    pub pin: Option<&'a [String]>,
}

/// A definition's objects, in files whose names start with `stem`.
pub(crate) fn manifests(origin: &Origin<'_>, stem: &str, definition: Definition) -> serde_json::Result<Vec<Manifest>> {
    let Definition { name, namespace, folder, create, mut labels, annotations, workload, pod, service } = definition;
    let selector = Pairs::from([(APP_LABEL.to_owned(), name.clone())]);
    labels.extend(selector.clone());
    let pod_metadata = ObjectMeta { labels: Some(labels), annotations: non_empty(annotations), ..Default::default() };
    let metadata = ObjectMeta { name: Some(name.clone()), namespace: Some(namespace), ..pod_metadata.clone() };

    let mut manifests = Vec::with_capacity(2);
    if let Some(spec) = service {
        let mut metadata = metadata.clone();
        metadata.labels.get_or_insert_default().entry("name".to_owned()).or_insert(name);
        let spec = Some(ServiceSpec { selector: Some(selector.clone()), ..spec });
        let sealed = seal::manifest(origin, Kind::Service, Service { metadata, spec, status: None })?;
        manifests.push(Manifest { path: Some(format!("services/{stem}-svc.yml")), apply: create, ..sealed });
    }

    let path = match folder {
        Folder::Cluster(cluster) => format!("{cluster}/{stem}-{}.yml", workload.kind()),
        Folder::Jobs => format!("jobs/{stem}-job.yml"),
    };
    let template = pod::template(pod, pod_metadata, origin.pin);
    let sealed = workload::manifest(origin, workload, metadata, selector, template)?;
    manifests.push(Manifest { path: Some(path), apply: create, ..sealed });
    Ok(manifests)
}
