//! Completion by minimizing the tensor nuclear norm of the data as it is given.

use std::borrow::Cow;

use super::windows::SharedRows;
use crate::algebra::Under;
use crate::restore::low_rank::bit_set::AtomicBitSet;
use crate::restore::low_rank::domain::TransformDomain;
use crate::restore::low_rank::nuclear::{DataTerm, RecoveryMetrics};
use crate::restore::low_rank::recover::{RecoveryControl, impl_recovery_setters, recover_low_rank};
use crate::restore::low_rank::samples::{
    SampleReader, append_part_axis, count_missing_values, make_slice_reader,
};
use crate::restore::low_rank::window::OutputSink;
use crate::scalar::{from_real_parts, precompiled};
use crate::solver::{Observer, Report};
#[cfg(feature = "cli")]
use crate::support::arguments::parse_non_negative;
use crate::support::error::ensure_not_negative;
use crate::tensor::{Storage, Tensor, strided};
use crate::transform::Transform;
use crate::{Real, Result, Scalar};

/// The options of [`Completion`], whose setters describe them in full.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[non_exhaustive]
pub struct CompletionOptions {
    /// The noise's standard deviation: the maximum RMS difference between the result and the known
    /// values [default: 0]
    #[cfg_attr(feature = "cli", arg(long, value_name = "S"))]
    #[cfg_attr(feature = "cli", arg(value_parser = parse_non_negative, allow_hyphen_values = true))]
    pub sigma: Option<f64>,
    /// The maximum number of columns to solve jointly [default: 64 frames of a video, else all]
    #[cfg_attr(feature = "cli", arg(long, value_name = "COLUMNS"))]
    pub window: Option<usize>,
    // The CLI shares the flags of the next two fields with convolutional inpainting.
    /// The maximum number of iterations [default: 500]
    #[cfg_attr(feature = "cli", arg(skip))]
    pub iterations: Option<usize>,
    /// The relative tolerance on the residual [default: 1e-4 for 8-bit data, else 1e-5 in f32 and
    /// 1e-7 in f64]
    #[cfg_attr(feature = "cli", arg(skip))]
    pub tolerance: Option<f64>,
}

/// Settings for imputing a real or complex tensor's missing entries by nuclear norm minimization.
///
/// An offset of over 64 times the data's spread is subtracted first, and added to the result. Fill
/// values such as -9999 or 9.97e36, which a wide gap separates from all others, are returned
/// unchanged and do not affect the other entries.
///
/// ```
/// # use tubal::prelude::*;
/// let whole = Tensor::<f64, 3>::random([30, 2, 8], 0).t_product(&Tensor::random([2, 30, 8], 1))?;
/// let hidden = Tensor::<f64, 3>::random(whole.shape(), 2).map(|draw| draw > 0.5);
///
/// let completed = Completion::new().missing(&hidden).run(&whole)?;
/// assert!((completed.tensor - &whole).norm() < 1e-5 * whole.norm());
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
#[doc(alias = "impute", alias = "inpaint", alias = "fillmissing")]
pub struct Completion<'a> {
    options: CompletionOptions,
    mask: Option<MissingMask<'a>>,
    pub(crate) observer: Option<&'a dyn Observer>,
}

impl From<CompletionOptions> for Completion<'_> {
    fn from(options: CompletionOptions) -> Self {
        Self { options, ..Self::default() }
    }
}

/// A mask that is true at missing entries, before broadcasting.
#[derive(Clone, Debug)]
pub(super) struct MissingMask<'a> {
    shape: Vec<usize>,
    /// In row-major order.
    values: Cow<'a, [bool]>,
}

impl<'a> MissingMask<'a> {
    pub(super) fn new<const N: usize>(mask: &'a Tensor<bool, N, impl Storage<bool>>) -> Self {
        Self { shape: mask.shape().to_vec(), values: mask.to_contiguous() }
    }

    /// Broadcasts this mask to `shape`.
    pub(super) fn to_bit_set(&self, shape: &[usize]) -> Result<AtomicBitSet> {
        let strides = strided::compute_broadcast_strides("missing", &self.shape, shape)?;
        AtomicBitSet::from_mask(&self.values, shape, &strides)
    }
}

/// The result of completion.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Completed<Filled> {
    /// The completed tensor. Its known entries are unchanged unless [`sigma`](Completion::sigma) is
    /// positive.
    pub tensor: Filled,
    /// The tubal rank of the low-rank estimate.
    pub rank: usize,
    /// The number of entries that were NaN or masked.
    pub missing: usize,
    /// The number of entries that low rank does not determine: in an empty row or column, or under a
    /// regular mask. They are NaN, or 0 in an integer type. [`Imputation`](super::Imputation) fills
    /// them from their neighbors.
    pub unreached: usize,
    /// The row and the column of one of those entries.
    pub unreached_index: Option<[usize; 2]>,
    /// The solver's stop reason, iteration count and objective, which is the nuclear norm.
    pub report: Report,
}

