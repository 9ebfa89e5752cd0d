//! What a sink has to do: the latest want for each key, worked off with bounded concurrency and retries.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    fmt::Display,
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use granary_render::{Manifest, Owner};
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::{Notify, mpsc};
use tracing::{debug, warn};

use crate::ledger::{Adoption, Entry, Stage};

const FIRST_RETRY: Duration = Duration::from_millis(50);
/// An outage can end at any moment, and users are waiting for it to.
const LONGEST_RETRY: Duration = Duration::from_secs(4);
/// A refusal ends only when someone changes a quota or a role.
const LONGEST_RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(30);
/// Places beyond the limit that only urgent work may take, so that an edit never waits for a bulk job to end.
const URGENT_PLACES: usize = 2;

/// Carries the owners whose progress has changed to the reconciler.
pub type News = mpsc::UnboundedSender<Owner>;

#[derive(Clone, Debug, PartialEq)]
pub struct Want {
    pub manifest: Arc<Manifest>,
    /// Whether it should be there, or be gone.
    pub present: bool,
    /// Whether it is a Job that has run.
    pub has_run: bool,
    /// Whether to take over a foreign object in its place.
    pub adopt: bool,
}

impl Want {
    pub fn of(entry: &Entry) -> Self {
        Self {
            manifest: entry.manifest.clone(),
            present: entry.stage != Stage::Due,
            has_run: entry.has_run,
            adopt: entry.adoption == Adoption::Granted,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Somebody's edit.
    Edit,
    /// First fills, restarts and retries.
    Bulk,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Pending,
    Done,
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// Not possible yet. The sink knows what it waits for, and calls [`Worklist::recheck`] then.
    Waiting(String),
    /// Begun, and to be carried on shortly.
    Underway(String),
    /// A fault that is expected to pass.
    Outage(String),
    /// Refused as it stands.
    Refused(String),
    /// Valid, but another object holds its address or port.
    Allocated(String),
    /// Something that Granary did not make is in the way.
    Foreign(String),
}

impl Failure {
    pub fn reason(&self) -> &str {
        let (Self::Waiting(reason)
        | Self::Underway(reason)
        | Self::Outage(reason)
        | Self::Refused(reason)
        | Self::Allocated(reason)
        | Self::Foreign(reason)) = self;
        reason
    }

    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Waiting(_) | Self::Underway(_) | Self::Outage(_))
    }
}

pub struct Job<K> {
    pub key: K,
    pub owner: Owner,
    pub want: Want,
}

struct Slot {
    owner: Owner,
    want: Want,
    progress: Progress,
    /// The queue that it should be taken from. Its places in other queues are stale.
    queued: Option<Urgency>,
    failures: usize,
    /// Tells the pending retry from those that it superseded.
    retry: u64,
    /// When the change behind it was received, until it is done.
    changed_at: Option<Timestamp>,
}

struct State<K> {
    slots: HashMap<K, Slot>,
    keys_of: HashMap<Owner, Vec<K>>,
    queues: [VecDeque<K>; 2],
    running: HashSet<K>,
}

pub struct Worklist<K> {
    state: Mutex<State<K>>,
    wake: Notify,
    news: News,
    latency: Histogram,
}

