//! Conversion of a recording's codes to a list of events.

use std::collections::{BTreeSet, HashMap};

use super::low_rank::{extract_filter, normalize_vector};
use super::matching::{
    MISMATCH_RATIO, REFRACTORY_DIVISOR, compute_envelope, compute_fractional_coherence,
    correlate_at_lag, estimate_continuations, find_peak_index, is_sustained,
};
use super::model::{CodeParts, Codes, ModelParts, TcscModel};
use crate::signal::recording::{compute_quantile, whiten_filter};
use crate::{Error, Real, Result};

/// Two filters whose correlation at their lag exceeds this describe one occurrence.
const MAX_COHERENCE: f64 = 0.9;

/// The part of an event that an overlapping one cannot explain must exceed this fraction of λ. The
/// lasso gives smaller codes to similar filters through noise alone.
const MIN_NOISE_RATIO: f64 = 0.5;

/// The continuation of a waveform beyond its filter is at most this fraction of it.
const MAX_CONTINUATION_RATIO: f64 = 0.4;

/// A filter is near the Nyquist frequency if its autocorrelation at a lag of 1 is below this. Shifts of
/// it by less than a sample are other shapes, so two events are one if their envelopes have an inner
/// product above `MIN_PHASE_OVERLAP`.
const MAX_ALIASED_AUTOCORRELATION: f32 = -0.5;
const MIN_PHASE_OVERLAP: f64 = 0.25;

/// An event is a peak of the noise if it is below this fraction of the lower quartile of its filter's
/// events, and exceeds the threshold by less than `MAX_PEAK_EXCESS` times that. Real noise has heavier
/// tails than the threshold assumes.
const MAX_PEAK_RATIO: f64 = 0.25;
const MAX_PEAK_EXCESS: f64 = 1.5;

/// What merging needs to know about a filter, as the solver sees it.
struct FilterProfile {
    /// The time of its largest absolute value.
    peak_index: usize,
    /// The filter whitened only across channels, with norm 1.
    unwhitened: Vec<f32>,
    /// The whitened filter divided by its `norm`, and the envelope of that.
    whitened: Vec<f32>,
    envelope: Vec<f32>,
    norm: f64,
    /// The model's λ for `whitened`.
    noise_level: f64,
    /// See [`Calibration::companion_radii`](super::Calibration::companion_radii).
    companion_radius: usize,
    /// True if the filter is learned, and a section of a plateau or of a steady oscillation.
    is_sustained: bool,
    /// True if the filter is learned, and oscillates near the Nyquist frequency.
    is_aliased: bool,
    /// The norms that a learned waveform may have before and after the support, relative to its own.
    continuations: [f32; 2],
}

/// How alike two filters are at one lag.
#[derive(Clone, Copy)]
struct Similarity {
    /// The inner product of the whitened filters.
    coherence: f64,
    /// Its largest magnitude within a sample of that lag, with or without whitening in time.
    max_coherence: f64,
    /// The inner product of their envelopes.
    overlap: f64,
}

impl Similarity {
    /// Compares filters of length `support`, where `second` starts `lag` after `first`.
    fn new(first: &FilterProfile, second: &FilterProfile, support: usize, lag: isize) -> Self {
        let window_len = first.envelope.len();
        let correlate_whitened =
            |lag| correlate_at_lag(&first.whitened, &second.whitened, window_len, lag);
        let correlate_unwhitened =
            |lag| correlate_at_lag(&first.unwhitened, &second.unwhitened, support, lag);
        let max_coherence = compute_fractional_coherence(correlate_whitened, lag)
            .max(compute_fractional_coherence(correlate_unwhitened, lag));
        Self {
            coherence: correlate_whitened(lag).into(),
            max_coherence: max_coherence.into(),
            overlap: correlate_at_lag(&first.envelope, &second.envelope, window_len, lag).into(),
        }
    }
}

/// One occurrence of a filter in a recording.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event<T> {
    /// The index of the signal.
    pub signal: usize,
    /// The index of the filter.
    pub filter: usize,
    /// The index of the sample at which the filter has its largest absolute value.
    pub position: usize,
    /// The multiple of the filter that the merged codes amount to.
    pub amplitude: T,
}

