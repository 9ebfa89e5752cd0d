//! A manifest folder that cannot be written. A file stands in its place, since modes do not stop root.

use std::fs;

use granary_tests::Scratch;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::*;

/// Puts a file in the manifest folder's place, in one step, since the controller would make it again.
fn block(controller: &Controller) -> Scratch {
    let aside = Scratch::create();
    renameat_with(CWD, aside.write("file", ""), CWD, controller.manifest_dir(), RenameFlags::EXCHANGE).unwrap();
    aside
}

#[test]
fn an_unwritable_manifest_folder_does_not_stop_the_cluster_and_recovers() {
    let cluster = Cluster::start();
    let mut controller = Controller::start_on(&cluster, &PRUNE_AT_ONCE);
    let agent = web01(&controller);
    let leaver = Agent::with_grain(&controller, "web02", &web_grain("v1"));
    leaver.wait_until_applied();

    let aside = block(&controller);
    agent.write(&web_grain("v2"));
    leaver.write("kubernetes: {}");
    await_live(&cluster, "v2");
    eventually("a withdrawn service goes", || !cluster.exists(Kind::DEPLOYMENT, "web-web02"));
    await_status(&agent, &format!("cannot write {}", controller.manifest_dir().join(WEB_MANIFEST).display()));

    controller.restart();
    agent.write(&web_grain("v3"));
    await_live(&cluster, "v3");

    renameat_with(CWD, aside.join("file"), CWD, controller.manifest_dir(), RenameFlags::EXCHANGE).unwrap();
    agent.wait_until_applied();
    assert_eq!(written_tag(&controller), "v3");
    eventually_eq("the files", || controller.manifests(), [WEB_MANIFEST, "services/web01-svc.yml"]);

    // The folder is guarded again, too.
    fs::remove_file(controller.manifest_dir().join(WEB_MANIFEST)).unwrap();
    await_written(&controller, "v3");
}

#[test]
fn a_renamed_service_replaces_its_predecessor_while_the_folder_is_unwritable() {
    let cluster = Cluster::start();
    let controller = Controller::start_on(&cluster, &[]);
    let agent = web01(&controller);

    let _aside = block(&controller);
    agent.edit("service: web", "service: shop");
    eventually("the successor exists", || cluster.exists(Kind::DEPLOYMENT, "shop-web01"));
    eventually("the predecessor is gone", || !cluster.exists(Kind::DEPLOYMENT, "web-web01"));
}

#[test]
fn a_file_that_a_crash_left_under_its_temporary_name_is_removed() {
    let mut controller = Controller::start(&[]);
    let _agent = web01(&controller);
    controller.process.kill();
    let folder = controller.manifest_dir().join("default");
    let foreign = "5f0c3a52-6d0e-4c57-9b53-0a8f4c1d7e21";
    fs::write(folder.join(foreign), "not Granary's").unwrap();
    for copy in ["0b9d6c1e-2f43-4a8b-8c7d-3e5f1a2b4c6d", "copy"] {
        fs::copy(folder.join("web01-Deployment.yml"), folder.join(copy)).unwrap();
    }

    controller.restart();
    eventually_eq("the files", || granary_tests::files_under(&folder), [foreign, "copy", "web01-Deployment.yml"]);
}
