//! Tests of the public interface, by feature, and the builders that they share.

mod grains;
mod inventories;
#[cfg(feature = "jinja")]
mod jinja;
#[cfg(feature = "jinja")]
mod jinja_guards;
mod mine;
mod references;
mod round_trip;
mod targets;
mod values;
mod yaml_input;

use proptest::test_runner::{Config, RngSeed};

use crate::{Pillar, PillarError, Value, yaml};

fn tree(text: &str) -> Value {
    yaml::parse(text).unwrap()
}

/// Loads `text` from a file named `pillar.yml`, for node `cmp01.lab`.
fn load(text: &str) -> Result<Pillar, PillarError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pillar.yml");
    std::fs::write(&path, text).unwrap();
    let facts = tree("{os: Debian, ipv4: [10.0.0.1], motd: '${token}'}");
    Pillar::load(&path, Some(&"cmp01.lab".parse().unwrap()), &facts)
}

fn seeded() -> Config {
    Config { cases: 512, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
