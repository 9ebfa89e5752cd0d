//! Each fault of docs/faults.md, brought about for real: nothing is lost, and everything catches up.

mod api_server;
mod grain_file;
mod manifest_folder;
mod network;
mod oversized;
mod restored_node;
mod store;

use std::time::Duration;

use granary_tests::{
    Agent, Cluster, Controller, Kind, Proxy, contents, eventually, eventually_eq, parse_yaml, throughout,
};

use crate::fixtures::*;

/// Where the Deployment of [`web_grain`] on web01 is written.
const WEB_MANIFEST: &str = "default/web01-Deployment.yml";
const PRUNE_AT_ONCE: [&str; 2] = ["--prune-delay", "1ms"];
/// Long enough for something that must not happen to show.
const MOMENT: Duration = Duration::from_millis(300);

/// Starts web01 with the tag `v1`, and waits until that is applied.
#[track_caller]
fn web01(controller: &Controller) -> Agent {
    let agent = Agent::with_grain(controller, "web01", &web_grain("v1"));
    agent.wait_until_applied();
    agent
}

/// Restarts an agent so that it connects through a new proxy.
#[track_caller]
fn put_behind_proxy(agent: &mut Agent, controller: &Controller) -> Proxy {
    let proxy = Proxy::to(controller.address());
    agent.process.set_option("--controller", proxy.address().to_string());
    agent.process.restart();
    agent.wait_until_applied();
    proxy
}

fn written_tag(controller: &Controller) -> String {
    tag(&controller.manifest(WEB_MANIFEST))
}

fn live_tag(cluster: &Cluster) -> String {
    tag(&cluster.get(Kind::DEPLOYMENT, "web-web01"))
}

#[track_caller]
fn await_written(controller: &Controller, expected: &str) {
    eventually_eq("the tag in the manifest", || written_tag(controller), expected);
}

#[track_caller]
fn await_live(cluster: &Cluster, expected: &str) {
    eventually_eq("the tag in the cluster", || live_tag(cluster), expected);
}

/// Waits until `granary-agent status` says something.
#[track_caller]
fn await_status(agent: &Agent, words: &str) {
    eventually(&format!("the status says {words:?}"), || {
        let status = agent.status(&[]);
        if status.stdout.contains(words) { Ok(()) } else { Err(status) }
    });
}

/// Waits until `granary nodes` says something about web01.
#[track_caller]
fn await_listing(controller: &Controller, words: &str) {
    eventually(&format!("the list of nodes says {words:?}"), || {
        let node = controller.node("web01");
        if node.to_string().contains(words) { Ok(()) } else { Err(node) }
    });
}

/// Lets the user `tenant` use these verbs on anything, and no others.
fn allow(cluster: &Cluster, verbs: &str) {
    cluster.apply(&parse_yaml(&format!(
        "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{name: tenant}}
rules: [{{apiGroups: ['*'], resources: ['*'], verbs: [{verbs}]}}]
"
    )));
    cluster.apply(&parse_yaml(
        "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tenant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenant}
subjects: [{kind: User, name: tenant}]
",
    ));
    eventually("the role is in force", || cluster.kubectl(&["--as=tenant", "get", "services"]).result());
}
