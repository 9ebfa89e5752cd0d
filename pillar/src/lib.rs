//! Salt's data: YAML, references, grains and targets. Nothing here knows the network or Kubernetes.
//!
//! - [`Value`] is the tree that everything is read into. Its scalars keep their spelling, and
//!   [`Value::typed`] says what Salt would make of them.
//! - [`yaml`] reads and writes that tree.
//! - [`Pillar`] loads a file or a reclass inventory, and resolves its `${a:b:c}` references on demand.
//! - [`grain`] cuts a node's grain out of a pillar, checks a grain file and lays it over host facts.
//! - [`NodeName`] names a node; a [`Target`] selects nodes, by a [`Glob`] or in Salt's other ways.
//! - [`mine`] has the functions that read one node's grains.
//! - `jinja`, behind the feature of that name, renders templates as Salt does.

mod budget;
mod glob;
pub mod grain;
#[cfg(feature = "jinja")]
pub mod jinja;
pub mod mine;
mod node_name;
mod pillar;
mod scalar;
mod target;
#[cfg(test)]
mod tests;
mod value;
pub mod yaml;

pub use glob::{Glob, GlobError};
pub use grain::GrainError;
pub use node_name::{NodeName, NodeNameError};
pub use pillar::{InventoryError, Pillar, PillarError, ReferenceError, ReferenceFault};
pub use target::{CutOff, Deadline, Target, TargetError, TargetType};
pub use value::{Map, Typed, Value};
