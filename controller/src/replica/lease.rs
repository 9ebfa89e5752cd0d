//! Electing the leader with a Lease. No two clocks are compared: each replica times what it sees itself.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tracing::warn;

use crate::api::{self, Address, Api, ApiError};

const API_VERSION: &str = "coordination.k8s.io/v1";
const ADDRESS_ANNOTATION: &str = "granary.dev/address";
/// With the agents' longest pause of 3 s, edits flow again well within 20 s of a crash.
const DURATION: Duration = Duration::from_secs(10);
/// How long after asking for a renewal the leader still writes. The rest is for calls on their way.
const TENURE: Duration = Duration::from_secs(8);
/// A busy replica needs this long for a call, and a dead connection leaves time for one more.
const PATIENCE: Duration = Duration::from_secs(5);
const RENEWAL: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(250);

pub struct Lease {
    api: Api,
    namespace: String,
    name: String,
    holder: String,
    address: String,
    /// When this replica's right to write runs out.
    fence: Arc<Mutex<Instant>>,
    /// As last seen; null if there is none.
    object: Value,
}

impl Lease {
    pub fn new(api: Api, namespace: String, instance: &str, address: String) -> anyhow::Result<Self> {
        let (name, holder) =
            (format!("granary-{}", instance.to_lowercase()), format!("{address}_{}", granary_runtime::random_id()?));
        Ok(Self {
            api,
            namespace,
            name,
            holder,
            address,
            fence: Arc::new(Mutex::new(Instant::now())),
            object: Value::Null,
        })
    }

    /// The cluster, writable only while this replica leads.
    pub fn fenced_api(&self) -> Api {
        self.api.fenced(self.fence.clone())
    }

    /// Ends when this replica is the leader. Until then, `tell` hears where the leader is.
    pub async fn win(&mut self, tell: impl Fn(Option<String>)) {
        let leases = self.api.all_in(&self.namespace, API_VERSION, "Lease", "leases");
        let mut events = api::watch(leases, watcher::Config::default().fields(&format!("metadata.name={}", self.name)));
        let (mut listed, mut free_at, mut last_fault) = (Value::Null, None, String::new());
        loop {
            let seen = tokio::select! {
                // What has arrived during a freeze is read before the time is taken to be up.
                biased;
                Some(event) = events.next() => match event.map(|event| api::map_event(event, |lease| lease.parsed())) {
                    Ok(Event::InitApply(lease)) => { listed = lease; continue }
                    Ok(Event::InitDone) => listed.take(),
                    Ok(Event::Apply(lease)) => lease,
                    // Its holder may not know yet.
                    Ok(Event::Delete(_)) => { (self.object, free_at) = (Value::Null, Some(Instant::now() + DURATION)); continue }
                    Ok(Event::Init) => continue,
                    Err(cause) => { warn!("cannot watch the Lease {}: {cause}", self.name); continue }
                },
                () = sleep_until(free_at.unwrap_or_else(Instant::now)), if free_at.is_some() => {
                    let Err(error) = self.renew().await else { return };
                    if !matches!(error, ApiError::Stale) && std::mem::replace(&mut last_fault, error.to_string()) != last_fault {
                        warn!("cannot take the Lease {}: {error}", self.name);
                    }
                    free_at = Some(Instant::now() + RETRY);
                    // The watch may have died in silence.
                    match timeout(PATIENCE, self.api.get(&self.at())).await {
                        Ok(Ok(lease)) => lease.unwrap_or_default(),
                        _ => continue,
                    }
                }
            };
            if free_at.is_none() || seen["spec"] != self.object["spec"] {
                let is_taken = holder_of(&seen).is_some_and(|holder| holder != self.holder);
                free_at = Some(Instant::now() + if is_taken { DURATION } else { Duration::ZERO });
                tell(
                    seen["metadata"]["annotations"][ADDRESS_ANNOTATION]
                        .as_str()
                        .filter(|_| is_taken)
                        .map(str::to_owned),
                );
            }
            self.object = seen;
        }
    }

