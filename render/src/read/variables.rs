//! A container's environment. Values may be passwords, so no fault here repeats one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use granary_pillar::Value;
use k8s_openapi::api::core::v1::EnvVar;

use crate::reader::Field;
use crate::syntax::VARIABLE_NAME;

/// Merging classes appends lists, so a name may come twice. The last value counts, as it would in
/// a container, but server-side apply takes each name only once.
pub(super) fn variables(field: Field<'_>) -> Vec<EnvVar> {
    let mut variables: Vec<EnvVar> = Vec::new();
    let mut positions = HashMap::new();
    field.list(|item| {
        let variable = variable(item)?;
        match positions.entry(variable.name.clone()) {
            Entry::Occupied(earlier) => {
                item.warn("replaces an earlier variable of the same name");
                variables[*earlier.get()] = variable;
            }
            Entry::Vacant(position) => {
                position.insert(variables.len());
                variables.push(variable);
            }
        }
        Some(())
    });
    variables
}

fn variable(field: Field<'_>) -> Option<EnvVar> {
    field.table(|table| {
        let name = table.require("name").and_then(|field| field.matching(&VARIABLE_NAME));
        let value = table.get("value").and_then(Field::text).filter(|text| !text.is_empty());
        // YAML reads the end of `{name: A, value: pass,word}` as a key, which must not be shown.
        if table.unknown_keys().any(|(_, value)| *value == Value::Null) {
            field.refuse("has an unknown key without a value; quote a value that holds a comma");
            table.skip_rest();
        }
        Some(EnvVar { name: name?.to_owned(), value: value.map(str::to_owned), value_from: None })
    })
}
