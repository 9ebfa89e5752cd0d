//! The control pillar: what the operator, rather than a node, declares.

use std::path::PathBuf;

use granary_pillar::{Map, NodeName, Pillar, Value};
use granary_render::{CONTROL_KEYS, Context, Rendering};
use granary_runtime::watch::Watcher;
use tracing::{error, info, warn};

use crate::fleet::SharedFleet;

/// What is known of a node away from the node itself: the grains that follow from its name.
pub fn facts_of(node: Option<&NodeName>) -> Value {
    let facts = node.into_iter().flat_map(|node| {
        let domain = node.as_str().split_once('.').unwrap_or_default().1;
        [("id", node.as_str()), ("fqdn", node.as_str()), ("host", node.short()), ("domain", domain)]
    });
    facts.map(|(key, text)| (key.into(), text.into())).collect::<Map>().into()
}

/// Renders the parts of a pillar that are the controller's. Returns `None` if it has none of them.
pub fn render(context: &Context, pillar: &Pillar) -> anyhow::Result<Option<Rendering>> {
    let mut kubernetes = Value::Null;
    for key in CONTROL_KEYS {
        if let Some(part) = pillar.get(&format!("kubernetes:{key}"))? {
            kubernetes.merge(key.rsplit(':').fold(part, |inner, name| Map::from([(name.into(), inner)]).into()));
        }
    }
    Ok((kubernetes != Value::Null).then(|| granary_render::control(context, &kubernetes)))
}

/// Keeps the fleet's control declaration equal to a pillar on disk.
pub struct Source {
    path: PathBuf,
    node: Option<NodeName>,
    instance: String,
    watcher: Watcher,
}

impl Source {
    pub fn new(path: PathBuf, node: Option<NodeName>, instance: String) -> anyhow::Result<Self> {
        Ok(Self { watcher: Watcher::new(Pillar::sources(&path))?, path, node, instance })
    }

    pub fn load(&self) -> anyhow::Result<Rendering> {
        let facts = facts_of(self.node.as_ref());
        let pillar = granary_runtime::pillar::load(&self.path, self.node.as_ref(), &facts)?;
        render(&Context { instance: &self.instance }, &pillar)?.ok_or_else(|| {
            anyhow::anyhow!(
                "{} has nothing under `kubernetes:control`: write `service: {{}}` there to declare no services",
                self.path.display()
            )
        })
    }

    pub async fn follow(mut self, fleet: SharedFleet) {
        let mut last = None;
        loop {
            let loaded = tokio::task::block_in_place(|| self.load());
            let is_unfinished = loaded.as_ref().is_err_and(granary_runtime::pillar::is_unfinished);
            let loaded = loaded.map_err(|error| format!("{error:#}"));
            if !is_unfinished && last.as_ref() != Some(&loaded) {
                self.log(&loaded);
                fleet.lock().declare_control(loaded.clone());
                last = Some(loaded);
            }
            self.watcher.changed().await;
        }
    }

    fn log(&self, loaded: &Result<Rendering, String>) {
        let pillar = self.path.display();
        let rendering = match loaded {
            Ok(rendering) => rendering,
            Err(fault) => return error!("the control pillar keeps its last good state: {fault}"),
        };
        let refusals = rendering.units.iter().filter_map(|unit| unit.outcome.as_ref().err()).flatten();
        rendering.faults.iter().chain(refusals).for_each(|fault| error!(%pillar, "refused: {fault}"));
        rendering.units.iter().flat_map(|unit| &unit.warnings).for_each(|warning| warn!(%pillar, "{warning}"));
        info!(%pillar, definitions = rendering.units.len(), "read the control pillar");
    }
}
