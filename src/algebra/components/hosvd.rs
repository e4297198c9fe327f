//! The higher-order SVD (De Lathauwer, De Moor and Vandewalle 2000), truncated sequentially
//! (Vannieuwenhoven, Vandebril and Meerbergen 2012).

use crate::algebra::mode::compute_mode_product;
use crate::linalg::compute_mode_basis;
use crate::scalar::{compute_power_of_two_scale, precompiled, to_complex_f64};
use crate::support::error::{ensure, ensure_not_negative};
use crate::support::memory;
use crate::tensor::{DynTensor, Storage, Tensor, TensorView, compute_max_abs_part, ensure_finite};
use crate::{Error, Result, Scalar};

/// The truncation of a [`Hosvd`]. By default there is none.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct HosvdOptions {
    /// The maximum length of each axis of the core.
    pub ranks: Option<Vec<usize>>,
    /// The maximum norm of the error, relative to the tensor's. `ranks` takes precedence.
    pub error: Option<f64>,
}

impl HosvdOptions {
    /// Sets [`ranks`](Self#structfield.ranks).
    pub fn ranks(self, ranks: &[usize]) -> Self {
        Self { ranks: Some(ranks.to_vec()), ..self }
    }

    /// Sets [`error`](Self#structfield.error).
    pub fn error(self, error: f64) -> Self {
        Self { error: Some(error), ..self }
    }
}

/// A Tucker decomposition with orthonormal factors: `core` times `factors[k]` along each axis `k`.
///
/// ```
/// # use tubal::prelude::*;
/// let a = Tensor::<f64, 3>::random([8, 7, 6], 0);
/// let hosvd = a.hosvd(&HosvdOptions::default().error(0.5))?;
/// assert!(hosvd.core.len() < a.len());
/// assert!((hosvd.to_tensor()? - &a).norm() <= 0.5 * a.norm());
/// # Ok::<(), tubal::Error>(())
/// ```
#[doc(alias = "tucker", alias = "mlsvd")]
#[derive(Clone, Debug)]
pub struct Hosvd<T: Scalar, const N: usize> {
    /// Without truncation, its slices along each axis are orthogonal, with decreasing norms.
    pub core: Tensor<T, N>,
    /// For each axis, orthonormal columns, `[length, rank]`.
    pub factors: Vec<Tensor<T, 2>>,
}

impl<T: Scalar, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// The higher-order SVD. Under `options.ranks`, its error is within `√N` times the smallest
    /// possible one.
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if `options.ranks` does not have `N` entries, or `options.error`
    ///   is negative or not finite.
    /// - [`Error::NotFinite`] if the tensor contains NaN or infinity.
    /// - [`Error::NoConvergence`], [`Error::Overflow`] or [`Error::TooLarge`] if an SVD does not
    ///   converge, the core overflows, or the workspace does not fit in memory.
    pub fn hosvd(&self, options: &HosvdOptions) -> Result<Hosvd<T, N>> {
        let DynHosvd { core, factors } =
            DynHosvd::new(&self.shape(), &self.to_contiguous(), options)?;
        Ok(Hosvd { core: core.into_tensor(), factors })
    }
}

impl<T: Scalar, const N: usize> Hosvd<T, N> {
    /// Multiplies the core by the factors.
    ///
    /// # Errors
    /// Those of [`Tensor::mode_product`].
    pub fn to_tensor(&self) -> Result<Tensor<T, N>> {
        Ok(multiply_factors(&self.core.shape(), self.core.as_slice(), &self.factors)?.into_tensor())
    }
}

/// [`Hosvd`] for a run-time order.
pub(crate) struct DynHosvd<T> {
    pub(crate) core: DynTensor<T>,
    pub(crate) factors: Vec<Tensor<T, 2>>,
}

impl<T: Scalar> DynHosvd<T> {
    /// [`Tensor::hosvd`] of the row-major `values` of `shape`.
    pub(crate) fn new(shape: &[usize], values: &[T], options: &HosvdOptions) -> Result<Self> {
        precompiled!(T: Scalar, decompose(shape: &[usize], values: &[T], options: &HosvdOptions) -> Result<DynHosvd<T>>)
    }
}