impl<T: Real> TcscModel<T, 3> {
    /// Returns the events in `codes`, sorted by signal and then by position.
    ///
    /// The lasso spreads one occurrence over neighbouring codes. Codes of the same filter and sign
    /// within an eighth of the filter length are merged, at their weighted mean position. The result
    /// joins a stronger event that it overlaps, unless what that event's filter cannot explain of it
    /// exceeds both the noise and a quarter of the stronger amplitude. In a calibrated model, so do
    /// the continuation of a waveform beyond its filter and the codes of a
    /// [companion](super::Calibration::companion_radii). Such a model also drops an event that is both
    /// near its threshold and below a quarter of most others of its filter.
    ///
    /// # Errors
    ///
    /// - [`ShapeMismatch`](crate::Error::ShapeMismatch) if the shape of `codes` does not match the
    ///   filters.
    /// - [`InvalidShape`](crate::Error::InvalidShape) if `codes` has no signals.
    /// - [`NotFinite`](crate::Error::NotFinite) if a code is NaN or infinite.
    /// - [`InvalidData`](crate::Error::InvalidData) if `codes` were encoded with other filters.
    ///
    /// # Examples
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let model = TcscModel::new(Tensor::from_vec([1, 1, 3], vec![0.1, 0.2, 0.9])?)?;
    /// let codes = SparseTensor::from_entries([1, 1, 50], [([0, 0, 20], 3.0), ([0, 0, 21], 1.0)])?;
    /// let events = model.events(&codes.into())?;
    /// assert_eq!((events.len(), events[0].position, events[0].amplitude), (1, 22, 4.0));
    /// # Ok::<(), tubal::Error>(())
    /// ```
    pub fn events(&self, codes: &Codes<T, 3>) -> Result<Vec<Event<T>>> {
        self.as_parts().find_events(&codes.as_parts())
    }
}

impl<T: Real> ModelParts<'_, T> {
    /// See [`TcscModel::events`].
    pub(crate) fn find_events(&self, codes: &CodeParts<'_, T>) -> Result<Vec<Event<T>>> {
        let filter_shape = &self.filters.shape;
        let &[_, filter_count, support] = &filter_shape[..] else {
            let requirement = "events require filters with one extent";
            return Err(Error::invalid_shape("filters", filter_shape, requirement));
        };
        let length = self.infer_signal_shape(codes)?[2];
        let profiles = Vec::from_iter((0..filter_count).map(|filter| self.describe_filter(filter)));
        let signal_count = codes.shape[1];
        let period = codes.shape[2];
        let to_event = |(&offset, amplitude): (&usize, &T)| {
            // Offsets are column-major in `[filters, signals, positions]`.
            let filter = offset % filter_count;
            let signal = offset / filter_count % signal_count;
            let start = offset / filter_count / signal_count;
            let position = (start + profiles[filter].peak_index) % period;
            Event { signal, filter, position, amplitude: amplitude.to_double() }
        };
        let entries = codes.entries.offsets.iter().zip(&codes.entries.values);
        let unmerged = entries.map(to_event).filter(|event| event.position < length).collect();
        let events = merge_occurrences(merge_neighbours(unmerged, support), &profiles, support);
        let mut events = merge_runs(events, &profiles, support);
        if self.settings.calibration.is_some() {
            remove_noise_peaks(&mut events, &profiles);
        }
        let convert = |Event { signal, filter, position, amplitude }| Event {
            signal,
            filter,
            position,
            amplitude: T::from_double(amplitude),
        };
        Ok(events.into_iter().map(convert).collect())
    }

    fn describe_filter(&self, index: usize) -> FilterProfile {
        let support = self.filters.shape[2];
        let calibration = self.settings.calibration.as_ref();
        let filter = extract_filter(&self.filters.shape, &self.filters.values, index);
        let mut filter = Vec::from_iter(filter.iter().map(|value| value.to_double()));
        let scales = calibration.map_or(&[][..], |calibration| &calibration.channel_scales);
        for (row, scale) in filter.chunks_mut(support).zip(scales) {
            row.iter_mut().for_each(|value| *value /= scale);
        }
        let peak_index = find_peak_index(&filter, support);
        calibration.inspect(|calibration| calibration.as_common_noise().whiten(&mut filter));
        let taps = calibration.map_or(&[1.0][..], |calibration| &calibration.whitening);
        let mut whitened = whiten_filter(taps, &filter, support);
        let norm = normalize_vector(&mut whitened);
        normalize_vector(&mut filter);
        let filter = Vec::from_iter(filter.iter().map(|&value| value as f32));
        let radius = calibration.and_then(|calibration| calibration.companion_radii.get(index));
        let whitened = Vec::from_iter(whitened.iter().map(|&value| value as f32));
        let weight = calibration.map_or(1.0, |calibration| calibration.lambda_weights[index]);
        FilterProfile {
            peak_index,
            continuations: calibration
                .map_or([0.0; 2], |_| estimate_continuations(&filter, support)),
            companion_radius: radius.map_or(0, |&radius| radius as usize),
            is_sustained: calibration.is_some() && is_sustained(&filter, support),
            is_aliased: calibration.is_some()
                && correlate_at_lag(&filter, &filter, support, 1) < MAX_ALIASED_AUTOCORRELATION,
            envelope: compute_envelope(&whitened, support + taps.len() - 1),
            whitened,
            unwhitened: filter,
            norm,
            noise_level: self.settings.lambda.unwrap_or(0.0) * weight / norm,
        }
    }
}

