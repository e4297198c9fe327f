//! SuKro's dictionary update by alternating least squares (ALS), which solves for all terms of one
//! mode at a time.
//!
//! With the other modes fixed, the dictionary is linear in one mode's factors. The matrix of their
//! normal equations is XXᵀ contracted with the other modes' products `factorᵀ factor`, one for each
//! pair of terms, and the right-hand side is XYᵀ contracted with the factors themselves.

use super::PatchModel;
use super::alternation::DictionaryUpdate;
use super::batch::CodedPatches;
use super::contraction::contract_other_axes;
use super::modes::Modes;
use super::odct::build_odct_factor;
use super::statistics::{RearrangedOffsets, Statistics, compute_rearranged_offsets};
use crate::kronecker::KroneckerSum;
use crate::linalg::{Matrix, MatrixMut, cholesky_solve, multiply};
use crate::support::memory;
use crate::support::simd::add_multiple;
use crate::tensor::Tensor;
use crate::{Real, Result};

/// The weight of the proximal term between a factor and its previous value, as a fraction of the
/// mean diagonal of the normal matrix. It regularizes what the codes do not determine, such as
/// unused atoms, and does not change the fixed points.
const DAMPING: f64 = 1e-3;

/// The over-relaxation factor of each update. Fixed codes keep the minimizer close to the previous
/// atoms, so the step is extrapolated beyond it. Any factor below 2 still decreases the error.
const RELAXATION: f64 = 1.8;

pub(super) struct LeastSquaresUpdate<T> {
    modes: Modes,
    term_count: usize,
    /// `[term_count, atom_count, length]` for each mode: transposed, as in the solution of the
    /// normal equations.
    factors: Vec<Tensor<T, 3>>,
    statistics: Statistics<T>,
}

impl<T: Real> LeastSquaresUpdate<T> {
    /// Initializes the first term to the ODCT. The other terms are zero in the first mode, which is
    /// solved first, and random in the other modes, so that they can become non-zero.
    pub(super) fn new(modes: &Modes, term_count: usize, seed: u64) -> Result<Self> {
        let statistics = Statistics::new(modes.shape()[0], &modes.atom_counts())?;
        let initialize_factor = |(mode, &(length, atom_count)): (usize, &(usize, usize))| {
            let shape = [term_count - 1, atom_count, length];
            let seed = seed.wrapping_mul(modes.0.len() as u64).wrapping_add(mode as u64);
            let extra_terms =
                if mode == 0 { Tensor::zeros(shape) } else { Tensor::random(shape, seed) };
            Tensor::concatenate(
                0,
                &[transpose_terms(&build_odct_factor((length, atom_count))?), extra_terms],
            )
        };
        let factors = modes.0.iter().enumerate().map(initialize_factor).collect::<Result<_>>()?;
        Ok(Self { modes: modes.clone(), term_count, factors, statistics })
    }

    /// Moves each term's norm into the factor of `mode`, so that one damping value applies to all
    /// terms.
    fn move_norms_to_mode(&mut self, mode: usize) -> Result<()> {
        for term in 0..self.term_count {
            for other_mode in (0..self.factors.len()).filter(|&other_mode| other_mode != mode) {
                let norm = self.factors[other_mode].at(0, term)?.norm();
                if norm > T::min_positive_value().sqrt() {
                    self.factors[other_mode].slice_mut(0, term..=term)?.apply(|value| value / norm);
                    self.factors[mode].slice_mut(0, term..=term)?.apply(|value| value * norm);
                }
            }
        }
        Ok(())
    }

    /// Builds the upper triangle of the normal matrix of `mode`, whose rows and columns are indexed
    /// by `(term, atom)`.
    fn build_normal_matrix(&self, mode: usize) -> Result<Vec<T>> {
        let pairs: Vec<[usize; 2]> =
            (0..self.term_count).flat_map(|a| (a..self.term_count).map(move |b| [a, b])).collect();
        let compute_products = |(other_mode, factor)| {
            if other_mode == mode { Ok(Vec::new()) } else { compute_pair_products(factor, &pairs) }
        };
        let products =
            self.factors.iter().enumerate().map(compute_products).collect::<Result<Vec<_>>>()?;
        let blocks = contract_other_axes(&self.statistics.gram, &products, mode, pairs.len())?;

        let atom_count = self.modes.0[mode].1;
        let mut matrix = memory::zeroed(&[self.term_count * atom_count; 2])?;
        for (&value, offset) in
            blocks.iter().zip(compute_block_offsets(self.term_count, atom_count, &pairs))
        {
            matrix[offset] = value;
        }
        Ok(matrix)
    }

