//! The store of a single controller: one SQLite file.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use rayon::prelude::*;
use rusqlite::Connection;
use tokio::task::block_in_place;

use super::{Change, FORMAT, Key, Record, Store, check_format};

pub struct Sqlite {
    path: PathBuf,
    connection: Mutex<Connection>,
}

impl Sqlite {
    pub fn path(state_dir: &Path) -> PathBuf {
        state_dir.join("granary.db")
    }

    /// Opens the store in a state folder, or starts one.
    pub fn open(state_dir: &Path) -> anyhow::Result<Self> {
        let path = Self::path(state_dir);
        if !path.try_exists().with_context(|| unusable(&path))? {
            create(&path).with_context(|| format!("cannot create the store {}", path.display()))?;
        }
        // It holds the CA's key, and a copy from a backup may have come with any mode.
        if path.metadata().is_ok_and(|store| store.permissions().mode() & 0o007 != 0) {
            fs::set_permissions(&path, PermissionsExt::from_mode(0o600))
                .with_context(|| format!("cannot keep others from reading {}", path.display()))?;
        }
        let connection = connect(&path).with_context(|| unusable(&path))?;
        Ok(Self { path, connection: Mutex::new(connection) })
    }

    fn read(&self) -> anyhow::Result<Vec<(Key, Record)>> {
        let connection = self.connection.lock();
        let mut statement = connection.prepare("SELECT key, json, checksum FROM records")?;
        let rows: Vec<(String, String, String)> =
            statement.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        rows.into_par_iter()
            .map(|(key, json, expected)| {
                ensure!(checksum(&key, &json) == expected, "the record {key:?} does not match its checksum");
                let key = key.parse()?;
                Record::decode(&key, json.as_bytes()).map(|record| (key, record))
            })
            .collect()
    }

    fn write(&self, changes: &[Change]) -> anyhow::Result<()> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        for (key, record) in changes {
            let key = key.to_string();
            match record.as_ref().map(serde_json::to_string).transpose()? {
                Some(json) => transaction
                    .prepare_cached("INSERT INTO records VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE SET json = ?2, checksum = ?3")?
                    .execute((&key, &json, checksum(&key, &json)))?,
                None => transaction.prepare_cached("DELETE FROM records WHERE key = ?1")?.execute([key])?,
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
        "the store {} is corrupt or unusable, and nothing was changed. Move it away with its -wal file, then restore \
         it from a backup or enrol the nodes again (their objects stay)",
        path.display()
    )
}

/// SQLite checks its pages' structure but not what they hold, and a changed byte would reach the cluster.
fn checksum(key: &str, json: &str) -> String {
    granary_runtime::digest(&[key.as_bytes(), json.as_bytes()])
}

/// A store appears whole or not at all, so one without its table is damaged and never merely new.
fn create(path: &Path) -> anyhow::Result<()> {
    let draft = path.with_extension("new");
    // SQLite would make it world-readable, and gives its log the same mode.
    let file = File::options().create(true).write(true).truncate(true).mode(0o600).open(&draft)?;
    Connection::open(&draft)?.execute_batch(&format!(
        "PRAGMA journal_mode = OFF;
         CREATE TABLE records (key TEXT PRIMARY KEY, json TEXT NOT NULL, checksum TEXT NOT NULL) STRICT;
         PRAGMA user_version = {FORMAT}"
    ))?;
    file.sync_all()?;
    // The log of a store that was moved away would be taken for this one's.
    fs::remove_file(log_of(path)).ok();
    Ok(fs::rename(draft, path)?)
}

fn log_of(path: &Path) -> PathBuf {
    path.with_extension("db-wal")
}

fn connect(path: &Path) -> anyhow::Result<Connection> {
    // SQLite takes an empty file for a new store, and drops a log that it does not recognize, both in silence.
    ensure!(path.metadata()?.len() > 0, "it is empty");
    let mut magic = [0; 3];
    if File::open(log_of(path)).and_then(|mut log| log.read_exact(&mut magic)).is_ok() {
        // A power cut can leave zeros in a log that held no commit yet.
        ensure!(matches!(magic, [0x37, 0x7f, 0x06] | [0, 0, 0]), "its -wal file is not a log");
    }
    let connection = Connection::open(path)?;
    let verdict: String = connection.pragma_query_value(None, "quick_check", |row| row.get(0))?;
    ensure!(verdict == "ok", "{verdict}");
    let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    check_format(format)?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
    Ok(connection)
}
