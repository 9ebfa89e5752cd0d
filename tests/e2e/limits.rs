//! One node, or a crowd of strangers, cannot use up what others need.

use std::io::Read;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use granary_tests::{Agent, Controller, eventually, within};

use crate::fixtures::*;

#[test]
fn a_node_that_rewrites_its_file_in_a_loop_stays_within_its_budget() {
    const GRAIN_KIB: u64 = 256;
    let controller = Controller::start(&[]);
    let [noisy, quiet] = ["noisy", "quiet"].map(|node| Agent::with_grain(&controller, node, &web_grain("v1")));
    noisy.wait_until_applied();
    let ballast = format!("ballast: {}\n", "x".repeat(GRAIN_KIB as usize * 1024));
    let stored = || controller.node("noisy")["revision"].clone();

    // Each edit waits until it is stored or plainly deferred, so that only the budget can merge them.
    let (start, mut accepted, mut deferred) = (Instant::now(), 0, 0);
    while deferred < 3 {
        let before = stored();
        noisy.write(&(web_grain(&format!("r{}", accepted + deferred)) + &ballast));
        let written_at = Instant::now();
        eventually("a verdict", || stored() != before || written_at.elapsed() > Duration::from_millis(900));
        *if stored() == before { &mut deferred } else { &mut accepted } += 1;
        let budget_kib = 8 * 1024 + 128 * (start.elapsed().as_secs() + 1);
        assert!(accepted * GRAIN_KIB <= budget_kib + GRAIN_KIB, "{accepted} edits in {:?}", start.elapsed());
    }
    quiet.edit("v1", "v2");
    quiet.wait_until_applied();
    noisy.write(&web_grain("last"));
    noisy.wait_until_applied();
    assert_eq!(tag(&controller.manifest("default/noisy-Deployment.yml")), "last");
}

#[test]
fn silent_connections_are_dropped_and_do_not_keep_a_node_out() {
    let controller = Controller::start(&[]);
    let mut crowd = Vec::from_iter((0..300).map(|_| TcpStream::connect(controller.address()).unwrap()));
    Agent::with_grain(&controller, "cmp01", &web_grain("v1")).wait_until_applied();
    crowd[0].set_nonblocking(true).unwrap();
    within(Duration::from_secs(20), "the first is dropped", || crowd[0].read(&mut [0]).is_ok_and(|bytes| bytes == 0));
}
