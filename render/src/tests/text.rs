//! Any string is the same string after the trip through a manifest file.

use granary_pillar::Value;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::{MINIMAL, parse, render, workload};
use crate::Manifest;

fn file_of(object: &serde_json::Value) -> String {
    let json = serde_json::value::to_raw_value(object).unwrap();
    Manifest { json, ..workload(&render(MINIMAL)).clone() }.file_text("test")
}

#[test]
fn what_yaml_1_1_would_retype_is_quoted_as_key_and_as_value() {
    let words = "yes No ON off y N ~ null 12:30 0755 0o7 0x1F 1e3 1_000 1.10 .inf 2001-12-14 = <<";
    for word in words.split(' ') {
        let file = file_of(&json!({ word: word }));
        assert_eq!(file.lines().nth(1), Some(&*format!(r#""{word}": "{word}""#)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_string_survives(text in r#"(?s).{0,100}|[-0-9a:#'"\\ \t\r\n.e_\x00\x85\u{2028}]{0,8}"#) {
        let read = parse(&file_of(&json!({ "value": text })));
        prop_assert_eq!(read.get("value"), Some(&Value::Text(text.into())));
    }
}
