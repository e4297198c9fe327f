//! Factorizations, and the norms, ranks and thresholding that follow from the singular values.

use super::AlgebraOptions;
use super::operands::{evaluate_result, to_array, with_spectrum};
#[cfg(doc)]
use crate::algebra::TAlgebra;
use crate::algebra::{Sketch, TEigen, TQr, TSvd};
use crate::dynamic::{Array, ElementType};
use crate::tensor::DynTensor;
use crate::{Real, Result};

/// The thin t-SVD: [`TAlgebra::t_svd`], or with a `rank`, [`TAlgebra::t_svd_truncated`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(t_svd(a, Some(2), &AlgebraOptions::default())?.u.shape(), [4, 2, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of the typed method, and the [common errors](super#common-errors).
pub fn t_svd(tensor: Array, rank: Option<usize>, options: &AlgebraOptions) -> Result<TSvd<Array>> {
    with_spectrum!(tensor, options, SVD, |spectrum| {
        let svd = match rank {
            Some(rank) => spectrum.t_svd_truncated(rank),
            None => spectrum.t_svd(),
        };
        svd?.try_map(evaluate_result)
    })
}

/// The t-SVD that retains the fraction `energy` of the squared norm, and the `int64` rank of each
/// slice: [`TAlgebra::t_svd_retaining`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::from_vec([1, 1, 2], vec![3.0, 1.0])?);
/// let (_, ranks) = t_svd_retaining(a, 0.7, &AlgebraOptions::default())?;
/// assert_eq!(ranks.into_tensor::<f64, 3>()?.as_slice(), [1.0, 0.0]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::t_svd_retaining`], and the [common errors](super#common-errors).
pub fn t_svd_retaining(
    tensor: Array,
    energy: f64,
    options: &AlgebraOptions,
) -> Result<(TSvd<Array>, Array)> {
    with_spectrum!(tensor, options, SVD, |spectrum| {
        let (svd, ranks) = spectrum.t_svd_retaining(energy)?;
        Ok((svd.try_map(evaluate_result)?, to_rank_array(ranks)))
    })
}

/// The randomized t-SVD: [`TAlgebra::t_svd_randomized`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// let svd = t_svd_randomized(a, Sketch::new(2), &AlgebraOptions::default())?;
/// assert_eq!(svd.s.shape(), [2, 2, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::t_svd_randomized`], and the [common errors](super#common-errors).
pub fn t_svd_randomized(
    tensor: Array,
    sketch: Sketch,
    options: &AlgebraOptions,
) -> Result<TSvd<Array>> {
    with_spectrum!(tensor, options, SKETCH, |spectrum| {
        spectrum.t_svd_randomized(sketch)?.try_map(evaluate_result)
    })
}

/// The real singular values of each transformed slice: [`TAlgebra::t_singular_values`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::from_vec([1, 1, 2], vec![3.0, 1.0])?);
/// let values = t_singular_values(a, &AlgebraOptions::default())?;
/// assert_eq!(values.into_tensor::<f64, 3>()?.as_slice(), [4.0, 2.0]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::t_singular_values`], and the [common errors](super#common-errors).
pub fn t_singular_values(tensor: Array, options: &AlgebraOptions) -> Result<Array> {
    with_spectrum!(tensor, options, SINGULAR_VALUES, |spectrum| spectrum
        .t_singular_values()
        .map(to_array))
}

/// The largest singular value of any transformed slice: [`TAlgebra::t_spectral_norm`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::from_vec([1, 1, 2], vec![3.0, 1.0])?);
/// assert_eq!(t_spectral_norm(a, &AlgebraOptions::default())?, 4.0);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::t_spectral_norm`], and the [common errors](super#common-errors).
pub fn t_spectral_norm(tensor: Array, options: &AlgebraOptions) -> Result<f64> {
    with_spectrum!(tensor, options, SINGULAR_VALUES, |spectrum| spectrum
        .t_spectral_norm()
        .map(Real::to_double))
}

