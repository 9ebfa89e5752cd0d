//! The controller as a kubelet would start it: with only what its Deployment gives it.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::files::read_yaml;
use crate::{Cluster, Controller, Kind, Port, Scratch, binary_dir};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const PROGRAM: &str = "/usr/local/bin/granary";

/// Takes a root folder, then pairs of a source and its place in that root, then `--` and a command.
const CONTAINER: &str = r#"
root=$1; shift
mount -t tmpfs root "$root"
while [ "$1" != -- ]; do
  if [ -d "$1" ]; then mkdir -p "$root$2"; else mkdir -p "$root${2%/*}"; touch "$root$2"; fi
  mount --rbind "$1" "$root$2"
  shift 2
done
mount -o remount,bind,ro "$root"
exec unshare --root "$root" setpriv --bounding-set -all --inh-caps -all --no-new-privs --pdeathsig KILL "$@"
"#;

impl Controller {
    /// Starts a replica of the installed Deployment, with a read-only root of its own and no capabilities.
    ///
    /// It shares the test's network, so its two ports are moved to loopback.
    #[track_caller]
    pub fn start_as_pod(cluster: &Cluster, metrics: &Port) -> Self {
        let pod = cluster.get(Kind::DEPLOYMENT, "granary/granary")["spec"]["template"]["spec"].take();
        let container = &pod["containers"][0];
        Self::start_with(|address, dir| {
            let mut command = Command::new("unshare");
            command.args(["--map-root-user", "--mount", "sh", "-ec", CONTAINER, "container"]).arg(folder(dir, "root"));
            for image in ["/usr/bin", "/usr/lib", "/lib", "/lib64", "/dev", "/proc"] {
                command.args([image, image]);
            }
            command.arg(binary_dir().join("granary")).arg(PROGRAM);
            command.arg(account(cluster, &pod, dir)).arg(ACCOUNT);
            for mount in items(&container["volumeMounts"]) {
                let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
                command.arg(fill(cluster, volume, dir)).arg(text(&mount["mountPath"]));
            }
            command.args(["--", PROGRAM]).args(items(&container["args"]).map(text));

            command.env_clear().env("PATH", "/usr/bin:/bin");
            for variable in items(&container["env"]) {
                let is_address = variable["valueFrom"]["fieldRef"]["fieldPath"] == "status.podIP";
                let value = if is_address { address.to_string() } else { text(&variable["value"]).into() };
                command.env(text(&variable["name"]), value);
            }
            command.env("KUBERNETES_SERVICE_HOST", cluster.address().ip().to_string());
            command.env("KUBERNETES_SERVICE_PORT", cluster.address().port().to_string());
            command.env("GRANARY_LISTEN", address.to_string());
            command.env("GRANARY_METRICS_LISTEN", metrics.address().to_string());
            command
        })
    }
}

/// The files through which a pod finds its cluster and proves who it is.
fn account(cluster: &Cluster, pod: &Value, dir: &Scratch) -> String {
    let token = cluster.kubectl(&["create", "token", "-n", "granary", text(&pod["serviceAccountName"])]).success();
    let config = read_yaml(&cluster.kubeconfig());
    let ca = fs::read_to_string(text(&config["clusters"][0]["cluster"]["certificate-authority"])).unwrap();
    for (name, content) in [("token", token.trim()), ("ca.crt", &ca), ("namespace", "granary")] {
        dir.write(&format!("account/{name}"), content);
    }
    folder(dir, "account")
}

/// A volume's folder, which has the volume's name.
fn fill(cluster: &Cluster, volume: &Value, dir: &Scratch) -> String {
    let name = text(&volume["name"]);
    if let Some(config_map) = volume["configMap"]["name"].as_str() {
        for (file, content) in
            cluster.get(Kind::CONFIG_MAP, &format!("granary/{config_map}"))["data"].as_object().unwrap()
        {
            dir.write(&format!("{name}/{file}"), text(content));
        }
    }
    folder(dir, name)
}

fn folder(dir: &Scratch, name: &str) -> String {
    fs::create_dir_all(dir.join(name)).unwrap();
    dir.join(name).display().to_string()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
