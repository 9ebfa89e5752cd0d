//! `granary nodes`, and how a node is shown.

use futures::TryStreamExt;
use granary_proto::{ListNodesRequest, Node};
use granary_runtime::{
    output::{Format, OutputOptions, print, printable, table},
    report::{self, Service, State},
};
use jiff::Timestamp;
use serde::Serialize;

use super::connection::{Connection, refusal};

const HEADER: [&str; 7] = ["NAME", "STATUS", "SERVICES", "APPLIED", "READY", "VERSION", "PROBLEM"];
/// The rest of a problem is in `granary node show`.
const PROBLEM_CHARS: usize = 160;

/// List the enrolled nodes and how their services are doing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  granary nodes 'cmp*' --watch")]
pub struct Nodes {
    /// A glob on node names
    #[arg(default_value = "*")]
    target: String,
    /// Go on, and print each node again when it changes
    #[arg(short, long, env = "GRANARY_WATCH")]
    watch: bool,
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    connection: Connection,
}

impl Nodes {
    pub async fn run(self) -> anyhow::Result<()> {
        let request = ListNodesRequest { target: self.target, watch: self.watch };
        let parts = self.connection.admin().await?.list_nodes(request).await.map_err(refusal)?;
        let mut parts = parts.into_inner().map_err(refusal).map_ok(|part| {
            let forgotten = part.forgotten.into_iter().map(|name| View { name, forgotten: true, ..View::default() });
            Vec::from_iter(part.nodes.into_iter().map(View::from).chain(forgotten))
        });
        if !self.watch {
            let nodes = parts.try_concat().await?;
            return self.output.print(&nodes, || table(HEADER, nodes.iter().map(View::row)));
        }
        let mut widths = None;
        while let Some(nodes) = parts.try_next().await? {
            match self.output.format {
                Format::Table => print(&continued_table(&mut widths, &nodes))?,
                Format::Json => nodes.iter().try_for_each(|node| print(&(serde_json::to_string(node)? + "\n")))?,
                // Lists of one follow each other into one list.
                Format::Yaml => nodes.iter().try_for_each(|node| self.output.print(&[node], String::new))?,
            }
        }
        anyhow::bail!("the controller has ended the watch")
    }
}

/// Rows that line up with the earlier ones, whose widest cells `widths` remembers. The first come with the header.
fn continued_table(widths: &mut Option<[String; 7]>, nodes: &[View]) -> String {
    let rows = Vec::from_iter(nodes.iter().map(View::row));
    let is_first = widths.is_none();
    let widest = widths.get_or_insert_default();
    for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        if cell.len() > widest[column].len() {
            widest[column].clone_from(cell);
        }
    }
    let text = table(HEADER, rows.into_iter().chain([widest.clone()]));
    let lines = text.split_inclusive('\n').take(nodes.len() + 1);
    lines.skip(usize::from(!is_first)).collect()
}

#[derive(Default, Serialize)]
pub struct View {
    pub name: String,
    pub connected: bool,
    pub accepted: bool,
    pub paused: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forgotten: bool,
    pub last_seen: Option<Timestamp>,
    pub agent_version: String,
    pub revision: u64,
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    pub services: Vec<Service>,
}

impl From<Node> for View {
    fn from(Node { name, connected, last_seen, agent_version, report, accepted, paused }: Node) -> Self {
        let report = report.unwrap_or_default();
        Self {
            name,
            connected,
            accepted,
            paused,
            forgotten: false,
            last_seen: time(last_seen),
            agent_version,
            revision: report.revision,
            problems: report.problems,
            warnings: report.warnings,
            services: report.services.iter().map(Service::from).collect(),
        }
    }
}

impl View {
    pub fn status(&self) -> String {
        let status = match self.last_seen {
            _ if self.forgotten => "Forgotten".into(),
            _ if !self.accepted => "Waiting".into(),
            _ if self.connected => "Connected".into(),
            Some(at) => format!("Away {}", age(at)),
            None => "Away".into(),
        };
        if self.paused { status + ",Paused" } else { status }
    }

    fn row(&self) -> [String; 7] {
        let count = |test: fn(&Service) -> bool| self.services.iter().filter(|service| test(service)).count();
        let problem =
            report::reasons(&self.problems, &self.services).chain(self.warnings.clone()).next().unwrap_or_default();
        let mut line = granary_runtime::output::clipped(problem.lines().next().unwrap_or_default(), PROBLEM_CHARS);
        if line.len() < problem.len() {
            line += "...";
        }
        [
            self.name.clone(),
            self.status(),
            self.services.len().to_string(),
            count(|service| service.state == State::Applied).to_string(),
            match count(|service| service.ready.is_some()) {
                0 => "-".into(),
                _ => count(|service| service.ready == Some(true)).to_string(),
            },
            if self.agent_version.is_empty() { "-".into() } else { self.agent_version.clone() },
            line,
        ]
    }
}

pub fn time(at: Option<prost_types::Timestamp>) -> Option<Timestamp> {
    Timestamp::from_second(at?.seconds).ok()
}

/// How long ago, as kubectl puts it.
fn age(at: Timestamp) -> String {
    match Timestamp::now().duration_since(at).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Lines of `Name: value`, aligned.
pub fn fields(fields: &[(&str, String)]) -> String {
    fields.iter().map(|(name, value)| format!("{:15}{}\n", format!("{name}:"), printable(value))).collect()
}
