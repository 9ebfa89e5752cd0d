//! The bound on what aliases and references may copy, since a few lines can ask for gigabytes.

use crate::Value;
use crate::yaml::{MAX_EXPANDED_BYTES, MAX_EXPANDED_NODES};

/// How much a tree holds.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub nodes: usize,
    /// Of keys and scalars.
    pub bytes: usize,
    /// Collections inside one another; a scalar has none.
    pub depth: usize,
}

impl Size {
    pub fn of(value: &Value) -> Size {
        let empty = Size { nodes: 1, bytes: 0, depth: 1 };
        match value {
            Value::List(items) => items.iter().fold(empty, |size, item| size.with("", item)),
            Value::Map(map) => map.iter().fold(empty, |size, (key, item)| size.with(key, item)),
            scalar => Size::of_text(scalar.as_text().unwrap_or_default()),
        }
    }

    pub fn of_text(text: &str) -> Size {
        Size { nodes: 1, bytes: text.len(), depth: 0 }
    }

    fn with(self, key: &str, child: &Value) -> Size {
        let child = Size::of(child);
        Size {
            nodes: self.nodes + child.nodes,
            bytes: self.bytes + key.len() + child.bytes,
            depth: self.depth.max(child.depth + 1),
        }
    }
}

/// What may still be copied.
#[derive(Clone, Copy)]
pub struct Budget {
    pub nodes: usize,
    pub bytes: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Budget { nodes: MAX_EXPANDED_NODES, bytes: MAX_EXPANDED_BYTES }
    }
}

impl Budget {
    /// Pays for a copy, if there is enough left.
    #[must_use]
    pub fn spend(&mut self, size: Size) -> bool {
        let left = self.nodes.checked_sub(size.nodes).zip(self.bytes.checked_sub(size.bytes));
        left.map(|(nodes, bytes)| *self = Budget { nodes, bytes }).is_some()
    }
}
