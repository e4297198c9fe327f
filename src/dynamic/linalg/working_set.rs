//! Estimates of the peak memory of the operations on a spectrum.

use crate::support::memory;
use crate::transform::fft::estimate_fft_bytes;
use crate::{Result, Scalar};

/// For fewer elements, the working set is within the headroom of the memory checks.
const MIN_CHECKED_ELEMENTS: f64 = 4096.0;

/// What an operation holds at its peak, as measured. Each pair is for very thin and for square
/// slices.
#[derive(Clone, Copy)]
pub(super) struct WorkingSet {
    /// Arrays of the spectrum's size, including the results.
    spectra: [f64; 2],
    /// Arrays of one transformed slice's size, for each busy thread.
    slices: [f64; 2],
}

impl WorkingSet {
    pub(super) const TRANSPOSE: Self = Self { spectra: [2.0, 2.0], slices: [0.0, 0.0] };
    pub(super) const SINGULAR_VALUES: Self = Self { spectra: [1.1, 1.1], slices: [2.0, 3.0] };
    pub(super) const SVD: Self = Self { spectra: [3.0, 4.0], slices: [3.2, 8.5] };
    pub(super) const SKETCH: Self = Self { spectra: [1.4, 1.4], slices: [2.0, 2.0] };
    pub(super) const THRESHOLD: Self = Self { spectra: [2.1, 2.1], slices: [3.5, 4.3] };
    pub(super) const QR: Self = Self { spectra: [3.0, 3.1], slices: [3.0, 6.0] };
    pub(super) const CHOLESKY: Self = Self { spectra: [2.1, 2.1], slices: [2.0, 2.0] };
    pub(super) const EIGEN: Self = Self { spectra: [2.1, 2.1], slices: [5.5, 5.5] };
    /// The spectrum and the result of a tensor function, whose kernel checks its own workspace.
    pub(super) const FUNCTION: Self = Self { spectra: [2.1, 2.1], slices: [2.0, 2.0] };
    pub(super) const INVERSE: Self = Self { spectra: [3.1, 3.1], slices: [4.5, 4.5] };
    pub(super) const PSEUDO_INVERSE: Self = Self { spectra: [3.5, 6.1], slices: [3.0, 3.0] };
    /// The share of the matrix in a solve.
    pub(super) const SOLVE: Self = Self { spectra: [1.1, 1.1], slices: [2.5, 2.5] };
    /// The share of the right-hand side and the solution in a solve.
    pub(super) const RHS: Self = Self { spectra: [2.0, 2.0], slices: [2.0, 2.0] };

    /// Returns an error unless the operation fits in memory for a tensor of `shape`, whose values
    /// of type `T` transform to `V`.
    pub(super) fn ensure_fits<T: Scalar, V: Scalar>(self, shape: &[usize]) -> Result<()> {
        let multiply = |lengths: &[usize]| lengths.iter().map(|&length| length as f64).product();
        let element_count: f64 = multiply(shape);
        if element_count < MIN_CHECKED_ELEMENTS {
            return Ok(());
        }
        let (matrix_shape, tubes) = shape.split_at(2);
        let mut slice_count: f64 = multiply(tubes);
        if V::IS_COMPLEX && !T::IS_COMPLEX {
            // One slice of each conjugate pair is stored.
            slice_count = (slice_count / 2.0).floor() + 1.0;
        }
        let aspect_ratio = shape[0].min(shape[1]) as f64 / shape[0].max(shape[1]) as f64;
        let interpolate = |[thin, square]: [f64; 2]| thin + (square - thin) * aspect_ratio;
        let thread_count = slice_count.min(rayon::current_num_threads() as f64);
        let slice_copies =
            interpolate(self.spectra) * slice_count + interpolate(self.slices) * thread_count;
        let bytes = slice_copies * multiply(matrix_shape) * size_of::<V>() as f64;
        memory::ensure_memory_available(shape, bytes + estimate_fft_bytes::<T::Real>(tubes))
    }
}
