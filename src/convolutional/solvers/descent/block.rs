//! The working set of one block, and the kernels that iterate over it.

use std::ops::Range;

use super::kernel::{FilterKernel, FilterOperation, PackedFilterLayout, Placement};
use super::layout::BlockLayout;
use crate::Real;
use crate::solver::{Evaluation, KktResidual, compute_modulus, soft_threshold};
use crate::support::simd::Lanes;
use crate::tensor::strided::{compute_row_major_strides, increment_index};

/// 2³² divided by the golden ratio.
const FIBONACCI_HASH_MULTIPLIER: u32 = 0x9e37_79b9;

/// A code that may be non-zero. All others are zero.
#[derive(Clone, Copy)]
pub(super) struct Code<T> {
    pub(super) placement: Placement,
    pub(super) value: T,
    /// The value one sweep earlier.
    previous: T,
    /// The soft threshold: the code is non-zero only if its correlation exceeds this.
    pub(super) threshold: T,
    /// The squared norm of the part of its filter that covers observed samples.
    pub(super) curvature: T,
    /// The part of its correlation that the group penalty must balance.
    pub(super) group_subgradient: T,
    /// The index of its group.
    pub(super) group: u32,
}

impl<T: Real> Code<T> {
    pub(super) fn new(placement: Placement, value: T) -> Self {
        Self {
            placement,
            value,
            previous: value,
            threshold: T::zero(),
            curvature: T::one(),
            group_subgradient: T::zero(),
            group: 0,
        }
    }
}

/// The filters and regularization weights for a sweep.
pub(super) struct SweepParameters<'a, T> {
    pub(super) bank: &'a [T],
    /// The ridge weight, for the filters before normalization.
    pub(super) ridge: T,
    /// The additional ridge weight of each group.
    pub(super) group_ridges: Option<&'a [T]>,
    /// For each filter, the inverse of its squared norm before normalization.
    pub(super) inverse_squares: &'a [T],
    pub(super) non_negative: bool,
    /// Whether consecutive codes are the two parts of a complex one.
    pub(super) is_complex: bool,
}

/// A part of a window that is contiguous in the signal.
struct Segment {
    window_offset: usize,
    signal_range: Range<usize>,
}

/// A box of positions in a signal, with their codes.
pub(super) struct Block<T> {
    pub(super) origin: Vec<usize>,
    pub(super) size: Vec<usize>,
    segments: Vec<Segment>,
    /// 1 where the window is observed and 0 where it is missing. `None` if all of it is observed.
    observed: Option<Vec<T>>,
    /// Ordered by filter, which keeps one filter in the cache.
    pub(super) codes: Vec<Code<T>>,
}

impl<T: Real> Block<T> {
    pub(super) fn new(layout: &BlockLayout, extent: &[usize], ranges: &[Range<usize>]) -> Self {
        let origin: Vec<usize> = ranges.iter().map(|range| range.start).collect();
        let size: Vec<usize> = ranges.iter().map(Range::len).collect();
        let window: Vec<usize> = size.iter().zip(&layout.support).map(|(a, b)| a + b - 1).collect();
        let last_axis = extent.len() - 1;
        let strides = compute_row_major_strides(extent);
        let unwrapped_len = window[last_axis].min(extent[last_axis] - origin[last_axis]);
        let mut segments = Vec::new();
        let mut index = vec![0; last_axis];
        for row in layout.compute_row_offsets(&window) {
            let row_start: usize = (0..last_axis)
                .map(|axis| (origin[axis] + index[axis]) % extent[axis] * strides[axis])
                .sum();
            let wrapped = (row + unwrapped_len, row_start, window[last_axis] - unwrapped_len);
            for (window_offset, start, length) in
                [(row, row_start + origin[last_axis], unwrapped_len), wrapped]
            {
                if length > 0 {
                    segments.push(Segment {
                        window_offset: window_offset * layout.channels,
                        signal_range: start * layout.channels..(start + length) * layout.channels,
                    });
                }
            }
            increment_index(&mut index, &window[..last_axis]);
        }
        Self { origin, size, segments, observed: None, codes: Vec::new() }
    }

    /// Copies this block's samples from `signal` to `window`.
    pub(super) fn load_window(&self, signal: &[T], window: &mut [T]) {
        for Segment { window_offset, signal_range } in &self.segments {
            window[*window_offset..][..signal_range.len()]
                .copy_from_slice(&signal[signal_range.clone()]);
        }
    }

    /// Copies this block's samples from `window` to `signal`.
    pub(super) fn store_window(&self, window: &[T], signal: &mut [T]) {
        for Segment { window_offset, signal_range } in &self.segments {
            signal[signal_range.clone()]
                .copy_from_slice(&window[*window_offset..][..signal_range.len()]);
        }
    }

