//! `granary state`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use granary_pillar::{
    Map, NodeName,
    jinja::{Scope, Templates},
};
use granary_runtime::output::{Format, OutputOptions, note};

use super::{FileRoots, briefly};
use crate::{
    api::Api,
    control::facts_of,
    state::{self, Sources},
};

/// Run Salt's kubernetes states
#[derive(clap::Subcommand)]
pub enum Command {
    Apply(Apply),
}

/// Bring a cluster to the states of an SLS file
///
/// The whole file is checked before anything is changed. Without --file-root, `salt://` is the file's own folder.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  granary state apply shop.sls --kubeconfig admin.conf --file-root /srv/salt --test")]
pub struct Apply {
    /// The SLS file: Jinja, then YAML
    #[arg(value_name = "FILE.sls")]
    file: PathBuf,
    /// The cluster to change
    #[arg(long, env = "GRANARY_KUBECONFIG", value_name = "FILE")]
    kubeconfig: PathBuf,
    #[command(flatten)]
    templates: FileRoots,
    /// A pillar file or a reclass inventory, for the templates
    #[arg(long, env = "GRANARY_PILLAR", value_name = "PATH")]
    pillar: Option<PathBuf>,
    /// The node whose pillar it is
    #[arg(long, env = "GRANARY_NODE", requires = "pillar", value_name = "NAME")]
    node: Option<NodeName>,
    /// Change nothing, and ask the API server what would change
    #[arg(long, env = "GRANARY_TEST")]
    test: bool,
    #[command(flatten)]
    output: OutputOptions,
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let Self::Apply(apply) = self;
        briefly(apply.run())
    }
}

impl Apply {
    async fn run(self) -> anyhow::Result<ExitCode> {
        let mut states = state::load(&self.file, &self.sources()?)?;
        for state in &states {
            state.warnings.iter().for_each(|warning| note(&format!("warning: {state}: {warning}")));
        }
        let report = match state::refusal(&states) {
            Some(refusal) => refusal,
            None => {
                let api = Api::connect(Some(&self.kubeconfig)).await?.context("there is no cluster to connect to")?;
                state::apply(&api, &mut states, self.test).await?
            }
        };
        let faults: Vec<_> = states.iter().filter_map(|state| Some((state, state.fault.as_ref()?))).collect();
        faults.iter().for_each(|(state, fault)| note(&format!("error: {state}: {fault}")));
        if !faults.is_empty() {
            note("Nothing was changed.");
        }
        let needs_report = faults.is_empty() || self.output.format != Format::Table;
        let printed = if needs_report { self.output.print(&report, || report.text()) } else { Ok(()) };
        // A reader that leaves early must not turn a failure into success.
        if report.has_failures() { Ok(ExitCode::FAILURE) } else { printed.map(|()| ExitCode::SUCCESS) }
    }

    fn sources(&self) -> anyhow::Result<Sources> {
        let grains = facts_of(self.node.as_ref());
        let pillar = match &self.pillar {
            Some(path) => granary_runtime::pillar::load(path, self.node.as_ref(), &grains)?.resolve_all()?,
            None => Map::new().into(),
        };
        let mut roots = self.templates.roots.clone();
        if roots.is_empty() {
            roots.extend(Path::new(".").join(&self.file).parent().map(Path::to_owned));
        }
        Ok(Sources {
            templates: Templates::new(roots.clone()),
            roots,
            scope: Scope { pillar, grains, ..Scope::default() },
        })
    }
}
