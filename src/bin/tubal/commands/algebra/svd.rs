//! `tubal svd`.

use std::path::PathBuf;

use tubal::algebra::TSvd;
use tubal::dynamic::linalg::{self, TransformKind};

use super::add_transform_matrices;
use crate::failure::{Result, WithPathContext};
use crate::input::layout::read_operand;
use crate::options::Options;
use crate::output::factors::FactorOutput;
use crate::summary::Summary;

/// Factorize a tensor of order 2 or more as u * s * transpose(v), by the thin t-SVD
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tubal svd a.npy --rank 5 -o usv.npz")]
pub struct Svd {
    /// [rows, columns, tubes...], real or complex
    #[arg(value_name = "A")]
    input: PathBuf,
    /// Keep at most this many singular tubes: the nearest tensor of that tubal rank
    #[arg(long, value_name = "R")]
    rank: Option<usize>,
    /// The transform along the tubes that defines the product
    #[arg(long, default_value = "dft")]
    transform: TransformKind,
    /// The arrays u, s and v, in a .npz or .mat file. Under pca it also gets transform0,
    /// transform1..., the matrix of each tube axis. For a matrix, OUT.csv gives OUT-u.csv and so on
    #[arg(long, short, value_name = "OUT")]
    output: PathBuf,
}

impl Svd {
    pub fn run(self, options: &Options) -> Result<Summary> {
        let inputs = [&self.input];
        let output = FactorOutput::new(&self.output, ["u", "s", "v"], &inputs)?;
        let (array, form) = read_operand(&self.input)?;
        array.ensure_finite("the values").with_paths(&inputs)?;
        let mut options = options.to_algebra_options();

        let mut summary = Summary::default();
        summary.add("shape", array.shape());
        summary.add("type", options.select_scalar(&[array.element()]).to_string());
        let factors = summary.measure_time(|| {
            let array = array.into_shared();
            options.transform = self.transform.resolve(&array, options.precision)?;
            linalg::t_svd(array, self.rank, &options)
        });
        let TSvd { u, s, v } = factors.with_paths(&inputs)?;
        summary.add("rank", s.shape()[0]);
        let add_members = |members| add_transform_matrices(members, options.transform);
        output.write([u, s, v], add_members, &form, &mut summary)?;
        Ok(summary)
    }
}
