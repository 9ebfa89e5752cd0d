//! The loop that moves the fleet forward: plan, save, and only then act and report.

use std::time::Duration;

use granary_render::Owner;
use jiff::Timestamp;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};
use tracing::error;

use crate::{fleet::SharedFleet, metrics::METRICS, store::Store};

/// How long a record that could not be saved waits. Other records are not held up meanwhile.
const SAVE_RETRY: Duration = Duration::from_secs(1);

/// Runs for ever. `news` names the owners that the sinks have made progress for.
pub async fn run(fleet: SharedFleet, store: &dyn Store, mut news: mpsc::UnboundedReceiver<Owner>) {
    let mut retry_at: Option<Instant> = None;
    loop {
        if !round(&fleet, store).await {
            retry_at.get_or_insert_with(|| Instant::now() + SAVE_RETRY);
        }
        let review_in =
            fleet.lock().next_review().map(|at| at.duration_since(Timestamp::now()).try_into().unwrap_or_default());
        let mut owners = Vec::new();
        tokio::select! {
            () = fleet.has_work() => {}
            _ = news.recv_many(&mut owners, usize::MAX) => {}
            () = sleep(review_in.unwrap_or_default()), if review_in.is_some() => {}
            () = sleep_until(retry_at.unwrap_or_else(Instant::now)), if retry_at.is_some() => {
                retry_at = None;
                fleet.lock().retry_unsavable();
            }
        }
        let (mut fleet, now) = (fleet.lock(), Timestamp::now());
        owners.into_iter().for_each(|owner| fleet.note_progress(owner, now));
    }
}

/// Returns whether everything is durable.
async fn round(fleet: &SharedFleet, store: &dyn Store) -> bool {
    let (owners, (changes, waiters)) = {
        let mut fleet = fleet.lock();
        (fleet.plan_round(Timestamp::now()), fleet.take_unsaved())
    };
    let keys: Vec<_> = changes.iter().map(|(key, _)| key.clone()).collect();
    let failures = if changes.is_empty() { Vec::new() } else { store.commit(changes).await };
    if let Some((key, reason)) = failures.first() {
        METRICS.store_errors.inc();
        error!(records = failures.len(), first = %key, "cannot save, so their changes wait: {reason}");
    }
    let mut fleet = fleet.lock();
    let unsavable = fleet.note_commit(&keys, failures);
    owners.iter().for_each(|(owner, urgency)| fleet.hand_over(owner, *urgency));
    for waiter in waiters {
        waiter.send(unsavable.clone()).ok();
    }
    unsavable.is_empty()
}
