//! The grain file: what a node asks to run, and all that ever leaves its pillar.
//!
//! A file that is cut off mid-write often ends in a key without a value. That is always an
//! error here, never "nothing to run", which has to be written as `{}`.

use crate::budget::{Budget, Size};
use crate::{Map, NodeName, Pillar, PillarError, Value, yaml};

/// The largest grain, with its aliases expanded. A real one has a few kilobytes.
pub const MAX_BYTES: usize = 1 << 20;

/// The most values in a grain. Each can take 300 bytes of the controller's memory, for 2 bytes of text.
/// Ordinary YAML reaches [`MAX_BYTES`] first.
pub const MAX_VALUES: usize = 150_000;

/// An anchor counts as a copy too, hence twice the bytes.
const ALIAS_BUDGET: Budget = Budget { nodes: MAX_VALUES, bytes: 2 * MAX_BYTES };

const POOL_SERVICES: &str = "kubernetes:pool:service";

/// The keys of `kubernetes:pool` that are published beside the services.
const PUBLISHED_POOL_KEYS: [&str; 2] = ["configmap", "local_volumes"];

/// Why there is no new grain. In every case the last one stands until the input changes.
#[derive(Debug, thiserror::Error)]
pub enum GrainError {
    /// The part of the pillar that is needed does not resolve.
    #[error(transparent)]
    Pillar(#[from] PillarError),
    /// The grain is not valid YAML.
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    /// The pillar is silent about services.
    #[error("the pillar has no {POOL_SERVICES}, so the last grain is kept; to run nothing, write `service: {{}}`")]
    NoServices,
    /// The file holds no data.
    #[error("the grain file is empty, so the last grain is kept; to run nothing, write `kubernetes: {{}}`")]
    Empty,
    /// Something other than a map.
    #[error(
        "{key} should be a map but holds {found} (was the file cut off?), so the last grain is kept; to leave it empty, write `{{}}`"
    )]
    NotAMap {
        /// Where.
        key: String,
        /// What is there instead.
        found: &'static str,
    },
    /// Past [`MAX_BYTES`] or [`MAX_VALUES`].
    #[error("the grain is larger than the limit of {} MiB or {MAX_VALUES} values; move bulky data out of it", MAX_BYTES >> 20)]
    TooLarge,
}

/// The grain document for a pillar. The rest of the pillar is neither resolved nor included.
pub fn from_pillar(pillar: &Pillar) -> Result<Value, GrainError> {
    let mut services = match pillar.get(POOL_SERVICES)? {
        None | Some(Value::Null) => return Err(GrainError::NoServices),
        Some(Value::Map(services)) => *services,
        Some(other) => return Err(not_a_map(POOL_SERVICES, &other)),
    };
    let mut kubernetes = Map::new();
    if let Some(local) = services.shift_remove("local") {
        require_map(&format!("{POOL_SERVICES}:local"), &local)?;
        kubernetes.insert("service".into(), local);
    }
    if !services.is_empty() {
        kubernetes.insert("services".into(), services.into());
    }
    for key in PUBLISHED_POOL_KEYS {
        if let Some(value) = pillar.get(&format!("kubernetes:pool:{key}"))? {
            kubernetes.insert(key.into(), value);
        }
    }
    let grain = Map::from([("kubernetes".into(), kubernetes.into())]).into();
    to_text(&grain)?;
    Ok(grain)
}

/// A grain as it is written and sent: in block style, without comments or aliases.
pub fn to_text(grain: &Value) -> Result<String, GrainError> {
    // The top map is no value of its own.
    yaml::to_string_within(grain, MAX_BYTES)
        .filter(|_| Size::of(grain).nodes - 1 <= MAX_VALUES)
        .ok_or(GrainError::TooLarge)
}

/// Parses a grain file and checks its outline. The definitions in it are the renderer's to judge.
pub fn parse(text: &str) -> Result<Value, GrainError> {
    check_size(text.len())?;
    let grain = yaml::parse_within(text, ALIAS_BUDGET, MAX_VALUES)?;
    if grain == Value::Null {
        return Err(GrainError::Empty);
    }
    let expanded = Size::of(&grain);
    check_size(expanded.nodes + expanded.bytes)?;
    require_map("the grain file", &grain)?;
    for key in ["kubernetes", "kubernetes:service", "kubernetes:services"] {
        grain.at(key).map_or(Ok(()), |value| require_map(key, value))?;
    }
    Ok(grain)
}

/// All of a node's grains: the grain's top-level keys replace the facts, and `id` is always `node`.
pub fn merge(node: &NodeName, facts: Value, grain: Value) -> Value {
    let mut grains = Map::new();
    for layer in [facts, grain] {
        if let Value::Map(layer) = layer {
            grains.extend(*layer);
        }
    }
    grains.insert("id".into(), node.as_str().into());
    grains.into()
}

fn check_size(bytes: usize) -> Result<(), GrainError> {
    if bytes > MAX_BYTES { Err(GrainError::TooLarge) } else { Ok(()) }
}

fn require_map(key: &str, value: &Value) -> Result<(), GrainError> {
    value.as_map().map(drop).ok_or_else(|| not_a_map(key, value))
}

fn not_a_map(key: &str, value: &Value) -> GrainError {
    GrainError::NotAMap { key: key.into(), found: value.kind_name() }
}
