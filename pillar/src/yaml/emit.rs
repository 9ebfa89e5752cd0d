//! Writes block YAML. A serde serializer cannot, as it would respell `1.10` and `0755`.

use crate::{Value, scalar};

/// Readers look at most 1,024 characters ahead for a key's colon; a longer key needs a `?`.
const MAX_SIMPLE_KEY_BYTES: usize = 1000;

/// Words that some YAML reader takes for a boolean, a null or a number, in some letter case.
const RESERVED_WORDS: [&str; 12] =
    ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "inf", "infinity", "nan"];

/// Writes `value` with its keys in order, so that [`parse`](super::parse) gives it back exactly
/// and Salt reads the same types.
pub fn to_string(value: &Value) -> String {
    let mut out = String::new();
    write_value(&mut out, value, 0, usize::MAX);
    out
}

/// Like [`to_string`], but gives up past `limit` bytes: indentation can make the text 60 times its source.
pub fn to_string_within(value: &Value, limit: usize) -> Option<String> {
    let mut out = String::new();
    write_value(&mut out, value, 0, limit);
    (out.len() <= limit).then_some(out)
}

/// Writes whole lines, of which the first is already indented, and stops once `out` is past `limit`.
fn write_value(out: &mut String, value: &Value, indent: usize, limit: usize) {
    match value {
        Value::Map(map) if !map.is_empty() => {
            for (key, value) in map.iter() {
                start_line(out, indent);
                write_entry(out, key, value, indent, limit);
                if out.len() > limit {
                    break;
                }
            }
            return;
        }
        Value::List(items) if !items.is_empty() => {
            for item in items {
                start_line(out, indent);
                out.push_str("- ");
                write_value(out, item, indent + 2, limit);
                if out.len() > limit {
                    break;
                }
            }
            return;
        }
        Value::Map(_) => out.push_str("{}"),
        Value::List(_) => out.push_str("[]"),
        Value::Null => out.push_str("null"),
        Value::Literal(spelling) if scalar::literal(spelling).is_some() => out.push_str(spelling),
        Value::Literal(text) | Value::Text(text) => write_text(out, text),
    }
    out.push('\n');
}

fn write_entry(out: &mut String, key: &str, value: &Value, indent: usize, limit: usize) {
    let start = out.len();
    write_text(out, key);
    if out.len() - start > MAX_SIMPLE_KEY_BYTES {
        out.insert_str(start, "? ");
        out.push('\n');
        start_line(out, indent);
    }
    let (separator, indent) = match value {
        Value::Map(map) if !map.is_empty() => (":\n", indent + 2),
        Value::List(items) if !items.is_empty() => (":\n", indent),
        _ => (": ", indent),
    };
    out.push_str(separator);
    write_value(out, value, indent, limit);
}

/// Indents, unless a list's dash has begun the line.
fn start_line(out: &mut String, indent: usize) {
    if out.ends_with('\n') {
        out.extend(std::iter::repeat_n(' ', indent));
    }
}

fn write_text(out: &mut String, text: &str) {
    if is_safe_unquoted(text) {
        return out.push_str(text);
    }
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            _ if is_unprintable(c) => out.push_str(&format!("\\u{:04X}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out.push('"');
}

/// Errs towards quoting: no number, date or indicator starts with a letter, `/` or `_`.
fn is_safe_unquoted(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/' || c == '_')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" -_./:@=+,".contains(&byte))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !RESERVED_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// What YAML 1.1 forbids or takes for a line break, and what reorders text on a terminal.
fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}
