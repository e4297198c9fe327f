//! The options that the low-rank operations share, and the defaults that depend on the data.

use super::channel_axis::resolve_channel_axis;
use crate::dynamic::arranged::Arranged;
use crate::dynamic::{Array, Axes, Data, ElementType, Form, Precision, Roles, select_scalar};
use crate::support::names::impl_names;
use crate::{Error, Result};

/// The default number of columns that are solved jointly, if the columns are frames.
const DEFAULT_WINDOW_LEN: usize = 64;

/// The default tolerance for 8-bit data. That for floats is far below its quantization step.
const TOLERANCE_8_BIT: f64 = 1e-4;

/// The transform along the tubes in a low-rank operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum LowRankTransform {
    /// The discrete Fourier transform, which gives the t-product.
    #[default]
    Dft,
    /// The discrete cosine transform, for tubes that are not periodic.
    Dct,
}

impl_names!(LowRankTransform, "transform", { Dft: "dft", Dct: "dct" });

/// How robust PCA, completion and compression treat an array as `[rows, columns, tubes...]`.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[non_exhaustive]
pub struct LowRankOptions {
    /// The row axes, by zero-based index or by letter, as in 0,1 or yx. The remaining axes are the
    /// tubes [default: a video's pixels, an image's height, an array's first axis]
    #[cfg_attr(feature = "cli", arg(long, value_name = "AXES", requires = "columns"))]
    pub rows: Option<String>,
    /// The column axes [default: a video's frames, an image's width, an array's second axis]
    #[cfg_attr(feature = "cli", arg(long, value_name = "AXES", requires = "rows"))]
    pub columns: Option<String>,
    /// The transform along the tubes [default: dft]
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME", value_enum))]
    pub transform: Option<LowRankTransform>,
    /// The channel axis of an array without axis labels. A negative value counts from the end. The
    /// default rows and columns skip it, and a mask may lack it.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub channel_axis: Option<isize>,
    /// The precision to compute in. The default is that of [`select_scalar`].
    #[cfg_attr(feature = "cli", arg(skip))]
    pub precision: Option<Precision>,
    /// The element type of the low-rank part or the completed array. The default is the type that
    /// is computed in. Rounding to a narrower type saves memory. Compression ignores it.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub element: Option<ElementType>,
}

impl LowRankOptions {
    /// Returns the zero-based indices `[rows, columns]` that these options name in data with the
    /// labels `axes`, or `None` if they name none.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidParameter`] if only one of `rows` and `columns` is set, or one of them is not
    /// a list of indices and labels.
    pub fn parse_axes(&self, axes: Option<&Axes>) -> Result<Option<[Vec<usize>; 2]>> {
        match (&self.rows, &self.columns) {
            (None, None) => Ok(None),
            (Some(rows), Some(columns)) => Ok(Some([
                parse_axis_list("rows", rows, axes)?,
                parse_axis_list("columns", columns, axes)?,
            ])),
            (Some(rows), None) => {
                Err(Error::invalid_parameter("rows", rows, "`columns` must be set too"))
            }
            (None, Some(columns)) => {
                Err(Error::invalid_parameter("columns", columns, "`rows` must be set too"))
            }
        }
    }

    /// Returns the roles of the axes of `data`.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidParameter`] if `channel_axis` is out of range or `data` has labels too, and
    /// the errors of [`parse_axes`](Self::parse_axes) and [`Roles::new`].
    pub fn resolve_roles(&self, data: &Data) -> Result<Roles> {
        let shape = data.array.shape();
        let channel_axis = resolve_channel_axis(data, self.channel_axis)?;
        let VideoAxes { pixels, frames } = VideoAxes::new(data);
        let height = find_axes(data, "y");
        let width = find_axes(data, "x");
        let [rows, columns] = match self.parse_axes(data.form.axes.as_ref())? {
            Some(axes) => axes,
            None if !pixels.is_empty() && has_non_singleton_axis(data, &frames) => [pixels, frames],
            None if !height.is_empty() && !width.is_empty() => [height, width],
            None => match channel_axis {
                Some(0) if shape.len() > 2 => [vec![1], vec![2]],
                Some(1) if shape.len() > 2 => [vec![0], vec![2]],
                _ => [vec![0], vec![1]],
            },
        };
        Roles::new(shape, &rows, &columns)
    }