impl<'a> Completion<'a> {
    impl_recovery_setters!('a);

    /// Also treats entries as missing where `mask` is true. Axes of length 1 are broadcast.
    pub fn missing<const N: usize>(self, mask: &'a Tensor<bool, N, impl Storage<bool>>) -> Self {
        Self { mask: Some(MissingMask::new(mask)), ..self }
    }

    /// Sets the noise's standard deviation: the result may differ from the known entries by this
    /// root mean square, in their units. The default is 0.
    pub fn sigma(mut self, sigma: f64) -> Self {
        self.options.sigma = Some(sigma);
        self
    }

    /// Fills the NaN and masked entries of `&tensor` under the DFT, or of
    /// `tensor.under(&transform)` under another orthogonal transform. Entries that low rank does not
    /// determine are NaN in the result: check [`Completed::unreached`].
    ///
    /// # Errors
    ///
    /// - [`InvalidShape`](crate::Error::InvalidShape) if `tensor` is empty or has fewer than 2
    ///   axes.
    /// - [`ShapeMismatch`](crate::Error::ShapeMismatch) if the mask does not broadcast to `tensor`.
    /// - [`NotFinite`](crate::Error::NotFinite) if a known entry is infinite.
    /// - [`InvalidData`](crate::Error::InvalidData) if all entries are missing.
    /// - [`InvalidParameter`](crate::Error::InvalidParameter) if a setting is out of range.
    /// - [`InvalidTransform`](crate::Error::InvalidTransform) if the transform is not orthogonal.
    /// - [`Overflow`](crate::Error::Overflow) if the result overflows `T`.
    /// - [`NoConvergence`](crate::Error::NoConvergence) if the SVD of a slice fails.
    /// - [`TooLarge`](crate::Error::TooLarge) if the workspace exceeds the available memory.
    /// - Any error from planning the transform for the tubes of `tensor`.
    pub fn run<'t, T: Scalar, const N: usize, Tr: Transform<T>>(
        &self,
        tensor: impl Into<Under<T, N, Tr, &'t [T]>>,
    ) -> Result<Completed<Tensor<T, N>>> {
        let completion = self;
        let input = tensor.into();
        let mut values = Vec::new();
        let tensor_shape = input.tensor().shape();
        let data = &*input.tensor().to_contiguous();
        let domain = &TransformDomain::new("completion", input.transform(), &tensor_shape)?;
        let shape = &tensor_shape[..];
        let data = &make_slice_reader(data);
        let extra_mask = None;
        let output = &mut values;
        let completed = precompiled!(
            T::Real as R,
            complete_tensor(
                completion: &Completion<'_>,
                domain: &TransformDomain<R>,
                shape: &[usize],
                data: SampleReader<R>,
                extra_mask: Option<AtomicBitSet>,
                output: &mut dyn OutputSink<R>,
            ) -> Result<Completed<()>>
        )?;
        Ok(completed.with_tensor(Tensor::from_row_major(tensor_shape, from_real_parts(values))))
    }
}

impl Completed<()> {
    /// Attaches `tensor` to these metrics.
    pub(crate) fn with_tensor<Filled>(self, tensor: Filled) -> Completed<Filled> {
        let Self { rank, missing, unreached, unreached_index, report, .. } = self;
        Completed { tensor, rank, missing, unreached, unreached_index, report }
    }
}

/// [`Completion::run`] for a run-time `shape`. Entries set in `extra_mask` are also missing. Writes
/// the result to `output`.
pub(crate) fn complete_tensor<T: Real>(
    settings: &Completion<'_>,
    domain: &TransformDomain<T>,
    shape: &[usize],
    data: SampleReader<T>,
    extra_mask: Option<AtomicBitSet>,
    output: &mut dyn OutputSink<T>,
) -> Result<Completed<()>> {
    let sigma = settings.options.sigma.unwrap_or(0.0);
    ensure_not_negative("sigma", sigma)?;
    let mut masks = Vec::from_iter(extra_mask);
    masks.extend(settings.mask.as_ref().map(|mask| mask.to_bit_set(shape)).transpose()?);
    let data = &|offset, segment: &mut [T]| {
        data(offset, segment);
        masks.iter().for_each(|mask| mask.mark_missing(offset, segment, domain.part_count));
    };
    let missing = count_missing_values("the known entries", shape, domain.part_count, data)?;
    let shape = &append_part_axis(shape, domain.part_count);
    let control = settings.make_control();
    let solve = |control: &RecoveryControl,
                 shape: &[usize],
                 data: SampleReader<T>,
                 output: &mut dyn OutputSink<T>| {
        recover_low_rank(control, DataTerm::NoiseBound(sigma), domain, shape, data, output, None)
    };
    let window_count = shape[1].div_ceil(control.window.filter(|&len| len > 0).unwrap_or(shape[1]));
    let shared_rows = SharedRows::complete(shape, window_count, data, &|shape, data| {
        let mut values = Vec::new();
        solve(
            &RecoveryControl { window: None, observer: None, ..control },
            shape,
            data,
            &mut values,
        )?;
        Ok(values)
    })?;
    let data = &|offset, segment: &mut [T]| {
        data(offset, segment);
        shared_rows.fill_segment(offset, segment);
    };
    let RecoveryMetrics { rank, unreached, unreached_index, report, .. } =
        solve(&control, shape, data, output)?;
    Ok(Completed { tensor: (), rank, missing, unreached, unreached_index, report })
}
