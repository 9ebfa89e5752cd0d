//! The `granary` command.

fn main() -> std::process::ExitCode {
    granary_runtime::process::exit(granary::run())
}
