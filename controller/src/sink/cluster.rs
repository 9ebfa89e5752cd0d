//! Keeps the cluster equal to the ledgers, and touches nothing that Granary did not make.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::StreamExt;
use granary_render::{INSTANCE_LABEL, Kind, ObjectId, Owner};
use kube::{api::DynamicObject, runtime::watcher};
use parking_lot::Mutex;
use tracing::{debug, info, warn};

use super::{
    Failure, News, Urgency,
    live::{Cache, Listing, Live},
    worklist::{Job, Worklist},
};
use crate::api::{self, Address, Api, ApiError, Apply, Expect, Propagation};

/// The API server's throughput stops growing at about this many calls at a time.
const CONCURRENCY: usize = 16;

pub struct Cluster {
    pub(super) work: Arc<Worklist<ObjectId>>,
    api: Api,
    instance: String,
    cache: Mutex<Cache>,
}

impl Cluster {
    pub fn new(api: Api, instance: String, news: News) -> Arc<Self> {
        Arc::new(Self { work: Worklist::new(news), api, instance, cache: Mutex::default() })
    }

    pub async fn run(self: Arc<Self>) {
        // Other kinds are watched from their first use, so that an installation needs no rights for the rest.
        self.listing(Kind::Deployment);
        self.listing(Kind::Service);
        self.work.clone().run(CONCURRENCY, |job| self.clone().carry_out(job)).await;
    }

    async fn carry_out(self: Arc<Self>, job: Job<ObjectId>) -> Result<(), Failure> {
        let id = &job.key;
        match self.listing(id.kind) {
            Listing::Complete => {}
            Listing::Started => {
                return Err(Failure::Waiting(format!("listing the cluster's {}", id.kind.plural())));
            }
            Listing::Failing(reason) => return Err(Failure::Waiting(reason)),
        }
        let known = self.cache.lock().objects.get(id).cloned();
        if !job.want.present {
            return self.remove(&job).await;
        }
        match self.put(&job, known).await {
            // The watch is behind, or the object lacks our labels and so is not watched.
            Err(Attempt::Stale) => self.put(&job, self.look_up(id).await?).await,
            other => other,
        }
        .map_err(|attempt| match attempt {
            Attempt::Stale => Failure::Outage(format!("{id} keeps changing")),
            Attempt::Failed(failure) => failure,
        })
    }

    async fn put(&self, Job { key: id, owner, want }: &Job<ObjectId>, live: Option<Live>) -> Result<(), Attempt> {
        if let Some(live) = &live {
            if let Some(maker) = self.other_maker(live, owner) {
                let remedy =
                    format!("choose another name, or have an operator run `granary adopt {}/{}`", id.kind, id.name);
                return Err(Failure::Foreign(format!("{id} exists and {maker}: {remedy}")).into());
            }
            if live.terminating {
                return Err(Failure::Outage(format!("{id} is still being deleted")).into());
            }
            if live.matches(&want.manifest) {
                return Ok(());
            }
        }
        let object =
            serde_json::from_str(want.manifest.json.get()).map_err(|error| Failure::Refused(error.to_string()))?;
        let apply = Apply {
            expect: live.as_ref().map_or(Expect::Absent, |live| Expect::Uid(&live.uid)),
            take_over: live.as_ref().is_some_and(|live| live.hand_edited),
            dry_run: false,
        };
        let applied = match self.api.apply(&Address::of(id), &object, apply).await {
            Err(ApiError::Stale) => return Err(Attempt::Stale),
            other => other.map_err(|error| failure(id, &error))?,
        };
        match live {
            Some(live) if live.digest.as_ref() == Some(&want.manifest.digest) => {
                info!(%owner, "put back {id}, which had been edited")
            }
            _ => debug!(%owner, "applied {id}"),
        }
        let mut applied = Live::of(applied);
        applied.settled = true;
        self.cache.lock().observe(id, applied);
        Ok(())
    }

    async fn remove(&self, Job { key: id, owner, .. }: &Job<ObjectId>) -> Result<(), Failure> {
        // Asked afresh: an object that the watch has not shown yet would otherwise be left behind for good.
        let Some(live) = self.look_up(id).await?.filter(|live| self.other_maker(live, owner).is_none()) else {
            return Ok(());
        };
        if !live.terminating {
            self.api
                .delete(&Address::of(id), &live.uid, Propagation::Background)
                .await
                .map_err(|error| failure(id, &error))?;
            info!(%owner, "deleted {id}");
        }
        self.cache.lock().observe_deletion(id, &live.uid);
        Ok(())
    }

