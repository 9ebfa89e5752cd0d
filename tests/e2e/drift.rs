//! What someone else edits or deletes is put back.

use granary_tests::{Agent, Cluster, Controller, Kind, eventually, eventually_eq};
use serde_json::json;

use crate::fixtures::*;

#[test]
fn edited_and_deleted_objects_are_put_back() {
    let cluster = Cluster::start();
    let controller = Controller::start_on(&cluster, &[]);
    let agent = Agent::with_grain(&controller, "web01", &web_grain("v1"));
    agent.wait_until_applied();
    let deployment = || cluster.get(Kind::DEPLOYMENT, "web-web01");

    cluster.kubectl(&["set", "image", "deployment/web-web01", "web=other:edited"]).success();
    eventually_eq("the image's tag", || tag(&deployment()), "v1");

    cluster.patch(Kind::SERVICE, "web-web01", &json!({"spec": {"selector": null}}));
    let selector = controller.manifest("services/web01-svc.yml")["spec"]["selector"].clone();
    let live_selector = || cluster.get(Kind::SERVICE, "web-web01")["spec"]["selector"].clone();
    eventually_eq("the Service's selector", live_selector, selector);

    for kind in [Kind::DEPLOYMENT, Kind::SERVICE] {
        cluster.delete(kind, "web-web01");
        eventually("the deleted object is back", || cluster.exists(kind, "web-web01"));
    }
}
