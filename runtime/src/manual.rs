//! Shell completions and man pages, both made from the definition of the command line.

use std::{fs, path::PathBuf};

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::output::print;

/// The commands by which a program describes itself.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Print the script with which a shell completes commands and options
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
    /// Write a man page for each command, for packaging
    #[command(hide = true)]
    Man {
        /// The folder for them; it is made if it is missing
        #[arg(value_hint = clap::ValueHint::DirPath)]
        dir: PathBuf,
    },
}

/// The command line of `Cli`, which includes [`Command`], with examples that name the program.
fn definition<Cli: CommandFactory>() -> clap::Command {
    let cli = Cli::command();
    let name = cli.get_name().to_owned();
    cli.mut_subcommand("completions", |command| {
        command.after_help(format!("Example:\n  {name} completions bash > /etc/bash_completion.d/{name}"))
    })
    .mut_subcommand("man", |command| command.after_help(format!("Example:\n  {name} man /usr/local/share/man/man1")))
}

/// Reads the process's arguments. After help, the version or a mistake, it ends the process.
pub fn parse<Cli: clap::Parser>() -> Cli {
    Cli::from_arg_matches_mut(&mut definition::<Cli>().get_matches()).unwrap_or_else(|error| error.exit())
}

impl Command {
    /// Describes the program whose command line is `Cli`.
    pub fn run<Cli: CommandFactory>(self) -> anyhow::Result<()> {
        let mut cli = definition::<Cli>();
        match self {
            Self::Completions { shell } => {
                // Into memory, because the generator panics when a write fails.
                let (name, mut script) = (cli.get_name().to_owned(), Vec::new());
                clap_complete::generate(shell, &mut cli, &name, &mut script);
                // For bash, clap_complete 4.6 spells a dash in the program's name two ways, and so finds no options.
                print(&String::from_utf8(script)?.replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__")))
            }
            Self::Man { dir } => fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(cli, &dir))
                .with_context(|| format!("cannot write man pages to {}", dir.display())),
        }
    }
}
