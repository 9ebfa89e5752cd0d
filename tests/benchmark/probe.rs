//! The node whose edits are timed: a real agent on a real file.

use std::cell::Cell;
use std::fs;
use std::thread::sleep;
use std::time::Duration;

use futures::TryStreamExt;
use granary_tests::{Agent, Cluster, Controller, Kind};
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use kube::api::{ListParams, WatchParams};

use crate::arrivals::Arrivals;
use crate::calls::Calls;
use crate::figures::{Samples, timed};
use crate::fleet::RUNTIME;
use crate::{PATIENCE, grains};

pub const NAME: &str = "probe";
const FILE: &str = "default/probe-Deployment.yml";
/// So that each edit finds the last one's work done.
const PAUSE: Duration = Duration::from_millis(25);

pub struct Probe {
    pub agent: Agent,
    edits: Cell<usize>,
}

impl Probe {
    pub fn enrol(controller: &Controller) -> Self {
        let agent = Agent::with_grain(controller, NAME, &grains::text(0, grains::FIRST_TAG));
        Self { agent, edits: Cell::new(0) }
    }

    /// The time from renaming a grain with a new tag into place until `wait` has seen that tag.
    fn edit(&self, wait: impl FnOnce(&str)) -> f64 {
        sleep(PAUSE);
        self.edits.update(|count| count + 1);
        let (tag, draft) = (format!("edit-{}-", self.edits.get()), self.agent.state_dir().join("draft"));
        fs::write(&draft, grains::text(0, &tag)).unwrap();
        timed(|| {
            fs::rename(&draft, self.agent.input()).unwrap();
            wait(&tag);
        })
    }

    pub fn to_file(&self, controller: &Controller, count: usize) -> Samples {
        let arrivals = Arrivals::of(&controller.manifest_dir().join(FILE));
        (0..count).map(|_| self.edit(|tag| arrivals.wait_for(tag))).collect()
    }

    /// Edits for as long as `goes_on` says, given how many there have been.
    pub fn to_api(&self, controller: &Controller, calls: &Calls, goes_on: impl Fn(usize) -> bool) -> Samples {
        let name = controller.manifest(FILE)["metadata"]["name"].take();
        let only_ours = format!("metadata.name={}", name.as_str().unwrap());
        let workloads = Api::<Deployment>::namespaced(calls.0.clone(), "default");
        let listed = RUNTIME.block_on(workloads.list(&ListParams::default().fields(&only_ours))).unwrap();
        let (params, version) = (WatchParams::default().fields(&only_ours), listed.metadata.resource_version.unwrap());
        let mut events = Box::pin(RUNTIME.block_on(workloads.watch(&params, &version)).unwrap());
        let mut wait = |tag: &str| {
            let arrival = async {
                while !serde_json::to_string(&events.try_next().await.unwrap().unwrap()).unwrap().contains(tag) {}
            };
            RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, arrival).await }).unwrap();
        };
        (0..).take_while(|done| goes_on(*done)).map(|_| self.edit(&mut wait)).collect()
    }

    /// The same change as an edit's, to a copy of the same object, in one call.
    pub fn bare_calls(controller: &Controller, cluster: &Cluster, calls: &Calls, count: usize) -> Samples {
        let mut object = controller.manifest(FILE);
        object["metadata"] = serde_json::json!({"name": "bare", "namespace": "default"});
        calls.apply(&[object.clone()]);
        let call = |round: usize| {
            sleep(PAUSE);
            object["spec"]["template"]["spec"]["containers"][0]["image"] = format!("bare:{round}").into();
            timed(|| calls.apply(std::slice::from_ref(&object)))
        };
        let times = (0..count).map(call).collect();
        cluster.delete(Kind::DEPLOYMENT, "bare");
        times
    }
}
