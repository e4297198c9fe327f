//! The training data of the search: preprocessed, scaled to the noise level, whitened, and bounded
//! in size.

use rayon::prelude::*;

use crate::convolutional::batch::SignalBatch;
use crate::convolutional::learn::pipeline::LoadBatch;
use crate::convolutional::matching::{Recording, divide_by_levels, estimate_noise_levels};
use crate::signal::Preprocess;
use crate::signal::recording::{
    CommonNoise, LevelTrack, clean_channel, compute_quantile, dither_channel, estimate_deviation,
    estimate_peak, find_level_runs, fit_common_noise, fit_whitening, mark_missing, whiten_trial,
};
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::tensor::compute_max_abs_part;
use crate::{Error, Real, Result};

/// The limits on the values and on the times in the training data. Larger data is sampled.
const MAX_VALUE_COUNT: usize = 1 << 25;
const MAX_TIME_COUNT: usize = 1 << 22;

/// The length of a sampled segment in filter lengths, and its minimum.
const SEGMENT_FACTOR: usize = 32;
const MIN_SEGMENT_LEN: usize = 4096;

/// The sample has at least this many segments' worth of times, whatever the channel count.
const MIN_SEGMENT_COUNT: usize = 8;

/// The samples between two trials in addition to the filter length, for the whitening filter.
const WHITENING_MARGIN: usize = 8;

/// Whether the channels' common noise is whitened, and in which order. All channels share one filter in
/// time, so it can suit either that noise or the noise that they have alone.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ChannelWhitening {
    None,
    /// The filter in time is fitted afterwards, so it suits the noise that channels have alone.
    BeforeTime,
    /// The filter in time suits the common noise, and so the waveforms that share its pattern.
    AfterTime,
}

pub(super) struct TrainingData {
    pub(super) recording: Recording,
    /// The value in the data's units that is 1 in a channel whose scale is 1.
    pub(super) unit: f64,
    /// See [`Calibration`](crate::convolutional::Calibration).
    pub(super) channel_scales: Vec<f64>,
    pub(super) whitening: Vec<f64>,
    pub(super) noise_patterns: Vec<f64>,
    /// The statistic that [`with_peak`](crate::convolutional::TcscModel::with_peak) describes.
    pub(super) peak: f64,
    /// The number of times in all of the data, sampled or not.
    pub(super) time_count: usize,
}

/// The segments of one batch that are in the training data.
struct Selection {
    segment_len: usize,
    /// The offset of each segment within a channel.
    offsets: Vec<usize>,
}

impl TrainingData {
    /// Loads the batches for filters of `filter_shape`. Only [`Preprocess::Robust`] scales the
    /// channels separately and whitens them in time.
    pub(super) fn load<T: Real>(
        load: LoadBatch<'_, T>,
        batch_count: usize,
        filter_shape: &[usize],
        preprocess: Preprocess,
        channel_whitening: ChannelWhitening,
    ) -> Result<Self> {
        let [channel_count, support] = [filter_shape[0], filter_shape[2]];
        let is_robust = preprocess == Preprocess::Robust;
        let mut last_batch = None;
        let mut shapes = Vec::new();
        for index in 0..batch_count {
            drop(last_batch.take());
            shapes.push(last_batch.insert(load(index)?).shape.clone());
        }
        let time_count = shapes.iter().map(|shape| shape[1] * shape[2]).sum();
        let selections = select_segments(&shapes, time_count, support);
        let segment_lens = selections
            .iter()
            .flat_map(|selection| selection.offsets.iter().map(|_| selection.segment_len));
        let mut recording =
            Recording::allocate(channel_count, segment_lens, support + WHITENING_MARGIN)?;
        // The search holds about eight more values for each time.
        memory::ensure_copies_fit::<f64>(&[recording.len], 8.0)?;

        // The value of each channel that is stored as 1, so that any magnitude fits in `f32`.
        let mut units = vec![0.0; channel_count];
        let mut remaining_starts = &recording.trial_starts[..];
        for (index, selection) in selections.iter().enumerate().rev() {
            let loaded = last_batch.take();
            let starts;
            (remaining_starts, starts) =
                remaining_starts.split_at(remaining_starts.len() - selection.offsets.len());
            if starts.is_empty() {
                continue;
            }
            let mut batch = loaded.map_or_else(|| load(index), Ok)?;
            if is_robust {
                batch.mask_constant_runs(support);
            } else {
                batch.apply_preprocess(preprocess, &[support])?;
            }
            let channels =
                recording.values.par_chunks_mut(recording.len).zip(&mut units).enumerate();
            channels.erase_joins().for_each(|(channel, (target, unit))| {
                let mut values = selection.gather_channel(&batch, channel);
                if is_robust {
                    dither_channel(&mut values, (index * channel_count + channel) as u64);
                    clean_channel(&mut values, selection.segment_len, support);
                }
                if *unit == 0.0 {
                    *unit = estimate_deviation(&values);
                }
                let divisor = if *unit > 0.0 { *unit } else { 1.0 };
                for (segment, &start) in values.chunks(selection.segment_len).zip(starts) {
                    let samples = target[start..].iter_mut().zip(segment);
                    samples.for_each(|(target, value)| *target = (value / divisor) as f32);
                }
            });
        }
        Self::normalize(recording, &units, support, is_robust, channel_whitening, time_count)
    }

