//! The `run` command.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use granary_pillar::NodeName;
use granary_runtime::{files, logging::LogOptions, process, systemd};
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};
use tracing::info;

use crate::{
    connection::{Connection, TokenSource},
    controllers::address,
    identity::IdentityFile,
    source::{Files, Source},
    status::{self, server::Observer},
    stream::Publisher,
};

/// Status clients that wait for the files to be read again share one reading.
const QUEUED_REREADS: usize = 16;

/// The options of `granary-agent run`. It is not `Debug`, since it holds the token.
#[derive(clap::Args)]
pub struct Options {
    /// The controller; with several, the agent uses the first that answers. The port defaults to 7465 [default: the Kubernetes masters in the pillar]
    #[arg(long, env = "GRANARY_CONTROLLER", required_unless_present = "pillar", value_delimiter = ',', value_parser = address, value_name = "HOST:PORT")]
    controller: Vec<String>,
    /// This node's name [default: the host name]
    #[arg(long, env = "GRANARY_NODE", value_name = "NAME")]
    node: Option<NodeName>,
    /// A token from `granary token create`, needed only to join. Other users can see it in the process list
    #[arg(long, env = "GRANARY_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file that holds the token. It is read at each attempt to join, and may appear later
    #[arg(long, env = "GRANARY_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Where the node's key and certificate are kept
    #[arg(long, env = "GRANARY_STATE_DIR", default_value = crate::DEFAULT_STATE_DIR, value_name = "DIR")]
    state_dir: PathBuf,
    /// The grain file to publish
    #[arg(long, env = "GRANARY_GRAIN_FILE", default_value = crate::DEFAULT_GRAIN_FILE, value_name = "FILE")]
    grain_file: PathBuf,
    /// Write the grain file from this pillar's kubernetes:pool:service, again whenever it changes
    #[arg(long, env = "GRANARY_PILLAR", value_name = "PATH")]
    pillar: Option<PathBuf>,
    /// A YAML file of further grains, such as /etc/salt/grains. Later files win, and the grain file wins over all
    #[arg(long, env = "GRANARY_STATIC_GRAINS", value_delimiter = ',', value_name = "PATH")]
    static_grains: Vec<PathBuf>,
    /// Make the directories of local volumes beneath this existing folder [default: make none]
    #[arg(long, env = "GRANARY_VOLUME_ROOT", value_name = "DIR")]
    volume_root: Option<PathBuf>,
    #[command(flatten)]
    log: LogOptions,
}

/// Runs the agent until SIGTERM or SIGINT.
pub async fn run(options: Options) -> anyhow::Result<()> {
    options.log.init();
    let shutdown = process::shutdown()?;
    let node = options.node.map_or_else(host_name, Ok)?;
    let token = token_source(options.token, options.token_file)?;
    let volume_root = options.volume_root.map(std::path::absolute).transpose().context("cannot use --volume-root")?;
    let _lock = files::lock_state_dir(&options.state_dir)?;
    let identity_file = IdentityFile::open(&options.state_dir, node.as_str())?;
    ensure!(
        identity_file.identity().is_some() || !matches!(token, TokenSource::None),
        "this node has not joined yet: run `granary token create --node {node}` on the controller, and pass the result with --token or --token-file"
    );

    info!(%node, version = env!("CARGO_PKG_VERSION"), "starting");
    let mut files =
        Files::new(node.clone(), &options.grain_file, options.pillar)?.with_static_grains(options.static_grains);
    let controllers =
        if options.controller.is_empty() { files.follow_controllers()? } else { watch::channel(options.controller).1 };
    let source = Source::start(files)?;
    let connection = Connection {
        node: node.to_string(),
        controllers,
        token,
        identity_file,
        publisher: Publisher::new(source.snapshots())?.with_volume_root(volume_root),
        attempt: watch::Sender::default(),
        earliest_renewal: Instant::now(),
    };
    let (reread, rereads) = mpsc::channel(QUEUED_REREADS);
    let observer = Observer {
        node: node.to_string(),
        reading: source.readings(),
        link: connection.publisher.link(),
        attempt: connection.attempt.subscribe(),
        reread,
    };
    let socket = status::socket_path(&options.state_dir);
    let listener = files::bind_private_socket(&socket)?;

    let result = tokio::select! {
        biased;
        () = shutdown => Ok(()),
        Err(error) = source.follow(rereads) => Err(error),
        never = connection.maintain() => match never {},
        never = observer.clone().serve(listener) => match never {},
        Err(error) = observer.clone().log_verdicts() => Err(error),
        Err(error) = observer.clone().tell_systemd() => Err(error),
        never = systemd::feed_watchdog(|| observer.reread()) => match never {},
    };
    systemd::stopping();
    // A socket that stays behind is replaced at the next start.
    std::fs::remove_file(socket).ok();
    info!("stopped");
    result
}

pub(crate) fn host_name() -> anyhow::Result<NodeName> {
    let name = sysinfo::System::host_name().ok().context("this host has no name: pass --node")?;
    name.parse().context("the host name cannot be the node's name, so pass --node")
}

/// The token is not left to clap, whose errors quote the value. An empty variable counts as unset.
fn token_source(token: Option<String>, file: Option<PathBuf>) -> anyhow::Result<TokenSource> {
    Ok(match (token.filter(|token| !token.is_empty()), file) {
        (Some(_), Some(_)) => bail!("pass --token or --token-file, not both"),
        (Some(token), None) => TokenSource::Given(token.parse().context("cannot use --token")?),
        (None, Some(file)) => TokenSource::File(file),
        (None, None) => TokenSource::None,
    })
}
