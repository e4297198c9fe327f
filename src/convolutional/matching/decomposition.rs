//! The decomposition of a recording into matches, artifacts and noise.

use std::ops::Range;

use super::bank::{PairTable, TemplateBank};
use super::bursts::{Background, list_burst_peaks};
use super::pursuit::{MatchRules, Pursuit};
use super::recording::{LevelRun, Match, Recording, WindowSums};
use super::threshold::{compute_threshold_factor, estimate_correlation_deviation};
use super::weighting::Weighting;
use crate::Result;
use crate::signal::recording::{LevelSegment, compute_quantile, span_run};
use crate::support::memory;
use crate::support::simd::dot;
use crate::tensor::compute_sum_of_squares;

/// The number of correlations from which a template's noise deviation is estimated.
const SAMPLE_COUNT: usize = 1 << 14;

/// An artifact's residual has this many times the typical energy, and this fraction of the energy
/// of the matches at the same time.
const ARTIFACT_NOISE_RATIO: f32 = 4.0;
const ARTIFACT_MATCH_RATIO: f32 = 0.3;

/// The misfit of an occurrence is up to this many times its template's median, in energy. Sub-sample
/// jitter gives 4 over a whole window, and more in the part that holds the peak.
const MISFIT_RANGE: f32 = 12.0;

/// Many matches can fit much of a long artifact in few channels. So where this fraction of two
/// template lengths is far above the noise, the second ratio is `SUSTAINED_MATCH_RATIO`.
const SUSTAINED_FRACTION: f32 = 0.75;
const SUSTAINED_MATCH_RATIO: f32 = 0.1;

/// The minimum number of values in the window for those energies. Gaussian noise then exceeds the
/// first ratio with a probability below 1e-11.
const MIN_ARTIFACT_VALUE_COUNT: usize = 32;

/// A match counts as having at least this fraction of its template's energy in observed channels.
const MIN_OBSERVED_ENERGY: f32 = 0.1;

/// A match is no artifact if it has these ratios to its template's median, and its window's residual is
/// below this fraction of its energy. Intracellular spikes in too short a support reached 0.5.
const TYPICAL_AMPLITUDE_RATIOS: Range<f32> = 0.3..2.0;
const MAX_OCCURRENCE_MISFIT: f32 = 0.6;

/// A template's matches have one sign if their signed energies add up to this fraction of their energy.
const MIN_SIGN_BALANCE: f32 = 0.8;

/// A change of gain must explain this fraction more energy than a change of noise. Both explain a
/// waveform that is in one channel only, and the second leaves its amplitude as it was recorded.
const MIN_GAIN_ADVANTAGE: f64 = 0.02;

/// Beyond this many channels with level runs, they are only tested together. Each then has little effect
/// on the others' fit.
const MAX_TESTED_CHANNEL_COUNT: usize = 4;

pub(crate) struct Decomposition {
    /// The matches outside artifacts, sorted by start.
    pub(crate) matches: Vec<Match>,
    /// The number of each template's matches that were rejected as peaks of bursts.
    pub(crate) burst_counts: Vec<usize>,
    /// The deviation of each template's correlation with the residual, outside artifacts.
    pub(crate) deviations: Vec<f32>,
    /// True at the times when the residual is far above the noise and not explained by the matches.
    pub(crate) is_artifact: Vec<bool>,
    /// The energy of the largest match at each time.
    pub(crate) match_energies: Vec<f32>,
    pub(crate) gram: PairTable,
}

