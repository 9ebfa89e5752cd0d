//! `controller/deploy`, on a real API server.

use granary_tests::{Agent, Cluster, Controller, Kind, Port, Scratch, eventually, eventually_eq, http_get};
use serde_json::{Value, json};

use crate::fixtures::*;

const ACCOUNT: &str = "system:serviceaccount:granary:granary";
const DEPLOYMENT: &str = "granary/granary";

const ROLE_AND_SECRET: &str = "
kubernetes:
  control:
    role:
      log-reader:
        namespace: default
        rules: [{apiGroups: [''], resources: [pods/log], verbs: [get]}]
        binding: {support: {subject: {support: {kind: Group}}}}
  master:
    registry:
      secret:
        hub: {enabled: true, namespace: default, key: eyJhdXRocyI6e319}
";

#[test]
fn the_controller_works_with_only_what_its_deployment_gives_it() {
    let cluster = Cluster::start();
    cluster.install_granary(&[]);
    cluster.add_node("web01", &json!({}));
    let ports = [(); 2].map(|()| Port::reserve());
    let [leader, standby] = ports.each_ref().map(|port| Controller::start_as_pod(&cluster, port));
    let container = pod(&cluster.get(Kind::DEPLOYMENT, DEPLOYMENT))["containers"][0].clone();
    for (port, probe) in ports.iter().flat_map(|port| [(port, "readinessProbe"), (port, "livenessProbe")]) {
        eventually(probe, || http_get(port, container[probe]["httpGet"]["path"].as_str().unwrap()));
    }

    let agent = Agent::with_token(&leader, "web01", &standby.token("web01"), &web_grain("v1"), &[]);
    agent.wait_until_applied();
    assert!(cluster.exists(Kind::SERVICE, "web-web01"));
    agent.write(&web_grain("v2"));
    agent.wait_until_applied();
    let live_tag = || tag(&cluster.get(Kind::DEPLOYMENT, "web-web01"));
    assert_eq!(live_tag(), "v2");
    for replica in [&leader, &standby] {
        eventually_eq("the manifest", || tag(&replica.manifest("default/web01-Deployment.yml")), "v2");
    }
    cluster.delete(Kind::DEPLOYMENT, "web-web01");
    eventually_eq("the Deployment is put back", live_tag, "v2");

    let table = cluster.kubectl(&["get", "nodegrains", "-n", "granary"]).success();
    let rows = Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    assert_eq!(rows[0], ["NAME", "NODE", "ACCEPTED", "REVISION", "SERVICES", "AGENT", "PUBLISHED", "AGE"]);
    let revision = leader.node("web01")["revision"].to_string();
    assert_eq!(rows[1][1..6], ["web01", "true", &revision, "1", env!("CARGO_PKG_VERSION")]);

    agent.edit("service: web", "service: web\n    namespace: granary");
    agent.wait_until_told("the policy does not allow");
    eventually("the refusal is an Event", || cluster.events_by(ACCOUNT) > 0);

    standby.cli(&["node", "forget", "web01"]).success();
    eventually("its objects go", || live_tag().is_empty() && !cluster.exists(Kind::SERVICE, "web-web01"));
    eventually("its files go", || leader.manifests().is_empty() && standby.manifests().is_empty());
    assert_eq!(Vec::from_iter(cluster.writes_by(ACCOUNT).into_iter().filter(|write| write.status == 403)), []);
    for log in [leader.process.log(), standby.process.log()] {
        assert!(!log.to_lowercase().contains("forbidden"), "{log}");
    }
}

#[test]
fn roles_and_secrets_are_written_only_with_their_component() {
    let (cluster, dir) = (Cluster::start(), Scratch::create());
    cluster.install_granary(&[]);
    for (verb, resource) in [("get", "secrets"), ("create", "rolebindings"), ("delete", "namespaces")] {
        assert_eq!(cluster.kubectl(&["auth", "can-i", "--as", ACCOUNT, verb, resource]).stdout.trim(), "no");
    }
    let kubeconfig = cluster.kubeconfig_as(ACCOUNT, cluster.address());
    let pillar = dir.write("control.yml", ROLE_AND_SECRET);
    let controller =
        Controller::start(&["--kubeconfig", kubeconfig.to_str().unwrap(), "--pillar", pillar.to_str().unwrap()]);
    eventually("the lack is told", || controller.cli(&["status"]).to_string().to_lowercase().contains("forbidden"));

    cluster.install_granary(&["roles-and-secrets"]);
    let objects = ["get", "role/log-reader", "rolebinding/support", "secret/hub"];
    eventually("they are written", || cluster.kubectl(&objects).result());
}

#[test]
fn a_rolling_update_completes_on_one_master_and_on_three() {
    let cluster = Cluster::start().with_scheduling();
    cluster.add_node("cmp01", &json!({"kubernetes.io/hostname": "cmp01"}));
    for (masters, components) in [(&["ctl01"][..], &["single-master"][..]), (&["ctl01", "ctl02", "ctl03"], &[])] {
        masters.iter().for_each(|name| add_master(&cluster, name));
        cluster.install_granary(components);
        play_kubelet_until_rolled_out(&cluster, 0);
        cluster.kubectl(&["set", "image", "-n", "granary", "deployment/granary", "granary=granary:next"]).success();
        play_kubelet_until_rolled_out(&cluster, masters.len() - 1);

        let pods = cluster.list(Kind::POD);
        assert!(pods.iter().all(|pod| pod["spec"]["containers"][0]["image"] == "granary:next"));
        let mut hosts = Vec::from_iter(pods.iter().map(|pod| pod["spec"]["nodeName"].as_str().unwrap()));
        hosts.sort();
        assert_eq!(hosts, masters);
    }
}

fn add_master(cluster: &Cluster, name: &str) {
    const ROLE: &str = "node-role.kubernetes.io/control-plane";
    cluster.add_node(name, &json!({"kubernetes.io/hostname": name, ROLE: ""}));
    cluster.patch(Kind::NODE, name, &json!({"spec": {"taints": [{"key": ROLE, "effect": "NoSchedule"}]}}));
}

/// Starts the pods that are scheduled and ends those that are deleted, while at least `serving` must be ready.
fn play_kubelet_until_rolled_out(cluster: &Cluster, serving: usize) {
    let is_ending = |pod: &Value| !pod["metadata"]["deletionTimestamp"].is_null();
    let is_running = |pod: &Value| pod["status"]["phase"] == "Running";
    eventually("the rollout completes", || {
        let pods = cluster.list(Kind::POD);
        assert!(pods.iter().filter(|pod| is_running(pod) && !is_ending(pod)).count() >= serving);
        for pod in pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
            let name = pod["metadata"]["name"].as_str().unwrap();
            if is_ending(pod) {
                cluster.kubectl(&["delete", "pod", "-n", "granary", name, "--force"]).success();
            } else if !is_running(pod) {
                let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
                cluster.set_status(Kind::POD, &format!("granary/{name}"), &ready);
            }
        }
        let deployment = cluster.get(Kind::DEPLOYMENT, DEPLOYMENT);
        let (status, wanted) = (&deployment["status"], &deployment["spec"]["replicas"]);
        let is_done = status["observedGeneration"] == deployment["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == *wanted);
        if is_done { Ok(()) } else { Err(status.clone()) }
    });
}
