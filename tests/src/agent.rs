//! `granary-agent run`, and the file that it watches.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::files::read_yaml;
use crate::{Controller, Output, Process, Run, Scratch, binary, eventually, replace_file};

const PILLAR: &str = "pillar/node.yml";
const GRAIN: &str = "grains.d/kubernetes";

/// One node's agent. Its *input* is its pillar if it has one, and otherwise its grain file.
pub struct Agent {
    /// The running program, to signal or restart it or read its log.
    pub process: Process,
    input: PathBuf,
    dir: Scratch,
}

impl Agent {
    /// Enrols `node` and starts an agent that makes its grain file from `pillar`.
    #[track_caller]
    pub fn with_pillar(controller: &Controller, node: &str, pillar: &str) -> Self {
        let dir = Scratch::create();
        let input = dir.write(PILLAR, pillar);
        Self::start(controller, node, &controller.token(node), dir, &input, &["--pillar", input.to_str().unwrap()])
    }

    /// Enrols `node` and starts an agent that watches a grain file holding `grain`.
    #[track_caller]
    pub fn with_grain(controller: &Controller, node: &str, grain: &str) -> Self {
        Self::with_token(controller, node, &controller.token(node), grain, &[])
    }

    /// Like [`Agent::with_grain`], with a token of the caller's and further options of `run`.
    #[track_caller]
    pub fn with_token(controller: &Controller, node: &str, token: &str, grain: &str, args: &[&str]) -> Self {
        let dir = Scratch::create();
        let input = dir.write(GRAIN, grain);
        Self::start(controller, node, token, dir, &input, args)
    }

    #[track_caller]
    fn start(controller: &Controller, node: &str, token: &str, dir: Scratch, input: &Path, args: &[&str]) -> Self {
        let mut run = binary("granary-agent");
        run.args(["run", "--node", node, "--controller", &controller.address().to_string()]);
        run.arg("--token-file").arg(dir.write("token", token));
        run.arg("--state-dir").arg(dir.join("state"));
        run.arg("--grain-file").arg(dir.join(GRAIN)).args(args);
        let process = Process::start(run, dir.join(&format!("{node}.log")));
        Self { process, input: input.into(), dir }
    }

    /// The path of its input.
    pub fn input(&self) -> &Path {
        &self.input
    }

    /// Its `--state-dir`.
    pub fn state_dir(&self) -> PathBuf {
        self.dir.join("state")
    }

    /// Its `--grain-file`.
    pub fn grain_file(&self) -> PathBuf {
        self.dir.join(GRAIN)
    }

    /// What its grain file holds, or null if there is none.
    pub fn grain(&self) -> Value {
        read_yaml(&self.grain_file())
    }

    /// Replaces its input atomically.
    pub fn write(&self, text: &str) {
        replace_file(&self.input, text);
    }

    /// Replaces `old`, which must be there, with `new` in its input.
    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let text = fs::read_to_string(&self.input).unwrap();
        assert!(text.contains(old), "{old:?} is not in:\n{text}");
        self.write(&text.replace(old, new));
    }

    /// Runs `granary-agent status ARGS`.
    pub fn status(&self, args: &[&str]) -> Output {
        binary("granary-agent").args(["status", "--state-dir"]).arg(self.state_dir()).args(args).run()
    }

    /// Gives it another join token.
    pub fn set_token(&self, token: &str) {
        replace_file(&self.dir.join("token"), token);
    }

    /// Waits until its status mentions something.
    #[track_caller]
    pub fn wait_until_told(&self, words: &str) {
        eventually(&format!("the agent is told {words:?}"), || {
            let status = self.status(&[]).to_string();
            if status.contains(words) { Ok(()) } else { Err(status) }
        });
    }

    /// Waits until the current content of its input is applied, and returns its status.
    #[track_caller]
    pub fn wait_until_applied(&self) -> String {
        // Asks repeatedly, since an agent that has only just started may not answer yet.
        eventually("the agent's input is applied", || self.status(&["--wait", "--timeout", "5s"]).result())
    }
}
