use super::{load, tree};
use crate::{GrainError, Value, grain};

fn from_pool(pool: &str) -> Result<Value, GrainError> {
    let text = format!("parameters: {{tag: 1.10, kubernetes: {{pool: {pool}}}}}");
    grain::from_pillar(&load(&text).unwrap())
}

#[test]
fn only_the_named_keys_leave_the_pillar() {
    let pool = "{token: secret, broken: '${nope}', configmap: {c: 1}, local_volumes: {v: 1},
        service: {local: {tag: '${tag}'}, web: {role: '${linux:system:name}'}}}";
    let expected = "kubernetes: {service: {tag: 1.10}, services: {web: {role: cmp01}},
        configmap: {c: 1}, local_volumes: {v: 1}}";
    assert_eq!(from_pool(pool).unwrap(), tree(expected));
}

#[test]
fn nothing_to_run_has_to_be_said() {
    assert_eq!(from_pool("{service: {}}").unwrap(), tree("kubernetes: {}"));
    for pool in ["null", "{}", "{service: }", "{service: [a]}", "{service: {local: }}"] {
        let message = from_pool(pool).unwrap_err().to_string();
        assert!(message.contains("kubernetes:pool:service"), "{message}");
        assert!(message.contains("the last grain is kept"), "{message}");
    }
}

#[test]
fn a_grain_cut_off_before_its_definition_is_refused() {
    for outline in ["kubernetes:\n  service:\n    ", "kubernetes:\n  services:\n    "] {
        for length in 0..=outline.len() {
            let message = grain::parse(&outline[..length]).unwrap_err().to_string();
            assert!(message.contains("the last grain is kept"), "{length}: {message}");
        }
    }
}

#[test]
fn a_grain_may_ask_for_nothing() {
    for text in ["{}", "rack: r1", "kubernetes: {}", "kubernetes: {service: {}, services: {}}"] {
        assert_eq!(grain::parse(text).unwrap(), tree(text));
    }
}

#[test]
fn the_size_limit_holds_for_files_aliases_and_pillars() {
    let of_size = |bytes: usize| format!("a: {}", "x".repeat(bytes - 3));
    assert!(grain::parse(&of_size(grain::MAX_BYTES)).is_ok());
    let half = "x".repeat(grain::MAX_BYTES / 2);
    for outcome in [
        grain::parse(&of_size(grain::MAX_BYTES + 1)),
        grain::parse(&format!("a: &a {half}\nb: *a")),
        from_pool(&format!("{{service: {{local: {{a: &a {half}, b: *a}}}}}}")),
    ] {
        assert!(matches!(outcome, Err(GrainError::TooLarge)));
    }
}

#[test]
fn the_limit_on_values_is_the_same_for_reading_and_writing() {
    let with_values = |count: usize| format!("a: [{}]", "x,".repeat(count - 1));
    assert!(grain::to_text(&grain::parse(&with_values(grain::MAX_VALUES)).unwrap()).is_ok());
    let one_more = with_values(grain::MAX_VALUES + 1);
    for refusal in [grain::parse(&one_more).unwrap_err(), grain::to_text(&tree(&one_more)).unwrap_err()] {
        assert!(refusal.to_string().contains("150000 values"), "{refusal}");
    }
}

#[test]
fn a_grain_overrides_facts_but_not_the_id() {
    let facts = tree("{id: host, os: Debian, ipv4: [a]}");
    let merged = grain::merge(&"cmp01".parse().unwrap(), facts, tree("{id: ctl01, ipv4: [b]}"));
    assert_eq!(merged, tree("{id: cmp01, os: Debian, ipv4: [b]}"));
}
