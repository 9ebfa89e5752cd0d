use proptest::collection::vec;
use proptest::prelude::*;

use super::{seeded, tree};
use crate::{Map, Value, scalar, yaml};

/// Any characters, with YAML's own syntax, numbers and words made likely.
fn any_text() -> impl Strategy<Value = String> {
    prop_oneof![
        vec(any::<char>(), 0..12).prop_map(String::from_iter),
        r#"[-ab :#,\[\]{}&*!|>'"%@`?<=~\\\n\r\t\u{85}\u{2028}\u{feff}]{0,6}"#,
        "[a/][-a :,.@=+]{0,4}",
        "[-+]?[0-9_.:xbe]{1,5}",
        "(?i)yes|no|on|off|true|null|y|<<|---",
    ]
}

fn any_tree() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![any_text().prop_map(Value::from), any_text().prop_map(|t| scalar::plain(&t))];
    leaf.prop_recursive(4, 32, 4, |inner| {
        let entry = (any_text().prop_map(Into::into), inner.clone());
        prop_oneof![
            vec(inner, 0..4).prop_map(Value::from),
            vec(entry, 0..4).prop_map(|entries| Map::from_iter(entries).into()),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_survives_as_key_and_value_also_for_another_reader(text in any_text()) {
        let value = Map::from([(text.as_str().into(), text.as_str().into())]).into();
        let written = yaml::to_string(&value);
        prop_assert_eq!(tree(&written), value);
        let other: serde_json::Value = serde_saphyr::from_str(&written).unwrap();
        prop_assert_eq!(other, serde_json::json!({ &text: &text }));
    }

    #[test]
    fn any_tree_survives_in_order(value in any_tree()) {
        let written = yaml::to_string(&value);
        prop_assert_eq!(yaml::to_string(&tree(&written)), written.as_str());
        prop_assert_eq!(tree(&written), value);
    }

    #[test]
    fn any_input_is_refused_with_a_line_or_survives(pieces in vec(any_text(), 0..4)) {
        match yaml::parse(&pieces.concat()) {
            Ok(value) => prop_assert_eq!(tree(&yaml::to_string(&value)), value),
            Err(error) => prop_assert!(error.line().is_some()),
        }
    }
}

#[test]
fn output_is_block_yaml_in_salts_layout() {
    let text = "\
tag: 1.10
mode: \"0755\"
ports:
- name: http
  image: registry:5000/web
- - yes
  - \"yes\"
empty:
  map: {}
  list: []
  nothing: null
";
    assert_eq!(yaml::to_string(&tree(text)), text);
}

#[test]
fn keys_of_any_length_survive() {
    for length in [1000, 1001, 5000] {
        let value = tree(&format!("- ? {}\n  : [a, {{b: c}}]\n  next: 1", "k".repeat(length)));
        assert_eq!(tree(&yaml::to_string(&value)), value);
    }
}

#[test]
fn a_literal_that_is_none_cannot_add_structure() {
    assert_eq!(tree(&yaml::to_string(&Value::Literal("a: b".into()))), "a: b".into());
}
