//! The node's key and certificate, kept in one file so that they only ever change together.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use granary_runtime::{
    files,
    tls::{Credentials, Pin},
};
use rcgen::KeyPair;
use serde::{Deserialize, Serialize};

const FORMAT: u64 = 1;

/// What a node needs to connect.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    /// The name in the certificate.
    pub node: String,
    /// The CA that issued it.
    pub pin: Pin,
    #[serde(flatten)]
    pub credentials: Credentials,
}

#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    format: u64,
    identity: Option<Identity>,
    /// The key of a join that has not been answered, in PEM.
    joining_key: Option<String>,
}

/// `STATE_DIR/identity.json`. The caller holds the folder's lock.
pub struct IdentityFile {
    path: PathBuf,
    stored: Stored,
}

impl IdentityFile {
    /// Reads the file, if there is one, and checks that it belongs to `node`.
    pub fn open(state_dir: &Path, node: &str) -> anyhow::Result<Self> {
        let path = state_dir.join("identity.json");
        let stored = match fs::read(&path) {
            Ok(bytes) => decode(&bytes).with_context(|| format!("cannot use {}", path.display()))?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Stored { format: FORMAT, identity: None, joining_key: None }
            }
            Err(error) => {
                return Err(error).with_context(|| format!("cannot read {}", path.display()));
            }
        };
        if let Some(Identity { node: owner, .. }) = &stored.identity {
            ensure!(
                owner.eq_ignore_ascii_case(node),
                "{} is the identity of node {owner}, not of {node}: pass --node {owner}, or delete the file and join with a new token",
                path.display()
            );
        }
        Ok(Self { path, stored })
    }

    /// The identity, once the node has joined.
    pub fn identity(&self) -> Option<&Identity> {
        self.stored.identity.as_ref()
    }

    /// The key to join with. It is on disk before it is used, and stays the same until a join is
    /// answered, so that a join whose reply was lost can be repeated.
    pub fn joining_key(&mut self) -> anyhow::Result<KeyPair> {
        if let Some(key) = self.stored.joining_key.as_deref().and_then(|pem| KeyPair::from_pem(pem).ok()) {
            return Ok(key);
        }
        let key = granary_runtime::tls::new_key()?;
        self.save(Stored { joining_key: Some(key.serialize_pem()), ..self.stored.clone() })?;
        Ok(key)
    }

    /// Stores the result of a join or a renewal.
    pub fn replace(&mut self, identity: Identity) -> anyhow::Result<()> {
        identity.credentials.validity().context("the controller sent an unusable certificate")?;
        let joining_key = self.stored.joining_key.clone().filter(|key| *key != identity.credentials.key);
        self.save(Stored { format: FORMAT, identity: Some(identity), joining_key })
    }

    fn save(&mut self, stored: Stored) -> anyhow::Result<()> {
        files::write_private(&self.path, &serde_json::to_vec_pretty(&stored)?)?;
        self.stored = stored;
        Ok(())
    }
}

/// The parser's own errors are dropped because they could quote the key.
fn decode(bytes: &[u8]) -> anyhow::Result<Stored> {
    const DAMAGED: &str = "it is damaged: delete it, and join with a token from `granary token create --replace`";
    let json: serde_json::Value = serde_json::from_slice(bytes).ok().context(DAMAGED)?;
    match json["format"].as_u64().context(DAMAGED)? {
        FORMAT => {}
        other => {
            bail!("it has format {other} and this agent reads format {FORMAT}: upgrade the agent")
        }
    }
    let stored: Stored = serde_json::from_value(json).ok().context(DAMAGED)?;
    if let Some(Identity { credentials, .. }) = &stored.identity {
        ensure!(credentials.validity().is_ok() && credentials.key_der().is_ok(), DAMAGED);
    }
    Ok(stored)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn join(file: &mut IdentityFile) -> String {
        let key = file.joining_key().unwrap();
        let certificate = rcgen::CertificateParams::default().self_signed(&key).unwrap().pem();
        let credentials = Credentials { certificate, key: key.serialize_pem() };
        file.replace(Identity { node: "cmp01".into(), pin: Pin::of(b"ca"), credentials }).unwrap();
        key.serialize_pem()
    }

    #[test]
    fn a_rejoin_keeps_its_new_key_and_the_old_identity_until_it_is_answered() {
        let dir = tempfile::tempdir().unwrap();
        let open = || IdentityFile::open(dir.path(), "CMP01").unwrap();
        let old = join(&mut open());
        let new = open().joining_key().unwrap().serialize_pem();
        assert_ne!(new, old);
        assert_eq!(open().identity().unwrap().credentials.key, old);
        assert_eq!(join(&mut open()), new);
        assert_eq!(open().identity().unwrap().credentials.key, new);
    }

    #[test]
    fn a_foreign_newer_or_damaged_file_is_refused_with_the_remedy() {
        let dir = tempfile::tempdir().unwrap();
        let error = |node| format!("{:#}", IdentityFile::open(dir.path(), node).err().unwrap());
        join(&mut IdentityFile::open(dir.path(), "cmp01").unwrap());
        assert!(error("cmp02").contains("pass --node cmp01"));
        for (content, remedy) in [(r#"{"format": 2}"#, "upgrade the agent"), ("[", "delete it")] {
            fs::write(dir.path().join("identity.json"), content).unwrap();
            assert!(error("cmp01").contains(remedy));
        }
    }
}
