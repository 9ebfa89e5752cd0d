//! The replica that holds the agents' streams and writes to the cluster.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::bail;
use granary_render::Owner;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::timeout,
};
use tracing::info;

use super::{Config, Role};
use crate::{
    api::Api,
    authority::Authority,
    control,
    fleet::{Fleet, SharedFleet},
    policy, reconciler,
    reload::Reloaded,
    rpc::Services,
    sink::{Cluster, Files, Sinks},
    store::{Key, Record, Store},
};

pub struct Leader {
    services: Services,
    news: mpsc::UnboundedReceiver<Owner>,
    policy: Option<Reloaded<granary_render::Policy>>,
    control: Option<control::Source>,
}

impl Leader {
    /// Refuses bad configuration, and starts nothing yet.
    pub fn new(
        config: &Config,
        api: Option<Api>,
        authority: Arc<Authority>,
        records: Vec<(Key, Record)>,
    ) -> anyhow::Result<Self> {
        let policy = config.policy.clone().map(policy::source).transpose()?;
        let first_policy = policy.as_ref().map(Reloaded::load).transpose()?.unwrap_or_default();
        let source = |path| control::Source::new(path, config.node.clone(), config.renderer.clone());
        let control = config.pillar.clone().map(source).transpose()?;
        // With a last good state to keep, a broken control pillar must not stop the nodes' services too.
        if !records.iter().any(|(key, _)| matches!(key, Key::Node(_) | Key::Control(_))) {
            control.iter().try_for_each(control::Source::check)?;
        }
        let (progress, news) = mpsc::unbounded_channel();
        let sinks = Sinks {
            files: Files::new(config.folder(), progress.clone()),
            cluster: api.map(|api| Cluster::new(api, config.settings.instance.clone(), progress)),
        };
        let mut fleet = Fleet::new(config.settings.clone(), first_policy, Arc::new(sinks));
        fleet.restore(records);
        let services = Services { fleet: SharedFleet::new(fleet), authority, renderer: config.renderer.clone() };
        Ok(Self { services, news, policy, control })
    }

    pub async fn run(self, store: Arc<dyn Store>, role: &watch::Sender<Role>) -> anyhow::Result<Infallible> {
        let fleet = self.services.fleet.clone();
        let sinks = fleet.lock().sinks().clone();
        let mut tasks = JoinSet::new();
        match &sinks.cluster {
            Some(cluster) => drop(tasks.spawn(cluster.clone().run())),
            None => info!("writing files only: pass --kubeconfig to write to a cluster too"),
        }
        tasks.spawn(sinks.files.clone().run());
        if let Some(policy) = self.policy {
            tasks.spawn(policy::follow(policy, fleet.clone()));
        }
        if let Some(control) = self.control {
            // Nodes' volumes may name its disks, and would be refused for a moment without them.
            let (started, has_started) = oneshot::channel();
            tasks.spawn(control.follow(fleet.clone(), started));
            timeout(Duration::from_secs(2), has_started).await.ok();
        }
        role.send_replace(Role::Leader { fleet: fleet.clone(), routes: self.services.routes() });
        tasks.spawn(async move { reconciler::run(fleet, &*store, self.news).await });
        bail!("a task that should run for ever has ended: {:?}", tasks.join_next().await)
    }
}
