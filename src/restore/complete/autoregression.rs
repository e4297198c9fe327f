//! Filling along one axis by the conditional mean of an autoregressive model, which continues
//! oscillations across a gap (Janssen, Veldhuis and Vries, IEEE Trans. ASSP 1986).

use std::ops::Range;

use rayon::prelude::*;

use super::region::{list_other_axes, with_permuted_axes};
use super::standardization::Standardization;
use crate::support::fork_join::EraseJoins;
use crate::support::simd::{add_multiple, dot};
use crate::{Real, Result};

/// One model fills the gaps that start within this many values.
const BLOCK_LEN: usize = 2048;
/// It is fitted to this many more on each side, or to twice as many as the block lacks.
const MIN_CONTEXT_LEN: usize = 1024;

/// The model is fitted again to the filled signal, whose segments allow a higher order. That lowered
/// errors up to 4 times under scattered gaps, and a third round gained nothing.
const ROUND_COUNT: usize = 2;

/// The maximum order. A noisy oscillation needs about that of its period.
const MAX_ORDER: usize = 256;
/// The order is limited so that the Cholesky factor has at most this many entries.
const MAX_FACTOR_LEN: usize = 1 << 22;
/// Each reflection coefficient is estimated from at least this many prediction errors.
const MIN_ERROR_COUNT: usize = 16;
/// The cost of one coefficient in the information criterion. A long gap needs a higher order than one
/// step does: at 3, a slow oscillation in noise had 2.8 times the error.
const ORDER_PENALTY: f64 = 1.5;
/// The fit assumes added white noise of this relative variance, which bounds the condition number.
/// Without it, two pure tones had an error of 0.4 in a gap of 200 values, and not 1e-10.
const NOISE_VARIANCE: f64 = 1e-10;

/// Fills NaN from the known values of their line along `axis`. Empty lines stay NaN.
pub(super) fn fill_by_autoregression<T: Real>(
    values: &mut [T],
    shape: &[usize],
    axis: usize,
) -> Result<()> {
    let order = [list_other_axes(shape.len(), &[axis]), vec![axis]].concat();
    with_permuted_axes(values, shape, &order, |values, _| {
        values.par_chunks_mut(shape[axis]).erase_joins().for_each(|line| {
            let blocks = list_blocks(line).into_par_iter().erase_joins();
            let blocks: Vec<_> =
                blocks.map(|block| (block.start, fill_block(line, block))).collect();
            for (start, filled) in blocks {
                line[start..][..filled.len()].copy_from_slice(&filled);
            }
        });
        Ok(())
    })
}

/// Returns disjoint ranges that cover the NaN of `line`, and split no gap.
fn list_blocks<T: Real>(line: &[T]) -> Vec<Range<usize>> {
    let mut blocks = Vec::new();
    let mut end = 0;
    while let Some(start) = (end..line.len()).find(|&index| line[index].is_nan()) {
        end = (start + BLOCK_LEN..line.len()).find(|&at| !line[at].is_nan()).unwrap_or(line.len());
        end = line[..end].iter().rposition(|value| value.is_nan()).unwrap_or(start) + 1;
        blocks.push(start..end);
    }
    blocks
}

/// Returns the `block` of `line`, filled.
fn fill_block<T: Real>(line: &[T], block: Range<usize>) -> Vec<T> {
    let missing_count = line[block.clone()].iter().filter(|value| value.is_nan()).count();
    let context_len = MIN_CONTEXT_LEN.max(2 * missing_count);
    let start = block.start.saturating_sub(context_len);
    let window = &line[start..line.len().min(block.end + context_len)];
    let missing = Vec::from_iter((0..window.len()).filter(|&index| window[index].is_nan()));
    if missing.len() == window.len() {
        return Vec::new();
    }
    let units = Standardization::measure(window, &[window.len()], None);
    let mut signal = Vec::from_iter(window.iter().map(|&value| units.normalize(0, value)));
    let max_order = MAX_ORDER.min(MAX_FACTOR_LEN / missing.len());
    for _ in 0..ROUND_COUNT {
        let filter = fit_error_filter(&signal, max_order);
        solve_missing(&mut signal, &missing, &filter);
    }
    let get_value = |index: usize| match line[index].is_nan() {
        true => units.denormalize(0, signal[index - start]),
        false => line[index],
    };
    block.map(get_value).collect()
}

