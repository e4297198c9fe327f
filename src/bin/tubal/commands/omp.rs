//! `tubal omp`.

use std::path::PathBuf;

use tubal::dynamic::{self, SparseCodes, SparseEncodeOptions};
use tubal::io::{self, Data, Format, StoredDictionary};
use tubal::pursuit::Omp;

use crate::failure::{Result, WithPathContext};
use crate::options::Options;
use crate::output::destination::create_output_with_format;
use crate::summary::Summary;

/// Find sparse codes for the columns of a matrix by orthogonal matching pursuit
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tubal omp dictionary.npy signals.npy --atoms 10 -o codes.npz
  tubal omp model.npz patches.npy --atoms 32 --residual 184 -o codes.npy")]
pub struct Pursuit {
    /// A patch model, or a plain matrix [length, atoms] that is used unchanged
    #[arg(value_name = "D")]
    dictionary: PathBuf,
    /// The signals, [length, count]
    #[arg(value_name = "Y")]
    signals: PathBuf,
    #[command(flatten)]
    limits: Omp,
    /// The codes [atoms, count]: sparse in .npz, or dense in .npy or .csv
    #[arg(long, short, value_name = "CODES")]
    output: PathBuf,
}

impl Pursuit {
    pub fn run(self, options: &Options) -> Result<Summary> {
        let inputs = [&self.dictionary, &self.signals];
        let formats = [Format::Npz, Format::Npy, Format::Csv];
        let output = create_output_with_format(
            &self.output,
            &formats,
            "codes need a .npz, .npy or .csv file",
        )?;
        let output = output.sparing(&inputs)?;
        let dictionary = StoredDictionary::read(&self.dictionary)?;
        let Data { array: signals, form } = io::read(&self.signals)?;
        // Checked here too, so that the error names only the file at fault.
        dictionary.matrix().ensure_finite("the dictionary").with_paths(&inputs[..1])?;
        signals.ensure_finite("the signals").with_paths(&inputs[1..])?;
        let mut encode_options = SparseEncodeOptions::default();
        encode_options.pursuit = self.limits;
        encode_options.precision = options.precision;

        let mut summary = Summary::default();
        let SparseCodes { codes, max_residual, warnings, .. } = summary
            .measure_time(|| dynamic::sparse_encode(&dictionary, signals, &encode_options))
            .with_paths(&inputs)?;
        let non_zero_count = codes.values().shape()[0];
        summary.add("shape", codes.shape());
        summary.add("non_zeros", non_zero_count);
        summary.add("atoms_per_signal", non_zero_count as f64 / codes.shape()[1].max(1) as f64);
        summary.add("max_residual", max_residual);
        summary.print_warnings(&warnings);
        match output.format() {
            Format::Npz => output.write_members(&codes.into_csc()?)?,
            _ => output.write(Data::from(codes.to_dense()?).with_columns_of(&form))?,
        }
        summary.add_file("output", &output);
        Ok(summary)
    }
}
