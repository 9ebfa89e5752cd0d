//! Lists and dicts that are shared and mutable, as in Python.
//!
//! Whatever enters one is checked first, so none holds itself or nests deeper than [`MAX_DEPTH`].

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, ObjectExt, ObjectRepr, ValueKind};
use minijinja::{Error, Value};
use parking_lot::Mutex;

use super::arguments::defined;
use super::error::invalid;
use super::{dump, limits};
use crate::Typed;

/// A whole YAML document fits inside another.
const MAX_DEPTH: usize = 2 * crate::yaml::MAX_DEPTH;

pub type List = Shared<Vec<Value>>;
pub type Dict = Shared<IndexMap<Value, Value>>;

#[derive(Debug)]
pub struct Shared<T> {
    pub items: Mutex<T>,
    /// The most collections that have ever enclosed this one.
    level: AtomicUsize,
}

impl<T> Shared<T> {
    fn new(items: T) -> Self {
        Shared { items: Mutex::new(items), level: AtomicUsize::new(0) }
    }

    /// Readies a value for storing in this collection.
    pub fn admit(&self, value: Value) -> Result<Value, Error> {
        let value = own(value)?;
        deepen(&value, self.level.load(Ordering::Relaxed) + 1, &self.level)?;
        Ok(value)
    }
}

/// Records that `value` now lies `level` deep, in the collection whose own level is `holder`.
fn deepen(value: &Value, level: usize, holder: &AtomicUsize) -> Result<(), Error> {
    if !is_collection(value) {
        return Ok(());
    }
    let known = value.downcast_object_ref::<List>().map(|list| &list.level);
    let known = known.or_else(|| value.downcast_object_ref::<Dict>().map(|dict| &dict.level));
    if level > MAX_DEPTH || known.is_some_and(|known| std::ptr::eq(known, holder)) {
        return Err(invalid(format!("a list or dict would hold itself, or nest past the limit of {MAX_DEPTH} levels")));
    }
    // A namespace can change unchecked, and so come to hold its holder.
    if value.as_object().is_some_and(|object| object.type_name().ends_with("::Namespace")) {
        return Err(invalid("a namespace inside a list, dict or namespace could hold itself; store its fields"));
    }
    // A collection that is deep enough already cannot enclose the holder, which lies higher.
    if known.is_some_and(|known| known.fetch_max(level, Ordering::Relaxed) >= level) {
        return Ok(());
    }
    let children = match value.kind() {
        ValueKind::Map => pairs(value)?.into_iter().map(|(_, child)| child).collect(),
        _ => items(value)?,
    };
    limits::visit(children.len())?;
    children.iter().try_for_each(|child| deepen(child, level + 1, holder))
}

fn is_collection(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Map)
}

/// Hands out items while the render may still visit them. Long text counts as several.
fn metered<'a>(items: impl Iterator<Item = &'a Value>, listing: impl FnOnce() -> Enumerator) -> Enumerator {
    let visits = items.map(|item| 1 + item.as_str().map_or(0, str::len) / 16).sum();
    limits::visit(visits).map_or(Enumerator::Empty, |()| listing())
}

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.items.lock().get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let items = self.items.lock();
        metered(items.iter(), || Enumerator::Values(items.clone()))
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.items.lock().len())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items = self.try_iter().into_iter().flatten().map(|item| dump::repr(&item));
        write!(f, "[{}]", dump::counted(items.collect::<Vec<_>>().join(", ")).unwrap_or_default())
    }
}

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = self.stored_key(key).ok()?;
        self.items.lock().get(&key).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let items = self.items.lock();
        let listing = || Enumerator::KeyValueIter(Box::new(items.clone().into_iter()));
        metered(items.iter().flat_map(|(key, value)| [key, value]), listing)
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.items.lock().len())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.try_iter_pairs().into_iter().flatten();
        let entries = entries.map(|(key, value)| format!("{}: {}", dump::repr(&key), dump::repr(&value)));
        write!(f, "{{{}}}", dump::counted(entries.collect::<Vec<_>>().join(", ")).unwrap_or_default())
    }
}

