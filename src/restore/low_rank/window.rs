//! Column ranges that are solved independently, and the sinks for their results.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::samples::SampleReader;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::strided::CHUNK_LEN;
use crate::{Real, Result};

/// A contiguous range of a tensor's columns.
pub(crate) struct Window<'a> {
    /// The shape of the full tensor.
    pub(crate) shape: &'a [usize],
    /// The number of values in one row of the full tensor.
    row_stride: usize,
    /// The offsets within a row that belong to the window.
    span: Range<usize>,
}

impl<'a> Window<'a> {
    pub(super) fn new(shape: &'a [usize], columns: Range<usize>) -> Self {
        let tube_size: usize = shape[2..].iter().product();
        Self {
            shape,
            row_stride: shape[1] * tube_size,
            span: columns.start * tube_size..columns.end * tube_size,
        }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.span.len() == self.row_stride
    }

    /// Fills `segment` from `source`, which reads the full tensor. `offset` is relative to the
    /// window.
    pub(super) fn read_segment<T>(
        &self,
        source: SampleReader<T>,
        offset: usize,
        segment: &mut [T],
    ) {
        if self.is_whole() {
            return source(offset, segment);
        }
        let length = self.span.len();
        let row = offset / self.span.len();
        let (head, tail) = segment.split_at_mut(segment.len().min(length - offset % length));
        source(row * self.row_stride + self.span.start + offset % length, head);
        for (segment, row) in tail.chunks_mut(length).zip(row + 1..) {
            source(row * self.row_stride + self.span.start, segment);
        }
    }

    /// Calls `store` to copy the window's `values` to their offsets in `output`, which holds the
    /// full tensor with `width` elements per value.
    pub(crate) fn scatter_values<T: Sync, U: Send>(
        &self,
        values: &[T],
        (output, width): (&mut [U], usize),
        store: impl Fn(&[T], &mut [U]) + Sync,
    ) {
        let [row_stride, length] =
            if self.is_whole() { [CHUNK_LEN; 2] } else { [self.row_stride, self.span.len()] };
        let rows = values.par_chunks(length).zip(output.par_chunks_mut(row_stride * width));
        rows.with_min_len(CHUNK_LEN / length).erase_joins().for_each(|(values, row)| {
            store(values, &mut row[self.span.start * width..][..values.len() * width]);
        });
    }
}

/// An output tensor that is written one window at a time.
pub(crate) trait OutputSink<T: Real> {
    /// Returns the number of bytes per stored value.
    fn bytes_per_value(&self) -> usize;

    /// Stores the row-major `values` of `window`.
    fn write_window(&mut self, window: &Window, values: Cow<[T]>) -> Result<()>;
}

impl<T: Real> OutputSink<T> for Vec<T> {
    fn bytes_per_value(&self) -> usize {
        size_of::<T>()
    }

    fn write_window(&mut self, window: &Window, values: Cow<[T]>) -> Result<()> {
        match values {
            Cow::Owned(values) if window.is_whole() => *self = values,
            values => {
                if self.is_empty() {
                    *self = memory::zeroed(window.shape)?;
                }
                window.scatter_values(&values, (self, 1), |values, target| {
                    target.copy_from_slice(values)
                });
            }
        }
        Ok(())
    }
}
