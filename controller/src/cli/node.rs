//! `granary node`.

use anyhow::ensure;
use granary_proto::{AcceptNodesRequest, ForgetNodesRequest, GetNodeRequest, GetNodeResponse};
use granary_runtime::{
    output::{OutputOptions, note, table},
    report,
};
use serde_json::json;

use super::{
    connection::{Connection, refusal},
    nodes::{View, fields, time},
    print_done,
};

/// Show, accept or forget nodes
#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a node's services, objects, files and faults in full
    #[command(after_help = "Example:\n  granary node show cmp01")]
    Show {
        /// Its exact name
        name: String,
        #[command(flatten)]
        output: OutputOptions,
        #[command(flatten)]
        connection: Connection,
    },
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
            Self::Show { name, output, connection } => show(
                connection.admin().await?.get_node(GetNodeRequest { name }).await.map_err(refusal)?.into_inner(),
                output,
            ),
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

fn show(response: GetNodeResponse, output: OutputOptions) -> anyhow::Result<()> {
    let node = View::from(response.node.unwrap_or_default());
    let (enrolled_at, certified_until) = (time(response.enrolled_at), time(response.certified_until));
    let objects = Vec::from_iter(response.objects.into_iter().map(|placed| {
        let object = placed.object.unwrap_or_default();
        [placed.key, object.kind, object.namespace, object.name, placed.state, placed.file]
    }));
    let mut data = serde_json::to_value(&node)?;
    (data["enrolled_at"], data["certified_until"]) = (json!(enrolled_at), json!(certified_until));
    data["objects"] = objects.iter().map(|[key, kind, namespace, name, state, file]| {
        json!({"key": key, "kind": kind, "namespace": namespace, "name": name, "state": state, "file": file})
    }).collect();
    output.print(&data, || {
        let when = |at: Option<jiff::Timestamp>| at.map_or("never".into(), |at| at.to_string());
        let mut text = fields(&[
            ("Name", node.name.clone()),
            ("Status", node.status()),
            ("Last seen", when(node.last_seen)),
            ("Agent", node.agent_version.clone()),
            ("Revision", node.revision.to_string()),
            ("Enrolled", when(enrolled_at)),
            ("Certificate", format!("until {}", when(certified_until))),
        ]);
        if !objects.is_empty() {
            text += &format!("\n{}", table(["SERVICE", "KIND", "NAMESPACE", "NAME", "STATE", "FILE"], objects));
        }
        text + &report::to_text(&node.problems, &node.warnings, &node.services)
    })
}
