//! Reads a policy file. A key without a value is a fault everywhere, since the file may have been cut short.

use granary_pillar::Value;

use super::pattern::{Pattern, glob, is_glob};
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
        let mut policy = Self::default();
        root.table(|table| {
            let grants = table.nullable("grants").or_else(|| table.require("grants"))?;
            Some(grants.list(|item| item.table(|table| policy.add(table))))
        });
        if report.faults.is_empty() { Ok(policy) } else { Err(report.faults.into_vec()) }
    }

    fn add(&mut self, table: &mut Table<'_>) -> Option<()> {
        let (nodes, place) = (table.require("nodes"), self.grants.len());
        self.grants.push(grant(table));
        nodes?.one_or_more(|item| {
            let nodes = item.matching(&NODE_GLOB)?.to_ascii_lowercase();
            if is_glob(&nodes) {
                self.by_glob.push((glob(item, &nodes)?, place));
            } else {
                self.by_name.entry(nodes).or_default().push(place);
            }
            Some(())
        });
        if table.field.value.as_map()?.len() == 1 {
            table.field.refuse("allows nothing; add what these nodes may have, or remove the grant");
        }
        Some(())
    }
}

fn grant(table: &mut Table<'_>) -> Grant {
    let mut allowed = Vec::new();
    for subject in Subject::ALL {
        let wording = subject.wording();
        let Some(field) = table.nullable(wording.key) else { continue };
        allowed.extend(field.one_or_more(|item| Some((subject, Pattern::read(item, wording.syntax)?))));
    }
    let limits = Limit::ALL.into_iter().filter_map(|limit| {
        let measure = limit.measure();
        let field = table.nullable(measure.key)?;
        let most = usize::try_from(field.integer(0..=i32::MAX)?).ok()?;
        if most < measure.default {
            field.refuse(format_args!("a grant can only raise this limit; use {} or more", measure.default));
        }
        Some((limit, most))
    });
    Grant { allowed, limits: limits.collect() }
}
