//! Factorizations, inverses, ranks and norms, written once for every order and transform.

use std::borrow::Cow;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::deferred::DeferredResult;
use super::scaled::ScaledSpectrum;
use super::{TEigen, TQr, TSvd};
#[cfg(doc)]
use crate::Error;
use crate::linalg::Sketch;
use crate::tensor::{Tensor, TensorView, unwrap_or_panic};
use crate::transform::{Scaling, Spectrum, Transform, ensure_same_transform};
use crate::{Result, Scalar};

/// The type of the transformed values of the operand type `A`.
type ValueOf<A, T, const N: usize> = <<A as TAlgebra<T, N>>::Transform as Transform<T>>::Value;

/// Matrix algebra on each transformed slice. It is implemented for a [`Tensor`] (under the DFT),
/// for a tensor [`under`](Tensor::under) another transform, and for a [`Spectrum`], whose results
/// stay in the transform domain. A tensor whose transform would overflow or underflow is rescaled,
/// so only the result has to be representable.
///
/// A `tolerance` is relative to the largest singular value of any slice: singular values up to that
/// fraction of it count as zero. `None` selects a bound on the rounding errors under an orthogonal
/// transform: `2 √(rows + columns) (2 + log₂ tube size)` times the machine epsilon of `T`.
///
/// # Common errors
/// Besides the errors that it lists, each method can return:
///
/// - [`Error::NotFinite`] if an operand contains NaN or infinity.
/// - [`Error::Overflow`] if the result overflows `T`.
/// - [`Error::TooLarge`] if the result or the workspace does not fit in memory.
/// - [`Error::NoConvergence`] if an SVD or an eigendecomposition does not converge.
/// - Any error of [`Transform::plan`] for the tube shape.
pub trait TAlgebra<T: Scalar, const N: usize>: Sized {
    /// The transform that defines the product.
    type Transform: Transform<T>;

    /// The type of results: the owned form of `Self`.
    type Owned: TAlgebra<T, N, Transform = Self::Transform, Owned = Self::Owned>
        + Clone
        + for<'a> Add<&'a Self::Owned, Output = Self::Owned>
        + for<'a> Sub<&'a Self::Owned, Output = Self::Owned>
        + Mul<T::Real, Output = Self::Owned>
        + Div<T::Real, Output = Self::Owned>
        + Neg<Output = Self::Owned>;

    /// The shape of the untransformed tensor.
    fn shape(&self) -> [usize; N];

    /// A copy of `self` in the type of results, which has the arithmetic operators.
    fn to_owned_form(&self) -> Self::Owned {
        unwrap_or_panic(self.crop_slices([usize::MAX; 2]))
    }

    /// The Frobenius norm of the untransformed tensor.
    fn norm(&self) -> T::Real;

    /// The [inner product](Tensor::inner) of the untransformed tensors.
    ///
    /// # Errors
    /// As for [`Spectrum::inner`].
    fn inner(&self, other: &impl TAlgebra<T, N, Transform = Self::Transform>) -> Result<T> {
        match self.as_tensor().zip(other.as_tensor()) {
            Some((left, right)) if self.as_transform() == other.as_transform() => {
                left.inner(&right)
            }
            _ => Spectrum::inner(&*self.to_spectrum()?, &*other.to_spectrum()?),
        }
    }

    /// The t-product, in the form of `self`. `other` may have any form under the same transform.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// fn gram<X: TAlgebra<f64, 3>>(a: &X) -> tubal::Result<X::Owned> {
    ///     a.t_transpose()?.t_product(a)
    /// }
    /// let a = Tensor::random([4, 3, 5], 0);
    /// assert!((gram(&a.spectrum()?)?.to_tensor()? - gram(&a)?).norm() < 1e-12);
    /// assert_eq!(gram(&a.under(&Dct))?.shape(), [3, 3, 5]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Spectrum::t_product`].
    fn t_product(
        &self,
        other: &impl TAlgebra<T, N, Transform = Self::Transform>,
    ) -> Result<Self::Owned>;

    /// The tensor whose transformed slices are the conjugate transposes. On a [`Tensor`] or a
    /// [`Spectrum`] it cannot fail, and their own methods of this name return no `Result`.
    ///
    /// # Errors
    /// Only the [common errors](TAlgebra#common-errors).
    fn t_transpose(&self) -> Result<Self::Owned>;

    /// Applies the transform. A [`Spectrum`] is borrowed instead.
    ///
    /// # Errors
    /// As for [`Spectrum::new`].
    fn to_spectrum(&self) -> Result<Cow<'_, Spectrum<T, N, Self::Transform>>>;

