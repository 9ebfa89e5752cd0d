//! How much one node may cause to be written.

use std::time::Duration;

use tokio::time::Instant;

/// Kept up for the five minutes between etcd's compactions, this comes to under 40 MiB.
const BYTES_PER_SECOND: f64 = (128 << 10) as f64;
/// 8 MiB: some 500 ordinary edits, or a few of the largest grains.
const BURST: Duration = Duration::from_secs(64);
/// Even the smallest edit takes a flush and a call, so a loop settles at 8 a second.
const LEAST_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Budget {
    /// When all that has been spent is earned back.
    settled_at: Instant,
}

impl Budget {
    pub fn new() -> Self {
        Self { settled_at: Instant::now() }
    }

    pub fn spend(&mut self, bytes: usize) {
        let time = Duration::from_secs_f64(bytes.max(LEAST_BYTES) as f64 / BYTES_PER_SECOND);
        self.settled_at = self.settled_at.max(Instant::now()) + time;
    }

    /// When the node may write again, if not now.
    pub fn blocked_until(self) -> Option<Instant> {
        (self.settled_at > Instant::now() + BURST).then(|| self.settled_at - BURST)
    }
}
