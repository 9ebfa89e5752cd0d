//! What a node may have without a grant, and with one.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use granary_tests::{
    Agent, Cluster, Controller, Kind, Run, Scratch, binary, eventually, eventually_eq, parse_yaml, replace_file,
    throughout,
};
use serde_json::{Map, Value, json};

use crate::fixtures::*;

const BEFORE_GRANT: &str = "add this line under `grants:` ";

/// A policy file that an operator adds lines to.
struct PolicyFile {
    path: PathBuf,
    _dir: Scratch,
}

impl PolicyFile {
    fn create() -> Self {
        let dir = Scratch::create();
        Self { path: dir.write("policy.yml", "grants:\n- {nodes: stranger, names: '*', secrets: '*'}\n"), _dir: dir }
    }

    fn option(&self) -> [&str; 2] {
        ["--policy", self.path.to_str().unwrap()]
    }

    fn paste(&self, lines: &[String]) {
        replace_file(&self.path, &(fs::read_to_string(&self.path).unwrap() + &lines.join("\n") + "\n"));
    }
}

fn definition(service: &str, asks: &Value) -> Value {
    let mut definition = json!({"service": service, "container": {"app": {"image": "app"}}});
    definition.as_object_mut().unwrap().extend(asks.as_object().unwrap().clone());
    definition
}

fn grain(asks: &Value) -> String {
    json!({"kubernetes": {"service": definition("app", asks)}}).to_string()
}

fn grain_of_many(count: usize, asks: &Value) -> String {
    let services = (0..count).map(|n| (format!("s{n:02}"), definition(&format!("s{n:02}"), asks)));
    json!({"kubernetes": {"services": Map::from_iter(services)}}).to_string()
}

fn grants_in(output: &str) -> Vec<String> {
    output.lines().filter_map(|line| Some(line.split_once(BEFORE_GRANT)?.1.to_owned())).collect()
}

/// Waits until `granary-agent status` shows a refusal by the policy, and returns all that it shows.
#[track_caller]
fn denial(agent: &Agent) -> String {
    eventually("the policy refuses", || {
        let status = agent.status(&["--wait", "--timeout", "1s"]);
        if !status.status.success() && status.stdout.contains(BEFORE_GRANT) { Ok(status.stdout) } else { Err(status) }
    })
}

fn files_of(controller: &Controller, node: &str) -> usize {
    controller.manifests().iter().filter(|path| path.contains(&format!("/{node}-"))).count()
}

#[test]
fn each_refusal_reaches_the_node_with_the_line_that_lifts_it() {
    let (cluster, policy) = (Cluster::start(), PolicyFile::create());
    let controller = Controller::start_on(&cluster, &policy.option());
    cluster.kubectl(&["create", "namespace", "shop"]).success();
    let writes = || cluster.writes_by("granary").len();

    // Cases repeat their values, so each also shows that the grants before it reach no other node.
    let cases = parse_yaml(include_str!("fixtures/refusals.yml"));
    for (index, case) in cases.as_array().unwrap().iter().enumerate() {
        let (node, writes_before) = (format!("hv{index:02}"), writes());
        let agent = Agent::with_grain(&controller, &node, &grain(&case["asks"]));
        let lines = grants_in(&denial(&agent));
        assert_eq!(lines, [format!("- {{nodes: '{node}', {}}}", case["grant"].as_str().unwrap())]);
        assert_eq!((files_of(&controller, &node), writes()), (0, writes_before), "{case}");

        policy.paste(&lines);
        agent.wait_until_applied();
        let files = files_of(&controller, &node);
        assert!(files > 0, "{case}");
        eventually_eq("the writes", writes, writes_before + if case["asks"]["create"] == false { 0 } else { files });
    }
    let token = |name| pod(&cluster.get(Kind::DEPLOYMENT, name))["automountServiceAccountToken"].clone();
    assert_eq!((token("app-hv07"), token("app-hv08")), (json!(false), Value::Null));
}

