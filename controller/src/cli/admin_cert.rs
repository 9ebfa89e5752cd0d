//! `granary admin-cert`, and the folder that it fills.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use granary_proto::CreateAdminCertificateRequest;
use granary_runtime::{
    files,
    output::print,
    tls::{Credentials, Pin, new_key, signing_request},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::connection::{Connection, refusal};

const AUTHORITY: &str = "ca.crt";
const CERTIFICATE: &str = "admin.crt";
const KEY: &str = "admin.key";

/// Issue a certificate for remote operators and grpcurl
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  granary admin-cert ~/.granary\n  granary nodes --controller ctl01 --admin-cert ~/.granary"
)]
pub struct AdminCert {
    /// Where to write ca.crt, admin.crt and admin.key
    dir: PathBuf,
    /// Who it is for
    #[arg(long, env = "GRANARY_NAME", default_value = "admin")]
    name: String,
    /// How long it lasts; it cannot be revoked
    #[arg(long, env = "GRANARY_TTL", default_value = "30d", value_parser = super::lifetime, value_name = "TIME")]
    ttl: Duration,
    #[command(flatten)]
    connection: Connection,
}

impl AdminCert {
    pub async fn run(self) -> anyhow::Result<()> {
        let key = new_key()?;
        let csr = signing_request(&key)?;
        let request = CreateAdminCertificateRequest { name: self.name, ttl: Some(self.ttl.try_into()?), csr };
        let issued =
            self.connection.admin().await?.create_admin_certificate(request).await.map_err(refusal)?.into_inner();
        files::create_private_dir(&self.dir)?;
        for (name, pem) in
            [(AUTHORITY, issued.authority), (CERTIFICATE, issued.certificate), (KEY, key.serialize_pem())]
        {
            files::write_private(&self.dir.join(name), pem.as_bytes())?;
            print(&format!("{}\n", self.dir.join(name).display()))?;
        }
        Ok(())
    }
}

/// Reads what [`AdminCert`] wrote.
pub fn read(dir: &Path) -> anyhow::Result<(Pin, Credentials)> {
    let unusable = |name| format!("cannot use {}: get a new one from `granary admin-cert`", dir.join(name).display());
    let read = |name| std::fs::read_to_string(dir.join(name)).with_context(|| unusable(name));
    let authority = CertificateDer::from_pem_slice(read(AUTHORITY)?.as_bytes()).with_context(|| unusable(AUTHORITY))?;
    let credentials = Credentials { certificate: read(CERTIFICATE)?, key: read(KEY)? };
    let until = credentials.validity().with_context(|| unusable(CERTIFICATE))?.until;
    anyhow::ensure!(until > jiff::Timestamp::now(), "{}; it expired at {until}", unusable(CERTIFICATE));
    Ok((Pin::of(&authority), credentials))
}
