//! Values as Python prints them, which is the text that Salt's patterns see.

use std::borrow::Cow;

use crate::{Typed, Value};

pub fn str(value: &Value) -> Cow<'_, str> {
    match value.typed() {
        Typed::Null => "None".into(),
        Typed::Bool(flag) => if flag { "True" } else { "False" }.into(),
        Typed::Int(number) => number.to_string().into(),
        Typed::Float(number) => float(number).into(),
        Typed::Text(text) => text.into(),
        Typed::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(repr)).join(", ")).into(),
        Typed::Map(map) => {
            let entries = map.iter().map(|(key, value)| format!("{}: {}", quoted(key), repr(value)));
            format!("{{{}}}", Vec::from_iter(entries).join(", ")).into()
        }
    }
}

fn repr(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Text(text) => quoted(text).into(),
        other => str(other),
    }
}

fn quoted(text: &str) -> String {
    let text = text.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r").replace('\t', r"\t");
    if text.contains('\'') && !text.contains('"') {
        format!("\"{text}\"")
    } else {
        format!("'{}'", text.replace('\'', r"\'"))
    }
}

/// Rust changes to an exponent where Python does, but writes it without a plus or padding.
fn float(number: f64) -> String {
    let text = format!("{number:?}");
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text,
    }
}
