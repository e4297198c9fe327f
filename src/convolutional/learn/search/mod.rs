//! The waveform search, which learns the filters of recordings when no λ is given.
//!
//! It minimizes ½‖W(signals − filters ∗ codes)‖² + ½ Σ thresholdₖ² ‖codesₖ‖₀, where W whitens the
//! noise and each threshold is the level that noise does not reach. The number of filters is a
//! result: they are added, split and pruned until the residual holds nothing that recurs.

mod data;
mod template;

mod birth;
mod seeds;

mod companions;

mod prune;
mod split;

mod state;

use std::ops::ControlFlow;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use self::data::{ChannelWhitening, TrainingData};
use self::state::{CommonNoiseTest, Progress, Search};
use self::template::{Template, TemplateBuilder, Usage};
use super::pipeline::{CheckpointCallback, LoadBatch, TrainedFilters};
use crate::convolutional::low_rank::{extract_filter, insert_filter, normalize_vector};
use crate::convolutional::matching::{Decomposition, compute_threshold_factor};
use crate::convolutional::model::{Calibration, ModelParts};
use crate::convolutional::solvers::constraint::Constraint;
use crate::signal::Preprocess;
use crate::signal::recording::{CommonNoise, compute_quantile};
use crate::solver::{Control, Report, Step, Stop};
use crate::support::memory;
use crate::support::simd::dot;
use crate::tensor::{compute_max_abs_part, compute_sum_of_squares};
use crate::{Real, Result};

/// A channel whose noise is this many times the median is left out of a filter unless its part of
/// the filter exceeds the estimation error by the factor `MIN_CHANNEL_SIGNIFICANCE`. In the data's
/// units, that error could otherwise dominate the filter.
const NOISY_CHANNEL_RATIO: f64 = 3.0;
const MIN_CHANNEL_SIGNIFICANCE: f32 = 5.0;

/// The residual is tested for common noise after this many iterations. In the data itself, frequent
/// waveforms would pass for it. Three that covered every sample took 11 to 16 iterations.
const PILOT_ITERATIONS: usize = 16;

pub(super) struct SearchInput<'a, T: Real> {
    pub(super) batch_count: usize,
    pub(super) load: LoadBatch<'a, T>,
    pub(super) start: Option<&'a ModelParts<'a, T>>,
    /// A constraint that is the same for each filter.
    pub(super) constraint: &'a Constraint,
    pub(super) has_non_negative_codes: bool,
    pub(super) preprocess: Preprocess,
    pub(super) seed: u64,
    pub(super) control: Control<'a>,
    pub(super) checkpoint: Option<CheckpointCallback<'a, T>>,
}

pub(super) fn search_waveforms<T: Real>(
    input: &SearchInput<'_, T>,
) -> Result<(TrainedFilters<T>, Report)> {
    memory::ensure_copies_fit::<T>(&input.constraint.shape, 3.0)?;
    let Control { limit, observer, .. } = input.control;
    let pilot = run_search(input, input.control, ChannelWhitening::None, &[])?;
    if !pilot.has_common_noise {
        return Ok((pilot.trained, pilot.report));
    }
    let restart_search = |channel_whitening: ChannelWhitening, offset: usize| {
        let observe = |step: Step| {
            let step = Step { iteration: offset + step.iteration, limit, ..step };
            observer.map_or(ControlFlow::Continue(()), |observer| observer.observe(step))
        };
        let control = Control { limit: limit - offset, observer: Some(&observe), ..input.control };
        let mut outcome = run_search(input, control, channel_whitening, &pilot.templates)?;
        outcome.report.iterations += offset;
        Result::Ok(outcome)
    };
    let mut best = restart_search(ChannelWhitening::BeforeTime, pilot.report.iterations)?;
    // The pilot's filter in time suited the common noise, and may have shown a waveform that this hides.
    let may_lack_waveform = pilot.is_coloured
        && best.count_waveforms() < input.constraint.shape[1]
        && best.count_waveforms() <= pilot.count_waveforms();
    if may_lack_waveform && best.report.stop == Stop::Converged && best.report.iterations < limit {
        let other = restart_search(ChannelWhitening::AfterTime, best.report.iterations)?;
        best.report.iterations = other.report.iterations;
        if other.count_waveforms() > best.count_waveforms() {
            best = other;
        }
    }
    Ok((best.trained, best.report))
}

