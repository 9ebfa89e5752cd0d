//! Join tokens. Only their hashes are kept.

use std::collections::BTreeSet;

use granary_pillar::{Glob, NodeName};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fleet, JoinError, NodeKey};
use crate::store::Key;

/// A join token, less its secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    /// A node name or a glob, in lower case.
    pub node: String,
    pub expires_at: Timestamp,
    pub uses_left: u32,
    pub auto_accept: bool,
    pub replace: bool,
    /// Nodes that joined with it and were forgotten. Their agents may still have it.
    pub barred: BTreeSet<NodeKey>,
}

impl Token {
    /// Whether an operator has spelled out the name.
    pub fn is_exact(&self) -> bool {
        !self.node.contains(['*', '?', '['])
    }

    pub(super) fn allows(&self, name: &NodeName) -> Result<(), JoinError> {
        if self.uses_left == 0 || self.barred.contains(name.key().as_str()) {
            Err(JoinError::Token)
        } else if Glob::new(&self.node).is_ok_and(|glob| glob.matches(&name.key())) {
            Ok(())
        } else {
            Err(JoinError::OtherName { allowed: self.node.clone(), name: name.clone() })
        }
    }
}

pub(super) fn hash(secret: &str) -> String {
    granary_runtime::digest(&[secret.as_bytes()])
}

impl Fleet {
    pub fn add_token(&mut self, secret: &str, token: Token) {
        let now = Timestamp::now();
        let expired: Vec<_> = self.tokens.extract_if(|_, token| token.expires_at <= now).collect();
        for (hash, _) in expired {
            self.mark_unsaved(Key::Token(hash));
        }
        self.tokens.insert(hash(secret), token);
        self.mark_unsaved(Key::Token(hash(secret)));
    }

    pub(super) fn amend_token(&mut self, hash: &str, change: impl FnOnce(&mut Token)) {
        if let Some(token) = self.tokens.get_mut(hash) {
            change(token);
            self.mark_unsaved(Key::Token(hash.to_owned()));
        }
    }
}
