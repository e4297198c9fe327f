//! The search for zero codes that violate the KKT conditions, by FFT correlation of a window with
//! every filter.
//!
//! The window is flattened and correlated as one row. That is exact at every position that its
//! block owns, for any number of axes. Two real filters are packed into the real and imaginary
//! parts of one complex FFT.

use std::ops::Range;

use rayon::prelude::*;

use super::block::Code;
use super::kernel::Placement;
use super::layout::BlockLayout;
use crate::scalar::{as_real_parts, as_real_parts_mut};
use crate::solver::compute_modulus;
use crate::support::fork_join::EraseJoins;
use crate::support::memory::{Aligned, CACHE_LINE};
use crate::support::simd::{Kernel, Lanes, vectorize};
use crate::tensor::strided::{compute_offsets, compute_row_major_strides};
use crate::transform::fft::{Fft, find_fast_length};
use crate::{Complex, Real, Result};

/// The minimum number of filter pairs that one parallel task transforms.
const MIN_PAIRS_PER_TASK: usize = 8;

/// The filters' spectra, at the size of a window.
pub(super) struct CandidateSearch<T> {
    fft: Fft<T>,
    length: usize,
    /// `[pairs of filters, channels, length]`.
    spectra: Aligned<Complex<T>>,
}

/// Writes the weights of a pair of filters at each position, unless they equal those written last.
pub(super) type WeightWriter<'a, T> = &'a dyn Fn(usize, &mut [[T; 2]]);

/// Receives a candidate code and its KKT violation: its correlation minus its threshold.
pub(super) type CandidateCallback<'a, T> = &'a mut dyn FnMut(Placement, T);

/// The thresholds that the correlation of a candidate code must exceed.
pub(super) struct KktThresholds<'a, T> {
    /// The working set, sorted by filter. These codes are excluded, so that they do not mask other
    /// candidates.
    pub(super) codes: &'a [Code<T>],
    pub(super) thresholds: &'a [T],
    /// The filters to search.
    pub(super) filter_range: Range<usize>,
    pub(super) write_weights: Option<WeightWriter<'a, T>>,
    pub(super) non_negative: bool,
    /// Whether each pair of filters is a complex one. Its violation is reported for the even filter.
    pub(super) is_complex: bool,
}

/// The buffers of one thread's search.
pub(super) struct SearchWorkspace<T> {
    /// The spectra of the window, `[channels, length]`.
    spectra: Aligned<Complex<T>>,
    input: Aligned<Complex<T>>,
    output: Aligned<Complex<T>>,
    scratch: Aligned<Complex<T>>,
    /// At each position, the maximum KKT violation over the even filters and over the odd filters.
    kkt_violation: Aligned<T>,
    /// At each position, the weights of the current pair of filters.
    weights: Aligned<T>,
    /// The pair indices at which `kkt_violation` is attained, stored as floats for the SIMD lanes.
    best_pair: Aligned<T>,
    /// Whether the block owns each position.
    is_owned: Vec<bool>,
}

impl<T: Real> CandidateSearch<T> {
    pub(super) fn new(layout: &BlockLayout, filter_count: usize) -> Result<Self> {
        let length = find_fast_length(layout.position_count());
        let spectra = Aligned::zeroed(&[filter_count.div_ceil(2), layout.channels, length])?;
        Ok(Self { fft: Fft::new(length), length, spectra })
    }

    pub(super) fn allocate_workspace(&self, layout: &BlockLayout) -> Result<SearchWorkspace<T>> {
        Ok(SearchWorkspace {
            spectra: Aligned::zeroed(&[layout.channels, self.length])?,
            input: Aligned::zeroed(&[self.length])?,
            output: Aligned::zeroed(&[self.length])?,
            scratch: Aligned::zeroed(&[self.fft.scratch_len()])?,
            kkt_violation: Aligned::zeroed(&[self.length, 2])?,
            weights: Aligned::zeroed(&[self.length, 2])?,
            best_pair: Aligned::zeroed(&[self.length, 2])?,
            is_owned: vec![false; self.length],
        })
    }

