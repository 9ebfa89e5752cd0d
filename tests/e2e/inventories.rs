//! reclass inventories, and the commands that read pillars offline.

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use granary_tests::{Controller, Process, Run, Scratch, binary, eventually_eq, throughout};
use serde_json::json;

use crate::fixtures::*;

const WEB: &str = "\
applications: [kubernetes]
parameters:
  _param: {tag: 1.10}
  kubernetes:
    pool:
      master: {host: '${_param:master}'}
      service:
        local:
          service: web
          container:
            web: {image: registry.example/web, tag: '${_param:tag}'}
";

fn inventory(master: &str) -> Scratch {
    let folder = Scratch::create();
    folder.write("classes/service/web/init.yml", WEB);
    folder.write("classes/site.yml", &format!("parameters: {{_param: {{master: '{master}'}}}}"));
    folder.write("nodes/rack1/web01.yml", "classes: [service.web, site]\nparameters: {unused: '${undefined}'}");
    folder
}

#[test]
fn an_agent_follows_its_classes_to_the_controller_that_they_name() {
    let controller = Controller::start(&[]);
    let (folder, host) = (inventory(&controller.address().to_string()), Scratch::create());
    let mut run = binary("granary-agent");
    run.args(["run", "--node", "web01", "--token", &controller.token("web01")]).arg("--pillar").arg(folder.path());
    run.arg("--state-dir").arg(host.join("state")).arg("--grain-file").arg(host.join("grain"));
    let _agent = Process::start(run, host.join("agent.log"));
    let written = || tag(&controller.manifest("default/web01-Deployment.yml"));
    eventually_eq("the tag", written, "1.10");

    // A class that does not exist yet, in a folder that does not either.
    folder.write("nodes/rack1/web01.yml", "classes: [service.web, site, release.next]");
    let release = folder.write("classes/release/next.yml", "parameters: {_param: {tag: 1.20}}");
    eventually_eq("the tag", written, "1.20");

    let mut file = File::create(release).unwrap();
    file.write_all(b"parameters:\n  _param:\n    tag: 1.3").unwrap();
    folder.write("classes/service/web/init.yml", WEB);
    throughout(Duration::from_millis(600), "a half-written class is not read", || written() == "1.20");
    file.write_all(b"0\n").unwrap();
    drop(file);
    eventually_eq("the tag", written, "1.30");
}

#[test]
fn granary_pillar_prints_parameters_and_lists() {
    let folder = inventory("127.0.0.1");
    let pillar = |args: &[&str]| binary("granary").arg("pillar").arg(folder.path()).args(args).run();
    assert_mentions(&pillar(&[]).failure(), "--node; it has web01");
    assert_mentions(&pillar(&["--node", "web01"]).failure(), "unused -> ${undefined}");
    assert_mentions(&pillar(&["--node", "web01", "--key", "_param", "-o", "yaml"]).success(), "tag: 1.10\n");
    assert_eq!(pillar(&["--node", "web01", "--list", "classes", "-o", "json"]).json(), json!(["service.web", "site"]));

    folder.write("nodes/web02.yaml", "classes: [service.web, site]");
    let parameters = pillar(&["--node", "web02", "-o", "json"]).json();
    assert_eq!(parameters["kubernetes"]["pool"]["master"], json!({"host": "127.0.0.1"}));
}

#[test]
fn check_prints_the_grain_or_the_fault_and_writes_nothing() {
    let folder = inventory("127.0.0.1");
    let file = folder.join("grain");
    let check = || {
        let mut check = binary("granary-agent");
        check.args(["check", "--node", "web01", "--grain-file"]).arg(&file);
        check
    };
    let grain = check().arg("--pillar").arg(folder.path()).run().success();
    assert_mentions(&grain, "tag: 1.10\n");
    assert_mentions(&check().run().failure(), "does not exist");

    fs::write(&file, format!("\u{feff}---\n# saved on Windows\n{}", grain.trim_end()).replace('\n', "\r\n")).unwrap();
    assert_eq!(check().run().success(), grain);
    for (content, cause) in [
        (&b"kubernetes:\n\tservice: {}"[..], "line 2: YAML does not allow a tab"),
        (b"kubernetes: {}\nkubernetes: {}", "line 2: duplicate key"),
        (b"kubernetes: {}\nroom: caf\xe9", "line 2: not UTF-8"),
    ] {
        fs::write(&file, content).unwrap();
        assert_mentions(&check().run().failure(), cause);
    }
}
