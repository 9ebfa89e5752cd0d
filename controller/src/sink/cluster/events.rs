//! Refusals and failures as Kubernetes Events, once each, and behind all other work.

use std::{collections::HashMap, sync::Arc, time::Duration};

use granary_render::{Kind, ObjectId, Owner};
use granary_runtime::output::clipped;
use indexmap::IndexSet;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{sync::Notify, time::sleep};
use tracing::debug;

use super::Cluster;
use crate::api::{Address, ApiError};

/// Events live for an hour, so at this pace even a fleet of ever new faults keeps them under 20,000.
const PACE: Duration = Duration::from_millis(200);
const MAX_MESSAGE_CHARS: usize = 1000;

/// Something that is wrong now.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub about: ObjectId,
    /// `Refused` or `Failed`.
    pub reason: &'static str,
    pub message: String,
}

#[derive(Default)]
pub struct Events {
    state: Mutex<State>,
    bell: Notify,
}

#[derive(Default)]
struct State {
    /// Each owner's notices, and whether the cluster has heard of them.
    standing: HashMap<Owner, Vec<(Notice, bool)>>,
    queue: IndexSet<Owner>,
}

impl State {
    /// Owners take turns, so that one with many faults does not keep the others waiting.
    fn next(&mut self) -> Option<(Owner, Notice)> {
        while let Some(owner) = self.queue.shift_remove_index(0) {
            let notices = self.standing.get(&owner).into_iter().flatten();
            if let Some((notice, _)) = notices.into_iter().find(|(_, is_told)| !is_told) {
                self.queue.insert(owner.clone());
                return Some((owner, notice.clone()));
            }
        }
        None
    }
}

impl Cluster {
    /// Replaces what is wrong with an owner. What has passed before its turn is never told.
    pub fn set_notices(&self, owner: &Owner, notices: Vec<Notice>) {
        let mut state = self.events.state.lock();
        let before = state.standing.remove(owner).unwrap_or_default();
        let was_told = |notice: &Notice| before.iter().any(|(known, is_told)| *is_told && known == notice);
        let notices = Vec::from_iter(notices.into_iter().map(|notice| {
            let is_told = was_told(&notice);
            (notice, is_told)
        }));
        if notices.iter().any(|(_, is_told)| !is_told) {
            state.queue.insert(owner.clone());
            self.events.bell.notify_one();
        }
        if !notices.is_empty() {
            state.standing.insert(owner.clone(), notices);
        }
    }

    pub(super) async fn publish_events(self: Arc<Self>) {
        loop {
            let next = self.events.state.lock().next();
            let Some((owner, notice)) = next else {
                self.events.bell.notified().await;
                continue;
            };
            if !self.work.has_backlog() {
                let outcome = self.tell(&owner, &notice).await.inspect_err(|error| debug!(%owner, "no Event: {error}"));
                if !matches!(outcome, Err(ApiError::Unavailable(_))) {
                    let mut state = self.events.state.lock();
                    let notices = state.standing.get_mut(&owner).into_iter().flatten();
                    notices.filter(|(known, _)| *known == notice).for_each(|(_, is_told)| *is_told = true);
                }
            }
            sleep(PACE).await;
        }
    }

    /// The name follows from the content, so that a restarted controller finds what it has told before.
    async fn tell(&self, owner: &Owner, Notice { about, reason, message }: &Notice) -> Result<(), ApiError> {
        let message = clipped(&format!("{owner}: {message}"), MAX_MESSAGE_CHARS);
        let digest = granary_runtime::digest(&[self.instance.as_bytes(), about.name.as_bytes(), message.as_bytes()]);
        let (name, namespace) = (format!("granary.{}", &digest[..20]), about.namespace.as_deref().unwrap_or("default"));
        let at = Address::new("v1", "events", Some(namespace), &name);
        if self.api.get(&at).await?.is_some() {
            return Ok(());
        }
        // `kubectl describe` finds events by UID, and a Node's by its name in that place.
        let live = self.cache.lock().objects.get(about).map(|live| live.uid.clone());
        let uid = if about.kind == Kind::Node { Some(about.name.clone()) } else { live };
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": namespace},
            "involvedObject": {
                "apiVersion": about.kind.api_version(),
                "kind": about.kind,
                "namespace": about.namespace,
                "name": about.name,
                "uid": uid,
            },
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "granary"},
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        });
        self.api.create(&at, &event, false).await.map(drop)
    }
}
