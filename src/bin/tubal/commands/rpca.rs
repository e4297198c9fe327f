//! `tubal rpca`.

use std::path::PathBuf;

use tubal::dynamic::{self, LowRankOptions, SparseFormat};
use tubal::io::{self, Data, ElementType, Format, Output};
use tubal::restore::RobustPcaOptions;

use crate::failure::{Failure, Result, WithPathContext};
use crate::input::layout::InputLayout;
use crate::low_rank::read_low_rank_input;
use crate::options::Options;
use crate::output::destination::Destination;
use crate::progress::ProgressObserver;
use crate::summary::Summary;

/// Decompose a tensor into low-rank and sparse parts, such as a video's background and foreground
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tubal rpca frames/ -o background/ --sparse moving/
  tubal rpca sensors.csv --sigma 0.1 -o clean.csv
  tubal rpca x.npy --transform dct -o low.npy")]
pub struct Rpca {
    /// An array, an image, a video, or a directory of frames
    #[arg(value_name = "IN")]
    input: PathBuf,
    #[command(flatten)]
    destination: Destination,
    /// Also write the sparse part: signed in an array, and as a magnitude in images
    #[arg(long, value_name = "OUT")]
    sparse: Option<PathBuf>,
    /// A mask that is non-zero at missing values. NaN and no-data values are always missing
    #[arg(long, value_name = "MASK")]
    missing: Option<PathBuf>,
    #[command(flatten)]
    solver: RobustPcaOptions,
    #[command(flatten)]
    low_rank: LowRankOptions,
    #[command(flatten)]
    layout: InputLayout,
}

impl Rpca {
    pub fn run(mut self, options: &Options) -> Result<Summary> {
        let inputs = Vec::from_iter([&self.input].into_iter().chain(&self.missing));
        let output = self.destination.create_output(&inputs)?;
        let sparse_output =
            self.sparse.as_ref().map(|path| Output::new(path)?.sparing(&inputs)).transpose()?;
        if sparse_output.as_ref().is_some_and(|sparse| sparse.is_same_as(&output)) {
            return Err(Failure::Usage("--sparse and --output name the same file".into()));
        }
        let data = read_low_rank_input(&self.input, &self.layout, &self.low_rank)?;
        output.accepts(&data)?;
        if let Some(output) = &sparse_output {
            output.clone().range(0.0, 1.0)?.accepts(&data)?;
        }
        let mask = self.missing.as_ref().map(io::read_mask).transpose()?;
        self.low_rank.precision = options.precision;
        self.low_rank.element = output.rounds_to(&data);
        // Images of the sparse part map its maximum magnitude to white, unless the input's element
        // type defines a white level.
        let has_white_level =
            matches!(data.form.element, ElementType::Bool | ElementType::U8 | ElementType::U16);
        let is_normalized = |output: &Output| !has_white_level && output.format() != Format::Tiff;
        let sparse_format = match &sparse_output {
            None => SparseFormat::Omitted,
            Some(output) if !output.format().is_picture() => SparseFormat::Signed,
            Some(output) if is_normalized(output) => SparseFormat::Magnitudes,
            Some(output) => output
                .rounds_to(&data)
                .map_or(SparseFormat::Magnitudes, SparseFormat::RoundedMagnitudes),
        };

        let mut summary = Summary::default();
        let progress = ProgressObserver::new("separating", options);
        let parts = summary
            .measure_time(|| {
                dynamic::robust_pca(
                    data,
                    mask,
                    &self.solver,
                    &self.low_rank,
                    sparse_format,
                    Some(&progress),
                )
            })
            .with_paths(&inputs)?;
        summary.add("shape", parts.tensor_shape);
        summary.add("lambda", parts.lambda);
        summary.add("rank", parts.rank);
        summary.add("sparsity", parts.sparsity);
        summary.add_report_metrics(parts.report);
        summary.print_warnings(&parts.warnings);

        let form = parts.low_rank.form.clone();
        output.write(parts.low_rank)?;
        summary.add_file("output", &output);
        if let Some((mut output, array)) = sparse_output.zip(parts.sparse) {
            if is_normalized(&output) {
                let white_level = parts.max_magnitude.filter(|&magnitude| magnitude > 0.0);
                output = output.range(0.0, white_level.unwrap_or(1.0))?;
            }
            output.write(Data { array, form })?;
            summary.add_file("sparse", &output);
        }
        Ok(summary)
    }
}