    /// Stores this block's part of the signal's `observed` mask, in a window of `window_len`
    /// values.
    pub(super) fn set_observed_mask(&mut self, observed: &[T], window_len: usize) {
        if self
            .segments
            .iter()
            .any(|segment| observed[segment.signal_range.clone()].contains(&T::zero()))
        {
            let mut window = vec![T::one(); window_len];
            self.load_window(observed, &mut window);
            self.observed = Some(window);
        }
    }

    /// Zeroes the part of `window` that this block does not fill, where stale samples of another
    /// block would change the rounding of an FFT.
    pub(super) fn clear_margins(&self, window: &mut [T]) {
        let mut end = 0;
        for Segment { window_offset, signal_range } in &self.segments {
            window[end..*window_offset].fill(T::zero());
            end = window_offset + signal_range.len();
        }
        window[end..].fill(T::zero());
    }

    /// Sorts the codes by filter, and then by a Fibonacci hash of the position. Under a smooth
    /// filter, a sweep in positional order only moves the error from each code to its neighbour.
    /// If `is_complex`, the two parts of each code become consecutive.
    pub(super) fn sort_codes(&mut self, is_complex: bool) {
        let part_mask = u32::from(is_complex);
        self.codes.sort_by_key(|Code { placement, .. }| {
            u64::from(placement.filter & !part_mask) << 33
                | u64::from(placement.position.wrapping_mul(FIBONACCI_HASH_MULTIPLIER)) << 1
                | u64::from(placement.filter & part_mask)
        });
    }

    /// Extrapolates each code by `momentum` times its last change, to match the extrapolated
    /// residual.
    pub(super) fn extrapolate(&mut self, momentum: T) {
        for code in &mut self.codes {
            let change = code.value - std::mem::replace(&mut code.previous, code.value);
            code.value += momentum * change;
        }
    }

    /// Computes each code's curvature under the mask, from the bank `squares` of squared filter
    /// values.
    pub(super) fn compute_curvatures(&mut self, packed_layout: &PackedFilterLayout, squares: &[T]) {
        struct ComputeCurvatures<'a, T> {
            codes: &'a mut [Code<T>],
            observed: &'a [T],
            squares: &'a [T],
        }
        impl<T: Real> FilterOperation<T> for ComputeCurvatures<'_, T> {
            type Output = ();

