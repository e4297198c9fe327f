//! The removal of templates that add nothing: copies, shifts, overlaps and fragments of others.

use super::template::{MIN_MATCH_COUNT, Residual, Template, TemplateBuilder, Usage};
use crate::convolutional::low_rank::normalize_vector;
use crate::convolutional::matching::{
    Decomposition, Match, PairTable, Recording, compute_fractional_coherence, correlate_at_lag,
    is_sustained,
};
use crate::signal::recording::compute_quantile;

/// A template is a copy if others leave less than this fraction of its energy: a correlation of 0.98.
const MIN_UNEXPLAINED_FRACTION: f32 = 0.035;

/// It is also a copy if they leave less than this many noise deviations of a typical match.
const MIN_DISTANCE: f32 = 3.0;

/// Below this coherence, the costlier tests for a copy are skipped. A copy that lacks the channels
/// with 95% of the energy has 0.22.
const MIN_COPY_COHERENCE: f32 = 0.2;

/// A template can be an overlap of two others only if each has this many times its matches.
const OVERLAP_COUNT_RATIO: usize = 8;

/// Among `n` matches, similar overlaps occur by chance up to this times `√n` times. A template that
/// rare is one of them if it has this coherence with a frequent template.
const CHANCE_COUNT_FACTOR: f32 = 0.3;
const MIN_OVERLAP_COHERENCE: f32 = 0.4;

/// In a dense recording, they also occur for this fraction of the pairs of matches within half a
/// window. Templates of overlaps had up to 0.12.
const CHANCE_PAIR_FRACTION: f32 = 0.15;

/// A template depends on another if this fraction of its matches are at one lag from the other's.
/// At 0.4, eight similar spike waveforms collapsed to three.
const DEPENDENCE_FRACTION: f32 = 0.7;

/// A template is a fragment of an oscillation if this fraction of its matches are echoes: at one lag
/// from another of its matches, and below `MAX_ECHO_RATIO` of that.
const ECHO_FRACTION: f32 = 0.25;
const MAX_ECHO_RATIO: f32 = 0.7;

/// A sustained template tiles artifacts if its runs of contiguous matches have this mean length.
const MIN_TILE_COUNT: usize = 3;

/// The gain that each parameter must bring. Templates that were fitted to pure noise gave up to 1.7.
const GAIN_PER_PARAMETER: f32 = 3.0;

/// Matches are the tail of non-Gaussian noise if their median is below this many thresholds or most
/// are in bursts, and more
/// than `MAX_MINORITY_FRACTION` of them have each sign.
const MAX_TAIL_RATIO: f32 = 1.6;
const MAX_MINORITY_FRACTION: f32 = 0.2;

/// This quantile of such a tail is also below `MAX_TAIL_SPREAD` times that limit on the median.
const TAIL_QUANTILE: f64 = 0.9;
const MAX_TAIL_SPREAD: f32 = 2.5;

pub(super) struct Pruning<'a> {
    pub(super) templates: &'a [Template],
    pub(super) decomposition: &'a Decomposition,
    pub(super) residual: &'a Residual<'a>,
    pub(super) builder: TemplateBuilder<'a>,
    /// The detection threshold, in noise deviations.
    pub(super) threshold_factor: f32,
    /// If false, a dependent template is removed instead of joined.
    pub(super) may_join: bool,
}

/// Matches of a dependent template, each with the match of the other that it accompanies.
struct Dependence {
    /// The start of the dependent match minus that of the other.
    lag: isize,
    pairs: Vec<[Match; 2]>,
}

