//! `granary state apply`: Salt's kubernetes states.

use std::path::{Path, PathBuf};

use granary_tests::{Cluster, Controller, Kind, Output, Run, Scratch, binary, eventually, repository};
use serde_json::{Value, json};

use crate::fixtures::*;

const SECRET: Kind = Kind::namespaced("v1", "Secret");

fn fixtures() -> PathBuf {
    repository().join("tests/e2e/fixtures/states")
}

fn apply(kubeconfig: &Path, file: &Path, more: &[&str]) -> Output {
    let mut command = binary("granary");
    command.args(["state", "apply"]).arg(file).arg("--kubeconfig").arg(kubeconfig);
    command.arg("--file-root").arg(fixtures()).args(more).run()
}

/// The results of an SLS text, which may have failed.
fn results(cluster: &Cluster, text: &str, more: &[&str]) -> Value {
    let dir = Scratch::create();
    let output = apply(&cluster.kubeconfig(), &dir.write("a.sls", text), &[&["-o", "json"], more].concat());
    let results: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output}"));
    assert_eq!(output.status.success(), ids(&results, |state| state["result"] == false).is_empty(), "{output}");
    results
}

fn ids(results: &Value, test: impl Fn(&Value) -> bool) -> Vec<&str> {
    results.as_object().unwrap().iter().filter(|(_, state)| test(state)).map(|(id, _)| id.as_str()).collect()
}

fn changed(results: &Value) -> Vec<&str> {
    ids(results, |state| state["changes"] != json!({}))
}

#[track_caller]
fn assert_all_change(results: &Value, result: &Value) {
    assert_eq!(
        ids(results, |state| state["result"] != *result || state["changes"] == json!({})),
        [""; 0],
        "{results:#}"
    );
}

#[track_caller]
fn assert_failed(state: &Value, reason: &str) {
    assert_eq!(state["result"], false, "{state}");
    assert_mentions(state["comment"].as_str().unwrap(), reason);
}

