//! The directories of local volumes: which each node should have, and which it has made.

use std::collections::{BTreeSet, HashMap};

use granary_proto::{DirectoryRequest, DirectoryState};
use granary_render::{Directory, Kind, Owner};
use granary_runtime::output::clipped;
use k8s_openapi::api::core::v1::PersistentVolume;

use super::{Fleet, NodeKey};
use crate::{ledger, sink::Urgency, store::Key};

/// Directories are never deleted, so a node's renames add up.
const MAX_REMEMBERED: usize = 1024;
const MAX_PROBLEM_CHARS: usize = 512;

#[derive(Default)]
pub struct Directories {
    /// Those that the agent has ever found there. This part is stored.
    pub made: BTreeSet<String>,
    problems: HashMap<String, DirectoryState>,
}

impl Fleet {
    /// Takes in the directories that the control pillar now asks for.
    pub(super) fn index_directories(&mut self) {
        let mut wanted: HashMap<NodeKey, Vec<Directory>> = HashMap::new();
        for directory in self.declared_directories(&Owner::Control) {
            wanted.entry(directory.node.key().into()).or_default().push(directory.clone());
        }
        let before = std::mem::replace(&mut self.control_directories, wanted);
        let changed = before.keys().chain(self.control_directories.keys());
        for node in
            Vec::from_iter(changed.filter(|node| before.get(*node) != self.control_directories.get(*node)).cloned())
        {
            self.replan(Owner::Node(node), Urgency::Bulk);
        }
    }

    fn declared_directories(&self, owner: &Owner) -> impl Iterator<Item = &Directory> + use<'_> {
        let declared = self.books.get(owner).and_then(|book| book.declared.as_ref());
        declared.into_iter().flat_map(|declared| &declared.units).filter_map(|unit| unit.directory.as_ref())
    }

    fn wanted_on(&self, node: &NodeKey) -> impl Iterator<Item = &Directory> {
        self.control_directories
            .get(node)
            .into_iter()
            .flatten()
            .chain(self.declared_directories(&Owner::Node(node.clone())))
    }

    /// What to ask of a node, and what is wrong with those of them that it has answered for.
    pub(super) fn directory_report(&self, key: &NodeKey) -> (Vec<DirectoryRequest>, Vec<String>) {
        let requests = self.wanted_on(key).map(|Directory { path, uid, gid, capacity, .. }| DirectoryRequest {
            path: path.clone(),
            uid: *uid,
            gid: *gid,
            capacity: *capacity,
        });
        (requests.collect(), self.wanted_on(key).filter_map(|directory| self.directory_problem(directory)).collect())
    }

    pub(super) fn directory_problem(&self, Directory { node, path, .. }: &Directory) -> Option<String> {
        Some(format!("{path} on {node}: {}", self.node(node)?.directories.problems.get(path)?.problem))
    }

    pub(super) fn has_directory(&self, Directory { node, path, .. }: &Directory) -> bool {
        self.node(node).is_some_and(|node| {
            node.directories.made.contains(path) && node.directories.problems.get(path).is_none_or(|state| state.exists)
        })
    }

    /// Takes in a node's answers. Those that it was not asked for are dropped.
    pub fn note_directories(&mut self, key: &NodeKey, mut states: Vec<DirectoryState>) {
        let wanted = BTreeSet::from_iter(self.wanted_on(key).map(|directory| directory.path.clone()));
        states.retain(|state| wanted.contains(&state.path));
        let Some(Directories { made, problems }) = self.nodes.get_mut(key).map(|node| &mut node.directories) else {
            return;
        };
        let known = made.len();
        let room = MAX_REMEMBERED.saturating_sub(known);
        made.extend(Vec::from_iter(
            states
                .iter()
                .filter(|state| state.exists && !made.contains(&state.path))
                .take(room)
                .map(|state| state.path.clone()),
        ));
        let troubled = states.into_iter().filter(|state| !state.problem.is_empty());
        *problems = troubled
            .map(|state| {
                (state.path.clone(), DirectoryState { problem: clipped(&state.problem, MAX_PROBLEM_CHARS), ..state })
            })
            .collect();
        if made.len() > known {
            self.mark_unsaved(Key::Node(key.clone()));
        }
        self.replan(Owner::Node(key.clone()), Urgency::Bulk);
        if self.control_directories.contains_key(key) {
            self.replan(Owner::Control, Urgency::Bulk);
        }
    }

    /// The directories that were made for volumes which are no longer declared.
    pub fn directories_left_behind(&self) -> Vec<(Owner, String)> {
        // A definition that is faulty for now asks for no directory, but its volume is still there.
        let entries = self.books.values().flat_map(|book| ledger::entries(&book.ledger));
        let volumes = entries.filter(|entry| entry.manifest.id.kind == Kind::PersistentVolume);
        let path_of = |json| Some(serde_json::from_str::<PersistentVolume>(json).ok()?.spec?.local?.path);
        let in_use = BTreeSet::from_iter(volumes.filter_map(|entry| path_of(entry.manifest.json.get())));
        let of_nodes = self.nodes.iter().flat_map(|(key, node)| {
            let left = node
                .directories
                .made
                .iter()
                .filter(|path| !in_use.contains(*path) && self.wanted_on(key).all(|wanted| wanted.path != **path));
            left.map(|path| (node.owner(), path.clone()))
        });
        of_nodes.collect()
    }
}
