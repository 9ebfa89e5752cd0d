//! Bounds on one render. They count work, not seconds, so a busy machine gives the same answer.

use std::cell::Cell;
use std::thread;

use minijinja::Error;

use super::error::{TemplateError, invalid};

/// minijinja's budget, in instructions or 64-byte pieces of text: 800 for each of 5,000 nodes.
pub const FUEL: u64 = 4_000_000;

/// How many items of lists and dicts may be made or visited, which fuel does not see. Twice the
/// full grains of 5,000 nodes, read twice.
const MAX_VISITS: usize = 5_000_000;

/// Sixteen times what a ConfigMap holds. It bounds both a file and what it renders to.
pub const MAX_BYTES: usize = 16 << 20;

/// Ample for minijinja's deepest recursion. Only the pages in use take memory.
const STACK_BYTES: usize = 256 << 20;

pub const TOO_MUCH_WORK: &str = "past the limit on the work of one render; shorten its loops or split the template";

thread_local! {
    static VISITS: Cell<usize> = const { Cell::new(0) };
}

/// Counts visits against the current render. Once this fails, so does the render.
pub fn visit(items: usize) -> Result<(), Error> {
    VISITS.set(VISITS.get().saturating_add(items));
    if VISITS.get() > MAX_VISITS { Err(invalid(TOO_MUCH_WORK)) } else { Ok(()) }
}

/// Renders on a thread of its own, which has a known stack and a fresh count of visits.
pub fn run(name: &str, render: impl FnOnce() -> Result<String, Error> + Send) -> Result<String, TemplateError> {
    let name = super::roots::relative(name);
    let bounded = || {
        let output = render().map_err(|error| TemplateError::rendering(name, &error));
        if visit(0).is_err() {
            return Err(TemplateError::new(name, TOO_MUCH_WORK));
        }
        if output.as_ref().is_ok_and(|text| text.len() > MAX_BYTES) {
            return Err(TemplateError::new(
                name,
                format!("the output is past the limit of {} MiB; split it", MAX_BYTES >> 20),
            ));
        }
        output
    };
    thread::scope(|threads| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(threads, bounded);
        let thread = thread.map_err(|error| TemplateError::new(name, format!("cannot start to render: {error}")))?;
        thread.join().unwrap_or_else(|_| Err(TemplateError::new(name, "the template engine failed")))
    })
}
