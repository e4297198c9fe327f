//! Harmonic interpolation of missing values by cascadic multigrid, in linear time. Every filled
//! value is a convex combination of known ones.

use rayon::prelude::*;

use super::geometry::Layout;
use super::roughness::measure_roughness;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::strided::{compute_row_major_strides, increment_index};
use crate::{Error, Real, Result};

/// The number of red-black Gauss-Seidel sweeps on each level. A value spreads by two samples a sweep.
const SWEEP_COUNT: usize = 6;

/// An axis is coarsened if its weight is at least this fraction of the largest (semi-coarsening).
const MIN_COARSENED_WEIGHT: f64 = 0.4;

/// Overwrites `values` where `missing` is true with a smooth interpolation of the others.
///
/// # Errors
///
/// [`InvalidData`](Error::InvalidData) if a channel has no known value.
pub(crate) fn fill_smoothly<T: Real>(
    values: &mut [T],
    missing: &[bool],
    layout: Layout,
) -> Result<()> {
    let plane_len = layout.plane_len();
    if let Some(channel) = missing.chunks(plane_len).position(|flags| !flags.contains(&false)) {
        let reason = format_args!("has no known value in channel {channel}");
        return Err(Error::invalid_data("the array", reason));
    }
    let extent: Vec<usize> = layout.extent.iter().copied().filter(|&length| length > 1).collect();
    let planes = values.par_chunks_mut(plane_len).zip(missing.par_chunks(plane_len));
    planes.erase_joins().try_for_each(|(plane, missing)| {
        if !missing.contains(&true) {
            return Ok(());
        }
        let roughness = measure_roughness(plane, Some(missing), &extent);
        let weights = roughness.into_iter().map(f64::recip).collect();
        Level { extent: extent.clone(), weights }.fill_plane(plane, missing)
    })
}

/// One grid of the hierarchy.
struct Level {
    extent: Vec<usize>,
    /// The weight of the squared differences along each axis.
    weights: Vec<f64>,
}

/// A missing value.
struct Node {
    offset: usize,
    /// Bits `2 * axis` and `2 * axis + 1` are set if it has a predecessor and a successor.
    neighbor_bits: u64,
}

impl Level {
    /// Fills `plane`, which has a known value, from a coarser level, and then relaxes it.
    fn fill_plane<T: Real>(mut self, plane: &mut [T], missing: &[bool]) -> Result<()> {
        let missing_count = missing.iter().filter(|&&is_missing| is_missing).count();
        if missing_count == 0 {
            return Ok(());
        }
        for (weight, _) in self.weights.iter_mut().zip(&self.extent).filter(|pair| *pair.1 == 1) {
            *weight = 0.0;
        }
        self.fill_from_coarser(plane, missing)?;

        let nodes = self.list_nodes(missing, missing_count)?;
        let total_weight = 2.0 * self.weights.iter().sum::<f64>();
        let axes: Vec<(usize, T)> = compute_row_major_strides(&self.extent)
            .into_iter()
            .zip(self.weights.iter().map(|weight| T::from_double(weight / total_weight)))
            .collect();
        for _ in 0..SWEEP_COUNT {
            for &Node { offset, mut neighbor_bits } in &nodes {
                // A node is its own neighbor beyond the boundary.
                let mut mean = T::zero();
                for &(stride, weight) in &axes {
                    mean += weight * plane[offset - stride * (neighbor_bits & 1) as usize];
                    mean += weight * plane[offset + stride * (neighbor_bits >> 1 & 1) as usize];
                    neighbor_bits >>= 2;
                }
                plane[offset] = clamp_finite(mean);
            }
        }
        Ok(())
    }

