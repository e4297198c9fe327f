//! Encoding and decoding with fixed filters.

use rayon::prelude::*;

use super::filters::{PreparedFilters, WorkingSetPolicy};
use super::geometry::{Geometry, normalize_filter};
use super::groups::GroupSolver;
use super::partition::Partition;
use super::promotion::continue_in_f64;
use super::signal_state::{CodeEntry, Continuation, SignalState};
use crate::convolutional::solvers::complex::{merge_codes, split_codes};
use crate::convolutional::solvers::problem::{ArrayRef, EncodeProblem, Solution};
use crate::scalar::{compute_power_of_two_scale, precompiled};
use crate::solver::{Convergence, KktResidual, Momentum, Status, Stop};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::copy::gather;
use crate::tensor::strided::{compute_row_major_strides, permute_values};
use crate::tensor::{Entries, compute_max_abs_part};
use crate::{Complex, Real, Result};

/// From this round on, while convergence is slow, a round keeps the fraction `MOMENTUM_CARRY` of the
/// previous round's momentum. That saves a third of the sweeps on smooth recordings. Images converge
/// quickly, and would be slower with it.
const FIRST_CARRY_ROUND: usize = 10;
const MOMENTUM_CARRY: f64 = 0.45;

/// The factor on the sweeps of a round under the method of multipliers, which halves the round count.
/// Its rounds carry no momentum, with which the objective oscillated.
const MULTIPLIER_SWEEP_FACTOR: usize = 3;

/// The number of sweeps in the first round, and its upper limit in later rounds.
const MIN_SWEEPS: usize = 2;
const MAX_SWEEPS: usize = 64;

/// A warm start skips this many rounds of the sweep schedule.
const WARM_START_ROUND_OFFSET: usize = 3;

/// Returns the number of sweeps in `round`. It increases because later searches add few codes to
/// the working set.
fn count_sweeps(round: usize) -> usize {
    (MIN_SWEEPS + round * 2 / 3).min(MAX_SWEEPS)
}

