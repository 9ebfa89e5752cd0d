//! A fleet's grains: about 4 kB each, and no two alike.

use std::fmt::Write;
use std::path::PathBuf;

use fastrand::Rng;
use granary_tests::Scratch;

const SERVICES: [&str; 5] = ["libvirt", "proxy", "cache", "metrics", "gateway"];
pub const FIRST_TAG: &str = "v1";

pub fn name(node: usize) -> String {
    format!("cmp{node:05}")
}

pub fn text(node: usize, tag: &str) -> String {
    let mut random = Rng::with_seed(node as u64);
    let (service, family) = (SERVICES[random.usize(..SERVICES.len())], if random.bool() { "Debian" } else { "RedHat" });
    let (role, rack) = (if random.u8(..4) > 0 { "compute" } else { "storage" }, random.u8(..40));
    let mut text = format!("os_family: {family}\nroles: [{role}, monitored]\nsite:\n  rack: r{rack}\n  unit: {node}\n");
    let mut word = |length: usize| {
        format!("x{}", String::from_iter((0..random.usize(length..length * 2)).map(|_| random.lowercase())))
    };
    for (section, count) in [("hardware", 30), ("packages", 44)] {
        writeln!(text, "{section}:").unwrap();
        (0..count).for_each(|n| writeln!(text, "  {}_{n}: {}", word(5), word(12)).unwrap());
    }
    writeln!(text, "cpu_flags: [{}]", Vec::from_iter((0..50).map(|_| word(4))).join(", ")).unwrap();
    write!(
        text,
        "kubernetes:
  service:
    service: {service}
    ports:
      - {{name: http, port: 80}}
    container:
      main:
        image: registry.example/{service}
        tag: {tag}
        variables:
"
    )
    .unwrap();
    (0..6 + node % 7).for_each(|n| writeln!(text, "          - {{name: SETTING_{n}, value: {}}}", word(14)).unwrap());
    text
}

/// A folder for `--grains`.
pub fn write(dir: &Scratch, count: usize) -> PathBuf {
    (0..count).for_each(|node| drop(dir.write(&format!("grains-{count}/{}", name(node)), &text(node, FIRST_TAG))));
    dir.join(&format!("grains-{count}"))
}
