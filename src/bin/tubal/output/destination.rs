//! The `--output` and `--range` options, and validation of output formats.

use std::path::{Path, PathBuf};

use clap::Args;
use tubal::io::{Format, Output};

use crate::failure::{Failure, Result};

/// Returns the output for `path`, or a usage error with `message` if its format is not in
/// `formats`.
pub fn create_output_with_format(path: &Path, formats: &[Format], message: &str) -> Result<Output> {
    let output = Some(Output::new(path)?).filter(|output| formats.contains(&output.format()));
    output.ok_or_else(|| Failure::Usage(format!("{}: {message}", path.display())))
}

/// The output options of a command whose result may be an array or images.
#[derive(Args)]
pub struct Destination {
    /// The result: .npy, .npz, .mat, .csv, .tsv, .wav, .png, .jpg, .tif, .y4m, or a new directory
    /// for several images
    #[arg(long, short, value_name = "OUT")]
    output: PathBuf,
    /// The values that map to black and white; required for floats in PNG, JPEG and Y4M
    #[arg(long, value_name = "LOW:HIGH", value_parser = parse_range, allow_hyphen_values = true)]
    range: Option<DisplayRange>,
}

/// The values that map to black (`low`) and white (`high`).
#[derive(Clone, Copy)]
struct DisplayRange {
    low: f64,
    high: f64,
}

impl Destination {
    /// Validates the options, and returns an output that overwrites none of `inputs`.
    pub fn create_output(&self, inputs: &[&PathBuf]) -> Result<Output> {
        let output = Output::new(&self.output)?.sparing(inputs)?;
        let Some(DisplayRange { low, high }) = self.range else { return Ok(output) };
        if !output.format().is_picture() {
            return Err(Failure::Usage(
                "--range applies only to images: an array keeps its units".into(),
            ));
        }
        output.range(low, high).map_err(|error| Failure::Usage(error.to_string()))
    }
}

fn parse_range(text: &str) -> Result<DisplayRange, &'static str> {
    let range = text.split_once(':').and_then(|(low, high)| {
        Some(DisplayRange { low: low.parse().ok()?, high: high.parse().ok()? })
    });
    range.ok_or("expected two numbers, as in 0:255")
}
