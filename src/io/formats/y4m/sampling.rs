//! The parameters of a Y4M header other than the size: chroma subsampling, bit depth and range, and
//! those that are only passed through.

use std::fmt;
use std::str::FromStr;

use crate::FileError;
use crate::dynamic::ElementType;
use crate::io::formats::unsupported::VIDEO_HINT;

/// The affine map `offset + gain * value` from a full-range value to a stored sample.
pub(super) struct RangeMap {
    pub offset: f32,
    pub gain: f32,
}

/// The parameters of a header, without `W` and `H`.
pub(in crate::io) struct Sampling {
    /// The original text, which preserves the frame rate and all other parameters.
    parameters: String,
    /// The base-2 logarithms of the vertical and horizontal chroma subsampling, or `None` for
    /// greyscale.
    pub(super) chroma: Option<[u32; 2]>,
    /// Whether the rows of a 4:2:0 frame alternate between two fields, in chroma as in luma.
    is_interlaced: bool,
    has_alpha: bool,
    bit_depth: u32,
    is_limited_range: bool,
}

impl Sampling {
    /// Returns the least lossy sampling for images that were not read from a video: full range,
    /// with no chroma subsampling.
    pub fn default_for_images(channels: usize, is_16_bit: bool, has_alpha: bool) -> Self {
        let name = match (channels, is_16_bit, has_alpha) {
            (1, false, _) => "mono",
            (1, true, _) => "mono16",
            (_, true, _) => "444p16",
            (_, false, false) => "444",
            (_, false, true) => "444alpha",
        };
        format!("F25:1 Ip A1:1 C{name} XCOLORRANGE=FULL")
            .parse()
            .expect("the default colour formats are supported")
    }

    pub fn channels(&self) -> usize {
        if self.chroma.is_some() { 3 } else { 1 }
    }

    /// Returns true if chroma has a lower resolution than luma.
    pub fn is_subsampled(&self) -> bool {
        self.chroma.is_some_and(|shifts| shifts != [0, 0])
    }

    /// Returns true for 4:2:0 with `Im`, where each frame's header says whether it is interlaced.
    pub(super) fn has_mixed_chroma_rows(&self) -> bool {
        self.chroma == Some([1, 1]) && self.parameters.split(' ').any(|word| word == "Im")
    }

    /// Returns the chroma row that covers luma row `y`, in a frame of `height` rows.
    pub(super) fn get_chroma_row(&self, y: usize, height: usize) -> usize {
        if !self.is_interlaced {
            return y >> self.chroma.map_or(0, |[row_shift, _]| row_shift);
        }
        // Each field is subsampled separately: luma rows 0 and 2 share chroma row 0, and 1 and 3
        // share row 1. If `height % 4 == 2`, the last luma row reuses its field's previous chroma
        // row.
        let row = y / 4 * 2 + y % 2;
        if row < height.div_ceil(2) { row } else { row.saturating_sub(2) }
    }

    /// Returns the luma rows that [`get_chroma_row`](Self::get_chroma_row) maps to `chroma_row`.
    pub(super) fn list_luma_rows(&self, chroma_row: usize, height: usize) -> Vec<usize> {
        let y = chroma_row << self.chroma.map_or(0, |[row_shift, _]| row_shift);
        let candidates = y.saturating_sub(1)..height.min(y + 4);
        candidates.filter(|&y| self.get_chroma_row(y, height) == chroma_row).collect()
    }

    pub fn has_alpha(&self) -> bool {
        self.has_alpha
    }

    pub fn element(&self) -> ElementType {
        if self.bit_depth > 8 { ElementType::U16 } else { ElementType::U8 }
    }

    /// The pixel type of a video whose RGB values leave the range from 0 to white.
    pub fn extended_element(&self) -> ElementType {
        if self.bit_depth > 8 { ElementType::I32 } else { ElementType::I16 }
    }

    pub fn white(&self) -> f64 {
        f64::from((1u32 << self.bit_depth) - 1)
    }

    /// Returns the range maps of luma and of chroma.
    pub(super) fn get_range_maps(&self) -> [RangeMap; 2] {
        let depth_scale = (1u32 << (self.bit_depth - 8)) as f32;
        let white = self.white() as f32;
        match self.is_limited_range {
            true => [
                RangeMap { offset: 16.0 * depth_scale, gain: 219.0 * depth_scale / white },
                RangeMap { offset: 128.0 * depth_scale, gain: 224.0 * depth_scale / white },
            ],
            false => [
                RangeMap { offset: 0.0, gain: 1.0 },
                RangeMap { offset: 128.0 * depth_scale, gain: 1.0 },
            ],
        }
    }

    /// The height and the width of each of the two chroma planes.
    pub(super) fn chroma_shape(&self, [height, width]: [usize; 2]) -> [usize; 2] {
        self.chroma.map_or([0, 0], |[row_shift, column_shift]| {
            [height.div_ceil(1 << row_shift), width.div_ceil(1 << column_shift)]
        })
    }

    /// Returns the number of samples in a frame: luma, two chroma planes, then alpha.
    pub(super) fn count_frame_samples(&self, [height, width]: [usize; 2]) -> usize {
        let [rows, columns] = self.chroma_shape([height, width]);
        height * width * (1 + usize::from(self.has_alpha)) + 2 * rows * columns
    }
}

impl FromStr for Sampling {
    type Err = FileError;

    fn from_str(parameters: &str) -> Result<Self, FileError> {
        let find_parameter =
            |key| parameters.split(' ').find_map(|parameter| parameter.strip_prefix(key));
        let name = find_parameter("C").unwrap_or("420");
        let make_unknown_error =
            || FileError::unsupported(format!("the colour format {name:?}"), VIDEO_HINT);
        let subsamplings = [
            ("mono", None),
            ("444", Some([0, 0])),
            ("422", Some([0, 1])),
            ("420", Some([1, 1])),
            ("411", Some([0, 2])),
        ];
        let (suffix, chroma) = (subsamplings.iter())
            .find_map(|&(prefix, chroma)| Some((name.strip_prefix(prefix)?, chroma)))
            .ok_or_else(make_unknown_error)?;
        let has_alpha = name == "444alpha";
        let bit_depth = match suffix {
            "" | "jpeg" | "mpeg2" | "paldv" => Some(8),
            _ if has_alpha => Some(8),
            _ => suffix
                .trim_start_matches('p')
                .parse()
                .ok()
                .filter(|bit_depth| (8..=16).contains(bit_depth)),
        };
        // Without `XCOLORRANGE`, ffmpeg assumes limited range for colour and full range for
        // greyscale.
        let is_limited_range =
            find_parameter("XCOLORRANGE=").map_or(chroma.is_some(), |range| range != "FULL");
        let is_interlaced =
            chroma == Some([1, 1]) && matches!(find_parameter("I"), Some("t" | "b"));
        let parameters = parameters.into();
        let bit_depth = bit_depth.ok_or_else(make_unknown_error)?;
        Ok(Self { parameters, chroma, is_interlaced, has_alpha, bit_depth, is_limited_range })
    }
}

impl fmt::Display for Sampling {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.parameters)
    }
}
