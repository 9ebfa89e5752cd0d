//! The parts of a pillar that are the controller's.

use std::path::Path;

use anyhow::Context as _;
use granary_pillar::{Map, NodeName, Pillar, Value};
use granary_render::CONTROL_KEYS;

/// What is known of a node away from the node itself: the grains that follow from its name.
pub fn facts_of(node: Option<&NodeName>) -> Value {
    let facts = node.into_iter().flat_map(|node| {
        let domain = node.as_str().split_once('.').unwrap_or_default().1;
        [("id", node.as_str()), ("fqdn", node.as_str()), ("host", node.short()), ("domain", domain)]
    });
    facts.map(|(key, text)| (key.into(), text.into())).collect::<Map>().into()
}

/// Where a formula says that its files may go into ConfigMaps.
pub(super) fn support_key(formula: &str) -> String {
    format!("{formula}:_support:config:enabled")
}

/// The pillar, resolved, with only what the controller reads. Returns `None` if that is nothing.
pub fn extract(pillar: &Pillar) -> anyhow::Result<Option<Value>> {
    let copy = |parts: &mut Value, path: String| {
        if let Some(part) = pillar.get(&path)? {
            parts.merge(path.rsplit(':').fold(part, |inner, name| Map::from([(name.into(), inner)]).into()));
        }
        anyhow::Ok(())
    };
    let mut parts = Value::Null;
    CONTROL_KEYS.iter().try_for_each(|key| copy(&mut parts, format!("kubernetes:{key}")))?;
    let config_maps =
        parts.at("kubernetes:control:configmap").and_then(Value::as_map).into_iter().flat_map(Map::values);
    let formulas = config_maps.filter_map(|config_map| config_map.get("pillar")?.as_map()).flat_map(Map::keys);
    for path in Vec::from_iter(formulas.map(|formula| support_key(formula))) {
        copy(&mut parts, path)?;
    }
    Ok((parts != Value::Null).then_some(parts))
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
