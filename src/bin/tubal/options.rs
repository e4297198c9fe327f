//! The global options, which every command accepts.

use clap::Args;
use tubal::dynamic::linalg::AlgebraOptions;
use tubal::dynamic::{self, Precision};
use tubal::io::ElementType;

use crate::failure::{Failure, Result};

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// Print the metrics as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Print no progress, and no metrics unless --json is given
    #[arg(long, short, global = true)]
    pub quiet: bool,
    /// The number of threads [default: one per core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The random seed
    #[arg(long, global = true, default_value_t = 0)]
    pub seed: u64,
    /// The floating-point precision [default: f64 for doubles and for integers over 16 bits, else
    /// f32]
    #[arg(long, global = true)]
    pub precision: Option<Precision>,
}

impl Options {
    /// Returns the options of the t-product algebra under the DFT, with `--precision`.
    pub fn to_algebra_options(&self) -> AlgebraOptions {
        let mut options = AlgebraOptions::default();
        options.precision = self.precision;
        options
    }

    pub fn start_thread_pool(&self) -> Result<()> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads.map_or(0, usize::from));
        pool.build_global().map_err(|error| Failure::Run(format!("cannot start threads: {error}")))
    }

    /// Returns the scalar type to compute in, from `--precision` and the promotion of
    /// `input_types`.
    pub fn select_scalar(&self, input_types: &[ElementType]) -> ElementType {
        dynamic::select_scalar(self.precision, input_types)
    }
}
