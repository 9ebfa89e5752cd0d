//! One `granary serve` process. With SQLite it is the `leader` from the start. With the store in
//! Kubernetes it is a `standby` until it wins the `lease`, and starts over if it loses that.

mod leader;
mod lease;
mod standby;

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{bail, ensure};
use granary_pillar::NodeName;
use granary_runtime::{files, systemd, tls::Credentials};
use leader::Leader;
pub use lease::Lease;
use standby::Standby;
use tokio::{sync::watch, task::JoinSet};
use tonic::service::Routes;
use tracing::{info, warn};

use crate::{
    api::{Api, ApiError},
    authority::Authority,
    control,
    fleet::{Settings, SharedFleet},
    probes,
    rpc::{self, Gateway},
    sink::Folder,
    store::{Key, Kubernetes, Record, Sqlite, Store},
};

pub const SOCKET: &str = "admin.sock";

pub struct Config {
    pub listen: SocketAddr,
    pub metrics_listen: Option<SocketAddr>,
    pub state_dir: PathBuf,
    pub manifest_dir: PathBuf,
    pub pillar: Option<PathBuf>,
    pub node: Option<NodeName>,
    pub policy: Option<PathBuf>,
    pub certificate_ttl: Duration,
    pub settings: Settings,
    pub renderer: Arc<control::Renderer>,
}

impl Config {
    fn folder(&self) -> Folder {
        Folder::new(self.manifest_dir.clone(), self.settings.instance.clone())
    }
}

#[derive(Clone)]
pub enum Role {
    Standby {
        /// Where the leader is, if there is one.
        leader: Option<String>,
        is_in_sync: bool,
        /// Whether it has won the Lease, and leads once it has read the store.
        is_elected: bool,
    },
    Leader {
        fleet: SharedFleet,
        routes: Routes,
    },
}

/// Ends when this replica's work has come round once more.
pub async fn pulse(role: watch::Receiver<Role>) {
    let current = role.borrow().clone();
    if let Role::Leader { fleet, .. } = current {
        fleet.pulse().await;
    }
}

pub struct Replica<'a> {
    config: &'a Config,
    role: watch::Sender<Role>,
    tasks: JoinSet<anyhow::Result<()>>,
}

impl<'a> Replica<'a> {
    /// Answers probes from now on, however long the store takes to open.
    pub fn new(config: &'a Config) -> anyhow::Result<Self> {
        let (role, mut tasks) =
            (watch::Sender::new(Role::Standby { leader: None, is_in_sync: false, is_elected: false }), JoinSet::new());
        if let Some(address) = config.metrics_listen {
            tasks.spawn(probes::serve(rpc::bind(address)?, role.subscribe()));
        }
        let watched = role.subscribe();
        tasks.spawn(async move { match systemd::feed_watchdog(move || pulse(watched.clone())).await {} });
        Ok(Self { config, role, tasks })
    }

    /// Ends only on a fault.
    pub async fn run_alone(mut self, api: Option<Api>) -> anyhow::Result<()> {
        let store = Sqlite::open(&self.config.state_dir)?;
        let records = store.load().await?;
        let authority = self.open_authority(&ca(&store, &records).await?)?;
        let leader = Leader::new(self.config, api, authority.clone(), records)?;
        self.open_doors(authority)?;
        systemd::ready(&format!("serving on {}", self.config.listen));
        tokio::select! {
            fault = leader.run(Arc::new(store), &self.role) => match fault? {},
            Some(ended) = self.tasks.join_next() => ended?,
        }
    }

