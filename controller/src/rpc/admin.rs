//! `granary.v1.Admin`.

use std::time::Duration;

use granary_pillar::{Glob, NodeName, Target};
use granary_proto::{self as v1, admin_server::Admin};
use granary_render::{Kind, ObjectId, Owner};
use granary_runtime::token::JoinToken;
use jiff::Timestamp;
use tonic::{Request, Response, Status};

use super::{
    Answers, Reply, Services, internal, invalid,
    views::{self, owned},
};
use crate::{
    authority::{Peer, PublicKey},
    fleet::{Fleet, Token},
};

#[tonic::async_trait]
impl Admin for Services {
    type ListNodesStream = Answers<v1::ListNodesResponse>;
    type DiffStream = Answers<v1::DiffResponse>;

    async fn create_token(&self, request: Request<v1::CreateTokenRequest>) -> Reply<v1::CreateTokenResponse> {
        let v1::CreateTokenRequest { node, ttl, uses, auto_accept, replace } = request.into_inner();
        let token = Token {
            node: node.to_lowercase(),
            expires_at: Timestamp::now().checked_add(lifetime(ttl)?).map_err(invalid)?,
            uses_left: uses,
            auto_accept,
            replace,
            barred: Default::default(),
        };
        if token.is_exact() {
            node.parse::<NodeName>().map_err(invalid)?;
        } else {
            Glob::new(&node).map_err(invalid)?;
        }
        if uses == 0 {
            return Err(invalid("a token needs a number of uses above zero"));
        }
        if replace && (uses > 1 || !token.is_exact()) {
            return Err(invalid("a token that replaces a node needs its exact name, and has one use"));
        }
        let secret = granary_runtime::random_id().map_err(internal)?;
        self.change(|fleet| {
            fleet.add_token(&secret, token);
            Ok(v1::CreateTokenResponse { token: JoinToken { secret, pin: self.authority.pin() }.reveal() })
        })
        .await
    }

    async fn list_nodes(&self, request: Request<v1::ListNodesRequest>) -> Reply<Self::ListNodesStream> {
        let target = Target::glob(&request.get_ref().target).map_err(invalid)?;
        Ok(Response::new(views::list(self.fleet.clone(), target, request.get_ref().watch)))
    }

    async fn get_node(&self, request: Request<v1::GetNodeRequest>) -> Reply<v1::GetNodeResponse> {
        let name = request.get_ref().name.parse().map_err(invalid)?;
        let fleet = self.fleet.lock();
        Ok(Response::new(views::in_full(&fleet, fleet.node(&name).ok_or_else(|| not_enrolled(&name))?)))
    }

    async fn get_status(&self, _: Request<v1::GetStatusRequest>) -> Reply<v1::GetStatusResponse> {
        Ok(Response::new(views::status(&self.fleet)))
    }

    async fn diff(&self, request: Request<v1::DiffRequest>) -> Reply<Self::DiffStream> {
        super::diff::answers(self, request.get_ref()).map(Response::new)
    }

    async fn accept_nodes(&self, request: Request<v1::AcceptNodesRequest>) -> Reply<v1::AcceptNodesResponse> {
        let target = Target::glob(&request.get_ref().target).map_err(invalid)?;
        self.change(|fleet| {
            require_match(fleet, &target)?;
            let mut response = v1::AcceptNodesResponse::default();
            for outcome in fleet.accept(&target) {
                match outcome {
                    Ok(name) => response.nodes.push(name.to_string()),
                    Err(refusal) => response.refusals.push(refusal.to_string()),
                }
            }
            Ok(response)
        })
        .await
    }

    async fn forget_nodes(&self, request: Request<v1::ForgetNodesRequest>) -> Reply<v1::ForgetNodesResponse> {
        let names = request.get_ref().nodes.iter().map(|name| name.parse().map_err(invalid));
        let names: Vec<NodeName> = names.collect::<Result<_, _>>()?;
        self.change(|fleet| {
            if let Some(unknown) = names.iter().find(|name| fleet.node(name).is_none()) {
                return Err(not_enrolled(unknown));
            }
            names.iter().for_each(|name| fleet.forget(name));
            Ok(v1::ForgetNodesResponse {})
        })
        .await
    }

