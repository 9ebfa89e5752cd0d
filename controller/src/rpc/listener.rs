//! Accepting connections, and tying each to the peer behind it.

use std::{collections::HashMap, convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use granary_runtime::tls::KEEPALIVE;
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream, UnixListener},
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use tracing::{debug, warn};

use super::{Gateway, authorize, tls};
use crate::authority::{Authority, Peer, PublicKey};

/// A whole fleet reconnects at once after a restart. The kernel caps this at `net.core.somaxconn`.
const BACKLOG: u32 = 8192;
/// How many connections may be without a certificate at a time, handshakes included.
const MAX_STRANGERS: usize = 256;
/// How long such a connection may last, and how long while others wait for its place.
const STRANGER_LIFE: Duration = Duration::from_secs(10);
const STRANGER_LIFE_IN_A_CROWD: Duration = Duration::from_secs(2);
/// An agent needs two: its stream and a renewal.
const MAX_CALLS_PER_NODE: u32 = 4;

/// Room for an agent's dead connections until keepalives end them, and no room to use up file descriptors.
const MAX_CONNECTIONS_PER_NODE: usize = 16;

/// Where a request came from, for messages to operators.
#[derive(Clone)]
pub struct Origin(pub String);

pub fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().with_context(|| format!("cannot listen on {address}"))
}

/// Serves the admin socket. Its file mode is its access control.
pub async fn serve_socket(listener: UnixListener, gateway: Gateway) -> anyhow::Result<()> {
    loop {
        if let Some((stream, _)) = accepted(listener.accept().await).await {
            tokio::spawn(serve(
                stream,
                Peer::Admin { until: None },
                Origin("the admin socket".into()),
                gateway.clone(),
            ));
        }
    }
}

pub async fn serve_tls(listener: TcpListener, authority: Arc<Authority>, mut gateway: Gateway) -> anyhow::Result<()> {
    let acceptor = tls::acceptor(authority)?;
    let (places, crowded) = (Arc::new(Semaphore::new(MAX_STRANGERS)), Arc::new(Notify::new()));
    let seats = Seats::default();
    loop {
        gateway.is_open().await;
        let Ok(place) = timeout(Duration::from_millis(100), places.clone().acquire_owned()).await else {
            crowded.notify_waiters();
            continue;
        };
        if let Some((stream, address)) = accepted(listener.accept().await).await {
            let stranger = Stranger { _place: place?, crowded: crowded.clone(), seats: seats.clone() };
            tokio::spawn(stranger.greet(stream, address, acceptor.clone(), gateway.clone()));
        }
    }
}

async fn accepted<T>(result: io::Result<T>) -> Option<T> {
    if let Err(error) = &result {
        warn!("cannot accept a connection: {error}");
        // Most likely out of file descriptors, which takes time to pass.
        sleep(Duration::from_secs(1)).await;
    }
    result.ok()
}

/// Counts each node's connections.
#[derive(Clone, Default)]
struct Seats(Arc<Mutex<HashMap<PublicKey, Arc<Semaphore>>>>);

impl Seats {
    fn take(&self, key: &PublicKey) -> Option<OwnedSemaphorePermit> {
        let mut seats = self.0.lock();
        let seats = seats.entry(key.clone()).or_insert_with(|| Semaphore::new(MAX_CONNECTIONS_PER_NODE).into());
        seats.clone().try_acquire_owned().ok()
    }
}

/// A connection that has shown no certificate so far.
struct Stranger {
    _place: OwnedSemaphorePermit,
    crowded: Arc<Notify>,
    seats: Seats,
}

impl Stranger {
    async fn greet(self, stream: TcpStream, address: SocketAddr, acceptor: TlsAcceptor, gateway: Gateway) {
        let origin = Origin(address.ip().to_canonical().to_string());
        let identify = async {
            stream.set_nodelay(true).ok()?;
            let stream =
                acceptor.accept(stream).await.inspect_err(|error| debug!(%address, "handshake failed: {error}"));
            // Each future that it passes through would keep room for a copy.
            let stream = Box::new(stream.ok()?);
            match stream.get_ref().1.peer_certificates().and_then(<[_]>::first) {
                Some(certificate) => Some((Peer::from_certificate(certificate)?, stream)),
                None => {
                    serve(stream, Peer::Anonymous, origin.clone(), gateway.clone()).await;
                    None
                }
            }
        };
        let outstayed = async {
            sleep(STRANGER_LIFE_IN_A_CROWD).await;
            timeout(STRANGER_LIFE - STRANGER_LIFE_IN_A_CROWD, self.crowded.notified()).await.ok();
        };
        let identified = tokio::select! {
            identified = Box::pin(identify) => identified,
            () = outstayed => None,
        };
        if let Some((peer, stream)) = identified {
            let seat = match &peer {
                Peer::Node { name, key } => match self.seats.take(key) {
                    None => return debug!(node = %name, "too many connections"),
                    seat => seat,
                },
                _ => None,
            };
            tokio::spawn(async move {
                serve(stream, peer, origin, gateway).await;
                drop(seat);
            });
        }
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    peer: Peer,
    origin: Origin,
    gateway: Gateway,
) {
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).auto_date_header(false);
    if !matches!(peer, Peer::Admin { .. }) {
        builder.max_concurrent_streams(MAX_CALLS_PER_NODE);
    }
    // A local client that is stopped, as under a pager, must not lose its call.
    if !matches!(peer, Peer::Admin { until: None }) {
        builder.keep_alive_interval(KEEPALIVE).keep_alive_timeout(KEEPALIVE);
    }
    let service = service_fn(move |mut request: http::Request<Incoming>| {
        let call = authorize(&peer, request.uri().path()).map(|()| {
            request.extensions_mut().insert(peer.clone());
            request.extensions_mut().insert(origin.clone());
            gateway.clone().call(peer.clone(), request)
        });
        async { Ok::<_, Infallible>(async { call?.await }.await.unwrap_or_else(tonic::Status::into_http)) }
    });
    if let Err(error) = builder.serve_connection(TokioIo::new(stream), service).await {
        debug!("connection ended: {error}");
    }
}
