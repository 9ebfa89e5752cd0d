//! The formula's `affinity` rules. Every required rule must hold, and within a rule every selector.

use k8s_openapi::api::core::v1::{
    Affinity, NodeSelectorRequirement, NodeSelectorTerm, PodAffinityTerm, PreferredSchedulingTerm,
    WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::labels::{self, is_lone_pair};
use crate::model::non_empty;
use crate::reader::{Field, Table, letters};
use crate::syntax::{LABEL_KEY, LABEL_VALUE};

const NODE: &str = "nodeAffinity";
const POD: &str = "podAffinity";
const RULES: &[&str] = &[NODE, POD, "podAntiAffinity"];
const NODE_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
const POD_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist"];

/// One condition on a label.
enum Selector {
    Equal { key: String, value: String },
    Expression { key: String, operator: String, values: Option<Vec<String>> },
}

pub(super) fn affinity(field: Field<'_>) -> Option<Affinity> {
    let mut affinity = Affinity::default();
    let rules = field.entries(|key, field| field.table(|table| rule(key, table, &mut affinity)));
    (!rules.is_empty()).then_some(affinity)
}

fn rule(key: &str, table: &mut Table<'_>, affinity: &mut Affinity) -> Option<()> {
    let by_key = RULES.iter().copied().find(|name| letters(name).eq(letters(key)));
    let name = if by_key.is_some() { table.get("name") } else { table.require("name") };
    let Some(name) = name.map_or(by_key, |field| field.one_of(RULES)) else {
        table.skip_rest();
        return None;
    };
    let preferred = table.get("type").and_then(|field| field.one_of(&["required", "preferred"])) == Some("preferred");
    let weight = preferred.then(|| table.integer("weight", 1..=100).unwrap_or(100));
    table.without_effect("weight", "on a required rule");
    let operators = if name == NODE { NODE_OPERATORS } else { POD_OPERATORS };
    let selectors = table.require("expression").map(|field| expressions(field, operators)).unwrap_or_default();

    if name == NODE {
        table.without_effect("topology_key|topologyKey", "on a nodeAffinity");
        add_node_rule(affinity, selectors, weight);
    } else {
        let topology_key = table.require("topology_key|topologyKey")?.string(&LABEL_KEY)?;
        let label_selector = Some(label_selector(table.field, selectors));
        add_pod_rule(affinity, name, PodAffinityTerm { label_selector, topology_key, ..Default::default() }, weight);
    }
    Some(())
}

fn expressions(field: Field<'_>, operators: &[&'static str]) -> Vec<Selector> {
    if field.is_empty() {
        field.refuse("needs at least one entry");
    }
    let expressions = field.members(|field| {
        field.table(|table| {
            // The formula chose its template by this name. The selectors' own form says as much.
            table.get("name").and_then(|field| field.one_of(&["labelSelector", "matchExpressions"]));
            Some(selectors(table.require("selectors")?, operators))
        })
    });
    expressions.into_iter().flatten().collect()
}

fn selectors(field: Field<'_>, operators: &[&'static str]) -> Vec<Selector> {
    if field.is_empty() {
        field.refuse("needs at least one selector");
    }
    if field.value.as_map().is_some() && !is_lone_pair(field) {
        return labels::selector(field).into_iter().map(|(key, value)| Selector::Equal { key, value }).collect();
    }
    field.one_or_more(|item| item.table(|table| selector(table, operators)))
}

fn selector(table: &mut Table<'_>, operators: &[&'static str]) -> Option<Selector> {
    let key = table.require("key").and_then(|field| field.string(&LABEL_KEY));
    let (operator, given) = (table.get("operator"), table.nullable("values|value"));
    let mut values = given.map(|field| field.one_or_more(|value| value.string(&LABEL_VALUE))).unwrap_or_default();
    if operator.is_none() && given.is_some_and(|field| field.value.as_list().is_none()) {
        return Some(Selector::Equal { key: key?, value: values.pop()? });
    }
    let operator = operator.map_or(Some("In"), |field| field.one_of(operators))?;
    let (fits, wanted) = match operator {
        "In" | "NotIn" => (!values.is_empty(), "at least one value"),
        "Gt" | "Lt" => (matches!(&values[..], [value] if value.parse::<i64>().is_ok()), "one whole number"),
        _ => (values.is_empty(), "nothing"),
    };
    if !fits {
        table.field.refuse(format_args!("the operator {operator} takes {wanted} in `values`"));
    }
    Some(Selector::Expression { key: key?, operator: operator.to_owned(), values: non_empty(values) })
}

fn add_node_rule(affinity: &mut Affinity, selectors: Vec<Selector>, weight: Option<i32>) {
    let requirements = selectors.into_iter().map(|selector| match selector {
        Selector::Equal { key, value } => {
            NodeSelectorRequirement { key, operator: "In".into(), values: Some(vec![value]) }
        }
        Selector::Expression { key, operator, values } => NodeSelectorRequirement { key, operator, values },
    });
    let rules = affinity.node_affinity.get_or_insert_default();
    if let Some(weight) = weight {
        let preference = NodeSelectorTerm { match_expressions: Some(requirements.collect()), match_fields: None };
        let preferred = rules.preferred_during_scheduling_ignored_during_execution.get_or_insert_default();
        preferred.push(PreferredSchedulingTerm { preference, weight });
    } else {
        // Terms are alternatives, so rules that must all hold share one.
        let required = rules.required_during_scheduling_ignored_during_execution.get_or_insert_default();
        let mut term = required.node_selector_terms.pop().unwrap_or_default();
        term.match_expressions.get_or_insert_default().extend(requirements);
        required.node_selector_terms.push(term);
    }
}

fn label_selector(rule: &Field<'_>, selectors: Vec<Selector>) -> LabelSelector {
    let mut all = LabelSelector::default();
    for selector in selectors {
        match selector {
            Selector::Equal { key, value } => {
                if all.match_labels.get_or_insert_default().insert(key.clone(), value).is_some() {
                    rule.warn(format_args!("selects `{key}` twice, and only the last counts; use the operator In"));
                }
            }
            Selector::Expression { key, operator, values } => {
                all.match_expressions.get_or_insert_default().push(LabelSelectorRequirement { key, operator, values });
            }
        }
    }
    all
}

fn add_pod_rule(affinity: &mut Affinity, name: &str, term: PodAffinityTerm, weight: Option<i32>) {
    let (required, preferred) = if name == POD {
        let rules = affinity.pod_affinity.get_or_insert_default();
        (
            &mut rules.required_during_scheduling_ignored_during_execution,
            &mut rules.preferred_during_scheduling_ignored_during_execution,
        )
    } else {
        let rules = affinity.pod_anti_affinity.get_or_insert_default();
        (
            &mut rules.required_during_scheduling_ignored_during_execution,
            &mut rules.preferred_during_scheduling_ignored_during_execution,
        )
    };
    match weight {
        Some(weight) => {
            preferred.get_or_insert_default().push(WeightedPodAffinityTerm { pod_affinity_term: term, weight })
        }
        None => required.get_or_insert_default().push(term),
    }
}
