//! The gRPC API, as a stock client sees it.

use std::{fs, process::Command};

use granary_tests::{Agent, Controller, Output, Process, Run, Scratch, binary_dir, eventually_eq, repository};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixtures::*;

const MINE_GET: &str = "granary.v1.Mine/Get";
const ALL_NODES: [&str; 2] = ["-d", r#"{"target": "*"}"#];

fn grpcurl(options: &[&str]) -> Command {
    let mut command = Command::new("grpcurl");
    command.args(["-max-time", "30"]).args(options);
    command
}

fn admin_call(controller: &Controller, options: &[&str], call: &str) -> Command {
    let socket = format!("unix://{}", controller.state_dir().join("admin.sock").display());
    let mut command = grpcurl(options);
    command.args(["-plaintext", &socket, call]);
    command
}

fn on_admin_socket(controller: &Controller, options: &[&str], call: &str) -> Output {
    admin_call(controller, options, call).run()
}

/// The whole messages in what grpcurl has printed so far.
fn messages(printed: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(printed).into_iter().map_while(Result::ok).collect()
}

/// Starts a call of `Mine/Watch`, and waits for the end of the current state.
fn start_watching(command: Command, dir: &Scratch, name: &str) -> Process {
    let mut watcher = Process::start(command, dir.join(name));
    watcher.wait_until("the watcher is in sync", || fs::read_to_string(dir.join(name)).unwrap().contains("synced"));
    watcher
}

fn watch(controller: &Controller, request: &Value, dir: &Scratch, name: &str) -> Process {
    let options = ["-max-time", "300", "-d", &request.to_string()];
    start_watching(admin_call(controller, &options, "granary.v1.Mine/Watch"), dir, name)
}

#[test]
fn grpcurl_lists_the_services_and_reads_the_mine_on_the_admin_socket() {
    let controller = Controller::start(&[]);
    Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR).wait_until_applied();

    let services = on_admin_socket(&controller, &[], "list").success();
    assert_mentions(&services, "granary.v1.Mine");
    assert_mentions(&services, "grpc.health.v1.Health");

    let health = on_admin_socket(&controller, &[], "grpc.health.v1.Health/Check").json();
    assert_eq!(health["status"], "SERVING");

    let answer = on_admin_socket(&controller, &ALL_NODES, MINE_GET).json();
    let service = &answer["nodes"]["cmp01"]["kubernetes"]["service"];
    assert_eq!(service["container"]["libvirt-compute"]["tag"], "mitaka");
    assert_eq!(service["hostNetwork"], true);
}

#[test]
fn a_client_without_a_certificate_gets_no_grains_from_the_tcp_port() {
    let controller = Controller::start(&[]);
    Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR).wait_until_applied();
    let ask = |transport: &[&str]| {
        // With the schema at hand, the call does not depend on reflection being allowed.
        let mut command = grpcurl(transport);
        command.arg("-import-path").arg(repository().join("proto"));
        command.args(["-proto", "granary/v1/mine.proto"]).args(ALL_NODES);
        let output = command.args([&controller.address().to_string(), MINE_GET]).run().failure();
        assert!(!output.contains("libvirt"), "{output}");
        output
    };

    let ca = controller.state_dir().join("ca.crt");
    let over_tls = ask(&["-cacert", ca.to_str().unwrap(), "-servername", "granary"]);
    // A gRPC status shows that the controller was reached, and itself said no.
    assert_mentions(&over_tls, "Code: ");
    ask(&["-plaintext", "-connect-timeout", "1"]);
}

