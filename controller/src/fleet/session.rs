//! Which stream speaks for a node. There is at most one, and only that one can change the node's grain.

use std::sync::Arc;

use granary_pillar::NodeName;
use granary_proto::{Hello, Report};
use granary_render::Owner;
use granary_runtime::output::clipped;
use jiff::Timestamp;
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::Instant,
};

use super::{Fleet, NodeKey, Published};
use crate::{authority::PublicKey, ledger, sink::Urgency};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionId {
    node: NodeKey,
    number: u64,
}

impl SessionId {
    pub fn node(&self) -> &NodeKey {
        &self.node
    }
}

/// The fleet's end of a stream. Dropping it ends the stream.
pub struct Session {
    number: u64,
    pub(super) hello: Hello,
    pub(super) reports: watch::Sender<Option<Report>>,
    signals: mpsc::Sender<Signal>,
}

pub enum Signal {
    /// Ask the agent whether it is still there, and pass on its answer.
    Probe(oneshot::Sender<()>),
}

pub enum Admission {
    Admitted {
        id: SessionId,
        /// As it was enrolled, whatever the letter case in the certificate.
        name: NodeName,
        agent_version: String,
        newest: Option<Arc<Published>>,
        reports: watch::Receiver<Option<Report>>,
        signals: mpsc::Receiver<Signal>,
    },
    /// Another run of the agent has the node. If it turns out to be dead, evict it and ask again.
    Occupied { by: SessionId, signals: mpsc::Sender<Signal> },
}

#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error("this certificate is revoked: the node was forgotten or replaced. Join again with a new token")]
    Revoked,
    #[error("this node has joined, and waits for an operator to run `granary node accept {0}`")]
    Unaccepted(NodeName),
    #[error("another live agent has this node's identity: give each machine its own name, state folder and token")]
    Duplicate,
    #[error("this stream is no longer the node's")]
    Superseded,
    #[error("revision {sent} is not newer than revision {held}")]
    OldRevision { sent: u64, held: u64 },
}

impl Fleet {
    pub fn open_session(&mut self, name: &NodeName, key: &PublicKey, hello: &Hello) -> Result<Admission, SessionError> {
        let node_key = NodeKey::from(name.key());
        let node =
            self.nodes.get_mut(&node_key).filter(|node| node.enrolment.key == *key).ok_or(SessionError::Revoked)?;
        if !node.is_accepted() {
            return Err(SessionError::Unaccepted(node.name().clone()));
        }
        let hello = Hello { version: clipped(&hello.version, 64), run_id: clipped(&hello.run_id, 64), ..*hello };
        if let Some(session) = node.session.as_ref().filter(|session| session.hello.run_id != hello.run_id) {
            let by = SessionId { node: node_key, number: session.number };
            return Ok(Admission::Occupied { by, signals: session.signals.clone() });
        }
        if node.session.as_ref().is_some_and(|session| session.hello.attempt > hello.attempt) {
            return Err(SessionError::Superseded);
        }
        self.sessions_started += 1;
        let (report_sender, reports) = watch::channel(None);
        let (signal_sender, signals) = mpsc::channel(1);
        node.session =
            Some(Session { number: self.sessions_started, hello, reports: report_sender, signals: signal_sender });
        let (name, agent_version, newest) =
            (node.name().clone(), node.agent_version().to_owned(), node.newest().cloned());
        self.replan(Owner::Node(node_key.clone()), Urgency::Bulk);
        Ok(Admission::Admitted {
            id: SessionId { node: node_key, number: self.sessions_started },
            name,
            agent_version,
            newest,
            reports,
            signals,
        })
    }

    /// Ends a session. Its successor, if it has one, is not affected.
    pub fn close_session(&mut self, id: &SessionId) {
        if let Some(node) = self.nodes.get_mut(&id.node)
            && node.session.take_if(|session| session.number == id.number).is_some()
        {
            node.disconnected_at = Some(Timestamp::now());
            self.replan(Owner::Node(id.node.clone()), Urgency::Bulk);
        }
    }

    /// Notes that a second agent was turned away from a live session.
    pub fn note_rival(&mut self, id: &SessionId, address: String) {
        if let Some(node) = self.nodes.get_mut(&id.node) {
            node.rival = Some((Timestamp::now(), address));
            self.replan(Owner::Node(id.node.clone()), Urgency::Bulk);
        }
    }

    /// When a node that has used up its budget of writes may publish again.
    pub fn blocked_until(&self, id: &SessionId) -> Option<Instant> {
        self.nodes.get(&id.node)?.budget.blocked_until()
    }

    pub fn publish(&mut self, id: &SessionId, published: Arc<Published>) -> Result<(), SessionError> {
        let node = self.nodes.get_mut(&id.node);
        let node = node.filter(|node| node.session.as_ref().is_some_and(|session| session.number == id.number));
        let node = node.ok_or(SessionError::Superseded)?;
        let (sent, held) = (published.snapshot.revision, node.newest().map_or(0, |newest| newest.snapshot.revision));
        if sent <= held {
            return Err(SessionError::OldRevision { sent, held });
        }
        // Aliases can make the objects far larger than the grain, and both are written.
        let entries = self.books.get(&node.owner()).into_iter().flat_map(|book| ledger::entries(&book.ledger));
        let objects: usize = entries.map(|entry| entry.manifest.json.get().len()).sum();
        let snapshot = &published.snapshot;
        node.budget.spend(objects + snapshot.facts.len() + snapshot.grain.as_ref().map_or(0, String::len));
        node.incoming = Some(published);
        self.replan(Owner::Node(id.node.clone()), if held == 0 { Urgency::Bulk } else { Urgency::Edit });
        Ok(())
    }
}
