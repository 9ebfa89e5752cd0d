use proptest::prelude::*;

use super::seeded;
use crate::{Glob, NodeName, NodeNameError, Target, TargetError, Value};

#[test]
fn globs_match_as_pythons_fnmatch() {
    for (pattern, matching, other) in [
        ("web*", "web", "Web1"),
        ("*a*b", "aab/ab", "aaba"),
        ("a?", "aň", "a"),
        ("[a-c1]", "b", "-"),
        ("[!a-c]", "d", "b"),
        ("[^1]", "1", "2"),
        ("[]a]", "]", "b"),
        ("[!]]", "a", "]"),
        ("[a-]", "-", "b"),
        ("[z-ab]", "b", "z"),
        ("[a", "[a", "a"),
        ("{a,b}", "{a,b}", "a"),
        ("\\*", "\\a", "*"),
        ("", "", "a"),
    ] {
        let glob = Glob::new(pattern).unwrap();
        assert!(glob.matches(matching) && !glob.matches(other), "{pattern}");
    }
}

#[test]
fn many_stars_do_not_backtrack_without_end() {
    assert!(!Glob::new(&("*a".repeat(100) + "b")).unwrap().matches(&"a".repeat(253)));
}

fn by_definition(pattern: &[u8], text: &[u8]) -> bool {
    match (pattern, text) {
        ([b'*', rest @ ..], _) => (0..=text.len()).any(|skip| by_definition(rest, &text[skip..])),
        ([p, rest @ ..], [t, text @ ..]) => (p == t || *p == b'?') && by_definition(rest, text),
        _ => pattern.is_empty() && text.is_empty(),
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn stars_match_by_their_definition(pattern in "[ab*?]{0,6}", text in "[ab]{0,6}") {
        let expected = by_definition(pattern.as_bytes(), text.as_bytes());
        prop_assert_eq!(Glob::new(&pattern).unwrap().matches(&text), expected);
    }
}

#[test]
fn a_target_is_one_or_more_globs() {
    let selected = |target| {
        let target = Target::glob(target).unwrap();
        let nodes = ["db1.lab", "db2.lab", "web"].into_iter();
        nodes.filter(|node| target.matches(&node.parse().unwrap(), &Value::Null)).collect::<Vec<_>>()
    };
    assert_eq!(selected("db1*, web"), ["db1.lab", "web"]);
    assert_eq!(selected("db[1,2]*"), ["db1.lab", "db2.lab"]);
    assert!(selected("db1").is_empty());
    assert_eq!(Target::glob(" ").unwrap_err(), TargetError::Empty);
    assert!(matches!(Target::glob(&"a,".repeat(Glob::MAX_BYTES)), Err(TargetError::Glob(_))));
}

#[test]
fn a_node_name_has_a_short_form_and_a_key() {
    let node: NodeName = serde_json::from_str("\"Db_1.Lab\"").unwrap();
    assert_eq!((node.short(), node.key().as_str()), ("Db_1", "db_1.lab"));
    assert_eq!(serde_json::to_string(&node).unwrap(), "\"Db_1.Lab\"");
    assert!(serde_json::from_str::<NodeName>("\"..\"").is_err());
}

#[test]
fn a_node_name_is_safe_as_a_file_name() {
    let longest = "a.".repeat(95) + &"a".repeat(63);
    assert!(longest.parse::<NodeName>().is_ok());
    for (name, error) in [
        ("", NodeNameError::Start),
        ("..", NodeNameError::Start),
        ("-a", NodeNameError::Start),
        ("a/b", NodeNameError::Character('/')),
        ("a\n", NodeNameError::Character('\n')),
        ("a..b", NodeNameError::Label),
        ("a.", NodeNameError::Label),
        (&"a".repeat(64), NodeNameError::Label),
        (&format!("a{longest}"), NodeNameError::TooLong),
    ] {
        assert_eq!(name.parse::<NodeName>(), Err(error), "{name}");
    }
}
