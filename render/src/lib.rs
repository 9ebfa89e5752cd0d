//! Turns service definitions into Kubernetes objects, with plain functions and no I/O.
//!
//! A definition passes through three stages, which `unit` runs for each one in a grain ([`node()`])
//! or in the control pillar ([`control()`]):
//!
//! 1. `read` checks it as the API server would and fills in the defaults. It reports every
//!    [`Fault`] at once, using the cursor in `reader` and the rules in `syntax`.
//! 2. `model` holds the result, in which nothing depends on how the definition was spelled.
//! 3. `build` lowers the model to typed objects and seals each into a [`Manifest`].
//!
//! Between 2 and 3, a node's definition is held against the [`Policy`]. The [`Roster`] says which
//! names are that node's own.
//!
//! `control` also renders what runs no pods: roles, namespaces, pull secrets and Node labels.
//! `project` is a second language that ends in the same pod builder, and `volume` has the local disks.
//! `file` gives a manifest's text on disk.

mod build;
mod config_map;
mod config_stamp;
mod control;
mod fault;
mod file;
mod kind;
mod manifest;
mod model;
mod node;
mod policy;
mod project;
mod quantity;
mod read;
mod reader;
mod roster;
mod site;
mod syntax;
#[cfg(test)]
mod tests;
mod unit;
mod volume;

pub use control::{CONTROL_KEYS, control};
pub use fault::Fault;
pub use file::file_instance;
pub use kind::{Kind, UnknownKind};
pub use manifest::*;
pub use node::{Node, node};
pub use policy::{Policy, Quota};
pub use roster::Roster;
pub use site::{ConfigFiles, Formulas, Site};
pub use unit::{Rendering, Unit};

pub use volume::{Directory, Storage};

/// What is the same for everything that one installation renders.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    /// The installation's name, which must be a valid label value.
    pub instance: &'a str,
    /// The disks that nodes' own volumes may name.
    pub storage: &'a Storage,
}
