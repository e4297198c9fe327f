//! `tubal product`.

use std::path::PathBuf;

use tubal::dynamic::linalg;
use tubal::io::Data;

use crate::failure::{Result, WithPathContext};
use crate::input::layout::read_operand;
use crate::options::Options;
use crate::output::destination::Destination;
use crate::summary::Summary;

/// Multiply two tensors of order 2 or more by the t-product
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tubal product a.npy b.npy -o c.npy")]
pub struct Product {
    /// [rows, inner, tubes...], real or complex
    #[arg(value_name = "A")]
    left: PathBuf,
    /// [inner, columns, tubes...]
    #[arg(value_name = "B")]
    right: PathBuf,
    #[command(flatten)]
    destination: Destination,
}

impl Product {
    pub fn run(self, options: &Options) -> Result<Summary> {
        let inputs = [&self.left, &self.right];
        let output = self.destination.create_output(&inputs)?;
        let (left, left_form) = read_operand(&self.left)?;
        let (right, right_form) = read_operand(&self.right)?;
        left.ensure_finite("the values").with_paths(&inputs[..1])?;
        right.ensure_finite("the values").with_paths(&inputs[1..])?;
        let options = options.to_algebra_options();

        let mut summary = Summary::default();
        let product = summary.measure_time(|| linalg::t_product(left, right, &options));
        let product = product.with_paths(&inputs)?;
        summary.add_array(&product);
        output.write(Data::from(product).with_columns_of(&right_form).with_rows_of(&left_form))?;
        summary.add_file("output", &output);
        Ok(summary)
    }
}
