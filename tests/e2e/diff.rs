//! `granary diff`: what would change, with nothing changed by asking.

use granary_tests::{Agent, Cluster, Controller, Kind, Output, Scratch, eventually};

use crate::fixtures::*;

// The keys are `{"auths":{}}` and `{"auths":{"a":{}}}`.
const KEYS: [&str; 2] = ["eyJhdXRocyI6e319", "eyJhdXRocyI6eyJhIjp7fX19"];

fn pillar(key: &str, services: &str) -> String {
    format!(
        "kubernetes:\n  master: {{registry: {{secret: {{pull: {{key: {key}}}}}}}}}\n  control: {{service: {{{services}}}}}\n"
    )
}

fn service(name: &str, tag: &str) -> String {
    format!("{name}: {{service: {name}, container: {{main: {{image: {name}, tag: {tag}}}}}}}, ")
}

#[track_caller]
fn with_code(code: i32, output: Output) -> String {
    assert_eq!(output.status.code(), Some(code), "{output}");
    output.to_string()
}

#[test]
fn held_changes_and_candidate_files_are_shown_by_dry_run() {
    let (cluster, dir) = (Cluster::start(), Scratch::create());
    let control = dir.write("control.yml", &pillar(KEYS[0], &(service("cart", "v1") + &service("old", "v1"))));
    let controller = Controller::start_on(&cluster, &["--pillar", control.to_str().unwrap()]);
    let diff = |option: &str, text: &str| {
        controller.cli(&["diff", option, dir.write("candidate.yml", text).to_str().unwrap()])
    };
    let agent = Agent::with_grain(&controller, "cmp01", &web_grain("v1"));
    agent.wait_until_applied();
    eventually("nothing differs", || controller.cli(&["diff"]).result().is_ok_and(|text| text.is_empty()));

    let text = with_code(1, diff("--pillar", &pillar(KEYS[1], &(service("cart", "v2") + &service("new", "v1")))));
    for line in ["- image: cart:v1", "- image: cart:v2", "+  name: new", "-  name: old", "*** (before)", "*** (after)"]
    {
        assert_mentions(&text, line);
    }
    assert!(!KEYS.iter().any(|key| text.contains(key)) && !text.contains('\x1b'), "{text}");
    assert_mentions(
        &with_code(2, diff("--pillar", &pillar(KEYS[0], "cart: {service: cart}"))),
        "container: is required",
    );
    assert_eq!(tag(&cluster.get(Kind::DEPLOYMENT, "cart")), "v1");
    assert!(!cluster.exists(Kind::DEPLOYMENT, "new"));

    agent.edit("service: web", "service: web\n    labels: {tier: front}");
    agent.wait_until_told("refused");
    with_code(0, controller.cli(&["diff"]));
    assert_mentions(&with_code(1, diff("--policy", "grants: [{nodes: '*', labels: tier}]")), "+    tier: front");
    assert_mentions(&with_code(2, diff("--policy", "grants: [{nodes: '*', lables: tier}]")), "candidate.yml");

    controller.cli(&["pause", "cmp01"]).success();
    agent.write(&web_grain("v2"));
    agent.wait_until_told("paused");
    let text = with_code(1, controller.cli(&["diff", "--color", "always"]));
    assert_mentions(&text, "\x1b[32m+");
    assert_mentions(&text, "web:v2");
}

#[test]
fn without_a_cluster_files_are_compared() {
    let dir = Scratch::create();
    let policy = dir.write("policy.yml", "grants: [{nodes: '*', labels: tier}]");
    let mut controller = Controller::start(&["--policy", policy.to_str().unwrap(), "--prune-delay", "1h"]);
    let agent = Agent::with_grain(
        &controller,
        "cmp01",
        &web_grain("v1").replace("service: web", "service: web\n    labels: {tier: a}"),
    );
    agent.wait_until_applied();
    let stricter = dir.write("stricter.yml", "grants: []");
    assert_mentions(
        &with_code(1, controller.cli(&["diff", "--policy", stricter.to_str().unwrap()])),
        "would be refused",
    );

    agent.write("kubernetes: {}");
    agent.wait_until_applied();
    assert_mentions(&with_code(1, controller.cli(&["diff"])), "-kind: Deployment");
    controller.process.kill();
    with_code(2, controller.cli(&["diff"]));
}
