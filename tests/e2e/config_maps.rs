//! ConfigMaps from formulas' templates, from inline data and from the mine, and the workloads that follow them.

use std::fs;
use std::time::Duration;

use granary_tests::{
    Agent, Cluster, Controller, Kind, Run, Scratch, binary, eventually, eventually_eq, files_under, throughout,
};
use serde_json::json;

use crate::fixtures::*;

const MOMENT: Duration = Duration::from_millis(700);

const PILLAR: &str = "
relay: {_support: {config: {enabled: true}}}
kubernetes:
  control:
    config_type: default
    configmap:
      relay:
        version: 3
        grains: {os_family: Debian}
        pillar:
          relay: {port: 25, tls: true}
          unsupported: {}
      off: {enabled: false, pillar: {relay: {}}}
      motd: {config_type: kubernetes, data: {motd: 0755}}
    service:
      relay:
        service: relay
        volume: {relay: {type: config_map, version: 3}}
        container: {main: {image: relay, volumes: [{name: relay, mount: /etc/relay}]}}
";

/// A file root with the formula `relay`, and a control pillar beside it.
fn site(pillar: &str, template: &str) -> (Scratch, [String; 4]) {
    let dir = Scratch::create();
    dir.write(
        "salt/relay/map.jinja",
        "{% set relay = salt['grains.filter_by']({'Debian': {'user': 'mail'}}, merge=salt['pillar.get']('relay')) %}",
    );
    dir.write(
        "salt/relay/meta/config.yml",
        "config:\n  relay.conf: {source: 'salt://relay/files/relay.conf', template: jinja}\n",
    );
    dir.write("salt/relay/files/relay.conf", template);
    let [pillar, root] = [dir.write("control.yml", pillar), dir.join("salt")].map(|path| path.display().to_string());
    (dir, ["--pillar".into(), pillar, "--file-root".into(), root])
}

const TEMPLATE: &str =
    "{%- from 'relay/map.jinja' import relay with context -%}\n{{ relay.user }}:{{ relay.port }} {{ relay.tls }}\n";

#[test]
fn templates_become_config_maps_that_roll_their_workloads_and_outlast_a_broken_template() {
    let (cluster, (dir, options)) = (Cluster::start(), site(PILLAR, TEMPLATE));
    let options = [&options.each_ref().map(String::as_str)[..], &["--prune-delay", "0s"]].concat();
    let mut controller = Controller::start_on(&cluster, &options);
    let data = |name| cluster.get(Kind::CONFIG_MAP, name)["data"].clone();
    let generation = || cluster.get(Kind::DEPLOYMENT, "relay")["metadata"]["generation"].clone();
    let edit =
        |old, new| dir.write("control.yml", &fs::read_to_string(dir.join("control.yml")).unwrap().replace(old, new));

    eventually_eq("the data", || data("relay-3"), json!({"relay.conf": "mail:25 True\n"}));
    eventually_eq("inline data", || data("motd-1"), json!({"motd": "0755"}));
    eventually_eq("the workload's generation", generation, 1);
    let files =
        ["configmap/motd.yml", "configmap/relay.yml", "configmap/relay/relay.conf", "default/relay-Deployment.yml"];
    eventually_eq("the files", || controller.manifests(), files);
    binary("granary").arg("render").args(&options[..4]).arg("--manifest-dir").arg(dir.join("out")).run().success();
    assert_eq!(files_under(&dir.join("out")), files);
    for file in files {
        assert_eq!(
            fs::read(dir.join("out").join(file)).unwrap(),
            fs::read(controller.manifest_dir().join(file)).unwrap()
        );
    }

    dir.write("salt/relay/files/relay.conf", "changed\n");
    eventually_eq("the workload's generation", generation, 2);
    assert_eq!(data("relay-3"), json!({"relay.conf": "changed\n"}));

    for (template, fault) in
        [("\n{{ salt['cmd.run']('id') }}", "cmd.run"), ("{% for n in range(90000) %}twelve bytes{% endfor %}", "1 MiB")]
    {
        dir.write("salt/relay/files/relay.conf", template);
        eventually(fault, || controller.cli(&["status"]).success().contains(fault));
    }
    controller.restart();
    edit("0755", "0700");
    eventually_eq("other ConfigMaps go on", || data("motd-1"), json!({"motd": "0700"}));
    throughout(MOMENT, "the last good content stays", || {
        generation() == 2 && data("relay-3")["relay.conf"] == "changed\n"
    });

    dir.write("salt/relay/files/relay.conf", "changed\n");
    edit("version: 3\n", "version: 4\n");
    eventually("the new version exists", || !data("relay-4").is_null());
    throughout(MOMENT, "the old one stays while it is mounted", || !data("relay-3").is_null());
    edit("version: 3}", "version: 4}");
    eventually("the old one is gone", || data("relay-3").is_null());

    edit("version: 4\n", "enabled: false\n");
    eventually("it is reported", || controller.cli(&["status"]).success().contains("until no workload uses it"));
    throughout(MOMENT, "a withdrawn one stays while it is mounted", || !data("relay-4").is_null());
}

