//! Tensor functions, and the factorizations of slices that need not be Hermitian.

use super::AlgebraOptions;
use super::operands::{
    ensure_tensor_order, evaluate_result, to_array, to_complex_array, with_spectrum,
};
#[cfg(doc)]
use crate::algebra::TFunctions;
use crate::algebra::product::compute_trace;
use crate::algebra::{TEigen, TLu};
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, Precision, select_scalar};
use crate::{Result, Scalar};

/// The exponential: [`TFunctions::t_exp`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let options = AlgebraOptions::default();
/// let one = t_exp(Tensor::<f64, 3>::zeros([1, 1, 2]).into(), &options)?;
/// assert_eq!(t_sqrt(one.clone(), &options)?, one);
/// assert_eq!(t_log(one, &options)?.into_tensor::<f64, 3>()?.norm(), 0.0);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of the typed method, and the [common errors](super#common-errors).
pub fn t_exp(tensor: Array, options: &AlgebraOptions) -> Result<Array> {
    with_spectrum!(tensor, options, FUNCTION, |spectrum| evaluate_result(spectrum.t_exp()?))
}

/// The principal logarithm: [`TFunctions::t_log`]. See [`t_exp`] for an example.
///
/// # Errors
/// Those of the typed method, and the [common errors](super#common-errors).
pub fn t_log(tensor: Array, options: &AlgebraOptions) -> Result<Array> {
    with_spectrum!(tensor, options, FUNCTION, |spectrum| evaluate_result(spectrum.t_log()?))
}

/// The principal square root: [`TFunctions::t_sqrt`]. See [`t_exp`] for an example.
///
/// # Errors
/// Those of the typed method, and the [common errors](super#common-errors).
pub fn t_sqrt(tensor: Array, options: &AlgebraOptions) -> Result<Array> {
    with_spectrum!(tensor, options, FUNCTION, |spectrum| evaluate_result(spectrum.t_sqrt()?))
}

/// The LU factorization: [`TFunctions::t_lu`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(t_lu(a, &AlgebraOptions::default())?.u.shape(), [3, 3, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of the typed method, and the [common errors](super#common-errors).
pub fn t_lu(tensor: Array, options: &AlgebraOptions) -> Result<TLu<Array>> {
    with_spectrum!(tensor, options, FUNCTION, |spectrum| spectrum.t_lu()?.try_map(evaluate_result))
}

/// The determinant tube: [`TFunctions::t_determinant`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::from_vec([1, 1, 2], vec![3.0, 1.0])?);
/// assert_eq!(t_determinant(a.clone(), &AlgebraOptions::default())?, t_trace(a, None)?);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of the typed method, and the [common errors](super#common-errors).
pub fn t_determinant(tensor: Array, options: &AlgebraOptions) -> Result<Array> {
    with_spectrum!(tensor, options, SOLVE, |spectrum| evaluate_result(spectrum.t_determinant()?))
}

/// The sum of the diagonal tubes, which is the same under every transform: [`TFunctions::t_trace`].
/// See [`t_determinant`] for an example.
///
/// # Errors
/// Those of the typed method, and the [common errors](super#common-errors).
pub fn t_trace(tensor: Array, precision: Option<Precision>) -> Result<Array> {
    fn sum_diagonal<T: Scalar>(tensor: Array) -> Result<Array> {
        let tensor = tensor.into_scalar::<T>()?;
        compute_trace::<T>(tensor.shape(), tensor.as_slice()).map(to_array)
    }
    ensure_tensor_order("tensor", tensor.shape())?;
    dispatch!(Scalar, select_scalar(precision, &[tensor.element()]), sum_diagonal(tensor))
}

/// The eigendecomposition of any square tensor, converted to a complex type:
/// [`TFunctions::t_eigen_general`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([3, 3, 5], 0));
/// assert!(t_eigen_general(a, &AlgebraOptions::default())?.values.element().is_complex());
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of the typed method, and the [common errors](super#common-errors).
pub fn t_eigen_general(tensor: Array, options: &AlgebraOptions) -> Result<TEigen<Array>> {
    let tensor = to_complex_array(tensor, options.precision)?;
    with_spectrum!(tensor, options, FUNCTION, |spectrum| spectrum
        .t_eigen_general()?
        .try_map(evaluate_result))
}
