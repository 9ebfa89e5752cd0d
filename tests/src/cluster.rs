//! A Kubernetes control plane of the test's own, as `tests/local-cluster` defines it.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::{Api, Call, path_of};
use crate::files::read_yaml;
use crate::{Kind, Output, Port, Process, Run, Scratch, contents, eventually, repository, within};

/// An API server needs seconds of CPU to start, and several may be starting at once.
const START_TIMEOUT: Duration = Duration::from_secs(180);

/// etcd and kube-apiserver. There is no kubelet, so pods are at most scheduled.
///
/// Objects are named `NAME` in the default namespace, and `NAMESPACE/NAME` elsewhere.
pub struct Cluster {
    api: Api,
    /// The API server, to stop, freeze or kill. [`Cluster::restart_api_server`] brings it back.
    pub api_server: Process,
    components: Vec<Process>,
    ports: [Port; 3],
    dir: Scratch,
}

/// A request to change something, as the API server's audit log has it.
#[derive(Clone, Debug, PartialEq)]
pub struct ApiWrite {
    /// `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The plural of the kind, such as `deployments`.
    pub resource: String,
    /// The object's name.
    pub name: String,
    /// The HTTP status of the answer.
    pub status: u64,
}

impl Cluster {
    /// Starts an empty cluster and waits until it serves.
    pub fn start() -> Self {
        let dir = Scratch::create();
        let ports = [(); 3].map(|()| Port::reserve());
        let numbers = ports.iter().map(|port| port.address().port().to_string());
        local_cluster(&dir, "init").args(numbers).run().success();

        let components = vec![start_component(&dir, "etcd")];
        let mut api_server = start_component(&dir, "apiserver");
        // The key is written after the certificate that the kubeconfig names.
        api_server.wait_until("it has made its key", || dir.join("pki/apiserver.key").exists());
        let api = Api::connect(&dir.join("admin.kubeconfig")).unwrap();

        let cluster = Self { api, api_server, components, ports, dir };
        cluster.wait_until_ready();
        cluster
    }

    /// Adds the controller manager, which makes pods for workloads, and the scheduler.
    pub fn with_scheduling(mut self) -> Self {
        for name in ["controller-manager", "scheduler"] {
            self.components.push(start_component(&self.dir, name));
        }
        let accounts = Kind::namespaced("v1", "ServiceAccount");
        within(START_TIMEOUT, "pods can be made", || self.exists(accounts, "default"));
        self
    }

    /// Applies `controller/deploy` with some of its components, which readies the cluster for `--store kubernetes`.
    #[track_caller]
    pub fn install_granary(&self, components: &[&str]) {
        // A kustomization cannot refer to another by an absolute path.
        for (file, text) in contents(&repository().join("controller/deploy")) {
            self.dir.write(&format!("deploy/{file}"), &text);
        }
        let components = Vec::from_iter(components.iter().map(|name| format!("../deploy/components/{name}")));
        let site = json!({"resources": ["../deploy"], "components": components});
        self.dir.write("site/kustomization.yaml", &site.to_string());
        let applied = self.kubectl(&["apply", "-k", self.dir.join("site").to_str().unwrap()]);
        assert!(applied.status.success() && applied.stderr.is_empty(), "{applied}");
        eventually("NodeGrains are served", || self.api.send(Call::Get, "/apis/granary.dev/v1/nodegrains").ok()?);
    }

    /// Starts the API server again, with the same port and contents.
    pub fn restart_api_server(&mut self) {
        self.api_server.restart();
        self.wait_until_ready();
    }

