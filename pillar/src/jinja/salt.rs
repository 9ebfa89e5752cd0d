//! The `salt` variable: the few execution functions that only read data.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, State, Value};

use super::arguments::{bind, defined, flag_or, text_or};
use super::data::{self, Dict};
use super::error::invalid;
use super::{Mine, dump, limits};
use crate::Glob;

const FUNCTIONS: [&str; 6] =
    ["grains.filter_by", "grains.get", "mine.get", "pillar.filter_by", "pillar.get", "test.exception"];

/// What a `mine.get` costs beyond its answer: it may look at every node.
const MINE_VISITS: usize = 500;

/// `salt` itself, a module such as `salt.pillar`, or a function such as `salt['pillar.get']`.
#[derive(Clone)]
pub struct Salt {
    name: String,
    pillar: Value,
    grains: Value,
    mine: Option<Arc<Mine>>,
}

impl fmt::Debug for Salt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "salt[{:?}]", self.name)
    }
}

impl Object for Salt {
    // Not a map, so that `in` goes by the list of functions while any name can be looked up.
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Iterable
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&FUNCTIONS)
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        None
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = format!("{}.{}", self.name, key.as_str()?).trim_start_matches('.').into();
        Some(Value::from_object(Salt { name, ..Salt::clone(self) }))
    }

    fn call(self: &Arc<Self>, state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
        match self.name.as_str() {
            "pillar.get" => self.pillar_get(arguments),
            "grains.get" => {
                let [key, default, delimiter] = bind(&self.name, ["key", "default", "delimiter"], 1, arguments)?;
                Ok(traverse(&self.grains, key, delimiter)?.or(default).unwrap_or_else(|| "".into()))
            }
            "grains.filter_by" => self.filter_by(&self.grains, "grain", arguments),
            "pillar.filter_by" => self.filter_by(&self.pillar, "pillar", arguments),
            "mine.get" => self.mine_get(arguments),
            "test.exception" => {
                let [message] = bind(&self.name, ["message"], 0, arguments)?;
                let message = text_or(message, "")?;
                let is_literal = state.get_template(state.name()).is_ok_and(|file| file.source().contains(&message));
                let shown = if is_literal { &message } else { "its message is withheld, as it may hold pillar values" };
                Err(invalid(format!("test.exception: {shown}")))
            }
            name => Err(invalid(format!(
                "the Salt function {name} is not supported; templates have {}",
                FUNCTIONS.join(", ")
            ))),
        }
    }
}

impl Salt {
    pub fn object(pillar: Value, grains: Value, mine: Option<Arc<Mine>>) -> Value {
        Value::from_object(Salt { name: String::new(), pillar, grains, mine })
    }

    fn pillar_get(&self, arguments: &[Value]) -> Result<Value, Error> {
        let names = ["key", "default", "merge", "merge_nested_lists", "delimiter"];
        let [key, default, merge, join_lists, delimiter] = bind(&self.name, names, 1, arguments)?;
        let default = default.unwrap_or_else(|| "".into());
        let Some(found) = traverse(&self.pillar, key, delimiter)? else { return Ok(default) };
        if !flag_or(merge, false)? {
            return Ok(found);
        }
        let default = data::deep_copy(&default)?;
        match (default.kind(), found.kind()) {
            (ValueKind::Seq, ValueKind::Seq) => union(&default, &found),
            _ => overlay(default, found, flag_or(join_lists, false)?),
        }
    }

