//! Why a template did not render.

use std::fmt;
use std::iter::successors;

use minijinja::{Error, ErrorKind};

use super::limits;

/// How those of minijinja's messages begin that go on to quote a value.
const QUOTING_MESSAGES: [&str; 4] =
    ["unable to calculate", "invalid format spec", "invalid conversion type", "expected closing"];

/// A fault in a template, or in reading it. It names keys and files, never a pillar's values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplateError {
    template: String,
    line: Option<usize>,
    message: String,
}

impl TemplateError {
    pub(super) fn new(template: &str, message: impl Into<String>) -> Self {
        TemplateError { template: template.into(), line: None, message: message.into() }
    }

    /// Points at the innermost template, where the fault is.
    pub(super) fn rendering(template: &str, error: &Error) -> Self {
        let chain = successors(Some(error), |&error| std::error::Error::source(error)?.downcast_ref());
        let cause = chain.clone().last().unwrap_or(error);
        let place = chain.filter(|error| error.line().is_some()).last().unwrap_or(error);
        TemplateError { template: place.name().unwrap_or(template).into(), line: place.line(), message: explain(cause) }
    }
}

impl fmt::Display for TemplateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.template.escape_debug())?;
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for TemplateError {}

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

fn explain(error: &Error) -> String {
    let detail = error.detail().unwrap_or_default();
    if let Some(opening) = QUOTING_MESSAGES.iter().find(|opening| detail.starts_with(**opening)) {
        return format!("{opening}; check the values that this line uses");
    }
    let message = match error.kind() {
        ErrorKind::OutOfFuel => limits::TOO_MUCH_WORK.into(),
        ErrorKind::UndefinedError if !detail.is_empty() => format!("{detail}; set it, or give it a `|default(…)`"),
        ErrorKind::TemplateNotFound => format!("{detail}; check the path, or add its --file-root"),
        kind if detail.is_empty() => kind.to_string(),
        ErrorKind::InvalidOperation => detail.into(),
        kind => format!("{kind}: {detail}"),
    };
    message.replace(char::is_control, " ")
}
