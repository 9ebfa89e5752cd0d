//! Assertions over time.

use std::fmt::{Debug, Display};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Far beyond what anything takes, so that a busy machine fails no test.
pub(crate) const PATIENCE: Duration = Duration::from_secs(45);

/// The result of one look at a condition: a `bool`, an `Option` or a `Result`.
pub trait Outcome {
    /// What a successful look yields.
    type Value;

    /// The value, or what was seen instead.
    fn into_result(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();

    fn into_result(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".into())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".into())
    }
}

impl<T, E: Display> Outcome for Result<T, E> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| error.to_string())
    }
}

/// Repeats `look` until it succeeds, and returns what it found.
#[track_caller]
pub fn eventually<O: Outcome>(what: &str, look: impl FnMut() -> O) -> O::Value {
    within(PATIENCE, what, look)
}

/// Repeats `look` until it returns `expected`.
#[track_caller]
pub fn eventually_eq<T, U>(what: &str, mut look: impl FnMut() -> T, expected: U)
where
    T: PartialEq<U> + Debug,
    U: Debug,
{
    eventually(what, || match look() {
        seen if seen == expected => Ok(()),
        seen => Err(format!("{seen:?}\n expected: {expected:?}")),
    });
}

/// Like [`eventually`], with a deadline of the caller's choice.
#[track_caller]
pub fn within<O: Outcome>(limit: Duration, what: &str, mut look: impl FnMut() -> O) -> O::Value {
    let start = Instant::now();
    loop {
        match look().into_result() {
            Ok(value) => return value,
            Err(seen) if start.elapsed() > limit => {
                panic!("waited {limit:?} in vain for: {what}\nlast seen: {seen}")
            }
            Err(_) => sleep(pause_after(start.elapsed())),
        }
    }
}

/// Asserts that `look` keeps succeeding for the whole `period`.
#[track_caller]
pub fn throughout<O: Outcome>(period: Duration, what: &str, mut look: impl FnMut() -> O) {
    let start = Instant::now();
    while start.elapsed() < period {
        if let Err(seen) = look().into_result() {
            panic!("stopped holding after {:?}: {what}\nseen: {seen}", start.elapsed());
        }
        sleep(pause_after(start.elapsed()));
    }
}

/// Quick events are seen promptly, and slow ones are not slowed further by the polling.
fn pause_after(waited: Duration) -> Duration {
    (waited / 10).clamp(Duration::from_millis(1), Duration::from_millis(100))
}
