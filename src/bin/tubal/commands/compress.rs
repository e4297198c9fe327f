//! `tubal compress`.

use std::path::PathBuf;

use tubal::dynamic::{CompressedData, LowRankOptions};
use tubal::io::{self, Format};
use tubal::restore::Compression;

use crate::failure::{Result, WithPathContext};
use crate::input::layout::InputLayout;
use crate::low_rank::read_low_rank_input;
use crate::options::Options;
use crate::output::destination::create_output_with_format;
use crate::summary::Summary;

/// Compress an array to a target error or file size
///
/// It chooses a HOSVD or a t-SVD, and entropy-codes the quantized factors. Any of --rows, --columns
/// and --transform selects that t-SVD instead. NaN and no-data values are kept. For photographs and
/// video, use their own codecs.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tubal compress cube.npy --error 0.02 -o small.npz
  tubal compress cube.npy --ratio 20 -o small.npz
  tubal compress cube.npy --bytes 50000 --transform dct -o small.npz")]
pub struct Compress {
    /// An array, an image, a video, or a directory of frames
    #[arg(value_name = "IN")]
    input: PathBuf,
    #[command(flatten)]
    target: Compression,
    /// The factors, in a .npz file
    #[arg(long, short, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    low_rank: LowRankOptions,
    #[command(flatten)]
    layout: InputLayout,
}

impl Compress {
    pub fn run(mut self, options: &Options) -> Result<Summary> {
        let inputs = [&self.input];
        let output = create_output_with_format(
            &self.output,
            &[Format::Npz],
            "the factors need a .npz file",
        )?;
        let output = output.sparing(&inputs)?;
        let data = read_low_rank_input(&self.input, &self.layout, &self.low_rank)?;
        self.low_rank.precision = options.precision;

        let mut summary = Summary::default();
        let CompressedData { stored, decomposition, file_bytes, ratio, warnings, .. } = summary
            .measure_time(|| io::compress(data, &self.target, &self.low_rank))
            .with_paths(&inputs)?;
        summary.add("shape", stored.shape());
        summary.add("decomposition", decomposition.to_string());
        summary.add("triplets", stored.triplets());
        summary.add("bytes", file_bytes);
        summary.add("ratio", ratio);
        summary.add("relative_error", stored.error());
        summary.print_warnings(&warnings);
        stored.write(&output)?;
        summary.add_file("output", &output);
        Ok(summary)
    }
}
