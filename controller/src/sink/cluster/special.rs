//! The kinds that take more than an apply: Nodes' labels, and ReplicationControllers' pods.

use granary_render::{Kind, ObjectId, TEMPLATE_LABEL};
use serde_json::{Value, json};
use tracing::info;

use super::{Cluster, failure, live::Live, object_of};
use crate::{
    api::{Address, Propagation},
    sink::{Failure, Want},
};

impl Cluster {
    /// Sets the labels that the control pillar gives a Node, and drops those that it gave before.
    pub(super) async fn label_node(&self, id: &ObjectId, want: &Want, live: Option<Live>) -> Result<(), Failure> {
        let Some(live) = live else {
            let missing = Failure::Waiting(format!("there is no Node {} yet", id.name));
            return if want.present { Err(missing) } else { Ok(()) };
        };
        let labels = if want.present { object_of(want)?["metadata"]["labels"].take() } else { json!({}) };
        if !live.has_labels_by(&self.instance, &labels) {
            let node = self.api.apply_labels(&id.name, &live.uid, &self.instance, &labels).await;
            let node = Live::of(Kind::Node, &node.map_err(|error| failure(id, &error))?)?;
            self.cache.lock().observe(id, node);
        }
        Ok(())
    }

    /// A ReplicationController leaves its pods alone when its template changes, so they are replaced here,
    /// no more than one ready pod at a time.
    pub(super) async fn replace_pods(&self, id: &ObjectId, want: &Want, uid: &str) -> Result<(), Failure> {
        let mut pods = self.pods_of(id).await?;
        pods.retain(|pod| {
            pod["metadata"]["ownerReferences"][0]["uid"] == uid && pod["metadata"]["deletionTimestamp"].is_null()
        });
        let all_are_ready =
            pods.iter().all(is_ready) && object_of(want)?["spec"]["replicas"].as_u64() <= Some(pods.len() as u64);
        pods.retain(|pod| pod["metadata"]["labels"][TEMPLATE_LABEL].as_str() != want.manifest.pod_digest.as_deref());
        let (mut serving, mut doomed): (Vec<_>, Vec<_>) = pods.into_iter().partition(is_ready);
        if all_are_ready {
            doomed.extend(serving.pop());
        }
        for pod in doomed {
            let [name, uid] = ["name", "uid"].map(|field| pod["metadata"][field].as_str().unwrap_or_default());
            let address = Address::new("v1", "pods", id.namespace.as_deref(), name);
            self.api.delete(&address, uid, Propagation::Background).await.map_err(|error| failure(id, &error))?;
            info!("replaced the pod {name} of {id}");
        }
        match serving.len() {
            0 => Ok(()),
            left => Err(Failure::Underway(format!("{id} has {left} pods left to replace"))),
        }
    }

    pub(super) async fn pods_of(&self, id: &ObjectId) -> Result<Vec<Value>, Failure> {
        let pods = Address::new("v1", "pods", id.namespace.as_deref(), "");
        self.api.list(&pods, &format!("app={}", id.name)).await.map_err(|error| failure(id, &error))
    }
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