            #[inline(always)]
            fn run<L: Lanes<T>, const CHUNK_VECTORS: usize>(
                self,
                kernel: FilterKernel<'_, L, CHUNK_VECTORS>,
            ) {
                for code in self.codes {
                    code.curvature = kernel
                        .correlate(self.observed, self.squares, code.placement)
                        .max(T::epsilon());
                }
            }
        }
        if let Some(observed) = &self.observed {
            packed_layout.run(ComputeCurvatures { codes: &mut self.codes, observed, squares });
        }
    }

    /// Runs one coordinate descent sweep. The returned objective is the codes' penalty, excluding
    /// the group term.
    pub(super) fn sweep(
        &mut self,
        packed_layout: &PackedFilterLayout,
        parameters: &SweepParameters<'_, T>,
        window: &mut [T],
    ) -> Evaluation {
        struct Sweep<'a, T, const PARTS: usize> {
            codes: &'a mut [Code<T>],
            parameters: &'a SweepParameters<'a, T>,
            observed: Option<&'a [T]>,
            window: &'a mut [T],
        }
        impl<T: Real, const PARTS: usize> FilterOperation<T> for Sweep<'_, T, PARTS> {
            type Output = Evaluation;

            #[inline(always)]
            fn run<L: Lanes<T>, const CHUNK_VECTORS: usize>(
                self,
                kernel: FilterKernel<'_, L, CHUNK_VECTORS>,
            ) -> Evaluation {
                let Self { codes, parameters, observed, window } = self;
                let SweepParameters { bank, non_negative, .. } = *parameters;
                let mut penalty = 0.0;
                let mut kkt = KktResidual::default();
                // The parts of a complex code have orthogonal filters of equal norm, so their joint
                // minimizer has a closed form.
                for parts in codes.as_chunks_mut::<PARTS>().0 {
                    let Code { placement, threshold, curvature, group, .. } = parts[0];
                    let inverse_square = parameters.inverse_squares[placement.filter as usize];
                    let ridge = parameters.ridge * inverse_square;
                    let diagonal = curvature + ridge;
                    let group_ridge =
                        parameters.group_ridges.map_or(T::zero(), |ridges| ridges[group as usize]);
                    let old_values = parts.map(|code| code.value);
                    let mut thresholded = old_values;
                    for (correlation, code) in thresholded.iter_mut().zip(&*parts) {
                        *correlation =
                            curvature * code.value + kernel.correlate(window, bank, code.placement);
                    }
                    if PARTS == 1 {
                        thresholded[0] = soft_threshold(thresholded[0], threshold, non_negative);
                    } else {
                        let factor = T::one() - threshold / compute_modulus(thresholded);
                        thresholded = thresholded.map(|part| part * factor.max(T::zero()));
                    }
                    let inverse_diagonal = (diagonal + group_ridge * inverse_square).recip();
                    let mut changes = old_values;
                    for ((code, thresholded), change) in
                        parts.iter_mut().zip(thresholded).zip(&mut changes)
                    {
                        code.value = thresholded * inverse_diagonal;
                        code.group_subgradient = thresholded - diagonal * code.value;
                        *change -= code.value;
                        match observed {
                            _ if change.is_zero() => {}
                            None => kernel.scatter(window, bank, code.placement, *change),
                            Some(observed) => kernel.scatter_observed(
                                window,
                                bank,
                                observed,
                                code.placement,
                                *change,
                            ),
                        }
                    }
                    let new_magnitude = compute_modulus(parts.map(|code| code.value));
                    let magnitude = new_magnitude.max(compute_modulus(old_values));
                    let violation = diagonal * compute_modulus(changes);
                    let penalty_gradient = threshold + ridge * magnitude;
                    kkt = kkt + KktResidual::from_code(magnitude, violation, penalty_gradient);
                    let new_magnitude = new_magnitude.to_double();
                    penalty += new_magnitude
                        * (threshold.to_double() + ridge.to_double() / 2.0 * new_magnitude);
                }
                Evaluation { objective: penalty, kkt }
            }
        }
        let codes = &mut self.codes[..];
        let observed = self.observed.as_deref();
        match parameters.is_complex {
            false => packed_layout.run(Sweep::<T, 1> { codes, parameters, observed, window }),
            true => packed_layout.run(Sweep::<T, 2> { codes, parameters, observed, window }),
        }
    }

    /// Removes the codes that were zero in two consecutive sweeps.
    pub(super) fn prune(&mut self, is_complex: bool) {
        let is_active = |code: &Code<T>| !(code.value.is_zero() && code.previous.is_zero());
        if !is_complex {
            return self.codes.retain(is_active);
        }
        let pairs = self.codes.as_chunks_mut::<2>().0;
        let mut kept_count = 0;
        for index in 0..pairs.len() {
            pairs[kept_count] = pairs[index];
            kept_count += usize::from(pairs[index].iter().any(is_active));
        }
        self.codes.truncate(2 * kept_count);
    }

    /// Adds the codes, convolved with the filters in `bank`, to the observed part of the window.
    pub(super) fn scatter(&self, packed_layout: &PackedFilterLayout, bank: &[T], window: &mut [T]) {
        struct Scatter<'a, T> {
            codes: &'a [Code<T>],
            bank: &'a [T],
            window: &'a mut [T],
        }
        impl<T: Real> FilterOperation<T> for Scatter<'_, T> {
            type Output = ();

            #[inline(always)]
            fn run<L: Lanes<T>, const CHUNK_VECTORS: usize>(
                self,
                kernel: FilterKernel<'_, L, CHUNK_VECTORS>,
            ) {
                for code in self.codes.iter().filter(|code| !code.value.is_zero()) {
                    kernel.scatter(self.window, self.bank, code.placement, code.value);
                }
            }
        }
        packed_layout.run(Scatter { codes: &self.codes, bank, window });
        if let Some(observed) = &self.observed {
            window.iter_mut().zip(observed).for_each(|(value, &observed)| *value *= observed);
        }
    }

    /// Adds the window, correlated with the codes, to the filters in `bank`.
    pub(super) fn gather(&self, packed_layout: &PackedFilterLayout, window: &[T], bank: &mut [T]) {
        struct Gather<'a, T> {
            codes: &'a [Code<T>],
            window: &'a [T],
            bank: &'a mut [T],
        }
        impl<T: Real> FilterOperation<T> for Gather<'_, T> {
            type Output = ();

            #[inline(always)]
            fn run<L: Lanes<T>, const CHUNK_VECTORS: usize>(
                self,
                kernel: FilterKernel<'_, L, CHUNK_VECTORS>,
            ) {
                for code in self.codes.iter().filter(|code| !code.value.is_zero()) {
                    kernel.gather(self.window, self.bank, code.placement, code.value);
                }
            }
        }
        packed_layout.run(Gather { codes: &self.codes, window, bank });
    }
}

#[cfg(test)]
mod tests;
