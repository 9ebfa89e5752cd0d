//! Lowers the model to Kubernetes objects and gives each its file.

mod pod;
mod seal;

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy};
use k8s_openapi::api::core::v1::{PodTemplateSpec, Service, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use crate::model::{self, Definition};
use crate::{Kind, Manifest, Owner};

/// Whose objects these are and where they run.
pub(crate) struct Origin<'a> {
    pub instance: &'a str,
    pub owner: Owner,
    /// The only Nodes that the pods may run on; `None` leaves them free.
    pub pin: Option<&'a [String]>,
}

/// A definition's objects, in files whose names start with `stem`.
pub(crate) fn manifests(
    origin: &Origin<'_>,
    stem: &str,
    definition: Definition,
) -> serde_json::Result<Vec<Arc<Manifest>>> {
    let Definition { name, namespace, cluster, create, replicas, pod, service } = definition;
    let metadata = ObjectMeta {
        labels: Some(app_label(&name)),
        name: Some(name.clone()),
        namespace: Some(namespace),
        ..Default::default()
    };

    let mut manifests = Vec::with_capacity(2);
    if let Some(service) = service {
        let object = self::service(&name, metadata.clone(), service);
        let path = format!("services/{stem}-svc.yml");
        manifests.push(seal::manifest(origin, Kind::Service, object, path, create)?);
    }

    let exclusive = pod.is_exclusive();
    let template = pod::template(pod, app_label(&name), origin.pin);
    let pod_digest = Some(seal::digest(&template)?);
    let object = deployment(&name, metadata, replicas, exclusive, template);
    let path = format!("{cluster}/{stem}-{}.yml", Kind::Deployment);
    let workload = seal::manifest(origin, Kind::Deployment, object, path, create)?;
    manifests.push(Manifest { pod_digest, ..workload });

    Ok(manifests.into_iter().map(Arc::new).collect())
}

/// The label that ties a workload and a Service to their pods.
fn app_label(name: &str) -> BTreeMap<String, String> {
    BTreeMap::from([("app".to_owned(), name.to_owned())])
}

fn service(name: &str, mut metadata: ObjectMeta, service: model::Service) -> Service {
    metadata.labels.get_or_insert_default().insert("name".to_owned(), name.to_owned());
    let spec = ServiceSpec {
        type_: service.type_.map(str::to_owned),
        ports: Some(service.ports),
        selector: Some(app_label(name)),
        ..Default::default()
    };
    Service { metadata, spec: Some(spec), status: None }
}

fn deployment(
    name: &str,
    metadata: ObjectMeta,
    replicas: i32,
    exclusive: bool,
    template: PodTemplateSpec,
) -> Deployment {
    // A rolling update would wait for a port that the old pod holds, or run both at once.
    let recreate = || DeploymentStrategy { type_: Some("Recreate".into()), rolling_update: None };
    let spec = DeploymentSpec {
        replicas: Some(replicas),
        selector: LabelSelector { match_labels: Some(app_label(name)), match_expressions: None },
        strategy: exclusive.then(recreate),
        template,
        ..Default::default()
    };
    Deployment { metadata, spec: Some(spec), status: None }
}
