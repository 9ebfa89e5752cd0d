//! Carrying ledgers out, in the manifest folder and in the cluster. Neither waits for the other.

mod cluster;
mod files;
mod folder;

mod worklist;

use std::sync::Arc;

pub use cluster::{Cluster, Notice, Rollout};
pub use files::Files;
pub use folder::Folder;
use granary_render::Owner;
use jiff::Timestamp;
pub use worklist::{Failure, News, Progress, Urgency, Want};

use crate::ledger::{self, Entry, Ledger, Stage};

pub struct Sinks {
    pub files: Arc<Files>,
    pub cluster: Option<Arc<Cluster>>,
}

impl Sinks {
    /// Makes `ledger` all that the sinks look after for `owner`.
    pub fn follow(&self, owner: &Owner, ledger: &Ledger, urgency: Urgency, changed_at: Option<Timestamp>) {
        let entries = || ledger::entries(ledger);
        let files = entries().filter_map(|entry| Some((entry.manifest.path.clone()?, Want::of(entry))));
        self.files.work.assign(owner, files, urgency, changed_at);
        if let Some(cluster) = &self.cluster {
            let mut objects: Vec<_> = entries().filter(|entry| entry.manifest.apply).collect();
            // What pods refer to goes in before them.
            objects.sort_by_key(|entry| entry.manifest.id.kind);
            cluster.work.assign(
                owner,
                objects.into_iter().map(|entry| (entry.manifest.id.clone(), Want::of(entry))),
                urgency,
                changed_at,
            );
        }
    }

    /// Leaves all that an owner has as it is.
    pub fn release(&self, owner: &Owner) {
        self.follow(owner, &Ledger::new(), Urgency::Bulk, None);
    }

    /// How the pods of an entry are doing, if the cluster has this very version of it.
    pub fn rollout(&self, entry: &Entry) -> Option<Rollout> {
        self.cluster.as_ref()?.rollout(&entry.manifest)
    }

    /// Whether an object that Granary did not make is in an entry's way.
    pub fn is_foreign(&self, entry: &Entry) -> bool {
        self.progress(entry).any(|progress| matches!(progress, Progress::Failed(Failure::Foreign(_))))
    }

    /// One word for how far an entry has come.
    pub fn state_of(&self, entry: &Entry) -> &'static str {
        let is_failure = |progress: Progress| matches!(progress, Progress::Failed(failure) if !matches!(failure, Failure::Waiting(_) | Failure::Underway(_)));
        if self.progress(entry).any(is_failure) {
            "failed"
        } else if entry.stage != Stage::Current {
            "removing"
        } else if self.is_done(entry) {
            "applied"
        } else {
            "pending"
        }
    }

    pub fn is_done(&self, entry: &Entry) -> bool {
        self.progress(entry).all(|progress| progress == Progress::Done)
    }

    /// How far each sink that an entry goes to has come with it.
    pub fn progress(&self, entry: &Entry) -> impl Iterator<Item = Progress> + use<> {
        let want = Want::of(entry);
        let file = entry.manifest.path.as_ref().map(|path| self.files.work.progress(path, &want));
        let cluster = self.cluster.as_ref().filter(|_| entry.manifest.apply);
        file.into_iter().chain(cluster.map(|cluster| cluster.work.progress(&entry.manifest.id, &want)))
    }
}
