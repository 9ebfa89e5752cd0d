//! Faulty templates fail, with a useful message and at a bounded cost.

use super::jinja::{file_root, scope};

fn check(cases: &[(&str, &str)]) {
    let (_root, templates) = file_root(&[("inner", "\n\n{{ pillar.web.nope }}"), ("again", "{% include 'again' %}")]);
    for (template, expected) in cases {
        let Err(error) = templates.render_text("t", template, &scope()) else { panic!("{template} rendered") };
        let message = error.to_string();
        assert!(message.contains(expected), "{template}: {message}");
        assert!(!message.contains("hunter2") && !message.contains("73519"), "{template}: {message}");
    }
}

#[test]
fn errors_name_the_template_the_line_and_the_cause() {
    check(&[
        ("{% include 'inner' %}", "inner: line 3: `pillar.web.nope` is undefined"),
        ("{% set x = [\n1] %}\n{{ salt['cmd.run']('true') }}", "t: line 3: the Salt function cmd.run is not supported"),
        ("{{ salt.file.read('x') }}", "file.read is not supported"),
        ("{% do salt.test.exception('set a port') %}", "set a port"),
        ("{{ salt['mine.get']('*', 'f') }}", "mine_nodes"),
        ("{% if pillar.nope %}{% endif %}", "undefined"),
        ("{{ [pillar.nope]|join }}", "undefined"),
        ("{{ {'a': pillar.nope}|json }}", "undefined"),
        ("{% for x in pillar.web.proxy %}{% endfor %}", "cannot loop over None"),
        ("{% include 'absent' %}", "--file-root"),
        ("\n{{ [1 }}", "t: line 2: syntax error"),
    ]);
}

#[test]
fn errors_quote_no_pillar_value() {
    check(&[
        ("{{ pillar.pin // 0 }}", "line 1"),
        ("{{ '%d' % pillar.secret }}", "line 1"),
        ("{{ pillar.secret|float }}", "line 1"),
        ("{{ ('a: [' ~ pillar.secret)|load_yaml }}", "invalid YAML"),
        ("{{ salt.test.exception('bad: ' ~ pillar.secret) }}", "withheld"),
    ]);
}

#[test]
fn runaway_templates_are_stopped() {
    check(&[
        (
            "{% for a in range(9999) %}{% for b in range(9999) %}{% set c = 'x' * 99999 %}{% endfor %}{% endfor %}",
            "limit",
        ),
        ("{{ range(10 ** 9)|list }}", "range"),
        ("{{ 'x' * 10 ** 10 }}", "line 1"),
        ("{{ 'x' * 20000000 }}", "limit of 16 MiB"),
        ("{{ 'a\\nb'|indent(10 ** 12) }}", "limit"),
        ("{{ ('x' * 99999).replace('x', 'y' * 9999) }}", "line 1"),
        ("{% include 'again' %}", "recursion limit"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recursion limit"),
        ("{% set l = [] %}{% do l.append({'a': l}) %}", "hold itself"),
        ("{% do pillar.web.hosts.append(pillar) %}", "hold itself"),
        ("{% set n = namespace() %}{% set n.me = n %}{{ n }}", "hold itself"),
        ("{% set n = namespace(l=[]) %}{% for i in range(999) %}{% set n.l = [n.l] %}{% endfor %}", "128 levels"),
        (
            "{% set n = namespace(l=['x' * 999]) %}{% for i in range(60) %}{% set n.l = [n.l, n.l] %}{% endfor %}{{ n.l }}",
            "limit",
        ),
    ]);
}

#[test]
fn nothing_outside_the_roots_is_read() {
    let (outside, _) = file_root(&[("private", "text")]);
    let (root, templates) = file_root(&[("a/real", "text")]);
    std::os::unix::fs::symlink(outside.path(), root.path().join("out")).unwrap();
    std::os::unix::fs::symlink(root.path().join("a"), root.path().join("alias")).unwrap();
    assert_eq!(templates.read("salt://alias/real").unwrap(), "text");
    let sibling = format!("../{}/private", outside.path().file_name().unwrap().display());
    for path in
        ["out/private", &sibling, &format!("salt://a/../{sibling}"), &format!("{}/private", outside.path().display())]
    {
        let included = templates.render_text("t", &format!("{{% include '{path}' ignore missing %}}"), &scope());
        for outcome in [templates.read(path), included] {
            assert!(outcome.unwrap_err().to_string().contains("outside the file roots"), "{path}");
        }
    }
}
