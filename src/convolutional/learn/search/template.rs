//! A waveform during the search, and its estimation from the windows in which it occurs.

use crate::convolutional::low_rank::{Component, normalize_vector};
use crate::convolutional::matching::{Match, Recording, WindowSums};
use crate::convolutional::solvers::constraint::Constraint;
use crate::signal::recording::{CommonNoise, fit_unwhitened, invert_whitening, whiten_filter};
use crate::support::simd::{add_multiple, auto_vectorize, dot};

/// A waveform has at least this many occurrences. What occurs less often is an artifact.
pub(super) const MIN_MATCH_COUNT: usize = 3;

/// The minimum gain of a template in noise variances. A noise peak contributes 2 on average.
const MIN_GAIN: f32 = 20.0;

/// The power iterations for each component of an average.
const POWER_ITERATION_LIMIT: usize = 12;

/// The margin on the largest singular value of noise, σ(√rows + √columns).
const NOISE_EDGE_MARGIN: f32 = 1.05;

/// Components below this fraction of the first are dropped even in noise-free data.
const MIN_COMPONENT_RATIO: f32 = 1e-3;

/// Centring may cut this fraction of a waveform's energy, besides what the noise makes uncertain.
const MAX_CENTRING_LOSS: f32 = 1e-3;

/// A shift must decrease the second moment about the centre by this much, in squared half supports.
const MIN_SHIFT_GAIN: f32 = 0.01;

/// The update of a channel is damped if its mean squared sensitivity is below this.
const MIN_CHANNEL_WEIGHT: f32 = 0.1;

#[derive(Clone, Default)]
pub(super) struct Template {
    /// `[channels, support]`, before whitening.
    pub(super) filter: Vec<f32>,
    /// `filter` after whitening, which has norm 1.
    pub(super) whitened: Vec<f32>,
    /// The number of channel patterns in `filter`.
    pub(super) rank: usize,
    pub(super) usage: Usage,
}

/// What the last decomposition showed about a template.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    /// The deviation of its correlation with the noise.
    pub(super) deviation: f32,
    /// The median magnitude of its matches.
    pub(super) amplitude: f32,
    pub(super) match_count: usize,
    /// The number of matches that have the less frequent sign.
    pub(super) minority_count: usize,
    /// The sum of its matches' squared amplitudes, less their squared thresholds.
    pub(super) gain: f32,
    /// True for a filter of a starting model, which is kept even if the data does not use it.
    pub(super) is_pinned: bool,
    /// If it only accompanies larger templates, the maximum distance between its peak and theirs.
    pub(super) companion_radius: Option<usize>,
}

/// An estimate of a waveform, `[channels, margin + window_len + margin]`.
pub(super) struct Average {
    pub(super) values: Vec<f32>,
    margin: usize,
    /// The deviation of the noise in each value.
    noise: f32,
}

/// The recording minus its matches, with the statistics that weight its windows.
pub(super) struct Residual<'a> {
    pub(super) recording: &'a Recording,
    pub(super) energies: WindowSums,
    /// The median energy of a window.
    pub(super) noise_energy: f32,
}

impl<'a> Residual<'a> {
    pub(super) fn new(recording: &'a Recording) -> Self {
        let energies = WindowSums::new(&recording.compute_energies());
        let noise_energy = recording.select_window_quantile(&energies, recording.window_len, 0.5);
        Self { recording, energies, noise_energy }
    }

    /// Returns the least-squares waveform of `matches`, extended by `margin` on both sides. Each
    /// window is weighted by its inverse energy, so that overlaps and artifacts have little effect.
    pub(super) fn average_windows(&self, matches: &[Match], margin: usize) -> Average {
        self.average_scaled_windows(matches, margin, &|_, _| 1.0)
    }

