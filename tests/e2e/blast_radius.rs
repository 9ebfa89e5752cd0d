//! One edit reaches every node at once, and must not stop a service on all of them.

use std::time::Duration;

use granary_tests::{Agent, Cluster, Controller, Kind, Scratch, eventually, eventually_eq, throughout};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::ownership::create_by_hand;

const MOMENT: Duration = Duration::from_secs(1);

fn fleet(controller: &Controller, size: usize) -> Vec<Agent> {
    Vec::from_iter((0..size).map(|n| Agent::with_grain(controller, &format!("n{n:02}"), &web_grain("v1"))))
}

/// Plays the kubelet: the workloads that do not have the tag `bad` become ready.
fn become_ready(cluster: &Cluster) {
    for workload in cluster.list(Kind::DEPLOYMENT) {
        let (generation, ready) = (&workload["metadata"]["generation"], u8::from(tag(&workload) != "bad"));
        if workload["status"]["observedGeneration"] != *generation {
            let status =
                json!({"observedGeneration": generation, "replicas": 1, "updatedReplicas": 1, "readyReplicas": ready});
            cluster.set_status(Kind::DEPLOYMENT, workload["metadata"]["name"].as_str().unwrap(), &status);
        }
    }
}

fn with_tag(cluster: &Cluster, wanted: &str) -> usize {
    cluster.list(Kind::DEPLOYMENT).iter().filter(|workload| tag(workload) == wanted).count()
}

fn services_in(controller: &Controller, state: &str) -> usize {
    let nodes = controller.nodes();
    nodes
        .iter()
        .flat_map(|node| node["services"].as_array().unwrap())
        .filter(|service| service["state"] == state)
        .count()
}

fn held_removals(controller: &Controller) -> usize {
    let removals: Vec<Value> = serde_json::from_value(controller.cli(&["prune", "-o", "json"]).json()).unwrap();
    removals.iter().filter(|removal| removal["state"] == "held").count()
}

#[test]
fn a_bad_tag_reaches_a_tenth_of_the_fleet_and_a_withdrawal_none_of_it() {
    let cluster = Cluster::start();
    let mut controller = Controller::start_on(&cluster, &["--prune-delay", "5s"]);
    let agents = fleet(&controller, 50);
    eventually_eq("applied services", || services_in(&controller, "applied"), 50);
    become_ready(&cluster);
    // After a restart, what the controller knows of readiness is current.
    controller.restart();

    agents.iter().for_each(|agent| agent.write(&web_grain("bad")));
    for _ in 0..2 {
        eventually_eq("held and applied", || ["held", "applied"].map(|state| services_in(&controller, state)), [45, 5]);
        throughout(MOMENT, "five have the bad tag", || {
            become_ready(&cluster);
            with_tag(&cluster, "bad") == 5
        });
        controller.restart();
    }
    let files = controller.manifests().into_iter().filter(|path| tag(&controller.manifest(path)) == "bad");
    assert_eq!(files.count(), 5);
    eventually("a held node is told why", || {
        agents.iter().any(|agent| agent.status(&[]).to_string().contains("--max-unavailable"))
    });

    agents.iter().for_each(|agent| agent.write(&web_grain("v2")));
    eventually("all have the good tag", || {
        become_ready(&cluster);
        with_tag(&cluster, "v2") == 50
    });

    agents.iter().for_each(|agent| agent.write("kubernetes: {}"));
    eventually_eq("held removals", || held_removals(&controller), 100);
    agents[0].wait_until_told("granary prune --confirm");
    controller.restart();
    throughout(Duration::from_secs(6), "nothing is removed", || cluster.list(Kind::DEPLOYMENT).len() == 50);
    agents[0].write(&web_grain("v2"));
    agents[0].wait_until_applied();
    controller.cli(&["prune", "--confirm"]).success();
    eventually_eq("workloads", || cluster.list(Kind::DEPLOYMENT).len(), 1);
    eventually_eq("files", || controller.manifests().len(), 2);
}

