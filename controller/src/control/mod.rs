//! The control pillar: what the operator, rather than a node, declares.
//!
//! `pillar` reads it, a [`Renderer`] turns it into objects with the help of `templates` and the
//! fleet, and `follow` does that again whenever one of them changes.

mod follow;
mod pillar;
mod templates;

use std::{cell::RefCell, path::PathBuf, sync::Arc};

pub use follow::Source;
use granary_pillar::{Target, Value, jinja::Templates};
use granary_render::{ConfigFiles, Context, Formulas, Rendering, Site, Storage};
pub use pillar::{extract, facts_of, load};
use templates::Memory;

/// A node, as the control pillar sees it.
#[derive(Clone)]
pub struct Member {
    pub node: granary_render::Node,
    pub grains: Arc<dyn AsRef<Value> + Send + Sync>,
}

/// Finds the nodes that have published, by a target on names.
pub type Members<'a> = &'a dyn Fn(&Target) -> Vec<Member>;

/// The one way from a control pillar to objects, for `serve`, `render` and `diff`.
pub struct Renderer {
    instance: String,
    roots: Vec<PathBuf>,
    templates: Templates,
}

impl Renderer {
    pub fn new(instance: String, roots: Vec<PathBuf>) -> anyhow::Result<Self> {
        if let Some(missing) = roots.iter().find(|root| !root.is_dir()) {
            anyhow::bail!("the file root {} is not a folder: check --file-root", missing.display());
        }
        Ok(Self { instance, templates: Templates::new(roots.clone()), roots })
    }

    /// `parts` is what [`extract`] gave.
    pub fn render(&self, parts: &Value, members: Members) -> Rendering {
        self.render_with(parts, members, &mut Memory::default())
    }

    fn render_with(&self, parts: &Value, members: Members, memory: &mut Memory) -> Rendering {
        memory.start_rendering();
        let site = Surroundings { templates: &self.templates, parts, members, memory: RefCell::new(memory) };
        let kubernetes = parts.get("kubernetes").unwrap_or(&Value::Null);
        granary_render::control(&Context { instance: &self.instance, storage: &Storage::new() }, &site, kubernetes)
    }
}

struct Surroundings<'a> {
    templates: &'a Templates,
    parts: &'a Value,
    members: Members<'a>,
    memory: RefCell<&'a mut Memory>,
}

impl Site for Surroundings<'_> {
    fn config_files(&self, key: &str, formulas: &Formulas<'_>) -> Result<ConfigFiles, String> {
        let render = || templates::render(self.templates, self.parts, formulas, self.members);
        self.memory.borrow_mut().recall(key, formulas.mine_nodes.as_ref(), render)
    }

    fn nodes(&self, target: &Target) -> Vec<granary_render::Node> {
        let nodes = Vec::from_iter((self.members)(target).into_iter().map(|member| member.node));
        self.memory.borrow_mut().note_placement(target, &nodes);
        nodes
    }
}
