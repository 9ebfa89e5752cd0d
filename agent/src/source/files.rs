//! One pass from the pillar, through the grain file, to a snapshot.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, bail};
use granary_pillar::{
    Map, NodeName, Pillar, Value,
    grain::{self, GrainError, MAX_BYTES},
    yaml,
};
use granary_runtime::{
    files::{create_private_dir, write_private},
    pillar,
    watch::{ReadError, read_finished},
};
use tokio::sync::watch;
use tracing::info;

use super::{Reading, static_grains::StaticGrains};
use crate::{controllers, facts, stream::snapshot};

/// The inputs of a snapshot.
pub struct Files {
    node: NodeName,
    facts: Value,
    static_grains: StaticGrains,
    grain_file: PathBuf,
    pillar: Option<PathBuf>,
    /// Kept in step with the pillar, if that is where they come from.
    controllers: Option<watch::Sender<Vec<String>>>,
}

impl Files {
    pub fn new(node: NodeName, grain_file: &Path, pillar: Option<PathBuf>) -> anyhow::Result<Self> {
        let grain_file = path::absolute(grain_file).context("cannot use --grain-file")?;
        if let Some(pillar) = &pillar
            && pillar.canonicalize().is_ok_and(|pillar| grain_file.canonicalize().is_ok_and(|grain| grain == pillar))
        {
            bail!("--pillar and --grain-file are the same file, and the agent would overwrite the pillar");
        }
        Ok(Self {
            facts: facts::gather(&node),
            static_grains: StaticGrains::default(),
            node,
            grain_file,
            pillar,
            controllers: None,
        })
    }

    /// Lays the grains in these files over the host's facts.
    pub fn with_static_grains(self, paths: Vec<PathBuf>) -> Self {
        Self { static_grains: StaticGrains::new(paths), ..self }
    }

    /// What to watch.
    pub fn paths(&self) -> Vec<PathBuf> {
        let pillar = self.pillar.as_deref().into_iter().flat_map(Pillar::sources);
        pillar.chain(self.static_grains.paths()).chain([self.grain_file.clone()]).collect()
    }

    /// The controllers that the pillar names, now and after each later reading.
    pub fn follow_controllers(&mut self) -> anyhow::Result<watch::Receiver<Vec<String>>> {
        let path =
            self.pillar.as_ref().context("pass --controller, or a --pillar that names the Kubernetes masters")?;
        // A fault in the static grains is reported by the first reading.
        let facts = self.static_grains.read_over(&self.facts).0;
        let named =
            controllers::from_pillar(&pillar::load(path, Some(&self.node), facts.as_ref().unwrap_or(&self.facts))?)?;
        Ok(self.controllers.insert(watch::Sender::new(named)).subscribe())
    }

    pub fn gather_facts(&mut self) {
        self.facts = facts::gather(&self.node);
    }

    /// Brings the grain file up to date with the pillar, if there is one, and reads it.
    pub fn read(&mut self) -> Reading {
        let (facts, static_error) = self.static_grains.read_over(&self.facts);
        // The pillar may refer to the facts, so it waits until they are known.
        let inputs = self.pillar.as_ref().zip(facts.as_ref());
        let updated = inputs.map_or(Ok(()), |(path, facts)| self.follow_pillar(path, facts));
        let (grain, error) = match read_grain(&self.grain_file) {
            Ok(grain) => (Some(grain), updated.err()),
            Err(error) => (None, updated.err().or(Some(error))),
        };
        let errors = Vec::from_iter(static_error.into_iter().chain(error));
        let unfinished = errors.iter().any(pillar::is_unfinished);
        let problem = Vec::from_iter(errors.iter().map(|error| format!("{error:#}"))).join("; ");
        // Sent no facts, the controller keeps the last ones.
        let facts = facts.as_ref().map(yaml::to_string).unwrap_or_default();
        Reading { snapshot: snapshot(facts, grain, problem), unfinished }
    }

    fn follow_pillar(&self, path: &Path, facts: &Value) -> anyhow::Result<()> {
        let pillar = pillar::load(path, Some(&self.node), facts)?;
        // An edit that names no usable controller leaves the last ones in place.
        if let Some(current) = &self.controllers
            && let Ok(named) = controllers::from_pillar(&pillar)
        {
            current.send_replace(named);
        }
        self.update_grain_file(&grain_of(&pillar, path)?, path)
    }

    fn update_grain_file(&self, wanted: &Value, pillar: &Path) -> anyhow::Result<()> {
        let mut grains = existing_grains(&self.grain_file)?;
        let before = grain::to_text(&grains.clone().into()).ok();
        grains.extend(wanted.as_map().cloned().unwrap_or_default());
        let has_other_grains = grains.len() > 1;
        let text = grain::to_text(&grains.into()).with_context(|| pillar.display().to_string())?;
        if before.as_ref() == Some(&text) {
            return Ok(());
        }

        let folder = self.grain_file.parent().context("--grain-file must name a file")?;
        create_private_dir(folder)?;
        if has_other_grains {
            write_private(&self.grain_file, text.as_bytes())?;
        } else {
            replace_unsynced(folder, &self.grain_file, &text)
                .with_context(|| format!("cannot write {}", self.grain_file.display()))?;
        }
        info!(file = ?self.grain_file, "wrote the grain file");
        Ok(())
    }
}

/// The grain that the pillar from `path` asks for.
pub fn grain_of(pillar: &Pillar, path: &Path) -> anyhow::Result<Value> {
    grain::from_pillar(pillar).map_err(|error| match error {
        GrainError::Pillar(error) => anyhow::Error::new(error),
        other => anyhow::Error::new(other).context(path.display().to_string()),
    })
}

/// The grain as it is sent: checked, and without comments or aliases.
pub fn read_grain(path: &Path) -> anyhow::Result<String> {
    let grain = grain::parse(&read_finished(path, MAX_BYTES)?);
    grain.and_then(|grain| grain::to_text(&grain)).with_context(|| path.display().to_string())
}

/// What the grain file holds now. A broken one may be someone's only copy of other grains, so it is an error.
fn existing_grains(path: &Path) -> anyhow::Result<Map> {
    let text = match read_finished(path, MAX_BYTES) {
        Err(ReadError::Missing(_)) => String::new(),
        result => result?,
    };
    let remedy = || format!("fix or delete {}, so that it can be written from the pillar", path.display());
    // A power cut can leave a file that was never synced full of zeros.
    match yaml::parse(text.trim_start_matches('\0')).with_context(remedy)? {
        Value::Null => Ok(Map::new()),
        Value::Map(grains) => Ok(*grains),
        other => bail!("{}: it should hold a map, not {}", remedy(), other.kind_name()),
    }
}

/// Atomic and mode 0600, but without waiting for the disk: the pillar gives it all again after a power cut.
fn replace_unsynced(folder: &Path, path: &Path, text: &str) -> io::Result<()> {
    // With a fixed name, what a crash leaves behind goes at the next write.
    let draft = folder.join(format!(".{}.draft", path.file_name().unwrap_or_default().display()));
    fs::remove_file(&draft).ok();
    File::options().write(true).create_new(true).mode(0o600).open(&draft)?.write_all(text.as_bytes())?;
    fs::rename(draft, path)
}