impl<K: Clone + Eq + Hash + Display + Send + Sync + 'static> Worklist<K> {
    pub fn new(news: News, latency: Histogram) -> Arc<Self> {
        let state = State {
            slots: HashMap::new(),
            keys_of: HashMap::new(),
            queues: Default::default(),
            running: HashSet::new(),
        };
        Arc::new(Self { state: Mutex::new(state), wake: Notify::new(), news, latency })
    }

    /// Replaces an owner's wants. Keys that it no longer names are let go as they are.
    pub fn assign(
        &self,
        owner: &Owner,
        wants: impl Iterator<Item = (K, Want)>,
        urgency: Urgency,
        changed_at: Option<Timestamp>,
    ) {
        let state = &mut *self.state.lock();
        let mut dropped: HashSet<K> = state.keys_of.remove(owner).into_iter().flatten().collect();
        let mut keys = Vec::new();
        for (key, want) in wants {
            dropped.remove(&key);
            state.put(&key, owner, want, urgency, changed_at);
            keys.push(key);
        }
        for key in dropped {
            if state.slots.get(&key).is_some_and(|slot| slot.owner == *owner) {
                state.slots.remove(&key);
            }
        }
        if !keys.is_empty() {
            state.keys_of.insert(owner.clone(), keys);
        }
        self.wake.notify_one();
    }

    /// Replaces one key's want, for a caller that keeps track of owners' keys itself.
    pub fn set(&self, key: K, owner: &Owner, want: Option<Want>) {
        let mut state = self.state.lock();
        match want {
            Some(want) => state.put(&key, owner, want, Urgency::Bulk, None),
            None => drop(state.slots.remove(&key)),
        }
        self.wake.notify_one();
    }

    pub fn progress(&self, key: &K, want: &Want) -> Progress {
        let state = self.state.lock();
        state.slots.get(key).filter(|slot| slot.want == *want).map_or(Progress::Pending, |slot| slot.progress.clone())
    }

    /// Has a key looked at again, because the world may have moved.
    pub fn recheck(&self, key: &K, urgency: Urgency) {
        self.state.lock().enqueue(key, urgency);
        self.wake.notify_one();
    }

    pub fn recheck_where(&self, selected: impl Fn(&K) -> bool) {
        let state = &mut *self.state.lock();
        let keys: Vec<K> = state.slots.keys().filter(|key| selected(key)).cloned().collect();
        keys.iter().for_each(|key| state.enqueue(key, Urgency::Bulk));
        self.wake.notify_one();
    }

    /// Whether a key is wanted, and neither done nor refused.
    pub fn is_underway(&self, key: &K) -> bool {
        self.state.lock().slots.get(key).is_some_and(|slot| match &slot.progress {
            Progress::Pending => true,
            Progress::Done => false,
            Progress::Failed(failure) => matches!(failure, Failure::Waiting(_) | Failure::Outage(_)),
        })
    }

    /// Has the reconciler look at the owner of a key.
    pub fn announce(&self, key: &K) {
        if let Some(slot) = self.state.lock().slots.get(key) {
            self.news.send(slot.owner.clone()).ok();
        }
    }

    pub fn announce_owner(&self, owner: &Owner) {
        self.news.send(owner.clone()).ok();
    }

    /// Whether jobs are waiting for a place.
    pub fn has_backlog(&self) -> bool {
        self.state.lock().queues.iter().any(|queue| !queue.is_empty())
    }

    pub fn announce_where(&self, selected: impl Fn(&K) -> bool) {
        for (_, slot) in self.state.lock().slots.iter().filter(|(key, _)| selected(key)) {
            self.news.send(slot.owner.clone()).ok();
        }
    }

    /// Works jobs off for ever, about `limit` at a time and never two for one key.
    pub async fn run<F>(self: Arc<Self>, limit: usize, work: impl Fn(Job<K>) -> F)
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        loop {
            let next = self.state.lock().take(limit);
            let Some(job) = next else {
                self.wake.notified().await;
                continue;
            };
            let (list, key, want) = (self.clone(), job.key.clone(), job.want.clone());
            let result = work(job);
            tokio::spawn(async move { list.finish(key, &want, result.await) });
        }
    }

    fn finish(self: &Arc<Self>, key: K, want: &Want, result: Result<(), Failure>) {
        let state = &mut *self.state.lock();
        state.running.remove(&key);
        self.wake.notify_one();
        let Some(slot) = state.slots.get_mut(&key) else { return };
        if let Some(urgency) = slot.queued {
            state.queues[urgency as usize].push_back(key.clone());
        }
        if slot.want != *want {
            return;
        }
        slot.retry += 1;
        match &result {
            Ok(()) | Err(Failure::Waiting(_)) => slot.failures = 0,
            Err(failure) => {
                let lasting = matches!(failure, Failure::Refused(_) | Failure::Foreign(_));
                let longest = if lasting { LONGEST_RETRY_AFTER_REFUSAL } else { LONGEST_RETRY };
                let delay = granary_runtime::backoff(FIRST_RETRY, longest).nth(slot.failures).unwrap_or(longest);
                slot.failures = (slot.failures + 1).min(16);
                tokio::spawn(self.clone().retry(key.clone(), slot.retry, delay));
            }
        }
        if let Some(changed_at) = slot.changed_at.take_if(|_| result.is_ok()) {
            self.latency.observe(Timestamp::now().duration_since(changed_at).as_secs_f64());
        }
        let progress = result.map_or_else(Progress::Failed, |()| Progress::Done);
        if progress != slot.progress {
            match &progress {
                Progress::Failed(Failure::Waiting(reason) | Failure::Underway(reason)) => {
                    debug!(owner = %slot.owner, "{reason}")
                }
                Progress::Failed(failure) => {
                    warn!(owner = %slot.owner, reason = ?failure.reason(), "{key} is not up to date")
                }
                _ => {}
            }
            slot.progress = progress;
            self.news.send(slot.owner.clone()).ok();
        }
    }

    async fn retry(self: Arc<Self>, key: K, retry: u64, delay: Duration) {
        tokio::time::sleep(delay).await;
        if self.state.lock().slots.get(&key).is_some_and(|slot| slot.retry == retry) {
            self.recheck(&key, Urgency::Bulk);
        }
    }
}

impl<K: Clone + Eq + Hash> State<K> {
    fn put(&mut self, key: &K, owner: &Owner, want: Want, urgency: Urgency, changed_at: Option<Timestamp>) {
        if !self.slots.get(key).is_some_and(|slot| slot.owner == *owner && slot.want == want) {
            let slot = Slot {
                owner: owner.clone(),
                want,
                progress: Progress::Pending,
                queued: None,
                failures: 0,
                retry: 0,
                changed_at,
            };
            self.slots.insert(key.clone(), slot);
            self.enqueue(key, urgency);
        }
    }

    fn enqueue(&mut self, key: &K, urgency: Urgency) {
        let Some(slot) = self.slots.get_mut(key) else { return };
        if slot.queued.is_none_or(|queued| urgency < queued) {
            slot.queued = Some(urgency);
            self.queues[urgency as usize].push_back(key.clone());
        }
    }

    fn take(&mut self, limit: usize) -> Option<Job<K>> {
        for (urgency, limit) in [(Urgency::Edit, limit + URGENT_PLACES), (Urgency::Bulk, limit)] {
            while self.running.len() < limit
                && let Some(key) = self.queues[urgency as usize].pop_front()
            {
                // A key that is running now returns to its queue when that run finishes.
                if let Some(slot) = self.slots.get_mut(&key).filter(|slot| slot.queued == Some(urgency))
                    && self.running.insert(key.clone())
                {
                    slot.queued = None;
                    return Some(Job { key, owner: slot.owner.clone(), want: slot.want.clone() });
                }
            }
        }
        None
    }
}
