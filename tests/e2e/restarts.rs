//! Stopping and starting either side.

use std::fs;
use std::time::Duration;

use granary_tests::{Agent, Cluster, Controller, Kind, eventually, eventually_eq, throughout};

use crate::fixtures::*;

#[test]
fn both_programs_stop_cleanly_on_sigterm() {
    let mut controller = Controller::start(&[]);
    let mut agents = ["web01", "web02"].map(|node| {
        let agent = Agent::with_grain(&controller, node, &web_grain("v1"));
        agent.wait_until_applied();
        agent
    });

    // One agent stops while connected, and the other after its controller has gone.
    assert_eq!(agents[0].process.terminate().code(), Some(0));
    assert_eq!(controller.process.terminate().code(), Some(0));
    assert_eq!(agents[1].process.terminate().code(), Some(0));
}

#[test]
fn the_mine_survives_a_crash_with_the_agents_away() {
    let cluster = Cluster::start();
    let mut controller = Controller::start_on(&cluster, &["--prune-delay", "100ms"]);
    let mut agent = Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR);
    agent.wait_until_applied();
    let (grains, manifest) = (controller.mine("*"), controller.manifest(LIBVIRT_MANIFEST));

    agent.process.kill();
    controller.restart();
    assert_eq!(controller.mine("*"), grains);
    assert_eq!(controller.node("cmp01")["connected"], false);
    throughout(Duration::from_secs(1), "nothing is pruned", || {
        controller.manifests() == [LIBVIRT_MANIFEST] && cluster.exists(Kind::DEPLOYMENT, "libvirt-cmp01")
    });

    // The store alone is enough to make both outputs again.
    controller.process.kill();
    fs::remove_dir_all(controller.manifest_dir()).unwrap();
    cluster.delete(Kind::DEPLOYMENT, "libvirt-cmp01");
    controller.restart();
    eventually_eq("the manifest", || controller.manifest(LIBVIRT_MANIFEST), manifest);
    eventually("the Deployment is back", || cluster.exists(Kind::DEPLOYMENT, "libvirt-cmp01"));
}

#[test]
fn an_edit_arrives_whichever_side_was_down() {
    let mut controller = Controller::start(&[]);
    let mut agent = Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR);
    agent.wait_until_applied();

    controller.process.kill();
    agent.edit("mitaka", "newton");
    controller.restart();
    eventually_eq("the tag", || tag(&controller.manifest(LIBVIRT_MANIFEST)), "newton");

    // Its token is spent, so this also shows that the agent comes back with its certificate.
    agent.process.kill();
    agent.edit("newton", "ocata");
    agent.process.restart();
    eventually_eq("the tag", || tag(&controller.manifest(LIBVIRT_MANIFEST)), "ocata");
}
