//! The client's end of mutual TLS, for agents and remote operators alike.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use anyhow::Context;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};

/// The name in every controller's certificate, whatever address it is reached at.
pub const SERVER_NAME: &str = "granary";
/// The controller's port unless another is given.
pub const DEFAULT_PORT: u16 = 7465;
/// Both ends ping this often and wait as long for the answer, so a dead link is noticed within 24 s.
pub const KEEPALIVE: Duration = Duration::from_secs(12);
/// Long enough for a controller that a whole fleet is reconnecting to.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The SHA-256 of a CA's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin(#[serde(with = "hex")] [u8; 32]);

impl Pin {
    /// The pin of a DER certificate.
    pub fn of(certificate: &[u8]) -> Self {
        let mut pin = [0; 32];
        pin.copy_from_slice(ring::digest::digest(&ring::digest::SHA256, certificate).as_ref());
        Self(pin)
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Pin {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

/// A certificate and its private key, both in PEM.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    /// The certificate.
    pub certificate: String,
    /// Its key.
    pub key: String,
}

impl Credentials {
    /// The certificate in DER.
    pub fn certificate_der(&self) -> anyhow::Result<CertificateDer<'static>> {
        CertificateDer::from_pem_slice(self.certificate.as_bytes()).context("the certificate is not in PEM")
    }

    /// The key in DER.
    pub fn key_der(&self) -> anyhow::Result<PrivateKeyDer<'static>> {
        // The parser's error could quote the key.
        PrivateKeyDer::from_pem_slice(self.key.as_bytes()).ok().context("the private key is not in PEM")
    }

    /// When the certificate is valid.
    pub fn validity(&self) -> anyhow::Result<Validity> {
        let der = self.certificate_der()?;
        let (_, certificate) = x509_parser::parse_x509_certificate(&der).context("the certificate is damaged")?;
        let validity = certificate.validity();
        Ok(Validity {
            from: Timestamp::from_second(validity.not_before.timestamp())?,
            until: Timestamp::from_second(validity.not_after.timestamp())?,
        })
    }
}

/// The life of a certificate.
#[derive(Clone, Copy, Debug)]
pub struct Validity {
    /// Its start.
    pub from: Timestamp,
    /// Its end.
    pub until: Timestamp,
}

impl Validity {
    /// When to renew it.
    pub fn half_life(&self) -> Timestamp {
        self.from + self.until.duration_since(self.from) / 2
    }
}

/// The cryptography behind every TLS connection.
#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but kube uses it too and it keeps the agent small"
)]
pub fn provider() -> Arc<CryptoProvider> {
    use rustls::crypto::ring::{default_provider, kx_group};
    // A rustls server picks P-384 whenever both ends have it. That takes longer than all the rest of a handshake, and
    // the certificates' keys are P-256 anyway.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1];
    Arc::new(CryptoProvider { kx_groups, ..default_provider() })
}

/// A new P-256 key. With rcgen's default of P-384, a handshake costs ten times as much.
pub fn new_key() -> anyhow::Result<KeyPair> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).context("cannot make a key")
}

/// A DER signing request for a key.
pub fn signing_request(key: &KeyPair) -> anyhow::Result<Vec<u8>> {
    Ok(CertificateParams::default().serialize_request(key)?.der().to_vec())
}

/// Opens a gRPC channel to `HOST:PORT`. Nothing is sent unless the controller proves to be under the pinned CA.
pub async fn connect(address: &str, pin: Pin, credentials: Option<&Credentials>) -> anyhow::Result<Channel> {
    let handshake = async {
        let tcp = TcpStream::connect(address).await?;
        tcp.set_nodelay(true)?;
        let connector = TlsConnector::from(Arc::new(client_config(pin, credentials)?));
        anyhow::Ok(connector.connect(ServerName::try_from(SERVER_NAME)?, tcp).await?)
    };
    let cannot_connect = || format!("cannot connect to {address}");
    let stream = tokio::time::timeout(CONNECT_TIMEOUT, handshake).await.with_context(cannot_connect)?;
    let endpoint = Endpoint::from_static("http://granary")
        .http2_keep_alive_interval(KEEPALIVE)
        .keep_alive_timeout(KEEPALIVE)
        .keep_alive_while_idle(true);
    channel_over(TokioIo::new(stream.with_context(cannot_connect)?), endpoint).await.with_context(cannot_connect)
}

/// A channel on this one connection, so that callers see it fail and choose for themselves where to go next.
pub async fn channel_over<S>(stream: TokioIo<S>, endpoint: Endpoint) -> Result<Channel, tonic::transport::Error>
where
    S: tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin + 'static,
{
    let mut stream = Some(stream);
    let once = tower::service_fn(move |_| std::future::ready(stream.take().ok_or("the connection is closed")));
    endpoint.connect_with_connector(once).await
}

/// Adds [`DEFAULT_PORT`] to an address that has no port.
pub fn with_default_port(address: &str) -> String {
    if address.parse::<std::net::Ipv6Addr>().is_ok() {
        format!("[{address}]:{DEFAULT_PORT}")
    } else if address.ends_with(']') || !address.contains(':') {
        format!("{address}:{DEFAULT_PORT}")
    } else {
        address.to_owned()
    }
}

fn client_config(pin: Pin, credentials: Option<&Credentials>) -> anyhow::Result<ClientConfig> {
    let provider = provider();
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(PinnedCa { pin, provider }));
    let mut config = match credentials {
        Some(credentials) => {
            builder.with_client_auth_cert(vec![credentials.certificate_der()?], credentials.key_der()?)?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".to_vec()];
    config.resumption = Resumption::disabled();
    Ok(config)
}

/// Ordinary verification, with the root picked by its pin from the chain that the server sends.
#[derive(Debug)]
struct PinnedCa {
    pin: Pin,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for PinnedCa {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let ca = chain.iter().find(|certificate| Pin::of(certificate) == self.pin).ok_or_else(|| {
            rustls::Error::General(
                "the controller's CA is not the pinned one: check the address, or get a token from this controller"
                    .into(),
            )
        })?;
        let mut roots = RootCertStore::empty();
        roots.add(ca.clone())?;
        let leaf = ParsedCertificate::try_from(leaf)?;
        verify_server_cert_signed_by_trust_anchor(
            &leaf,
            &roots,
            &[],
            now,
            self.provider.signature_verification_algorithms.all,
        )?;
        verify_server_name(&leaf, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