    pub(super) fn set_filters(&mut self, layout: &BlockLayout, filters: &[T]) {
        let tap_offsets =
            compute_offsets(&layout.support, &compute_row_major_strides(&layout.window));
        let zero = Complex::from(T::zero());
        let scale = T::from_double(1.0 / self.length as f64);
        let allocate_buffers = || (vec![zero; self.length], vec![zero; self.fft.scratch_len()]);
        let spectra = self.spectra.par_chunks_mut(layout.channels * self.length);
        let pairs = spectra
            .zip(filters.par_chunks(2 * layout.filter_len()))
            .with_min_len(MIN_PAIRS_PER_TASK);
        pairs.erase_joins().for_each_init(allocate_buffers, |(input, scratch), (spectra, pair)| {
            for (channel, spectrum) in spectra.chunks_mut(self.length).enumerate() {
                input.fill(zero);
                for (part, filter) in pair.chunks(layout.filter_len()).enumerate() {
                    for (&offset, taps) in tap_offsets.iter().zip(filter.chunks(layout.channels)) {
                        as_real_parts_mut(input)[2 * offset + part] = taps[channel] * scale;
                    }
                }
                self.fft.run(input, spectrum, scratch);
            }
        });
    }

    /// Reports the even and the odd filter with the largest KKT violation, at each position of a
    /// block of `size` where the violation is a local maximum along the last axis.
    ///
    /// Shifts of one filter are highly correlated, so adding all of them would only slow the
    /// descent.
    pub(super) fn find_local_maxima(
        &self,
        layout: &BlockLayout,
        size: &[usize],
        window: &[T],
        kkt_thresholds: &KktThresholds<'_, T>,
        workspace: &mut SearchWorkspace<T>,
        report: CandidateCallback<'_, T>,
    ) {
        self.transform_window(layout, window, workspace);
        let rows = layout.compute_row_offsets(size);
        let width = size[size.len() - 1];
        let position_count = rows[rows.len() - 1] + width;
        workspace.kkt_violation.fill(T::zero());
        vectorize(Correlate {
            search: self,
            kkt_thresholds,
            workspace,
            position_count,
            report_all: None,
        });

        let kkt_violation = workspace.kkt_violation.as_chunks::<2>().0;
        let best_pairs = workspace.best_pair.as_chunks::<2>().0;
        let radius = usize::from(layout.support[size.len() - 1] > 1);
        for start in rows {
            let row = &kkt_violation[start..start + width];
            let compute_violation = |column: usize| row[column][0].max(row[column][1]);
            for column in (0..width).filter(|&column| compute_violation(column) > T::zero()) {
                let neighbour_violation = compute_violation(column.saturating_sub(radius))
                    .max(compute_violation((column + radius).min(width - 1)));
                for parity in (0..2).filter(|&parity| {
                    compute_violation(column) >= neighbour_violation
                        && row[column][parity] > T::zero()
                }) {
                    let filter =
                        2 * best_pairs[start + column][parity].to_double() as u32 + parity as u32;
                    report(
                        Placement { filter, position: (start + column) as u32 },
                        row[column][parity],
                    );
                }
            }
        }
    }

    /// Reports every code of a block of `size` whose correlation exceeds its threshold.
    pub(super) fn find_all(
        &self,
        layout: &BlockLayout,
        size: &[usize],
        window: &[T],
        kkt_thresholds: &KktThresholds<'_, T>,
        workspace: &mut SearchWorkspace<T>,
        report: CandidateCallback<'_, T>,
    ) {
        self.transform_window(layout, window, workspace);
        let rows = layout.compute_row_offsets(size);
        let width = size[size.len() - 1];
        workspace.is_owned.fill(false);
        rows.iter().for_each(|&start| workspace.is_owned[start..start + width].fill(true));
        let position_count = rows[rows.len() - 1] + width;
        vectorize(Correlate {
            search: self,
            kkt_thresholds,
            workspace,
            position_count,
            report_all: Some(report),
        });
    }

    /// Computes the conjugate spectrum of each channel, so that a forward FFT of its product with a
    /// filter's spectrum gives correlations.
    fn transform_window(
        &self,
        layout: &BlockLayout,
        window: &[T],
        workspace: &mut SearchWorkspace<T>,
    ) {
        for (channel, spectrum) in workspace.spectra.chunks_mut(self.length).enumerate() {
            let (samples, padding) = workspace.input.split_at_mut(layout.position_count());
            for (position, value) in samples.iter_mut().enumerate() {
                *value = window[position * layout.channels + channel].into();
            }
            padding.fill(T::zero().into());
            self.fft.run(&mut workspace.input, spectrum, &mut workspace.scratch);
            spectrum.iter_mut().for_each(|bin| *bin = bin.conj());
        }
    }
}

/// Fills `kkt_violation` and `best_pair` for the first `position_count` positions of a window, or
/// passes every violation to `report_all` if that is set.
struct Correlate<'a, T> {
    search: &'a CandidateSearch<T>,
    kkt_thresholds: &'a KktThresholds<'a, T>,
    workspace: &'a mut SearchWorkspace<T>,
    position_count: usize,
    report_all: Option<CandidateCallback<'a, T>>,
}

