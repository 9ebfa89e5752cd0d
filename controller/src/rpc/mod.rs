//! The gRPC services, the same on the TLS port and on the admin socket.

mod admin;
mod diff;
mod enrolment;
mod gateway;
mod grains;
mod kept;
mod listener;
mod mine;
mod tls;
mod views;

use std::{sync::Arc, time::SystemTime};

pub use gateway::Gateway;
use granary_pillar::NodeName;
use granary_proto::{
    admin_server::AdminServer, enrolment_server::EnrolmentServer, grains_server::GrainsServer, mine_server::MineServer,
};
pub use listener::{bind, serve_socket, serve_tls};
use prost::Message;
use tonic::{Request, Response, Status, service::Routes};

use crate::{
    authority::{Authority, Peer, PublicKey},
    control,
    fleet::{Fleet, JoinError, SessionError, SharedFleet, Unsaved},
};

/// A grain of 1 MiB, with its facts and room to spare, so that one just past the limit gets a reason.
const MAX_SNAPSHOT_BYTES: usize = 2 << 20;
/// A control pillar and a policy to compare with.
const MAX_CANDIDATE_BYTES: usize = 64 << 20;
/// Anyone can send these, so they are kept small.
const MAX_JOIN_BYTES: usize = 8 << 10;
/// Long answers are sent in parts of about this size. One more node's share leaves a part under gRPC's 4 MiB.
const PART_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Services {
    pub fleet: SharedFleet,
    pub authority: Arc<Authority>,
    pub renderer: Arc<control::Renderer>,
}

impl Services {
    /// Answers only once the change is durable.
    async fn change<T>(&self, change: impl FnOnce(&mut Fleet) -> Result<T, Status>) -> Reply<T> {
        self.fleet.durably(change).await.map(Response::new)
    }

    pub fn routes(&self) -> Routes {
        Routes::new(EnrolmentServer::new(self.clone()).max_decoding_message_size(MAX_JOIN_BYTES))
            .add_service(GrainsServer::new(self.clone()).max_decoding_message_size(MAX_SNAPSHOT_BYTES))
            .add_service(MineServer::new(self.clone()))
            .add_service(AdminServer::new(self.clone()).max_decoding_message_size(MAX_CANDIDATE_BYTES))
            .prepare()
    }
}

/// The one place that says who may call what. It runs before a request's body is read.
fn authorize(peer: &Peer, path: &str) -> Result<(), Status> {
    let is_for_nodes = ["/granary.v1.Enrolment/", "/granary.v1.Grains/", "/grpc.health."]
        .iter()
        .any(|prefix| path.starts_with(prefix));
    match peer {
        Peer::Anonymous if path == "/granary.v1.Enrolment/Join" => Ok(()),
        Peer::Anonymous => Err(Status::unauthenticated("this call needs a client certificate")),
        Peer::Node { .. } if is_for_nodes => Ok(()),
        Peer::Node { .. } => Err(Status::permission_denied("this call needs an admin certificate, not a node's")),
        Peer::Admin { until: Some(until) } if *until < SystemTime::now() => {
            Err(Status::unauthenticated("the admin certificate has expired"))
        }
        Peer::Admin { .. } => Ok(()),
    }
}

/// The node that a request comes from. Its certificate says so, never the request itself.
fn calling_node<T>(request: &Request<T>) -> Result<(NodeName, PublicKey), Status> {
    match request.extensions().get() {
        Some(Peer::Node { name, key }) => Ok((name.clone(), key.clone())),
        _ => Err(Status::permission_denied("this call needs a node's certificate")),
    }
}

type Reply<T> = Result<Response<T>, Status>;
type Answers<T> = futures::stream::BoxStream<'static, Result<T, Status>>;

/// Packs items into parts of about [`PART_BYTES`], as they are asked for. There is always at least one.
fn in_parts<T: Message, R: Send + 'static>(
    mut items: impl Iterator<Item = T> + Send + 'static,
    part: impl Fn(Vec<T>) -> R + Send + 'static,
) -> Answers<R> {
    let mut is_first = true;
    Box::pin(futures::stream::iter(std::iter::from_fn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < PART_BYTES
            && let Some(item) = items.next()
        {
            bytes += item.encoded_len();
            batch.push(item);
        }
        (std::mem::take(&mut is_first) || !batch.is_empty()).then(|| Ok(part(batch)))
    })))
}

fn invalid(error: impl std::fmt::Display) -> Status {
    Status::invalid_argument(error.to_string())
}

fn internal(error: anyhow::Error) -> Status {
    Status::internal(format!("{error:#}"))
}

impl From<Unsaved> for Status {
    fn from(Unsaved(reason): Unsaved) -> Self {
        Self::unavailable(reason)
    }
}

impl From<JoinError> for Status {
    fn from(error: JoinError) -> Self {
        Self::permission_denied(error.to_string())
    }
}

impl From<SessionError> for Status {
    fn from(error: SessionError) -> Self {
        let code = match error {
            SessionError::Revoked => tonic::Code::Unauthenticated,
            SessionError::Unaccepted(_) => tonic::Code::FailedPrecondition,
            SessionError::Duplicate => tonic::Code::AlreadyExists,
            SessionError::Superseded | SessionError::OldRevision { .. } => tonic::Code::Aborted,
        };
        Self::new(code, error.to_string())
    }
}
