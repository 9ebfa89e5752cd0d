//! Watching the cluster, one kind at a time, to see edits and rollouts as they happen.

use std::{collections::HashMap, sync::Arc};

use futures::{StreamExt, TryStreamExt};
use granary_render::{INSTANCE_LABEL, Kind, ObjectId};
use kube::runtime::watcher::{self, Event};
use tracing::warn;

use super::{Cluster, Live, cache::Listing};
use crate::{
    api::{self, Sent},
    sink::Urgency,
};

impl Cluster {
    /// How far the watch on a kind has come, starting it if need be.
    pub(super) fn listing(self: &Arc<Self>, kind: Kind) -> Listing {
        let mut cache = self.cache.lock();
        let start = || {
            tokio::spawn(self.clone().watch(kind));
            Listing::Started
        };
        cache.listings.entry(kind).or_insert_with(start).clone()
    }

    async fn watch(self: Arc<Self>, kind: Kind) {
        let everything = watcher::Config::default();
        let mut events = match kind {
            // Granary uses these without having made them. A Node's status is large, and of no use here.
            Kind::Node => api::watch(self.api.all::<true>(kind), everything)
                .map_ok(|event| api::map_event(event, Sent::from))
                .boxed(),
            Kind::Namespace | Kind::StorageClass => api::watch(self.api.all::<false>(kind), everything),
            _ => api::watch(self.api.all(kind), everything.labels(&format!("{INSTANCE_LABEL}={}", self.instance))),
        };
        let mut listed = HashMap::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => listed.extend(sighting(kind, object)),
                Ok(Event::InitDone) => {
                    self.cache.lock().replace(kind, std::mem::take(&mut listed));
                    self.work.recheck_where(|id| id.kind == kind);
                    self.work.announce_where(|id| id.kind == kind || (kind == Kind::Node && id.kind.is_workload()));
                }
                Ok(Event::Apply(object)) => {
                    let Some((id, live)) = sighting(kind, object) else { continue };
                    let change = self.cache.lock().observe(&id, live);
                    if change.content {
                        self.announce_guests(&id);
                        self.work.recheck(&id, Urgency::Edit);
                    }
                    if change.rollout {
                        self.work.announce(&id);
                    }
                }
                Ok(Event::Delete(object)) => {
                    let Some((id, live)) = sighting(kind, object) else { continue };
                    self.cache.lock().observe_deletion(&id, &live);
                    self.work.recheck(&id, Urgency::Edit);
                    self.work.announce(&id);
                    self.announce_guests(&id);
                }
                Err(cause) => {
                    self.report_watch_fault(kind, &format!("cannot watch the cluster's {}: {cause}", kind.plural()))
                }
            }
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

fn sighting(kind: Kind, object: Sent) -> Option<(ObjectId, Live)> {
    let live = Live::of(kind, &object).inspect_err(|failure| warn!("{}", failure.reason())).ok()?;
    Some((ObjectId { kind, namespace: object.metadata.namespace, name: object.metadata.name? }, live))
}
