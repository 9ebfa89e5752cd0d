//! Publishes a node's grain to the Granary controller.
//!
//! ```text
//! facts ─┐                snapshots                   ┌─ identity
//!        ├─► source ─────────┬────────► stream ◄─ connection
//! files ─┘     ▲             ▼             │
//!              └─ re-read ─ status ◄─ link ┘
//! ```
//!
//! - `source` turns the host's [`facts`], the pillar and the grain file into snapshots.
//! - [`stream`] carries the latest snapshot over one connection, and knows nothing of files.
//! - `volumes` makes the directories that the stream's reports ask for.
//! - `connection` goes round the `controllers`, with [`pauses`], and joins and renews the `identity` as needed.
//! - [`status`] answers `granary-agent status` over a socket in the state folder.
//! - [`run`] wires them together. [`check`] reads the same files offline.

pub mod check;
mod connection;
mod controllers;
pub mod facts;
mod identity;
pub mod pauses;
pub mod run;
mod source;
pub mod status;
pub mod stream;
mod volumes;

/// Where the agent keeps its identity and its status socket, unless told otherwise.
const DEFAULT_STATE_DIR: &str = "/var/lib/granary-agent";

/// The grain file, unless told otherwise.
const DEFAULT_GRAIN_FILE: &str = "/etc/salt/grains.d/kubernetes";