impl Dict {
    /// `key` as this dict has it. A pillar's keys are all text, so `80` also finds `'80'`.
    pub fn stored_key(&self, key: &Value) -> Result<Value, Error> {
        let is_flat_tuple = key.is_tuple() && key.try_iter()?.all(|part| part.as_object().is_none());
        if defined(key)?.as_object().is_some() && !is_flat_tuple {
            return Err(invalid("a list or dict cannot be a key"));
        }
        let spelled = key.is_integer().then(|| Value::from(key.to_string()));
        Ok(spelled.filter(|spelled| self.items.lock().contains_key(spelled)).unwrap_or_else(|| key.clone()))
    }

    pub fn insert(&self, key: &Value, value: Value) -> Result<(), Error> {
        let (key, value) = (self.stored_key(key)?, self.admit(value)?);
        limits::visit(1)?;
        self.items.lock().insert(key, value);
        Ok(())
    }
}

impl List {
    pub fn extend(&self, items: impl IntoIterator<Item = Value>) -> Result<(), Error> {
        items.into_iter().try_for_each(|item| {
            let item = self.admit(item)?;
            self.items.lock().push(item);
            limits::visit(1)
        })
    }
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Result<Value, Error> {
    let list = List::new(Vec::new());
    list.extend(items)?;
    Ok(Value::from_object(list))
}

pub fn dict(entries: impl IntoIterator<Item = (Value, Value)>) -> Result<Value, Error> {
    let dict = Dict::new(IndexMap::new());
    entries.into_iter().try_for_each(|(key, value)| dict.insert(&key, value))?;
    Ok(Value::from_object(dict))
}

/// Makes a list that minijinja built mutable. Anything else stays as it is.
pub fn own(value: Value) -> Result<Value, Error> {
    let is_list = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) && !value.is_tuple();
    if is_list && value.len().is_some() && value.downcast_object_ref::<List>().is_none() {
        return list(value.try_iter()?);
    }
    Ok(value)
}

/// Readies a value for storing in a namespace, which minijinja does not check.
pub fn field(value: &Value) -> Result<Value, Error> {
    List::new(Vec::new()).admit(value.clone())
}

/// What a loop over `value` yields.
pub fn items(value: &Value) -> Result<Vec<Value>, Error> {
    limits::visit(defined(value)?.len().unwrap_or_default())?;
    value.try_iter()?.checked().collect()
}

/// The entries of a dict, or of a list of pairs.
pub fn pairs(value: &Value) -> Result<Vec<(Value, Value)>, Error> {
    if let Some(entries) =
        value.as_object().filter(|_| value.kind() == ValueKind::Map).and_then(|map| map.try_iter_pairs())
    {
        return Ok(entries.collect());
    }
    let pair =
        |pair: &Value| <[Value; 2]>::try_from(items(pair)?).map(Into::into).map_err(|_| invalid("expected a dict"));
    items(value)?.iter().map(pair).collect()
}

/// Python's `copy.deepcopy`.
pub fn deep_copy(value: &Value) -> Result<Value, Error> {
    if value.downcast_object_ref::<Dict>().is_some() {
        let entries = pairs(value)?.into_iter().map(|(key, value)| Ok((key, deep_copy(&value)?)));
        dict(entries.collect::<Result<Vec<_>, Error>>()?)
    } else if value.downcast_object_ref::<List>().is_some() {
        list(items(value)?.iter().map(deep_copy).collect::<Result<Vec<_>, _>>()?)
    } else {
        Ok(value.clone())
    }
}

/// Pillar data, typed as Salt types it.
pub fn import(value: &crate::Value) -> Result<Value, Error> {
    import_at(value, 0)
}

fn import_at(value: &crate::Value, depth: usize) -> Result<Value, Error> {
    limits::visit(1)?;
    let level = AtomicUsize::new(depth);
    let child = |child| import_at(child, depth + 1);
    Ok(match value.typed() {
        Typed::Null => ().into(),
        Typed::Bool(flag) => flag.into(),
        Typed::Int(number) => number.into(),
        Typed::Float(number) => number.into(),
        Typed::Text(text) => text.into(),
        Typed::List(items) => {
            let items = Mutex::new(items.iter().map(child).collect::<Result<_, _>>()?);
            Value::from_object(List { items, level })
        }
        Typed::Map(map) => {
            let entries = map.iter().map(|(key, value)| Ok((key.as_str().into(), child(value)?)));
            Value::from_object(Dict { items: Mutex::new(entries.collect::<Result<_, Error>>()?), level })
        }
    })
}
