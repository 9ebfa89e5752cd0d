//! The `status` command.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use clap::builder::BoolishValueParser;
use granary_runtime::{output::OutputOptions, report};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::UnixStream,
    time::{sleep, timeout},
};

use super::{State, Status, socket_path};

/// How often `--wait` looks for an agent that is not there yet.
const POLL: Duration = Duration::from_millis(20);

/// The options of `granary-agent status`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// The running agent's state folder
    #[arg(long, env = "GRANARY_STATE_DIR", default_value = crate::DEFAULT_STATE_DIR, value_name = "DIR")]
    state_dir: PathBuf,
    /// Exit 0 only once the files' current content is applied; fail as soon as it is refused or invalid
    #[arg(long, env = "GRANARY_WAIT", value_parser = BoolishValueParser::new())]
    wait: bool,
    /// Wait until all pods are ready, too
    #[arg(long, env = "GRANARY_READY", value_parser = BoolishValueParser::new())]
    ready: bool,
    /// How long to wait
    #[arg(long, env = "GRANARY_TIMEOUT", default_value = "30s", value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Duration,
    #[command(flatten)]
    output: OutputOptions,
}

/// Prints the running agent's status. With `--wait`, anything but applied is an error.
pub async fn show(options: Options) -> anyhow::Result<()> {
    let goal = if options.ready {
        Goal::Ready
    } else if options.wait {
        Goal::Verdict
    } else {
        Goal::Any
    };
    let status = fetch(&options.state_dir, goal, options.timeout).await?;
    let waited = humantime::format_duration(options.timeout);
    let printed = options.output.print(&status, || status.to_text());
    // The verdict comes first: a closed pipe counts as success, and must not open the gate.
    match status.state {
        _ if goal == Goal::Any => printed,
        State::Applied if goal == Goal::Ready && status.ready.is_none() => {
            bail!("the controller has no cluster, so no pod will be ready: leave out --ready")
        }
        State::Applied if goal == Goal::Ready && status.ready == Some(false) => {
            bail!("not ready within {waited}{}", listed(&status))
        }
        State::Applied => printed,
        State::Refused => bail!("the controller refused this node's grain{}", listed(&status)),
        State::Invalid => bail!("this node's files cannot be used{}", listed(&status)),
        _ => bail!("not applied within {waited}{}", listed(&status)),
    }
}

fn listed(status: &Status) -> String {
    report::reasons(&status.problems, &status.services)
        .map(|reason| format!("\n  {}", reason.replace('\n', "\n    ")))
        .collect()
}

/// Which status to wait for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Any,
    Verdict,
    Ready,
}

impl Goal {
    fn is_settled_by(self, status: &Status) -> bool {
        match (self, status.state) {
            (Self::Any, _) => true,
            (Self::Ready, State::Applied) => status.ready != Some(false),
            (_, state) => state != State::Pending,
        }
    }
}

/// The first status that settles the goal, or else the last before `patience` ends.
pub(super) async fn fetch(state_dir: &Path, goal: Goal, patience: Duration) -> anyhow::Result<Status> {
    let path = socket_path(state_dir);
    let silent = || Err(anyhow!("the agent at {} does not answer", path.display()));
    let mut latest = silent();
    let follow = async {
        loop {
            match UnixStream::connect(&path).await {
                Ok(agent) => {
                    latest = silent();
                    let mut lines = BufReader::new(agent).lines();
                    while let Ok(Some(line)) = lines.next_line().await {
                        let status: Status = serde_json::from_str(&line)
                            .context("cannot understand the agent: restart it if it was upgraded")?;
                        let settled = goal.is_settled_by(&status);
                        latest = Ok(status);
                        if settled {
                            return Ok(());
                        }
                    }
                }
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                    latest = Err(anyhow!(
                        "no agent is running in {}: start `granary-agent run`, or pass its --state-dir",
                        state_dir.display()
                    ));
                }
                Err(error) => {
                    return Err(error).context(format!("cannot reach {} (only the agent's user can)", path.display()));
                }
            }
            if goal == Goal::Any {
                return Ok(());
            }
            sleep(POLL).await;
        }
    };
    timeout(patience, follow).await.unwrap_or(Ok(()))?;
    latest
}
