//! What systemd is told about a `Type=notify` service. Outside one, all of this does nothing.

use std::{convert::Infallible, future::pending};

use sd_notify::NotifyState;
use tokio::time::sleep;
use tracing::warn;

/// Feeds in each watchdog period. With four, a pulse may take three quarters of the period.
const FEEDS_PER_PERIOD: u32 = 4;

/// Says that start-up is over, and sets the status line.
pub fn ready(status: &str) {
    notify(&[NotifyState::Ready, NotifyState::Status(&one_line(status))]);
}

/// Sets the line that `systemctl status` shows.
pub fn status(status: &str) {
    notify(&[NotifyState::Status(&one_line(status))]);
}

/// Says that the process is about to end.
pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// Feeds the watchdog for as long as `pulse`, a round trip through the work loop, keeps finishing.
/// Without a watchdog it never wakes.
pub async fn feed_watchdog<F: Future<Output = ()>>(mut pulse: impl FnMut() -> F) -> Infallible {
    let Some(period) = sd_notify::watchdog_enabled().filter(|period| !period.is_zero()) else { return pending().await };
    loop {
        pulse().await;
        notify(&[NotifyState::Watchdog]);
        sleep(period / FEEDS_PER_PERIOD).await;
    }
}

/// What follows a line break would be read as another message.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        warn!(%error, "cannot notify systemd");
    }
}
