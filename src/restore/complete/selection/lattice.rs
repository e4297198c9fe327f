//! Masks that keep evenly spaced slices. Hiding more values would change their geometry, but the
//! known slices form a coarser array, in which every second slice can be hidden.

use crate::restore::complete::region::AxisStride;
use crate::support::memory;
use crate::tensor::copy::gather;
use crate::tensor::strided::compute_row_major_strides;
use crate::{Real, Result};

/// The known slices of an array.
pub(super) struct Lattice<T> {
    pub(super) values: Vec<T>,
    pub(super) shape: Vec<usize>,
    /// The ascending offsets of the known values at an odd index of any subsampled axis.
    pub(super) hidden: Vec<usize>,
    /// The product of the steps between known slices.
    pub(super) subsampling: usize,
}

impl<T: Real> Lattice<T> {
    /// Returns `None` unless one of `axes` has three or more known slices, at a constant step above
    /// 1 from end to end.
    pub(super) fn find(values: &[T], shape: &[usize], axes: &[usize]) -> Result<Option<Self>> {
        let mut coarse_shape = shape.to_vec();
        let mut strides = compute_row_major_strides(shape);
        let (mut start, mut subsampling) = (0, 1);
        for &axis in axes {
            let flags = AxisStride::new(shape, axis).flag_slices(values, |value| !value.is_nan());
            let known = Vec::from_iter((0..shape[axis]).filter(|&index| flags[index]));
            let [first, second, _, ..] = known[..] else { continue };
            let step = second - first;
            if step > 1 && known.iter().copied().eq((first % step..shape[axis]).step_by(step)) {
                start += first * strides[axis];
                strides[axis] *= step;
                subsampling *= step;
                // An odd length leaves a known slice at each end.
                coarse_shape[axis] = (known.len() - 1) | 1;
            }
        }
        if subsampling == 1 {
            return Ok(None);
        }
        let mut coarse: Vec<T> = memory::zeroed(&coarse_shape)?;
        gather(&values[start..], &coarse_shape, &strides, &mut coarse);
        let subsampled = axes.iter().filter(|&&axis| coarse_shape[axis] < shape[axis]);
        let subsampled = Vec::from_iter(subsampled.map(|&at| AxisStride::new(&coarse_shape, at)));
        let is_hidden = |&offset: &usize| {
            !coarse[offset].is_nan() && subsampled.iter().any(|at| at.get_index(offset) % 2 == 1)
        };
        let hidden = (0..coarse.len()).filter(is_hidden).collect();
        Ok(Some(Self { values: coarse, shape: coarse_shape, hidden, subsampling }))
    }
}
