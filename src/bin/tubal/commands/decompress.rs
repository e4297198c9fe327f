//! `tubal decompress`.

use std::path::PathBuf;

use tubal::dynamic;
use tubal::io::StoredCompressed;

use crate::failure::{Result, WithPathContext};
use crate::options::Options;
use crate::output::destination::Destination;
use crate::summary::Summary;

/// Decompress the output of `compress`, with its original axes and integer type
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tubal decompress small.npz -o again.npy")]
pub struct Decompress {
    /// The output of `compress`
    #[arg(value_name = "IN")]
    input: PathBuf,
    #[command(flatten)]
    destination: Destination,
}

impl Decompress {
    pub fn run(self, options: &Options) -> Result<Summary> {
        let inputs = [&self.input];
        let output = self.destination.create_output(&inputs)?;
        let stored = StoredCompressed::read(&self.input)?;
        let mut summary = Summary::default();
        let error = stored.error();
        let data = summary.measure_time(|| dynamic::decompress(stored, options.precision));
        let data = data.with_paths(&inputs)?;
        let data = if output.format().is_picture() { data } else { data.into_gamut()? };
        summary.add_array(&data.array);
        summary.add("relative_error", error);
        output.write(data)?;
        summary.add_file("output", &output);
        Ok(summary)
    }
}
