//! What became of this node's services: the `status` command, and the agent's answer to it.
//!
//! The agent re-reads its files for each client of `STATE_DIR/agent.sock`, then sends a [`Status`]
//! as a line of JSON, and another after every change.

mod client;
pub(crate) mod server;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use granary_proto::ServiceReport;
pub use granary_runtime::report::{Service, State};
use granary_runtime::{output::printable, report};
use serde::{Deserialize, Serialize};

pub use client::{Options, show};

use crate::{connection::Attempt, source::Reading, stream::Link};

/// In characters. systemd drops a message of more than 4,096 bytes, and READY=1 with it.
const LINE_LIMIT: usize = 300;

pub(crate) fn socket_path(state_dir: &Path) -> PathBuf {
    state_dir.join("agent.sock")
}

/// The node's state, as `status -o json` prints it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The node's name.
    pub node: String,
    /// Of the current content as a whole: pending, applied, refused or invalid.
    pub state: State,
    /// Whether it is applied and all its pods are ready. `None` if the controller has no cluster to tell.
    pub ready: Option<bool>,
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

impl Status {
    fn new(node: &str, reading: &Reading, link: &Link, attempt: &Attempt) -> Self {
        let snapshot = &reading.snapshot;
        let same_content = link.report.as_ref().filter(|report| report.digest == snapshot.digest);
        let current = same_content.filter(|_| link.connected && link.up_to_date);
        let reported = link.report.iter().flat_map(|report| &report.services);
        let services: Vec<_> =
            reported.map(|service| if same_content.is_some() { service.into() } else { undecided(service) }).collect();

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
            ready: current
                .is_none_or(|report| !report.files_only)
                .then(|| state == State::Applied && services.iter().all(|service| service.ready != Some(false))),
            connected: link.connected,
            controller: link.connected.then(|| attempt.controller.clone()),
            digest: snapshot.digest.clone(),
            revision: current.map(|report| report.revision),
            problems: own.into_iter().chain(remote).chain(&attempt.failures).cloned().collect(),
            warnings: link.report.iter().flat_map(|report| &report.warnings).cloned().collect(),
            services,
        }
    }

    fn headline(&self) -> String {
        let link = self.controller.as_ref().map_or("not connected".into(), |address| format!("connected to {address}"));
        format!("{}: {}, {}", printable(&self.node), self.state.name(), printable(&link))
    }

    /// The status for `systemctl status`: the headline and the start of the first reason.
    fn to_line(&self) -> String {
        let reason = report::reasons(&self.problems, &self.services).next();
        let line = self.headline() + &reason.map(|reason| format!("; {reason}")).unwrap_or_default();
        granary_runtime::output::clipped(&line, LINE_LIMIT)
    }

    /// The status for people: a headline, a table, and then every reason in full.
    fn to_text(&self) -> String {
        let mut text = self.headline() + "\n";
        if self.services.is_empty() && self.state == State::Applied {
            text += "No services are declared.\n";
        }
        text + &report::to_text(&self.problems, &self.warnings, &self.services)
    }
}

/// A report about other content says nothing of how the service will fare now.
fn undecided(report: &ServiceReport) -> Service {
    Service::from(&ServiceReport { key: report.key.clone(), name: report.name.clone(), ..ServiceReport::default() })
}
