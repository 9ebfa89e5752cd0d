//! What became of this node's services: the `status` command, and the agent's answer to it.
//!
//! The agent re-reads its files for each client of `STATE_DIR/agent.sock`, then sends a [`Status`]
//! as a line of JSON, and another after every change.

mod client;
pub(crate) mod server;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use granary_proto::{ServiceReport, ServiceState};
use granary_runtime::output::{printable, printable_lines, table};
use serde::{Deserialize, Serialize};

pub use client::{Options, show};

use crate::{connection::Attempt, source::Reading, stream::Link};

pub(crate) fn socket_path(state_dir: &Path) -> PathBuf {
    state_dir.join("agent.sock")
}

/// How far the files' current content, or one service, has come.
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
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// The node's state, as `status -o json` prints it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The node's name.
    pub node: String,
    /// Of the current content as a whole: pending, applied, refused or invalid.
    pub state: State,
    /// Whether a stream is open.
    pub connected: bool,
    /// The controller at its other end.
    pub controller: Option<String>,
    /// The digest of the current content.
    pub digest: String,
    /// Its revision, once the controller has acknowledged it.
    pub revision: Option<u64>,
    /// Faults of the files, of the connection, or of the grain as a whole.
    pub problems: Vec<String>,
    /// What looks wrong with the node but stops nothing.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// The services, as last reported.
    pub services: Vec<Service>,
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
    /// Why.
    pub reasons: Vec<String>,
    /// What looks wrong but does not stop it.
    pub warnings: Vec<String>,
}

impl Status {
    fn new(node: &str, reading: &Reading, link: &Link, attempt: &Attempt) -> Self {
        let snapshot = &reading.snapshot;
        let same_content = link.report.as_ref().filter(|report| report.digest == snapshot.digest);
        let current = same_content.filter(|_| link.connected && link.up_to_date);
        let reported = link.report.iter().flat_map(|report| &report.services);
        let services: Vec<_> = reported.map(|service| Service::new(service, same_content.is_some())).collect();

        let state = match current {
            _ if reading.unfinished => State::Pending,
            _ if !snapshot.problem.is_empty() => State::Invalid,
            None => State::Pending,
            Some(report) if !report.problems.is_empty() || services.iter().any(|s| s.state == State::Refused) => {
                State::Refused
            }
            Some(_) if services.iter().all(|s| matches!(s.state, State::Applied | State::Removing)) => State::Applied,
            Some(_) => State::Pending,
        };

        let own = Some(&snapshot.problem).filter(|problem| !problem.is_empty());
        // The controller may quote the agent's own problem back to it.
        let remote = same_content.into_iter().flat_map(|report| &report.problems);
        let remote = remote.filter(|problem| own.is_none_or(|own| !problem.contains(own.as_str())));
        Self {
            node: node.into(),
            state,
            connected: link.connected,
            controller: link.connected.then(|| attempt.controller.clone()),
            digest: snapshot.digest.clone(),
            revision: current.map(|report| report.revision),
            problems: own.into_iter().chain(remote).chain(&attempt.failures).cloned().collect(),
            warnings: link.report.iter().flat_map(|report| &report.warnings).cloned().collect(),
            services,
        }
    }

    /// The status for people: a headline, a table, and then every reason in full.
    fn to_text(&self) -> String {
        let link = self.controller.as_ref().map_or("not connected".into(), |address| format!("connected to {address}"));
        let mut text = format!("{}: {}, {}\n", printable(&self.node), self.state.name(), printable(&link));
        if !self.services.is_empty() {
            let rows =
                self.services.iter().map(|service| [service.key.clone(), service.name.clone(), service.state.name()]);
            text += &format!("\n{}", table(["SERVICE", "WORKLOAD", "STATE"], rows));
        } else if self.state == State::Applied {
            text += "No services are declared.\n";
        }
        let warnings = self
            .services
            .iter()
            .flat_map(|service| service.warnings.iter().map(|warning| format!("{}: warning: {warning}", service.key)));
        let warnings = self.warnings.iter().map(|warning| format!("warning: {warning}")).chain(warnings);
        let remarks: Vec<_> = self.reasons().chain(warnings).map(|remark| remark.replace('\n', "\n  ")).collect();
        if !remarks.is_empty() {
            text += &format!("\n{}\n", printable_lines(&remarks.join("\n")));
        }
        text
    }

    fn reasons(&self) -> impl Iterator<Item = String> {
        let of_services = self
            .services
            .iter()
            .flat_map(|service| service.reasons.iter().map(|reason| format!("{}: {reason}", service.key)));
        self.problems.iter().cloned().chain(of_services)
    }
}

impl Service {
    /// A report about other content says nothing of how the service will fare now.
    fn new(report: &ServiceReport, same_content: bool) -> Self {
        let ServiceReport { key, name, reasons, warnings, .. } = report.clone();
        if !same_content {
            return Self { key, name, state: State::Pending, reasons: Vec::new(), warnings: Vec::new() };
        }
        let state = match report.state() {
            ServiceState::Unspecified | ServiceState::Pending => State::Pending,
            ServiceState::Applied => State::Applied,
            ServiceState::Refused => State::Refused,
            ServiceState::Held => State::Held,
            ServiceState::Removing => State::Removing,
        };
        Self { key, name, state, reasons, warnings }
    }
}
