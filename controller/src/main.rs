//! The `granary` command.

/// Under steady edits, glibc's allocator goes on growing while the memory in use does not.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    granary_runtime::process::exit(granary::run())
}
