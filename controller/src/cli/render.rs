//! `granary render`: manifests without a controller.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context as _, bail};
use granary_pillar::{Map, NodeName, Pillar, Value, grain, yaml};
use granary_render::{Context, Manifest, Node, Rendering};
use granary_runtime::output::{note, print};
use rayon::prelude::*;

use super::RenderOptions;
use crate::{control, ledger::Claim, sink::Folder};

/// Render manifests from a pillar or from grain files, without a controller
#[derive(clap::Args)]
#[command(after_help = "Example:\n  granary render --pillar cmp01.yml --node cmp01")]
#[group(skip)]
#[command(group = clap::ArgGroup::new("input").args(["pillar", "grains"]).multiple(true).required(true))]
pub struct Render {
    /// A pillar file or a reclass inventory
    #[arg(long, env = "GRANARY_PILLAR", value_name = "PATH")]
    pillar: Option<PathBuf>,
    /// The node whose pillar it is; its pool services are rendered too
    #[arg(long, env = "GRANARY_NODE", requires = "pillar", value_name = "NAME")]
    node: Option<NodeName>,
    /// A folder with one grain file for each node, named after the node
    #[arg(long, env = "GRANARY_GRAINS", value_name = "DIR")]
    grains: Option<PathBuf>,
    /// Write the manifests here instead of printing them
    #[arg(long, env = "GRANARY_MANIFEST_DIR", value_name = "DIR")]
    manifest_dir: Option<PathBuf>,
    #[command(flatten)]
    render: RenderOptions,
}

/// An input file, and what came of it.
type Rendered = (PathBuf, anyhow::Result<Rendering>);

impl Render {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let context = Context { instance: &self.render.instance };
        self.render.policy.as_deref().map(crate::policy::load).transpose()?;
        let mut inputs = Vec::new();
        if let Some(path) = &self.pillar {
            inputs.extend(
                render_pillar(&context, path, self.node.as_ref())?
                    .into_iter()
                    .map(|rendering| (path.clone(), rendering)),
            );
        }
        if let Some(folder) = &self.grains {
            inputs.extend(render_grains(&context, folder)?);
        }
        let (manifests, mut faults) = sift(&inputs);
        match self.manifest_dir {
            Some(root) => {
                let folder = Folder::new(root, self.render.instance);
                let failures =
                    manifests.par_iter().filter_map(|manifest| folder.write(manifest.path.as_ref()?, manifest).err());
                faults.par_extend(failures.map(|error| format!("{:#}", anyhow::Error::new(error))));
            }
            None => {
                let files = manifests.par_iter().filter(|manifest| manifest.path.is_some());
                print(
                    &files.map(|manifest| format!("---\n{}", manifest.file_text(context.instance))).collect::<String>(),
                )?;
            }
        }
        faults.iter().for_each(|fault| note(&format!("error: {fault}")));
        Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn render_pillar(
    context: &Context,
    path: &Path,
    node: Option<&NodeName>,
) -> anyhow::Result<Vec<anyhow::Result<Rendering>>> {
    let pillar = Pillar::load(path, node, &control::facts_of(node))?;
    let mut renderings = Vec::from_iter(control::render(context, &pillar).transpose());
    // A master's pillar need not have pool services, but a pillar with nothing at all is a mistake.
    let has_pool_services = !matches!(pillar.get("kubernetes:pool:service"), Ok(None));
    match node {
        Some(name) if has_pool_services || renderings.is_empty() => {
            let node = Node { name: name.clone(), owns_short_name: true };
            renderings.push(
                grain::from_pillar(&pillar).map_err(Into::into).and_then(|grain| render_grain(context, &node, &grain)),
            );
        }
        None if renderings.is_empty() => {
            bail!(
                "{} has nothing under `kubernetes:control`: pass --node to render a node's pool services",
                path.display()
            )
        }
        _ => {}
    }
    Ok(renderings)
}

fn render_grain(context: &Context, node: &Node, grain: &Value) -> anyhow::Result<Rendering> {
    Ok(granary_render::node(
        context,
        &Default::default(),
        &Default::default(),
        node,
        grain.get("kubernetes").unwrap_or(&Map::new().into()),
    ))
}

fn render_grains(context: &Context, folder: &Path) -> anyhow::Result<Vec<Rendered>> {
    let cannot_read = || format!("cannot read the folder {}", folder.display());
    let entries = folder.read_dir().with_context(cannot_read)?.map(|entry| entry.map(|entry| entry.path()));
    let mut paths: Vec<PathBuf> = entries.collect::<Result<_, _>>().with_context(cannot_read)?;
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    let render = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().parse()?;
        let grain = grain::parse(yaml::utf8(&std::fs::read(path)?)?)?;
        render_grain(context, &Node { name, owns_short_name: true }, &grain)
    };
    Ok(paths.into_par_iter().map(|path| (path.clone(), render(&path))).collect())
}

/// Parts what is valid and nobody else's from the faults, and prints the warnings.
fn sift(inputs: &[Rendered]) -> (Vec<&Arc<Manifest>>, Vec<String>) {
    let (mut valid, mut faults) = (Vec::new(), Vec::new());
    let mut holders: HashMap<Claim, (&Path, &str)> = HashMap::new();
    for (path, rendering) in inputs {
        let mut refuse = |fault: &dyn std::fmt::Display| faults.push(format!("{}: {fault:#}", path.display()));
        let Ok(rendering) = rendering.as_ref().inspect_err(|error| refuse(error)) else { continue };
        rendering.faults.iter().for_each(|fault| refuse(fault));
        for unit in &rendering.units {
            unit.warnings.iter().for_each(|warning| note(&format!("warning: {}: {warning}", path.display())));
            let Ok(manifests) =
                unit.outcome.as_ref().inspect_err(|faults| faults.iter().for_each(|fault| refuse(fault)))
            else {
                continue;
            };
            let claims: Vec<Claim> = manifests.iter().flat_map(|manifest| Claim::all_of(manifest)).collect();
            if let Some((claim, (file, key))) = claims.iter().find_map(|claim| holders.get_key_value(claim)) {
                refuse(&format!("{}: {claim} belongs to `{key}` in {}: choose another name", unit.key, file.display()));
                continue;
            }
            holders.extend(claims.into_iter().map(|claim| (claim, (path.as_path(), unit.key.as_str()))));
            valid.extend(manifests);
        }
    }
    (valid, faults)
}
