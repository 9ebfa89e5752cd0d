//! `granary status`.

/// Show how the fleet, the policy and the control pillar are doing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  granary status")]
pub struct Status {}

impl Status {
    pub async fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("not available yet")
    }
}
