//! Secrets stay where they are.

use std::fs;

use granary_tests::{Agent, Controller, files_under, mode};

use crate::fixtures::*;

#[test]
fn grains_manifests_and_the_admin_socket_are_closed_to_other_users() {
    let controller = Controller::start(&[]);
    let agent = Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR);
    agent.wait_until_applied();

    assert_eq!(mode(&agent.grain_file()), 0o600);
    assert_eq!(mode(agent.grain_file().parent().unwrap()), 0o700);
    assert_eq!(mode(&controller.state_dir().join("admin.sock")), 0o600);
    assert_eq!(mode(&controller.manifest_dir().join(LIBVIRT_MANIFEST)) & 0o007, 0);
}

#[test]
fn only_the_named_keys_leave_the_pillar() {
    const SECRET: &str = "secret-of-the";
    assert_mentions(LIBVIRT_PILLAR, SECRET);
    let controller = Controller::start(&[]);
    let agent = Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR);
    agent.wait_until_applied();

    let mine = controller.mine("cmp01");
    let published: Vec<_> = mine["cmp01"]["kubernetes"].as_object().unwrap().keys().collect();
    assert_eq!(published, ["service"]);

    let mut files = vec![agent.grain_file()];
    for folder in [agent.state_dir(), controller.state_dir(), controller.manifest_dir()] {
        files.extend(files_under(&folder).iter().map(|file| folder.join(file)));
    }
    for file in files.iter().filter(|file| file.is_file()) {
        let leaks = String::from_utf8_lossy(&fs::read(file).unwrap()).contains(SECRET);
        assert!(!leaks, "{} holds a secret", file.display());
    }
    for text in [mine.to_string(), agent.process.log(), controller.process.log()] {
        assert!(!text.contains(SECRET), "a secret is in:\n{text}");
    }
}
