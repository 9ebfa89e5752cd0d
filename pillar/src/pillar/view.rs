//! Looks at several layers as if they were merged, without copying or resolving what is in them.

use indexmap::{IndexMap, map::Entry};

use super::ReferenceFault;
use super::tree::{Mode, Tree};
use crate::Value;

static CHANGED_CONSTANT: Tree = Tree::Clash(ReferenceFault::Constant);

/// A place in the parameters.
pub struct View<'a> {
    pub shape: Shape<'a>,
    /// It was reached through a reference, which yields a plain copy: its `~` and `=` have done their work.
    pub is_copy: bool,
}

pub enum Shape<'a> {
    One(&'a Tree),
    /// Lowest first.
    Layers(Vec<View<'a>>),
}

/// What decides whether two values merge.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Null,
    Scalar,
    List,
    Map,
}

impl<'a> From<&'a Tree> for View<'a> {
    fn from(tree: &'a Tree) -> Self {
        View { shape: Shape::One(tree), is_copy: false }
    }
}

/// These need a *settled* view: one with no whole-value reference on top, and with layers of one kind.
impl<'a> View<'a> {
    pub fn kind(&self) -> Kind {
        match &self.shape {
            Shape::Layers(layers) => layers.last().map_or(Kind::Null, View::kind),
            Shape::One(Tree::Map(_)) => Kind::Map,
            Shape::One(Tree::List(_)) => Kind::List,
            Shape::One(Tree::Scalar(Value::Null)) => Kind::Null,
            Shape::One(_) => Kind::Scalar,
        }
    }

    /// One step along a path.
    pub fn child(&self, step: &str) -> Option<View<'a>> {
        match &self.shape {
            Shape::One(Tree::Map(map)) => map.get(step).map(|(tree, _)| self.inner(tree)),
            Shape::One(Tree::List(items)) => items.get(step.parse::<usize>().ok()?).map(|tree| self.inner(tree)),
            _ if self.kind() == Kind::List => self.items().into_iter().nth(step.parse().ok()?),
            _ => self.entries(Some(step)).pop().map(|(_, (view, _))| view),
        }
    }

    pub fn items(&self) -> Vec<View<'a>> {
        match &self.shape {
            Shape::One(Tree::List(items)) => items.iter().map(|tree| self.inner(tree)).collect(),
            Shape::One(_) => Vec::new(),
            Shape::Layers(layers) => {
                layers.iter().flat_map(View::items).map(|item| item.copy_if(self.is_copy)).collect()
            }
        }
    }

    /// All of a map's entries, or `only` one.
    pub fn entries(&self, only: Option<&str>) -> IndexMap<&'a str, (View<'a>, Mode)> {
        let mut entries = IndexMap::new();
        match self.shape {
            Shape::One(Tree::Map(map)) => {
                let (all, one) = (only.is_none().then(|| map.iter()), only.and_then(|key| map.get_key_value(key)));
                let wanted = all.into_iter().flatten().chain(one);
                entries.extend(wanted.map(|(key, (tree, mode))| (key.as_str(), (View::from(tree), *mode))));
            }
            Shape::One(_) => {}
            Shape::Layers(ref layers) => {
                for (key, (over, mode)) in layers.iter().flat_map(|layer| layer.entries(only)) {
                    match entries.entry(key) {
                        Entry::Vacant(place) => _ = place.insert((over, mode)),
                        Entry::Occupied(place) => match (place.into_mut(), mode) {
                            ((base, Mode::Constant), _) => *base = View::from(&CHANGED_CONSTANT),
                            (entry, Mode::Replace) => *entry = (over, mode),
                            ((base, _), _) => base.cover(over),
                        },
                    }
                }
            }
        }
        if self.is_copy {
            entries.values_mut().for_each(|(view, mode)| (view.is_copy, *mode) = (true, Mode::Merge));
        }
        entries
    }

    pub fn copy_if(self, is_copy: bool) -> Self {
        View { is_copy: self.is_copy || is_copy, ..self }
    }

    fn cover(&mut self, over: View<'a>) {
        match &mut self.shape {
            Shape::Layers(layers) if !self.is_copy => layers.push(over),
            _ => {
                let base = std::mem::replace(self, View { shape: Shape::Layers(Vec::new()), is_copy: false });
                self.shape = Shape::Layers(vec![base, over]);
            }
        }
    }

    fn inner(&self, tree: &'a Tree) -> View<'a> {
        View::from(tree).copy_if(self.is_copy)
    }
}
