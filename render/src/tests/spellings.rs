//! All the ways to write one thing give one result.

use super::language::{render_control, whole_pillar};
use super::outline::manifests;

/// Text in the fixtures, and then what may stand in its place.
pub const SPELLINGS: &[&[&str]] = &[
    // The workload and its Service.
    &["apiVersion: extensions/v1beta1", "api_version: apps/v1beta1", "apiVersion: apps/v1", ""],
    &["kind: StatefulSet", "kind: PetSet", "kind: stateful_set"],
    &["kind: Deployment", "kind: deployment", "kind:"],
    &["service_name:", "serviceName:"],
    &["backoff_limit:", "backoffLimit:"],
    &["restart_policy:", "restartPolicy:"],
    &["cluster_ip:", "clusterIP:"],
    &["external_ip: 192.0.2.80", "external_ips: [192.0.2.80]", "externalIPs: [192.0.2.80]"],
    &["target_port:", "targetPort:"],
    &["node_port:", "nodePort:"],
    &["host_port:", "hostPort:"],
    &["protocol: UDP", "protocol: udp"],
    &["port: 8443", "port: '8443'"],
    // The pod.
    &["hostNetwork: True", "host_network: yes", "hostNetwork: true", "hostNetwork: ON"],
    &["hostNetwork: False", "host_network: off", "hostNetwork:", ""],
    &["host_pid:", "hostPID:"],
    &["nodeSelector: {rack: 12}", "node_selector: [{key: rack, value: 12}]", "nodeSelector: {key: rack, value: '12'}"],
    &["service_account:", "serviceAccount:", "service_account_name:", "serviceAccountName:"],
    &["image_pull_secrets:", "image_pull_secretes:", "imagePullSecrets:"],
    &["image_pull_secretes: hub", "image_pull_secrets: [hub]", "imagePullSecrets: [{name: hub}]"],
    &["init_containers:", "initContainers:"],
    &["seconds:", "toleration_seconds:", "tolerationSeconds:"],
    &["topology_key:", "topologyKey:"],
    &["name: nodeAffinity", "name: node_affinity"],
    &["operator: NotIn, values: [windows]", "operator: not_in, value: windows"],
    &["operator: In, values:", "values:"],
    &["{disk: ssd}", "[{key: disk, value: ssd}]", "{key: disk, value: ssd}"],
    // Containers.
    &["requests:", "request:"],
    &["limits:", "limit:"],
    &["image_pull_policy:", "imagePullPolicy:"],
    &["{image: sweep}", "{image: sweep, image_pull_policy: IfNotPresent}", "{image: sweep, registry: ''}"],
    &["{image: sweep}", "{image: sweep, image_pull_policy: ~, imagePullPolicy: IfNotPresent}"],
    &["fieldPath:", "field_path:"],
    &["secret: {name", "secret_key_ref: {name", "secretKeyRef: {name"],
    &["config_map: {name", "config_map_key_ref: {name", "configMapKeyRef: {name"],
    &["config_map:", "configMap:"],
    &["variables_from:", "env_from:", "envFrom:"],
    &["liveness_probe:", "livenessProbe:"],
    &["readiness_probe:", "readinessProbe:"],
    &["startup_probe:", "startupProbe:"],
    &["type: http,", "type: httpGet,", "type: HTTP,"],
    &["type: tcp,", "type: tcpSocket,"],
    &["initial_delay:", "initialDelaySeconds:"],
    &["timeout:", "timeoutSeconds:"],
    &["period:", "periodSeconds:"],
    &["success_threshold:", "successThreshold:"],
    &["failure_threshold:", "failureThreshold:"],
    // Volumes.
    &["mount:", "mountPath:", "mount_path:"],
    &["sub_path:", "subPath:"],
    &["read_only:", "readOnly:"],
    &["type: hostPath", "type: host_path"],
    &["type: emptyDir", "type: empty_dir"],
    &["type: config_map", "type: configMap"],
    &["type: claim", "type: persistentVolumeClaim", "type: persistent_volume_claim"],
    &["item:", "items:"],
    &["secret: db-tls", "secret_name: db-tls", "secretName: db-tls"],
    &["claim:", "claim_name:", "claimName:"],
    // Roles.
    &["apiGroups:", "api_groups:"],
    &["resourceNames:", "resource_names:"],
    &["nonResourceURLs:", "non_resource_urls:"],
    &["subject:", "subjects:"],
];

#[test]
fn every_spelling_gives_the_same_objects() {
    let pillar = whole_pillar();
    let expected = render_control(&pillar);
    for spellings in SPELLINGS {
        let (written, others) = spellings.split_first().unwrap();
        assert!(pillar.contains(written), "`{written}` is in no fixture");
        for other in others {
            let found = render_control(&pillar.replace(written, other));
            assert!(manifests(&found, |_| true) == manifests(&expected, |_| true), "`{other}` is not `{written}`");
        }
    }
}
