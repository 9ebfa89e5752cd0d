//! Notices when files change, and reads them only once their writer has finished.
//!
//! `plan` works out which folders to watch, [`Watcher`] turns their events into wake-ups, and
//! `finished` does the reading.

mod finished;
mod plan;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    io, mem,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _,
    event::{AccessKind, AccessMode, ModifyKind, RenameMode},
};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};
use tracing::warn;

pub use finished::{ReadError, Version, finished_version, read_finished};
use plan::{FolderId, Plan};

/// The safety net for what inotify cannot see: network file systems, mounts, exhausted watches.
const RESCAN: Duration = Duration::from_secs(30);

/// How long the first half of an edit (a write, a removal) may wait for its second half (the close,
/// the replacement) before it is reported by itself. A finished edit never waits for this.
const UNFINISHED_GRACE: Duration = Duration::from_millis(200);

/// Watches files and folder trees by name, whatever happens to the folders and symlinks on the way.
///
/// The paths need not exist. Inside a tree, names that start with `.` or end in `~` are ignored.
pub struct Watcher {
    paths: Vec<PathBuf>,
    inotify: RecommendedWatcher,
    watched: BTreeMap<PathBuf, FolderId>,
    inbox: Arc<Inbox>,
    next_rescan: Instant,
    warned: bool,
}

/// What notify's thread leaves for the [`Watcher`].
#[derive(Default)]
struct Inbox {
    state: Mutex<State>,
    bell: Notify,
}

#[derive(Default)]
struct State {
    plan: Plan,
    news: News,
}

#[derive(Default)]
struct News {
    /// When to wake the caller.
    due: Option<Instant>,
    /// A name came or went, so the plan may be out of date.
    replan: bool,
    /// A watched folder came or went. Its successor may have the same inode number, so no watch can be trusted.
    rewatch: bool,
}

impl Watcher {
    /// Starts watching. Read the files after this, so that no change falls in between.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> io::Result<Self> {
        let inbox = Arc::<Inbox>::default();
        let handler = Arc::clone(&inbox);
        // Without open and read-only close events, reading a file does not report it again.
        let config = Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let inotify = RecommendedWatcher::new(move |event| handler.receive(event), config).map_err(|error| {
            io::Error::other(format!("cannot watch files: {error}; check the sysctl fs.inotify.max_user_instances"))
        })?;
        let mut watcher = Self {
            paths: sorted(paths),
            inotify,
            watched: BTreeMap::new(),
            inbox,
            next_rescan: Instant::now() + RESCAN,
            warned: false,
        };
        watcher.follow_paths(false);
        Ok(watcher)
    }

    /// Replaces the paths. If any is new, [`changed`](Self::changed) fires once, because it may have
    /// changed since the caller read it.
    pub fn set_paths(&mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) {
        let paths = sorted(paths);
        if paths == self.paths {
            return;
        }
        if paths.iter().any(|path| self.paths.binary_search(path).is_err()) {
            self.inbox.state.lock().news.wake_in(Duration::ZERO);
        }
        self.paths = paths;
        self.follow_paths(false);
    }

    /// Waits until the paths are worth reading again: after a change, and every 30 s regardless.
    /// Changes since the last call count as one. Cancelling it loses nothing.
    pub async fn changed(&mut self) {
        loop {
            let due = self.inbox.state.lock().news.due.map_or(self.next_rescan, |due| due.min(self.next_rescan));
            if due <= Instant::now() {
                break;
            }
            let _ = timeout_at(due, self.inbox.bell.notified()).await;
        }
        let news = mem::take(&mut self.inbox.state.lock().news);
        let rescan = self.next_rescan <= Instant::now();
        if rescan {
            self.next_rescan = Instant::now() + RESCAN;
        }
        if rescan || news.replan {
            self.follow_paths(news.rewatch);
        }
    }

    /// Moves the watches to where the paths lead now.
    fn follow_paths(&mut self, mut rewatch: bool) {
        // A folder can change between being planned and being watched, so plan until nothing is new.
        for _ in 0..4 {
            let plan = Plan::new(&self.paths);
            let folders = plan.folders.clone();
            self.inbox.state.lock().plan = plan;
            if !self.watch_only(folders, mem::take(&mut rewatch)) {
                return;
            }
        }
        let news = &mut self.inbox.state.lock().news;
        news.replan = true;
        news.wake_in(UNFINISHED_GRACE);
    }

    /// Returns whether a watch was added.
    fn watch_only(&mut self, folders: BTreeMap<PathBuf, FolderId>, rewatch: bool) -> bool {
        for (folder, _) in self.watched.extract_if(.., |folder, id| rewatch || folders.get(folder) != Some(id)) {
            // This fails when the watch has already gone with its folder.
            let _ = self.inotify.unwatch(&folder);
        }
        let mut added = false;
        for (folder, id) in folders {
            if self.watched.contains_key(&folder) {
                continue;
            }
            match self.inotify.watch(&folder, RecursiveMode::NonRecursive) {
                Ok(()) => {
                    self.watched.insert(folder, id);
                    added = true;
                }
                Err(error) if folder.is_dir() && !mem::replace(&mut self.warned, true) => {
                    warn!(?folder, %error, "cannot watch a folder; changes in it are seen within {RESCAN:?}");
                }
                Err(_) => {}
            }
        }
        added
    }
}

impl Inbox {
    fn receive(&self, event: notify::Result<Event>) {
        let State { plan, news } = &mut *self.state.lock();
        let due = news.due;
        match event {
            Ok(event) if !event.need_rescan() => {
                for path in event.paths.iter().filter(|path| plan.concerns(path)) {
                    news.record(event.kind, path, plan);
                }
            }
            _ => *news = News { due: Some(Instant::now()), replan: true, rewatch: true },
        }
        if news.due != due {
            self.bell.notify_one();
        }
    }
}

impl News {
    fn record(&mut self, kind: EventKind, path: &Path, plan: &Plan) {
        let (finished, name_changed) = match kind {
            EventKind::Access(AccessKind::Close(AccessMode::Write)) => (true, false),
            // Repeats the two halves of a rename.
            EventKind::Access(_) | EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => return,
            EventKind::Modify(ModifyKind::Data(_)) => {
                finished::note_write(path);
                return self.wake_in(UNFINISHED_GRACE);
            }
            EventKind::Modify(ModifyKind::Metadata(_)) => {
                self.replan = true;
                return self.wake_in(UNFINISHED_GRACE);
            }
            EventKind::Create(_) => (!path.symlink_metadata().is_ok_and(|new| new.is_file()), true),
            EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(RenameMode::From)) => (false, true),
            _ => (true, true),
        };
        finished::forget_write(path);
        self.replan |= name_changed;
        self.rewatch |= name_changed && plan.folders.contains_key(path);
        self.wake_in(if finished { Duration::ZERO } else { UNFINISHED_GRACE });
    }

    fn wake_in(&mut self, delay: Duration) {
        let at = Instant::now() + delay;
        self.due = Some(self.due.map_or(at, |due| due.min(at)));
    }
}

fn sorted(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = paths.into_iter().map(Into::into).collect();
    paths.sort();
    paths.dedup();
    paths
}
