//! A node's name, checked once so that it is safe in paths, certificates and logs.

use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

// The limits of DNS, and so of a Kubernetes Node's name.
const MAX_LENGTH: usize = 253;
const MAX_LABEL_LENGTH: usize = 63;

/// A Salt minion id, such as `cmp01.lab.example`. As in Salt, letter case matters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeName(CompactString);

/// Why some text is not a [`NodeName`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NodeNameError {
    /// Empty, or opening with punctuation.
    #[error("a node name must start with a letter or a digit, like cmp01.example.org")]
    Start,
    /// Holding this character.
    #[error("a node name may hold only letters, digits, `.`, `_` and `-`, not {0:?}")]
    Character(char),
    /// Too long as a whole.
    #[error("a node name may have at most {MAX_LENGTH} characters")]
    TooLong,
    /// With an empty or overlong label.
    #[error("each part of a node name between dots must have 1 to {MAX_LABEL_LENGTH} characters")]
    Label,
}

impl NodeName {
    /// The name as it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The first label: `cmp01` for `cmp01.lab.example`.
    pub fn short(&self) -> &str {
        self.0.split_once('.').map_or(self.as_str(), |(first, _)| first)
    }

    /// The name in lower case, under which two names collide in Kubernetes.
    pub fn key(&self) -> String {
        self.as_str().to_ascii_lowercase()
    }
}

impl FromStr for NodeName {
    type Err = NodeNameError;

    fn from_str(name: &str) -> Result<Self, NodeNameError> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
        if let Some(stray) = name.chars().find(|&c| !is_allowed(c)) {
            Err(NodeNameError::Character(stray))
        } else if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            Err(NodeNameError::Start)
        } else if name.len() > MAX_LENGTH {
            Err(NodeNameError::TooLong)
        } else if name.split('.').any(|label| label.is_empty() || label.len() > MAX_LABEL_LENGTH) {
            Err(NodeNameError::Label)
        } else {
            Ok(NodeName(name.into()))
        }
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Serialize for NodeName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for NodeName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
