//! The `Grains/Publish` stream: snapshots go up, reports come down.

use std::{convert::Infallible, path::PathBuf, pin::pin, sync::Arc, time::Duration};

use granary_proto::{
    Alive, Directories, Hello, PublishRequest, Report, Snapshot, Welcome, grains_client::GrainsClient,
    publish_request::Message as Up, publish_response::Message as Down,
};
use tokio::{
    sync::{mpsc, watch},
    time::timeout,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, transport::Channel};
use tracing::debug;

use crate::volumes;

/// Leaves the controller time to probe another agent that holds this identity.
const WELCOME_TIMEOUT: Duration = Duration::from_secs(30);

/// Makes a snapshot and its digest. It gets its revision when it is sent.
pub fn snapshot(facts: String, grain: Option<String>, problem: String) -> Arc<Snapshot> {
    let grain_bytes = grain.as_deref().unwrap_or_default().as_bytes();
    let digest =
        granary_runtime::digest(&[facts.as_bytes(), &[grain.is_some().into()], grain_bytes, problem.as_bytes()]);
    Arc::new(Snapshot { revision: 0, digest, facts, grain, problem })
}

/// What is known of the controller.
#[derive(Clone, Debug, Default)]
pub struct Link {
    /// Whether a stream is open and was welcomed.
    pub connected: bool,
    /// The last report, possibly from an earlier stream.
    pub report: Option<Report>,
    /// Whether that report came on this stream and nothing has been sent since the snapshot it is about.
    pub up_to_date: bool,
}

/// One run of an agent, over any number of connections.
pub struct Publisher {
    run_id: String,
    attempts: u64,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    link: watch::Sender<Link>,
    volume_root: Option<PathBuf>,
}

impl Publisher {
    /// Publishes what `snapshots` holds. Snapshots that are replaced before their turn are skipped.
    pub fn new(snapshots: watch::Receiver<Arc<Snapshot>>) -> anyhow::Result<Self> {
        let run_id = granary_runtime::random_id()?;
        Ok(Self { run_id, attempts: 0, snapshots, link: watch::Sender::default(), volume_root: None })
    }

    /// Lets the controller have directories made beneath an absolute path.
    pub fn with_volume_root(self, volume_root: Option<PathBuf>) -> Self {
        Self { volume_root, ..self }
    }

    /// Follows the connection's state and the controller's reports.
    pub fn link(&self) -> watch::Receiver<Link> {
        self.link.subscribe()
    }

    /// Runs one stream on a channel from [`granary_runtime::tls::connect`], and returns why it ended.
    pub async fn publish(&mut self, channel: Channel) -> Status {
        let _ending = Disconnect(self.link.clone());
        let Err(status) = self.exchange(channel).await;
        status
    }

    async fn exchange(&mut self, channel: Channel) -> Result<Infallible, Status> {
        // With room for one message, a slow link makes snapshots wait where newer ones replace them.
        let (outbox, outgoing) = mpsc::channel(1);
        self.attempts += 1;
        let hello =
            Hello { version: env!("CARGO_PKG_VERSION").into(), run_id: self.run_id.clone(), attempt: self.attempts };
        outbox.send(request(Up::Hello(hello))).await.map_err(|_| closed())?;
        let greeting = async {
            let mut inbox = GrainsClient::new(channel).publish(ReceiverStream::new(outgoing)).await?.into_inner();
            match inbox.message().await?.ok_or_else(closed)?.message {
                Some(Down::Welcome(welcome)) => Ok((inbox, welcome)),
                _ => Err(Status::internal("the controller did not open with a welcome")),
            }
        };
        let (mut inbox, Welcome { mut revision, mut digest }) = timeout(WELCOME_TIMEOUT, greeting)
            .await
            .map_err(|_| Status::unavailable("the controller did not answer"))??;
        self.link.send_modify(|link| link.connected = true);

        // These start empty on each stream, so that each stream gets an answer.
        let (requests, asked) = watch::channel(Vec::new());
        let (told, mut directories) = watch::channel(Directories::default());
        let mut keeper = pin!(volumes::keep(self.volume_root.clone(), volumes::RECHECK, asked, told));

        let (mut probed, mut untold) = (false, false);
        loop {
            let unsent = self.snapshots.borrow_and_update().digest != digest;
            tokio::select! {
                // When the outbox closes, the inbox is about to say why.
                Ok(slot) = outbox.reserve(), if probed || untold || unsent => {
                    if std::mem::take(&mut probed) {
                        slot.send(request(Up::Alive(Alive {})));
                        continue;
                    }
                    if std::mem::take(&mut untold) {
                        slot.send(request(Up::Directories(directories.borrow_and_update().clone())));
                        continue;
                    }
                    revision = revision.saturating_add(1);
                    let snapshot = Snapshot { revision, ..Snapshot::clone(&self.snapshots.borrow()) };
                    digest.clone_from(&snapshot.digest);
                    debug!(revision, digest, "sending a snapshot");
                    self.link.send_modify(|link| link.up_to_date = false);
                    slot.send(request(Up::Snapshot(snapshot)));
                }
                Ok(()) = self.snapshots.changed() => {}
                Ok(()) = directories.changed() => untold = true,
                never = &mut keeper => match never {},
                response = inbox.message() => match response?.ok_or_else(closed)?.message {
                    Some(Down::Report(report)) => {
                        if *requests.borrow() != report.directories {
                            requests.send_replace(report.directories.clone());
                        }
                        self.link.send_modify(|link| {
                            link.up_to_date = report.revision >= revision;
                            link.report = Some(report);
                        });
                    }
                    Some(Down::Probe(_)) => probed = true,
                    // A newer controller may say things that this agent does not know.
                    Some(Down::Welcome(_)) | None => {}
                },
            }
        }
    }
}

/// Marks the link as down however the stream ends, also by being cancelled.
struct Disconnect(watch::Sender<Link>);

impl Drop for Disconnect {
    fn drop(&mut self) {
        self.0.send_modify(|link| (link.connected, link.up_to_date) = (false, false));
    }
}

fn request(message: Up) -> PublishRequest {
    PublishRequest { message: Some(message) }
}

fn closed() -> Status {
    Status::unavailable("the controller closed the stream")
}
