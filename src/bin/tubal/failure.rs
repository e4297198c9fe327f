//! The CLI's error type, which determines the exit code, and diagnostics on standard error.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use tubal::Error;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The command line is invalid or incomplete (exit code 2).
    #[error("{0}")]
    Usage(String),
    /// The command line is valid, but the operation failed (exit code 1).
    #[error("{0}")]
    Run(String),
}

impl Failure {
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(if matches!(self, Self::Usage(_)) { 2 } else { 1 })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Run(error.to_string())
    }
}

/// Prints `warning: {message}` to standard error.
pub fn print_warning(message: impl Display) {
    print_diagnostic("warning", &message);
}

/// Prints `error: {message}` to standard error.
pub fn print_error(message: impl Display) {
    print_diagnostic("error", &message);
}

/// Ignores write errors, on which `eprintln!` would panic and lose the result of the run.
fn print_diagnostic(severity: &str, message: &dyn Display) {
    let _ = writeln!(std::io::stderr(), "{severity}: {message}");
}

/// Prefixes a library error's message with the paths of the files that it concerns.
pub trait WithPathContext<T> {
    fn with_paths(self, paths: &[impl AsRef<Path>]) -> Result<T>;
}

impl<T> WithPathContext<T> for tubal::Result<T> {
    fn with_paths(self, paths: &[impl AsRef<Path>]) -> Result<T> {
        self.map_err(|error| {
            let message = format!("{}: {error}", format_paths(paths));
            // The library names no flag.
            let hint = match error {
                Error::ShapeMismatch { name: "filters", other_name: "signals", .. } => {
                    ": check --axes"
                }
                _ => "",
            };
            Failure::Run(message + hint)
        })
    }
}

/// Joins `paths` with commas, or abbreviates four or more as `first ... last`.
fn format_paths(paths: &[impl AsRef<Path>]) -> String {
    let names = Vec::from_iter(paths.iter().map(|path| path.as_ref().display().to_string()));
    match &names[..] {
        [first, _, _, .., last] => format!("{first} ... {last}"),
        names => names.join(", "),
    }
}
