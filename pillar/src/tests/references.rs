use super::{load, tree};
use crate::yaml::MAX_DEPTH;
use crate::{Pillar, PillarError, ReferenceError, ReferenceFault, Value};

/// Resolves the key `x` of these parameters.
fn resolve_x(parameters: &str) -> Result<Value, ReferenceError> {
    let indented = parameters.replace('\n', "\n  ");
    match load(&format!("parameters:\n  {indented}")).unwrap().get("x") {
        Ok(value) => Ok(value.unwrap()),
        Err(PillarError::Reference { error, .. }) => Err(error),
        Err(other) => panic!("{other}"),
    }
}

/// `x` refers to `a0`, each `aN` is `link` with `@` standing for the next one, and the last is `end`.
fn chain(length: usize, link: &str, end: &str) -> String {
    let line = |n| format!("a{n}: {}\n", link.replace('@', &format!("a{}", n + 1)));
    format!("x: ${{a0}}\n{}a{length}: {end}", (0..length).map(line).collect::<String>())
}

#[test]
fn references_resolve_as_in_reclass() {
    for (parameters, expected) in [
        ("x: ${a:b}\na: {b: 1.10}", "1.10"),
        ("x: ${a}\na: ${b}\nb: [0755, {c: '${d}'}]\nd: '8'", "[0755, {c: '8'}]"),
        ("x: v${a}-${b}${c}\na: 1.10\nb: yes\nc:", "v1.10-yes"),
        ("x: ${a}${a}\na: 1", "'11'"),
        ("x: ${a:${b}}\na: {k: found}\nb: k", "found"),
        ("x: ${a:k:1}\na: ${b}\nb: ${c}\nc: {k: [no, found], broken: '${nope}'}", "found"),
        ("x: ${a}\na: {b: '${x:c}', c: 1}", "{b: 1, c: 1}"),
        ("x: $HOME {a} $ \\n \\\\ é}", r"'$HOME {a} $ \n \\ é}'"),
        ("x: \\${a} \\\\${a} \\$[a]\na: 1", r"'${a} \1 $[a]'"),
        ("x: <${a}>\na: \\${b}", "<${b}>"),
        ("x: ${a\\}}\na}: 1", "1"),
    ] {
        assert_eq!(resolve_x(parameters), Ok(tree(expected)), "{parameters}");
    }
}

#[test]
fn the_node_and_its_facts_fill_in_what_the_pillar_leaves_out() {
    for (parameters, expected) in [
        ("x: ${linux:system:name}\nlinux: {system: {domain: lab}}", "cmp01"),
        ("x: ${linux:system:name}\nlinux: {system: {name: own}}", "own"),
        ("x: ${grains:os} ${grains:ipv4:0}\ngrains: {os: Own}", "Own 10.0.0.1"),
        ("x: ${grains:motd}\ntoken: secret", "${token}"),
        ("x: ${host:motd}\nhost: ${grains}\ntoken: secret", "${token}"),
    ] {
        assert_eq!(resolve_x(parameters), Ok(expected.into()), "{parameters}");
    }
}

#[test]
fn without_a_node_its_name_asks_for_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "parameters: {x: '${linux:system:name}'}").unwrap();
    let pillar = Pillar::load(file.path(), None, &Value::Null).unwrap();
    assert!(pillar.get("x").unwrap_err().to_string().contains("--node"));
}

#[test]
fn faults_name_the_key_and_the_chain() {
    for (parameters, expected) in [
        ("x: {k: [1, '${a}']}\na: v${b:c}", "x:k:1 -> ${a} -> ${b:c}: undefined"),
        ("x: ${a}\na: ${b}\nb: ${a}", "x -> ${a} -> ${b} -> ${a}: the references form a cycle"),
        ("x: {k: '${x}'}", "x:k -> ${x} -> ${x}: the references form a cycle"),
        ("x: ${x:k}", "x -> ${x:k} -> ${x:k} -> ${x:k}: the references form a cycle"),
        ("x: v${a}\na: [1]", "x -> ${a}: a list or a map"),
        ("x: pass${word", "x: a `${` is never closed"),
        ("x: \"${\\e[2J}\"", "x -> ${\\u{1b}[2J}: undefined"),
    ] {
        let message = resolve_x(parameters).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn a_broken_reference_matters_only_where_it_is_needed() {
    let pillar = load("parameters: {a: '${b}', b: {good: 1, bad: '${nope}'}}").unwrap();
    assert_eq!(pillar.get("a:good").unwrap(), Some(1.into()));
    assert_eq!(pillar.get("a:absent").unwrap(), None);
    let message = pillar.resolve_all().unwrap_err().to_string();
    assert!(message.contains("pillar.yml: a -> ${b} -> ${nope}: undefined"), "{message}");
}

#[test]
fn text_in_a_plain_file_is_literal() {
    let text = r"kubernetes: {a: '${HOME} \${x}'}";
    assert_eq!(load(text).unwrap().resolve_all().unwrap(), tree(text));
}

#[test]
fn an_empty_or_cut_off_file_is_not_an_empty_pillar() {
    for text in ["", "param", "parameters:\n", "- a"] {
        assert!(matches!(load(text), Err(PillarError::NotAMap { .. })), "{text}");
    }
}

#[test]
fn depth_is_bounded() {
    assert!(resolve_x(&chain(MAX_DEPTH - 1, "['${@}']", "end")).is_ok());
    let nested = format!("x: {}", "${".repeat(100_000));
    for parameters in [chain(MAX_DEPTH, "${@}", "end"), chain(40, "[['${@}']]", "end"), nested] {
        assert_eq!(resolve_x(&parameters).unwrap_err().fault, ReferenceFault::TooDeep);
    }
}

#[test]
fn expansion_is_bounded_even_when_it_yields_nothing() {
    for end in ["''", &"x".repeat(100_000)] {
        let error = resolve_x(&chain(40, "${@}${@}", end)).unwrap_err();
        assert_eq!(error.fault, ReferenceFault::TooLarge);
    }
}
