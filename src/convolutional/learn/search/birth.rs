//! New templates from the residual. Each seed alternates between finding its best matches and
//! averaging them, and is accepted if those matches confirm each other.

use std::ops::Range;

use rayon::prelude::*;

use super::template::{MIN_MATCH_COUNT, Residual, Template, TemplateBuilder, Usage};
use crate::Result;
use crate::convolutional::low_rank::normalize_vector;
use crate::convolutional::matching::{
    Match, STRICT_MISMATCH_RATIO, TemplateBank, compute_envelope, estimate_correlation_deviation,
};
use crate::signal::recording::compute_quantile;
use crate::support::fork_join::EraseJoins;
use crate::support::simd::{add_multiple, dot};

/// The limit on a candidate's matches in each pass. It grows slowly, so that the noise peaks that a
/// poor seed matches do not dominate the average.
const MATCH_LIMITS: [usize; 4] = [8, 24, 72, 216];

/// The minimum amplitude of a candidate's match: in noise deviations, and relative to the
/// `MIN_MATCH_COUNT`th largest.
const MIN_MATCH_SCORE: f32 = 3.5;
const MIN_AMPLITUDE_RATIO: f32 = 0.5;

/// A match explains at least this fraction of its window's energy above the noise.
const MIN_EXPLAINED_FRACTION: f32 = 0.3;

/// The leave-one-out gain that each parameter must bring. Pure noise gave up to 0.5.
const GAIN_PER_PARAMETER: f32 = 1.0;

/// The rank limit of a candidate, which bounds the cost of a seed in an artifact.
const MAX_RANK: usize = 6;

/// The number of correlations from which a candidate's noise deviation is estimated.
const SAMPLE_COUNT: usize = 1 << 13;

pub(super) struct Birth<'a> {
    pub(super) residual: &'a Residual<'a>,
    /// The energy of the existing matches at each time.
    pub(super) match_energies: &'a [f32],
    pub(super) builder: TemplateBuilder<'a>,
    /// The detection threshold, in noise deviations.
    pub(super) threshold_factor: f32,
}

struct Candidate {
    template: Template,
    /// Sorted by decreasing magnitude.
    matches: Vec<Match>,
}