    /// Ends on a fault, or when it has led and lost the Lease. Its tasks must then end with their runtime.
    pub async fn run_among_others(mut self, api: &Api, namespace: &str, lease: &mut Lease) -> anyhow::Result<()> {
        let store = |api| Kubernetes::new(api, namespace.to_owned(), self.config.settings.instance.clone());
        let (unfenced, store) = (store(api.clone()), Arc::new(store(lease.fenced_api())));
        let (ca, born_at) = patiently(|| shared_ca(&unfenced)).await?;
        let authority = self.open_authority(&ca)?;
        self.open_doors(authority.clone())?;

        let (config, role) = (self.config, &self.role);
        let mut standby = Standby::new(config.folder());
        let in_sync = || {
            systemd::ready("standing by");
            role.send_modify(|role| {
                if let Role::Standby { is_in_sync, .. } = role {
                    *is_in_sync = true
                }
            });
        };
        let follow = |address| {
            role.send_modify(|role| {
                if let Role::Standby { leader, .. } = role {
                    *leader = address
                }
            })
        };
        tokio::select! {
            fault = standby.mirror(&store, born_at, in_sync) => return fault,
            () = lease.win(follow) => {}
            Some(ended) = self.tasks.join_next() => return ended?,
        }

        let is_in_sync = matches!(*role.borrow(), Role::Standby { is_in_sync: true, .. });
        role.send_replace(Role::Standby { leader: None, is_in_sync, is_elected: true });
        let api = lease.fenced_api();
        let lead = async {
            // With only a part of the records, fetching each of the others would take longer than listing all.
            let mut known = Some(standby.into_records()).filter(|_| is_in_sync).unwrap_or_default();
            let records = patiently(|| {
                let (store, known) = (&store, std::mem::take(&mut known));
                async move { if known.is_empty() { store.load().await } else { store.catch_up(known).await } }
            });
            let records = records.await?;
            ensure!(
                stored_ca(&records).is_some_and(|stored| stored.certificate == ca.certificate),
                "the store's CA has changed: start again"
            );
            standby::sweep(&config.folder(), records.iter().map(|(_, record)| record), born_at);
            let leader = Leader::new(config, Some(api), authority, records)?;
            info!("leading");
            systemd::ready("leading");
            leader.run(store.clone(), role).await
        };
        tokio::select! {
            fault = lead => match fault? {},
            () = lease.hold() => Ok(()),
            Some(ended) = self.tasks.join_next() => ended?,
        }
    }

    fn open_authority(&self, ca: &Credentials) -> anyhow::Result<Arc<Authority>> {
        files::write_private(&self.config.state_dir.join("ca.crt"), ca.certificate.as_bytes())?;
        Ok(Arc::new(Authority::open(ca, self.config.certificate_ttl)?))
    }

    fn open_doors(&mut self, authority: Arc<Authority>) -> anyhow::Result<()> {
        let gateway = Gateway::new(self.role.subscribe(), authority.clone())?;
        let port = rpc::bind(self.config.listen)?;
        let socket = files::bind_private_socket(&self.config.state_dir.join(SOCKET))?;
        info!(listen = %port.local_addr()?, manifests = %self.config.manifest_dir.display(), "serving");
        self.tasks.spawn(rpc::serve_socket(socket, gateway.clone()));
        self.tasks.spawn(rpc::serve_tls(port, authority, gateway));
        Ok(())
    }
}

/// Tries again for as long as the API server is unavailable.
async fn patiently<T, F: Future<Output = anyhow::Result<T>>>(mut attempt: impl FnMut() -> F) -> anyhow::Result<T> {
    let mut pauses = granary_runtime::backoff(Duration::from_millis(100), Duration::from_secs(4));
    loop {
        match attempt().await {
            Err(error) if matches!(error.downcast_ref(), Some(ApiError::Unavailable(_))) => {
                warn!("waiting for the store: {error:#}")
            }
            outcome => return outcome,
        }
        tokio::time::sleep(pauses.next().unwrap_or_default()).await;
    }
}

fn stored_ca(records: &[(Key, Record)]) -> Option<&Credentials> {
    records.iter().find_map(|(_, record)| if let Record::Authority(ca) = record { Some(ca) } else { None })
}

/// The stored CA, which the first start makes.
async fn ca(store: &dyn Store, records: &[(Key, Record)]) -> anyhow::Result<Credentials> {
    if let Some(ca) = stored_ca(records) {
        return Ok(ca.clone());
    }
    ensure!(records.is_empty(), "the store is corrupt: it has nodes but no CA. Restore it from a backup");
    let ca = Authority::generate()?;
    if let Some((_, reason)) = store.commit(vec![(Key::Authority, Some(Record::Authority(ca.clone())))]).await.pop() {
        bail!("cannot save the new CA: {reason}");
    }
    info!("made a new CA");
    Ok(ca)
}

/// Replicas that start together each try to make the CA, and all use the first. Also says when that was stored.
async fn shared_ca(store: &Kubernetes) -> anyhow::Result<(Credentials, jiff::Timestamp)> {
    store.check().await?;
    let mut own = Ok(());
    if store.authority().await?.is_none() {
        own = ca(store, &store.load().await?).await.map(drop);
    }
    match (store.authority().await?, own) {
        (Some((Record::Authority(ca), born_at)), _) => Ok((ca, born_at)),
        (_, Err(error)) => Err(error),
        _ => bail!("the store is corrupt: its CA is unusable. Restore it from a backup"),
    }
}
