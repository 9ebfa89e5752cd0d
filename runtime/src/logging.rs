//! Logs, on standard error.

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use tracing::{Level, Metadata, level_filters::LevelFilter};
use tracing_subscriber::{
    filter::Targets,
    fmt::{self, MakeWriter},
    prelude::*,
};

/// How much to log, and in what form.
#[derive(Debug, clap::Args)]
pub struct LogOptions {
    /// The least severe level to log: error, warn, info, debug or trace
    #[arg(long, env = "GRANARY_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
    /// How to write the log
    #[arg(long, env = "GRANARY_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum LogFormat {
    /// For people
    Text,
    /// One object on each line
    Json,
}

impl LogOptions {
    /// Starts logging. Call it once.
    pub fn init(&self) {
        // A failure to log would be reported with `eprintln!`, which panics on a closed pipe.
        let plain = fmt::layer().with_target(false).with_ansi(false).log_internal_errors(false);
        let layer = match (self.log_format, stderr_is_journal()) {
            (LogFormat::Text, false) => plain.with_writer(io::stderr).with_ansi(io::stderr().is_terminal()).boxed(),
            (LogFormat::Text, true) => plain.with_writer(Journal).without_time().with_level(false).boxed(),
            (LogFormat::Json, false) => plain.json().flatten_event(true).with_writer(io::stderr).boxed(),
            (LogFormat::Json, true) => plain.json().flatten_event(true).with_writer(Journal).without_time().boxed(),
        };
        tracing_subscriber::registry().with(layer.with_filter(filter(self.log_level))).init();
    }
}

/// Libraries stay at warnings: below that they print request bodies, which may hold secrets. kube's client quotes an
/// answer that it cannot parse even in a warning, and its faults are reported by whoever called it.
fn filter(level: LevelFilter) -> Targets {
    let libraries =
        Targets::new().with_default(LevelFilter::WARN.min(level)).with_target("kube_client", LevelFilter::OFF);
    libraries.with_target("granary", level)
}

/// The variable alone proves nothing: a service's children inherit it, wherever their output goes.
fn stderr_is_journal() -> bool {
    let (Ok(journal), Ok(stderr)) = (env::var("JOURNAL_STREAM"), rustix::fs::fstat(io::stderr())) else { return false };
    journal == format!("{}:{}", stderr.st_dev, stderr.st_ino)
}

/// Standard error as journald reads it: each line is an entry, and starts with its syslog priority.
struct Journal;

impl MakeWriter<'_> for Journal {
    type Writer = Priority;

    fn make_writer(&self) -> Priority {
        Priority::of(Level::INFO)
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Priority {
        Priority::of(*event.level())
    }
}

struct Priority(&'static [u8]);

impl Priority {
    fn of(level: Level) -> Self {
        Self(match level {
            Level::ERROR => b"<3>",
            Level::WARN => b"<4>",
            Level::INFO => b"<6>",
            _ => b"<7>",
        })
    }
}

impl Write for Priority {
    /// Takes one whole event. All its lines are marked, so that quoted text cannot choose its own priority.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let lines: Vec<&[u8]> = event.split_inclusive(|&byte| byte == b'\n').flat_map(|line| [self.0, line]).collect();
        io::stderr().write_all(&lines.concat())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_level_lets_a_library_quote_what_it_was_sent() {
        let filter = filter(LevelFilter::TRACE);
        assert!(filter.would_enable("granary_agent::stream", &Level::TRACE));
        assert!(!filter.would_enable("h2::codec", &Level::DEBUG));
        assert!(!filter.would_enable("kube_client::client", &Level::WARN));
    }
}
