//! The iteration of the search: matching pursuit alternates with the update of the templates, and
//! whenever those have settled, templates are pruned, split or added.

use rand::rngs::ChaCha8Rng;
use rayon::prelude::*;

use super::birth::Birth;
use super::companions::find_companion_radii;
use super::prune::Pruning;
use super::seeds::draw_seeds;
use super::split::split_matches;
use super::template::{MIN_MATCH_COUNT, Residual, Template, TemplateBuilder, Usage};
use crate::Result;
use crate::convolutional::matching::{Decomposition, Match, MatchRules, Recording};
use crate::signal::recording::{compute_quantile, fit_common_noise};
use crate::support::fork_join::EraseJoins;
use crate::support::simd::dot;

/// A threshold is at least this fraction of the template's own amplitude, which matters at a high
/// signal-to-noise ratio.
const MIN_THRESHOLD_RATIO: f32 = 0.05;

/// In noise-free data, where a template's noise deviation is below `MIN_NOISE_DEVIATION` instead of
/// about 1, it is also this fraction of the largest template's. Errors of the preprocessing would
/// otherwise be waveforms.
const MIN_GLOBAL_THRESHOLD_RATIO: f32 = 0.01;
const MIN_NOISE_DEVIATION: f32 = 0.1;

/// Unless the noise requires it, a λ is at most this many times the smallest. The lasso otherwise
/// builds large waveforms from the filters of small ones, whose codes cost less.
const MAX_LAMBDA_RATIO: f32 = 1.5;

/// Under common noise, a template is estimated from its most complete matches, and from at least this
/// fraction of them.
const MIN_KEPT_FRACTION: f64 = 0.25;

/// The templates have settled when none changes by more than this, as one minus a correlation, or
/// after `MAX_UPDATES` updates. The final templates get `MAX_FINAL_UPDATES`.
const SETTLED_CHANGE: f32 = 2e-3;
const MAX_UPDATES: usize = 4;
const MAX_FINAL_UPDATES: usize = 8;

/// The search holds this many templates more than requested, so that the best can be chosen.
const SURPLUS_COUNT: usize = 2;

/// The search ends after this many attempts to add templates that did not increase their number.
const MAX_FAILED_ATTEMPTS: usize = 2;

/// Dependent templates are joined only in this many prunings, because the update can undo a join.
const MAX_JOIN_ROUNDS: usize = 2;

pub(super) struct Search<'a> {
    pub(super) recording: Recording,
    pub(super) builder: TemplateBuilder<'a>,
    pub(super) filter_count: usize,
    /// The detection threshold, in noise deviations.
    pub(super) threshold_factor: f32,
    pub(super) tolerance: f64,
    pub(super) generator: ChaCha8Rng,
    pub(super) templates: Vec<Template>,
    pub(super) progress: Progress,
    pub(super) common_noise_test: CommonNoiseTest,
}

/// The state of the test for noise that channels have in common.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CommonNoiseTest {
    /// It runs in the last of `iteration_count` more iterations, or earlier at convergence.
    Pending {
        iteration_count: usize,
    },
    Positive,
    /// It was negative, or does not apply.
    Closed,
}

#[derive(Default)]
pub(super) struct Progress {
    /// The updates since the set of templates last changed, and the largest change in the last one.
    update_count: usize,
    change: f32,
    /// The largest number of settled templates so far.
    max_template_count: usize,
    failed_attempts: usize,
    /// The prunings since that number last increased.
    prune_count: usize,
    /// True if templates were split since the last ones were added.
    has_split: bool,
    /// True once no more templates are split or added.
    is_final: bool,
}