    /// Who made a live object, unless it was this installation for this owner.
    fn other_maker(&self, live: &Live, owner: &Owner) -> Option<String> {
        match (&live.instance, &live.owner) {
            (Some(instance), _) if *instance != self.instance => {
                Some(format!("belongs to the Granary installation {instance:?}"))
            }
            (_, Some(maker)) if *maker != owner.to_string() => Some(format!("belongs to {maker}")),
            // Either mark will do, since an edit may have removed the other.
            (None, None) => Some("was not made by Granary".to_owned()),
            _ => None,
        }
    }

    async fn look_up(&self, id: &ObjectId) -> Result<Option<Live>, Failure> {
        let live = self.api.get(&Address::of(id)).await.map_err(|error| failure(id, &error))?.map(Live::of);
        self.cache.lock().objects.remove(id);
        if let Some(live) = live.as_ref().filter(|live| live.instance.as_ref() == Some(&self.instance)) {
            self.cache.lock().observe(id, live.clone());
        }
        Ok(live)
    }

    /// How far the watch on a kind has come, starting it if need be.
    fn listing(self: &Arc<Self>, kind: Kind) -> Listing {
        let mut cache = self.cache.lock();
        let start = || {
            tokio::spawn(self.clone().watch(kind));
            Listing::Started
        };
        cache.listings.entry(kind).or_insert_with(start).clone()
    }

    async fn watch(self: Arc<Self>, kind: Kind) {
        let config = watcher::Config::default().labels(&format!("{INSTANCE_LABEL}={}", self.instance));
        let mut events = std::pin::pin!(watcher(self.api.all(kind), config));
        let backoff = || granary_runtime::backoff(Duration::from_millis(100), Duration::from_secs(2));
        let (mut delays, mut last_fault) = (backoff(), String::new());
        let mut listed = HashMap::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => {
                    listed.clear();
                    continue;
                }
                Ok(watcher::Event::InitApply(object)) => listed.extend([sighting(kind, object)]),
                Ok(watcher::Event::InitDone) => {
                    self.cache.lock().replace(kind, std::mem::take(&mut listed));
                    self.work.recheck_where(|id| id.kind == kind);
                }
                Ok(watcher::Event::Apply(object)) => {
                    let (id, live) = sighting(kind, object);
                    if self.cache.lock().observe(&id, live) {
                        self.work.recheck(&id, Urgency::Edit);
                    }
                }
                Ok(watcher::Event::Delete(object)) => {
                    let (id, live) = sighting(kind, object);
                    self.cache.lock().observe_deletion(&id, &live.uid);
                    self.work.recheck(&id, Urgency::Edit);
                }
                Err(error) => {
                    let fault = format!("cannot watch the cluster's {}: {}", kind.plural(), api::root_cause(&error));
                    if fault != last_fault {
                        self.report_watch_fault(kind, &fault);
                        last_fault = fault;
                    }
                    tokio::time::sleep(delays.next().unwrap_or_default()).await;
                    continue;
                }
            }
            (delays, last_fault) = (backoff(), String::new());
        }
    }

    fn report_watch_fault(&self, kind: Kind, fault: &str) {
        warn!("{fault}");
        let mut cache = self.cache.lock();
        if cache.listings.get(&kind) != Some(&Listing::Complete) {
            cache.listings.insert(kind, Listing::Failing(fault.to_owned()));
            self.work.recheck_where(|id| id.kind == kind);
        }
    }
}

enum Attempt {
    /// The live object is not the one that we knew of.
    Stale,
    Failed(Failure),
}

impl From<Failure> for Attempt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

fn failure(id: &ObjectId, error: &ApiError) -> Failure {
    let reason = format!("{id}: {error}");
    match error {
        ApiError::Refused { .. } => Failure::Refused(reason),
        ApiError::Allocated(_) => Failure::Allocated(reason),
        ApiError::Stale | ApiError::Unavailable(_) => Failure::Outage(reason),
    }
}

fn sighting(kind: Kind, object: DynamicObject) -> (ObjectId, Live) {
    let DynamicObject { metadata, data: mut content, .. } = object;
    let id = ObjectId { kind, namespace: metadata.namespace.clone(), name: metadata.name.clone().unwrap_or_default() };
    content["metadata"] = serde_json::to_value(metadata).unwrap_or_default();
    (id, Live::of(content))
}
