//! Samples, and the table that they end up in.

use std::time::Instant;

use granary_runtime::output::{note, print, table};

/// Times in seconds.
pub struct Samples(Vec<f64>);

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(times: I) -> Self {
        let mut times = Vec::from_iter(times);
        times.sort_by(f64::total_cmp);
        Self(times)
    }
}

impl Samples {
    pub fn of(repeats: usize, mut work: impl FnMut()) -> Self {
        (0..repeats).map(|_| timed(&mut work)).collect()
    }

    pub fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }

    pub fn p99(&self) -> f64 {
        self.0[(self.0.len() * 99).div_ceil(100) - 1]
    }

    pub fn text(&self) -> String {
        match self.0.len() {
            ..50 => time(self.median()),
            _ => format!("{}, p99 {}", time(self.median()), time(self.p99())),
        }
    }
}

pub fn timed(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn time(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.1} ms", seconds * 1e3) } else { format!("{seconds:.2} s") }
}

pub fn size(bytes: f64) -> String {
    format!("{:.1} MiB", bytes / f64::from(1 << 20))
}

pub fn progress(text: &str) {
    note(&format!("== {text}"));
}

#[derive(Clone, Copy)]
pub enum Goal {
    /// The peer's figure is at least this many times ours.
    Better(f64),
    /// Ours is at most this many times the peer's.
    Within(f64),
}

/// What a figure is held against: a name, a figure if that part was run, and the goal.
pub struct Peer<'a>(pub &'a str, pub Option<f64>, pub Goal);

#[derive(Default)]
pub struct Table(Vec<[String; 5]>);

impl Table {
    pub fn note(&mut self, work: &str, figure: String) {
        self.add([work.into(), figure, String::new(), String::new(), String::new()]);
    }

    pub fn times(&mut self, work: &str, ours: &Samples, peer: Peer) {
        self.compare(work, (ours.median(), ours.text()), peer, time);
    }

    pub fn bytes(&mut self, work: &str, ours: f64, peer: Peer) {
        self.compare(work, (ours, size(ours)), peer, size);
    }

    fn compare(
        &mut self,
        work: &str,
        (ours, text): (f64, String),
        Peer(name, theirs, goal): Peer,
        show: fn(f64) -> String,
    ) {
        let Some(theirs) = theirs else { return self.note(work, text) };
        let (ratio, target, is_met) = match goal {
            Goal::Better(times) => {
                (format!("{:.1}x better", theirs / ours), format!("{times}x"), theirs / ours >= times)
            }
            Goal::Within(times) => {
                (format!("{:.2}x of it", ours / theirs), format!("within {times}x"), ours / theirs <= times)
            }
        };
        let verdict = format!("{target}: {}", if is_met { "met" } else { "MISSED" });
        self.add([work.into(), text, format!("{name} {}", show(theirs)), ratio, verdict]);
    }

    fn add(&mut self, row: [String; 5]) {
        note(&row.join("  "));
        self.0.push(row);
    }

    pub fn print(self) {
        print(&table(["WORK", "GRANARY", "PEER", "RATIO", "TARGET"], self.0)).unwrap();
    }
}
