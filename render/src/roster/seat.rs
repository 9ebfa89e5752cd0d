//! The roster as one node meets it: what is its own, and whose the rest is.

use std::ops::Range;

use super::{Roster, is_version, word_runs};
use crate::Node;
use crate::syntax::dashed;

/// The longest DNS label. It bounds the search for labels inside a name.
const MAX_LABEL: usize = 63;

/// A node that is not on the roster counts as its latest arrival.
pub(crate) struct Seat<'a> {
    roster: &'a Roster,
    key: String,
    /// Those that no other node had first, the full one first.
    labels: Vec<String>,
}

impl<'a> Seat<'a> {
    pub fn new(roster: &'a Roster, node: &Node) -> Self {
        let key = node.name.key();
        let mut labels: Vec<String> = node.kubernetes_names().iter().map(|host| dashed(host)).collect();
        labels.retain(|label| roster.claimants_of(label).first().is_none_or(|first| *first.node == key));
        Self { roster, key, labels }
    }

    /// The node's name in lower case.
    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// The node whose label is the longest that ends `name` after a dash.
    pub fn owner_of_name(&self, name: &str) -> Option<&str> {
        self.longest_ending(name).map(|(_, owner)| owner)
    }

    /// A bare number ends the claims of every StatefulSet, so a node named `0` owns none.
    pub fn owner_of_claim(&self, name: &str) -> Option<&str> {
        let is_ordinal = |start: usize| name[start..].bytes().all(|byte| byte.is_ascii_digit());
        self.longest_ending(name).filter(|(start, _)| !is_ordinal(*start)).map(|(_, owner)| owner)
    }

    /// A last word that reads as a version may also be the end of a label, but never a whole one.
    /// Of the two readings, the label that starts first wins, and then the longer.
    pub fn owner_of_config_map(&self, name: &str) -> Option<&str> {
        let Some((stem, _)) = name.rsplit_once('-').filter(|(_, last)| is_version(last)) else {
            return self.owner_of_name(name);
        };
        let unversioned = self.longest_ending(name).filter(|(start, _)| *start < stem.len());
        let readings = unversioned.into_iter().chain(self.longest_ending(stem));
        readings.min_by_key(|(start, _)| *start).map(|(_, owner)| owner)
    }

    /// Whether `text[place]` is whole words, and no part of another node's label.
    pub fn stands_alone(&self, text: &str, place: Range<usize>) -> bool {
        let text = dashed(text);
        let around: Vec<_> = word_runs(&text)
            .filter(|run| run.start <= place.start && place.end <= run.end && (*run == place || run.len() <= MAX_LABEL))
            .collect();
        around.contains(&place)
            && around.into_iter().all(|run| self.holder(&text[run]).is_none_or(|holder| holder == self.key))
    }

    /// The earlier node that means the same Kubernetes Node by this name, as `a_b` and `a-b` do.
    pub fn rival_for_host(&self, host: &str) -> Option<&str> {
        let first = self.roster.claimants_of(&dashed(host)).iter().find(|claimant| claimant.host == host)?;
        Some(&*first.node).filter(|node| *node != self.key)
    }

    /// The node with a longer name whose own files can start with `stem`, which is `NODE-KEY`.
    pub fn rival_for_files(&self, stem: &str) -> Option<&str> {
        let ends = stem.match_indices('-').map(|(at, _)| at).chain([stem.len()]);
        ends.filter(|end| *end > self.key.len()).find_map(|end| {
            let mut nodes = self.roster.claimants_of(&dashed(&stem[..end])).iter().map(|claimant| &*claimant.node);
            nodes.find(|node| node.eq_ignore_ascii_case(&stem[..end]))
        })
    }

    /// Where that label starts, and whose it is.
    fn longest_ending(&self, name: &str) -> Option<(usize, &str)> {
        name.match_indices('-').find_map(|(dash, _)| Some((dash + 1, self.holder(&name[dash + 1..])?)))
    }

    fn holder(&self, label: &str) -> Option<&str> {
        if self.labels.iter().any(|own| own == label) {
            return Some(&self.key);
        }
        self.roster.claimants_of(label).first().map(|first| &*first.node)
    }
}