impl Pruning<'_> {
    /// Returns at most `max_count` templates in their present order, or `None` if all are kept
    /// unchanged.
    pub(super) fn prune_templates(&self, max_count: usize) -> Option<Vec<Template>> {
        let get_usage = |index: usize| self.templates[index].usage;
        let mut order = Vec::from_iter(0..self.templates.len());
        let unobserved = Vec::from_iter(order.iter().map(|&index| self.list_unobserved(index)));
        order.sort_by(|&a, &b| {
            let by_coverage = unobserved[a].len().cmp(&unobserved[b].len());
            let [a, b] = [a, b].map(get_usage);
            b.is_pinned.cmp(&a.is_pinned).then(by_coverage).then(b.gain.total_cmp(&a.gain))
        });
        let mut templates = Vec::from_iter(self.templates.iter().cloned().map(Some));
        let mut kept: Vec<usize> = Vec::new();
        let mut is_changed = false;
        for index in order {
            if get_usage(index).is_pinned {
                kept.push(index);
            } else if self.is_noise(index)
                || self.is_tile(index)
                || self.is_redundant(index, &kept)
                || kept.iter().any(|&other| self.is_copy(index, other, &unobserved[index]))
            {
                templates[index] = None;
                is_changed = true;
            } else if let Some((other, dependence)) =
                kept.iter().find_map(|&other| Some((other, self.find_dependence(index, other)?)))
            {
                templates[index] =
                    self.may_join.then(|| self.join_templates(index, other, &dependence)).flatten();
                is_changed = true;
            } else if self.may_join
                && let Some(dependence) = self.find_dependence(index, index)
            {
                templates[index] = self.join_templates(index, index, &dependence);
                is_changed = true;
            } else {
                kept.push(index);
            }
        }
        if is_changed {
            return Some(templates.into_iter().flatten().collect());
        }
        while kept.len() > max_count {
            let losses = Vec::from_iter(kept.iter().map(|&index| self.estimate_loss(index, &kept)));
            let gives_events = |position: usize| {
                let Usage { is_pinned, companion_radius, .. } = get_usage(kept[position]);
                is_pinned || companion_radius.is_none()
            };
            let weakest = (0..kept.len()).min_by(|&a, &b| {
                gives_events(a).cmp(&gives_events(b)).then(losses[a].total_cmp(&losses[b]))
            })?;
            templates[kept.remove(weakest)] = None;
            is_changed = true;
        }
        is_changed.then(|| templates.into_iter().flatten().collect())
    }

    fn is_noise(&self, index: usize) -> bool {
        let template = &self.templates[index];
        let Usage { amplitude, deviation, match_count, minority_count, .. } = template.usage;
        let max_median = MAX_TAIL_RATIO * self.threshold_factor * deviation;
        let matches = self.decomposition.list_matches(index);
        let upper =
            compute_quantile(matches.iter().map(|found| found.amplitude.abs()), TAIL_QUANTILE);
        let is_weak = amplitude < max_median && upper < MAX_TAIL_SPREAD * max_median;
        let is_tail = (is_weak || self.decomposition.burst_counts[index] > match_count)
            && minority_count as f32 > MAX_MINORITY_FRACTION * match_count as f32;
        is_tail || !template.is_significant(self.residual.recording.window_len, GAIN_PER_PARAMETER)
    }

    /// Returns true if the matches of `index` tile long artifacts, such as plateaus.
    fn is_tile(&self, index: usize) -> bool {
        let max_step = 3 * self.residual.recording.window_len / 2;
        let matches = self.decomposition.list_matches(index);
        let run_count = matches.chunk_by(|a, b| b.start - a.start <= max_step).count();
        (run_count < MIN_MATCH_COUNT || matches.len() >= MIN_TILE_COUNT * run_count)
            && is_sustained(&self.templates[index].filter, self.builder.constraint.shape[2])
    }

    /// Returns the channels that are missing at most matches of `index`.
    fn list_unobserved(&self, index: usize) -> Vec<usize> {
        let recording = self.residual.recording;
        let matches = self.decomposition.list_matches(index);
        let mut counts = vec![0; recording.channel_count];
        let channels =
            matches.iter().flat_map(|found| recording.list_missing_channels(found.start));
        channels.for_each(|channel| counts[channel] += 1);
        let min_count = DEPENDENCE_FRACTION * matches.len() as f32;
        (0..counts.len()).filter(|&channel| counts[channel] as f32 > min_count).collect()
    }

    /// Returns true if `index` is a copy of `other` in a way that their coherence does not show.
    fn is_copy(&self, index: usize, other: usize, unobserved: &[usize]) -> bool {
        let products = self.decomposition.gram.get_lags(index, other);
        products.iter().any(|product| product.abs() > MIN_COPY_COHERENCE)
            && (self.is_partial_copy(index, other, unobserved)
                || self.is_unwhitened_copy(index, other))
    }

    /// Returns true if `index` is a copy of `other` apart from its `unobserved` channels, at the typical
    /// sensitivities of its matches.
    fn is_partial_copy(&self, index: usize, other: usize, unobserved: &[usize]) -> bool {
        let recording = self.residual.recording;
        if unobserved.is_empty() && recording.level_runs.is_empty() {
            return false;
        }
        let window_len = recording.window_len;
        let matches = self.decomposition.list_matches(index);
        let mut factors = Vec::from_iter((0..recording.channel_count).map(|channel| {
            compute_quantile(
                matches.iter().map(|found| recording.get_sensitivity(channel, found.start)),
                DEPENDENCE_FRACTION.into(),
            )
        }));
        unobserved.iter().for_each(|&channel| factors[channel] = 0.0);
        let [first, second] = [index, other].map(|index| {
            let mut rows = self.templates[index].whitened.clone();
            for (row, factor) in rows.chunks_mut(window_len).zip(&factors) {
                row.iter_mut().for_each(|value| *value *= factor);
            }
            normalize_vector(&mut rows);
            rows
        });
        self.is_explained(index, compute_unexplained(&first, &second, window_len))
    }

    /// Returns true if `index` is a copy of `other` before whitening in time. That amplifies small
    /// differences at high frequencies, such as the phase of the sampling.
    fn is_unwhitened_copy(&self, index: usize, other: usize) -> bool {
        if self.builder.whitening.len() == 1 {
            return false;
        }
        let [first, second] = [index, other].map(|index| {
            let mut rows = self.templates[index].filter.clone();
            self.builder.common_noise.whiten(&mut rows);
            normalize_vector(&mut rows);
            rows
        });
        compute_unexplained(&first, &second, self.builder.constraint.shape[2])
            < MIN_UNEXPLAINED_FRACTION
    }

    /// Returns true if the fraction `unexplained` of the energy of `index` is insignificant.
    fn is_explained(&self, index: usize, unexplained: f32) -> bool {
        let Usage { amplitude, deviation, match_count, .. } = self.templates[index].usage;
        let Recording { channel_count, window_len, .. } = *self.residual.recording;
        // The noise in a rank-1 average of the matches, in units of the noise variance.
        let estimation_error = (channel_count + window_len) as f32 / match_count as f32;
        unexplained < MIN_UNEXPLAINED_FRACTION
            || unexplained * amplitude.powi(2)
                < (MIN_DISTANCE.powi(2) + estimation_error) * deviation.powi(2)
    }

    /// Returns the sum of the norms that the closest of `others` would leave of the matches of `index`.
    /// Squared norms would prefer a few large artifacts to a frequent waveform.
    fn estimate_loss(&self, index: usize, others: &[usize]) -> f32 {
        let Usage { amplitude, match_count, is_pinned, .. } = self.templates[index].usage;
        let others = others.iter().copied().filter(|&other| other != index);
        let coherence =
            find_closest(&self.decomposition.gram, index, others).map_or(0.0, |closest| closest.2);
        let loss = match_count as f32 * amplitude * (1.0 - coherence.powi(2)).max(0.0).sqrt();
        if is_pinned { f32::INFINITY } else { loss }
    }

    /// Returns true if one of `others` at a fractional lag, or the overlap of two frequent ones,
    /// explains the template at `index`.
    fn is_redundant(&self, index: usize, others: &[usize]) -> bool {
        let gram = &self.decomposition.gram;
        let Some((first, first_lag, first_product)) =
            find_closest(gram, index, others.iter().copied())
        else {
            return false;
        };
        let match_count = self.templates[index].usage.match_count;
        let is_frequent = |other: usize| {
            self.templates[other].usage.match_count >= OVERLAP_COUNT_RATIO * match_count
        };
        let Recording { len, window_len, .. } = *self.residual.recording;
        let total_count = self.decomposition.matches.len() as f32;
        let first_count = self.templates[first].usage.match_count as f32;
        let pair_count = (total_count - first_count) * first_count * window_len as f32 / len as f32;
        let max_chance_count =
            (CHANCE_COUNT_FACTOR * total_count.sqrt()).max(CHANCE_PAIR_FRACTION * pair_count);
        if is_frequent(first)
            && first_product.abs() > MIN_OVERLAP_COHERENCE
            && (match_count as f32) < max_chance_count
        {
            return true;
        }
        let mut second_gain = 0.0f32;
        for &second in others {
            for lag in 1 - window_len as isize..window_len as isize {
                let coherence = gram.get_value(first, second, lag - first_lag);
                let product = gram.get_value(index, second, lag) - coherence * first_product;
                let is_interpolation = second == first
                    && lag.abs_diff(first_lag) == 1
                    && product * first_product > 0.0;
                if is_interpolation || (is_frequent(first) && is_frequent(second)) {
                    second_gain =
                        second_gain.max(product.powi(2) / (1.0 - coherence.powi(2)).max(1e-3));
                }
            }
        }
        let interpolate = |&other: &usize| {
            let lag =
                find_closest(gram, index, std::iter::once(other)).map_or(0, |closest| closest.1);
            compute_fractional_coherence(|lag| gram.get_value(index, other, lag), lag).powi(2)
        };
        let explained =
            others.iter().map(interpolate).fold(first_product.powi(2) + second_gain, f32::max);
        self.is_explained(index, 1.0 - explained)
    }

    /// Tests whether the matches of `index` accompany those of `other`, within half a window. The
    /// two may be the same template.
    fn find_dependence(&self, index: usize, other: usize) -> Option<Dependence> {
        let max_lag = self.residual.recording.window_len / 2;
        let other_matches = self.decomposition.list_matches(other);
        let mut pairs = Vec::new();
        for found in self.decomposition.list_matches(index) {
            let first = other_matches.partition_point(|other| other.start + max_lag < found.start);
            let nearby = other_matches[first..]
                .iter()
                .take_while(|other| other.start <= found.start + max_lag);
            let is_partner = |partner: &&Match| {
                index != other || found.amplitude.abs() < MAX_ECHO_RATIO * partner.amplitude.abs()
            };
            pairs.extend(nearby.filter(is_partner).map(|&other| [found, other]));
        }
        let compute_lag = |[found, other]: &[Match; 2]| found.start as isize - other.start as isize;
        pairs.sort_by_key(compute_lag);
        let lags = Vec::from_iter(pairs.iter().map(compute_lag));
        let jitter = max_lag.div_ceil(16) as isize;
        let find_range =
            |first: usize| first..lags.partition_point(|&lag| lag <= lags[first] + 2 * jitter);
        let range = (0..lags.len()).map(find_range).max_by_key(ExactSizeIterator::len)?;
        let min_fraction = if index == other { ECHO_FRACTION } else { DEPENDENCE_FRACTION };
        let is_dependent =
            range.len() as f32 >= min_fraction * self.templates[index].usage.match_count as f32;
        is_dependent.then(|| Dependence {
            lag: lags[range.start.midpoint(range.end)],
            pairs: pairs[range].to_vec(),
        })
    }

    /// Returns the waveform that the two templates form together. If `other` never occurs alone, it
    /// returns `None`, because the next update of `other` gives that waveform.
    fn join_templates(
        &self,
        index: usize,
        other: usize,
        dependence: &Dependence,
    ) -> Option<Template> {
        let Dependence { lag, ref pairs } = *dependence;
        let usage = self.templates[other].usage;
        if pairs.len() as f32 >= DEPENDENCE_FRACTION * usage.match_count as f32 {
            return None;
        }
        let other_matches = Vec::from_iter(pairs.iter().map(|pair| pair[1]));
        let mut average = self.residual.average_matches(&self.templates[other], &other_matches);
        let product: f32 =
            pairs.iter().map(|[found, other]| found.amplitude * other.amplitude).sum();
        let energy: f32 = other_matches.iter().map(|other| other.amplitude.powi(2)).sum();
        let window_len = self.residual.recording.window_len;
        average.add_template(&self.templates[index].whitened, window_len, lag, product / energy);
        Some(Template { usage, ..self.builder.estimate_template(average, usize::MAX)? })
    }
}

/// Returns the fraction of the energy of `first` that `second` leaves at its best lag. Both have norm 1
/// and rows of `len`.
fn compute_unexplained(first: &[f32], second: &[f32], len: usize) -> f32 {
    let correlate = |lag: isize| correlate_at_lag(first, second, len, lag);
    let products = (1 - len as isize..len as isize).map(|lag| (lag, correlate(lag).abs()));
    let lag = products.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |best| best.0);
    1.0 - compute_fractional_coherence(correlate, lag).powi(2)
}

/// Returns the one of `others` that is most coherent with `index`, its lag, and their inner product.
fn find_closest(
    gram: &PairTable,
    index: usize,
    others: impl Iterator<Item = usize>,
) -> Option<(usize, isize, f32)> {
    let list_lags = |other: usize| {
        let products = gram.get_lags(index, other);
        (-(products.len() as isize / 2)..)
            .zip(products)
            .map(move |(lag, &product)| (other, lag, product))
    };
    others.flat_map(list_lags).max_by(|a, b| a.2.abs().total_cmp(&b.2.abs()))
}