    async fn create_admin_certificate(
        &self,
        request: Request<v1::CreateAdminCertificateRequest>,
    ) -> Reply<v1::CreateAdminCertificateResponse> {
        if !matches!(request.extensions().get(), Some(Peer::Admin { until: None })) {
            return Err(Status::permission_denied("admin certificates are issued only through the admin socket"));
        }
        let v1::CreateAdminCertificateRequest { name, ttl, csr } = request.into_inner();
        let key = PublicKey::from_request(&csr).map_err(invalid)?;
        let certificate = self.authority.admin_certificate(&name, &key, lifetime(ttl)?).map_err(internal)?;
        tracing::info!(?name, "issued an admin certificate");
        Ok(Response::new(v1::CreateAdminCertificateResponse { certificate, authority: self.authority.pem().into() }))
    }

    async fn set_paused(&self, request: Request<v1::SetPausedRequest>) -> Reply<v1::SetPausedResponse> {
        let v1::SetPausedRequest { target, paused } = request.into_inner();
        let target = target.as_deref().map(Target::glob).transpose().map_err(invalid)?;
        self.change(|fleet| {
            target.iter().try_for_each(|target| require_match(fleet, target))?;
            Ok(v1::SetPausedResponse { nodes: fleet.set_paused(target.as_ref(), paused) })
        })
        .await
    }

    async fn prune(&self, request: Request<v1::PruneRequest>) -> Reply<v1::PruneResponse> {
        let mut response = v1::PruneResponse::default();
        match super::kept::list(&self.fleet).await {
            Ok(kept) => response.kept = kept,
            Err(error) => response.problem = format!("cannot list the volumes that are left behind: {error}"),
        }
        self.change(|fleet| {
            for leftover in fleet.leftovers() {
                let list = if leftover.is_held { &mut response.held } else { &mut response.delayed };
                list.push(owned(&leftover.owner, &leftover.id));
            }
            if request.get_ref().confirm {
                fleet.confirm_removals();
            }
            Ok(response)
        })
        .await
    }

    async fn adopt(&self, request: Request<v1::AdoptRequest>) -> Reply<v1::AdoptResponse> {
        let v1::AdoptRequest { object, all } = request.into_inner();
        self.change(|fleet| {
            let chosen = if all { fleet.adoptable() } else { vec![choose(fleet.adoptable(), &object)?] };
            chosen.iter().for_each(|(owner, id)| fleet.adopt(owner, id));
            Ok(v1::AdoptResponse { objects: chosen.iter().map(|(owner, id)| owned(owner, id)).collect() })
        })
        .await
    }
}

/// X.509 dates end with the year 9999.
fn lifetime(ttl: Option<prost_types::Duration>) -> Result<Duration, Status> {
    let ttl = Duration::try_from(ttl.unwrap_or_default()).ok();
    let ttl = ttl.filter(|ttl| !ttl.is_zero() && ttl.as_secs() <= 100 * 366 * 86_400);
    ttl.ok_or_else(|| invalid("the ttl must be above zero and at most 100 years"))
}

/// An order that reaches nobody is most likely a typo.
fn require_match(fleet: &Fleet, target: &Target) -> Result<(), Status> {
    let found = fleet.matching(target).next().map(drop);
    found.ok_or_else(|| Status::not_found("no node matches the target: see `granary nodes`"))
}

fn not_enrolled(name: &NodeName) -> Status {
    Status::not_found(format!("there is no node {name}: see `granary nodes`"))
}

/// The one object that `KIND/NAME` or `KIND/NAMESPACE/NAME` means.
fn choose(mut waiting: Vec<(Owner, ObjectId)>, object: &str) -> Result<(Owner, ObjectId), Status> {
    let (kind, namespace, name) = match object.split('/').collect::<Vec<_>>()[..] {
        [kind, name] => (kind, None, name),
        [kind, namespace, name] => (kind, Some(namespace), name),
        _ => return Err(invalid("name the object as KIND/NAME or KIND/NAMESPACE/NAME")),
    };
    let kind: Kind = kind.parse().map_err(invalid)?;
    waiting.retain(|(_, id)| {
        id.kind == kind && id.name == name && (namespace.is_none() || namespace == id.namespace.as_deref())
    });
    match (waiting.pop(), waiting.is_empty()) {
        (Some(only), true) => Ok(only),
        (Some(_), false) => Err(invalid(format!("several namespaces have one: use {kind}/NAMESPACE/{name}"))),
        (None, _) => Err(Status::not_found(format!("no definition is waiting to adopt {object}: see `granary nodes`"))),
    }
}
