//! The learning pipeline for run-time shapes. It trains on all the data if that has at most
//! `MAX_POSITIONS` positions, and otherwise on periodically resampled random crops.

use std::ops::ControlFlow;

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use crate::convolutional::batch::{Boundary, SignalBatch};
use crate::convolutional::impulses::{clip_samples, compute_clip_bound};
use crate::convolutional::lambda::{Lambda, compute_window_norm};
use crate::convolutional::model::Calibration;
use crate::convolutional::objective::{FilterSize, Objective};
use crate::convolutional::options::LossKind;
use crate::convolutional::solvers::constraint::Constraint;
use crate::convolutional::solvers::descent;
use crate::convolutional::solvers::loss::DataTerm;
use crate::convolutional::solvers::prior::Prior;
use crate::convolutional::solvers::problem::{ArrayRef, LearnFn, LearnProblem};
use crate::signal::Preprocess;
use crate::signal::recording::{compute_quantile, estimate_peak};
use crate::solver::{Control, Report, Step, Stop};
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::tensor::{Tensor, compute_max_abs_part};
use crate::{Error, Real, Result};

/// The maximum number of positions in a training set. A set of crops has half as many.
const MAX_POSITIONS: usize = 1 << 20;

/// The number of iterations on one set of crops.
const ITERATIONS_PER_STAGE: usize = 25;

/// The maximum number of batches that one set of crops is sampled from.
const MAX_SOURCE_BATCHES: usize = 32;

/// The number of batches that are in memory at a time during cropping.
const LOAD_CHUNK_LEN: usize = 4;

/// The minimum number of positions in a crop, if the signals have that many.
const MIN_CROP_POSITIONS: usize = 4096;

/// The length of a crop in filter lengths, for up to two extents and for more.
const CROP_FACTOR: usize = 8;
const VOLUME_CROP_FACTOR: usize = 4;

/// The number of random windows, of which the one with the largest norm initializes a filter.
const INITIAL_WINDOW_CANDIDATES: usize = 8;

/// The RMS of that window, relative to the unit-variance noise that it is added to.
const INITIAL_WINDOW_RMS: f64 = 10.0;

/// The factor on the bound at which outliers are clipped. Unlike encoding, learning does not verify it.
const CLIP_MARGIN: f64 = 4.0;

/// Learned filters, with the λ and the signal peak of their training.
pub(super) struct TrainedFilters<T> {
    pub(super) filters: Vec<T>,
    pub(super) lambda: f64,
    pub(super) peak: f64,
    pub(super) calibration: Option<Calibration>,
}

/// Receives the model after each iteration.
pub(super) type CheckpointCallback<'a, T> = &'a (dyn Fn(TrainedFilters<T>) -> Result<()> + Sync);

/// Loads the batch at an index.
pub(super) type LoadBatch<'a, T> = &'a (dyn Fn(usize) -> Result<SignalBatch<'a, T>> + Sync);

pub(super) struct TrainingInput<'a, T: Real> {
    pub(super) batch_count: usize,
    pub(super) load: LoadBatch<'a, T>,
    /// Creates the initial filters. It is called after the memory check.
    pub(super) start: &'a (dyn Fn() -> Result<Vec<T>> + Sync),
    pub(super) is_warm_start: bool,
    pub(super) constraint: &'a Constraint,
    /// The filters' support, without the padding for a blur.
    pub(super) support: &'a [usize],
    pub(super) objective: &'a Objective<'a>,
    pub(super) lambda: Option<Lambda>,
    /// The regularizer, without λ. The λ is computed from `lambda` and the data.
    pub(super) prior: Prior<'a, T>,
    pub(super) preprocess: Preprocess,
    pub(super) boundary: Boundary,
    pub(super) seed: u64,
    pub(super) control: Control<'a>,
    pub(super) checkpoint: Option<CheckpointCallback<'a, T>>,
    pub(super) learn: LearnFn<T>,
}

