//! `granary serve`, and the commands that talk to it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::files::read_yaml;
use crate::{Cluster, Output, Port, Process, Run, Scratch, binary, files_under};

/// A controller with its own port, state folder and manifest folder.
pub struct Controller {
    /// The running program, to signal it or read its log.
    pub process: Process,
    port: Port,
    dir: Scratch,
}

impl Controller {
    /// Starts a controller that only writes files. `args` are further options of `serve`.
    #[track_caller]
    pub fn start(args: &[&str]) -> Self {
        Self::start_with(|address, dir| {
            let mut serve = binary("granary");
            serve.args(["serve", "--listen", &address.to_string()]);
            serve.arg("--state-dir").arg(dir.join("state"));
            serve.arg("--manifest-dir").arg(dir.join("manifests")).args(args);
            serve
        })
    }

    /// Starts a command that serves at the address, with `state` and `manifests` in the folder.
    #[track_caller]
    pub(crate) fn start_with(serve: impl FnOnce(SocketAddr, &Scratch) -> Command) -> Self {
        let (port, dir) = (Port::reserve(), Scratch::create());
        let process = Process::start(serve(port.address(), &dir), dir.join("controller.log"));
        let mut controller = Self { process, port, dir };
        controller.wait_until_ready();
        controller
    }

    /// Starts a controller that writes to `cluster` as well.
    #[track_caller]
    pub fn start_on(cluster: &Cluster, args: &[&str]) -> Self {
        Self::start(&[&["--kubeconfig", cluster.kubeconfig().to_str().unwrap()], args].concat())
    }

    /// Kills it if it still runs, and starts it again with the same port, folders and options.
    #[track_caller]
    pub fn restart(&mut self) {
        self.process.restart();
        self.wait_until_ready();
    }

    /// Where agents connect.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Its `--state-dir`.
    pub fn state_dir(&self) -> PathBuf {
        self.dir.join("state")
    }

    /// Its `--manifest-dir`.
    pub fn manifest_dir(&self) -> PathBuf {
        self.dir.join("manifests")
    }

    /// The manifests' paths within their folder, sorted, without hidden files.
    pub fn manifests(&self) -> Vec<String> {
        let mut files = files_under(&self.manifest_dir());
        files.retain(|path| !path.split('/').any(|part| part.starts_with('.')));
        files
    }

    /// The object in a manifest, or null if there is no such file.
    pub fn manifest(&self, path: &str) -> Value {
        read_yaml(&self.manifest_dir().join(path))
    }

    /// Runs `granary ARGS` against this controller.
    pub fn cli(&self, args: &[&str]) -> Output {
        self.command(args).run()
    }

    /// Makes a join token for one node.
    #[track_caller]
    pub fn token(&self, node: &str) -> String {
        self.cli(&["token", "create", "--node", node]).success().trim().to_owned()
    }

    /// What `granary nodes` lists.
    #[track_caller]
    pub fn nodes(&self) -> Vec<Value> {
        serde_json::from_value(self.cli(&["nodes", "-o", "json"]).json()).unwrap()
    }

    /// One node's entry in `granary nodes`, or null if it has none.
    #[track_caller]
    pub fn node(&self, name: &str) -> Value {
        self.nodes().into_iter().find(|node| node["name"] == name).unwrap_or_default()
    }

    /// The grains of the nodes that match a glob, by node.
    #[track_caller]
    pub fn mine(&self, target: &str) -> Value {
        self.cli(&["mine", "get", "-o", "json", target, "grains.items"]).json()
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = binary("granary");
        command.args(args).arg("--state-dir").arg(self.state_dir());
        command
    }

    #[track_caller]
    fn wait_until_ready(&mut self) {
        let mut nodes = self.command(&["nodes"]);
        self.process.wait_until("the controller answers", || nodes.run().result());
    }
}
