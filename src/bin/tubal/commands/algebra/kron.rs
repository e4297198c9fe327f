//! `tubal kron`.

use std::path::PathBuf;

use tubal::dynamic::linalg::nearest_kronecker_sum;
use tubal::io::{self, Format, Members};

use crate::failure::{Result, WithPathContext};
use crate::options::Options;
use crate::output::destination::create_output_with_format;
use crate::summary::Summary;

/// Find the sum of Kronecker products nearest to a matrix
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tubal kron d.npy --factors 3x4,5x2 --terms 2 -o k.npz")]
pub struct Kron {
    /// [rows, columns], real or complex
    #[arg(value_name = "D")]
    matrix: PathBuf,
    /// The rows and columns of each factor, in the order of numpy.kron, as in 3x4,5x2
    #[arg(long, value_name = "SHAPES", required = true, value_delimiter = ',', value_parser = parse_shape)]
    factors: Vec<(usize, usize)>,
    /// The number of products in the sum
    #[arg(long, value_name = "R", default_value_t = 1)]
    terms: usize,
    /// The arrays factor0, factor1..., each [terms, rows, columns]
    #[arg(long, short, value_name = "OUT.npz")]
    output: PathBuf,
}

impl Kron {
    pub fn run(self, options: &Options) -> Result<Summary> {
        let inputs = [&self.matrix];
        let output =
            create_output_with_format(&self.output, &[Format::Npz], "factors need a .npz file")?;
        let output = output.sparing(&inputs)?;
        let matrix = io::read(&self.matrix)?.into_array().with_paths(&inputs)?;
        let mut summary = Summary::default();
        let sum = summary.measure_time(|| {
            nearest_kronecker_sum(matrix, &self.factors, self.terms, options.precision)
        });
        let sum = sum.with_paths(&inputs)?;
        summary.add("terms", self.terms);
        summary.add("relative_error", sum.relative_error);
        let mut members = Members::default();
        for (mode, factor) in sum.factors.into_iter().enumerate() {
            members = members.array(&format!("factor{mode}"), factor);
        }
        output.write_members(&members)?;
        summary.add_file("output", &output);
        Ok(summary)
    }
}

fn parse_shape(text: &str) -> Result<(usize, usize), &'static str> {
    let shape = text.split_once('x');
    let shape = shape.and_then(|(rows, columns)| Some((rows.parse().ok()?, columns.parse().ok()?)));
    shape.ok_or("expected rows and columns, as in 3x4")
}
