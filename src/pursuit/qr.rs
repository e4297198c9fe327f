//! OMP for one signal in `f64`, with an explicit residual and a QR factorization of the support.
//!
//! Batch OMP squares the condition number of the support, and knows the residual norm only as a
//! difference of energies. This method does neither, and needs no Gram matrix. Each atom costs one
//! matrix-vector product with the whole dictionary.

use num_traits::Float;

use super::atoms::UnitAtoms;
use crate::linalg::{Matrix, MatrixMut, multiply};
use crate::scalar::{as_real_parts, as_real_parts_mut, count_parts};
use crate::support::simd::{add_multiple, dot};
use crate::{Real, Scalar};

/// If rounding the coefficients increases the residual norm by more than this factor, shorter
/// supports, whose coefficients are smaller, are tried.
const MAX_ROUNDING_GROWTH: f64 = 1.01;

/// The cosine of the residual with a linearly dependent atom, after this method's own rounding.
const MIN_COSINE: f64 = 32.0 * f64::EPSILON;

/// The cosine of the residual with a linearly dependent atom that was rounded to the signal's type,
/// in machine epsilons of that type.
const ROUNDED_ATOM_COSINE: f64 = 4.0;

/// The workspace of one thread.
#[derive(Default)]
pub(super) struct QrPursuit {
    support: Vec<usize>,
    /// The orthonormal factor Q, transposed: one row for each real vector of the support's atoms.
    basis: Vec<f64>,
    /// The triangular factor R, packed by columns.
    triangle: Vec<f64>,
    /// Qᵀ times the signal.
    projections: Vec<f64>,
    residual: Vec<f64>,
    correlations: Vec<f64>,
    workspace: Vec<f64>,
    /// The largest cosine of the residual with any atom, if it was too small to continue.
    rejected_cosine: f64,
}

/// The result of [`QrPursuit::encode_signal`].
pub(super) struct QrOutcome {
    /// The residual norm of the code, with its coefficients rounded to the signal's type.
    pub(super) residual_norm: f64,
    /// Whether the support meets the target with unrounded coefficients.
    pub(super) is_support_sufficient: bool,
    /// Whether it ended at atoms that are dependent to the precision of their type, but not of `f64`.
    pub(super) is_rank_limited_by_precision: bool,
}

impl QrPursuit {
    /// Encodes `signal` into `code`, stopping at `max_atoms` atoms or when the residual norm
    /// reaches `target_norm`.
    pub(super) fn encode_signal<T: Scalar>(
        &mut self,
        atoms: &UnitAtoms,
        signal: &[T],
        max_atoms: usize,
        target_norm: f64,
        code: &mut Vec<(usize, T)>,
    ) -> QrOutcome {
        self.rejected_cosine = 0.0;
        self.support.clear();
        self.basis.clear();
        self.triangle.clear();
        self.projections.clear();
        self.residual.clear();
        self.residual.extend(as_real_parts(signal).iter().map(|value| value.to_double()));
        self.correlations.resize(atoms.norms.len() * count_parts::<T>(), 0.0);

        let min_cosine = MIN_COSINE.max(ROUNDED_ATOM_COSINE * T::Real::epsilon().to_double());
        let mut exact_norm = dot(&self.residual, &self.residual).sqrt();
        loop {
            if exact_norm <= target_norm {
                let residual_norm = self.solve_prefix(atoms, signal, self.support.len(), code);
                // More atoms cannot compensate for a rounding error above the target.
                if residual_norm <= target_norm || residual_norm > exact_norm.hypot(target_norm) {
                    break;
                }
            }
            if self.support.len() == max_atoms
                || !self.add_best_atom::<T>(atoms, exact_norm, min_cosine)
            {
                break;
            }
            exact_norm = dot(&self.residual, &self.residual).sqrt();
        }

        let mut residual_norm = self.solve_prefix(atoms, signal, self.support.len(), code);
        if residual_norm > MAX_ROUNDING_GROWTH * exact_norm.max(target_norm) {
            let mut best_len = self.support.len();
            for prefix_len in (0..self.support.len()).rev() {
                let prefix_norm = self.solve_prefix(atoms, signal, prefix_len, code);
                if prefix_norm < residual_norm {
                    best_len = prefix_len;
                    residual_norm = prefix_norm;
                }
            }
            self.solve_prefix(atoms, signal, best_len, code);
        }
        QrOutcome {
            residual_norm,
            is_support_sufficient: exact_norm <= target_norm,
            is_rank_limited_by_precision: self.rejected_cosine > MIN_COSINE,
        }
    }

