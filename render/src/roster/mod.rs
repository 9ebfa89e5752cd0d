//! Which node each name belongs to.
//!
//! A node's *labels* are its full and short names as they appear in an object's name. Every answer
//! here follows from the name alone, so two nodes never both own one.

mod seat;

use std::collections::BTreeMap;
use std::ops::{Bound, Range};
use std::sync::Arc;

pub(crate) use seat::Seat;

use crate::Node;
use crate::syntax::dashed;

/// Shorter words of hex digits, such as `db01`, are more often hosts than hashes.
const MIN_HASH: usize = 6;

/// The nodes of one installation, by label.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// In order of arrival. The first has the label.
    claimants: BTreeMap<String, Vec<Claimant>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Claimant {
    node: Arc<str>,
    /// The name of a Kubernetes Node that the label was made from.
    host: String,
}

impl Roster {
    /// Adds a node, and returns the lower-case names of the others whose verdicts may change.
    ///
    /// Of two nodes with the same label, such as `a.b` and `a-b`, the first to be added has it.
    pub fn insert(&mut self, node: &Node) -> Vec<Arc<str>> {
        let key: Arc<str> = node.name.key().into();
        for host in node.kubernetes_names() {
            let claimants = self.claimants.entry(dashed(&host)).or_default();
            let claimant = Claimant { node: key.clone(), host };
            if !claimants.contains(&claimant) {
                claimants.push(claimant);
            }
        }
        self.neighbours(node)
    }

    /// Removes a node, and returns the lower-case names of the others whose verdicts may change.
    pub fn remove(&mut self, node: &Node) -> Vec<Arc<str>> {
        let key = node.name.key();
        for label in [node.name.as_str(), node.name.short()].map(dashed) {
            let Some(claimants) = self.claimants.get_mut(&label) else { continue };
            claimants.retain(|claimant| *claimant.node != key);
            if claimants.is_empty() {
                self.claimants.remove(&label);
            }
        }
        self.neighbours(node)
    }

    fn claimants_of(&self, label: &str) -> &[Claimant] {
        self.claimants.get(label).map_or(&[], Vec::as_slice)
    }

    /// The nodes with a label that one of `node`'s can outmatch.
    fn neighbours(&self, node: &Node) -> Vec<Arc<str>> {
        let (key, label) = (node.name.key(), dashed(node.name.as_str()));
        let mut found = Vec::new();
        for run in word_runs(&label) {
            found.extend(self.claimants_of(&label[run.clone()]));
            // `x-a-b-1` is `b-1`'s until `a-b` comes, whose ConfigMap of version 1 it then is.
            if run.start > 0 && [label.len(), node.name.short().len()].contains(&run.end) {
                let stem = format!("{}-", &label[run]);
                let from_stem = self.claimants.range::<str, _>((Bound::Included(stem.as_str()), Bound::Unbounded));
                let longer = from_stem.map_while(|(label, claimants)| Some((label.strip_prefix(&stem)?, claimants)));
                found.extend(longer.filter(|(rest, _)| is_version(rest)).flat_map(|(_, claimants)| claimants));
            }
        }
        let mut others: Vec<_> = found.into_iter().map(|claimant| claimant.node.clone()).collect();
        others.retain(|other| **other != key);
        others.sort();
        others.dedup();
        others
    }
}

/// Whether the last word of a ConfigMap's name reads as its version: `1`, `2.10`, `v3` or a hash.
fn is_version(word: &str) -> bool {
    let is_number = word.strip_prefix('v').unwrap_or(word).starts_with(|c: char| c.is_ascii_digit());
    let is_hash = word.len() >= MIN_HASH && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    !word.contains('-') && (is_number || is_hash)
}

/// Each stretch of `text` that starts and ends between words, or at its edges.
fn word_runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    let gaps = || text.match_indices(|c: char| !c.is_ascii_alphanumeric());
    let starts = [0].into_iter().chain(gaps().map(|(at, gap)| at + gap.len()));
    starts.flat_map(move |start| {
        gaps().map(|(at, _)| at).chain([text.len()]).filter(move |end| *end > start).map(move |end| start..end)
    })
}
