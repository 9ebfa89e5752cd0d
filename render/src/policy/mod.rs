//! What a node may ask for beyond itself.

mod pattern;
mod read;
mod terms;

use granary_pillar::Glob;

use pattern::Pattern;
use terms::{Limit, Subject};

/// What the operator allows. The default lets a node run what it likes on itself, and nothing more.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    grants: Vec<Grant>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Grant {
    /// In lower case.
    nodes: Vec<Glob>,
    allowed: Vec<(Subject, Pattern)>,
    limits: Vec<(Limit, usize)>,
}
