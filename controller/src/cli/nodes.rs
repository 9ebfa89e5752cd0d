//! `granary nodes`.

use futures::TryStreamExt;
use granary_proto::{ListNodesRequest, Node, ServiceState};
use granary_runtime::output::{OutputOptions, table};
use serde_json::{Value, json};

use super::connection::{Connection, refusal};

/// List the enrolled nodes and how their services are doing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  granary nodes 'cmp*'")]
pub struct Nodes {
    /// A glob on node names
    #[arg(default_value = "*")]
    target: String,
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    connection: Connection,
}

impl Nodes {
    pub async fn run(self) -> anyhow::Result<()> {
        let parts = self
            .connection
            .admin()
            .await?
            .list_nodes(ListNodesRequest { target: self.target })
            .await
            .map_err(refusal)?;
        let nodes: Vec<Node> = parts.into_inner().map_ok(|part| part.nodes).try_concat().await.map_err(refusal)?;
        let data: Vec<Value> = nodes.iter().map(data).collect();
        self.output.print(&data, || table(["NAME", "STATUS", "SERVICES", "APPLIED", "PROBLEM"], nodes.iter().map(row)))
    }
}

fn data(node: &Node) -> Value {
    let report = node.report.clone().unwrap_or_default();
    let services = report.services.iter().map(|service| {
        let state = service.state().as_str_name().trim_start_matches("SERVICE_STATE_").to_lowercase();
        json!({"key": service.key, "name": service.name, "state": state, "reasons": service.reasons, "warnings": service.warnings})
    });
    json!({
        "name": node.name,
        "connected": node.connected,
        "accepted": node.accepted,
        "paused": node.paused,
        "last_seen": node.last_seen.map(|at| at.to_string()),
        "agent_version": node.agent_version,
        "revision": report.revision,
        "problems": report.problems,
        "warnings": report.warnings,
        "services": Vec::from_iter(services),
    })
}

fn row(node: &Node) -> [String; 5] {
    let report = node.report.clone().unwrap_or_default();
    let applied = report.services.iter().filter(|service| service.state() == ServiceState::Applied).count();
    let mut problems = report
        .problems
        .iter()
        .chain(report.services.iter().flat_map(|service| &service.reasons))
        .chain(&report.warnings);
    [
        node.name.clone(),
        if !node.accepted {
            "Waiting"
        } else if node.connected {
            "Connected"
        } else {
            "Away"
        }
        .to_owned(),
        report.services.len().to_string(),
        applied.to_string(),
        problems.next().and_then(|problem| problem.lines().next()).unwrap_or_default().to_owned(),
    ]
}
