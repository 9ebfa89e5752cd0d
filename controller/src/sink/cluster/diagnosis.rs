//! Why a workload's pods cannot start.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures::StreamExt;
use granary_render::{Kind, Manifest, ObjectId, Owner, WORKLOAD_LABEL};
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher::{self, Event};
use serde_json::Value;
use tracing::warn;

use super::{Cluster, cache::Listing};
use crate::api;

/// A workload's namespace and name.
type App = (String, String);

#[derive(Default)]
pub struct Diagnoses {
    /// What ails each pod that has a trouble, by its name. Healthy pods are not kept.
    troubles: HashMap<App, BTreeMap<String, String>>,
    /// Who wants to hear when a Node comes, goes or is labelled.
    guests: HashMap<String, Owner>,
}

impl Cluster {
    /// `hosts` are the names that the Node of a pinned workload may have.
    pub fn diagnose(self: &Arc<Self>, owner: &Owner, hosts: &[String], workload: &Manifest) -> Option<String> {
        self.misplacement(owner, hosts, workload).or_else(|| {
            let app = (workload.id.namespace.clone()?, workload.id.name.clone());
            self.diagnoses.lock().troubles.get(&app)?.values().next().cloned()
        })
    }

    fn misplacement(self: &Arc<Self>, owner: &Owner, hosts: &[String], workload: &Manifest) -> Option<String> {
        self.diagnoses.lock().guests.extend(hosts.iter().map(|host| (host.clone(), owner.clone())));
        if hosts.is_empty() || self.listing(Kind::Node) != Listing::Complete {
            return None;
        }
        let id = |name: &String| ObjectId { kind: Kind::Node, namespace: None, name: name.clone() };
        let node = hosts.iter().find_map(|host| Some((host, self.cache.lock().objects.get(&id(host))?.labels())));
        let Some((host, labels)) = node else {
            return Some(format!("the cluster has no Node named {}", hosts.join(" or ")));
        };
        let workload: Value = serde_json::from_str(workload.json.get()).ok()?;
        let selector = workload["spec"]["template"]["spec"]["nodeSelector"].as_object()?;
        let (key, value) = selector.iter().find(|(key, value)| labels[key] != **value)?;
        Some(format!(
            "the Node {host} does not match the node selector {key}={}: label it, or change the selector",
            value.as_str()?
        ))
    }

    pub(super) fn announce_guests(&self, node: &ObjectId) {
        if let Some(owner) = self.diagnoses.lock().guests.get(&node.name).filter(|_| node.kind == Kind::Node) {
            self.work.announce_owner(owner);
        }
    }

    pub(super) async fn watch_pods(self: Arc<Self>) {
        let mut events = api::watch(self.api.typed::<Pod>(), watcher::Config::default().labels("app"));
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => {
                    let forgotten = std::mem::take(&mut self.diagnoses.lock().troubles);
                    forgotten.keys().for_each(|app| self.announce_app(app));
                }
                Ok(Event::InitApply(pod) | Event::Apply(pod)) => self.note_pod(&pod, trouble(&pod)),
                Ok(Event::Delete(pod)) => self.note_pod(&pod, None),
                Ok(Event::InitDone) => {}
                Err(cause) => warn!("cannot watch the cluster's pods, to say why they do not start: {cause}"),
            }
        }
    }

    fn note_pod(&self, Pod { metadata, .. }: &Pod, trouble: Option<String>) {
        let label = metadata.labels.as_ref().and_then(|labels| labels.get(WORKLOAD_LABEL).or(labels.get("app")));
        let (Some(namespace), Some(label), Some(name)) = (&metadata.namespace, label, &metadata.name) else { return };
        let app = (namespace.clone(), label.clone());
        let mut diagnoses = self.diagnoses.lock();
        let pods = diagnoses.troubles.entry(app.clone()).or_default();
        let before = match trouble.clone() {
            Some(trouble) => pods.insert(name.clone(), trouble),
            None => pods.remove(name),
        };
        if pods.is_empty() {
            diagnoses.troubles.remove(&app);
        }
        if before != trouble {
            self.announce_app(&app);
        }
    }

    fn announce_app(&self, (namespace, name): &App) {
        for kind in Kind::ALL.into_iter().filter(|kind| kind.is_workload()) {
            self.work.announce(&ObjectId { kind, namespace: Some(namespace.clone()), name: name.clone() });
        }
    }
}

/// The kubelet goes round between trying and backing off, so its words for those would never settle.
fn trouble(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
    let mut containers = [&status.init_container_statuses, &status.container_statuses].into_iter().flatten().flatten();
    let of_container = containers.find_map(|container| {
        let (name, image) = (&container.name, &container.image);
        let waiting = container.state.as_ref().and_then(|state| state.waiting.as_ref());
        match waiting.and_then(|waiting| waiting.reason.as_deref()) {
            Some(reason @ ("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull")) => {
                let reason = reason.replace("ErrImagePull", "ImagePullBackOff");
                Some(format!(
                    "the image {image} cannot be pulled ({reason}): check its name and tag, and the pull secret"
                ))
            }
            _ if container.restart_count > 1 && !container.ready => {
                Some(format!("the container {name} keeps stopping: see its log"))
            }
            None | Some("ContainerCreating" | "PodInitializing" | "CrashLoopBackOff") => None,
            Some(reason) => Some(format!(
                "the container {name} cannot start ({reason}): {}",
                waiting?.message.as_deref().unwrap_or_default()
            )),
        }
    });
    of_container.or_else(|| {
        let mut conditions = status.conditions.iter().flatten();
        let unscheduled =
            conditions.find(|condition| condition.type_ == "PodScheduled" && condition.status == "False")?;
        Some(format!("a pod cannot be scheduled: {}", unscheduled.message.as_deref().unwrap_or_default()))
    })
}