impl Search<'_> {
    pub(super) fn get_match_rules(&self) -> MatchRules {
        MatchRules { non_negative: self.builder.has_non_negative_codes, is_strict: true }
    }

    /// Returns the minimum amplitude of each template's matches.
    fn compute_thresholds(&self) -> Vec<f32> {
        let usages = self.templates.iter().map(|template| template.usage);
        let max_amplitude = usages.clone().map(|usage| usage.amplitude).fold(0.0, f32::max);
        let compute_threshold = |usage: Usage| {
            let is_noise_free = usage.deviation < MIN_NOISE_DEVIATION;
            (self.threshold_factor * usage.deviation)
                .max(MIN_THRESHOLD_RATIO * usage.amplitude)
                .max(f32::from(is_noise_free) * MIN_GLOBAL_THRESHOLD_RATIO * max_amplitude)
                .max(1e-3)
        };
        usages.map(compute_threshold).collect()
    }

    /// Returns the λ of each template for encoding.
    pub(super) fn compute_lambdas(&self) -> Vec<f32> {
        let usages = self.templates.iter().map(|template| template.usage);
        let thresholds = usages.zip(self.compute_thresholds());
        let primaries = thresholds.clone().filter(|(usage, _)| {
            usage.companion_radius.is_none() && usage.match_count >= MIN_MATCH_COUNT
        });
        let base = primaries.map(|(_, threshold)| threshold).reduce(f32::min);
        let compute_lambda = |(usage, threshold): (Usage, f32)| {
            let bounded =
                base.map_or(threshold, |base| threshold.clamp(base, MAX_LAMBDA_RATIO * base));
            let noise_level = self.threshold_factor * usage.deviation;
            let is_noise_limited = threshold <= noise_level && usage.companion_radius.is_none();
            if is_noise_limited { threshold } else { bounded.max(noise_level) }
        };
        thresholds.map(compute_lambda).collect()
    }

    /// Runs one iteration. Returns the decrease of the objective below that of no matches, and
    /// whether the search has converged or has found common noise.
    pub(super) fn run_iteration(&mut self) -> Result<(f64, bool)> {
        let thresholds = self.compute_thresholds();
        let previous = self.templates.clone();
        let whitened = Vec::from_iter(previous.iter().map(|template| &template.whitened[..]));
        let rules = self.get_match_rules();
        if self.progress.update_count <= 1 {
            Decomposition::classify_level_runs(&mut self.recording, &whitened, &thresholds, rules)?;
        }
        let decomposition =
            Decomposition::subtract_matches(&mut self.recording, &whitened, &thresholds, rules)?;
        let matches =
            Vec::from_iter((0..previous.len()).map(|index| decomposition.list_matches(index)));
        for (index, template) in self.templates.iter_mut().enumerate() {
            record_usage(
                &mut template.usage,
                &matches[index],
                thresholds[index],
                decomposition.deviations[index],
            );
        }
        let lens = [self.builder.constraint.shape[2], self.recording.window_len];
        let radii = find_companion_radii(&self.templates, &matches, lens);
        for (template, radius) in self.templates.iter_mut().zip(radii) {
            template.usage.companion_radius = radius;
        }
        let gain: f64 = self.templates.iter().map(|template| f64::from(template.usage.gain)).sum();
        let has_converged = self.change_templates(&decomposition, &matches)?;
        self.test_common_noise(has_converged)?;
        decomposition.restore_recording(&mut self.recording, &whitened);
        Ok((gain / 2.0, has_converged || self.common_noise_test == CommonNoiseTest::Positive))
    }

    /// Tests the residual for common noise if that is due.
    fn test_common_noise(&mut self, has_converged: bool) -> Result<()> {
        let CommonNoiseTest::Pending { iteration_count } = self.common_noise_test else {
            return Ok(());
        };
        self.common_noise_test = if has_converged || iteration_count <= 1 {
            let recording = &mut self.recording;
            recording.fill_gaps(f32::NAN);
            let (patterns, _) = fit_common_noise(&recording.values, recording.channel_count)?;
            recording.fill_gaps(0.0);
            if patterns.is_empty() { CommonNoiseTest::Closed } else { CommonNoiseTest::Positive }
        } else {
            CommonNoiseTest::Pending { iteration_count: iteration_count - 1 }
        };
        Ok(())
    }

    /// Updates or restructures the templates, and returns true if they have converged.
    fn change_templates(
        &mut self,
        decomposition: &Decomposition,
        matches: &[Vec<Match>],
    ) -> Result<bool> {
        let Self { builder, ref mut progress, ref mut templates, .. } = *self;
        let residual = &Residual::new(&self.recording);
        let is_final = progress.is_final;
        let (max_change, max_updates) = match is_final {
            true => (self.tolerance as f32, MAX_FINAL_UPDATES),
            false => (SETTLED_CHANGE, MAX_UPDATES),
        };
        let is_settled = templates.is_empty()
            || progress.update_count >= max_updates
            || (progress.update_count > 0 && progress.change < max_change);
        if is_settled {
            let max_count = self.filter_count + if is_final { 0 } else { SURPLUS_COUNT };
            let pruning = Pruning {
                templates,
                decomposition,
                residual,
                builder,
                threshold_factor: self.threshold_factor,
                may_join: progress.prune_count < MAX_JOIN_ROUNDS,
            };
            if let Some(pruned) = pruning.prune_templates(max_count) {
                *templates = pruned;
                progress.prune_count += 1;
                progress.update_count = 0;
                return Ok(false);
            }
            if is_final && self.tolerance > 0.0 {
                return Ok(true);
            }
        }
        if !is_settled || is_final {
            progress.change = update_templates(templates, matches, residual, builder);
            progress.update_count += 1;
            return Ok(false);
        }

        if templates.len() > progress.max_template_count {
            *progress = Progress { max_template_count: templates.len(), ..Progress::default() };
        }
        if progress.failed_attempts >= MAX_FAILED_ATTEMPTS {
            progress.is_final = true;
            progress.change = update_templates(templates, matches, residual, builder);
            progress.update_count = 1;
            return Ok(false);
        }
        // A split that pruning undoes must not keep new templates from being tried.
        if !progress.has_split && split_templates(templates, matches, residual, builder) {
            progress.has_split = true;
            progress.update_count = 0;
            return Ok(false);
        }
        let match_energies = &decomposition.match_energies[..];
        let seeds = draw_seeds(residual, match_energies, &mut self.generator);
        let birth =
            Birth { residual, match_energies, builder, threshold_factor: self.threshold_factor };
        let mut born = birth.grow_templates(&seeds)?;
        born.truncate((self.filter_count + SURPLUS_COUNT).saturating_sub(templates.len()).max(1));
        progress.failed_attempts += 1;
        if !born.is_empty() {
            templates.append(&mut born);
            progress.update_count = 0;
            progress.has_split = false;
        }
        Ok(false)
    }
}

