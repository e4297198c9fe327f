//! A sum of Kronecker products as a [`LinearOperator`], and its least-squares problems.

use super::KroneckerSum;
use crate::algebra::TAlgebra;
use crate::solver::{LinearOperator, Lsqr, Stop};
use crate::support::error::ensure;
use crate::tensor::{Storage, Tensor, TensorView, ensure_finite};
use crate::{Error, Real, Result, Scalar};

/// The tolerance of LSQR, in machine epsilons. With less, rounding errors can enter the null space
/// of a rank-deficient sum.
const TOLERANCE_EPSILONS: f64 = 32.0;

/// Its input and output are one column.
impl<T: Scalar> LinearOperator<T> for KroneckerSum<T> {
    fn input_shape(&self) -> Vec<usize> {
        vec![self.shape()[1], 1]
    }

    fn output_shape(&self) -> Vec<usize> {
        vec![self.shape()[0], 1]
    }

    fn apply(&self, input: &[T], output: &mut [T]) -> Result<()> {
        self.ensure_lengths(input, output)?;
        let product = Self::apply(self, &TensorView::from_row_major([input.len(), 1], input))?;
        output.copy_from_slice(product.as_slice());
        Ok(())
    }

    fn apply_adjoint(&self, output: &[T], input: &mut [T]) -> Result<()> {
        self.ensure_lengths(input, output)?;
        let product =
            Self::apply_adjoint(self, &TensorView::from_row_major([output.len(), 1], output))?;
        input.copy_from_slice(product.as_slice());
        Ok(())
    }
}

impl<T: Scalar> KroneckerSum<T> {
    /// The minimum-norm `x` that minimizes `‖self x − rhs‖` for each column of `rhs`, without the
    /// explicit matrix. One term is solved directly, by the pseudo-inverses of its factors. More
    /// are solved by [`Lsqr`], which also serves problems that need damping. It can treat singular
    /// values below about 100 machine epsilons of the largest as zero, which is 1e-5 in `f32`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let (b, c) = (Tensor::<f64, 2>::random([6, 3], 0), Tensor::random([5, 2], 1));
    /// let sum = KroneckerSum::from_terms(&[[b, c]])?;
    /// let x = Tensor::random([6, 4], 2);
    /// assert!((sum.least_squares(&sum.apply(&x)?)? - x).norm() < 1e-12);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::ShapeMismatch`] if the row count of `rhs` is not the matrix's.
    /// - [`Error::NotFinite`] if `rhs` contains NaN or infinity.
    /// - [`Error::NoConvergence`] if a sum of several terms is too ill-conditioned for LSQR.
    /// - [`Error::Overflow`] or [`Error::TooLarge`] if the result overflows or does not fit in memory.
    #[doc(alias = "lstsq")]
    pub fn least_squares(&self, rhs: &Tensor<T, 2, impl Storage<T>>) -> Result<Tensor<T, 2>> {
        self.solve_columns(rhs.view())
    }

    fn solve_columns(&self, rhs: TensorView<T, 2>) -> Result<Tensor<T, 2>> {
        let shape @ [rows, columns] = self.shape();
        ensure!(
            rhs.shape()[0] == rows,
            Error::shape_mismatch(
                ("rhs", &rhs.shape()),
                ("self", &shape),
                "the row counts must be equal"
            )
        );
        ensure_finite("`rhs`", &rhs.shape(), &rhs.to_contiguous())?;
        if self.terms() == 1 {
            let invert_factor = |factor: &Tensor<T, 3>| {
                let inverse = factor.view().permuted([1, 2, 0]).t_pseudo_inverse(None)?;
                let [rows, columns, _] = inverse.shape();
                inverse.reshape([1, rows, columns])
            };
            return Self::new(self.factors().iter().map(invert_factor).collect::<Result<_>>()?)?
                .apply(&rhs);
        }
        let epsilon = <T::Real as num_traits::Float>::epsilon().to_double();
        let solver = Lsqr::new().tolerance(TOLERANCE_EPSILONS * epsilon);
        let mut solutions = Tensor::try_zeros([rhs.shape()[1], columns])?;
        for (column, x) in rhs.axis_iter(1)?.zip(solutions.as_mut_slice().chunks_mut(columns)) {
            ensure!(
                solver.solve_in_place(self, &column.to_contiguous(), x)?.stop == Stop::Converged,
                Error::no_convergence("LSQR iteration", "the Kronecker sum", &shape, &[])
            );
        }
        Ok(solutions.view().permuted([1, 0]).to_tensor())
    }
}
