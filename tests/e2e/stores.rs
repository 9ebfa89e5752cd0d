//! What every store must keep, checked on each of them, and across a move to the other.

use std::fs;
use std::iter::repeat_with;

use fastrand::Rng;
use granary_tests::{Agent, Cluster, Controller, Kind, Output, Scratch, eventually, eventually_eq, mode};
use serde_json::{Value, json};

use crate::fixtures::*;

/// One is not a name that Kubernetes would take.
const NODES: [&str; 3] = ["web01", "Db_1.lab", "db02"];
const CONTROL_PILLAR: &str = "
kubernetes:
  control:
    service:
      shop: {service: shop, container: {shop: {image: shop, tag: v1}}}
";

#[test]
fn sqlite_keeps_everything_and_hands_it_to_kubernetes() {
    check("sqlite", "kubernetes");
}

#[test]
fn kubernetes_keeps_everything_and_hands_it_to_sqlite() {
    check("kubernetes", "sqlite");
}

fn check(first: &str, second: &str) {
    let mut site = Site::fill(first);
    let kept = site.kept();
    let backup = site.dir.join("backup").display().to_string();
    site.store(first, &["export", &backup]).success();
    assert_eq!(mode(backup.as_ref()), 0o600);
    site.store(first, &["import", &backup, "--replace"]).failure();

    // With no agent to send it again and no valid pillar, all that comes back is from the store.
    site.controller.process.terminate();
    site.dir.write("control.yml", "kubernetes: [");
    site.controller.restart();
    eventually_eq("what a restart keeps", || site.kept(), kept.clone());
    site.controller.cli(&["node", "forget", NODES[2]]).success();
    eventually("the node's files go", || site.controller.manifest("default/db02-Deployment.yml").is_null());
    site.controller.restart();
    assert_eq!(site.controller.node(NODES[2]), Value::Null);
    site.controller.process.terminate();

    assert_mentions(&site.store(first, &["import", &backup]).failure(), "--replace");
    let before = site.store(first, &["export"]).success();
    let whole = fs::read_to_string(&backup).unwrap();
    let cut = site.dir.write("cut", &whole[..whole.len() / 2]);
    site.store(first, &["import", cut.to_str().unwrap(), "--replace"]).failure();
    assert!(site.store(first, &["export"]).success() == before, "a failed import changed the store");

    site.store(first, &["import", &backup, "--replace"]).success();
    site.store(second, &["import", &backup]).success();
    for store in [first, second] {
        assert!(site.store(store, &["export"]).success() == whole, "{store} does not give back what it was given");
    }
    site.controller.process.set_option("--store", second);
    site.controller.restart();
    eventually_eq("what a move keeps", || site.kept(), kept);
    site.assert_carries_on();
}

struct Site {
    agents: [Agent; NODES.len()],
    unused_token: String,
    controller: Controller,
    cluster: Cluster,
    dir: Scratch,
}

impl Site {
    /// Puts a record of every kind into a store, and stops the agents.
    fn fill(store: &str) -> Self {
        let (cluster, dir) = (Cluster::start(), Scratch::create());
        cluster.install_granary(&[]);
        let pillar = dir.write("control.yml", CONTROL_PILLAR);
        let controller = Controller::start_on(&cluster, &["--store", store, "--pillar", pillar.to_str().unwrap()]);
        let mut random = Rng::with_seed(1);
        let noise = String::from_iter(repeat_with(|| random.alphanumeric()).take(200_000));
        let grains = [
            format!("{}noise: x{noise}\n", web_grain("v1")),
            "motto: \"\\u0085 \\u2028 \\\\ \\\" żółw\"\nkubernetes: {}\n".into(),
            web_grain("v1"),
        ];
        let mut agents = [0, 1, 2].map(|index| Agent::with_grain(&controller, NODES[index], &grains[index]));
        for agent in &mut agents {
            agent.wait_until_applied();
            agent.process.kill();
        }
        eventually("the control pillar is applied", || cluster.exists(Kind::DEPLOYMENT, "shop"));
        controller.cli(&["pause", NODES[0]]).success();
        Self { agents, unused_token: controller.token("late01"), controller, cluster, dir }
    }

    fn kept(&self) -> Value {
        let revisions = Vec::from_iter(self.controller.nodes().iter().map(|node| node["revision"].clone()));
        json!({"mine": self.controller.mine("*"), "revisions": revisions, "files": self.controller.manifests()})
    }

    fn store(&self, store: &str, args: &[&str]) -> Output {
        let kubeconfig = self.cluster.kubeconfig();
        self.controller
            .cli(&[&["store"], args, &["--store", store, "--kubeconfig", kubeconfig.to_str().unwrap()]].concat())
    }

    /// Certificates, tokens and pauses from before still hold.
    fn assert_carries_on(&mut self) {
        let live_tag = || tag(&self.cluster.get(Kind::DEPLOYMENT, "web-web01"));
        self.agents[0].write(&web_grain("v2"));
        self.agents[0].process.restart();
        self.agents[0].wait_until_told("held");
        assert_eq!(live_tag(), "v1");
        self.controller.cli(&["resume", NODES[0]]).success();
        eventually_eq("the edit is applied", live_tag, "v2");
        Agent::with_token(&self.controller, "late01", &self.unused_token, &web_grain("v1"), &[]).wait_until_applied();
    }
}
