//! Robust PCA.

use super::missing::align_mask;
use super::options::{
    LowRankOptions, find_common_units, get_default_tolerance, get_default_window,
};
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, Data, ElementType, Warning};
use crate::restore::{RobustPca, RobustPcaOptions, Separated};
use crate::solver::{Observer, Report, Stop};
use crate::tensor::compute_max_abs_part;
use crate::{Real, Result};

/// The form in which [`robust_pca`] returns the sparse part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SparseFormat {
    /// Signed values, of the type that is computed in.
    #[default]
    Signed,
    /// Absolute values, of the type that is computed in.
    Magnitudes,
    /// Absolute values, rounded to this integer type.
    RoundedMagnitudes(ElementType),
    /// No sparse part, which saves its memory.
    Omitted,
}

/// The result of [`robust_pca`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SeparatedData {
    /// The low-rank part, with the input's axes and form.
    pub low_rank: Data,
    /// The sparse part, with the input's axes, unless it is [omitted](SparseFormat::Omitted).
    pub sparse: Option<Array>,
    /// The maximum of the sparse part, for [`SparseFormat::Magnitudes`].
    pub max_magnitude: Option<f64>,
    /// The shape `[rows, columns, tubes...]` that was decomposed.
    pub tensor_shape: Vec<usize>,
    /// The fraction of zeros in the sparse part.
    pub sparsity: f64,
    /// The tubal rank of the low-rank part.
    pub rank: usize,
    /// The λ that was used, in the first window if there are several.
    pub lambda: f64,
    /// The solver's stop reason, iteration count and objective.
    pub report: Report,
    /// Those of [`Warning::NotConverged`], [`Warning::NotSeparable`] and
    /// [`Warning::UndeterminedValues`] that apply.
    pub warnings: Vec<Warning>,
}

/// Decomposes `data` into a low-rank and a sparse part, as [`RobustPca::run`] does. By default a
/// video is solved in windows of 64 frames, and 8-bit data to a tolerance of 1e-4. Axes that are
/// labelled as space or time are never standardized. `mask` marks missing values, as in
/// [`complete`](crate::dynamic::complete).
///
/// ```
/// use tubal::dynamic::{SparseFormat, robust_pca};
/// use tubal::io::Data;
/// use tubal::prelude::*;
///
/// let mut video = Tensor::from_fn([20, 12, 16], |[_, y, x]| (9 * y + x) as f32);
/// video[[7, 3, 4]] = 255.0;
/// let video = Data::from(video).with_axes("tyx")?;
/// let format = SparseFormat::Signed;
/// let parts = robust_pca(video, None, &Default::default(), &Default::default(), format, None)?;
/// assert_eq!(parts.tensor_shape, [12 * 16, 20]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// If `data` is complex and `sparse_format` asks for magnitudes, and the errors of [`LowRankOptions::resolve_roles`] and
/// [`Arranged::separate`](crate::io::Arranged::separate).
#[doc(alias = "rpca")]
pub fn robust_pca(
    data: Data,
    mask: Option<Data>,
    solver_options: &RobustPcaOptions,
    options: &LowRankOptions,
    sparse_format: SparseFormat,
    observer: Option<&dyn Observer>,
) -> Result<SeparatedData> {
    let roles = options.resolve_roles(&data)?;
    let solver_options = RobustPcaOptions {
        window: solver_options.window.or(get_default_window(&data, &roles)),
        tolerance: solver_options.tolerance.or(get_default_tolerance(&data.form)),
        ..*solver_options
    };
    let mask = mask
        .map(|mask| roles.arrange_mask(align_mask(mask, &data, options.channel_axis)?))
        .transpose()?;
    let has_common_unit = find_common_units(&data, &roles);
    let settings =
        RobustPca { options: solver_options, observer, has_common_unit, mask: mask.as_ref() };
    let Data { array, form } = data;
    let tensor_shape = roles.tensor_shape();
    let scalar = options.select_scalar(&form);
    let sparse_element = match sparse_format {
        SparseFormat::Signed | SparseFormat::Magnitudes => Some(scalar),
        SparseFormat::RoundedMagnitudes(element) => Some(element),
        SparseFormat::Omitted => None,
    };
    let element = options.element.unwrap_or(scalar);
    let Separated {
        low_rank,
        mut sparse,
        outliers,
        rank,
        lambda,
        undetermined,
        is_separable,
        report,
    } = options.arrange_array(array, &form, roles)?.separate(&settings, element, sparse_element)?;
    let max_magnitude = match sparse_format {
        SparseFormat::Magnitudes => {
            Some(dispatch!(Real, scalar, convert_to_magnitudes(&mut sparse))?)
        }
        _ => None,
    };
    let sparsity = 1.0 - outliers as f64 / tensor_shape.iter().product::<usize>() as f64;
    let warnings = [
        Warning::from_report(report),
        (!is_separable && report.stop == Stop::Converged)
            .then_some(Warning::NotSeparable { rank, density: 1.0 - sparsity }),
        (undetermined > 0).then_some(Warning::UndeterminedValues { count: undetermined }),
    ];
    Ok(SeparatedData {
        low_rank: Data { array: low_rank, form },
        sparse: sparse_element.map(|_| sparse),
        max_magnitude,
        sparsity,
        tensor_shape,
        rank,
        lambda,
        report,
        warnings: warnings.into_iter().flatten().collect(),
    })
}

/// Replaces the elements of `array`, of type `T`, by their absolute values, and returns the maximum.
fn convert_to_magnitudes<T: Real>(array: &mut Array) -> Result<f64> {
    let values: &mut [T] = bytemuck::cast_slice_mut(array.as_bytes_mut());
    values.iter_mut().for_each(|value| *value = value.abs());
    Ok(compute_max_abs_part(values))
}
