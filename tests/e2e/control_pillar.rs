//! The control pillar, as `granary serve --pillar` follows it.

use std::path::PathBuf;
use std::time::Duration;

use granary_tests::{Cluster, Controller, Kind, Scratch, eventually, eventually_eq, replace_file, throughout};
use serde_json::json;

use crate::fixtures::*;

const JOB: Kind = Kind::namespaced("batch/v1", "Job");
const SECRET: Kind = Kind::namespaced("v1", "Secret");
const MOMENT: Duration = Duration::from_millis(700);

struct Site {
    controller: Controller,
    pillar: PathBuf,
    _dir: Scratch,
}

impl Site {
    fn start(cluster: &Cluster, pillar: &str) -> Self {
        let dir = Scratch::create();
        let pillar = dir.write("control.yml", pillar);
        let args = ["--pillar", pillar.to_str().unwrap(), "--prune-delay", "50ms"];
        Self { controller: Controller::start_on(cluster, &args), pillar, _dir: dir }
    }

    fn edit(&self, old: &str, new: &str) {
        let text = std::fs::read_to_string(&self.pillar).unwrap();
        assert_mentions(&text, old);
        replace_file(&self.pillar, &text.replace(old, new));
    }
}

const SHOP: &str = "
kubernetes:
  master:
    namespace:
      shop: {enabled: true}
      default: {enabled: true}
    registry:
      secret:
        pull: {enabled: true, namespace: shop, key: eyJhdXRocyI6e319}
    label:
      rack: {enabled: true, node: cmp01, key: rack, value: r1}
      ghost: {enabled: true, node: cmp02, key: rack, value: r2}
  control:
    service:
      cart:
        service: cart
        namespace: shop
        cluster_ip: 10.254.0.50
        ports: [{name: http, port: 80}]
        container: {cart: {image: cart, tag: v1}}
      draft: {service: draft, create: false, container: {draft: {image: draft}}}
";

#[test]
fn the_control_pillar_reaches_the_cluster_and_an_invalid_edit_changes_nothing() {
    let cluster = Cluster::start();
    cluster.add_node("cmp01", &json!({"zone": "a"}));
    let mut site = Site::start(&cluster, SHOP);
    let cart = || tag(&cluster.get(Kind::DEPLOYMENT, "shop/cart"));
    let labels = |node| cluster.get(Kind::NODE, node)["metadata"]["labels"].clone();

    eventually_eq("cart's tag", cart, "v1");
    eventually("the pull secret exists", || cluster.exists(SECRET, "shop/pull"));
    eventually_eq("cmp01's labels", || labels("cmp01"), json!({"zone": "a", "rack": "r1"}));
    let files = ["default/cart-Deployment.yml", "default/draft-Deployment.yml", "services/cart-svc.yml"];
    eventually_eq("the files", || site.controller.manifests(), files);
    assert!(!cluster.exists(Kind::DEPLOYMENT, "draft"));
    assert!(!cluster.exists(Kind::NODE, "cmp02"), "a label must not make a Node");
    let writes = cluster.writes_by("granary");
    assert!(writes.iter().all(|write| write.status < 300 && write.name != "default"), "{writes:?}");

    cluster.add_node("cmp02", &json!({}));
    eventually_eq("the late Node's labels", || labels("cmp02"), json!({"rack": "r2"}));
    site.edit("rack: {enabled: true", "rack: {enabled: false");
    eventually_eq("cmp01's labels", || labels("cmp01"), json!({"zone": "a"}));

    site.edit("tag: v1}}", "tag: v2}");
    eventually("the fault is logged", || site.controller.process.log().contains("keeps its last good state"));
    site.controller.restart();
    cluster.delete(Kind::DEPLOYMENT, "shop/cart");
    eventually_eq("the last good version is put back", cart, "v1");
    site.edit("tag: v2}", "tag: v2}}");
    eventually_eq("cart's tag", cart, "v2");

    site.edit("      shop: {enabled: true}\n", "");
    let namespace_stays = || cluster.get(Kind::NAMESPACE, "shop")["status"]["phase"] == "Active";
    throughout(MOMENT, "the namespace is not pruned", namespace_stays);
}

