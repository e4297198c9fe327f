//! Inverses, linear systems and least squares.

use super::operands::{evaluate_result, transform_array, with_spectrum};
use super::options::{AlgebraOptions, dispatch_transform};
use super::working_set::WorkingSet;
use crate::Result;
#[cfg(doc)]
use crate::algebra::TAlgebra;
use crate::dynamic::Array;
use crate::transform::Scaling;

/// The inverse under the t-product: [`TAlgebra::t_inverse`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([3, 3, 5], 0));
/// assert_eq!(t_inverse(a, &AlgebraOptions::default())?.shape(), [3, 3, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::t_inverse`], and the [common errors](super#common-errors).
pub fn t_inverse(tensor: Array, options: &AlgebraOptions) -> Result<Array> {
    with_spectrum!(tensor, options, INVERSE, |spectrum| evaluate_result(spectrum.t_inverse()?))
}

/// The Moore-Penrose inverse: [`TAlgebra::t_pseudo_inverse`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(t_pseudo_inverse(a, None, &AlgebraOptions::default())?.shape(), [3, 4, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::t_pseudo_inverse`], and the [common errors](super#common-errors).
pub fn t_pseudo_inverse(
    tensor: Array,
    tolerance: Option<f64>,
    options: &AlgebraOptions,
) -> Result<Array> {
    with_spectrum!(tensor, options, PSEUDO_INVERSE, |spectrum| evaluate_result(
        spectrum.t_pseudo_inverse(tolerance)?
    ))
}

/// Solves `tensor * x == rhs` for `x`: [`TAlgebra::t_solve`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([3, 3, 5], 0));
/// let rhs = Array::from(Tensor::<f64, 3>::random([3, 1, 5], 1));
/// assert_eq!(t_solve(a, rhs, &AlgebraOptions::default())?.shape(), [3, 1, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::t_solve`], and the [common errors](super#common-errors).
pub fn t_solve(tensor: Array, rhs: Array, options: &AlgebraOptions) -> Result<Array> {
    dispatch_transform!(options, &[tensor.element(), rhs.element()], |T, transform| {
        let matrix = transform_array::<T, _>(
            "tensor",
            tensor,
            transform,
            Scaling::default(),
            WorkingSet::SOLVE,
        )?;
        let rhs = transform_array("rhs", rhs, transform, matrix.scaling, WorkingSet::RHS)?;
        evaluate_result(matrix.t_solve(rhs)?)
    })
}

/// The minimum-norm `x` that minimizes `‖tensor * x − rhs‖`: [`TAlgebra::t_least_squares`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// let rhs = Array::from(Tensor::<f64, 3>::random([4, 1, 5], 1));
/// assert_eq!(t_least_squares(a, rhs, None, &AlgebraOptions::default())?.shape(), [3, 1, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`TAlgebra::t_least_squares`], and the [common errors](super#common-errors).
pub fn t_least_squares(
    tensor: Array,
    rhs: Array,
    tolerance: Option<f64>,
    options: &AlgebraOptions,
) -> Result<Array> {
    dispatch_transform!(options, &[tensor.element(), rhs.element()], |T, transform| {
        let matrix = transform_array::<T, _>(
            "tensor",
            tensor,
            transform,
            Scaling::default(),
            WorkingSet::PSEUDO_INVERSE,
        )?;
        let rhs = transform_array("rhs", rhs, transform, matrix.scaling, WorkingSet::RHS)?;
        evaluate_result(matrix.t_least_squares(rhs, tolerance)?)
    })
}
