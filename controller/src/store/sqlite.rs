//! The store of a single controller: one SQLite file.

use std::{
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use rayon::prelude::*;
use rusqlite::Connection;
use tokio::task::block_in_place;

use super::{Change, FORMAT, Key, Record, Store};

pub struct Sqlite {
    path: PathBuf,
    connection: Mutex<Connection>,
}

impl Sqlite {
    /// Opens the store in a state folder, or starts one.
    pub fn open(state_dir: &Path) -> anyhow::Result<Self> {
        let path = state_dir.join("granary.db");
        // SQLite would make it world-readable, and gives its log the same mode.
        let created = File::options().create(true).append(true).mode(0o600).open(&path).map(drop);
        created.with_context(|| format!("cannot open the store {}", path.display()))?;
        let connection = connect(&path).with_context(|| unusable(&path))?;
        Ok(Self { path, connection: Mutex::new(connection) })
    }

    fn read(&self) -> anyhow::Result<Vec<(Key, Record)>> {
        let connection = self.connection.lock();
        let mut statement = connection.prepare("SELECT key, json FROM records")?;
        let rows: Vec<(String, String)> = statement.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        rows.into_par_iter()
            .map(|(key, json)| {
                let key = key.parse()?;
                Record::decode(&key, json.as_bytes()).map(|record| (key, record))
            })
            .collect()
    }

    fn write(&self, changes: &[Change]) -> anyhow::Result<()> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        for (key, record) in changes {
            match record {
                Some(record) => transaction
                    .prepare_cached("INSERT INTO records VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET json = ?2")?
                    .execute((key.to_string(), serde_json::to_string(record)?))?,
                None => transaction.prepare_cached("DELETE FROM records WHERE key = ?1")?.execute([key.to_string()])?,
            };
        }
        Ok(transaction.commit()?)
    }
}

impl Store for Sqlite {
    fn load(&self) -> BoxFuture<'_, anyhow::Result<Vec<(Key, Record)>>> {
        async { block_in_place(|| self.read()).with_context(|| unusable(&self.path)) }.boxed()
    }

    fn commit(&self, changes: Vec<Change>) -> BoxFuture<'_, Vec<(Key, String)>> {
        async move {
            let Err(error) = block_in_place(|| self.write(&changes)) else { return Vec::new() };
            let reason = format!("cannot write to {}: {error}", self.path.display());
            changes.into_iter().map(|(key, _)| (key, reason.clone())).collect()
        }
        .boxed()
    }
}

fn unusable(path: &Path) -> String {
    format!(
        "the store {} is corrupt or unusable, and nothing was changed. Restore it from a backup, or move it away and \
         enrol the nodes again (their objects stay)",
        path.display()
    )
}

fn connect(path: &Path) -> anyhow::Result<Connection> {
    let connection = Connection::open(path)?;
    let verdict: String = connection.pragma_query_value(None, "quick_check", |row| row.get(0))?;
    ensure!(verdict == "ok", "{verdict}");
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
    match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
        0 => connection.execute_batch(&format!(
            "BEGIN;
             CREATE TABLE records (key TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
             PRAGMA user_version = {FORMAT};
             COMMIT"
        ))?,
        FORMAT => {}
        newer => bail!("it has format {newer} and this release reads {FORMAT}: run the release that wrote it"),
    }
    Ok(connection)
}
