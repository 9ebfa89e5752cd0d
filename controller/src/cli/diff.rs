//! `granary diff`.

/// Show what is pending or held, or what a candidate file would change
#[derive(clap::Args)]
#[command(after_help = "Example:\n  granary diff --policy new-policy.yml")]
pub struct Diff {}

impl Diff {
    pub fn run(self) -> anyhow::Result<std::process::ExitCode> {
        anyhow::bail!("not available yet")
    }
}
