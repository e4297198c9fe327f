//! `tubal denoise`.

use std::path::PathBuf;

use tubal::dynamic::{self, DenoisedData, SignalOptions};
use tubal::io::{Format, StoredDictionary};
use tubal::restore::{DenoiseOptions, NoiseModel};

use crate::failure::{Failure, Result, WithPathContext};
use crate::input::layout::{InputLayout, require_axes};
use crate::options::Options;
use crate::output::destination::{Destination, create_output_with_format};
use crate::output::mosaic::{create_mosaic_output, write_mosaic};
use crate::progress::ProgressObserver;
use crate::summary::Summary;

/// Denoise an image, a stack, a video or a recording
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tubal denoise photo.jpg -o clean.png
  tubal denoise cube.npy --axes yxc -o clean.npy
  tubal denoise scan.tif --outliers -o clean.tif
  tubal denoise tile1.tif --save-noise-model noise.npz -o clean1.tif
  tubal denoise tile2.tif --noise-model noise.npz -o clean2.tif
  tubal denoise noisy.npy --sigma 20 --method ksvd --protocol paper -o clean.npy")]
pub struct Command {
    /// An array, an image, or a directory of images of the same size
    #[arg(value_name = "IN")]
    input: PathBuf,
    #[command(flatten)]
    denoising: DenoiseOptions,
    /// Use a saved dictionary instead of learning one
    #[arg(long, value_name = "MODEL.npz", conflicts_with_all = ["method", "terms", "patch", "training_patches"])]
    model: Option<PathBuf>,
    /// Save the dictionary. An image of its atoms is written next to it, as MODEL-atoms.png
    #[arg(long, value_name = "MODEL.npz")]
    save: Option<PathBuf>,
    /// Use a saved noise model instead of estimating one
    #[arg(long = "noise-model", value_name = "NOISE.npz", conflicts_with = "sigma")]
    noise_model_path: Option<PathBuf>,
    /// Save the noise model
    #[arg(long, value_name = "NOISE.npz")]
    save_noise_model: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    layout: InputLayout,
}

impl Command {
    pub fn run(mut self, options: &Options) -> Result<Summary> {
        let inputs = Vec::from_iter(
            [&self.input].into_iter().chain(&self.model).chain(&self.noise_model_path),
        );
        let output = self.destination.create_output(&inputs)?;
        let save_outputs = self.save.as_deref().map(|path| {
            let model =
                create_output_with_format(path, &[Format::Npz], "a model needs a .npz file")?;
            let mosaic_output = create_mosaic_output(path, "atoms")?;
            if output.is_same_as(&model) || output.is_same_as(&mosaic_output) {
                return Err(Failure::Usage("--save and --output write the same file".into()));
            }
            Ok((model.sparing(&inputs)?, mosaic_output.sparing(&inputs)?))
        });
        let save_outputs = save_outputs.transpose()?;
        let noise_output = self.save_noise_model.as_deref().map(|path| {
            let noise_output =
                create_output_with_format(path, &[Format::Npz], "a noise model needs a .npz file")?;
            let mut other_outputs = save_outputs.iter().map(|outputs| &outputs.0).chain([&output]);
            if other_outputs.any(|other| other.is_same_as(&noise_output)) {
                return Err(Failure::Usage(
                    "--save-noise-model and --save or --output write the same file".into(),
                ));
            }
            Ok(noise_output.sparing(&inputs)?)
        });
        let noise_output = noise_output.transpose()?;
        self.denoising.noise_model =
            self.noise_model_path.as_ref().map(NoiseModel::read).transpose()?;
        let model = self.model.as_ref().map(StoredDictionary::read).transpose()?;
        let data = self.layout.read(&self.input)?.with_default_axes();
        output.accepts(&data)?;
        require_axes(&data, &self.input)?;

        self.denoising.seed = options.seed;
        let mut signal_options = SignalOptions::default();
        signal_options.precision = options.precision;
        let mut summary = Summary::default();
        let progress = ProgressObserver::new("learning", options);
        let DenoisedData { data, sigma, model, noise_model, outlier_count, .. } = summary
            .measure_time(|| {
                dynamic::denoise(data, model, &self.denoising, &signal_options, Some(&progress))
            })
            .with_paths(&inputs)?;

        let data = output.adapt_to_noise(data, sigma.as_slice());
        summary.add("sigma", sigma.into_vec());
        add_noise_metrics(&mut summary, &noise_model);
        if self.denoising.outliers {
            summary.add("outliers", outlier_count);
        }
        summary.add("patch", model.patch());
        output.write(data)?;
        summary.add_file("output", &output);
        if let Some((model_output, mosaic_output)) = save_outputs {
            let mosaic = summary.measure_time(|| model.mosaic())?;
            model.write(&model_output)?;
            summary.add_file("model", &model_output);
            summary.add_file("picture", &mosaic_output);
            write_mosaic(&mosaic, mosaic_output)?;
        }
        if let Some(noise_output) = noise_output {
            noise_model.write(&noise_output)?;
            summary.add_file("noise_model", &noise_output);
        }
        Ok(summary)
    }
}

/// Adds the ways in which the noise differs from white noise of a constant level.
fn add_noise_metrics(summary: &mut Summary, noise_model: &NoiseModel) {
    let channel_count = noise_model.sigma().shape()[0];
    let mut has_offset = false;
    for (name, table) in [("gain", noise_model.gain()), ("speckle", noise_model.speckle())] {
        if table.norm_max() > 0.0 {
            summary.add(name, table.batched_adjoint().into_vec());
            has_offset = true;
        }
    }
    if has_offset {
        summary.add("offset", noise_model.offset().batched_adjoint().into_vec());
    }
    let level_ranges = noise_model.level_ranges();
    if level_ranges.iter().any(|&range| range != [1.0; 2]) {
        summary.add("level_range", level_ranges.as_flattened());
    }
    let correlations = noise_model.correlations();
    if correlations.iter().any(|&correlation| correlation != 0.0) {
        summary.add("correlation", correlations);
    }
    let component_counts = noise_model.component_counts();
    if component_counts.iter().any(|&count| count < channel_count) {
        summary.add("components", component_counts);
    }
}
