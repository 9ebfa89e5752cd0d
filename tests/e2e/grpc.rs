//! The gRPC API, as a stock client sees it.

use std::process::Command;

use granary_tests::{Agent, Controller, Output, Run, repository};

use crate::fixtures::*;

const MINE_GET: &str = "granary.v1.Mine/Get";
const ALL_NODES: [&str; 2] = ["-d", r#"{"target": "*"}"#];

fn grpcurl(options: &[&str]) -> Command {
    let mut command = Command::new("grpcurl");
    command.args(["-max-time", "30"]).args(options);
    command
}

fn on_admin_socket(controller: &Controller, options: &[&str], call: &str) -> Output {
    let socket = format!("unix://{}", controller.state_dir().join("admin.sock").display());
    grpcurl(options).args(["-plaintext", &socket, call]).run()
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
