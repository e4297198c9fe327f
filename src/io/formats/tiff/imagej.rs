//! ImageJ's description: `key=value` lines with the axes of a stack and its calibration.

use std::str::FromStr;

use super::description::count_images;
use crate::FileError;
use crate::dynamic::{Array, ElementType};
use crate::io::formats::pixels::StackAxis;

/// Keys specific to tubal, which ImageJ ignores. They record that the channel planes were the last
/// axis of the array that was written, and that the last plane is alpha.
pub(super) const CHANNELS_LAST_KEY: &str = "tubal_channels_last";
pub(super) const ALPHA_KEY: &str = "tubal_alpha";

/// ImageJ stores signed 16-bit samples as unsigned, with this added.
const SIGNED_OFFSET: f64 = 32768.0;

#[derive(Clone, Copy)]
pub(super) struct ImageJ<'a>(&'a str);

/// The linear map from stored samples to measured values.
#[derive(Clone, Copy)]
pub(super) struct Calibration {
    intercept: f64,
    slope: f64,
    /// The type of the measured values.
    pub element: ElementType,
}

impl Calibration {
    pub fn apply(self, stored: Array) -> crate::Result<Array> {
        let mut values = stored.cast(ElementType::F32)?;
        values.map_values(|sample| self.intercept + self.slope * sample);
        values.cast(self.element)
    }
}

impl<'a> ImageJ<'a> {
    /// Returns `None` if `description` is not ImageJ's.
    pub fn new(description: &'a str) -> Option<Self> {
        description.starts_with("ImageJ=").then_some(Self(description))
    }

    pub fn get_text(self, key: &str) -> Option<&'a str> {
        let mut entries = self.0.lines().filter_map(|line| line.split_once('='));
        entries.find(|entry| entry.0.trim() == key).map(|entry| entry.1.trim())
    }

    pub fn is_enabled(self, key: &str) -> bool {
        self.get_text(key) == Some("true")
    }

    pub fn parse_number<T: FromStr>(self, key: &str) -> Result<Option<T>, FileError> {
        let parse = |text: &str| {
            text.parse().map_err(|_| {
                FileError::malformed(format!("its ImageJ description has {key}={text}"))
            })
        };
        self.get_text(key).map(parse).transpose()
    }

    /// Returns the axes that the images span, the slowest first.
    pub fn parse_axes(self) -> Result<Vec<StackAxis>, FileError> {
        let mut axes = Vec::new();
        for (label, key) in [('t', "frames"), ('z', "slices"), ('c', "channels")] {
            axes.push(StackAxis { label, length: self.parse_number(key)?.unwrap_or(1) });
        }
        match self.parse_number("images")? {
            Some(images) if count_images(&axes) == 1 => {
                Ok(vec![StackAxis { label: 'z', length: images }])
            }
            Some(images) if count_images(&axes) != images => Err(FileError::malformed(format!(
                "its ImageJ description lists {images} images, but {:?} frames, slices and \
                 channels: open it in ImageJ and save it again",
                Vec::from_iter(axes.iter().map(|axis| axis.length))
            ))),
            _ => {
                // Micro-Manager adds its acquisition order, the fastest axis first.
                let order = self.get_text("order").unwrap_or("czt").to_lowercase();
                axes.sort_by_key(|axis| std::cmp::Reverse(order.find(axis.label)));
                Ok(axes)
            }
        }
    }

    /// The calibration of greyscale samples of type `stored`, unless it is the identity. As in
    /// ImageJ's `FileOpener`, one applies only to 8 and 16 bits, and only with a value unit.
    pub fn parse_calibration(self, stored: ElementType) -> Result<Option<Calibration>, FileError> {
        use ElementType::*;
        // Values of `cf`, from ImageJ's class `Calibration`.
        const STRAIGHT_LINE: u32 = 0;
        const NONE: u32 = 20;
        let function = self.parse_number("cf")?.unwrap_or(NONE);
        if function == NONE || self.get_text("vunit").is_none() || !matches!(stored, U8 | U16 | I16)
        {
            return Ok(None);
        }
        let coefficients = self.parse_number::<f64>("c0")?.zip(self.parse_number::<f64>("c1")?);
        let is_linear = function == STRAIGHT_LINE && !self.is_enabled("zeroclip");
        let Some((intercept, slope)) =
            coefficients.filter(|(c0, c1)| is_linear && c0.is_finite() && c1.is_finite())
        else {
            return Err(FileError::unsupported(
                format!("a non-linear ImageJ calibration (cf={function})"),
                "choose Image > Type > 32-bit in ImageJ and save again",
            ));
        };
        let intercept = if stored == I16 { intercept + slope * SIGNED_OFFSET } else { intercept };
        let is_signed = (stored, intercept, slope) == (U16, -SIGNED_OFFSET, 1.0);
        let element = if is_signed { I16 } else { F32 };
        Ok(((intercept, slope) != (0.0, 1.0)).then_some(Calibration { intercept, slope, element }))
    }
}

/// Formats the description with which ImageJ opens the pages as a hyperstack of `frames`, `slices`
/// and `channels`.
pub(super) fn format_description([frames, slices, channels]: [usize; 3], mode: &str) -> String {
    let images = frames * slices * channels;
    let lengths = format!("images={images}\nchannels={channels}\nslices={slices}\nframes={frames}");
    format!("ImageJ=1.11a\n{lengths}\nhyperstack=true\nmode={mode}\n")
}
