//! `granary.v1.Enrolment`.

use granary_pillar::NodeName;
use granary_proto::{JoinRequest, JoinResponse, RenewRequest, RenewResponse, enrolment_server::Enrolment};
use tonic::{Request, Response, Status};

use super::{Services, calling_node, internal, invalid};
use crate::authority::PublicKey;

#[tonic::async_trait]
impl Enrolment for Services {
    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<JoinResponse>, Status> {
        let JoinRequest { secret, node, csr } = request.into_inner();
        let name: NodeName = node.parse().map_err(invalid)?;
        let key = PublicKey::from_request(&csr).map_err(invalid)?;
        self.change(|fleet| {
            fleet.join(&secret, &name, &key)?;
            Ok(fleet.certify(&name, &key, self.authority.lifetime())?)
        })
        .await?;
        let certificate = self.authority.node_certificate(&name, &key).map_err(internal)?;
        Ok(Response::new(JoinResponse { certificate }))
    }

    async fn renew(&self, request: Request<RenewRequest>) -> Result<Response<RenewResponse>, Status> {
        let (name, key) = calling_node(&request)?;
        self.fleet.lock().certify(&name, &key, self.authority.lifetime())?;
        let certificate = self.authority.node_certificate(&name, &key).map_err(internal)?;
        Ok(Response::new(RenewResponse { certificate }))
    }
}
