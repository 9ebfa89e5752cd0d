//! `granary token`.

use std::time::Duration;

use granary_proto::CreateTokenRequest;
use granary_runtime::output::print;

use super::connection::{Connection, refusal};

/// Make join tokens
#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a token with which a node can enrol
    #[command(after_help = "Example:\n  granary token create --node cmp01")]
    Create {
        /// The name that the node must have, or a glob on names
        #[arg(long, env = "GRANARY_NODE", value_name = "NAME|GLOB")]
        node: String,
        /// How long the token can be used
        #[arg(long, env = "GRANARY_TTL", default_value = "1h", value_parser = humantime::parse_duration)]
        ttl: Duration,
        /// How many nodes may join with it
        #[arg(long, env = "GRANARY_USES", default_value_t = 1)]
        uses: u32,
        /// With a glob: do not wait for `granary node accept`, so that whoever has the token can take any free name in it
        #[arg(long, env = "GRANARY_AUTO_ACCEPT")]
        auto_accept: bool,
        /// Take over an enrolled node, as after a reinstall: its old certificate is revoked and its objects stay
        #[arg(long, env = "GRANARY_REPLACE")]
        replace: bool,
        #[command(flatten)]
        connection: Connection,
    },
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self::Create { node, ttl, uses, auto_accept, replace, connection } = self;
        let request = CreateTokenRequest { node, ttl: Some(ttl.try_into()?), uses, auto_accept, replace };
        let response = connection.admin().await?.create_token(request).await.map_err(refusal)?;
        print(&format!("{}\n", response.get_ref().token))
    }
}
