//! The `tubal` CLI. Commands parse arguments and print metrics; the library does the computation.

mod coding;
mod commands;
mod failure;
mod input;
mod low_rank;
mod options;
mod output;
mod process;
mod progress;
mod summary;

use std::process::ExitCode;

use clap::Parser;

use commands::Command;
use failure::Result;
use options::Options;
use process::{memory_limit, signals};

/// Tensor algebra and sparse coding, on arrays and images.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  tubal demo")]
#[group(id = "Tool")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    match run_cli(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            failure::print_error(&failure);
            failure.exit_code()
        }
    }
}

fn run_cli(Cli { command, options }: Cli) -> Result<()> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    raise_malloc_thresholds();
    signals::install_handlers()?;
    memory_limit::limit_to_available_memory();
    options.start_thread_pool()?;
    command.run(&options)?.print(&options)
}

/// glibc returns freed memory to the system once it exceeds twice the largest mapped block freed so
/// far, so each iteration would fault its temporaries in again. Freeing one untouched 31 MB block
/// raises that threshold to 62 MB, unless the user has set glibc's tunables.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn raise_malloc_thresholds() {
    const BLOCK_BYTES: usize = 31 << 20;
    // SAFETY: the block is freed once, and never read.
    unsafe { libc::free(std::hint::black_box(libc::malloc(BLOCK_BYTES))) };
}
