//! The agent notices the grain file changing, however that is done.

use std::fs;
use std::os::unix::fs::symlink;

use granary_tests::{Agent, Controller, Scratch, eventually_eq};

use crate::fixtures::*;

#[test]
fn every_way_of_replacing_the_grain_file_reaches_the_manifest() {
    let controller = Controller::start(&[]);
    let agent = Agent::with_grain(&controller, "web01", &web_grain("first"));
    let arrives = |expected: &str| {
        let written = || tag(&controller.manifest("default/web01-Deployment.yml"));
        eventually_eq("the tag", written, expected);
    };
    let file = agent.grain_file();
    arrives("first");

    fs::write(&file, web_grain("in-place")).unwrap();
    arrives("in-place");

    agent.write(&web_grain("renamed"));
    arrives("renamed");

    let elsewhere = Scratch::create();
    for version in ["linked", "relinked"] {
        let link = file.with_extension("link");
        symlink(elsewhere.write(version, &web_grain(version)), &link).unwrap();
        fs::rename(link, &file).unwrap();
        arrives(version);
    }

    fs::remove_dir_all(file.parent().unwrap()).unwrap();
    agent.write(&web_grain("new-folder"));
    arrives("new-folder");
}
