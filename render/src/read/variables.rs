//! A container's environment. Values may be passwords, so no fault here repeats one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use k8s_openapi::api::core::v1::{
    ConfigMapEnvSource, ConfigMapKeySelector, EnvFromSource, EnvVar, EnvVarSource, ObjectFieldSelector,
    SecretEnvSource, SecretKeySelector,
};

use crate::reader::Field;
use crate::syntax::{DATA_KEY, DNS_NAME, FIELD_PATH, VARIABLE_NAME};

/// Merging classes appends lists, so a name may come twice. The last value counts, as it would in
/// a container, but server-side apply takes each name only once.
pub(crate) fn variables(field: Field<'_>) -> Vec<EnvVar> {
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
        let name = table.require("name").and_then(|field| field.string(&VARIABLE_NAME));
        let value = table.get("value");
        let field_path = table.string("fieldPath|field_path", &FIELD_PATH);
        let secret = table.get("secret|secret_key_ref|secretKeyRef").and_then(key_in_object);
        let config_map = table.get("config_map|configMap|config_map_key_ref|configMapKeyRef").and_then(key_in_object);
        table.conceal_stray_text();

        let sources =
            [field_path.is_some(), secret.is_some(), config_map.is_some()].into_iter().filter(|given| *given).count();
        if sources > 1 {
            field.refuse("takes only one of `fieldPath`, `secret` and `config_map`");
        }
        let value_from = (sources > 0).then(|| EnvVarSource {
            field_ref: field_path.map(|field_path| ObjectFieldSelector { field_path, api_version: None }),
            secret_key_ref: secret.map(|(name, key, optional)| SecretKeySelector { name, key, optional }),
            config_map_key_ref: config_map.map(|(name, key, optional)| ConfigMapKeySelector { name, key, optional }),
            ..Default::default()
        });
        let value = match value {
            Some(value) if value_from.is_some() => {
                value.warn("has no effect beside `fieldPath`, `secret` or `config_map`");
                None
            }
            value => value.and_then(word).filter(|text| !text.is_empty()),
        };
        Some(EnvVar { name: name?, value, value_from })
    })
}

/// The name of a Secret or ConfigMap, a key in it, and whether either may be missing.
fn key_in_object(field: Field<'_>) -> Option<(String, String, Option<bool>)> {
    field.table(|table| {
        let name = table.require("name").and_then(|field| field.string(&DNS_NAME));
        let key = table.require("key").and_then(|field| field.string(&DATA_KEY));
        let optional = table.flag("optional").then_some(true);
        Some((name?, key?, optional))
    })
}

/// Secrets and ConfigMaps whose keys all become variables.
pub(crate) fn imports(field: Field<'_>) -> Vec<EnvFromSource> {
    field.list(|item| {
        item.table(|table| {
            let (secret, config_map) = (table.get("secret"), table.get("config_map|configMap"));
            if secret.is_some() == config_map.is_some() {
                item.refuse("needs either `secret` or `config_map`");
            }
            let optional = table.flag("optional").then_some(true);
            Some(EnvFromSource {
                prefix: table.string("prefix", &VARIABLE_NAME),
                secret_ref: secret.and_then(|f| f.string(&DNS_NAME)).map(|name| SecretEnvSource { name, optional }),
                config_map_ref: config_map
                    .and_then(|f| f.string(&DNS_NAME))
                    .map(|name| ConfigMapEnvSource { name, optional }),
            })
        })
    })
}

/// A variable's value or a word of a command, less the extra pair of quotes that the formula needed.
pub(crate) fn word(field: Field<'_>) -> Option<String> {
    let text = field.text()?;
    // `'a' && 'b'` starts and ends with a quote, but they are not a pair.
    let inside = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote));
    Some(inside('\'').or_else(|| inside('"')).unwrap_or(text).to_owned())
}
