//! Keeps the snapshot in step with the host's facts, the static grains, the pillar and the grain file.

mod files;
mod static_grains;
#[cfg(test)]
mod tests;

use std::{convert::Infallible, sync::Arc, time::Duration};

use granary_proto::Snapshot;
use granary_runtime::{backoff, output::printable, watch::Watcher};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::spawn_blocking,
    time::{Instant, sleep, sleep_until},
};
use tracing::{info, warn};

pub use files::{Files, grain_of, read_grain};
pub use static_grains::StaticGrains;

/// Facts have no events. They are gathered on this timer, away from the path of an edit.
const FACTS_INTERVAL: Duration = Duration::from_secs(60);

/// A close can be reported well before a busy file system lets go of the writer, and nothing follows it.
const FIRST_RETRY: Duration = Duration::from_millis(10);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

/// What the files held when they were last read.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub snapshot: Arc<Snapshot>,
    /// The snapshot's problem is only that a file is still being written.
    pub unfinished: bool,
}

/// Watches the files and publishes each new [`Reading`].
pub struct Source {
    files: Files,
    watcher: Watcher,
    readings: watch::Sender<Reading>,
    snapshots: watch::Sender<Arc<Snapshot>>,
}

impl Source {
    /// Starts watching and takes the first reading.
    pub fn start(mut files: Files) -> anyhow::Result<Self> {
        let watcher = Watcher::new(files.paths())?;
        let reading = files.read();
        log_problem("", &reading.snapshot.problem);
        let snapshots = watch::Sender::new(reading.snapshot.clone());
        Ok(Self { files, watcher, readings: watch::Sender::new(reading), snapshots })
    }

    pub fn readings(&self) -> watch::Receiver<Reading> {
        self.readings.subscribe()
    }

    pub fn snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshots.subscribe()
    }

    /// Reads again after every change, and for each of the `requests`, which it then answers.
    pub async fn follow(self, mut requests: mpsc::Receiver<oneshot::Sender<()>>) -> anyhow::Result<Infallible> {
        let Self { mut files, mut watcher, readings, snapshots } = self;
        let mut facts_due = Instant::now() + FACTS_INTERVAL;
        let mut retries = backoff(FIRST_RETRY, LONGEST_RETRY);
        loop {
            watcher.set_paths(files.paths());
            let unfinished = readings.borrow().unfinished;
            if !unfinished {
                retries = backoff(FIRST_RETRY, LONGEST_RETRY);
            }
            let (mut waiting, mut new_facts) = (Vec::new(), false);
            tokio::select! {
                () = watcher.changed() => {}
                1.. = requests.recv_many(&mut waiting, usize::MAX) => {}
                () = sleep(retries.next().unwrap_or(LONGEST_RETRY)), if unfinished => {}
                () = sleep_until(facts_due) => (facts_due, new_facts) = (Instant::now() + FACTS_INTERVAL, true),
            }

            // On another thread, so that a slow disk does not make the stream miss its keepalives.
            let reading;
            (reading, files) = spawn_blocking(move || {
                if new_facts {
                    files.gather_facts();
                }
                (files.read(), files)
            })
            .await?;
            if *readings.borrow() != reading {
                log_problem(&readings.borrow().snapshot.problem, &reading.snapshot.problem);
                snapshots.send_replace(reading.snapshot.clone());
                readings.send_replace(reading);
            }
            for request in waiting {
                request.send(()).ok();
            }
        }
    }
}

fn log_problem(before: &str, now: &str) {
    match now {
        _ if now == before => {}
        "" => info!("the files can be used again"),
        _ => warn!("{}", printable(now)),
    }
}
