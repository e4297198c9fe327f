//! The parameters that all slices of a tensor share, and the dispatch to the kernels.

use super::balance::{Balancing, shift_complex};
use super::eigenvectors::compute_eigenpairs;
use super::exponential::compute_exponential;
use super::lu::Lu;
use super::roots::RootProblem;
use super::square::Square;
use super::{Complex64, Failure};
use crate::linalg::operands::SliceLocation;
use crate::linalg::range::compute_exponent;
use crate::{Error, Result};

/// Magnitudes are scaled to within this base-2 exponent, so that their squares are in range.
const MAX_EXPONENT: i32 = 128;

/// A function of each slice. Each variant lists its results, for slices that hold an operand times
/// a factor.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SliceFunction {
    /// `[exp]` of the operand.
    Exponential,
    /// `[log]` of the operand.
    Logarithm,
    /// `[root]` of the slice.
    SquareRoot,
    /// `[vectors, values]` of the slice, with `values` as a column.
    Eigen,
    /// `[p, l, u]` of the slice.
    Lu,
    /// `[determinant]` of the operand.
    Determinant,
}

impl SliceFunction {
    /// The name of the result, for error messages.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Exponential => "the exponential",
            Self::Logarithm => "the logarithm",
            Self::SquareRoot => "the square root",
            Self::Eigen => "the eigendecomposition",
            Self::Lu => "the LU factorization",
            Self::Determinant => "the determinant",
        }
    }

    /// Returns the `[rows, columns]` of each result.
    pub(crate) fn get_result_shapes(self, [rows, columns]: [usize; 2]) -> Vec<[usize; 2]> {
        let rank = rows.min(columns);
        match self {
            Self::Exponential | Self::Logarithm | Self::SquareRoot => vec![[rows, rows]],
            Self::Eigen => vec![[rows, rows], [rows, 1]],
            Self::Lu => vec![[rows, rows], [rows, rank], [rank, columns]],
            Self::Determinant => vec![[1, 1]],
        }
    }

    /// An upper bound on the number of `Complex<f64>` copies of a slice that one evaluation holds.
    pub(crate) fn count_working_copies(self) -> f64 {
        if matches!(self, Self::Lu | Self::Determinant) { 1.0 } else { 14.0 }
    }
}

pub(crate) struct FunctionJob {
    function: SliceFunction,
    matrix_shape: [usize; 2],
    /// The slices hold the operand times `2^operand_shift`.
    operand_shift: i32,
    /// The kernels work on the balanced slices times `2^range_shift`.
    range_shift: i32,
    balancing: Balancing,
    /// The squared rounding error of each entry of the matrices that the kernels work on.
    entry_variances: Vec<f64>,
    tolerance: f64,
    is_real_tensor: bool,
}

impl FunctionJob {
    /// `magnitudes` holds the largest value of each transformed tube, and `tolerance` the relative
    /// rounding error of a tube.
    pub(crate) fn new(
        function: SliceFunction,
        matrix_shape: [usize; 2],
        magnitudes: &[f64],
        tolerance: f64,
        operand_shift: i32,
        is_real_tensor: bool,
    ) -> Self {
        let is_balanced = !matches!(function, SliceFunction::Lu | SliceFunction::Determinant);
        let size = if is_balanced { matrix_shape[0] } else { 0 };
        let balancing = Balancing::new(&magnitudes[..size * size], size);
        let balanced = balancing.apply(&|offset| magnitudes[offset].into(), 0).values;
        let exponent = compute_exponent(balanced.iter().map(|value| value.re).fold(0.0, f64::max));
        let range_shift = exponent.clamp(-MAX_EXPONENT, MAX_EXPONENT) - exponent;
        let to_variance = |value| (shift_complex(value, range_shift).re * tolerance).powi(2);
        Self {
            function,
            matrix_shape,
            operand_shift,
            range_shift,
            balancing,
            entry_variances: balanced.into_iter().map(to_variance).collect(),
            tolerance,
            is_real_tensor,
        }
    }

    /// Returns the row-major results for `slice`, consecutively. They are not finite if they
    /// overflow. `is_self_conjugate` says that the transform makes this slice of a real tensor real.
    pub(crate) fn evaluate(
        &self,
        slice: Vec<Complex64>,
        is_self_conjugate: bool,
        locate_slice: &dyn Fn() -> SliceLocation,
    ) -> Result<Vec<Complex64>> {
        self.run_kernel(slice, is_self_conjugate).map_err(|failure| {
            let SliceLocation { what, shape, slice_index } = locate_slice();
            match failure {
                Failure::NoConvergence => {
                    Error::no_convergence("Schur decomposition", what, &shape, &slice_index)
                }
                Failure::Singular => {
                    let reason = "an eigenvalue is zero to working precision, and has no logarithm";
                    Error::singular(what, &shape, &slice_index, reason)
                }
                Failure::Undefined { function, reason } => {
                    Error::Undefined { function, what, shape, slice_index, reason }
                }
            }
        })
    }

    fn run_kernel(
        &self,
        slice: Vec<Complex64>,
        is_self_conjugate: bool,
    ) -> Result<Vec<Complex64>, Failure> {
        let &Self { matrix_shape, operand_shift, range_shift, .. } = self;
        let balancing = &self.balancing;
        let load_slice = |shift| balancing.apply(&|offset| slice[offset], shift);
        Ok(match self.function {
            SliceFunction::Lu => Lu::new(slice, matrix_shape).to_factors(),
            SliceFunction::Determinant => {
                vec![Lu::new(slice, matrix_shape).compute_determinant(-operand_shift)]
            }
            SliceFunction::Exponential => {
                balancing.revert(&compute_exponential(load_slice(-operand_shift))?, 0).values
            }
            SliceFunction::Logarithm => {
                let logarithm =
                    self.make_root_problem(&load_slice(range_shift)).compute_logarithm()?;
                balancing.revert(&logarithm, 0).values
            }
            SliceFunction::SquareRoot => {
                let root =
                    self.make_root_problem(&load_slice(range_shift)).compute_square_root()?;
                balancing.revert(&root, -range_shift / 2).values
            }
            SliceFunction::Eigen => {
                let (Square { mut values, .. }, eigenvalues) = compute_eigenpairs(
                    &load_slice(range_shift),
                    operand_shift + range_shift,
                    balancing,
                    &self.entry_variances,
                    self.is_real_tensor && is_self_conjugate,
                )?;
                values.extend(
                    eigenvalues.into_iter().map(|value| shift_complex(value, -range_shift)),
                );
                values
            }
        })
    }

    fn make_root_problem<'a>(&'a self, matrix: &'a Square) -> RootProblem<'a> {
        RootProblem {
            matrix,
            shift: self.operand_shift + self.range_shift,
            entry_variances: &self.entry_variances,
            tolerance: self.tolerance,
            is_real: self.is_real_tensor,
        }
    }
}
