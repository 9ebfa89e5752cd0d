//! `granary pillar`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use granary_pillar::{NodeName, Pillar, Value};
use granary_runtime::output::OutputOptions;

use crate::control::facts_of;

/// Print a pillar's parameters, with its classes merged and its references resolved
#[derive(clap::Args)]
#[command(after_help = "Example:\n  granary pillar /srv/salt/reclass --node cmp01 --key kubernetes:pool")]
pub struct Print {
    /// A pillar file or a reclass inventory
    #[arg(env = "GRANARY_PILLAR")]
    path: PathBuf,
    /// The node to resolve it for; an inventory needs one
    #[arg(long, env = "GRANARY_NODE", value_name = "NAME")]
    node: Option<NodeName>,
    /// Print only this parameter, such as kubernetes:pool; faults elsewhere then do not matter
    #[arg(long, env = "GRANARY_KEY", conflicts_with = "list")]
    key: Option<String>,
    /// Print one of the node's lists instead
    #[arg(long, env = "GRANARY_LIST")]
    list: Option<List>,
    #[command(flatten)]
    output: OutputOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum List {
    /// Its classes, in the order of merging
    Classes,
    /// Its applications
    Applications,
}

impl Print {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let pillar = Pillar::load(&self.path, self.node.as_ref(), &facts_of(self.node.as_ref()))?;
        let names = |names: &[String]| Value::List(names.iter().cloned().map(Value::from).collect());
        let value = match (self.list, &self.key) {
            (Some(List::Classes), _) => names(pillar.classes()),
            (Some(List::Applications), _) => names(&pillar.applications()),
            (None, Some(key)) => pillar.get(key)?.with_context(|| format!("{} has no {key}", self.path.display()))?,
            (None, None) => pillar.resolve_all()?,
        };
        self.output.print_value(&value)?;
        Ok(ExitCode::SUCCESS)
    }
}
