//! The server's end of mutual TLS.

use std::{fmt, sync::Arc, time::SystemTime};

use granary_runtime::tls::provider;
use parking_lot::Mutex;
use rustls::{
    RootCertStore, ServerConfig,
    server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;
use tracing::error;

use crate::authority::Authority;

pub fn acceptor(authority: Arc<Authority>) -> anyhow::Result<TlsAcceptor> {
    let mut roots = RootCertStore::empty();
    roots.add(authority.der().clone())?;
    // A node that is joining has no certificate yet. `authorize` keeps it to that one call.
    let clients =
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).allow_unauthenticated().build()?;
    let current = Mutex::new(issue(&authority)?);
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(Arc::new(Renewing { authority, current }));
    config.alpn_protocols = vec![b"h2".to_vec()];
    // A resumed session would skip the check of the client certificate's expiry.
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config).into())
}

/// The server's certificate, issued anew by the first handshake after its half-life.
struct Renewing {
    authority: Arc<Authority>,
    current: Mutex<(Arc<CertifiedKey>, SystemTime)>,
}

fn issue(authority: &Authority) -> anyhow::Result<(Arc<CertifiedKey>, SystemTime)> {
    let credentials = authority.server_credentials()?;
    // The CA goes along because agents know only its pin.
    let chain = vec![credentials.certificate_der()?, authority.der().clone()];
    let key = CertifiedKey::from_der(chain, credentials.key_der()?, &provider())?;
    Ok((Arc::new(key), SystemTime::now() + authority.lifetime() / 2))
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut current = self.current.lock();
        if current.1 <= SystemTime::now() {
            match issue(&self.authority) {
                Ok(renewed) => *current = renewed,
                Err(error) => error!("cannot renew the server certificate: {error:#}"),
            }
        }
        Some(current.0.clone())
    }
}

impl fmt::Debug for Renewing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renewing").finish_non_exhaustive()
    }
}