struct Outcome<T> {
    trained: TrainedFilters<T>,
    report: Report,
    templates: Vec<Template>,
    /// True if the data was whitened in time.
    is_coloured: bool,
    /// True if the search stopped because it must whiten across channels.
    has_common_noise: bool,
}

impl<T> Outcome<T> {
    /// Returns the number of templates that give events.
    fn count_waveforms(&self) -> usize {
        self.templates.iter().filter(|template| template.usage.companion_radius.is_none()).count()
    }
}

/// Searches without whitening across channels, or with it from the `pilot_templates` of such a search.
fn run_search<T: Real>(
    input: &SearchInput<'_, T>,
    control: Control<'_>,
    channel_whitening: ChannelWhitening,
    pilot_templates: &[Template],
) -> Result<Outcome<T>> {
    let shape = &input.constraint.shape[..];
    let whitens_channels = channel_whitening != ChannelWhitening::None;
    let TrainingData {
        recording,
        unit,
        channel_scales,
        whitening,
        noise_patterns,
        peak,
        time_count,
    } = TrainingData::load(
        input.load,
        input.batch_count,
        shape,
        input.preprocess,
        channel_whitening,
    )?;
    let constraint =
        &Constraint { shape: vec![shape[0], 1, shape[2]], allowed: None, ..*input.constraint };
    let builder = TemplateBuilder {
        constraint,
        whitening: &whitening,
        common_noise: CommonNoise { patterns: &noise_patterns, channel_count: shape[0] },
        has_non_negative_codes: input.has_non_negative_codes,
    };
    let units = Units { shape, unit, channel_scales: &channel_scales, builder };
    let empty_objective = compute_sum_of_squares(&recording.values) / 2.0;
    let rebuild_template = |Template { filter, rank, usage, .. }| {
        let usage = Usage { is_pinned: usage.is_pinned, ..Usage::default() };
        Some(Template { rank, usage, ..builder.build_template(filter)? })
    };
    let templates = match whitens_channels {
        true => pilot_templates.iter().cloned().filter_map(rebuild_template).collect(),
        false => input.start.map_or(Vec::new(), |model| units.import_filters(model)),
    };
    let is_pilot = !whitens_channels
        && input.preprocess == Preprocess::Robust
        && shape[0] > 1
        && control.limit > 1;
    let mut search = Search {
        threshold_factor: compute_threshold_factor(time_count),
        recording,
        builder,
        filter_count: shape[1],
        tolerance: input.control.tolerance,
        generator: ChaCha8Rng::seed_from_u64(input.seed),
        templates,
        progress: Progress::default(),
        common_noise_test: match is_pilot {
            true => CommonNoiseTest::Pending {
                iteration_count: PILOT_ITERATIONS.min(control.limit / 2),
            },
            false => CommonNoiseTest::Closed,
        },
    };
    if !search.templates.is_empty() {
        measure_deviations(&mut search)?;
    }
    let report = control.iterate(|_| {
        let (decrease, has_converged) = search.run_iteration()?;
        if let Some(checkpoint) = input.checkpoint {
            checkpoint(units.export_filters(&search, peak))?;
        }
        Ok(((empty_objective - decrease).max(0.0) * unit * unit, has_converged))
    })?;
    let trained = units.export_filters(&search, peak);
    let has_common_noise = search.common_noise_test == CommonNoiseTest::Positive;
    Ok(Outcome {
        trained,
        report,
        templates: search.templates,
        is_coloured: whitening.len() > 1,
        has_common_noise,
    })
}

/// Sets the noise deviations of starting templates, from a decomposition without matches.
fn measure_deviations(search: &mut Search<'_>) -> Result<()> {
    let whitened = Vec::from_iter(search.templates.iter().map(|template| &template.whitened[..]));
    let thresholds = vec![f32::INFINITY; whitened.len()];
    let rules = search.get_match_rules();
    let Decomposition { deviations, .. } =
        Decomposition::subtract_matches(&mut search.recording, &whitened, &thresholds, rules)?;
    for (template, deviation) in search.templates.iter_mut().zip(deviations) {
        template.usage.deviation = deviation;
    }
    Ok(())
}

/// The conversion between templates and filters in the data's units.
struct Units<'a> {
    shape: &'a [usize],
    /// See [`TrainingData`].
    unit: f64,
    channel_scales: &'a [f64],
    builder: TemplateBuilder<'a>,
}

