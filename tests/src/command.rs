//! Finding programs, and running them to their end.

use std::env;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use rustix::process::Signal;
use serde_json::Value;

use crate::process::spawn;

/// The root of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The folder that holds the binaries under test.
pub fn binary_dir() -> PathBuf {
    // Cargo puts tests in target/PROFILE/deps, and binaries in target/PROFILE.
    let beside_test = || env::current_exe().unwrap().ancestors().nth(2).unwrap().into();
    env::var_os("GRANARY_BIN_DIR").map_or_else(beside_test, PathBuf::from)
}

/// A command for `granary` or `granary-agent`, free of the settings of the surrounding machine.
pub fn binary(name: &str) -> Command {
    let mut command = Command::new(binary_dir().join(name));
    let inherited = ["GRANARY_", "KUBERNETES_", "NOTIFY_SOCKET", "WATCHDOG_"];
    for (variable, _) in env::vars_os() {
        if inherited.iter().any(|prefix| variable.to_string_lossy().starts_with(prefix)) {
            command.env_remove(variable);
        }
    }
    command
}

/// Runs a command in the foreground.
pub trait Run {
    /// Waits for the command to end, whether or not it succeeds.
    fn run(&mut self) -> Output;
}

impl Run for Command {
    fn run(&mut self) -> Output {
        let command = format!("{self:?}");
        self.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SIGTERM lets a script stop its own children.
        let output = spawn(self, Signal::TERM).wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        Output { command, status: output.status, stdout, stderr }
    }
}

/// What a finished command left behind.
#[must_use = "the command may have failed"]
pub struct Output {
    command: String,
    /// How it ended.
    pub status: ExitStatus,
    /// What it printed as its result.
    pub stdout: String,
    /// What it printed besides.
    pub stderr: String,
}

impl Output {
    /// Its standard output if it succeeded. Suits [`eventually`](crate::eventually).
    pub fn result(self) -> Result<String, Self> {
        if self.status.success() { Ok(self.stdout) } else { Err(self) }
    }

    /// Asserts that it succeeded, and returns its standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{self}");
        self.stdout
    }

    /// Asserts that it exited with an error, and returns all that it printed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(self.status.code().is_some_and(|code| code != 0), "expected an error from {self}");
        self.stdout + &self.stderr
    }

    /// Asserts that it succeeded, and reads its standard output as JSON.
    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.success();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("not JSON: {error}\n{text}"))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({})\n{}{}", self.command, self.status, self.stdout, self.stderr)
    }
}
