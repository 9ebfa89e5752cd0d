//! What an unquoted scalar means to Salt: PyYAML's YAML 1.1, except that `0755` is decimal.

use crate::{Typed, Value};

/// The value of an unquoted scalar.
pub fn plain(spelling: &str) -> Value {
    match spelling {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        _ if literal(spelling).is_some() => Value::Literal(spelling.into()),
        _ => Value::Text(spelling.into()),
    }
}

/// The boolean or number that `spelling` stands for, if any.
pub fn literal(spelling: &str) -> Option<Typed<'_>> {
    Some(match spelling {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Typed::Bool(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Typed::Bool(false),
        ".nan" | ".NaN" | ".NAN" => Typed::Float(f64::NAN),
        _ if spelling.contains('.') => Typed::Float(float(spelling)?),
        _ => i64::try_from(integer(spelling)?).map_or(Typed::Text(spelling), Typed::Int),
    })
}

/// Saturates, far beyond the range of an `i64`.
fn integer(spelling: &str) -> Option<i128> {
    let (sign, body) = split_sign(spelling);
    let magnitude = match body.as_bytes() {
        [b'0', b'b', ..] => digits(&body[2..], 2)?,
        [b'0', b'x', ..] => digits(&body[2..], 16)?,
        [b'0', ..] => {
            // Salt strips leading zeros from what YAML calls octal, but misses them after a sign.
            let octal = digits(body, 8)?;
            if sign.is_some() { octal } else { digits(body, 10)? }
        }
        _ => base_sixty(body)?,
    };
    Some(if sign == Some('-') { -magnitude } else { magnitude })
}

fn float(spelling: &str) -> Option<f64> {
    let (sign, body) = split_sign(spelling);
    let (whole, rest) = body.split_once('.')?;
    let magnitude = if whole.is_empty() && matches!(rest, "inf" | "Inf" | "INF") {
        f64::INFINITY
    } else if whole.contains(':') {
        let fraction = is_decimal(rest).then(|| format!("0.{}", rest.replace('_', "")))?;
        base_sixty(whole)? as f64 + fraction.parse::<f64>().ok()?
    } else {
        let (fraction, exponent) = rest.split_once(['e', 'E']).unwrap_or((rest, "+0"));
        let opening = if whole.is_empty() && sign.is_none() { fraction } else { whole };
        let well_formed = starts_with_digit(opening)
            && is_decimal(whole)
            && is_decimal(fraction)
            && exponent.starts_with(['+', '-'])
            && !exponent.contains('_');
        well_formed.then(|| body.replace('_', ""))?.parse().ok()?
    };
    Some(if sign == Some('-') { -magnitude } else { magnitude })
}

/// A decimal number followed by any number of `:59` places.
fn base_sixty(text: &str) -> Option<i128> {
    let mut places = text.split(':');
    let first = digits(places.next().filter(|first| starts_with_digit(first))?, 10)?;
    places.try_fold(first, |total, place| {
        let (&[b'0'..=b'9'] | &[b'0'..=b'5', b'0'..=b'9']) = place.as_bytes() else {
            return None;
        };
        Some(total.saturating_mul(60).saturating_add(digits(place, 10)?))
    })
}

/// One or more digits, with `_` anywhere among them.
fn digits(text: &str, radix: u32) -> Option<i128> {
    let mut digits = text.chars().filter(|&c| c != '_').peekable();
    digits.peek()?;
    digits.try_fold(0_i128, |total, digit| {
        Some(total.saturating_mul(radix.into()).saturating_add(digit.to_digit(radix)?.into()))
    })
}

fn split_sign(text: &str) -> (Option<char>, &str) {
    match text.strip_prefix(['+', '-']) {
        Some(body) => (text.chars().next(), body),
        None => (None, text),
    }
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

fn is_decimal(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_')
}
