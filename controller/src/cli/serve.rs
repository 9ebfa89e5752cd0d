//! `granary serve`: wiring, and nothing else.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use granary_pillar::NodeName;
use granary_runtime::{files, logging::LogOptions, process::shutdown, systemd, tls::with_default_port};
use rustix::process::{Resource, getrlimit, setrlimit};
use tracing::{info, warn};

use super::{
    RenderOptions,
    store::{Location, StoreOptions},
};
use crate::{
    control,
    fleet::{MaxUnavailable, Settings},
    policy,
    replica::{Config, Lease, Replica},
};

/// Run the controller
#[derive(clap::Args)]
#[command(after_help = "Example:\n  granary serve --kubeconfig /etc/kubernetes/admin.conf")]
pub struct Serve {
    /// Where agents and remote operators connect
    #[arg(long, env = "GRANARY_LISTEN", default_value = "0.0.0.0:7465", value_name = "ADDR")]
    listen: SocketAddr,
    /// Where other replicas reach this one [default: the listening address, or this host's name]
    #[arg(long, env = "GRANARY_ADVERTISE", value_name = "HOST[:PORT]")]
    advertise: Option<String>,
    #[command(flatten)]
    store: StoreOptions,
    /// Where manifests are written
    #[arg(long, env = "GRANARY_MANIFEST_DIR", default_value = "/srv/kubernetes", value_name = "DIR")]
    manifest_dir: PathBuf,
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
        let config = self.config()?;
        let _lock = files::lock_state_dir(&config.state_dir)?;
        // Each term has a runtime of its own, so that no task or connection outlives a lost Lease.
        while tokio::runtime::Runtime::new()?.block_on(self.serve(&config))? == End::Deposed {
            warn!("lost the Lease, and standing by");
        }
        info!("stopped");
        Ok(ExitCode::SUCCESS)
    }

    fn config(&self) -> anyhow::Result<Config> {
        let RenderOptions { instance, policy, templates } = &self.render;
        // A standby would not notice until it had to lead.
        policy.as_deref().map(policy::load).transpose()?;
        Ok(Config {
            listen: self.listen,
            metrics_listen: self.metrics_listen,
            state_dir: self.store.state_dir.clone(),
            manifest_dir: self.manifest_dir.clone(),
            pillar: self.pillar.clone(),
            node: self.node.clone(),
            policy: policy.clone(),
            certificate_ttl: self.certificate_ttl,
            settings: Settings {
                instance: instance.clone(),
                prune_delay: self.prune_delay,
                max_unavailable: self.max_unavailable,
            },
            renderer: Arc::new(control::Renderer::new(instance.clone(), templates.roots.clone())?),
        })
    }

    async fn serve(&self, config: &Config) -> anyhow::Result<End> {
        let shutdown = shutdown()?;
        let (location, replica) = (self.store.locate().await?, Replica::new(config)?);
        match location {
            Location::Sqlite(api) => until(shutdown, replica.run_alone(api)).await,
            Location::Kubernetes { api, namespace } => {
                let mut lease = Lease::new(api.clone(), namespace.clone(), &config.settings.instance, self.address())?;
                let end = until(shutdown, replica.run_among_others(&api, &namespace, &mut lease)).await;
                lease.release().await;
                end
            }
        }
    }

    fn address(&self) -> String {
        let host = match &self.advertise {
            Some(address) => address.clone(),
            None if self.listen.ip().is_unspecified() => {
                rustix::system::uname().nodename().to_string_lossy().into_owned()
            }
            None => return self.listen.to_string(),
        };
        match with_default_port(&host).rsplit_once(':') {
            Some((bare, _)) if with_default_port(&host) != host => format!("{bare}:{}", self.listen.port()),
            _ => host,
        }
    }
}

#[derive(PartialEq)]
enum End {
    Stopped,
    Deposed,
}

async fn until(
    shutdown: impl Future<Output = ()>,
    term: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<End> {
    tokio::select! {
        biased;
        () = shutdown => {
            systemd::stopping();
            Ok(End::Stopped)
        }
        ended = term => ended.map(|()| End::Deposed),
    }
}
