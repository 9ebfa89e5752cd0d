//! `granary mine`.

use futures::TryStreamExt;
use granary_proto::GetRequest;
use granary_runtime::output::{Format, OutputOptions};
use serde_json::{Map, Value};

use super::connection::{Connection, refusal};

/// Read what nodes have published
#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a function's value for each node that a target matches
    #[command(after_help = "Example:\n  granary mine get 'cmp*' grains.items")]
    Get {
        /// A glob on node names
        target: String,
        /// grains.items
        function: String,
        #[command(flatten)]
        output: OutputOptions,
        #[command(flatten)]
        connection: Connection,
    },
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self::Get { target, function, mut output, connection } = self;
        let parts = connection.mine().await?.get(GetRequest { target, function, json: true }).await.map_err(refusal)?;
        let encoded = parts.into_inner().map_ok(|part| part.encoded).try_concat().await.map_err(refusal)?;
        let nodes = encoded.into_iter().map(|value| Ok((value.node, serde_json::from_str(&value.json)?)));
        let nodes: Map<String, Value> = nodes.collect::<anyhow::Result<_>>()?;
        if output.format == Format::Table {
            output.format = Format::Yaml;
        }
        output.print(&nodes, String::new)
    }
}
