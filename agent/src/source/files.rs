//! One pass from the pillar, through the grain file, to a snapshot.

use std::{
    io::{self, Write},
    path::{self, Path, PathBuf},
};

use anyhow::{Context, anyhow, bail};
use granary_pillar::{
    Map, NodeName, Pillar, Value,
    grain::{self, GrainError, MAX_BYTES},
    yaml,
};
use granary_runtime::{
    files::{create_private_dir, write_private},
    watch::{ReadError, Version, finished_version, read_finished},
};
use tracing::info;

use super::Reading;
use crate::{facts, stream::snapshot};

/// One load learns which files the pillar has, one reads them, and one allows for an edit meanwhile.
const PILLAR_LOADS: usize = 3;

/// The inputs of a snapshot.
pub struct Files {
    node: NodeName,
    facts: Value,
    grain_file: PathBuf,
    pillar: Option<PathBuf>,
    /// The files that the pillar was made of when it last loaded.
    pillar_sources: Vec<PathBuf>,
}

impl Files {
    pub fn new(node: NodeName, grain_file: &Path, pillar: Option<PathBuf>) -> anyhow::Result<Self> {
        let grain_file = path::absolute(grain_file).context("cannot use --grain-file")?;
        if let Some(pillar) = &pillar
            && pillar.canonicalize().is_ok_and(|pillar| grain_file.canonicalize().is_ok_and(|grain| grain == pillar))
        {
            bail!("--pillar and --grain-file are the same file, and the agent would overwrite the pillar");
        }
        let pillar_sources = Vec::from_iter(pillar.clone());
        Ok(Self { facts: facts::gather(&node), node, grain_file, pillar, pillar_sources })
    }

    /// What to watch.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.grain_file].into_iter().chain(&self.pillar).chain(&self.pillar_sources)
    }

    pub fn gather_facts(&mut self) {
        self.facts = facts::gather(&self.node);
    }

    /// Brings the grain file up to date with the pillar, if there is one, and reads it.
    pub fn read(&mut self) -> Reading {
        let updated = self.pillar.clone().map_or(Ok(()), |pillar| self.update_grain_file(&pillar));
        let (grain, error) = match read_grain(&self.grain_file) {
            Ok(grain) => (Some(grain), updated.err()),
            Err(error) => (None, updated.err().or(Some(error))),
        };
        let unfinished = matches!(error.as_ref().and_then(|e| e.downcast_ref()), Some(ReadError::Unfinished(_)));
        let problem = error.map(|error| format!("{error:#}")).unwrap_or_default();
        Reading { snapshot: snapshot(yaml::to_string(&self.facts), grain, problem), unfinished }
    }

    fn update_grain_file(&mut self, pillar: &Path) -> anyhow::Result<()> {
        let wanted = grain::from_pillar(&self.load_pillar(pillar)?).map_err(|error| match error {
            GrainError::Pillar(error) => anyhow::Error::new(error),
            other => anyhow::Error::new(other).context(pillar.display().to_string()),
        })?;
        let mut grains = existing_grains(&self.grain_file)?;
        let before = yaml::to_string(&grains.clone().into());
        grains.extend(wanted.as_map().cloned().unwrap_or_default());
        let has_other_grains = grains.len() > 1;
        let text = yaml::to_string(&grains.into());
        if text == before {
            return Ok(());
        }
        check_size(&text).with_context(|| pillar.display().to_string())?;

        let folder = self.grain_file.parent().context("--grain-file must name a file")?;
        create_private_dir(folder)?;
        if has_other_grains {
            write_private(&self.grain_file, text.as_bytes())?;
        } else {
            // Only the error's kind is kept: the temporary name would make each failure a new problem.
            replace_unsynced(folder, &self.grain_file, &text)
                .map_err(|error| anyhow!("cannot write {}: {}", self.grain_file.display(), error.kind()))?;
        }
        info!(file = ?self.grain_file, "wrote the grain file");
        Ok(())
    }

    /// Trusts a load, or its failure, only if none of the files had a writer or changed meanwhile.
    fn load_pillar(&mut self, path: &Path) -> anyhow::Result<Pillar> {
        for _ in 0..PILLAR_LOADS {
            let before = versions(&self.pillar_sources)?;
            let loaded = Pillar::load(path, Some(&self.node), &self.facts);
            if let Ok(pillar) = &loaded {
                self.pillar_sources = pillar.sources().to_vec();
            }
            if versions(&self.pillar_sources)? == before {
                return Ok(loaded?);
            }
        }
        Err(ReadError::Unfinished(path.into()).into())
    }
}

/// Folders and missing or unreadable files have no version. They are left for the loader to judge.
fn versions(paths: &[PathBuf]) -> Result<Vec<Option<Version>>, ReadError> {
    let version = |path: &PathBuf| match finished_version(path) {
        Err(error @ (ReadError::Unfinished(_) | ReadError::NotAFile(_))) if !path.is_dir() => Err(error),
        result => Ok(result.ok()),
    };
    paths.iter().map(version).collect()
}

/// The grain as it is sent: checked, and without comments or aliases.
fn read_grain(path: &Path) -> anyhow::Result<String> {
    let grain = grain::parse(&read_finished(path, MAX_BYTES)?).with_context(|| path.display().to_string())?;
    let text = yaml::to_string(&grain);
    check_size(&text).with_context(|| path.display().to_string())?;
    Ok(text)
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
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    Ok(file.into_temp_path().persist(path)?)
}

fn check_size(text: &str) -> Result<(), GrainError> {
    if text.len() > MAX_BYTES { Err(GrainError::TooLarge) } else { Ok(()) }
}
