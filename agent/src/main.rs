//! The `granary-agent` command.

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use granary_agent::{check, run, status};
use granary_runtime::{manual, process};

/// Publishes the services that this node declares to the Granary controller
#[derive(Parser)]
#[command(version)]
#[command(
    after_help = "Example:\n  granary-agent run --controller ctl01 --token-file /etc/granary/token\n  granary-agent status"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the pillar or the grain file, and publish every change
    #[command(after_help = "Example:\n  granary-agent run --controller ctl01 --token-file /etc/granary/token")]
    Run(run::Options),
    /// Show what became of each service of this node
    #[command(after_help = "Example:\n  granary-agent status --wait")]
    Status(status::Options),
    /// Print the grain that a pillar or a grain file gives, or why it cannot be read; nothing is written or sent
    #[command(after_help = "Example:\n  granary-agent check --pillar cmp01.yml --node cmp01")]
    Check(check::Options),
    #[command(flatten)]
    Manual(manual::Command),
}

fn main() -> ExitCode {
    process::exit(execute(manual::parse::<Cli>().command))
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = match command {
        Command::Run(options) => runtime.block_on(run::run(options)),
        Command::Status(options) => runtime.block_on(status::show(options)),
        Command::Check(options) => check::run(options),
        Command::Manual(command) => command.run::<Cli>(),
    };
    // A name look-up or a read that hangs must not hold up the exit.
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS)
}
