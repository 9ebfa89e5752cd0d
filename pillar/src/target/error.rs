//! What can be wrong with a target.

use super::{Deadline, MAX_BYTES, TargetType, pattern::MAX_BACKTRACKED_BYTES};
use crate::NodeName;

/// How much of a target is shown on each side of a flaw, so that it fits a terminal's line.
const EXCERPT_CHARS: usize = 38;

/// Why a target is not valid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    /// Nothing was given.
    #[error("the target is empty; use '*' for every node")]
    Empty,
    /// Too much was given.
    #[error("a target may have at most {} MiB; use a glob or a grain instead of a list", MAX_BYTES >> 20)]
    TooLong,
    /// Not the name of a [`TargetType`].
    #[error("the target type must be one of {}", TargetType::ALL.map(TargetType::name).join(", "))]
    UnknownType,
    /// It breaks the syntax of its type.
    #[error("bad target at character {column}: {reason}\n  {before}{after}\n  {:indent$}^", "", indent = before.chars().count())]
    Malformed {
        /// Where, counted from 1.
        column: usize,
        /// What is wrong there.
        reason: String,
        /// The text that leads up to the place.
        before: String,
        /// The text from the place on.
        after: String,
    },
}

/// A valid target cost too much, so it is unknown which nodes it selects.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the target was cut off at node {node}: {excess}")]
pub struct CutOff {
    pub(super) node: NodeName,
    pub(super) excess: Excess,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Excess {
    #[error("it took more than {} s; simplify its patterns", Deadline::LIMIT.as_secs())]
    Time,
    #[error("its regular expression backtracks too much; avoid repetition inside repetition")]
    Backtracking,
    #[error("look-around and back-references work only on values of up to {} KiB", MAX_BACKTRACKED_BYTES >> 10)]
    LongText,
}

/// A fault at a byte offset of some part of a target.
pub(super) struct Flaw {
    offset: usize,
    reason: String,
}

impl Flaw {
    pub fn new(offset: usize, reason: impl Into<String>) -> Self {
        Self { offset, reason: reason.into() }
    }

    /// The same flaw, in the text where its part starts at `start`.
    pub fn shifted(self, start: usize) -> Self {
        Self { offset: start + self.offset, ..self }
    }

    pub fn within(self, target: &str) -> TargetError {
        let (before, after) = target.split_at(target.floor_char_boundary(self.offset));
        let column = before.chars().count() + 1;
        let excerpt = |text: &str, skip| {
            text.chars().skip(skip).take(EXCERPT_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
        };
        let (before, after) = (excerpt(before, column.saturating_sub(EXCERPT_CHARS + 1)), excerpt(after, 0));
        TargetError::Malformed { column, reason: self.reason, before, after }
    }
}
