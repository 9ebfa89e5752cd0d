//! Measures Granary beside Salt and kubectl, on the same work in one run. `tests/bench` builds and runs it.
//!
//! Each part checks its output and panics if that is wrong. No part fails for being slow.

#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod arrivals;
mod calls;
mod figures;
mod fill;
mod fleet;
mod grains;
mod growth;
mod probe;
mod process;
mod render;
mod salt;
mod site;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use figures::{Table, progress};
use granary_tests::Scratch;
use rustix::process::{Resource, getrlimit, setrlimit};
use site::Store;

/// Only what is stuck takes this long.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Parser)]
struct Options {
    /// The parts to run [default: all but churn]
    parts: Vec<Part>,
    /// Tiny sizes, to see that it all works
    #[arg(long)]
    smoke: bool,
    /// A Python that has Salt
    #[arg(long)]
    python: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Salt,
    Render,
    Fill,
    Sqlite,
    Kubernetes,
    Growth,
    Churn,
}

struct Sizes {
    /// The last is the whole fleet.
    fleets: &'static [usize],
    fill: usize,
    /// In a control pillar. The other inputs of `growth` keep in step.
    services: &'static [usize],
    edits: usize,
    salt_edits: usize,
    repeats: usize,
    idle: Duration,
    churn: Duration,
}

impl Sizes {
    const FULL: Self = Self {
        fleets: &[1000, 5000],
        fill: 500,
        services: &[100, 1000],
        edits: 200,
        salt_edits: 10,
        repeats: 5,
        idle: Duration::from_secs(24),
        churn: Duration::from_secs(600),
    };
    const SMOKE: Self = Self {
        fleets: &[20],
        fill: 20,
        services: &[10],
        edits: 3,
        salt_edits: 1,
        repeats: 1,
        idle: Duration::from_millis(100),
        churn: Duration::from_secs(2),
    };

    fn fleet(&self) -> usize {
        *self.fleets.last().unwrap()
    }
}

fn main() {
    let Options { parts, smoke, python } = Options::parse();
    let sizes = if smoke { Sizes::SMOKE } else { Sizes::FULL };
    let wants = |part| parts.contains(&part) || (parts.is_empty() && (smoke || part != Part::Churn));
    let descriptors = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, rustix::process::Rlimit { current: descriptors.maximum, ..descriptors }).unwrap();

    let (dir, mut table) = (Scratch::create(), Table::default());
    let folders = Vec::from_iter(sizes.fleets.iter().map(|count| grains::write(&dir, *count)));
    let salt = wants(Part::Salt).then(|| salt::run(&python, dir.join("salt"), sizes.salt_edits, &folders));
    if wants(Part::Render) {
        progress("render");
        sizes
            .fleets
            .iter()
            .zip(&folders)
            .for_each(|(count, folder)| render::run(&mut table, &sizes, *count, folder, salt.as_ref()));
    }
    if wants(Part::Fill) {
        fill::run(&mut table, &sizes);
    }
    for (_, store) in [(Part::Sqlite, Store::Sqlite), (Part::Kubernetes, Store::Kubernetes)]
        .into_iter()
        .filter(|(part, _)| wants(*part))
    {
        site::run(&mut table, &sizes, store, salt.as_ref());
    }
    if wants(Part::Growth) {
        growth::run(&mut table, &sizes);
    }
    if wants(Part::Churn) {
        site::churn(&mut table, &sizes);
    }
    table.print();
}
