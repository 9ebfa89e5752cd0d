//! Every key of the definition language, and any text in it, as a real API server sees them.

use std::fs;
use std::time::Duration;

use granary_tests::{Agent, Cluster, Controller, Kind, Run, Scratch, binary, eventually, eventually_eq, throughout};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::fixtures::*;

// The renderer's own tests hold snapshots of these, and check that they leave out no key.
const DEFINITIONS: &str = include_str!("../../render/src/tests/fixtures/definitions.yml");
const CONTROL: &str = include_str!("../../render/src/tests/fixtures/control.yml");
const GRANTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../render/src/tests/fixtures/grants.yml");

fn indented(text: &str, depth: usize) -> String {
    text.lines().map(|line| format!("{:depth$}{line}\n", "")).collect()
}

/// Gives what `granary render` makes of a pillar to the API server, and counts the objects that it accepts.
fn strictly_accepted(cluster: &Cluster, pillar: &str, args: &[&str]) -> usize {
    let dir = Scratch::create();
    let mut render = binary("granary");
    render.args(["render", "--pillar"]).arg(dir.write("pillar.yml", pillar)).args(args);
    let manifests = dir.write("manifests.yml", &render.run().success());
    let apply = ["apply", "--server-side", "--dry-run=server", "--validate=strict", "-f", manifests.to_str().unwrap()];
    cluster.kubectl(&apply).success().lines().count()
}

/// A field that the API server respells or drops would look like drift, and be written again and again.
fn assert_written_once(cluster: &Cluster, controller: &mut Controller, objects: usize) {
    let statuses = || Vec::from_iter(cluster.writes_by("granary").iter().map(|write| write.status / 100));
    eventually_eq("one successful write for each object", statuses, vec![2; objects]);

    controller.restart();
    // Putting this back shows that the new process has got as far as comparing.
    cluster.delete(Kind::DEPLOYMENT, "plain-one");
    eventually("the deleted object is back", || cluster.exists(Kind::DEPLOYMENT, "plain-one"));
    throughout(Duration::from_secs(2), "nothing else is written", || {
        let mut writes = cluster.writes_by("granary").split_off(objects);
        writes.retain(|write| write.name != "plain-one");
        if writes.is_empty() { Ok(()) } else { Err(format!("{writes:?}")) }
    });
}

#[test]
fn every_key_in_the_control_pillar_is_accepted_and_written_once() {
    let cluster = Cluster::start();
    cluster.add_node("hv07", &json!({}));
    cluster.kubectl(&["create", "namespace", "shop"]).success();
    let pillar = format!("kubernetes:\n{}{}", indented(CONTROL, 2), indented(DEFINITIONS, 6));
    let files = strictly_accepted(&cluster, &pillar, &[]);
    assert_eq!(files, 19);

    let dir = Scratch::create();
    let path = dir.write("control.yml", &pillar);
    let mut controller = Controller::start_on(&cluster, &["--pillar", path.to_str().unwrap()]);
    // One definition is only a file. A namespace, two Secrets and a Node's labels have none.
    assert_written_once(&cluster, &mut controller, files - 1 + 4);
    eventually_eq("the files", || controller.manifests().len(), files);
}

#[test]
fn every_key_on_a_node_is_accepted_and_written_once() {
    let cluster = Cluster::start();
    cluster.kubectl(&["create", "namespace", "shop"]).success();
    let pillar = format!("kubernetes:\n  pool:\n    service:\n{}", indented(DEFINITIONS, 6));
    let files = strictly_accepted(&cluster, &pillar, &["--node", "hv07.example.org", "--policy", GRANTS]);
    assert_eq!(files, 10);

    let mut controller = Controller::start_on(&cluster, &["--policy", GRANTS]);
    let agent = Agent::with_pillar(&controller, "hv07.example.org", &pillar);
    agent.wait_until_applied();
    assert_written_once(&cluster, &mut controller, files - 1);
    eventually_eq("the files", || controller.manifests().len(), files);
}

/// Text, and how a pillar spells it.
type Sample = (String, String);

