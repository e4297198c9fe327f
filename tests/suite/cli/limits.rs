//! The CLI under `ulimit` limits on memory and file size.

use std::fs;

use assert_cmd::Command;
use tubal::prelude::*;

use crate::cli::fixture::CliFixture;

/// Runs `script`, in which `$0` is the CLI. Returns the exit code, which is `None` after
/// termination by a signal, and standard error.
fn run_shell_script(fixture: &CliFixture, script: &str) -> (Option<i32>, String) {
    let mut shell = Command::new("sh");
    shell.current_dir(fixture.path(".")).args(["-c", script, env!("CARGO_BIN_EXE_tubal")]);
    let output = shell.output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn failed_write_preserves_the_existing_output() {
    let fixture = CliFixture::new();
    fixture.write_array("in.npy", Tensor::<f32, 2>::random([200, 200], 0));
    for name in ["a.npy", "a.npz", "a.mat", "a.tif", "a.png", "a.jpg", "a.y4m"] {
        fs::write(fixture.path(name), "earlier").unwrap();
        let range = if name.contains(".np") || name == "a.mat" { "" } else { "--range=-1:1" };
        let script = format!("ulimit -c 0; ulimit -f 8; exec $0 convert in.npy {range} -o {name}");
        let count_entries = || fixture.path(".").read_dir().unwrap().count();
        let initial_count = count_entries();
        // Beyond the file size limit, writes fail as on a full disk, whether or not SIGXFSZ is
        // ignored.
        for prefix in ["trap '' XFSZ;", ""] {
            let (exit_code, stderr) = run_shell_script(&fixture, &format!("{prefix} {script}"));
            assert!(exit_code == Some(1) && stderr.contains(name), "{name}: {stderr}");
            assert_eq!(count_entries(), initial_count);
        }
        assert_eq!(fs::read(fixture.path(name)).unwrap(), b"earlier");
    }
}

#[test]
fn insufficient_memory_error_reports_the_requirement() {
    let fixture = CliFixture::new();
    fixture.write_array("in.npy", Tensor::<f32, 2>::zeros([7000, 7000]));
    fixture.write_array("filters.npy", Tensor::<f32, 4>::random([1, 50, 2, 2], 0));
    for line in [
        "rpca in.npy -o a.npy",
        "svd in.npy -o a.npz",
        "compress in.npy --error 0.1 -o a.npz",
        "denoise in.npy --axes yx --sigma 1 -o a.npy",
        "encode filters.npy in.npy --axes yx --lambda 1 -o a.npy",
    ] {
        let (exit_code, stderr) =
            run_shell_script(&fixture, &format!("ulimit -v 550000; $0 {line} --threads 1"));
        assert!(exit_code == Some(1) && stderr.contains("work on an array"), "{line}: {stderr}");
    }
}

#[test]
fn exceeding_the_memory_limit_reports_the_size() {
    let fixture = CliFixture::new();
    fixture.write_array("tall.npy", Tensor::<f64, 2>::zeros([10_000, 1]));
    fixture.write_array("wide.npy", Tensor::<f64, 2>::zeros([1, 10_000]));
    for line in [
        "$0 product tall.npy wide.npy",
        "(echo YUV4MPEG2 W9 H9; exec cat /dev/zero 2>&-) | $0 convert -",
    ] {
        let (exit_code, stderr) =
            run_shell_script(&fixture, &format!("ulimit -v 300000; {line} --threads 1 -o a.npy"));
        assert!(exit_code == Some(1) && stderr.contains(" GB"), "{line}: {stderr}");
        assert!(!fixture.path("a.npy").exists());
    }
}
