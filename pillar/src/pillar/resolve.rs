//! Follows references, visiting only what the wanted value depends on.

use std::borrow::Cow;

use super::template::{self, Part};
use super::{ReferenceError, ReferenceFault};
use crate::budget::{Budget, Size};
use crate::yaml::MAX_DEPTH;
use crate::{Map, Value};

/// One look-up. After a fault, `keys` and `chain` still say where it happened.
pub struct Resolver<'a> {
    parameters: &'a Value,
    defaults: &'a Value,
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

/// A value in the parameters, or in the defaults, whose text is literal.
#[derive(Clone, Copy)]
enum Found<'a> {
    Parameter(&'a Value),
    Default(&'a Value),
}

type Outcome<T> = Result<T, ReferenceFault>;

impl<'a> Resolver<'a> {
    pub fn new(parameters: &'a Value, defaults: &'a Value) -> Self {
        let (keys, chain) = Default::default();
        Resolver { parameters, defaults, keys, chain, depth: 0, budget: Budget::default() }
    }

    pub fn get(mut self, path: &'a str) -> Result<Option<Value>, ReferenceError> {
        self.keys.push(path.into());
        let found = self.find(path);
        let value = found.and_then(|found| found.map(|found| self.value_of(found)).transpose());
        value.map_err(|fault| self.into_error(fault))
    }

    pub fn all(mut self) -> Result<Value, ReferenceError> {
        self.resolve(self.parameters).map_err(|fault| self.into_error(fault))
    }

    fn into_error(self, fault: ReferenceFault) -> ReferenceError {
        let chain = self.chain.into_iter().map(|(path, _)| path).collect();
        ReferenceError { key: self.keys.join(":"), chain, fault }
    }

    /// Walks `path` through the parameters, resolving nothing but the references in its way.
    fn find(&mut self, path: &str) -> Outcome<Option<Found<'a>>> {
        let mut here = Found::Parameter(self.parameters);
        for step in path.split(':') {
            let next = match self.pass_through(here)? {
                Found::Parameter(value) => value.child(step).map(Found::Parameter),
                Found::Default(value) => value.child(step).map(Found::Default),
            };
            let Some(next) = next else { return Ok(None) };
            here = next;
        }
        Ok(Some(here))
    }

    /// Where `found` leads, if it is nothing but a reference.
    fn pass_through(&mut self, found: Found<'a>) -> Outcome<Found<'a>> {
        let Found::Parameter(Value::Text(text)) = found else { return Ok(found) };
        self.spend(Size::of_text(text))?;
        match template::parse(text)?.as_slice() {
            [Part::Reference(path)] => self.follow(path, Purpose::PassThrough, Self::pass_through),
            _ => Ok(found),
        }
    }

    /// Calls `visit` on a reference's target, with the reference on the chain.
    fn follow<T>(
        &mut self,
        path: &[Part<'_>],
        purpose: Purpose,
        visit: impl FnOnce(&mut Self, Found<'a>) -> Outcome<T>,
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
        let target = match self.find(&path)?.or_else(|| self.defaults.at(&path).map(Found::Default)) {
            Some(target) => target,
            None if path == "linux:system:name" => return Err(ReferenceFault::NoNode),
            None => return Err(ReferenceFault::Undefined),
        };
        let outcome = visit(self, target)?;
        self.chain.pop();
        Ok(outcome)
    }

    fn value_of(&mut self, found: Found<'a>) -> Outcome<Value> {
        match found {
            Found::Parameter(value) => self.resolve(value),
            Found::Default(value) => self.spend(Size::of(value)).map(|()| value.clone()),
        }
    }

    fn resolve(&mut self, value: &'a Value) -> Outcome<Value> {
        self.count_copy(Size::of_text(value.as_text().unwrap_or_default()))?;
        match value {
            Value::Text(text) if text.contains('$') => match template::parse(text)?.as_slice() {
                [Part::Reference(path)] => self.follow(path, Purpose::Value, Self::value_of),
                parts => self.join(parts).map(Value::from),
            },
            Value::List(items) => self.deeper(|resolver| {
                let mut resolved = Vec::with_capacity(items.len());
                for (index, item) in items.iter().enumerate() {
                    resolved.push(resolver.resolve_child(index.to_string().into(), item)?);
                }
                Ok(resolved.into())
            }),
            Value::Map(map) => self.deeper(|resolver| {
                let mut resolved = Map::with_capacity(map.len());
                for (key, item) in map.iter() {
                    resolver.count_copy(Size { bytes: key.len(), ..Size::default() })?;
                    resolved.insert(key.clone(), resolver.resolve_child(key.into(), item)?);
                }
                Ok(resolved.into())
            }),
            scalar => Ok(scalar.clone()),
        }
    }

    fn resolve_child(&mut self, key: Cow<'a, str>, child: &'a Value) -> Outcome<Value> {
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
                    let value = resolver.value_of(target)?;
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

    /// What is reached without a reference is visited once, so it is free.
    fn count_copy(&mut self, size: Size) -> Outcome<()> {
        if self.chain.is_empty() { Ok(()) } else { self.spend(size) }
    }

    fn spend(&mut self, size: Size) -> Outcome<()> {
        if self.budget.spend(size) { Ok(()) } else { Err(ReferenceFault::TooLarge) }
    }
}