    /// Returns the scalar type to compute in for data of `form`.
    pub(super) fn select_scalar(&self, form: &Form) -> ElementType {
        select_scalar(self.precision, &[form.element])
    }

    /// Arranges `array` by `roles`, with the selected transform and precision.
    pub(super) fn arrange_array(
        &self,
        array: Array,
        form: &Form,
        roles: Roles,
    ) -> Result<Arranged> {
        let is_double = self.select_scalar(form).needs_double();
        let is_dct = self.transform == Some(LowRankTransform::Dct);
        Ok(Arranged::new(array, roles)?.double(is_double).dct(is_dct))
    }
}

/// Returns the default window length, if the columns in `roles` are the frames of `data`.
pub(super) fn get_default_window(data: &Data, roles: &Roles) -> Option<usize> {
    (roles.columns == VideoAxes::new(data).frames).then_some(DEFAULT_WINDOW_LEN)
}

/// Returns the default tolerance for data of `form`, or `None` to use the solver's.
pub(super) fn get_default_tolerance(form: &Form) -> Option<f64> {
    (form.element.size() == 1).then_some(TOLERANCE_8_BIT)
}

/// Returns whether the rows, the columns and the tubes in `roles` are each labelled as space or
/// time, along which the unit is constant. So it is along every axis of 8-bit images.
pub(super) fn find_common_units(data: &Data, roles: &Roles) -> [bool; 3] {
    let is_8_bit_image = data.form.element.size() == 1 && !find_axes(data, "yx").is_empty();
    let extents = find_axes(data, if is_8_bit_image { "cntzyx" } else { "tzyx" });
    let is_extent = |axis: &usize| extents.contains(axis) || roles.shape[*axis] == 1;
    [&roles.rows, &roles.columns, &roles.tube_axes().collect()]
        .map(|axes| axes.iter().all(is_extent))
}

/// The indices of the axes within a frame, and of those that count frames.
struct VideoAxes {
    pixels: Vec<usize>,
    frames: Vec<usize>,
}

impl VideoAxes {
    fn new(data: &Data) -> Self {
        // A stack without metadata does not distinguish slices from frames, so `z` is the frame
        // axis unless `t` or `n` is longer than 1.
        let frames = find_axes(data, "tn");
        if has_non_singleton_axis(data, &frames) {
            Self { pixels: find_axes(data, "zyx"), frames }
        } else {
            Self { pixels: find_axes(data, "yx"), frames: find_axes(data, "z") }
        }
    }
}

/// Returns the indices of the axes of `data` whose label is in `letters`.
fn find_axes(data: &Data, letters: &str) -> Vec<usize> {
    let labels = data.form.axes.as_ref().map_or("", Axes::as_str);
    labels.match_indices(|label| letters.contains(label)).map(|(axis, _)| axis).collect()
}

fn has_non_singleton_axis(data: &Data, axes: &[usize]) -> bool {
    axes.iter().any(|&axis| data.array.shape().get(axis).is_some_and(|&length| length > 1))
}

/// Parses the parameter `name`: comma-separated axis indices, or labels from `axes`.
fn parse_axis_list(name: &'static str, text: &str, axes: Option<&Axes>) -> Result<Vec<usize>> {
    let labels = axes.map_or("", Axes::as_str);
    let parse_token = |token: &str| match token.parse() {
        Ok(index) => Some(vec![index]),
        Err(_) if token.is_empty() => None,
        Err(_) => token.chars().map(|letter| labels.find(letter)).collect(),
    };
    let indices: Option<Vec<_>> = text.split(',').map(parse_token).collect();
    indices.map(|indices| indices.concat()).ok_or_else(|| {
        let requirement = match axes {
            Some(axes) => format!("must list axis numbers or letters of {axes}"),
            None => "must list axis numbers, as the axes have no labels".into(),
        };
        Error::invalid_parameter(name, text, requirement)
    })
}