    /// The kubeconfig of the user `granary`, whose writes [`Cluster::writes_by`] tells apart.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("granary.kubeconfig")
    }

    /// Where the API server listens.
    pub fn address(&self) -> SocketAddr {
        self.ports[0].address()
    }

    /// A kubeconfig for acting as `user` through `address`. RBAC and flow control apply to that user,
    /// as they do not to `granary`.
    pub fn kubeconfig_as(&self, user: &str, address: SocketAddr) -> PathBuf {
        let mut config = read_yaml(&self.kubeconfig());
        config["users"][0]["user"]["as"] = user.into();
        config["clusters"][0]["cluster"]["server"] = format!("https://{address}").into();
        self.dir.write(&format!("{user}.kubeconfig"), &config.to_string())
    }

    /// Runs the real kubectl as the user `admin`.
    pub fn kubectl(&self, args: &[&str]) -> Output {
        let mut kubectl = Command::new("kubectl");
        kubectl.arg("--kubeconfig").arg(self.dir.join("admin.kubeconfig"));
        kubectl.arg("--cache-dir").arg(self.dir.join("cache")).args(args).run()
    }

    /// An object, or null if there is none.
    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Value {
        self.call(Call::Get, &kind.object(name)).unwrap_or_default()
    }

    /// Whether there is such an object.
    #[track_caller]
    pub fn exists(&self, kind: Kind, name: &str) -> bool {
        !self.get(kind, name).is_null()
    }

    /// The objects of a kind in all namespaces.
    #[track_caller]
    pub fn list(&self, kind: Kind) -> Vec<Value> {
        let mut list = self.call(Call::Get, &kind.collection(None)).unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    }

    /// Creates or changes an object by server-side apply. A namespaced one must name its namespace.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let path = format!("{}?fieldManager=test&force=true", path_of(object));
        self.call(Call::Apply(object), &path).unwrap()
    }

    /// Changes an object by a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, kind: Kind, name: &str, patch: &Value) -> Value {
        self.call(Call::Merge(patch), &kind.object(name)).unwrap()
    }

    /// Merges fields into an object's status, as a kubelet or a controller would.
    #[track_caller]
    pub fn set_status(&self, kind: Kind, name: &str, status: &Value) -> Value {
        let path = format!("{}/status", kind.object(name));
        self.call(Call::Merge(&json!({"status": status})), &path).unwrap()
    }

    /// Deletes an object, which must exist.
    #[track_caller]
    pub fn delete(&self, kind: Kind, name: &str) {
        self.call(Call::Delete, &kind.object(name)).unwrap();
    }

    /// Registers a Node with room for pods. `labels` is a JSON object.
    pub fn add_node(&self, name: &str, labels: &Value) {
        let metadata = json!({"name": name, "labels": labels});
        self.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}));
        let room = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
        self.set_status(Kind::NODE, name, &json!({"capacity": room, "allocatable": room}));
    }

    /// Every write that `granary`, `admin` or another user has asked for, refused ones included, oldest first.
    ///
    /// Events are left out, since they follow at a pace of their own.
    pub fn writes_by(&self, user: &str) -> Vec<ApiWrite> {
        Vec::from_iter(self.all_writes_by(user).into_iter().filter(|write| write.resource != "events"))
    }

    /// How often a user has asked to write an Event.
    pub fn events_by(&self, user: &str) -> usize {
        self.all_writes_by(user).iter().filter(|write| write.resource == "events").count()
    }

    fn all_writes_by(&self, user: &str) -> Vec<ApiWrite> {
        let log = fs::read_to_string(self.dir.join("audit.log")).unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        log.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|event| event.get("impersonatedUser").unwrap_or(&event["user"])["username"] == user)
            .map(|event| ApiWrite {
                verb: text(&event["verb"]),
                resource: text(&event["objectRef"]["resource"]),
                name: text(&event["objectRef"]["name"]),
                status: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            })
            .collect()
    }

    #[track_caller]
    fn call(&self, call: Call, path: &str) -> Option<Value> {
        match self.api.send(call, path) {
            Ok(body) => body.map(|text| serde_json::from_str(&text).unwrap()),
            Err(error) => panic!("{path}: {error}"),
        }
    }

    fn wait_until_ready(&self) {
        within(START_TIMEOUT, "the API server is ready", || self.api.send(Call::Get, "/readyz"));
        within(START_TIMEOUT, "it has a namespace", || self.exists(Kind::NAMESPACE, "default"));
    }
}

fn local_cluster(dir: &Scratch, subcommand: &str) -> Command {
    let mut command = Command::new(repository().join("tests/local-cluster"));
    command.arg(dir.path()).arg(subcommand);
    command
}

fn start_component(dir: &Scratch, name: &str) -> Process {
    Process::start(local_cluster(dir, name), dir.join(&format!("{name}.log")))
}
