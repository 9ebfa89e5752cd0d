//! What operators and nodes are told, from a refusal to ready pods.

use std::time::Duration;

use granary_tests::{
    Agent, Cluster, Controller, Kind, Process, Scratch, binary, eventually, eventually_eq, throughout,
};
use serde_json::json;

use crate::fixtures::*;

const EVENT: Kind = Kind::namespaced("v1", "Event");

#[test]
fn a_service_goes_from_refused_to_applied_to_ready_on_both_sides() {
    let cluster = Cluster::start().with_scheduling();
    let mut controller = Controller::start_on(&cluster, &[]);
    let grain =
        web_grain("v1").replace("service: web", "service: web\n    namespace: shop\n    nodeSelector: {disk: ssd}");
    let agent = Agent::with_grain(&controller, "cmp01", &grain);
    let events = || {
        let ours = cluster.list(EVENT).into_iter().filter(|event| event["source"]["component"] == "granary");
        Vec::from_iter(ours.map(|event| format!("{} {}", event["reason"], event["message"])))
    };
    let both_say = |state: &str, words: &str| {
        agent.wait_until_told(words);
        // A workload's pods can be in trouble before its Service is applied.
        eventually_eq(
            "the agent's view",
            || agent.status(&["-o", "json"]).json()["services"][0]["state"].take(),
            state,
        );
        eventually_eq("the controller's view", || controller.node("cmp01")["services"][0]["state"].take(), state);
        assert_mentions(&controller.cli(&["nodes"]).success(), words);
        assert_mentions(&controller.cli(&["node", "show", "cmp01"]).success(), words);
        eventually_eq("events", || events().iter().filter(|event| event.contains(words)).count(), 1);
    };

    both_say("refused", "does not allow the namespace");
    agent.edit("namespace: shop", "");
    both_say("applied", "no Node named cmp01");
    eventually("waiting for the pods times out", || {
        agent.status(&["--wait", "--ready", "--timeout", "300ms"]).failure().contains("not ready within 300ms")
    });
    cluster.add_node("cmp01", &json!({}));
    both_say("applied", "does not match the node selector disk=ssd");

    cluster.patch(Kind::NODE, "cmp01", &json!({"metadata": {"labels": {"disk": "ssd"}}}));
    let pod = eventually("the pod is scheduled", || {
        let pod = cluster.list(Kind::POD).pop().filter(|pod| pod["spec"]["nodeName"] == "cmp01")?;
        Some(pod["metadata"]["name"].as_str()?.to_owned())
    });
    let container = |state, ready| json!([{"name": "web", "image": "web:v1", "imageID": "", "restartCount": 0, "ready": ready, "state": state}]);
    let waiting = container(json!({"waiting": {"reason": "ErrImagePull"}}), false);
    cluster.set_status(Kind::POD, &pod, &json!({"containerStatuses": waiting}));
    both_say("applied", "web:v1 cannot be pulled");
    assert_mentions(&cluster.kubectl(&["describe", "deployment", "web-cmp01"]).success(), "cannot be pulled");

    let told = cluster.events_by("granary");
    controller.restart();
    eventually("it is known again", || controller.cli(&["nodes"]).success().contains("cannot be pulled"));
    throughout(Duration::from_secs(1), "nothing is told twice", || cluster.events_by("granary") == told);

    let (running, ready) = (container(json!({"running": {}}), true), json!([{"type": "Ready", "status": "True"}]));
    cluster.set_status(
        Kind::POD,
        &pod,
        &json!({"phase": "Running", "containerStatuses": running, "conditions": ready}),
    );
    assert_mentions(&agent.status(&["--wait", "--ready"]).success(), "1/1");
    let service = &controller.node("cmp01")["services"][0];
    assert_eq!([&service["ready"], &service["reasons"]], [&json!(true), &json!([])]);
    let shown = controller.cli(&["node", "show", "cmp01", "-o", "json"]).json();
    assert_eq!(shown["objects"][1]["file"], "default/cmp01-Deployment.yml");
}

#[test]
fn the_node_table_can_be_followed_and_a_nodes_text_stays_text() {
    let controller = Controller::start(&["--prune-delay", "0s"]);
    let mut agent = Agent::with_grain(&controller, "cmp01", &web_grain("v1"));
    agent.wait_until_applied();
    assert_mentions(&agent.status(&["--wait", "--ready"]).failure(), "no cluster");

    let (dir, mut watch) = (Scratch::create(), binary("granary"));
    watch.args(["nodes", "--watch", "--state-dir"]).arg(controller.state_dir());
    let watch = Process::start(watch, dir.join("watch.log"));
    let last_row_has =
        |words: &str| eventually(words, || watch.log().lines().last().is_some_and(|row| row.contains(words)));
    last_row_has("Connected");

    agent.edit("service: web", "service: web\n    \"\\e[2J\\x9b\\u202e\": 1");
    last_row_has("unknown key");
    for text in [watch.log(), controller.cli(&["node", "show", "cmp01"]).success(), agent.status(&[]).success()] {
        assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    agent.process.kill();
    last_row_has("Away");
    controller.cli(&["node", "forget", "cmp01"]).success();
    last_row_has("Forgotten");
    assert_eq!(watch.log().matches("NAME").count(), 1);
}

#[test]
fn the_status_names_what_is_wrong_with_the_operators_files() {
    let dir = Scratch::create();
    let pillar =
        dir.write("control.yml", "kubernetes: {control: {service: {a: {service: a, container: {a: {image: a}}}}}}");
    let policy = dir.write("policy.yml", "grants: []");
    let controller = Controller::start(&["--pillar", pillar.to_str().unwrap(), "--policy", policy.to_str().unwrap()]);
    let says = |words: &str| eventually(words, || controller.cli(&["status"]).success().contains(words));
    says("1 applied");
    dir.write("control.yml", "kubernetes: [");
    dir.write("policy.yml", "grnts: []");
    says("the last good control pillar stays");
    says("the last good policy stays");
}