    /// The inverse of [`to_spectrum`](Self::to_spectrum).
    ///
    /// # Errors
    /// As for [`Spectrum::to_tensor`].
    fn from_spectrum(spectrum: Spectrum<T, N, Self::Transform>) -> Result<Self::Owned>;

    /// The transform of `self`.
    #[doc(hidden)]
    fn as_transform(&self) -> &Self::Transform;

    /// The untransformed tensor, unless `self` is a spectrum.
    #[doc(hidden)]
    fn as_tensor(&self) -> Option<TensorView<'_, T, N>>;

    /// The sum of the diagonal tubes.
    #[doc(hidden)]
    fn sum_diagonal(&self) -> Result<Self::Owned>;

    /// Copies at most the first `matrix_shape` rows and columns.
    #[doc(hidden)]
    fn crop_slices(&self, matrix_shape: [usize; 2]) -> Result<Self::Owned>;

    /// [`to_spectrum`](Self::to_spectrum) of `self` times a power of two that keeps it, and its
    /// quotient by the operand that was scaled by `divisor`, within the floating-point range. No
    /// other crate can name these types, which seals the trait.
    #[doc(hidden)]
    fn to_scaled_spectrum(
        &self,
        divisor: Scaling,
    ) -> Result<ScaledSpectrum<'_, T, ValueOf<Self, T, N>>>;

    /// Converts `result` to the form of `self`.
    #[doc(hidden)]
    fn evaluate_result(
        &self,
        result: DeferredResult<T, ValueOf<Self, T, N>>,
    ) -> Result<Self::Owned>;

    /// The thin t-SVD, with `min(rows, columns)` singular tubes. See [`TSvd`] for an example.
    ///
    /// # Errors
    /// Only the [common errors](TAlgebra#common-errors).
    #[doc(alias = "svd", alias = "tsvd")]
    fn t_svd(&self) -> Result<TSvd<Self::Owned>> {
        transform_in_range(self)?.t_svd()?.try_map(|factor| self.evaluate_result(factor))
    }

    /// The t-SVD of the best approximation of tubal rank `rank`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let svd = Tensor::<f64, 3>::random([6, 5, 4], 0).t_svd_truncated(2)?;
    /// assert_eq!(svd.s.shape(), [2, 2, 4]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidTransform`] if the transform is not orthogonal, and the [common
    /// errors](TAlgebra#common-errors).
    #[doc(alias = "svds")]
    fn t_svd_truncated(&self, rank: usize) -> Result<TSvd<Self::Owned>> {
        transform_in_range(self)?
            .t_svd_truncated(rank)?
            .try_map(|factor| self.evaluate_result(factor))
    }

    /// Keeps the fewest singular values of all slices that hold the fraction `energy` of the
    /// squared norm, and any that equal the smallest of those. Also returns the rank of each slice,
    /// as [`multi_rank`](Self::multi_rank) does.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([6, 5, 4], 0);
    /// let (svd, ranks) = a.t_svd_retaining(0.99)?;
    /// assert!((svd.product() - &a).norm() <= 0.1 * a.norm());
    /// assert_eq!(ranks.iter().max(), Some(svd.s.shape()[0]));
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if `energy` is not in `0.0..=1.0`.
    /// - [`Error::InvalidTransform`] if the transform is not orthogonal.
    /// - The [common errors](TAlgebra#common-errors).
    fn t_svd_retaining(&self, energy: f64) -> Result<(TSvd<Self::Owned>, Tensor<usize, N>)> {
        let (svd, ranks) = transform_in_range(self)?.t_svd_retaining(energy)?;
        Ok((svd.try_map(|factor| self.evaluate_result(factor))?, ranks.into_tensor()))
    }

    /// Approximates [`t_svd_truncated`](Self::t_svd_truncated) by a randomized SVD, whose cost
    /// scales with the target rank. See [`Sketch`] for an example.
    ///
    /// # Errors
    /// [`Error::InvalidTransform`] if the transform is not orthogonal, and the [common
    /// errors](TAlgebra#common-errors).
    #[doc(alias = "randomized_svd", alias = "svdsketch")]
    fn t_svd_randomized(&self, sketch: Sketch) -> Result<TSvd<Self::Owned>> {
        transform_in_range(self)?
            .t_svd_randomized(sketch)?
            .try_map(|factor| self.evaluate_result(factor))
    }