/// Merges the codes of one filter and sign that are close to the first of them.
fn merge_neighbours(mut codes: Vec<Event<f64>>, support: usize) -> Vec<Event<f64>> {
    let to_key = |event: &Event<f64>| (event.signal, event.filter, event.amplitude > 0.0);
    codes.sort_by_key(|event| (to_key(event), event.position));
    let mut events = Vec::new();
    let mut remaining = &codes[..];
    while let [first, ..] = remaining {
        let is_mergeable = |event: &&Event<f64>| {
            to_key(event) == to_key(first)
                && event.position - first.position <= support.div_ceil(REFRACTORY_DIVISOR)
        };
        let merged;
        (merged, remaining) = remaining.split_at(remaining.iter().take_while(is_mergeable).count());
        let amplitude: f64 = merged.iter().map(|event| event.amplitude).sum();
        let centre: f64 = merged
            .iter()
            .map(|event| (event.position - first.position) as f64 * event.amplitude / amplitude)
            .sum();
        events.push(Event {
            position: first.position + centre.round() as usize,
            amplitude,
            ..*first
        });
    }
    events
}

/// Removes the events that are both near the detection threshold and far below their filter's others.
fn remove_noise_peaks(events: &mut Vec<Event<f64>>, profiles: &[FilterProfile]) {
    let mut amplitudes = vec![Vec::new(); profiles.len()];
    events.iter().for_each(|event| amplitudes[event.filter].push(event.amplitude.abs()));
    let compute_limit = |(profile, amplitudes): (&FilterProfile, Vec<f64>)| {
        // The lasso has subtracted `threshold` from each amplitude.
        let threshold = profile.noise_level / profile.norm;
        let quartile = compute_quantile(amplitudes.into_iter(), 0.25) + threshold;
        (MAX_PEAK_RATIO * quartile - threshold).min(MAX_PEAK_EXCESS * threshold)
    };
    let limits = Vec::from_iter(profiles.iter().zip(amplitudes).map(compute_limit));
    events.retain(|event| event.amplitude.abs() >= limits[event.filter]);
}

