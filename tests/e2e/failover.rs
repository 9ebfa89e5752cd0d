//! Three replicas lose their leader, while a hundred nodes keep editing.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use granary_tests::{Agent, Cluster, Controller, Kind, Process, Scratch, contents, eventually, eventually_eq, within};
use rustix::process::{Pid, Signal, setpriority_process};

use crate::fixtures::*;

const NODES: usize = 100;
/// Each node edits every ten seconds, which unoptimised binaries keep up with on a busy machine.
const EDIT_INTERVAL: Duration = Duration::from_millis(100);
/// For what involves every node.
const PATIENCE: Duration = Duration::from_secs(120);

struct Site {
    /// Edits just before a fault, and is then stopped, so that only the store can bring the edit back.
    witness: Agent,
    /// Edits just after a fault.
    probe: Agent,
    serial: u64,
    replicas: [Controller; 3],
}

#[test]
fn losing_the_leader_loses_nothing() {
    let cluster = Cluster::start();
    cluster.install_granary(&[]);
    // Were a new leader to mistake a node for gone, no delay would hide it.
    let replicas = [(); 3].map(|()| Controller::start_on(&cluster, &["--store", "kubernetes", "--prune-delay", "1ms"]));
    let uses = (NODES + 2).to_string();
    let token = replicas[2].cli(&["token", "create", "--node", "*", "--auto-accept", "--uses", &uses]).success();
    let others = format!("{},{}", replicas[1].address(), replicas[2].address());
    let join = |node: &str| Agent::with_token(&replicas[0], node, token.trim(), &grain(0), &["--controller", &others]);
    let (witness, probe) = (join("witness"), join("probe"));
    let pool = Vec::from_iter((0..NODES).map(|number| join(&format!("web{number}"))));
    let mut site = Site { witness, probe, serial: 0, replicas };
    site.assert_converges(&cluster, &pool);
    // Real nodes have CPUs of their own, and cannot starve the replicas by reconnecting all at once.
    pool.iter().for_each(|agent| setpriority_process(Pid::from_raw(agent.process.id() as i32), 15).unwrap());
    let history = History::record(&cluster);

    for (name, signal) in [("SIGKILL", Signal::KILL), ("SIGTERM", Signal::TERM), ("SIGSTOP", Signal::STOP)] {
        let outage = while_editing(&pool, || site.lose_leader(&cluster, signal));
        println!("after {name}, edits flowed again in {outage:.1?}");
        site.assert_converges(&cluster, &pool);
        history.assert_only_advances(&cluster);
    }
    // A spent token is the only thing that may go.
    let mut deletions = cluster.writes_by("granary");
    deletions.retain(|write| write.verb == "delete" && write.resource != "secrets");
    assert_eq!(deletions, []);
}

impl Site {
    /// Signals the leader, waits for an edit to get through, and brings that replica back. Returns the wait.
    fn lose_leader(&mut self, cluster: &Cluster, signal: Signal) -> Duration {
        self.serial += 1;
        self.witness.write(&grain(self.serial));
        self.witness.wait_until_applied();
        self.witness.process.kill();

        let old = eventually("a replica leads", || self.leader(cluster));
        let start = Instant::now();
        self.replicas[old].process.signal(signal);
        eventually("another replica leads", || self.leader(cluster).filter(|new| *new != old));
        self.probe.write(&grain(self.serial));
        eventually_eq("edits flow", || serial(&tag(&cluster.get(Kind::DEPLOYMENT, "web-probe"))), self.serial);
        let outage = start.elapsed();

        if signal == Signal::STOP {
            self.replicas[old].process.signal(Signal::CONT);
        } else {
            assert_eq!(self.replicas[old].process.wait().success(), signal == Signal::TERM);
            self.replicas[old].restart();
        }
        for replica in &self.replicas {
            let ask = ["mine", "get", "-o", "json", "witness", "grains.items"];
            let kept = eventually("every replica answers", || replica.cli(&ask).result());
            assert_eq!(granary_tests::parse_yaml(&kept)["witness"]["serial"], self.serial);
        }
        self.witness.process.restart();
        outage
    }

    fn leader(&self, cluster: &Cluster) -> Option<usize> {
        let lease = cluster.get(Kind::LEASE, "granary/granary-default");
        let address = &lease["metadata"]["annotations"]["granary.dev/address"];
        self.replicas.iter().position(|replica| *address == replica.address().to_string())
    }