    /// The singular values of each transformed slice, in descending order, as
    /// `[rank, 1, tubes...]`. Under the DFT, their union is the set of singular values of the
    /// block-circulant matrix.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_vec([1, 1, 2], vec![1.0, 3.0])?;
    /// assert_eq!(a.t_singular_values()?.as_slice(), [4.0, 2.0]);
    /// assert_eq!((a.t_spectral_norm()?, a.t_nuclear_norm()?), (4.0, 3.0));
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// Only the [common errors](TAlgebra#common-errors).
    #[doc(alias = "svdvals")]
    fn t_singular_values(&self) -> Result<Tensor<T::Real, N>> {
        Ok(transform_in_range(self)?.t_singular_values()?.into_tensor())
    }

    /// The largest singular value of any transformed slice.
    ///
    /// # Errors
    /// Only the [common errors](TAlgebra#common-errors).
    fn t_spectral_norm(&self) -> Result<T::Real> {
        transform_in_range(self)?.t_spectral_norm()
    }

    /// The sum of the singular values of all slices, divided by the transform's
    /// [`gain`](crate::transform::TubePlan::gain).
    ///
    /// # Errors
    /// [`Error::InvalidTransform`] if the transform is not orthogonal, and the [common
    /// errors](TAlgebra#common-errors).
    #[doc(alias = "tnn")]
    fn t_nuclear_norm(&self) -> Result<T::Real> {
        transform_in_range(self)?.t_nuclear_norm()
    }

    /// The rank of each transformed slice, as `[1, 1, tubes...]`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let constant = Tensor::from_fn([2, 2, 3], |[i, j, _]| f64::from(i == j));
    /// assert_eq!(constant.multi_rank(None)?.as_slice(), [2, 0, 0]);
    /// assert_eq!(constant.tubal_rank(None)?, 2);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `tolerance` is negative or NaN, and the [common
    /// errors](TAlgebra#common-errors).
    fn multi_rank(&self, tolerance: Option<f64>) -> Result<Tensor<usize, N>> {
        Ok(transform_in_range(self)?.multi_rank(tolerance)?.into_tensor())
    }

    /// The largest rank of a transformed slice.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `tolerance` is negative or NaN, and the [common
    /// errors](TAlgebra#common-errors).
    #[doc(alias = "rank", alias = "matrix_rank")]
    fn tubal_rank(&self, tolerance: Option<f64>) -> Result<usize> {
        transform_in_range(self)?.tubal_rank(tolerance)
    }

    /// Singular value thresholding: subtracts `threshold` from every singular value, clamping at
    /// zero. The result minimizes `threshold · nuclear norm(x) + ½‖x − self‖²`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_vec([1, 1, 2], vec![1.0, 3.0])?;
    /// assert_eq!(a.t_threshold(3.0)?.as_slice(), [0.5, 0.5]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if `threshold` is negative or NaN.
    /// - [`Error::InvalidTransform`] if the transform is not orthogonal.
    /// - The [common errors](TAlgebra#common-errors).
    #[doc(alias = "svt", alias = "prox_tnn")]
    fn t_threshold(&self, threshold: f64) -> Result<Self::Owned> {
        self.evaluate_result(transform_in_range(self)?.t_threshold(threshold)?)
    }

    /// The thin t-QR factorization.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([5, 3, 6], 0);
    /// let TQr { q, r } = a.t_qr()?;
    /// assert!((q.t_product(&r)? - a).norm() < 1e-13);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// Only the [common errors](TAlgebra#common-errors).
    #[doc(alias = "qr")]
    fn t_qr(&self) -> Result<TQr<Self::Owned>> {
        transform_in_range(self)?.t_qr()?.try_map(|factor| self.evaluate_result(factor))
    }

    /// The Cholesky factor: the lower triangular `l` with `l * transpose(l) == self`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([8, 3, 6], 0);
    /// let gram = a.t_transpose().t_product(&a)?;
    /// let lower = gram.t_cholesky()?;
    /// assert!((lower.t_product(&lower.t_transpose())? - gram).norm() < 1e-12);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::InvalidShape`] if the slices are not square.
    /// - [`Error::NotHermitian`] if `self` is not t-symmetric.
    /// - [`Error::NotPositiveDefinite`] if it is not positive definite.
    /// - The [common errors](TAlgebra#common-errors).
    #[doc(alias = "chol", alias = "cholesky")]
    fn t_cholesky(&self) -> Result<Self::Owned> {
        self.evaluate_result(transform_in_range(self)?.t_cholesky()?)
    }

    /// The eigendecomposition of a t-symmetric tensor. A graded slice, whose rows differ widely in
    /// magnitude, uses a slower method that preserves the relative accuracy of its small
    /// eigenvalues.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([3, 3, 6], 0);
    /// let a = a.t_transpose() + a;
    /// let TEigen { vectors, values } = a.t_eigen()?;
    /// assert!((a.t_product(&vectors)? - vectors.t_product(&values)?).norm() < 1e-12);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::InvalidShape`] if the slices are not square.
    /// - [`Error::NotHermitian`] if `self` is not t-symmetric.
    /// - The [common errors](TAlgebra#common-errors).
    #[doc(alias = "eigh")]
    fn t_eigen(&self) -> Result<TEigen<Self::Owned>> {
        transform_in_range(self)?.t_eigen()?.try_map(|factor| self.evaluate_result(factor))
    }

