//! The group lasso (ℓ2,1) penalty, for groups that may span blocks and signals.
//!
//! It uses the variational form of the norm: `‖x‖` is the minimum of `(‖x‖² / size + size) / 2`
//! over `size > 0`. With each group's `size` fixed, the penalty is a ridge, and the ordinary sweeps
//! apply. Between sweeps `size` is set to the group's norm plus a step along the subgradient of its
//! codes, which lets it reach and leave zero.

mod partition;

use rayon::prelude::*;

use self::partition::{ComponentBlock, FilterScale, GroupPartition};
use super::filters::{PreparedFilters, SweepOptions, WorkingSetPolicy};
use super::layout::BlockLayout;
use super::signal_state::SignalState;
use crate::convolutional::solvers::prior::GroupPenalty;
use crate::solver::{Evaluation, KktResidual, Momentum};
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::{Error, Real, Result};

/// The initial step of a group's size along the subgradient, as a fraction of the exact step for an
/// isolated group.
const INITIAL_STEP: f64 = 0.2;

/// Momentum causes occasional increases of the objective, which alone must not reduce the step
/// below this.
const MIN_MOMENTUM_STEP: f64 = 0.02;

/// Each round starts with at least this step, without which a zero group could never leave zero.
const MIN_ROUND_STEP: f64 = 1e-6;

/// Momentum may shrink a size to at most this fraction. A size of zero would delete the group's
/// codes, which under a filter of large norm are small but explain much of the signal.
const MIN_EXTRAPOLATED_FRACTION: f64 = 0.5;

/// An overlong step makes a size oscillate through zero, which could be mistaken for convergence to
/// zero. So codes are pruned, and a round ends, only after this many consecutive sweeps without an
/// increase of the objective.
const MIN_STABLE_SWEEPS: usize = 4;

/// The maximum number of sweeps that a round adds to reach `MIN_STABLE_SWEEPS`.
const MAX_EXTRA_SWEEPS: usize = 64;

/// The factor on the step after the objective increases.
const STEP_DECAY: f64 = 0.7;

/// The relative increase of the objective that is attributed to rounding, in units of ε.
const ROUNDING_MARGIN: f64 = 16.0;

pub(super) struct GroupSolver<T> {
    partition: GroupPartition,
    /// Each signal's residual with all codes zero.
    signals: Vec<Vec<T>>,
    weight: f64,
    filter_scales: Vec<FilterScale>,
    step: f64,
    objective: f64,
    /// The groups that have a code in the working set.
    groups: Vec<Group>,
    /// The number of `groups` in each component.
    group_counts: Vec<usize>,
    /// The ridge weight of each group.
    ridges: Vec<T>,
}

#[derive(Clone, Copy, Default)]
struct Group {
    /// The squared norm of its codes.
    code_energy: f64,
    /// The squared norm of their subgradients.
    subgradient_energy: f64,
    size: f64,
}

impl<T: Real> GroupSolver<T> {
    /// Creates the solver for codes of `shape`, under filters whose norms before normalization were
    /// `norms`. The `states` must have no codes.
    pub(super) fn new(
        layout: &BlockLayout,
        GroupPenalty { axes, weight }: GroupPenalty<'_>,
        shape: &[usize],
        norms: &[T],
        states: &[SignalState<T>],
    ) -> Result<Self> {
        let partition = GroupPartition::new::<T>(layout, axes, shape)?;
        let compute_square = |norm: &T| norm.to_double().powi(2).max(f64::MIN_POSITIVE);
        let filter_scales = norms
            .iter()
            .map(compute_square)
            .map(|squared_norm| FilterScale {
                squared_norm,
                inverse_squared_norm: squared_norm.recip(),
            })
            .collect();
        let signals = states.iter().map(|state| state.residual.clone()).collect();
        let objective = states.iter().map(SignalState::compute_fidelity).sum();
        Ok(Self {
            partition,
            signals,
            weight,
            filter_scales,
            step: INITIAL_STEP,
            objective,
            groups: Vec::new(),
            group_counts: Vec::new(),
            ridges: Vec::new(),
        })
    }

