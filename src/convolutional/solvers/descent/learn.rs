//! Dictionary learning by inexact alternating minimization: a few coordinate descent sweeps on the
//! codes, then a few gradient steps on the filters.

use rayon::prelude::*;

use super::filter_update::{FilterUpdate, PARTIAL_SUM_COUNT};
use super::filters::{PreparedFilters, WorkingSetPolicy};
use super::geometry::Geometry;
use super::layout::{normalize_filter_shape, normalize_signal_shape};
use super::reseed::reseed_arranged_filters;
use super::signal_state::{Continuation, SignalState};
use crate::convolutional::solvers::problem::{ArrayRef, LearnProblem};
use crate::scalar::{compute_power_of_two_scale, precompiled};
use crate::solver::{Momentum, Report, Trend};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::compute_max_abs_part;
use crate::{Real, Result};

/// The sweeps and filter steps per iteration. More of either costs more time than it saves.
pub(super) const SWEEPS_PER_ITERATION: usize = 3;
const FILTER_STEPS_PER_ITERATION: usize = 2;

/// The additional encoding rounds before the first filter update of a warm start.
pub(super) const WARM_UP_ROUNDS: usize = 4;

/// The peak number of copies of the filters in memory: unpacked, and packed in a bank.
const UNPACKED_COPIES: usize = 8;
const PACKED_COPIES: usize = PARTIAL_SUM_COUNT + 3;

/// The filters' momentum is `k / (k + MOMENTUM_DELAY)`, up to `MAX_MOMENTUM`.
const MOMENTUM_DELAY: f64 = 1.5;
const MAX_MOMENTUM: f64 = 0.9;

/// Returns an error, before any allocation, if all copies of filters of `shape` do not fit in
/// memory.
pub(in crate::convolutional) fn ensure_filters_fit<T: Real>(
    shape: &[usize],
    signals: &[ArrayRef<'_, T>],
) -> Result<()> {
    let geometry = create_geometry(&normalize_filter_shape(shape), signals)?;
    let Geometry { layout, packed_layout, .. } = &geometry;
    let spectrum_len = layout.channels * layout.position_count();
    let values_per_filter = UNPACKED_COPIES * layout.filter_len()
        + PACKED_COPIES * packed_layout.padded_filter_len
        + spectrum_len;
    memory::ensure_memory_available(
        shape,
        (values_per_filter * size_of::<T>()) as f64 * shape[1] as f64,
    )
}

pub(super) fn create_geometry<T: Real>(
    shape: &[usize],
    signals: &[ArrayRef<'_, T>],
) -> Result<Geometry<T>> {
    let list_extents =
        |axis| signals.iter().map(move |batch| normalize_signal_shape(batch.shape)[axis]);
    let max_extent = (2..shape.len()).map(|axis| list_extents(axis).fold(0, usize::max));
    Geometry::new(shape, &Vec::from_iter(max_extent))
}

/// Alternating minimization is slow on ill-conditioned problems, so the filters are extrapolated with
/// a momentum that grows with the number of consecutive decreases of the objective (adaptive restart).
pub(super) fn compute_filter_momentum(trend: &Trend) -> f64 {
    let decrease_count = trend.count_consecutive_decreases() as f64;
    (decrease_count / (decrease_count + MOMENTUM_DELAY)).min(MAX_MOMENTUM)
}

pub(in crate::convolutional) fn learn<T: Real>(
    problem: &LearnProblem<'_, T>,
) -> Result<(Vec<T>, Report)> {
    precompiled!(T: Real, run_alternation(problem: &LearnProblem<'_, T>) -> Result<(Vec<T>, Report)>)
}

fn run_alternation<T: Real>(problem: &LearnProblem<'_, T>) -> Result<(Vec<T>, Report)> {
    let shape = normalize_filter_shape(problem.start.shape);
    let geometry = create_geometry(&shape, &problem.signals)?;
    let peak =
        problem.signals.iter().map(|batch| compute_max_abs_part(batch.values)).fold(0.0, f64::max);
    let scale = compute_power_of_two_scale::<T>(peak);
    let mut states = Vec::new();
    for &batch in &problem.signals {
        states.extend(geometry.create_states(batch, T::from_double(scale))?);
    }

    let mut current = geometry.arrange_filters(&shape, problem.start.values);
    geometry.project_filters(problem.constraint, &mut current);
    let mut previous = current.clone();
    let mut update = FilterUpdate::new(&geometry, problem.constraint, problem.psf)?;
    let continuation = problem
        .data_term
        .as_robust()
        .map(|loss| Continuation::new(loss, &problem.signals, scale, problem.prior.is_complex));
    continuation
        .into_iter()
        .for_each(|stage| states.iter_mut().for_each(|state| state.add_outliers(stage)));
    let mut filters = PreparedFilters::new(
        geometry,
        problem.prior.rescale(scale, 1.0),
        &vec![T::one(); shape[1]],
        continuation,
    )?;
    let mut trend = Trend::new(problem.control.tolerance);
    let report = problem.control.iterate(|iteration| {
        if iteration > 0 {
            let momentum = T::from_double(compute_filter_momentum(&trend));
            update.extrapolate(
                &filters.geometry,
                &mut states,
                &mut current,
                &mut previous,
                momentum,
            );
            reseed_arranged_filters(
                &filters.geometry,
                problem.constraint,
                &states,
                &update.find_unused_filters(),
                &mut current,
            );
        }
        match problem.psf {
            Some(psf) => {
                filters.set_blurred_values(&filters.geometry.blur_filters(psf, &current, false))
            }
            None => filters.set_values(&current),
        }
        if problem.is_warm_start && iteration == 0 {
            while !filters.is_final_stage() {
                update_codes(&filters, &mut states, 1);
                filters.advance_stage();
            }
            update_codes(&filters, &mut states, WARM_UP_ROUNDS);
        }
        let coding_objective = update_codes(&filters, &mut states, 1);
        let sum_losses = |states: &[SignalState<T>]| -> f64 {
            states.iter().map(|state| state.evaluate_loss().value).sum()
        };
        if continuation.is_some() {
            update.freeze_dominated_filters(&states);
        }
        let robust_loss = continuation.map(|_| sum_losses(&states));
        let decrease = update.run_steps(
            &filters.geometry,
            &mut states,
            &mut current,
            FILTER_STEPS_PER_ITERATION,
        );
        let decrease = robust_loss.map_or(decrease, |loss| loss - sum_losses(&states));
        let objective = (coding_objective - decrease) / filters.objective_factor();
        trend.record(objective);
        filters.advance_stage();
        if let Some(on_filters) = problem.on_filters {
            on_filters(filters.geometry.restore_filters(&shape, &current))?;
        }
        Ok((objective / scale / scale, trend.has_converged()))
    })?;
    Ok((filters.geometry.restore_filters(&shape, &current), report))
}

/// Runs `round_count` rounds on each signal, and returns the objective.
fn update_codes<T: Real>(
    filters: &PreparedFilters<'_, T>,
    states: &mut [SignalState<T>],
    round_count: usize,
) -> f64 {
    let encode_signal = |state: &mut SignalState<T>| {
        (0..round_count).fold(0.0, |_, _| {
            let momentum = &mut Momentum::new(f64::INFINITY);
            let subproblem = &filters.select_signal(0);
            let policy = WorkingSetPolicy::LocalMaxima;
            filters.run_round(state, subproblem, SWEEPS_PER_ITERATION, policy, momentum).objective
        })
    };
    states.par_iter_mut().erase_joins().map(encode_signal).collect::<Vec<f64>>().iter().sum()
}
