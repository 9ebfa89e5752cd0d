//! `granary render`, which needs no controller.

use std::fs;
use std::process::Command;

use granary_tests::{Agent, Controller, Run, Scratch, binary, files_under, parse_yaml};

use crate::fixtures::*;

fn render(dir: &Scratch, args: &[&str]) -> Command {
    let mut command = binary("granary");
    command.current_dir(dir.path()).arg("render").args(args);
    command
}

#[test]
fn render_gives_what_the_controller_writes() {
    let controller = Controller::start(&[]);
    Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR).wait_until_applied();
    let served = fs::read_to_string(controller.manifest_dir().join(LIBVIRT_MANIFEST)).unwrap();
    let dir = Scratch::create();
    dir.write("pillar.yml", LIBVIRT_PILLAR);
    let from_pillar = ["--pillar", "pillar.yml", "--node", "cmp01"];

    let printed = render(&dir, &from_pillar).run().success();
    assert_eq!(parse_yaml(&printed), parse_yaml(&served));

    render(&dir, &from_pillar).args(["--manifest-dir", "out"]).run().success();
    assert_eq!(fs::read_to_string(dir.join("out").join(LIBVIRT_MANIFEST)).unwrap(), served);
}

#[test]
fn render_writes_what_is_valid_and_fails_for_the_rest() {
    let dir = Scratch::create();
    dir.write("grains/cmp01", LIBVIRT_GRAIN);
    dir.write("grains/web01", &web_grain("v1"));
    dir.write("grains/web02", &web_grain("v1").replace("8080", "eighty"));

    let output = render(&dir, &["--grains", "grains", "--manifest-dir", "out"]).run().failure();
    assert_mentions(&output, "web02");
    assert_mentions(&output, "port");
    let mut written = files_under(&dir.join("out"));
    written.retain(|path| !path.starts_with('.'));
    assert_eq!(written, ["default/web01-Deployment.yml", LIBVIRT_MANIFEST, "services/web01-svc.yml"]);
}

#[test]
fn an_error_names_its_file_once() {
    let dir = Scratch::create();
    for (text, cause) in [
        ("parameters: {kubernetes: {pool: {service: {local: '${gone}'}}}}", "${gone}"),
        ("parameters: {kubernetes: {control: {service: '${gone}'}}}", "${gone}"),
        ("kubernetes: {pool: {service: []}}", "should be a map"),
        ("kubernetes: {service: [", "line 1"),
    ] {
        dir.write("input/cmp01", text);
        let output = render(&dir, &["--pillar", "input/cmp01", "--node", "cmp01"]).run().failure();
        assert_mentions(&output, cause);
        assert_eq!(output.matches("input/cmp01").count(), 1, "{output}");
    }
}
