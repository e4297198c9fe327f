//! Completion by the method that predicts hidden values best.

use super::bounds::Bounds;
use super::candidates::{list_candidates, list_nonlocal_candidate};
use super::interpolation::fill_progressions;
use super::method::{Effort, FillMethod};
use super::nuclear_norm::MissingMask;
use super::outliers::{remove_fill_values, remove_outliers};
use super::region::{AxisStride, count_missing};
use super::selection::{Choice, MissingSample, Sample, select_candidate};
use super::structure::{AxisKind, Structure};
use crate::restore::low_rank::samples::{
    append_part_axis, count_missing_values, make_slice_reader,
};
use crate::scalar::{as_real_parts_mut, count_parts, precompiled};
use crate::solver::{Observer, Report};
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::strided::unravel_index;
use crate::tensor::{Storage, Tensor};
use crate::{Error, Real, Result, Scalar};

/// The most indices that an error lists.
const MAX_LISTED_COUNT: usize = 8;

/// With fewer filled values than this times their kurtosis, a few extreme ones decide the error. On
/// lognormal tables it was then 0.03 to 60 times its estimate.
const MIN_COUNT_PER_KURTOSIS: f64 = 1.5;

/// Settings for filling missing values by the [`FillMethod`] that cross-validation chooses.
///
/// Some known values are hidden, in the pattern of the missing ones. Each method that suits the axes
/// predicts them, on a crop if the data is large, and the best one fills what it can. If values
/// remain, such as a whole band of a cube, the choice is repeated for those. Variables may differ in
/// their units and offsets. Known values are returned unchanged, and a variable's gross outliers
/// are not fitted.
///
/// ```
/// # use tubal::prelude::*;
/// let image = Tensor::from_fn([24, 24], |[y, x]| ((y * y + 3 * x * y) as f64 / 200.0).sin());
/// let checkerboard = Tensor::from_fn(image.shape(), |[y, x]| (y + x) % 2 == 0);
///
/// let imputed = Imputation::new().missing(&checkerboard).run(&image)?;
/// assert!((imputed.tensor - &image).norm() < 0.1 * image.norm());
/// println!("{}, with an error of {:?}", imputed.steps[0].method, imputed.expected_error);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
#[doc(alias = "inpaint", alias = "fillmissing")]
pub struct Imputation<'a> {
    /// What is known about some axes. A later entry overrides an earlier one.
    pub(crate) axis_kinds: Vec<(usize, AxisKind)>,
    pub(crate) is_nonlocal: bool,
    pub(crate) observer: Option<&'a dyn Observer>,
    mask: Option<MissingMask<'a>>,
}

/// One method's part in an [`Imputation`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FillStep {
    /// The method, with its axes.
    pub method: FillMethod,
    /// The number of values that it filled.
    pub count: usize,
    /// The root mean square of its errors on hidden values, in the data's units. It is `None` if no
    /// known values are comparable with the missing ones, as with clipped peaks or a checkerboard.
    /// Trials stop early and see less data, so an exact recovery is much better than this.
    pub expected_error: Option<f64>,
    /// The same in standard deviations of the data, or of each variable if their units differ.
    pub expected_relative_error: Option<f64>,
    /// The rank of a low-rank method's model.
    pub rank: Option<usize>,
    /// The report of a low-rank method's solver.
    pub report: Option<Report>,
}

/// The result of [`Imputation`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imputed<Filled> {
    /// The completed tensor.
    pub tensor: Filled,
    /// The number of values that were NaN or masked.
    pub missing: usize,
    /// The methods in the order in which they ran. Most data needs one.
    pub steps: Vec<FillStep>,
    /// The root mean square of [`FillStep::expected_error`] over the filled values.
    pub expected_error: Option<f64>,
    /// The same for [`FillStep::expected_relative_error`].
    pub expected_relative_error: Option<f64>,
}

impl<'a> Imputation<'a> {
    /// Creates the default settings, under which the data decides what its axes are.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also treats values as missing where `mask` is true. Axes of length 1 are broadcast.
    pub fn missing<const N: usize>(self, mask: &'a Tensor<bool, N, impl Storage<bool>>) -> Self {
        Self { mask: Some(MissingMask::new(mask)), ..self }
    }

    /// Declares that `axis` holds colors, bands or a table's columns.
    pub fn channel_axis(self, axis: usize) -> Self {
        self.declare_axes(&[axis], AxisKind::Channel)
    }

    /// Declares that `axes` are spatial, so they have an order even if the data does not show it.
    pub fn spatial_axes(self, axes: &[usize]) -> Self {
        self.declare_axes(axes, AxisKind::Space)
    }

    /// Declares that `axis` is time, so it has an order even if the data does not show it.
    pub fn time_axis(self, axis: usize) -> Self {
        self.declare_axes(&[axis], AxisKind::Time)
    }

