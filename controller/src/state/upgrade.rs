//! Forms that were right when an SLS file was written, and that the API no longer takes.

use serde_json::{Value, json};

const WORKLOADS: [&str; 4] = ["Deployment", "DaemonSet", "ReplicaSet", "StatefulSet"];

pub fn to_current_version(object: &mut Value) {
    let [version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default().to_owned());
    let current = match (version.as_str(), kind.as_str()) {
        ("extensions/v1beta1" | "apps/v1beta1" | "apps/v1beta2", kind) if WORKLOADS.contains(&kind) => {
            remove(object.get_mut("spec"), "rollbackTo");
            remove(object.get_mut("spec"), "templateGeneration");
            "apps/v1"
        }
        ("extensions/v1beta1" | "networking.k8s.io/v1beta1", "Ingress") => {
            object.get_mut("spec").into_iter().for_each(upgrade_ingress);
            "networking.k8s.io/v1"
        }
        ("extensions/v1beta1", "NetworkPolicy") => "networking.k8s.io/v1",
        ("batch/v1beta1" | "batch/v2alpha1", "CronJob") => "batch/v1",
        ("policy/v1beta1", "PodDisruptionBudget") => {
            // An empty selector meant no pods, and now means all.
            if object["spec"]["selector"] == json!({}) {
                remove(object.get_mut("spec"), "selector");
            }
            "policy/v1"
        }
        ("autoscaling/v2beta2", _) => "autoscaling/v2",
        ("rbac.authorization.k8s.io/v1beta1" | "rbac.authorization.k8s.io/v1alpha1", _) => {
            "rbac.authorization.k8s.io/v1"
        }
        ("storage.k8s.io/v1beta1", "StorageClass") => "storage.k8s.io/v1",
        ("scheduling.k8s.io/v1beta1", "PriorityClass") => "scheduling.k8s.io/v1",
        _ => return,
    };
    object["apiVersion"] = current.into();
}

fn upgrade_ingress(spec: &mut Value) {
    let upgrade_backend = |backend: &mut Value| {
        let (Some(name), Some(port)) = (remove(Some(backend), "serviceName"), remove(Some(backend), "servicePort"))
        else {
            return;
        };
        let by = if port.is_string() { "name" } else { "number" };
        backend["service"] = json!({"name": name, "port": {by: port}});
    };
    if let Some(mut backend) = remove(Some(spec), "backend") {
        upgrade_backend(&mut backend);
        spec["defaultBackend"] = backend;
    }
    let paths = items(spec, "/rules").flat_map(|rule| items(rule, "/http/paths"));
    for path in paths.filter_map(Value::as_object_mut) {
        path.entry("pathType").or_insert("ImplementationSpecific".into());
        path.get_mut("backend").into_iter().for_each(upgrade_backend);
    }
}

/// Salt set the fields of `spec` and of a Service's ports by their Python names, and took a number for a port.
pub fn from_python_client(mut object: Value) -> Value {
    object.get_mut("spec").into_iter().for_each(camel_case_keys);
    for port in items(&mut object, "/spec/ports") {
        if port.is_number() {
            *port = json!({"port": port.take()});
        }
        camel_case_keys(port);
    }
    object
}

fn camel_case_keys(map: &mut Value) {
    let camel_case = |key: String| {
        let key = key.replace("_i_ps", "_ips");
        let mut words = key.split('_');
        let first = words.next().unwrap_or_default().to_owned();
        words.fold(first, |name, word| match (word, word.split_at_checked(1)) {
            ("ips", _) => name + "IPs",
            ("ip" | "ipc" | "pid", _) | (_, None) => name + &word.to_uppercase(),
            (_, Some((initial, rest))) => name + &initial.to_uppercase() + rest,
        })
    };
    if let Value::Object(fields) = map {
        *fields = std::mem::take(fields).into_iter().map(|(key, value)| (camel_case(key), value)).collect();
    }
}

/// Fills in fields that cannot change and that the object leaves open, so that it is not made anew for them.
pub fn completed(object: &Value, live: Option<&Value>) -> Value {
    let mut object = object.clone();
    let live = live.unwrap_or(&Value::Null);
    let is_workload = object["apiVersion"] == "apps/v1" && WORKLOADS.iter().any(|kind| object["kind"] == *kind);
    let labels = &object["spec"]["template"]["metadata"]["labels"];
    if is_workload && object["spec"]["selector"].is_null() && labels.is_object() {
        let selector = &live["spec"]["selector"];
        let still_fits = selector.is_object()
            && selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value);
        object["spec"]["selector"] = if still_fits { selector.clone() } else { json!({"matchLabels": labels}) };
    }
    if object["kind"] == "Secret" && object["type"].is_null() && live["type"].is_string() {
        object["type"] = live["type"].clone();
    }
    object
}

pub fn remove(map: Option<&mut Value>, key: &str) -> Option<Value> {
    map?.as_object_mut()?.shift_remove(key)
}

pub fn items<'a>(parent: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    parent.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}
