//! `granary.v1.Grains`: one agent's stream, from its Hello to its end.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use granary_pillar::NodeName;
use granary_proto::{
    Hello, Probe, PublishRequest, PublishResponse, Report, Snapshot, Welcome, grains_server::Grains,
    publish_request::Message as Up, publish_response::Message as Down,
};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep_until, timeout},
};
use tonic::{Request, Response, Status, Streaming};
use tracing::{debug, warn};

use super::{Answers, Services, calling_node, listener::Origin};
use crate::{
    authority::PublicKey,
    fleet::{Admission, Published, SessionError, SessionId, SharedFleet, Signal},
};

/// A live agent answers within a round trip. A restarted one waits this long only if its old connection hangs.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

#[tonic::async_trait]
impl Grains for Services {
    type PublishStream = Answers<PublishResponse>;

    async fn publish(
        &self,
        request: Request<Streaming<PublishRequest>>,
    ) -> Result<Response<Self::PublishStream>, Status> {
        let (name, key) = calling_node(&request)?;
        let origin = request.extensions().get::<Origin>().map(|origin| origin.0.clone()).unwrap_or_default();
        let mut inbound = request.into_inner();
        let Some(PublishRequest { message: Some(Up::Hello(hello)) }) = inbound.message().await? else {
            return Err(Status::invalid_argument("a stream must open with Hello"));
        };
        let link = Link::open(self.fleet.clone(), name, &key, hello, origin, inbound).await?;
        let held = link.newest.as_ref().map(|newest| &newest.snapshot);
        let welcome =
            held.map(|held| Welcome { revision: held.revision, digest: held.digest.clone() }).unwrap_or_default();
        let rest =
            futures::stream::try_unfold(link, async |mut link| Ok(link.next().await?.map(|message| (message, link))));
        let messages = futures::stream::iter([Ok(Down::Welcome(welcome))]).chain(rest);
        Ok(Response::new(
            messages.map(|message| message.map(|message| PublishResponse { message: Some(message) })).boxed(),
        ))
    }
}

struct Link {
    fleet: SharedFleet,
    id: SessionId,
    name: NodeName,
    agent_version: String,
    newest: Option<Arc<Published>>,
    inbound: Streaming<PublishRequest>,
    reports: watch::Receiver<Option<Report>>,
    signals: mpsc::Receiver<Signal>,
    probes: Vec<oneshot::Sender<()>>,
    /// The latest snapshot of a node that is over its budget, unread, and when its turn comes.
    deferred: Option<(Snapshot, Instant)>,
}

impl Link {
    async fn open(
        fleet: SharedFleet,
        name: NodeName,
        key: &PublicKey,
        hello: Hello,
        origin: String,
        inbound: Streaming<PublishRequest>,
    ) -> Result<Self, Status> {
        loop {
            let admission = fleet.lock().open_session(&name, key, &hello)?;
            match admission {
                Admission::Admitted { id, name, agent_version, newest, reports, signals } => {
                    debug!(node = %name, %origin, "connected");
                    return Ok(Self {
                        fleet,
                        id,
                        name,
                        agent_version,
                        newest,
                        inbound,
                        reports,
                        signals,
                        probes: Vec::new(),
                        deferred: None,
                    });
                }
                Admission::Occupied { by, signals } if answers_probe(&signals).await => {
                    warn!(node = %name, %origin, "turned away a second agent with this node's identity");
                    fleet.lock().note_rival(&by, origin);
                    return Err(SessionError::Duplicate.into());
                }
                Admission::Occupied { by, .. } => fleet.lock().close_session(&by),
            }
        }
    }

    /// Takes in the agent's messages until there is one to send to it, or the agent has finished.
    async fn next(&mut self) -> Result<Option<Down>, Status> {
        loop {
            let turn = self.deferred.as_ref().map(|(_, turn)| *turn);
            tokio::select! {
                () = async { sleep_until(turn.unwrap_or_else(Instant::now)).await }, if turn.is_some() => {
                    self.deferred.take().map_or(Ok(()), |(snapshot, _)| self.publish(snapshot))?;
                }
                message = self.inbound.message() => match message? {
                    Some(PublishRequest { message }) => self.receive(message)?,
                    None => return Ok(None),
                },
                changed = self.reports.changed() => {
                    changed.map_err(|_| SessionError::Superseded)?;
                    if let Some(report) = self.reports.borrow_and_update().clone() {
                        return Ok(Some(Down::Report(report)));
                    }
                }
                Some(Signal::Probe(answer)) = self.signals.recv() => {
                    self.probes.retain(|probe| !probe.is_closed());
                    self.probes.push(answer);
                    return Ok(Some(Down::Probe(Probe {})));
                }
            }
        }
    }

    fn receive(&mut self, message: Option<Up>) -> Result<(), SessionError> {
        match message {
            Some(Up::Snapshot(snapshot)) => {
                let blocked_until = self.fleet.lock().blocked_until(&self.id);
                match blocked_until {
                    Some(turn) => self.deferred = Some((snapshot, turn)),
                    None => self.publish(snapshot)?,
                }
            }
            Some(Up::Directories(directories)) => {
                self.fleet.lock().note_directories(self.id.node(), directories.states)
            }
            Some(Up::Alive(_)) => self.probes.drain(..).for_each(|probe| probe.send(()).unwrap_or_default()),
            // A newer agent may say things that this release has no use for.
            Some(Up::Hello(_)) | None => {}
        }
        Ok(())
    }

    fn publish(&mut self, snapshot: Snapshot) -> Result<(), SessionError> {
        let published = Arc::new(Published::next(&self.name, self.newest.as_deref(), snapshot, &self.agent_version));
        self.fleet.lock().publish(&self.id, published.clone())?;
        (self.newest, self.deferred) = (Some(published), None);
        Ok(())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        debug!(node = %self.name, "disconnected");
        self.fleet.lock().close_session(&self.id);
    }
}

async fn answers_probe(signals: &mpsc::Sender<Signal>) -> bool {
    let (answer, answered) = oneshot::channel();
    let probe = async { signals.send(Signal::Probe(answer)).await.is_ok() && answered.await.is_ok() };
    timeout(PROBE_TIMEOUT, probe).await.unwrap_or(false)
}
