//! How far a workload's pods have come, read from its status.

use granary_render::Kind;
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rollout {
    pub wanted: u32,
    /// Ready pods, of any version.
    pub ready: u32,
    /// Whether all pods are of the current version and ready; for a Job, whether it has succeeded.
    pub is_complete: bool,
    /// Whether a Job has ended, well or not.
    pub is_finished: bool,
    /// What the workload's own controller says has gone wrong.
    pub fault: Option<String>,
}

impl Rollout {
    /// Whether restarting the workload would take something away. A broken one has nothing to lose.
    pub fn is_serving(&self) -> bool {
        self.ready > 0 && self.fault.is_none()
    }

    pub fn of(kind: Kind, generation: Option<u64>, replicas: &Value, status: &Value) -> Self {
        let count = |value: &Value| value.as_u64().and_then(|count| u32::try_from(count).ok()).unwrap_or_default();
        let condition = |name: &str, state: &str| {
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            conditions.find(|condition| condition["type"] == name && condition["status"] == state)
        };
        let fault =
            condition("ReplicaFailure", "True").or(condition("Failed", "True")).or(condition("Progressing", "False"));
        let fault = fault.map(|condition| condition["message"].as_str().unwrap_or("it has failed").to_owned());

        let [wanted, ready, updated, existing] = match kind {
            Kind::Deployment | Kind::StatefulSet => {
                [replicas, &status["readyReplicas"], &status["updatedReplicas"], &status["replicas"]]
            }
            Kind::ReplicationController => {
                [replicas, &status["readyReplicas"], &status["replicas"], &status["replicas"]]
            }
            Kind::DaemonSet => {
                ["desiredNumberScheduled", "numberReady", "updatedNumberScheduled", "currentNumberScheduled"]
                    .map(|field| &status[field])
            }
            Kind::Job => {
                let is_complete = condition("Complete", "True").is_some();
                return Self {
                    wanted: 1,
                    ready: is_complete.into(),
                    is_complete,
                    is_finished: is_complete || fault.is_some(),
                    fault,
                };
            }
            _ => return Self::default(),
        }
        .map(count);
        let is_current = status["observedGeneration"].as_u64() >= generation;
        // A DaemonSet that wants no pods has found no node to run on.
        let is_placed = kind != Kind::DaemonSet || wanted > 0;
        let is_complete = is_current && is_placed && ready >= wanted && updated >= wanted && existing <= wanted;
        Self { wanted, ready, is_complete, is_finished: false, fault: fault.filter(|_| is_current) }
    }
}
