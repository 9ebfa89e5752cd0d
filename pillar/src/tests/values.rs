use super::tree;
use crate::Typed::{Bool, Float, Int, Null, Text};
use crate::Value;

#[test]
fn unquoted_scalars_have_salts_types_and_their_own_spelling() {
    let cases = [
        ("yes", Bool(true)),
        ("Off", Bool(false)),
        ("0", Int(0)),
        ("000", Int(0)),
        ("0755", Int(755)),
        ("-0755", Int(-493)),
        ("0x1F", Int(31)),
        ("0b101", Int(5)),
        ("+1_000", Int(1000)),
        ("12:30", Int(750)),
        ("-9223372036854775808", Int(i64::MIN)),
        ("1.10", Float(1.1)),
        (".5", Float(0.5)),
        ("1.", Float(1.0)),
        ("1.5e+3", Float(1500.0)),
        ("1:30.5", Float(90.5)),
        ("-.inf", Float(f64::NEG_INFINITY)),
        ("9223372036854775808", Text("9223372036854775808")),
    ];
    for (spelling, typed) in cases {
        assert_eq!(tree(spelling), Value::Literal(spelling.into()));
        assert_eq!(tree(spelling).typed(), typed, "{spelling}");
        assert_eq!(tree(&format!("'{spelling}'")).typed(), Text(spelling));
    }
}

#[test]
fn near_misses_are_text() {
    for text in "y n yEs 089 0o7 0x 1e3 1.0e3 -.5 . 1.2.3 12:60 01:30 2024-01-31 _1 inf".split(' ') {
        assert_eq!(tree(text), text.into());
    }
}

#[test]
fn null_is_the_empty_text() {
    for spelling in ["", "~", "null", "NULL", "# only a comment"] {
        let value = tree(spelling);
        assert_eq!((value.typed(), value.as_text()), (Null, Some("")));
    }
}

#[test]
fn paths_go_through_maps_and_lists() {
    let value = tree("a: {b: [x, {c: 7, d: on, e: '7'}]}");
    assert_eq!(value.at("a:b:1:c").and_then(Value::as_int), Some(7));
    assert_eq!(value.at("a:b:1:d").and_then(Value::as_bool), Some(true));
    assert_eq!(value.at("a:b:1:e").and_then(Value::as_int), None);
    assert_eq!([value.at("a:b:2"), value.at("a:b:0:x"), value.at("")], [None; 3]);
}

#[test]
fn merging_joins_maps_appends_lists_and_replaces_the_rest() {
    let mut value = tree("{a: {x: 1, y: [1]}, b: {x: 1}, c: 1}");
    value.merge(tree("{a: {y: [2], z: 3}, b: text, d: 4}"));
    assert_eq!(value, tree("{a: {x: 1, y: [1, 2], z: 3}, b: text, c: 1, d: 4}"));
}

#[test]
fn serde_sees_what_salt_sees() {
    let json = serde_json::to_string(&tree("{z: [yes, 0755, 1.10, '1.10', ~], 80: y}")).unwrap();
    assert_eq!(json, r#"{"z":[true,755,1.1,"1.10",null],"80":"y"}"#);
}
