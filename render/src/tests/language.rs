//! Every key of the language. The end-to-end tests give the same fixtures to a real API server.

use std::collections::BTreeSet;

use granary_pillar::Value;
use insta::assert_snapshot;
use serde_json::json;

use super::outline::{complaints, manifests, outline, unmarked};
use super::spellings::SPELLINGS;
use super::{CONTEXT, parse, render};
use crate::Rendering;

const DEFINITIONS: &str = include_str!("fixtures/definitions.yml");

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("    {line}\n")).collect()
}

/// The control pillar with all the definitions as its services.
pub fn whole_pillar() -> String {
    include_str!("fixtures/control.yml").to_owned() + &indented(DEFINITIONS)
}

pub fn render_control(pillar: &str) -> Rendering {
    crate::control(&CONTEXT, &crate::tests::Nowhere, &parse(pillar))
}

fn render_on_a_node() -> Rendering {
    render(&format!("services:\n{}", indented(DEFINITIONS)))
}

#[test]
fn every_key_of_a_definition_is_rendered() {
    assert_snapshot!(outline(&manifests(&render_control(&whole_pillar()), |key| key.starts_with("service:"))));
}

#[test]
fn every_key_of_the_control_pillar_is_rendered() {
    assert_snapshot!(outline(&manifests(&render_control(&whole_pillar()), |key| !key.starts_with("service:"))));
}

#[test]
fn a_node_gets_the_same_objects_but_pinned_and_without_a_token() {
    let (control, node) = (render_control(&whole_pillar()), render_on_a_node());
    let (free, pinned) = (manifests(&control, |key| key.starts_with("service:")), manifests(&node, |_| true));
    assert_eq!(free.len(), pinned.len());
    for (free, pinned) in free.into_iter().zip(pinned) {
        let (mut expected, found) = (unmarked(free), unmarked(pinned));
        if let Some(template) = expected.pointer_mut("/spec/template") {
            if let Some(label) = template["metadata"]["labels"].get_mut(crate::TEMPLATE_LABEL) {
                *label = json!(pinned.pod_digest);
            }
            let pod = &mut template["spec"];
            if pod.get("serviceAccountName").is_none() {
                pod["automountServiceAccountToken"] = json!(false);
            }
            let required = &mut pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
            required["nodeSelectorTerms"] = json!(["hv07.example.org", "hv07"].map(|name| {
                let mut term = required["nodeSelectorTerms"][0].clone();
                term["matchFields"] = json!([{"key": "metadata.name", "operator": "In", "values": [name]}]);
                term
            }));
        }
        assert_eq!((found, pinned.apply), (expected, free.apply));
    }
}

#[test]
fn what_looks_wrong_or_does_nothing_only_warns() {
    let rendering = render_control(include_str!("fixtures/suspect.yml"));
    assert_eq!(manifests(&rendering, |_| true).len(), 6);
    assert_snapshot!(complaints(&rendering));
}

#[test]
fn what_the_api_would_refuse_is_refused_first() {
    assert_snapshot!(complaints(&render_control(include_str!("fixtures/faulty_control.yml"))));
}

#[test]
fn a_control_pillar_that_is_switched_off_neither_applies_nor_removes() {
    let rendering = render_control(&whole_pillar().replace("control:\n  enabled: True", "control:\n  enabled: False"));
    assert_eq!((rendering.units.len(), rendering.faults.len()), (0, 1));
}

/// An unknown key is answered with the known ones, so a stray key in every map draws out the whole language.
#[test]
fn the_fixtures_leave_out_no_key() {
    fn with_stray_keys(value: &Value) -> Value {
        if let Some(map) = value.as_map() {
            let entries = map.iter().map(|(key, value)| (key.clone(), with_stray_keys(value)));
            return granary_pillar::Map::from_iter(entries.chain([("stray-entry".into(), parse("{}"))])).into();
        }
        value.as_list().map_or_else(|| value.clone(), |items| Vec::from_iter(items.iter().map(with_stray_keys)).into())
    }
    let answers =
        complaints(&crate::control(&CONTEXT, &crate::tests::Nowhere, &with_stray_keys(&parse(&whole_pillar()))));
    let lists = answers.lines().filter_map(|line| line.split_once("unknown key; use "));
    let known: BTreeSet<_> = lists.flat_map(|(_, keys)| keys.split(", ")).collect();
    assert!(known.len() > 100, "{answers}");

    let written = whole_pillar() + include_str!("fixtures/project.yml") + &SPELLINGS.concat().join(" ");
    let used: BTreeSet<_> = written.split([' ', '\n', '{']).filter_map(|word| word.strip_suffix(':')).collect();
    assert_eq!(Vec::from_iter(known.difference(&used)), Vec::<&&str>::new());
}
