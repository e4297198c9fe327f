//! `tubal convert`.

use std::path::PathBuf;

use tubal::io::Format;

use crate::failure::{Result, WithPathContext};
use crate::input::layout::{InputLayout, RateOption};
use crate::options::Options;
use crate::output::destination::Destination;
use crate::summary::Summary;

/// Convert a file to another format, preserving every sample, and the element type if the format
/// supports it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tubal convert photo.jpg -o photo.npy
  tubal convert results.npz:image --range 0:1 -o image.png
  tubal convert subject.mat:EEG.data -o eeg.npy
  tubal convert session.h5:probe/lfp --rate 1250 -o lfp.csv
  ffmpeg -i clip.mp4 -vf scale=out_color_matrix=bt601 -pix_fmt yuv444p16le -strict -1 -f yuv4mpegpipe - | tubal convert - -o frames/")]
pub struct Convert {
    /// An array, a table, a recording, an image, a stack, a video, a directory of images, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    layout: InputLayout,
    #[command(flatten)]
    rate: RateOption,
}

impl Convert {
    pub fn run(self, options: &Options) -> Result<Summary> {
        let inputs = [&self.input];
        let output = self.destination.create_output(&inputs)?;
        let (mut data, is_image) = self.layout.read_with_image_flag(&self.input)?;
        self.rate.override_rate(&mut data);
        let mut summary = Summary::default();
        if options.precision.is_some() {
            let scalar = options.select_scalar(&[data.array.element()]);
            data.array = summary.measure_time(|| data.array.cast(scalar)).with_paths(&inputs)?;
            if matches!(output.format(), Format::Tiff | Format::Wav) {
                // These store floats, so the values need not be converted back to the input's bit
                // depth.
                data.form.element = scalar;
                data.form.video = None;
            }
        }
        if output.format().is_picture() {
            output.ensure_keeps_alpha(&data)?;
        } else {
            data = data.into_gamut()?;
            // The form of a recording has what a table or a WAV file needs besides the samples.
            if is_image {
                data = data.into_samples().with_paths(&inputs)?.into();
            }
        }
        summary.add_array(&data.array);
        output.write(data)?;
        summary.add_file("output", &output);
        Ok(summary)
    }
}
