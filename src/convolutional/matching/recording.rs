//! All trials of a recording as one array, from which templates are subtracted in place.

use std::ops::Range;

use rayon::prelude::*;

use crate::Result;
use crate::signal::recording::{LevelSegment, compute_quantile, list_sample_indices};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::support::simd::{add_multiple, auto_vectorize, dot};
use crate::tensor::strided::CHUNK_LEN;

/// Samples above this many noise deviations count as missing. Their rounding errors in an FFT would
/// exceed the noise.
const MAX_MAGNITUDE: f32 = 1e7;

/// The number of windows from which a typical value is estimated.
const SAMPLE_COUNT: usize = 1 << 14;

/// One occurrence of a unit-norm template.
#[derive(Clone, Copy)]
pub(crate) struct Match {
    pub(crate) template: usize,
    pub(crate) start: usize,
    /// The signed norm of the occurrence: `norm` times the multiple of the template.
    pub(crate) amplitude: f32,
    /// The norm of the template times the sensitivities at `start`.
    pub(crate) norm: f32,
}

impl Match {
    pub(crate) fn new(template: usize, start: usize, amplitude: f32) -> Self {
        Self { template, start, amplitude, norm: 1.0 }
    }
}

/// Adjacent times at which one channel has been divided by its level.
#[derive(Clone)]
pub(crate) struct LevelRun {
    pub(crate) segments: Vec<LevelSegment>,
    /// True if the waveforms have changed with the noise, so that their sensitivity is 1.
    pub(crate) is_gain: bool,
}

pub(crate) struct Recording {
    pub(crate) channel_count: usize,
    pub(crate) len: usize,
    /// The length of a template.
    pub(crate) window_len: usize,
    /// `[channel_count, len]`, zero where missing unless a gap has been filled.
    pub(crate) values: Vec<f32>,
    /// The index of each trial's first sample. Missing samples separate the trials, and two windows
    /// of them precede the first and follow the last.
    pub(crate) trial_starts: Vec<usize>,
    /// Sorted by channel and time. See [`weighting`](super::weighting).
    pub(crate) level_runs: Vec<LevelRun>,
    /// The missing ranges of each channel.
    gaps: Vec<Vec<Range<usize>>>,
    /// True at the times when any channel is observed.
    is_observed: Vec<bool>,
}

impl Recording {
    /// Allocates trials of `trial_lens`, filled with NaN. The caller writes the observed samples to
    /// `values`, and then calls [`index_gaps`](Self::index_gaps).
    pub(crate) fn allocate(
        channel_count: usize,
        trial_lens: impl Iterator<Item = usize>,
        window_len: usize,
    ) -> Result<Self> {
        let mut end = 2 * window_len;
        let trial_starts = trial_lens
            .map(|trial_len| {
                end += trial_len + window_len;
                end - trial_len - window_len
            })
            .collect();
        let len = end + window_len;
        let mut values = memory::try_with_capacity(&[channel_count, len])?;
        values.resize(channel_count * len, f32::NAN);
        let is_observed = memory::zeroed(&[len])?;
        Ok(Self {
            channel_count,
            len,
            window_len,
            values,
            trial_starts,
            level_runs: Vec::new(),
            gaps: Vec::new(),
            is_observed,
        })
    }

    /// Returns the times of the samples that are too large to be anything but artifacts.
    pub(crate) fn list_extreme_times(&self) -> Vec<usize> {
        let offsets =
            (0..self.values.len()).filter(|&offset| self.values[offset].abs() > MAX_MAGNITUDE);
        offsets.map(|offset| offset % self.len).collect()
    }

    /// Records the NaN and the extreme samples as missing, and sets them to zero.
    pub(crate) fn index_gaps(&mut self) {
        let index_channel = |channel: &mut [f32]| {
            let mut gaps: Vec<Range<usize>> = Vec::new();
            for (index, value) in channel.iter_mut().enumerate() {
                if value.abs() <= MAX_MAGNITUDE {
                    continue;
                }
                *value = 0.0;
                match gaps.last_mut() {
                    Some(gap) if gap.end == index => gap.end += 1,
                    _ => gaps.push(index..index + 1),
                }
            }
            gaps
        };
        self.gaps = self.values.par_chunks_mut(self.len).erase_joins().map(index_channel).collect();
        for pair in self.gaps.iter().flat_map(|gaps| gaps.windows(2)) {
            self.is_observed[pair[0].end..pair[1].start].fill(true);
        }
    }

    pub(crate) fn fill_gaps(&mut self, value: f32) {
        for (channel, gaps) in self.values.chunks_mut(self.len).zip(&self.gaps) {
            gaps.iter().for_each(|gap| channel[gap.clone()].fill(value));
        }
    }

    pub(crate) fn count_observed(&self) -> usize {
        self.is_observed.iter().filter(|&&is_observed| is_observed).count()
    }

    /// Returns the number of observed channels at each time.
    pub(crate) fn count_observed_channels(&self) -> Vec<f32> {
        let mut counts = memory::filled(self.channel_count as f32, self.len);
        for gap in self.gaps.iter().flatten() {
            counts[gap.clone()].iter_mut().for_each(|count| *count -= 1.0);
        }
        counts
    }

