//! `granary render`: manifests without a controller.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context as _, bail};
use fancy_regex::Regex;
use granary_pillar::{GrainError, Map, NodeName, NodeNameError, Pillar, Target, Value, grain, yaml};
use granary_render::{Context, Kind, Manifest, Node, Policy, Rendering, Roster, Storage};
use granary_runtime::output::{note, print};
use indicatif::{ParallelProgressIterator, ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;

use super::RenderOptions;
use crate::{
    control::{self, Member},
    ledger::Claim,
    policy,
    sink::Folder,
};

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
    /// Only the project apps whose names start with a match of this regular expression
    #[arg(long, env = "GRANARY_APP", requires = "pillar", value_name = "REGEX")]
    app: Option<Regex>,
    #[command(flatten)]
    render: RenderOptions,
}

/// An input file, and what came of it. An error names the file itself.
type Rendered = (PathBuf, anyhow::Result<Rendering>);

impl Render {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let policy = self.render.policy.as_deref().map(policy::load).transpose()?.unwrap_or_default();
        let grain_files = self.grains.as_deref().map(grain_files).transpose()?.unwrap_or_default();
        let names = grain_files.iter().filter_map(|path| node_name(path).ok()).chain(self.node.clone());
        let mut site = Site::new(&self.render.instance, policy, names.collect());
        let renderer = control::Renderer::new(self.render.instance.clone(), self.render.templates.roots)?;

        let mut inputs = Vec::new();
        if let Some(path) = &self.pillar {
            let renderings = site.render_pillar(&renderer, path, self.node.as_ref(), &grain_files)?;
            inputs.extend(renderings.into_iter().map(|rendering| (path.clone(), rendering)));
        }
        let bar = progress_bar("Rendering nodes", grain_files.len())?;
        inputs.par_extend(grain_files.into_par_iter().progress_with(bar).map(|path| {
            let rendering = site.render_grain_file(&path).with_context(|| path.display().to_string());
            (path, rendering)
        }));
        stamp(&mut inputs);
        if let Some(app) = &self.app {
            select_apps(&mut inputs, app)?;
        }
        let (manifests, mut faults) = sift(&inputs);
        let printed = match self.manifest_dir {
            Some(root) => {
                let folder = Folder::new(root, self.render.instance);
                let bar = progress_bar("Writing manifests", manifests.len())?;
                let failures = manifests
                    .par_iter()
                    .progress_with(bar)
                    .filter_map(|manifest| folder.write(manifest.path.as_ref()?, manifest).err());
                faults.par_extend(failures.map(|error| format!("{:#}", anyhow::Error::new(error))));
                Ok(())
            }
            None => {
                let files =
                    manifests.par_iter().filter(|manifest| manifest.path.is_some() && !manifest.is_plain_file());
                print(
                    &files
                        .map(|manifest| format!("---\n{}", manifest.file_text(&self.render.instance)))
                        .collect::<String>(),
                )
            }
        };
        faults.iter().for_each(|fault| note(&format!("error: {fault}")));
        // A reader that leaves early must not turn a refusal into success.
        if faults.is_empty() { printed.map(|()| ExitCode::SUCCESS) } else { Ok(ExitCode::FAILURE) }
    }
}

/// A bar on standard error, drawn only if that is a terminal, and wiped when it is dropped.
fn progress_bar(work: &'static str, steps: usize) -> anyhow::Result<ProgressBar> {
    let bar = if steps == 0 { ProgressBar::hidden() } else { ProgressBar::new(steps as u64) };
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}")?;
    Ok(bar.with_style(style).with_message(work).with_finish(ProgressFinish::AndClear))
}

/// What a controller would know with these nodes enrolled.
struct Site<'a> {
    instance: &'a str,
    storage: Storage,
    policy: Policy,
    roster: Roster,
    /// The node that each short name means, both in lower case.
    short_names: HashMap<String, String>,
}

impl<'a> Site<'a> {
    fn new(instance: &'a str, policy: Policy, mut names: Vec<NodeName>) -> Self {
        // `a` sorts before `a.b`, so a node that has only a short name keeps it.
        names.sort_by_cached_key(NodeName::key);
        let mut site =
            Self { instance, storage: Storage::new(), policy, roster: Roster::default(), short_names: HashMap::new() };
        for name in names {
            site.short_names.entry(name.short().to_ascii_lowercase()).or_insert_with(|| name.key());
            let node = site.node(name);
            site.roster.insert(&node);
        }
        site
    }

    fn node(&self, name: NodeName) -> Node {
        Node { owns_short_name: self.short_names.get(&name.short().to_ascii_lowercase()) == Some(&name.key()), name }
    }

