//! `examples/demo`, and with it the example pillars.

use std::fs;
use std::process::Command;

use granary_tests::{Run, Scratch, binary_dir, repository};

use crate::fixtures::*;

/// Runs the demo, checks what both modes have in common, and returns its output.
fn demo(args: &[&str]) -> String {
    let temp = Scratch::create();
    let mut demo = Command::new(repository().join("examples/demo"));
    demo.args(args).env("GRANARY_BIN_DIR", binary_dir()).env("TMPDIR", temp.path());
    let output = demo.run().success();

    for manifest in [LIBVIRT_MANIFEST, "default/cmp02-Deployment.yml", "services/gtw01-svc.yml"] {
        assert_mentions(&output, manifest);
    }
    assert_mentions(&output, "libvirt-compute:newton");
    assert!(milliseconds(&output, "Edit to file: ") > Some(0.0), "{output}");
    assert_eq!(fs::read_dir(temp.path()).unwrap().count(), 0, "the demo left files behind");
    output
}

fn milliseconds(output: &str, label: &str) -> Option<f64> {
    output.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix(" ms")?.parse().ok())
}

#[test]
fn the_demo_runs_without_a_cluster() {
    assert_eq!(milliseconds(&demo(&[]), "Edit to API: "), None);
}

#[test]
fn the_demo_runs_with_a_local_api_server() {
    let output = demo(&["--kube"]);
    assert!(milliseconds(&output, "Edit to API: ") > Some(0.0), "{output}");
    assert_mentions(&output, "deployment.apps/libvirt-cmp01");
    assert_mentions(&output, "service/proxy-gtw01");
}
