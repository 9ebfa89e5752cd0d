//! A controller on loopback, with real TLS and gRPC, that hands each call to the test to answer.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use granary_proto::{
    enrolment_server::{Enrolment, EnrolmentServer},
    grains_server::{Grains, GrainsServer},
    publish_request::Message as Up,
    publish_response::Message as Down,
    *,
};
use granary_runtime::{tls, token::JoinToken};
use hyper::{body::Incoming, server::conn::http2};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use rcgen::{BasicConstraints, CertificateParams, CertificateSigningRequestParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::{RootCertStore, ServerConfig, server::WebPkiClientVerifier};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use tokio_rustls::TlsAcceptor;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming};
use tower::{ServiceExt, service_fn};

pub enum Call {
    Join(JoinRequest, oneshot::Sender<String>),
    Renew(oneshot::Sender<String>),
    Publish(Box<Stream>),
}

pub struct Stream {
    up: Streaming<PublishRequest>,
    down: mpsc::UnboundedSender<Result<PublishResponse, Status>>,
}

impl Stream {
    pub async fn receive(&mut self) -> Up {
        patiently(self.up.message()).await.unwrap().unwrap().message.unwrap()
    }

    pub fn send(&self, message: Down) {
        self.down.send(Ok(PublishResponse { message: Some(message) })).unwrap();
    }

    pub fn end(self, status: Status) {
        self.down.send(Err(status)).unwrap();
    }
}

pub struct Controller {
    pub address: String,
    ca: CertifiedIssuer<'static, KeyPair>,
    calls: mpsc::UnboundedReceiver<Call>,
}

impl Controller {
    pub async fn start() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new([tls::SERVER_NAME.into()]).unwrap().signed_by(&key, &ca).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(ca.der().clone()).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), tls::provider());
        let config = ServerConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.allow_unauthenticated().build().unwrap())
            .with_single_cert(vec![leaf.der().clone(), ca.der().clone()], key.serialize_der().try_into().unwrap());

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (relay, calls) = mpsc::unbounded_channel();
        tokio::spawn(serve(listener, Arc::new(config.unwrap()).into(), Relay(relay)));
        Self { address, ca, calls }
    }

    pub fn token(&self) -> JoinToken {
        JoinToken { secret: "secret".into(), pin: tls::Pin::of(self.ca.der()) }
    }

    pub async fn next_call(&mut self) -> Call {
        patiently(self.calls.recv()).await.unwrap()
    }

    /// A certificate that was issued `age` hours ago for a life of 10.
    pub fn issue(&self, join: &JoinRequest, age: u64) -> String {
        let mut csr = CertificateSigningRequestParams::from_der(&join.csr.clone().into()).unwrap();
        let issued = SystemTime::now() - Duration::from_hours(age);
        (csr.params.not_before, csr.params.not_after) = (issued.into(), (issued + Duration::from_hours(10)).into());
        csr.signed_by(&self.ca).unwrap().pem()
    }
}

pub async fn patiently<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(15), future).await.expect("the agent is silent")
}

async fn serve(listener: TcpListener, acceptor: TlsAcceptor, relay: Relay) {
    while let Ok((tcp, _)) = listener.accept().await {
        let Ok(stream) = acceptor.accept(tcp).await else { continue };
        let relay = relay.clone();
        let route = service_fn(move |request: hyper::Request<Incoming>| match request.uri().path() {
            "/granary.v1.Grains/Publish" => GrainsServer::new(relay.clone()).boxed_clone().oneshot(request),
            _ => EnrolmentServer::new(relay.clone()).boxed_clone().oneshot(request),
        });
        let server = http2::Builder::new(TokioExecutor::new());
        tokio::spawn(server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(route)));
    }
}

#[derive(Clone)]
struct Relay(mpsc::UnboundedSender<Call>);

impl Relay {
    async fn certificate(&self, call: impl FnOnce(oneshot::Sender<String>) -> Call) -> Result<String, Status> {
        let (reply, certificate) = oneshot::channel();
        self.0.send(call(reply)).ok();
        certificate.await.map_err(|_| Status::unavailable("the reply was lost"))
    }
}

#[tonic::async_trait]
impl Enrolment for Relay {
    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<JoinResponse>, Status> {
        let certificate = self.certificate(|reply| Call::Join(request.into_inner(), reply)).await?;
        Ok(JoinResponse { certificate }.into())
    }

    async fn renew(&self, _: Request<RenewRequest>) -> Result<Response<RenewResponse>, Status> {
        Ok(RenewResponse { certificate: self.certificate(Call::Renew).await? }.into())
    }
}

#[tonic::async_trait]
impl Grains for Relay {
    type PublishStream = UnboundedReceiverStream<Result<PublishResponse, Status>>;

    async fn publish(&self, up: Request<Streaming<PublishRequest>>) -> Result<Response<Self::PublishStream>, Status> {
        let (down, responses) = mpsc::unbounded_channel();
        self.0.send(Call::Publish(Box::new(Stream { up: up.into_inner(), down }))).ok();
        Ok(Response::new(responses.into()))
    }
}
