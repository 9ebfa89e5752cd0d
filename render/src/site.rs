//! What rendering the control pillar has to ask its caller, since it does no I/O itself.

use granary_pillar::{Target, Value};

/// The files and the fleet around a control pillar.
pub trait Site {
    /// The files that formulas' templates give for the ConfigMap under `key`, or why they give none.
    fn config_files(&self, key: &str, formulas: &Formulas<'_>) -> Result<ConfigFiles, String>;

    /// The nodes that a target on names matches.
    fn nodes(&self, target: &Target) -> Vec<crate::Node>;
}

/// What a ConfigMap's templates are rendered with.
pub struct Formulas<'a> {
    /// Each of its keys names a formula.
    pub pillar: &'a Value,
    /// The grains that templates see.
    pub grains: Option<&'a Value>,
    /// The nodes that `mine.get` sees.
    pub mine_nodes: Option<Target>,
}

/// What templates gave.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConfigFiles {
    /// Names and contents.
    pub files: Vec<(String, String)>,
    /// What looks wrong.
    pub warnings: Vec<String>,
}