    /// Extends the factorization by the atom that correlates best with the residual. Returns false
    /// if the residual is orthogonal to all atoms, to within `min_cosine`.
    fn add_best_atom<T: Scalar>(
        &mut self,
        atoms: &UnitAtoms,
        residual_norm: f64,
        min_cosine: f64,
    ) -> bool {
        let part_count = count_parts::<T>();
        let vector_count = self.correlations.len();
        multiply(
            MatrixMut::new(&mut self.correlations, [1, vector_count]),
            Matrix::new(&self.residual, [1, self.residual.len()]),
            atoms.as_matrix(),
        );
        for &index in &self.support {
            self.correlations[index * part_count..][..part_count].fill(0.0);
        }
        let mut index = 0;
        let mut correlation = 0.0;
        for (candidate, parts) in self.correlations.chunks_exact(part_count).enumerate() {
            let modulus = if T::IS_COMPLEX {
                (parts[0].powi(2) + parts[1].powi(2)).sqrt()
            } else {
                parts[0].abs()
            };
            if modulus > correlation {
                index = candidate;
                correlation = modulus;
            }
        }
        if correlation <= min_cosine * residual_norm {
            self.rejected_cosine = correlation / residual_norm;
            return false;
        }

        let mut vectors = (0..part_count).map(|part| atoms.get_vector(index * part_count + part));
        let is_independent = vectors.all(|vector| self.add_vector(vector, min_cosine));
        self.support.extend(is_independent.then_some(index));
        is_independent
    }

    /// Extends the factorization by `vector`, unless less than `min_pivot` of it is independent.
    fn add_vector(&mut self, vector: &[f64], min_pivot: f64) -> bool {
        // Classical Gram-Schmidt is orthogonal to rounding error after two passes.
        let support_len = self.projections.len();
        self.basis.extend_from_slice(vector);
        self.triangle.resize(self.triangle.len() + support_len + 1, 0.0);
        let (basis, direction) = self.basis.split_at_mut(support_len * vector.len());
        let column = &mut self.triangle[support_len * (support_len + 1) / 2..];
        for _ in 0..2 {
            project_out(basis, direction, column, &mut self.workspace);
        }
        let pivot = dot(direction, direction).sqrt();
        if pivot <= min_pivot {
            return false;
        }
        column[support_len] = pivot;
        direction.iter_mut().for_each(|value| *value /= pivot);

        // The second pass keeps the residual orthogonal to the support relative to its own norm.
        let projection = dot(direction, &self.residual);
        add_multiple(&mut self.residual, -projection, direction);
        self.projections.push(projection);
        project_out(&self.basis, &mut self.residual, &mut self.projections, &mut self.workspace);
        true
    }

    /// Writes the least-squares code on the first `prefix_len` atoms of the support, and returns
    /// its residual norm. Back substitution continues from each rounded coefficient, so that earlier
    /// atoms compensate for its rounding (Babai's nearest plane algorithm).
    fn solve_prefix<T: Scalar>(
        &mut self,
        atoms: &UnitAtoms,
        signal: &[T],
        prefix_len: usize,
        code: &mut Vec<(usize, T)>,
    ) -> f64 {
        let rhs = &mut self.workspace;
        rhs.clone_from(&self.projections);
        code.clear();
        for (rank, &index) in self.support[..prefix_len].iter().enumerate().rev() {
            let mut coefficient = [T::zero()];
            for (part, value) in as_real_parts_mut(&mut coefficient).iter_mut().enumerate().rev() {
                let position = rank * count_parts::<T>() + part;
                let column = &self.triangle[position * (position + 1) / 2..][..=position];
                *value = Scalar::from_double(rhs[position] / column[position] / atoms.norms[index]);
                add_multiple(&mut rhs[..position], -value.to_double() * atoms.norms[index], column);
            }
            code.push((index, coefficient[0]));
        }
        code.reverse();
        atoms.compute_residual_norm(signal, code, rhs)
    }
}

/// Subtracts from `vector` its projection on the rows of `basis`, and adds the projection's
/// coordinates to `coordinates`.
fn project_out(
    basis: &[f64],
    vector: &mut [f64],
    coordinates: &mut [f64],
    workspace: &mut Vec<f64>,
) {
    let vector_len = vector.len();
    let row_count = basis.len() / vector_len;
    if row_count == 0 {
        return;
    }
    let basis = Matrix::new(basis, [row_count, vector_len]);
    workspace.resize(row_count, 0.0);
    multiply(
        MatrixMut::new(workspace, [1, row_count]),
        Matrix::new(vector, [1, vector_len]),
        basis.transpose(),
    );
    multiply(
        MatrixMut::new(vector, [1, vector_len]).with_accumulation(-1.0),
        Matrix::new(workspace, [1, row_count]),
        basis,
    );
    add_multiple(coordinates, 1.0, workspace);
}
