//! Keeps a stream open to one of the controllers, joining and renewing as needed.

#[cfg(test)]
mod scripted;
#[cfg(test)]
mod tests;

use std::{convert::Infallible, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use granary_proto::{JoinRequest, RenewRequest, enrolment_client::EnrolmentClient};
use granary_runtime::{
    backoff,
    output::printable,
    tls::{self, Credentials, Validity},
    token::JoinToken,
    watch::read_finished,
};
use jiff::Timestamp;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};
use tonic::{Code, Status, transport::Channel};
use tracing::{info, warn};

use crate::{
    identity::{Identity, IdentityFile},
    pauses::Pauses,
    stream::Publisher,
};

/// With jitter, about 30 s. Each attempt makes the controller probe the agent that holds the identity.
const DUPLICATE_PAUSE: Duration = Duration::from_secs(20);
/// Joins queue at the controller when a whole fleet starts.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Timers do not follow the wall clock when it is set or the machine is suspended.
const CLOCK_CHECK: Duration = Duration::from_secs(600);
const TOKEN_FILE_LIMIT: usize = 4096;

/// Where a join token comes from.
pub enum TokenSource {
    None,
    Given(JoinToken),
    /// Read for each attempt, so that a new token needs no restart.
    File(PathBuf),
}

impl TokenSource {
    fn read(&self) -> anyhow::Result<JoinToken> {
        match self {
            Self::None => Err(anyhow!(
                "to join again, pass --token or --token-file with a token from `granary token create` (with --replace if the node is still enrolled)"
            )),
            Self::Given(token) => Ok(token.clone()),
            Self::File(path) => {
                read_finished(path, TOKEN_FILE_LIMIT)?.parse().with_context(|| format!("cannot use {}", path.display()))
            }
        }
    }
}

/// The controller in use or last tried, for `status`.
#[derive(Clone, Debug, Default)]
pub struct Attempt {
    pub controller: String,
    /// Why each controller failed since the last open stream.
    pub failures: Vec<String>,
}

/// What a failure calls for.
enum Failure {
    Retry(anyhow::Error),
    /// Only a new identity helps.
    Rejoin(anyhow::Error),
    /// Another live agent holds the identity.
    Duplicate(anyhow::Error),
}

/// The agent's side of all its connections.
pub struct Connection {
    pub node: String,
    /// Looked at before each round, so a change does not end an open stream.
    pub controllers: watch::Receiver<Vec<String>>,
    pub token: TokenSource,
    pub identity_file: IdentityFile,
    pub publisher: Publisher,
    pub attempt: watch::Sender<Attempt>,
    /// Keeps a skewed clock from renewing in a loop.
    pub earliest_renewal: Instant,
}

impl Connection {
    /// Goes round the controllers for ever.
    pub async fn maintain(mut self) -> Infallible {
        let mut pauses = Pauses::default();
        loop {
            let controllers = self.controllers.borrow().clone();
            self.attempt.send_if_modified(|attempt| {
                let before = attempt.failures.len();
                attempt.failures.retain(|failure| controllers.iter().any(|address| failure.starts_with(address)));
                attempt.failures.len() < before
            });
            for address in controllers {
                let mut connected_at = None;
                let failure = loop {
                    if let Err(failure) = self.visit(&address, &mut connected_at).await {
                        break failure;
                    }
                };
                if let Some(at) = connected_at {
                    pauses.note_stream(at);
                }
                let (Failure::Retry(error) | Failure::Rejoin(error) | Failure::Duplicate(error)) = &failure;
                self.note_failure(&address, error);
                if matches!(failure, Failure::Duplicate(_)) {
                    sleep(backoff(DUPLICATE_PAUSE, DUPLICATE_PAUSE * 2).next().unwrap_or(DUPLICATE_PAUSE)).await;
                }
            }
            pauses.wait().await;
        }
    }

    /// Logs a failure unless it is the same as this controller's last one.
    fn note_failure(&self, address: &str, error: &anyhow::Error) {
        let prefix = format!("{address}: ");
        let failure = format!("{prefix}{error:#}").replace(&format!("connect to {address}"), "connect");
        self.attempt.send_if_modified(|attempt| {
            if attempt.failures.contains(&failure) {
                return false;
            }
            warn!("{}", printable(&failure));
            attempt.failures.retain(|earlier| !earlier.starts_with(&prefix));
            attempt.failures.push(failure);
            true
        });
    }

    /// Streams to one controller, joining first if need be. `Ok` means that the certificate was renewed.
    async fn visit(&mut self, address: &str, connected_at: &mut Option<Instant>) -> Result<(), Failure> {
        let refusal = match self.identity_file.identity().cloned() {
            None => None,
            Some(identity) => match self.stream(address, identity, connected_at).await {
                Err(Failure::Rejoin(refusal)) => Some(refusal),
                outcome => return outcome,
            },
        };
        match (self.join(address).await, refusal) {
            (Ok(identity), _) => self.stream(address, identity, connected_at).await,
            (Err(error), None) => Err(Failure::Retry(error)),
            (Err(error), Some(refusal)) => Err(Failure::Retry(anyhow!("{refusal:#}; {error:#}"))),
        }
    }

