//! Runs the CLI as a child process in a temporary directory.

use std::fs;
use std::path::PathBuf;

use assert_cmd::cargo::cargo_bin_cmd;
use serde_json::Value;
use tempfile::TempDir;
use tubal::io::{self, Array, Output};

/// A temporary working directory for the CLI, initially empty.
pub struct CliFixture(TempDir);

/// The result of a CLI process that exited normally.
pub struct CliOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CliFixture {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes `array` to the file `name`, in the format of its extension.
    pub fn write_array(&self, name: &str, array: impl Into<Array>) {
        Output::new(self.path(name)).unwrap().write(array.into().into()).unwrap();
    }

    /// Reads the array in the file `name`.
    pub fn read_array(&self, name: &str) -> Array {
        io::read(self.path(name)).unwrap().array
    }

    /// Runs the CLI with the space-separated arguments in `line`, without checking the exit code.
    pub fn run_unchecked(&self, line: &str) -> CliOutput {
        let output =
            cargo_bin_cmd!("tubal").current_dir(&self.0).args(line.split(' ')).output().unwrap();
        let decode_utf8 = |bytes| String::from_utf8(bytes).unwrap();
        CliOutput {
            exit_code: output.status.code().unwrap(),
            stdout: decode_utf8(output.stdout),
            stderr: decode_utf8(output.stderr),
        }
    }

    /// Runs `line` with `--json`, asserts that it succeeds, and returns its metrics.
    #[track_caller]
    pub fn run(&self, line: &str) -> Value {
        let CliOutput { exit_code, stdout, stderr } = self.run_unchecked(&format!("{line} --json"));
        assert_eq!(exit_code, 0, "{line}: {stderr}");
        serde_json::from_str(&stdout).unwrap()
    }

    /// Asserts that `line` exits with `expected_code`, prints all `substrings` to standard error,
    /// creates no file, and preserves an existing output. Appends `-o kept.npz` if `line` has no
    /// `-o`.
    #[track_caller]
    pub fn assert_fails(&self, line: &str, expected_code: i32, substrings: &[&str]) {
        fs::write(self.path("kept.npz"), "earlier").unwrap();
        let count_entries = || self.0.path().read_dir().unwrap().count();
        let initial_count = count_entries();
        let output_option = if line.contains(" -o ") { "" } else { " -o kept.npz" };
        let CliOutput { exit_code, stdout, stderr } =
            self.run_unchecked(&format!("{line}{output_option}"));
        assert_eq!((exit_code, &*stdout), (expected_code, ""), "{line}: {stderr}");
        assert!(substrings.iter().all(|substring| stderr.contains(substring)), "{line}: {stderr}");
        assert_eq!(fs::read(self.path("kept.npz")).unwrap(), b"earlier");
        assert_eq!(count_entries(), initial_count);
    }
}
