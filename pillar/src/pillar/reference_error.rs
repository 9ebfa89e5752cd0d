//! Why a reference does not resolve.

use std::fmt;

use crate::yaml::{MAX_DEPTH, MAX_EXPANDED_BYTES, MAX_EXPANDED_NODES};

/// Keeps a message readable when a chain or a name is absurdly long.
const SHOWN_LINKS: usize = 16;
const SHOWN_CHARACTERS: usize = 200;

/// A reference that does not resolve, and the way to it.
#[derive(Debug, PartialEq, Eq)]
pub struct ReferenceError {
    /// The key whose value was being resolved, such as `a:b:c`.
    pub key: String,
    /// The references followed from there. The last one is at fault.
    pub chain: Vec<String>,
    /// What is wrong.
    pub fault: ReferenceFault,
}

/// What is wrong with a reference, or with the values that classes give one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReferenceFault {
    /// Nothing is at its path.
    #[error("undefined reference; define it, or write `\\${{` for a literal `${{`")]
    Undefined,
    /// It asks for the node's name, and no node was given.
    #[error("undefined reference; name the node with --node, or define it")]
    NoNode,
    /// It needs its own value.
    #[error("the references form a cycle; give one of them a value")]
    Cycle,
    /// Its `}` is missing.
    #[error("a `${{` is never closed; add the `}}`, or write `\\${{` for a literal `${{`")]
    Unclosed,
    /// It stands inside text, but refers to a list or a map.
    #[error("a list or a map cannot be part of text; refer to one of its values")]
    NotText,
    /// It is an inventory query.
    #[error("inventory queries are not supported; write the value out, or write `\\$[` for a literal `$[`")]
    Query,
    /// Classes give the key values of kinds that do not merge.
    #[error(
        "a map merges only with a map, and a list with a list; to replace the earlier value, put `~` before the key"
    )]
    Clash,
    /// A class sets a key that an earlier one wrote as `=key`.
    #[error("an earlier class made this key constant with `=`; remove the later value or the `=`")]
    Constant,
    /// Chains or nesting go too far.
    #[error("references chain or nest deeper than the limit of {MAX_DEPTH}; flatten them")]
    TooDeep,
    /// References copy too much.
    #[error(
        "references expand past the limit of {MAX_EXPANDED_NODES} values or {} MiB; use fewer",
        MAX_EXPANDED_BYTES >> 20
    )]
    TooLarge,
}

impl fmt::Display for ReferenceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.key))?;
        let hidden = self.chain.len().saturating_sub(SHOWN_LINKS);
        if hidden > 0 {
            write!(f, " -> ({hidden} more)")?;
        }
        for path in &self.chain[hidden..] {
            write!(f, " -> ${{{}}}", printable(path))?;
        }
        write!(f, ": {}", self.fault)
    }
}

impl std::error::Error for ReferenceError {}

pub(super) fn printable(name: &str) -> String {
    name.chars().take(SHOWN_CHARACTERS).flat_map(char::escape_debug).collect()
}
