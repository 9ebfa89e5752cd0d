//! Binds a call's arguments by position or by name, as Python does.

use minijinja::{Error, State, Value};

use super::error::invalid;

/// The arguments in the order of `names`, of which the first `required` must be given.
pub fn bind<const N: usize>(
    function: &str,
    names: [&str; N],
    required: usize,
    arguments: &[Value],
) -> Result<[Option<Value>; N], Error> {
    let misuse = || invalid(format!("wrong arguments; the call is {function}({})", names.join(", ")));
    let (positional, named) = match arguments.split_last() {
        Some((last, rest)) if last.is_kwargs() => (rest, super::data::pairs(last)?),
        _ => (arguments, Vec::new()),
    };
    let mut bound = std::array::from_fn(|index| positional.get(index).cloned());
    for (name, value) in named {
        let slot = names.iter().zip(&mut bound).find(|(known, _)| name.as_str() == Some(known));
        *slot.map(|(_, slot)| slot).filter(|slot| slot.is_none()).ok_or_else(misuse)? = Some(value);
    }
    if positional.len() > N || bound.iter().take(required).any(Option::is_none) {
        return Err(misuse());
    }
    Ok(bound)
}

/// Refuses an undefined value, which Salt lets a template pass around but not use.
pub fn defined(value: &Value) -> Result<&Value, Error> {
    if value.is_undefined() {
        Err(invalid("a value used here is undefined; set it, or give it a `|default(…)`"))
    } else {
        Ok(value)
    }
}

/// Refuses what could not be printed. Unlike [`defined`], it allows an `if` that lacks its `else`.
pub fn require_defined(state: &mut State, values: Vec<Value>) -> Result<(), Error> {
    values.into_iter().filter(Value::is_undefined).try_for_each(|value| state.format(value).map(drop))
}

/// An argument as text, or `default` if it was left out.
pub fn text_or(argument: Option<Value>, default: &str) -> Result<String, Error> {
    argument.map_or(Ok(default.into()), |value| defined(&value).map(super::dump::text))
}

/// An argument's truth, or `default` if it was left out.
pub fn flag_or(argument: Option<Value>, default: bool) -> Result<bool, Error> {
    argument.map_or(Ok(default), |value| defined(&value).map(Value::is_true))
}