    /// Like [`PreparedFilters::run_round`], but for all signals in lockstep.
    pub(super) fn run_round(
        &mut self,
        filters: &PreparedFilters<'_, T>,
        states: &mut [SignalState<T>],
        sweep_count: usize,
    ) -> Result<Evaluation> {
        self.rebuild_working_set(filters, states)?;
        self.update_energies(states);

        let max_squared_norm =
            self.filter_scales.iter().map(|scale| scale.squared_norm).fold(0.0, f64::max);
        // A zero group is optimal if the norm of its subgradient is at most `weight`. Pruning drops
        // the groups that stay zero, so they are evaluated here, after the search.
        let evaluate_zero_group = |group: &Group| {
            let violation = (group.subgradient_energy.sqrt() - self.weight).max(0.0);
            KktResidual::from_code(violation / max_squared_norm, violation, 0.0)
        };
        let zero_groups = self.groups.iter().filter(|group| group.code_energy == 0.0);
        let zero_group_kkt: KktResidual = zero_groups.map(evaluate_zero_group).sum();
        self.step = self.step.max(MIN_ROUND_STEP);
        let mut momentum = Momentum::new(self.objective);
        let mut stable_sweeps = MIN_STABLE_SWEEPS;
        let mut kkt = KktResidual::default();
        // Collecting all candidates makes a round more expensive, so it runs twice the sweeps.
        for sweep_index in 0..2 * sweep_count + MAX_EXTRA_SWEEPS {
            if sweep_index >= 2 * sweep_count && stable_sweeps >= MIN_STABLE_SWEEPS {
                break;
            }
            let momentum_value = momentum.value();
            self.update_sizes(self.step / max_squared_norm, momentum_value);
            let group_ridges = Some(&self.ridges[..]);
            let is_first = sweep_index == 0;
            let should_prune = sweep_index > 0 && stable_sweeps >= MIN_STABLE_SWEEPS;
            let options = SweepOptions {
                policy: WorkingSetPolicy::None,
                is_first,
                should_prune,
                momentum: momentum_value,
                group_ridges,
            };
            let sweep_signal =
                |(signal, state)| filters.sweep(state, &filters.select_signal(signal), options);
            let evaluations: Vec<Evaluation> =
                states.par_iter_mut().enumerate().erase_joins().map(sweep_signal).collect();
            let evaluation: Evaluation = evaluations.into_iter().sum();
            kkt = evaluation.kkt;
            let previous = self.objective;
            self.objective = evaluation.objective + self.weight * self.update_energies(states);
            let has_increased =
                self.objective > previous * (1.0 + ROUNDING_MARGIN * T::epsilon().to_double());
            if momentum.record(self.objective) {
                // An increase without momentum, or a repeated one, means that the step of the sizes
                // is too long.
                let is_caused_by_momentum =
                    momentum_value > 0.0 && !(has_increased && stable_sweeps < MIN_STABLE_SWEEPS);
                let min_step =
                    if is_caused_by_momentum { self.step.min(MIN_MOMENTUM_STEP) } else { 0.0 };
                self.step = (STEP_DECAY * self.step).max(min_step);
            }
            stable_sweeps = if has_increased { 0 } else { stable_sweeps + 1 };
        }
        self.objective += self.recompute_residuals(filters, states);
        // At the optimum, the subgradient of each non-zero group has the norm `weight`.
        let evaluate_group = |group: &Group| {
            let violation = (group.subgradient_energy.sqrt() - self.weight).abs();
            let magnitude = group.code_energy.sqrt();
            let violation = if magnitude > 0.0 { violation } else { 0.0 };
            KktResidual::from_code(magnitude, violation, self.weight)
        };
        kkt = kkt + zero_group_kkt + self.groups.iter().map(evaluate_group).sum();
        Ok(Evaluation { objective: self.objective, kkt })
    }

    /// Recomputes the residuals from the signals, and returns the change of the data fidelity. The
    /// codes of a large group change together, by steps that an `f32` residual loses to rounding.
    fn recompute_residuals(
        &self,
        filters: &PreparedFilters<'_, T>,
        states: &mut [SignalState<T>],
    ) -> f64 {
        let recompute_residual = |(state, signal): (&mut SignalState<T>, &Vec<T>)| {
            let previous = state.compute_fidelity();
            state.residual.copy_from_slice(signal);
            filters.subtract_codes(state);
            state.compute_fidelity() - previous
        };
        states
            .par_iter_mut()
            .zip(&self.signals)
            .erase_joins()
            .map(recompute_residual)
            .collect::<Vec<f64>>()
            .iter()
            .sum()
    }

