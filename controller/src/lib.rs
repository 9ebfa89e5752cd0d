//! The controller: keeps the mine of all nodes and emits their manifests.
//!
//! ```text
//! rpc ──► fleet ──► reconciler ──► store ──► sink::files
//!  ▲        ▲       (plan, save,        └──► sink::cluster ──► api
//!  │        │        publish)                     │
//!  └reports─┴───────────── progress ◄─────────────┘
//! ```
//!
//! - `fleet` is all state, behind one lock, with no I/O: nodes, tokens, and each owner's `ledger` of
//!   what Granary has agreed to keep in place.
//! - `plan` is the pure step from a ledger and a rendered grain to the next ledger.
//! - `reconciler` is the one task that plans for owners with news, saves the result in the `store`,
//!   and only then hands it to the sinks and reports to agents.
//! - Each `sink` brings the world to the ledger at its own pace, and retries by itself.
//! - `replica` wires all that up for the leader, and mirrors the store on a standby.
//! - `control` follows the control pillar.
//! - `rpc` serves agents and operators, `authority` issues their certificates, and `cli` is the command line.
//! - `state` runs Salt's SLS files. It needs no running controller, and shares only `api` and `diff` with one.

mod api;
mod authority;
mod cli;
mod control;
mod diff;
mod fleet;
mod ledger;
mod metrics;
mod plan;
mod policy;
mod probes;
mod reconciler;
mod reload;
mod replica;
mod rpc;
mod sink;
mod state;
mod store;

pub use cli::run;