    fn render_pillar(
        &mut self,
        renderer: &control::Renderer,
        path: &Path,
        node: Option<&NodeName>,
        grain_files: &[PathBuf],
    ) -> anyhow::Result<Vec<anyhow::Result<Rendering>>> {
        let pillar = Pillar::load(path, node, &control::facts_of(node))?;
        let members = |target: &Target| grain_files.par_iter().filter_map(|path| self.member(path, target)).collect();
        let parts = control::extract(&pillar).transpose();
        let mut renderings = Vec::from_iter(parts.map(|parts| Ok(renderer.render(&parts?, &members))));
        self.storage =
            renderings.iter().flatten().find_map(|control: &Rendering| control.storage.clone()).unwrap_or_default();
        // A master's pillar need not have pool services, but a pillar with nothing at all is a mistake.
        let has_pool_services = !matches!(pillar.get("kubernetes:pool:service"), Ok(None));
        match node {
            Some(name) if has_pool_services || renderings.is_empty() => {
                renderings.push(match grain::from_pillar(&pillar) {
                    Ok(grain) => Ok(self.render_grain(name.clone(), &grain)),
                    Err(GrainError::Pillar(error)) => Err(error.into()),
                    Err(error) => Err(anyhow::Error::new(error).context(path.display().to_string())),
                });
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

    fn render_grain_file(&self, path: &Path) -> anyhow::Result<Rendering> {
        Ok(self.render_grain(node_name(path)?, &read_grain(path)?))
    }

    /// A grain file that cannot be read is reported when it is rendered.
    fn member(&self, grain_file: &Path, target: &Target) -> Option<Member> {
        let name = node_name(grain_file).ok().filter(|name| target.matches(name, &Value::Null))?;
        let grains = Arc::new(Box::new(grain::merge(&name, Map::new().into(), read_grain(grain_file).ok()?)));
        Some(Member { node: self.node(name), grains })
    }

    fn render_grain(&self, name: NodeName, grain: &Value) -> Rendering {
        let nothing = Map::new().into();
        let kubernetes = grain.get("kubernetes").unwrap_or(&nothing);
        granary_render::node(
            &Context { instance: self.instance, storage: &self.storage },
            &self.policy,
            &self.roster,
            &self.node(name),
            kubernetes,
        )
    }
}

fn grain_files(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let cannot_read = || format!("cannot read the folder {}", folder.display());
    let entries = folder.read_dir().with_context(cannot_read)?.map(|entry| entry.map(|entry| entry.path()));
    let mut paths: Vec<PathBuf> = entries.collect::<Result<_, _>>().with_context(cannot_read)?;
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    Ok(paths)
}

fn read_grain(path: &Path) -> anyhow::Result<Value> {
    Ok(grain::parse(yaml::utf8(&std::fs::read(path)?)?)?)
}

fn node_name(grain_file: &Path) -> Result<NodeName, NodeNameError> {
    grain_file.file_name().unwrap_or_default().to_string_lossy().parse()
}

/// Faults stay, since a faulty project hides its apps.
fn select_apps(inputs: &mut [Rendered], regex: &Regex) -> anyhow::Result<()> {
    let is_chosen = |app: &String| regex.find(app).is_ok_and(|found| found.is_some_and(|found| found.start() == 0));
    let mut is_empty = true;
    for rendering in inputs.iter_mut().filter_map(|(_, rendering)| rendering.as_mut().ok()) {
        rendering.units.retain(|unit| unit.app.as_ref().map_or(unit.outcome.is_err(), is_chosen));
        is_empty &= rendering.units.is_empty();
    }
    anyhow::ensure!(!is_empty, "no app matches --app {regex}");
    Ok(())
}

fn stamp(inputs: &mut [Rendered]) {
    let manifests = inputs.iter().flat_map(|(_, rendering)| rendering).flat_map(Rendering::manifests);
    let config_maps = manifests.filter(|manifest| manifest.id.kind == Kind::ConfigMap);
    let digests: HashMap<_, _> = config_maps.map(|manifest| (manifest.id.clone(), manifest.digest.clone())).collect();
    let renderings = inputs.par_iter_mut().filter_map(|(_, rendering)| rendering.as_mut().ok());
    renderings.for_each(|rendering| rendering.stamp(|id| digests.get(id).map(String::as_str)));
}

/// Parts what is valid and nobody else's from the faults, and prints the warnings.
fn sift(inputs: &[Rendered]) -> (Vec<&Arc<Manifest>>, Vec<String>) {
    let (mut valid, mut faults) = (Vec::new(), Vec::new());
    let mut holders: HashMap<Claim, (&Path, &str)> = HashMap::new();
    for (path, rendering) in inputs {
        let Ok(rendering) = rendering.as_ref().inspect_err(|error| faults.push(format!("{error:#}"))) else { continue };
        let mut refuse = |fault: &dyn std::fmt::Display| faults.push(format!("{}: {fault}", path.display()));
        rendering.faults.iter().for_each(|fault| refuse(fault));
        rendering.all_warnings().for_each(|warning| note(&format!("warning: {}: {warning}", path.display())));
        for unit in &rendering.units {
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
