use std::mem::discriminant;

use super::tree;
use crate::yaml::{self, Fault, MAX_DEPTH};

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let expected = tree("a:\n  b: Plzeň\n  c: [1]\n");
    for saved in [
        "\u{feff}a:\n  b: Plzeň\n  c: [1]\n",
        "a:\r\n  b: Plzeň\r\n  c:\r\n  - 1\r\n",
        "# note\n---\na: # note\n  b: Plzeň\n  c: [1]\n...\n",
        "a:\n  b: !!python/unicode 'Plzeň'\n  c: [!!int '1']",
        "{\n\t\"a\": {\n\t\t\"b\":\"Plze\\u0148\",\n\t\t\"c\": [1]\n\t}\n}",
    ] {
        assert_eq!(yaml::decode(saved.as_bytes()).unwrap(), expected, "{saved}");
    }
}

#[test]
fn block_scalars_get_unix_line_ends_and_none_added() {
    assert_eq!(tree("a: |\r\n  1\r\n  2\r\nb: |\r\n  3"), tree(r#"{a: "1\n2\n", b: "3"}"#));
}

#[test]
fn tabs_in_block_scalars_are_text() {
    let value = tree("- |2\n  \tmake\n- a: |\n    all:\n    \tcc\n");
    assert_eq!(value, tree(r#"["\tmake\n", {a: "all:\n\tcc\n"}]"#));
}

#[test]
fn own_keys_beat_merged_ones_and_the_first_merge_wins() {
    let value = tree("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b], '<<': *b}");
    assert_eq!(value.get("c"), Some(&tree("{x: 3, y: 1, z: 2, '<<': {y: 2, z: 2}}")));
}

#[test]
fn faults_name_their_line_and_never_quote_the_input() {
    let syntax = || Fault::Syntax(String::new());
    let cases: [(&[u8], usize, Fault); 18] = [
        (b"a:\n\tb: hunter2\n", 2, Fault::Tab),
        (b"a:\n  b: hunter2\n\tc: 1\n", 3, Fault::Tab),
        (b"a:\n  b: 'x'\n\tc: 1\n", 3, Fault::Tab),
        (b"a:\n  b:\n  \tc: 1\n", 3, Fault::Tab),
        (b"a:\n  -\n  \t- c\n", 3, Fault::Tab),
        (b"a:\n\t- b\n", 2, Fault::Tab),
        (b"hunter2: 1\nb: 2\nhunter2: 3\n", 3, Fault::DuplicateKey),
        (b"a: hunter2\n---\nb: 2\n", 2, Fault::SeveralDocuments),
        (b"a: 1\nb: hunter2\xe9\n", 2, Fault::Encoding),
        (b"\xff\xfea\0:\0", 1, Fault::Encoding),
        (b"a\0:\0 \x001\0", 1, Fault::Encoding),
        (b"a: 1\nb: !hunter2 x\n", 2, Fault::Tag),
        (b"a: {{ hunter2 }}\n", 1, Fault::ComplexKey),
        (b"a:\n  <<: hunter2\n", 2, Fault::Merge),
        (b"a: &hunter2 [*hunter2]\n", 1, Fault::RecursiveAlias),
        (b"a: 1\nb: *hunter2\n", 2, syntax()),
        (b"a: @hunter2\n", 1, syntax()),
        (b"a: 'hunter2", 1, syntax()),
    ];
    for (input, line, fault) in cases {
        let error = yaml::decode(input).unwrap_err();
        let context = format!("{}: {error}", input.escape_ascii());
        assert_eq!(discriminant(error.fault()), discriminant(&fault), "{context}");
        assert!(error.to_string().starts_with(&format!("line {line}: ")), "{context}");
        assert!(!format!("{error} {error:?}").contains('@'), "{context}");
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{context}");
    }
}

#[test]
fn nesting_is_bounded_also_through_aliases() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(yaml::parse(&nested(MAX_DEPTH)).is_ok());
    let aliased = format!("a: &a {}\nb: [*a]", nested(MAX_DEPTH - 1));
    for text in [nested(MAX_DEPTH + 1), nested(100_000), "- ".repeat(100_000), aliased] {
        assert!(matches!(yaml::parse(&text).unwrap_err().fault(), Fault::TooDeep));
    }
}

#[test]
fn aliases_are_bounded_in_values_and_in_bytes() {
    let doubling = |levels: usize, seed: &str| {
        let double = |n| format!("- &a{} [*a{n}, *a{n}]\n", n + 1);
        format!("- &a0 '{seed}'\n{}", (0..levels).map(double).collect::<String>())
    };
    for text in [doubling(40, ""), doubling(10, &"x".repeat(100_000))] {
        assert!(matches!(yaml::parse(&text).unwrap_err().fault(), Fault::TooManyAliases { .. }));
    }
}

#[test]
fn errors_from_a_file_name_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pillar.yml");
    let message = || yaml::read(&path).unwrap_err().to_string();
    assert!(message().ends_with("pillar.yml: cannot read the file"));
    std::fs::write(&path, "a: 1\na: 2\n").unwrap();
    assert!(message().contains("pillar.yml: line 2: duplicate key"));
    std::fs::File::create(&path).unwrap().set_len(yaml::MAX_BYTES as u64 + 1).unwrap();
    assert!(message().contains("pillar.yml: larger than the limit of 64 MiB"));
}

#[test]
fn a_no_break_space_is_named_unless_it_is_text() {
    for text in ["a:\n\u{a0}\u{a0}b: 1", "a:\n  b:\u{a0}1\n  c: 2", "a:\n  {b:\u{a0}1}", "a: 1\nb:\u{a0}2\nc: 3"] {
        let message = yaml::parse(text).unwrap_err().to_string();
        assert!(message.starts_with("line 2: a no-break space"), "{text}: {message}");
    }
    assert_eq!(yaml::parse("a: Prix:\u{a0}5").unwrap().get("a"), Some(&"Prix:\u{a0}5".into()));
}