pub(super) fn train_filters<T: Real>(
    training: &TrainingInput<'_, T>,
) -> Result<(TrainedFilters<T>, Report)> {
    let TrainingInput { constraint, support, objective, control, .. } = *training;
    let shape = &constraint.shape[..];
    let mut generator = ChaCha8Rng::seed_from_u64(training.seed);
    let mut all_batches = training.load_all()?;
    let is_cropped = all_batches.is_none();
    let stage_limit = if is_cropped { ITERATIONS_PER_STAGE } else { control.limit };
    let mut filters = Vec::new();
    let mut weights_and_peak: Option<((f64, DataTerm<'_>), f64)> = None;
    let mut completed_iterations = 0;
    loop {
        let (mut batches, boundary) = match all_batches.take() {
            Some(batches) => (batches, training.boundary),
            None => training.sample_crops(&mut generator)?,
        };
        if completed_iterations == 0 {
            descent::ensure_filters_fit(
                shape,
                &Vec::from_iter(batches.iter().map(SignalBatch::as_array)),
            )?;
            filters = (training.start)()?;
        }
        let peak =
            weights_and_peak.map_or_else(|| estimate_common_peak(&batches), |(_, peak)| peak);
        let preprocess = |batch: &mut SignalBatch<'_, T>| {
            Ok(batch.apply_preprocess_for(objective, training.preprocess, support)?.1)
        };
        let inliers: Vec<Result<_>> =
            batches.par_iter_mut().erase_joins().map(preprocess).collect();
        let inliers: Vec<_> =
            inliers.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
        let clean_batches = if inliers.is_empty() { &batches } else { &inliers };
        let ((lambda, data_term), peak) = match weights_and_peak {
            Some(pair) => pair,
            None => *weights_and_peak.insert((training.choose_weights(clean_batches)?, peak)),
        };
        if completed_iterations == 0 && !training.is_warm_start && support.len() == 1 {
            initialize_from_windows(clean_batches, shape, &mut filters, &mut generator);
        }
        let mut clipped_loss = 0.0;
        if let Some(loss) = data_term.as_robust() {
            let peaks = inliers.into_iter().map(|batch| compute_max_abs_part(&batch.values));
            let is_complex = objective.is_complex;
            let bound =
                CLIP_MARGIN * compute_clip_bound(peaks.fold(0.0, f64::max), loss, is_complex);
            for batch in &mut batches {
                let clipped = clip_samples(&mut batch.values, shape[0], bound, is_complex);
                clipped_loss += loss.slope * clipped.iter().map(|(_, excess)| excess).sum::<f64>();
            }
        }
        batches.iter_mut().try_for_each(|batch| batch.pad(boundary, shape))?;

        let observer = |step: Step| {
            let step = Step {
                iteration: completed_iterations + step.iteration,
                limit: control.limit,
                objective: step.objective + clipped_loss,
            };
            control.observer.map_or(ControlFlow::Continue(()), |observer| observer.observe(step))
        };
        let on_filters = |filters| {
            training.checkpoint.map_or(Ok(()), |checkpoint| {
                checkpoint(TrainedFilters { filters, lambda, peak, calibration: None })
            })
        };
        let (learned, mut report) = (training.learn)(&LearnProblem {
            start: ArrayRef::new(shape, &filters),
            is_warm_start: training.is_warm_start || completed_iterations > 0,
            signals: batches.iter().map(SignalBatch::as_array).collect(),
            prior: Prior { lambda, ..training.prior },
            data_term,
            psf: objective.terms.psf,
            constraint,
            control: Control {
                limit: stage_limit.min(control.limit - completed_iterations),
                observer: Some(&observer),
                ..control
            },
            on_filters: training.checkpoint.and(Some(&on_filters)),
        })?;
        completed_iterations += report.iterations;
        report.iterations = completed_iterations;
        report.objective += clipped_loss;
        if report.stop != Stop::IterationLimit || completed_iterations == control.limit {
            if is_cropped && report.stop == Stop::IterationLimit {
                report.stop = Stop::Finished;
            }
            return Ok((
                TrainedFilters { filters: learned, lambda, peak, calibration: None },
                report,
            ));
        }
        filters = learned;
    }
}

/// Returns the median peak of the batches that are not all zeros.
fn estimate_common_peak<T: Real>(batches: &[SignalBatch<'_, T>]) -> f64 {
    let peaks = batches.iter().map(|batch| estimate_peak(&batch.values));
    compute_quantile(peaks.filter(|&peak| peak > 0.0), 0.5)
}

impl<'a, T: Real> TrainingInput<'a, T> {
    /// Loads all batches, or returns `None` if they have more than `MAX_POSITIONS` positions.
    fn load_all(&self) -> Result<Option<Vec<SignalBatch<'a, T>>>> {
        let mut batches = Vec::new();
        let mut position_count = 0;
        for index in 0..self.batch_count {
            let batch = (self.load)(index)?;
            position_count += batch.values.len() / batch.shape[0];
            if position_count > MAX_POSITIONS {
                return Ok(None);
            }
            batches.push(batch);
        }
        Ok(Some(batches))
    }

    /// Samples random crops from random batches, and returns them with their boundary condition.
    fn sample_crops(
        &self,
        generator: &mut ChaCha8Rng,
    ) -> Result<(Vec<SignalBatch<'static, T>>, Boundary)> {
        let mut order: Vec<usize> = (0..self.batch_count).collect();
        order.shuffle(generator);
        let mut crops = Vec::new();
        let mut position_count = 0;
        let mut is_truncated = false;
        let positions_per_batch = MAX_POSITIONS / 2 / self.batch_count.min(MAX_SOURCE_BATCHES);
        for indices in order.chunks(LOAD_CHUNK_LEN) {
            let loaded: Vec<_> =
                indices.par_iter().erase_joins().map(|&index| (self.load)(index)).collect();
            for batch in loaded {
                let batch = batch?;
                let shape = compute_crop_shape(&batch.shape, &self.constraint.shape);
                is_truncated |= shape[2..] != batch.shape[2..];
                let positions_per_crop: usize = shape[1..].iter().product();
                for _ in 0..positions_per_batch
                    .min(batch.values.len() / shape[0])
                    .div_ceil(positions_per_crop)
                {
                    let max_origin = batch
                        .shape
                        .iter()
                        .zip(&shape)
                        .map(|(batch_len, crop_len)| batch_len - crop_len);
                    let origin: Vec<usize> =
                        max_origin.map(|max_index| generator.random_range(0..=max_index)).collect();
                    crops.push(batch.crop(&origin, &shape));
                    position_count += positions_per_crop;
                }
            }
            if position_count >= MAX_POSITIONS / 2 {
                break;
            }
        }
        Ok((crops, if is_truncated { Boundary::Open } else { self.boundary }))
    }

    /// Returns λ and the data term for the preprocessed `batches`.
    fn choose_weights(&self, batches: &[SignalBatch<'_, T>]) -> Result<(f64, DataTerm<'a>)> {
        let signals = Vec::from_iter(batches.iter().map(SignalBatch::as_array));
        let Self { objective, support, .. } = *self;
        let max_window_norm = compute_window_norm(&signals, support, 1.0);
        ensure!(
            max_window_norm > 0.0,
            Error::invalid_data(
                "source",
                "the preprocessed signals are all zeros, so no filters can be learned"
            )
        );
        let size = FilterSize::new(1.0, &self.constraint.shape, objective.is_complex);
        let lambda =
            objective.resolve_l1_lambda(self.lambda, size).unwrap_or_else(|| match self.lambda {
                Some(lambda) => lambda.resolve(&signals, support),
                None => {
                    objective.limit_default_lambda(Lambda::DEFAULT.resolve(&signals, support), size)
                }
            });
        let data_term = objective.build_data_term(lambda, size, signals[0]);
        // No correlation with the gradient of the loss exceeds the norm of a window of that.
        let max_lambda = match data_term {
            _ if objective.terms.penalty.is_some() => f64::INFINITY,
            DataTerm::Squared => max_window_norm,
            DataTerm::Robust(_)
                if lambda >= max_window_norm && objective.loss == LossKind::Huber =>
            {
                max_window_norm
            }
            DataTerm::Robust(loss) => loss.slope * (size.len as f64).sqrt(),
            DataTerm::Custom(_) => f64::INFINITY,
        };
        ensure!(
            lambda < max_lambda,
            Error::invalid_parameter(
                "lambda",
                lambda,
                format_args!(
                    "that is too large: at {max_lambda:.4e} and above, every code is zero under any filters"
                )
            )
        );
        Ok((lambda, data_term))
    }
}

/// Initializes random `filters` from high-energy windows of the recordings, keeping a small noise
/// component.
///
/// In a smooth recording, white noise correlates only with outliers, so every randomly initialized
/// filter would converge to those.
fn initialize_from_windows<T: Real>(
    batches: &[SignalBatch<'_, T>],
    shape: &[usize],
    filters: &mut [T],
    generator: &mut ChaCha8Rng,
) {
    let filter_count = shape[1];
    let window_shape = [shape[0], 1, shape[2]];
    for filter in 0..filter_count {
        let sample_window = |_| {
            let batch = &batches[generator.random_range(0..batches.len())];
            let origin = [
                0,
                generator.random_range(0..batch.shape[1]),
                generator.random_range(0..=batch.shape[2] - window_shape[2]),
            ];
            let window = Tensor::from_row_major(
                window_shape,
                batch.crop(&origin, &window_shape).values.into_owned(),
            );
            (window.norm().to_double(), window)
        };
        let max_window = (0..INITIAL_WINDOW_CANDIDATES)
            .map(sample_window)
            .max_by(|(a, _), (b, _)| a.total_cmp(b));
        if let Some((norm, window)) = max_window.filter(|&(norm, _)| norm > 0.0) {
            let scale = INITIAL_WINDOW_RMS * (window.len() as f64).sqrt() / norm;
            let rows = filters.chunks_mut(window_shape[2]).skip(filter).step_by(filter_count);
            rows.flatten()
                .zip(window.iter())
                .for_each(|(tap, value)| *tap += T::from_double(scale * value.to_double()));
        }
    }
}

/// Returns a crop shape that is several filters long, to limit boundary effects, and has at least
/// `MIN_CROP_POSITIONS` positions.
fn compute_crop_shape(signal_shape: &[usize], filter_shape: &[usize]) -> Vec<usize> {
    let extent_count = filter_shape.len() - 2;
    let factor = if extent_count <= 2 { CROP_FACTOR } else { VOLUME_CROP_FACTOR };
    let min_length = (MIN_CROP_POSITIONS as f64).powf(1.0 / extent_count.max(1) as f64) as usize;
    let mut shape = signal_shape.to_vec();
    (2..shape.len()).for_each(|axis| {
        shape[axis] = signal_shape[axis].min(min_length.max(factor * filter_shape[axis]))
    });
    shape[1] =
        signal_shape[1].min((MIN_CROP_POSITIONS / shape[2..].iter().product::<usize>()).max(1));
    shape
}
