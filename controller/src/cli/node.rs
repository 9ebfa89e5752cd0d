//! `granary node`.

use anyhow::ensure;
use granary_proto::{AcceptNodesRequest, ForgetNodesRequest};
use granary_runtime::output::note;

use super::{
    connection::{Connection, refusal},
    print_done,
};

/// Accept or forget nodes
#[derive(clap::Subcommand)]
pub enum Command {
    /// Accept nodes that joined with a glob token
    #[command(after_help = "Example:\n  granary node accept 'cmp*'")]
    Accept {
        /// A glob on node names
        target: String,
        #[command(flatten)]
        connection: Connection,
    },
    /// Revoke nodes at once, and remove their objects and files
    #[command(after_help = "Example:\n  granary node forget cmp01")]
    Forget {
        /// Their exact names
        #[arg(required = true, value_name = "NAME")]
        nodes: Vec<String>,
        #[command(flatten)]
        connection: Connection,
    },
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Accept { target, connection } => {
                let response = connection.admin().await?.accept_nodes(AcceptNodesRequest { target }).await;
                let response = response.map_err(refusal)?.into_inner();
                print_done(&response.nodes, "accepted")?;
                ensure!(response.refusals.is_empty(), "{}", response.refusals.join("\n"));
                if response.nodes.is_empty() {
                    note("None of these nodes is waiting.");
                }
                Ok(())
            }
            Self::Forget { nodes, connection } => {
                let request = ForgetNodesRequest { nodes: nodes.clone() };
                connection.admin().await?.forget_nodes(request).await.map_err(refusal)?;
                print_done(&nodes, "forgotten")
            }
        }
    }
}
