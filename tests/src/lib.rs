//! Runs the real binaries and a real Kubernetes API server for end-to-end tests and benchmarks.
//!
//! - [`Cluster`]: etcd and kube-apiserver, read and written as JSON by [`Kind`].
//! - [`Controller`]: `granary serve`, its command line and its manifest folder; also as if in its pod.
//! - [`Agent`]: `granary-agent run` on a pillar or a grain file.
//! - [`Proxy`]: a TCP link that can go silent.
//! - [`eventually`], [`eventually_eq`] and [`throughout`]: assertions over time.
//! - [`Process`] and [`Run`]: programs in the background and in the foreground.
//!
//! Everything is synchronous, listens on loopback only, and panics when it fails. Each value owns
//! its processes, ports and scratch folder, and prints its logs if it is dropped by a panic.
//!
//! The binaries come from `GRANARY_BIN_DIR`, or else from the test's own target folder. All other
//! programs come from `PATH`. `tests/run` sets up both.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a harness fails a test by panicking")]

mod agent;
mod api;
mod cluster;
mod command;
mod controller;
mod direct;
mod files;
mod pod;
mod port;
mod process;
mod proxy;
mod wait;

pub use agent::Agent;
pub use api::Kind;
pub use cluster::{ApiWrite, Cluster};
pub use command::{Output, Run, binary, binary_dir, repository};
pub use controller::Controller;
pub use files::{Scratch, change_times, contents, files_under, mode, parse_yaml, replace_file};
pub use port::{Port, http_get};
pub use process::Process;
pub use proxy::Proxy;
pub use wait::{Outcome, eventually, eventually_eq, throughout, within};
