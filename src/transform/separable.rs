//! Separable transforms, which apply a one-dimensional transform along each tube axis in turn.

use std::sync::Arc;

use super::TubePlan;
use super::fast_dct::FastDct;
use crate::Scalar;
use crate::linalg::{Matrix, MatrixMut, multiply};
use crate::tensor::Tensor;

/// An invertible linear transform along one axis.
pub(super) enum AxisTransform<T: Scalar> {
    /// A matrix and its inverse.
    Dense {
        forward: Tensor<T, 2>,
        inverse: Tensor<T, 2>,
    },
    FastDct(FastDct<T::Real>),
}

/// A plan with one transform in `axes` for each axis of `tube_shape`.
pub(super) struct SeparablePlan<T: Scalar> {
    pub(super) tube_shape: Vec<usize>,
    pub(super) axes: Vec<AxisTransform<T>>,
    pub(super) gain: Option<f64>,
}

impl<T: Scalar> SeparablePlan<T> {
    fn apply_axes(&self, is_inverse: bool, source: &[T], target: &mut [T], scratch: &mut [T]) {
        let (spare, axis_scratch) = scratch.split_at_mut(source.len());
        // The buffers swap after each axis. Start so that the last axis writes to `target`.
        let has_even_axis_count = self.axes.len().is_multiple_of(2);
        let (mut current, mut next) =
            if has_even_axis_count { (target, spare) } else { (spare, target) };
        current.copy_from_slice(source);
        let mut stride: usize = self.tube_shape.iter().product();
        for (axis, &length) in self.axes.iter().zip(&self.tube_shape) {
            stride /= length;
            let blocks = current.chunks(length * stride).zip(next.chunks_mut(length * stride));
            match axis {
                AxisTransform::Dense { forward, inverse } => {
                    let matrix = if is_inverse { inverse } else { forward };
                    let matrix = Matrix::new(matrix.as_slice(), [length; 2]);
                    if stride == 1 {
                        let shape = [source.len() / length, length];
                        multiply(
                            MatrixMut::new(next, shape),
                            Matrix::new(current, shape),
                            matrix.transpose(),
                        );
                    } else {
                        for (source_block, target_block) in blocks {
                            multiply(
                                MatrixMut::new(target_block, [length, stride]),
                                matrix,
                                Matrix::new(source_block, [length, stride]),
                            );
                        }
                    }
                }
                AxisTransform::FastDct(dct) => {
                    blocks.for_each(|(source_block, target_block)| {
                        dct.apply(is_inverse, source_block, target_block, axis_scratch)
                    });
                }
            }
            std::mem::swap(&mut current, &mut next);
        }
    }
}

impl<T: Scalar> TubePlan<T, T> for SeparablePlan<T> {
    fn slices(&self) -> usize {
        self.tube_shape.iter().product()
    }

    fn scratch_len(&self, count: usize) -> usize {
        let axis_scratch_lens = self.axes.iter().map(|axis| match axis {
            AxisTransform::Dense { .. } => 0,
            AxisTransform::FastDct(dct) => dct.scratch_len(),
        });
        count * self.slices() + axis_scratch_lens.max().unwrap_or(0)
    }

    fn forward(&self, tubes: &[T], spectra: &mut [T], scratch: &mut [T]) {
        self.apply_axes(false, tubes, spectra, scratch);
    }

    fn inverse(&self, spectra: &[T], tubes: &mut [T], scratch: &mut [T]) {
        self.apply_axes(true, spectra, tubes, scratch);
    }

    fn gain(&self) -> Option<f64> {
        self.gain
    }

    fn plan_dual(&self) -> Option<Arc<dyn TubePlan<T, T>>> {
        let axes = self.axes.iter().map(|axis| match axis {
            AxisTransform::Dense { forward, inverse } => Some(AxisTransform::Dense {
                forward: inverse.batched_adjoint(),
                inverse: forward.batched_adjoint(),
            }),
            AxisTransform::FastDct(_) => None,
        });
        Some(Arc::new(Self {
            tube_shape: self.tube_shape.clone(),
            axes: axes.collect::<Option<_>>()?,
            gain: self.gain.map(f64::recip),
        }))
    }
}
