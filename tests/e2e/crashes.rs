//! `kill -9` at random moments, amid edits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use granary_tests::{
    Agent, Cluster, Controller, Kind, Run, Scratch, binary, contents, eventually, eventually_eq, parse_yaml,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixtures::*;

const SEED: u64 = 1;
const ROUNDS: u32 = 50;
const NODES: [&str; 3] = ["web01", "web02", "web03"];

struct Site {
    agents: [Agent; NODES.len()],
    controller: Controller,
    cluster: Cluster,
    random: Rng,
    /// Rises with every edit, and is published as a grain.
    serial: u64,
    /// The highest serial of each node that its agent has shown as acknowledged.
    acknowledged: [u64; NODES.len()],
}

#[test]
fn crashes_amid_edits_lose_nothing_and_show_no_partial_file() {
    let cluster = Cluster::start();
    let controller = Controller::start_on(&cluster, &["--prune-delay", "10ms"]);
    let agents = NODES.map(|node| Agent::with_grain(&controller, node, &web_grain("v0")));
    let folder = controller.manifest_dir();
    let mut site =
        Site { agents, controller, cluster, random: Rng::with_seed(SEED), serial: 0, acknowledged: Default::default() };
    site.assert_converges();

    let seen = all_texts_in(&folder, || {
        for round in 1..=ROUNDS {
            println!("round {round}");
            site.edit_and_crash();
            if round % 10 == 0 {
                site.assert_converges();
            }
        }
    });
    assert!(seen.len() > NODES.len() * 2, "the folder was not seen changing");
    for text in &seen {
        let is_prefix = seen.iter().any(|longer| longer.len() > text.len() && longer.starts_with(text));
        assert!(!is_prefix && parse_yaml(text)["spec"].is_object(), "a partial file was seen:\n{text}");
    }
}

impl Site {
    fn edit_and_crash(&mut self) {
        let mut node = 0;
        for _ in 0..self.random.u8(1..6) {
            self.pause();
            node = self.edit();
        }
        // The worst moment for a promise is just after it was made.
        if self.random.bool() {
            let status = || self.agents[node].status(&["-o", "json"]).result();
            eventually("the edit is acknowledged", || {
                status().is_ok_and(|json| parse_yaml(&json)["revision"].is_u64())
            });
            self.acknowledged[node] = self.serial;
        } else {
            self.pause();
        }

        let (controller_dies, agent_dies) = self.random.choice([(true, false), (false, true), (true, true)]).unwrap();
        if controller_dies {
            self.controller.process.kill();
        }
        if agent_dies {
            self.agents[node].process.kill();
        }
        self.edit();
        if controller_dies {
            self.restart_controller();
        }
        if agent_dies {
            self.agents[node].process.restart();
        }
    }

    /// Checks what the store alone has kept, before any agent can send it again.
    fn restart_controller(&mut self) {
        self.agents.iter_mut().for_each(|agent| agent.process.signal(Signal::STOP));
        self.controller.restart();
        let mine = self.controller.mine("*");
        for (node, acknowledged) in NODES.into_iter().zip(self.acknowledged) {
            let kept = mine[node]["serial"].as_u64().unwrap_or_default();
            assert!(kept >= acknowledged, "{node} is back at edit {kept}, though {acknowledged} was acknowledged");
        }
        self.agents.iter_mut().for_each(|agent| agent.process.signal(Signal::CONT));
    }

    /// Changes a tag, and perhaps renames, moves, adds or withdraws something too. Returns the node.
    fn edit(&mut self) -> usize {
        self.serial += 1;
        let mut grain = parse_yaml(&web_grain(&format!("v{}", self.serial)));
        let mut web = grain["kubernetes"]["service"].take();
        let mut extra = web.clone();
        extra["service"] = "extra".into();
        web["service"] = self.random.choice(["web", "web", "shop"]).into();
        web["cluster"] = self.random.choice(["default", "default", "edge"]).into();
        web["enabled"] = self.random.bool().into();
        let kubernetes = match self.random.u8(..6) {
            0 => json!({}),
            1 | 2 => json!({"service": web, "services": {"extra": extra}}),
            _ => json!({"service": web}),
        };
        let node = self.random.usize(..NODES.len());
        self.agents[node].write(&json!({"serial": self.serial, "kubernetes": kubernetes}).to_string());
        node
    }

    /// About as long as an edit takes to reach the cluster, at most.
    fn pause(&mut self) {
        thread::sleep(Duration::from_micros(self.random.u64(..30_000)));
    }

    fn assert_converges(&self) {
        let dir = Scratch::create();
        for (node, agent) in NODES.into_iter().zip(&self.agents) {
            agent.wait_until_applied();
            assert_eq!(self.controller.mine(node)[node]["kubernetes"], agent.grain()["kubernetes"]);
            dir.write(&format!("grains/{node}"), &agent.grain().to_string());
        }
        let render = ["render", "--grains", "grains", "--manifest-dir", "expected"];
        binary("granary").current_dir(dir.path()).args(render).run().success();
        let files = contents(&dir.join("expected"));
        eventually_eq("the folder", || contents(&self.controller.manifest_dir()), files.clone());

        let live = || {
            let objects = [Kind::DEPLOYMENT, Kind::SERVICE].into_iter().flat_map(|kind| self.cluster.list(kind));
            versions(objects.filter(|object| object["metadata"]["name"] != "kubernetes"))
        };
        eventually_eq("the cluster", live, versions(files.values().map(|text| parse_yaml(text))));
    }
}

/// The name and tag of each object, by its digest.
fn versions(objects: impl Iterator<Item = Value>) -> BTreeMap<String, (String, String)> {
    let version = |object: Value| {
        let metadata = &object["metadata"];
        (metadata["annotations"]["granary.dev/digest"].to_string(), (metadata["name"].to_string(), tag(&object)))
    };
    objects.map(version).collect()
}

/// Every content that a reader of the folder comes across during `work`.
fn all_texts_in(folder: &Path, work: impl FnOnce()) -> BTreeSet<String> {
    thread::scope(|scope| {
        let (working, end) = mpsc::channel::<()>();
        let reader = scope.spawn(move || {
            let mut seen = BTreeSet::new();
            while end.recv_timeout(Duration::from_micros(500)) == Err(RecvTimeoutError::Timeout) {
                seen.extend(contents(folder).into_values());
            }
            seen
        });
        work();
        drop(working);
        reader.join().unwrap()
    })
}
