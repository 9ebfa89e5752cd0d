//! Thousands of nodes in this process: real TLS connections, through the agent's own stream code.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use futures::{StreamExt, stream};
use granary_agent::pauses::Pauses;
use granary_agent::stream::{Link, Publisher, snapshot};
use granary_proto::{JoinRequest, ServiceState, Snapshot, enrolment_client::EnrolmentClient};
use granary_runtime::tls::{self, Credentials};
use granary_runtime::token::JoinToken;
use granary_tests::Controller;
use tokio::runtime::Runtime;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::{PATIENCE, grains};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

struct Node {
    number: usize,
    snapshots: watch::Sender<Arc<Snapshot>>,
    link: watch::Receiver<Link>,
    cut: Arc<Notify>,
}

#[derive(Default)]
pub struct Fleet {
    nodes: Vec<Node>,
    agents: JoinSet<()>,
}

impl Fleet {
    /// Enrols more nodes, and waits until their services are applied.
    pub fn grow(&mut self, controller: &Controller, numbers: Range<usize>) {
        self.enrol(controller, numbers);
        self.wait_until_applied();
    }

    pub fn enrol(&mut self, controller: &Controller, numbers: Range<usize>) {
        let create = ["token", "create", "--node", "cmp*", "--auto-accept", "--uses", &numbers.len().to_string()];
        let (token, address): (JoinToken, _) =
            (controller.cli(&create).success().parse().unwrap(), controller.address().to_string());
        let joins = stream::iter(numbers).map(|number| RUNTIME.spawn(join(address.clone(), token.clone(), number)));
        for joined in RUNTIME.block_on(joins.buffered(64).collect::<Vec<_>>()) {
            let ((number, credentials), address) = (joined.unwrap(), address.clone());
            let snapshots = watch::Sender::new(grain(number, grains::FIRST_TAG));
            let mut publisher = Publisher::new(snapshots.subscribe()).unwrap();
            let cut = Arc::new(Notify::new());
            self.nodes.push(Node { number, snapshots, link: publisher.link(), cut: cut.clone() });
            let agent = async move {
                let mut pauses = Pauses::default();
                loop {
                    if let Ok(channel) = tls::connect(&address, token.pin, Some(&credentials)).await {
                        let opened_at = Instant::now();
                        tokio::select! {
                            _ = publisher.publish(channel) => {}
                            () = cut.notified() => {}
                        }
                        pauses.note_stream(opened_at);
                    }
                    pauses.wait().await;
                }
            };
            self.agents.spawn_on(agent, RUNTIME.handle());
        }
    }

    pub fn edit(&self, number: usize, tag: &str) {
        self.nodes[number].snapshots.send_replace(grain(self.nodes[number].number, tag));
    }

    pub fn reconnect(&self, number: usize) {
        self.nodes[number].cut.notify_one();
    }

    pub fn wait_until_applied(&self) {
        self.wait_until(ServiceState::Applied);
    }

    pub fn wait_until(&self, state: ServiceState) {
        self.wait_for(|link, digest| {
            let report = link.report.as_ref().filter(|report| link.up_to_date && report.digest == digest);
            report.is_some_and(|report| report.services.first().is_some_and(|service| service.state() == state))
        });
    }

    pub fn wait_until_cut_off(&self) {
        self.wait_for(|link, _| !link.connected);
    }

    /// A grain that is sent again gets a new one.
    pub fn revisions(&self) -> Vec<u64> {
        self.nodes.iter().map(|node| node.link.borrow().report.as_ref().unwrap().revision).collect()
    }

    fn wait_for(&self, holds: impl Fn(&Link, &str) -> bool) {
        let all = async {
            for node in &self.nodes {
                let digest = node.snapshots.borrow().digest.clone();
                node.link.clone().wait_for(|link| holds(link, &digest)).await.unwrap();
            }
        };
        RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, all).await }).unwrap();
    }
}

fn grain(number: usize, tag: &str) -> Arc<Snapshot> {
    snapshot(String::new(), Some(grains::text(number, tag)), String::new())
}

async fn join(address: String, token: JoinToken, number: usize) -> (usize, Credentials) {
    let key = tls::new_key().unwrap();
    let csr = tls::signing_request(&key).unwrap();
    let mut client = EnrolmentClient::new(tls::connect(&address, token.pin, None).await.unwrap());
    let joined = client.join(JoinRequest { secret: token.secret, node: grains::name(number), csr }).await.unwrap();
    (number, Credentials { certificate: joined.into_inner().certificate, key: key.serialize_pem() })
}
