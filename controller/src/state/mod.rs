//! Salt's `kubernetes` states, run from an SLS file.
//!
//! ```text
//! sls ──► functions ──► order ──► kinds ──► run ──► objects, labels ──► report
//! └─ check the files ─┘         └─ read ─┘  └──────── write ────────┘
//! ```
//!
//! - `sls` renders and parses the files, and `functions` turns each declaration into [`Task`]s, with
//!   `manifest` for YAML's types and `upgrade` for forms that the API no longer takes.
//! - `order` resolves requisites and says what may run at once.
//! - `kinds` asks the cluster where each object lives. A fault up to here stops the whole run.
//! - `run` carries out the tasks, `changes` says what they did, and `report` prints that.

mod changes;
mod functions;
mod kinds;
mod labels;
mod manifest;
mod objects;
mod order;
mod report;
mod run;
mod sls;
mod upgrade;

use std::{fmt, path::Path};

pub use report::{Report, refusal};
use serde_json::Value;
pub use sls::Sources;

use crate::api::{Address, Api};

#[derive(Default)]
pub struct State {
    id: String,
    name: String,
    function: String,
    file: String,
    tasks: Vec<Task>,
    /// The states that must succeed first, by their place in the file.
    requires: Vec<usize>,
    pub warnings: Vec<String>,
    pub fault: Option<String>,
}

/// One thing to do to one object.
struct Task {
    target: Target,
    action: Action,
    /// Unknown until the cluster has been asked, and afterwards if it has no such kind.
    address: Option<Address>,
    api_version: String,
}

enum Action {
    Present(Value),
    /// Make it if it is missing, and otherwise leave it as it is.
    Exists(Value),
    Absent,
    Label(labels::Edit),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Target {
    group: String,
    kind: String,
    namespace: Option<String>,
    name: String,
}

/// Reads a file and those that it includes. What is wrong with one state is left in its `fault`.
pub fn load(file: &Path, sources: &Sources) -> anyhow::Result<Vec<State>> {
    let declarations = sls::read(file, sources)?;
    let mut states: Vec<State> = declarations.iter().map(|declared| functions::state(declared, sources)).collect();
    order::resolve_requisites(&declarations, &mut states);
    Ok(states)
}

/// Runs states that have no faults, unless the cluster shows that some do.
pub async fn apply(api: &Api, states: &mut [State], test: bool) -> anyhow::Result<Report> {
    kinds::locate(api, states).await?;
    match refusal(states) {
        Some(refusal) => Ok(refusal),
        None => Ok(run::all(api, states, test).await),
    }
}

impl Task {
    fn object(&self) -> Option<&Value> {
        match &self.action {
            Action::Present(object) | Action::Exists(object) => Some(object),
            Action::Absent | Action::Label(_) => None,
        }
    }

    /// The objects without which the API server would refuse this one.
    fn foundations(&self) -> Vec<Target> {
        let Target { namespace, .. } = &self.target;
        let mut foundations = Vec::from_iter(namespace.iter().map(|name| Target::new("v1", "Namespace", None, name)));
        if let Some(pod) = self.object().filter(|_| self.target.is("", "Pod")).map(|pod| &pod["spec"]) {
            let account = pod["serviceAccountName"].as_str().unwrap_or("default");
            foundations.push(Target::new("v1", "ServiceAccount", namespace.clone(), account));
            let class = pod["priorityClassName"].as_str();
            foundations.extend(class.map(|name| Target::new("scheduling.k8s.io/v1", "PriorityClass", None, name)));
        }
        foundations.extend(self.definition());
        foundations
    }

    /// The CustomResourceDefinition of its kind, if that is not one of Kubernetes' own.
    fn definition(&self) -> Option<Target> {
        let name = format!("{}.{}", self.address.as_ref()?.plural(), self.target.group);
        self.target.group.contains('.').then(|| Target::new("apiextensions.k8s.io/v1", DEFINITION, None, &name))
    }
}

const DEFINITION: &str = "CustomResourceDefinition";

impl Target {
    fn new(api_version: &str, kind: &str, namespace: Option<String>, name: &str) -> Self {
        Self { group: group_of(api_version).to_owned(), kind: kind.to_owned(), namespace, name: name.to_owned() }
    }

    fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    fn is_definition(&self) -> bool {
        self.is("apiextensions.k8s.io", DEFINITION)
    }

    /// The kind as Salt's comments spell it.
    fn noun(&self) -> String {
        self.kind.to_lowercase()
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').unwrap_or_default().0
}

fn is_built_in(group: &str) -> bool {
    !group.contains('.') || group.ends_with(".k8s.io")
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: `{}`", self.file, self.id)
    }
}