    /// The cluster and all three folders come to hold what each node last wrote.
    fn assert_converges(&self, cluster: &Cluster, pool: &[Agent]) {
        let mut wanted = BTreeMap::from_iter(["witness", "probe"].map(|node| (format!("web-{node}"), self.serial)));
        wanted.extend(pool.iter().enumerate().map(|(number, agent)| (format!("web-web{number}"), last_edit(agent))));
        within(PATIENCE, "the cluster has every edit", || {
            let live = live_serials(cluster);
            let behind = Vec::from_iter(wanted.iter().filter(|(name, serial)| live.get(*name) != Some(serial)));
            if behind.is_empty() { Ok(()) } else { Err(format!("it lacks {behind:?}")) }
        });
        for (name, edit) in &wanted {
            let file = format!("default/{}-Deployment.yml", &name["web-".len()..]);
            eventually_eq(&file, || tag(&self.replicas[0].manifest(&file)), format!("v{edit}"));
        }
        let folders = || self.replicas.each_ref().map(|replica| contents(&replica.manifest_dir()));
        eventually("the folders are identical", || folders().windows(2).all(|pair| pair[0] == pair[1]));
        assert_eq!(self.replicas[0].manifests().len(), wanted.len() * 2);
    }
}

/// Every version that the Deployments and the NodeGrains have had, as kubectl watches them.
struct History {
    deployments: Process,
    grains: Process,
    _dir: Scratch,
}

impl History {
    fn record(cluster: &Cluster) -> Self {
        let dir = Scratch::create();
        let watch = |resource: &str, namespace: &str, version: &str| {
            let mut kubectl = Command::new("kubectl");
            kubectl.arg("--kubeconfig").arg(cluster.kubeconfig()).arg("--cache-dir").arg(dir.join("cache"));
            kubectl.args(["get", resource, "--watch", "-n", namespace]);
            kubectl.arg(format!(r#"-o=jsonpath={{.metadata.name}} {{{version}}}{{"\n"}}"#));
            let process = Process::start(kubectl, dir.join(resource));
            eventually("the watch has begun", || process.log().lines().count() >= NODES);
            process
        };
        let deployments = watch("deployments", "default", ".spec.template.spec.containers[0].image");
        Self { deployments, grains: watch("nodegrains", "granary", ".spec.revision"), _dir: dir }
    }

    fn assert_only_advances(&self, cluster: &Cluster) {
        eventually_eq("the history is complete", || latest(&self.deployments), live_serials(cluster));
        assert_eq!(latest(&self.grains).len(), NODES + 2);
    }
}

/// The last version of each object in a watch, none of which may follow a newer one.
fn latest(watch: &Process) -> BTreeMap<String, u64> {
    let mut latest = BTreeMap::new();
    for line in watch.log().split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        let (name, version) = line.split_once(' ').unwrap();
        let before = latest.insert(name.to_owned(), serial(version));
        assert!(before <= Some(serial(version)), "{name} went back from {before:?} to {version}");
    }
    latest
}

fn while_editing<T>(pool: &[Agent], work: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        let (_working, end) = mpsc::channel::<()>();
        scope.spawn(move || {
            let is_due = |_: &&Agent| end.recv_timeout(EDIT_INTERVAL) == Err(RecvTimeoutError::Timeout);
            pool.iter().cycle().take_while(is_due).for_each(|agent| agent.write(&grain(last_edit(agent) + 1)));
        });
        work()
    })
}

fn grain(serial: u64) -> String {
    format!("serial: {serial}\n{}", web_grain(&format!("v{serial}")))
}

fn last_edit(agent: &Agent) -> u64 {
    agent.grain()["serial"].as_u64().unwrap()
}

fn live_serials(cluster: &Cluster) -> BTreeMap<String, u64> {
    let nodes = cluster.list(Kind::DEPLOYMENT).into_iter().filter(|live| live["metadata"]["namespace"] == "default");
    nodes.map(|live| (live["metadata"]["name"].as_str().unwrap().to_owned(), serial(&tag(&live)))).collect()
}

/// The number at the end of an image, a tag or a revision.
fn serial(version: &str) -> u64 {
    version.rsplit('v').next().unwrap().parse().unwrap()
}
