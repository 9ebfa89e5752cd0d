//! Where a call goes: to this replica's services if it leads, and otherwise on to the leader or back to the agent.

use std::{sync::Arc, time::Duration};

use granary_runtime::tls;
use hyper::body::Incoming;
use tokio::{sync::watch, time::timeout};
use tonic::{Status, body::Body, service::Routes, transport::Channel};
use tower::ServiceExt;

use crate::{
    authority::{Authority, Peer},
    replica::Role,
};

/// Longer than a failover takes.
const PATIENCE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Gateway {
    role: watch::Receiver<Role>,
    authority: Arc<Authority>,
    /// What any replica answers itself.
    common: Routes,
}

enum Way {
    Here(Routes),
    There(Channel),
}

impl Gateway {
    pub fn new(role: watch::Receiver<Role>, authority: Arc<Authority>) -> anyhow::Result<Self> {
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(granary_proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let common = Routes::new(tonic_health::server::health_reporter().1)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        Ok(Self { role, authority, common: common.prepare() })
    }

    /// Ends when a replica has been elected to serve agents.
    ///
    /// Until then a whole fleet's handshakes would only starve the election, so they wait in the backlog.
    pub async fn is_open(&mut self) {
        self.role.wait_for(|role| !matches!(role, Role::Standby { leader: None, is_elected: false, .. })).await.ok();
    }

    pub async fn call(mut self, peer: Peer, request: http::Request<Incoming>) -> Result<http::Response<Body>, Status> {
        if matches!(peer, Peer::Node { .. }) {
            // An agent that is turned away now would have to shake hands again.
            timeout(PATIENCE, self.role.wait_for(|role| !matches!(role, Role::Standby { is_elected: true, .. })))
                .await
                .ok();
        }
        let here = match &*self.role.borrow() {
            _ if !request.uri().path().starts_with("/granary.") => Some(self.common.clone()),
            Role::Leader { routes, .. } => Some(routes.clone()),
            Role::Standby { .. } => None,
        };
        let way = match (here, peer) {
            (Some(routes), _) => Way::Here(routes),
            (None, Peer::Admin { until }) => {
                let way = timeout(PATIENCE, Box::pin(self.find_leader(until.is_none()))).await;
                way.map_err(|_| {
                    Status::unavailable("no leader can be reached from this replica: see its log, and --advertise")
                })??
            }
            (None, _) => return Err(Status::unavailable("this replica is not the leader")),
        };
        match way {
            Way::Here(routes) => routes.oneshot(request).await.map_err(|never| match never {}),
            Way::There(leader) => {
                let answer = leader.oneshot(request.map(Body::new)).await;
                answer.map_err(|error| Status::unavailable(format!("the leader did not answer: {error}")))
            }
        }
    }

    async fn find_leader(&mut self, is_from_socket: bool) -> Result<Way, Status> {
        let credentials = self.authority.forwarding_credentials(is_from_socket).map_err(super::internal)?;
        loop {
            let role = self.role.borrow_and_update().clone();
            match role {
                Role::Leader { routes, .. } => return Ok(Way::Here(routes)),
                Role::Standby { leader: Some(address), .. } => {
                    if let Ok(channel) = tls::connect(&address, self.authority.pin(), Some(&credentials)).await {
                        return Ok(Way::There(channel));
                    }
                }
                Role::Standby { .. } => {}
            }
            timeout(RETRY, self.role.changed()).await.ok();
        }
    }
}
