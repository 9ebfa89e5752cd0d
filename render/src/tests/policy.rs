//! How grants are read and what they reach. The end-to-end tests go through every refusal.

use insta::assert_snapshot;

use super::outline::{complaints, manifests};
use super::{CONTEXT, named, parse};
use crate::{Policy, Rendering, Roster};

/// Renders for the first of `nodes`.
fn render(policy: &str, nodes: &[&str], grain: &str) -> Rendering {
    let mut roster = Roster::default();
    for name in nodes.iter().rev() {
        roster.insert(&named(name, true));
    }
    let policy = Policy::read(&parse(&format!("grants: [{policy}]"))).unwrap();
    crate::node(&CONTEXT, &policy, &roster, &named(nodes[0], true), &parse(grain))
}

fn definition(keys: &str) -> String {
    format!("{{service: a, container: {{main: {{image: a}}}}, {keys}}}")
}

#[track_caller]
fn allows(policy: &str, nodes: &[&str], keys: &str) -> bool {
    let rendering = render(policy, nodes, &format!("service: {}", definition(keys)));
    let unit = &rendering.units[0];
    assert_eq!(unit.is_denied, unit.outcome.is_err(), "{}", complaints(&rendering));
    !unit.is_denied
}

#[test]
fn every_fault_of_a_policy_is_listed() {
    let faults = Policy::read(&parse(include_str!("fixtures/faulty_policy.yml"))).unwrap_err();
    assert_snapshot!(String::from_iter(faults.iter().map(|fault| format!("{fault}\n"))));
}

#[test]
fn only_an_empty_list_means_no_grants() {
    assert_eq!(Policy::read(&parse("grants: []")), Ok(Policy::default()));
    for text in ["", "# soon", "{}", "[]", "gra", "grants:", "grants:\n-", "grants:\n- nodes:", "grants:\n- nodes: a"] {
        assert!(Policy::read(&parse(text)).is_err(), "{text}");
    }
}

#[test]
fn each_refusal_gives_its_grant() {
    let definitions = include_str!("fixtures/definitions.yml").replace('\n', "\n  ");
    assert_snapshot!(complaints(&render("", &["hv07.example.org", "main"], &format!("services:\n  {definitions}"))));
}

#[test]
fn a_faulty_definition_is_not_denied() {
    let rendering = render("", &["a"], &format!("service: {}", definition("namespace: shop, replica: 2")));
    assert!(!rendering.units[0].is_denied);
    assert!(!complaints(&rendering).contains("policy"));
}

#[test]
fn a_grant_is_for_whole_names_in_any_case() {
    let allows_on =
        |nodes: &str, node| allows(&format!("{{nodes: {nodes}, secrets: s}}"), &[node], "imagePullSecrets: s");
    assert!(allows_on("HV1.lab", "hv1.LAB"));
    assert!(allows_on("[db, 'HV[0-4].*']", "hv1.LAB"));
    assert!(!allows_on("hv1", "hv1.lab"));
    assert!(!allows_on("hv1", "hv10"));
}

#[test]
fn an_object_is_granted_only_in_the_namespaces_of_its_grant() {
    let policy = "{nodes: a, secrets: home}, {nodes: a, namespaces: shop, secrets: till}, {nodes: a, namespaces: bank}";
    let reads =
        |secret, namespace| allows(policy, &["a"], &format!("namespace: {namespace}, imagePullSecrets: {secret}"));
    assert!(reads("home", "default") && reads("till", "shop"));
    assert!(!reads("home", "bank") && !reads("till", "bank") && !reads("till", "default"));
}

#[test]
fn the_node_in_a_pattern_is_never_part_of_another() {
    let reads = |pattern: &str, secret: &str| {
        let policy = format!("{{nodes: '*', secrets: '{pattern}'}}");
        allows(&policy, &["Hv1.lab", "hv1-b", "old-hv1"], &format!("imagePullSecrets: {secret}"))
    };
    assert!(reads("tls-{node}", "tls-hv1") && reads("tls-{node}", "tls-hv1-lab") && reads("*{node}*", "a-hv1.key"));
    assert!(!reads("tls-{node}", "tls-hv2"));
    assert!(!reads("{node}*", "hv10-key") && !reads("*{node}", "key-xhv1"));
    assert!(!reads("{node}-*", "hv1-b-key") && !reads("*-{node}", "key-old-hv1"));
}