impl Decomposition {
    /// Matches the unit-norm `templates`, and subtracts the matches from `recording`.
    pub(crate) fn subtract_matches(
        recording: &mut Recording,
        templates: &[&[f32]],
        thresholds: &[f32],
        rules: MatchRules,
    ) -> Result<Self> {
        let window_len = recording.window_len;
        let bank = TemplateBank::new(templates, recording)?;
        let gram = bank.compute_gram();
        let envelopes = bank.compute_envelopes();
        let overlaps = &PairTable::new(&envelopes, window_len);
        let pursuit = Pursuit { gram: &gram, overlaps, thresholds, rules, window_len };
        let sample_starts = recording.sample_window_starts(SAMPLE_COUNT);
        recording.scale_by_sensitivity(1);
        let weighting = Weighting::new(recording, templates);
        let process_chunk =
            |chunk: Range<usize>, extended: Range<usize>, correlations: &mut [f32]| {
                let weights = weighting.weight_chunk(extended.clone());
                weights.iter().for_each(|weights| weights.normalize_correlations(correlations));
                let mut matches = pursuit.find_matches(correlations, weights.as_ref());
                matches.retain(|found| chunk.contains(&(found.start + extended.start)));
                let backgrounds = Vec::from_iter(matches.iter().map(|found| {
                    let row = &correlations[found.template * extended.len()..][..extended.len()];
                    Background::measure(row, found.start, window_len)
                }));
                matches.iter_mut().for_each(|found| found.start += extended.start);
                let [first, end] = [chunk.start, chunk.end]
                    .map(|bound| sample_starts.partition_point(|&start| start < bound));
                let starts = &sample_starts[first..end];
                let samples = Vec::from_iter(correlations.chunks(extended.len()).map(|row| {
                    Vec::from_iter(starts.iter().map(|&start| (start, row[start - extended.start])))
                }));
                (matches, samples, backgrounds)
            };
        let chunks = match templates {
            [] => Vec::new(),
            _ => bank.map_chunks(recording, 2 * window_len, &process_chunk),
        };
        let mut matches = Vec::from_iter(chunks.iter().flat_map(|(matches, ..)| matches).copied());
        recording.scale_by_sensitivity(-1);
        recording.add_templates(&list_terms(templates, &matches, -1.0), false);
        refit_partial_matches(recording, templates, &mut matches);

        let residual_sums = WindowSums::new(&recording.compute_energies());
        let mut is_artifact = flag_artifacts(recording, &residual_sums, &matches, &envelopes);
        let peak_offsets = Vec::from_iter(envelopes.iter().map(|envelope| {
            (0..window_len).max_by(|&a, &b| envelope[a].total_cmp(&envelope[b])).unwrap_or(0)
        }));
        let estimate_deviation = |template: usize| {
            let samples = chunks.iter().flat_map(|(_, samples, _)| &samples[template]);
            let is_noise =
                |(start, _): &&(usize, f32)| !is_artifact[start + peak_offsets[template]];
            estimate_correlation_deviation(samples.filter(is_noise).map(|sample| sample.1))
        };
        let deviations: Vec<f32> = (0..templates.len()).map(estimate_deviation).collect();
        let backgrounds = chunks.iter().flat_map(|(.., backgrounds)| backgrounds).copied();
        let to_level = |(deviation, threshold): (&f32, &f32)| {
            threshold.max(compute_threshold_factor(0) * deviation)
        };
        let levels = Vec::from_iter(deviations.iter().zip(thresholds).map(to_level));
        let mut burst_counts = vec![0; templates.len()];
        for found in list_burst_peaks(&matches, backgrounds, &levels, window_len) {
            burst_counts[found.template] += 1;
            let peak = found.start + peak_offsets[found.template];
            is_artifact[peak - window_len / 2..peak + window_len.div_ceil(2)].fill(true);
        }
        for template in 0..templates.len() {
            let own_matches =
                Vec::from_iter(matches.iter().filter(|found| found.template == template).copied());
            let signed_energies =
                own_matches.iter().map(|found| found.amplitude * found.amplitude.abs());
            let is_one_sided = signed_energies.clone().sum::<f32>().abs()
                > MIN_SIGN_BALANCE * signed_energies.map(f32::abs).sum::<f32>();
            // During learning, a template with many matches of each sign may be fitting artifacts.
            if !rules.is_strict || is_one_sided {
                unflag_occurrences(&mut is_artifact, &residual_sums, &own_matches, window_len);
            }
        }
        let (rejected, matches): (Vec<Match>, Vec<Match>) = matches
            .iter()
            .partition(|found| is_artifact[found.start + peak_offsets[found.template]]);
        recording.add_templates(&list_terms(templates, &rejected, 1.0), false);

        let match_energies = compute_match_energies(&matches, &envelopes, recording.len);
        Ok(Self { matches, burst_counts, deviations, is_artifact, match_energies, gram })
    }

    /// Undoes [`subtract_matches`](Self::subtract_matches), and fills gaps with the matches.
    /// That is the expectation step of EM: zeros would look like other waveforms.
    pub(crate) fn restore_recording(&self, recording: &mut Recording, templates: &[&[f32]]) {
        recording.add_templates(&list_terms(templates, &self.matches, 1.0), true);
    }