#[test]
fn what_is_past_a_limit_of_the_node_is_refused_until_it_is_raised() {
    let policy = PolicyFile::create();
    let controller = Controller::start(&policy.option());
    let ports = |count: usize| Vec::from_iter((1..=count).map(|n| json!({"name": format!("p{n}"), "port": n})));
    for (node, count, asks, grant, files_each) in [
        ("services", 65, json!({}), "max_services: 65", 1),
        ("ports", 3, json!({"ports": ports(512)}), "max_ports: 1536", 2),
        ("exposed", 9, json!({"type": "NodePort", "ports": ports(1)}), "max_node_ports: 9", 2),
        ("balancers", 2, json!({"type": "LoadBalancer", "ports": ports(1)}), "max_load_balancers: 2", 2),
    ] {
        let agent = Agent::with_grain(&controller, node, &grain_of_many(count, &asks));
        let lines = grants_in(&denial(&agent));
        assert_eq!(lines, [format!("- {{nodes: '{node}', {grant}}}")]);
        eventually_eq("the files within the limit", || files_of(&controller, node), (count - 1) * files_each);

        policy.paste(&lines);
        agent.wait_until_applied();
        assert_eq!(files_of(&controller, node), count * files_each);
    }
}

#[test]
fn what_a_node_keeps_from_earlier_grains_counts_towards_its_limits() {
    let controller = Controller::start(&["--prune-delay", "1h"]);
    let balancer = |name| definition(name, &json!({"type": "LoadBalancer", "ports": [{"port": 80}]}));
    let services = |services: Value| json!({"kubernetes": {"services": services}}).to_string();
    let agent = Agent::with_grain(&controller, "hv01", &services(json!({"a": balancer("a")})));
    agent.wait_until_applied();

    agent.write(&services(json!({"a": {"typo": 1}, "b": balancer("b")})));
    assert_eq!(grants_in(&denial(&agent)), ["- {nodes: 'hv01', max_load_balancers: 2}"]);
    assert_eq!(files_of(&controller, "hv01"), 2);

    agent.write(&services(json!({"b": balancer("b")})));
    eventually_eq("the files of a service and its successor", || files_of(&controller, "hv01"), 4);
    agent.write(&services(json!({"c": balancer("c")})));
    eventually("a third waits", || agent.status(&[]).stdout.contains("waits until withdrawn ones are gone"));
    assert_eq!(files_of(&controller, "hv01"), 4);
}

#[test]
fn a_node_needs_no_grant_for_itself_and_cannot_widen_its_pin() {
    let controller = Controller::start(&[]);
    let elsewhere = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["hv02"]});
    let asks = json!({
        "role": "hv01.lab", "replicas": 16, "hostNetwork": true, "host_pid": true,
        "cluster_ip": "None", "ports": [{"port": 80}],
        "container": {"app": {"image": "app", "privileged": true}},
        "volume": {
            "root": {"type": "hostPath", "path": "/"},
            "conf-hv01": {"type": "config_map", "version": 3},
            "data-hv01-lab": {"type": "claim"},
        },
        "affinity": {
            "node_affinity": {"expression": [{"selectors": [elsewhere]}]},
            "pod_anti_affinity": {"topology_key": "kubernetes.io/hostname", "expression": [{"selectors": {"app": "db"}}]},
        },
    });
    Agent::with_grain(&controller, "hv01.lab", &grain(&asks)).wait_until_applied();

    let workload = controller.manifest("default/hv01.lab-Deployment.yml");
    assert_eq!(pod(&workload)["automountServiceAccountToken"], false);
    let terms = ["hv01.lab", "hv01"].map(|name| {
        let pin = json!({"key": "metadata.name", "operator": "In", "values": [name]});
        json!({"matchExpressions": [elsewhere], "matchFields": [pin]})
    });
    let required = &pod(&workload)["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(required["nodeSelectorTerms"], json!(terms));
}

#[test]
fn grains_do_not_earn_a_grant() {
    let policy = PolicyFile::create();
    let controller = Controller::start(&policy.option());
    let mut grain = parse_yaml(&grain(&json!({"image_pull_secrets": "hub"})));
    for key in ["id", "host", "fqdn", "nodename"] {
        grain[key] = json!("stranger");
    }
    assert_mentions(&denial(&Agent::with_grain(&controller, "hv01", &grain.to_string())), "the Secret `hub`");
}

