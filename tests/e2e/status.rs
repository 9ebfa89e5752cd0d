//! What a node is told about its services.

use granary_tests::{Agent, Cluster, Controller, Kind, eventually, eventually_eq, parse_yaml};

use crate::fixtures::*;

const REFUSAL: &str = "this cluster takes no release candidates";

/// Has the API server refuse Deployments whose tag is `rc`, and waits until it does.
fn refuse_release_candidates(cluster: &Cluster) {
    cluster.apply(&parse_yaml(&format!(
        r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: releases}}
spec:
  matchConstraints:
    resourceRules:
      - {{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: ["*"]}}
  validations:
    - expression: "!object.spec.template.spec.containers[0].image.endsWith(':rc')"
      message: {REFUSAL}
"#
    )));
    cluster.apply(&parse_yaml(
        "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: releases}
spec: {policyName: releases, validationActions: [Deny]}
",
    ));
    let probe = ["create", "deployment", "probe", "--image=probe:rc", "--dry-run=server"];
    eventually("the policy is in force", || cluster.kubectl(&probe).stderr.contains(REFUSAL));
}

#[test]
fn the_api_servers_refusal_reaches_the_node_in_its_own_words() {
    let cluster = Cluster::start();
    refuse_release_candidates(&cluster);
    let controller = Controller::start_on(&cluster, &[]);
    let agent = Agent::with_grain(&controller, "web01", &web_grain("v1"));
    assert_mentions(&agent.wait_until_applied(), "applied");

    agent.write(&web_grain("rc"));
    let service = || controller.node("web01")["services"][0].clone();
    eventually_eq("the service's state", || service()["state"].clone(), "refused");
    assert_mentions(&service()["reasons"].to_string(), REFUSAL);
    let status = agent.status(&["--wait"]).failure();
    assert_mentions(&status, "the controller refused");
    assert_mentions(&status, REFUSAL);
    assert_eq!(tag(&cluster.get(Kind::DEPLOYMENT, "web-web01")), "v1");

    agent.write(&web_grain("v2"));
    agent.wait_until_applied();
    assert_eq!(tag(&cluster.get(Kind::DEPLOYMENT, "web-web01")), "v2");
}

#[test]
fn waiting_is_not_satisfied_by_an_earlier_version() {
    let mut controller = Controller::start(&[]);
    let agent = Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR);
    agent.wait_until_applied();

    controller.process.kill();
    agent.edit("mitaka", "newton");
    agent.status(&["--wait", "--timeout", "1s"]).failure();

    controller.restart();
    agent.status(&["--wait", "--timeout", "60s"]).success();
    assert_eq!(tag(&controller.manifest(LIBVIRT_MANIFEST)), "newton");
}

#[test]
fn a_broken_pillar_is_reported_and_the_last_good_manifest_stays() {
    let controller = Controller::start(&["--prune-delay", "100ms"]);
    let agent = Agent::with_pillar(&controller, "cmp01", LIBVIRT_PILLAR);
    agent.wait_until_applied();

    agent.edit("${_param:openstack_container_tag}", "${_param:misspelt}");
    let status = agent.status(&["--wait"]).failure();
    assert_mentions(&status, "cannot be used");
    assert_mentions(&status, "_param:misspelt");
    eventually("the controller knows why", || {
        controller.node("cmp01")["problems"].to_string().contains("_param:misspelt")
    });
    assert_eq!(tag(&controller.manifest(LIBVIRT_MANIFEST)), "mitaka");
}