impl Units<'_> {
    /// Returns the non-zero filters of `model`. Those that a search found are pinned.
    fn import_filters<T: Real>(&self, model: &ModelParts<'_, T>) -> Vec<Template> {
        let import_filter = |index: usize| {
            let filter = extract_filter(self.shape, &model.filters.values, index);
            let rows = filter.chunks(self.shape[2]).zip(self.channel_scales);
            let scaled =
                Vec::from_iter(rows.flat_map(|(row, scale)| {
                    row.iter().map(move |value| value.to_double() / scale)
                }));
            let peak = compute_max_abs_part(&scaled).max(f64::MIN_POSITIVE);
            let mut template = self
                .builder
                .build_template(scaled.iter().map(|value| (value / peak) as f32).collect())?;
            template.usage.is_pinned = model.settings.calibration.is_some();
            Some(template)
        };
        (0..self.shape[1]).filter_map(import_filter).collect()
    }

    /// Returns the templates as unit-norm filters: the pinned ones in their order, and then the
    /// others by decreasing gain, companions last. Surplus filters are zero.
    fn export_filters<T: Real>(&self, search: &Search<'_>, peak: f64) -> TrainedFilters<T> {
        let mut templates = Vec::from_iter(search.templates.iter().zip(search.compute_lambdas()));
        let get_rank = |template: &Template| {
            let Usage { is_pinned, companion_radius, gain, .. } = template.usage;
            if is_pinned { (true, f32::INFINITY) } else { (companion_radius.is_none(), gain) }
        };
        templates.sort_by(|a, b| {
            let [a, b] = [a.0, b.0].map(get_rank);
            b.0.cmp(&a.0).then(b.1.total_cmp(&a.1))
        });
        templates.truncate(self.shape[1]);
        let mut companion_radii = vec![0.0; self.shape[1]];
        for (radius, (template, _)) in companion_radii.iter_mut().zip(&templates) {
            *radius = template.usage.companion_radius.unwrap_or(0) as f64;
        }
        let mut filters = memory::filled(T::zero(), self.shape.iter().product());
        let mut lambdas = Vec::new();
        for (index, (template, threshold)) in templates.into_iter().enumerate() {
            let filter = self.drop_noisy_channels(template);
            let whitened = self.builder.whiten(&filter);
            let rows = filter.chunks(self.shape[2]).zip(self.channel_scales);
            let mut filter =
                Vec::from_iter(rows.flat_map(|(row, scale)| {
                    row.iter().map(move |&value| f64::from(value) * scale)
                }));
            let norm = normalize_vector(&mut filter);
            lambdas
                .push(self.unit * f64::from(threshold * dot(&whitened, &whitened).sqrt()) / norm);
            insert_filter(
                self.shape,
                &mut filters,
                index,
                &Vec::from_iter(filter.into_iter().map(T::from_double)),
            );
        }
        let lambda = match lambdas.is_empty() {
            true => self.unit * f64::from(search.threshold_factor),
            false => compute_quantile(lambdas.iter().copied(), 0.5),
        };
        lambdas.resize(self.shape[1], lambda);
        let calibration = Calibration {
            channel_scales: self.channel_scales.to_vec(),
            whitening: self.builder.whitening.to_vec(),
            lambda_weights: lambdas.iter().map(|value| value / lambda).collect(),
            noise_patterns: self.builder.common_noise.patterns.to_vec(),
            companion_radii,
        };
        TrainedFilters { filters, lambda, peak, calibration: Some(calibration) }
    }

    fn drop_noisy_channels(&self, template: &Template) -> Vec<f32> {
        let usage = template.usage;
        let error = usage.deviation / (usage.amplitude * (usage.match_count as f32).sqrt());
        let window_len = template.whitened.len() / self.shape[0];
        let mut filter = template.filter.clone();
        let rows = filter.chunks_mut(self.shape[2]).zip(template.whitened.chunks(window_len));
        for ((row, whitened), &scale) in rows.zip(self.channel_scales) {
            // The bound of 0.1 keeps a filter with few matches from losing a main channel.
            let min_norm = (MIN_CHANNEL_SIGNIFICANCE * error).min(0.1);
            if scale > NOISY_CHANNEL_RATIO && dot(whitened, whitened).sqrt() < min_norm {
                row.fill(0.0);
            }
        }
        filter
    }
}