/// Keeps the first event of each run of contiguous events of a sustained filter, with the largest
/// amplitude of the run. `events` are sorted by signal and position.
fn merge_runs(
    events: Vec<Event<f64>>,
    profiles: &[FilterProfile],
    support: usize,
) -> Vec<Event<f64>> {
    let mut kept: Vec<Event<f64>> = Vec::with_capacity(events.len());
    // For each filter, the index in `kept` of its last run, and the position at which that ends.
    let mut runs: Vec<Option<(usize, usize)>> = vec![None; profiles.len()];
    for event in events {
        let is_continued = |&(index, end): &(usize, usize)| {
            profiles[event.filter].is_sustained
                && kept[index].signal == event.signal
                && kept[index].amplitude * event.amplitude > 0.0
                && event.position <= end
        };
        let index = runs[event.filter].filter(is_continued).map_or(kept.len(), |run| run.0);
        match kept.get_mut(index) {
            Some(first) if event.amplitude.abs() > first.amplitude.abs() => {
                first.amplitude = event.amplitude;
            }
            Some(_) => {}
            None => kept.push(event),
        }
        runs[event.filter] = Some((index, event.position + 5 * support / 4));
    }
    kept
}

/// Merges each event into the strongest one whose occurrence it is a part of. Returns the others,
/// sorted by signal and position.
fn merge_occurrences(
    mut events: Vec<Event<f64>>,
    profiles: &[FilterProfile],
    support: usize,
) -> Vec<Event<f64>> {
    events.sort_by_key(|event| (event.signal, event.position, event.filter));
    let window_len = profiles[0].envelope.len();
    let strengths = Vec::from_iter(
        events.iter().map(|event| event.amplitude.abs() * profiles[event.filter].norm),
    );
    let mut order = Vec::from_iter(0..events.len());
    let is_companion = |index: usize| profiles[events[index].filter].companion_radius > 0;
    order.sort_by(|&a, &b| {
        is_companion(a).cmp(&is_companion(b)).then(strengths[b].total_cmp(&strengths[a]))
    });
    let mut similarities = HashMap::new();
    // The events that are kept so far, by signal, position and index.
    let mut kept = BTreeSet::new();
    for index in order {
        let event = events[index];
        let profile = &profiles[event.filter];
        let radius = profile.companion_radius.max(2 * window_len);
        let first = (event.signal, event.position.saturating_sub(radius), 0);
        let last = (event.signal, event.position.saturating_add(radius), usize::MAX);
        let test_owner = |&(_, _, owner): &(usize, usize, usize)| {
            let other: Event<f64> = events[owner];
            let other_profile = &profiles[other.filter];
            let lag = (event.position + other_profile.peak_index) as isize
                - (other.position + profile.peak_index) as isize;
            let Similarity { coherence, max_coherence, overlap } = *similarities
                .entry((other.filter, event.filter, lag))
                .or_insert_with(|| Similarity::new(other_profile, profile, support, lag));
            let distinct_part = strengths[index] * (1.0 - coherence.powi(2)).max(0.0).sqrt();
            let min_part = (f64::from(MISMATCH_RATIO) * strengths[owner])
                .max(MIN_NOISE_RATIO * profile.noise_level);
            let is_refractory = other.filter == event.filter
                && lag.unsigned_abs() <= window_len / REFRACTORY_DIVISOR;
            let is_accompanied = event.position.abs_diff(other.position) < profile.companion_radius;
            let continuation = f64::from(other_profile.continuations[usize::from(lag > 0)])
                .min(MAX_CONTINUATION_RATIO);
            let is_continuation = other.filter == event.filter
                && lag.unsigned_abs() < 2 * support
                && strengths[index] + profile.noise_level
                    < continuation * (strengths[owner] + profile.noise_level);
            let is_other_phase =
                profile.is_aliased && other_profile.is_aliased && overlap > MIN_PHASE_OVERLAP;
            (is_continuation
                || is_other_phase
                || is_refractory
                || is_accompanied
                || max_coherence > MAX_COHERENCE
                || distinct_part < overlap * min_part)
                .then_some((owner, coherence))
        };
        let owners = kept.range(first..=last).filter_map(test_owner);
        match owners.max_by(|a, b| strengths[a.0].total_cmp(&strengths[b.0])) {
            Some((owner, coherence)) => {
                let norm_ratio = profile.norm / profiles[events[owner].filter].norm;
                events[owner].amplitude += coherence * norm_ratio * event.amplitude;
            }
            None if profile.norm > 0.0 => _ = kept.insert((event.signal, event.position, index)),
            None => {}
        }
    }
    kept.into_iter().map(|(_, _, index)| events[index]).collect()
}
