//! Reinitialization of unused filters from the windows of the residual with the highest energy.

use rayon::prelude::*;

use super::geometry::Geometry;
use super::layout::{BlockLayout, normalize_filter_shape, normalize_signal_shape};
use super::signal_state::SignalState;
use crate::convolutional::solvers::constraint::Constraint;
use crate::convolutional::solvers::problem::ArrayRef;
use crate::signal::compute_window_energies;
use crate::support::fork_join::EraseJoins;
use crate::tensor::strided::{
    compute_offsets, compute_row_major_strides, increment_index, unravel_index,
};
use crate::{Real, Result};

struct PeakWindow {
    energy: f64,
    /// The row-major offset of its first position.
    offset: usize,
}

/// Returns `filters` with the `unused` ones replaced by windows of `residual`.
pub(in crate::convolutional) fn reseed_filters<T: Real>(
    filters: &[T],
    constraint: &Constraint,
    residual: ArrayRef<'_, T>,
    unused: &[bool],
) -> Result<Vec<T>> {
    let shape = normalize_filter_shape(&constraint.shape);
    let signal_shape = normalize_signal_shape(residual.shape);
    let geometry = Geometry::new(&shape, &signal_shape[2..])?;
    let states = geometry.create_states(residual, T::one())?;
    let mut arranged = geometry.arrange_filters(&shape, filters);
    reseed_arranged_filters(&geometry, constraint, &states, unused, &mut arranged);
    Ok(geometry.restore_filters(&shape, &arranged))
}

/// Like [`reseed_filters`], but in place, for `filters` in layout order.
pub(super) fn reseed_arranged_filters<T: Real>(
    geometry: &Geometry<T>,
    constraint: &Constraint,
    states: &[SignalState<T>],
    unused: &[bool],
    filters: &mut [T],
) {
    if !unused.contains(&true) {
        return;
    }
    let layout = &geometry.layout;
    // One window from each block, so that the new filters differ.
    let find_candidates =
        |state| find_peak_windows(layout, state).into_iter().map(move |window| (window, state));
    let mut windows: Vec<_> = states
        .par_iter()
        .erase_joins()
        .flat_map_iter(find_candidates)
        .filter(|(window, _)| window.energy > 0.0)
        .collect();
    windows.sort_by(|(a, _), (b, _)| b.energy.total_cmp(&a.energy));
    let unused = filters.chunks_mut(layout.filter_len()).zip(unused).filter(|(_, unused)| **unused);
    for ((filter, _), (window, state)) in unused.zip(windows) {
        let origin = unravel_index(window.offset, &state.extent);
        let mut index = vec![0; state.extent.len()];
        for taps in filter.chunks_mut(layout.channels) {
            let axes = origin.iter().zip(&index).zip(&state.extent);
            let position = axes.fold(0, |position, ((origin, step), length)| {
                position * length + (origin + step) % length
            });
            taps.copy_from_slice(&state.residual[position * layout.channels..][..layout.channels]);
            increment_index(&mut index, &layout.support);
        }
        // The projection onto non-negative filters would zero a mostly negative window.
        if constraint.non_negative && filter.iter().copied().sum::<T>() < T::zero() {
            filter.iter_mut().for_each(|value| *value = -*value);
        }
    }
    geometry.project_filters(constraint, filters);
}

/// Returns the filter-sized window with the highest energy in each block.
fn find_peak_windows<T: Real>(layout: &BlockLayout, state: &SignalState<T>) -> Vec<PeakWindow> {
    let squares = state
        .residual
        .chunks(layout.channels)
        .map(|sample| sample.iter().map(|value| value.to_double().powi(2)).sum());
    let energies = compute_window_energies(squares.collect(), &state.extent, &layout.support);
    let strides = compute_row_major_strides(&state.extent);
    let peaks = state.blocks().filter_map(|block| {
        let origin: usize = block.origin.iter().zip(&strides).map(|(a, b)| a * b).sum();
        let positions =
            compute_offsets(&block.size, &strides).into_iter().map(|offset| origin + offset);
        positions
            .map(|offset| PeakWindow { energy: energies[offset], offset })
            .max_by(|a, b| a.energy.total_cmp(&b.energy))
    });
    peaks.collect()
}
