//! SIGINT, SIGTERM and SIGHUP: remove temporary files and terminate, or let `learn` save first.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crate::failure::{Failure, Result};

/// Signals within this interval count as one request. `timeout` and a closing terminal each send
/// two.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(100);

static HAS_CHECKPOINT: AtomicBool = AtomicBool::new(false);
static HAS_SOLVER_STARTED: AtomicBool = AtomicBool::new(false);
static STOP_REQUEST_TIME: OnceLock<Instant> = OnceLock::new();

/// Makes the first signal after [`mark_solver_started`] request a stop instead of terminating.
pub fn enable_graceful_stop() {
    HAS_CHECKPOINT.store(true, SeqCst);
}

/// Records that the inputs have been read, and that a solver now polls [`is_stop_requested`].
pub fn mark_solver_started() {
    HAS_SOLVER_STARTED.store(true, SeqCst);
}

pub fn is_stop_requested() -> bool {
    STOP_REQUEST_TIME.get().is_some()
}

/// Requests a graceful stop. Calls `terminate` instead if no checkpointed solver is running, or if
/// a stop was requested at least `DUPLICATE_WINDOW` ago.
fn handle_signal(terminate: impl FnOnce()) {
    let is_deferred = HAS_CHECKPOINT.load(SeqCst)
        && HAS_SOLVER_STARTED.load(SeqCst)
        && STOP_REQUEST_TIME.get_or_init(Instant::now).elapsed() < DUPLICATE_WINDOW;
    if !is_deferred {
        let _guard = tubal::io::remove_temporary_files();
        terminate();
    }
}

pub fn install_handlers() -> Result<()> {
    spawn_listener()
        .map_err(|error| Failure::Run(format!("cannot install signal handlers: {error}")))
}

#[cfg(unix)]
fn spawn_listener() -> std::io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
    use signal_hook::iterator::Signals;
    use signal_hook::low_level::emulate_default_handler;

    let handled_signals = [SIGINT, SIGTERM, SIGHUP, SIGXFSZ];
    let mut signals =
        Signals::new(handled_signals.into_iter().filter(|&signal| !is_ignored(signal)))?;
    let listen = move || {
        // With SIGXFSZ caught, a write beyond `ulimit -f` fails as it does on a full disk.
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            handle_signal(|| _ = emulate_default_handler(signal));
        }
    };
    std::thread::Builder::new().spawn(listen).map(drop)
}

/// Returns true if the parent process set `signal` to be ignored, as `nohup` does with SIGHUP.
#[cfg(unix)]
#[allow(unsafe_code)]
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with a null new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(windows)]
fn spawn_listener() -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(|| handle_signal(|| std::process::exit(1)))
}
