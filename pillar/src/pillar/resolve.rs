//! Follows references, visiting only what the wanted value depends on.

use std::borrow::Cow;

use super::template::{self, Part};
use super::tree::Tree;
use super::view::{Kind, Shape, View};
use super::{ReferenceError, ReferenceFault};
use crate::budget::{Budget, Size};
use crate::yaml::MAX_DEPTH;
use crate::{Map, Value};

/// One look-up. After a fault, `keys` and `chain` still say where it happened.
pub struct Resolver<'a> {
    parameters: &'a Tree,
    defaults: &'a Tree,
    /// The way to the value being resolved, up to its first reference.
    keys: Vec<Cow<'a, str>>,
    /// The references being followed from there.
    chain: Vec<(String, Purpose)>,
    /// Collections and nested references now open; with `chain`, this bounds the recursion.
    depth: usize,
    budget: Budget,
}

/// Why a reference is followed. Passing through one whose value is being resolved is no cycle.
#[derive(PartialEq)]
enum Purpose {
    Value,
    PassThrough,
}

type Outcome<T> = Result<T, ReferenceFault>;

impl<'a> Resolver<'a> {
    pub fn new(parameters: &'a Tree, defaults: &'a Tree) -> Self {
        let (keys, chain) = Default::default();
        Resolver { parameters, defaults, keys, chain, depth: 0, budget: Budget::default() }
    }

    pub fn get(mut self, path: &'a str) -> Result<Option<Value>, ReferenceError> {
        self.keys.push(path.into());
        let found = self.find(self.parameters, path);
        let value = found.and_then(|found| found.map(|found| self.resolve(found)).transpose());
        value.map_err(|fault| self.into_error(fault))
    }

    pub fn all(mut self) -> Result<Value, ReferenceError> {
        self.resolve(self.parameters.into()).map_err(|fault| self.into_error(fault))
    }

    pub fn class_name(mut self, name: &str) -> Result<String, ReferenceError> {
        self.keys.push("classes".into());
        template::parse(name).and_then(|parts| self.join(&parts)).map_err(|fault| self.into_error(fault))
    }

    fn into_error(self, fault: ReferenceFault) -> ReferenceError {
        let chain = self.chain.into_iter().map(|(path, _)| path).collect();
        ReferenceError { key: self.keys.join(":"), chain, fault }
    }

