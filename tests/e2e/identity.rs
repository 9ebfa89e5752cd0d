//! Who may join, who may ask, and how a name passes from one machine to another.

use std::fs;
use std::path::Path;
use std::time::Duration;

use granary_tests::{
    Agent, Controller, Output, Process, Run, Scratch, binary, eventually, eventually_eq, files_under, throughout,
};
use serde_json::{Value, json};

use crate::fixtures::*;

const MOMENT: Duration = Duration::from_millis(700);

fn token(controller: &Controller, options: &[&str]) -> String {
    controller.cli(&[&["token", "create", "--node"], options].concat()).success()
}

fn join(controller: &Controller, node: &str, token: &str, tag: &str) -> Agent {
    Agent::with_token(controller, node, token, &web_grain(tag), &[])
}

fn identity(agent: &Agent) -> Value {
    serde_json::from_slice::<Value>(&fs::read(agent.state_dir().join("identity.json")).unwrap()).unwrap()["identity"]
        .take()
}

fn workload(controller: &Controller, node: &str) -> Value {
    controller.manifest(&format!("default/{node}-Deployment.yml"))
}

#[test]
fn a_token_is_stored_hashed_and_bound_to_a_name_a_time_and_its_uses() {
    let controller = Controller::start(&[]);
    let expired = token(&controller, &["late", "--ttl", "1ms"]);
    join(&controller, "late", &expired, "v1").wait_until_told("unknown, expired or used up");

    let twice = token(&controller, &["cmp*", "--uses", "2", "--auto-accept"]);
    join(&controller, "gtw01", &twice, "v1").wait_until_told("the join token is for cmp*");
    join(&controller, "cmp01", &twice, "v1").wait_until_applied();
    join(&controller, "CMP01", &twice, "v2").wait_until_told("already enrolled");
    join(&controller, "cmp02", &twice, "v1").wait_until_applied();
    join(&controller, "cmp03", &twice, "v1").wait_until_told("unknown, expired or used up");
    assert_eq!(controller.nodes().len(), 2);

    let secret = twice.split('.').nth(1).unwrap();
    for file in files_under(&controller.state_dir()).iter().filter(|file| file.starts_with("granary.db")) {
        assert!(!String::from_utf8_lossy(&fs::read(controller.state_dir().join(file)).unwrap()).contains(secret));
    }
    assert!(!controller.process.log().contains(secret));
}

#[test]
fn an_agent_keeps_its_secret_from_a_controller_that_is_not_the_pinned_one() {
    let (controller, other) = (Controller::start(&[]), Controller::start(&[]));
    let (own, foreign) = (controller.token("cmp01"), other.token("cmp01"));
    // The secret would be accepted, so only the pin stands in the way.
    let mixed = format!("{}.{}", own.rsplit_once('.').unwrap().0, foreign.rsplit_once('.').unwrap().1);
    let agent = join(&controller, "cmp01", &mixed, "v1");
    agent.wait_until_told("cannot connect");
    assert_eq!(controller.nodes().len(), 0);
    agent.set_token(&own);
    agent.wait_until_applied();
}

#[test]
fn a_join_by_glob_waits_for_an_operator_and_blocks_nobody() {
    let mut controller = Controller::start(&[]);
    let glob = token(&controller, &["cmp*", "--uses", "9"]);
    let [first, squatter] = ["cmp01", "cmp02"].map(|node| join(&controller, node, &glob, "v1"));
    first.wait_until_told("granary node accept cmp01");
    squatter.wait_until_told("granary node accept cmp02");
    controller.restart();
    assert_mentions(&controller.cli(&["nodes"]).success(), "Waiting");
    assert_eq!((controller.manifests().len(), controller.mine("*")), (0, json!({})));

    let real = Agent::with_grain(&controller, "cmp02", &web_grain("real"));
    real.wait_until_applied();
    assert_mentions(&controller.cli(&["node", "accept", "gtw*"]).failure(), "no node matches");
    assert_eq!(controller.cli(&["node", "accept", "cmp*"]).success(), "cmp01 accepted\n");
    first.wait_until_applied();
    squatter.wait_until_told("revoked");
    assert_eq!(tag(&workload(&controller, "cmp02")), "real");
}

