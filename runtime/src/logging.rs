//! Logs, on standard error.

use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

/// How much to log.
#[derive(Debug, clap::Args)]
pub struct LogOptions {
    /// The least severe level to log: error, warn, info, debug or trace
    #[arg(long, env = "GRANARY_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
}

impl LogOptions {
    /// Starts logging. Call it once.
    pub fn init(&self) {
        // Libraries stay at warnings: below that they print request bodies, which may hold secrets.
        let filter =
            Targets::new().with_default(LevelFilter::WARN.min(self.log_level)).with_target("granary", self.log_level);
        let layer = fmt::layer().with_writer(io::stderr).with_target(false).with_ansi(io::stderr().is_terminal());
        tracing_subscriber::registry().with(layer.with_filter(filter)).init();
    }
}
