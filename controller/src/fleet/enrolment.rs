//! Who belongs to the fleet: joining, being accepted, being replaced and being forgotten.

use std::time::Duration;

use granary_pillar::{NodeName, Target};
use granary_render::Owner;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::info;

use super::{Fleet, Node, NodeKey, SessionError, tokens};
use crate::{
    authority::PublicKey,
    ledger::{Removal, Stage},
    sink::Urgency,
    store::Key,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enrolment {
    pub name: NodeName,
    /// Only certificates for this key speak for the node.
    pub key: PublicKey,
    /// The hash of the token that it joined with.
    pub token: String,
    /// When it was accepted or, until then, when it joined.
    pub enrolled_at: Timestamp,
    /// Until it is, it can publish nothing and has no claim to any name but its own.
    pub is_accepted: bool,
    /// When its latest certificate runs out.
    pub certified_until: Timestamp,
    /// Whether it was the first with its first label, and so may also run on the Node of that name.
    pub owns_short_name: bool,
}

impl Enrolment {
    pub fn placement(&self) -> granary_render::Node {
        granary_render::Node { name: self.name.clone(), owns_short_name: self.owns_short_name }
    }
}

/// Retrying helps with none of these.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error("the join token is unknown, expired or used up: get a new one from `granary token create`")]
    Token,
    #[error("the join token is for {allowed}, not for {name}: pass another --node, or get a token for this name")]
    OtherName { allowed: String, name: NodeName },
    #[error("{0} is already enrolled: to reinstall it, use a token from `granary token create --node {0} --replace`")]
    Enrolled(NodeName),
    #[error("{name} would run on the Kubernetes Node {host}, which belongs to the node {holder}: choose another name")]
    HostTaken { name: NodeName, host: String, holder: NodeKey },
}

impl Fleet {
    /// Enrols a node, or gives an enrolled one a new key.
    pub fn join(&mut self, secret: &str, name: &NodeName, key: &PublicKey) -> Result<(), JoinError> {
        let (hash, node_key, now) = (tokens::hash(secret), NodeKey::from(name.key()), Timestamp::now());
        let token = self.tokens.get(&hash).filter(|token| token.expires_at > now).ok_or(JoinError::Token)?;
        let earlier = self.nodes.get_mut(&node_key);
        if earlier.as_ref().is_some_and(|node| node.enrolment.token == hash && node.enrolment.key == *key) {
            // The reply was lost, perhaps because the first save failed.
            self.mark_unsaved(Key::Node(node_key));
            return Ok(());
        }
        token.allows(name)?;
        match earlier {
            Some(node) if node.is_accepted() && token.replace => {
                (node.enrolment.key, node.enrolment.token) = (key.clone(), hash.clone());
                (node.session, node.rival) = (None, None);
                info!(node = %name, "replaced: its earlier certificate is revoked");
            }
            // Someone who merely waits under a name does not keep the operator's choice from it.
            Some(node) if node.is_accepted() || !token.is_exact() => return Err(JoinError::Enrolled(name.clone())),
            _ => {
                let mut enrolment = Enrolment {
                    name: name.clone(),
                    key: key.clone(),
                    token: hash.clone(),
                    enrolled_at: now,
                    is_accepted: false,
                    certified_until: now,
                    owns_short_name: false,
                };
                if token.is_exact() || token.auto_accept {
                    self.admit(&node_key, &mut enrolment)?;
                } else {
                    info!(node = %name, "joined, and waits for `granary node accept`");
                }
                self.nodes.insert(node_key.clone(), Node::new(enrolment, None));
                self.books.entry(Owner::Node(node_key.clone())).or_default();
            }
        }
        self.amend_token(&hash, |token| token.uses_left -= 1);
        self.mark_unsaved(Key::Node(node_key.clone()));
        self.replan(Owner::Node(node_key), Urgency::Bulk);
        Ok(())
    }

