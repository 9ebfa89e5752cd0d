//! Labels, annotations and selectors, which are all pairs of text.

use crate::build::APP_LABEL;
use crate::model::Pairs;
use crate::reader::Field;
use crate::syntax::{ANNOTATION_KEY, ANY_TEXT, LABEL_KEY, LABEL_VALUE, Syntax};
use crate::{Kind, MANAGED_BY_LABEL};

/// The API server's limit for one object, less room for Granary's own.
const MAX_ANNOTATION_BYTES: usize = 255 * 1024;
const OWN_PREFIX: &str = "granary.dev/";
const JOB_LABELS: &[&str] =
    &["job-name", "controller-uid", "batch.kubernetes.io/job-name", "batch.kubernetes.io/controller-uid"];

pub(crate) fn selector(field: Field<'_>) -> Pairs {
    pairs(field, &LABEL_KEY, &LABEL_VALUE)
}

pub(crate) fn labels(field: Field<'_>, kind: Kind) -> Pairs {
    let labels = selector(field);
    refuse_own(field, &labels, &[APP_LABEL, MANAGED_BY_LABEL]);
    for key in JOB_LABELS.iter().filter(|key| kind == Kind::Job && labels.contains_key(**key)) {
        field.refuse(format_args!("Kubernetes sets `{key}` on a Job's pods; use another key"));
    }
    labels
}

/// Labels where Granary does not need `app` for itself.
pub(crate) fn free(field: Field<'_>) -> Pairs {
    let labels = selector(field);
    refuse_own(field, &labels, &[MANAGED_BY_LABEL]);
    labels
}

pub(crate) fn annotations(field: Field<'_>) -> Pairs {
    let annotations = pairs(field, &ANNOTATION_KEY, &ANY_TEXT);
    refuse_own(field, &annotations, &[]);
    if annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_ANNOTATION_BYTES {
        field.refuse(format_args!("must come to {} KiB at most", MAX_ANNOTATION_BYTES / 1024));
    }
    annotations
}

/// Whether this is `{key: K, value: V}`, which the formula's README gives in place of a list of one.
pub(crate) fn is_lone_pair(field: Field<'_>) -> bool {
    field.value.as_map().is_some_and(|map| map.len() == 2 && map.contains_key("key") && map.contains_key("value"))
}

fn refuse_own(field: Field<'_>, pairs: &Pairs, reserved: &[&str]) {
    for key in pairs.keys().filter(|key| key.starts_with(OWN_PREFIX) || reserved.contains(&key.as_str())) {
        field.refuse(format_args!("Granary sets `{key}` itself; use another key"));
    }
}

/// A map, or a list of `key` and `value` in which the last use of a key counts.
fn pairs(field: Field<'_>, keys: &Syntax, values: &Syntax) -> Pairs {
    let pairs = if field.value.as_list().is_some() || is_lone_pair(field) {
        field.one_or_more(|item| {
            item.table(|table| {
                let key = table.require("key").and_then(|field| field.string(keys));
                let value = table.nullable("value").or_else(|| table.require("value"));
                key.zip(value?.string(values))
            })
        })
    } else {
        field.entries(|key, value| value.check(key, keys).then(|| key.to_owned()).zip(value.string(values)))
    };
    pairs.into_iter().collect()
}