    /// Averages windows that hold the waveform times `get_factor` of the channel and the match.
    fn average_scaled_windows(
        &self,
        matches: &[Match],
        margin: usize,
        get_factor: &dyn Fn(usize, &Match) -> f32,
    ) -> Average {
        let Recording { channel_count, window_len, .. } = *self.recording;
        let len = window_len + 2 * margin;
        let compute_weight = |found: &Match| {
            let energy =
                self.energies.sum_from(found.start - margin, len) * window_len as f32 / len as f32;
            // The last term bounds the weights in noise-free data.
            let floor = self.noise_energy.max(1e-2 * found.amplitude.powi(2));
            found.amplitude / energy.max(floor)
        };
        let mut weights = Vec::from_iter(matches.iter().map(compute_weight));
        let total: f32 =
            weights.iter().zip(matches).map(|(weight, found)| weight * found.amplitude).sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        let mut values = vec![0.0; channel_count * len];
        auto_vectorize(
            #[inline(always)]
            || {
                let channels = self.recording.values.chunks(self.recording.len).enumerate();
                for (sums, (index, channel)) in values.chunks_mut(len).zip(channels) {
                    let mut total = 0.0;
                    for (found, &weight) in matches.iter().zip(&weights) {
                        let factor = get_factor(index, found);
                        total += weight * found.amplitude * factor * factor;
                        add_multiple(sums, weight * factor, &channel[found.start - margin..]);
                    }
                    sums.iter_mut().for_each(|sum| *sum /= total.max(MIN_CHANNEL_WEIGHT));
                }
            },
        );
        let variance = self.noise_energy / (channel_count * window_len) as f32;
        Average { values, margin, noise: variance.sqrt() * normalize_vector(&mut weights) }
    }

    /// Like [`average_windows`](Self::average_windows) with the widest margin, for `matches` of
    /// `template` that have been subtracted.
    pub(super) fn average_matches(&self, template: &Template, matches: &[Match]) -> Average {
        let window_len = self.recording.window_len;
        let get_factor = |channel: usize, found: &Match| {
            self.recording.get_sensitivity(channel, found.start) / found.norm
        };
        let mut average = self.average_scaled_windows(matches, window_len / 2, &get_factor);
        average.add_template(&template.whitened, window_len, 0, 1.0);
        average
    }
}

impl Template {
    /// Returns true if the gain exceeds what fitting noise gives: `MIN_GAIN`, and `gain_per_parameter`
    /// for each free parameter, in noise variances.
    pub(super) fn is_significant(&self, window_len: usize, gain_per_parameter: f32) -> bool {
        let parameter_count =
            self.rank * (self.whitened.len() / window_len + window_len - self.rank);
        let min_gain = MIN_GAIN + gain_per_parameter * parameter_count as f32;
        self.usage.match_count >= MIN_MATCH_COUNT
            && self.usage.gain > min_gain * self.usage.deviation.powi(2)
    }
}

impl Average {
    /// Adds `factor` times `whitened`, delayed by `lag`, which must be within the margin.
    pub(super) fn add_template(
        &mut self,
        whitened: &[f32],
        window_len: usize,
        lag: isize,
        factor: f32,
    ) {
        let rows = self.values.chunks_mut(window_len + 2 * self.margin);
        for (target, row) in rows.zip(whitened.chunks(window_len)) {
            add_multiple(&mut target[self.margin.wrapping_add_signed(lag)..], factor, row);
        }
    }
}

/// Makes templates that meet the constraint.
#[derive(Clone, Copy)]
pub(super) struct TemplateBuilder<'a> {
    /// The constraint on one filter, `[channels, 1, support]`.
    pub(super) constraint: &'a Constraint,
    pub(super) whitening: &'a [f64],
    pub(super) common_noise: CommonNoise<'a>,
    pub(super) has_non_negative_codes: bool,
}

