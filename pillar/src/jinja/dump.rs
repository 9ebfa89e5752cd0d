//! Writes values as Python, its `json` module and PyYAML do, for the same bytes as Salt's.

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::arguments::defined;
use super::error::invalid;
use super::{data, limits};
use crate::scalar;

/// Python's `str`.
pub fn text(value: &Value) -> String {
    as_float(value).map_or_else(|| value.to_string(), float)
}

/// Python's `repr`.
pub fn repr(value: &Value) -> String {
    if value.kind() == ValueKind::String || value.is_undefined() { format!("{value:?}") } else { text(value) }
}

fn as_float(value: &Value) -> Option<f64> {
    (value.kind() == ValueKind::Number && !value.is_integer()).then(|| f64::try_from(value.clone()).ok())?
}

/// Rust turns to exponents where Python does, but gives them no sign or padding.
fn float(number: f64) -> String {
    let shortest = format!("{number:?}").to_lowercase();
    match shortest.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => shortest,
    }
}

/// A collection's items, each with its key if it has one.
type Entries = Vec<(Option<Value>, Value)>;

/// A collection's brackets and entries; nothing for a scalar.
fn entries(value: &Value, sort_keys: bool) -> Result<Option<([char; 2], Entries)>, Error> {
    Ok(match defined(value)?.kind() {
        ValueKind::Map => {
            let mut pairs = data::pairs(value)?;
            if sort_keys {
                pairs.sort_by(|a, b| a.0.cmp(&b.0));
            }
            Some((['{', '}'], pairs.into_iter().map(|(key, value)| (Some(key), value)).collect()))
        }
        ValueKind::Seq | ValueKind::Iterable => {
            Some((['[', ']'], data::items(value)?.into_iter().map(|item| (None, item)).collect()))
        }
        _ => None,
    })
}

/// Stops text that is copied from level to level from growing without end.
pub fn counted(text: String) -> Result<String, Error> {
    limits::visit(text.len() / 16).map(|()| text)
}

/// What JSON and YAML call a scalar other than a string.
fn word(value: &Value) -> String {
    if value.is_none() { "null".into() } else { text(value).to_lowercase() }
}

pub fn json(value: &Value, sort_keys: bool, indent: Option<usize>) -> Result<String, Error> {
    if indent.is_some_and(|indent| indent > 64) {
        return Err(invalid("indent is past the limit of 64"));
    }
    let Some(([open, close], entries)) = entries(value, sort_keys)? else {
        return Ok(value.as_str().map_or_else(|| word(value), json_string));
    };
    let entry = |(key, value): &(Option<Value>, Value)| {
        let key = key.as_ref().map(|key| json_string(&key.as_str().map_or_else(|| word(key), Into::into)) + ": ");
        Ok(key.unwrap_or_default() + &json(value, sort_keys, indent)?)
    };
    let parts = entries.iter().map(entry).collect::<Result<Vec<_>, Error>>()?;
    counted(match indent.filter(|_| !parts.is_empty()) {
        Some(indent) => {
            let body = format!("\n{}", parts.join(",\n")).replace('\n', &format!("\n{:indent$}", ""));
            format!("{open}{body}\n{close}")
        }
        None => format!("{open}{}{close}", parts.join(", ")),
    })
}

fn json_string(text: &str) -> String {
    quoted(text, |c| match c {
        '\u{8}' => Some("\\b".into()),
        '\u{c}' => Some("\\f".into()),
        _ => (c < ' ').then(|| format!("\\u{:04x}", u32::from(c))),
    })
}

/// In double quotes, with the escapes that JSON and YAML share and those of `escape`.
fn quoted(text: &str, escape: impl Fn(char) -> Option<String>) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match escape(c) {
            _ if matches!(c, '"' | '\\' | '\n' | '\r' | '\t') => out.extend(c.escape_default()),
            Some(escaped) => out.push_str(&escaped),
            None => out.push(c),
        }
    }
    out + "\""
}

