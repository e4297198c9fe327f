//! The public operations on a tensor's frontal slices.

use super::batch::{Factorization, LinearSolver, NoiseFloor, multiply_slices, solve_slices};
use super::operands::{
    Operands, SliceLocation, SliceLocator, compute_product_shape, with_matrix_shape,
};
use super::range::multiply_in_range;
#[cfg(doc)]
use crate::Error;
use crate::scalar::precompiled;
use crate::support::memory;
use crate::tensor::{DynTensor, Storage, Tensor, compute_max_abs_part};
use crate::{Result, Scalar};

/// The thin SVD of each frontal slice: `slice = u * diag(values) * adjoint(v)`, with
/// `rank = min(rows, columns)`.
#[derive(Clone, Debug)]
pub struct Svd<T: Scalar, const N: usize> {
    /// Orthonormal columns, `[rows, rank, tubes...]`.
    pub u: Tensor<T, N>,
    /// The singular values in descending order, `[rank, 1, tubes...]`.
    pub values: Tensor<T::Real, N>,
    /// Orthonormal columns, `[columns, rank, tubes...]`.
    pub v: Tensor<T, N>,
}

impl<T: Scalar, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// The matrix product of each pair of frontal slices: `[rows, inner, tubes...]` times
    /// `[inner, columns, tubes...]` gives `[rows, columns, tubes...]`.
    ///
    /// # Errors
    /// - [`Error::ShapeMismatch`] if the inner dimensions or the tube shapes differ.
    /// - [`Error::NotFinite`] if an operand contains NaN or infinity.
    /// - [`Error::Overflow`] if the product overflows.
    /// - [`Error::TooLarge`] if the product does not fit in memory.
    ///
    /// # Examples
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let row = Tensor::from_vec([1, 2], vec![1.0, 2.0])?;
    /// assert_eq!(row.batched_product(&row.batched_adjoint())?[[0, 0]], 5.0);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    #[doc(alias("matmul", "bmm", "pagemtimes"))]
    pub fn batched_product(&self, other: &Tensor<T, N, impl Storage<T>>) -> Result<Tensor<T, N>> {
        const { assert!(N >= 2, "a product needs rows and columns") };
        let left = self.to_contiguous();
        let right = other.to_contiguous();
        Ok(compute_batched_product([(&self.shape(), &left), (&other.shape(), &right)])?
            .into_tensor())
    }

    /// The conjugate transpose of each frontal slice.
    #[doc(alias("ctranspose", "pagectranspose"))]
    pub fn batched_adjoint(&self) -> Tensor<T, N> {
        const { assert!(N >= 2, "a frontal slice needs rows and columns") };
        let axes = with_matrix_shape(std::array::from_fn(|axis| axis), [1, 0]);
        let mut adjoint = self.view().permuted(axes).to_tensor();
        if T::IS_COMPLEX {
            adjoint.apply(T::conjugate);
        }
        adjoint
    }

    /// Solves `self.batched_product(x) == rhs` for `x`, by LU factorization with partial pivoting.
    ///
    /// # Errors
    /// - [`Error::InvalidShape`] if the slices are not square.
    /// - [`Error::ShapeMismatch`] if `rhs` has a different row count or tube shape.
    /// - [`Error::NotFinite`] if an operand contains NaN or infinity.
    /// - [`Error::Singular`] if a slice is singular to working precision.
    /// - [`Error::Overflow`] if the solution overflows.
    /// - [`Error::TooLarge`] if the solution does not fit in memory.
    ///
    /// # Examples
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_vec([2, 2], vec![0.0, 2.0, 4.0, 0.0])?;
    /// let x = a.batched_solve(&Tensor::from_vec([2, 1], vec![6.0, 4.0])?)?;
    /// assert_eq!(x.as_slice(), [1.0, 3.0]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    #[doc(alias("solve", "mldivide", "pagemldivide"))]
    pub fn batched_solve(&self, rhs: &Tensor<T, N, impl Storage<T>>) -> Result<Tensor<T, N>> {
        self.solve_with(
            LinearSolver::Lu { magnitude: None },
            rhs,
            &make_slice_locator(self.shape()),
        )
    }

    /// [`batched_solve`](Self::batched_solve) for Hermitian positive definite slices, by Cholesky.
    /// A slice may be given by its upper triangle alone, with zeros below the diagonal.
    ///
    /// # Errors
    /// - [`Error::NotHermitian`] if a slice is not Hermitian to half of its digits.
    /// - [`Error::NotPositiveDefinite`] if a slice is not positive definite.
    /// - The errors of [`batched_solve`](Self::batched_solve), except [`Error::Singular`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_vec([1, 1], vec![4.0])?;
    /// assert_eq!(a.batched_solve_positive(&a)?[[0, 0]], 1.0);
    /// assert!((-&a).batched_solve_positive(&a).is_err());
    /// # Ok::<(), tubal::Error>(())
    /// ```
    #[doc(alias("cho_solve", "posv"))]
    pub fn batched_solve_positive(
        &self,
        rhs: &Tensor<T, N, impl Storage<T>>,
    ) -> Result<Tensor<T, N>> {
        self.solve_with(
            LinearSolver::Cholesky(NoiseFloor::None),
            rhs,
            &make_slice_locator(self.shape()),
        )
    }

    /// The thin singular value decomposition of each frontal slice.
    ///
    /// # Errors
    /// - [`Error::NotFinite`] if the tensor contains NaN or infinity.
    /// - [`Error::NoConvergence`] if the SVD of a slice does not converge.
    /// - [`Error::Overflow`] if a singular value overflows.
    /// - [`Error::TooLarge`] if the factors do not fit in memory.
    ///
    /// # Examples
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let svd = Tensor::from_vec([2, 1], vec![3.0f64, 4.0])?.batched_svd()?;
    /// assert!((svd.values[[0, 0]] - 5.0).abs() < 1e-14);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    #[doc(alias("svd", "pagesvd"))]
    pub fn batched_svd(&self) -> Result<Svd<T, N>> {
        let [u, values, v] =
            self.factorize(Factorization::Svd, &make_slice_locator(self.shape()))?;
        Ok(Svd { u, values: values.map(|value| value.to_complex().re), v })
    }

    /// Solves the system of each slice with `solver`. `slice_locator` locates a slice for errors.
    pub(crate) fn solve_with(
        &self,
        solver: LinearSolver,
        rhs: &Tensor<T, N, impl Storage<T>>,
        slice_locator: SliceLocator,
    ) -> Result<Tensor<T, N>> {
        const { assert!(N >= 2, "a frontal slice needs rows and columns") };
        let mut solution = Tensor::try_zeros(rhs.shape())?;
        let lhs_shape = self.shape();
        let rhs_shape = rhs.shape();
        let matrices = self.to_contiguous();
        let rhs = rhs.to_contiguous();
        let operands = [(&lhs_shape[..], &*matrices), (&rhs_shape[..], &*rhs)];
        let target = solution.as_mut_slice();
        precompiled!(T: Scalar, solve_slices(solver: LinearSolver, operands: Operands<T>, target: &mut [T], slice_locator: SliceLocator) -> Result<()>)?;
        Ok(solution)
    }
}

/// [`Tensor::batched_product`] on run-time shapes.
pub(crate) fn compute_batched_product<T: Scalar>(operands: Operands<T>) -> Result<DynTensor<T>> {
    let [(left_shape, _), (right_shape, _)] = operands;
    let shape = compute_product_shape(left_shape, right_shape)?;
    let mut values = memory::zeroed(&shape)?;
    let dimensions = [left_shape[0], left_shape[1], right_shape[1]];
    multiply_in_range(operands, &mut values, &shape, &|[left, right], target| {
        multiply_slices(target, left, right, dimensions)?;
        Ok(compute_max_abs_part(target).is_finite())
    })?;
    Ok(DynTensor { shape, values })
}

/// Returns the [`SliceLocator`] for a tensor of `shape`.
fn make_slice_locator<const N: usize>(shape: [usize; N]) -> impl Fn(usize) -> SliceLocation + Sync {
    move |offset| SliceLocation::new("the tensor", &shape, offset)
}
