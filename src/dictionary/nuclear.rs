//! SuKro's dictionary update as in the paper (Algorithm 1): ADMM on
//! `½‖DX − Y‖² + λ‖rearranged(D)‖*`. It runs in `f64`, since its cost does not depend on the number
//! of patches.

use super::PatchModel;
use super::alternation::DictionaryUpdate;
use super::batch::CodedPatches;
use super::modes::Modes;
use super::odct::build_odct_factor;
use super::statistics::Statistics;
use crate::kronecker::{Kronecker, KroneckerSum, Rearranged};
use crate::linalg::Shrinkage;
use crate::solver::{Admm, PenaltySchedule, Splitting};
use crate::support::error::ensure;
use crate::tensor::Tensor;
use crate::{Error, Real, Result};

/// ADMM's penalty parameter, as a fraction of the mean diagonal of XXᵀ.
const RELATIVE_PENALTY: f64 = 0.1;

/// ADMM stops when the primal residual and the change in the dictionary are both at most this
/// fraction of the dictionary's norm.
const TOLERANCE: f64 = 1e-6;

/// The regularization that limits the number of terms.
#[derive(Clone, Copy)]
pub(super) struct RankPenalty {
    /// The weight of the nuclear norm, in the squared units of the patches.
    pub(super) lambda: f64,
    /// λ is increased until at most this many terms remain.
    pub(super) max_terms: usize,
}

pub(super) struct NuclearNormUpdate<T> {
    modes: [(usize, usize); 2],
    rank_penalty: RankPenalty,
    max_steps: usize,
    statistics: Statistics<T>,
    /// The solver state for the rearranged dictionary, kept between updates as a warm start.
    admm: Admm<f64, 2>,
}

impl<T: Real> NuclearNormUpdate<T> {
    pub(super) fn new(modes: &Modes, rank_penalty: RankPenalty, max_steps: usize) -> Result<Self> {
        let [first, second] = modes.0[..] else {
            return Err(Error::invalid_parameter("modes", &modes.0, "ADMM requires two modes"));
        };
        ensure!(
            max_steps > 0,
            Error::invalid_parameter("inner_steps", max_steps, "must be at least 1")
        );
        let [patch_len, atom_count] = modes.shape();
        let statistics = Statistics::new(patch_len, &[atom_count])?;
        let initial =
            KroneckerSum::new(vec![build_odct_factor(first)?, build_odct_factor(second)?])?;
        let admm = Admm::new(
            initial.to_matrix()?.rearrange([first, second])?,
            make_constant_penalty(1.0),
        )?;
        Ok(Self { modes: [first, second], rank_penalty, max_steps, statistics, admm })
    }
}

impl<T: Real> DictionaryUpdate<T> for NuclearNormUpdate<T> {
    fn update_dictionary(
        &mut self,
        _: &PatchModel<T>,
        batch: CodedPatches<'_, T>,
        forgetting_factor: f64,
    ) -> Result<PatchModel<T>> {
        self.statistics.accumulate_batch(&batch, forgetting_factor);
        let patch_len = batch.patch_len;
        let atom_count = self.modes[0].1 * self.modes[1].1;
        let mut gram = Tensor::from_row_major([atom_count, atom_count], &self.statistics.gram[..])
            .cast::<f64>();
        let cross = Tensor::from_row_major([atom_count, patch_len], &self.statistics.cross[..])
            .cast::<f64>();
        let trace: f64 = gram.as_slice().iter().step_by(atom_count + 1).sum();
        let penalty = (RELATIVE_PENALTY * trace / atom_count as f64).max(f64::MIN_POSITIVE.sqrt());
        (0..atom_count).for_each(|atom| gram[[atom, atom]] += penalty);
        let identity = Tensor::from_fn([atom_count; 2], |[row, column]| f64::from(row == column));

        let RankPenalty { lambda, max_terms } = self.rank_penalty;
        let scale = batch.scale.to_double();
        let mut problem = NuclearNormProblem {
            modes: self.modes,
            inverse: gram.batched_solve_positive(&identity)?,
            cross: cross.batched_adjoint(),
            rank_penalty: RankPenalty { lambda: lambda * scale * scale, max_terms },
            factors: Vec::new(),
        };
        self.admm.set_penalty(make_constant_penalty(penalty));
        for _ in 0..self.max_steps {
            let previous = self.admm.solution.clone();
            let primal_residual = self.admm.step(&mut problem)?;
            if primal_residual.max((previous - &self.admm.solution).norm())
                <= TOLERANCE * self.admm.solution.norm()
            {
                break;
            }
        }
        ensure!(
            !problem.factors.is_empty(),
            Error::invalid_parameter(
                "lambda",
                lambda,
                "must be small enough to retain at least one term"
            )
        );
        let factors = problem.factors.iter().map(|factor| factor.cast()).collect();
        PatchModel::from_kronecker(KroneckerSum::new(factors)?)
    }
}

fn make_constant_penalty(value: f64) -> PenaltySchedule {
    PenaltySchedule { value, growth: 0.0, max: value }
}

struct NuclearNormProblem {
    modes: [(usize, usize); 2],
    /// `(XXᵀ + penalty · I)⁻¹`, which makes the paper's gradient step an exact solve.
    inverse: Tensor<f64, 2>,
    /// YXᵀ.
    cross: Tensor<f64, 2>,
    rank_penalty: RankPenalty,
    /// The Kronecker factors of the latest solution. Empty if it is zero.
    factors: Vec<Tensor<f64, 3>>,
}

impl Splitting<f64, 2> for NuclearNormProblem {
    fn apply_data_prox(&mut self, point: Tensor<f64, 2>, penalty: f64) -> Result<Tensor<f64, 2>> {
        let rhs = point.unrearrange(self.modes)? * penalty + &self.cross;
        rhs.batched_product(&self.inverse)?.rearrange(self.modes)
    }

    fn apply_regularizer_prox(
        &mut self,
        point: Tensor<f64, 2>,
        penalty: f64,
    ) -> Result<Tensor<f64, 2>> {
        let svd = point.batched_svd()?;
        let values = svd.values.as_slice();
        let largest_discarded = values.get(self.rank_penalty.max_terms).copied().unwrap_or(0.0);
        let threshold = largest_discarded.max(self.rank_penalty.lambda / penalty);
        let shrunk_values = Shrinkage::soft(threshold).shrink_values(values);
        let term_count = shrunk_values.len();
        self.factors.clear();
        if term_count == 0 {
            return Ok(Tensor::zeros(point.shape()));
        }
        let [left, right] = [&svd.u, &svd.v].map(|vectors| {
            Tensor::from_fn([term_count, vectors.shape()[0]], |[term, index]| {
                vectors[[index, term]] * shrunk_values[term].sqrt()
            })
        });
        let solution = left.batched_adjoint().batched_product(&right)?;
        for (vectors, (length, atom_count)) in [left, right].into_iter().zip(self.modes) {
            // vec() stacks columns.
            let factor = vectors.reshape([term_count, atom_count, length])?;
            self.factors.push(factor.permute([0, 2, 1])?.to_tensor());
        }
        Ok(solution)
    }
}
