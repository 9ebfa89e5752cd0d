//! The controller's report on services, as both programs show it.

use granary_proto::{ServiceReport, ServiceState};
use serde::{Deserialize, Serialize};

use crate::output::{printable_lines, table};

/// How far a node's files, or one service, have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// On its way.
    Pending,
    /// In the manifest folder and, if the controller has one, in the cluster.
    Applied,
    /// Refused by the controller or by the API server.
    Refused,
    /// The pillar or the grain file cannot be used. Never said of a single service.
    Invalid,
    /// A service that waits for other nodes or for an operator.
    Held,
    /// A service that is no longer declared.
    Removing,
}

impl State {
    /// Its name in output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Applied => "applied",
            Self::Refused => "refused",
            Self::Invalid => "invalid",
            Self::Held => "held",
            Self::Removing => "removing",
        }
    }
}

impl From<ServiceState> for State {
    fn from(state: ServiceState) -> Self {
        match state {
            ServiceState::Unspecified | ServiceState::Pending => Self::Pending,
            ServiceState::Applied => Self::Applied,
            ServiceState::Refused => Self::Refused,
            ServiceState::Held => Self::Held,
            ServiceState::Removing => Self::Removing,
        }
    }
}

/// One service's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    /// Its key in the pillar.
    pub key: String,
    /// The name of its workload, if known.
    pub name: String,
    /// How far it has come.
    pub state: State,
    /// Whether all its pods are current and ready. `None` if it has no workload in a cluster.
    pub ready: Option<bool>,
    /// How many pods are ready.
    pub ready_replicas: u32,
    /// How many it should have.
    pub replicas: u32,
    /// Why it is in that state, or not ready.
    pub reasons: Vec<String>,
    /// What looks wrong but does not stop it.
    pub warnings: Vec<String>,
}

impl From<&ServiceReport> for Service {
    fn from(report: &ServiceReport) -> Self {
        let ServiceReport { key, name, mut reasons, warnings, rollout, .. } = report.clone();
        let ready = rollout.as_ref().map(|rollout| rollout.complete);
        let rollout = rollout.unwrap_or_default();
        reasons.extend(Some(rollout.problem).filter(|problem| !problem.is_empty()));
        let (ready_replicas, replicas) = (rollout.ready, rollout.wanted);
        Self { key, name, state: report.state().into(), ready, ready_replicas, replicas, reasons, warnings }
    }
}

/// Every problem and reason, each service's under its key.
pub fn reasons<'a>(problems: &'a [String], services: &'a [Service]) -> impl Iterator<Item = String> + 'a {
    let of = |service: &'a Service| service.reasons.iter().map(|reason| format!("{}: {reason}", service.key));
    problems.iter().cloned().chain(services.iter().flat_map(of))
}

/// A table of the services, and then every reason and warning in full. Each part opens with an empty line.
pub fn to_text(problems: &[String], warnings: &[String], services: &[Service]) -> String {
    let mut text = String::new();
    if !services.is_empty() {
        let rows = services.iter().map(|service| {
            let pods = service.ready.map_or("-".into(), |_| format!("{}/{}", service.ready_replicas, service.replicas));
            [service.key.clone(), service.name.clone(), service.state.name().into(), pods]
        });
        text += &format!("\n{}", table(["SERVICE", "WORKLOAD", "STATE", "READY"], rows));
    }
    let of_services = services
        .iter()
        .flat_map(|service| service.warnings.iter().map(|warning| format!("{}: warning: {warning}", service.key)));
    let warnings = warnings.iter().map(|warning| format!("warning: {warning}")).chain(of_services);
    let remarks =
        Vec::from_iter(reasons(problems, services).chain(warnings).map(|remark| remark.replace('\n', "\n  ")));
    if !remarks.is_empty() {
        text += &format!("\n{}\n", printable_lines(&remarks.join("\n")));
    }
    text
}