#[test]
fn adoption_takes_turns_and_a_paused_node_can_be_repaired_by_hand() {
    let cluster = Cluster::start();
    ["n00", "n01", "n02"].iter().for_each(|node| create_by_hand(&cluster, node));
    become_ready(&cluster);
    let mut controller = Controller::start_on(&cluster, &["--max-unavailable", "1"]);
    let agents = fleet(&controller, 3);
    agents.iter().for_each(|agent| agent.wait_until_told("granary adopt"));
    controller.cli(&["adopt", "--all"]).success();
    for adopted in 1..=3 {
        eventually_eq("adopted workloads", || with_tag(&cluster, "v1"), adopted);
        throughout(MOMENT / 2, "the others wait", || with_tag(&cluster, "v1") == adopted);
        become_ready(&cluster);
    }

    let live = |node| tag(&cluster.get(Kind::DEPLOYMENT, &format!("web-{node}")));
    assert_eq!(controller.cli(&["pause", "n00"]).success(), "n00 paused\n");
    cluster.kubectl(&["set", "image", "deployment/web-n00", "web=web:repaired"]).success();
    controller.restart();
    agents[0].edit("v1", "v2");
    agents[0].wait_until_told("granary resume");
    agents[1].edit("v1", "v2");
    agents[1].wait_until_applied();
    become_ready(&cluster);
    agents[1].status(&["--wait", "--ready"]).success();
    throughout(MOMENT, "the repair stays", || live("n00") == "repaired");
    assert_eq!(tag(&controller.manifest("default/n00-Deployment.yml")), "v1");

    controller.cli(&["pause"]).success();
    agents[2].edit("v1", "v3");
    controller.cli(&["resume", "n00"]).success();
    agents[0].wait_until_applied();
    assert_eq!([live("n00"), live("n02")], ["v2", "v1"]);
    become_ready(&cluster);
    controller.cli(&["resume"]).success();
    agents[2].wait_until_applied();
}

#[test]
fn ten_nodes_may_rename_a_service_and_the_eleventh_is_held() {
    let controller = Controller::start(&[]);
    let agents = fleet(&controller, 11);
    let name = |n: usize| controller.manifest(&format!("default/n{n:02}-Deployment.yml"))["metadata"]["name"].clone();
    for (n, agent) in agents.iter().enumerate() {
        agent.wait_until_applied();
        agent.edit("service: web", "service: www");
        if n < 10 {
            agent.wait_until_applied();
        }
    }
    agents[10].wait_until_told("granary prune --confirm");
    assert_eq!([name(9), name(10)], ["www-n09", "web-n10"]);
    assert_eq!(held_removals(&controller), 2);
    controller.cli(&["prune", "--confirm"]).success();
    agents[10].wait_until_applied();
    assert_eq!(name(10), "www-n10");
}

#[test]
fn a_control_pillar_that_drops_most_of_its_objects_is_held() {
    let dir = Scratch::create();
    let declare = |count: usize| {
        let services = (0..count)
            .map(|n| (format!("s{n}"), json!({"service": format!("s{n}"), "container": {"a": {"image": "a"}}})));
        dir.write(
            "control.yml",
            &json!({"kubernetes": {"control": {"service": Value::from_iter(services)}}}).to_string(),
        )
    };
    let controller = Controller::start(&["--pillar", declare(8).to_str().unwrap(), "--prune-delay", "0s"]);
    let files = || controller.manifests().len();
    eventually_eq("files", files, 8);
    declare(5);
    eventually_eq("files", files, 5);
    declare(1);
    eventually_eq("held removals", || held_removals(&controller), 4);
    throughout(MOMENT, "the files stay", || files() == 5);
    controller.cli(&["prune", "--confirm"]).success();
    eventually_eq("files", files, 1);
}