#[test]
fn a_backend_list_follows_the_named_nodes_at_a_limited_rate() {
    let pillar = PILLAR.replace("version: 3\n", "version: 3\n        mine_nodes: 'web*'\n");
    let template =
        "{% for node, port in salt['mine.get']('*', 'grains.get port').items() %}{{ node }}:{{ port }} {% endfor %}";
    let (_dir, options) = site(&pillar, template);
    let mut controller = Controller::start(&[]);
    let grains = [("web1", "80"), ("web2", "\"81\\nevil\""), ("db1", "82")];
    let agents =
        grains.map(|(node, port)| Agent::with_grain(&controller, node, &format!("port: {port}\nkubernetes: {{}}\n")));
    agents.iter().for_each(|agent| drop(agent.wait_until_applied()));
    controller.process.add_args(&options);
    controller.restart();

    let backends = || controller.manifest("configmap/relay.yml")["data"]["relay.conf"].clone();
    eventually_eq("the backends", backends, "web1:80 ");
    assert_mentions(&controller.cli(&["status"]).success(), "web2 is left out");
    agents[1].write("port: 81\nkubernetes: {}\n");
    eventually_eq("the backends", backends, "web1:80 web2:81 ");
    controller.cli(&["node", "forget", "web1"]).success();
    throughout(Duration::from_secs(3), "the next change waits", || backends() == "web1:80 web2:81 ");
    eventually_eq("the backends", backends, "web2:81 ");
}

#[test]
fn a_node_declares_and_mounts_config_maps_under_its_own_names_only() {
    let controller = Controller::start(&[]);
    let pillar = "
kubernetes:
  pool:
    configmap:
      site-cmp01: {data: {site.conf: one}}
    service:
      local:
        service: web
        volume: {site-cmp01: {type: config_map, version: 1}}
        container: {web: {image: web, volumes: [{name: site-cmp01, mount: /etc/web}]}}
";
    let agent = Agent::with_pillar(&controller, "cmp01", pillar);
    agent.wait_until_applied();
    let pods = || controller.manifest("default/cmp01-Deployment.yml")["spec"]["template"].clone();
    let before = pods();
    agent.edit("one", "two");
    agent.wait_until_applied();
    assert_eq!(controller.manifest("configmap/cmp01-site-cmp01.yml")["data"], json!({"site.conf": "two"}));
    assert_ne!(pods(), before);

    agent.edit("site-cmp01: {data", "coredns: {data");
    agent.wait_until_told("names: ['coredns-1']");
    agent.edit("coredns: {data", "site-cmp01: {pillar");
    agent.wait_until_told("only the control pillar has templates");
}