    /// Walks `path` from `root`, resolving nothing but the references in its way.
    fn find(&mut self, root: &'a Tree, path: &str) -> Outcome<Option<View<'a>>> {
        let mut here = View::from(root);
        for step in path.split(':') {
            let Some(next) = self.settle(here)?.child(step) else { return Ok(None) };
            here = next;
        }
        Ok(Some(here))
    }

    /// Follows whole-value references and sorts out layers until the kind of `view` is plain.
    fn settle(&mut self, view: View<'a>) -> Outcome<View<'a>> {
        let settled = match view.shape {
            Shape::One(Tree::Template(text)) => {
                self.spend(Size::of_text(text))?;
                match template::parse(text)?.as_slice() {
                    [Part::Reference(path)] => self.follow(path, Purpose::PassThrough, Self::settle)?.copy_if(true),
                    _ => return Ok(view),
                }
            }
            Shape::One(Tree::Clash(fault)) => return Err(*fault),
            Shape::One(Tree::Layers(layers)) => {
                self.deeper(|this| this.settle_layers(layers.iter().map(View::from)))?
            }
            Shape::Layers(layers) => self.deeper(|this| this.settle_layers(layers.into_iter()))?,
            Shape::One(_) => return Ok(view),
        };
        Ok(settled.copy_if(view.is_copy))
    }

    /// Works from the top down, so that a reference under a scalar is never followed.
    fn settle_layers(&mut self, mut layers: impl DoubleEndedIterator<Item = View<'a>>) -> Outcome<View<'a>> {
        let mut merging = Vec::<View<'a>>::new();
        while let Some(layer) = layers.next_back() {
            self.spend(Size::of_text(""))?;
            let layer = self.settle(layer)?;
            let kind = layer.kind();
            let merges = matches!(kind, Kind::List | Kind::Map);
            if kind != Kind::Null && merging.first().is_some_and(|top| top.kind() != kind) {
                return Err(ReferenceFault::Clash);
            } else if merges {
                merging.push(layer);
            } else if layers.next_back().is_some_and(|below| matches!(below.kind(), Kind::List | Kind::Map)) {
                return Err(ReferenceFault::Clash);
            } else if merging.is_empty() {
                return Ok(layer);
            } else {
                break;
            }
        }
        merging.reverse();
        Ok(View { shape: Shape::Layers(merging), is_copy: false })
    }

    /// Calls `visit` on a reference's target, with the reference on the chain.
    fn follow<T>(
        &mut self,
        path: &[Part<'_>],
        purpose: Purpose,
        visit: impl FnOnce(&mut Self, View<'a>) -> Outcome<T>,
    ) -> Outcome<T> {
        let path = match path {
            [Part::Text(path)] => (*path).to_owned(),
            parts => self.deeper(|resolver| resolver.join(parts))?,
        };
        let link = (path.clone(), purpose);
        let is_cycle = self.chain.contains(&link);
        self.chain.push(link);
        if is_cycle {
            return Err(ReferenceFault::Cycle);
        } else if self.chain.len() > MAX_DEPTH {
            return Err(ReferenceFault::TooDeep);
        }
        let target = match self.find(self.parameters, &path)? {
            None => self.find(self.defaults, &path)?,
            found => found,
        };
        let target = match target {
            Some(target) => target,
            None if path == "linux:system:name" => return Err(ReferenceFault::NoNode),
            None => return Err(ReferenceFault::Undefined),
        };
        let outcome = visit(self, target)?;
        self.chain.pop();
        Ok(outcome)
    }

    fn resolve(&mut self, view: View<'a>) -> Outcome<Value> {
        // What is reached without a reference is visited once, so it is free.
        let is_copy = view.is_copy || !self.chain.is_empty();
        let count = |this: &mut Self, size| if is_copy { this.spend(size) } else { Ok(()) };
        if let Shape::One(Tree::Template(text)) = view.shape {
            count(self, Size::of_text(text))?;
            return match template::parse(text)?.as_slice() {
                [Part::Reference(path)] => self.follow(path, Purpose::Value, Self::resolve),
                parts => self.join(parts).map(Value::from),
            };
        }
        let view = self.settle(view)?;
        match view.shape {
            Shape::One(Tree::Template(_)) => self.resolve(view),
            Shape::One(Tree::Scalar(scalar)) => {
                if is_copy || view.is_copy {
                    self.spend(Size::of(scalar))?;
                }
                Ok(scalar.clone())
            }
            _ if view.kind() == Kind::List => self.deeper(|this| {
                count(this, Size::of_text(""))?;
                let items = view.items().into_iter().enumerate();
                let items = items.map(|(index, item)| this.resolve_child(index.to_string().into(), item));
                items.collect::<Outcome<Vec<_>>>().map(Value::from)
            }),
            _ => self.deeper(|this| {
                count(this, Size::of_text(""))?;
                let entries = view.entries(None);
                let mut resolved = Map::with_capacity(entries.len());
                for (key, (item, _)) in entries {
                    if is_copy || item.is_copy {
                        this.spend(Size { bytes: key.len(), ..Size::default() })?;
                    }
                    resolved.insert(key.into(), this.resolve_child(key.into(), item)?);
                }
                Ok(resolved.into())
            }),
        }
    }

    fn resolve_child(&mut self, key: Cow<'a, str>, child: View<'a>) -> Outcome<Value> {
        if !self.chain.is_empty() {
            return self.resolve(child);
        }
        self.keys.push(key);
        let resolved = self.resolve(child)?;
        self.keys.pop();
        Ok(resolved)
    }

    /// The text of `parts`, with each reference's scalar as it was spelled.
    fn join(&mut self, parts: &[Part<'_>]) -> Outcome<String> {
        let mut joined = String::new();
        for part in parts {
            match part {
                Part::Text(text) => joined.push_str(text),
                Part::Reference(path) => self.follow(path, Purpose::Value, |resolver, target| {
                    let value = resolver.resolve(target)?;
                    joined.push_str(value.as_text().ok_or(ReferenceFault::NotText)?);
                    Ok(())
                })?,
            }
        }
        Ok(joined)
    }

    fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if self.depth == MAX_DEPTH {
            return Err(ReferenceFault::TooDeep);
        }
        self.depth += 1;
        let outcome = work(self);
        self.depth -= 1;
        outcome
    }

    fn spend(&mut self, size: Size) -> Outcome<()> {
        if self.budget.spend(size) { Ok(()) } else { Err(ReferenceFault::TooLarge) }
    }
}
