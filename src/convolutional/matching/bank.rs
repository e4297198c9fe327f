//! Correlation of templates with a recording and with each other.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::recording::Recording;
use crate::convolutional::low_rank::find_channel_basis;
use crate::linalg::{Matrix, MatrixMut, multiply};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::support::simd::{auto_vectorize, dot};
use crate::transform::fft::{Fft, find_fast_length};
use crate::{Complex, Result};

/// The FFT length in template lengths, and its minimum.
const FFT_FACTOR: usize = 4;
const MIN_FFT_LEN: usize = 256;

/// The number of pairs of FFT blocks in a chunk, which is the unit of parallelism.
const PAIRS_PER_CHUNK: usize = 12;

/// The callback of [`TemplateBank::map_chunks`].
type ChunkFn<'a, R> = &'a (dyn Fn(Range<usize>, Range<usize>, &mut [f32]) -> R + Sync);

/// Templates `[channels, window_len]`, expressed in a basis of their channel patterns if that is
/// smaller. A rank-1 template then costs one row, whatever the channel count.
pub(crate) struct TemplateBank {
    window_len: usize,
    /// Orthonormal rows `[row_count, channels]`, or `None` for the identity.
    basis: Option<Vec<f32>>,
    row_count: usize,
    /// Each template as `[row_count, window_len]`.
    templates: Vec<Vec<f32>>,
    fft: Fft<f32>,
    fft_len: usize,
    /// `[templates, row_count, fft_len]`, divided by `fft_len`.
    spectra: Vec<Complex<f32>>,
}

impl TemplateBank {
    pub(crate) fn new(templates: &[&[f32]], recording: &Recording) -> Result<Self> {
        let Recording { channel_count, window_len, .. } = *recording;
        let basis = find_channel_basis(templates, channel_count, channel_count / 2);
        let row_count = basis.as_ref().map_or(channel_count, |basis| basis.len() / channel_count);
        let project = |template: &&[f32]| {
            let Some(basis) = &basis else { return template.to_vec() };
            project_rows(
                basis,
                Matrix::new(template, [channel_count, window_len]),
                [channel_count, window_len],
            )
        };
        let templates = Vec::from_iter(templates.iter().map(project));
        let fft_len = find_fast_length((FFT_FACTOR * window_len).max(MIN_FFT_LEN));
        let fft = Fft::new(fft_len);
        let mut spectra = memory::zeroed(&[templates.len(), row_count, fft_len])?;
        let [mut input, mut scratch] =
            [fft_len, fft.scratch_len()].map(|len| vec![Complex::from(0.0); len]);
        let rows = templates.iter().flat_map(|template| template.chunks(window_len));
        for (row, spectrum) in rows.zip(spectra.chunks_mut(fft_len)) {
            input.fill(0.0.into());
            input.iter_mut().zip(row).for_each(|(input, value)| input.re = value / fft_len as f32);
            fft.run(&mut input, spectrum, &mut scratch);
        }
        Ok(Self { window_len, basis, row_count, templates, fft, fft_len, spectra })
    }

    /// Calls `process` in parallel for consecutive chunks of the recording's start range, with the
    /// chunk, the chunk extended by `margin`, and the correlations `[templates, extended chunk]`.
    pub(crate) fn map_chunks<R: Send>(
        &self,
        recording: &Recording,
        margin: usize,
        process: ChunkFn<'_, R>,
    ) -> Vec<R> {
        let starts = recording.get_start_range();
        let chunk_len = 2 * PAIRS_PER_CHUNK * (self.fft_len + 1 - self.window_len) - 2 * margin;
        let process_chunk = |index: usize| {
            let first = starts.start + index * chunk_len;
            let chunk = first..starts.end.min(first + chunk_len);
            let extended =
                first.saturating_sub(margin).max(starts.start)..starts.end.min(chunk.end + margin);
            process(chunk, extended.clone(), &mut self.correlate(recording, extended))
        };
        (0..starts.len().div_ceil(chunk_len))
            .into_par_iter()
            .erase_joins()
            .map(process_chunk)
            .collect()
    }

