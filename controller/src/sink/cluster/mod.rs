//! Keeps the cluster equal to the ledgers, and touches nothing that Granary did not make.

mod cache;
mod diagnosis;
mod events;
mod live;
mod rollout;
mod special;
mod watch;

use std::sync::Arc;

use cache::{Cache, Listing};
use diagnosis::Diagnoses;
use events::Events;
pub use events::Notice;
use granary_render::{Kind, Manifest, ObjectId, Owner};
use live::Live;
use parking_lot::Mutex;
pub use rollout::Rollout;
use serde_json::Value;
use tracing::{debug, info};

use super::{
    Failure, News, Want,
    worklist::{Job, Worklist},
};
use crate::{
    api::{Address, Api, ApiError, Apply, CONCURRENCY, Expect, Propagation},
    metrics::METRICS,
};

/// Volumes and their classes are never deleted, so a node that renames them in a loop would fill etcd.
const MAX_KEPT_PER_NODE: usize = 256;

pub struct Cluster {
    pub(super) work: Arc<Worklist<ObjectId>>,
    api: Api,
    instance: String,
    cache: Mutex<Cache>,
    diagnoses: Mutex<Diagnoses>,
    events: Events,
}

impl Cluster {
    pub fn new(api: Api, instance: String, news: News) -> Arc<Self> {
        Arc::new(Self {
            work: Worklist::new(news, METRICS.change_to_api.clone()),
            api,
            instance,
            cache: Mutex::default(),
            diagnoses: Mutex::default(),
            events: Events::default(),
        })
    }

