//! A node that is restored from a snapshot, so that its files or its clock go back.

use std::fs::{self, File};
use std::process::Command;
use std::time::SystemTime;

use granary_tests::{Run, Scratch, repository};

use super::*;

#[test]
fn a_node_whose_disk_went_back_converges_on_its_current_file() {
    let controller = Controller::start(&[]);
    let mut agent = web01(&controller);
    let proxy = put_behind_proxy(&mut agent, &controller);
    let saved = contents(&agent.state_dir());
    for version in ["v2", "v3"] {
        agent.write(&web_grain(version));
        agent.wait_until_applied();
    }

    // A machine that is switched off closes no connection.
    proxy.freeze();
    agent.process.kill();
    proxy.admit_new();
    fs::remove_dir_all(agent.state_dir()).unwrap();
    saved.iter().for_each(|(file, text)| granary_tests::replace_file(&agent.state_dir().join(file), text));
    agent.write(&web_grain("v1"));
    agent.process.restart();
    agent.wait_until_applied();
    assert_eq!(written_tag(&controller), "v1");

    // Neither its size nor its date gives this edit away.
    let draft = agent.grain_file().with_extension("old");
    fs::write(&draft, web_grain("v0")).unwrap();
    File::open(&draft).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fs::rename(draft, agent.grain_file()).unwrap();
    await_written(&controller, "v0");
}

#[test]
fn a_node_whose_clock_went_back_converges_and_keeps_its_certificate_fresh() {
    let build = Scratch::create();
    let library = build.join("clock_behind.so");
    let source = repository().join("tests/e2e/faults/clock_behind.c");
    Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source).run().success();

    let controller = Controller::start(&["--certificate-ttl", "10s"]);
    let mut agent = web01(&controller);
    agent.process.set_variable("LD_PRELOAD", library);
    agent.process.restart();
    agent.write(&web_grain("v2"));
    await_written(&controller, "v2");
    let log = agent.process.log();
    let years: Vec<_> = log.lines().filter(|line| line.contains("starting")).map(|line| &line[..4]).collect();
    assert!(years[1] < years[0], "the clock did not go back:\n{log}");

    // The second renewal is of a certificate that it got with the wrong clock.
    let renewals = || agent.process.log().matches("renewed the certificate").count();
    let before = renewals();
    eventually("it goes on renewing", || renewals() >= before + 2);
    agent.write(&web_grain("v3"));
    await_written(&controller, "v3");
}