#[test]
fn a_label_is_granted_with_one_value_or_with_any() {
    let has = |granted: &str, label: &str| {
        allows(&format!("{{nodes: a, labels: '{granted}'}}"), &["a"], &format!("labels: {{{label}}}"))
    };
    assert!(has("tier=edge", "tier: edge") && has("tier", "tier: core") && has("host={node}", "host: a"));
    assert!(!has("tier=edge", "tier: core") && !has("tier", "tiers: edge") && !has("host={node}", "host: b"));
}

#[test]
fn a_toleration_of_one_taint_is_not_one_of_all() {
    assert!(allows("{nodes: a, tolerations: 'gpu*'}", &["a"], "tolerations: [{key: gpu, operator: Exists}]"));
    assert!(!allows("{nodes: a, tolerations: 'gpu*'}", &["a"], "tolerations: [{operator: Exists}]"));
}

#[test]
fn the_highest_limit_counts() {
    let policy = "{nodes: a, max_replicas: 20}, {nodes: '*', max_replicas: 18}, {nodes: b, max_replicas: 99}";
    assert!(allows(policy, &["a"], "replicas: 20") && !allows(policy, &["a"], "replicas: 21"));
}

#[test]
fn a_limit_refuses_only_what_takes_from_it() {
    let balancer = |role| definition(&format!("role: {role}-a, type: LoadBalancer, ports: [{{port: 80}}]"));
    let switched_off = definition("type: LoadBalancer, enabled: false, ports: [{port: 80}]");
    let rendering =
        render("", &["a"], &format!("services: {{x: {}, y: {}, z: {switched_off}}}", balancer("x"), balancer("y")));
    assert_eq!(Vec::from_iter(rendering.units.iter().map(|unit| unit.is_denied)), [false, true, false]);
}

#[test]
fn what_is_kept_from_earlier_grains_counts() {
    let rendering = render("", &["a"], &format!("service: {}", definition("type: LoadBalancer, ports: [{port: 80}]")));
    let one = manifests(&rendering, |_| true);
    let times = |count| one.repeat(count);
    let quota = |staying, leaving| Policy::default().quota("a", times(staying), times(leaving));

    let mut filling = quota(0, 1);
    assert_eq!(filling.replace([], times(1)), Ok(()));
    assert!(filling.replace([], times(1)).unwrap_err().ends_with("- {nodes: 'a', max_load_balancers: 2}"));
    assert_eq!(filling.replace(times(1), []).and_then(|()| filling.replace([], times(1))), Ok(()));
    assert!(quota(0, 2).replace([], times(1)).unwrap_err().contains("waits"));
    assert_eq!(quota(3, 3).replace(times(1), times(1)), Ok(()), "a service that does not grow can be changed");
}

#[test]
fn a_key_cannot_lead_to_the_files_of_a_longer_name() {
    let faults =
        |key: &str| complaints(&render("", &["a", "a-B.lab"], &format!("services: {{{key}: {}}}", definition(""))));
    assert!(
        faults("b.lab").contains("belongs to node/a-b.lab") && faults("B.lab-db").contains("belongs to node/a-b.lab")
    );
    assert!(!faults("b").contains("refused") && !faults("b.labs").contains("refused"));
}

#[test]
fn two_nodes_are_never_pinned_to_one_kubernetes_node() {
    let grain = format!("service: {}", definition("role: a-b-two"));
    let anything = "{nodes: '*', names: '*'}";
    assert!(complaints(&render(anything, &["a_b", "a-b"], &grain)).contains("belongs to node/a-b"));

    let rendering = render(anything, &["a_b.two", "a-b.one"], &grain);
    let json = super::workload(&rendering).json.get();
    assert!(json.contains(r#"["a-b.two"]"#) && !json.contains(r#"["a-b"]"#), "{json}");
}
