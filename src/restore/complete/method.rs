//! The methods that cross-validation chooses among, behind one function.

use std::fmt;

use super::autoregression::fill_by_autoregression;
use super::factors::{fill_by_factors, fill_by_warped_factors};
use super::interpolation::{fill_along_axes, fill_by_means, interpolate_lines};
use super::region::{AxisStride, list_other_axes, with_permuted_axes};
use super::standardization::Standardization;
use super::structure::Structure;
use crate::restore::complete::{Completion, CompletionOptions, nuclear_norm::complete_tensor};
use crate::restore::low_rank::connectivity::Components;
use crate::restore::low_rank::domain::TransformDomain;
use crate::restore::low_rank::samples::make_slice_reader;
use crate::restore::nonlocal::{FillControl, fill_missing_with, fill_smoothly};
use crate::solver::{Control, Observer, Report};
use crate::support::memory;
use crate::tensor::strided::permute_values;
use crate::{Complex, Real, Result};

/// The iteration limits and the tolerances of factor analysis, in a trial and in the final run.
const FACTOR_ITERATIONS: [usize; 2] = [25, 500];
const FACTOR_TOLERANCES: [f64; 2] = [0.03, 0.01];

/// The iteration limit and the tolerance of the nuclear norm in a trial.
const NUCLEAR_TRIAL_ITERATIONS: usize = 40;
const NUCLEAR_TRIAL_TOLERANCE: f64 = 1e-3;

/// A way to fill missing values. Axes are zero-based indices into the input's shape.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FillMethod {
    /// Linear interpolation along one axis.
    Linear {
        /// The axis along which it interpolates.
        axis: usize,
    },
    /// Interpolation along one axis, by the cubic through two known values on each side.
    Cubic {
        /// The axis along which it interpolates.
        axis: usize,
    },
    /// The conditional mean along one axis, under an autoregressive model of the nearby values.
    Autoregressive {
        /// The axis along which it predicts.
        axis: usize,
    },
    /// The mean of the known values along one axis.
    Mean {
        /// The axis along which it averages.
        axis: usize,
    },
    /// Harmonic interpolation along several axes.
    Harmonic {
        /// The axes along which it interpolates.
        axes: Vec<usize>,
    },
    /// Regression of each patch on similar ones nearby.
    Nonlocal {
        /// The axes that patches and their search span. The others are channels.
        axes: Vec<usize>,
    },
    /// Bayesian factor analysis, with a mean and a noise level for each variable.
    #[non_exhaustive]
    FactorAnalysis {
        /// The axis of the variables. The others index the samples.
        axis: usize,
        /// Whether each variable was first made nearly normal, by a map between the identity and the
        /// logarithm. The results then lie in the range of its known values.
        is_warped: bool,
        /// Whether the slices across another axis, which have mixed units, were standardized first.
        is_standardized: bool,
    },
    /// The least tensor nuclear norm, as in [`Completion`].
    #[non_exhaustive]
    NuclearNorm {
        /// The axes of the rows and of the columns. The others are the tubes.
        axes: [usize; 2],
        /// Whether the transform is the DCT and not the DFT.
        is_dct: bool,
        /// Whether variables in mixed units were standardized first.
        is_standardized: bool,
    },
}

impl fmt::Display for FillMethod {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} on axes {:?}", self.name(), self.axes())?;
        if let Self::NuclearNorm { is_dct: true, .. } = self {
            out.write_str(" under the DCT")?;
        }
        match self {
            Self::FactorAnalysis { is_warped: true, .. } => out.write_str(", warped"),
            Self::FactorAnalysis { is_standardized: true, .. }
            | Self::NuclearNorm { is_standardized: true, .. } => out.write_str(", standardized"),
            _ => Ok(()),
        }
    }
}

/// How thoroughly an iterative method runs.
#[derive(Clone, Copy)]
pub(super) struct Effort<'a> {
    /// Whether it only has to be compared with others.
    pub(super) is_trial: bool,
    pub(super) observer: Option<&'a dyn Observer>,
}

/// The rank and the report of a low-rank method that ran.
type LowRankFit = Option<(usize, Report)>;