impl Birth<'_> {
    /// Returns distinct templates that grow from the windows at `seeds`, by decreasing gain.
    pub(super) fn grow_templates(&self, seeds: &[usize]) -> Result<Vec<Template>> {
        let window_len = self.residual.recording.window_len;
        let estimate = |matches: &[Match], margin: usize| {
            self.builder.estimate_template(self.residual.average_windows(matches, margin), MAX_RANK)
        };
        let from_seed = |&start: &usize| estimate(&[Match::new(0, start, 1.0)], 0);
        let templates: Vec<_> = seeds.par_iter().erase_joins().map(from_seed).collect();
        let mut candidates =
            self.find_matches(templates.into_iter().flatten().collect(), MATCH_LIMITS[0])?;
        for limit in &MATCH_LIMITS[1..] {
            let refine = |candidate: &Candidate| estimate(&candidate.matches, window_len / 2);
            let templates: Vec<_> = candidates.par_iter().erase_joins().map(refine).collect();
            candidates = self.find_matches(templates.into_iter().flatten().collect(), *limit)?;
        }
        candidates
            .par_iter_mut()
            .erase_joins()
            .for_each(|candidate| self.confirm_matches(candidate));
        candidates
            .retain(|candidate| candidate.template.is_significant(window_len, GAIN_PER_PARAMETER));
        candidates.sort_by(|a, b| b.template.usage.gain.total_cmp(&a.template.usage.gain));
        let mut accepted_starts: Vec<usize> = Vec::new();
        candidates.retain(|Candidate { matches, .. }| {
            let is_taken = |found: &&Match| {
                accepted_starts.iter().any(|start| start.abs_diff(found.start) <= window_len / 2)
            };
            let is_distinct = 2 * matches.iter().filter(is_taken).count() < matches.len();
            accepted_starts.extend(matches.iter().filter(|_| is_distinct).map(|found| found.start));
            is_distinct
        });
        Ok(candidates.into_iter().map(|candidate| candidate.template).collect())
    }

    /// Returns those of `templates` that have several matches, each with its `limit` best ones.
    fn find_matches(&self, templates: Vec<Template>, limit: usize) -> Result<Vec<Candidate>> {
        if templates.is_empty() {
            return Ok(Vec::new());
        }
        let recording = self.residual.recording;
        let whitened = Vec::from_iter(templates.iter().map(|template| &template.whitened[..]));
        let bank = TemplateBank::new(&whitened, recording)?;
        let sample_starts = recording.sample_window_starts(SAMPLE_COUNT);
        let block_len = (recording.window_len / 2).max(8);
        let scan_chunk = |chunk: Range<usize>, extended: Range<usize>, correlations: &mut [f32]| {
            let starts = Vec::from_iter(sample_starts.iter().filter(|start| chunk.contains(start)));
            let scan_row = |row: &[f32]| {
                let mut peaks = find_peaks(row, block_len, self.builder.has_non_negative_codes);
                peaks.iter_mut().for_each(|peak| peak.start += extended.start);
                peaks.retain(|peak| chunk.contains(&peak.start));
                (peaks, Vec::from_iter(starts.iter().map(|&start| row[start - extended.start])))
            };
            Vec::from_iter(correlations.chunks(extended.len()).map(scan_row))
        };
        let chunks = bank.map_chunks(recording, block_len, &scan_chunk);
        let spread = self.residual.noise_energy
            - recording.select_window_quantile(&self.residual.energies, recording.window_len, 0.16);
        let select_matches = |(index, mut template): (usize, Template)| {
            let scans = chunks.iter().map(|chunk| &chunk[index]);
            let deviation =
                estimate_correlation_deviation(scans.clone().flat_map(|scan| &scan.1).copied());
            template.usage.deviation = deviation;
            let peaks = scans.flat_map(|scan| &scan.0).copied();
            let mut peaks = Vec::from_iter(
                peaks.filter(|peak| peak.amplitude.abs() > MIN_MATCH_SCORE * deviation),
            );
            peaks.sort_by(|a, b| b.amplitude.abs().total_cmp(&a.amplitude.abs()));
            let envelope = compute_envelope(&template.whitened, recording.window_len);
            let noise_energy = self.residual.noise_energy + 3.0 * spread;
            peaks.retain(|peak| self.is_occurrence(peak, &envelope, noise_energy));
            let reference = peaks.get(MIN_MATCH_COUNT - 1).or(peaks.get(1))?.amplitude.abs();
            let count = peaks
                .partition_point(|peak| peak.amplitude.abs() >= MIN_AMPLITUDE_RATIO * reference);
            peaks.truncate(count.min(limit));
            Some(Candidate { template, matches: peaks })
        };
        let candidates: Vec<_> =
            templates.into_par_iter().enumerate().erase_joins().map(select_matches).collect();
        Ok(candidates.into_iter().flatten().collect())
    }

    /// Returns false if `peak` is a small part of an artifact, or the mismatch of an existing match.
    fn is_occurrence(&self, peak: &Match, envelope: &[f32], noise_energy: f32) -> bool {
        let excess = self.residual.energies.sum_from(peak.start, envelope.len()) - noise_energy;
        let overlaps = envelope.iter().zip(&self.match_energies[peak.start..]);
        peak.amplitude.powi(2) >= MIN_EXPLAINED_FRACTION * excess
            && peak.amplitude.abs()
                > STRICT_MISMATCH_RATIO
                    * overlaps.map(|(value, energy)| value * energy.sqrt()).sum::<f32>()
    }

    /// Counts the matches that exceed the threshold against the mean of the others. A template also
    /// fits the noise of its own matches, so only this leave-one-out test is unbiased.
    fn confirm_matches(&self, Candidate { template, matches }: &mut Candidate) {
        let recording = self.residual.recording;
        let copy_window = |found: &Match| {
            let mut window = Vec::from_iter(
                recording.get_window(found.start, recording.window_len).flatten().copied(),
            );
            let norm = normalize_vector(&mut window);
            (window, norm, found.amplitude.signum())
        };
        let mut sum = vec![0.0; template.whitened.len()];
        for (window, _, sign) in matches.iter().map(copy_window) {
            add_multiple(&mut sum, sign, &window);
        }
        let sum_energy = dot(&sum, &sum);
        let correlate_with_others = |(window, norm, sign): (Vec<f32>, f32, f32)| {
            let product = sign * dot(&window, &sum);
            norm * (product - 1.0) / (sum_energy - 2.0 * product + 1.0).max(1e-3).sqrt()
        };
        let deviation = template.usage.deviation;
        let threshold = self.threshold_factor * deviation;
        let amplitudes = matches.iter().map(copy_window).map(correlate_with_others);
        let amplitudes = Vec::from_iter(amplitudes.filter(|&amplitude| amplitude > threshold));
        template.usage = Usage {
            deviation,
            match_count: amplitudes.len(),
            gain: amplitudes.iter().map(|amplitude| amplitude.powi(2) - threshold.powi(2)).sum(),
            amplitude: compute_quantile(amplitudes.iter().copied(), 0.5),
            ..Usage::default()
        };
    }
}

/// Returns the maximum of each block of `correlations`, if it exceeds those of the adjacent blocks
/// that are less than a block away.
fn find_peaks(correlations: &[f32], block_len: usize, non_negative: bool) -> Vec<Match> {
    // The bits of non-negative floats have the order of their values, and integer maxima vectorize.
    let to_key = |value: &f32| {
        if non_negative { value.to_bits() as i32 } else { value.abs().to_bits() as i32 }
    };
    let find_maximum = |(index, block): (usize, &[f32])| {
        let max_key = block.iter().map(to_key).max().unwrap_or(0);
        let offset = block.iter().position(|value| to_key(value) == max_key).unwrap_or(0);
        Match::new(0, index * block_len + offset, block[offset])
    };
    let maxima = Vec::from_iter(correlations.chunks(block_len).enumerate().map(find_maximum));
    let is_peak = |&index: &usize| {
        let peak = &maxima[index];
        let is_dominated_by = |other: &Match| {
            other.start.abs_diff(peak.start) <= block_len
                && (to_key(&other.amplitude), other.start) > (to_key(&peak.amplitude), peak.start)
        };
        to_key(&peak.amplitude) > 0
            && !maxima[index.saturating_sub(1)..maxima.len().min(index + 2)]
                .iter()
                .any(is_dominated_by)
    };
    (0..maxima.len()).filter(is_peak).map(|index| maxima[index]).collect()
}
