//! What a node may ask for beyond itself.
//!
//! `read` turns the operator's file into grants, whose vocabulary is in `terms` and whose values are
//! `pattern`s. `wants` lists all that a definition asks of the cluster, and a `judge` holds that
//! against what is the node's own and what it has been granted. `quota` counts towards the limits.

mod judge;
mod pattern;
mod quota;
mod read;
mod terms;
mod wants;

use std::collections::HashMap;

use granary_pillar::Glob;

pub(crate) use judge::Judge;
use pattern::Pattern;
pub use quota::Quota;
use terms::{Limit, Subject};

use crate::model::DEFAULT_NAMESPACE;
use crate::roster::Seat;

/// What the operator allows. The default lets a node run what it likes on itself, and nothing more.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    grants: Vec<Grant>,
    /// Places in `grants` by a node's name in lower case, so that a grant for each node stays cheap.
    by_name: HashMap<String, Vec<usize>>,
    by_glob: Vec<(Glob, usize)>,
}

impl Policy {
    fn grants_to(&self, node: &str) -> Vec<&Grant> {
        let matched = self.by_glob.iter().filter(|(glob, _)| glob.matches(node)).map(|(_, place)| place);
        let places = self.by_name.get(node).into_iter().flatten().chain(matched);
        places.filter_map(|place| self.grants.get(*place)).collect()
    }
}

/// The end of every refusal. The grant comes last and fits on one line, to be copied whole.
fn remedy(node: &str, entries: &str) -> String {
    format!("to allow it, add this line under `grants:` - {{nodes: '{node}', {entries}}}")
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Grant {
    allowed: Vec<(Subject, Pattern)>,
    limits: Vec<(Limit, usize)>,
}

impl Grant {
    /// Objects are granted only in this grant's own namespaces, so that two grants never make a third.
    fn allows(&self, seat: &Seat<'_>, subject: Subject, value: &str, namespace: &str) -> bool {
        let lists = |subject, value| self.patterns(subject).any(|pattern| pattern.matches(seat, value));
        let applies_there = || match self.patterns(Subject::Namespace).next() {
            Some(_) => lists(Subject::Namespace, namespace),
            None => namespace == DEFAULT_NAMESPACE,
        };
        let key_of_label = value.split_once('=').map(|(key, _)| key);
        (lists(subject, value) || key_of_label.is_some_and(|key| lists(subject, key)))
            && (!subject.is_namespaced() || applies_there())
    }

    fn patterns(&self, wanted: Subject) -> impl Iterator<Item = &Pattern> {
        self.allowed.iter().filter(move |(subject, _)| *subject == wanted).map(|(_, pattern)| pattern)
    }
}