    fn filter_by(&self, tree: &Value, selector: &str, arguments: &[Value]) -> Result<Value, Error> {
        let names = ["lookup_dict", selector, "merge", "default", "base"];
        let [table, key, merge, default, base] = bind(&self.name, names, 1, arguments)?;
        let table = table.unwrap_or_default();
        let rows = data::pairs(&table)?;
        let row = |key: &Value| table.get_item(key).ok().filter(|row| !row.is_undefined() && !row.is_none());
        let candidates = match traverse(tree, key.or_else(|| Some("os_family".into())), None)? {
            Some(several) if several.kind() == ValueKind::Seq => data::items(&several)?,
            one => Vec::from_iter(one),
        };
        limits::visit(candidates.len() * rows.len())?;
        let matching = |candidate: &Value| {
            let fits = |pattern: &Value| {
                Glob::new(&dump::text(pattern)).is_ok_and(|glob| glob.matches(&dump::text(candidate)))
            };
            row(&rows.iter().find(|(pattern, _)| fits(pattern))?.0)
        };
        let chosen = candidates.iter().find_map(matching).or_else(|| row(&default.unwrap_or_else(|| "default".into())));
        let lay = |under: Option<Value>, over: Value| match under {
            None => Ok(over),
            Some(under) if under.kind() == ValueKind::Map && over.kind() == ValueKind::Map => {
                overlay(under, over, false)
            }
            Some(_) => Err(invalid(format!("{}: the chosen entry, `base` and `merge` must all be dicts", self.name))),
        };
        let mut chosen = match (base.as_ref().and_then(row), chosen) {
            (Some(base), Some(chosen)) if base.kind() == ValueKind::Map => {
                Some(lay(Some(data::deep_copy(&base)?), chosen)?)
            }
            (base, chosen) => chosen.or(base),
        };
        if flag_or(merge.clone(), false)? {
            chosen = Some(lay(chosen, data::deep_copy(&merge.unwrap_or_default())?)?);
        }
        Ok(chosen.unwrap_or_else(|| ().into()))
    }

    fn mine_get(&self, arguments: &[Value]) -> Result<Value, Error> {
        let [target, function, kind, old_kind] =
            bind(&self.name, ["tgt", "fun", "tgt_type", "expr_form"], 2, arguments)?;
        let mine = self.mine.as_ref();
        let mine =
            mine.ok_or_else(|| invalid("mine.get works only in a ConfigMap that names its nodes in `mine_nodes`"))?;
        let target = match target {
            Some(names) if names.kind() == ValueKind::Seq => {
                data::items(&names)?.iter().map(dump::text).collect::<Vec<_>>().join(",")
            }
            target => text_or(target, "")?,
        };
        limits::visit(MINE_VISITS)?;
        let answer = mine(&target, &text_or(function, "")?, &text_or(kind.or(old_kind), "glob")?);
        data::import(&answer.map_err(|message| invalid(format!("mine.get: {message}")))?)
    }
}

/// The value at a path such as `a:b:0`. A word also finds a key in a list's dicts.
pub fn traverse(tree: &Value, path: Option<Value>, delimiter: Option<Value>) -> Result<Option<Value>, Error> {
    let entry = |dict: &Value, step: &str| {
        let dict = dict.as_object().filter(|_| dict.kind() == ValueKind::Map)?;
        dict.get_value(&step.into()).or_else(|| dict.get_value(&step.parse::<i64>().ok()?.into()))
    };
    let descend = |value: Value, step: &str| match value.kind() {
        ValueKind::Seq => {
            let indexed = || value.get_item(&step.parse::<i64>().ok()?.into()).ok().filter(|item| !item.is_undefined());
            value.try_iter().ok()?.find_map(|item| entry(&item, step)).or_else(indexed)
        }
        _ => entry(&value, step),
    };
    Ok(text_or(path, "")?.split(&text_or(delimiter, ":")?).try_fold(defined(tree)?.clone(), descend))
}

/// Salt's `dictupdate`: dicts merge key by key, in place, and anything else is replaced.
fn overlay(under: Value, over: Value, join_lists: bool) -> Result<Value, Error> {
    if join_lists && under.kind() == ValueKind::Seq && over.kind() == ValueKind::Seq {
        return union(&under, &over);
    }
    let Some(dict) = under.downcast_object_ref::<Dict>().filter(|_| over.kind() == ValueKind::Map) else {
        return Ok(over);
    };
    for (key, value) in data::pairs(&over)? {
        dict.insert(&key, overlay(under.get_item(&key)?, value, join_lists)?)?;
    }
    Ok(under)
}

/// `first`, then what only `second` has.
fn union(first: &Value, second: &Value) -> Result<Value, Error> {
    let (first, mut second) = (data::items(first)?, data::items(second)?);
    let known: indexmap::IndexSet<_> = first.iter().collect();
    second.retain(|item| !known.contains(item));
    data::list(first.into_iter().chain(second))
}
