//! A whole store as one JSON document, for backups and for moving between stores.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Change, FORMAT, Key, Record, Store, check_format};

#[derive(Serialize, Deserialize)]
struct Backup<R> {
    format: u32,
    records: BTreeMap<String, R>,
}

pub async fn export(store: &dyn Store) -> anyhow::Result<String> {
    let records = store.load().await?;
    ensure!(!records.is_empty(), "the store is empty: check --store, and --state-dir or --namespace");
    let records = records.into_iter().map(|(key, record)| (key.to_string(), record)).collect();
    Ok(serde_json::to_string(&Backup { format: FORMAT, records })? + "\n")
}

/// Makes the store equal to a backup, and returns how many records that has.
pub async fn import(store: &dyn Store, backup: &str, replace: bool) -> anyhow::Result<usize> {
    let records = read(backup).context("the backup is unusable, and nothing was changed")?;
    let present = store.load().await?;
    ensure!(replace || present.is_empty(), "the store is not empty: pass --replace to discard all that it holds");

    // The CA goes out first and comes in last, so that no controller starts on half an import.
    let (count, kept) = (records.len(), HashSet::<&Key>::from_iter(records.iter().map(|(key, _)| key)));
    let surplus =
        Vec::from_iter(present.into_iter().filter(|(key, _)| !kept.contains(key)).map(|(key, _)| (key, None)));
    let changes = records.into_iter().map(|(key, record)| (key, Some(record)));
    let (authority, rest): (Vec<Change>, Vec<Change>) = changes.partition(|(key, _)| *key == Key::Authority);
    for step in [vec![(Key::Authority, None)], surplus, rest, authority] {
        if let Some((key, reason)) = store.commit(step).await.pop() {
            bail!("cannot import {key}: {reason}. Mend that, and import again with --replace");
        }
    }
    Ok(count)
}

fn read(text: &str) -> anyhow::Result<Vec<(Key, Record)>> {
    // Only the place is told, because serde's message may quote a secret.
    let backup: Backup<&RawValue> = serde_json::from_str(text.trim_start_matches('\u{feff}')).or_else(|error| {
        bail!("it is cut off or not from `granary store export` (line {}, column {})", error.line(), error.column())
    })?;
    check_format(backup.format)?;
    ensure!(backup.records.contains_key(&Key::Authority.to_string()), "it has no CA");
    let record = |(key, json): (String, &RawValue)| {
        let key = key.parse()?;
        Record::decode(&key, json.get().as_bytes()).map(|record| (key, record))
    };
    backup.records.into_iter().map(record).collect()
}
