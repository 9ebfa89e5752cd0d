//! The running agent's end of the status socket.

use std::{convert::Infallible, time::Duration};

use granary_runtime::{output::printable, systemd};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    sync::{mpsc, oneshot, watch},
};
use tracing::{debug, info, warn};

use super::{State, Status};
use crate::{connection::Attempt, source::Reading, stream::Link};

/// A view of everything that a [`Status`] is made from.
#[derive(Clone)]
pub struct Observer {
    pub node: String,
    pub reading: watch::Receiver<Reading>,
    pub link: watch::Receiver<Link>,
    pub attempt: watch::Receiver<Attempt>,
    /// Asks for the files to be read again, and hears back when they have been.
    pub reread: mpsc::Sender<oneshot::Sender<()>>,
}

impl Observer {
    /// Answers clients for ever.
    pub async fn serve(self, listener: UnixListener) -> Infallible {
        loop {
            match listener.accept().await {
                Ok((client, _)) => {
                    let observer = self.clone();
                    tokio::spawn(async {
                        observer.answer(client).await.inspect_err(|error| debug!(%error, "a status client left"))
                    });
                }
                Err(error) => {
                    warn!(%error, "cannot accept a status client");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    /// Logs the controller's verdict on each revision, so that the node's journal tells the story too.
    pub async fn log_verdicts(mut self) -> anyhow::Result<Infallible> {
        let mut logged = None;
        loop {
            self.link.changed().await?;
            let status = self.status();
            if !matches!(status.state, State::Applied | State::Refused) {
                continue;
            }
            let (revision, reasons) = (
                status.revision,
                granary_runtime::report::reasons(&status.problems, &status.services).collect::<Vec<_>>().join("; "),
            );
            let verdict = Some((revision, status.state, reasons.clone()));
            if logged != verdict {
                logged = verdict;
                match status.state {
                    State::Applied => info!(revision, "applied"),
                    _ => warn!(revision, "refused: {}", printable(&reasons)),
                }
            }
        }
    }

    /// Reports readiness at once, so that an absent controller never holds up a boot, then keeps the status line true.
    pub async fn tell_systemd(mut self) -> anyhow::Result<Infallible> {
        let mut told = self.status().to_line();
        systemd::ready(&told);
        loop {
            self.changed().await?;
            let line = self.status().to_line();
            if line != told {
                systemd::status(&line);
                told = line;
            }
        }
    }

    /// Returns once the files have been read again.
    pub async fn reread(&self) {
        let (done, read) = oneshot::channel();
        // Either step fails only when the source has ended, and the agent ends with it.
        self.reread.send(done).await.ok();
        read.await.ok();
    }

    async fn changed(&mut self) -> Result<(), watch::error::RecvError> {
        tokio::select! {
            changed = self.reading.changed() => changed,
            changed = self.link.changed() => changed,
            changed = self.attempt.changed() => changed,
        }
    }

    async fn answer(mut self, mut client: UnixStream) -> anyhow::Result<()> {
        self.reread().await;
        loop {
            let line = serde_json::to_string(&self.status())? + "\n";
            client.write_all(line.as_bytes()).await?;
            tokio::select! {
                changed = self.changed() => changed?,
                _ = client.read_u8() => return Ok(()),
            }
        }
    }

    fn status(&mut self) -> Status {
        let (reading, link) = (self.reading.borrow_and_update(), self.link.borrow_and_update());
        Status::new(&self.node, &reading, &link, &self.attempt.borrow_and_update())
    }
}
