use std::fs;

use tempfile::TempDir;

use super::{load, tree};
use crate::{Pillar, PillarError, ReferenceFault, Value};

const NODE: &str = "nodes/rack/cmp01.lab.yml";

fn inventory<P: AsRef<str>, T: AsRef<str>>(files: impl IntoIterator<Item = (P, T)>) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path.as_ref());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.as_ref()).unwrap();
    }
    folder
}

fn node(folder: &TempDir) -> Result<Pillar, PillarError> {
    Pillar::load(folder.path(), Some(&"cmp01.lab".parse().unwrap()), &Value::Null)
}

/// The parameter `x`, from one class for each of the `layers`.
fn merged(layers: &[&str]) -> Result<Value, ReferenceFault> {
    let classes =
        layers.iter().enumerate().map(|(n, text)| (format!("classes/{n}.yml"), format!("parameters: {{{text}}}")));
    let folder = inventory(classes.chain([(NODE.into(), format!("classes: {:?}", Vec::from_iter(0..layers.len())))]));
    match node(&folder).unwrap().get("x") {
        Ok(value) => Ok(value.unwrap()),
        Err(PillarError::Reference { error, .. }) => Err(error.fault),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn classes_merge_depth_first_and_once() {
    let folder = inventory([
        (NODE, "{classes: [app.left, app.right, app], applications: [~ntp], parameters: {x: [node]}}"),
        ("classes/app/init.yml", "{applications: [ntp, ssh], parameters: {x: [app], site: east}}"),
        ("classes/app/left.yaml", "{classes: [app, .empty], parameters: {x: [left]}}"),
        (
            "classes/app/right.yml",
            "{classes: [app, '..site.${site}'], applications: [~ssh, dns], parameters: {x: [right]}}",
        ),
        ("classes/app/empty.yml", ""),
        ("classes/site.east.yml", "parameters: {x: ['${_reclass_:name:short}']}"),
    ]);
    let pillar = node(&folder).unwrap();
    assert_eq!(pillar.get("x").unwrap(), Some(tree("[app, left, cmp01, right, node]")));
    assert_eq!(pillar.classes(), ["app", "app.empty", "app.left", "site.east", "app.right"]);
    assert_eq!(pillar.applications(), ["dns"]);

    let by_file = Pillar::load(&folder.path().join(NODE), None, &Value::Null).unwrap();
    assert_eq!(by_file.resolve_all().unwrap(), pillar.resolve_all().unwrap());
    assert!(Pillar::sources(&folder.path().join(NODE)).contains(&folder.path().join("classes")));
}

#[test]
fn values_merge_as_in_reclass() {
    for (layers, expected) in [
        (&["x: {a: 1, b: [1]}", "x: {a: 1.10, b: [2]}"][..], "{a: 1.10, b: [1, 2]}"),
        (&["x: {a: [1], b: 1}", "x: {~a: [2]}", "x: {a: [3]}"], "{a: [2, 3], b: 1}"),
        (&["x: {a: 1}", "~x: null"], "null"),
        (&["x: null", "x: {a: 1}"], "{a: 1}"),
        (&["x: '${t}', t: {a: [1], b: [1]}", "x: {a: [2], ~b: [2]}", "t: {c: 3}"], "{a: [1, 2], b: [2], c: 3}"),
        (&["x: {a: [1]}", "x: '${t}', t: {~a: [2]}"], "{a: [1, 2]}"),
        (&["x: '${y:2}', y: [a]", "y: '${t}', t: [b, c]"], "c"),
        (&["x: '${y:a}', y: '${t}', t: {a: 1, b: '${nope}'}", "y: {c: '$[ exports:c ]'}"], "1"),
        (&["x: '${nope}'", "x: 'v${t}', t: 1"], "v1"),
        (&["=x: [{~a: 1}]"], "[{~a: 1}]"),
    ] {
        assert_eq!(merged(layers), Ok(tree(expected)), "{layers:?}");
    }
}

#[test]
fn what_reclass_cannot_merge_is_refused() {
    for (layers, expected) in [
        (&["x: {a: 1}", "x: null"][..], ReferenceFault::Clash),
        (&["x: [1]", "x: null", "x: [2]"], ReferenceFault::Clash),
        (&["x: 1", "x: {a: 1}"], ReferenceFault::Clash),
        (&["x: '${t}', t: [1]", "x: {a: 1}"], ReferenceFault::Clash),
        (&["=x: 1", "~x: 2"], ReferenceFault::Constant),
        (&["x: '${nope}'", "x: {a: 1}"], ReferenceFault::Undefined),
        (&["x: '${x}'", "x: {a: 1}"], ReferenceFault::Cycle),
        (&["x: {a: '$[ exports:a ]'}"], ReferenceFault::Query),
    ] {
        assert_eq!(merged(layers), Err(expected), "{layers:?}");
    }
}

#[test]
fn merged_references_cannot_expand_without_bound() {
    let link = |n: usize| format!("a{n}: {{l: '${{a{0}}}', r: '${{a{0}}}'}}, ", n + 1);
    let links = (0..28).map(link).collect::<String>() + "a28: {}, x: '${a0}'";
    assert_eq!(merged(&[&links, "x: {}"]), Err(ReferenceFault::TooLarge));
}

#[test]
fn faults_name_the_files_and_the_chain() {
    let start = (NODE, "classes: [a]");
    for (files, expected) in [
        (&[start, ("classes/a.yml", "classes: [b]")][..], "a.yml: cmp01.lab -> a -> b: no such class"),
        (&[start, ("classes/a.yml", "classes: [b]"), ("classes/b.yml", "classes: [a]")], "a -> b -> a: the classes"),
        (&[start, ("classes/a.yml", ""), ("classes/a/init.yml", "")], "a.yml define the same name"),
        (&[start, ("nodes/cmp01.lab.yaml", "")], "cmp01.lab.yml define the same name"),
        (&[start, ("classes/a.yml", "classes: b")], "a.yml: `classes` should be a list, not text"),
        (&[start, ("classes/a.yml", "a: 1\na: 2")], "a.yml: line 2: duplicate key"),
        (&[(NODE, "")], "was the file cut off?"),
        (&[("nodes/app.yml", ""), ("nodes/cmp01.yml", "")], "it has cmp01, app"),
        (&[("classes/a.yml", "")], "not a reclass inventory"),
    ] {
        let message = node(&inventory(files.iter().copied())).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
    let message = Pillar::load(inventory([start]).path(), None, &Value::Null).err().unwrap().to_string();
    assert!(message.ends_with("--node; it has cmp01.lab"), "{message}");
    let message = load("{classes: [a], parameters: {}}").err().unwrap().to_string();
    assert!(message.contains("`classes` needs an inventory"), "{message}");
}

#[test]
fn linked_folders_are_followed_but_not_in_circles() {
    let folder =
        inventory([(NODE, "classes: [service.a]"), ("formula/a.yml", "parameters: {x: 1}"), ("classes/b.yml", "")]);
    std::os::unix::fs::symlink("../formula", folder.path().join("classes/service")).unwrap();
    std::os::unix::fs::symlink("../classes", folder.path().join("formula/back")).unwrap();
    assert_eq!(node(&folder).unwrap().get("x").unwrap(), Some(1.into()));
}

#[test]
fn classes_nest_to_any_depth() {
    let class = |n| (format!("classes/c{n}.yml"), format!("{{classes: [c{}], parameters: {{x: [{n}]}}}}", n + 1));
    let ends = [(NODE.into(), "classes: [c0]".into()), ("classes/c2000.yml".into(), String::new())];
    let x = node(&inventory((0..2000).map(class).chain(ends))).unwrap().get("x").unwrap();
    assert_eq!(x, Some(Value::List((0..2000).rev().map(Value::from).collect())));
}
