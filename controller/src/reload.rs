//! Operators' files that are read again whenever they change.

use std::path::PathBuf;

use granary_runtime::watch::Watcher;

pub struct Reloaded<T> {
    watcher: Watcher,
    load: Box<dyn Fn() -> anyhow::Result<T> + Send>,
    last: Option<Result<T, String>>,
    is_due: bool,
}

impl<T: Clone + PartialEq> Reloaded<T> {
    pub fn new(sources: Vec<PathBuf>, load: impl Fn() -> anyhow::Result<T> + Send + 'static) -> anyhow::Result<Self> {
        Ok(Self { watcher: Watcher::new(sources)?, load: Box::new(load), last: None, is_due: true })
    }

    pub fn load(&self) -> anyhow::Result<T> {
        tokio::task::block_in_place(&self.load)
    }

    /// What the files hold now, and on later calls, each different outcome. It can be cancelled.
    pub async fn next(&mut self) -> Result<T, String> {
        loop {
            if !std::mem::take(&mut self.is_due) {
                self.watcher.changed().await;
            }
            let loaded = self.load();
            let is_unfinished = loaded.as_ref().is_err_and(granary_runtime::pillar::is_unfinished);
            let loaded = loaded.map_err(|error| format!("{error:#}"));
            if !is_unfinished && self.last.as_ref() != Some(&loaded) {
                return self.last.insert(loaded).clone();
            }
        }
    }
}
