//! How both programs end.

use std::{io, process::ExitCode};

use tokio::signal::unix::{SignalKind, signal};

use crate::output::{note, printable_lines};

/// Catches SIGTERM and SIGINT from now on, and returns a future that ends at the first of them.
pub fn shutdown() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Prints an error with its causes and gives the exit code. A closed pipe, as after `| head`, is no error.
pub fn exit(result: anyhow::Result<ExitCode>) -> ExitCode {
    match result {
        Ok(code) => code,
        Err(error) if error.is::<ClosedOutput>() => ExitCode::SUCCESS,
        Err(error) => {
            let reason = format!("{error:#}");
            // Where there is a log, its last line must have the form of the others.
            if tracing::enabled!(tracing::Level::ERROR) {
                tracing::error!("{}", printable_lines(&reason));
            } else {
                note(&format!("error: {reason}"));
            }
            ExitCode::FAILURE
        }
    }
}

/// Nobody reads standard output any more.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct ClosedOutput;
