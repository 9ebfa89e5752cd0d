//! `path:pattern` on a node's grains, with the answers of Salt's `subdict_match`.
//!
//! A key or a pattern may itself hold the delimiter, so every place to split at is tried. A pattern
//! is therefore always a tail of the expression, and is named here by the offset where it starts.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::error::Flaw;
use super::pattern::{Deadline, Pattern, Syntax};
use super::{Verdict, any, python};
use crate::{Glob, Value, mine::traverse, yaml};

const WILDCARD_KEY: &str = "*:";

#[derive(Clone, Debug)]
pub(super) struct GrainTest {
    expression: String,
    delimiter: char,
    syntax: Syntax,
    /// Each is compiled when a node first needs it. One cut from the middle of `(?:a)` is invalid and matches nothing.
    tails: BTreeMap<usize, OnceLock<Option<Pattern>>>,
}

impl GrainTest {
    pub fn new(expression: &str, delimiter: char, syntax: Syntax) -> Result<Self, Flaw> {
        if expression.len() > Glob::MAX_BYTES {
            return Err(Flaw::new(Glob::MAX_BYTES, format!("a grain test may have at most {} bytes", Glob::MAX_BYTES)));
        }
        let starts = || expression.match_indices([delimiter, ':']).map(|(offset, found)| offset + found.len());
        if let Some(offset) = starts().nth(yaml::MAX_DEPTH) {
            return Err(Flaw::new(offset, format!("a grain test may have at most {} delimiters", yaml::MAX_DEPTH)));
        }
        let Some(start) = pattern_start(expression, delimiter) else {
            let reason = format!("expected `{delimiter}` and a pattern after the grain, as in os{delimiter}Debian");
            return Err(Flaw::new(expression.len(), reason));
        };
        let pattern = Pattern::new(&expression[start..], syntax).map_err(|flaw| flaw.shifted(start))?;
        let mut tails: BTreeMap<_, _> = starts().chain([0]).map(|start| (start, OnceLock::new())).collect();
        tails.insert(start, Some(pattern).into());
        Ok(Self { expression: expression.into(), delimiter, syntax, tails })
    }

    pub fn holds(&self, grains: &Value, deadline: Deadline) -> Verdict {
        Search { test: self, deadline }.along_paths(grains, 0, self.delimiter)
    }
}

/// Where the author meant the pattern to begin: at the first step that cannot be a key, or else at the last.
fn pattern_start(expression: &str, delimiter: char) -> Option<usize> {
    let mut starts = expression.match_indices(delimiter).map(|(offset, found)| offset + found.len());
    starts.find(|&start| {
        expression[start..].split_once(delimiter).is_none_or(|(step, _)| step != "*" && step.contains(['(', '[', '\\']))
    })
}

struct Search<'a> {
    test: &'a GrainTest,
    deadline: Deadline,
}

impl Search<'_> {
    /// Splits the tail into a path and a pattern, the longest path first.
    fn along_paths(&self, map: &Value, start: usize, delimiter: char) -> Verdict {
        let tail = &self.test.expression[start..];
        any(tail.rmatch_indices(delimiter), |(end, found)| {
            let (value, start) = match &tail[..end] {
                "*" => (Some(map), start),
                path => (traverse(map, path.split(delimiter)), start + end + found.len()),
            };
            match value {
                None => Ok(false),
                Some(inner @ Value::Map(entries)) => Ok(!entries.is_empty() && self.in_map(inner, start)?),
                Some(Value::List(items)) => any(items, |item| Ok(self.in_map(item, start)? || self.is(item, start)?)),
                Some(scalar) => self.is(scalar, start),
            }
        })
    }

    /// A map matches by one of its keys, by a path into it, or after `*:` by any of its values.
    fn in_map(&self, map: &Value, start: usize) -> Verdict {
        let Value::Map(entries) = map else { return Ok(false) };
        self.deadline.check()?;
        let any_key = self.test.expression[start..].starts_with(WILDCARD_KEY);
        let start = if any_key { start + WILDCARD_KEY.len() } else { start };
        let tail = &self.test.expression[start..];
        let in_value = |value: &Value| match value {
            Value::Map(_) => self.in_map(value, start),
            Value::List(items) => any(items, |item| self.is(item, start)),
            scalar => self.is(scalar, start),
        };
        Ok(tail == "*"
            || entries.contains_key(tail)
            || any(entries.keys(), |key| self.is_text(key, start))?
            // Salt forgets a custom delimiter from here on.
            || self.along_paths(map, start, ':')?
            || (any_key && any(entries.values(), in_value)?))
    }

    fn is(&self, value: &Value, start: usize) -> Verdict {
        self.is_text(&python::str(value), start)
    }

    fn is_text(&self, text: &str, start: usize) -> Verdict {
        let compile = || Pattern::new(&self.test.expression[start..], self.test.syntax).ok();
        let pattern = self.test.tails.get(&start).and_then(|tail| tail.get_or_init(compile).as_ref());
        pattern.map_or(Ok(false), |pattern| pattern.matches(text, self.deadline))
    }
}
