//! The product `G₁ G₂ ⋯` of Givens rotations of adjacent columns, in `O(size)` time for each
//! rotation.
//!
//! Sweeps are buffered and applied to one strip of rows at a time, while it is in cache. The column
//! that two consecutive rotations share stays in registers.

use crate::Real;
use crate::linalg::dense::for_each_strip;
use crate::support::simd::{Kernel, Lanes, get_lane_count, vectorize};

/// The number of SIMD vectors in a column of a strip: enough to hide the shared column's latency.
const VECTORS_PER_STRIP: usize = 2;

/// The number of sweeps that are buffered before they are applied.
const MAX_BUFFERED_SWEEPS: usize = 64;

/// Entries below this multiple of [`get_off_diagonal_bias`] are read as zero. It bounds the
/// rotated bias, which is at most `sqrt(size)` times the initial one.
const FLUSH_FACTOR: f64 = 1024.0;

/// Returns the value that replaces the zeros of the initial identity matrix: far below any rounding
/// error, and far above the subnormal range. Exact zeros would fill in with products of sines that
/// decay through that range, where arithmetic is many times slower.
fn get_off_diagonal_bias<R: Real>() -> R {
    R::min_positive_value().sqrt()
}

/// A square matrix that starts as the identity and accumulates rotations of adjacent columns.
pub(super) struct GivensAccumulator<R> {
    size: usize,
    /// The number of rows in a strip.
    height: usize,
    /// `[strips, columns, height]`, stored in a `Mat` because that is aligned to a cache line.
    strips: faer::Mat<R>,
    /// The sweeps that have not been applied yet.
    sweeps: Vec<Sweep>,
    /// The `[cosine, sine]` of each rotation in `sweeps`.
    rotations: Vec<[R; 2]>,
}

/// A sequence of rotations of consecutive column pairs.
#[derive(Clone, Copy)]
struct Sweep {
    first_column: usize,
    rotation_count: usize,
}

impl<R: Real> GivensAccumulator<R> {
    pub(super) fn new(size: usize) -> Self {
        let height = VECTORS_PER_STRIP * get_lane_count::<R>();
        let bias = get_off_diagonal_bias::<R>();
        let mut strips = faer::Mat::from_fn(size * height, size.div_ceil(height), |_, _| bias);
        (0..size).for_each(|row| strips[(row * height + row % height, row / height)] = R::one());
        let sweeps = Vec::with_capacity(MAX_BUFFERED_SWEEPS);
        let rotations = Vec::with_capacity(MAX_BUFFERED_SWEEPS.min(2 * size) * size);
        Self { size, height, strips, sweeps, rotations }
    }

    /// Buffers a sweep in which `rotations[i]` acts on columns `first_column + i` and
    /// `first_column + i + 1`.
    pub(super) fn push_sweep(
        &mut self,
        first_column: usize,
        rotations: impl ExactSizeIterator<Item = [f64; 2]>,
    ) {
        self.sweeps.push(Sweep { first_column, rotation_count: rotations.len() });
        self.rotations.extend(rotations.map(|rotation| rotation.map(R::from_double)));
        if self.sweeps.len() == MAX_BUFFERED_SWEEPS {
            self.flush();
        }
    }

    /// Applies the buffered sweeps.
    pub(super) fn flush(&mut self) {
        let Self { sweeps, rotations, .. } = self;
        for_each_strip(self.size, self.strips.as_mut(), 1, |strip| {
            let strip = strip
                .col_mut(0)
                .try_as_col_major_mut()
                .expect("a strip is contiguous")
                .as_slice_mut();
            vectorize(RotateKernel { strip, sweeps, rotations });
        });
        self.sweeps.clear();
        self.rotations.clear();
    }

    /// Calls `visit(row, entry)` for each entry of `column`.
    #[inline]
    pub(super) fn read_column(&self, column: usize, mut visit: impl FnMut(usize, R)) {
        let flush_limit = get_off_diagonal_bias::<R>() * R::from_double(FLUSH_FACTOR);
        for (strip, first_row) in (0..self.size).step_by(self.height).enumerate() {
            let entries = &self.strips.col_as_slice(strip)[column * self.height..][..self.height];
            for (row, &entry) in (first_row..self.size).zip(entries) {
                visit(row, if entry.abs() < flush_limit { R::zero() } else { entry });
            }
        }
    }
}

struct RotateKernel<'a, R> {
    strip: &'a mut [R],
    sweeps: &'a [Sweep],
    rotations: &'a [[R; 2]],
}

impl<R: Real> Kernel<R> for RotateKernel<'_, R> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes<R>>(self, lanes: L) {
        let Self { strip, sweeps, rotations: mut rest } = self;
        let height = VECTORS_PER_STRIP * L::WIDTH;
        for &Sweep { first_column, rotation_count } in sweeps {
            let rotations;
            (rotations, rest) = rest.split_at(rotation_count);
            let (mut current, trailing) = strip[first_column * height..].split_at_mut(height);
            let mut shared = [lanes.splat(R::zero()); VECTORS_PER_STRIP];
            for (vector_index, shared) in shared.iter_mut().enumerate() {
                *shared = lanes.load(&current[vector_index * L::WIDTH..]);
            }
            for (next, &[cosine, sine]) in trailing.chunks_exact_mut(height).zip(rotations) {
                let cosine = lanes.splat(cosine);
                let negated_sine = lanes.splat(-sine);
                let sine = lanes.splat(sine);
                for (vector_index, shared) in shared.iter_mut().enumerate() {
                    let next_values = lanes.load(&next[vector_index * L::WIDTH..]);
                    let rotated = lanes.mul_add(cosine, *shared, lanes.mul(sine, next_values));
                    lanes.store(&mut current[vector_index * L::WIDTH..], rotated);
                    *shared = lanes.mul_add(negated_sine, *shared, lanes.mul(cosine, next_values));
                }
                current = next;
            }
            for (vector_index, shared) in shared.into_iter().enumerate() {
                lanes.store(&mut current[vector_index * L::WIDTH..], shared);
            }
        }
    }
}

#[cfg(test)]
mod tests;