    /// Returns the channels that are missing in the whole middle half of the window at `start`,
    /// although another is observed at its centre.
    pub(crate) fn list_missing_channels(&self, start: usize) -> impl Iterator<Item = usize> {
        let [first, centre, last] = [1, 2, 3].map(|quarter| start + quarter * self.window_len / 4);
        let is_missing = move |&channel: &usize| {
            let gaps = &self.gaps[channel];
            let gap = gaps.get(gaps.partition_point(|gap| gap.end <= last));
            self.is_observed[centre] && gap.is_some_and(|gap| gap.start <= first)
        };
        (0..self.channel_count).filter(is_missing)
    }

    /// The positions at which a template may start. Half a window before and after any of them is
    /// within the array.
    pub(crate) fn get_start_range(&self) -> Range<usize> {
        self.window_len..self.len - 2 * self.window_len
    }

    /// Returns up to `max_count` increasing starts of windows whose middle half is observed.
    pub(crate) fn sample_window_starts(&self, max_count: usize) -> Vec<usize> {
        let is_covered = |start: &usize| {
            (1..4).all(|quarter| self.is_observed[start + quarter * self.window_len / 4])
        };
        list_sample_indices(self.len - self.window_len, max_count).filter(is_covered).collect()
    }

    /// Returns the `len` samples from `start` of each channel.
    pub(crate) fn get_window(&self, start: usize, len: usize) -> impl Iterator<Item = &[f32]> {
        self.values.chunks(self.len).map(move |channel| &channel[start..start + len])
    }

    /// Adds each `(template, start, multiple)` times the sensitivities, and sets the gaps to zero. With `fills_gaps`, it
    /// keeps the sum in gaps of up to a quarter window, and wherever another channel is observed.
    pub(crate) fn add_templates(&mut self, terms: &[(&[f32], usize, f32)], fills_gaps: bool) {
        self.scale_by_sensitivity(-1);
        let Self { window_len, ref is_observed, .. } = *self;
        let channels = self.values.par_chunks_mut(self.len).zip(&self.gaps).enumerate();
        channels.erase_joins().for_each(|(index, (channel, gaps))| {
            auto_vectorize(
                #[inline(always)]
                || {
                    for &(template, start, amplitude) in terms {
                        let row = &template[index * window_len..][..window_len];
                        add_multiple(&mut channel[start..], amplitude, row);
                    }
                },
            );
            for gap in gaps.iter().filter(|gap| !fills_gaps || gap.len() > window_len / 4) {
                let samples = channel[gap.clone()].iter_mut().zip(&is_observed[gap.clone()]);
                samples
                    .filter(|&(_, &is_observed)| !(fills_gaps && is_observed))
                    .for_each(|(value, _)| *value = 0.0);
            }
        });
        self.scale_by_sensitivity(1);
    }

    /// Returns the inner product of `template` with the window at `start`.
    pub(crate) fn correlate_window(&self, template: &[f32], start: usize) -> f32 {
        let rows = self.get_window(start, self.window_len).zip(template.chunks(self.window_len));
        rows.map(|(row, template)| dot(row, template)).sum()
    }

    /// Returns the sum of squares over the channels at each time.
    pub(crate) fn compute_energies(&self) -> Vec<f32> {
        let mut energies = memory::filled(0.0, self.len);
        energies.par_chunks_mut(CHUNK_LEN).enumerate().erase_joins().for_each(|(index, sums)| {
            auto_vectorize(
                #[inline(always)]
                || {
                    for row in self.get_window(index * CHUNK_LEN, sums.len()) {
                        sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
                    }
                },
            );
        });
        energies
    }

    /// Returns the `quantile` of `sums` over windows of `len` that are centred in observed windows.
    pub(crate) fn select_window_quantile(
        &self,
        sums: &WindowSums,
        len: usize,
        quantile: f64,
    ) -> f32 {
        let starts = self.sample_window_starts(SAMPLE_COUNT);
        let samples = starts.iter().map(|start| sums.sum_around(start + self.window_len / 2, len));
        compute_quantile(samples, quantile)
    }
}

/// The sums of a sequence over any window, from its prefix sums.
pub(crate) struct WindowSums(Vec<f64>);

impl WindowSums {
    pub(crate) fn new(values: &[f32]) -> Self {
        let mut prefix_sums = memory::with_capacity(values.len() + 1);
        prefix_sums.push(0.0);
        prefix_sums.extend(values.iter().scan(0.0, |sum, &value| {
            *sum += f64::from(value);
            Some(*sum)
        }));
        Self(prefix_sums)
    }

    /// Returns the sum of `len` values from `start`, as far as they exist.
    pub(crate) fn sum_from(&self, start: usize, len: usize) -> f32 {
        (self.0[(start + len).min(self.0.len() - 1)] - self.0[start]) as f32
    }

    pub(crate) fn sum_around(&self, centre: usize, len: usize) -> f32 {
        self.sum_from(centre.saturating_sub(len / 2), len)
    }
}
