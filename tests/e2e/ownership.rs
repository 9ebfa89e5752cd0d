//! Each object and file has one owner, and what is not Granary's is left alone.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use granary_tests::{Agent, Cluster, Controller, Kind, Scratch, eventually, eventually_eq, files_under, throughout};
use serde_json::{Value, json};

use crate::fixtures::*;

const MOMENT: Duration = Duration::from_millis(700);

#[test]
fn a_second_claimant_is_told_who_has_it_and_gets_it_once_it_is_free() {
    let dir = Scratch::create();
    let control = "kubernetes: {control: {service: {shared: {service: web-b, container: {web: {image: a}}}}}}";
    let pillar = dir.write("control.yml", control);
    let mut controller = Controller::start(&["--pillar", pillar.to_str().unwrap(), "--prune-delay", "0s"]);
    eventually_eq("the files", || controller.manifests(), ["default/shared-Deployment.yml"]);
    let agent = Agent::with_grain(&controller, "b", &web_grain("v1"));
    for _ in 0..2 {
        agent.wait_until_told("Deployment default/web-b belongs to control");
        assert_eq!(controller.manifests(), ["default/shared-Deployment.yml"]);
        controller.restart();
        eventually("the agent is back", || controller.node("b")["connected"] == true);
    }
    dir.write("control.yml", "kubernetes: {control: {service: {}}}");
    agent.wait_until_applied();
}

#[test]
fn nothing_leads_out_of_the_manifest_folder_and_only_granarys_paths_are_written() {
    let controller = Controller::start(&["--prune-delay", "0s"]);
    let (folder, outside) = (controller.manifest_dir(), Scratch::create());
    fs::create_dir_all(folder.join("default")).unwrap();
    fs::create_dir_all(folder.join("services")).unwrap();
    fs::write(folder.join("default/cmp01-Deployment.yml"), "left: by Salt\n").unwrap();
    fs::write(folder.join("default/other-Deployment.yml"), "left: by Salt\n").unwrap();
    symlink(outside.write("precious", "mine"), folder.join("services/cmp01-svc.yml")).unwrap();
    symlink(outside.path(), folder.join("door")).unwrap();

    let agent = Agent::with_grain(&controller, "cmp01", &web_grain("v1"));
    agent.wait_until_applied();
    assert_eq!(tag(&controller.manifest("default/cmp01-Deployment.yml")), "v1");
    let with = |line: &str| web_grain("v1").replace("service: web", &format!("service: web\n    {line}"));
    let absolute = format!("cluster: {}", outside.path().display());
    for (grain, told) in [
        (with("cluster: ../up"), "service:cluster"),
        (with("kind: ../../up"), "service:kind"),
        (with(&absolute), "service:cluster"),
        ("kubernetes: {services: {../../up: {service: a, container: {a: {image: a}}}}}".into(), "services:../../up"),
        (with("cluster: door"), "cannot write"),
    ] {
        agent.write(&grain);
        agent.wait_until_told(told);
    }
    assert_mentions(&controller.cli(&["token", "create", "--node", "../up"]).failure(), "a node name");

    fs::remove_file(folder.join("door")).unwrap();
    agent.write("kubernetes: {}");
    eventually_eq("the files", || controller.manifests(), ["default/other-Deployment.yml"]);
    assert_eq!(files_under(outside.path()), ["precious"]);
    assert_eq!(fs::read_to_string(outside.join("precious")).unwrap(), "mine");
}

/// Makes `web-NODE` as the Salt formula's users did, with `kubectl create`.
pub fn create_by_hand(cluster: &Cluster, node: &str) {
    let name = format!("web-{node}");
    let container = json!({"name": "web", "image": "web:by-hand", "env": [{"name": "LEFTOVER", "value": "1"}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec});
    let dir = Scratch::create();
    cluster.kubectl(&["create", "-f", dir.write("web.json", &object.to_string()).to_str().unwrap()]).success();
}

#[test]
fn foreign_objects_are_untouched_until_adopted_and_other_installations_always() {
    let cluster = Cluster::start();
    let live = |node: &str| cluster.get(Kind::DEPLOYMENT, &format!("web-{node}"));
    let version = |object: &Value| object["metadata"]["resourceVersion"].clone();
    let other = Controller::start_on(&cluster, &["--instance", "other"]);
    Agent::with_grain(&other, "d", &web_grain("theirs")).wait_until_applied();
    ["a", "b", "c"].iter().for_each(|node| create_by_hand(&cluster, node));
    let before = ["a", "b", "c", "d"].map(live);

    let controller = Controller::start_on(&cluster, &["--prune-delay", "0s"]);
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|node| Agent::with_grain(&controller, node, &web_grain("v1")));
    [&a, &b, &c].iter().for_each(|agent| agent.wait_until_told("granary adopt Deployment/web-"));
    d.wait_until_told("belongs to the Granary installation \"other\"");
    eventually("c's Service is made", || cluster.exists(Kind::SERVICE, "web-c"));
    c.write("kubernetes: {}");
    eventually("c's Service is gone", || !cluster.exists(Kind::SERVICE, "web-c"));

    assert_mentions(&controller.cli(&["adopt", "deployment/web-d"]).failure(), "no definition is waiting");
    controller.cli(&["adopt", "deployment/web-a"]).success();
    a.wait_until_applied();
    assert_eq!(live("a")["metadata"]["uid"], before[0]["metadata"]["uid"]);
    assert_eq!(pod(&live("a"))["containers"][0]["env"], json!([{"name": "GREETING", "value": "hello"}]));
    assert_eq!(version(&live("b")), version(&before[1]));

    assert_eq!(controller.cli(&["adopt", "--all", "-o", "json"]).json().as_array().unwrap().len(), 1);
    b.wait_until_applied();
    controller.cli(&["node", "forget", "a", "d"]).success();
    eventually("what was adopted is removed", || live("a").is_null());
    throughout(MOMENT, "the rest is untouched", || {
        version(&live("c")) == version(&before[2]) && version(&live("d")) == version(&before[3])
    });
}

#[test]
fn an_object_is_recreated_only_for_an_immutable_change_that_is_valid() {
    let cluster = Cluster::start();
    let dir = Scratch::create();
    let policy = dir.write("policy.yml", "grants: [{nodes: '*', cluster_ips: '*'}]");
    let controller = Controller::start_on(&cluster, &["--policy", policy.to_str().unwrap()]);
    let grain = web_grain("v1").replace("service: web", "service: web\n    cluster_ip: 10.254.0.50");
    let agent = Agent::with_grain(&controller, "cmp01", &grain);
    agent.wait_until_applied();
    let uid = || cluster.get(Kind::SERVICE, "web-cmp01")["metadata"]["uid"].clone();
    let first = uid();

    agent.edit("10.254.0.50", "10.245.0.51");
    agent.wait_until_told("the API server refused it");
    assert_eq!(uid(), first);
    agent.edit("10.245.0.51", "10.254.0.51");
    agent.wait_until_applied();
    assert_ne!(uid(), first);
}
