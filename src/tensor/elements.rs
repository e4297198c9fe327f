//! Iteration over the elements of a strided tensor in row-major order.

use super::strided::increment_index;

/// The elements of a tensor, as runs of constant stride. A run spans as many of the last axes as
/// possible, so a row-major tensor is one run.
#[derive(Clone)]
pub(super) struct Elements<'a, T, const N: usize> {
    values: &'a [T],
    /// The tensor's shape, with length 1 along the axes of a run.
    outer_shape: [usize; N],
    strides: [usize; N],
    /// The index in `outer_shape` of the next run.
    next_index: [usize; N],
    remaining_run_count: usize,
    run_len: usize,
    run_stride: usize,
    /// The offset of the next element of the current run.
    offset: usize,
    remaining_in_run: usize,
}

impl<'a, T: Copy, const N: usize> Elements<'a, T, N> {
    #[inline]
    pub(super) fn new(values: &'a [T], shape: [usize; N], strides: [usize; N]) -> Self {
        let mut outer_shape = shape;
        let mut run_len = 1;
        let mut run_stride = 1;
        for axis in (0..N).rev().filter(|&axis| shape[axis] > 1) {
            if run_len == 1 {
                run_stride = strides[axis];
            } else if strides[axis] != run_len * run_stride {
                break;
            }
            run_len *= std::mem::replace(&mut outer_shape[axis], 1);
        }
        Self {
            values,
            outer_shape,
            strides,
            next_index: [0; N],
            remaining_run_count: outer_shape.iter().product(),
            run_len,
            run_stride,
            offset: 0,
            remaining_in_run: 0,
        }
    }

    /// Moves to the start of the next run. Returns `None` after the last one.
    #[inline]
    fn start_run(&mut self) -> Option<()> {
        self.remaining_run_count = self.remaining_run_count.checked_sub(1)?;
        self.offset =
            self.next_index.iter().zip(self.strides).map(|(index, stride)| index * stride).sum();
        self.remaining_in_run = self.run_len;
        increment_index(&mut self.next_index, &self.outer_shape);
        Some(())
    }
}

impl<T: Copy, const N: usize> Iterator for Elements<'_, T, N> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        if self.remaining_in_run == 0 {
            std::hint::cold_path();
            self.start_run()?;
        }
        let value = self.values[self.offset];
        self.offset += self.run_stride;
        self.remaining_in_run -= 1;
        Some(value)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = self.remaining_in_run + self.remaining_run_count * self.run_len;
        (count, Some(count))
    }

    #[inline]
    fn fold<B, F: FnMut(B, T) -> B>(mut self, mut accumulator: B, mut operation: F) -> B {
        while self.remaining_in_run > 0 || self.start_run().is_some() {
            let run = &self.values[self.offset..];
            let count = std::mem::take(&mut self.remaining_in_run);
            accumulator = if self.run_stride == 1 {
                run[..count].iter().copied().fold(accumulator, &mut operation)
            } else {
                (0..count)
                    .map(|index| run[index * self.run_stride])
                    .fold(accumulator, &mut operation)
            };
        }
        accumulator
    }
}

impl<T: Copy, const N: usize> ExactSizeIterator for Elements<'_, T, N> {}

#[cfg(test)]
mod tests;
