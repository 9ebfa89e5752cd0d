//! Splits text at its references, with reclass's escapes.

use super::ReferenceFault;
use crate::yaml::MAX_DEPTH;

/// A piece of text.
pub enum Part<'a> {
    Text(&'a str),
    /// `${...}`, whose path may itself hold references.
    Reference(Vec<Part<'a>>),
}

pub fn parse(mut text: &str) -> Result<Vec<Part<'_>>, ReferenceFault> {
    parts(&mut text, 0)
}

/// Consumes `rest` up to its end, or inside `depth` references up to the closing brace.
fn parts<'a>(rest: &mut &'a str, depth: usize) -> Result<Vec<Part<'a>>, ReferenceFault> {
    if depth > MAX_DEPTH {
        return Err(ReferenceFault::TooDeep);
    }
    let inside = depth > 0;
    let mut found = Vec::new();
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix("${") {
            *rest = after;
            found.push(Part::Reference(parts(rest, depth + 1)?));
        } else if !inside && rest.starts_with("$[") {
            return Err(ReferenceFault::Query);
        } else if inside && let Some(after) = rest.strip_prefix('}') {
            *rest = after;
            return Ok(found);
        } else {
            let (text, after) = escape(rest, inside).unwrap_or_else(|| ordinary(rest));
            found.push(Part::Text(text));
            *rest = after;
        }
    }
    if inside { Err(ReferenceFault::Unclosed) } else { Ok(found) }
}

/// What the escape at the start of `text` stands for, and the text after it. A backslash is
/// special only before a mark, where one makes the mark literal and two stand for one.
fn escape(text: &str, inside: bool) -> Option<(&str, &str)> {
    let escaped = text.strip_prefix('\\')?;
    // `$[` opens reclass's inventory queries, so pillars escape it too.
    let marks = ["${", if inside { "}" } else { "$[" }];
    marks.into_iter().find_map(|mark| match escaped.strip_prefix('\\') {
        Some(after) => after.starts_with(mark).then_some(("\\", after)),
        None => escaped.strip_prefix(mark).map(|after| (mark, after)),
    })
}

/// Splits after the first character, before the next one that could be special.
fn ordinary(text: &str) -> (&str, &str) {
    let special = text.bytes().skip(1).position(|byte| matches!(byte, b'\\' | b'$' | b'}'));
    text.split_at(special.map_or(text.len(), |index| index + 1))
}
