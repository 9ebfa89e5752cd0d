//! Salt's ways of selecting nodes.

use crate::{Glob, GlobError, NodeName, Value};

/// A selection of nodes.
#[derive(Clone, Debug)]
pub struct Target {
    globs: Vec<Glob>,
}

/// Why a target is not valid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    /// Nothing was given.
    #[error("the target is empty; use '*' for every node")]
    Empty,
    /// The glob is refused.
    #[error(transparent)]
    Glob(#[from] GlobError),
}

impl Target {
    /// The nodes whose name matches one of the comma-separated globs.
    pub fn glob(target: &str) -> Result<Target, TargetError> {
        if target.trim().is_empty() {
            return Err(TargetError::Empty);
        }
        // The whole comes first, as a comma may be a member of a set: `cmp0[1,2]`.
        let mut patterns: Vec<_> = std::iter::once(target).chain(target.split(',').map(str::trim)).collect();
        patterns.dedup();
        Ok(Target { globs: patterns.into_iter().map(Glob::new).collect::<Result<_, _>>()? })
    }

    /// Whether the node with this name and these grains is selected. A glob reads only the name.
    pub fn matches(&self, node: &NodeName, _grains: &Value) -> bool {
        self.globs.iter().any(|glob| glob.matches(node.as_str()))
    }
}
