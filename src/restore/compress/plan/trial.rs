//! The estimate for a core that was rotated by unquantized factors.

use rayon::prelude::*;

use super::estimate::{CostTable, Estimate, Goal, Histogram};
use super::spectrum::{MAX_SCALE, Spectrum, VECTOR_OVERHEAD_BITS};
use crate::restore::compress::transforms::basis::Direction;
use crate::restore::compress::transforms::rotation::Rotation;
use crate::support::fork_join::EraseJoins;

/// The maximum number of alternations between the step and the ranks.
const MAX_ALTERNATION_COUNT: usize = 4;
/// The alternation ends when the step changes by less than this fraction.
const MAX_STEP_CHANGE: f64 = 0.15;

/// A factor that was applied in full, of which `rank` vectors are worth their bits.
pub(super) struct TrialFactor {
    pub(super) spectrum: Spectrum,
    pub(super) rank: usize,
    /// The unit vectors that quantization would round.
    directions: Vec<Vec<f64>>,
}

impl TrialFactor {
    /// Rotates the `values` of `spectrum`'s region by all of its vectors.
    pub(super) fn apply(spectrum: Spectrum, values: &mut [f64]) -> Self {
        let rank = spectrum.energies.len();
        let (rotation, factor) =
            Rotation::quantize(spectrum.region, &spectrum.vectors, &vec![MAX_SCALE; rank]);
        rotation.apply(values, Direction::Forward);
        let to_direction =
            |levels: Vec<i64>| levels.into_iter().map(|level| level as f64 / MAX_SCALE).collect();
        Self { spectrum, rank, directions: factor.into_iter().map(to_direction).collect() }
    }

    /// Sets the rank that minimizes the cost of the factor and of the rotated `values`, and returns
    /// that cost.
    pub(super) fn select_rank(&mut self, values: &[f64], table: &CostTable) -> f64 {
        let rows = table.compute_row_costs(values, self.spectrum.region);
        let full_rank = self.directions.len();
        let scales = self.spectrum.compute_scales(full_rank, table.step);
        let mut cost: f64 = rows.iter().map(|[coded, _]| coded).sum();
        let vector_costs =
            Vec::from_iter(self.directions.iter().zip(scales).map(|(direction, scale)| {
                table.sum_costs(direction, scale * table.step) + VECTOR_OVERHEAD_BITS
            }));
        cost += vector_costs.iter().sum::<f64>();
        let mut best_cost = cost;
        self.rank = full_rank;
        // A lower rank mixes the later rows, which is harmless only if they are quantized to zero.
        for (rank, [coded, zeroed]) in rows.iter().enumerate().rev() {
            cost += zeroed - coded - vector_costs.get(rank).unwrap_or(&0.0);
            if rank < full_rank && cost < best_cost {
                best_cost = cost;
                self.rank = rank;
            }
        }
        best_cost
    }

    pub(super) fn into_plan(self) -> Option<(Spectrum, usize)> {
        (self.rank > 0).then_some((self.spectrum, self.rank))
    }
}

/// Selects the ranks of `factors` and the step for the rotated `core`, starting from `step`.
pub(super) fn evaluate_trial(
    core: &[f64],
    factors: &mut [TrialFactor],
    goal: Goal,
    step: f64,
) -> Estimate {
    let core_histogram = Histogram::new(core);
    let solve = |factors: &[TrialFactor], step: f64| {
        let mut histogram = core_histogram.clone();
        for TrialFactor { spectrum, rank, directions } in factors {
            let scales = spectrum.compute_scales(*rank, step);
            directions
                .iter()
                .zip(scales)
                .for_each(|(direction, scale)| histogram.add_scaled(direction, scale * step));
        }
        histogram.solve(goal)
    };
    let mut estimate = solve(factors, step);
    for _ in 0..MAX_ALTERNATION_COUNT {
        let table = CostTable::new(estimate.step);
        factors.par_iter_mut().erase_joins().for_each(|factor| {
            let region = factor.spectrum.region;
            factor.select_rank(&core[region.offset..][..region.value_count()], &table);
        });
        estimate = solve(factors, table.step);
        if (estimate.step / table.step).ln().abs() < MAX_STEP_CHANGE {
            break;
        }
    }
    estimate
}
