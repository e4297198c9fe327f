//! `tubal encode`.

use std::path::{Path, PathBuf};

use tubal::dynamic;
use tubal::io::{self, Format, Output, Picture, StoredCodes, StoredModel};

use crate::coding::{CodingOptions, EncodeRequest};
use crate::failure::{Failure, Result, WithPathContext, print_warning};
use crate::input::layout::{InputLayout, RateOption};
use crate::options::Options;
use crate::output::destination::create_output_with_format;
use crate::summary::Summary;

/// Find the sparse codes of signals under a model's filters
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tubal encode model.npz photo.jpg -o codes.npz
  tubal encode model.npz photos/ --sparsity 0.99 -o codes/
  tubal encode model.npz speckled.png --loss huber -o codes.npz
  tubal encode beats.npz ecg.npy --axes ct --rate 360 -o events.csv
  tubal encode filters.npy signals.npy --axes cnyx --lambda 0.1 -o codes.npz")]
pub struct Encode {
    /// A learned model, or a plain array [channels, filters, support...] that is used unchanged
    model: PathBuf,
    /// An array, an image, or a directory of images
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The codes: sparse, with the metadata for decoding, in .npz; dense, without metadata, in
    /// .npy; events in .csv; or a directory with one .npz per image
    #[arg(long, short, value_name = "CODES")]
    output: PathBuf,
    #[command(flatten)]
    layout: InputLayout,
    #[command(flatten)]
    rate: RateOption,
    #[command(flatten)]
    coding: CodingOptions,
}

impl Encode {
    pub fn run(self, options: &Options) -> Result<Summary> {
        let is_csv = self.output.extension().is_some_and(|name| {
            name.eq_ignore_ascii_case("csv") || name.eq_ignore_ascii_case("tsv")
        });
        if self.input.is_dir() && !self.layout.frames && !is_csv {
            let images = io::list_pictures(&self.input)?;
            let has_mixed_shapes = images
                .iter()
                .any(|image| (image.shape, &image.stack) != (images[0].shape, &images[0].stack));
            if has_mixed_shapes || self.output.extension().is_none() {
                return self.encode_images(&images, options);
            }
        }
        let output =
            if is_csv { Output::table(&self.output)? } else { create_codes_output(&self.output)? };
        let output = output.sparing(&self.input_paths())?;
        let model = StoredModel::read(&self.model)?;
        let mut summary = Summary::default();
        let shape = model.filters().shape();
        if is_csv && shape.len() != 3 {
            let path = self.output.display();
            return Err(Failure::Usage(format!(
                "{path}: events need filters with one extent, but these are {shape:?}"
            )));
        }
        let (mut data, is_image) = self.layout.read_with_image_flag(&self.input)?;
        if is_csv && [model.filters(), &data.array].iter().any(|array| array.element().is_complex())
        {
            let path = self.output.display();
            return Err(Failure::Usage(format!("{path}: events need real filters and signals")));
        }
        self.rate.override_rate(&mut data);
        let sample_rate = data.form.sample_rate;
        let request = EncodeRequest { model: &model, data, path: &self.input, is_image };
        let codes = self.coding.encode_input(request, is_dense(&output), options, &mut summary)?;
        if is_csv {
            let events = summary
                .measure_time(|| {
                    dynamic::find_events(&model, &codes, self.coding.settings.channels)
                })
                .with_paths(&[&self.input])?;
            summary.add("events", events.len());
            output.write_events(events, sample_rate)?;
        } else {
            write_codes(codes, &output)?;
        }
        summary.add_file("output", &output);
        Ok(summary)
    }

    /// Writes one file per image: inside the output if that is a directory, and otherwise with the
    /// output's stem as a prefix.
    fn encode_images(&self, images: &[Picture], options: &Options) -> Result<Summary> {
        let model = StoredModel::read(&self.model)?;
        let is_directory = self.output.extension().is_none();
        if is_directory {
            std::fs::create_dir_all(&self.output)
                .map_err(|error| Failure::Run(format!("{}: {error}", self.output.display())))?;
        }
        let create_image_output = |image: &Picture| {
            // Keep the image's extension, because both a.png and a.jpg may exist.
            let name = image.path.file_name().unwrap_or_default();
            let mut path = if is_directory {
                self.output.join(name).into_os_string()
            } else {
                self.output.with_extension("").into_os_string()
            };
            if !is_directory {
                path.extend(["-".as_ref(), name]);
            }
            path.extend([".".as_ref(), self.output.extension().unwrap_or("npz".as_ref())]);
            create_codes_output(path.as_ref())
        };
        let outputs = images.iter().map(create_image_output).collect::<Result<Vec<_>>>()?;
        Output::ensure_inputs_spared(&outputs, &self.input_paths())?;

        let mut combined_summary = Summary::default();
        for (image, output) in images.iter().zip(&outputs) {
            let data = io::read(&image.path)?;
            let request = EncodeRequest { model: &model, data, path: &image.path, is_image: true };
            let mut summary = Summary::default();
            let codes =
                self.coding.encode_input(request, is_dense(output), options, &mut summary)?;
            write_codes(codes, output)?;
            summary.add_file("output", output);
            combined_summary.append_run(summary);
        }
        Ok(combined_summary)
    }

    fn input_paths(&self) -> Vec<&PathBuf> {
        [&self.model, &self.input].into_iter().chain(self.coding.option_paths()).collect()
    }
}

fn create_codes_output(path: &Path) -> Result<Output> {
    create_output_with_format(
        path,
        &[Format::Npz, Format::Npy],
        "codes need a .npz, .npy or .csv file",
    )
}

fn is_dense(output: &Output) -> bool {
    output.format() == Format::Npy
}

fn write_codes(codes: StoredCodes, output: &Output) -> Result<()> {
    if is_dense(output) && codes.has_more() {
        print_warning(
            "a .npy file loses the boundary and the removed offset and gain; .npz keeps them",
        );
    }
    Ok(codes.write(output)?)
}
