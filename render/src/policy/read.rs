//! Reads a policy file. A key without a value is a fault everywhere, since the file may have been cut short.

use granary_pillar::{Glob, Value};

use super::pattern::{Pattern, glob};
use super::terms::{Limit, Subject};
use super::{Grant, Policy};
use crate::Fault;
use crate::fault::Report;
use crate::reader::{Field, Table};
use crate::syntax::Syntax;

const NODE_GLOB: Syntax = Syntax {
    accepts: |text| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-*?[]!".contains(c)),
    description: "a node's name or a glob on it; give several as a list",
};

impl Policy {
    /// Reads the content of a policy file, or lists all that is wrong with it.
    pub fn read(document: &Value) -> Result<Self, Vec<Fault>> {
        let report = Report::default();
        let root = Field::root("policy", document, &report);
        if *document == Value::Null {
            root.refuse("is empty; write `grants: []` to grant nothing");
            return Err(report.faults.into_vec());
        }
        let grants = root.table(|table| {
            let grants = table.nullable("grants").or_else(|| table.require("grants"))?;
            Some(grants.list(|item| item.table(grant)))
        });
        grants
            .filter(|_| report.faults.is_empty())
            .map(|grants| Self { grants })
            .ok_or_else(|| report.faults.into_vec())
    }
}

fn grant(table: &mut Table<'_>) -> Option<Grant> {
    let nodes = table.require("nodes").map(|field| field.one_or_more(node_glob));
    let mut allowed = Vec::new();
    for subject in Subject::ALL {
        let wording = subject.wording();
        let Some(field) = table.nullable(wording.key) else { continue };
        allowed.extend(field.one_or_more(|item| Some((subject, Pattern::read(item, wording.syntax)?))));
    }
    let limits = Limit::ALL.into_iter().filter_map(|limit| {
        let most = table.nullable(limit.measure().key)?.integer(0..=i32::MAX)?;
        Some((limit, usize::try_from(most).ok()?))
    });
    let limits = limits.collect();
    if nodes.is_some() && table.field.value.as_map().is_some_and(|keys| keys.len() == 1) {
        table.field.refuse("allows nothing; add what these nodes may have, or remove the grant");
    }
    Some(Grant { nodes: nodes?, allowed, limits })
}

fn node_glob(field: Field<'_>) -> Option<Glob> {
    glob(field, &field.matching(&NODE_GLOB)?.to_ascii_lowercase())
}
