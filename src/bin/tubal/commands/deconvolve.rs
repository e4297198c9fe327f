//! `tubal deconvolve`.

use std::path::PathBuf;

use tubal::dynamic::{self, SignalOptions};
use tubal::io;
use tubal::restore::PlugAndPlayOptions;

use crate::failure::{Result, WithPathContext};
use crate::input::layout::InputLayout;
use crate::options::Options;
use crate::output::destination::Destination;
use crate::progress::ProgressObserver;
use crate::summary::Summary;

/// Remove a known blur from an image or a volume
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tubal deconvolve blurred.png --psf psf.npy -o sharp.png
  tubal deconvolve stack.tif --psf bead.tif --missing saturated.tif -o sharp.tif")]
pub struct Deconvolve {
    /// An array, an image, a stack, or a directory of images of the same size
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The point spread function, with one axis for each extent of the input. Its origin is its
    /// centre, and it is divided by its sum
    #[arg(long, value_name = "PSF")]
    psf: PathBuf,
    /// A mask that is non-zero at values to ignore and fill. NaN and no-data values always are
    #[arg(long, value_name = "MASK")]
    missing: Option<PathBuf>,
    #[command(flatten)]
    solver: PlugAndPlayOptions,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    layout: InputLayout,
}

impl Deconvolve {
    pub fn run(self, options: &Options) -> Result<Summary> {
        let inputs = Vec::from_iter([&self.input, &self.psf].into_iter().chain(&self.missing));
        let output = self.destination.create_output(&inputs)?;
        let psf = io::read(&self.psf)?;
        let mask = self.missing.as_ref().map(io::read_mask).transpose()?;
        let mut data = self.layout.read(&self.input)?.with_default_axes();
        data.array = data.array.clear_nodata();
        output.accepts(&data)?;

        let mut signal_options = SignalOptions::default();
        signal_options.precision = options.precision;
        let mut summary = Summary::default();
        let progress = ProgressObserver::new("deconvolving", options);
        let result = summary
            .measure_time(|| {
                dynamic::deconvolve(data, psf, mask, &self.solver, &signal_options, Some(&progress))
            })
            .with_paths(&inputs)?;
        let sigma = result.noise.batched_adjoint().into_vec();
        output.write(output.adapt_to_noise(result.signals, &sigma))?;
        summary.add("sigma", sigma);
        summary.add_file("output", &output);
        Ok(summary)
    }
}
