//! Renderings as short text, for snapshots.

use std::fmt::Write;

use serde_json::Value;

use crate::{DIGEST_ANNOTATION, INSTANCE_LABEL, MANAGED_BY_LABEL, Manifest, OWNER_ANNOTATION, Rendering};

const WIDTH: usize = 116;

/// Every fault and warning, one on a line.
pub fn complaints(rendering: &Rendering) -> String {
    let mut out: String = rendering.faults.iter().map(|fault| format!("incomplete: {fault}\n")).collect();
    out.extend(rendering.warnings.iter().map(|warning| format!("warning: {warning}\n")));
    for unit in &rendering.units {
        writeln!(out, "== {} ({})", unit.key, unit.service).unwrap();
        out.extend(unit.warnings.iter().map(|warning| format!("warning: {warning}\n")));
        out.extend(unit.outcome.as_ref().err().into_iter().flatten().map(|fault| format!("refused: {fault}\n")));
    }
    out
}

/// The manifests of the units whose keys `wanted` picks. Panics if anything was refused.
pub fn manifests(rendering: &Rendering, wanted: impl Fn(&str) -> bool) -> Vec<&Manifest> {
    let valid = rendering.faults.is_empty() && rendering.units.iter().all(|unit| unit.outcome.is_ok());
    assert!(valid, "{}", complaints(rendering));
    let units = rendering.units.iter().filter(|unit| wanted(&unit.key));
    units.flat_map(|unit| unit.outcome.iter().flatten()).map(AsRef::as_ref).collect()
}

/// Each object under its name and its file.
pub fn outline(manifests: &[&Manifest]) -> String {
    let mut out = String::new();
    for manifest in manifests {
        let place = match (&manifest.path, manifest.apply) {
            (Some(path), true) => path.clone(),
            (Some(path), false) => format!("only {path}"),
            (None, _) => "no file".to_owned(),
        };
        writeln!(out, "== {} ({place})", manifest.id).unwrap();
        write_entries(&mut out, &unmarked(manifest), 0);
    }
    out
}

/// The object without the labels and annotations that all of Granary's objects have.
pub fn unmarked(manifest: &Manifest) -> Value {
    let mut object: Value = serde_json::from_str(manifest.json.get()).unwrap();
    object["metadata"].as_object_mut().unwrap().retain(|_, field| {
        let Some(pairs) = field.as_object_mut() else { return true };
        let marks = [MANAGED_BY_LABEL, INSTANCE_LABEL, OWNER_ANNOTATION, DIGEST_ANNOTATION];
        pairs.retain(|key, _| !marks.contains(&key.as_str()));
        !pairs.is_empty()
    });
    object
}

fn write_entries(out: &mut String, value: &Value, indent: usize) {
    let fields = value.as_object().into_iter().flatten().map(|(key, value)| (format!("{key}:"), value));
    let items = value.as_array().into_iter().flatten().map(|item| ("-".to_owned(), item));
    for (lead, value) in fields.chain(items) {
        let line = format!("{:indent$}{lead} {}", "", flow(value));
        if line.len() <= WIDTH || value.is_string() {
            writeln!(out, "{line}").unwrap();
        } else {
            writeln!(out, "{:indent$}{lead}", "").unwrap();
            write_entries(out, value, indent + 2);
        }
    }
}

fn flow(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", ")),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| format!("{key}: {}", flow(value)));
            format!("{{{}}}", Vec::from_iter(fields).join(", "))
        }
        scalar => scalar.to_string(),
    }
}
