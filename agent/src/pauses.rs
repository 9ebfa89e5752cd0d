//! The pauses between attempts to connect: a restarted controller is found at once, an absent one is not hammered.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const FIRST: Duration = Duration::from_millis(25);
const LONGEST: Duration = Duration::from_secs(3);
/// A stream that ends sooner does not make the pauses start over.
const STEADY: Duration = Duration::from_millis(500);

/// Pauses that grow until a stream has lasted.
pub struct Pauses(Box<dyn Iterator<Item = Duration> + Send + Sync>);

impl Default for Pauses {
    fn default() -> Self {
        Self(Box::new(granary_runtime::backoff(FIRST, LONGEST)))
    }
}

impl Pauses {
    /// Notes the end of a stream that began at `opened_at`.
    pub fn note_stream(&mut self, opened_at: Instant) {
        if opened_at.elapsed() >= STEADY {
            *self = Self::default();
        }
    }

    /// Sits out the next pause.
    pub async fn wait(&mut self) {
        sleep(self.0.next().unwrap_or(LONGEST)).await;
    }
}
