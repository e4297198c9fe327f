//! The CLI as a process: signals, closed streams, and outputs that already exist.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tubal::io::{Array, ElementType, Output};
use tubal::prelude::*;

use crate::cli::fixture::CliFixture;
use crate::support::assert_error;

/// Bounds a wait for an event that must happen. It is not a speed requirement.
const TIMEOUT: Duration = Duration::from_secs(120);

const ENDLESS_LEARN: &str = "$0 learn in.npy --axes yx --filters 4 --size 3x3 \
                             --iterations 1000000000 --tolerance 0 -o model.npz";

/// A child process that is killed on drop, so that a failed test leaves none behind.
struct Process(Child);

impl Process {
    /// `$0` in `script` is the CLI.
    fn spawn(fixture: &CliFixture, script: &str) -> Self {
        let mut command = Command::new("sh");
        command.current_dir(fixture.path("")).args(["-c", script, env!("CARGO_BIN_EXE_tubal")]);
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    fn send_signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    fn has_exited(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until(|| self.has_exited());
        self.0.wait().unwrap()
    }

    /// Waits until the process has used `tick_count` more clock ticks of user time, or has exited.
    fn wait_for_cpu_time(&mut self, tick_count: u64) {
        let path = format!("/proc/{}/stat", self.0.id());
        let read_ticks = || -> u64 {
            fs::read_to_string(&path).unwrap().split(' ').nth(13).unwrap().parse().unwrap()
        };
        let target = read_ticks() + tick_count;
        wait_until(|| self.has_exited() || read_ticks() >= target);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn wait_until(mut predicate: impl FnMut() -> bool) {
    let start = Instant::now();
    while !predicate() {
        assert!(start.elapsed() < TIMEOUT, "the condition is still false after {TIMEOUT:?}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn list_temporary_files(fixture: &CliFixture, directory: &str) -> Vec<fs::DirEntry> {
    let entries = fixture.path(directory).read_dir().unwrap().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(".tubal-")).collect()
}

/// A fixture whose `in.npy` holds random bytes.
fn create_fixture<const N: usize>(shape: [usize; N]) -> CliFixture {
    let values = Tensor::<f32, N>::random(shape, 0).map(|value| 128.0 + 40.0 * value);
    let fixture = CliFixture::new();
    fixture.write_array("in.npy", Array::from(values).cast(ElementType::U8).unwrap());
    fixture
}

#[test]
fn learn_ignores_sighup_under_nohup_and_saves_a_checkpoint_on_sigterm() {
    let fixture = create_fixture([32, 32]);
    let mut process = Process::spawn(&fixture, &format!("trap '' HUP; exec {ENDLESS_LEARN}"));
    process.wait_for_cpu_time(30);
    process.send_signal("HUP");
    process.wait_for_cpu_time(30);
    assert!(!process.has_exited());

    process.send_signal("TERM");
    assert_eq!(process.wait_for_exit().code(), Some(1));
    assert!(!fixture.path("model.npz").exists());
    fixture.run("learn in.npy --axes yx --start model.checkpoint.npz --iterations 2 -o model.npz");
    assert_eq!(
        fixture.read_array("model.npz:lambda"),
        fixture.read_array("model.checkpoint.npz:lambda")
    );
}

#[test]
fn first_sigterm_terminates_learn_while_it_waits_for_input() {
    let fixture = CliFixture::new();
    assert!(Command::new("mkfifo").arg(fixture.path("in.npy")).status().unwrap().success());
    let mut process = Process::spawn(&fixture, &format!("exec {ENDLESS_LEARN}"));
    // Opening a FIFO blocks until the reader has opened it.
    let _writer = fs::File::options().write(true).open(fixture.path("in.npy")).unwrap();
    process.send_signal("TERM");
    assert_eq!(process.wait_for_exit().signal(), Some(libc::SIGTERM));
}

#[test]
fn sigterm_during_a_write_removes_the_temporary_path() {
    let fixture = create_fixture([16, 500, 500]);
    for (output, directory) in [("out.tif", ""), ("new", ""), ("existing", "existing")] {
        // The write can finish before the signal arrives, so attempts are repeated.
        wait_until(|| {
            let _ = fs::remove_file(fixture.path(output));
            let _ = fs::remove_dir_all(fixture.path(output));
            fs::create_dir_all(fixture.path(directory)).unwrap();
            let mut process =
                Process::spawn(&fixture, &format!("exec $0 convert in.npy -o {output}"));
            let is_writing = || {
                let entries = list_temporary_files(&fixture, directory);
                entries.iter().flat_map(fs::DirEntry::metadata).any(|metadata| metadata.len() > 0)
            };
            wait_until(|| is_writing() || process.has_exited());
            if !process.has_exited() {
                process.send_signal("TERM");
            }
            let status = process.wait_for_exit();
            assert!(list_temporary_files(&fixture, directory).is_empty(), "{output}");
            status.signal() == Some(libc::SIGTERM)
        });
    }
}

#[test]
fn memory_limit_during_a_write_removes_the_temporary_file() {
    let fixture = CliFixture::new();
    // The PNG encoder allocates several rows after the temporary file has been created.
    fixture.write_array(
        "in.npy",
        Array::from(Tensor::<f32, 2>::zeros([1, 40_000_000])).cast(ElementType::U8).unwrap(),
    );
    let mut exit_codes = Vec::new();
    for megabytes in (120..=600).step_by(40) {
        let script = format!("ulimit -v {megabytes}000; $0 convert in.npy --threads 1 -o out.png");
        exit_codes.push(Process::spawn(&fixture, &script).wait_for_exit().code().unwrap());
        assert!(list_temporary_files(&fixture, "").is_empty(), "limit of {megabytes} MB");
        if exit_codes.contains(&0) {
            break;
        }
    }
    assert_eq!((exit_codes.first(), exit_codes.last()), (Some(&1), Some(&0)));
}

#[test]
fn closed_streams_do_not_lose_the_result() {
    let fixture = create_fixture([20, 20]);
    let run_with_closed_streams = |arguments: &str| {
        let (_, writer) = std::io::pipe().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_tubal"));
        command.current_dir(fixture.path("")).args(arguments.split(' '));
        command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().code()
    };
    // The iteration limit causes a warning. Only lost metrics and real errors change the exit code.
    assert_eq!(run_with_closed_streams("rpca in.npy --iterations 2 -q -o a.npy"), Some(0));
    assert_eq!(run_with_closed_streams("rpca in.npy --iterations 2 -o b.npy"), Some(1));
    assert_eq!(fixture.read_array("a.npy"), fixture.read_array("b.npy"));
    assert_eq!(run_with_closed_streams("rpca absent.npy -o c.npy"), Some(1));
}

#[test]
fn existing_output_directory_keeps_its_inode_and_mode() {
    let fixture = create_fixture([5, 8, 9]);
    let directory = fixture.path("private");
    fs::create_dir_all(directory.join("lost+found")).unwrap();
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o700)).unwrap();
    let before = directory.metadata().unwrap();
    let mut process = Process::spawn(&fixture, "cd private && $0 convert ../in.npy -o .");
    assert!(process.wait_for_exit().success());
    let after = directory.metadata().unwrap();
    assert_eq!((after.ino(), after.mode()), (before.ino(), before.mode()));
    assert_eq!(directory.read_dir().unwrap().count(), 6);
    assert_eq!(
        fixture.read_array("private").reshape(&[5, 8, 9]).unwrap(),
        fixture.read_array("in.npy")
    );
}

#[test]
fn replaced_file_keeps_its_owner_and_mode() {
    let fixture = create_fixture([4, 4]);
    let path = fixture.path("out.npy");
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    if path.metadata().unwrap().uid() == 0 {
        chown(&path, Some(1234), Some(4321)).unwrap();
    }
    let read_ownership =
        || path.metadata().map(|file| (file.uid(), file.gid(), file.mode())).unwrap();
    let expected = read_ownership();
    fixture.run("convert in.npy -o out.npy");
    assert_eq!(read_ownership(), expected);
    assert_eq!(fixture.read_array("out.npy"), fixture.read_array("in.npy"));
}

#[test]
fn writes_follow_dangling_links() {
    let fixture = create_fixture([5, 8, 9]);
    fs::create_dir(fixture.path("store")).unwrap();
    for (link, destination) in [
        ("out.npy", "store/link"),
        ("store/link", "a.npy"),
        ("frames", "store/b"),
        ("c.npy", "c.npy"),
    ] {
        symlink(destination, fixture.path(link)).unwrap();
    }
    fixture.run("convert in.npy -o out.npy");
    fixture.run("convert in.npy -o frames/");
    assert!(fixture.path("out.npy").is_symlink() && fixture.path("frames").is_symlink());
    assert_eq!(fixture.read_array("store/a.npy"), fixture.read_array("in.npy"));
    assert!(fixture.path("store/b/0005.png").is_file());
    fixture.assert_fails("convert in.npy -o c.npy", 1, &["c.npy", "symbolic links"]);
}

#[test]
#[ignore = "needs permission to create a mount namespace with `unshare -rm`"]
fn outputs_may_be_mount_points() {
    let fixture = create_fixture([5, 8, 9]);
    fs::write(fixture.path("host.npy"), "old").unwrap();
    let script = "unshare -rm sh -ec '
        touch out.npy; mkdir host out
        mount --bind host.npy out.npy; mount --bind host out
        $0 convert in.npy -o out.npy; $0 convert in.npy -o out' $0";
    assert!(Process::spawn(&fixture, script).wait_for_exit().success());
    assert_eq!(fixture.read_array("host.npy"), fixture.read_array("in.npy"));
    assert_eq!(fixture.path("host").read_dir().unwrap().count(), 5);
    assert!(list_temporary_files(&fixture, "").is_empty());
}

#[test]
fn overwrite_check_names_the_conflicting_output() {
    let fixture = create_fixture([5, 8, 9]);
    fixture.run("convert in.npy -o frames");
    symlink("frames/0004.png", fixture.path("b.npz")).unwrap();
    let outputs = ["a.npz", "b.npz"].map(|name| Output::new(fixture.path(name)).unwrap());
    let inputs = [fixture.path("in.npy"), fixture.path("frames")];
    Output::ensure_inputs_spared(&outputs[..1], &inputs).unwrap();
    assert_error!(Output::ensure_inputs_spared(&outputs, &inputs), tubal::Error::File { path, source: tubal::FileError::OverwritesInput { input } } if path.ends_with("b.npz") && input.ends_with("frames"));
}
