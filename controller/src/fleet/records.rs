//! The fleet as records: restoring it from the store, and what to save next.

use std::sync::Arc;

use granary_render::Owner;
use rayon::prelude::*;

use super::{Fleet, Node, NodeKey, Published, SaveWaiter};
use crate::{
    ledger::{Ledger, Removal, Stage},
    sink::Urgency,
    store::{Change, Key, NodeRecord, Record},
};

impl Fleet {
    pub fn restore(&mut self, records: Vec<(Key, Record)>) {
        let mut control = Ledger::new();
        let mut nodes = Vec::new();
        for record in records {
            match record {
                (Key::Token(hash), Record::Token(token)) => drop(self.tokens.insert(hash, token)),
                (Key::Control(key), Record::Control(account)) => drop(control.insert(key, account)),
                (Key::Pauses, Record::Pauses(pauses)) => self.pauses = pauses,
                (Key::Node(key), Record::Node(record)) => nodes.push((key, *record)),
                _ => {}
            }
        }
        // Where two nodes have one label, the first has it.
        nodes.sort_by_key(|(_, record)| record.enrolment.as_ref().map(|enrolment| enrolment.enrolled_at));
        let nodes: Vec<_> = nodes.into_par_iter().map(|(key, record)| restore_node(key, record)).collect();
        for (key, node, ledger) in nodes {
            if let Some(node) = node {
                if node.is_accepted() {
                    self.index_names(&key, &node.enrolment);
                }
                self.nodes.insert(key.clone(), node);
            }
            let owner = Owner::Node(key);
            for account in ledger.values().filter(|account| account.removal != Removal::Confirmed) {
                for entry in &account.entries {
                    if let Stage::Withdrawn { since } = entry.stage {
                        self.brake.note(&owner, since);
                    }
                }
            }
            self.restore_ledger(owner, ledger);
        }
        self.restore_ledger(Owner::Control, control);
        self.unsaved.clear();
    }

    fn restore_ledger(&mut self, owner: Owner, ledger: Ledger) {
        self.set_ledger(&owner, ledger);
        self.replan(owner, Urgency::Bulk);
    }

    /// The changes to commit now, and who waits for them. Those that fail go to [`Fleet::note_commit`].
    pub fn take_unsaved(&mut self) -> (Vec<Change>, Vec<SaveWaiter>) {
        let keys = std::mem::take(&mut self.unsaved);
        let changes = keys.into_iter().map(|key| (key.clone(), self.record(&key))).collect();
        (changes, std::mem::take(&mut self.save_waiters))
    }

    /// Notes how a commit went, and returns all records that are still not durable for a fault.
    pub fn note_commit(&mut self, keys: &[Key], failures: Vec<(Key, String)>) -> Arc<[(Key, String)]> {
        keys.iter().for_each(|key| drop(self.unsavable.remove(key)));
        self.unsavable.extend(failures);
        self.unsavable.clone().into_iter().collect()
    }

    pub fn retry_unsavable(&mut self) {
        for key in self.unsavable.keys().cloned().collect::<Vec<_>>() {
            match &key {
                Key::Node(node) => self.replan(Owner::Node(node.clone()), Urgency::Bulk),
                Key::Control(_) => self.replan(Owner::Control, Urgency::Bulk),
                _ => {}
            }
            self.mark_unsaved(key);
        }
    }

    fn record(&self, key: &Key) -> Option<Record> {
        match key {
            Key::Authority => None,
            Key::Pauses => Some(Record::Pauses(self.pauses.clone())),
            Key::Token(hash) => self.tokens.get(hash).cloned().map(Record::Token),
            Key::Control(key) => self.books.get(&Owner::Control)?.ledger.get(key).cloned().map(Record::Control),
            Key::Node(key) => {
                let node = self.nodes.get(key);
                let record = NodeRecord {
                    enrolment: node.map(|node| node.enrolment.clone()),
                    snapshot: node.and_then(Node::published).map(|published| published.snapshot.clone()),
                    ledger: self.books.get(&Owner::Node(key.clone()))?.ledger.clone(),
                    directories: node.map(|node| node.directories.made.clone()).unwrap_or_default(),
                };
                (node.is_some() || !record.ledger.is_empty()).then(|| Record::Node(Box::new(record)))
            }
        }
    }
}

fn restore_node(key: NodeKey, record: NodeRecord) -> (NodeKey, Option<Node>, Ledger) {
    let node = record.enrolment.map(|enrolment| {
        let published = record.snapshot.map(|snapshot| Arc::new(Published::restore(&enrolment.name, snapshot)));
        let mut node = Node::new(enrolment, published);
        node.directories.made = record.directories;
        node
    });
    (key, node, record.ledger)
}