impl TemplateBuilder<'_> {
    /// Denoises `average` to at most `max_rank`, and centres it in the support. Returns `None` if
    /// the constraint makes it zero.
    pub(super) fn estimate_template(&self, average: Average, max_rank: usize) -> Option<Template> {
        let Average { values: mut remainder, margin, noise } = average;
        let [channel_count, support] = [self.constraint.shape[0], self.constraint.shape[2]];
        let len = remainder.len() / channel_count;
        let mut min_norm =
            NOISE_EDGE_MARGIN * noise * ((channel_count as f32).sqrt() + (len as f32).sqrt());
        let mut denoised = vec![0.0; remainder.len()];
        let mut whitened = denoised.clone();
        let mut components = Vec::new();
        while components.len() < max_rank.min(channel_count).min(len) {
            let mut component = Component::find_leading(&remainder, len, POWER_ITERATION_LIMIT);
            let norm = component.compute_norm();
            if !components.is_empty() && norm <= min_norm {
                break;
            }
            min_norm = min_norm.max(MIN_COMPONENT_RATIO * norm);
            component.add_to(&mut remainder, -1.0);
            component.add_to(&mut whitened, 1.0);
            components
                .push(Component { left: component.left.clone(), right: component.right.clone() });
            invert_whitening(self.whitening, &mut component.right);
            component.add_to(&mut denoised, 1.0);
        }
        let rank = components.len();
        let uncertainty = noise.powi(2) * ((2 * rank * support) as f32).sqrt();
        let start = find_centred_start([&denoised, &whitened], len, support, margin, uncertainty);
        let mut filter = vec![0.0; channel_count * support];
        for Component { left, right } in components {
            let right = fit_unwhitened(self.whitening, &right[start..][..len - 2 * margin]);
            Component { left, right }.add_to(&mut filter, 1.0);
        }
        self.common_noise.unwhiten(&mut filter);
        let rank = if self.constraint.rank1 { 1 } else { rank };
        Some(Template { rank, ..self.build_template(filter)? })
    }

    /// Returns `filter` whitened in time and across channels.
    pub(super) fn whiten(&self, filter: &[f32]) -> Vec<f32> {
        let mut whitened = whiten_filter(self.whitening, filter, self.constraint.shape[2]);
        self.common_noise.whiten(&mut whitened);
        whitened
    }

    /// Projects `filter` onto the constraint, and normalizes it. Returns `None` if that is zero.
    pub(super) fn build_template(&self, mut filter: Vec<f32>) -> Option<Template> {
        if self.constraint.non_negative
            && !self.has_non_negative_codes
            && filter.iter().sum::<f32>() < 0.0
        {
            filter.iter_mut().for_each(|value| *value = -*value);
        }
        normalize_vector(&mut filter);
        self.constraint.project(&mut filter);
        let mut whitened = self.whiten(&filter);
        let norm = normalize_vector(&mut whitened);
        filter.iter_mut().for_each(|value| *value /= norm);
        (norm > 1e-6).then(|| Template { filter, whitened, rank: 1, usage: Usage::default() })
    }
}

/// Returns the start of a `support` that holds nearly as much of the energy of the rows of `len` as
/// any other, with the energy nearest to its centre. The current start is `margin`, and `uncertainty`
/// is the error of an energy. The two `versions` of the rows, before and after whitening, count
/// equally: a slow tail would otherwise push the sharp part of a waveform to the edge.
fn find_centred_start(
    versions: [&[f32]; 2],
    len: usize,
    support: usize,
    margin: usize,
    uncertainty: f32,
) -> usize {
    let mut energies = vec![0.0; len];
    for rows in versions {
        let factor = 0.5 * dot(versions[0], versions[0]) / dot(rows, rows).max(f32::MIN_POSITIVE);
        for row in rows.chunks(len) {
            energies
                .iter_mut()
                .zip(row)
                .for_each(|(energy, value)| *energy += factor * value * value);
        }
    }
    let sums = WindowSums::new(&energies);
    let max_energy =
        (0..=2 * margin).map(|start| sums.sum_from(start, support)).fold(0.0, f32::max);
    let max_loss = MAX_CENTRING_LOSS * max_energy + uncertainty;
    let weights = Vec::from_iter(
        (0..support).map(|index| ((2 * index + 1) as f32 / support as f32 - 1.0).powi(2)),
    );
    let evaluate_start = |start: usize| {
        // The current start has a wider margin on both criteria, so that it does not oscillate.
        let hysteresis = f32::from(start == margin);
        let moment =
            dot(&weights, &energies[start..][..support]) - hysteresis * MIN_SHIFT_GAIN * max_energy;
        (max_energy - sums.sum_from(start, support) <= (1.0 + hysteresis) * max_loss)
            .then_some((start, moment))
    };
    (0..=2 * margin)
        .filter_map(evaluate_start)
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .map_or(margin, |best| best.0)
}
