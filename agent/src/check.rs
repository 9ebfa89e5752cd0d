//! The `check` command.

use std::path::PathBuf;

use granary_pillar::{NodeName, yaml};
use granary_runtime::{output::OutputOptions, pillar};

use crate::{
    facts,
    run::host_name,
    source::{StaticGrains, grain_of, read_grain},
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
    /// Files of further grains that the pillar may refer to
    #[arg(long, env = "GRANARY_STATIC_GRAINS", value_delimiter = ',', value_name = "PATH")]
    static_grains: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputOptions,
}

/// Prints the grain, read by the same code as in `run`.
pub fn run(options: Options) -> anyhow::Result<()> {
    let grain = match &options.pillar {
        Some(path) => {
            let node = options.node.map_or_else(host_name, Ok)?;
            let (facts, fault) = StaticGrains::new(options.static_grains).read_over(&facts::gather(&node));
            fault.map_or(Ok(()), Err)?;
            grain_of(&pillar::load(path, Some(&node), &facts.unwrap_or_default())?, path)?
        }
        None => yaml::parse(&read_grain(&options.grain_file)?)?,
    };
    options.output.print_value(&grain)
}
