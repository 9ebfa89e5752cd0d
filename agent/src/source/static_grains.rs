//! Files of further grains, such as /etc/salt/grains. They travel with the host's facts.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use granary_pillar::{Map, Value, grain, yaml};
use granary_runtime::watch::read_finished;

/// For all files together. It leaves the host's own facts 64 KiB of what the controller accepts.
const MAX_BYTES: usize = 192 << 10;

/// Only the certificate names a node, and only the grain file declares services.
const IGNORED_KEYS: [&str; 2] = ["id", "kubernetes"];

/// Each file, with what it held when it was last usable.
#[derive(Default)]
pub struct StaticGrains(Vec<(PathBuf, Option<Layer>)>);

struct Layer {
    grains: Map,
    bytes: usize,
}

impl StaticGrains {
    pub fn new(paths: Vec<PathBuf>) -> Self {
        Self(paths.into_iter().map(|path| (path, None)).collect())
    }

    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().map(|(path, _)| path.clone())
    }

    /// The facts with the files laid over them, unless one has never been usable; and the first fault.
    pub fn read_over(&mut self, facts: &Value) -> (Option<Value>, Option<anyhow::Error>) {
        let (mut room, mut fault) = (MAX_BYTES, None);
        for (path, last_good) in &mut self.0 {
            match read(path, room) {
                Ok(layer) => *last_good = Some(layer),
                Err(error) => fault = fault.or(Some(error.context("cannot use --static-grains"))),
            }
            room = room.saturating_sub(last_good.as_ref().map_or(0, |layer| layer.bytes));
        }
        let all = self.0.iter().try_fold(facts.as_map().cloned().unwrap_or_default(), |mut all, (_, layer)| {
            all.extend(layer.as_ref()?.grains.clone());
            Some(all)
        });
        (all.map(Value::from), fault)
    }
}

fn read(path: &Path, room: usize) -> anyhow::Result<Layer> {
    let text = read_finished(path, grain::MAX_BYTES)?;
    let mut grains = match yaml::parse(&text).with_context(|| path.display().to_string())? {
        Value::Null => Map::new(),
        Value::Map(grains) => *grains,
        other => bail!("{} should hold a map such as `rack: r1`, not {}", path.display(), other.kind_name()),
    };
    grains.retain(|key, _| !IGNORED_KEYS.contains(&key.as_str()));
    match grain::to_text(&grains.clone().into()) {
        Ok(sent) if sent.len() <= room => Ok(Layer { grains, bytes: sent.len() }),
        _ => {
            bail!("{} takes the static grains past {} KiB; move bulky data out of it", path.display(), MAX_BYTES >> 10)
        }
    }
}