    /// Adds the matches to the residual in `recording` at a sensitivity of 1, and removes its level runs.
    /// Returns their segments, which now have the usual waveforms.
    pub(crate) fn impute_level_runs(
        &self,
        recording: &mut Recording,
        templates: &[&[f32]],
    ) -> Vec<LevelSegment> {
        // The second division by the level makes this an EM step of weighted least squares.
        recording.scale_by_sensitivity(1);
        let runs = std::mem::take(&mut recording.level_runs);
        if !runs.is_empty() {
            self.restore_recording(recording, templates);
        }
        runs.into_iter().flat_map(|run| run.segments).collect()
    }

    /// Decides for each level run of `recording` whether its gain changed or only its noise, by the
    /// energy that the matches explain in it under either assumption.
    pub(crate) fn classify_level_runs(
        recording: &mut Recording,
        templates: &[&[f32]],
        thresholds: &[f32],
        rules: MatchRules,
    ) -> Result<()> {
        if recording.level_runs.is_empty() || templates.is_empty() {
            return Ok(());
        }
        // All runs are tested together, and then those of each channel given the others.
        let mut channels =
            Vec::from_iter(recording.level_runs.iter().map(|run| Some(run.segments[0].channel)));
        channels.dedup();
        channels.retain({
            let is_tested = (2..=MAX_TESTED_CHANNEL_COUNT).contains(&channels.len());
            move |_| is_tested
        });
        let totals = sum_run_energies(recording);
        for channel in std::iter::once(None).chain(channels) {
            let is_selected =
                |run: &LevelRun| channel.is_none_or(|channel| channel == run.segments[0].channel);
            let mut measure_remainders = |is_gain: bool| {
                recording
                    .level_runs
                    .iter_mut()
                    .filter(|run| is_selected(run))
                    .for_each(|run| run.is_gain = is_gain);
                let decomposition =
                    Self::subtract_matches(recording, templates, thresholds, rules)?;
                let remainders = sum_run_energies(recording);
                recording.add_templates(&list_terms(templates, &decomposition.matches, 1.0), false);
                Result::Ok(remainders)
            };
            let [with_gain, with_noise] = [measure_remainders(true)?, measure_remainders(false)?];
            for (index, run) in
                recording.level_runs.iter_mut().enumerate().filter(|(_, run)| is_selected(run))
            {
                let len = span_run(&run.segments).len();
                // A template that is learned in the run fits one noise variance for each of its values.
                let margin = with_gain[index] * recording.window_len as f64 / len as f64
                    + MIN_GAIN_ADVANTAGE * (totals[index] - with_gain[index]).abs();
                run.is_gain = with_noise[index] - with_gain[index] > margin;
            }
        }
        Ok(())
    }

    /// Returns the matches of one `template`.
    pub(crate) fn list_matches(&self, template: usize) -> Vec<Match> {
        self.matches.iter().filter(|found| found.template == template).copied().collect()
    }
}

fn sum_run_energies(recording: &Recording) -> Vec<f64> {
    let sum_energy = |LevelRun { segments, .. }: &LevelRun| {
        compute_sum_of_squares(
            &recording.values[segments[0].channel * recording.len..][span_run(segments)],
        )
    };
    recording.level_runs.iter().map(sum_energy).collect()
}

/// Corrects the amplitudes of the subtracted `matches` that lack channels, to the least-squares fit of
/// the observed ones. The pursuit took the missing samples for data.
fn refit_partial_matches(residual: &mut Recording, templates: &[&[f32]], matches: &mut [Match]) {
    let window_len = residual.window_len;
    let mut corrections = Vec::new();
    for found in matches {
        let template = templates[found.template];
        let rows = residual
            .list_missing_channels(found.start)
            .map(|channel| &template[channel * window_len..][..window_len]);
        let missing_energy: f32 = rows.map(|row| dot(row, row)).sum();
        if missing_energy > 0.0 && found.norm == 1.0 {
            let step = residual.correlate_window(template, found.start)
                / (1.0 - missing_energy).max(MIN_OBSERVED_ENERGY);
            found.amplitude += step;
            corrections.push((template, found.start, -step));
        }
    }
    if !corrections.is_empty() {
        residual.add_templates(&corrections, false);
    }
}

fn list_terms<'a>(
    templates: &[&'a [f32]],
    matches: &[Match],
    sign: f32,
) -> Vec<(&'a [f32], usize, f32)> {
    matches
        .iter()
        .map(|found| (templates[found.template], found.start, sign * found.amplitude / found.norm))
        .collect()
}

