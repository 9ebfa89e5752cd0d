//! The policy file.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow};
use granary_pillar::yaml;
use granary_render::Policy;
use granary_runtime::watch::read_finished;
use tracing::{error, info};

use crate::{fleet::SharedFleet, reload::Reloaded};

/// Reads a policy that nobody is writing. [`granary_runtime::pillar::is_unfinished`] tells whether somebody was.
pub fn load(path: &Path) -> anyhow::Result<Policy> {
    Ok(load_with_text(path)?.0)
}

pub fn load_with_text(path: &Path) -> anyhow::Result<(Policy, String)> {
    let text = read_finished(path, yaml::MAX_BYTES)?;
    Ok((parse(&text).with_context(|| path.display().to_string())?, text))
}

pub fn parse(text: &str) -> anyhow::Result<Policy> {
    Policy::read(&yaml::parse(text)?)
        .map_err(|faults| anyhow!(Vec::from_iter(faults.iter().map(ToString::to_string)).join("; ")))
}

pub fn source(path: PathBuf) -> anyhow::Result<Reloaded<Policy>> {
    Reloaded::new(vec![path.clone()], move || load(&path))
}

/// Keeps the fleet's policy equal to the last good file.
pub async fn follow(mut source: Reloaded<Policy>, fleet: SharedFleet) {
    loop {
        let loaded = source.next().await;
        match &loaded {
            Ok(_) => info!("read the policy"),
            Err(fault) => error!("the last good policy stays: {fault}"),
        }
        fleet.lock().set_policy(loaded);
    }
}
