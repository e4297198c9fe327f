//! `tubal demo`.

use std::path::PathBuf;

use tubal::dynamic::{self, EncodeSettings, FilterBank, LearnSettings, Precision, TrainingSet};
use tubal::io::{self, Array, Data, Output};
use tubal::prelude::*;
use tubal::signal::psnr;

use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::output::mosaic::write_mosaic;
use crate::progress::ProgressObserver;
use crate::summary::Summary;

const TRAINING_IMAGES: [&[u8]; 2] = [
    include_bytes!("../../../../assets/coffee.jpg"),
    include_bytes!("../../../../assets/rocket.jpg"),
];
const TEST_IMAGE: &[u8] = include_bytes!("../../../../assets/chelsea.jpg");

/// `[channels, filters, height, width]`.
const FILTER_SHAPE: [usize; 4] = [3, 36, 9, 9];
const MAX_ITERATIONS: usize = 40;
/// The standard deviation of the added noise, on a scale of 0 to 255.
const NOISE_SIGMA: f64 = 25.0;
/// The peak value of the 8-bit images, for PSNR.
const PEAK_VALUE: f64 = 255.0;

const OUTPUT_NAMES: [&str; 7] = [
    "filters.png",
    "model.npz",
    "original.png",
    "rebuilt.png",
    "low-pass.png",
    "noisy.png",
    "denoised.png",
];

/// Learn filters from two photographs, encode and reconstruct a third, then denoise it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tubal demo -o images")]
pub struct Demo {
    /// The directory for the images and the model, created if it does not exist
    #[arg(long, short, value_name = "DIR", default_value = "tubal-demo")]
    output: PathBuf,
}

impl Demo {
    pub fn run(self, options: &Options) -> Result<Summary> {
        std::fs::create_dir_all(&self.output)
            .map_err(|error| Failure::Run(format!("{}: {error}", self.output.display())))?;
        match options.precision {
            Some(Precision::F64) => self.run_pipeline::<f64>(options),
            _ => self.run_pipeline::<f32>(options),
        }
    }

    fn run_pipeline<T: Real>(&self, options: &Options) -> Result<Summary> {
        let [mosaic_output, model_output, image_outputs @ ..] =
            OUTPUT_NAMES.map(|name| Output::new(self.output.join(name)));
        let mosaic_output = mosaic_output?;
        let model_output = model_output?;
        let image_outputs = image_outputs.into_iter().collect::<tubal::Result<Vec<_>>>()?;
        let mut training_set = TrainingSet::default();
        for bytes in TRAINING_IMAGES {
            training_set.push("a training image", io::read_bytes(bytes)?.into())?;
        }
        let (signals, form) = io::read_bytes(TEST_IMAGE)?.into_signals()?;
        let original: Tensor<T, 4> = signals.clone().into_tensor()?;

        let mut summary = Summary::default();
        let mut settings = LearnSettings::default();
        settings.filters =
            vec![FilterBank { count: FILTER_SHAPE[1], support: FILTER_SHAPE[2..].to_vec() }];
        settings.options.solver_options.iterations = Some(MAX_ITERATIONS);
        settings.options.seed = options.seed;
        settings.precision = options.precision;
        let learned = summary.measure_time(|| {
            let progress = ProgressObserver::new("learning", options);
            dynamic::learn_filters(&training_set, &settings, Some(&progress), None)
        });
        let model = learned?.model;
        let encoded = summary.measure_time(|| {
            dynamic::encode_signals(&model, signals.into(), &EncodeSettings::default(), None)
        })?;
        let codes = encoded.codes;
        let reconstructed: Tensor<T, 4> = summary
            .measure_time(|| dynamic::decode_signals(&model, codes.clone(), None, None))?
            .data
            .into_tensor()?;
        let offset = codes.offset().expect("the default preprocessing removes the local mean");
        let low_pass: Tensor<T, 4> = offset.clone().into_tensor()?;
        let noisy = Tensor::random(original.shape(), options.seed) * T::from_double(NOISE_SIGMA)
            + &original;
        let denoised = summary.measure_time(|| Denoise::new().seed(options.seed).run(&noisy))?;

        summary.add("filters", &FILTER_SHAPE[..]);
        summary.add("photograph", &original.shape()[2..]);
        summary.add("lambda", encoded.lambda);
        summary.add("non_zeros", codes.sparse().non_zeros());
        summary.add("sparsity", codes.sparse().sparsity());
        summary.add("relative_error", encoded.relative_error);
        summary.add("low_pass_psnr", psnr(&low_pass, &original, PEAK_VALUE)?);
        summary.add("rebuilt_psnr", psnr(&reconstructed, &original, PEAK_VALUE)?);
        summary.add("noisy_psnr", psnr(&noisy, &original, PEAK_VALUE)?);
        summary.add("denoised_psnr", psnr(&denoised.signals, &original, PEAK_VALUE)?);

        write_mosaic(&model.mosaic()?, mosaic_output)?;
        for (output, signals) in
            image_outputs.iter().zip([original, reconstructed, low_pass, noisy, denoised.signals])
        {
            output.write(Data::from_signals(Array::from(signals), form.clone())?)?;
        }
        model.write(&model_output)?;
        summary.add("output", self.output.to_string_lossy());
        summary.add("files", &OUTPUT_NAMES[..]);
        Ok(summary)
    }
}
