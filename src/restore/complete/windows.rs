//! The rows that one window of columns knows nothing about, although others do.
//!
//! They are completed first, over all columns and together with a sample of the other rows. Each
//! window then receives their values as known ones.

use crate::restore::low_rank::samples::{SampleReader, make_slice_reader};
use crate::support::memory;
use crate::{Real, Result};

/// The number of other rows that accompany them, which supply the row space.
const CONTEXT_ROW_COUNT: usize = 512;

/// Completes the tensor of a shape that a reader supplies, in one window.
type Solver<'a, T> = &'a dyn Fn(&[usize], SampleReader<T>) -> Result<Vec<T>>;

/// Some complete rows of a tensor.
pub(super) struct SharedRows<T> {
    row_len: usize,
    /// The ascending indices of the rows, each with its offset in `values`.
    rows: Vec<(usize, usize)>,
    values: Vec<T>,
}

impl<T: Real> SharedRows<T> {
    /// Finds the rows of `data` that are empty in some but not all of `window_count` windows, and
    /// completes them with `solve`.
    pub(super) fn complete(
        shape: &[usize],
        window_count: usize,
        data: SampleReader<T>,
        solve: Solver<T>,
    ) -> Result<Self> {
        let row_len: usize = shape[1..].iter().product();
        let mut shared = Self { row_len, rows: Vec::new(), values: Vec::new() };
        if window_count == 1 {
            return Ok(shared);
        }
        let get_boundary = |window: usize| window * shape[1] / window_count * (row_len / shape[1]);
        let mut row_values = memory::zeroed(&[row_len])?;
        let mut selected_rows = Vec::new();
        for row in 0..shape[0] {
            data(row * row_len, &mut row_values);
            let windows =
                (0..window_count).map(|at| &row_values[get_boundary(at)..get_boundary(at + 1)]);
            let empty_count = windows.filter(|values| values.iter().all(|v| v.is_nan())).count();
            let is_shared = (1..window_count).contains(&empty_count);
            if is_shared {
                shared.rows.push((row, selected_rows.len() * row_len));
            }
            if is_shared || row * CONTEXT_ROW_COUNT % shape[0] < CONTEXT_ROW_COUNT {
                selected_rows.push(row);
            }
        }
        if !shared.rows.is_empty() {
            let selected_shape = [&[selected_rows.len()], &shape[1..]].concat();
            let mut values = memory::zeroed(&selected_shape)?;
            for (target, row) in values.chunks_mut(row_len).zip(selected_rows) {
                data(row * row_len, target);
            }
            shared.values = solve(&selected_shape, &make_slice_reader(&values))?;
        }
        Ok(shared)
    }

    /// Replaces NaN in `segment`, which starts at `offset`, by the values of these rows.
    pub(super) fn fill_segment(&self, offset: usize, segment: &mut [T]) {
        let end = offset + segment.len();
        let first = self.rows.partition_point(|&(row, _)| (row + 1) * self.row_len <= offset);
        for &(row, start) in
            self.rows[first..].iter().take_while(|(row, _)| row * self.row_len < end)
        {
            let row_start = row * self.row_len;
            for at in offset.max(row_start)..end.min(row_start + self.row_len) {
                if segment[at - offset].is_nan() {
                    segment[at - offset] = self.values[start + at - row_start];
                }
            }
        }
    }
}
