//! Talking to the Kubernetes API: single calls with deadlines, and the one routine that applies an object.

mod apply;
pub mod drift;
mod error;
mod replace;
mod sent;
mod watch;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
pub use apply::{Apply, Expect};
pub use error::{ApiError, root_cause};
use granary_render::{Kind, ObjectId};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
pub use kube::api::PropagationPolicy as Propagation;
use kube::{
    Client, Config,
    api::{ApiResource, DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    config::{KubeConfigOptions, Kubeconfig},
    core::{GroupVersionKind, Request},
};
use parking_lot::Mutex;
pub use sent::Sent;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;
pub use watch::{map_event, watch};

use crate::metrics::METRICS;

/// The name under which the API server records the fields that Granary sets.
const FIELD_MANAGER: &str = "granary";
/// kube sets no deadline. This one outlasts a chain of slow admission webhooks, which get 10 s each by default.
pub const DEADLINE: Duration = Duration::from_secs(30);
/// The API server's throughput stops growing at about this many calls at a time.
pub const CONCURRENCY: usize = 16;
/// The shortest `Retry-After` that the API server sends. kube does not pass the header on.
const REST: Duration = Duration::from_secs(1);

/// kubectl's own page size.
const PAGE: u32 = 500;

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// Where an object is in the API.
#[derive(Clone, Debug)]
pub struct Address {
    collection: Request,
    name: String,
}

impl Address {
    pub fn new(api_version: &str, plural: &str, namespace: Option<&str>, name: &str) -> Self {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        Self { collection: Request::new(format!("/{root}/{api_version}{scope}/{plural}")), name: name.to_owned() }
    }

    pub fn plural(&self) -> &str {
        self.collection.url_path.rsplit('/').next().unwrap_or_default()
    }

    pub fn of(id: &ObjectId) -> Self {
        Self::new(id.kind.api_version(), id.kind.plural(), id.namespace.as_deref(), &id.name)
    }
}

#[derive(Clone)]
pub struct Api {
    client: Client,
    /// When the right to write runs out, unless it is renewed.
    fence: Option<Arc<Mutex<Instant>>>,
}

impl Api {
    /// The cluster of a kubeconfig file or, without one, the cluster that this pod runs in.
    /// An ambient `~/.kube/config` is never used: it could be any cluster.
    pub async fn connect(kubeconfig: Option<&Path>) -> anyhow::Result<Option<Self>> {
        let mut config = match kubeconfig {
            Some(path) => {
                let cannot_use = || format!("cannot use the kubeconfig {}", path.display());
                let file = Kubeconfig::read_from(path).map_err(error::without_excerpt).with_context(cannot_use)?;
                Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.with_context(cannot_use)?
            }
            None if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => Config::incluster()
                .context("cannot use this pod's service account: mount its token, or pass --kubeconfig")?,
            None => return Ok(None),
        };
        // Callers retry by themselves, and can then send the newest version instead of the same one.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        Ok(Some(Self { client: config.try_into().context("cannot make a Kubernetes client")?, fence: None }))
    }

    /// The same cluster, where writes fail once the time in `fence` has passed.
    pub fn fenced(&self, fence: Arc<Mutex<Instant>>) -> Self {
        Self { client: self.client.clone(), fence: Some(fence) }
    }

    /// The pod's or the kubeconfig's namespace.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// One namespace's objects of any kind, for watching.
    pub fn all_in(&self, namespace: &str, api_version: &str, kind: &str, plural: &str) -> kube::Api<Sent> {
        kube::Api::namespaced_with(self.client.clone(), namespace, &resource(api_version, kind, plural))
    }

    /// All objects of a kind, for watching.
    pub fn all<const ONLY_METADATA: bool>(&self, kind: Kind) -> kube::Api<Sent<ONLY_METADATA>> {
        kube::Api::all_with(self.client.clone(), &resource(kind.api_version(), kind.as_str(), kind.plural()))
    }

    pub fn typed<K: kube::Resource<DynamicType: Default>>(&self) -> kube::Api<K> {
        kube::Api::all(self.client.clone())
    }

    pub async fn get(&self, at: &Address) -> Result<Option<Value>, ApiError> {
        self.get_as(at).await
    }

    pub async fn get_as<T: DeserializeOwned>(&self, at: &Address) -> Result<Option<T>, ApiError> {
        absent_if_not_found(self.call(at.collection.get(&at.name, &GetParams::default())).await)
    }

    /// The kinds of one group and version, or none if the cluster does not serve it.
    pub async fn resources(&self, api_version: &str) -> Result<Vec<APIResource>, ApiError> {
        let list = if api_version.contains('/') {
            in_time(self.client.list_api_group_resources(api_version)).await?
        } else {
            in_time(self.client.list_core_api_resources(api_version)).await?
        };
        match list {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
            other => Ok(other?.resources),
        }
    }

    /// The objects beside `at` that a label selector matches.
    pub async fn list(&self, at: &Address, labels: &str) -> Result<Vec<Value>, ApiError> {
        self.list_pages(labels, |params| at.collection.list(params)).await
    }

    /// Like [`Api::list`], with only the objects' metadata.
    pub async fn list_metadata(&self, at: &Address, labels: &str) -> Result<Vec<Value>, ApiError> {
        self.list_pages(labels, |params| at.collection.list_metadata(params)).await
    }

    async fn list_pages(&self, labels: &str, request: impl Fn(&ListParams) -> Built) -> Result<Vec<Value>, ApiError> {
        let (mut params, mut objects) = (ListParams::default().labels(labels).limit(PAGE), Vec::new());
        loop {
            let mut page: Value = self.call(request(&params)).await?;
            objects.append(page["items"].as_array_mut().unwrap_or(&mut Vec::new()));
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(objects),
                Some(token) => params = params.continue_token(token),
            }
        }
    }

    /// Replaces the object, if it still has the version that `object` names.
    pub async fn replace(&self, at: &Address, object: &Value, dry_run: bool) -> Result<Value, ApiError> {
        let params = PostParams { dry_run, field_manager: Some(FIELD_MANAGER.into()) };
        self.call(at.collection.replace(&at.name, &params, object.to_string().into())).await
    }

    /// Makes `labels` all that an installation has set on a Node. The UID keeps this from creating one.
    pub async fn apply_labels(&self, node: &str, uid: &str, instance: &str, labels: &Value) -> Result<Sent, ApiError> {
        let object =
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node, "uid": uid, "labels": labels}});
        let params = PatchParams::apply(&drift::labeller(instance)).force();
        self.call(Address::new("v1", "nodes", None, node).collection.patch(node, &params, &Patch::Apply(object))).await
    }

    /// Deletes the object with this UID, and no successor of it.
    pub async fn delete(&self, at: &Address, uid: &str, propagation: Propagation) -> Result<(), ApiError> {
        self.delete_with(at, uid, DeleteParams { propagation_policy: Some(propagation), ..DeleteParams::default() })
            .await
    }

    /// Deletes the object if it still has this version.
    pub async fn delete_version(&self, at: &Address, version: String) -> Result<(), ApiError> {
        let params =
            DeleteParams::default().preconditions(Preconditions { uid: None, resource_version: Some(version) });
        absent_if_not_found::<Value>(self.call(at.collection.delete(&at.name, &params)).await).map(drop)
    }

    /// A dry run of [`Api::delete`].
    pub async fn try_deleting(&self, at: &Address, uid: &str) -> Result<(), ApiError> {
        self.delete_with(at, uid, DeleteParams::default().dry_run()).await
    }

    async fn delete_with(&self, at: &Address, uid: &str, params: DeleteParams) -> Result<(), ApiError> {
        let params = DeleteParams {
            preconditions: Some(Preconditions { uid: Some(uid.to_owned()), resource_version: None }),
            ..params
        };
        absent_if_not_found::<Value>(self.call(at.collection.delete(&at.name, &params)).await).map(drop)
    }

    /// A JSON merge patch, which unlike applying never creates the object.
    pub async fn merge(&self, at: &Address, patch: &Value, dry_run: bool) -> Result<Value, ApiError> {
        let params = PatchParams { dry_run, field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        self.call(at.collection.patch(&at.name, &params, &Patch::Merge(patch))).await
    }

    async fn server_side_apply(&self, at: &Address, object: &Value, dry_run: bool) -> Result<Sent, ApiError> {
        // Applying refuses unknown fields in any case. The default would only parse the body again, for repeated keys.
        let params = PatchParams { dry_run, ..PatchParams::apply(FIELD_MANAGER).force().validation_ignore() };
        let request = at.collection.patch(&at.name, &params, &Patch::Apply(()));
        self.call(request.map(|request| request.map(|_| yaml_safe_json(object)))).await
    }

    pub async fn create(&self, at: &Address, object: &Value, dry_run: bool) -> Result<Value, ApiError> {
        let params = PostParams { dry_run, field_manager: Some(FIELD_MANAGER.into()) };
        self.call(at.collection.create(&params, object.to_string().into())).await
    }

    async fn call<T: DeserializeOwned>(&self, request: Built) -> Result<T, ApiError> {
        self.send(request).await.inspect_err(|error| match error {
            ApiError::Unavailable(_) => METRICS.count_api_error("unavailable"),
            // These answer a question rather than report a fault.
            ApiError::Stale | ApiError::Refused { code: 404, .. } => {}
            ApiError::Refused { .. } | ApiError::Allocated(_) => METRICS.count_api_error("refused"),
        })
    }

    async fn send<T: DeserializeOwned>(&self, request: Built) -> Result<T, ApiError> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        if request.method() != http::Method::GET
            && self.fence.as_ref().is_some_and(|fence| *fence.lock() <= Instant::now())
        {
            return Err(ApiError::Unavailable("this replica is no longer the leader".into()));
        }
        let answer = in_time(self.client.request_text(request)).await?;
        // Resting here keeps the caller's place taken, so the rate falls however many objects wait.
        if matches!(&answer, Err(kube::Error::Api(status)) if status.code == 429) {
            tokio::time::sleep(REST).await;
        }
        let text = answer?;
        serde_json::from_str(&text).map_err(|_| ApiError::Unavailable("its answer cannot be read".into()))
    }
}

fn resource(api_version: &str, kind: &str, plural: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

async fn in_time<T>(call: impl Future<Output = T>) -> Result<T, ApiError> {
    let too_late = |_| ApiError::Unavailable(format!("no answer within {} s", DEADLINE.as_secs()));
    tokio::time::timeout(DEADLINE, call).await.map_err(too_late)
}

/// The API server reads an apply's body as YAML, which refuses or folds some characters that JSON leaves bare.
fn yaml_safe_json(object: &Value) -> Vec<u8> {
    let is_unsafe =
        |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let json = object.to_string();
    let mut body = Vec::with_capacity(json.len());
    let mut copied = 0;
    for (at, found) in json.char_indices().filter(|(_, c)| is_unsafe(*c)) {
        body.extend(&json.as_bytes()[copied..at]);
        body.extend(format!("\\u{:04x}", u32::from(found)).bytes());
        copied = at + found.len_utf8();
    }
    body.extend(&json.as_bytes()[copied..]);
    body
}

fn absent_if_not_found<T>(answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match answer {
        Err(ApiError::Refused { code: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}
