//! The results of the factorizations. Each factor has the representation of the input: a tensor, a
//! tensor under a transform, or a spectrum.

use super::TAlgebra;
use super::operations::transform_in_range;
#[cfg(doc)]
use crate::Error;
use crate::tensor::unwrap_or_panic;
use crate::transform::{Orthogonal, ensure_same_transform};
use crate::{Result, Scalar};

/// The thin t-SVD: `u * s * transpose(v)`.
///
/// ```
/// # use tubal::prelude::*;
/// let a = Tensor::<f64, 4>::random([3, 5, 8, 8], 0);
/// let svd = a.t_svd()?;
/// assert_eq!((svd.u.shape(), svd.v.shape()), ([3, 3, 8, 8], [5, 3, 8, 8]));
/// assert_eq!(svd.truncate(2).product().tubal_rank(None)?, 2);
/// # Ok::<(), tubal::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TSvd<F> {
    /// Orthonormal lateral slices, `[rows, rank, tubes...]`.
    pub u: F,
    /// `[rank, rank, tubes...]`. Each transformed slice is diagonal, with singular values in
    /// descending order.
    pub s: F,
    /// Orthonormal lateral slices, `[columns, rank, tubes...]`.
    pub v: F,
}

impl<F> TSvd<F> {
    /// Keeps the first `rank` singular tubes, or all if there are fewer. Their product is the best
    /// approximation of that tubal rank. The type [`Matrices`](crate::transform::Matrices) does not
    /// guarantee orthogonality, so under it use [`t_svd_truncated`](TAlgebra::t_svd_truncated).
    pub fn truncate<T: Scalar, const N: usize>(&self, rank: usize) -> Self
    where
        F: TAlgebra<T, N, Owned = F, Transform: Orthogonal>,
    {
        let crop_factor = |factor: &F, rows| unwrap_or_panic(factor.crop_slices([rows, rank]));
        Self {
            u: crop_factor(&self.u, usize::MAX),
            s: crop_factor(&self.s, rank),
            v: crop_factor(&self.v, usize::MAX),
        }
    }

    /// `u * s * transpose(v)`.
    ///
    /// # Panics
    /// If [`try_product`](Self::try_product) returns an error.
    pub fn product<T: Scalar, const N: usize>(&self) -> F
    where
        F: TAlgebra<T, N, Owned = F>,
    {
        unwrap_or_panic(self.try_product())
    }

    /// The fallible form of [`product`](Self::product).
    ///
    /// # Errors
    /// [`Error::Overflow`] if the result overflows `T`, or [`Error::TooLarge`] if it does not fit
    /// in memory. Factors that the caller modified can also cause the errors of
    /// [`Spectrum::t_product`](crate::transform::Spectrum::t_product).
    pub fn try_product<T: Scalar, const N: usize>(&self) -> Result<F>
    where
        F: TAlgebra<T, N, Owned = F>,
    {
        let s = transform_in_range(&self.s)?;
        let u = self.u.to_spectrum()?;
        let v = self.v.to_spectrum()?;
        for factor in [&u, &v] {
            let is_same = factor.transform() == self.s.as_transform();
            ensure_same_transform(is_same, [factor.core.shape(), s.shape()], "a product")?;
        }
        self.s.evaluate_result(s.multiply_between(&u.core, &v.core)?)
    }

    /// Converts each factor with `convert`.
    pub(crate) fn try_map<G>(self, convert: impl Fn(F) -> Result<G>) -> Result<TSvd<G>> {
        Ok(TSvd { u: convert(self.u)?, s: convert(self.s)?, v: convert(self.v)? })
    }
}

/// The thin t-QR factorization: `q * r`, with `rank = min(rows, columns)`.
#[derive(Clone, Debug)]
pub struct TQr<F> {
    /// Orthonormal lateral slices, `[rows, rank, tubes...]`.
    pub q: F,
    /// Upper triangular, `[rank, columns, tubes...]`. Its transformed diagonal is non-negative.
    pub r: F,
}

impl<F> TQr<F> {
    /// Converts each factor with `convert`.
    pub(crate) fn try_map<G>(self, convert: impl Fn(F) -> Result<G>) -> Result<TQr<G>> {
        Ok(TQr { q: convert(self.q)?, r: convert(self.r)? })
    }
}

/// The t-LU factorization: `p * l * u`, with `rank = min(rows, columns)`.
#[derive(Clone, Debug)]
pub struct TLu<F> {
    /// `[rows, rows, tubes...]`. Each transformed slice is a permutation matrix.
    pub p: F,
    /// Lower triangular, `[rows, rank, tubes...]`. Its transformed diagonal is 1.
    pub l: F,
    /// Upper triangular, `[rank, columns, tubes...]`.
    pub u: F,
}

impl<F> TLu<F> {
    /// Converts each factor with `convert`.
    pub(crate) fn try_map<G>(self, convert: impl Fn(F) -> Result<G>) -> Result<TLu<G>> {
        Ok(TLu { p: convert(self.p)?, l: convert(self.l)?, u: convert(self.u)? })
    }
}

/// An eigendecomposition: `tensor * vectors == vectors * values`.
#[derive(Clone, Debug)]
pub struct TEigen<F> {
    /// The eigenvectors, as lateral slices. Those of [`t_eigen`](TAlgebra::t_eigen) are orthonormal.
    pub vectors: F,
    /// Each transformed slice is diagonal. The eigenvalues of [`t_eigen`](TAlgebra::t_eigen) are
    /// real and in descending order.
    pub values: F,
}

impl<F> TEigen<F> {
    /// Converts each factor with `convert`.
    pub(crate) fn try_map<G>(self, convert: impl Fn(F) -> Result<G>) -> Result<TEigen<G>> {
        Ok(TEigen { vectors: convert(self.vectors)?, values: convert(self.values)? })
    }
}
