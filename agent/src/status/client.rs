//! The `status` command.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use clap::builder::BoolishValueParser;
use granary_runtime::output::OutputOptions;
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
    /// How long to wait
    #[arg(long, env = "GRANARY_TIMEOUT", default_value = "30s", value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Duration,
    #[command(flatten)]
    output: OutputOptions,
}

/// Prints the running agent's status. With `--wait`, anything but applied is an error.
pub async fn show(options: Options) -> anyhow::Result<()> {
    let status = fetch(&options.state_dir, options.wait, options.timeout).await?;
    let printed = options.output.print(&status, || status.to_text());
    // The verdict comes first: a closed pipe counts as success, and must not open the gate.
    match status.state {
        _ if !options.wait => printed,
        State::Applied => printed,
        State::Refused => bail!("the controller refused this node's grain{}", listed(&status)),
        State::Invalid => bail!("this node's files cannot be used{}", listed(&status)),
        _ => bail!("not applied within {}{}", humantime::format_duration(options.timeout), listed(&status)),
    }
}

fn listed(status: &Status) -> String {
    status.reasons().map(|reason| format!("\n  {}", reason.replace('\n', "\n    "))).collect()
}

/// The first status, or with `wait` the first that is not pending, or else the last before `patience` ends.
pub(super) async fn fetch(state_dir: &Path, wait: bool, patience: Duration) -> anyhow::Result<Status> {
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
                        let settled = status.state != State::Pending;
                        latest = Ok(status);
                        if settled || !wait {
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
            if !wait {
                return Ok(());
            }
            sleep(POLL).await;
        }
    };
    timeout(patience, follow).await.unwrap_or(Ok(()))?;
    latest
}
