//! The command line.

/// Runs the `siltline` command line on this process's arguments.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
