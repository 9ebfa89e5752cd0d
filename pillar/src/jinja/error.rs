//! Why a template did not render.

use std::fmt;

use minijinja::{Error, ErrorKind};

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

    pub(super) fn rendering(template: &str, error: &Error) -> Self {
        let message = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
        TemplateError { template: error.name().unwrap_or(template).into(), line: error.line(), message }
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
