use proptest::prelude::*;

use super::{seeded, tree};
use crate::{Deadline, Glob, NodeName, NodeNameError, Target, TargetError, TargetType, Value};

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
    assert!(matches!(Target::glob(&"a,".repeat(Glob::MAX_BYTES)), Err(TargetError::Malformed { .. })));
}

/// Tries a compound target on a node named `web1`.
fn verdict(target: &str, grains: &str, deadline: Deadline) -> Result<bool, String> {
    let target = Target::parse(target, TargetType::Compound).map_err(|error| error.to_string())?;
    target.try_matches(&"web1".parse().unwrap(), &tree(grains), deadline).map_err(|error| error.to_string())
}

#[test]
fn patterns_see_values_as_python_prints_them() {
    let grains = r#"{flag: yes, tag: 1.10, big: 1.0e+20, grid: [[1, a]], ports: [{port: 80}], motd: "Hi\n"}"#;
    for term in ["G@flag:true", "G@tag:1.1", "G@big:1e+20", "G@grid:?1,?'a'?", "G@ports:{'port'*80}", "P@motd:hi$"] {
        assert_eq!(verdict(term, grains, Deadline::start()), Ok(true), "{term}");
    }
}

#[test]
fn a_flaw_is_pointed_at() {
    let message = verdict("é* or\tor b", "", Deadline::start()).unwrap_err();
    let expected = "bad target at character 7: expected a target, such as web* or G@os:Debian\n  é* or or b\n        ^";
    assert_eq!(message, expected);
    for (target, column, words) in [
        ("a and (b or c", 7, "never closed"),
        ("a)", 2, "has no `(`"),
        ("(a b)", 4, "or `)`"),
        ("a and G@os", 11, "os:Debian"),
        ("a or P@os:(?:x", 15, "regular expression"),
        ("P@a:b:*x", 7, "regular expression"),
        ("a or N@group", 6, "not supported"),
        ("S@10.1.2.3/8", 3, "write 10.0.0.0/8"),
        (&"(".repeat(100_000), 66, "nest"),
        (&"a or ".repeat(2000), 5121, "terms"),
        (&format!("G@{}", ":".repeat(100)), 68, "delimiters"),
    ] {
        let message = verdict(target, "", Deadline::start()).unwrap_err();
        assert!(message.contains(&format!("character {column}:")) && message.contains(words), "{message}");
    }
}

#[test]
fn a_costly_target_is_an_error_even_under_not() {
    let grains = format!("{{short: {}, long: {}}}", "a".repeat(60), "a".repeat(5000));
    let verdict = |target| verdict(target, &grains, Deadline::start());
    assert!(verdict(r"not P@short:(a|aa)+\1b").unwrap_err().contains("backtracks"));
    assert!(verdict("not P@long:(?!b)").unwrap_err().contains("4 KiB"));
    assert_eq!(verdict("not P@long:(a+)+b"), Ok(true));
}

#[test]
fn matching_stops_at_the_deadline() {
    let nested = "{a: ".repeat(40) + "x" + &"}".repeat(40);
    let exponential = format!("G@{}y", "*:".repeat(40));
    let soon = Deadline(std::time::Instant::now() + std::time::Duration::from_millis(20));
    assert!(verdict(&exponential, &nested, soon).unwrap_err().contains("cut off at node web1"));
}

/// A compound target over the terms `web1` and `db`, and whether it selects `web1`.
fn formulas() -> impl Strategy<Value = (String, bool)> {
    let term = any::<bool>().prop_map(|holds| (if holds { "E@(web1)" } else { "db" }.to_owned(), holds));
    term.prop_recursive(4, 24, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|(text, holds)| (format!("not({text})"), !holds)),
            [inner.clone(), inner.clone(), inner]
                .prop_map(|[a, b, c]| { (format!("({})or({}) and ( {} )", a.0, b.0, c.0), a.1 || (b.1 && c.1)) }),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn compound_targets_follow_boolean_logic((target, holds) in formulas()) {
        prop_assert_eq!(verdict(&target, "", Deadline::start()), Ok(holds));
    }

    #[test]
    fn any_text_is_matched_or_pointed_at(target in r"([GPESL][|é]?@|not|or|[ ()\[\]\\:|*aé\x{a0}]){1,10}") {
        if let Err(message) = verdict(&target, "{a: {é: [a, {a: 1}]}}", Deadline::start()) {
            prop_assert!(message.ends_with('^') || target.trim().is_empty(), "{}", message);
        }
    }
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