    /// Sets each missing value to that of its cell in the filled coarser level.
    fn fill_from_coarser<T: Real>(&self, plane: &mut [T], missing: &[bool]) -> Result<()> {
        let bound = MIN_COARSENED_WEIGHT * self.weights.iter().fold(0.0, |a: f64, &b| a.max(b));
        let shifts: Vec<u32> =
            self.weights.iter().map(|&weight| (weight >= bound).into()).collect();
        let coarse = Level {
            extent: self
                .extent
                .iter()
                .zip(&shifts)
                .map(|(len, shift)| len.div_ceil(1 << shift))
                .collect(),
            weights: self
                .weights
                .iter()
                .zip(&shifts)
                .map(|(weight, shift)| weight / f64::from(1 << (2 * shift)))
                .collect(),
        };
        let last_axis = self.extent.len() - 1;
        let width = self.extent[last_axis];
        let column_shift = shifts[last_axis];
        let coarse_strides = compute_row_major_strides(&coarse.extent);
        let mut coarse_rows = vec![0];
        for axis in 0..last_axis {
            let steps =
                (0..self.extent[axis]).map(|index| (index >> shifts[axis]) * coarse_strides[axis]);
            coarse_rows = coarse_rows
                .iter()
                .flat_map(|row| steps.clone().map(move |step| row + step))
                .collect();
        }

        // Each value is divided by the size of a cell, so that no sum overflows.
        let fraction = T::from_double(0.5f64.powi(shifts.iter().sum::<u32>() as i32));
        let mut means: Vec<T> = memory::zeroed(&coarse.extent)?;
        let mut known_fractions: Vec<T> = memory::zeroed(&coarse.extent)?;
        for ((row, flags), start) in
            plane.chunks(width).zip(missing.chunks(width)).zip(&coarse_rows)
        {
            for (column, (&value, &is_missing)) in row.iter().zip(flags).enumerate() {
                let cell = start + (column >> column_shift);
                means[cell] += if is_missing { T::zero() } else { fraction * value };
                known_fractions[cell] += if is_missing { T::zero() } else { fraction };
            }
        }
        let mut coarse_missing = memory::zeroed(&coarse.extent)?;
        for ((mean, known), is_missing) in
            means.iter_mut().zip(known_fractions).zip(&mut coarse_missing)
        {
            *mean = clamp_finite(*mean / known);
            *is_missing = known == T::zero();
        }
        coarse.fill_plane(&mut means, &coarse_missing)?;

        for ((row, flags), start) in
            plane.chunks_mut(width).zip(missing.chunks(width)).zip(&coarse_rows)
        {
            for (column, (value, &is_missing)) in row.iter_mut().zip(flags).enumerate() {
                *value = if is_missing { means[start + (column >> column_shift)] } else { *value };
            }
        }
        Ok(())
    }

    /// Returns the missing values with an even sum of indices, and then the others.
    fn list_nodes(&self, missing: &[bool], missing_count: usize) -> Result<Vec<Node>> {
        let get_bits = |axis: usize, index: usize| {
            (u64::from(index > 0) | u64::from(index + 1 < self.extent[axis]) << 1) << (2 * axis)
        };
        let last_axis = self.extent.len() - 1;
        let width = self.extent[last_axis];
        let mut nodes = memory::try_with_capacity(&[missing_count])?;
        let mut index = vec![0; last_axis];
        for parity in 0..2 {
            for (row, flags) in missing.chunks(width).enumerate() {
                let row_bits: u64 = (0..last_axis).map(|axis| get_bits(axis, index[axis])).sum();
                let first_column = (index.iter().sum::<usize>() + parity) % 2;
                let columns = (first_column..width).step_by(2).filter(|&column| flags[column]);
                nodes.extend(columns.map(|column| Node {
                    offset: row * width + column,
                    neighbor_bits: row_bits | get_bits(last_axis, column),
                }));
                increment_index(&mut index, &self.extent[..last_axis]);
            }
        }
        Ok(nodes)
    }
}

/// Returns the nearest finite value, where rounding has overflowed.
#[inline]
pub(super) fn clamp_finite<T: Real>(value: T) -> T {
    num_traits::clamp(value, T::min_value(), T::max_value())
}