    /// Sets whether to use [`FillMethod::Nonlocal`] and try no other method.
    pub fn nonlocal(self, is_nonlocal: bool) -> Self {
        Self { is_nonlocal, ..self }
    }

    /// Calls `observer` after each iteration of a chosen method. If it cancels, that method
    /// returns its current iterate.
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer: Some(observer), ..self }
    }

    fn declare_axes(mut self, axes: &[usize], kind: AxisKind) -> Self {
        self.axis_kinds.extend(axes.iter().map(|&axis| (axis, kind)));
        self
    }

    /// Fills the NaN and masked values of `tensor`, which may have any order, and be complex.
    ///
    /// # Errors
    ///
    /// - [`InvalidData`](Error::InvalidData) if no value is known, or the known values say nothing
    ///   about some missing ones, such as an empty column of a table whose columns have no order.
    /// - [`InvalidShape`](Error::InvalidShape) if `tensor` is empty or has no axis.
    /// - [`NotFinite`](Error::NotFinite) if a known value is infinite.
    /// - [`ShapeMismatch`](Error::ShapeMismatch) if the mask does not broadcast to `tensor`.
    /// - [`InvalidParameter`](Error::InvalidParameter) if a declared axis is out of range.
    /// - [`NoConvergence`](Error::NoConvergence) if an SVD fails.
    /// - [`TooLarge`](Error::TooLarge) if the workspace exceeds the available memory.
    pub fn run<T: Scalar, const N: usize>(
        &self,
        tensor: &Tensor<T, N, impl Storage<T>>,
    ) -> Result<Imputed<Tensor<T, N>>> {
        let mut filled = tensor.to_contiguous().into_owned();
        let settings = self;
        let shape = &tensor.shape()[..];
        let values = as_real_parts_mut(&mut filled);
        let part_count = count_parts::<T>();
        let imputed = precompiled!(
            T::Real as R,
            impute_values(
                settings: &Imputation<'_>,
                shape: &[usize],
                part_count: usize,
                values: &mut [R],
            ) -> Result<Imputed<()>>
        )?;
        Ok(imputed.with_tensor(Tensor::from_row_major(tensor.shape(), filled)))
    }
}

impl Imputed<()> {
    fn new(missing: usize, steps: Vec<FillStep>) -> Self {
        let combine = |get_error: fn(&FillStep) -> Option<f64>| {
            let total: usize = steps.iter().map(|step| step.count).sum();
            let mut terms = steps
                .iter()
                .map(|step| Some(get_error(step)? * (step.count as f64 / total as f64).sqrt()));
            terms.try_fold(0.0, |norm: f64, term| Some(norm.hypot(term?))).filter(|_| total > 0)
        };
        let expected_error = combine(|step| step.expected_error);
        let expected_relative_error = combine(|step| step.expected_relative_error);
        Self { tensor: (), missing, steps, expected_error, expected_relative_error }
    }

    /// Attaches `tensor` to these metrics.
    pub(crate) fn with_tensor<Filled>(self, tensor: Filled) -> Imputed<Filled> {
        let Self { missing, steps, expected_error, expected_relative_error, .. } = self;
        Imputed { tensor, missing, steps, expected_error, expected_relative_error }
    }
}