/// Returns the prediction error filter `[1, a₁, …]` of the standardized `signal`, by Burg's method on the segments
/// between its NaN.
fn fit_error_filter(signal: &[f64], max_order: usize) -> Vec<f64> {
    let segments = signal.split(|value| value.is_nan());
    // The forward and the backward prediction errors of each segment.
    let mut errors = Vec::from_iter(segments.map(|segment| [segment.to_vec(), segment.to_vec()]));
    let mut filter = vec![1.0];
    let mut best_filter = filter.clone();
    let mut excess_cost = 0.0;
    let mut previous = Vec::new();
    for order in 1..=max_order {
        errors.retain(|[forward, _]| forward.len() > order);
        let mut count = 0;
        let [mut product, mut energy] = [0.0; 2];
        for [forward, backward] in &errors {
            let (forward, backward) = (&forward[order..], &backward[..forward.len() - order]);
            count += forward.len();
            product += dot(forward, backward);
            energy += dot(forward, forward) + dot(backward, backward);
        }
        if count < MIN_ERROR_COUNT.max(2 * order) {
            break;
        }
        filter.push(0.0);
        let mirrored = Vec::from_iter(filter.iter().rev().copied());
        product += NOISE_VARIANCE * count as f64 * dot(&filter, &mirrored);
        energy += NOISE_VARIANCE * count as f64 * 2.0 * dot(&filter, &filter);
        let reflection = -2.0 * product / energy;
        add_multiple(&mut filter, reflection, &mirrored);
        for [forward, backward] in &mut errors {
            let length = forward.len() - order;
            forward[order..].clone_into(&mut previous);
            add_multiple(&mut forward[order..], reflection, &backward[..length]);
            add_multiple(&mut backward[..length], reflection, &previous);
        }
        excess_cost += count as f64 * (1.0 - reflection * reflection).ln() + ORDER_PENALTY;
        if excess_cost < 0.0 {
            excess_cost = 0.0;
            best_filter.clone_from(&filter);
        }
    }
    best_filter
}

/// Sets `signal` at the ascending indices `missing` to its conditional mean, by a Cholesky
/// factorization of their banded precision matrix. `signal` is at least twice as long as the order.
fn solve_missing(signal: &mut [f64], missing: &[usize], filter: &[f64]) {
    let order = filter.len() - 1;
    let last = signal.len() - 1;
    let correlate = |lag: usize, count: usize| dot(&filter[..count], &filter[lag..][..count]);
    let correlations = Vec::from_iter((0..=order).map(|lag| correlate(lag, order + 1 - lag)));
    // The exact precision of a stationary process is Toeplitz, except for its corners.
    let get_precision = |left: usize, right: usize| match left.min(last - right) {
        margin if margin + right - left >= order => correlations[right - left],
        margin => correlate(right - left, margin + 1),
    };
    missing.iter().for_each(|&index| signal[index] = 0.0);

    // Each row ends at the diagonal.
    let mut rows: Vec<Vec<f64>> = Vec::with_capacity(missing.len());
    let mut solution = Vec::with_capacity(missing.len());
    for (row_index, &index) in missing.iter().enumerate() {
        let first = missing.partition_point(|&other| other + order < index);
        let mut row = Vec::with_capacity(row_index + 1 - first);
        for (other_row, &other) in rows[first..].iter().zip(&missing[first..]) {
            let (diagonal, entries) = other_row.split_last().expect("a row has its diagonal");
            let sum = dot(&row, &entries[entries.len() - row.len()..]);
            row.push((get_precision(other, index) - sum) / diagonal);
        }
        let diagonal = (get_precision(index, index) - dot(&row, &row)).sqrt();
        let neighbors = index.saturating_sub(order)..=last.min(index + order);
        let terms = neighbors.map(|at| get_precision(at.min(index), at.max(index)) * signal[at]);
        solution.push((-terms.sum::<f64>() - dot(&row, &solution[first..])) / diagonal);
        row.push(diagonal);
        rows.push(row);
    }
    for (row_index, row) in rows.iter().enumerate().rev() {
        let (diagonal, entries) = row.split_last().expect("a row has its diagonal");
        let value = solution[row_index] / diagonal;
        add_multiple(&mut solution[row_index - entries.len()..row_index], -value, entries);
        signal[missing[row_index]] = value;
    }
}

#[cfg(test)]
mod tests;