#[test]
fn states_are_tested_created_left_alone_changed_and_removed() {
    let (cluster, dir) = (Cluster::start(), Scratch::create());
    cluster.add_node("cmp01", &json!({"rack": "a", "shop.example/old": "x", "shop.example.org/kept": "x"}));
    let run = |file: &str, tag: &str, more: &[&str]| {
        let pillar = dir.write("pillar.yml", &format!("shop: {{tag: {tag}, password: hunter-{tag}}}"));
        let options = [&["--pillar", pillar.to_str().unwrap()], more].concat();
        let output = apply(&cluster.kubeconfig(), &fixtures().join("shop").join(file), &options);
        // The second is the first in base64.
        assert!(!["hunter", "aHVudGVy"].iter().any(|secret| output.to_string().contains(secret)), "{output}");
        output
    };
    let [real, test] = [&["-o", "json"][..], &["-o", "json", "--test"]];
    let objects = || {
        let kinds = "deployments,services,secrets,configmaps,pods,ingresses,shelves,nodes";
        cluster.kubectl(&["get", kinds, "-n", "shop", "-o", "json"]).json()
    };

    assert_all_change(&run("init.sls", "v1", test).json(), &Value::Null);
    assert!(!cluster.exists(Kind::NAMESPACE, "shop"));

    let created = run("init.sls", "v1", real);
    assert_mentions(&created.stderr, "`web`: `metadata.app` is ignored");
    assert_all_change(&created.json(), &json!(true));
    let web = cluster.get(Kind::DEPLOYMENT, "shop/web");
    assert_eq!(web["metadata"]["labels"], json!({"release": "1.10"}));
    assert_eq!(web["spec"]["revisionHistoryLimit"], 3);
    assert_eq!(pod(&web)["containers"][0]["env"][0]["value"], "8080");
    assert_eq!(pod(&web)["volumes"][0]["secret"]["defaultMode"], 0o400);
    assert_eq!(
        cluster.get(Kind::DEPLOYMENT, "shop/cache")["spec"]["selector"],
        json!({"matchLabels": {"run": "cache"}})
    );
    assert_eq!(cluster.get(SECRET, "shop/keys")["data"], json!({"password": "aHVudGVyLXYx", "pin": "MDA3"}));
    let settings = json!({"version": "1.10", "debug": "no", "greeting": "{{ not rendered }}"});
    assert_eq!(cluster.get(Kind::CONFIG_MAP, "shop/settings")["data"], settings);

    let (before, probe) = (objects(), cluster.get(Kind::POD, "shop/probe"));
    assert_mentions(&run("init.sls", "v1", &[]).success(), "Succeeded: 10 (changed=0)\nFailed:    0");
    assert_eq!(ids(&run("init.sls", "v1", test).json(), |state| state["result"] != true), [""; 0]);
    let foreseen = run("init.sls", "v2", test).json();
    assert_all_change(&run("absent.sls", "v1", test).json(), &Value::Null);
    assert_eq!(objects(), before);

    let updated = run("init.sls", "v2", real).json();
    assert_eq!(changed(&updated), ["web", "cache", "keys", "probe", "shop.example/tag"]);
    for id in ids(&updated, |_| true) {
        assert_eq!(foreseen[id]["changes"], updated[id]["changes"], "{id}");
    }
    assert_eq!(
        updated["probe"]["changes"],
        json!({"spec.containers[0].image": {"old": "probe:v1", "new": "probe:v2"}})
    );
    assert_eq!(updated["probe"]["comment"], "The pod was recreated");
    assert_ne!(cluster.get(Kind::POD, "shop/probe")["metadata"]["uid"], probe["metadata"]["uid"]);
    assert_eq!(updated["keys"]["changes"]["data.pin"], json!({"old": "***", "new": null}));
    assert_eq!(cluster.get(SECRET, "shop/keys")["data"], json!({"password": "aHVudGVyLXYy"}));

    assert_all_change(&run("absent.sls", "v2", real).json(), &json!(true));
    assert_eq!(changed(&run("absent.sls", "v2", real).json()), [""; 0]);
    let left = objects();
    let left: Vec<_> = left["items"].as_array().unwrap().iter().map(|object| &object["kind"]).collect();
    assert_eq!(left, ["Deployment", "Ingress", "Node"]);
    let labels = cluster.get(Kind::NODE, "cmp01")["metadata"]["labels"].to_string();
    assert!(labels.contains("kept") && !labels.contains("rack") && !labels.contains("shop.example/"), "{labels}");
}

#[test]
fn states_get_along_with_failures_and_with_other_writers() {
    let cluster = Cluster::start();
    failures_are_passed_on(&cluster);
    earlier_authors_fields_go_and_other_tools_stay(&cluster);
    a_pod_is_replaced_once_it_is_gone(&cluster);
    the_controller_and_states_leave_each_other_alone(&cluster);
}

fn failures_are_passed_on(cluster: &Cluster) {
    let text = "
fresh: kubernetes.namespace_present
last: {kubernetes.configmap_present: [require: [kubernetes: middle]]}
middle: kubernetes.configmap_present
invalid: {kubernetes.service_present: [namespace: fresh, spec: {ports: [70000]}, require_in: [middle]]}
misspelt: {kubernetes.service_present: [spec: {ports: [80], selektor: {app: web}}]}
lost: {kubernetes.configmap_present: [namespace: nowhere]}
rack: {kubernetes.node_label_present: [node: missing, value: a]}
free: kubernetes.configmap_present
";
    for options in [&["--test"][..], &[]] {
        let results = results(cluster, text, options);
        assert_failed(&results["invalid"], "70000");
        assert_failed(&results["middle"], "One or more requisite failed: invalid");
        assert_failed(&results["last"], "One or more requisite failed: middle");
        assert_failed(&results["misspelt"], "selektor");
        assert_failed(&results["lost"], "nowhere");
        assert_failed(&results["rack"], "there is no Node missing");
        assert_eq!(changed(&results), ["fresh", "free"]);
    }
    assert!(cluster.exists(Kind::CONFIG_MAP, "free") && !cluster.exists(Kind::CONFIG_MAP, "last"));
    assert!(!cluster.exists(Kind::NODE, "missing"));

    let text = "first: kubernetes.namespace_present\nodd: {kubernetes.manifest_present: [apiVersion: a.example/v1, kind: Odd]}";
    assert_failed(&results(cluster, text, &[])["odd"], "the cluster has no Odd in a.example/v1");
    assert!(!cluster.exists(Kind::NAMESPACE, "first"));

    let text = "gone: {kubernetes.configmap_absent: [name: free]}\nfree: kubernetes.configmap_present";
    assert_all_change(&results(cluster, text, &["--test"]), &Value::Null);
    assert_all_change(&results(cluster, text, &[]), &json!(true));
}