    /// Ends when this replica is no longer the leader.
    pub async fn hold(&mut self) {
        loop {
            let until = *self.fence.lock();
            let renewal = async {
                sleep_until((until - (TENURE - RENEWAL)).max(Instant::now() + RETRY)).await;
                // After a freeze, both timers are up.
                if Instant::now() < until { self.renew_own().await } else { Ok(false) }
            };
            match timeout_at(until, renewal).await {
                Ok(Ok(true)) => {}
                Ok(Err(error)) => warn!("cannot renew the Lease {}: {error}", self.name),
                Ok(Ok(false)) | Err(_) => return *self.fence.lock() = Instant::now(),
            }
        }
    }

    /// Stops writing, and lets another replica take over at once.
    pub async fn release(&mut self) {
        *self.fence.lock() = Instant::now();
        let release = async {
            let mut lease = self.api.get(&self.at()).await.ok()??;
            (holder_of(&lease) == Some(&self.holder)).then_some(())?;
            lease["spec"]["holderIdentity"] = Value::Null;
            self.api.replace(&self.at(), &lease, false).await.ok()
        };
        timeout(RENEWAL, release).await.ok();
    }

    /// Whether a leader has renewed it of late, going by this machine's clock.
    pub async fn is_held(&self) -> Result<bool, ApiError> {
        let lease = self.api.get(&self.at()).await?.unwrap_or_default();
        let renewed_at = lease["spec"]["renewTime"].as_str().and_then(|at| at.parse::<Timestamp>().ok());
        Ok(holder_of(&lease).is_some() && renewed_at.is_some_and(|at| Timestamp::now() < at + DURATION))
    }

    /// Says whether it is still this replica's. An earlier renewal may have landed without an answer.
    async fn renew_own(&mut self) -> Result<bool, ApiError> {
        match self.renew().await {
            Err(ApiError::Stale | ApiError::Refused { code: 404, .. }) => {
                self.object = self.api.get(&self.at()).await?.unwrap_or_default();
                if self.object.is_null() || holder_of(&self.object) == Some(&self.holder) {
                    self.renew().await.map(|()| true)
                } else {
                    Ok(false)
                }
            }
            other => other.map(|()| true),
        }
    }

    async fn renew(&mut self) -> Result<(), ApiError> {
        let (asked_at, now) = (Instant::now(), format!("{:.6}", Timestamp::now()));
        let (spec, is_own) = (&self.object["spec"], holder_of(&self.object) == Some(&self.holder));
        let lease = json!({
            "apiVersion": API_VERSION,
            "kind": "Lease",
            "metadata": {
                "name": self.name,
                "resourceVersion": self.object["metadata"]["resourceVersion"],
                "annotations": {ADDRESS_ANNOTATION: self.address},
            },
            "spec": {
                "holderIdentity": self.holder,
                "leaseDurationSeconds": DURATION.as_secs(),
                "acquireTime": if is_own { spec["acquireTime"].clone() } else { json!(now) },
                "renewTime": now,
                "leaseTransitions": spec["leaseTransitions"].as_u64().map_or(0, |count| count + u64::from(!is_own)),
            },
        });
        let write = async {
            if self.object.is_null() {
                self.api.create(&self.at(), &lease, false).await
            } else {
                self.api.replace(&self.at(), &lease, false).await
            }
        };
        self.object =
            timeout(PATIENCE, write).await.map_err(|_| ApiError::Unavailable("no answer in time".into()))??;
        *self.fence.lock() = asked_at + TENURE;
        Ok(())
    }

    fn at(&self) -> Address {
        Address::new(API_VERSION, "leases", Some(&self.namespace), &self.name)
    }
}

fn holder_of(lease: &Value) -> Option<&str> {
    lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
}
