//! `tubal decode`.

use std::path::PathBuf;

use tubal::dynamic::{self, ChannelMode, DecodeResult};
use tubal::io::{StoredCodes, StoredModel};

use crate::failure::{Failure, Result, WithPathContext};
use crate::options::Options;
use crate::output::destination::Destination;
use crate::summary::Summary;

/// Reconstruct signals from their codes, and invert the preprocessing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tubal decode model.npz codes.npz -o rebuilt.png")]
pub struct Decode {
    /// The model or the filters that encoded the signals
    model: PathBuf,
    /// The output of `encode`, or an array [filters, signals, extent...]
    codes: PathBuf,
    #[command(flatten)]
    destination: Destination,
    /// Split or stack the model's channels
    #[arg(long, value_name = "MODE")]
    channels: Option<ChannelMode>,
}

impl Decode {
    pub fn run(self, options: &Options) -> Result<Summary> {
        let inputs = [&self.model, &self.codes];
        let output = self.destination.create_output(&inputs)?;
        if self.codes.is_dir() {
            return Err(Failure::Usage(format!(
                "{}: specify only one file of codes",
                self.codes.display()
            )));
        }
        let model = StoredModel::read(&self.model)?;
        let codes = StoredCodes::read(&self.codes)?;
        let mut summary = Summary::default();
        let DecodeResult { data, warnings, .. } = summary
            .measure_time(|| {
                dynamic::decode_signals(&model, codes, self.channels, options.precision)
            })
            .with_paths(&inputs)?;
        summary.print_warnings(&warnings);
        summary.add_array(&data.array);
        output.write(data)?;
        summary.add_file("output", &output);
        Ok(summary)
    }
}
