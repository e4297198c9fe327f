//! Conversions between arrays and the operands and results of the kernels.

use super::working_set::WorkingSet;
use crate::algebra::deferred::DeferredResult;
use crate::algebra::scaled::ScaledSpectrum;
use crate::dynamic::{Array, ElementType, Precision, select_scalar};
use crate::linalg::Operands;
use crate::support::error::ensure;
use crate::tensor::DynTensor;
use crate::transform::{Scaling, Transform};
use crate::{Complex, Error, Result, Scalar};

/// Returns an error unless `shape`, of the parameter `name`, has rows and columns.
pub(super) fn ensure_tensor_order(name: &'static str, shape: &[usize]) -> Result<()> {
    let order = shape.len();
    ensure!(
        order >= 2,
        Error::invalid_shape(
            name,
            shape,
            format_args!("must have order 2 or more, not order {order}")
        )
    );
    Ok(())
}

/// Returns the shape of the parameter `name`, or an error unless `matrix` has 2 axes.
pub(super) fn get_matrix_shape(name: &'static str, matrix: &Array) -> Result<[usize; 2]> {
    let shape = matrix.shape();
    shape.try_into().map_err(|_| Error::invalid_shape(name, shape, "must have 2 axes"))
}

/// Converts `left` and `right` to `T`, and applies `kernel` to them.
pub(super) fn apply_binary<T: Scalar>(
    left: Array,
    right: Array,
    kernel: &dyn Fn(Operands<T>) -> Result<DynTensor<T>>,
) -> Result<Array> {
    let left = left.into_scalar::<T>()?;
    let right = right.into_scalar::<T>()?;
    kernel([(left.shape(), left.as_slice()), (right.shape(), right.as_slice())]).map(to_array)
}

/// [`ScaledSpectrum::new`] for the parameter `name`. It frees `array` before the spectrum is used.
pub(super) fn transform_array<T: Scalar, Tr: Transform<T>>(
    name: &'static str,
    array: Array,
    transform: &Tr,
    divisor: Scaling,
    working_set: WorkingSet,
) -> Result<ScaledSpectrum<'static, T, Tr::Value>> {
    ensure_tensor_order(name, array.shape())?;
    let array = array.into_scalar::<T>()?;
    working_set.ensure_fits::<T, Tr::Value>(array.shape())?;
    ScaledSpectrum::new(array.shape(), array.as_slice(), transform, divisor)
}

/// `with_spectrum!(tensor, options, SVD, |spectrum| body)` evaluates `body` with the
/// [`ScaledSpectrum`] of the array `tensor`, if [`WorkingSet::SVD`] fits in memory.
macro_rules! with_spectrum {
    ($tensor:ident, $options:ident, $working_set:ident, |$spectrum:ident| $body:expr) => {{
        use $crate::dynamic::linalg::operands::transform_array;
        use $crate::dynamic::linalg::options::dispatch_transform;
        let working_set = $crate::dynamic::linalg::working_set::WorkingSet::$working_set;
        dispatch_transform!($options, &[$tensor.element()], |T, transform| {
            let $spectrum = transform_array::<T, _>(
                "tensor",
                $tensor,
                transform,
                Default::default(),
                working_set,
            )?;
            $body
        })
    }};
}
pub(super) use with_spectrum;

/// Converts `array` to the complex type of the precision that it is computed in.
pub(super) fn to_complex_array(array: Array, precision: Option<Precision>) -> Result<Array> {
    match select_scalar(precision, &[array.element(), ElementType::ComplexF32]) {
        ElementType::ComplexF32 => array.into_scalar::<Complex<f32>>(),
        _ => array.into_scalar::<Complex<f64>>(),
    }
}

/// Converts `tensor` to an array, without a copy.
pub(super) fn to_array<T: Scalar>(tensor: DynTensor<T>) -> Array {
    Array::new(&tensor.shape, ElementType::of::<T>(), tensor.values)
}

/// Evaluates `result` as an untransformed array.
pub(super) fn evaluate_result<T: Scalar, V: Scalar<Real = T::Real>>(
    result: DeferredResult<T, V>,
) -> Result<Array> {
    result.into_tensor().map(to_array)
}
