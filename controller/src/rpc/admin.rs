//! `granary.v1.Admin`.

use std::time::Duration;

use granary_pillar::{Glob, NodeName, Target};
use granary_proto::{
    CreateTokenRequest, CreateTokenResponse, ListNodesRequest, ListNodesResponse, admin_server::Admin,
};
use granary_runtime::token::JoinToken;
use jiff::Timestamp;
use tonic::{Request, Response, Status};

use super::{Answers, Services, in_parts, internal, invalid};
use crate::fleet::{Fleet, Node, Token};

#[tonic::async_trait]
impl Admin for Services {
    type ListNodesStream = Answers<ListNodesResponse>;

    async fn create_token(
        &self,
        request: Request<CreateTokenRequest>,
    ) -> Result<Response<CreateTokenResponse>, Status> {
        let CreateTokenRequest { node, ttl, uses } = request.into_inner();
        if node.contains(['*', '?', '[']) {
            Glob::new(&node).map_err(invalid)?;
        } else {
            node.parse::<NodeName>().map_err(invalid)?;
        }
        let ttl = Duration::try_from(ttl.unwrap_or_default()).map_err(invalid)?;
        if ttl.is_zero() || uses == 0 {
            return Err(invalid("a token needs a ttl and a number of uses above zero"));
        }
        let token = Token {
            node: node.to_lowercase(),
            expires_at: Timestamp::now().checked_add(ttl).map_err(invalid)?,
            uses_left: uses,
        };
        let secret = granary_runtime::random_id().map_err(internal)?;
        let record = self.fleet.lock().add_token(&secret, token);
        self.fleet.saved(&[record]).await.map_err(Status::unavailable)?;
        Ok(Response::new(CreateTokenResponse { token: JoinToken { secret, pin: self.authority.pin() }.reveal() }))
    }

    async fn list_nodes(&self, request: Request<ListNodesRequest>) -> Result<Response<Self::ListNodesStream>, Status> {
        let target = Target::glob(&request.get_ref().target).map_err(invalid)?;
        let fleet = self.fleet.lock();
        let nodes: Vec<_> = fleet.matching(&target).map(|node| describe(&fleet, node)).collect();
        Ok(Response::new(in_parts(nodes.into_iter(), |nodes| ListNodesResponse { nodes })))
    }
}

fn describe(fleet: &Fleet, node: &Node) -> granary_proto::Node {
    granary_proto::Node {
        name: node.name().to_string(),
        connected: node.is_connected(),
        last_seen: node
            .last_seen()
            .map(|at| prost_types::Timestamp { seconds: at.as_second(), nanos: at.subsec_nanosecond() }),
        agent_version: node.agent_version().to_owned(),
        report: Some(fleet.report(node)),
    }
}
