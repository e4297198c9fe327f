//! Tensor functions, and the factorizations of slices that need not be Hermitian.

use super::operations::transform_in_range;
use super::{TAlgebra, TEigen, TLu};
#[cfg(doc)]
use crate::Error;
use crate::{Result, Scalar};

/// Matrix functions of each transformed slice, for every [`TAlgebra`]. Under the DFT each is the
/// function of the block-circulant matrix (Lund 2020).
///
/// Slices may be defective, far from normal or badly scaled: they are balanced, and evaluated in
/// complex double precision. An eigenvalue counts as zero, or as real, if the rounding errors of
/// the tubes can make it so.
///
/// # Common errors
/// Each method can return those [of `TAlgebra`](TAlgebra#common-errors). All but
/// [`t_lu`](Self::t_lu) return [`Error::InvalidShape`] if the slices are not square.
pub trait TFunctions<T: Scalar, const N: usize>: TAlgebra<T, N> {
    /// The exponential: `Σ selfᵏ / k!` under the t-product.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([3, 3, 4], 0) / 10.0;
    /// assert!((a.t_exp()?.t_log()? - &a).norm() < 1e-14);
    /// assert!((a.t_exp()?.t_sqrt()? - (&a / 2.0).t_exp()?).norm() < 1e-14);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// Only the [common errors](TFunctions#common-errors).
    #[doc(alias = "expm")]
    fn t_exp(&self) -> Result<Self::Owned> {
        self.evaluate_result(transform_in_range(self)?.t_exp()?)
    }

    /// The principal logarithm, whose eigenvalues have imaginary parts in `(-π, π]`.
    ///
    /// # Errors
    /// - [`Error::Singular`] if a slice has the eigenvalue 0.
    /// - [`Error::Undefined`] if `T` is real and a slice has a negative eigenvalue. The logarithm of
    ///   the tensor [`cast`](crate::tensor::Tensor::cast) to a complex type exists.
    /// - The [common errors](TFunctions#common-errors).
    #[doc(alias = "logm")]
    fn t_log(&self) -> Result<Self::Owned> {
        self.evaluate_result(transform_in_range(self)?.t_log()?)
    }

    /// The principal square root, whose eigenvalues have arguments in `(-π/2, π/2]`, or are 0.
    ///
    /// # Errors
    /// [`Error::Undefined`] if a slice has the defective eigenvalue 0, or if `T` is real and a slice
    /// has a negative eigenvalue, and the [common errors](TFunctions#common-errors).
    #[doc(alias = "sqrtm")]
    fn t_sqrt(&self) -> Result<Self::Owned> {
        self.evaluate_result(transform_in_range(self)?.t_sqrt()?)
    }

    /// The LU factorization with partial pivoting, for slices of any shape and rank.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([4, 3, 5], 0);
    /// let TLu { p, l, u } = a.t_lu()?;
    /// assert!((p.t_product(&l)?.t_product(&u)? - a).norm() < 1e-13);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// Only the [common errors](TFunctions#common-errors).
    #[doc(alias = "lu")]
    fn t_lu(&self) -> Result<TLu<Self::Owned>> {
        transform_in_range(self)?.t_lu()?.try_map(|factor| self.evaluate_result(factor))
    }

    /// The tube, of shape `[1, 1, tubes...]`, whose transform holds the determinant of each slice.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([3, 3, 4], 0) / 10.0;
    /// assert!((a.t_exp()?.t_determinant()? - a.t_trace()?.t_exp()?).norm() < 1e-14);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// Only the [common errors](TFunctions#common-errors).
    #[doc(alias = "det")]
    fn t_determinant(&self) -> Result<Self::Owned> {
        self.evaluate_result(transform_in_range(self)?.t_determinant()?)
    }

    /// The sum of the diagonal tubes, of shape `[1, 1, tubes...]`. Its transform holds the trace of
    /// each slice.
    ///
    /// # Errors
    /// Only the [common errors](TFunctions#common-errors).
    #[doc(alias = "trace")]
    fn t_trace(&self) -> Result<Self::Owned> {
        self.sum_diagonal()
    }

    /// The eigendecomposition `self * vectors == vectors * values` of any square tensor. In each
    /// slice, the vectors have unit norm and the values are in order of decreasing modulus. The
    /// vectors of a defective eigenvalue are linearly dependent.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([3, 3, 4], 0).cast::<Complex<f64>>();
    /// let TEigen { vectors, values } = a.t_eigen_general()?;
    /// assert!((a.t_product(&vectors)? - vectors.t_product(&values)?).norm() < 1e-12);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Undefined`] if `T` is real and a real slice has complex eigenvalues, as most
    /// non-symmetric ones do, and the [common errors](TFunctions#common-errors).
    #[doc(alias = "eig")]
    fn t_eigen_general(&self) -> Result<TEigen<Self::Owned>> {
        transform_in_range(self)?.t_eigen_general()?.try_map(|factor| self.evaluate_result(factor))
    }
}

impl<T: Scalar, const N: usize, A: TAlgebra<T, N>> TFunctions<T, N> for A {}
