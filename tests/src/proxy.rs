//! A TCP proxy that can hold bytes back without closing anything, as a dead network does.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::api::RUNTIME;

/// Passes connections on to a server. Those that are frozen stay so until [`Proxy::thaw`].
pub struct Proxy {
    address: SocketAddr,
    state: Arc<watch::Sender<State>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    /// What new connections start as.
    default: Flow,
    links: Vec<Link>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Flow {
    #[default]
    Open,
    Frozen,
    /// Of the client's bytes, only the TLS ClientHello gets through.
    Stalled,
}

#[derive(Clone, Copy, Default)]
struct Link {
    flow: Flow,
    is_hung_up: bool,
    holds_client_bytes: bool,
}

impl Proxy {
    /// Starts passing connections on to `server`.
    pub fn to(server: SocketAddr) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, state) = (listener.local_addr().unwrap(), Arc::<watch::Sender<State>>::default());
        Self { address, task: RUNTIME.spawn(accept(listener, server, state.clone())), state }
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Holds back all that is sent, on open connections and on new ones.
    pub fn freeze(&self) {
        self.set_all(Flow::Frozen);
    }

    /// Lets new clients finish their side of a TLS handshake, and holds back all that they send next.
    pub fn stall_new(&self) {
        self.state.send_modify(|state| state.default = Flow::Stalled);
    }

    /// Lets new connections work.
    pub fn admit_new(&self) {
        self.state.send_modify(|state| state.default = Flow::Open);
    }

    /// Delivers what was held back, however late, and lets all connections work.
    pub fn thaw(&self) {
        self.set_all(Flow::Open);
    }

    /// Ends the present connections for their clients. The server is not told.
    pub fn hang_up(&self) {
        self.state.send_modify(|state| state.links.iter_mut().for_each(|link| link.is_hung_up = true));
    }

    /// How many connections clients have made so far.
    pub fn connections(&self) -> usize {
        self.state.borrow().links.len()
    }

    /// Whether the latest client has sent something that is being held back.
    pub fn is_holding(&self) -> bool {
        self.state.borrow().links.last().is_some_and(|link| link.holds_client_bytes)
    }

    fn set_all(&self, flow: Flow) {
        self.state.send_modify(|state| {
            state.default = flow;
            state.links.iter_mut().for_each(|link| link.flow = flow);
        });
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, server: SocketAddr, state: Arc<watch::Sender<State>>) {
    let mut relays = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await.unwrap();
        let Ok(server) = TcpStream::connect(server).await else { continue };
        let relay = Relay { number: state.borrow().links.len(), state: state.clone() };
        state.send_modify(|state| state.links.push(Link { flow: state.default, ..Link::default() }));
        relays.spawn(async move {
            let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
            tokio::join!(relay.upstream(from_client, to_server), relay.downstream(from_server, to_client));
        });
    }
}

struct Relay {
    number: usize,
    state: Arc<watch::Sender<State>>,
}

impl Relay {
    async fn upstream(&self, mut client: OwnedReadHalf, mut server: OwnedWriteHalf) {
        let mut is_first = true;
        while let Some(bytes) = read(&mut client).await {
            let passes = move |link: &Link| link.flow == Flow::Open || (link.flow == Flow::Stalled && is_first);
            self.state.send_modify(|state| {
                let link = &mut state.links[self.number];
                link.holds_client_bytes = !passes(link);
            });
            self.until(passes).await;
            server.write_all(&bytes).await.ok();
            is_first = false;
        }
        self.until(|link| link.flow == Flow::Open && !link.is_hung_up).await;
    }

    async fn downstream(&self, mut server: OwnedReadHalf, mut client: OwnedWriteHalf) {
        let relay = async {
            loop {
                let bytes = read(&mut server).await;
                self.until(|link| link.flow != Flow::Frozen).await;
                let Some(bytes) = bytes else { break };
                client.write_all(&bytes).await.ok();
            }
        };
        tokio::select! {
            () = relay => {}
            () = self.until(|link| link.is_hung_up) => {}
        }
    }

    async fn until(&self, condition: impl Fn(&Link) -> bool) {
        self.state.subscribe().wait_for(|state| condition(&state.links[self.number])).await.ok();
    }
}

async fn read(from: &mut OwnedReadHalf) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1 << 16);
    from.read_buf(&mut bytes).await.is_ok_and(|count| count > 0).then_some(bytes)
}