pub(in crate::convolutional) fn encode<T: Real>(
    problem: &EncodeProblem<'_, T>,
) -> Result<Solution<T>> {
    let policy = WorkingSetPolicy::LocalMaxima;
    precompiled!(T: Real, solve_codes(problem: &EncodeProblem<'_, T>, policy: WorkingSetPolicy) -> Result<Solution<T>>)
}

/// Like [`encode`], but restricted to the support of the starting codes.
pub(in crate::convolutional) fn refit<T: Real>(
    problem: &EncodeProblem<'_, T>,
) -> Result<Solution<T>> {
    solve_codes(problem, WorkingSetPolicy::None)
}

fn solve_codes<T: Real>(
    problem: &EncodeProblem<'_, T>,
    policy: WorkingSetPolicy,
) -> Result<Solution<T>> {
    let has_groups = problem.prior.groups.is_some_and(|groups| groups.weight > 0.0);
    let is_complex = problem.prior.is_complex;
    let may_split_channels = !has_groups && !is_complex;
    let partition = Partition::new(problem.filters, problem.signals.shape, may_split_channels);
    let Partition { filter_shape, signal_shape, .. } = &partition;
    let scale = compute_power_of_two_scale::<T>(compute_max_abs_part(problem.signals.values));
    let geometry = Geometry::new(filter_shape, &signal_shape[2..])?;
    let mut arranged = geometry.arrange_filters(filter_shape, &partition.filters);
    let norms: Vec<T> =
        arranged.chunks_mut(geometry.layout.filter_len()).map(normalize_filter).collect();
    let prior = problem.prior.rescale(scale, 1.0);
    let continuation = problem.data_term.as_robust().map(|loss| {
        let continuation = Continuation::new(loss, &[problem.signals], scale, is_complex);
        if problem.start.is_some() { continuation.to_warm_start() } else { continuation }
    });
    let mut filters = PreparedFilters::new(geometry, prior, &norms, continuation)?;
    filters.set_values(&arranged);

    let mut states = filters.geometry.create_states(
        ArrayRef { shape: signal_shape, ..problem.signals },
        T::from_double(scale),
    )?;
    continuation
        .into_iter()
        .for_each(|stage| states.iter_mut().for_each(|state| state.add_outliers(stage)));
    let fidelities: Vec<f64> = states.iter().map(SignalState::compute_fidelity).collect();
    let groups = prior.groups.filter(|_| has_groups).map(|groups| {
        let code_shape = [&[filter_shape[1]], &problem.signals.shape[1..]].concat();
        GroupSolver::new(&filters.geometry.layout, groups, &code_shape, &norms, &states)
    });
    let groups = groups.transpose()?;
    if let Some(codes) = problem.start {
        // Sweeps need both parts of each complex code.
        let merged = is_complex.then(|| merge_codes::<Complex<T>>(codes.clone()));
        let paired = merged.as_ref().map(split_codes);
        let by_subproblem =
            filters.geometry.split_codes(paired.as_deref().unwrap_or(codes), &partition);
        let rescale_code = |code: CodeEntry<T>| {
            let value = code.value.to_double() * scale * norms[code.filter].to_double();
            CodeEntry { value: T::from_double(value), ..code }
        };
        states.par_iter_mut().zip(by_subproblem).erase_joins().for_each(|(state, codes)| {
            filters.warm_start(state, codes.into_iter().map(rescale_code))
        });
    }
    let round_offset = if problem.start.is_some() { WARM_START_ROUND_OFFSET } else { 0 };
    let create_convergence = |fidelity| Convergence::new::<T>(fidelity, problem.control.tolerance);
    let (mut report, statuses) = if let Some(mut groups) = groups {
        let mut convergence = create_convergence(fidelities.iter().sum());
        let report = problem.control.iterate(|round| {
            convergence.record(groups.run_round(
                &filters,
                &mut states,
                count_sweeps(round + round_offset),
            )?);
            // The first round adds only a part of each group, which may be too small to make the
            // group non-zero.
            let has_stopped = round > 0 && convergence.status() != Status::Running;
            Ok((convergence.objective() / scale / scale, has_stopped))
        })?;
        (report, vec![convergence.status()])
    } else {
        let create_progress = |fidelity| {
            (create_convergence(fidelity), Momentum::new(f64::INFINITY).with_fast_growth())
        };
        let has_multipliers = continuation.is_some_and(|stage| stage.ends_with_multipliers());
        let sweep_factor = if has_multipliers { MULTIPLIER_SWEEP_FACTOR } else { 1 };
        let mut progress = Vec::from_iter(fidelities.into_iter().map(create_progress));
        let report = problem.control.iterate(|round| {
            let sweep_count = MAX_SWEEPS.min(sweep_factor * count_sweeps(round + round_offset));
            let subproblems = states.par_iter_mut().zip(&mut progress).enumerate().erase_joins();
            let objectives = subproblems.map(|(index, (state, (convergence, momentum)))| {
                if convergence.status() != Status::Running {
                    return convergence.objective();
                }
                let keeps_momentum =
                    round >= FIRST_CARRY_ROUND && convergence.is_slow() && !has_multipliers;
                momentum.damp(if keeps_momentum { MOMENTUM_CARRY } else { 0.0 });
                let subproblem = &partition.get_subproblem(index);
                let mut evaluation =
                    filters.run_round(state, subproblem, sweep_count, policy, momentum);
                if policy == WorkingSetPolicy::None {
                    // Along the flat directions of a refit, codes would grow only to fit noise.
                    evaluation.kkt = KktResidual::default();
                }
                if filters.is_final_stage() {
                    convergence.record(evaluation);
                }
                evaluation.objective
            });
            let objective =
                objectives.collect::<Vec<f64>>().iter().sum::<f64>() / filters.objective_factor();
            filters.advance_stage();
            let convergences = progress.iter().map(|(convergence, _)| convergence);
            let has_stopped =
                convergences.map(Convergence::status).all(|status| status != Status::Running);
            Ok((objective / scale / scale, has_stopped))
        })?;
        (report, progress.iter().map(|(convergence, _)| convergence.status()).collect())
    };

    let layout = &filters.geometry.layout;
    let code_shape = [&[filter_shape[1], partition.signal_count], &signal_shape[2..]].concat();
    let strides = permute_values(&compute_column_major_strides(&code_shape)[2..], &layout.axes);
    let residual_norm =
        states.iter().map(|state| state.evaluate_loss().residual_energy).sum::<f64>().sqrt()
            / scale;
    let mut entries = memory::with_capacity(states.iter().map(SignalState::count_non_zeros).sum());
    for (index, state) in states.into_iter().enumerate() {
        let signal = partition.get_subproblem(index).signal;
        entries.extend(state.collect_codes(layout, &strides).map(
            |CodeEntry { filter, offset, value }| {
                let value = value.to_double() / scale / norms[filter].to_double();
                (filter + filter_shape[1] * signal + offset, T::from_double(value))
            },
        ));
    }
    let needs_f64 = size_of::<T>() < size_of::<f64>()
        && policy != WorkingSetPolicy::None
        && report.stop == Stop::Converged
        && statuses.contains(&Status::PrecisionLimit);
    if needs_f64 {
        report.stop = Stop::IterationLimit;
    }
    let solution = Solution { codes: Entries::from_pairs(entries), residual_norm, report };
    if needs_f64 && report.iterations < problem.control.limit {
        return continue_in_f64(problem, &solution, encode);
    }
    Ok(solution)
}

/// Reconstructs signals of `signal_shape`, `[channels, signals, extent...]`, from `codes`.
pub(in crate::convolutional) fn decode<T: Real>(
    filters: ArrayRef<'_, T>,
    codes: &Entries<T>,
    signal_shape: &[usize],
) -> Result<Vec<T>> {
    let mut decoded = memory::zeroed(signal_shape)?;
    let partition = Partition::new(filters, signal_shape, true);
    let Partition { filter_shape, signal_shape, .. } = &partition;
    let geometry = Geometry::new(filter_shape, &signal_shape[2..])?;
    let layout = &geometry.layout;
    let mut bank = geometry.packed_layout.allocate_bank(filter_shape[1])?;
    geometry
        .packed_layout
        .pack(&geometry.arrange_filters(filter_shape, &partition.filters), &mut bank);

    let extent = permute_values(&signal_shape[2..], &layout.axes);
    let strides = layout.restore_axis_order(&compute_row_major_strides(&extent));
    let by_subproblem = geometry.split_codes(codes, &partition);

    let position_count: usize = extent.iter().product();
    let mut planes: Vec<Vec<&mut [T]>> = by_subproblem.iter().map(|_| Vec::new()).collect();
    for (plane_index, plane) in decoded.chunks_mut(position_count).enumerate() {
        planes[plane_index % signal_shape[1]].push(plane);
    }
    let strides: Vec<usize> = strides.iter().map(|stride| stride * layout.channels).collect();
    by_subproblem.into_par_iter().zip(planes).erase_joins().try_for_each(|(codes, planes)| {
        let mut state = SignalState::new(layout, &extent)?;
        state.insert_codes(layout, codes.into_iter());
        geometry.scatter(&mut state, &bank);
        for (channel, plane) in planes.into_iter().enumerate() {
            gather(&state.residual[channel..], &signal_shape[2..], &strides, plane);
        }
        Result::<()>::Ok(())
    })?;
    Ok(decoded)
}

fn compute_column_major_strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[..axis].iter().product()).collect()
}
