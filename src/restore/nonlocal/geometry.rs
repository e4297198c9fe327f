//! The shapes of planes, patches and search windows.

use super::roughness::measure_roughness;
use crate::Real;
use crate::tensor::strided::compute_row_major_strides;

/// The shape of row-major planes `[channel_count, extent...]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout<'a> {
    pub(crate) channel_count: usize,
    pub(crate) extent: &'a [usize],
    /// The index in `extent` of a video's time axis, if it is known. It is a hint: the data decides.
    pub(crate) frame_axis: Option<usize>,
}

impl Layout<'_> {
    pub(super) fn plane_len(&self) -> usize {
        self.extent.iter().product()
    }
}

/// An axis of at least this length fills the vectors of a search window.
const LONG_AXIS_LEN: usize = 64;

/// An axis holds frames if it is this many times as rough as every other. On a video at a ratio of
/// 12, flat patches were 0.9 dB better than cubic ones, at 2 they were 0.3 dB worse, and on a still
/// scene 0.7 dB worse.
const FRAME_ROUGHNESS: f64 = 4.0;

/// The same for a known time axis.
const HINTED_FRAME_ROUGHNESS: f64 = 2.5;

/// The axes of the planes that are longer than 1, in the order in which blocks store them: frames
/// first, and a long axis last.
pub(super) struct Axes {
    /// The index of each axis in the layout's extent.
    pub(super) indices: Vec<usize>,
    pub(super) extent: Vec<usize>,
    /// The strides in the caller's planes.
    pub(super) strides: Vec<usize>,
    /// Whether the first axis holds frames, which a search crosses and a patch does not.
    pub(super) has_frames: bool,
}

impl Axes {
    /// `plane` is one channel, of which the values that are not `missing` should have little noise.
    pub(super) fn new<T: Real>(layout: Layout, plane: &[T], missing: Option<&[bool]>) -> Self {
        let extent = layout.extent;
        let mut indices: Vec<usize> = (0..extent.len()).filter(|&axis| extent[axis] > 1).collect();
        if indices.is_empty() {
            indices.push(0);
        }
        let mut frame_axis = None;
        if indices.len() > 2 {
            let roughness = measure_roughness(plane, missing, extent);
            frame_axis = indices.iter().copied().find(|&axis| {
                let is_hinted = layout.frame_axis == Some(axis);
                let ratio = if is_hinted { HINTED_FRAME_ROUGHNESS } else { FRAME_ROUGHNESS };
                let mut others = indices.iter().filter(|&&other| other != axis);
                others.all(|&other| roughness[axis] > ratio * roughness[other])
            });
        }
        indices.sort_by_key(|&axis| (Some(axis) != frame_axis, extent[axis].min(LONG_AXIS_LEN)));
        let strides = compute_row_major_strides(extent);
        Self {
            extent: indices.iter().map(|&axis| extent[axis]).collect(),
            strides: indices.iter().map(|&axis| strides[axis]).collect(),
            indices,
            has_frames: frame_axis.is_some(),
        }
    }

    pub(super) fn classify(&self) -> DataKind {
        match self.extent.len() - usize::from(self.has_frames) {
            1 => DataKind::Signal,
            2 if self.has_frames => DataKind::Video,
            2 => DataKind::Image,
            3 => DataKind::Volume,
            _ => DataKind::HigherOrder,
        }
    }
}

/// The kinds of data that have their own settings, by the axes that a patch spans.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DataKind {
    Signal,
    Image,
    /// Frames of two axes.
    Video,
    /// Three axes, with or without frames.
    Volume,
    HigherOrder,
}

/// The settings of a [`Search`], independent of the extent.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SearchSettings {
    pub(super) patch_side: usize,
    /// The distance between reference patches.
    pub(super) stride: usize,
    pub(super) group_size: usize,
    pub(super) kind: DataKind,
}