pub fn double_quoted(text: &str) -> String {
    const NAMED: [(char, char); 10] = [
        ('\0', '0'),
        ('\u{7}', 'a'),
        ('\u{8}', 'b'),
        ('\u{b}', 'v'),
        ('\u{c}', 'f'),
        ('\u{1b}', 'e'),
        ('\u{85}', 'N'),
        ('\u{a0}', '_'),
        ('\u{2028}', 'L'),
        ('\u{2029}', 'P'),
    ];
    quoted(text, |c| match (NAMED.iter().find(|(named, _)| *named == c), u32::from(c)) {
        (Some((_, letter)), _) => Some(format!("\\{letter}")),
        (_, 0x20..=0x7e) => None,
        (_, code @ ..=0xff) => Some(format!("\\x{code:02X}")),
        (_, code @ ..=0xffff) => Some(format!("\\u{code:04X}")),
        (_, code) => Some(format!("\\U{code:08X}")),
    })
}

/// A run of line feeds gains one, since YAML folds the first away.
pub fn single_quoted(text: &str) -> String {
    let (mut out, mut previous) = (String::from('\''), ' ');
    for c in text.chars() {
        if c == '\'' || (c == '\n' && previous != '\n') {
            out.push(c);
        }
        out.push(c);
        previous = c;
    }
    out + "'"
}

/// On one line, where PyYAML folds at 80 columns, so that it fits wherever a template puts it.
pub fn yaml_flow(value: &Value) -> Result<String, Error> {
    flow(value, false)
}

fn flow(value: &Value, is_nested: bool) -> Result<String, Error> {
    let Some(([open, close], entries)) = entries(value, true)? else { return Ok(yaml_scalar(value, is_nested)) };
    let entry = |(key, value): &(Option<Value>, Value)| {
        Ok(key.as_ref().map(|key| yaml_scalar(key, true) + ": ").unwrap_or_default() + &flow(value, true)?)
    };
    counted(format!("{open}{}{close}", entries.iter().map(entry).collect::<Result<Vec<_>, Error>>()?.join(", ")))
}

pub fn yaml_block(value: &Value) -> Result<String, Error> {
    let Some((_, entries)) = entries(value, true)?.filter(|_| value.is_true()) else { return yaml_flow(value) };
    let entry = |(key, value): &(Option<Value>, Value)| {
        let block = yaml_block(value)?;
        let Some(key) = key else { return Ok(format!("- {}", block.replace('\n', "\n  "))) };
        let key = yaml_scalar(key, false);
        Ok(match value.kind() {
            ValueKind::Map if value.is_true() => format!("{key}:\n  {}", block.replace('\n', "\n  ")),
            ValueKind::Seq | ValueKind::Iterable if value.is_true() => format!("{key}:\n{block}"),
            _ => format!("{key}: {block}"),
        })
    };
    counted(entries.iter().map(entry).collect::<Result<Vec<_>, Error>>()?.join("\n"))
}

fn yaml_scalar(value: &Value, in_flow: bool) -> String {
    let Some(text) = value.as_str() else {
        return match word(value) {
            word if word.ends_with("inf") || word == "nan" => word.replace("inf", ".inf").replace("nan", ".nan"),
            word if as_float(value).is_some() && !word.contains('.') => word.replace('e', ".0e"),
            word => word,
        };
    };
    if text.contains(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}')) {
        double_quoted(text)
    } else if is_plain(text, in_flow) {
        text.into()
    } else {
        single_quoted(text)
    }
}

/// Whether `text`, unquoted, reads back as the same string.
fn is_plain(text: &str, in_flow: bool) -> bool {
    let padded = format!("{text} ");
    let is_date =
        matches!(padded.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, b'0'..=b'9', b' ' | b'T', ..]);
    let is_typed = !matches!(scalar::plain(text), crate::Value::Text(_)) || is_date || text == "<<" || text == "=";
    let opens_syntax = text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["- ", "? ", "---", "..."].iter().any(|opening| padded.starts_with(opening));
    let holds_syntax =
        padded.contains(": ") || text.contains(" #") || (in_flow && text.contains(|c| ",?[]{}:".contains(c)));
    !(is_typed || opens_syntax || holds_syntax || text.ends_with(' '))
}
