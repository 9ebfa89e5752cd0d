//! Python's methods of dicts, lists and strings.

use minijinja::value::{Tuple, ValueKind};
use minijinja::{Error, State, Value};
use minijinja_contrib::pycompat;

use super::arguments::{bind, flag_or, require_defined};
use super::data::{self, Dict, List};
use super::error::invalid;
use super::limits;

pub fn call(state: &mut State, value: &Value, method: &str, arguments: &[Value]) -> Result<Value, Error> {
    let answer = if let Some(dict) = value.downcast_object_ref::<Dict>() {
        of_dict(value, dict, method, arguments)?
    } else if let Some(list) = value.downcast_object_ref::<List>() {
        of_list(value, list, method, arguments)?
    } else if let Some(text) = value.as_str() {
        of_text(state, text, method, arguments)?
    } else {
        None
    };
    // Python 2's `iteritems`, `iterkeys` and `itervalues` live on in formulas.
    let method = method.strip_prefix("iter").filter(|_| value.kind() == ValueKind::Map).unwrap_or(method);
    answer.map_or_else(|| pycompat::unknown_method_callback(state, value, method, arguments), Ok)
}

fn of_dict(value: &Value, dict: &Dict, method: &str, arguments: &[Value]) -> Result<Option<Value>, Error> {
    let none = Value::from(());
    let key_and_default = || {
        let [key, default] = bind(method, ["key", "default"], 1, arguments)?;
        Ok::<_, Error>((dict.stored_key(&key.unwrap_or_default())?, default))
    };
    let find = |key: &Value| dict.items.lock().get(key).cloned();
    Ok(Some(match method {
        "get" => key_and_default().map(|(key, default)| find(&key).or(default).unwrap_or(none))?,
        "has_key" => find(&key_and_default()?.0).is_some().into(),
        "setdefault" => {
            let (key, default) = key_and_default()?;
            if find(&key).is_none() {
                dict.insert(&key, default.unwrap_or(none))?;
            }
            find(&key).unwrap_or_default()
        }
        "pop" => {
            let (key, default) = key_and_default()?;
            limits::visit(value.len().unwrap_or_default() / 16)?;
            let removed = dict.items.lock().shift_remove(&key);
            removed.or(default).ok_or_else(|| invalid("pop: the dict has no such key; give a default"))?
        }
        "update" => {
            for other in arguments {
                data::pairs(other)?.into_iter().try_for_each(|(key, value)| dict.insert(&key, value))?;
            }
            none
        }
        "clear" => {
            dict.items.lock().clear();
            none
        }
        "copy" => data::dict(data::pairs(value)?)?,
        _ => return Ok(None),
    }))
}

fn of_list(value: &Value, list: &List, method: &str, arguments: &[Value]) -> Result<Option<Value>, Error> {
    let item = || bind(method, ["item"], 1, arguments).map(|[item]| item.unwrap_or_default());
    let position = || {
        let item = item()?;
        let position = data::items(value)?.iter().position(|other| *other == item);
        position.ok_or_else(|| invalid(format!("{method}: the item is not in the list")))
    };
    let length = value.len().unwrap_or_default();
    let from_start = |index: i64| if index < 0 { index.saturating_add(length as i64) } else { index };
    match method {
        "append" => list.extend([item()?])?,
        "extend" => list.extend(data::items(&item()?)?)?,
        "insert" => {
            let [index, item] = bind(method, ["index", "item"], 2, arguments)?.map(Option::unwrap_or_default);
            let (index, item) = (from_start(index.try_into()?).clamp(0, length as i64), list.admit(item)?);
            limits::visit(1 + length / 16)?;
            list.items.lock().insert(index as usize, item);
        }
        "remove" => {
            let index = position()?;
            list.items.lock().remove(index);
        }
        "pop" => {
            let [index] = bind(method, ["index"], 0, arguments)?;
            let index = usize::try_from(from_start(index.map_or(Ok(-1), i64::try_from)?)).ok();
            let index = index.filter(|&index| index < length).ok_or_else(|| invalid("pop: no item at that index"))?;
            limits::visit((length - index) / 16)?;
            return Ok(Some(list.items.lock().remove(index)));
        }
        "sort" => {
            let [reverse] = bind(method, ["reverse"], 0, arguments)?;
            let mut items = data::items(value)?;
            let descending = flag_or(reverse, false)?;
            items.sort_by(|a, b| if descending { b.cmp(a) } else { a.cmp(b) });
            *list.items.lock() = items;
        }
        "reverse" => limits::visit(length).map(|()| list.items.lock().reverse())?,
        "index" => return Ok(Some(position()?.into())),
        "copy" => return data::list(data::items(value)?).map(Some),
        _ => return Ok(None),
    }
    Ok(Some(().into()))
}

fn of_text(state: &mut State, text: &str, method: &str, arguments: &[Value]) -> Result<Option<Value>, Error> {
    Ok(match (method, arguments) {
        // These two only add strictness: minijinja would print an undefined value as nothing.
        ("join", [items]) => require_defined(state, data::items(items)?).map(|()| None)?,
        ("format", _) => require_defined(state, arguments.to_vec()).map(|()| None)?,
        ("rsplit", [separator, rest @ ..]) => {
            let [most] = bind(method, ["maxsplit"], 0, rest)?;
            let pieces = most.and_then(|most| most.as_usize()).map_or(usize::MAX, |most| most.saturating_add(1));
            let pieces: Vec<_> = text.rsplitn(pieces, separator_of(separator)?).map(Value::from).collect();
            Some(data::list(pieces.into_iter().rev())?)
        }
        ("partition", [separator]) => {
            let separator = separator_of(separator)?;
            let parts = text.split_once(separator).map_or([text, "", ""], |(head, tail)| [head, separator, tail]);
            Some(Tuple::from(parts.map(Value::from)).into())
        }
        _ => None,
    })
}

fn separator_of(value: &Value) -> Result<&str, Error> {
    value.as_str().filter(|text| !text.is_empty()).ok_or_else(|| invalid("the separator must be text, and not empty"))
}
