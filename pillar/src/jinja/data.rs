//! Pillar data as templates see it.

use minijinja::Value;

use crate::Typed;

pub fn import(value: &crate::Value) -> Value {
    match value.typed() {
        Typed::Null => ().into(),
        Typed::Bool(flag) => flag.into(),
        Typed::Int(number) => number.into(),
        Typed::Float(number) => number.into(),
        Typed::Text(text) => text.into(),
        Typed::List(items) => items.iter().map(import).collect::<Vec<_>>().into(),
        Typed::Map(map) => Value::from_pairs(map.iter().map(|(key, value)| (key.as_str(), import(value)))),
    }
}
