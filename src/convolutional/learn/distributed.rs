//! The steps of learning across processes, for run-time shapes: validation and options.

use super::setup::{
    DEFAULT_ITERATION_LIMIT, DEFAULT_TOLERANCE, build_constraint, combine_filter_shapes,
};
use crate::convolutional::array::CowArray;
use crate::convolutional::batch::SignalBatch;
use crate::convolutional::model::ModelParts;
use crate::convolutional::objective::CustomTerms;
use crate::convolutional::options::LearnOptions;
use crate::convolutional::solvers::constraint::Constraint;
use crate::convolutional::solvers::descent::{FilterStatistics, LearningState, LocalCodes};
use crate::convolutional::solvers::prior::Prior;
use crate::solver::Stop;
use crate::support::error::ensure;
use crate::{Error, Real, Result};

/// The offset and the gain that preprocessing removed.
type RemovedParts<T> = [Option<CowArray<'static, T>>; 2];

/// A model to train, with the options of its training.
pub(crate) struct DistributedLearner<'a, T: Real> {
    model: ModelParts<'a, T>,
    options: LearnOptions,
    constraint: Constraint,
}

impl<'a, T: Real> DistributedLearner<'a, T> {
    /// Validates `state`, and initializes it from `model` if it is the default.
    pub(crate) fn new(
        model: ModelParts<'a, T>,
        filter_shapes: &[Vec<usize>],
        options: LearnOptions,
        terms: CustomTerms<'_>,
        state: &mut LearningState,
    ) -> Result<Self> {
        let objective = model.settings.build_objective(&options.solver_options, terms, false)?;
        if let Some(extension) = objective.describe_extension() {
            let reason = format_args!("distributed learning does not take {extension}");
            return Err(Error::invalid_data("source", reason));
        }
        let shape = combine_filter_shapes(filter_shapes, options.per_channel)?;
        let constraint = build_constraint(filter_shapes, shape, &options, &objective)?;
        if state.filters.is_empty() {
            state.initialize(&model.filters.values);
        }
        let is_valid = constraint.shape == model.filters.shape
            && [&state.filters, &state.extrapolated, &state.change]
                .iter()
                .all(|values| values.len() == model.filters.values.len())
            && state.step > 0.0;
        let reason = format_args!("it is not that of filters of shape {:?}", constraint.shape);
        ensure!(is_valid, Error::invalid_data("state", reason));
        Ok(Self { model, options, constraint })
    }

    pub(crate) fn filter_shape(&self) -> &[usize] {
        &self.constraint.shape
    }

    pub(crate) fn refine_codes(
        &self,
        state: &LearningState,
        mut batches: Vec<SignalBatch<'_, T>>,
        codes: &mut LocalCodes,
    ) -> Result<FilterStatistics> {
        let settings = &self.model.settings;
        let lambda =
            settings.lambda.ok_or_else(|| Error::invalid_data("start", "it has no lambda"))?;
        let prior = Prior { lambda, ..settings.build_prior(&self.options.solver_options) };
        prior.validate(&self.constraint.shape)?;
        ensure!(!batches.is_empty(), Error::invalid_data("source", "it has no signals"));
        for batch in &mut batches {
            batch.pad(settings.boundary.unwrap_or_default(), &self.constraint.shape)?;
        }
        let signals = Vec::from_iter(batches.iter().map(SignalBatch::as_array));
        state.refine_codes(&signals, prior, &self.constraint, settings.peak.unwrap_or(1.0), codes)
    }

    /// Returns the reason to stop, if there is one. `previous_iterations` precede those of `state`.
    pub(crate) fn update_filters(
        &self,
        state: &mut LearningState,
        statistics: &FilterStatistics,
        previous_iterations: usize,
    ) -> Result<Option<Stop>> {
        let FilterStatistics { objective, energies, negative_gradient, seeds, .. } = statistics;
        let shape = &self.constraint.shape;
        let is_valid = [energies.len(), negative_gradient.len()] == [shape[1], state.filters.len()]
            && [0, state.filters.len()].contains(&seeds.len())
            && (state.energies.is_empty() || state.energies.len() == shape[1]);
        let reason = format_args!("they are not those of filters of shape {shape:?}");
        ensure!(is_valid, Error::invalid_data("statistics", reason));
        ensure!(objective.is_finite(), Error::overflow::<f64>("the objective", shape));
        let options = self.options.solver_options;
        let control = options.build_control(DEFAULT_ITERATION_LIMIT, DEFAULT_TOLERANCE, None)?;
        if state.update_filters(statistics, &self.constraint, control.tolerance)? {
            return Ok(Some(Stop::Converged));
        }
        let iterations = previous_iterations + state.objectives.len();
        Ok((iterations >= control.limit).then_some(Stop::IterationLimit))
    }
}

impl<T: Real> ModelParts<'_, T> {
    /// Returns the preprocessed `batch`, and the offset and the gain that were removed.
    pub(crate) fn preprocess_batch(
        &self,
        mut batch: SignalBatch<'_, T>,
    ) -> Result<(CowArray<'static, T>, RemovedParts<T>)> {
        let removed = batch.apply_preprocess(self.settings.preprocess, &self.filters.shape[2..])?;
        let to_array = |values: Vec<T>| CowArray::new(&batch.shape, values);
        Ok((to_array(batch.values.into_owned()), removed.map(|part| part.map(to_array))))
    }
}
