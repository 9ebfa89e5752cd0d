//! `granary nodes` and `granary mine get`.

use granary_tests::{Agent, Controller, eventually_eq, parse_yaml};
use serde_json::json;

use crate::fixtures::*;

#[test]
fn nodes_lists_each_node_with_its_connection_and_services() {
    let controller = Controller::start(&[]);
    assert!(controller.nodes().is_empty());
    let mut agent = Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR);
    agent.wait_until_applied();

    let node = controller.node("cmp01");
    assert_eq!(node["connected"], true);
    assert_eq!(node["problems"], json!([]));
    assert_eq!(node["services"][0]["key"], "local");
    assert_eq!(node["services"][0]["name"], "libvirt-cmp01");
    assert_eq!(node["services"][0]["state"], "applied");
    assert_mentions(&controller.cli(&["nodes"]).success(), "cmp01");

    agent.edit("mitaka", "newton");
    agent.wait_until_applied();
    assert!(controller.node("cmp01")["revision"].as_u64() > node["revision"].as_u64());

    agent.process.kill();
    eventually_eq("connected", || controller.node("cmp01")["connected"].clone(), false);
}

#[test]
fn mine_get_answers_for_the_nodes_that_a_glob_matches() {
    let controller = Controller::start(&[]);
    for node in ["cmp01", "cmp02", "gtw01"] {
        Agent::with_grain(&controller, node, &web_grain("v1")).wait_until_applied();
    }
    let matched = |target| -> Vec<String> { controller.mine(target).as_object().unwrap().keys().cloned().collect() };

    assert_eq!(matched("*"), ["cmp01", "cmp02", "gtw01"]);
    assert_eq!(matched("cmp*"), ["cmp01", "cmp02"]);
    assert_eq!(matched("???01"), ["cmp01", "gtw01"]);
}

#[test]
fn the_grain_file_overrides_host_facts_but_not_the_id() {
    let controller = Controller::start(&[]);
    let grain = format!("{LIBVIRT_GRAIN}id: other\nos: Plan9\nrack: 7\n");
    Agent::with_grain(&controller, "cmp01", &grain).wait_until_applied();

    let grains = &controller.mine("*")["cmp01"];
    assert_eq!(grains["id"], "cmp01");
    assert_eq!(grains["os"], "Plan9");
    assert_eq!(grains["rack"], 7);
    assert_eq!(grains["kernel"], "Linux");
    assert!(grains["num_cpus"].as_u64() >= Some(1));
    assert_eq!(grains["kubernetes"], parse_yaml(LIBVIRT_GRAIN)["kubernetes"]);
}