#[test]
fn a_short_name_belongs_to_the_first_node_with_it() {
    let mut controller = Controller::start(&[]);
    Agent::with_grain(&controller, "cmp01.west", &web_grain("v1")).wait_until_applied();
    let later = Agent::with_grain(&controller, "cmp01.east", &web_grain("v1"));
    later.wait_until_told("refused");
    controller.restart();
    later.edit("service: web", "service: web\n    role: cmp01.east");
    later.wait_until_applied();

    let pin = |node| pod(&workload(&controller, node))["affinity"].to_string();
    assert_mentions(&pin("cmp01.west"), r#"["cmp01"]"#);
    assert_mentions(&pin("cmp01.east"), r#"["cmp01.east"]"#);
    assert!(!pin("cmp01.east").contains(r#""cmp01""#));
    Agent::with_grain(&controller, "cmp01", &web_grain("v1")).wait_until_told("belongs to the node cmp01.west");
}

#[test]
fn only_a_replacing_token_takes_over_a_name_and_the_objects_stay() {
    let controller = Controller::start(&["--prune-delay", "0s"]);
    let old = Agent::with_grain(&controller, "cmp01", &web_grain("v1"));
    old.wait_until_applied();
    assert_mentions(&controller.cli(&["token", "create", "--node", "cmp*", "--replace"]).failure(), "exact name");

    let new = join(&controller, "cmp01", &controller.token("cmp01"), "v1");
    fs::remove_file(new.input()).unwrap();
    new.wait_until_told("--replace");
    new.set_token(&token(&controller, &["cmp01", "--replace"]));
    old.wait_until_told("revoked");
    old.edit("v1", "stale");
    throughout(MOMENT, "the objects stay", || tag(&workload(&controller, "cmp01")) == "v1");
    new.write(&web_grain("v2"));
    new.wait_until_applied();
    assert_eq!(tag(&workload(&controller, "cmp01")), "v2");
}

#[test]
fn a_forgotten_node_is_cut_off_and_its_successor_inherits_nothing() {
    let mut controller = Controller::start(&[]);
    let old = join(&controller, "cmp01", &token(&controller, &["cmp*", "--uses", "9", "--auto-accept"]), "v1");
    old.wait_until_applied();
    controller.cli(&["pause", "cmp01"]).success();
    assert_mentions(&controller.cli(&["node", "forget", "cmp01", "cmp09"]).failure(), "no node cmp09");
    controller.cli(&["node", "forget", "CMP01"]).success();
    old.wait_until_told("revoked");
    eventually_eq("the files", || controller.manifests(), [""; 0]);
    controller.restart();
    throughout(MOMENT, "its token does not bring it back", || controller.nodes().is_empty());

    let new = Agent::with_grain(&controller, "cmp01", "rack: 7\n");
    eventually_eq("the new grain", || controller.mine("*")["cmp01"]["rack"].clone(), 7);
    assert_eq!((&controller.mine("*")["cmp01"]["kubernetes"], controller.manifests().len()), (&Value::Null, 0));
    new.write(&web_grain("v2"));
    new.wait_until_applied();
}

#[test]
fn certificates_renew_and_an_expired_one_can_be_replaced() {
    let mut controller = Controller::start(&["--certificate-ttl", "16s"]);
    let [live, mut stopped] = ["cmp01", "cmp02"].map(|node| Agent::with_grain(&controller, node, &web_grain("v1")));
    stopped.wait_until_applied();
    stopped.process.kill();
    std::thread::sleep(Duration::from_secs(18));

    // Both ends' first certificates have run out by now.
    stopped.process.restart();
    stopped.wait_until_told("certificate expired");
    stopped.set_token(&token(&controller, &["cmp02", "--replace"]));
    stopped.wait_until_applied();
    controller.restart();
    live.edit("v1", "v2");
    live.wait_until_applied();
}

#[test]
fn a_join_whose_reply_was_lost_can_be_repeated() {
    let controller = Controller::start(&[]);
    let mut agent = Agent::with_grain(&controller, "cmp01", &web_grain("v1"));
    agent.wait_until_applied();
    agent.process.kill();
    // What the agent has on disk while it waits for the reply.
    let unanswered = json!({"format": 1, "joining_key": identity(&agent)["key"]});
    fs::write(agent.state_dir().join("identity.json"), unanswered.to_string()).unwrap();
    agent.process.restart();
    agent.edit("v1", "v2");
    agent.wait_until_applied();
}

#[test]
fn two_agents_with_one_identity_are_reported_and_do_not_flap() {
    let controller = Controller::start(&[]);
    let first = Agent::with_grain(&controller, "cmp01", &web_grain("v1"));
    first.wait_until_applied();

    let clone = Scratch::create();
    clone.write("state/identity.json", &fs::read_to_string(first.state_dir().join("identity.json")).unwrap());
    let mut run = binary("granary-agent");
    run.args(["run", "--node", "cmp01", "--controller", &controller.address().to_string()]);
    run.arg("--state-dir").arg(clone.join("state")).arg("--grain-file").arg(clone.write("grain", &web_grain("v2")));
    let second = Process::start(run, clone.join("clone.log"));

    first.wait_until_told("a second agent");
    eventually("the second is told", || second.log().contains("another live agent"));
    assert_mentions(&controller.cli(&["nodes"]).success(), "a second agent");
    throughout(MOMENT, "the workload is the first one's", || tag(&workload(&controller, "cmp01")) == "v1");
}

fn remotely(controller: &Controller, certificate: &Path, args: &[&str]) -> Output {
    let address = controller.address().to_string();
    binary("granary").args(args).args(["--controller", &address, "--admin-cert"]).arg(certificate).run()
}

#[test]
fn an_admin_certificate_opens_what_a_node_certificate_does_not() {
    let controller = Controller::start(&[]);
    let agent = Agent::with_grain(&controller, "cmp01", &web_grain("v1"));
    agent.wait_until_applied();
    let dir = Scratch::create();
    let admin = dir.join("admin");
    controller.cli(&["admin-cert", admin.to_str().unwrap()]).success();
    assert_eq!(granary_tests::mode(&admin.join("admin.key")), 0o600);
    let calls: [&[&str]; 3] = [&["nodes"], &["mine", "get", "*", "grains.items"], &["pause", "cmp01"]];
    for call in calls {
        assert_mentions(&remotely(&controller, &admin, call).success(), "cmp01");
    }
    let renewal = remotely(&controller, &admin, &["admin-cert", dir.join("more").to_str().unwrap()]);
    assert_mentions(&renewal.failure(), "only through the admin socket");

    let identity = identity(&agent);
    dir.write("admin/admin.crt", identity["certificate"].as_str().unwrap());
    dir.write("admin/admin.key", identity["key"].as_str().unwrap());
    for call in calls {
        assert_mentions(&remotely(&controller, &admin, call).failure(), "needs an admin certificate");
    }
}
