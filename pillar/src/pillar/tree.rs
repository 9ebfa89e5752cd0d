//! Parameters before their references are resolved, merged as far as that is possible.

use std::mem;

use compact_str::CompactString;
use indexmap::{IndexMap, map::Entry};

use super::ReferenceFault;
use crate::Value;

#[derive(Clone)]
pub enum Tree {
    /// Final as it stands.
    Scalar(Value),
    /// Text that may hold references.
    Template(CompactString),
    List(Vec<Tree>),
    Map(Box<IndexMap<CompactString, (Tree, Mode)>>),
    /// Values, lowest first, whose merge has to wait because some are references.
    Layers(Vec<Tree>),
    /// A merge that failed. It is reported only if the value is used.
    Clash(ReferenceFault),
}

/// How a key treats other classes' values.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Merge,
    /// `~key` discards the earlier ones.
    Replace,
    /// `=key` forbids later ones.
    Constant,
}

impl Tree {
    /// A file's `parameters`. As in reclass, keys lose their prefix except inside lists.
    pub fn parameters(value: Value) -> Tree {
        let Value::Map(map) = value else { return Tree::convert(value, true) };
        let mut entries = IndexMap::with_capacity(map.len());
        for (key, value) in *map {
            let (key, mode) = match key.split_at_checked(1) {
                Some(("~", name)) if !name.is_empty() => (name.into(), Mode::Replace),
                Some(("=", name)) if !name.is_empty() => (name.into(), Mode::Constant),
                _ => (key, Mode::Merge),
            };
            merge_entry(&mut entries, key, (Tree::parameters(value), mode));
        }
        Tree::Map(entries.into())
    }

    /// A value whose text holds no references, whatever it looks like.
    pub fn literal(value: Value) -> Tree {
        Tree::convert(value, false)
    }

    fn convert(value: Value, has_references: bool) -> Tree {
        let convert = |value| Tree::convert(value, has_references);
        match value {
            Value::Text(text) if has_references && text.contains('$') => Tree::Template(text),
            Value::List(items) => Tree::List(items.into_iter().map(convert).collect()),
            Value::Map(map) => {
                Tree::Map(Box::new(map.into_iter().map(|(key, value)| (key, (convert(value), Mode::Merge))).collect()))
            }
            scalar => Tree::Scalar(scalar),
        }
    }

    /// Lays a later class's value over this one, in time proportional to the later one.
    pub fn merge(&mut self, over: Tree) {
        match (self, over) {
            (Tree::Map(base), Tree::Map(over)) => over.into_iter().for_each(|(key, new)| merge_entry(base, key, new)),
            (Tree::List(base), Tree::List(more)) => base.extend(more),
            (Tree::Clash(_), _) => {}
            (base @ Tree::Scalar(Value::Null), over)
            | (base @ (Tree::Scalar(_) | Tree::Template(_)), over @ Tree::Scalar(_)) => *base = over,
            (Tree::Layers(layers), over) => match (layers.last_mut(), over) {
                (Some(top @ Tree::Map(_)), over @ Tree::Map(_)) | (Some(top @ Tree::List(_)), over @ Tree::List(_)) => {
                    top.merge(over);
                }
                (_, over) => layers.push(over),
            },
            (base, over) => *base = Tree::Layers(vec![mem::replace(base, Tree::Scalar(Value::Null)), over]),
        }
    }
}

fn merge_entry(entries: &mut IndexMap<CompactString, (Tree, Mode)>, key: CompactString, (over, mode): (Tree, Mode)) {
    match entries.entry(key) {
        Entry::Vacant(place) => _ = place.insert((over, mode)),
        Entry::Occupied(place) => match (place.into_mut(), mode) {
            ((base, Mode::Constant), _) => *base = Tree::Clash(ReferenceFault::Constant),
            (entry, Mode::Replace) => *entry = (over, mode),
            ((base, _), Mode::Merge) => base.merge(over),
            (entry, Mode::Constant) => {
                entry.0.merge(over);
                entry.1 = mode;
            }
        },
    }
}
