//! `granary store`, and the options that say where a store is.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, ensure};
use granary_runtime::{
    files,
    output::{note, print},
};

use super::{connection::DEFAULT_STATE_DIR, instance_name};
use crate::{
    api::Api,
    replica::Lease,
    store::{self, Kubernetes, Sqlite, Store},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Backend {
    /// One file in the state folder, for a single controller
    Sqlite,
    /// NodeGrains and Secrets, for several replicas
    Kubernetes,
}

#[derive(clap::Args)]
pub struct StoreOptions {
    /// Where the mine, the CA and the tokens are kept [default: kubernetes in a pod, else sqlite]
    #[arg(long, env = "GRANARY_STORE")]
    store: Option<Backend>,
    /// Holds the admin socket and the SQLite store
    #[arg(long, env = "GRANARY_STATE_DIR", default_value = DEFAULT_STATE_DIR, value_name = "DIR")]
    pub state_dir: PathBuf,
    /// The cluster to use; without it, only the cluster that this pod runs in, if any
    #[arg(long, env = "GRANARY_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The namespace of the Kubernetes store and the Lease [default: this pod's, else granary]
    #[arg(long, env = "GRANARY_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,
}

pub enum Location {
    /// With the cluster to write to, if any.
    Sqlite(Option<Api>),
    Kubernetes {
        api: Api,
        namespace: String,
    },
}

impl StoreOptions {
    pub async fn locate(&self) -> anyhow::Result<Location> {
        let api = Api::connect(self.kubeconfig.as_deref()).await?;
        let is_in_pod = api.is_some() && self.kubeconfig.is_none();
        if self.store.map_or(!is_in_pod, |store| store == Backend::Sqlite) {
            return Ok(Location::Sqlite(api));
        }
        let api = api.context("--store kubernetes needs a cluster: pass --kubeconfig")?;
        let default = if is_in_pod { api.default_namespace() } else { "granary" };
        Ok(Location::Kubernetes { namespace: self.namespace.clone().unwrap_or_else(|| default.to_owned()), api })
    }
}

/// Back the store up, restore it, or move it
#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the whole store as JSON. It holds the CA's key, so keep it secret
    #[command(after_help = "Example:\n  granary store export backup.json")]
    Export {
        /// Where to write it, with mode 0600 [default: standard output]
        file: Option<PathBuf>,
        #[command(flatten)]
        which: Which,
    },
    /// Fill a store from an export, while no controller uses it
    #[command(after_help = "Example:\n  granary store import backup.json --store kubernetes --kubeconfig admin.conf")]
    Import {
        /// The export [default: standard input]
        file: Option<PathBuf>,
        /// Discard what the store holds
        #[arg(long, env = "GRANARY_REPLACE")]
        replace: bool,
        #[command(flatten)]
        which: Which,
    },
}

#[derive(clap::Args)]
pub struct Which {
    #[command(flatten)]
    options: StoreOptions,
    /// The installation whose store it is
    #[arg(long, env = "GRANARY_INSTANCE", default_value = "default", value_parser = instance_name, value_name = "NAME")]
    instance: String,
}

impl Which {
    /// For writing, also returns what keeps a controller from starting meanwhile, if anything can.
    async fn open(self, for_writing: bool) -> anyhow::Result<(Box<dyn Store>, Option<std::fs::File>)> {
        let state_dir = &self.options.state_dir;
        match self.options.locate().await? {
            Location::Sqlite(_) => {
                let path = Sqlite::path(state_dir);
                ensure!(
                    for_writing || path.exists(),
                    "there is no store at {}: check --store and --state-dir",
                    path.display()
                );
                let lock = for_writing.then(|| files::lock_state_dir(state_dir)).transpose()?;
                Ok((Box::new(Sqlite::open(state_dir)?), lock))
            }
            Location::Kubernetes { api, namespace } => {
                let lease = Lease::new(api.clone(), namespace.clone(), &self.instance, String::new())?;
                ensure!(
                    !for_writing || !lease.is_held().await?,
                    "a controller is using this store: stop all its replicas first"
                );
                let store = Kubernetes::new(api, namespace, self.instance);
                store.check().await?;
                Ok((Box::new(store), None))
            }
        }
    }
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let named = |file: Option<PathBuf>| file.filter(|file| file.as_os_str() != "-");
        tokio::runtime::Runtime::new()?.block_on(async {
            match self {
                Self::Export { file, which } => {
                    let backup = store::export(&*which.open(false).await?.0).await?;
                    named(file)
                        .map_or_else(|| print(&backup), |file| files::write_private(&file, backup.as_bytes()))?;
                }
                Self::Import { file, replace, which } => {
                    let file = named(file).unwrap_or_else(|| "/dev/stdin".into());
                    let backup =
                        std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
                    let (store, _lock) = which.open(true).await?;
                    let count = store::import(&*store, &backup, replace)
                        .await
                        .with_context(|| format!("cannot import {}", file.display()))?;
                    note(&format!("Imported {count} records."));
                }
            }
            Ok(ExitCode::SUCCESS)
        })
    }
}
