//! A pillar: loaded whole, resolved only as far as it is asked.
//!
//! `catalogue` finds an inventory's files and `inventory` merges them into a `tree`. `resolve` follows the
//! references that `template` finds in it, through a `view` where a merge had to wait for them.

mod catalogue;
mod inventory;
mod inventory_error;
mod reference_error;
mod resolve;
mod template;
mod tree;
mod view;

use std::path::{Path, PathBuf};

use catalogue::{Catalogue, Naming};
use inventory::{Entity, Merged};
pub use inventory_error::InventoryError;
pub use reference_error::{ReferenceError, ReferenceFault};
use tree::Tree;

use crate::{Map, NodeName, Value, yaml};

/// A node's or the control plane's parameters. It is not `Debug`, since it holds secrets.
#[derive(Clone)]
pub struct Pillar {
    path: PathBuf,
    content: Content,
}

#[derive(Clone)]
enum Content {
    /// Text is literal.
    Plain(Value),
    /// Text holds references.
    Reclass(Merged),
}

/// Why a pillar, or a part of it, cannot be had. Trying again helps once the files change.
#[derive(Debug, thiserror::Error)]
pub enum PillarError {
    /// A file is unreadable or not valid YAML.
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    /// A file, or its `parameters`, is empty or not a map.
    #[error(
        "{}: expected a map under `kubernetes:` or `parameters:`, found {found}; was the file cut off?",
        file.display()
    )]
    NotAMap {
        /// The file.
        file: PathBuf,
        /// What it holds instead.
        found: &'static str,
    },
    /// A node's classes cannot be gathered.
    #[error(transparent)]
    Inventory(#[from] InventoryError),
    /// A reference does not resolve.
    #[error("{}: {error}", file.display())]
    Reference {
        /// The pillar.
        file: PathBuf,
        /// The key, the chain of references and the fault.
        error: ReferenceError,
    },
}

impl Pillar {
    /// Loads a plain file (`kubernetes:` on top), a reclass-shaped one (`parameters:` on top), or
    /// `node` from a reclass inventory folder.
    ///
    /// In the last two, unless the pillar defines them, `${linux:system:name}` is the short name of
    /// `node` and `${grains:...}` are the `facts`.
    pub fn load(path: &Path, node: Option<&NodeName>, facts: &Value) -> Result<Pillar, PillarError> {
        Self::load_with(path, node, facts, |file| Ok(yaml::read(file)?))
    }

    /// Like [`load`](Self::load), with each file parsed by `read`.
    pub fn load_with<E: From<PillarError>>(
        path: &Path,
        node: Option<&NodeName>,
        facts: &Value,
        mut read: impl FnMut(&Path) -> Result<Value, E>,
    ) -> Result<Pillar, E> {
        let is_inventory = path.is_dir();
        let file =
            if is_inventory { inventory::node_file(path, node).map_err(PillarError::from)? } else { path.into() };
        let document = read(&file)?;
        let has = |key| document.get(key).is_some();
        let has_classes =
            document.get("classes").is_some_and(|classes| classes.as_list() != Some(&[]) && *classes != Value::Null);
        let is_reclass = is_inventory || has_classes || has("parameters") && !has("kubernetes");
        let body = document.get("parameters").filter(|_| is_reclass && !has_classes).unwrap_or(&document);
        if body.as_map().is_none() {
            return Err(PillarError::NotAMap { file, found: body.kind_name() }.into());
        } else if !is_reclass {
            return Ok(Pillar { path: file, content: Content::Plain(document) });
        }

        let classes = if is_inventory {
            Some(path.join("classes"))
        } else {
            has_classes.then(|| inventory::classes_beside(path)).flatten()
        };
        // In an inventory, a node is named by its file.
        let own_name = classes.as_ref().and_then(|_| file.file_stem()?.to_str()?.parse().ok());
        let node = own_name.as_ref().or(node);
        let automatic = node.map_or_else(|| Map::new().into(), |node| automatic(node, &document));
        let mut defaults = defaults(node, facts);
        let parameters = if classes.is_some() {
            automatic
        } else {
            defaults.merge(automatic);
            Map::new().into()
        };
        let (parameters, defaults) = (Tree::literal(parameters), Tree::literal(defaults));
        let mut merged = Merged { parameters, defaults, classes: Vec::new(), applications: Default::default() };
        let entity = Entity::new(node.map_or("", NodeName::as_str), &file, document).map_err(PillarError::from)?;
        let catalogue = match classes {
            Some(folder) => Catalogue::list(&folder, Naming::Classes),
            None if entity.has_classes() => Err(InventoryError::LoneFile { file: file.clone() }),
            None => Ok(Catalogue::default()),
        };
        merged.include(entity, &catalogue.map_err(PillarError::from)?, &mut read)?;
        Ok(Pillar { path: file, content: Content::Reclass(merged) })
    }

    /// The files and folder trees to watch for the pillar at `path`, whether or not it loads.
    pub fn sources(path: &Path) -> Vec<PathBuf> {
        if path.is_dir() {
            return vec![path.join("nodes"), path.join("classes")];
        }
        [path.into()].into_iter().chain(inventory::classes_beside(path)).collect()
    }

    /// The resolved value at a path such as `a:b:c`. A broken reference elsewhere does not matter.
    pub fn get(&self, path: &str) -> Result<Option<Value>, PillarError> {
        match &self.content {
            Content::Plain(parameters) => Ok(parameters.at(path).cloned()),
            Content::Reclass(merged) => merged.resolver().get(path).map_err(|error| self.error(error)),
        }
    }

    /// All parameters, resolved.
    pub fn resolve_all(&self) -> Result<Value, PillarError> {
        match &self.content {
            Content::Plain(parameters) => Ok(parameters.clone()),
            Content::Reclass(merged) => merged.resolver().all().map_err(|error| self.error(error)),
        }
    }

    /// The node's classes, in the order in which they were merged.
    pub fn classes(&self) -> &[String] {
        match &self.content {
            Content::Plain(_) => &[],
            Content::Reclass(merged) => &merged.classes,
        }
    }

    /// The node's applications.
    pub fn applications(&self) -> Vec<String> {
        match &self.content {
            Content::Plain(_) => Vec::new(),
            Content::Reclass(merged) => merged.applications.iter().cloned().collect(),
        }
    }

    fn error(&self, error: ReferenceError) -> PillarError {
        PillarError::Reference { file: self.path.clone(), error }
    }
}

/// The parameters that reclass gives every node.
fn automatic(node: &NodeName, document: &Value) -> Value {
    let environment = document.get("environment").filter(|name| **name != Value::Null).cloned();
    let name = Map::from([
        ("full".into(), node.as_str().into()),
        ("short".into(), node.short().into()),
        ("path".into(), node.as_str().replace('.', "/").into()),
        ("parts".into(), Value::List(node.as_str().split('.').map(Value::from).collect())),
    ]);
    let environment = environment.unwrap_or_else(|| "base".into());
    under("_reclass_", Map::from([("name".into(), name.into()), ("environment".into(), environment)]).into())
}

fn defaults(node: Option<&NodeName>, facts: &Value) -> Value {
    let mut defaults = under("grains", facts.clone());
    if let Some(node) = node {
        defaults.merge(under("linux", under("system", under("name", node.short().into()))));
    }
    defaults
}

fn under(key: &str, value: Value) -> Value {
    Map::from([(key.into(), value)]).into()
}