fn compute_match_energies(matches: &[Match], envelopes: &[Vec<f32>], len: usize) -> Vec<f32> {
    let mut energies = memory::filled(0.0, len);
    for found in matches {
        for (energy, value) in energies[found.start..].iter_mut().zip(&envelopes[found.template]) {
            *energy = f32::max(*energy, (found.amplitude * value).powi(2));
        }
    }
    energies
}

/// Returns `envelopes`, enlarged for the templates whose `matches` typically leave a large misfit. That
/// misfit is then no artifact.
fn scale_by_misfit(
    residual: &Recording,
    residual_sums: &WindowSums,
    matches: &[Match],
    envelopes: &[Vec<f32>],
) -> Vec<Vec<f32>> {
    let window_len = residual.window_len;
    let noise_energy = residual.select_window_quantile(residual_sums, window_len, 0.5);
    let compute_misfit = |found: &Match| {
        (residual_sums.sum_from(found.start, window_len) - noise_energy) / found.amplitude.powi(2)
    };
    let scale_envelope = |(template, envelope): (usize, &Vec<f32>)| {
        let own_matches = matches.iter().filter(|found| found.template == template);
        let misfit = compute_quantile(own_matches.map(compute_misfit), 0.5) / ARTIFACT_MATCH_RATIO;
        // Above 1, most matches are in artifacts.
        let factor = if misfit < 1.0 { (MISFIT_RANGE * misfit).max(1.0).sqrt() } else { 1.0 };
        envelope.iter().map(|value| factor * value).collect()
    };
    envelopes.iter().enumerate().map(scale_envelope).collect()
}

/// Flags each window of `residual` that is far above the noise, and not small beside the matches.
fn flag_artifacts(
    residual: &Recording,
    residual_sums: &WindowSums,
    matches: &[Match],
    envelopes: &[Vec<f32>],
) -> Vec<bool> {
    let len =
        (residual.window_len / 4).max(MIN_ARTIFACT_VALUE_COUNT.div_ceil(residual.channel_count));
    let envelopes = scale_by_misfit(residual, residual_sums, matches, envelopes);
    let match_sums = WindowSums::new(&compute_match_energies(matches, &envelopes, residual.len));
    // The floor keeps the rounding errors of noise-free data from being artifacts.
    let noise_energy =
        residual.select_window_quantile(residual_sums, len, 0.5).max(0.01 * len as f32);
    let is_loud =
        |start: usize| residual_sums.sum_from(start, len) > ARTIFACT_NOISE_RATIO * noise_energy;
    let loud_counts =
        WindowSums::new(&Vec::from_iter((0..residual.len).map(|start| f32::from(is_loud(start)))));
    let long_len = 2 * residual.window_len.max(len);
    let is_sustained = |start: usize| {
        loud_counts.sum_from(start, long_len) > SUSTAINED_FRACTION * long_len as f32
            && residual_sums.sum_from(start, long_len)
                > SUSTAINED_MATCH_RATIO * match_sums.sum_from(start, long_len)
    };
    let mut is_artifact = memory::filled(false, residual.len);
    let mut flagged_end = 0;
    let mut sustained_end = 0;
    for start in (0..residual.len).filter(|&start| is_loud(start)) {
        if is_sustained(start) {
            sustained_end = start + long_len;
        }
        let match_energy = match_sums.sum_from(start.saturating_sub(len / 2), 2 * len);
        if start < sustained_end
            || residual_sums.sum_from(start, len) > ARTIFACT_MATCH_RATIO * match_energy
        {
            let end = residual.len.min(start + len);
            is_artifact[start.max(flagged_end)..end].fill(true);
            flagged_end = end;
        }
    }
    is_artifact
}

/// Clears `is_artifact` in the windows of one template's `matches` that have a typical amplitude and fit well.
/// What a template leaves of a longer waveform would otherwise mask its own match.
fn unflag_occurrences(
    is_artifact: &mut [bool],
    residual_sums: &WindowSums,
    matches: &[Match],
    window_len: usize,
) {
    let median = compute_quantile(matches.iter().map(|found| found.amplitude), 0.5);
    for found in matches {
        let energy = residual_sums.sum_from(found.start, window_len);
        if TYPICAL_AMPLITUDE_RATIOS.contains(&(found.amplitude / median))
            && energy < MAX_OCCURRENCE_MISFIT * found.amplitude.powi(2)
        {
            is_artifact[found.start..][..window_len].fill(false);
        }
    }
}