    pub async fn run(self: Arc<Self>) {
        // Other kinds are watched from their first use, so that an installation needs no rights for the rest.
        self.listing(Kind::Deployment);
        self.listing(Kind::Service);
        let write = self.work.clone().run(CONCURRENCY, |job| self.clone().carry_out(job));
        tokio::spawn(self.clone().watch_pods());
        tokio::join!(write, self.clone().publish_events());
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    /// Whether the cluster is known to have a manifest as it is.
    pub fn has(&self, manifest: &Manifest) -> bool {
        self.cache.lock().objects.get(&manifest.id).is_some_and(|live| live.matches(manifest))
    }

    /// How the pods of a workload are doing, if the cluster has this very version of it.
    pub fn rollout(&self, manifest: &Manifest) -> Option<Rollout> {
        self.cache.lock().rollout(manifest).cloned()
    }

    /// Whether a workload has ready pods. Until its kind is listed, it may have.
    pub fn is_serving(&self, id: &ObjectId) -> bool {
        let cache = self.cache.lock();
        match cache.objects.get(id) {
            Some(live) => live.rollout.is_serving(),
            None => cache.serving_strangers.contains(id) || cache.listings.get(&id.kind) != Some(&Listing::Complete),
        }
    }

    pub fn serves_other_version(&self, owner: &Owner, manifest: &Manifest) -> bool {
        self.cache.lock().objects.get(&manifest.id).is_some_and(|live| {
            live.rollout.is_serving()
                && live.digest.as_ref() != Some(&manifest.digest)
                && self.other_maker(live, owner).is_none()
        })
    }

    async fn carry_out(self: Arc<Self>, job: Job<ObjectId>) -> Result<(), Failure> {
        let Job { key: id, want, .. } = &job;
        match self.listing(id.kind) {
            Listing::Complete => {}
            Listing::Started => return Err(Failure::Waiting(format!("listing the cluster's {}", id.kind.plural()))),
            Listing::Failing(reason) => return Err(Failure::Waiting(reason)),
        }
        let known = self.cache.lock().objects.get(id).cloned();
        match id.kind {
            Kind::Node => return self.label_node(id, want, known).await,
            kind if !want.present && !kind.is_pruned() => return Ok(()),
            // Anyone's will do.
            Kind::Namespace | Kind::StorageClass if known.as_ref().is_some_and(|live| !live.terminating) => {
                return Ok(());
            }
            kind if !kind.is_pruned() && known.is_none() && self.is_hoarding(&job.owner, kind) => {
                return Err(Failure::Refused(format!(
                    "this node has {MAX_KEPT_PER_NODE} {} already: have an operator delete those that `granary prune` lists",
                    kind.plural()
                )));
            }
            _ if !want.present => return self.remove(&job).await,
            // A Job that has run is not started again, even if someone has cleaned it away.
            Kind::Job if want.has_run || self.rollout(&want.manifest).is_some_and(|job| job.is_finished) => {
                return Ok(());
            }
            _ => self.await_prerequisites(&want.manifest)?,
        }
        let uid = match self.put(&job, known).await {
            // The watch is behind, or the object lacks our labels and so is not watched.
            Err(Attempt::Stale) => self.put(&job, self.look_up(id).await?).await,
            other => other,
        }
        .map_err(|attempt| match attempt {
            Attempt::Stale => Failure::Underway(format!("{id} is changing")),
            Attempt::Failed(failure) => failure,
        })?;
        match id.kind {
            Kind::ReplicationController => self.replace_pods(id, want, &uid).await,
            _ => Ok(()),
        }
    }

    fn is_hoarding(&self, owner: &Owner, kind: Kind) -> bool {
        let (cache, maker) = (self.cache.lock(), Some(owner.to_string()));
        *owner != Owner::Control
            && cache.objects.iter().filter(|(id, live)| id.kind == kind && live.owner == maker).count()
                >= MAX_KEPT_PER_NODE
    }

    /// New pods must find their namespace, and the new content of their ConfigMaps.
    fn await_prerequisites(&self, manifest: &Manifest) -> Result<(), Failure> {
        let namespace =
            manifest.id.namespace.clone().map(|name| ObjectId { kind: Kind::Namespace, namespace: None, name });
        let missing = namespace.into_iter().chain(manifest.config_maps()).find(|id| self.work.is_underway(id));
        missing.map_or(Ok(()), |id| Err(Failure::Underway(format!("waiting for {id}"))))
    }

    /// Returns the UID of the object once it is as wanted.
    async fn put(&self, Job { key: id, owner, want }: &Job<ObjectId>, live: Option<Live>) -> Result<String, Attempt> {
        if let Some(live) = &live {
            match self.other_maker(live, owner) {
                Some(Maker::Installation(name)) => {
                    let reason = format!(
                        "{id} belongs to the Granary installation {name:?}: choose another name, or remove it there first"
                    );
                    return Err(Failure::Refused(reason).into());
                }
                Some(Maker::Other(maker)) if !want.adopt => {
                    let remedy =
                        format!("choose another name, or have an operator run `granary adopt {}/{}`", id.kind, id.name);
                    return Err(Failure::Foreign(format!("{id} exists and {maker}: {remedy}")).into());
                }
                _ => {}
            }
            if live.terminating {
                return Err(Failure::Underway(format!("{id} is still being deleted")).into());
            }
            if live.matches(&want.manifest) {
                self.cache.lock().settle(id, live);
                return Ok(live.uid.clone());
            }
        }
        let object = object_of(want)?;
        let apply = Apply {
            expect: live.as_ref().map_or(Expect::Absent, |live| Expect::Uid(&live.uid)),
            take_over: live.as_ref().is_some_and(|live| live.hand_edited || want.adopt),
            may_recreate: !want.manifest.is_never_recreated,
            unchanged_since: live.as_ref().map(|live| live.version),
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
        let mut applied = Live::of(id.kind, &applied)?;
        applied.settle();
        let uid = applied.uid.clone();
        if self.cache.lock().observe_answer(id, applied).rollout {
            self.work.announce(id);
        }
        Ok(uid)
    }

    async fn remove(&self, Job { key: id, owner, .. }: &Job<ObjectId>) -> Result<(), Failure> {
        self.cache.lock().finished_jobs.remove(id);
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
        self.cache.lock().remove(id, &live.uid);
        Ok(())
    }

    /// Who made a live object, unless it was this installation for this owner.
    fn other_maker(&self, live: &Live, owner: &Owner) -> Option<Maker> {
        match (&live.instance, &live.owner) {
            (Some(instance), _) if *instance != self.instance => Some(Maker::Installation(instance.clone())),
            (_, Some(maker)) if *maker != owner.to_string() => Some(Maker::Other(format!("belongs to {maker}"))),
            // Either mark will do, since an edit may have removed the other.
            (None, None) => Some(Maker::Other("was not made by Granary".to_owned())),
            _ => None,
        }
    }

    async fn look_up(&self, id: &ObjectId) -> Result<Option<Live>, Failure> {
        let object = self.api.get_as(&Address::of(id)).await.map_err(|error| failure(id, &error))?;
        let live = object.map(|object| Live::of(id.kind, &object)).transpose()?;
        let mut cache = self.cache.lock();
        cache.objects.remove(id);
        cache.serving_strangers.remove(id);
        match &live {
            Some(live) if live.instance.as_ref() == Some(&self.instance) => _ = cache.observe(id, live.clone()),
            Some(live) if live.rollout.is_serving() => _ = cache.serving_strangers.insert(id.clone()),
            _ => {}
        }
        Ok(live)
    }
}

enum Maker {
    Installation(String),
    /// One that an operator can adopt from.
    Other(String),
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

fn object_of(want: &Want) -> Result<Value, Failure> {
    serde_json::from_str(want.manifest.json.get()).map_err(|error| Failure::Refused(error.to_string()))
}
