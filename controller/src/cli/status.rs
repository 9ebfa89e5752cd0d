//! `granary status`.

use std::collections::{BTreeMap, HashMap};

use granary_proto::GetStatusRequest;
use granary_runtime::{
    output::OutputOptions,
    report::{self, Service},
};
use serde_json::json;

use super::connection::{Connection, refusal};

/// Show how the fleet, the policy and the control pillar are doing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  granary status")]
pub struct Status {
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    connection: Connection,
}

impl Status {
    pub async fn run(self) -> anyhow::Result<()> {
        let status =
            self.connection.admin().await?.get_status(GetStatusRequest {}).await.map_err(refusal)?.into_inner();
        let control = status.control.unwrap_or_default();
        let services = Vec::from_iter(control.services.iter().map(Service::from));
        let data = json!({
            "nodes": BTreeMap::from_iter(&status.nodes),
            "services": BTreeMap::from_iter(&status.services),
            "held_removals": status.held_removals,
            "paused_nodes": status.paused_nodes,
            "control": {"problems": control.problems, "warnings": control.warnings, "services": services},
        });
        self.output.print(&data, || {
            let summary = super::nodes::fields(&[
                ("Nodes", in_words(&status.nodes)),
                ("Services", in_words(&status.services)),
                ("Held removals", status.held_removals.to_string()),
                ("Paused nodes", status.paused_nodes.to_string()),
            ]);
            summary + &report::to_text(&control.problems, &control.warnings, &services)
        })
    }
}

fn in_words(counts: &HashMap<String, u32>) -> String {
    let present = BTreeMap::from_iter(counts.iter().filter(|(_, count)| **count > 0));
    let words = Vec::from_iter(present.iter().map(|(state, count)| format!("{count} {state}")));
    if words.is_empty() { "none".into() } else { words.join(", ") }
}
