//! The survey of a recording before it is encoded with a calibrated model: where it has artifacts,
//! and where it is noisier than the training data.

use super::conditioning::ConditionedProblem;
use crate::convolutional::low_rank::{extract_filter, normalize_vector};
use crate::convolutional::matching::{
    Decomposition, MatchRules, Recording, compute_threshold_factor, divide_by_levels,
    estimate_noise_levels,
};
use crate::signal::recording::{LevelSegment, compute_quantile};
use crate::support::memory;
use crate::{Real, Result};

/// λ is raised if the noise requires more than this factor, which exceeds the estimation error.
const MAX_NOISE_RATIO: f32 = 1.2;
/// Noise levels are lowered if the quiet parts require less than this fraction of λ.
const MAX_QUIET_SCALE: f32 = 0.8;

/// The noise is measured only in recordings of at least this many filter lengths.
const MIN_WINDOW_COUNT: usize = 32;

/// The limit on decompositions. Matches below the noise level hide part of it from each.
const MAX_PASSES: usize = 5;

/// How the noise of a recording compares with that of the training data.
pub(super) struct NoiseSurvey {
    /// The factor, at least 1, by which λ must be raised to stay above the noise in the quiet parts.
    pub(super) lambda_factor: f64,
    /// A further factor for each time, `[trials, trial length]`, if the noise is not constant.
    pub(super) levels: Option<Vec<f32>>,
}

impl NoiseSurvey {
    pub(super) const UNCHANGED: Self = Self { lambda_factor: 1.0, levels: None };
}

/// Marks the artifacts in the signals of `problem` as missing. `lambdas` has the model's λ for each
/// filter, and `unit` is a typical magnitude of the signals.
pub(super) fn mask_artifacts<T: Real>(
    problem: &mut ConditionedProblem<'_, T>,
    lambdas: &[f64],
    unit: f64,
    non_negative: bool,
) -> Result<NoiseSurvey> {
    let ConditionedProblem { ref mut batch, ref filters, row_count, .. } = *problem;
    let [trial_count, trial_len] = [batch.shape[1], batch.shape[2]];
    let window_len = filters.shape[2];
    let mut templates = Vec::new();
    let mut thresholds = Vec::new();
    for (index, lambda) in lambdas.iter().enumerate() {
        let filter = extract_filter(&filters.shape, &filters.values, index);
        let mut filter =
            Vec::from_iter(filter[..row_count * window_len].iter().map(|value| value.to_double()));
        let norm = normalize_vector(&mut filter);
        if norm > 0.0 {
            templates.push(Vec::from_iter(filter.iter().map(|&value| value as f32)));
            thresholds.push((lambda / norm / unit) as f32);
        }
    }
    if templates.is_empty() || unit == 0.0 {
        return Ok(NoiseSurvey::UNCHANGED);
    }
    let templates = Vec::from_iter(templates.iter().map(Vec::as_slice));

    let mut recording =
        Recording::allocate(row_count, (0..trial_count).map(|_| trial_len), window_len)?;
    let trial_starts = recording.trial_starts.clone();
    for (row, trial) in batch.values.chunks(trial_len).take(row_count * trial_count).enumerate() {
        let start = row / trial_count * recording.len + trial_starts[row % trial_count];
        for (index, (target, value)) in recording.values[start..].iter_mut().zip(trial).enumerate()
        {
            if batch.missing.as_ref().is_none_or(|missing| !missing[row * trial_len + index]) {
                *target = (value.to_double() / unit) as f32;
            }
        }
    }
    let extreme_times = recording.list_extreme_times();
    recording.index_gaps();
    recording.equalize_channels();

    let is_measurable = recording.count_observed() >= MIN_WINDOW_COUNT * window_len;
    let threshold_factor = compute_threshold_factor(0);
    let rules = MatchRules { non_negative, is_strict: false };
    let mut lambda_factor = 1.0;
    let mut is_artifact = Vec::new();
    let mut noise_levels: Option<Vec<f32>> = None;
    for pass in 0..MAX_PASSES {
        Decomposition::classify_level_runs(&mut recording, &templates, &thresholds, rules)?;
        let decomposition =
            Decomposition::subtract_matches(&mut recording, &templates, &thresholds, rules)?;
        let levels = decomposition.deviations.iter().zip(&thresholds);
        let ratios = levels.map(|(deviation, threshold)| threshold_factor * deviation / threshold);
        let ratio = compute_quantile(ratios, 0.5);
        // The multiple of the thresholds that the noise needs.
        let factor = ratio * compute_threshold_factor(recording.len) / threshold_factor;
        if pass == 0
            && let Some(levels) = estimate_noise_levels(&recording)
        {
            decomposition.restore_recording(&mut recording, &templates);
            divide_by_levels(&mut recording, &levels);
            noise_levels = Some(levels);
            continue;
        }
        // The levels are relative to the quiet parts, which may be far below the model's noise.
        let scale = MAX_NOISE_RATIO * factor;
        if let Some(levels) = noise_levels.as_mut().filter(|_| pass == 1 && scale < MAX_QUIET_SCALE)
        {
            let changes =
                Vec::from_iter(levels.iter().map(|level| level.recip().clamp(scale, 1.0)));
            levels.iter_mut().zip(&changes).for_each(|(level, change)| *level *= change);
            decomposition.restore_recording(&mut recording, &templates);
            divide_by_levels(&mut recording, &changes);
            continue;
        }
        let is_noisier = is_measurable
            && pass + 1 < MAX_PASSES
            && ratio.is_finite()
            && ratio > if lambda_factor > 1.0 { 1.0 } else { MAX_NOISE_RATIO };
        if is_noisier {
            decomposition.restore_recording(&mut recording, &templates);
            thresholds.iter_mut().for_each(|threshold| *threshold *= factor);
            lambda_factor *= f64::from(factor);
            continue;
        }
        // The solver has no weights, so it gets the matches plus the equalized residual.
        for LevelSegment { channel, times, .. } in
            decomposition.impute_level_runs(&mut recording, &templates)
        {
            for time in times {
                let trial = trial_starts.partition_point(|&start| start <= time).saturating_sub(1);
                let index = time.wrapping_sub(trial_starts[trial]);
                let offset = ((channel * trial_count + trial) * trial_len).wrapping_add(index);
                if index < trial_len
                    && batch.missing.as_ref().is_none_or(|missing| !missing[offset])
                {
                    let level = noise_levels.as_ref().map_or(1.0, |levels| levels[time]);
                    let value = recording.values[channel * recording.len + time] * level;
                    batch.values.to_mut()[offset] = T::from_double(unit * f64::from(value));
                }
            }
        }
        is_artifact = decomposition.is_artifact;
        break;
    }
    extreme_times.into_iter().for_each(|time| is_artifact[time] = true);

    if is_artifact.contains(&true) {
        let value_count = batch.values.len();
        let missing = batch.missing.get_or_insert_with(|| memory::filled(false, value_count));
        let trials = batch.values.to_mut().chunks_mut(trial_len).zip(missing.chunks_mut(trial_len));
        for ((values, missing), &start) in trials.zip(trial_starts.iter().cycle()) {
            for ((value, is_missing), _) in
                values.iter_mut().zip(missing).zip(&is_artifact[start..]).filter(|(_, flag)| **flag)
            {
                *value = T::zero();
                *is_missing = true;
            }
        }
    }
    let select_trials = |levels: Vec<f32>| {
        trial_starts.iter().flat_map(|&start| &levels[start..][..trial_len]).copied().collect()
    };
    Ok(NoiseSurvey { lambda_factor, levels: noise_levels.map(select_trials) })
}
