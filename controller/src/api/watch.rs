//! Watches that outlast outages.

use std::{fmt::Debug, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::{
    Resource,
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;

use super::{DEADLINE, root_cause};

/// kube takes a watch for dead when it is silent for 5 s longer than this. A new one costs a single request.
const WATCH_SECONDS: u32 = 60;

/// kube's watcher, with pauses after faults, and started afresh when a list gets no answer, which it would wait
/// for for ever. A fault is passed on only if it differs from the one before.
pub fn watch<K>(objects: kube::Api<K>, config: watcher::Config) -> BoxStream<'static, Result<Event<K>, String>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let start = move || watcher(objects.clone(), config.clone().timeout(WATCH_SECONDS)).boxed();
    let state = (start(), start, true, None::<String>);
    let events = stream::unfold(state, |(mut events, start, mut is_listing, mut last_fault)| async move {
        let mut pauses = granary_runtime::backoff(Duration::from_millis(100), Duration::from_secs(2));
        loop {
            let patience = if is_listing { DEADLINE } else { Duration::MAX };
            let fault = match tokio::time::timeout(patience, events.next()).await {
                Ok(event) => match event? {
                    Ok(event) => {
                        is_listing = matches!(event, Event::Init | Event::InitApply(_));
                        // A list that fails again begins with `Init` too, which is no sign of recovery.
                        if matches!(event, Event::Init) && last_fault.is_some() {
                            tokio::time::sleep(pauses.nth(2).unwrap_or_default()).await;
                        } else {
                            last_fault = None;
                        }
                        return Some((Ok(event), (events, start, is_listing, last_fault)));
                    }
                    Err(error) => root_cause(&error),
                },
                Err(_) => {
                    events = start();
                    format!("no answer within {} s", patience.as_secs())
                }
            };
            if last_fault.replace(fault.clone()).as_ref() != Some(&fault) {
                return Some((Err(fault), (events, start, is_listing, last_fault)));
            }
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
        }
    });
    events.boxed()
}

pub fn map_event<K, T>(event: Event<K>, convert: impl FnOnce(K) -> T) -> Event<T> {
    match event {
        Event::Init => Event::Init,
        Event::InitApply(object) => Event::InitApply(convert(object)),
        Event::InitDone => Event::InitDone,
        Event::Apply(object) => Event::Apply(convert(object)),
        Event::Delete(object) => Event::Delete(convert(object)),
    }
}
