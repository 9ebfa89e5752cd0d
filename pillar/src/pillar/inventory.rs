//! Merges a node's classes in reclass's order: depth first, each once, and a file after all that it includes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::vec;

use compact_str::CompactString;
use indexmap::IndexSet;

use super::catalogue::{Catalogue, Naming};
use super::resolve::Resolver;
use super::tree::Tree;
use super::{InventoryError, PillarError};
use crate::{Map, NodeName, Value};

/// Keeps a message readable when classes nest absurdly deep.
const SHOWN_LINKS: usize = 16;

/// What a node and its classes add up to.
#[derive(Clone)]
pub struct Merged {
    pub parameters: Tree,
    /// What references fall back on.
    pub defaults: Tree,
    pub classes: Vec<String>,
    pub applications: IndexSet<String>,
}

/// A node's or a class's file, while the classes that it includes are merged.
pub struct Entity {
    name: String,
    file: PathBuf,
    classes: vec::IntoIter<CompactString>,
    applications: Vec<CompactString>,
    parameters: Value,
}

/// The file of `node` in the inventory at `folder`.
pub fn node_file(folder: &Path, node: Option<&NodeName>) -> Result<PathBuf, InventoryError> {
    let (nodes, folder) = (folder.join("nodes"), folder.to_owned());
    if !nodes.is_dir() {
        return Err(InventoryError::NotAnInventory { folder });
    }
    let nodes = Catalogue::list(&nodes, Naming::Nodes)?;
    let Some(node) = node.map(NodeName::as_str) else {
        return Err(InventoryError::NodeNeeded { folder, known: nodes.offer("") });
    };
    let missing = || InventoryError::NoSuchNode { folder, node: node.into(), known: nodes.offer(node) };
    nodes.file(node)?.map(Path::to_owned).ok_or_else(missing)
}

/// The `classes` folder beside the `nodes` folder that `file` lies in.
pub fn classes_beside(file: &Path) -> Option<PathBuf> {
    let beside = |file: PathBuf| {
        let nodes = file.ancestors().filter(|folder| folder.ends_with("nodes"));
        nodes.map(|nodes| nodes.with_file_name("classes")).find(|classes| classes.is_dir())
    };
    std::path::absolute(file).ok().and_then(beside).or_else(|| file.canonicalize().ok().and_then(beside))
}

impl Entity {
    /// As in reclass, an empty file is an empty class and other top-level keys are ignored.
    pub fn new(name: &str, file: &Path, document: Value) -> Result<Self, InventoryError> {
        let wrong = |place, expected, found: &Value| InventoryError::Shape {
            file: file.into(),
            place,
            expected,
            found: found.kind_name(),
        };
        let map = |place, value| match value {
            Value::Null => Ok(Map::new()),
            Value::Map(map) => Ok(*map),
            other => Err(wrong(place, "a map", &other)),
        };
        let names = |place, value| match value {
            Value::Null => Ok(Vec::new()),
            Value::List(items) => (items.into_iter())
                .map(|item| match item {
                    Value::Text(name) | Value::Literal(name) => Ok(name),
                    other => Err(wrong(place, "a list of names only", &other)),
                })
                .collect(),
            other => Err(wrong(place, "a list", &other)),
        };
        let mut top = map("the file", document)?;
        let mut take = |key: &str| top.swap_remove(key).unwrap_or_default();
        Ok(Entity {
            name: name.into(),
            file: file.into(),
            classes: names("`classes`", take("classes"))?.into_iter(),
            applications: names("`applications`", take("applications"))?,
            parameters: map("`parameters`", take("parameters"))?.into(),
        })
    }

    pub fn has_classes(&self) -> bool {
        self.classes.len() > 0
    }

    /// Each leading dot drops one part from the end of this entity's own name.
    fn absolute(&self, class: &str) -> String {
        let rest = class.trim_start_matches('.');
        match self.name.rsplitn(class.len() - rest.len() + 1, '.').nth(class.len() - rest.len()) {
            Some(parent) if rest != class => format!("{parent}.{rest}"),
            _ => rest.into(),
        }
    }
}

impl Merged {
    pub fn resolver(&self) -> Resolver<'_> {
        Resolver::new(&self.parameters, &self.defaults)
    }

    /// Adds `node` and all that it includes. A loop, not recursion, so that classes may nest to any depth.
    pub fn include<E: From<PillarError>>(
        &mut self,
        node: Entity,
        catalogue: &Catalogue,
        read: &mut impl FnMut(&Path) -> Result<Value, E>,
    ) -> Result<(), E> {
        let mut open = vec![node];
        let mut is_merged = HashMap::new();
        while let Some(mut entity) = open.pop() {
            let Some(class) = entity.classes.next() else {
                if !open.is_empty() {
                    is_merged.insert(entity.name.clone(), true);
                    self.classes.push(entity.name.clone());
                }
                self.add(entity);
                continue;
            };
            let class = self
                .resolver()
                .class_name(&entity.absolute(&class))
                .map_err(|error| PillarError::Reference { file: entity.file.clone(), error })?;
            let file = entity.file.clone();
            open.push(entity);
            let path = match (is_merged.get(&class), catalogue.file(&class)) {
                (Some(true), _) => continue,
                (Some(false), _) => Err(InventoryError::Cycle { file, chain: chain(&open, &class) }),
                (None, found) => found.transpose().unwrap_or_else(|| {
                    Err(InventoryError::NoSuchClass {
                        file,
                        chain: chain(&open, &class),
                        known: catalogue.offer(&class),
                    })
                }),
            };
            let path = path.map_err(PillarError::from)?;
            open.push(Entity::new(&class, path, read(path)?).map_err(PillarError::from)?);
            is_merged.insert(class, false);
        }
        Ok(())
    }

    fn add(&mut self, entity: Entity) {
        self.parameters.merge(Tree::parameters(entity.parameters));
        for application in entity.applications {
            match application.strip_prefix('~') {
                Some(unwanted) => self.applications.shift_remove(unwanted),
                None => self.applications.insert(application.into()),
            };
        }
    }
}

fn chain(open: &[Entity], class: &str) -> String {
    let hidden = open.len().saturating_sub(SHOWN_LINKS);
    let names = open[hidden..].iter().map(|entity| entity.name.as_str()).chain([class]);
    let shown = names.map(super::reference_error::printable).collect::<Vec<_>>().join(" -> ");
    if hidden > 0 { format!("({hidden} more) -> {shown}") } else { shown }
}
