//! Salt's Jinja, confined to the file roots.
//!
//! minijinja does the rendering. `dialect` rewrites what only Salt's syntax has, `data` and `methods`
//! are Python's mutable lists and dicts, `salt` and `filters` are what templates may call, `dump`
//! writes values as Python's libraries do, and `limits` ends a template that runs away.

mod arguments;
mod data;
mod dialect;
mod dump;
mod engine;
mod error;
mod filters;
mod limits;
mod methods;
mod roots;
mod salt;

use std::path::PathBuf;
use std::sync::Arc;

pub use error::TemplateError;
use roots::Roots;

use crate::{Map, Value, yaml};

/// Answers `salt['mine.get'](target, function, tgt_type)` with `{node: value}`, or says why not.
pub type Mine = dyn Fn(&str, &str, &str) -> Result<Value, String> + Send + Sync;

/// What a template can see.
#[derive(Clone, Default)]
pub struct Scope {
    /// `pillar`, and what `pillar.get` reads.
    pub pillar: Value,
    /// `grains`, and what `grains.get` and `grains.filter_by` read.
    pub grains: Value,
    /// Further variables, such as a state's `defaults` and `context`.
    pub variables: Map,
    /// Without it, `mine.get` is an error.
    pub mine: Option<Arc<Mine>>,
}

/// The templates in some file roots. Each render reads them afresh.
#[derive(Clone, Debug)]
pub struct Templates {
    roots: Arc<Roots>,
}

impl Templates {
    /// The first root that has a file provides it.
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Templates { roots: Arc::new(Roots::new(roots)) }
    }

    /// The file at `salt://a/b` or `a/b`, verbatim.
    pub fn read(&self, path: &str) -> Result<String, TemplateError> {
        let text = self.roots.read(path).map_err(|message| TemplateError::new(path, message))?;
        text.ok_or_else(|| TemplateError::new(path, "not found in any --file-root; check the path, or add its root"))
    }

    /// Renders the file at `path`.
    pub fn render(&self, path: &str, scope: &Scope) -> Result<String, TemplateError> {
        self.render_text(path, &self.read(path)?, scope)
    }

    /// Renders `text`, which errors call `name`.
    pub fn render_text(&self, name: &str, text: &str, scope: &Scope) -> Result<String, TemplateError> {
        limits::run(name, || engine::render(self.roots.clone(), roots::relative(name), text, scope))
    }

    /// The name and content of each file that `SERVICE/meta/config.yml` lists.
    pub fn config_files(&self, service: &str, scope: &Scope) -> Result<Vec<(String, String)>, TemplateError> {
        let index = format!("{service}/meta/config.yml");
        let invalid = |message: String| TemplateError::new(&index, message);
        let listing = yaml::parse(&self.render(&index, scope)?);
        let listing = listing.map_err(|error| invalid(format!("once rendered, {error}")))?;
        let files = match listing.get("config") {
            Some(Value::Map(files)) => files,
            Some(Value::Null) => return Ok(Vec::new()),
            _ => {
                return Err(invalid("expected `config:` with a map from file names to `source` and `template`".into()));
            }
        };
        let file = |name: &str, entry: &Value| {
            let source = entry.get("source").and_then(Value::as_text);
            let source = source.ok_or_else(|| invalid(format!("config:{name:?} needs a `source: salt://…`")))?;
            match entry.get("template").map_or(Some(""), Value::as_text) {
                Some("jinja") => self.render(source, scope),
                Some("") => self.read(source),
                _ => Err(invalid(format!("config:{name:?}: set `template` to jinja, or leave it out"))),
            }
        };
        files.iter().map(|(name, entry)| Ok((name.to_string(), file(name, entry)?))).collect()
    }
}