    /// Scales each channel of `recording` from its stored unit to its noise level, and whitens it.
    fn normalize(
        mut recording: Recording,
        stored_units: &[f64],
        support: usize,
        is_robust: bool,
        channel_whitening: ChannelWhitening,
        time_count: usize,
    ) -> Result<Self> {
        let len = recording.len;
        let channels = recording.values.par_chunks(len).zip(stored_units).erase_joins();
        let mut deviations: Vec<f64> =
            channels.map(|(values, unit)| unit * estimate_deviation(values)).collect();
        if is_robust && recording.channel_count > 1 {
            let channels = recording.values.par_chunks(len).erase_joins();
            let tracks: Vec<_> =
                channels.map(|values| LevelTrack::from_differences(values, support)).collect();
            let mut runs = find_level_runs(&tracks);
            runs.dedup_by_key(|run| run[0].channel);
            for channel in runs.iter().map(|run| run[0].channel) {
                let values = &recording.values[channel * len..][..len];
                deviations[channel] =
                    stored_units[channel] * tracks[channel].estimate_quiet_deviation(values);
            }
        }
        let positive = deviations.iter().copied().filter(|&value| value > 0.0);
        let unit = compute_quantile(positive, if is_robust { 0.5 } else { 1.0 });
        ensure!(
            unit > 0.0,
            Error::invalid_data(
                "source",
                "the preprocessed signals are all zeros, so no filters can be learned"
            )
        );
        ensure!(
            compute_max_abs_part(&deviations).is_finite(),
            Error::overflow::<f64>("the noise level of the signals", &[recording.channel_count])
        );
        let to_scale =
            |&deviation: &f64| if is_robust && deviation > 0.0 { deviation / unit } else { 1.0 };
        let channel_scales = Vec::from_iter(deviations.iter().map(to_scale));
        let channels = recording.values.par_chunks_mut(len).zip(stored_units).zip(&channel_scales);
        channels.erase_joins().for_each(|((values, stored_unit), scale)| {
            let factor = (stored_unit / unit / scale) as f32;
            values.iter_mut().for_each(|value| *value *= factor);
        });
        let channel_count = recording.channel_count;
        let whiten_in_time = |values: &mut [f32]| {
            let taps = if is_robust { fit_whitening(values, support) } else { vec![1.0] };
            values.par_chunks_mut(len).erase_joins().for_each(|values| whiten_trial(&taps, values));
            taps
        };
        let early_whitening = (channel_whitening == ChannelWhitening::AfterTime)
            .then(|| whiten_in_time(&mut recording.values));
        let (noise_patterns, private_deviation) = match channel_whitening {
            ChannelWhitening::None => (Vec::new(), 1.0),
            _ => fit_common_noise(&recording.values, channel_count)?,
        };
        if !noise_patterns.is_empty() {
            CommonNoise { patterns: &noise_patterns, channel_count }.whiten(&mut recording.values);
            recording.values.iter_mut().for_each(|value| *value /= private_deviation as f32);
        }
        let unit = unit * private_deviation;
        let whitening = early_whitening.unwrap_or_else(|| whiten_in_time(&mut recording.values));
        recording.window_len = support + whitening.len() - 1;
        recording.index_gaps();
        let peak = unit * estimate_peak(&recording.values);
        if is_robust {
            recording.equalize_channels();
        }
        if let Some(levels) = is_robust.then(|| estimate_noise_levels(&recording)).flatten() {
            divide_by_levels(&mut recording, &levels);
        }
        Ok(Self { recording, unit, channel_scales, whitening, noise_patterns, peak, time_count })
    }
}

impl Selection {
    /// Returns the selected segments of one channel of `batch`, with NaN at the missing samples.
    fn gather_channel<T: Real>(&self, batch: &SignalBatch<'_, T>, channel: usize) -> Vec<f64> {
        let mut values = memory::with_capacity(self.offsets.len() * self.segment_len);
        for offset in &self.offsets {
            let start = channel * batch.shape[1] * batch.shape[2] + offset;
            let range = start..start + self.segment_len;
            let missing = batch.missing.as_ref().map(|missing| &missing[range.clone()]);
            values.extend(mark_missing(&batch.values[range], missing));
        }
        values
    }
}

/// Selects all trials of batches of `shapes`, or evenly spaced segments if they are too large.
fn select_segments(shapes: &[Vec<usize>], time_count: usize, support: usize) -> Vec<Selection> {
    let max_segment_len = (SEGMENT_FACTOR * support).max(MIN_SEGMENT_LEN);
    let max_time_count = (MAX_VALUE_COUNT / shapes[0][0])
        .min(MAX_TIME_COUNT)
        .max(MIN_SEGMENT_COUNT * max_segment_len);
    let fraction = max_time_count as f64 / time_count as f64;
    let mut credit = 0.5;
    let select = |shape: &Vec<usize>| {
        let [trial_count, trial_len] = [shape[1], shape[2]];
        let count_per_trial = if fraction < 1.0 { (trial_len / max_segment_len).max(1) } else { 1 };
        let segment_len = trial_len / count_per_trial;
        let is_selected = |_: &usize| {
            credit += fraction.min(1.0);
            let is_selected = credit >= 1.0;
            credit -= f64::from(is_selected);
            is_selected
        };
        let to_offset = |index: usize| {
            index / count_per_trial * trial_len + index % count_per_trial * segment_len
        };
        let offsets =
            (0..trial_count * count_per_trial).filter(is_selected).map(to_offset).collect();
        Selection { segment_len, offsets }
    };
    shapes.iter().map(select).collect()
}