/// Any characters, with YAML's own syntax, numbers and words made likely.
fn any_sample() -> impl Strategy<Value = Sample> {
    let escape = |c: char| if c.is_alphanumeric() { c.to_string() } else { format!("\\U{:08X}", u32::from(c)) };
    let quoted = prop_oneof![
        vec(any::<char>(), 0..12).prop_map(String::from_iter),
        r#"[-ab :#,\[\]{}&*!|>'"%@`?<=~$\\\n\r\t]{0,6}"#,
        r"[a \x00-\x1f\x7f-\xa0\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}]{1,3}",
        "[-+.]?[0-9_.:xobeE+-]{1,6}",
        r"(?i)yes|no|on|off|true|null|y|n|~|<<|=|---|\.\.\.|[-+]?\.(inf|nan)|2001-1?2-14([T ]1?1:59:43Z?)?",
        "([a-z]{1,9}[ \n]{1,2}){20,30}",
    ];
    let bare = "[-+]?[0-9][0-9_.:xobe]{0,4}[0-9]|yes|No|ON|off|True|y|2001-12-14";
    prop_oneof![
        6 => quoted.prop_map(move |text| (text.clone(), format!("\"{}\"", String::from_iter(text.chars().map(escape))))),
        1 => bare.prop_map(|text| (text.clone(), text)),
    ]
}

/// A pillar with each sample as an argument, a variable and an annotation.
fn pillar_of(samples: &[Sample]) -> String {
    let each = |line: fn(usize, &str) -> String| {
        String::from_iter(samples.iter().enumerate().map(|(n, (_, spelling))| line(n, spelling)))
    };
    let definition = format!(
        "service: text\nannotations:\n{}container:\n  main:\n    image: text\n    tag: first\n    args:\n{}    variables:\n{}",
        each(|n, text| format!("  text-{n}: {text}\n")),
        each(|_, text| format!("    - {text}\n")),
        each(|n, text| format!("    - name: V{n}\n      value: {text}\n")),
    );
    format!("kubernetes:\n  pool:\n    service:\n      local:\n{}", indented(&definition, 8))
}

#[track_caller]
fn assert_holds(workload: &Value, samples: &[Sample]) {
    let container = &pod(workload)["containers"][0];
    let mut changed = Vec::new();
    for (n, (text, _)) in samples.iter().enumerate() {
        let mut found = vec![workload["metadata"]["annotations"][format!("text-{n}")].as_str()];
        // These two lose an extra pair of quotes on purpose.
        if !['"', '\''].iter().any(|quote| text.starts_with(*quote) && text.ends_with(*quote)) {
            found.extend([container["args"][n].as_str(), container["env"][n]["value"].as_str().or(Some(""))]);
        }
        changed.extend(found.into_iter().filter(|found| *found != Some(text)).map(|found| (text, found)));
    }
    assert!(changed.is_empty(), "written and read: {changed:?}");
}

#[test]
fn any_text_survives_from_a_pillar_to_kubectl_and_the_api_server() {
    let samples = vec(any_sample(), 1000).new_tree(&mut TestRunner::deterministic()).unwrap().current();
    let cluster = Cluster::start();
    let dir = Scratch::create();
    let policy = dir.write("policy.yml", "grants: [{nodes: hv07, annotations: 'text-*'}]");
    let controller = Controller::start_on(&cluster, &["--policy", policy.to_str().unwrap()]);
    let agent = Agent::with_pillar(&controller, "hv07", &pillar_of(&samples));
    agent.wait_until_applied();

    let file = controller.manifest_dir().join("default/hv07-Deployment.yml");
    eventually("the file is written", || fs::exists(&file).unwrap());
    let read = ["create", "--dry-run=client", "--validate=false", "-o", "json", "-f", file.to_str().unwrap()];
    assert_holds(&cluster.kubectl(&read).json(), &samples);
    assert_holds(&cluster.get(Kind::DEPLOYMENT, "text-hv07"), &samples);

    // The API server reads a new object as JSON, but a change as YAML.
    agent.edit("tag: first", "tag: second");
    agent.wait_until_applied();
    let changed = cluster.get(Kind::DEPLOYMENT, "text-hv07");
    assert_eq!(tag(&changed), "second");
    assert_holds(&changed, &samples);
}
