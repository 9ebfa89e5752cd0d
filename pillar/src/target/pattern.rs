//! Globs and regular expressions, at a bounded cost.

use std::time::{Duration, Instant};

use fancy_regex::{Error, RegexBuilder, RegexInput};

use super::Verdict;
use super::error::{Excess, Flaw};
use crate::Glob;

/// Nothing can interrupt a single match, so these three keep each one short.
const MAX_BACKTRACKS: usize = 100_000;
const MAX_INSTRUCTIONS: usize = 10_000;
pub(super) const MAX_BACKTRACKED_BYTES: usize = 4 << 10;

/// When matching has to stop.
#[derive(Clone, Copy, Debug)]
pub struct Deadline(pub(crate) Instant);

impl Deadline {
    /// Leaves each of 5,000 nodes 400 µs, where an ordinary target needs a few.
    pub(super) const LIMIT: Duration = Duration::from_secs(2);

    /// The deadline of a query that starts now.
    pub fn start() -> Self {
        Self(Instant::now() + Self::LIMIT)
    }

    pub(super) fn check(self) -> Result<(), Excess> {
        if Instant::now() < self.0 { Ok(()) } else { Err(Excess::Time) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Syntax {
    Glob,
    Regex,
}

/// A pattern for grains, which ignores letter case.
#[derive(Clone, Debug)]
pub(super) enum Pattern {
    Glob(Glob),
    Regex(Regex),
}

impl Pattern {
    pub fn new(pattern: &str, syntax: Syntax) -> Result<Self, Flaw> {
        match syntax {
            Syntax::Glob => glob(&pattern.to_lowercase()).map(Self::Glob),
            // Salt lowers this pattern too, which turns `\D` into its opposite.
            Syntax::Regex => Regex::new(pattern, true).map(Self::Regex),
        }
    }

    pub fn matches(&self, text: &str, deadline: Deadline) -> Verdict {
        match self {
            Self::Glob(glob) => deadline.check().map(|()| glob.matches(&text.to_lowercase())),
            Self::Regex(regex) => regex.matches(text, deadline),
        }
    }
}

pub(super) fn glob(pattern: &str) -> Result<Glob, Flaw> {
    Glob::new(pattern).map_err(|error| Flaw::new(Glob::MAX_BYTES, error.to_string()))
}

/// Python's `re.match`: it has to match the start of a text, not all of it.
#[derive(Clone, Debug)]
pub(super) struct Regex {
    compiled: Box<fancy_regex::Regex>,
    /// It has syntax that no automaton can run, so its time can grow faster than the text.
    backtracks: bool,
}

impl Regex {
    pub fn new(pattern: &str, ignore_case: bool) -> Result<Self, Flaw> {
        if pattern.len() > Glob::MAX_BYTES {
            let reason = format!("a regular expression may have at most {} bytes", Glob::MAX_BYTES);
            return Err(Flaw::new(Glob::MAX_BYTES, reason));
        }
        let mut builder = RegexBuilder::new(pattern);
        builder.case_insensitive(ignore_case).backtrack_limit(MAX_BACKTRACKS).max_prog_size(MAX_INSTRUCTIONS);
        let compiled = builder.build().map_err(|error| match error {
            Error::ParseError(offset, cause) => Flaw::new(offset, format!("invalid regular expression: {cause}")),
            other => Flaw::new(0, format!("unusable regular expression: {other}")),
        })?;
        let backtracks = regex_syntax::ast::parse::Parser::new().parse(pattern).is_err();
        Ok(Self { compiled: Box::new(compiled), backtracks })
    }

    pub fn matches(&self, text: &str, deadline: Deadline) -> Verdict {
        deadline.check()?;
        if self.backtracks && text.len() > MAX_BACKTRACKED_BYTES {
            return Err(Excess::LongText);
        }
        // Python's `$` also matches before a final line break, which a YAML block has.
        super::any([text].into_iter().chain(text.strip_suffix('\n')), |text| {
            // `is_match_input` would ignore the anchor.
            let found = self.compiled.find_input(RegexInput::new(text).anchored(true));
            found.map(|found| found.is_some()).map_err(|_| Excess::Backtracking)
        })
    }
}