fn earlier_authors_fields_go_and_other_tools_stay(cluster: &Cluster) {
    for (name, manager) in [("by-kubectl", "kubectl-create"), ("by-salt", "OpenAPI-Generator"), ("ancient", "x")] {
        let manager = format!("--field-manager={manager}");
        cluster.kubectl(&["create", "deployment", name, "--image=web:v1", "--port=80", &manager]).success();
        if name == "ancient" {
            cluster.patch(Kind::DEPLOYMENT, name, &json!({"metadata": {"managedFields": [{}]}}));
        } else {
            cluster.kubectl(&["annotate", "deployment", name, "seen=yes", "--field-manager=auditor"]).success();
        }
        let text = format!(
            "{name}: {{kubernetes.deployment_present: [spec: {{template: {{
               metadata: {{labels: {{app: {name}, tier: front}} }},
               spec: {{containers: [{{name: web, image: 'web:v1'}}]}} }} }}]}}"
        );
        let before = cluster.get(Kind::DEPLOYMENT, name);
        let foreseen = results(cluster, &text, &["--test"]);
        assert_eq!(cluster.get(Kind::DEPLOYMENT, name), before);
        let done = results(cluster, &text, &[]);
        assert_eq!(foreseen[name]["changes"], done[name]["changes"]);
        assert_eq!(done[name]["comment"], "The deployment was updated");
        let after = cluster.get(Kind::DEPLOYMENT, name);
        assert_eq!(pod(&after)["containers"][0]["ports"], Value::Null, "{name}");
        assert_eq!(after["metadata"]["annotations"], before["metadata"]["annotations"]);
        assert_eq!(changed(&results(cluster, &text, &[])), [""; 0]);
    }
}

fn a_pod_is_replaced_once_it_is_gone(cluster: &Cluster) {
    let text = |container: &str| {
        format!(
            "runner: {{kubernetes.manifest_present: [apiVersion: v1, kind: ServiceAccount]}}\n\
             job: {{kubernetes.pod_present: [spec: {{serviceAccountName: runner, nodeName: cmp01, containers: [{container}]}}]}}"
        )
    };
    assert_all_change(&results(cluster, &text("{name: a, image: a}"), &[]), &json!(true));
    assert_failed(&results(cluster, &text("{name: B, image: a}"), &[])["job"], "RFC 1123");
    let is_terminating = || !cluster.get(Kind::POD, "job")["metadata"]["deletionTimestamp"].is_null();
    assert!(!is_terminating());
    std::thread::scope(|scope| {
        let run = scope.spawn(|| results(cluster, &text("{name: b, image: a}"), &[]));
        // What the kubelet does once the containers have stopped.
        eventually("the old pod is told to stop", is_terminating);
        cluster.kubectl(&["delete", "pod", "job", "--force", "--wait=false"]).success();
        assert_eq!(run.join().unwrap()["job"]["comment"], "The pod was recreated");
    });
    assert_eq!(cluster.get(Kind::POD, "job")["spec"]["containers"][0]["name"], "b");
}

