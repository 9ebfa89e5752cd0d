//! Links that go silent without closing.

use std::thread::sleep;
use std::time::Instant;

use granary_tests::{Scratch, change_times, within};

use super::*;

const CONTROL_PILLAR: &str = "
kubernetes:
  master:
    namespace: {shop: {enabled: true}}
    registry: {secret: {pull: {enabled: true, namespace: shop, key: eyJhdXRocyI6e319}}}
  control:
    service:
      cart:
        service: cart
        namespace: shop
        type: NodePort
        ports: [{name: http, port: 80}]
        container: {cart: {image: cart, resources: {requests: {cpu: 0.5, memory: 1024Mi}}}}
      db: {service: db, kind: StatefulSet, container: {db: {image: db}}}
      logs: {service: logs, kind: DaemonSet, container: {logs: {image: logs}}}
      old: {service: old, kind: ReplicationController, container: {old: {image: old}}}
    job:
      seed: {job: seed, container: {seed: {image: seed}}}
";

fn is_connected(agent: &Agent) -> bool {
    agent.status(&["-o", "json"]).json()["connected"] == true
}

/// All that takes a long wait is here, so that the suite waits once.
#[test]
fn restarts_and_an_idle_minute_write_nothing_while_dead_links_are_noticed() {
    let cluster = Cluster::start().with_scheduling();
    let inputs = Scratch::create();
    let pillar = inputs.write("control.yml", CONTROL_PILLAR);
    let mut controller = Controller::start_on(&cluster, &["--pillar", pillar.to_str().unwrap()]);
    let mut libvirt = Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR);
    let mut web = web01(&controller);
    libvirt.wait_until_applied();
    eventually_eq("the number of files", || controller.manifests().len(), 9);
    eventually_eq("the objects made", || cluster.writes_by("granary").iter().filter(|w| w.status == 201).count(), 11);

    let writes = cluster.writes_by("granary");
    let kept = [
        controller.manifest_dir(),
        controller.state_dir().join("ca.crt"),
        libvirt.grain_file().with_file_name(""),
        libvirt.state_dir().join("identity.json"),
    ];
    let files = kept.each_ref().map(|path| change_times(path));
    controller.process.terminate();
    controller.restart();
    libvirt.process.restart();
    controller.restart();
    let agent_link = put_behind_proxy(&mut web, &controller);
    libvirt.wait_until_applied();

    let idle_since = Instant::now();
    let state_dirs = [controller.state_dir(), libvirt.state_dir(), web.state_dir()];
    let state = state_dirs.each_ref().map(|path| change_times(path));

    // Another installation's first request to the API server is never answered.
    allow(&cluster, "'*'");
    let api_link = Proxy::to(cluster.address());
    api_link.stall_new();
    let kubeconfig = cluster.kubeconfig_as("tenant", api_link.address());
    let other = Controller::start(&["--kubeconfig", kubeconfig.to_str().unwrap(), "--instance", "other"]);
    let waiting = Agent::with_grain(&other, "web09", &web_grain("v1"));
    eventually("its lists are under way", || api_link.connections() >= 2 && api_link.is_holding());
    sleep(MOMENT);
    api_link.freeze();
    api_link.admit_new();

    agent_link.freeze();
    within(Duration::from_secs(30), "both ends notice", || {
        sleep(MOMENT);
        !is_connected(&web) && controller.node("web01")["connected"] == false
    });
    agent_link.admit_new();
    web.wait_until_applied();
    agent_link.thaw();
    waiting.wait_until_applied();

    // The longest timer that runs in an idle agent is a minute.
    sleep(Duration::from_secs(62).saturating_sub(idle_since.elapsed()));
    assert!(is_connected(&web) && is_connected(&libvirt));
    assert_eq!(cluster.writes_by("granary"), writes);
    assert_eq!(kept.each_ref().map(|path| change_times(path)), files);
    assert_eq!(state_dirs.each_ref().map(|path| change_times(path)), state);
}

/// Lets the held bytes arrive, and asserts that they change nothing and cost the agent no reconnection.
#[track_caller]
fn assert_thaw_is_harmless(proxy: &Proxy, controller: &Controller, agent: &Agent) {
    agent.wait_until_applied();
    let state = || (written_tag(controller), controller.node("web01")["revision"].clone(), proxy.connections());
    let before = state();
    proxy.thaw();
    throughout(MOMENT * 3, "the new stream stands", || state() == before);
    assert_eq!(controller.node("web01")["connected"], true);
    assert_eq!(controller.node("web01")["warnings"].to_string(), "[]");
}

#[test]
fn a_late_snapshot_on_an_old_stream_does_not_overwrite_the_new_one() {
    let controller = Controller::start(&[]);
    let mut agent = web01(&controller);
    let proxy = put_behind_proxy(&mut agent, &controller);

    for restarts in [false, true] {
        // The edit is undone unseen, so the held snapshot has the highest revision that was ever sent.
        proxy.freeze();
        agent.write(&web_grain("stale"));
        eventually("the edit is on its way", || proxy.is_holding());
        agent.write(&web_grain("v1"));
        agent.status(&[]).success();
        proxy.admit_new();
        if restarts {
            agent.process.restart();
        } else {
            proxy.hang_up();
        }
        assert_thaw_is_harmless(&proxy, &controller, &agent);
        assert_eq!(written_tag(&controller), "v1");
    }
    agent.write(&web_grain("v2"));
    await_written(&controller, "v2");
}

#[test]
fn a_late_hello_on_an_old_stream_does_not_evict_the_new_one() {
    let controller = Controller::start(&[]);
    let mut agent = web01(&controller);
    let proxy = put_behind_proxy(&mut agent, &controller);

    proxy.stall_new();
    proxy.hang_up();
    eventually("the agent has begun another stream", || proxy.is_holding());
    sleep(MOMENT);
    proxy.admit_new();
    proxy.hang_up();
    assert_thaw_is_harmless(&proxy, &controller, &agent);
}
