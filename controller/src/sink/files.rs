//! Keeps the manifest folder equal to the ledgers.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::Context;
use granary_render::Owner;
use notify::{Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tracing::{debug, warn};

use super::{
    Failure, Folder, News, Urgency, Want,
    folder::FolderError,
    worklist::{Job, Worklist},
};
use crate::metrics::METRICS;

/// Writes to one folder contend for its lock, so more threads gain nothing.
const CONCURRENCY: usize = 2;
/// The safety net under the watch, for a folder that was replaced or mounted over. It only reads.
const RESCAN: Duration = Duration::from_secs(300);
/// How soon a folder that cannot be opened is tried again, to be watched.
const REOPEN: Duration = Duration::from_secs(1);

pub struct Files {
    pub(super) work: Arc<Worklist<String>>,
    folder: Folder,
    /// Every folder that a manifest has been in.
    subfolders: Arc<Mutex<HashSet<String>>>,
}

impl Files {
    pub fn new(folder: Folder, news: News) -> Arc<Self> {
        Arc::new(Self { work: Worklist::new(news, METRICS.change_to_file.clone()), folder, subfolders: Arc::default() })
    }

    /// Looks after one file, or with `None` no longer does.
    pub fn set(&self, path: String, owner: &Owner, want: Option<Want>) {
        self.work.set(path, owner, want);
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    pub async fn run(self: Arc<Self>) {
        let write = self.work.clone().run(CONCURRENCY, |job| {
            let files = self.clone();
            let done = tokio::task::spawn_blocking(move || files.carry_out(&job));
            async { done.await.unwrap_or_else(|error| Err(Failure::Outage(error.to_string()))) }
        });
        tokio::join!(write, self.guard());
    }

    fn carry_out(&self, Job { key: path, owner, want }: &Job<String>) -> Result<(), Failure> {
        self.subfolders.lock().extend(path.match_indices('/').map(|(end, _)| path[..end].to_owned()));
        let changed = if want.present {
            self.folder.write(path, &want.manifest)
        } else {
            self.folder.remove(path, &want.manifest)
        };
        match changed {
            Ok(true) => debug!(%owner, "{} {path}", if want.present { "wrote" } else { "removed" }),
            Ok(false) => {}
            Err(error @ FolderError::OtherInstance { .. }) => {
                return Err(Failure::Refused(error.to_string()));
            }
            Err(error) => return Err(Failure::Outage(format!("{:#}", anyhow::Error::new(error)))),
        }
        Ok(())
    }

    /// Puts back files that someone else edits or deletes.
    async fn guard(&self) {
        loop {
            let reshaped = Arc::new(tokio::sync::Notify::new());
            if self.folder.open().is_err() {
                // Each file's owner is to learn of it, and its retries will mend the folder.
                self.work.recheck_where(|_| true);
            }
            while self.folder.open().is_err() {
                tokio::time::sleep(REOPEN).await;
            }
            let watcher = self.watch(reshaped.clone()).inspect_err(|error| warn!("{error:#}"));
            self.work.recheck_where(|_| true);
            tokio::time::timeout(RESCAN, reshaped.notified()).await.ok();
            // Lets an `rm -r` finish, and keeps a storm of such changes from becoming a storm of rescans.
            tokio::time::sleep(Duration::from_millis(200)).await;
            drop(watcher);
        }
    }

    fn watch(&self, reshaped: Arc<tokio::sync::Notify>) -> anyhow::Result<RecommendedWatcher> {
        let cannot_watch = || format!("cannot watch {} for changes by others", self.folder.root().display());
        let root = self.folder.root().canonicalize().with_context(cannot_watch)?;
        let (work, folders, prefix) = (self.work.clone(), self.subfolders.clone(), root.clone());
        let on_event = move |event: notify::Result<Event>| {
            let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
                return reshaped.notify_one();
            };
            for path in event.paths.iter().filter_map(|path| path.strip_prefix(&prefix).ok()?.to_str()) {
                // Moving a folder away gives no event for the files in it.
                if path.is_empty() || (event.kind.is_modify() && folders.lock().contains(path)) {
                    reshaped.notify_one();
                }
                work.recheck(&path.to_owned(), Urgency::Bulk);
            }
        };
        let kinds =
            EventKindMask::CREATE | EventKindMask::REMOVE | EventKindMask::MODIFY_NAME | EventKindMask::ACCESS_CLOSE;
        let config = notify::Config::default().with_event_kinds(kinds).with_follow_symlinks(false);
        let mut watcher = RecommendedWatcher::new(on_event, config).with_context(cannot_watch)?;
        watcher.watch(&root, RecursiveMode::Recursive).with_context(cannot_watch)?;
        Ok(watcher)
    }
}
