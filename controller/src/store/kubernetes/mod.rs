//! The store of several replicas: objects in one namespace, which etcd replicates.
//!
//! Each write names the version that it replaces, so a deposed leader's late one overwrites nothing.

mod shelf;

use std::collections::HashMap;

use anyhow::{Context, bail, ensure};
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use jiff::Timestamp;
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use rayon::prelude::*;

use shelf::{STORE_LABEL, name_of, version_of};
pub use shelf::{Shelf, Shelved};
use tokio::task::block_in_place;

use super::{Change, Key, Record, Store};
use crate::api::{self, Address, Api, ApiError, CONCURRENCY};

pub struct Kubernetes {
    api: Api,
    namespace: String,
    instance: String,
    versions: Mutex<HashMap<Key, String>>,
}

impl Kubernetes {
    pub fn new(api: Api, namespace: String, instance: String) -> Self {
        Self { api, namespace, instance, versions: Mutex::default() }
    }

    /// Whether the cluster can hold a store.
    pub async fn check(&self) -> anyhow::Result<()> {
        let is_served = !self.api.resources(Shelf::NodeGrains.resource()[0]).await?.is_empty();
        ensure!(
            is_served,
            "the cluster has no NodeGrain resource: run `kubectl apply -k controller/deploy`, or pass --store sqlite"
        );
        Ok(())
    }

    /// The CA's record, and when it was put into this store.
    pub async fn authority(&self) -> anyhow::Result<Option<(Record, Timestamp)>> {
        let Some(secret) = self.api.get(&self.address(&Key::Authority)).await? else { return Ok(None) };
        let born_at = secret["metadata"]["creationTimestamp"].as_str().unwrap_or_default().parse()?;
        Ok(Some((Shelf::Secrets.read(&secret)?.record, born_at)))
    }

    pub fn watch(&self, shelf: Shelf) -> BoxStream<'static, Result<Event<anyhow::Result<Shelved>>, String>> {
        let [api_version, kind, plural] = shelf.resource();
        let objects = self.api.all_in(&self.namespace, api_version, kind, plural);
        let events = api::watch(objects, watcher::Config::default().labels(&self.selector()));
        events.map_ok(move |event| api::map_event(event, |object| shelf.read(&object.parsed()))).boxed()
    }

    /// Like [`Store::load`], but fetches only what differs from records that a watch has brought.
    pub async fn catch_up(&self, known: Vec<Shelved>) -> anyhow::Result<Vec<(Key, Record)>> {
        let place = |known: Shelved| ((Shelf::of(&known.key), name_of(&self.instance, &known.key)), known);
        let mut known: HashMap<_, _> = known.into_iter().map(place).collect();
        let mut current = Vec::new();
        for shelf in Shelf::ALL {
            let mut outdated = Vec::new();
            for object in self.api.list_metadata(&self.at(shelf, ""), &self.selector()).await? {
                let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
                match known.remove(&(shelf, name.clone())).filter(|known| known.version == version_of(&object)) {
                    Some(same) => current.push(same),
                    None => outdated.push(self.at(shelf, &name)),
                }
            }
            let fetched =
                stream::iter(outdated).map(|at| async move { self.api.get(&at).await }).buffer_unordered(CONCURRENCY);
            for object in fetched.try_collect::<Vec<_>>().await?.into_iter().flatten() {
                current.push(shelf.read(&object)?);
            }
        }
        Ok(self.take_in(current))
    }

    fn take_in(&self, all: Vec<Shelved>) -> Vec<(Key, Record)> {
        let (versions, records) =
            all.into_iter().map(|Shelved { key, record, version }| ((key.clone(), version), (key, record))).unzip();
        *self.versions.lock() = versions;
        records
    }

    async fn put(&self, key: &Key, record: &Record) -> anyhow::Result<()> {
        let (at, mut object) = (self.address(key), shelf::write(&self.instance, key, record)?);
        let mut version = self.versions.lock().get(key).cloned();
        // An earlier call may have landed without an answer. A deposed leader does not get past the fence again.
        for _ in 0..2 {
            object["metadata"]["resourceVersion"] = version.clone().into();
            let written = match version {
                Some(_) => self.api.replace(&at, &object, false).await,
                None => self.api.create(&at, &object, false).await,
            };
            match written {
                Ok(written) => {
                    self.versions.lock().insert(key.clone(), version_of(&written));
                    return Ok(());
                }
                Err(ApiError::Stale) if *key == Key::Authority => bail!("the store has a CA already"),
                Err(ApiError::Refused { code: 404, .. }) if version.is_some() => version = None,
                Err(ApiError::Stale) => version = self.api.get(&at).await?.as_ref().map(version_of),
                Err(error) => return Err(error.into()),
            }
        }
        bail!("something else keeps changing it")
    }

    async fn remove(&self, key: &Key) -> anyhow::Result<()> {
        let at = self.address(key);
        if let Some(object) = self.api.get(&at).await? {
            self.api.delete_version(&at, version_of(&object)).await?;
        }
        self.versions.lock().remove(key);
        Ok(())
    }

    fn address(&self, key: &Key) -> Address {
        self.at(Shelf::of(key), &name_of(&self.instance, key))
    }

    fn at(&self, shelf: Shelf, name: &str) -> Address {
        let [api_version, _, plural] = shelf.resource();
        Address::new(api_version, plural, Some(&self.namespace), name)
    }

    fn selector(&self) -> String {
        format!("{STORE_LABEL}={}", self.instance)
    }
}

impl Store for Kubernetes {
    fn load(&self) -> BoxFuture<'_, anyhow::Result<Vec<(Key, Record)>>> {
        let load = async {
            let mut all = Vec::new();
            for shelf in Shelf::ALL {
                let objects = self.api.list(&self.at(shelf, ""), &self.selector()).await;
                let objects =
                    objects.with_context(|| format!("cannot read the store in the namespace {}", self.namespace))?;
                all.extend(block_in_place(|| {
                    objects.par_iter().map(|object| shelf.read(object)).collect::<anyhow::Result<Vec<_>>>()
                })?);
            }
            Ok(self.take_in(all))
        };
        load.boxed()
    }

    fn commit(&self, changes: Vec<Change>) -> BoxFuture<'_, Vec<(Key, String)>> {
        let save = move |(key, record): Change| async move {
            let saved = match &record {
                Some(record) => self.put(&key, record).await,
                None => self.remove(&key).await,
            };
            saved
                .err()
                .map(|error| (key, format!("cannot write to the store in the namespace {}: {error:#}", self.namespace)))
        };
        stream::iter(changes).map(save).buffer_unordered(CONCURRENCY).filter_map(std::future::ready).collect().boxed()
    }
}
