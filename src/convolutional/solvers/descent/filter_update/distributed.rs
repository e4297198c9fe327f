//! One iteration of learning with one reduction, for signals that are in several processes.
//!
//! Each process refines its codes and returns [`FilterStatistics`]. Their sum determines one
//! projected gradient step. A second step, or a test of the first, would need another reduction, so
//! the step size comes from the curvature along the previous step.

use rayon::prelude::*;

use super::super::filters::{PreparedFilters, WorkingSetPolicy};
use super::super::geometry::Geometry;
use super::super::layout::normalize_filter_shape;
use super::super::learn::{
    SWEEPS_PER_ITERATION, WARM_UP_ROUNDS, compute_filter_momentum, create_geometry,
};
use super::super::reseed::reseed_arranged_filters;
use super::super::signal_state::{CodeEntry, SignalState};
use super::{FilterUpdate, INITIAL_STEP};
use crate::convolutional::solvers::constraint::Constraint;
use crate::convolutional::solvers::prior::Prior;
use crate::convolutional::solvers::problem::ArrayRef;
use crate::scalar::compute_power_of_two_scale;
use crate::solver::{Momentum, Trend};
use crate::support::fork_join::EraseJoins;
use crate::tensor::compute_max_abs_part;
use crate::tensor::strided::compute_row_major_strides;
use crate::{Real, Result};

/// The factor on the measured curvature. Without it, steps oscillated on colour images, and ended up
/// to 2% above the objective of one process. Factors of 2 to 3 ended within 0.6%.
const CURVATURE_MARGIN: f64 = 2.0;

/// What all processes share between iterations. Filters are row-major `[channels, filters,
/// support...]`. The default is the state before the first iteration.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LearningState {
    /// The filters after the last gradient step, which are the result so far.
    pub filters: Vec<f64>,
    /// The filters extrapolated with momentum, at which the next codes are computed.
    pub extrapolated: Vec<f64>,
    /// The change of the filters in the last gradient step.
    pub change: Vec<f64>,
    /// For each filter, the sum of its codes' squares in the last iteration.
    pub energies: Vec<f64>,
    /// The objective of each iteration, divided by the square of the model's peak.
    pub objectives: Vec<f64>,
    /// The step size, in units of each filter's inverse energy.
    pub step: f64,
}

/// What one process contributes to an iteration, for signals divided by the model's peak. Those of
/// several processes are summed, except that `seeds` are those with the largest `max_residual`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FilterStatistics {
    /// The objective after the codes were refined.
    pub objective: f64,
    /// The second derivative of the objective along [`LearningState::change`].
    pub curvature: f64,
    /// For each filter, the sum of its codes' squares.
    pub energies: Vec<f64>,
    /// The negative gradient of the objective with respect to the filters.
    pub negative_gradient: Vec<f64>,
    /// The filters with the unused ones replaced by windows of the residual. Empty if all are used.
    pub seeds: Vec<f64>,
    /// The largest absolute value of the residual.
    pub max_residual: f64,
}

/// The non-zero codes that one process keeps between iterations, in the solver's order and units.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LocalCodes {
    /// The linear offset of each code.
    pub offsets: Vec<usize>,
    /// The value of each code.
    pub values: Vec<f64>,
}

fn convert_values<T: Real, U: Real>(values: &[T], factor: f64) -> Vec<U> {
    values.iter().map(|value| U::from_double(value.to_double() * factor)).collect()
}

impl LearningState {
    /// Sets the filters of a default state to `start`.
    pub(in crate::convolutional) fn initialize<T: Real>(&mut self, start: &[T]) {
        self.filters = convert_values(start, 1.0);
        self.extrapolated = self.filters.clone();
        self.change = vec![0.0; start.len()];
        self.step = INITIAL_STEP;
    }

