use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use granary_pillar::yaml;
use tempfile::TempDir;

use super::*;

const PILLAR: &str = "
parameters:
  secret: hunter2
  kubernetes: {pool: {token: hunter2, service: {local: {role: '${linux:system:name}'}}}}
";

struct Host {
    _root: TempDir,
    pillar: PathBuf,
    grain: PathBuf,
    files: Files,
}

fn host(with_pillar: bool) -> Host {
    let root = tempfile::tempdir().unwrap();
    let (pillar, grain) = (root.path().join("pillar.yml"), root.path().join("grains.d/kubernetes"));
    if with_pillar {
        fs::write(&pillar, PILLAR).unwrap();
    } else {
        fs::create_dir(root.path().join("grains.d")).unwrap();
    }
    let files = Files::new("cmp01.lab".parse().unwrap(), &grain, with_pillar.then(|| pillar.clone())).unwrap();
    Host { _root: root, pillar, grain, files }
}

fn sent(reading: &Reading, path: &str) -> Option<String> {
    Some(yaml::parse(reading.snapshot.grain.as_ref()?).unwrap().at(path)?.as_text()?.into())
}

#[test]
fn the_pillar_becomes_a_private_grain_file_that_is_written_once() {
    let mut host = host(true);
    let reading = host.files.read();
    assert_eq!(sent(&reading, "kubernetes:service:role").unwrap(), "cmp01");
    assert!(!fs::read_to_string(&host.grain).unwrap().contains("hunter2"));
    let written = host.grain.metadata().unwrap();
    assert_eq!(written.mode() & 0o777, 0o600);
    assert_eq!(host.grain.parent().unwrap().metadata().unwrap().mode() & 0o777, 0o700);
    assert_eq!(host.files.read(), reading);
    assert_eq!(host.grain.metadata().unwrap().ino(), written.ino());
}

#[test]
fn other_grains_survive_the_pillar_even_with_a_typo() {
    let mut host = host(true);
    host.files.read();
    fs::write(&host.grain, "rack: [r1\n").unwrap();
    assert!(host.files.read().snapshot.problem.contains("fix or delete"));
    assert_eq!(fs::read_to_string(&host.grain).unwrap(), "rack: [r1\n");
    fs::write(&host.grain, "rack: r1\nkubernetes:\n").unwrap();
    let reading = host.files.read();
    assert_eq!(sent(&reading, "rack").unwrap(), "r1");
    assert_eq!(sent(&reading, "kubernetes:service:role").unwrap(), "cmp01");
}

#[test]
fn a_broken_or_unfinished_pillar_leaves_the_grain_alone() {
    let mut host = host(true);
    let good = host.files.read();
    for broken in ["", "a: [", "kubernetes: {}", &PILLAR.replace("linux", "nowhere")] {
        fs::write(&host.pillar, broken).unwrap();
        let reading = host.files.read();
        assert!(reading.snapshot.problem.contains("pillar.yml") && !reading.unfinished, "{reading:?}");
        assert_eq!(reading.snapshot.grain, good.snapshot.grain);
    }
    let mut writer = File::create(&host.pillar).unwrap();
    writer.write_all(b"kubernetes: {pool: {service: {}}}\n").unwrap();
    let reading = host.files.read();
    assert!(reading.unfinished);
    assert_eq!(reading.snapshot.grain, good.snapshot.grain);
}

#[test]
fn an_unusable_grain_file_is_a_problem_and_no_grain() {
    let mut host = host(false);
    assert!(host.files.read().snapshot.problem.contains("does not exist"));
    let escapes = format!("a: &a \"{}\"\nb: [*a, *a, *a]", "\\x01".repeat(100_000));
    for (text, problem) in [("", "empty"), ("kubernetes:\n", "cut off"), ("a: [", "line"), (&escapes, "limit")] {
        fs::write(&host.grain, text).unwrap();
        let snapshot = host.files.read().snapshot;
        assert!(snapshot.grain.is_none() && snapshot.problem.contains(problem), "{}", snapshot.problem);
    }
    fs::write(&host.grain, "rack: r1").unwrap();
    assert_eq!(host.files.read().snapshot.problem, "");
}

#[test]
fn static_grains_reach_the_pillar_which_waits_until_they_are_known() {
    let mut host = host(true);
    let path = host.pillar.with_file_name("grains");
    fs::write(&host.pillar, PILLAR.replace("linux:system:name", "grains:kernel")).unwrap();
    host.files = host.files.with_static_grains(vec![path.clone()]);
    let unknown = host.files.read().snapshot;
    assert!(unknown.facts.is_empty() && unknown.grain.is_none(), "{unknown:?}");

    fs::write(&path, "kernel: Hurd").unwrap();
    let good = host.files.read();
    assert_eq!(sent(&good, "kubernetes:service:role").unwrap(), "Hurd");
    let aliases = format!("a: &a {}\nb: [*a, *a, *a]", "x".repeat(100_000));
    for (text, problem) in [("a: [", "line"), ("- a", "not a list"), (&aliases, "192 KiB")] {
        fs::write(&path, text).unwrap();
        let snapshot = host.files.read().snapshot;
        assert!(snapshot.problem.contains(problem) && snapshot.problem.contains("/grains"), "{}", snapshot.problem);
        assert_eq!((&snapshot.facts, &snapshot.grain), (&good.snapshot.facts, &good.snapshot.grain));
    }
    fs::write(&path, "# none\n").unwrap();
    assert_eq!(sent(&host.files.read(), "kubernetes:service:role").unwrap(), "Linux");
}

#[tokio::test]
async fn an_edit_of_the_pillar_becomes_a_snapshot() {
    let host = host(true);
    let source = Source::start(host.files).unwrap();
    let mut readings = source.readings();
    let (_reread, requests) = mpsc::channel(1);
    tokio::spawn(source.follow(requests));
    fs::write(&host.pillar, PILLAR.replace("role", "service")).unwrap();
    let edited = readings.wait_for(|reading| sent(reading, "kubernetes:service:service").is_some());
    let reading = tokio::time::timeout(Duration::from_secs(10), edited).await.unwrap().unwrap();
    assert_eq!(reading.snapshot.problem, "");
}
