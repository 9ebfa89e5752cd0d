//! Loads a pillar whose files may be being edited.

use std::path::Path;

use granary_pillar::{NodeName, Pillar, PillarError, Value, yaml};

use crate::watch::{ReadError, Version, finished_version};

/// An edit during one load is ordinary. After this many, the caller waits for the next change.
const ATTEMPTS: usize = 3;

/// Like [`Pillar::load`], but trusts a load, or its failure, only if none of its files had a writer
/// or changed meanwhile. [`Pillar::sources`] says what to watch.
pub fn load(path: &Path, node: Option<&NodeName>, facts: &Value) -> anyhow::Result<Pillar> {
    for _ in 0..ATTEMPTS {
        let mut seen = Vec::new();
        let loaded = Pillar::load_with(path, node, facts, |file| {
            seen.push((file.to_owned(), version(file)?));
            anyhow::Ok(yaml::read(file).map_err(PillarError::from)?)
        });
        if seen.iter().all(|(file, before)| version(file).is_ok_and(|now| now == *before)) {
            return loaded;
        }
    }
    Err(ReadError::Unfinished(path.into()).into())
}

/// A missing or unreadable file has no version. It is left for the loader to judge.
fn version(file: &Path) -> Result<Option<Version>, ReadError> {
    match finished_version(file) {
        Err(error @ (ReadError::Unfinished(_) | ReadError::NotAFile(_))) => Err(error),
        result => Ok(result.ok()),
    }
}

/// Whether loading failed only because a writer was busy. Keep the last state, and try again on the next change.
pub fn is_unfinished(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ReadError::Unfinished(_)))
}