#[test]
fn changes_that_apply_alone_cannot_make_arrive_and_a_typo_costs_nothing() {
    let cluster = Cluster::start();
    let site = Site::start(&cluster, SHOP);
    let address = |name| cluster.get(Kind::SERVICE, name)["spec"]["clusterIP"].clone();
    eventually_eq("the address", || address("shop/cart"), "10.254.0.50");

    site.edit("10.254.0.50", "10.254.0.51");
    eventually_eq("the address", || address("shop/cart"), "10.254.0.51");

    site.edit("10.254.0.51", "10.255.0.51");
    eventually("the address is refused", || site.controller.process.log().contains("10.255.0.51"));
    assert_eq!(address("shop/cart"), "10.254.0.51");

    site.edit("10.255.0.51", "10.254.0.51");
    site.edit("service: cart", "service: basket");
    eventually_eq("the renamed Service has the address", || address("shop/basket"), "10.254.0.51");
    eventually("its predecessor is gone", || !cluster.exists(Kind::DEPLOYMENT, "shop/cart"));

    let strategy = || cluster.get(Kind::DEPLOYMENT, "shop/basket")["spec"]["strategy"]["type"].clone();
    let uid = cluster.get(Kind::DEPLOYMENT, "shop/basket")["metadata"]["uid"].clone();
    site.edit("service: basket", "service: basket\n        host_pid: true");
    eventually_eq("the strategy", strategy, "Recreate");
    site.edit("host_pid: true", "host_pid: false");
    eventually_eq("the strategy", strategy, "RollingUpdate");
    assert_eq!(cluster.get(Kind::DEPLOYMENT, "shop/basket")["metadata"]["uid"], uid);
}

#[test]
fn a_finished_job_runs_again_only_when_its_definition_changes() {
    let cluster = Cluster::start();
    let pillar = "kubernetes: {control: {job: {init: {job: init, container: {init: {image: init, tag: v1}}}}}}";
    let mut site = Site::start(&cluster, pillar);
    let job = || tag(&cluster.get(JOB, "init-job"));
    eventually_eq("the Job's tag", job, "v1");
    site.edit("v1", "v2");
    eventually_eq("the Job's tag", job, "v2");

    let now = "2026-01-01T00:00:00Z";
    let conditions = ["SuccessCriteriaMet", "Complete"].map(|name| json!({"type": name, "status": "True"}));
    let status = json!({"conditions": conditions, "startTime": now, "completionTime": now, "succeeded": 1});
    cluster.set_status(JOB, "init-job", &status);
    cluster.kubectl(&["delete", "job", "init-job"]).success();
    throughout(MOMENT, "the Job stays away", || !cluster.exists(JOB, "init-job"));
    let status = || site.controller.cli(&["status", "-o", "json"]).json();
    eventually("the controller has seen it end", || status()["control"]["services"][0]["ready"] == true);
    // This is answered only after a save.
    site.controller.token("any");
    site.controller.restart();
    throughout(MOMENT, "the Job stays away after a restart", || !cluster.exists(JOB, "init-job"));

    site.edit("v2", "v3");
    eventually_eq("the Job's tag", job, "v3");
}

#[test]
fn a_replication_controllers_pods_follow_its_template() {
    let cluster = Cluster::start().with_scheduling();
    let pillar = "
kubernetes:
  control:
    service:
      old: {service: old, kind: ReplicationController, replicas: 2, container: {old: {image: old, tag: v1}}}
";
    let site = Site::start(&cluster, pillar);
    let images = || {
        let pods = cluster.list(Kind::POD);
        let mut images: Vec<_> = pods.iter().map(|pod| pod["spec"]["containers"][0]["image"].to_string()).collect();
        images.sort();
        images.concat().replace('"', " ").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let mark_ready = || {
        for pod in cluster.list(Kind::POD) {
            let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            cluster.set_status(Kind::POD, pod["metadata"]["name"].as_str().unwrap(), &ready);
        }
    };
    eventually_eq("the pods", images, "old:v1 old:v1");
    mark_ready();

    site.edit("v1", "v2");
    eventually_eq("one pod is replaced", images, "old:v1 old:v2");
    throughout(MOMENT, "the other waits until that is ready", || images() == "old:v1 old:v2");
    mark_ready();
    eventually_eq("both are replaced", images, "old:v2 old:v2");
}