    /// Updates the factor of `mode` from its damped normal equations. `cross` is XYᵀ, rearranged.
    fn update_factor(&mut self, mode: usize, cross: &[T]) -> Result<()> {
        self.move_norms_to_mode(mode)?;
        let mut matrix = self.build_normal_matrix(mode)?;
        let move_term_axis_last =
            |factor: &Tensor<T, 3>| factor.view().permuted([1, 2, 0]).to_tensor();
        let factors = Vec::from_iter(
            self.factors.iter().map(|factor| move_term_axis_last(factor).into_vec()),
        );
        let rhs = contract_other_axes(cross, &factors, mode, self.term_count)?;
        let factor = &mut self.factors[mode];
        let [term_count, atom_count, length] = factor.shape();
        let rhs = Tensor::from_row_major([atom_count, length, term_count], rhs);
        let mut rhs = rhs.view().permuted([2, 0, 1]).to_tensor();

        let size = term_count * atom_count;
        let trace: T = matrix.iter().step_by(size + 1).copied().sum();
        let damping = trace * T::from_double(DAMPING / size as f64);
        matrix.iter_mut().step_by(size + 1).for_each(|value| *value += damping);
        add_multiple(rhs.as_mut_slice(), damping, factor.as_slice());
        // If the statistics are too small for a finite Cholesky solution, the factor is left
        // unchanged.
        if cholesky_solve(&mut matrix, rhs.as_mut_slice(), [size, length])
            && rhs.norm_max().is_finite()
        {
            *factor += &((rhs - &*factor) * T::from_double(RELAXATION));
        }
        Ok(())
    }
}

impl<T: Real> DictionaryUpdate<T> for LeastSquaresUpdate<T> {
    fn update_dictionary(
        &mut self,
        model: &PatchModel<T>,
        mut batch: CodedPatches<'_, T>,
        forgetting_factor: f64,
    ) -> Result<PatchModel<T>> {
        // The fit is for the Kronecker sum, whose columns differ from the unit-norm atoms by
        // `model.scale()`.
        batch.scale_coefficients(model.scale());
        self.statistics.accumulate_batch(&batch, forgetting_factor);
        let RearrangedOffsets { rows, columns } =
            compute_rearranged_offsets(&self.modes.atom_counts(), &self.modes.patch_shape());
        let mut cross = vec![T::zero(); self.statistics.cross.len()];
        for (values, row) in self.statistics.cross.chunks_exact(batch.patch_len).zip(rows) {
            values.iter().zip(&columns).for_each(|(&value, column)| cross[row + column] = value);
        }
        for mode in 0..self.factors.len() {
            self.update_factor(mode, &cross)?;
        }
        PatchModel::from_kronecker(KroneckerSum::new(
            self.factors.iter().map(transpose_terms).collect(),
        )?)
    }
}

fn transpose_terms<T: Real>(factor: &Tensor<T, 3>) -> Tensor<T, 3> {
    factor.view().permuted([0, 2, 1]).to_tensor()
}

/// Computes the inner products of one mode's atoms for each pair of terms, with shape
/// `[atom_count * atom_count, pairs.len()]`.
fn compute_pair_products<T: Real>(factor: &Tensor<T, 3>, pairs: &[[usize; 2]]) -> Result<Vec<T>> {
    let [term_count, atom_count, length] = factor.shape();
    let rows = Matrix::new(factor.as_slice(), [term_count * atom_count, length]);
    let size = term_count * atom_count;
    let mut gram = memory::zeroed(&[size, size])?;
    multiply(MatrixMut::new(&mut gram, [size, size]), rows, rows.transpose());
    Ok(compute_block_offsets(term_count, atom_count, pairs).map(|offset| gram[offset]).collect())
}

/// Returns the offset of each element of `[atom_count, atom_count, pairs.len()]` in a matrix that
/// has one block for each pair of terms.
fn compute_block_offsets(
    term_count: usize,
    atom_count: usize,
    pairs: &[[usize; 2]],
) -> impl Iterator<Item = usize> {
    let size = term_count * atom_count;
    let first_block_offsets =
        (0..atom_count).flat_map(move |row| row * size..row * size + atom_count);
    first_block_offsets.flat_map(move |offset| {
        pairs.iter().map(move |[a, b]| offset + (a * size + b) * atom_count)
    })
}
