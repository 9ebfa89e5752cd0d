//! Watching the cluster, one kind at a time, to see edits and rollouts as they happen.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, stream};
use granary_render::{INSTANCE_LABEL, Kind, ObjectId};
use kube::{api::DynamicObject, runtime::watcher};
use tracing::warn;

use super::{
    Cluster,
    live::{Listing, Live},
};
use crate::{api, sink::Urgency};

/// kube takes a watch for dead when it is silent for 5 s longer than this. A new one costs a single request.
const WATCH_SECONDS: u32 = 60;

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
        let config = match kind {
            // Granary uses these without having made them.
            Kind::Node | Kind::Namespace => watcher::Config::default(),
            _ => watcher::Config::default().labels(&format!("{INSTANCE_LABEL}={}", self.instance)),
        };
        let mut events = std::pin::pin!(events(self.api.all(kind), config.timeout(WATCH_SECONDS)));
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
                    self.work.announce_where(|id| id.kind == kind);
                }
                Ok(watcher::Event::Apply(object)) => {
                    let (id, live) = sighting(kind, object);
                    let change = self.cache.lock().observe(&id, live);
                    if change.content {
                        self.work.recheck(&id, Urgency::Edit);
                    }
                    if change.rollout {
                        self.work.announce(&id);
                    }
                }
                Ok(watcher::Event::Delete(object)) => {
                    let (id, live) = sighting(kind, object);
                    self.cache.lock().observe_deletion(&id, &live.uid);
                    self.work.recheck(&id, Urgency::Edit);
                    self.work.announce(&id);
                }
                Err(cause) => {
                    let fault = format!("cannot watch the cluster's {}: {cause}", kind.plural());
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

/// kube's watcher, started afresh when a list gets no answer: it would wait for that for ever.
fn events(
    objects: kube::Api<DynamicObject>,
    config: watcher::Config,
) -> impl Stream<Item = Result<watcher::Event<DynamicObject>, String>> {
    let start = move || watcher(objects.clone(), config.clone()).boxed();
    stream::unfold((start(), start, true), |(mut events, start, was_listing)| async move {
        let patience = if was_listing { api::DEADLINE } else { Duration::MAX };
        let Ok(event) = tokio::time::timeout(patience, events.next()).await else {
            return Some((Err(format!("no answer within {} s", patience.as_secs())), (start(), start, true)));
        };
        let event = event?.map_err(|error| api::root_cause(&error));
        let is_listing = match event {
            Ok(watcher::Event::Init) => true,
            Ok(watcher::Event::InitDone) => false,
            _ => was_listing,
        };
        Some((event, (events, start, is_listing)))
    })
}

fn sighting(kind: Kind, object: DynamicObject) -> (ObjectId, Live) {
    let DynamicObject { metadata, data: mut content, .. } = object;
    let id = ObjectId { kind, namespace: metadata.namespace.clone(), name: metadata.name.clone().unwrap_or_default() };
    content["metadata"] = serde_json::to_value(metadata).unwrap_or_default();
    (id, Live::of(kind, content))
}
