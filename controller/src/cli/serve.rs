//! `granary serve`: wiring, and nothing else.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use anyhow::bail;
use granary_pillar::NodeName;
use granary_runtime::{files, logging::LogOptions, process::shutdown, tls::Credentials};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::{sync::mpsc, task::JoinSet};
use tracing::info;

use super::{
    RenderOptions,
    connection::{DEFAULT_STATE_DIR, SOCKET},
};
use crate::{
    api::Api,
    authority::Authority,
    control,
    fleet::{Fleet, MaxUnavailable, Settings, SharedFleet},
    policy, probes, reconciler,
    reload::Reloaded,
    rpc::{self, Services},
    sink::{Cluster, Files, Folder, Sinks},
    store::{Key, Record, Sqlite, Store},
};

/// Run the controller
#[derive(clap::Args)]
#[command(after_help = "Example:\n  granary serve --kubeconfig /etc/kubernetes/admin.conf")]
pub struct Serve {
    /// Where agents and remote operators connect
    #[arg(long, env = "GRANARY_LISTEN", default_value = "0.0.0.0:7465", value_name = "ADDR")]
    listen: SocketAddr,
    /// Holds the store and the admin socket
    #[arg(long, env = "GRANARY_STATE_DIR", default_value = DEFAULT_STATE_DIR, value_name = "DIR")]
    state_dir: PathBuf,
    /// Where manifests are written
    #[arg(long, env = "GRANARY_MANIFEST_DIR", default_value = "/srv/kubernetes", value_name = "DIR")]
    manifest_dir: PathBuf,
    /// The cluster to write to; without it, only the cluster that the controller runs in, if any
    #[arg(long, env = "GRANARY_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The control pillar, a file or a reclass inventory; it is read again when it changes
    #[arg(long, env = "GRANARY_PILLAR", value_name = "PATH")]
    pillar: Option<PathBuf>,
    /// The node whose pillar that is
    #[arg(long, env = "GRANARY_NODE", requires = "pillar", value_name = "NAME")]
    node: Option<NodeName>,
    /// How long a service that is no longer declared stays, in case it returns
    #[arg(long, env = "GRANARY_PRUNE_DELAY", default_value = "10s", value_parser = humantime::parse_duration, value_name = "TIME")]
    prune_delay: Duration,
    /// How many nodes may be restarting one service's ready pods: a number, or a share (then at least 3) of those that run it
    #[arg(long, env = "GRANARY_MAX_UNAVAILABLE", default_value = "10%", value_name = "N|N%")]
    max_unavailable: MaxUnavailable,
    /// How long node and server certificates last; they renew at half-life
    #[arg(long, env = "GRANARY_CERTIFICATE_TTL", default_value = "365d", value_parser = super::lifetime, value_name = "TIME")]
    certificate_ttl: Duration,
    /// Where to serve /metrics, /healthz and /readyz, in plain HTTP
    #[arg(long, env = "GRANARY_METRICS_LISTEN", value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
    #[command(flatten)]
    render: RenderOptions,
    #[command(flatten)]
    log: LogOptions,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        self.log.init();
        // Each agent takes a file descriptor, and the usual soft limit is 1,024.
        let mut descriptors = getrlimit(Resource::Nofile);
        descriptors.current = descriptors.maximum;
        setrlimit(Resource::Nofile, descriptors)?;
        tokio::runtime::Runtime::new()?.block_on(async {
            let shutdown = shutdown()?;
            tokio::select! {
                outcome = self.serve() => outcome?,
                () = shutdown => info!("stopping"),
            }
            Ok(ExitCode::SUCCESS)
        })
    }

    async fn serve(self) -> anyhow::Result<()> {
        let policy = self.render.policy.map(policy::source).transpose()?;
        let first_policy = policy.as_ref().map(Reloaded::load).transpose()?.unwrap_or_default();
        let api = Api::connect(self.kubeconfig.as_deref()).await?;
        let _lock = files::lock_state_dir(&self.state_dir)?;
        let store = Sqlite::open(&self.state_dir)?;
        let records = store.load().await?;
        let is_first_start = !records.iter().any(|(key, _)| matches!(key, Key::Node(_) | Key::Control(_)));
        let authority = Arc::new(Authority::open(&ca(&store, &records).await?, self.certificate_ttl)?);
        files::write_private(&self.state_dir.join("ca.crt"), authority.pem().as_bytes())?;

        let instance = self.render.instance;
        let renderer = Arc::new(control::Renderer::new(instance.clone(), self.render.templates.roots)?);
        let control = self.pillar.map(|path| control::Source::new(path, self.node, renderer.clone())).transpose()?;
        // With a last good state to keep, a broken control pillar must not stop the nodes' services too.
        if let Some(control) = control.as_ref().filter(|_| is_first_start) {
            control.check()?;
        }
        let (news, progress) = mpsc::unbounded_channel();
        let sinks = Arc::new(Sinks {
            files: Files::new(Folder::new(self.manifest_dir.clone(), instance.clone()), news.clone()),
            cluster: api.map(|api| Cluster::new(api, instance.clone(), news)),
        });
        let settings = Settings { instance, prune_delay: self.prune_delay, max_unavailable: self.max_unavailable };
        let mut fleet = Fleet::new(settings, first_policy, sinks.clone());
        fleet.restore(records);
        let fleet = SharedFleet::new(fleet);

        let routes = Services { fleet: fleet.clone(), authority: authority.clone(), renderer }.routes()?;
        let port = rpc::bind(self.listen)?;
        let metrics_port = self.metrics_listen.map(rpc::bind).transpose()?;
        let socket = files::bind_private_socket(&self.state_dir.join(SOCKET))?;
        info!(listen = %port.local_addr()?, manifests = %self.manifest_dir.display(), "serving");

        let mut tasks = JoinSet::new();
        match &sinks.cluster {
            Some(cluster) => drop(tasks.spawn(cluster.clone().run())),
            None => info!("writing files only: pass --kubeconfig to write to a cluster too"),
        }
        tasks.spawn(sinks.files.clone().run());
        if let Some(port) = metrics_port {
            tasks.spawn(probes::serve(port, fleet.clone()));
        }
        if let Some(policy) = policy {
            tasks.spawn(policy::follow(policy, fleet.clone()));
        }
        if let Some(control) = control {
            // Nodes' volumes may name its disks, and would be refused for a moment without them.
            let (started, has_started) = tokio::sync::oneshot::channel();
            tasks.spawn(control.follow(fleet.clone(), started));
            tokio::time::timeout(Duration::from_secs(2), has_started).await.ok();
        }
        tasks.spawn(async move { reconciler::run(fleet, &store, progress).await });
        tasks.spawn(rpc::serve_socket(socket, routes.clone()));
        tokio::select! {
            outcome = rpc::serve_tls(port, authority, routes) => outcome,
            ended = tasks.join_next() => bail!("a task that should run for ever has ended: {ended:?}"),
        }
    }
}

/// The stored CA, which the first start makes.
async fn ca(store: &dyn Store, records: &[(Key, Record)]) -> anyhow::Result<Credentials> {
    for (_, record) in records {
        if let Record::Authority(ca) = record {
            return Ok(ca.clone());
        }
    }
    anyhow::ensure!(records.is_empty(), "the store is corrupt: it has nodes but no CA. Restore it from a backup");
    let ca = Authority::generate()?;
    if let Some((_, reason)) = store.commit(vec![(Key::Authority, Some(Record::Authority(ca.clone())))]).await.pop() {
        bail!("cannot save the new CA: {reason}");
    }
    info!("made a new CA");
    Ok(ca)
}
