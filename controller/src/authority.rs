//! The certificate authority, and who its certificates name.

use std::time::{Duration, SystemTime};

use anyhow::Context;
use granary_pillar::NodeName;
use granary_runtime::tls::{Credentials, Pin, SERVER_NAME, new_key};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData, SerialNumber, SubjectPublicKeyInfo,
};
use rustls::pki_types::CertificateDer;
use serde::{Deserialize, Serialize};

const NODES: &str = "granary:nodes";
const ADMINS: &str = "granary:admins";
/// A standby that passes on a call from its admin socket.
const SOCKETS: &str = "granary:sockets";
/// How far the clocks of two controllers may differ.
const CLOCK_SKEW: Duration = Duration::from_secs(300);

/// A DER SubjectPublicKeyInfo.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PublicKey(#[serde(with = "hex")] Vec<u8>);

impl PublicKey {
    /// The key of a signing request whose signature holds. All else that it asks for is ignored.
    pub fn from_request(csr: &[u8]) -> Result<Self, rcgen::Error> {
        Ok(Self(CertificateSigningRequestParams::from_der(&csr.into())?.public_key.subject_public_key_info()))
    }
}

/// Who is at the other end of a connection.
#[derive(Clone, Debug)]
pub enum Peer {
    /// Someone without a certificate, who may only join.
    Anonymous,
    /// The holder of a node certificate, which may since have been revoked.
    Node { name: NodeName, key: PublicKey },
    /// An operator. Access through the socket has no end.
    Admin { until: Option<SystemTime> },
}

impl Peer {
    /// Reads a certificate that TLS has verified.
    pub fn from_certificate(der: &[u8]) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        let subject = certificate.subject();
        match subject.iter_organization().next()?.as_str().ok()? {
            ADMINS => Some(Self::Admin { until: Some(certificate.validity().not_after.to_datetime().into()) }),
            SOCKETS => Some(Self::Admin { until: None }),
            NODES => Some(Self::Node {
                name: subject.iter_common_name().next()?.as_str().ok()?.parse().ok()?,
                key: PublicKey(certificate.public_key().raw.to_vec()),
            }),
            _ => None,
        }
    }
}

/// Signs every certificate of an installation.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pem: String,
    der: CertificateDer<'static>,
    lifetime: Duration,
}

impl Authority {
    /// Makes a new CA. It does not expire, since replacing it means enrolling every node again.
    pub fn generate() -> anyhow::Result<Credentials> {
        let key = new_key()?;
        let mut params = params("granary", "Granary CA")?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.use_authority_key_identifier_extension = false;
        Ok(Credentials { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// Opens a stored CA, to issue node and server certificates that last for `lifetime`.
    pub fn open(ca: &Credentials, lifetime: Duration) -> anyhow::Result<Self> {
        let key = KeyPair::from_pem(&ca.key).context("the CA's key is damaged")?;
        let issuer = Issuer::from_ca_cert_pem(&ca.certificate, key).context("the CA's certificate is damaged")?;
        Ok(Self { issuer, pem: ca.certificate.clone(), der: ca.certificate_der()?, lifetime })
    }

    pub fn pem(&self) -> &str {
        &self.pem
    }

    pub fn der(&self) -> &CertificateDer<'static> {
        &self.der
    }

    pub fn pin(&self) -> Pin {
        Pin::of(&self.der)
    }

    pub fn lifetime(&self) -> Duration {
        self.lifetime
    }

    pub fn node_certificate(&self, name: &NodeName, key: &PublicKey) -> anyhow::Result<String> {
        self.sign(&client_params(NODES, name.as_str(), self.lifetime)?, key)
    }

    pub fn admin_certificate(&self, name: &str, key: &PublicKey, lifetime: Duration) -> anyhow::Result<String> {
        self.sign(&client_params(ADMINS, name, lifetime)?, key)
    }

    /// For one call that a standby passes on to the leader, with the rights that its caller has.
    pub fn forwarding_credentials(&self, is_from_socket: bool) -> anyhow::Result<Credentials> {
        self.with_new_key(&client_params(if is_from_socket { SOCKETS } else { ADMINS }, "standby", CLOCK_SKEW * 10)?)
    }

    fn sign(&self, params: &CertificateParams, key: &PublicKey) -> anyhow::Result<String> {
        Ok(params.signed_by(&SubjectPublicKeyInfo::from_der(&key.0)?, &self.issuer)?.pem())
    }

    /// Valid from long ago, so that a node whose clock went back still trusts it.
    pub fn server_credentials(&self) -> anyhow::Result<Credentials> {
        let mut params = params("granary", SERVER_NAME)?;
        let names = [SERVER_NAME, "localhost", "127.0.0.1", "::1"].map(String::from);
        params.subject_alt_names = CertificateParams::new(names)?.subject_alt_names;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.not_after = (SystemTime::now() + self.lifetime).into();
        self.with_new_key(&params)
    }

    fn with_new_key(&self, params: &CertificateParams) -> anyhow::Result<Credentials> {
        let key = new_key()?;
        Ok(Credentials { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

fn params(organization: &str, name: &str) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, organization);
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(SerialNumber::from_slice(&hex::decode(granary_runtime::random_id()?)?));
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.use_authority_key_identifier_extension = true;
    Ok(params)
}

fn client_params(group: &str, name: &str, lifetime: Duration) -> anyhow::Result<CertificateParams> {
    let mut params = params(group, name)?;
    let now = SystemTime::now();
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    params.not_before = (now - CLOCK_SKEW.min(lifetime / 10)).into();
    params.not_after = (now + lifetime).into();
    Ok(params)
}
