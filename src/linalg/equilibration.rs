//! Equilibration: the powers of two for the rows and columns of a system that bring its largest
//! entries near 1, so that the units of equations and unknowns do not make it look singular.

use super::dense::get_max_part;
use crate::scalar::precompiled;
use crate::tensor::compute_max_abs_part;
use crate::{Real, Scalar};

/// Rows and columns whose magnitudes differ by at most this base-2 exponent are not scaled. It
/// corresponds to LAPACK's threshold of 0.1.
const MAX_UNSCALED_SPREAD: i32 = 4;

/// A matching that moves no row by this base-2 exponent gives no better scaling than the maxima.
const MIN_MATCHING_CHANGE: i32 = 8;

/// Shorter tubes are scanned faster by a plain loop than by a call of the vector kernel.
const MIN_VECTORIZED_LEN: usize = 32;

/// The cost of a zero entry, which exceeds that of any path through the others.
const INFINITE_COST: i32 = i32::MAX / 4;

/// The largest real or imaginary part of each tube of the finite `values`.
pub(crate) fn compute_tube_magnitudes<T: Scalar>(values: &[T], tube_len: usize) -> Vec<f64> {
    fn scan_tubes<T: Scalar>(values: &[T], tube_len: usize) -> Vec<f64> {
        let scan_tube = |tube: &[T]| match tube_len {
            MIN_VECTORIZED_LEN.. => compute_max_abs_part(tube),
            _ => tube.iter().map(|&value| get_max_part(value).to_double()).fold(0.0, f64::max),
        };
        values.chunks(tube_len.max(1)).map(scan_tube).collect()
    }
    precompiled!(T: Scalar, scan_tubes(values: &[T], tube_len: usize) -> Vec<f64>)
}

/// Base-2 exponents such that `magnitude * 2^(row_shifts[i] + column_shifts[j]) < 2` for each entry.
#[derive(Clone)]
pub(crate) struct Equilibration {
    pub(crate) row_shifts: Vec<i32>,
    pub(crate) column_shifts: Vec<i32>,
    /// The negated exponent of each magnitude.
    costs: Vec<i32>,
}

impl Equilibration {
    /// Scales the largest entry of each row to 1, and then that of each column. `magnitudes` is
    /// row-major, of shape `[size, size]`.
    pub(crate) fn new(magnitudes: &[f64], size: usize) -> Self {
        let costs =
            Vec::from_iter(magnitudes.iter().map(|&magnitude| match magnitude.to_bits() >> 52 {
                0 if magnitude == 0.0 => INFINITE_COST,
                biased_exponent => f64::MAX_EXP - 1 - biased_exponent as i32,
            }));
        let replace_infinite = |cost| if cost > INFINITE_COST / 2 { 0 } else { cost };
        let mut row_shifts = Vec::with_capacity(size);
        let mut column_costs = vec![INFINITE_COST; size];
        for row in costs.chunks(size.max(1)) {
            let shift = replace_infinite(row.iter().copied().fold(INFINITE_COST, i32::min));
            column_costs
                .iter_mut()
                .zip(row)
                .for_each(|(min, cost)| *min = (cost - shift).min(*min));
            row_shifts.push(shift);
        }
        let column_shifts = column_costs.into_iter().map(replace_infinite).collect();
        Self { row_shifts, column_shifts, costs }
    }

    /// Returns true if the matrix is scaled well enough as it is.
    pub(crate) fn is_negligible(&self) -> bool {
        [&self.row_shifts, &self.column_shifts].iter().all(|shifts| {
            shifts
                .iter()
                .max()
                .zip(shifts.iter().min())
                .is_none_or(|(max, min)| max - min <= MAX_UNSCALED_SPREAD)
        })
    }

    /// Returns the scaling under which the entries of a maximum-product matching are the largest of
    /// their rows and columns (Olschowka and Neumaier 1996), by the Hungarian method. It also undoes
    /// a scaling of a sparse matrix's columns, which row maxima cannot. Returns `None` if there is
    /// no matching, or if the scaling is about the same as `self`.
    pub(crate) fn refine_by_matching(mut self) -> Option<Self> {
        let initial_shifts = self.row_shifts.clone();
        let mut row_by_column = vec![None; initial_shifts.len()];
        for row in 0..initial_shifts.len() {
            self.augment_matching(row, &mut row_by_column)?;
        }
        let mut changes = self.row_shifts.iter().zip(initial_shifts).map(|(new, old)| new - old);
        changes.any(|change| change >= MIN_MATCHING_CHANGE).then_some(self)
    }

    /// Adds `first_row` to the matching along a shortest augmenting path. The shifts are the dual
    /// variables.
    fn augment_matching(
        &mut self,
        first_row: usize,
        row_by_column: &mut [Option<usize>],
    ) -> Option<()> {
        let size = row_by_column.len();
        let mut slacks = vec![INFINITE_COST; size];
        let mut predecessors = vec![None; size];
        let mut is_visited = vec![false; size];
        let mut current_column = None;
        let mut next_row = Some(first_row);
        while let Some(row) = next_row {
            for column in (0..size).filter(|&column| !is_visited[column]) {
                let slack = self.costs[row * size + column]
                    - self.row_shifts[row]
                    - self.column_shifts[column];
                if slack < slacks[column] {
                    slacks[column] = slack;
                    predecessors[column] = current_column;
                }
            }
            let unvisited = (0..size).filter(|&column| !is_visited[column]);
            let nearest = unvisited
                .min_by_key(|&column| (slacks[column], row_by_column[column].is_some()))?;
            let step = Some(slacks[nearest]).filter(|&step| step < INFINITE_COST / 2)?;
            self.row_shifts[first_row] += step;
            for column in 0..size {
                match row_by_column[column].filter(|_| is_visited[column]) {
                    Some(row) => {
                        self.row_shifts[row] += step;
                        self.column_shifts[column] -= step;
                    }
                    None => slacks[column] -= step,
                }
            }
            is_visited[nearest] = true;
            current_column = Some(nearest);
            next_row = row_by_column[nearest];
        }
        while let Some(column) = current_column {
            current_column = predecessors[column];
            row_by_column[column] =
                current_column.map_or(Some(first_row), |column| row_by_column[column]);
        }
        Some(())
    }
}
