//! Filling a fresh cluster, which each side gets one of.

use std::sync::atomic::{AtomicBool, Ordering};

use granary_tests::{Cluster, Controller, Kind, Scratch, eventually};

use crate::Sizes;
use crate::calls::Calls;
use crate::figures::{Goal, Peer, Samples, Table, progress, timed};
use crate::fleet::Fleet;
use crate::probe::Probe;

pub fn run(table: &mut Table, sizes: &Sizes) {
    progress("filling a cluster");
    let on_fresh_cluster = |fill: &mut dyn FnMut(&Cluster, &Calls) -> f64| {
        let cluster = Cluster::start();
        let calls = Calls::new(&cluster);
        calls.add_nodes(sizes.fill);
        let seconds = fill(&cluster, &calls);
        // The probe has one of each, and the cluster a Service of its own.
        assert_eq!(
            [Kind::DEPLOYMENT, Kind::SERVICE].map(|kind| cluster.list(kind).len()),
            [sizes.fill + 1, sizes.fill + 2]
        );
        seconds
    };
    // The fleet is known before the clock starts, as kubectl's files are.
    let prepare = || {
        let (controller, mut fleet) = (Controller::start(&[]), Fleet::default());
        fleet.grow(&controller, 0..sizes.fill);
        (Probe::start(&controller), fleet, controller)
    };
    let attach = |controller: &mut Controller, fleet: &Fleet, cluster: &Cluster| {
        controller.process.kill();
        controller.process.add_args(&["--kubeconfig".as_ref(), cluster.kubeconfig().as_os_str()]);
        fleet.wait_until_cut_off();
        controller.process.restart();
    };

    let (_probe, fleet, mut controller) = prepare();
    let objects = Vec::from_iter(controller.manifests().iter().map(|path| controller.manifest(path)));
    let ours = on_fresh_cluster(&mut |cluster, _| {
        timed(|| {
            attach(&mut controller, &fleet, cluster);
            fleet.wait_until_applied();
        })
    });
    drop((_probe, fleet, controller));

    let file = Scratch::create();
    let list =
        file.write("all.json", &serde_json::json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
    let kubectl = on_fresh_cluster(&mut |cluster, _| {
        timed(|| drop(cluster.kubectl(&["apply", "--server-side", "-f", list.to_str().unwrap()]).success()))
    });
    let bare = on_fresh_cluster(&mut |_, calls| timed(|| calls.apply(&objects)));
    let (work, ours) = (format!("{} nodes into a fresh cluster", sizes.fill), Samples::from_iter([ours]));
    table.times(&work, &ours, Peer("kubectl", Some(kubectl), Goal::Better(2.0)));
    table.times(&work, &ours, Peer("16 bare calls at a time", Some(bare), Goal::Within(1.25)));

    let (probe, fleet, mut controller) = prepare();
    on_fresh_cluster(&mut |cluster, calls| {
        let (one_call, is_filled) =
            (Probe::bare_calls(&controller, cluster, calls, sizes.edits / 4 + 1), AtomicBool::new(false));
        attach(&mut controller, &fleet, cluster);
        eventually("the probe is back", || probe.agent.status(&["-o", "json"]).json()["revision"].is_number());
        let edits = std::thread::scope(|scope| {
            scope.spawn(|| {
                fleet.wait_until_applied();
                is_filled.store(true, Ordering::Relaxed);
            });
            probe.to_api(&controller, calls, |done| done == 0 || !is_filled.load(Ordering::Relaxed))
        });
        probe.agent.wait_until_applied();
        table.times(
            "an edit during that fill, to the API",
            &edits,
            Peer("one bare call", Some(one_call.median()), Goal::Within(20.0)),
        );
        edits.median()
    });
}
