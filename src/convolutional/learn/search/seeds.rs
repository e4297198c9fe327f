//! The windows from which new templates grow: peaks of the residual's energy.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rayon::prelude::*;

use super::template::Residual;
use crate::convolutional::low_rank::Component;
use crate::convolutional::matching::{MISMATCH_RATIO, Recording, WindowSums};
use crate::linalg::{Matrix, MatrixMut, multiply, multiply_in_parallel};
use crate::signal::recording::{compute_quantile, list_sample_indices};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;

/// The number of seeds in one round.
const SEED_COUNT: usize = 12;

/// The number of principal components whose energy is searched, besides the total energy. A weak
/// waveform on many channels is visible only in those.
const COMPONENT_COUNT: usize = 8;
const POWER_ITERATION_LIMIT: usize = 24;

/// The limits on the times, and on the multiplications, for the channels' covariance.
const MAX_COVARIANCE_TIMES: usize = 1 << 15;
const MAX_COVARIANCE_PRODUCTS: usize = 1 << 31;

/// A time's weight in the covariance is limited to this many times the median energy.
const MAX_ENERGY_RATIO: f32 = 4.0;

/// Energy is summed over three cells, each a template's length divided by this.
const CELL_DIVISOR: usize = 8;

/// Seeds are drawn from the peaks above this many deviations, or from the `SEED_COUNT` highest.
const MIN_PEAK_SCORE: f32 = 4.5;

/// Returns the starts of windows around peaks of any rank: artifacts may be the highest peaks, and
/// a rare waveform may be a small fraction of them.
pub(super) fn draw_seeds(
    residual: &Residual<'_>,
    match_energies: &[f32],
    generator: &mut ChaCha8Rng,
) -> Vec<usize> {
    let recording = residual.recording;
    let window_len = recording.window_len;
    let cell_len = window_len.div_ceil(CELL_DIVISOR);
    let scores = compute_cell_scores(residual, cell_len);
    let match_sums = WindowSums::new(match_energies);
    let radius = (window_len / 2).div_ceil(cell_len);
    let to_start = |cell: usize| ((2 * cell + 1) * cell_len / 2).wrapping_sub(window_len / 2);
    let is_peak = |&cell: &usize| {
        let neighbours = &scores[cell.saturating_sub(radius)..scores.len().min(cell + radius + 1)];
        let start = to_start(cell);
        scores[cell] > 0.0
            && neighbours.iter().all(|&score| score <= scores[cell])
            && recording.get_start_range().contains(&start)
            && residual.energies.sum_from(start, window_len)
                > MISMATCH_RATIO.powi(2)
                    * match_sums.sum_around(start + window_len / 2, window_len / 2)
    };
    let mut peaks = Vec::from_iter((0..scores.len()).filter(is_peak));
    peaks.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    peaks.truncate(peaks.partition_point(|&cell| scores[cell] > MIN_PEAK_SCORE).max(SEED_COUNT));
    if peaks.len() <= SEED_COUNT {
        return peaks.into_iter().map(to_start).collect();
    }
    let draw_rank = |index: usize| {
        // Stratified samples: half are uniform in the rank, and half in its logarithm.
        let fraction = ((index / 2) as f64 + generator.random::<f64>()) / (SEED_COUNT / 2) as f64;
        let count = peaks.len() as f64;
        (if index.is_multiple_of(2) { fraction * count } else { count.powf(fraction) - 1.0 })
            as usize
    };
    let mut ranks = Vec::from_iter((0..SEED_COUNT).map(draw_rank));
    ranks.sort_unstable();
    ranks.dedup();
    ranks.iter().map(|&rank| to_start(peaks[rank.min(peaks.len() - 1)])).collect()
}

