//! A store that is lost or damaged.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use granary_tests::{Scratch, change_times, mode, replace_file};

use super::*;

#[test]
fn an_empty_store_deletes_nothing_and_nodes_get_their_objects_back() {
    let cluster = Cluster::start();
    let mut controller = Controller::start_on(&cluster, &PRUNE_AT_ONCE);
    let agent = web01(&controller);
    Agent::with_grain(&controller, "web02", &web_grain("v1")).wait_until_applied();
    eventually_eq("the first writes", || cluster.writes_by("granary").len(), 4);
    let outputs = |controller: &Controller| {
        let objects = [Kind::DEPLOYMENT, Kind::SERVICE].map(|kind| cluster.list(kind));
        (change_times(&controller.manifest_dir()), objects, cluster.writes_by("granary"))
    };
    let before = outputs(&controller);

    controller.process.kill();
    fs::remove_dir_all(controller.state_dir()).unwrap();
    controller.restart();
    await_status(&agent, "CA is not the pinned one");
    throughout(MOMENT * 3, "nothing is touched", || outputs(&controller) == before);

    // web02 never comes back, and web01 needs only a new token.
    replace_file(&agent.state_dir().with_file_name("token"), &controller.token("web01"));
    agent.wait_until_applied();
    throughout(MOMENT, "nothing is touched", || outputs(&controller) == before);

    agent.write("kubernetes: {}");
    eventually("web01's objects are its own again", || !cluster.exists(Kind::DEPLOYMENT, "web-web01"));
    eventually_eq("the files", || controller.manifests(), ["default/web02-Deployment.yml", "services/web02-svc.yml"]);
    assert!(cluster.exists(Kind::DEPLOYMENT, "web-web02"));
}

#[test]
fn a_corrupt_store_stops_the_controller_and_is_left_as_found() {
    let mut controller = Controller::start(&PRUNE_AT_ONCE);
    let agent = web01(&controller);
    controller.process.terminate();
    let (store, files) = (controller.state_dir().join("granary.db"), change_times(&controller.manifest_dir()));
    let sound = fs::read(&store).unwrap();

    let mut wrong_tag = sound.clone();
    let places = sound.windows(6).enumerate().filter(|(_, text)| text == b"web:v1");
    places.for_each(|(at, _)| wrong_tag[at + 5] = b'3');
    let mut lost_page = sound.clone();
    lost_page[4096..8192].fill(0);
    for damaged in [vec![b'x'; sound.len()], sound[..sound.len() / 2].to_vec(), lost_page, wrong_tag, Vec::new()] {
        fs::write(&store, &damaged).unwrap();
        assert_refuses_to_start(&mut controller);
        assert!(fs::read(&store).unwrap() == damaged);
    }
    assert_eq!(change_times(&controller.manifest_dir()), files);

    fs::write(&store, sound).unwrap();
    controller.restart();
    agent.write(&web_grain("v2"));
    await_written(&controller, "v2");

    // After a crash, the latest records are in the log alone.
    controller.process.kill();
    fs::write(store.with_extension("db-wal"), [b'x'; 8192]).unwrap();
    assert_refuses_to_start(&mut controller);
}

#[track_caller]
fn assert_refuses_to_start(controller: &mut Controller) {
    let earlier = controller.process.log().len();
    controller.process.restart();
    assert_eq!(controller.process.wait().code(), Some(1));
    let message = &controller.process.log()[earlier..];
    assert_mentions(message, "granary.db is corrupt");
    assert_mentions(message, "from a backup");
}

#[test]
fn a_store_from_an_old_backup_catches_up_with_the_nodes() {
    let mut controller = Controller::start(&[]);
    let agent = web01(&controller);
    let (store, backups) = (controller.state_dir().join("granary.db"), Scratch::create());
    controller.process.terminate();
    fs::copy(&store, backups.join("old")).unwrap();
    controller.restart();
    agent.write(&web_grain("v2"));
    agent.wait_until_applied();

    controller.process.terminate();
    fs::copy(backups.join("old"), &store).unwrap();
    fs::set_permissions(&store, PermissionsExt::from_mode(0o644)).unwrap();
    controller.restart();
    agent.wait_until_applied();
    assert_eq!(written_tag(&controller), "v2");
    assert_eq!([mode(&store), mode(&store.with_extension("db-wal"))], [0o600; 2]);
}
