//! Reaching a running controller.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use granary_proto::{admin_client::AdminClient, mine_client::MineClient};
use granary_runtime::tls;
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tonic::{
    Status,
    transport::{Channel, Endpoint},
};

use crate::replica::SOCKET;

pub const DEFAULT_STATE_DIR: &str = "/var/lib/granary";

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The controller's state folder, which holds its admin socket
    #[arg(long, env = "GRANARY_STATE_DIR", default_value = DEFAULT_STATE_DIR, value_name = "DIR")]
    state_dir: PathBuf,
    /// Reach a controller over the network instead
    #[arg(long, env = "GRANARY_CONTROLLER", requires = "admin_cert", value_name = "HOST[:PORT]")]
    controller: Option<String>,
    /// The folder that `granary admin-cert` filled
    #[arg(long, env = "GRANARY_ADMIN_CERT", value_name = "DIR")]
    admin_cert: Option<PathBuf>,
}

impl Connection {
    pub async fn admin(&self) -> anyhow::Result<AdminClient<Channel>> {
        Ok(AdminClient::new(self.channel().await?).max_decoding_message_size(usize::MAX))
    }

    pub async fn mine(&self) -> anyhow::Result<MineClient<Channel>> {
        Ok(MineClient::new(self.channel().await?).max_decoding_message_size(usize::MAX))
    }

    async fn channel(&self) -> anyhow::Result<Channel> {
        if let (Some(address), Some(dir)) = (&self.controller, &self.admin_cert) {
            let (pin, credentials) = super::admin_cert::read(dir)?;
            return tls::connect(&tls::with_default_port(address), pin, Some(&credentials)).await;
        }
        let path = self.state_dir.join(SOCKET);
        let stream = UnixStream::connect(&path).await.with_context(|| {
            format!(
                "cannot reach a controller at {}: start `granary serve`, or check --state-dir and your rights",
                path.display()
            )
        })?;
        Ok(tls::channel_over(TokioIo::new(stream), Endpoint::from_static("http://granary")).await?)
    }
}

/// The controller's own words, without gRPC's wrapping.
pub fn refusal(status: Status) -> anyhow::Error {
    anyhow!("{}", status.message())
}
