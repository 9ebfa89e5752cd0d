//! Who belongs to the fleet: join tokens, and the names and keys of nodes.

use granary_pillar::{Glob, NodeName};
use granary_render::Owner;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::info;

use super::{Fleet, Node, NodeKey};
use crate::{authority::PublicKey, store::Key};

/// A join token, less its secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    /// A node name or a glob, in lower case.
    pub node: String,
    pub expires_at: Timestamp,
    pub uses_left: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enrolment {
    pub name: NodeName,
    /// Only certificates for this key speak for the node.
    pub key: PublicKey,
    /// The hash of the token that it joined with.
    pub token: String,
    pub enrolled_at: Timestamp,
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
    #[error("{0} is already enrolled")]
    Enrolled(NodeName),
    #[error("{name} would run on the Kubernetes Node {host}, which belongs to the node {holder}: choose another name")]
    HostTaken { name: NodeName, host: String, holder: NodeKey },
}

fn hash(secret: &str) -> String {
    granary_runtime::digest(&[secret.as_bytes()])
}

impl Fleet {
    /// Returns the record that must be saved before the secret is handed out.
    pub fn add_token(&mut self, secret: &str, token: Token) -> Key {
        let now = Timestamp::now();
        let expired: Vec<_> = self.tokens.extract_if(|_, token| token.expires_at <= now).collect();
        for (hash, _) in expired {
            self.mark_unsaved(Key::Token(hash));
        }
        self.tokens.insert(hash(secret), token);
        self.mark_unsaved(Key::Token(hash(secret)));
        Key::Token(hash(secret))
    }

    /// Enrols a node. Returns the records that must be saved before it gets its certificate.
    pub fn join(&mut self, secret: &str, name: &NodeName, key: &PublicKey) -> Result<[Key; 2], JoinError> {
        let (token_hash, node_key) = (hash(secret), NodeKey::from(name.key()));
        let records = [Key::Token(token_hash.clone()), Key::Node(node_key.clone())];
        let now = Timestamp::now();
        let token = self.tokens.get(&token_hash).filter(|token| token.expires_at > now).ok_or(JoinError::Token)?;
        let enrolled = self.nodes.get(&node_key).map(|node| &node.enrolment);
        if enrolled.is_some_and(|enrolment| enrolment.token == token_hash && enrolment.key == *key) {
            return Ok(records);
        }
        if token.uses_left == 0 {
            return Err(JoinError::Token);
        }
        if !Glob::new(&token.node).is_ok_and(|glob| glob.matches(&node_key)) {
            return Err(JoinError::OtherName { allowed: token.node.clone(), name: name.clone() });
        }
        if enrolled.is_some() {
            return Err(JoinError::Enrolled(name.clone()));
        }
        let mut enrolment = Enrolment {
            name: name.clone(),
            key: key.clone(),
            token: token_hash.clone(),
            enrolled_at: now,
            owns_short_name: false,
        };
        self.claim_hosts(&node_key, &mut enrolment)?;
        self.tokens.entry(token_hash).and_modify(|token| token.uses_left -= 1);
        self.nodes.insert(node_key.clone(), Node::new(enrolment, None));
        self.books.entry(Owner::Node(node_key)).or_default().declared = None;
        records.iter().for_each(|key| self.mark_unsaved(key.clone()));
        info!(node = %name, "enrolled");
        Ok(records)
    }

    /// Gives a node the Kubernetes Node of its full name and, if that is free, the one of its first label.
    fn claim_hosts(&mut self, key: &NodeKey, enrolment: &mut Enrolment) -> Result<(), JoinError> {
        let taken = |placement: granary_render::Node| {
            let mut hosts = placement.kubernetes_names().into_iter();
            hosts.find_map(|host| Some((self.hosts.get(&host).filter(|holder| *holder != key)?.clone(), host)))
        };
        if let Some((holder, host)) = taken(enrolment.placement()) {
            return Err(JoinError::HostTaken { name: enrolment.name.clone(), host, holder });
        }
        enrolment.owns_short_name =
            taken(granary_render::Node { owns_short_name: true, ..enrolment.placement() }).is_none();
        self.index_hosts(key, enrolment);
        Ok(())
    }

    pub(super) fn index_hosts(&mut self, key: &NodeKey, enrolment: &Enrolment) {
        self.hosts.extend(enrolment.placement().kubernetes_names().into_iter().map(|host| (host, key.clone())));
    }

    /// Whether a certificate for this name and key still speaks for a node.
    pub fn honours(&self, name: &NodeName, key: &PublicKey) -> bool {
        self.nodes.get(name.key().as_str()).is_some_and(|node| node.enrolment.key == *key)
    }
}
