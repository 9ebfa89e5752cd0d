//! Projects and volumes on nodes' own disks, from the directory to the scheduled pod.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;
use std::time::Duration;

use granary_tests::{
    Agent, Cluster, Controller, Kind, Run, Scratch, binary, eventually, eventually_eq, files_under, throughout,
};
use rustix::process::{getegid, geteuid};
use serde_json::{Value, json};

use crate::fixtures::*;

const GALERA: &str = include_str!("../../examples/projects/galera.yml");
const MYSQL: &str = include_str!("../../examples/projects/mysql.yml");
const NODES: [&str; 3] = ["db01", "db02", "db03"];

const VOLUME: Kind = Kind::cluster_wide("v1", "PersistentVolume");
const CLAIM: Kind = Kind::namespaced("v1", "PersistentVolumeClaim");
const STATEFUL_SET: Kind = Kind::namespaced("apps/v1", "StatefulSet");
const MOMENT: Duration = Duration::from_millis(700);

/// Only root can give a directory away.
fn owner() -> (u32, u32) {
    if geteuid().is_root() { (999, 999) } else { (geteuid().as_raw(), getegid().as_raw()) }
}

/// A controller on one of the examples, with the disk in a scratch folder.
struct Site {
    controller: Controller,
    dir: Scratch,
}

impl Site {
    fn start(cluster: Option<&Cluster>, example: &str) -> Self {
        let (dir, (uid, gid)) = (Scratch::create(), owner());
        fs::create_dir(dir.join("disk")).unwrap();
        let pillar = example
            .replace("/mnt/ssd/volumes", dir.join("disk").to_str().unwrap())
            .replacen("{id: 999}", &format!("{{id: {uid} }}"), 1)
            .replace("{id: 999}", &format!("{{id: {gid}}}"))
            .replace("100Gi", "2Mi");
        let files = [dir.write("control.yml", &pillar), dir.write("policy.yml", "grants: []")];
        let [pillar, policy] = files.each_ref().map(|file| file.to_str().unwrap());
        let args = ["--pillar", pillar, "--policy", policy, "--prune-delay", "0s"];
        let controller = cluster.map_or_else(|| Controller::start(&args), |on| Controller::start_on(on, &args));
        Self { controller, dir }
    }

    fn disk(&self) -> PathBuf {
        self.dir.join("disk")
    }

    fn agent(&self, node: &str) -> Agent {
        let (token, disk) = (self.controller.token(node), self.disk());
        Agent::with_token(&self.controller, node, &token, "kubernetes: {}", &["--volume-root", disk.to_str().unwrap()])
    }

    fn edit(&self, old: &str, new: &str) {
        let text = fs::read_to_string(self.dir.join("control.yml")).unwrap();
        assert_mentions(&text, old);
        self.dir.write("control.yml", &text.replace(old, new));
    }

    #[track_caller]
    fn wait_until_status_has(&self, words: &str) {
        eventually(words, || {
            let status = self.controller.cli(&["status"]).success();
            if status.contains(words) { Ok(()) } else { Err(status) }
        });
    }

    /// The names of what `granary prune` lists as left behind.
    fn kept(&self) -> Vec<String> {
        let listed = self.controller.cli(&["prune", "-o", "json"]).json();
        let kept = listed.as_array().unwrap().iter().filter(|object| object["state"] == "kept");
        kept.map(|object| text(&object["name"])).collect()
    }

