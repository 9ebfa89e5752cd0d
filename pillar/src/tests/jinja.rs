//! Templates render as in Salt.

use std::sync::Arc;

use tempfile::TempDir;

use super::tree;
use crate::jinja::{Scope, Templates};

pub fn file_root(files: &[(&str, &str)]) -> (TempDir, Templates) {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let templates = Templates::new(vec![root.path().into()]);
    (root, templates)
}

pub fn scope() -> Scope {
    let pillar = "{web: {port: 80, tls: yes, ratio: 1.10, hosts: [b, a], proxy: ~}, secret: hunter2, pin: 73519}";
    Scope { pillar: tree(pillar), grains: tree("{os_family: Debian, roles: [db, lb]}"), ..Scope::default() }
}

fn check(cases: &[(&str, &str)]) {
    let (_root, templates) = file_root(&[
        ("web/defaults.yml", "workers: {{ 1 + 1 }}\n"),
        ("web/part", "{% set v = 2 %}part {{ v }}\r\n"),
        ("web/show", "{{ top }} {{ pillar }}"),
    ]);
    for (template, expected) in cases {
        assert_eq!(templates.render_text("web/t", template, &scope()).as_deref(), Ok(*expected), "{template}");
    }
}

#[test]
fn values_print_as_in_python() {
    check(&[
        ("{{ pillar.web }}", "{'port': 80, 'tls': True, 'ratio': 1.1, 'hosts': ['b', 'a'], 'proxy': None}"),
        ("{{ 1e20 }} {{ [0.00001, \"it's\"] }} {{ 'a' ~ none ~ [true] }}", "1e+20 [1e-05, \"it's\"] aNone[True]"),
        ("{{ '%s:%d' % ('a', 3) }} {{ '<%s' % pillar.web.hosts[0]|upper ~ '>' }} {{ 7 % 4 }}", "a:3 <B> 3"),
        ("{{ ['a', 'b' if false]|join(',') }}{% raw %}{{ [x] }}{% endraw %}", "a,{{ [x] }}"),
    ]);
}

#[test]
fn lists_and_dicts_are_shared_and_mutable() {
    check(&[
        ("{% set l = [] %}{% for i in [1, 2] if i %}{% do l.append(i) %}{% endfor %}{{ l }}", "[1, 2]"),
        ("{% set l = 'a,b'.split(',') %}{% do l.extend(l) if l %}{{ l.pop(0) }}{{ l }}", "a['b', 'a', 'b']"),
        ("{% set d = {'a': {'b': []} } %}{% do d.a.b.insert(0, 1) %}{{ d }}", "{'a': {'b': [1]}}"),
        ("{% do pillar.web.update({'port': 1}, x=2) %}{{ salt['pillar.get']('web:port') }}{{ pillar.web.x }}", "12"),
        ("{{ pillar.web.port }}{% for k, v in {'a': 1}.iteritems() %}{{ k }}{{ v }}{% endfor %}", "80a1"),
    ]);
}

#[test]
fn tags_load_data_and_other_templates() {
    check(&[
        ("{%- load_yaml as x %}\na: [no]\n{%- endload %}{{ x }}", "{'a': [False]}"),
        ("{% import_yaml tpldir ~ '/defaults.yml' as d with context %}{{ d.workers }}", "2"),
        ("{% set v = 1 %}{% include './part' %}|{% include '../web/part' -%} |{{ v }}\n", "part 2|part 2|1\n"),
        ("{% set top = 5 %}{% macro m(pillar) %}{% include 'web/show' %}{% endmacro %}{{ m(6) }}", "5 6"),
    ]);
}

#[test]
fn filters_write_what_salts_do() {
    check(&[
        ("{{ pillar.web|yaml }}", "{hosts: [b, a], port: 80, proxy: null, ratio: 1.1, tls: true}"),
        ("{{ {'a': ['yes', {'k': 'x: y'}], 'b': {} }|yaml(False) }}", "a:\n- 'yes'\n- k: 'x: y'\nb: {}"),
        ("{{ {'b': none, 'a': ['é']}|json }} {{ 'é<'|tojson }}", r#"{"a": ["é"], "b": null} "\u00e9\u003c""#),
        ("{{ {'a': [1]}|json(indent=1) }}", "{\n \"a\": [\n  1\n ]\n}"),
        ("{{ 'é\"'|yaml_dquote }} {{ \"it's\"|yaml_squote }}", r#""\xE9\"" 'it''s'"#),
        ("{{ ['a', 'A', 'a']|unique }} {{ 'x'|int }} {{ 'a\\n\\nb\\n'|indent(2) }}", "['a', 'A'] 0 a\n\n  b\n"),
    ]);
}

#[test]
fn salt_functions_read_the_scope() {
    check(&[
        ("{{ salt.pillar.get('web:hosts:1') }}{{ salt['pillar.get']('no') }}{{ salt['grains.get']('no', 3) }}", "a3"),
        ("{{ salt['pillar.get']('web:hosts', ['a', 'c'], merge=True) }}", "['a', 'c', 'b']"),
        (
            "{{ salt['grains.filter_by']({'all': {'a': {'x': 1} }, 'Deb*': {'a': {'y': 2} } }, \
             merge={'a': {'x': 3} }, base='all') }}",
            "{'a': {'x': 3, 'y': 2}}",
        ),
        ("{{ salt['grains.filter_by']({'lb': 1, 'default': 2}, grain='roles') }}", "1"),
        ("{{ salt['grains.filter_by']({'default': 2}) }} {{ salt['grains.filter_by']({}) }}", "2 None"),
        ("{{ 'pillar.get' in salt }} {{ 'cmd.run' in salt }}", "True False"),
    ]);
}

#[test]
fn mine_get_asks_the_scopes_mine() {
    let mine = |target: &str, function: &str, kind: &str| Ok(tree(&format!("n1: {target} {function} {kind}")));
    let scope = Scope { mine: Some(Arc::new(mine)), ..scope() };
    let text = "{{ salt['mine.get']('w*', 'f').n1 }}, {{ salt['mine.get'](['a', 'b'], 'f', expr_form='list').n1 }}";
    assert_eq!(Templates::new(Vec::new()).render_text("t", text, &scope).unwrap(), "w* f glob, a,b f list");
}

#[test]
fn a_formula_lists_its_files() {
    let (_root, templates) = file_root(&[
        (
            "web/map.jinja",
            "{% set server = salt['grains.filter_by']({'Debian': {'user': 'www'} }, merge=pillar.web) %}",
        ),
        ("web/meta/config.yml", "config:\n  a.conf: {source: 'salt://web/a', template: jinja}\n  b: {source: web/b}"),
        ("web/a", "{%- from 'web/map.jinja' import server with context -%}\n{{ server.user }}:{{ server.port }}\n"),
        ("web/b", "{{ verbatim }}"),
    ]);
    let expected = [("a.conf".into(), "www:80\n".into()), ("b".into(), "{{ verbatim }}".into())];
    assert_eq!(templates.config_files("web", &scope()).unwrap(), expected);
}