/// The tensor nuclear norm: [`TAlgebra::t_nuclear_norm`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::from_vec([1, 1, 2], vec![3.0, 1.0])?);
/// assert_eq!(t_nuclear_norm(a, &AlgebraOptions::default())?, 3.0);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::t_nuclear_norm`], and the [common errors](super#common-errors).
pub fn t_nuclear_norm(tensor: Array, options: &AlgebraOptions) -> Result<f64> {
    with_spectrum!(tensor, options, SINGULAR_VALUES, |spectrum| spectrum
        .t_nuclear_norm()
        .map(Real::to_double))
}

/// The `int64` rank of each transformed slice: [`TAlgebra::multi_rank`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::from_vec([1, 1, 2], vec![3.0, 1.0])?);
/// let ranks = multi_rank(a, Some(0.6), &AlgebraOptions::default())?;
/// assert_eq!(ranks.into_tensor::<f64, 3>()?.as_slice(), [1.0, 0.0]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::multi_rank`], and the [common errors](super#common-errors).
pub fn multi_rank(
    tensor: Array,
    tolerance: Option<f64>,
    options: &AlgebraOptions,
) -> Result<Array> {
    with_spectrum!(tensor, options, SINGULAR_VALUES, |spectrum| spectrum
        .multi_rank(tolerance)
        .map(to_rank_array))
}

/// The largest rank of a transformed slice: [`TAlgebra::tubal_rank`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(tubal_rank(a, None, &AlgebraOptions::default())?, 3);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::tubal_rank`], and the [common errors](super#common-errors).
pub fn tubal_rank(
    tensor: Array,
    tolerance: Option<f64>,
    options: &AlgebraOptions,
) -> Result<usize> {
    with_spectrum!(tensor, options, SINGULAR_VALUES, |spectrum| spectrum.tubal_rank(tolerance))
}

/// Singular value thresholding: [`TAlgebra::t_threshold`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::from_vec([1, 1, 2], vec![3.0, 1.0])?);
/// let result = t_threshold(a, 3.0, &AlgebraOptions::default())?;
/// assert_eq!(result.into_tensor::<f64, 3>()?.as_slice(), [0.5, 0.5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::t_threshold`], and the [common errors](super#common-errors).
pub fn t_threshold(tensor: Array, threshold: f64, options: &AlgebraOptions) -> Result<Array> {
    with_spectrum!(tensor, options, THRESHOLD, |spectrum| evaluate_result(
        spectrum.t_threshold(threshold)?
    ))
}

/// The thin t-QR factorization: [`TAlgebra::t_qr`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(t_qr(a, &AlgebraOptions::default())?.r.shape(), [3, 3, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::t_qr`], and the [common errors](super#common-errors).
pub fn t_qr(tensor: Array, options: &AlgebraOptions) -> Result<TQr<Array>> {
    with_spectrum!(tensor, options, QR, |spectrum| spectrum.t_qr()?.try_map(evaluate_result))
}

/// The lower triangular Cholesky factor: [`TAlgebra::t_cholesky`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::from_vec([1, 1, 2], vec![3.0, 1.0])?);
/// assert_eq!(t_cholesky(a, &AlgebraOptions::default())?.shape(), [1, 1, 2]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::t_cholesky`], and the [common errors](super#common-errors).
pub fn t_cholesky(tensor: Array, options: &AlgebraOptions) -> Result<Array> {
    with_spectrum!(tensor, options, CHOLESKY, |spectrum| evaluate_result(spectrum.t_cholesky()?))
}

/// The eigendecomposition of a t-symmetric tensor: [`TAlgebra::t_eigen`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::from_vec([1, 1, 2], vec![3.0, 1.0])?);
/// assert_eq!(t_eigen(a, &AlgebraOptions::default())?.values.shape(), [1, 1, 2]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::t_eigen`], and the [common errors](super#common-errors).
pub fn t_eigen(tensor: Array, options: &AlgebraOptions) -> Result<TEigen<Array>> {
    with_spectrum!(tensor, options, EIGEN, |spectrum| spectrum.t_eigen()?.try_map(evaluate_result))
}

fn to_rank_array(ranks: DynTensor<usize>) -> Array {
    let values = Vec::from_iter(ranks.values.into_iter().map(|rank| rank as i64));
    Array::new(&ranks.shape, ElementType::I64, values)
}