fn record_usage(usage: &mut Usage, matches: &[Match], threshold: f32, deviation: f32) {
    let magnitudes = Vec::from_iter(matches.iter().map(|found| found.amplitude.abs()));
    let negative_count = matches.iter().filter(|found| found.amplitude < 0.0).count();
    *usage = Usage {
        deviation,
        minority_count: negative_count.min(matches.len() - negative_count),
        match_count: matches.len(),
        gain: magnitudes.iter().map(|magnitude| magnitude.powi(2) - threshold.powi(2)).sum(),
        amplitude: compute_quantile(magnitudes.iter().copied(), 0.5),
        ..*usage
    };
}

/// Returns `template` estimated from `matches`, with the sign that makes most of them positive.
fn estimate_template(
    template: &Template,
    matches: &[Match],
    residual: &Residual<'_>,
    builder: TemplateBuilder<'_>,
) -> Option<Template> {
    if matches.len() < MIN_MATCH_COUNT {
        return None;
    }
    // Where a channel is missing, whitening across channels distorts the others along the noise
    // patterns, and its inverse amplifies that.
    let count_missing = |found: &Match| match builder.common_noise.patterns {
        [] => 0.0,
        _ => residual.recording.list_missing_channels(found.start).count() as f32,
    };
    let max_missing = compute_quantile(matches.iter().map(count_missing), MIN_KEPT_FRACTION);
    let matches = &Vec::from_iter(
        matches.iter().copied().filter(|found| count_missing(found) <= max_missing),
    );
    let mut average = residual.average_matches(template, matches);
    if 3 * matches.iter().filter(|found| found.amplitude < 0.0).count() > 2 * matches.len() {
        average.values.iter_mut().for_each(|value| *value = -*value);
    }
    Some(Template { usage: template.usage, ..builder.estimate_template(average, usize::MAX)? })
}

/// Estimates each template from its matches, and returns the largest change.
fn update_templates(
    templates: &mut [Template],
    matches: &[Vec<Match>],
    residual: &Residual<'_>,
    builder: TemplateBuilder<'_>,
) -> f32 {
    let update = |(template, matches): (&mut Template, &Vec<Match>)| {
        let Some(updated) = estimate_template(template, matches, residual, builder) else {
            // Its threshold falls without matches, so the next decomposition may differ.
            return f32::from(matches.is_empty());
        };
        let change = 1.0 - dot(&template.whitened, &updated.whitened);
        *template = updated;
        change
    };
    let changes: Vec<f32> =
        templates.par_iter_mut().zip(matches).erase_joins().map(update).collect();
    changes.into_iter().fold(0.0, f32::max)
}

/// Splits each template that covers two waveforms, and returns true if there was one.
fn split_templates(
    templates: &mut Vec<Template>,
    matches: &[Vec<Match>],
    residual: &Residual<'_>,
    builder: TemplateBuilder<'_>,
) -> bool {
    let split = |(template, matches): (&mut Template, &Vec<Match>)| {
        let mut clusters = split_matches(residual, template, matches)?;
        clusters.sort_by_key(Vec::len);
        let [smaller, larger] =
            clusters.map(|cluster| estimate_template(template, &cluster, residual, builder));
        let (mut smaller, larger) = smaller.zip(larger)?;
        *template = larger;
        smaller.usage.is_pinned = false;
        Some(smaller)
    };
    let previous_count = templates.len();
    let added: Vec<_> = templates.par_iter_mut().zip(matches).erase_joins().map(split).collect();
    templates.extend(added.into_iter().flatten());
    templates.len() > previous_count
}
