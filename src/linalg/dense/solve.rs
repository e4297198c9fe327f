//! The solution `X` of `A X = B` for one finite, row-major `A` of shape `[size, size]` and `B` of
//! shape `[size, columns]`, in `O(size² (size + columns))` time.
//!
//! faer is column-major, so each solve factorizes `Aᵀ`, which has the same memory layout.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::lu::partial_pivoting as lu;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place_with_conj as solve_lower,
    solve_unit_upper_triangular_in_place_with_conj as solve_unit_upper,
    solve_upper_triangular_in_place_with_conj as solve_upper,
};
use faer::traits::ComplexField;
use faer::{Conj, MatMut, MatRef, Par};
use num_traits::Float;

use super::primitives::{BLOCKED_STRIP_WIDTH, for_each_strip};
use super::scaling::{copy_from_real, try_to_real};
use crate::scalar::precompiled;
use crate::{Real, Scalar};

/// Overwrites `rhs`, of `shape`, with `matrix⁻¹ * rhs`, by LU with partial pivoting, or by back
/// substitution if `matrix` is upper triangular. May overwrite `matrix`. Returns false if a pivot
/// is at most `size * epsilon * magnitude`.
#[must_use]
pub(crate) fn lu_solve<T: Scalar>(
    matrix: &mut [T],
    rhs: &mut [T],
    shape: [usize; 2],
    magnitude: f64,
) -> bool {
    fn solve_by_lu<T: Scalar + ComplexField>(
        matrix: &mut [T],
        rhs: &mut [T],
        [size, columns]: [usize; 2],
        pivot_tolerance: f64,
    ) -> bool {
        let has_valid_pivots = |matrix: MatRef<T>| {
            (0..size).all(|index| matrix[(index, index)].modulus().to_double() > pivot_tolerance)
        };
        if (0..size).all(|row| matrix[row * size..][..row].iter().all(T::is_zero)) {
            let upper = MatRef::from_row_major_slice(matrix, size, size);
            let rhs = MatMut::from_row_major_slice_mut(rhs, size, columns);
            let solve_strip = |rhs: MatMut<T>| solve_upper(upper, Conj::No, rhs, Par::Seq);
            return has_valid_pivots(upper)
                .then(|| for_each_strip(size, rhs, BLOCKED_STRIP_WIDTH, solve_strip))
                .is_some();
        }
        let mut factors = MatMut::from_column_major_slice_mut(matrix, size, size);
        let mut permutations = vec![0usize; 2 * size];
        let (permutation, inverse_permutation) = permutations.split_at_mut(size);
        let mut buffer = MemBuffer::new(lu::factor::lu_in_place_scratch::<usize, T>(
            size,
            size,
            Par::Seq,
            Default::default(),
        ));
        let stack = MemStack::new(&mut buffer);
        lu::factor::lu_in_place(
            factors.as_mut(),
            permutation,
            inverse_permutation,
            Par::Seq,
            stack,
            Default::default(),
        );
        if !has_valid_pivots(factors.as_ref()) {
            return false;
        }
        // P Aᵀ = L U, so A = Uᵀ Lᵀ P.
        let factors = factors.as_ref().transpose();
        let mut permuted_solution = rhs.to_vec();
        let view = MatMut::from_row_major_slice_mut(&mut permuted_solution, size, columns);
        for_each_strip(size, view, BLOCKED_STRIP_WIDTH, |mut rhs| {
            solve_lower(factors, Conj::No, rhs.as_mut(), Par::Seq);
            solve_unit_upper(factors, Conj::No, rhs, Par::Seq);
        });
        for (row, &index) in permutation.iter().enumerate() {
            rhs[index * columns..][..columns]
                .copy_from_slice(&permuted_solution[row * columns..][..columns]);
        }
        true
    }
    if let Some(mut real_matrix) = try_to_real(matrix)
        && let Some(mut solution) = try_to_real(rhs)
    {
        let is_solved = lu_solve(&mut real_matrix, &mut solution, shape, magnitude);
        copy_from_real(&solution, rhs);
        return is_solved;
    }
    let pivot_tolerance = magnitude * shape[0] as f64 * T::Real::epsilon().to_double();
    precompiled!(T: Scalar, solve_by_lu(matrix: &mut [T], rhs: &mut [T], shape: [usize; 2], pivot_tolerance: f64) -> bool)
}

/// [`lu_solve`] by Cholesky factorization, for a Hermitian `matrix`. Reads only the upper triangle,
/// and overwrites it with the factor. Returns false unless `matrix` is positive definite.
#[must_use]
pub(crate) fn cholesky_solve<T: Scalar>(
    matrix: &mut [T],
    rhs: &mut [T],
    shape: [usize; 2],
) -> bool {
    fn solve_by_cholesky<T: ComplexField>(
        matrix: &mut [T],
        rhs: &mut [T],
        shape: [usize; 2],
    ) -> bool {
        let [size, columns] = shape;
        let mut factor = MatMut::from_column_major_slice_mut(matrix, size, size);
        let workspace_size =
            llt::factor::cholesky_in_place_scratch::<T>(size, Par::Seq, Default::default());
        let result = llt::factor::cholesky_in_place(
            factor.as_mut(),
            Default::default(),
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(workspace_size)),
            Default::default(),
        );
        if result.is_ok() {
            // Aᵀ = L Lᴴ, so A = conj(L) Lᵀ.
            let rhs = MatMut::from_row_major_slice_mut(rhs, size, columns);
            for_each_strip(size, rhs, BLOCKED_STRIP_WIDTH, |mut rhs| {
                solve_lower(factor.as_ref(), Conj::Yes, rhs.as_mut(), Par::Seq);
                solve_upper(factor.as_ref().transpose(), Conj::No, rhs, Par::Seq);
            });
        }
        result.is_ok()
    }
    precompiled!(T: Scalar, solve_by_cholesky(matrix: &mut [T], rhs: &mut [T], shape: [usize; 2]) -> bool)
}

#[cfg(test)]
mod tests;
