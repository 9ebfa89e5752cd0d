//! Bare calls to the API server: the floor for anything that writes to it.

use futures::{StreamExt, TryStreamExt, stream};
use granary_tests::Cluster;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::{Value, json};

use crate::fleet::RUNTIME;
use crate::grains;

pub struct Calls(pub Client);

impl Calls {
    pub fn new(cluster: &Cluster) -> Self {
        let file = Kubeconfig::read_from(cluster.kubeconfig().with_file_name("admin.kubeconfig")).unwrap();
        RUNTIME.block_on(async {
            let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
            config.proxy_url = None;
            Self(config.try_into().unwrap())
        })
    }

    /// Applies objects, 16 at a time.
    pub fn apply(&self, objects: &[Value]) {
        let apply = async |object: &Value| {
            let [version, kind, name] = ["/apiVersion", "/kind", "/metadata/name"]
                .map(|field| object.pointer(field).unwrap().as_str().unwrap());
            let (group, version) = version.split_once('/').unwrap_or(("", version));
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
            let api: Api<DynamicObject> = match object["metadata"]["namespace"].as_str() {
                Some(namespace) => Api::namespaced_with(self.0.clone(), namespace, &resource),
                None => Api::all_with(self.0.clone(), &resource),
            };
            api.patch(name, &PatchParams::apply("bench").force(), &Patch::Apply(object)).await.map(drop)
        };
        RUNTIME.block_on(stream::iter(objects).map(apply).buffer_unordered(16).try_collect::<()>()).unwrap();
    }

    /// Registers a Node for each of a fleet's nodes, and for the probe.
    pub fn add_nodes(&self, count: usize) {
        let names = (0..count).map(grains::name).chain([crate::probe::NAME.to_owned()]);
        self.apply(&Vec::from_iter(
            names.map(|name| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})),
        ));
    }
}
