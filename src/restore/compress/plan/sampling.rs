//! Estimates from a sample of an array's lines or slices.

use rayon::prelude::*;

use super::estimate::CostTable;
use super::spectrum::Spectrum;
use super::trial::TrialFactor;
use crate::Result;
use crate::linalg::{Matrix, MatrixMut, multiply_in_parallel};
use crate::restore::compress::transforms::layout::Geometry;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;

/// The target number of values in a sample of lines.
const TARGET_SAMPLE_LEN: usize = 1 << 17;
/// The minimum number of lines in a sample.
const MIN_LINE_COUNT: usize = 32;
/// The number of slices in a sample.
const SLICE_COUNT: usize = 4;

/// Returns consecutive copies of lines along the middle axis of `values`, whose shape is
/// `[_, len, stride]`: one from each of equally long intervals of lines, or all of a small array.
pub(super) fn sample_lines(values: &[f64], [len, stride]: [usize; 2]) -> Vec<f64> {
    let line_count = values.len() / len;
    let sample_count = (TARGET_SAMPLE_LEN / len).max(MIN_LINE_COUNT).min(line_count);
    let interval = line_count as f64 / sample_count as f64;
    let mut lines = memory::with_capacity(sample_count * len);
    for sample in 0..sample_count {
        // Multiples of the golden ratio do not resonate with the lengths of other axes.
        let jitter = (sample as f64 * std::f64::consts::GOLDEN_RATIO).fract();
        let line = (((sample as f64 + jitter) * interval) as usize).min(line_count - 1);
        let start = line / stride * len * stride + line % stride;
        lines.extend((0..len).map(|index| values[start + index * stride]));
    }
    lines
}

/// Estimates the Lagrangian cost of the t-SVD with `geometry` of the consecutive `tubes`. It
/// factorizes a few slices, which are drawn in proportion to their cost without a factor.
pub(super) fn sample_t_svd_cost(
    tubes: &[f64],
    geometry: &Geometry,
    table: &CostTable,
    is_precise: bool,
) -> Result<f64> {
    let transform = geometry.transform().expect("the geometry is that of a t-SVD");
    let tube_size = transform.tube_size();
    let plane_len = tubes.len() / tube_size;
    let sample = sample_lines(tubes, [tube_size, 1]);
    let tube_count = sample.len() / tube_size;
    let planes = transform.to_planes(sample, [1, tube_count])?;
    let mut total = 0.0;
    let cumulative_costs = Vec::from_iter(geometry.regions.iter().map(|region| {
        let values =
            &planes[region.offset / plane_len * tube_count..][..region.part_count * tube_count];
        total += table.sum_costs(values, 1.0) * plane_len as f64 / tube_count as f64;
        total
    }));
    let interval = total / SLICE_COUNT as f64;
    let regions: [_; SLICE_COUNT] = std::array::from_fn(|sample| {
        let position = (sample as f64 + 0.5) * interval;
        geometry.regions[cumulative_costs.partition_point(|&cost| cost < position)]
    });

    // The transform is orthonormal, so a plane holds the inner products with one of its basis tubes.
    let row_count = 2 * SLICE_COUNT;
    let mut impulses = memory::zeroed(&[transform.plane_count(), row_count])?;
    for (sample, region) in regions.iter().enumerate() {
        for part in 0..region.part_count {
            impulses[(region.offset / plane_len + part) * row_count + 2 * sample + part] = 1.0;
        }
    }
    let basis = transform.to_tubes(impulses, [1, row_count])?;
    let mut slices = memory::zeroed(&[row_count, plane_len])?;
    multiply_in_parallel(
        MatrixMut::new(&mut slices, [row_count, plane_len]),
        Matrix::new(&basis, [row_count, tube_size]),
        Matrix::new(tubes, [plane_len, tube_size]).transpose(),
    );
    let estimate_interval = |(sample, slice): (usize, &mut [f64])| {
        let values = &mut slice[..regions[sample].value_count()];
        let unrotated_cost = table.sum_costs(values, 1.0);
        let mut spectrum = Spectrum::new(values, regions[sample], is_precise)?;
        spectrum.truncate(table.step);
        let cost = TrialFactor::apply(spectrum, values).select_rank(values, table);
        Ok(interval * cost / unrotated_cost)
    };
    let samples = slices.par_chunks_mut(2 * plane_len).enumerate().erase_joins();
    samples.map(estimate_interval).collect::<Vec<Result<f64>>>().into_iter().sum()
}
