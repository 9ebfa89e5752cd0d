//! Salt's filters and tests, and those of Jinja2 where minijinja's differ.

use indexmap::IndexSet;
use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value};

use super::arguments::{bind, defined, flag_or, require_defined};
use super::error::invalid;
use super::{data, dump, limits, salt};
use crate::yaml;

type Arguments = Rest<ValueOrKwargs>;

pub fn register(environment: &mut Environment<'_>) {
    environment.add_function("_own", |value: &Value| data::own(value.clone()));
    environment.add_function("_field", data::field);
    environment.add_function("_dict", |value: &Value| data::dict(data::pairs(value)?));
    environment.add_function("_iterable", |value: &Value| match value.is_none() {
        true => Err(invalid("cannot loop over None; give the key a list or a dict, or write `… or []`")),
        false => Ok(value.clone()),
    });
    environment.add_function("dict", dict);
    environment.add_filter("_percent", percent);

    environment.add_filter("load_yaml", load);
    environment.add_filter("load_json", load);
    environment.add_filter("load_text", text);
    environment.add_filter("string", |state: &mut State, value: &Value| state.format(value.clone()));
    environment.add_filter("indent", indent);
    environment.add_filter("yaml", to_yaml);
    environment.add_filter("json", to_json);
    environment.add_filter("tojson", to_embeddable_json);
    environment.add_filter("yaml_dquote", |value: &Value| text(value).map(|text| dump::double_quoted(&text)));
    environment.add_filter("yaml_squote", |value: &Value| text(value).map(|text| dump::single_quoted(&text)));
    environment.add_filter("yaml_encode", |value: &Value| match value.as_str() {
        Some(text) => Ok(dump::double_quoted(text)),
        None => dump::yaml_flow(value),
    });
    environment.add_filter("unique", |value: &Value| data::list(IndexSet::<Value>::from_iter(data::items(value)?)));
    environment.add_filter("traverse", traverse);
    environment.add_filter("to_bool", to_bool);
    environment.add_filter("default", default);
    environment.add_filter("d", default);
    wrap_builtins(environment);

    environment.add_test("list", |value: &Value| value.kind() == ValueKind::Seq && !value.is_tuple());
    environment.add_test("sequence", |value: &Value| value.len().is_some());
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
}

/// Keeps minijinja's filters under other names, and adjusts what goes in or comes out.
fn wrap_builtins(environment: &mut Environment<'_>) {
    environment.add_filter("_join", minijinja::filters::join);
    environment.add_filter("join", |state: &mut State, arguments: Arguments| {
        let arguments = arguments.into_values();
        if let Some(items) = arguments.first() {
            require_defined(state, data::items(items)?)?;
        }
        state.apply_filter("_join", &arguments)
    });
    environment.add_filter("_int", minijinja::filters::int);
    environment.add_filter("int", |state: &mut State, value: &Value, arguments: Arguments| {
        let [default, base] = bind("int", ["default", "base"], 0, &arguments.into_values())?;
        let (default, base) = (default.unwrap_or_else(|| 0.into()), base.unwrap_or_else(|| 10.into()));
        let value = value.as_str().map_or_else(|| value.clone(), |text| text.trim().into());
        state.apply_filter("_int", &[value, default, base])
    });
}

fn text(value: &Value) -> Result<String, Error> {
    defined(value).map(dump::text)
}

fn dict(arguments: Arguments) -> Result<Value, Error> {
    let parts = arguments.into_values().iter().map(data::pairs).collect::<Result<Vec<_>, _>>()?;
    data::dict(parts.concat())
}

fn percent(state: &mut State, format: &Value, operand: &Value) -> Result<Value, Error> {
    let operands = if operand.is_tuple() { data::items(operand)? } else { vec![operand.clone()] };
    state.apply_filter("format", &[vec![format.clone()], operands].concat())
}

fn load(value: &Value) -> Result<Value, Error> {
    data::import(&yaml::parse(&text(value)?).map_err(|error| invalid(format!("in the text to load, {error}")))?)
}

fn default(value: &Value, arguments: Arguments) -> Result<Value, Error> {
    let [default, boolean] = bind("default", ["default_value", "boolean"], 0, &arguments.into_values())?;
    let is_missing = value.is_undefined() || (flag_or(boolean, false)? && !value.is_true());
    Ok(if is_missing { default.unwrap_or_else(|| "".into()) } else { value.clone() })
}

fn indent(value: &Value, arguments: Arguments) -> Result<String, Error> {
    let [width, first, blank] = bind("indent", ["width", "first", "blank"], 0, &arguments.into_values())?;
    let (width, first, blank) = (width.map_or(Ok(4), usize::try_from)?, flag_or(first, false)?, flag_or(blank, false)?);
    let text = text(value)?;
    limits::visit(text.split('\n').count().saturating_mul(width) / 16)?;
    let margin = " ".repeat(width);
    let lines = text.split('\n').enumerate().map(|(index, line)| {
        let is_indented = if index == 0 { first } else { blank || !line.is_empty() };
        if is_indented { format!("{margin}{line}") } else { line.into() }
    });
    Ok(lines.collect::<Vec<_>>().join("\n"))
}

fn to_yaml(value: &Value, arguments: Arguments) -> Result<String, Error> {
    let [flow_style] = bind("yaml", ["flow_style"], 0, &arguments.into_values())?;
    if flag_or(flow_style, true)? { dump::yaml_flow(value) } else { dump::yaml_block(value) }
}

fn to_json(value: &Value, arguments: Arguments) -> Result<String, Error> {
    let [sort_keys, indent] = bind("json", ["sort_keys", "indent"], 0, &arguments.into_values())?;
    dump::json(value, flag_or(sort_keys, true)?, indent.and_then(|indent| indent.as_usize()))
}

/// JSON in ASCII, with nothing that HTML would read.
fn to_embeddable_json(value: &Value, arguments: Arguments) -> Result<String, Error> {
    let [indent] = bind("tojson", ["indent"], 0, &arguments.into_values())?;
    let mut out = String::new();
    for unit in dump::json(value, false, indent.and_then(|indent| indent.as_usize()))?.encode_utf16() {
        match char::from_u32(unit.into()).filter(|c| c.is_ascii() && !"<>&'".contains(*c)) {
            Some(c) => out.push(c),
            None => out.push_str(&format!("\\u{unit:04x}")),
        }
    }
    Ok(out)
}

fn traverse(tree: &Value, arguments: Arguments) -> Result<Value, Error> {
    let [key, default, delimiter] = bind("traverse", ["key", "default", "delimiter"], 1, &arguments.into_values())?;
    Ok(salt::traverse(tree, key, delimiter)?.or(default).unwrap_or_else(|| ().into()))
}

fn to_bool(value: &Value) -> Result<bool, Error> {
    Ok(match defined(value)?.as_str() {
        Some(text) => ["yes", "1", "true"].contains(&text.to_lowercase().as_str()),
        None if value.kind() == ValueKind::Number => value.is_integer() && *value > Value::from(0),
        None => value.is_true(),
    })
}
