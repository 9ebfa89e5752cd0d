//! `granary nodes` and `granary mine get`.

use granary_tests::{Agent, Controller, Scratch, eventually_eq, parse_yaml, replace_file};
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
fn mine_get_calls_functions_and_says_who_is_absent() {
    let controller = Controller::start(&[]);
    let grain = web_grain("v1") + "build: 1.10\nipv4: [127.0.0.1, 10.0.0.7]\nmotd: \"\\e[2J\"\n";
    let mut agents = ["cmp01", "cmp02"].map(|node| Agent::with_grain(&controller, node, &grain));
    agents.iter().for_each(|agent| drop(agent.wait_until_applied()));
    let get = |args: &[&str]| controller.cli(&[&["mine", "get"], args].concat());
    let json = |args: &[&str]| get(&[args, &["-o", "json"]].concat()).json();

    assert_eq!(json(&["cmp01", "grains.item", "id", "rack"]), json!({"cmp01": {"id": "cmp01", "rack": ""}}));
    assert_eq!(json(&["cmp01", "network.ip_addrs"]), json!({"cmp01": ["10.0.0.7"]}));
    assert_eq!(get(&["*", "grains.get", "build"]).success(), "cmp01: 1.10\ncmp02: 1.10\n");
    for format in ["table", "json", "yaml"] {
        assert_eq!(get(&["gtw*", "grains.ls", "-o", format]).success(), "{}\n");
        assert!(!get(&["*", "grains.items", "-o", format]).success().contains('\x1b'));
    }
    assert_mentions(&get(&["*", "cmd.run"]).failure(), "not a mine function");
    assert_eq!(get(&["*", "grains.ls"]).stderr, "");

    agents[1].process.kill();
    eventually_eq("the pings", || json(&["*", "test.ping"]), json!({"cmp01": true, "cmp02": false}));
    assert_mentions(&get(&["*", "grains.ls"]).stderr, "out of date: cmp02 ");
    assert_eq!(json(&["*", "grains.get", "id", "--connected"]), json!({"cmp01": "cmp01"}));
}

#[test]
fn the_mine_holds_a_service_that_was_refused() {
    let controller = Controller::start(&[]);
    let agent = Agent::with_grain(&controller, "cmp01", "kubernetes: {service: {service: web, kind: Teapot}}");
    agent.wait_until_told("refused");
    assert_eq!(controller.mine("*")["cmp01"]["kubernetes"]["service"]["kind"], "Teapot");
}

#[test]
fn static_grains_are_layered_followed_and_outlast_a_typo() {
    let (controller, dir) = (Controller::start(&[]), Scratch::create());
    let site = dir.write("site", "{kernel: Hurd, rack: site, row: site, id: other, kubernetes: {service: {}}}");
    let host = dir.write("host", "{rack: host, row: host}");
    let args = ["--static-grains", site.to_str().unwrap(), "--static-grains", host.to_str().unwrap()];
    let mut agent = Agent::with_token(&controller, "cmp01", &controller.token("cmp01"), "row: grain", &args);
    let grains = || {
        let grains = &controller.mine("*")["cmp01"];
        json!(["id", "kernel", "rack", "row", "kubernetes"].map(|key| &grains[key]))
    };
    eventually_eq("the layers", grains, json!(["cmp01", "Hurd", "host", "grain", null]));
    replace_file(&host, "rack: moved");
    let moved = json!(["cmp01", "Hurd", "moved", "grain", null]);
    eventually_eq("the edit", grains, moved.clone());

    agent.process.kill();
    replace_file(&host, "rack: [");
    agent.process.restart();
    let is_reported = || controller.node("cmp01")["problems"].to_string().contains("--static-grains");
    eventually_eq("the typo is reported", is_reported, true);
    assert_eq!(grains(), moved);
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
