//! Whole grains in, files and faults out.

mod language;
mod outline;
mod policy;
mod projects;
mod roster;
mod spellings;
mod text;

use granary_pillar::{Value, yaml};

use self::outline::complaints;
use crate::{Context, Kind, Manifest, Node, Policy, Rendering, Roster, file_instance};

const CONTEXT: Context = Context { instance: "test", storage: &std::collections::BTreeMap::new() };
const MINIMAL: &str = "service: {service: a, container: {main: {image: a}}}";

/// A site without templates.
struct Nowhere;

impl crate::Site for Nowhere {
    fn config_files(&self, _: &str, _: &crate::Formulas<'_>) -> Result<crate::ConfigFiles, String> {
        Err("there are no file roots".into())
    }

    fn nodes(&self, _: &granary_pillar::Target) -> Vec<Node> {
        Vec::new()
    }
}

fn named(name: &str, owns_short_name: bool) -> Node {
    Node { name: name.parse().unwrap(), owns_short_name }
}

fn parse(text: &str) -> Value {
    yaml::parse(text).unwrap()
}

fn render_on(node: &str, grain: &str) -> Rendering {
    let policy = Policy::read(&parse(include_str!("fixtures/grants.yml"))).unwrap();
    crate::node(&CONTEXT, &policy, &Roster::default(), &named(node, true), &parse(grain))
}

fn render(grain: &str) -> Rendering {
    render_on("hv07.example.org", grain)
}

fn workload(rendering: &Rendering) -> &Manifest {
    rendering.units[0].outcome.as_ref().unwrap().last().unwrap()
}

#[test]
fn a_host_service_is_pinned_and_recreated() {
    let rendering = render(include_str!("fixtures/hypervisor.yml"));
    assert_eq!(workload(&rendering).path.as_deref(), Some("compute/hv07.example.org-Deployment.yml"));
    insta::assert_snapshot!(workload(&rendering).file_text(CONTEXT.instance));
}

#[test]
fn all_faults_are_listed_and_stay_with_their_definition() {
    insta::assert_snapshot!(complaints(&render(include_str!("fixtures/faulty.yml"))));
}

#[test]
fn a_misspelled_control_section_is_a_fault_rather_than_an_empty_one() {
    let faults = |pillar| crate::control(&CONTEXT, &crate::tests::Nowhere, &parse(pillar)).faults;
    assert_eq!(faults("control: {servce: {}}")[0].message, "unknown key; did you mean `service`?");
    assert_eq!(faults("control: {cluster: a, service: {}}"), []);
}

#[test]
fn only_an_empty_map_means_nothing_to_run() {
    for grain in ["{}", "service: {}", "services: {a: {}}", "{services: {}, configmap: {}}"] {
        assert_eq!(render(grain), Rendering::default(), "{grain}");
    }
    for grain in ["~", "[]", "services:", "services: []", "servcie: {}", "Services: {}", "pool: {}"] {
        assert_eq!(render(grain).faults.len(), 1, "{grain}");
    }
    for grain in ["service:", "service: a", "service: []"] {
        assert!(render(grain).units[0].outcome.is_err(), "{grain}");
    }
}

#[test]
fn a_short_name_is_only_used_by_its_owner() {
    assert_eq!(named("Hv_1.Example", true).kubernetes_names(), ["hv-1.example", "hv-1"]);
    assert_eq!(named("Hv_1.Example", false).kubernetes_names(), ["hv-1.example"]);
    assert_eq!(named("hv1", true).kubernetes_names(), ["hv1"]);
}

#[test]
fn a_node_that_cannot_be_pinned_runs_nothing() {
    let grain = "service: {service: a, role: b, container: {main: {image: a}}}";
    assert!(complaints(&render_on("hv_", grain)).contains("no Kubernetes Node can be named `hv_`"));
}

#[test]
fn a_file_name_that_is_too_long_is_refused() {
    let grain = format!("services:\n  {}: {}", "k".repeat(240), &MINIMAL["service: ".len()..]);
    assert!(complaints(&render(&grain)).contains("usable as a file name"));
}

#[test]
fn the_pod_digest_changes_only_with_the_pod() {
    let before = render(MINIMAL);
    let scaled = render(&MINIMAL.replace("container:", "replicas: 2, container:"));
    let upgraded = render(&MINIMAL.replace("image: a", "image: b"));
    assert_eq!(before, render(MINIMAL));
    assert_ne!(workload(&before).digest, workload(&scaled).digest);
    assert_eq!(workload(&before).pod_digest, workload(&scaled).pod_digest);
    assert_ne!(workload(&before).pod_digest, workload(&upgraded).pod_digest);
}

#[test]
fn no_fault_repeats_a_variables_value() {
    for variables in [
        "[{name: A, value: [hunter2]}]",
        "[{name: A, value: {hunter2: b}}]",
        "[{name: A, value: a,hunter2}]",
        "[{name: A, vaule: hunter2}]",
        "[{name: A=hunter2}]",
        "[A=hunter2]",
        "{A: hunter2}",
    ] {
        let grain = MINIMAL.replace("image: a", &format!("image: a, variables: {variables}"));
        let text = complaints(&render(&grain));
        assert!(text.contains("refused") && !text.contains("hunter2"), "{text}");
    }
}

#[test]
fn the_list_of_faults_is_bounded() {
    let grain: String = (0..1000).map(|n| format!("key{n}: 1\n")).collect();
    let faults = render(&grain).faults;
    assert_eq!(faults.len(), 100);
    assert!(faults[99].message.contains("900 more"));
}

#[test]
fn a_file_names_the_instance_that_wrote_it() {
    let text = workload(&render(MINIMAL)).file_text("blue.2");
    assert_eq!(file_instance(text.as_bytes()), Some("blue.2"));
    assert_eq!(file_instance(text.split_once('\n').unwrap().1.as_bytes()), None);
    assert_eq!(file_instance(b"\xff"), None);
}

#[test]
fn kinds_are_read_in_any_case() {
    for kind in Kind::ALL {
        assert_eq!(kind.to_string().to_uppercase().parse(), Ok(kind));
    }
    assert!("Pod".parse::<Kind>().is_err());
}

#[test]
fn a_workload_follows_its_config_map_and_is_itself_again_without_it() {
    for kind in ["Deployment", "ReplicationController"] {
        let volume = "volume: {conf: {type: config_map, config_map: conf-hv07-1}}";
        let bare =
            render(&format!("service: {{service: a, kind: {kind}, {volume}, container: {{main: {{image: a}}}}}}"));
        let mut rendering = bare.clone();
        let mut pods_with = |digest| {
            rendering.stamp(|_| digest);
            workload(&rendering).pod_digest.clone()
        };
        let [first, second, again, _] = [Some("1"), Some("2"), Some("1"), None].map(&mut pods_with);
        assert!(first != second && first == again);
        assert_eq!(workload(&rendering).json.get(), workload(&bare).json.get());
    }
}

#[test]
fn a_claim_on_a_faulty_volume_is_refused_rather_than_given_defaults() {
    let service =
        "service: {service: a, kind: StatefulSet, pvc: {data: {sc: own-hv07}}, container: {main: {image: a}}}";
    let with = |capacity| render(&format!("{service}\nlocal_volumes: {{data: {{path: /a, capacity: {capacity}}}}}"));
    assert!(with("9Gi").units[0].outcome.is_ok());
    assert!(with("9Gb").units[0].outcome.is_err());
}
