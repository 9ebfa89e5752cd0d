//! `granary diff`.

use std::{io::IsTerminal, path::PathBuf, process::ExitCode};

use futures::TryStreamExt;
use granary_pillar::{NodeName, yaml};
use granary_proto::{DiffRequest, DiffResponse};
use granary_runtime::{
    output::{note, print, printable, printable_lines},
    process::ClosedOutput,
};
use similar::TextDiff;

use super::{
    briefly,
    connection::{Connection, refusal},
};
use crate::{control, policy};

/// kubectl diff's exit codes.
const DIFFERENT: u8 = 1;
const FAILED: u8 = 2;

/// Show what is pending or held, or what a candidate file would change
///
/// Exits 0 if nothing would change, 1 if something would, and 2 on an error.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  granary diff --policy new-policy.yml")]
pub struct Diff {
    /// A control pillar to try in place of the controller's
    #[arg(long, env = "GRANARY_PILLAR", value_name = "PATH")]
    pillar: Option<PathBuf>,
    /// The node whose pillar that is
    #[arg(long, env = "GRANARY_NODE", requires = "pillar", value_name = "NAME")]
    node: Option<NodeName>,
    /// A policy to try in place of the controller's
    #[arg(long, env = "GRANARY_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    /// When to use colour
    #[arg(long, env = "GRANARY_COLOR", default_value = "auto", value_name = "WHEN")]
    color: clap::ColorChoice,
    #[command(flatten)]
    connection: Connection,
}

impl Diff {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        Ok(ExitCode::from(briefly(self.show()).unwrap_or_else(|error| {
            note(&format!("error: {error:#}"));
            FAILED
        })))
    }

    async fn show(&self) -> anyhow::Result<u8> {
        let pillar = self.pillar.as_ref().map(|path| control::load(path, self.node.as_ref())).transpose()?;
        // Read here first, so that a fault names the file.
        let policy = self.policy.as_deref().map(policy::load_with_text).transpose()?.map(|(_, text)| text);
        let request = DiffRequest { pillar: pillar.as_ref().map(yaml::to_string), policy };
        let mut answers = self.connection.admin().await?.diff(request).await.map_err(refusal)?.into_inner();
        let mut code = 0;
        while let Some(answer) = answers.try_next().await.map_err(refusal)? {
            let DiffResponse { owner, subject, refusal, error, .. } = &answer;
            code = code.max(if error.is_empty() { DIFFERENT } else { FAILED });
            if !error.is_empty() {
                note(&format!("error: {owner}: {subject}: {error}"));
                continue;
            }
            let text = match refusal.as_str() {
                "" => unified(&answer, self.has_colour()),
                _ => format!(
                    "{}\n",
                    printable_lines(&format!("{owner}: `{subject}` would be refused, and stay as it is:\n{refusal}"))
                ),
            };
            match print(&text) {
                // Whoever has stopped reading has seen that there is a difference.
                Err(error) if error.is::<ClosedOutput>() => break,
                printed => printed?,
            }
        }
        Ok(code)
    }

    fn has_colour(&self) -> bool {
        match self.color {
            clap::ColorChoice::Auto => std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none(),
            choice => choice == clap::ColorChoice::Always,
        }
    }
}

fn unified(DiffResponse { owner, subject, before, after, .. }: &DiffResponse, has_colour: bool) -> String {
    let diff = TextDiff::from_lines(before.as_str(), after.as_str());
    let text = diff
        .unified_diff()
        .header(&format!("{subject} (now)"), &format!("{subject} (declared by {owner})"))
        .to_string();
    let line = |(number, line): (usize, &str)| {
        let style = match line.as_bytes().first() {
            _ if number < 2 => "1",
            Some(b'-') => "31",
            Some(b'+') => "32",
            Some(b'@') => "36",
            _ => "",
        };
        let line = printable(line);
        if has_colour && !style.is_empty() { format!("\x1b[{style}m{line}\x1b[0m\n") } else { format!("{line}\n") }
    };
    text.lines().enumerate().map(line).collect()
}