#[test]
fn a_watcher_hears_the_state_and_then_only_changes_to_its_answer() {
    let (controller, dir) = (Controller::start(&[]), Scratch::create());
    let grain = web_grain("v1") + "site: east\nrack: r1\n";
    let mut agent = Agent::with_grain(&controller, "cmp01", &grain);
    agent.wait_until_applied();
    let request =
        json!({"target": "site:east", "target_type": "grain", "function": "grains.get", "arguments": ["rack"]});
    let watcher = watch(&controller, &request, &dir, "racks");
    let pings = watch(&controller, &json!({"target": "cmp01", "function": "test.ping"}), &dir, "pings");
    let mut expected = vec![json!({"nodes": {"cmp01": "r1"}})];
    let mut expect = |message| {
        expected.push(message);
        eventually_eq("the messages", || messages(&watcher.log()), expected.clone());
    };
    expect(json!({"synced": true}));

    agent.edit("v1", "v2");
    agent.wait_until_applied();
    agent.edit("rack: r1", "rack: r2");
    expect(json!({"nodes": {"cmp01": "r2"}}));
    agent.edit("east", "west");
    expect(json!({"removed": ["cmp01"]}));
    let _newcomer = Agent::with_grain(&controller, "Cmp02", &grain);
    expect(json!({"nodes": {"Cmp02": "r1"}}));
    controller.cli(&["node", "forget", "Cmp02"]).success();
    expect(json!({"removed": ["Cmp02"]}));

    agent.process.kill();
    let heard = [json!({"nodes": {"cmp01": true}}), json!({"synced": true}), json!({"nodes": {"cmp01": false}})];
    eventually_eq("the pings", || messages(&pings.log()), heard);
}

#[test]
fn a_mine_beyond_the_message_limit_is_read_whole_and_a_stalled_watcher_holds_nothing_up() {
    const NODES: usize = 6;
    const ROUNDS: usize = 4;
    let (controller, dir) = (Controller::start(&[]), Scratch::create());
    let mut stalled = watch(&controller, &json!({"target": "*"}), &dir, "stalled");
    stalled.signal(Signal::STOP);

    let ballast = "x".repeat(800 << 10);
    let grain = |round| format!("{}round: {round}\nballast: {ballast}\n", web_grain(&format!("v{round}")));
    let agents: [_; NODES] = std::array::from_fn(|n| Agent::with_grain(&controller, &format!("cmp{n}"), &grain(0)));
    for round in 1..=ROUNDS {
        agents.iter().for_each(|agent| agent.write(&grain(round)));
        agents.iter().for_each(|agent| drop(agent.wait_until_applied()));
    }
    // The latest value of each node in some messages.
    let is_whole = |messages: Vec<Value>| {
        let nodes = messages.iter().filter_map(|message| message["nodes"].as_object().cloned()).flatten();
        let nodes = serde_json::Map::from_iter(nodes);
        nodes.len() == NODES && nodes.values().all(|grains| grains["round"] == ROUNDS && grains["ballast"] == *ballast)
    };
    let answer = on_admin_socket(&controller, &ALL_NODES, MINE_GET).success();
    assert!(answer.len() > 4 << 20 && is_whole(messages(&answer)));
    assert!(is_whole(vec![json!({"nodes": controller.mine("*")})]));

    stalled.signal(Signal::CONT);
    eventually_eq("the watcher catches up", || is_whole(messages(&stalled.log())), true);
    assert!(messages(&stalled.log()).len() < NODES * ROUNDS, "the controller queued every change");
}

#[test]
fn every_command_in_the_manual_works() {
    let (controller, dir) = (Controller::start(&[]), Scratch::create());
    let agent = Agent::with_grain(&controller, "cmp01", &(web_grain("v1") + "rack: r1\n"));
    agent.wait_until_applied();
    let page = fs::read_to_string(repository().join("docs/grpc.md")).unwrap();
    let page = page.replace("/var/lib/granary", controller.state_dir().to_str().unwrap());
    let page = page.replace("ctl01:7465", &controller.address().to_string());
    let blocks = Vec::from_iter(page.split("```").skip(1).step_by(2));
    let path = format!("{}:{}", binary_dir().display(), std::env::var("PATH").unwrap());

    let mut compared = 0;
    for (index, block) in blocks.iter().enumerate() {
        let Some(script) = block.strip_prefix("sh\n") else { continue };
        let mut shell = Command::new("bash");
        shell.env("PATH", &path).env("HOME", dir.path()).env("GRANARY_STATE_DIR", controller.state_dir()).arg("-ec");
        let printed = if script.contains("Mine/Watch") {
            shell.arg(format!("exec {script}"));
            start_watching(shell, &dir, "watcher").log()
        } else {
            shell.arg(script).run().success()
        };
        if let Some(shown) = blocks.get(index + 1).and_then(|next| next.strip_prefix("json\n")) {
            assert_eq!(messages(&printed), messages(shown), "{script}");
            compared += 1;
        }
    }
    assert!(compared > 0, "found no examples");
}