    /// Rebuilds the working set, and assigns indices to its groups.
    fn rebuild_working_set(
        &mut self,
        filters: &PreparedFilters<'_, T>,
        states: &mut [SignalState<T>],
    ) -> Result<()> {
        let geometry = &filters.geometry;
        let mut members = self.partition.collect_blocks(states);
        let search_block =
            |ComponentBlock { signal, residual, block, .. }: &mut ComponentBlock<'_, T>| {
                block.codes.retain(|code| !code.value.is_zero());
                geometry.windows.with(|window| {
                    block.load_window(residual, window);
                    filters.extend_working_set(
                        block,
                        &filters.select_signal(*signal),
                        window,
                        WorkingSetPolicy::All,
                    );
                });
            };
        let is_first_round = self.group_counts.is_empty();
        let rebuild_component = |component: &mut [ComponentBlock<'_, T>]| {
            component.par_iter_mut().erase_joins().for_each(search_block);
            self.partition.select_groups(
                &geometry.layout,
                component,
                &self.filter_scales,
                self.weight,
                is_first_round,
            )
        };
        self.group_counts = members
            .par_chunk_by_mut(|a, b| a.component == b.component)
            .map(rebuild_component)
            .collect();

        let mut group_count = 0;
        for (component, component_group_count) in
            members.chunk_by_mut(|a, b| a.component == b.component).zip(&self.group_counts)
        {
            let total_count = group_count + component_group_count;
            ensure!(
                u32::try_from(total_count).is_ok(),
                Error::invalid_data(
                    "groups",
                    format_args!(
                        "the working set has at least {total_count} groups, but the count must be below 2³²"
                    )
                )
            );
            let codes = component.iter_mut().flat_map(|member| &mut member.block.codes);
            codes.for_each(|code| code.group += group_count as u32);
            group_count += component_group_count;
        }
        self.groups.resize(group_count, Group::default());
        Ok(())
    }

    /// Updates each group's energies, and returns the sum of the groups' norms.
    fn update_energies(&mut self, states: &mut [SignalState<T>]) -> f64 {
        let members = self.partition.collect_blocks(states);
        let mut remaining_groups = &mut self.groups[..];
        let mut first_group = 0;
        let group_chunks = self.group_counts.iter().map(|&count| {
            first_group += count;
            (
                first_group - count,
                remaining_groups
                    .split_off_mut(..count)
                    .expect("`group_counts` sums to `groups.len()`"),
            )
        });
        let tasks =
            Vec::from_iter(members.chunk_by(|a, b| a.component == b.component).zip(group_chunks));
        let norms = tasks.into_par_iter().map(|(component, (first_group, groups))| {
            groups.iter_mut().for_each(|group| {
                group.code_energy = 0.0;
                group.subgradient_energy = 0.0;
            });
            for code in component.iter().flat_map(|member| &member.block.codes) {
                let FilterScale { squared_norm, inverse_squared_norm } =
                    self.filter_scales[code.placement.filter as usize];
                let group = &mut groups[code.group as usize - first_group];
                group.code_energy += code.value.to_double().powi(2) * inverse_squared_norm;
                group.subgradient_energy +=
                    code.group_subgradient.to_double().powi(2) * squared_norm;
            }
            groups.iter().map(|group| group.code_energy.sqrt()).sum()
        });
        norms.erase_joins().collect::<Vec<f64>>().iter().sum()
    }

    /// Updates each group's size, and computes its ridge weight from the size extrapolated by
    /// `momentum`, as its codes will be.
    fn update_sizes(&mut self, step: f64, momentum: f64) {
        self.ridges.clear();
        self.ridges.extend(self.groups.iter_mut().map(|group| {
            let size = (group.code_energy.sqrt()
                + step * (group.subgradient_energy.sqrt() - self.weight))
                .max(0.0);
            let change = size - std::mem::replace(&mut group.size, size);
            T::from_double(
                self.weight / (size + momentum * change).max(MIN_EXTRAPOLATED_FRACTION * size),
            )
        }));
    }
}
