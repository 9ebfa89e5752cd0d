//! A pillar: loaded whole, resolved only as far as it is asked.

mod reference_error;
mod resolve;
mod template;

use std::path::{Path, PathBuf};

pub use reference_error::{ReferenceError, ReferenceFault};
use resolve::Resolver;

use crate::{Map, NodeName, Value, yaml};

/// A node's or the control plane's parameters. It is not `Debug`, since it holds secrets.
#[derive(Clone)]
pub struct Pillar {
    path: PathBuf,
    parameters: Value,
    syntax: Syntax,
}

#[derive(Clone)]
enum Syntax {
    /// Text is literal.
    Plain,
    /// Text holds references, which fall back on `defaults`.
    Reclass { defaults: Value },
}

/// Why a pillar, or a part of it, cannot be had. Trying again helps once the files change.
#[derive(Debug, thiserror::Error)]
pub enum PillarError {
    /// A file is unreadable or not valid YAML.
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    /// A file, or its `parameters`, is empty or not a map.
    #[error(
        "{}: expected a map under `kubernetes:` or `parameters:`, found {found}; was the file cut off?",
        file.display()
    )]
    NotAMap {
        /// The file.
        file: PathBuf,
        /// What it holds instead.
        found: &'static str,
    },
    /// A reference does not resolve.
    #[error("{}: {error}", file.display())]
    Reference {
        /// The pillar.
        file: PathBuf,
        /// The key, the chain of references and the fault.
        error: ReferenceError,
    },
}

impl Pillar {
    /// Loads a plain file (`kubernetes:` on top) or a reclass-shaped one (`parameters:` on top).
    ///
    /// In the latter, unless the pillar defines them, `${linux:system:name}` is the short name of
    /// `node` and `${grains:...}` are the `facts`.
    pub fn load(path: &Path, node: Option<&NodeName>, facts: &Value) -> Result<Pillar, PillarError> {
        let (parameters, syntax) = match yaml::read(path)? {
            Value::Map(mut top) if top.contains_key("parameters") && !top.contains_key("kubernetes") => {
                let parameters = top.swap_remove("parameters").unwrap_or_default();
                (parameters, Syntax::Reclass { defaults: defaults(node, facts) })
            }
            document => (document, Syntax::Plain),
        };
        if parameters.as_map().is_none() {
            return Err(PillarError::NotAMap { file: path.into(), found: parameters.kind_name() });
        }
        Ok(Pillar { path: path.into(), parameters, syntax })
    }

    /// The resolved value at a path such as `a:b:c`. A broken reference elsewhere does not matter.
    pub fn get(&self, path: &str) -> Result<Option<Value>, PillarError> {
        match &self.syntax {
            Syntax::Plain => Ok(self.parameters.at(path).cloned()),
            Syntax::Reclass { defaults } => {
                Resolver::new(&self.parameters, defaults).get(path).map_err(|e| self.error(e))
            }
        }
    }

    /// All parameters, resolved.
    pub fn resolve_all(&self) -> Result<Value, PillarError> {
        match &self.syntax {
            Syntax::Plain => Ok(self.parameters.clone()),
            Syntax::Reclass { defaults } => Resolver::new(&self.parameters, defaults).all().map_err(|e| self.error(e)),
        }
    }

    /// The files to watch for changes.
    pub fn sources(&self) -> &[PathBuf] {
        std::slice::from_ref(&self.path)
    }

    fn error(&self, error: ReferenceError) -> PillarError {
        PillarError::Reference { file: self.path.clone(), error }
    }
}

fn defaults(node: Option<&NodeName>, facts: &Value) -> Value {
    let under = |key: &str, value| Value::from(Map::from([(key.into(), value)]));
    let mut defaults = under("grains", facts.clone());
    if let Some(node) = node {
        defaults.merge(under("linux", under("system", under("name", node.short().into()))));
    }
    defaults
}