#[test]
fn a_node_with_a_longer_name_takes_over_the_names_that_end_in_it() {
    let mut controller = Controller::start(&[]);
    let short = Agent::with_grain(&controller, "web", &grain(&json!({"volume": {"data-old-web": {"type": "claim"}}})));
    short.wait_until_applied();

    let long = Agent::with_grain(&controller, "old-web", &fs::read_to_string(short.input()).unwrap());
    long.wait_until_applied();
    assert_mentions(&denial(&short), "`data-old-web`, which belongs to node/old-web");

    controller.restart();
    long.wait_until_applied();
    let reasons = || controller.node("web")["services"][0]["reasons"].to_string();
    eventually("the verdict is the same", || reasons().contains("belongs to node/old-web"));
}

#[test]
fn an_edit_of_the_policy_deletes_nothing_and_a_bad_one_changes_nothing() {
    let (cluster, policy) = (Cluster::start(), PolicyFile::create());
    policy.paste(&["- {nodes: 'web*', secrets: 'hub-{node}'}".into()]);
    let mut controller = Controller::start_on(&cluster, &[&policy.option()[..], &["--prune-delay", "10ms"]].concat());
    let grain = |tag| web_grain(tag).replace("service: web\n", "service: web\n    image_pull_secrets: hub-web01\n");
    let agent = Agent::with_grain(&controller, "web01", &grain("v1"));
    agent.wait_until_applied();

    for (text, cause, tag) in
        [("grants:\n", "expected a list", "v2"), ("", "is empty", "v3"), ("grant: []", "`grants`?", "v4")]
    {
        replace_file(&policy.path, text);
        eventually("the fault is logged", || controller.process.log().contains(cause));
        agent.write(&grain(tag));
        agent.wait_until_applied();
    }

    replace_file(&policy.path, "grants: []");
    assert_mentions(&denial(&agent), "the Secret `hub-web01`");
    agent.write(&grain("v5"));
    denial(&agent);
    controller.restart();
    denial(&agent);
    throughout(Duration::from_millis(500), "the last allowed version stays", || {
        let workloads =
            [cluster.get(Kind::DEPLOYMENT, "web-web01"), controller.manifest("default/web01-Deployment.yml")];
        workloads.iter().all(|workload| tag(workload) == "v4") && cluster.exists(Kind::SERVICE, "web-web01")
    });
    assert!(cluster.writes_by("granary").iter().all(|write| write.verb != "delete"));
}

#[test]
fn render_refuses_and_grants_as_the_controller_does() {
    let (dir, policy) = (Scratch::create(), PolicyFile::create());
    dir.write("grains/hv01", &grain(&json!({"namespace": "shop", "role": "front", "image_pull_secrets": "hub"})));
    let render = || binary("granary").args(["render", "--grains"]).arg(dir.join("grains")).args(policy.option()).run();
    let lines = grants_in(&render().failure());
    assert_eq!(lines.len(), 3);
    policy.paste(&lines);
    assert_eq!(parse_yaml(&render().success())["metadata"]["name"], "app-front");

    policy.paste(&["- {nodes: hv01, secret: hub}".into()]);
    assert_mentions(&render().failure(), "policy.yml: policy:grants:4:secret: unknown key; did you mean `secrets`?");
}

#[test]
fn render_gives_a_short_name_to_the_first_node_in_order() {
    let dir = Scratch::create();
    for node in ["a.two", "A.one", "B.one", "b"] {
        dir.write(&format!("grains/{node}"), &grain(&json!({})));
    }
    let output = binary("granary").current_dir(dir.path()).args(["render", "--grains", "grains"]).run();
    assert_eq!(
        grants_in(&output.stderr),
        ["- {nodes: 'b.one', names: ['app-b']}", "- {nodes: 'a.two', names: ['app-a']}"]
    );
    assert_mentions(&output.failure(), "`app-a`, which belongs to node/a.one");
}
