//! Labels for Nodes. One apply sets all of Granary's labels on a Node, so its entries make one unit.

use std::collections::BTreeMap;

use granary_pillar::Value;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::build::seal;
use crate::fault::Report;
use crate::model::{Pairs, non_empty};
use crate::reader::{Field, Table};
use crate::syntax::{DNS_NAME, LABEL_KEY, LABEL_VALUE};
use crate::{Kind, Unit};

pub(super) fn units(section: Field<'_>) -> Vec<Unit> {
    let mut nodes: BTreeMap<String, (Pairs, Report)> = BTreeMap::new();
    section.entries(|name, field| {
        let node = field.value.get("node").and_then(Value::as_text).map(str::to_ascii_lowercase);
        match node.filter(|node| (DNS_NAME.accepts)(node)) {
            Some(node) => {
                let (labels, report) = nodes.entry(node).or_default();
                field.reporting_to(report).table(|table| label(name, table, labels))
            }
            // This could be any Node's label, so its faults are the whole pillar's.
            None => field.table(|table| label(name, table, &mut Pairs::new())),
        }
    });
    let units = nodes.into_iter().filter_map(|(node, (labels, report))| {
        let key = format!("label:{node}");
        let manifests = non_empty(labels).into_iter().map(|labels| {
            let metadata = ObjectMeta { name: Some(node.clone()), labels: Some(labels), ..Default::default() };
            section.reporting_to(&report).sealed(seal::unmarked(Kind::Node, Node { metadata, ..Default::default() }))
        });
        Unit::new(&key, &key, manifests.collect(), report, section)
    });
    units.collect()
}

fn label(name: &str, table: &mut Table<'_>, labels: &mut Pairs) -> Option<()> {
    let enabled = table.unless_off("enabled");
    table.require("node").and_then(|field| Some(field.check(&field.text()?.to_ascii_lowercase(), &DNS_NAME)));
    let key = match table.get("key") {
        Some(field) => field.matching(&LABEL_KEY),
        None => table.field.check(name, &LABEL_KEY).then_some(name),
    };
    let value = table.nullable("value");
    if enabled {
        let value = value.or_else(|| table.require("value"))?.matching(&LABEL_VALUE)?;
        if labels.insert(key?.to_owned(), value.to_owned()).is_some_and(|earlier| earlier != value) {
            table.field.refuse("an earlier entry gives this Node's label another value; remove one");
        }
    }
    Some(())
}
