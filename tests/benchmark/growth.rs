//! What else users call, at a usual size and at ten times that.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use granary_tests::{Agent, Cluster, Controller, Kind, Scratch, binary, files_under, parse_yaml, replace_file, within};
use serde_json::{Map, Value, json};

use crate::arrivals::Arrivals;
use crate::figures::{Samples, Table, progress, time, timed};
use crate::process::output_of;
use crate::{PATIENCE, Sizes};

/// So that each edit finds the last one's work done.
const PAUSE: Duration = Duration::from_millis(300);

pub fn run(table: &mut Table, sizes: &Sizes) {
    progress("growth");
    for measure in [inventory, control_pillar, templates, crowded_node, states] {
        sizes.services.iter().for_each(|services| measure(table, sizes, *services));
    }
}

/// Each class includes up to two others, and refers to the one that includes it.
fn inventory(table: &mut Table, sizes: &Sizes, services: usize) {
    let (dir, count) = (Scratch::create(), services * 2);
    for class in 1..=count {
        let includes = [class * 2, class * 2 + 1].into_iter().filter(|other| *other <= count);
        let parameters = json!({
            "_param": {format!("p{class}"): format!("${{_param:p{}}}", class / 2)},
            "system": {"packages": [format!("package-{class}")], format!("unit{class}"): {"enabled": true}},
        });
        let classes = Vec::from_iter(includes.map(|other| format!("site.c{other}")));
        dir.write(&format!("classes/site/c{class}.yml"), &yaml(json!({"classes": classes, "parameters": parameters})));
    }
    dir.write("nodes/cmp01.yml", "classes: [site.c1]\nparameters: {_param: {p0: found}}");
    let resolve = || output_of(binary("granary").arg("pillar").arg(dir.path()).args(["--node", "cmp01"]));
    assert_eq!(parse_yaml(&resolve())["_param"][format!("p{count}")], "found");
    table.note(&format!("granary pillar, {count} classes"), Samples::of(sizes.repeats, || drop(resolve())).text());
}

fn control_pillar(table: &mut Table, sizes: &Sizes, count: usize) {
    let dir = Scratch::create();
    let pillar = |tag: &str| yaml(json!({"kubernetes": {"control": {"service": services(count, tag)}}}));
    let path = dir.write("control.yml", &pillar("v1"));
    let work = format!("a control pillar of {count} services");
    table.note(&format!("{work}, rendered"), render(sizes, &path, dir.path(), count * 2).text());

    let (cluster, mut started) = (Cluster::start(), None);
    let seconds = timed(|| {
        let controller = started.insert(Controller::start_on(&cluster, &["--pillar", path.to_str().unwrap()]));
        within(PATIENCE, "all are applied", || {
            controller.cli(&["status", "-o", "json"]).json()["services"]["applied"] == count
        });
    });
    assert_eq!(cluster.list(Kind::DEPLOYMENT).len(), count);
    table.note(&format!("{work}, into a fresh cluster"), time(seconds));
    let file = started.as_ref().unwrap().manifest_dir().join("default/s0-Deployment.yml");
    table.note(&format!("{work}, edit to file"), edits(sizes, &path, pillar, &file).text());
}

fn templates(table: &mut Table, sizes: &Sizes, services: usize) {
    let (dir, count) = (Scratch::create(), services.div_ceil(5));
    dir.write("relay/meta/config.yml", "config: {relay.conf: {source: 'salt://relay/relay.conf', template: jinja}}");
    dir.write(
        "relay/relay.conf",
        "{% for name, port in pillar.relay.peers.items() %}peer {{ name | upper }}:{{ port }}\n{% endfor %}",
    );
    let config_map = |number: usize| {
        let peers = Map::from_iter((0..50).map(|peer| (format!("host{peer}"), json!(number + peer))));
        (format!("relay{number}"), json!({"pillar": {"relay": {"peers": peers}}}))
    };
    let pillar = json!({
        "relay": {"_support": {"config": {"enabled": true}}},
        "kubernetes": {"control": {"configmap": Map::from_iter((0..count).map(config_map))}},
    });
    let times = render(sizes, &dir.write("control.yml", &yaml(pillar)), dir.path(), count);
    table.note(&format!("{count} templated ConfigMaps, rendered"), times.text());
}

/// Up to the 64 services that the default policy allows.
fn crowded_node(table: &mut Table, sizes: &Sizes, scale: usize) {
    let (cluster, count) = (Cluster::start(), (scale * 64 / 1000).max(1));
    let controller = Controller::start_on(&cluster, &[]);
    let grain = |tag: &str| yaml(json!({"kubernetes": {"services": services(count, tag)}}));
    let agent = Agent::with_grain(&controller, "cmp01", &grain("v1"));
    agent.wait_until_applied();
    let times = edits(sizes, agent.input(), grain, &controller.manifest_dir().join("default/cmp01-s0-Deployment.yml"));
    table.note(&format!("a node with {count} services, edit to file"), times.text());
}

fn states(table: &mut Table, _: &Sizes, count: usize) {
    let (cluster, dir) = (Cluster::start(), Scratch::create());
    let state = "web{{ n }}:
  kubernetes.deployment_present:
    - spec:
        template:
          metadata: {labels: {app: web{{ n }} }}
          spec: {containers: [{name: web, image: 'web:{{ n }}'}]}";
    let file = dir.write("a.sls", &format!("{{% for n in range({count}) %}}\n{state}\n{{% endfor %}}"));
    let mut apply = binary("granary");
    apply.args(["state", "apply"]).arg(file).arg("--kubeconfig").arg(cluster.kubeconfig());
    for outcome in ["created", "unchanged"] {
        let seconds = timed(|| drop(output_of(&mut apply)));
        assert_eq!(cluster.list(Kind::DEPLOYMENT).len(), count);
        table.note(&format!("granary state apply, {count} Deployments {outcome}"), time(seconds));
    }
}

/// Only the first has the tag.
fn services(count: usize, tag: &str) -> Map<String, Value> {
    let service = |number: usize| {
        let variables = Vec::from_iter((0..number % 9).map(|n| json!({"name": format!("V{n}"), "value": number})));
        let container = json!({"image": "web", "tag": if number == 0 { tag } else { "v1" }, "variables": variables});
        let ports = json!([{"name": "http", "port": 80}]);
        (
            format!("s{number}"),
            json!({"service": format!("s{number}"), "ports": ports, "container": {"web": container}}),
        )
    };
    (0..count).map(service).collect()
}

fn render(sizes: &Sizes, pillar: &Path, file_root: &Path, files: usize) -> Samples {
    let once = |_| {
        let (out, mut render) = (Scratch::create(), binary("granary"));
        render.args(["render", "--pillar"]).arg(pillar).arg("--file-root").arg(file_root);
        let seconds = timed(|| drop(output_of(render.arg("--manifest-dir").arg(out.path()))));
        assert_eq!(files_under(out.path()).len(), files);
        seconds
    };
    (0..sizes.repeats).map(once).collect()
}

/// From replacing an input until a manifest has its tag.
fn edits(sizes: &Sizes, input: &Path, text: impl Fn(&str) -> String, manifest: &Path) -> Samples {
    let arrivals = Arrivals::of(manifest);
    let edit = |round: usize| {
        let tag = format!("edit-{round}-");
        let text = text(&tag);
        sleep(PAUSE);
        timed(|| {
            replace_file(input, &text);
            arrivals.wait_for(&tag);
        })
    };
    (0..sizes.repeats * 2).map(edit).collect()
}

fn yaml(value: Value) -> String {
    serde_saphyr::to_string(&value).unwrap()
}
