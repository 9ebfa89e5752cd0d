//! The `check` command.

use std::path::PathBuf;

use granary_pillar::{NodeName, yaml};
use granary_runtime::{output::OutputOptions, pillar};

use crate::{
    facts,
    run::host_name,
    source::{grain_of, read_grain},
};

/// The options of `granary-agent check`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// The pillar to read: a file or a reclass inventory. As for `run`, it comes before the grain file
    #[arg(long, env = "GRANARY_PILLAR", value_name = "PATH")]
    pillar: Option<PathBuf>,
    /// The grain file to read
    #[arg(long, env = "GRANARY_GRAIN_FILE", default_value = crate::DEFAULT_GRAIN_FILE, value_name = "FILE")]
    grain_file: PathBuf,
    /// The node to read the pillar for [default: the host name]
    #[arg(long, env = "GRANARY_NODE", value_name = "NAME")]
    node: Option<NodeName>,
    #[command(flatten)]
    output: OutputOptions,
}

/// Prints the grain, read by the same code as in `run`.
pub fn run(options: Options) -> anyhow::Result<()> {
    let grain = match &options.pillar {
        Some(path) => {
            let node = options.node.map_or_else(host_name, Ok)?;
            grain_of(&pillar::load(path, Some(&node), &facts::gather(&node))?, path)?
        }
        None => yaml::parse(&read_grain(&options.grain_file)?)?,
    };
    options.output.print_value(&grain)
}
