//! Salt's figures and output, from `salt/peer.py`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use granary_tests::repository;
use serde_json::Value;

use crate::figures::{Samples, progress};

pub struct Salt {
    figures: Value,
    pub work: PathBuf,
}

pub fn run(python: &Path, work: PathBuf, edits: usize, grains: &[PathBuf]) -> Salt {
    progress("Salt");
    let mut peer = Command::new(python);
    peer.arg(repository().join("tests/benchmark/salt/peer.py")).arg("--work").arg(&work);
    let output = peer.args(["--edits", &edits.to_string()]).args(grains).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "Salt's side failed");
    let figures: Value = serde_json::from_slice(&output.stdout).unwrap();
    progress(&format!("Salt {}", figures["version"]));
    Salt { figures, work }
}

impl Salt {
    /// The number at a JSON pointer, or the median of the samples there.
    pub fn figure(&self, pointer: &str) -> f64 {
        match self.figures.pointer(pointer).unwrap() {
            Value::Array(samples) => Samples::from_iter(samples.iter().map(|sample| sample.as_f64().unwrap())).median(),
            number => number.as_f64().unwrap(),
        }
    }

    pub fn answer(&self, file: &str) -> Value {
        serde_json::from_slice(&std::fs::read(self.work.join(file)).unwrap()).unwrap()
    }
}
