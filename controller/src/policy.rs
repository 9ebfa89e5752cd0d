//! The policy file.

use std::path::Path;

use anyhow::{Context as _, anyhow};
use granary_pillar::yaml;
use granary_render::Policy;
use granary_runtime::watch::read_finished;

/// Reads a policy that nobody is writing. [`granary_runtime::pillar::is_unfinished`] tells whether somebody was.
pub fn load(path: &Path) -> anyhow::Result<Policy> {
    let text = read_finished(path, yaml::MAX_BYTES)?;
    let document = yaml::parse(&text).with_context(|| path.display().to_string())?;
    Policy::read(&document).map_err(|faults| {
        let faults: Vec<String> = faults.iter().map(ToString::to_string).collect();
        anyhow!("{}: {}", path.display(), faults.join("; "))
    })
}