    /// The inverse under the t-product. Rows and columns are equilibrated first, so their units do
    /// not matter.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([3, 3, 6], 0);
    /// assert!((a.t_inverse()?.t_product(&a)? - Tensor::identity([3, 3, 6])?).norm() < 1e-12);
    /// assert!((a.t_solve(&a)? - Tensor::identity([3, 3, 6])?).norm() < 1e-12);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::InvalidShape`] if the slices are not square.
    /// - [`Error::Singular`] if a slice has a pivot within the rounding error of the largest
    ///   equilibrated slice.
    /// - The [common errors](TAlgebra#common-errors).
    #[doc(alias = "inv")]
    fn t_inverse(&self) -> Result<Self::Owned> {
        self.evaluate_result(transform_in_range(self)?.t_inverse()?)
    }

    /// Solves `self * x == rhs` for `x`.
    ///
    /// # Errors
    /// - [`Error::ShapeMismatch`] if `rhs` has a different row count or tube shape.
    /// - [`Error::InvalidTransform`] if the transforms differ.
    /// - The errors of [`t_inverse`](Self::t_inverse).
    #[doc(alias = "solve", alias = "mldivide")]
    fn t_solve(
        &self,
        rhs: &impl TAlgebra<T, N, Transform = Self::Transform>,
    ) -> Result<Self::Owned> {
        let [matrix, rhs] = transform_system(self, rhs)?;
        self.evaluate_result(matrix.t_solve(rhs)?)
    }

    /// The Moore-Penrose inverse of each transformed slice.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let (a, y) = (Tensor::<f64, 3>::random([7, 3, 6], 0), Tensor::random([7, 1, 6], 1));
    /// let x = a.t_least_squares(&y, None)?;
    /// assert!((a.t_pseudo_inverse(None)?.t_product(&y)? - x).norm() < 1e-13);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `tolerance` is negative or NaN, and the [common
    /// errors](TAlgebra#common-errors).
    #[doc(alias = "pinv")]
    fn t_pseudo_inverse(&self, tolerance: Option<f64>) -> Result<Self::Owned> {
        self.evaluate_result(transform_in_range(self)?.t_pseudo_inverse(tolerance)?)
    }

    /// The minimum-norm `x` that minimizes `‖self * x − rhs‖`. Under a transform that is not
    /// orthogonal, both norms are those of the transformed tensors.
    ///
    /// # Errors
    /// - [`Error::ShapeMismatch`] if `rhs` has a different row count or tube shape.
    /// - [`Error::InvalidTransform`] if the transforms differ.
    /// - [`Error::InvalidParameter`] if `tolerance` is negative or NaN.
    /// - The [common errors](TAlgebra#common-errors).
    #[doc(alias = "lstsq", alias = "lsqminnorm")]
    fn t_least_squares(
        &self,
        rhs: &impl TAlgebra<T, N, Transform = Self::Transform>,
        tolerance: Option<f64>,
    ) -> Result<Self::Owned> {
        let [matrix, rhs] = transform_system(self, rhs)?;
        self.evaluate_result(matrix.t_least_squares(rhs, tolerance)?)
    }
}

/// The spectrum of `operand`, scaled to the floating-point range.
pub(super) fn transform_in_range<T: Scalar, const N: usize, A: TAlgebra<T, N>>(
    operand: &A,
) -> Result<ScaledSpectrum<'_, T, ValueOf<A, T, N>>> {
    operand.to_scaled_spectrum(Scaling::default())
}

/// The spectra of `matrix` and `rhs`, scaled so that the solution's is in range too.
#[allow(clippy::type_complexity)]
fn transform_system<'a, T: Scalar, const N: usize, A: TAlgebra<T, N>>(
    matrix: &'a A,
    rhs: &'a impl TAlgebra<T, N, Transform = A::Transform>,
) -> Result<[ScaledSpectrum<'a, T, ValueOf<A, T, N>>; 2]> {
    let is_same = matrix.as_transform() == rhs.as_transform();
    let matrix = transform_in_range(matrix)?;
    let rhs = rhs.to_scaled_spectrum(matrix.scaling)?;
    ensure_same_transform(is_same, [matrix.shape(), rhs.shape()], "a solve")?;
    Ok([matrix, rhs])
}
