//! The tree that pillars and grains are read into.

use compact_str::{CompactString, ToCompactString};
use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use crate::scalar;

/// A mapping that keeps its keys in the order written.
pub type Map = IndexMap<CompactString, Value>;

/// A YAML value whose scalars keep their spelling, so that `1.10` is still `1.10` where text is wanted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Value {
    /// `null`, `~` or nothing at all.
    #[default]
    Null,
    /// An unquoted scalar that Salt reads as a boolean or a number, as it was spelled.
    Literal(CompactString),
    /// A string.
    Text(CompactString),
    /// A sequence.
    List(Vec<Value>),
    /// A mapping.
    Map(Box<Map>),
}

/// A [`Value`] as Salt's YAML loader types it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Typed<'a> {
    /// Nothing.
    Null,
    /// `true`, `yes`, `on` and their opposites, but not `y` or `n`.
    Bool(bool),
    /// An integer. As in Salt, `0755` is 755 and `12:30` is 750.
    Int(i64),
    /// A number with a decimal point, `.inf` or `.nan`.
    Float(f64),
    /// A string, a date, or an integer beyond 64 bits, which would lose digits as a number.
    Text(&'a str),
    /// A sequence.
    List(&'a [Value]),
    /// A mapping.
    Map(&'a Map),
}

impl Value {
    /// The value under `key`, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.as_map()?.get(key)
    }

    /// The value at a path such as `a:b:c`. A number in the path indexes a list.
    pub fn at(&self, path: &str) -> Option<&Value> {
        path.split(':').try_fold(self, Value::child)
    }

    /// One step along a path.
    pub(crate) fn child(&self, step: &str) -> Option<&Value> {
        match self {
            Value::List(items) => items.get(step.parse::<usize>().ok()?),
            _ => self.get(step),
        }
    }

    /// The entries, if this is a map.
    pub fn as_map(&self) -> Option<&Map> {
        match self {
            Value::Map(map) => Some(map),
            _ => None,
        }
    }

    /// The items, if this is a list.
    pub fn as_list(&self) -> Option<&[Value]> {
        match self {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// Any scalar as it was spelled. Null is the empty string.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Value::Null => Some(""),
            Value::Literal(text) | Value::Text(text) => Some(text),
            Value::List(_) | Value::Map(_) => None,
        }
    }

    /// The boolean that Salt reads here. Quoted text is not one.
    pub fn as_bool(&self) -> Option<bool> {
        match self.typed() {
            Typed::Bool(flag) => Some(flag),
            _ => None,
        }
    }

    /// The integer that Salt reads here. Quoted text is not one.
    pub fn as_int(&self) -> Option<i64> {
        match self.typed() {
            Typed::Int(number) => Some(number),
            _ => None,
        }
    }

    /// What this is, to end a message such as "expected a map, found …" without showing the value.
    pub fn kind_name(&self) -> &'static str {
        match self.typed() {
            Typed::Null => "nothing",
            Typed::Bool(_) => "a boolean",
            Typed::Int(_) | Typed::Float(_) => "a number",
            Typed::Text(_) => "text",
            Typed::List(_) => "a list",
            Typed::Map(_) => "a map",
        }
    }

    /// This value as Salt sees it.
    pub fn typed(&self) -> Typed<'_> {
        match self {
            Value::Null => Typed::Null,
            Value::Literal(spelling) => scalar::literal(spelling).unwrap_or(Typed::Text(spelling)),
            Value::Text(text) => Typed::Text(text),
            Value::List(items) => Typed::List(items),
            Value::Map(map) => Typed::Map(map),
        }
    }

    /// Lays `other` over this value as reclass does: maps merge key by key, lists are appended,
    /// and anything else is replaced.
    pub fn merge(&mut self, other: Value) {
        match (self, other) {
            (Value::Map(base), Value::Map(over)) => {
                for (key, value) in *over {
                    base.entry(key).or_default().merge(value);
                }
            }
            (Value::List(base), Value::List(more)) => base.extend(more),
            (base, other) => *base = other,
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.typed() {
            Typed::Null => serializer.serialize_unit(),
            Typed::Bool(flag) => serializer.serialize_bool(flag),
            Typed::Int(number) => serializer.serialize_i64(number),
            Typed::Float(number) => serializer.serialize_f64(number),
            Typed::Text(text) => serializer.serialize_str(text),
            Typed::List(items) => serializer.collect_seq(items),
            Typed::Map(map) => serializer.collect_map(map.iter().map(|(key, value)| (key.as_str(), value))),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Value::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Value::Text(text.into())
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Value::Literal(flag.to_compact_string())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Value::Literal(number.to_compact_string())
    }
}

impl From<Map> for Value {
    fn from(map: Map) -> Self {
        Value::Map(Box::new(map))
    }
}

impl From<Vec<Value>> for Value {
    fn from(items: Vec<Value>) -> Self {
        Value::List(items)
    }
}
