//! The control pillar: what the operator, rather than a node, declares.

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use granary_pillar::{Map, NodeName, Pillar, Value};
use granary_render::{CONTROL_KEYS, Context, Rendering};
use tracing::{error, info, warn};

use crate::{fleet::SharedFleet, reload::Reloaded};

/// What is known of a node away from the node itself: the grains that follow from its name.
pub fn facts_of(node: Option<&NodeName>) -> Value {
    let facts = node.into_iter().flat_map(|node| {
        let domain = node.as_str().split_once('.').unwrap_or_default().1;
        [("id", node.as_str()), ("fqdn", node.as_str()), ("host", node.short()), ("domain", domain)]
    });
    facts.map(|(key, text)| (key.into(), text.into())).collect::<Map>().into()
}

/// The parts of a pillar that are the controller's, resolved. Returns `None` if it has none of them.
pub fn extract(pillar: &Pillar) -> anyhow::Result<Option<Value>> {
    let mut kubernetes = Value::Null;
    for key in CONTROL_KEYS {
        if let Some(part) = pillar.get(&format!("kubernetes:{key}"))? {
            kubernetes.merge(key.rsplit(':').fold(part, |inner, name| Map::from([(name.into(), inner)]).into()));
        }
    }
    Ok((kubernetes != Value::Null).then_some(kubernetes))
}

pub fn render(context: &Context, pillar: &Pillar) -> anyhow::Result<Option<Rendering>> {
    Ok(extract(pillar)?.map(|kubernetes| granary_render::control(context, &kubernetes)))
}

/// The controller's parts of the pillar at `path`, which must have some.
pub fn load(path: &Path, node: Option<&NodeName>) -> anyhow::Result<Value> {
    extract(&granary_runtime::pillar::load(path, node, &facts_of(node))?)?.with_context(|| {
        format!(
            "{} has nothing under `kubernetes:control`: write `service: {{}}` there to declare no services",
            path.display()
        )
    })
}

/// The control pillar at `path`, rendered.
pub fn source(path: PathBuf, node: Option<NodeName>, instance: String) -> anyhow::Result<Reloaded<Rendering>> {
    Reloaded::new(Pillar::sources(&path), move || {
        Ok(granary_render::control(&Context { instance: &instance }, &load(&path, node.as_ref())?))
    })
}

/// Keeps the fleet's control declaration equal to the pillar.
pub async fn follow(source: Reloaded<Rendering>, fleet: SharedFleet) {
    source
        .follow(|loaded| {
            log(&loaded);
            fleet.lock().declare_control(loaded);
        })
        .await;
}

fn log(loaded: &Result<Rendering, String>) {
    let rendering = match loaded {
        Ok(rendering) => rendering,
        Err(fault) => return error!("the control pillar keeps its last good state: {fault}"),
    };
    let refusals = rendering.units.iter().filter_map(|unit| unit.outcome.as_ref().err()).flatten();
    rendering.faults.iter().chain(refusals).for_each(|fault| error!("refused in the control pillar: {fault}"));
    rendering.units.iter().flat_map(|unit| &unit.warnings).for_each(|warning| warn!("{warning}"));
    info!(definitions = rendering.units.len(), "read the control pillar");
}
