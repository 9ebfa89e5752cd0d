//! An API server that is down, slow, overloaded or unwilling.

use std::fs::File;
use std::process::Command;
use std::time::Instant;

use granary_tests::{Process, Scratch};
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;

use super::*;

#[test]
fn files_flow_while_the_api_server_is_down_or_frozen_and_the_cluster_catches_up() {
    let mut cluster = Cluster::start();
    let mut controller = Controller::start_on(&cluster, &PRUNE_AT_ONCE);
    let agent = web01(&controller);
    let leaver = Agent::with_grain(&controller, "web02", &web_grain("v1"));
    leaver.wait_until_applied();

    cluster.api_server.signal(Signal::STOP);
    for version in ["v2", "v3"] {
        agent.write(&web_grain(version));
        await_written(&controller, version);
    }
    agent.status(&["--wait", "--timeout", "300ms"]).failure();
    cluster.api_server.signal(Signal::CONT);
    agent.wait_until_applied();
    await_live(&cluster, "v3");

    cluster.api_server.kill();
    agent.write(&web_grain("v4"));
    leaver.write("kubernetes: {}");
    await_written(&controller, "v4");
    eventually_eq("the files", || controller.manifests(), [WEB_MANIFEST, "services/web01-svc.yml"]);
    await_status(&agent, "the API server is unavailable");

    controller.restart();
    agent.write(&web_grain("v5"));
    await_written(&controller, "v5");
    await_status(&agent, "Connection refused");

    cluster.restart_api_server();
    agent.wait_until_applied();
    assert_eq!(live_tag(&cluster), "v5");
    for kind in [Kind::DEPLOYMENT, Kind::SERVICE] {
        eventually("what was withdrawn meanwhile is gone", || !cluster.exists(kind, "web-web02"));
    }
    cluster.delete(Kind::DEPLOYMENT, "web-web01");
    await_live(&cluster, "v5");
}

#[test]
fn throttled_writes_and_refused_deletes_are_retried() {
    let cluster = Cluster::start();
    allow(&cluster, "get, list, watch, create, patch");
    let kubeconfig = cluster.kubeconfig_as("tenant", cluster.address());
    let mut controller = Controller::start(&["--kubeconfig", kubeconfig.to_str().unwrap(), "--prune-delay", "1ms"]);
    let agent = web01(&controller);
    let answers = |status| cluster.writes_by("tenant").iter().filter(|write| write.status == status).count();

    let scratch = Scratch::create();
    let throttling = throttle(&cluster, &scratch);
    let start = Instant::now();
    agent.write(&web_grain("v2"));
    await_written(&controller, "v2");
    await_status(&agent, "Too many requests");
    eventually("it tries again", || answers(429) >= 3);
    assert!(start.elapsed() >= Duration::from_secs(1), "an overloaded server was given no rest");
    assert_eq!(live_tag(&cluster), "v1");
    drop(throttling);
    agent.wait_until_applied();
    assert_eq!(live_tag(&cluster), "v2");

    agent.write("kubernetes: {}");
    await_status(&agent, "cannot delete resource");
    eventually("the files go regardless", || controller.manifests().is_empty());
    drop(agent);
    controller.restart();
    await_listing(&controller, "cannot delete resource");
    throughout(MOMENT, "the Deployment stays", || live_tag(&cluster) == "v2");
    allow(&cluster, "'*'");
    for kind in [Kind::DEPLOYMENT, Kind::SERVICE] {
        eventually("the object is deleted at last", || !cluster.exists(kind, "web-web01"));
    }
    eventually_eq("the node's services", || controller.node("web01")["services"].to_string(), "[]");
}

/// Makes the API server answer the tenant's writes with 429, until the result is dropped.
fn throttle(cluster: &Cluster, scratch: &Scratch) -> (Process, File) {
    cluster.apply(&parse_yaml(
        "
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: one-seat}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: {type: Reject}}
",
    ));
    cluster.apply(&parse_yaml(
        "
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: tenant}
spec:
  priorityLevelConfiguration: {name: one-seat}
  rules:
    - subjects: [{kind: User, user: {name: tenant}}]
      resourceRules: [{verbs: [create, patch], apiGroups: ['*'], resources: ['*'], namespaces: ['*']}]
",
    ));
    let executing = || {
        let levels =
            cluster.kubectl(&["get", "--raw", "/debug/api_priority_and_fairness/dump_priority_levels"]).success();
        let level = levels.lines().find(|line| line.starts_with("one-seat"))?;
        level.split(',').nth(5)?.trim().parse::<u32>().ok()
    };
    eventually("the level exists", executing);

    // Even a level without shares runs one request at a time. An upload that never ends takes that seat.
    let upload = scratch.join("upload");
    mkfifoat(CWD, &upload, Mode::RWXU).unwrap();
    let open_end = File::options().read(true).write(true).open(&upload).unwrap();
    let mut kubectl = Command::new("kubectl");
    kubectl.arg("--kubeconfig").arg(cluster.kubeconfig_as("tenant", cluster.address()));
    kubectl.args(["create", "--raw", "/api/v1/namespaces/default/configmaps", "-f"]).arg(upload);
    let mut uploader = Process::start(kubectl, scratch.join("kubectl.log"));
    uploader.wait_until("the seat is taken", || executing() == Some(1));
    (uploader, open_end)
}