impl DataKind {
    /// Returns the number of positions of a search window along the last axis, a multiple of the
    /// vector width, and along the others. Twice as many positions did not improve an image.
    fn get_window_sides(self) -> [usize; 2] {
        match self {
            Self::Signal => [2048, 1],
            Self::Image => [32, 33],
            Self::Video => [32, 19],
            Self::Volume => [16, 9],
            Self::HigherOrder => [16, 5],
        }
    }
}

/// The number of frames in a search window.
const WINDOW_FRAME_COUNT: usize = 7;

/// Patches and windows are 1 long on all but this many axes, which bounds their size.
const MAX_SEARCH_AXIS_COUNT: usize = 5;

/// A patch spans at most half of an axis. Beyond [`SHORT_SIDE`], an axis holds at least this many
/// patches, so that a group has members that do not overlap.
const MIN_LENGTH_SIDE_RATIO: usize = 8;
const SHORT_SIDE: usize = 12;

/// The geometry of one round's groups, fitted to the extent of a block.
#[derive(Clone, Debug)]
pub(crate) struct Search {
    pub(super) patch: Vec<usize>,
    pub(super) stride: Vec<usize>,
    /// The number of candidate positions along each axis.
    pub(super) window: Vec<usize>,
    pub(super) group_size: usize,
}

impl Search {
    pub(super) fn new(extent: &[usize], has_frames: bool, settings: SearchSettings) -> Self {
        let fit_side = |&length: &usize| {
            let max_side = (length / MIN_LENGTH_SIDE_RATIO).max(length.div_ceil(2).min(SHORT_SIDE));
            settings.patch_side.min(max_side)
        };
        let mut patch: Vec<usize> = extent.iter().map(fit_side).collect();
        let last_axis = extent.len() - 1;
        let [window_width, window_side] = settings.kind.get_window_sides();
        let mut window = vec![window_side; extent.len()];
        window[last_axis] = window_width;
        for axis in 0..extent.len().saturating_sub(MAX_SEARCH_AXIS_COUNT) {
            patch[axis] = 1;
            window[axis] = 1;
        }
        if has_frames {
            patch[0] = 1;
            window[0] = WINDOW_FRAME_COUNT;
        }
        let position_count: usize = window.iter().product();
        for axis in 0..extent.len() {
            if axis == last_axis {
                // The window gains in width what short axes have taken from it.
                window[axis] *= position_count / window.iter().product::<usize>();
            }
            window[axis] = window[axis].min(extent[axis] - patch[axis] + 1);
        }
        Self {
            stride: patch.iter().map(|&side| side.min(settings.stride)).collect(),
            group_size: settings.group_size.min(window.iter().product()),
            patch,
            window,
        }
    }

    /// Returns this search with half as many positions along each axis, rounded up.
    pub(super) fn halve_window(mut self) -> Self {
        self.window.iter_mut().for_each(|side| *side = side.div_ceil(2));
        self.group_size = self.group_size.min(self.window.iter().product());
        self
    }

    pub(super) fn patch_len(&self) -> usize {
        self.patch.iter().product()
    }

    /// Returns the first position along `axis` of the window around `position`. A window is shifted,
    /// not cropped, at the ends of an axis of `length`.
    #[inline]
    pub(super) fn clamp_window(&self, axis: usize, length: usize, position: usize) -> usize {
        let last_start = length - self.patch[axis] + 1 - self.window[axis];
        position.saturating_sub(self.window[axis] / 2).min(last_start)
    }

    /// Returns the offset of the window around the patch at `offset`, in an array of `shape`.
    pub(super) fn find_window_start(
        &self,
        shape: &[usize],
        strides: &[usize],
        mut offset: usize,
    ) -> usize {
        let mut window_start = 0;
        for (axis, &stride) in strides.iter().enumerate() {
            window_start += self.clamp_window(axis, shape[axis], offset / stride) * stride;
            offset %= stride;
        }
        window_start
    }
}