    fn assert_valid_and_quiet_after_a_restart(&mut self, cluster: &Cluster) {
        let files = self.controller.manifest_dir();
        let apply = ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict", "-Rf"];
        let accepted = cluster.kubectl(&[&apply[..], &[files.to_str().unwrap()]].concat()).success();
        assert_eq!(accepted.lines().count(), self.controller.manifests().len());

        let writes = cluster.writes_by("granary");
        self.controller.restart();
        eventually("the agents are back", || self.controller.nodes().iter().all(|node| node["connected"] == true));
        std::thread::sleep(MOMENT);
        assert_eq!(cluster.writes_by("granary")[writes.len()..], []);
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// The names of the objects that are not on their way out.
fn names(cluster: &Cluster, kind: Kind) -> Vec<String> {
    let staying = cluster.list(kind).into_iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null());
    staying.map(|object| text(&object["metadata"]["name"])).collect()
}

fn scheduling_cluster() -> Cluster {
    let cluster = Cluster::start().with_scheduling();
    // The scheduler has a choice, and one node that has no volume.
    for node in NODES.iter().chain(&["web01"]) {
        cluster.add_node(node, &json!({"kubernetes.io/hostname": node}));
    }
    cluster
}

/// Waits until a pod has a node, checks that its claim is bound to `PREFIX-NODE`, and marks it ready.
#[track_caller]
fn start_pod(cluster: &Cluster, pod: &str, claim: &str, prefix: &str) -> String {
    let node = eventually(pod, || cluster.get(Kind::POD, pod)["spec"]["nodeName"].as_str().map(str::to_owned));
    let claim = || cluster.get(CLAIM, &pod.replace('/', &format!("/{claim}-")));
    eventually_eq("the claim's phase", || claim()["status"]["phase"].take(), "Bound");
    assert_eq!(claim()["spec"]["volumeName"], format!("{prefix}-{node}"));
    cluster.set_status(
        Kind::POD,
        pod,
        &json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
    );
    node
}

#[test]
fn galera_runs_on_three_disks_which_outlast_recreation_and_removal() {
    let cluster = scheduling_cluster();
    let mut site = Site::start(Some(&cluster), GALERA);
    let _agents = NODES.map(|node| site.agent(node));
    let volumes = NODES.map(|node| format!("galera-data-{node}"));
    eventually_eq("the volumes", || names(&cluster, VOLUME), volumes.clone());
    let directory = site.disk().join("galera/data");
    let made = fs::metadata(&directory).unwrap();
    assert_eq!(((made.uid(), made.gid()), made.mode() & 0o7777), (owner(), 0o2770));
    assert_eq!(cluster.get(VOLUME, &volumes[0])["spec"]["local"]["path"], json!(directory));
    fs::write(directory.join("table"), "rows").unwrap();

    let pods = [0, 1, 2].map(|number| format!("galera/galera-{number}"));
    let mut hosts = pods.each_ref().map(|pod| start_pod(&cluster, pod, "data", "galera-data"));
    hosts.sort();
    assert_eq!(hosts, NODES);
    site.assert_valid_and_quiet_after_a_restart(&cluster);
    assert!(site.kept().is_empty());

    let set = || cluster.get(STATEFUL_SET, "galera/galera")["metadata"]["uid"].clone();
    let of_pods = |field| pods.each_ref().map(|pod| cluster.get(Kind::POD, pod).pointer(field).cloned());
    let (first_set, first_pods) = (set(), of_pods("/metadata/uid"));
    site.edit("pvc: {data: {}}", "pvc: {data: {capacity: 1Mi}}");
    site.wait_until_status_has("`options: delete` is false");
    assert_eq!(set(), first_set);
    site.edit("options: {delete: false}", "");
    let second_set = eventually("it is recreated", || Some(set()).filter(|uid| !uid.is_null() && *uid != first_set));
    let adopted = [(); 3].map(|()| Some(second_set.clone()));
    eventually_eq("the pods' owner", || of_pods("/metadata/ownerReferences/0/uid"), adopted);
    throughout(MOMENT, "the pods stay", || {
        of_pods("/metadata/uid") == first_pods && names(&cluster, Kind::POD).len() == 3
    });

    site.dir.write("control.yml", "kubernetes: {control: {project: {}}}");
    eventually("the project is gone", || {
        site.controller.cli(&["prune", "--confirm"]).success();
        set().is_null() && site.controller.manifests().is_empty()
    });
    let claims = [0, 1, 2].map(|number| format!("data-galera-{number}"));
    let directories = NODES.map(|_| directory.display().to_string());
    eventually_eq("what is kept", || site.kept(), [volumes.clone(), claims.clone(), directories].concat());
    throughout(MOMENT, "the data stays", || names(&cluster, VOLUME) == volumes && names(&cluster, CLAIM) == claims);
    assert_eq!(fs::read_to_string(directory.join("table")).unwrap(), "rows");
}

const OWN_VOLUME: &str = "
kubernetes:
  local_volumes:
    data: {volume: ssd, path: /cache, capacity: 1Mi, write: true}
  service:
    service: cache
    kind: StatefulSet
    pvc: {data: {}}
    container: {cache: {image: cache, volumes: [{name: data, mount: /data}]}}
";

#[test]
fn mysql_and_a_nodes_own_volume_find_their_nodes_and_outlast_forget() {
    let cluster = scheduling_cluster();
    let mut site = Site::start(Some(&cluster), &MYSQL.replace("instantiate: true", "instantiate: false"));
    let agents = NODES.map(|node| site.agent(node));
    let volumes = ["mysql-master-db01", "mysql-slave-db02", "mysql-slave-db03"];
    eventually_eq("the volumes", || names(&cluster, VOLUME), volumes);
    eventually("the file", || !site.controller.manifest("projects/mysql/mysql-slave-StatefulSet.yml").is_null());
    throughout(MOMENT, "it is only a file", || cluster.list(STATEFUL_SET).is_empty());

    site.edit("instantiate: false", "instantiate: true");
    agents[0].write(OWN_VOLUME);
    agents[0].wait_until_applied();
    assert_eq!(start_pod(&cluster, "mysql/mysql-master-0", "master", "mysql-master"), "db01");
    assert_eq!(start_pod(&cluster, "default/cache-db01-0", "data", "data"), "db01");
    for slave in ["mysql/mysql-slave-0", "mysql/mysql-slave-1"] {
        start_pod(&cluster, slave, "slave", "mysql-slave");
    }
    site.assert_valid_and_quiet_after_a_restart(&cluster);

    let data = || (names(&cluster, VOLUME), names(&cluster, CLAIM));
    let before = data();
    site.controller.cli(&["node", "forget", "db01"]).success();
    eventually("its workload is gone", || !cluster.exists(STATEFUL_SET, "cache-db01"));
    let cache = site.disk().join("cache");
    throughout(MOMENT, "the data stays", || data() == before && cache.is_dir());
    for name in ["data-db01", "data-cache-db01-0"] {
        eventually(name, || site.kept().iter().any(|kept| kept == name));
    }
}

#[test]
fn a_volume_waits_for_a_directory_beneath_the_root_and_low_space_is_shown() {
    let site = Site::start(None, GALERA);
    let volumes = || site.controller.manifests().iter().filter(|file| file.contains("PersistentVolume")).count();
    let mut agent = Agent::with_grain(&site.controller, "db01", "kubernetes: {}");
    site.wait_until_status_has("without --volume-root");
    agent.wait_until_told("without --volume-root");

    let elsewhere = Scratch::create();
    agent.process.add_args(&["--volume-root", elsewhere.path().to_str().unwrap()]);
    agent.process.restart();
    site.wait_until_status_has("not beneath the agent's --volume-root");
    assert!(!site.disk().join("galera").exists());

    symlink(elsewhere.path(), site.disk().join("galera")).unwrap();
    agent.process.set_option("--volume-root", site.disk());
    agent.process.restart();
    site.wait_until_status_has("is a symlink");
    assert_eq!((volumes(), fs::read_dir(elsewhere.path()).unwrap().count()), (0, 0));

    site.edit("path: data", "path: /data");
    eventually_eq("the volumes", volumes, 1);
    site.edit("2Mi", "900Ti");
    site.wait_until_status_has("less free space");
    agent.wait_until_told("less free space");
    assert_eq!(volumes(), 1);
}

#[test]
fn a_node_offers_a_volume_to_others_only_with_a_grant() {
    let site = Site::start(None, GALERA);
    let agent = site.agent("web01");
    agent.write(&OWN_VOLUME.replace("write: true", "sc: kaas-lst-galera-data"));
    let grant = "{nodes: 'web01', storage_classes: ['kaas-lst-galera-data']}";
    agent.wait_until_told(grant);
    let volume = || site.controller.manifest("volumes/web01-data-PersistentVolume.yml");
    assert!(volume().is_null() && !site.disk().join("cache").exists());

    site.dir.write("policy.yml", &format!("grants: [{grant}]"));
    agent.wait_until_applied();
    assert_eq!(volume()["spec"]["storageClassName"], "kaas-lst-galera-data");
}

#[test]
fn render_selects_apps_and_refuses_other_jobs_by_name() {
    let dir = Scratch::create();
    let render = |pillar: &str, args: &[&str]| {
        dir.write("control.yml", pillar);
        binary("granary").current_dir(dir.path()).args(["render", "--pillar", "control.yml"]).args(args).run()
    };
    render(MYSQL, &["--app", "mas.*", "--manifest-dir", "out"]).success();
    let files = files_under(&dir.join("out/projects/mysql"));
    assert_eq!(files, ["mysql-master-Service.yml", "mysql-master-StatefulSet.yml"]);
    assert_mentions(&render(MYSQL, &["--app", "aster"]).failure(), "no app matches");

    for key in ["oc", "keys", "files", "gluster"] {
        let refusal = render(&format!("{MYSQL}        {key}: [one]\n"), &[]).failure();
        assert_mentions(&refusal, &format!("project:mysql:{key}: Granary "));
    }
}
