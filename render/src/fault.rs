//! What is wrong with a definition, and where.

use std::cell::{Cell, RefCell};
use std::fmt;

/// More than anyone fixes in one go, and few enough to send back to the node.
const MAX_FAULTS: usize = 100;

/// A reason to refuse a definition, or a warning about it. It never quotes a variable's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The key, such as `kubernetes:service:ports:0:name`. It is safe to print.
    pub path: String,
    /// What is wrong there, and what to do about it.
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.message)
    }
}

impl std::error::Error for Fault {}

/// A bounded list of faults.
#[derive(Default)]
pub(crate) struct Faults {
    listed: RefCell<Vec<Fault>>,
    left_out: Cell<usize>,
}

impl Faults {
    /// Past the limit a fault is only counted, without the cost of describing it.
    pub fn push(&self, describe: impl FnOnce() -> Fault) {
        let mut listed = self.listed.borrow_mut();
        if listed.len() < MAX_FAULTS {
            listed.push(describe());
        } else {
            self.left_out.update(|count| count + 1);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.listed.borrow().is_empty()
    }

    pub fn into_vec(self) -> Vec<Fault> {
        let mut listed = self.listed.into_inner();
        if let (count @ 1.., Some(last)) = (self.left_out.get(), listed.last_mut()) {
            last.message += &format!(" (and {count} more after this one)");
        }
        listed
    }
}

/// All that was found while reading one definition.
#[derive(Default)]
pub(crate) struct Report {
    pub faults: Faults,
    /// What the policy refuses of a definition that has no faults.
    pub denials: Faults,
    pub warnings: Faults,
}

/// Shows a user's text on one line, without terminal escapes, cut to the length of a long name.
pub(crate) struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.char_indices().nth(80) {
            Some((end, _)) => write!(f, "{}...", self.0[..end].escape_debug()),
            None => write!(f, "{}", self.0.escape_debug()),
        }
    }
}
