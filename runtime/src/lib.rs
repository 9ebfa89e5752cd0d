//! What the agent and the controller both need from their host.
//!
//! - [`watch`] says when a file has been written, and [`files`] writes one safely.
//! - [`pillar`] loads a pillar without ever reading a half-written file.
//! - [`token`] and [`tls`] are the two ends' shared idea of trust.
//! - [`logging`], [`manual`], [`output`], [`report`] and [`process`] make both programs behave alike.
//! - [`systemd`] reports readiness and feeds the watchdog.

pub mod files;
pub mod logging;
pub mod manual;
pub mod output;
pub mod pillar;
pub mod process;
pub mod report;
pub mod systemd;
pub mod tls;
pub mod token;
pub mod watch;

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use ring::digest::{Context, SHA256};

// With the unwinder linked in, the binaries do not need libgcc_s, and so need nothing but glibc.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code, reason = "the block declares nothing")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}

/// Endless delays that double from `first`, each stretched by a random factor, and never pass `longest`.
pub fn backoff(first: Duration, longest: Duration) -> impl Iterator<Item = Duration> + Send + Sync + Unpin {
    // The jitter adds up to 100%, after the ceiling.
    ExponentialBuilder::new()
        .with_min_delay(first)
        .with_max_delay(longest / 2)
        .with_jitter()
        .without_max_times()
        .build()
}

/// SHA-256 in hex. Each part is hashed with its length, so moving a boundary changes the result.
pub fn digest(parts: &[&[u8]]) -> String {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part);
    }
    hex::encode(context.finish())
}

/// 128 bits from the system's random source, in hex.
pub fn random_id() -> anyhow::Result<String> {
    let bytes: [u8; 16] = ring::rand::generate(&ring::rand::SystemRandom::new())
        .map_err(|_| anyhow::anyhow!("the system's random source failed"))?
        .expose();
    Ok(hex::encode(bytes))
}
