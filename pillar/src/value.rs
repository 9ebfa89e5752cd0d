//! The tree that pillars and grains are read into.

use compact_str::CompactString;
use indexmap::IndexMap;

/// A mapping that keeps its keys in the order written.
pub type Map = IndexMap<CompactString, Value>;

/// A YAML value whose scalars keep their spelling, so that `1.10` is still `1.10` where text is wanted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Value {
    /// `null`, `~` or nothing at all.
    #[default]
    Null,
    /// An unquoted scalar that Salt reads as a boolean or a number, as it was spelled.
    Literal(CompactString),
    /// A string.
    Text(CompactString),
    /// A sequence.
    List(Vec<Value>),
    /// A mapping.
    Map(Box<Map>),
}