    async fn join(&mut self, address: &str) -> anyhow::Result<Identity> {
        let JoinToken { secret, pin } = self.token.read()?;
        let channel = tls::connect(address, pin, None).await?;
        let key = self.identity_file.joining_key()?;
        let csr = tls::signing_request(&key)?;
        let request = JoinRequest { secret, node: self.node.clone(), csr };
        let certificate = call(EnrolmentClient::new(channel).join(request)).await.context("cannot join")?.certificate;
        let credentials = Credentials { certificate, key: key.serialize_pem() };
        let identity = Identity { node: self.node.clone(), pin, credentials };
        self.identity_file.replace(identity.clone())?;
        info!(controller = address, node = self.node, "joined");
        Ok(identity)
    }

    async fn stream(
        &mut self,
        address: &str,
        identity: Identity,
        connected_at: &mut Option<Instant>,
    ) -> Result<(), Failure> {
        let channel = match tls::connect(address, identity.pin, Some(&identity.credentials)).await {
            Ok(channel) => channel,
            Err(error) if self.token.read().is_ok_and(|token| token.pin != identity.pin) => {
                return Err(Failure::Rejoin(error));
            }
            Err(error) => return Err(classify(error, &identity)),
        };
        let mut link = self.publisher.link();
        let renewal = async {
            let _ = link.wait_for(|link| link.connected).await.map(drop);
            info!(controller = address, "connected");
            *connected_at = Some(Instant::now());
            self.attempt.send_replace(Attempt { controller: address.into(), failures: Vec::new() });
            sleep_until(self.earliest_renewal).await;
            renew_at_half_life(channel.clone(), &identity, &mut self.identity_file).await
        };
        tokio::select! {
            status = self.publisher.publish(channel.clone()) => Err(match status.code() {
                Code::Unauthenticated => Failure::Rejoin(explain(&status)),
                Code::AlreadyExists => Failure::Duplicate(explain(&status)),
                _ => classify(explain(&status), &identity),
            }),
            Validity { from, until } = renewal => {
                self.earliest_renewal = Instant::now() + CLOCK_CHECK.min(until.duration_since(from).unsigned_abs() / 3);
                Ok(())
            }
        }
    }
}

/// Returns the new certificate's life, once it is stored.
async fn renew_at_half_life(channel: Channel, identity: &Identity, file: &mut IdentityFile) -> Validity {
    // A clock that is before the certificate's start has gone back, and cannot tell how much life is left.
    while let Ok(validity) = identity.credentials.validity()
        && validity.from <= Timestamp::now()
        && let Ok(left) = Duration::try_from(validity.half_life().duration_since(Timestamp::now()))
    {
        sleep(left.min(CLOCK_CHECK)).await;
    }
    let mut client = EnrolmentClient::new(channel);
    let mut pauses = backoff(Duration::from_millis(500), CLOCK_CHECK);
    loop {
        let renewal = async {
            let mut renewed = identity.clone();
            renewed.credentials.certificate = call(client.renew(RenewRequest {})).await?.certificate;
            let validity = renewed.credentials.validity()?;
            file.replace(renewed).map(|()| validity)
        };
        match renewal.await {
            Ok(validity) => {
                info!(until = %validity.until, "renewed the certificate");
                return validity;
            }
            Err(error) => {
                warn!("cannot renew the certificate: {}", printable(&format!("{error:#}")))
            }
        }
        sleep(pauses.next().unwrap_or(CLOCK_CHECK)).await;
    }
}

/// Tells a certificate that TLS turned down from a controller that is merely away.
fn classify(error: anyhow::Error, identity: &Identity) -> Failure {
    match identity.credentials.validity() {
        Ok(validity) if validity.until < Timestamp::now() => {
            Failure::Rejoin(anyhow!("this node's certificate expired at {}", validity.until))
        }
        // In TLS 1.3 the verdict comes after the handshake, and HTTP/2 passes on only its text.
        _ if format!("{error:#}").contains("received fatal alert") => {
            Failure::Rejoin(error.context("the controller turned down this node's certificate"))
        }
        _ => Failure::Retry(error),
    }
}

async fn call<T>(call: impl Future<Output = Result<tonic::Response<T>, Status>>) -> anyhow::Result<T> {
    let response = timeout(CALL_TIMEOUT, call).await.context("the controller did not answer")?;
    response.map(tonic::Response::into_inner).map_err(|status| explain(&status))
}

/// The controller's own words, or for a transport error its root cause.
fn explain(status: &Status) -> anyhow::Error {
    match anyhow::Chain::new(status).skip(1).last() {
        // rustls adds a link to its manual, which tells an operator nothing.
        Some(cause) if cause.to_string().contains("close_notify") => {
            anyhow!("the controller's end of the connection closed")
        }
        Some(cause) => anyhow!("the connection broke: {cause}"),
        None if status.message().is_empty() => anyhow!("{}", status.code()),
        None => anyhow!("{}", status.message()),
    }
}
