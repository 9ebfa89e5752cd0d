//! Operators' files that are read again whenever they change.

use std::path::PathBuf;

use granary_runtime::watch::Watcher;

pub struct Reloaded<T> {
    watcher: Watcher,
    load: Box<dyn Fn() -> anyhow::Result<T> + Send>,
}

impl<T: Clone + PartialEq> Reloaded<T> {
    pub fn new(sources: Vec<PathBuf>, load: impl Fn() -> anyhow::Result<T> + Send + 'static) -> anyhow::Result<Self> {
        Ok(Self { watcher: Watcher::new(sources)?, load: Box::new(load) })
    }

    pub fn load(&self) -> anyhow::Result<T> {
        tokio::task::block_in_place(&self.load)
    }

    /// Passes on what the files hold now, and then each different outcome.
    pub async fn follow(mut self, mut take: impl FnMut(Result<T, String>)) {
        let mut last = None;
        loop {
            let loaded = self.load();
            let is_unfinished = loaded.as_ref().is_err_and(granary_runtime::pillar::is_unfinished);
            let loaded = loaded.map_err(|error| format!("{error:#}"));
            if !is_unfinished && last.as_ref() != Some(&loaded) {
                take(loaded.clone());
                last = Some(loaded);
            }
            self.watcher.changed().await;
        }
    }
}
