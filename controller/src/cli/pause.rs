//! `granary pause` and `granary resume`.

use granary_proto::SetPausedRequest;

use super::{
    connection::{Connection, refusal},
    print_done,
};

#[derive(clap::Args)]
pub struct Scope {
    /// A glob on node names; without one, all nodes and the control pillar
    target: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Scope {
    pub async fn set_paused(self, paused: bool) -> anyhow::Result<()> {
        let request = SetPausedRequest { target: self.target.clone(), paused };
        let nodes = self.connection.admin().await?.set_paused(request).await.map_err(refusal)?.into_inner().nodes;
        let scope = if self.target.is_some() { nodes } else { vec!["all writing".to_owned()] };
        print_done(&scope, if paused { "paused" } else { "resumed" })
    }
}
