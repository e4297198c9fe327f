//! Crops, permutations and lines of row-major arrays.

use crate::support::memory;
use crate::tensor::copy::gather;
use crate::tensor::strided::{
    compute_row_major_strides, invert_permutation, permute_values, unravel_index,
};
use crate::{Real, Result};

/// A crop shortens its preferred axes too, rather than cut the others below this length.
const MIN_CROPPED_SIDE: usize = 24;

/// A box within an array.
pub(super) struct Region {
    pub(super) shape: Vec<usize>,
    origin: Vec<usize>,
    array_shape: Vec<usize>,
}

impl Region {
    /// Returns a box of at most about `max_len` values around the offset `center`. Its sides are as
    /// equal as possible, except that `whole_axes` are cut last.
    pub(super) fn new(
        array_shape: &[usize],
        center: usize,
        max_len: usize,
        whole_axes: &[usize],
    ) -> Self {
        let mut shape = array_shape.to_vec();
        while shape.iter().product::<usize>() > max_len {
            let find_longest = |is_eligible: &dyn Fn(&usize) -> bool| {
                (0..shape.len()).filter(is_eligible).max_by_key(|&axis| shape[axis])
            };
            let axis =
                find_longest(&|axis| !whole_axes.contains(axis) && shape[*axis] > MIN_CROPPED_SIDE)
                    .or_else(|| find_longest(&|_| true))
                    .expect("an array has at least one axis");
            shape[axis] -= shape[axis].div_ceil(32);
        }
        let center = unravel_index(center, array_shape);
        let origin = (0..shape.len()).map(|axis| {
            center[axis].saturating_sub(shape[axis] / 2).min(array_shape[axis] - shape[axis])
        });
        Self { origin: origin.collect(), shape, array_shape: array_shape.to_vec() }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.shape == self.array_shape
    }

    /// Copies this box of `values`.
    pub(super) fn read_values<T: Real>(&self, values: &[T]) -> Result<Vec<T>> {
        let strides = compute_row_major_strides(&self.array_shape);
        let start: usize = self.origin.iter().zip(&strides).map(|(at, stride)| at * stride).sum();
        let mut crop = memory::zeroed(&self.shape)?;
        gather(&values[start..], &self.shape, &strides, &mut crop);
        Ok(crop)
    }

    /// Converts an `offset` in the array to one in this box, if it lies inside.
    pub(super) fn to_local_offset(&self, mut offset: usize) -> Option<usize> {
        let mut local_offset = 0;
        let mut stride = 1;
        for axis in (0..self.shape.len()).rev() {
            let index = (offset % self.array_shape[axis]).checked_sub(self.origin[axis]);
            local_offset += stride * index.filter(|&index| index < self.shape[axis])?;
            offset /= self.array_shape[axis];
            stride *= self.shape[axis];
        }
        Some(local_offset)
    }
}

/// Calls `process` with `values` and their shape, with the axes in `order`, and keeps its changes.
pub(super) fn with_permuted_axes<T: Real, R>(
    values: &mut [T],
    shape: &[usize],
    order: &[usize],
    process: impl FnOnce(&mut [T], &[usize]) -> Result<R>,
) -> Result<R> {
    if order.is_sorted() {
        return process(values, shape);
    }
    let permuted_shape = permute_values(shape, order);
    let mut permuted = memory::zeroed(shape)?;
    let strides = permute_values(&compute_row_major_strides(shape), order);
    gather(values, &permuted_shape, &strides, &mut permuted);
    let result = process(&mut permuted, &permuted_shape)?;
    let strides = compute_row_major_strides(&permuted_shape);
    gather(&permuted, shape, &permute_values(&strides, &invert_permutation(order)), values);
    Ok(result)
}

/// Returns the axes below `order` that are not in `axes`.
pub(super) fn list_other_axes(order: usize, axes: &[usize]) -> Vec<usize> {
    (0..order).filter(|axis| !axes.contains(axis)).collect()
}

/// One axis of a row-major array.
#[derive(Clone, Copy)]
pub(super) struct AxisStride {
    pub(super) length: usize,
    pub(super) stride: usize,
}

impl AxisStride {
    pub(super) fn new(shape: &[usize], axis: usize) -> Self {
        Self { length: shape[axis], stride: shape[axis + 1..].iter().product() }
    }

    /// Returns `axis`, or else an axis of length 1 whose slice is the whole array.
    pub(super) fn new_or_whole(shape: &[usize], axis: Option<usize>) -> Self {
        let whole = Self { length: 1, stride: shape.iter().product() };
        axis.map_or(whole, |axis| Self::new(shape, axis))
    }

    /// Returns the index along this axis of the value at `offset`.
    #[inline]
    pub(super) fn get_index(self, offset: usize) -> usize {
        offset / self.stride % self.length
    }

    /// Returns the index along this axis of each value in turn, without end.
    pub(super) fn iter_indices(self) -> impl Iterator<Item = usize> {
        (0..self.length).cycle().flat_map(move |index| std::iter::repeat_n(index, self.stride))
    }

    /// Returns whether each slice across this axis has a value that satisfies `predicate`.
    pub(super) fn flag_slices<T: Copy>(
        self,
        values: &[T],
        predicate: impl Fn(T) -> bool,
    ) -> Vec<bool> {
        let mut flags = vec![false; self.length];
        for (run, index) in values.chunks(self.stride).zip((0..self.length).cycle()) {
            flags[index] = flags[index] || run.iter().any(|&value| predicate(value));
        }
        flags
    }

    /// Calls `visit(start, known, position, index)` for each missing value on a line along this axis
    /// that has a known one. `start` is the line's offset, `known` lists its known indices, and
    /// `position` of those precede `index`.
    pub(super) fn for_each_missing(
        self,
        missing: &[bool],
        mut visit: impl FnMut(usize, &[usize], usize, usize),
    ) {
        let Self { length, stride } = self;
        let mut known = Vec::new();
        for start in (0..missing.len()).step_by(length * stride).flat_map(|at| at..at + stride) {
            known.clear();
            known.extend((0..length).filter(|index| !missing[start + index * stride]));
            if known.is_empty() || known.len() == length {
                continue;
            }
            let mut position = 0;
            for index in 0..length {
                match known.get(position) == Some(&index) {
                    true => position += 1,
                    false => visit(start, &known, position, index),
                }
            }
        }
    }
}

/// Returns whether each of `values` is NaN.
pub(super) fn flag_missing<T: Real>(values: &[T]) -> Result<Vec<bool>> {
    let mut missing = memory::try_with_capacity(&[values.len()])?;
    missing.extend(values.iter().map(|value| value.is_nan()));
    Ok(missing)
}

pub(super) fn count_missing<T: Real>(values: &[T]) -> usize {
    values.iter().filter(|value| value.is_nan()).count()
}

/// Converts `value` to the nearest finite `T`.
#[inline]
pub(super) fn to_finite<T: Real>(value: f64) -> T {
    num_traits::clamp(T::from_double(value), T::min_value(), T::max_value())
}
