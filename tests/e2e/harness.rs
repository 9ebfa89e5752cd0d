//! Other tests conclude from an empty audit log that nothing was written, so it has to be right.

use granary_tests::{ApiWrite, Cluster, Kind, eventually_eq};
use serde_json::json;

#[test]
fn the_cluster_records_writes_by_user_and_keeps_objects_over_a_restart() {
    let mut cluster = Cluster::start();
    let metadata = json!({"name": "note", "namespace": "default"});
    cluster.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    cluster.patch(Kind::CONFIG_MAP, "note", &json!({"data": {"text": "kept"}}));

    cluster.restart_api_server();
    assert_eq!(cluster.get(Kind::CONFIG_MAP, "default/note")["data"]["text"], "kept");

    let as_granary = format!("--kubeconfig={}", cluster.kubeconfig().display());
    cluster.kubectl(&[&as_granary, "delete", "configmap", "note"]).success();
    assert!(!cluster.exists(Kind::CONFIG_MAP, "note"));
    let deletion = ApiWrite { verb: "delete".into(), resource: "configmaps".into(), name: "note".into(), status: 200 };
    eventually_eq("Granary's writes", || cluster.writes_by("granary"), [deletion]);
}