impl<T: Real> Kernel<T> for Correlate<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes<T>>(self, lanes: L) {
        use bytemuck::{cast_slice, cast_slice_mut};
        let Self {
            search,
            kkt_thresholds:
                &KktThresholds {
                    mut codes,
                    thresholds,
                    ref filter_range,
                    write_weights,
                    non_negative,
                    is_complex,
                },
            workspace,
            position_count,
            mut report_all,
        } = self;
        let sign = lanes.splat(if non_negative { T::one() } else { -T::one() });
        let window: &[L::Vector] = cast_slice(&workspace.spectra);
        let kkt_violation: &mut [L::Vector] = cast_slice_mut(&mut workspace.kkt_violation);
        let kkt_violation = &mut kkt_violation[..(2 * position_count).div_ceil(L::WIDTH)];
        let best_pair: &mut [L::Vector] = cast_slice_mut(&mut workspace.best_pair);
        let spectra: &[L::Vector] = cast_slice(&search.spectra);
        for pair_index in filter_range.start / 2..filter_range.end.div_ceil(2) {
            let filters = &spectra[pair_index * window.len()..][..window.len()];
            multiply_and_sum_spectra(lanes, window, filters, cast_slice_mut(&mut workspace.input));
            search.fft.run(&mut workspace.input, &mut workspace.output, &mut workspace.scratch);

            let [even, odd] = [2 * pair_index, 2 * pair_index + 1].map(|filter| {
                if filter_range.contains(&filter) { thresholds[filter] } else { T::max_value() }
            });
            let repeated_thresholds =
                [Complex::new(even, odd); CACHE_LINE / size_of::<Complex<f32>>()];
            let threshold = lanes.load(as_real_parts(&repeated_thresholds));
            let pair = lanes.splat(T::from_double(pair_index as f64));
            while let [Code { placement, .. }, rest @ ..] = codes
                && placement.filter as usize / 2 == pair_index
            {
                as_real_parts_mut(&mut workspace.output)
                    [(2 * placement.position + placement.filter % 2) as usize] = T::zero();
                codes = rest;
            }
            if is_complex {
                for correlation in &mut workspace.output[..position_count] {
                    *correlation = compute_modulus([correlation.re, correlation.im]).into();
                }
            }
            if let Some(write_weights) = write_weights {
                write_weights(
                    pair_index,
                    &mut workspace.weights.as_chunks_mut().0[..position_count],
                );
            }
            let correlations: &[L::Vector] = cast_slice(&workspace.output);
            let weights: &[L::Vector] = cast_slice(&workspace.weights);
            let inputs = correlations.iter().zip(weights).enumerate();
            for ((vector_index, (&correlation, &weight)), (kkt_violation, best_pair)) in
                inputs.zip(kkt_violation.iter_mut().zip(&mut *best_pair))
            {
                let threshold =
                    if write_weights.is_some() { lanes.mul(threshold, weight) } else { threshold };
                let violation =
                    lanes.sub(lanes.max(correlation, lanes.mul(correlation, sign)), threshold);
                let Some(report) = &mut report_all else {
                    *best_pair = lanes.if_greater([violation, *kkt_violation], [pair, *best_pair]);
                    *kkt_violation = lanes.max(violation, *kkt_violation);
                    continue;
                };
                if lanes.reduce_max(violation) > T::zero() {
                    for (offset, &kkt_violation) in
                        (vector_index * L::WIDTH..).zip(cast_slice::<_, T>(&[violation]))
                    {
                        if kkt_violation > T::zero() && workspace.is_owned[offset / 2] {
                            let filter = (2 * pair_index + offset % 2) as u32;
                            report(
                                Placement { filter, position: (offset / 2) as u32 },
                                kkt_violation,
                            );
                        }
                    }
                }
            }
        }
    }
}

/// Multiplies two `[channels, length]` spectra, and sums over the channels.
#[inline(always)]
fn multiply_and_sum_spectra<T: Real, L: Lanes<T>>(
    lanes: L,
    left: &[L::Vector],
    right: &[L::Vector],
    sums: &mut [L::Vector],
) {
    let length = sums.len();
    for (pair, sum) in sums.as_chunks_mut::<2>().0.iter_mut().enumerate() {
        *sum = [lanes.splat(T::zero()); 2];
        let mut offset = 2 * pair;
        while offset < left.len() {
            let a = &left[offset..offset + 2];
            let b = &right[offset..offset + 2];
            *sum = [
                lanes.complex_mul_add(a[0], b[0], sum[0]),
                lanes.complex_mul_add(a[1], b[1], sum[1]),
            ];
            offset += length;
        }
    }
}