/// [`Hosvd::to_tensor`] for the row-major `core` of a run-time `shape`.
pub(crate) fn multiply_factors<T: Scalar>(
    shape: &[usize],
    core: &[T],
    factors: &[Tensor<T, 2>],
) -> Result<DynTensor<T>> {
    let mut product = DynTensor { shape: shape.to_vec(), values: memory::copy_to_vec(core) };
    for (axis, factor) in factors.iter().enumerate().rev() {
        let operands =
            [(&product.shape[..], &product.values[..]), (&factor.shape()[..], factor.as_slice())];
        product = compute_mode_product(operands, axis)?;
    }
    Ok(product)
}

fn decompose<T: Scalar>(
    shape: &[usize],
    values: &[T],
    options: &HosvdOptions,
) -> Result<DynHosvd<T>> {
    let max_ranks = options.ranks.as_deref().unwrap_or(shape);
    ensure!(
        max_ranks.len() == shape.len(),
        Error::invalid_parameter(
            "ranks",
            max_ranks,
            format_args!("must have one entry for each axis of shape {shape:?}")
        )
    );
    options.error.map(|error| ensure_not_negative("error", error)).transpose()?;
    ensure_finite("the tensor", shape, values)?;
    let scale = compute_power_of_two_scale::<f64>(compute_max_abs_part(values));
    // The squared error that the remaining axes may add, times `scale²`.
    let mut error_budget = None;
    let mut core: Option<DynTensor<T>> = None;
    let mut factors = Vec::new();
    for (axis, &max_rank) in max_ranks.iter().enumerate() {
        let operand @ (core_shape, core_values) =
            core.as_ref().map_or((shape, values), |core| (&core.shape[..], &core.values[..]));
        let full_rank = shape[axis].min(core_values.len() / shape[axis].max(1));
        let mut rank = full_rank.min(max_rank);
        let count = if options.error.is_some() { full_rank } else { rank };
        let basis = compute_mode_basis(core_shape, core_values, axis, count)?;
        let mut product =
            compute_mode_product([operand, (&basis.shape(), basis.as_slice())], axis)?;
        if let Some(error) = options.error {
            let mut energies = compute_slice_energies(&product, axis, scale);
            let budget =
                error_budget.get_or_insert_with(|| error * error * energies.iter().sum::<f64>());
            let allowance = *budget / (shape.len() - axis) as f64;
            let mut discarded = 0.0;
            while let Some(&energy) = energies.last()
                && (energies.len() > rank
                    || (energies.len() > 1 && discarded + energy <= allowance))
            {
                discarded += energy;
                energies.pop();
            }
            *budget -= discarded;
            rank = energies.len();
            crop_axis(&mut product, axis, rank)?;
        }
        factors.push(basis.slice(0, ..rank)?.batched_adjoint());
        core = Some(product);
    }
    let core = core.unwrap_or_else(|| DynTensor { shape: Vec::new(), values: values.to_vec() });
    Ok(DynHosvd { core, factors })
}

/// The squared norm of each slice along `axis` of `tensor * scale`.
fn compute_slice_energies<T: Scalar>(tensor: &DynTensor<T>, axis: usize, scale: f64) -> Vec<f64> {
    let mut energies = vec![0.0; tensor.shape[axis]];
    let stride = tensor.shape[axis + 1..].iter().product::<usize>().max(1);
    for (index, segment) in (0..energies.len()).cycle().zip(tensor.values.chunks(stride)) {
        energies[index] +=
            segment.iter().map(|&value| (to_complex_f64(value) * scale).norm_sqr()).sum::<f64>();
    }
    energies
}

/// Keeps the first `length` slices along `axis`.
fn crop_axis<T: Scalar>(tensor: &mut DynTensor<T>, axis: usize, length: usize) -> Result<()> {
    let DynTensor { shape, values } = tensor;
    if length < shape[axis] {
        let merged_shape =
            [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()];
        *values = TensorView::from_row_major(merged_shape, values)
            .slice(1, ..length)?
            .to_tensor()
            .into_vec();
        shape[axis] = length;
    }
    Ok(())
}