impl FillMethod {
    /// The method's name, such as `nonlocal`, `factor-analysis` or `low-rank`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Linear { .. } => "linear",
            Self::Cubic { .. } => "cubic",
            Self::Autoregressive { .. } => "autoregressive",
            Self::Mean { .. } => "mean",
            Self::Harmonic { .. } => "harmonic",
            Self::Nonlocal { .. } => "nonlocal",
            Self::FactorAnalysis { .. } => "factor-analysis",
            Self::NuclearNorm { .. } => "low-rank",
        }
    }

    /// The axes that the variant names.
    pub fn axes(&self) -> &[usize] {
        match self {
            Self::Linear { axis }
            | Self::Cubic { axis }
            | Self::Mean { axis }
            | Self::Autoregressive { axis }
            | Self::FactorAnalysis { axis, .. } => std::slice::from_ref(axis),
            Self::Harmonic { axes } | Self::Nonlocal { axes } => axes,
            Self::NuclearNorm { axes, .. } => axes,
        }
    }

    pub(super) fn is_low_rank(&self) -> bool {
        matches!(self, Self::FactorAnalysis { .. } | Self::NuclearNorm { .. })
    }

    pub(super) fn is_warped(&self) -> bool {
        matches!(self, Self::FactorAnalysis { is_warped: true, .. })
    }

    /// Fills those NaN in `values` that this method determines. `shape` may be that of a crop.
    pub(super) fn fill_values<T: Real>(
        &self,
        values: &mut [T],
        shape: &[usize],
        structure: &Structure,
        effort @ Effort { is_trial, observer }: Effort,
    ) -> Result<LowRankFit> {
        let units_axis = structure.units_axis;
        let part_count = structure.count_parts();
        let time_axis = structure.find_time_axis();
        match *self {
            Self::Linear { axis } => interpolate_lines(values, shape, axis, 1)?,
            Self::Cubic { axis } => interpolate_lines(values, shape, axis, 2)?,
            Self::Autoregressive { axis } => fill_by_autoregression(values, shape, axis)?,
            Self::Mean { axis } => fill_by_means(values, shape, axis)?,
            Self::Harmonic { ref axes } => {
                fill_along_axes(values, shape, axes, time_axis, &fill_smoothly)?;
            }
            Self::Nonlocal { ref axes } => {
                let control = FillControl { is_draft: is_trial, observer };
                fill_along_axes(values, shape, axes, time_axis, &|planes, missing, layout| {
                    fill_missing_with(planes, missing, layout, control)
                })?;
            }
            Self::FactorAnalysis { axis, is_warped, is_standardized } => {
                let level = usize::from(!is_trial);
                let limit = FACTOR_ITERATIONS[level];
                let control = Control { limit, tolerance: FACTOR_TOLERANCES[level], observer };
                // Each part of a complex variable is a variable of its own.
                let part_axis = (part_count > 1).then_some(shape.len() - 1);
                let variable_axes = Vec::from_iter([axis].into_iter().chain(part_axis));
                let sample_axes = list_other_axes(shape.len(), &variable_axes);
                let mut merged_shape = permute_values(shape, &sample_axes);
                merged_shape.push(shape[axis] * part_count);
                let order = [sample_axes, variable_axes].concat();
                let other_units_axis = units_axis.filter(|_| is_standardized);
                return with_standardized(values, shape, other_units_axis, &|values| {
                    with_permuted_axes(values, shape, &order, |values, _| match is_warped {
                        true => fill_by_warped_factors(values, &merged_shape, &control),
                        false => fill_by_factors(
                            values,
                            &merged_shape,
                            units_axis == Some(axis),
                            &control,
                        ),
                    })
                });
            }
            Self::NuclearNorm { axes, is_dct, is_standardized } => {
                let order = [&axes, &*list_other_axes(shape.len(), &axes)].concat();
                let units_axis = units_axis.filter(|_| is_standardized);
                return with_standardized(values, shape, units_axis, &|values| {
                    with_permuted_axes(values, shape, &order, |values, shape| {
                        fill_by_nuclear_norm(
                            values,
                            &shape[..shape.len() + 1 - part_count],
                            is_dct,
                            effort,
                        )
                    })
                });
            }
        }
        Ok(None)
    }
}

/// Applies `fill` to `values` with each slice across `axis` standardized, if there is an axis.
fn with_standardized<T: Real>(
    values: &mut [T],
    shape: &[usize],
    axis: Option<usize>,
    fill: &dyn Fn(&mut [T]) -> Result<LowRankFit>,
) -> Result<LowRankFit> {
    if axis.is_none() {
        return fill(values);
    }
    let units = Standardization::measure(values, shape, axis);
    let mut standardized = memory::try_with_capacity(shape)?;
    let pairs = values.iter().zip(units.axis.iter_indices());
    standardized.extend(pairs.map(|(&value, index)| T::from_double(units.normalize(index, value))));
    let fit = fill(&mut standardized)?;
    for ((value, filled), index) in
        values.iter_mut().zip(standardized).zip(units.axis.iter_indices())
    {
        if value.is_nan() {
            *value = units.denormalize(index, filled.to_double());
        }
    }
    Ok(fit)
}

/// Fills the NaN of `[rows, columns, tubes...]` that the known values constrain. `values` has one
/// or two real numbers for each entry.
fn fill_by_nuclear_norm<T: Real>(
    values: &mut [T],
    shape: &[usize],
    is_dct: bool,
    effort: Effort,
) -> Result<LowRankFit> {
    let is_known = |value: T| !value.is_nan();
    let tube_size = values.len() / (shape[0] * shape[1]);
    let components = Components::find(&make_slice_reader(values), [shape[0], shape[1], tube_size]);
    let is_slice_known = AxisStride { length: tube_size, stride: 1 }.flag_slices(values, is_known);
    let is_fillable = |offset: usize, value: T| {
        let tube = offset / tube_size;
        value.is_nan()
            && is_slice_known[offset % tube_size]
            && components
                .as_ref()
                .is_none_or(|graph| graph.connects(tube / shape[1], tube % shape[1]))
    };
    if !values.iter().enumerate().any(|(offset, &value)| is_fillable(offset, value)) {
        return Ok(None);
    }

    let mut options = CompletionOptions::default();
    if effort.is_trial {
        options.iterations = Some(NUCLEAR_TRIAL_ITERATIONS);
        options.tolerance = Some(NUCLEAR_TRIAL_TOLERANCE);
    }
    let mut settings = Completion::from(options);
    settings.observer = effort.observer;
    let is_complex = values.len() > shape.iter().product();
    let domain = match is_complex {
        true => TransformDomain::from_dct_flag::<Complex<T>>("completion", is_dct, shape),
        false => TransformDomain::from_dct_flag::<T>("completion", is_dct, shape),
    }?;
    let mut solution = Vec::new();
    let completed = complete_tensor(
        &settings,
        &domain,
        shape,
        &make_slice_reader(values),
        None,
        &mut solution,
    )?;

    for (offset, (value, filled)) in values.iter_mut().zip(solution).enumerate() {
        if is_fillable(offset, *value) {
            *value = filled;
        }
    }
    Ok(Some((completed.rank, completed.report)))
}
