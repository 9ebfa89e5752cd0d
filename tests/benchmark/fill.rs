//! Filling a fresh cluster, which each side gets one of in each round.

use std::sync::atomic::{AtomicBool, Ordering};

use granary_proto::ServiceState;
use granary_tests::{Cluster, Controller, Kind, Scratch};
use serde_json::{Value, json};

use crate::Sizes;
use crate::calls::Calls;
use crate::figures::{Goal, Peer, Samples, Table, progress, timed};
use crate::fleet::Fleet;
use crate::probe::{self, Probe};

pub fn run(table: &mut Table, sizes: &Sizes) {
    progress("filling a cluster");
    let objects = objects(sizes.fill);
    let sides: [&dyn Fn(&Fresh) -> f64; 4] =
        [&by_resuming, &by_starting, &|fresh| by_kubectl(fresh, &objects), &|fresh| {
            timed(|| fresh.calls.apply(&objects))
        }];
    let fill = |side: &dyn Fn(&Fresh) -> f64| {
        let fresh = Fresh::start(sizes.fill);
        let seconds = side(&fresh);
        // The cluster has a Service of its own.
        let counts = [Kind::DEPLOYMENT, Kind::SERVICE].map(|kind| fresh.cluster.list(kind).len());
        assert_eq!(counts, [sizes.fill, sizes.fill + 1]);
        seconds
    };
    let rounds = Vec::from_iter((0..sizes.repeats).map(|_| sides.map(fill)));
    let [resumed, started, kubectl, bare] =
        [0, 1, 2, 3].map(|side| Samples::from_iter(rounds.iter().map(|round| round[side])));

    let work = format!("{} nodes into a fresh cluster", sizes.fill);
    for (work, ours) in
        [(work.as_str(), resumed), ("the same nodes from a saved store, with start and handshakes", started)]
    {
        table.times(work, &ours, Peer("kubectl", Some(kubectl.median()), Goal::Better(2.0)));
        table.times(work, &ours, Peer("16 bare calls at a time", Some(bare.median()), Goal::Within(1.25)));
    }
    edit_meanwhile(table, sizes);
}

/// A cluster that has only Nodes.
struct Fresh {
    nodes: usize,
    calls: Calls,
    cluster: Cluster,
}

impl Fresh {
    fn start(nodes: usize) -> Self {
        let cluster = Cluster::start();
        let calls = Calls::new(&cluster);
        calls.add_nodes(nodes);
        Self { nodes, calls, cluster }
    }

    /// A controller whose fleet has published and is paused: its grains are rendered, but no ledger is saved or file written.
    fn paused_site(&self) -> (Controller, Fleet) {
        let (controller, mut fleet) = (Controller::start_on(&self.cluster, &[]), Fleet::default());
        controller.cli(&["pause"]).success();
        fleet.enrol(&controller, 0..self.nodes);
        fleet.wait_until(ServiceState::Held);
        assert_eq!(controller.manifests(), [""; 0]);
        (controller, fleet)
    }
}

fn files_only_site(nodes: usize) -> (Controller, Fleet) {
    let (controller, mut fleet) = (Controller::start(&[]), Fleet::default());
    fleet.grow(&controller, 0..nodes);
    (controller, fleet)
}

fn objects(nodes: usize) -> Vec<Value> {
    let (controller, _fleet) = files_only_site(nodes);
    controller.manifests().iter().map(|path| controller.manifest(path)).collect()
}

fn by_resuming(fresh: &Fresh) -> f64 {
    let (controller, fleet) = fresh.paused_site();
    timed(|| {
        controller.cli(&["resume"]).success();
        fleet.wait_until_applied();
    })
}

fn by_starting(fresh: &Fresh) -> f64 {
    let (mut controller, fleet) = files_only_site(fresh.nodes);
    controller.process.kill();
    controller.process.add_args(&["--kubeconfig".as_ref(), fresh.cluster.kubeconfig().as_os_str()]);
    fleet.wait_until_cut_off();
    timed(|| {
        controller.process.restart();
        fleet.wait_until_applied();
    })
}

fn by_kubectl(fresh: &Fresh, objects: &[Value]) -> f64 {
    let dir = Scratch::create();
    let list = dir.write("all.json", &json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
    timed(|| drop(fresh.cluster.kubectl(&["apply", "--server-side", "-f", list.to_str().unwrap()]).success()))
}

fn edit_meanwhile(table: &mut Table, sizes: &Sizes) {
    let fresh = Fresh::start(sizes.fill);
    let (controller, fleet) = fresh.paused_site();
    let probe = Probe::enrol(&controller);
    probe.agent.wait_until_told("granary resume");
    controller.cli(&["resume", probe::NAME]).success();
    probe.agent.wait_until_applied();
    let one_call = Probe::bare_calls(&controller, &fresh.cluster, &fresh.calls, sizes.edits / 4 + 1);

    let is_filled = AtomicBool::new(false);
    controller.cli(&["resume"]).success();
    let edits = std::thread::scope(|scope| {
        scope.spawn(|| {
            fleet.wait_until_applied();
            is_filled.store(true, Ordering::Relaxed);
        });
        probe.to_api(&controller, &fresh.calls, |done| done == 0 || !is_filled.load(Ordering::Relaxed))
    });
    let peer = Peer("one bare call", Some(one_call.median()), Goal::Within(20.0));
    table.times("an edit during that fill, to the API", &edits, peer);
}