fn the_controller_and_states_leave_each_other_alone(cluster: &Cluster) {
    let dir = Scratch::create();
    let service = "cart: {service: cart, container: {main: {image: cart, tag: v1}}}";
    let pillar = dir.write("control.yml", &format!("kubernetes: {{control: {{service: {{{service}}}}}}}"));
    let _controller = Controller::start_on(cluster, &["--pillar", pillar.to_str().unwrap(), "--prune-delay", "0s"]);
    eventually("the controller has made cart", || cluster.exists(Kind::DEPLOYMENT, "cart"));
    let copy = format!("{:#}", cluster.get(Kind::DEPLOYMENT, "cart"));
    let text = format!(
        "cart: kubernetes.deployment_present\n\
         no-cart: {{kubernetes.deployment_absent: [name: cart]}}\n\
         copy: {{kubernetes.manifest_present: [name: copy, manifest: {}]}}",
        copy.replace('\n', " ")
    );
    let results = results(cluster, &text, &[]);
    assert_failed(&results["cart"], "kept in place by Granary's controller");
    assert_failed(&results["no-cart"], "kept in place by Granary's controller");

    dir.write("control.yml", "kubernetes: {control: {service: {}}}");
    eventually("the controller has pruned cart", || !cluster.exists(Kind::DEPLOYMENT, "cart"));
    let metadata = &cluster.get(Kind::DEPLOYMENT, "copy")["metadata"];
    assert!(
        metadata["labels"]["granary.dev/instance"].is_null() && metadata["annotations"]["granary.dev/owner"].is_null()
    );
}

#[test]
fn a_faulty_file_is_refused_before_the_cluster_is_asked() {
    let dir = Scratch::create();
    for (text, expected) in [
        ("a: {pkg.installed: [name: vim]}", "a.sls: `a`: `pkg.installed` is not supported"),
        ("a: {cmd: [run]}", "`cmd.run` is not supported"),
        ("a: kubernetes.ingress_present", "there is no function `kubernetes.ingress_present`"),
        ("a: {kubernetes.pod_present: [source: b, spec: {c: d}]}", "combination with 'metadata' or 'spec'"),
        ("a: {kubernetes.secret_present: [source: b, data: {c: hunter}]}", "combination with 'data'"),
        ("a: {kubernetes.secret_present: [data: {c: [hunter]}]}", "`c` must be text, not a list"),
        ("a: {kubernetes.manifest_present: [apiVersion: v1, kind: Secret, data: {c: hunter!}]}", "not base64"),
        ("a: {kubernetes.manifest_absent: [kind: Secret]}", "needs `apiVersion`"),
        ("a: {kubernetes.pod_present: [source: 'salt://shop/extras.yml']}", "should define only a Pod"),
        ("a: {kubernetes.pod_present: [source: 'salt://missing.yml']}", "missing.yml"),
        ("a: {kubernetes.pod_present: [namespace: b, metadata: {namespace: c}]}", "remove one"),
        ("a: {kubernetes.pod_absent: [onlyif: 'false']}", "the argument `onlyif` is not supported"),
        ("a: {kubernetes.pod_absent: [name: b/c]}", "`b/c` is not a valid name"),
        ("a: {kubernetes.node_label_present: [node: b]}", "`value` is required"),
        ("a: {kubernetes.pod_absent: [require: [pip: b]]}", "`pip: b` is not supported"),
        ("a: {kubernetes.pod_absent: [require: [b]]}", "`id: b` was not found"),
        (
            "a: {kubernetes.pod_absent: [require: [b]]}\nb: {kubernetes.pod_absent: [watch: [a]]}",
            "a requires b requires a",
        ),
        ("include: [shop.namespace]\nshop: kubernetes.namespace_absent", "also declared in salt://shop/namespace.sls"),
        ("#!yaml|gpg\n", "the renderer `yaml|gpg`"),
        ("- a", "expected a map from IDs to states"),
    ] {
        let output = apply(&dir.join("no-kubeconfig"), &dir.write("a.sls", text), &[]).failure();
        assert_mentions(&output, expected);
        assert!(!output.contains("hunter"), "{output}");
    }
}