/// [`Imputation::run`] in place, for a run-time `shape` whose entries have `part_count` real numbers.
pub(crate) fn impute_values<T: Real>(
    settings: &Imputation<'_>,
    shape: &[usize],
    part_count: usize,
    values: &mut [T],
) -> Result<Imputed<()>> {
    ensure!(
        !shape.is_empty() && !values.is_empty(),
        Error::invalid_shape(
            "tensor",
            shape,
            "completion requires at least one axis and one value"
        )
    );
    let mut kinds = vec![AxisKind::Unknown; shape.len()];
    for &(axis, kind) in &settings.axis_kinds {
        let requirement = format_args!("must be an axis of shape {shape:?}");
        ensure!(axis < shape.len(), Error::invalid_parameter("axis", axis, requirement));
        kinds[axis] = kind;
    }
    if let Some(mask) = &settings.mask {
        mask.to_bit_set(shape)?.mark_missing(0, values, part_count);
    }
    if part_count > 1 {
        let entries = values.chunks_mut(part_count);
        entries
            .filter(|parts| parts.iter().any(|part| part.is_nan()))
            .flatten()
            .for_each(|part| *part = T::nan());
        kinds.push(AxisKind::Parts);
    }
    let missing =
        count_missing_values("the known entries", shape, part_count, &make_slice_reader(values))?;
    if missing == 0 {
        return Ok(Imputed::new(0, Vec::new()));
    }
    let tensor_shape = shape;
    let shape = &append_part_axis(shape, part_count)[..];
    // A permuted copy, the residuals or the solver's state, and the masks.
    memory::ensure_copies_fit::<T>(shape, 2.5)?;
    let mut outliers = if part_count == 1 { remove_fill_values(values, shape) } else { Vec::new() };

    let mut sample = Sample::crop(values, shape, &kinds)?;
    let mut structure = Structure::measure(&sample.values, &sample.shape, shape, &kinds);
    let fill_value_count = outliers.len();
    outliers.extend(remove_outliers(values, &structure));
    let progression_axis =
        (!settings.is_nonlocal).then(|| fill_progressions(values, &structure)).flatten();
    if outliers.len() > fill_value_count || progression_axis.is_some() {
        sample = Sample::crop(values, shape, &kinds)?;
        structure = Structure::measure(&sample.values, &sample.shape, shape, &kinds);
    }
    let mut candidates = match settings.is_nonlocal {
        true => list_nonlocal_candidate(&structure),
        false => list_candidates(&structure),
    };
    let count_unfilled = |values: &[T]| {
        let outlier_count = outliers.iter().filter(|entry| values[entry.0].is_nan()).count();
        (count_missing(values) - outlier_count).div_ceil(part_count)
    };
    let effort = Effort { is_trial: false, observer: settings.observer };
    let mut steps = Vec::new();
    let mut remaining = missing;
    if let Some(axis) = progression_axis {
        remaining = count_unfilled(values);
        steps.extend((remaining < missing).then(|| FillStep {
            method: FillMethod::Linear { axis },
            count: missing - remaining,
            expected_error: Some(0.0),
            expected_relative_error: Some(0.0),
            rank: None,
            report: None,
        }));
    }
    let bounds = Bounds::measure(values, &structure);
    let mut is_validating = true;
    while remaining > 0 && !candidates.is_empty() {
        let missing_sample = MissingSample::draw(values, &structure);
        // If no candidate succeeds in the crop, each gets the whole array.
        let choice = is_validating
            .then(|| select_candidate(values, &missing_sample, &sample, &structure, &candidates));
        let choice = choice.transpose()?.flatten();
        is_validating = choice.is_some();
        let Choice { index, expected, is_exact } = choice.unwrap_or_default();
        let method = candidates.remove(index).method;
        let fit = method.fill_values(values, shape, &structure, effort)?;
        let is_censored = missing_sample.is_censored(values);
        if !is_exact {
            bounds.clamp_values(values, is_censored);
        }
        let errors = expected.filter(|_| !is_censored);
        let count = remaining - count_unfilled(values);
        remaining -= count;
        if count > 0 {
            let min_count = MIN_COUNT_PER_KURTOSIS * structure.kurtosis;
            let is_stable = |count: usize| !method.is_warped() || count as f64 > min_count;
            // The variable with the largest unit decides the absolute error.
            let variable_count = structure.units_axis.map_or(1, |axis| shape[axis]);
            let [absolute, relative] =
                [count / variable_count, count].map(|count| errors.filter(|_| is_stable(count)));
            steps.push(FillStep {
                method,
                count,
                expected_error: absolute.map(|errors| errors.absolute * (part_count as f64).sqrt()),
                expected_relative_error: relative.map(|errors| errors.relative),
                rank: fit.map(|(rank, _)| rank),
                report: fit.map(|(_, report)| report),
            });
        }
        if count > 0 && remaining > 0 {
            sample = Sample::crop(values, shape, &kinds)?;
            is_validating = true;
        }
    }
    outliers.iter().for_each(|&(offset, value)| values[offset] = value);
    if remaining > 0 {
        let first_parts = Vec::from_iter(values.iter().copied().step_by(part_count));
        return Err(describe_undetermined(&first_parts, tensor_shape, remaining));
    }
    Ok(Imputed::new(missing, steps))
}

/// Returns the error for the `count` values that are still NaN.
fn describe_undetermined<T: Real>(values: &[T], shape: &[usize], count: usize) -> Error {
    let first = values.iter().position(|value| value.is_nan()).unwrap_or_default();
    let describe_axis = |axis: usize| {
        let is_known = AxisStride::new(shape, axis).flag_slices(values, |value| !value.is_nan());
        let indices = Vec::from_iter((0..shape[axis]).filter(|&index| !is_known[index]));
        let listed = &indices[..indices.len().min(MAX_LISTED_COUNT)];
        let rest = match indices.len() - listed.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        (!indices.is_empty()).then(|| {
            format!("axis {axis} has no known value at the indices {listed:?}{rest}, and no order to interpolate along")
        })
    };
    let reason = (0..shape.len()).find_map(describe_axis).unwrap_or_else(|| {
        "no path of known values joins their rows to their columns, and no axis has an order to \
         interpolate along"
            .into()
    });
    let index = unravel_index(first, shape);
    Error::invalid_data(
        "tensor",
        format_args!("nothing determines {count} missing values, the first at {index:?}: {reason}"),
    )
}