    /// Accepts the waiting nodes of a target, and says how it went for each.
    pub fn accept(&mut self, target: &Target) -> Vec<Result<NodeName, JoinError>> {
        let waiting = self.matching(target).filter(|node| !node.is_accepted()).map(|node| node.enrolment.clone());
        let mut waiting = Vec::from_iter(waiting);
        waiting.sort_by_key(|enrolment| enrolment.enrolled_at);
        let accept = |mut enrolment: Enrolment| {
            let (name, key) = (enrolment.name.clone(), NodeKey::from(enrolment.name.key()));
            self.admit(&key, &mut enrolment)?;
            self.nodes.insert(key.clone(), Node::new(enrolment, None));
            self.mark_unsaved(Key::Node(key));
            Ok(name)
        };
        waiting.into_iter().map(accept).collect()
    }

    pub fn node(&self, name: &NodeName) -> Option<&Node> {
        self.nodes.get(name.key().as_str())
    }

    /// Revokes a node, ends its stream and has its objects removed.
    pub fn forget(&mut self, name: &NodeName) {
        let Some((key, Node { enrolment, .. })) = self.nodes.remove_entry(name.key().as_str()) else { return };
        if enrolment.is_accepted {
            enrolment.placement().kubernetes_names().iter().for_each(|host| drop(self.hosts.remove(host)));
            let affected = self.roster.remove(&enrolment.placement());
            self.rerender(affected);
        }
        self.amend_token(&enrolment.token, |token| _ = token.barred.insert(key.clone()));
        if self.pauses.forget(&key) {
            self.mark_unsaved(Key::Pauses);
        }
        let owner = Owner::Node(key.clone());
        self.books.entry(owner.clone()).and_modify(|book| book.declared = None);
        self.amend(&owner, Urgency::Edit, |ledger| {
            for account in ledger.values_mut() {
                (account.restarting, account.removal) = (None, Removal::Free);
                account.entries.iter_mut().for_each(|entry| entry.stage = Stage::Due);
            }
        });
        self.mark_unsaved(Key::Node(key));
        info!(node = %name, "forgotten");
    }

    /// Gives a node the Kubernetes Node of its full name and, if that is free, the one of its first label.
    fn admit(&mut self, key: &NodeKey, enrolment: &mut Enrolment) -> Result<(), JoinError> {
        let taken = |placement: granary_render::Node| {
            let mut hosts = placement.kubernetes_names().into_iter();
            hosts.find_map(|host| Some((self.hosts.get(&host).filter(|holder| *holder != key)?.clone(), host)))
        };
        if let Some((holder, host)) = taken(enrolment.placement()) {
            return Err(JoinError::HostTaken { name: enrolment.name.clone(), host, holder });
        }
        enrolment.owns_short_name =
            taken(granary_render::Node { owns_short_name: true, ..enrolment.placement() }).is_none();
        (enrolment.is_accepted, enrolment.enrolled_at) = (true, Timestamp::now());
        self.index_names(key, enrolment);
        info!(node = %enrolment.name, "enrolled");
        Ok(())
    }

    pub(super) fn index_names(&mut self, key: &NodeKey, enrolment: &Enrolment) {
        self.hosts.extend(enrolment.placement().kubernetes_names().into_iter().map(|host| (host, key.clone())));
        let affected = self.roster.insert(&enrolment.placement());
        self.rerender(affected);
    }

    /// Notes a new certificate for a node, unless this key no longer speaks for it.
    pub fn certify(&mut self, name: &NodeName, key: &PublicKey, lifetime: Duration) -> Result<(), SessionError> {
        let node = self.nodes.get_mut(name.key().as_str()).filter(|node| node.enrolment.key == *key);
        let enrolment = &mut node.ok_or(SessionError::Revoked)?.enrolment;
        let until = Timestamp::now().saturating_add(lifetime).unwrap_or(Timestamp::MAX);
        // A node that renews in a loop must not cause a write each time.
        let is_news = until.duration_since(enrolment.certified_until).unsigned_abs() > lifetime / 100;
        if is_news {
            enrolment.certified_until = until;
            self.mark_unsaved(Key::Node(name.key().into()));
        }
        Ok(())
    }
}
