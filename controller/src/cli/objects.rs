//! `granary prune` and `granary adopt`: what Granary does to objects only on an operator's word.

use granary_proto::{AdoptRequest, OwnedObject, PruneRequest, PruneResponse};
use granary_runtime::output::{OutputOptions, note, table};
use serde_json::json;

use super::connection::{Connection, refusal};

/// List what waits to be removed or is left behind, or let the held ones go
#[derive(clap::Args)]
#[command(after_help = "Example:\n  granary prune --confirm")]
pub struct Prune {
    /// Let the held removals and renames go ahead
    #[arg(long, env = "GRANARY_CONFIRM")]
    confirm: bool,
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    connection: Connection,
}

impl Prune {
    pub async fn run(self) -> anyhow::Result<()> {
        let response = self.connection.admin().await?.prune(PruneRequest { confirm: self.confirm }).await;
        let PruneResponse { held, delayed, kept, problem } = response.map_err(refusal)?.into_inner();
        let state = if self.confirm { "confirmed" } else { "held" };
        let objects = held.iter().map(|object| (object, state)).chain(delayed.iter().map(|object| (object, "delayed")));
        let objects = objects.chain(kept.iter().map(|object| (object, "kept")));
        if !problem.is_empty() {
            note(&format!("warning: {problem}"));
        }
        print_objects(self.output, &Vec::from_iter(objects), "Nothing waits to be removed.")?;
        if !held.is_empty() && !self.confirm {
            note("Declare the held objects again to keep them, or run `granary prune --confirm` to remove them.");
        }
        Ok(())
    }
}

/// Take over a live object that Granary did not make and that a definition waits for
#[derive(clap::Args)]
#[command(after_help = "Example:\n  granary adopt Deployment/libvirt-cmp01")]
pub struct Adopt {
    /// KIND/NAME, or KIND/NAMESPACE/NAME if that is ambiguous
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    object: Option<String>,
    /// Every object that is waiting
    #[arg(long, env = "GRANARY_ALL")]
    all: bool,
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    connection: Connection,
}

impl Adopt {
    pub async fn run(self) -> anyhow::Result<()> {
        let request = AdoptRequest { object: self.object.unwrap_or_default(), all: self.all };
        let objects = self.connection.admin().await?.adopt(request).await.map_err(refusal)?.into_inner().objects;
        let objects = Vec::from_iter(objects.iter().map(|object| (object, "adopting")));
        print_objects(self.output, &objects, "Nothing waits to be adopted.")
    }
}

fn print_objects(output: OutputOptions, objects: &[(&OwnedObject, &str)], if_none: &str) -> anyhow::Result<()> {
    let data = objects.iter().map(|(OwnedObject { owner, kind, namespace, name }, state)| {
        json!({"owner": owner, "kind": kind, "namespace": namespace, "name": name, "state": state})
    });
    let rows = objects.iter().map(|(OwnedObject { owner, kind, namespace, name }, state)| {
        [owner, kind, namespace, name, *state].map(str::to_owned)
    });
    output.print(&Vec::from_iter(data), || match objects {
        [] => format!("{if_none}\n"),
        _ => table(["OWNER", "KIND", "NAMESPACE", "NAME", "STATE"], rows),
    })
}
