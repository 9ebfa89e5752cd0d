//! The command line: one module for each group of commands.

mod admin_cert;
mod connection;
mod diff;
mod mine;
mod node;
mod nodes;
mod objects;
mod pause;
mod pillar;
mod render;
mod serve;
mod state;
mod status;
mod store;
mod token;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};
use granary_runtime::manual;

/// Lets each Kubernetes worker declare its own services
#[derive(Parser)]
#[command(name = "granary", version)]
#[command(
    after_help = "Example:\n  granary serve --kubeconfig /etc/kubernetes/admin.conf\n  granary token create --node cmp01\n  granary nodes"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Serve),
    #[command(subcommand)]
    #[command(after_help = "Example:\n  granary token create --node cmp01")]
    Token(token::Command),
    Nodes(nodes::Nodes),
    Status(status::Status),
    Diff(diff::Diff),
    #[command(subcommand)]
    #[command(after_help = "Example:\n  granary node accept 'cmp*'")]
    Node(node::Command),
    /// Stop all writing for some nodes, so that they can be repaired by hand
    #[command(after_help = "Example:\n  granary pause cmp01")]
    Pause(pause::Scope),
    /// Write again after a pause; edits made by hand are undone
    #[command(after_help = "Example:\n  granary resume cmp01")]
    Resume(pause::Scope),
    Prune(objects::Prune),
    Adopt(objects::Adopt),
    AdminCert(admin_cert::AdminCert),
    #[command(subcommand)]
    #[command(after_help = "Example:\n  granary mine get 'cmp*' grains.items")]
    Mine(mine::Command),
    #[command(subcommand)]
    #[command(after_help = "Example:\n  granary store export backup.json")]
    Store(store::Command),
    Render(render::Render),
    Pillar(pillar::Print),
    #[command(subcommand)]
    #[command(after_help = "Example:\n  granary state apply shop.sls --kubeconfig admin.conf")]
    State(state::Command),
    #[command(flatten)]
    Manual(manual::Command),
}

/// Runs the command that the process was started with.
pub fn run() -> anyhow::Result<ExitCode> {
    match manual::parse::<Cli>().command {
        Command::Serve(serve) => serve.run(),
        Command::Token(command) => call(command.run()),
        Command::Nodes(nodes) => call(nodes.run()),
        Command::Node(command) => call(command.run()),
        Command::Pause(scope) => call(scope.set_paused(true)),
        Command::Resume(scope) => call(scope.set_paused(false)),
        Command::Prune(prune) => call(prune.run()),
        Command::Adopt(adopt) => call(adopt.run()),
        Command::AdminCert(command) => call(command.run()),
        Command::Status(status) => call(status.run()),
        Command::Diff(diff) => diff.run(),
        Command::Mine(command) => call(command.run()),
        Command::Pillar(print) => print.run(),
        Command::Store(command) => command.run(),
        Command::Render(render) => render.run(),
        Command::State(command) => command.run(),
        Command::Manual(command) => command.run::<Cli>().map(|()| ExitCode::SUCCESS),
    }
}

/// Runs a command that succeeds unless it has an error.
fn call(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<ExitCode> {
    briefly(command).map(|()| ExitCode::SUCCESS)
}

/// Runs a command that makes a few calls, for which one thread is the quickest to start.
fn briefly<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

/// Says what became of each of some things, as kubectl does.
fn print_done(names: &[String], outcome: &str) -> anyhow::Result<()> {
    granary_runtime::output::print(&names.iter().map(|name| format!("{name} {outcome}\n")).collect::<String>())
}

/// The options that decide what a definition is rendered to, wherever that happens.
#[derive(clap::Args)]
struct RenderOptions {
    /// This installation's name; installations with different names leave each other's objects alone
    #[arg(long, env = "GRANARY_INSTANCE", default_value = "default", value_parser = instance_name, value_name = "NAME")]
    instance: String,
    /// A file of grants that let nodes reach beyond themselves
    #[arg(long, env = "GRANARY_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    templates: FileRoots,
}

#[derive(clap::Args)]
struct FileRoots {
    /// A folder that `salt://` paths are looked up in; the first that has a file wins
    #[arg(long = "file-root", env = "GRANARY_FILE_ROOT", value_delimiter = ':', value_name = "DIR")]
    roots: Vec<PathBuf>,
}

fn instance_name(text: &str) -> Result<String, &'static str> {
    let is_label = text.len() <= 63
        && text.split('-').all(|word| !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric()));
    is_label.then(|| text.to_owned()).ok_or("use at most 63 letters, digits and inner dashes")
}

/// A certificate's lifetime. X.509 counts whole seconds, and its dates end with the year 9999.
fn lifetime(text: &str) -> anyhow::Result<std::time::Duration> {
    let lifetime = humantime::parse_duration(text)?;
    anyhow::ensure!((2..=100 * 366 * 86_400).contains(&lifetime.as_secs()), "use a time between 2s and 100y");
    Ok(lifetime)
}
