//! The `--axes`, `--frames` and `--rate` options, and reading an input with them.

use std::path::Path;

use clap::Args;
use tubal::dynamic::{Mask, SignalInput};
use tubal::io::{self, Array, Axes, Data, Form};

use crate::failure::{Failure, Result, WithPathContext};

/// The axis labels of the input.
#[derive(Args)]
#[group(id = "Layout")]
pub struct InputLayout {
    /// A letter for each axis of an array or a stack: c channel, n signal, and y, x, t, z extents.
    /// A table or a WAV file is tc by default
    #[arg(long, value_name = "LETTERS")]
    axes: Option<Axes>,
    /// Read a directory as the frames of one video, not as a set of signals
    #[arg(long)]
    pub frames: bool,
}

impl InputLayout {
    /// Reads `path` as one array. `--axes` applies to arrays, and to stacks and videos, whose pages
    /// may be signals or channels. Images and directories keep their own axes.
    pub fn read(&self, path: &Path) -> Result<Data> {
        Ok(self.read_with_image_flag(path)?.0)
    }

    /// Like [`read`](Self::read), and also returns true if the file is an image, a stack or a
    /// video.
    pub fn read_with_image_flag(&self, path: &Path) -> Result<(Data, bool)> {
        if self.frames && !path.is_dir() {
            let path = path.display();
            return Err(Failure::Usage(format!("{path}: --frames needs a directory of images")));
        }
        let mut data = io::read(path)?;
        let is_image = data.form.is_image();
        if let Some(axes) = &self.axes {
            data = data.relabel_axes(axes).with_paths(&[path])?;
        }
        Ok((if self.frames { data.into_frames().with_paths(&[path])? } else { data }, is_image))
    }
}

/// Reads `path` as the array that was saved, whatever its axes mean, and returns it with its form.
pub fn read_operand(path: &Path) -> Result<(Array, Form)> {
    let data = io::read(path)?;
    let form = data.form.clone();
    Ok((data.into_array().with_paths(&[path])?, form))
}

/// The sample rate of a recording.
#[derive(Args)]
pub struct RateOption {
    /// The samples per second, for the times of events and for .wav and .csv outputs. The default
    /// is the input's own rate, if it has one
    #[arg(long, value_name = "HZ", value_parser = parse_rate)]
    rate: Option<f64>,
}

impl RateOption {
    /// Replaces the sample rate of `data`, if the option is given.
    pub fn override_rate(&self, data: &mut Data) {
        data.form.sample_rate = self.rate.or(data.form.sample_rate);
    }
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate: &f64| *rate > 0.0 && rate.is_finite());
    rate.ok_or("expected a positive number of samples per second")
}

/// Returns the axis labels of `data`, or a usage error if it has none.
pub fn require_axes<'a>(data: &'a Data, path: &Path) -> Result<&'a Axes> {
    data.form.axes.as_ref().ok_or_else(|| {
        Failure::Usage(format!(
            "{}: label the axes of shape {:?} with --axes, as in cnyx or yxc: \
         c channel, n signal, and y, x, t, z extents",
            path.display(),
            data.array.shape()
        ))
    })
}

/// Converts the result of [`InputLayout::read_with_image_flag`] to the library's input.
pub fn make_signal_input(data: Data, is_image: bool, missing: Option<Mask>) -> SignalInput {
    if is_image {
        SignalInput::Image { data, missing }
    } else {
        SignalInput::Data { data, missing }
    }
}
