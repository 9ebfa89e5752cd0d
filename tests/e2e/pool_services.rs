//! The main job: a node's pillar becomes manifests on disk and objects in the cluster.

use granary_tests::{Agent, Cluster, Controller, Kind, eventually, eventually_eq, parse_yaml};
use serde_json::json;

use crate::fixtures::*;

const SERVICE_MANIFEST: &str = "services/cmp01-svc.yml";

fn enable_with_a_port(agent: &Agent) {
    agent.edit("enabled: False", "enabled: True\n          ports: [{name: libvirt, port: 16509}]");
}

#[test]
fn the_libvirt_pillar_gives_a_deployment_and_no_service() {
    let cluster = Cluster::start();
    let controller = Controller::start_on(&cluster, &[]);
    Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR).wait_until_applied();

    assert_eq!(controller.manifests(), [LIBVIRT_MANIFEST]);
    assert!(!cluster.exists(Kind::SERVICE, "libvirt-cmp01"));
    let in_file = controller.manifest(LIBVIRT_MANIFEST);
    let in_cluster = cluster.get(Kind::DEPLOYMENT, "libvirt-cmp01");
    for deployment in [in_file, in_cluster] {
        assert_eq!(deployment["apiVersion"], "apps/v1");
        assert_eq!(deployment["metadata"]["name"], "libvirt-cmp01");
        assert_eq!(deployment["metadata"]["labels"]["app.kubernetes.io/managed-by"], "granary");
        assert_eq!(deployment["spec"]["replicas"], 1);
        assert_eq!(deployment["spec"]["strategy"]["type"], "Recreate");

        let pod = pod(&deployment);
        assert_eq!(pod["hostNetwork"], true);
        assert_eq!(pod["hostPID"], true);
        assert_eq!(pod["nodeSelector"], json!({"openstack": "cmp01"}));
        assert_eq!(pod["containers"][0]["image"], "registry.example/libvirt-compute:mitaka");
        assert_eq!(pod["containers"][0]["securityContext"]["privileged"], true);
    }
}

#[test]
fn a_grain_written_by_salt_gives_the_same_as_the_pillar() {
    let cluster = Cluster::start();
    let (by_pillar, by_grain) = (Controller::start(&[]), Controller::start_on(&cluster, &[]));
    let agent = Agent::with_pillar(&by_pillar, "cmp01", LIBVIRT_PILLAR);
    agent.wait_until_applied();
    Agent::with_grain(&by_grain, "cmp01", LIBVIRT_GRAIN).wait_until_applied();

    assert_eq!(agent.grain(), parse_yaml(LIBVIRT_GRAIN));
    assert_eq!(by_grain.manifests(), [LIBVIRT_MANIFEST]);
    assert_eq!(by_grain.manifest(LIBVIRT_MANIFEST), by_pillar.manifest(LIBVIRT_MANIFEST));
    assert_eq!(tag(&cluster.get(Kind::DEPLOYMENT, "libvirt-cmp01")), "mitaka");
}

#[test]
fn the_scheduler_binds_the_pod_to_its_own_node_only() {
    let cluster = Cluster::start().with_scheduling();
    let label = json!({"openstack": "cmp01"});
    cluster.add_node("cmp02", &label);
    cluster.add_node("cmp03", &label);
    let controller = Controller::start_on(&cluster, &[]);
    let _agent = Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR);
    let pod = || cluster.list(Kind::POD).pop().unwrap_or_default();

    // While its own Node is missing, the pod waits rather than take one with the right label.
    let verdict = || pod()["status"]["conditions"][0]["reason"].clone();
    eventually_eq("the scheduler's verdict", verdict, "Unschedulable");

    cluster.add_node("cmp01", &label);
    eventually_eq("the pod's node", || pod()["spec"]["nodeName"].clone(), "cmp01");
    assert_eq!(cluster.list(Kind::POD).len(), 1);
}

#[test]
fn files_and_cluster_follow_a_service_from_enabled_to_removed() {
    let cluster = Cluster::start();
    let controller = Controller::start_on(&cluster, &["--prune-delay", "100ms"]);
    let agent = Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR);
    agent.wait_until_applied();

    enable_with_a_port(&agent);
    agent.wait_until_applied();
    assert_eq!(controller.manifests(), [LIBVIRT_MANIFEST, SERVICE_MANIFEST]);
    let in_cluster = cluster.get(Kind::SERVICE, "libvirt-cmp01");
    for service in [controller.manifest(SERVICE_MANIFEST), in_cluster] {
        assert_eq!(service["spec"]["type"], "LoadBalancer");
        assert_eq!(service["spec"]["ports"][0]["port"], 16509);
    }

    agent.edit("mitaka", "newton");
    agent.wait_until_applied();
    assert_eq!(tag(&controller.manifest(LIBVIRT_MANIFEST)), "newton");
    assert_eq!(tag(&cluster.get(Kind::DEPLOYMENT, "libvirt-cmp01")), "newton");

    agent.write(EMPTY_PILLAR);
    eventually("the files go", || controller.manifests().is_empty());
    eventually("the Deployment goes", || !cluster.exists(Kind::DEPLOYMENT, "libvirt-cmp01"));
    eventually("the Service goes", || !cluster.exists(Kind::SERVICE, "libvirt-cmp01"));
}

#[test]
fn a_withdrawn_service_stays_for_the_prune_delay() {
    let controller = Controller::start(&["--prune-delay", "1h"]);
    let agent = Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR);
    agent.wait_until_applied();

    agent.write(EMPTY_PILLAR);
    let state = || controller.node("cmp01")["services"][0]["state"].clone();
    eventually_eq("the service's state", state, "removing");
    assert_eq!(controller.manifests(), [LIBVIRT_MANIFEST]);
}

#[test]
fn moving_to_the_host_network_switches_a_live_deployment_to_recreate() {
    let cluster = Cluster::start();
    let controller = Controller::start_on(&cluster, &[]);
    let agent = Agent::with_grain(&controller, "web01", &web_grain("v1"));
    let strategy = || cluster.get(Kind::DEPLOYMENT, "web-web01")["spec"]["strategy"]["type"].clone();
    agent.wait_until_applied();
    assert_eq!(strategy(), "RollingUpdate");

    agent.edit("service: web\n", "service: web\n    hostNetwork: true\n");
    agent.wait_until_applied();
    assert_eq!(strategy(), "Recreate");
}

#[test]
fn every_file_passes_strict_server_side_validation() {
    let cluster = Cluster::start();
    let controller = Controller::start(&[]);
    let libvirt = Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR);
    enable_with_a_port(&libvirt);
    libvirt.wait_until_applied();
    Agent::with_grain(&controller, "web01.example.org", &web_grain("v1")).wait_until_applied();

    let files = format!("--filename={}", controller.manifest_dir().display());
    let strictly = ["--server-side", "--dry-run=server", "--validate=strict"];
    let apply = [&["apply", "--recursive", &files, "--output=name"], &strictly[..]].concat();
    let output = cluster.kubectl(&apply).success();
    let mut accepted: Vec<_> = output.lines().collect();
    accepted.sort();
    assert_eq!(
        accepted,
        ["deployment.apps/libvirt-cmp01", "deployment.apps/web-web01", "service/libvirt-cmp01", "service/web-web01",]
    );
}