    /// Runs the sweeps of one iteration on `codes`, and returns their statistics.
    pub(in crate::convolutional) fn refine_codes<T: Real>(
        &self,
        signals: &[ArrayRef<'_, T>],
        prior: Prior<'_, T>,
        constraint: &Constraint,
        peak: f64,
        codes: &mut LocalCodes,
    ) -> Result<FilterStatistics> {
        let shape = &normalize_filter_shape(&constraint.shape)[..];
        let filter_count = shape[1];
        let geometry = create_geometry(shape, signals)?;
        let max_values = signals.iter().map(|batch| compute_max_abs_part(batch.values));
        let scale = compute_power_of_two_scale::<T>(max_values.fold(0.0, f64::max));
        let mut states = Vec::new();
        for &batch in signals {
            states.extend(geometry.create_states(batch, T::from_double(scale))?);
        }
        let mut arranged =
            geometry.arrange_filters(shape, &convert_values(&self.extrapolated, 1.0));
        let mut update = FilterUpdate::new(&geometry, constraint, None)?;
        let norms = vec![T::one(); filter_count];
        let mut filters = PreparedFilters::new(geometry, prior.rescale(scale, 1.0), &norms, None)?;
        filters.set_values(&arranged);
        let geometry = &filters.geometry;

        let signal_count = states.len();
        let mut entries_by_signal = vec![Vec::new(); signal_count];
        for (&offset, &value) in codes.offsets.iter().zip(&codes.values) {
            entries_by_signal[offset / filter_count % signal_count].push(CodeEntry {
                filter: offset % filter_count,
                offset: offset / filter_count / signal_count,
                value: T::from_double(value),
            });
        }
        let round_count = if self.objectives.is_empty() { 1 + WARM_UP_ROUNDS } else { 1 };
        let encode_signal = |(state, entries): (&mut SignalState<T>, Vec<CodeEntry<T>>)| {
            filters.warm_start(state, entries.into_iter());
            let subproblem = &filters.select_signal(0);
            (0..round_count).fold(0.0, |_, _| {
                let momentum = &mut Momentum::new(f64::INFINITY);
                let policy = WorkingSetPolicy::LocalMaxima;
                filters
                    .run_round(state, subproblem, SWEEPS_PER_ITERATION, policy, momentum)
                    .objective
            })
        };
        let objectives = states.par_iter_mut().zip(entries_by_signal).erase_joins();
        let objectives: Vec<f64> = objectives.map(encode_signal).collect();

        *codes = LocalCodes::default();
        let mut max_residual = 0.0_f64;
        for (signal, state) in states.iter().enumerate() {
            let strides = compute_row_major_strides(&state.extent);
            for CodeEntry { filter, offset, value } in
                state.collect_codes(&geometry.layout, &strides)
            {
                codes.offsets.push((offset * signal_count + signal) * filter_count + filter);
                codes.values.push(value.to_double());
                update.energies[filter] += value.to_double().powi(2);
            }
            max_residual = max_residual.max(compute_max_abs_part(&state.residual));
        }
        update.compute_negative_gradient(geometry, &states);
        let unused = Vec::from_iter(self.energies.iter().map(|&energy| energy == 0.0));
        let mut seeds = Vec::new();
        if unused.contains(&true) {
            reseed_arranged_filters(geometry, constraint, &states, &unused, &mut arranged);
            seeds = convert_values(&geometry.restore_filters(shape, &arranged), 1.0);
        }
        let change = geometry.arrange_filters(shape, &convert_values(&self.change, 1.0));
        geometry.packed_layout.pack(&change, &mut update.bank);
        let mut curvature = 0.0;
        for state in &mut states {
            state.residual.fill(T::zero());
            geometry.scatter(state, &update.bank);
            curvature += 2.0 * state.compute_fidelity();
        }
        let factor = (scale * peak).powi(-2);
        let negative_gradient = geometry.restore_filters(shape, &update.negative_gradient);
        Ok(FilterStatistics {
            objective: objectives.iter().sum::<f64>() * factor,
            curvature: curvature * factor,
            energies: convert_values(&update.energies, factor),
            negative_gradient: convert_values(&negative_gradient, factor),
            seeds,
            max_residual: max_residual * factor.sqrt(),
        })
    }

    /// Takes the gradient step of the summed `statistics`, and returns true if the objective has
    /// converged to within `tolerance`.
    pub(in crate::convolutional) fn update_filters(
        &mut self,
        statistics: &FilterStatistics,
        constraint: &Constraint,
        tolerance: f64,
    ) -> Result<bool> {
        let shape = &normalize_filter_shape(&constraint.shape)[..];
        let geometry = Geometry::<f64>::new(shape, &shape[2..])?;
        let arrange_filters = |filters: &[f64]| geometry.arrange_filters(shape, filters);
        let start = arrange_filters(&self.extrapolated);
        let mut update = FilterUpdate::new(&geometry, constraint, None)?;
        update.energies.clone_from(&statistics.energies);
        update.change = arrange_filters(&self.change);
        update.step = self.step;
        // The gradient is still zero, so the increase is the second-order term alone.
        update.update_step_size(CURVATURE_MARGIN * statistics.curvature / 2.0);
        update.negative_gradient = arrange_filters(&statistics.negative_gradient);
        update.propose_step(&start);
        let mut filters = update.proposal;
        geometry.project_filters(constraint, &mut filters);

        self.objectives.push(statistics.objective);
        let mut trend = Trend::new(tolerance);
        self.objectives.iter().for_each(|&objective| trend.record(objective));
        let momentum = compute_filter_momentum(&trend);
        let pairs = filters.iter().zip(arrange_filters(&self.filters));
        let mut extrapolated = Vec::from_iter(pairs.map(|(new, old)| new + momentum * (new - old)));
        let change = Vec::from_iter(filters.iter().zip(start).map(|(new, old)| new - old));
        if !statistics.seeds.is_empty() {
            let filter_len = geometry.layout.filter_len();
            let seeds = arrange_filters(&statistics.seeds);
            for (index, energies) in self.energies.iter().zip(&statistics.energies).enumerate() {
                if energies == (&0.0, &0.0) {
                    let range = index * filter_len..(index + 1) * filter_len;
                    filters[range.clone()].copy_from_slice(&seeds[range.clone()]);
                    extrapolated[range.clone()].copy_from_slice(&seeds[range]);
                }
            }
        }
        geometry.project_filters(constraint, &mut extrapolated);
        [self.filters, self.extrapolated, self.change] =
            [filters, extrapolated, change].map(|values| geometry.restore_filters(shape, &values));
        self.energies = update.energies;
        self.step = update.step;
        Ok(trend.has_converged())
    }
}
