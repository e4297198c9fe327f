//! The offset of a code in an array that broadcasts to the codes' shape.

use super::layout::{BlockLayout, normalize_signal_shape};
use crate::Result;
use crate::tensor::strided::{compute_broadcast_strides, compute_offsets, permute_values};

pub(super) struct BroadcastIndexer {
    pub(super) filter_stride: usize,
    signal_stride: usize,
    /// The stride along each layout axis.
    strides: Vec<usize>,
    /// The offset of each position of a window, relative to its first.
    window_offsets: Vec<usize>,
}

impl BroadcastIndexer {
    /// Creates an indexer for a row-major array of `shape`, each of whose axes has the codes'
    /// length or 1.
    pub(super) fn new(layout: &BlockLayout, shape: &[usize]) -> Result<Self> {
        let shape = normalize_signal_shape(shape);
        let broadcast_strides = compute_broadcast_strides("array", &shape, &shape)?;
        let strides = permute_values(&broadcast_strides[2..], &layout.axes);
        let window_offsets = compute_offsets(&layout.window, &strides);
        Ok(Self {
            filter_stride: broadcast_strides[0],
            signal_stride: broadcast_strides[1],
            strides,
            window_offsets,
        })
    }

    /// Returns a function from a filter and a window position to an offset, for the block of
    /// `signal` that starts at `origin`.
    pub(super) fn bind_block(
        &self,
        signal: usize,
        origin: &[usize],
    ) -> impl Fn(usize, usize) -> usize + Copy + use<'_> {
        let origin = origin.iter().zip(&self.strides).map(|(index, stride)| index * stride);
        let origin = signal * self.signal_stride + origin.sum::<usize>();
        move |filter, position| origin + filter * self.filter_stride + self.window_offsets[position]
    }
}
