//! A blocking JSON client for the Kubernetes API.

use std::error::Error;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Method, Request};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{ApiResource, GroupVersion};
use kube::{Client, Config};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

/// Long enough for a busy machine; it only keeps a test from hanging.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

/// A type of Kubernetes object.
#[derive(Clone, Copy, Debug)]
pub struct Kind<'a> {
    api_version: &'a str,
    name: &'a str,
    namespaced: bool,
}

#[expect(missing_docs, reason = "the names say it all")]
impl Kind<'static> {
    pub const CONFIG_MAP: Self = Self::namespaced("v1", "ConfigMap");
    pub const DEPLOYMENT: Self = Self::namespaced("apps/v1", "Deployment");
    pub const LEASE: Self = Self::namespaced("coordination.k8s.io/v1", "Lease");
    pub const NAMESPACE: Self = Self::cluster_wide("v1", "Namespace");
    pub const NODE: Self = Self::cluster_wide("v1", "Node");
    pub const POD: Self = Self::namespaced("v1", "Pod");
    pub const SERVICE: Self = Self::namespaced("v1", "Service");
}

impl<'a> Kind<'a> {
    /// A kind whose objects live in namespaces.
    pub const fn namespaced(api_version: &'a str, name: &'a str) -> Self {
        Self { api_version, name, namespaced: true }
    }

    /// A kind whose objects belong to no namespace.
    pub const fn cluster_wide(api_version: &'a str, name: &'a str) -> Self {
        Self { api_version, name, namespaced: false }
    }

    /// The URL path of the objects in one namespace, or in all.
    pub(crate) fn collection(self, namespace: Option<&str>) -> String {
        let version: GroupVersion = self.api_version.parse().unwrap();
        let root = if version.group.is_empty() { "api" } else { "apis" };
        let plural = ApiResource::from_gvk(&version.with_kind(self.name)).plural;
        let scope = namespace.map(|name| format!("namespaces/{name}/")).unwrap_or_default();
        format!("/{root}/{}/{scope}{plural}", self.api_version)
    }

    /// The URL path of `NAMESPACE/NAME`, or of `NAME` in the default namespace.
    pub(crate) fn object(self, name: &str) -> String {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        format!("{}/{name}", self.collection(self.namespaced.then_some(namespace)))
    }
}

/// The URL path of an object, which is cluster-wide unless it names a namespace.
pub(crate) fn path_of(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let kind = Kind::cluster_wide(text("/apiVersion").unwrap(), text("/kind").unwrap());
    format!("{}/{}", kind.collection(text("/metadata/namespace")), text("/metadata/name").unwrap())
}

/// What a request carries.
pub(crate) enum Call<'a> {
    Get,
    Delete,
    Apply(&'a Value),
    Merge(&'a Value),
}

pub(crate) struct Api(Client);

impl Api {
    pub(crate) fn connect(kubeconfig: &Path) -> Result<Self, Box<dyn Error>> {
        RUNTIME.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig)?;
            let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
            config.proxy_url = None;
            config.default_retry = false;
            Ok(Self(Client::try_from(config)?))
        })
    }

    /// The body of the answer, or `None` if there is no such object.
    pub(crate) fn send(&self, call: Call, path: &str) -> Result<Option<String>, Box<dyn Error>> {
        let (method, format, body) = match call {
            Call::Get => (Method::GET, "application/json", None),
            Call::Delete => (Method::DELETE, "application/json", None),
            Call::Apply(body) => (Method::PATCH, "application/apply-patch+yaml", Some(body)),
            Call::Merge(body) => (Method::PATCH, "application/merge-patch+json", Some(body)),
        };
        let body = body.map(Value::to_string).unwrap_or_default().into_bytes();
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, format).body(body)?;
        RUNTIME.block_on(async {
            match tokio::time::timeout(CALL_TIMEOUT, self.0.request_text(request)).await? {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
                answer => Ok(Some(answer?)),
            }
        })
    }
}
