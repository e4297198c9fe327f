//! The eigendecomposition `A V = V Λ` of a general matrix, by back substitution on its Schur form.

use super::balance::{Balancing, shift_complex};
use super::schur::Schur;
use super::square::{Square, add_row, divide, normalize, sum_products, to_modulus, to_phase};
use super::uncertainty::Uncertainty;
use super::{Complex64, Failure};

/// Back substitution rescales a vector with a larger entry, because it can grow without bound.
const MAX_ENTRY: f64 = 1e50;

/// A smaller imaginary part of a unit eigenvector can be an artefact of a defective eigenvalue.
const MIN_IMAGINARY_NORM: f64 = 0.1;

/// Returns the unit eigenvectors, as columns, and the eigenvalues, by decreasing modulus. `matrix`
/// is balanced and multiplied by `2^shift`, and the eigenvalues keep that factor. If `is_real`, the
/// result must be real.
pub(super) fn compute_eigenpairs(
    matrix: &Square,
    shift: i32,
    balancing: &Balancing,
    entry_variances: &[f64],
    is_real: bool,
) -> Result<(Square, Vec<Complex64>), Failure> {
    let size = matrix.size;
    let schur = Schur::new(matrix.clone())?;
    let uncertainty = Uncertainty::new(matrix, &schur, entry_variances);
    let mut solutions = Square::from_scalar(size, 0.0);
    for index in 0..size {
        let eigenvalue = schur.get_eigenvalue(index);
        if is_real && !uncertainty.can_reach(&schur, index, eigenvalue.re) {
            let value = shift_complex(eigenvalue, -shift);
            let reason = format!(
                "its eigenvalue {value:.3e} is not real, so convert the tensor to a complex type"
            );
            return Err(Failure::Undefined { function: "real eigendecomposition", reason });
        }
        substitute_back(&schur, &uncertainty, &mut solutions.row_mut(index)[..=index]);
    }
    let conjugate_basis = Square::from_fn(size, |row, column| schur.basis[[row, column]].conj());
    let balanced_vectors = solutions.multiply(&conjugate_basis);
    let mut order = Vec::from_iter(0..size);
    let get_modulus = |index| to_modulus(schur.get_eigenvalue(index));
    order.sort_by(|&a, &b| get_modulus(b).total_cmp(&get_modulus(a)));
    let mut vectors = Vec::from_iter(order.iter().map(|&index| {
        let mut vector = balancing.revert_vector(balanced_vectors.row(index));
        normalize(&mut vector);
        let largest = vector.iter().max_by(|a, b| a.norm_sqr().total_cmp(&b.norm_sqr()));
        let phase = largest.map_or(Complex64::ONE, |&entry| to_phase(entry).conj());
        vector.iter_mut().for_each(|entry| *entry *= phase);
        vector
    }));
    if is_real {
        select_real_vectors(&mut vectors);
    }
    let values = order.iter().map(|&index| schur.get_eigenvalue(index)).collect();
    Ok((Square::from_fn(size, |row, column| vectors[column][row]), values))
}

/// Fills `vector` with the eigenvector of the triangle for the eigenvalue at `vector.len() - 1`.
fn substitute_back(schur: &Schur, uncertainty: &Uncertainty, vector: &mut [Complex64]) {
    let index = vector.len() - 1;
    let eigenvalue = schur.get_eigenvalue(index);
    vector[index] = Complex64::ONE;
    for row in (0..index).rev() {
        let sum = sum_products(&schur.triangle.row(row)[row + 1..], &vector[row + 1..]);
        let gap = eigenvalue - schur.get_eigenvalue(row);
        let gap_deviation =
            uncertainty.get_deviation([row; 2]) + uncertainty.get_deviation([index; 2]);
        let compute_sum_deviation = || -> f64 {
            let columns = row + 1..=index;
            columns
                .map(|column| uncertainty.get_deviation([row, column]) * to_modulus(vector[column]))
                .sum()
        };
        // A quotient of two rounding errors would make a repeated eigenvalue's vectors dependent.
        if to_modulus(gap) <= gap_deviation && to_modulus(sum) <= compute_sum_deviation() {
            continue;
        }
        let min_gap = (f64::EPSILON * to_modulus(eigenvalue))
            .max(to_modulus(sum) / (MAX_ENTRY * MAX_ENTRY))
            .max(f64::MIN_POSITIVE);
        vector[row] = divide(sum, if to_modulus(gap) < min_gap { min_gap.into() } else { gap });
        if to_modulus(vector[row]) > MAX_ENTRY {
            normalize(vector);
        }
    }
}

/// Replaces each eigenvector of a real matrix with its real or its imaginary part. Those of a
/// repeated eigenvalue can be complex, so the part that is further from the earlier vectors is kept.
fn select_real_vectors(vectors: &mut [Vec<Complex64>]) {
    let mut orthonormal_basis: Vec<Vec<Complex64>> = Vec::new();
    for vector in vectors {
        let mut residual = vector.clone();
        for direction in &orthonormal_basis {
            let weight = sum_products(&residual, direction);
            add_row(&mut residual, -weight, direction);
        }
        let imaginary_norm = vector.iter().map(|entry| entry.im.powi(2)).sum::<f64>().sqrt();
        let excess: f64 = residual.iter().map(|entry| entry.im.powi(2) - entry.re.powi(2)).sum();
        let keeps_imaginary = imaginary_norm > MIN_IMAGINARY_NORM && excess > 0.0;
        for values in [&mut *vector, &mut residual] {
            for entry in values.iter_mut() {
                *entry = if keeps_imaginary { entry.im } else { entry.re }.into();
            }
            normalize(values);
        }
        orthonormal_basis.push(residual);
    }
}