    /// Correlates by overlap-save, with two real blocks in each complex FFT.
    fn correlate(&self, recording: &Recording, starts: Range<usize>) -> Vec<f32> {
        let Self { window_len, row_count, fft_len, .. } = *self;
        let input_len = starts.len() + window_len - 1;
        let source = &recording.values[starts.start..];
        let source_shape = [recording.channel_count, input_len];
        let (rows, row_stride) = match &self.basis {
            Some(basis) => {
                let source = Matrix::from_strided(source, source_shape, recording.len);
                (Cow::Owned(project_rows(basis, source, source_shape)), input_len)
            }
            None => (Cow::Borrowed(source), recording.len),
        };
        let [mut input, mut output, mut spectra, mut scratch] =
            [fft_len, fft_len, row_count * fft_len, self.fft.scratch_len()]
                .map(|len| vec![Complex::from(0.0f32); len]);
        let mut correlations = memory::filled(0.0, self.templates.len() * starts.len());
        let block_len = fft_len + 1 - window_len;
        for offset in (0..starts.len()).step_by(2 * block_len) {
            for (index, spectrum) in spectra.chunks_mut(fft_len).enumerate() {
                let row = &rows[index * row_stride..][offset..input_len];
                input.fill(0.0.into());
                input.iter_mut().zip(row).for_each(|(input, &value)| input.re = value);
                let second_block = &row[block_len.min(row.len())..];
                input.iter_mut().zip(second_block).for_each(|(input, &value)| input.im = value);
                self.fft.run(&mut input, spectrum, &mut scratch);
            }
            let template_spectra = self.spectra.chunks(row_count * fft_len);
            for (template, target) in template_spectra.zip(correlations.chunks_mut(starts.len())) {
                // The forward FFT of the conjugate product is the conjugate of its inverse FFT.
                input.fill(0.0.into());
                auto_vectorize(
                    #[inline(always)]
                    || {
                        for (left, right) in spectra.chunks(fft_len).zip(template.chunks(fft_len)) {
                            for ((sum, left), right) in input.iter_mut().zip(left).zip(right) {
                                *sum += left.conj() * right;
                            }
                        }
                    },
                );
                self.fft.run(&mut input, &mut output, &mut scratch);
                let target = &mut target[offset..];
                let (first, second) = target.split_at_mut(block_len.min(target.len()));
                first.iter_mut().zip(&output).for_each(|(target, value)| *target = value.re);
                second
                    .iter_mut()
                    .zip(&output[..block_len])
                    .for_each(|(target, value)| *target = -value.im);
            }
        }
        correlations
    }

    /// Returns the inner products of the templates at all lags.
    pub(crate) fn compute_gram(&self) -> PairTable {
        PairTable::new(&self.templates, self.window_len)
    }

    pub(super) fn compute_envelopes(&self) -> Vec<Vec<f32>> {
        self.templates.iter().map(|template| compute_envelope(template, self.window_len)).collect()
    }
}

fn project_rows(basis: &[f32], source: Matrix<f32>, [channel_count, len]: [usize; 2]) -> Vec<f32> {
    let row_count = basis.len() / channel_count;
    let mut rows = memory::filled(0.0, row_count * len);
    let basis = Matrix::new(basis, [row_count, channel_count]);
    multiply(MatrixMut::new(&mut rows, [row_count, len]), basis, source);
    rows
}

/// Returns the norm over the rows of `template` at each of its `len` times, smoothed over the
/// neighbouring times so that it does not vanish at a zero crossing. It has the template's norm.
pub(crate) fn compute_envelope(template: &[f32], len: usize) -> Vec<f32> {
    let mut energies = vec![0.0; len];
    for row in template.chunks(len) {
        energies.iter_mut().zip(row).for_each(|(energy, value)| *energy += value * value);
    }
    let radius = len.div_ceil(16);
    let smooth = |index: usize| {
        let neighbours = &energies[index.saturating_sub(radius)..len.min(index + radius + 1)];
        (neighbours.iter().sum::<f32>() / (2 * radius + 1) as f32).sqrt()
    };
    (0..len).map(smooth).collect()
}

/// Returns the inner product of two arrays with rows of `len`, where `second` starts `lag` later.
pub(crate) fn correlate_at_lag(first: &[f32], second: &[f32], len: usize, lag: isize) -> f32 {
    let (early, late) = if lag < 0 { (second, first) } else { (first, second) };
    let distance = lag.unsigned_abs().min(len);
    let rows = early.chunks(len).zip(late.chunks(len));
    rows.map(|(early, late)| dot(&early[distance..], &late[..len - distance])).sum()
}

/// [`correlate_at_lag`] for each pair of arrays, at the lags from `1 - len` to `len - 1`.
pub(crate) struct PairTable {
    count: usize,
    pairs: Vec<Vec<f32>>,
}

impl PairTable {
    pub(super) fn new(arrays: &[Vec<f32>], len: usize) -> Self {
        let count = arrays.len();
        let correlate_pair = |index: usize| {
            let [first, second] = [index / count, index % count];
            let lags = (1 - len as isize..len as isize).filter(|_| first <= second);
            lags.map(|lag| correlate_at_lag(&arrays[first], &arrays[second], len, lag)).collect()
        };
        let mut pairs: Vec<Vec<f32>> =
            (0..count * count).into_par_iter().erase_joins().map(correlate_pair).collect();
        for index in (0..count * count).filter(|index| index / count > index % count) {
            let transposed = &pairs[index % count * count + index / count];
            pairs[index] = transposed.iter().rev().copied().collect();
        }
        Self { count, pairs }
    }

    /// Returns the values at all lags of `second` after `first`.
    pub(crate) fn get_lags(&self, first: usize, second: usize) -> &[f32] {
        &self.pairs[first * self.count + second]
    }

    /// Returns the value where `second` starts `lag` after `first`.
    pub(crate) fn get_value(&self, first: usize, second: usize, lag: isize) -> f32 {
        let lags = self.get_lags(first, second);
        lags.get((lags.len() / 2).wrapping_add_signed(lag)).copied().unwrap_or(0.0)
    }
}