/// Returns, for each cell, the largest robust z-score of the local norm: of all channels, or of a
/// principal component.
fn compute_cell_scores(residual: &Residual<'_>, cell_len: usize) -> Vec<f32> {
    const CELLS_PER_TASK: usize = 1024;
    let recording = residual.recording;
    let Recording { channel_count, len, window_len, .. } = *recording;
    let components = find_principal_components(residual);
    let trace_count = components.len() / channel_count + 1;
    let cell_count = len / cell_len;
    // `[cell_count, trace_count]`. The last trace is the total energy.
    let mut energies = memory::filled(0.0f32, cell_count * trace_count);
    let tasks = energies.par_chunks_mut(CELLS_PER_TASK * trace_count).enumerate();
    tasks.erase_joins().for_each(|(task, energies)| {
        let start = task * CELLS_PER_TASK * cell_len;
        let time_count = energies.len() / trace_count * cell_len;
        let mut traces = memory::filled(0.0, (trace_count - 1) * time_count);
        if trace_count > 1 {
            multiply(
                MatrixMut::new(&mut traces, [trace_count - 1, time_count]),
                Matrix::new(&components, [trace_count - 1, channel_count]),
                Matrix::from_strided(&recording.values[start..], [channel_count, time_count], len),
            );
        }
        for (cell, energies) in energies.chunks_mut(trace_count).enumerate() {
            for (energy, trace) in energies.iter_mut().zip(traces.chunks(time_count)) {
                *energy =
                    trace[cell * cell_len..][..cell_len].iter().map(|value| value * value).sum();
            }
            energies[trace_count - 1] =
                residual.energies.sum_from(start + cell * cell_len, cell_len);
        }
    });
    let sample_starts = recording.sample_window_starts(4096);
    let mut scores = memory::filled(0.0f32, cell_count);
    for trace in 0..trace_count {
        let compute_norm = |cell: usize| {
            // The centre has twice the weight, so that the peak of an impulse is at its own cell.
            let cells =
                [cell.saturating_sub(1), cell, cell, cell + 1].map(|cell| cell.min(cell_count - 1));
            cells.iter().map(|cell| energies[cell * trace_count + trace]).sum::<f32>().sqrt()
        };
        let samples = Vec::from_iter(
            sample_starts.iter().map(|start| compute_norm((start + window_len / 2) / cell_len)),
        );
        let median = compute_quantile(samples.iter().copied(), 0.5);
        let deviation = (median - compute_quantile(samples.iter().copied(), 0.16)).max(0.01);
        for (cell, score) in scores.iter_mut().enumerate() {
            *score = score.max((compute_norm(cell) - median) / deviation);
        }
    }
    scores
}

/// Returns the leading eigenvectors of a robust covariance of the channels, as rows.
fn find_principal_components(residual: &Residual<'_>) -> Vec<f32> {
    let Recording { channel_count, len, window_len, ref values, .. } = *residual.recording;
    if channel_count == 1 {
        return Vec::new();
    }
    let max_time_count =
        (MAX_COVARIANCE_PRODUCTS / channel_count.pow(2)).clamp(256, MAX_COVARIANCE_TIMES);
    let times = Vec::from_iter(list_sample_indices(len, max_time_count));
    let max_energy = MAX_ENERGY_RATIO * (residual.noise_energy / window_len as f32).max(1.0);
    let weights =
        Vec::from_iter(times.iter().map(|&time| {
            (max_energy / residual.energies.sum_from(time, 1).max(max_energy)).sqrt()
        }));
    let mut samples = memory::with_capacity(channel_count * times.len());
    for channel in values.chunks(len) {
        samples.extend(times.iter().zip(&weights).map(|(&time, weight)| weight * channel[time]));
    }
    let samples = Matrix::new(&samples, [channel_count, times.len()]);
    let mut covariance = memory::filled(0.0, channel_count.pow(2));
    multiply_in_parallel(
        MatrixMut::new(&mut covariance, [channel_count; 2]),
        samples,
        samples.transpose(),
    );
    let extract_component = |_| {
        let component = Component::find_leading(&covariance, channel_count, POWER_ITERATION_LIMIT);
        component.add_to(&mut covariance, -1.0);
        component.left
    };
    (0..COMPONENT_COUNT.min(channel_count)).flat_map(extract_component).collect()
}
