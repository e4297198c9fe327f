//! Resolution of the learning options into a training run, for run-time shapes.

use super::pipeline::{TrainedFilters, TrainingInput, train_filters};
use super::search::{SearchInput, search_waveforms};
use crate::convolutional::array::CowArray;
use crate::convolutional::batch::{Boundary, SignalBatch};
use crate::convolutional::lambda::Lambda;
use crate::convolutional::model::{ModelParts, ModelSettings};
use crate::convolutional::objective::{CustomTerms, Objective};
use crate::convolutional::options::{LearnOptions, Solver};
use crate::convolutional::solvers::complex::{count_parts, extract_filters, to_real_shape};
use crate::convolutional::solvers::constraint::Constraint;
use crate::convolutional::solvers::{admm, descent};
use crate::convolutional::validation::validate_filter_shape;
use crate::scalar::precompiled;
use crate::signal::{Preprocess, remap_axes};
use crate::solver::{Fit, Observer};
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::Tensor;
use crate::tensor::strided::increment_index;
use crate::{Error, Result, Scalar};

pub(super) const DEFAULT_ITERATION_LIMIT: usize = 200;
pub(super) const DEFAULT_TOLERANCE: f64 = 1e-4;

/// Loads the batch at an index, and validates it against a filter shape.
pub(super) type LoadFn<'a, T> = &'a (dyn Fn(usize, &[usize]) -> Result<SignalBatch<'a, T>> + Sync);

/// Receives the model after each iteration.
pub(super) type ModelCallback<'a, T> = &'a (dyn Fn(ModelParts<'static, T>) -> Result<()> + Sync);

pub(crate) struct LearnInput<'a, T: Scalar> {
    /// The shape of each set of filters. There is at least one.
    pub(crate) filter_shapes: &'a [Vec<usize>],
    pub(crate) options: LearnOptions,
    pub(crate) start: Option<ModelParts<'a, T>>,
    pub(crate) terms: CustomTerms<'a>,
    pub(crate) batch_count: usize,
    pub(crate) load: LoadFn<'a, T>,
    pub(crate) observer: Option<&'a dyn Observer>,
    pub(crate) checkpoint: Option<ModelCallback<'a, T>>,
}

impl<T: Scalar> LearnInput<'_, T> {
    /// See [`Tcsc::fit`](super::Tcsc::fit).
    pub(crate) fn learn(&self) -> Result<Fit<ModelParts<'static, T>>> {
        let input = self;
        precompiled!(T: Scalar, learn_model(input: &LearnInput<'_, T>) -> Result<Fit<ModelParts<'static, T>>>)
    }
}

fn learn_model<T: Scalar>(input: &LearnInput<'_, T>) -> Result<Fit<ModelParts<'static, T>>> {
    let LearnInput { options, batch_count, checkpoint, .. } = *input;
    let solver_options = options.solver_options;
    ensure!(batch_count > 0, Error::invalid_data("source", "it has no signals to learn from"));
    let start = input.start.as_ref();
    let start_settings = start.map(|model| &model.settings);
    let defaults = start_settings.cloned().unwrap_or_default();
    let objective = &defaults.build_objective(&solver_options, input.terms, T::IS_COMPLEX)?;
    let shape = &combine_filter_shapes(input.filter_shapes, options.per_channel)?[..];
    let load = &|index| {
        let batch = (input.load)(index, shape)?;
        objective.compute_blurred_shape(shape, &batch.shape)?;
        Ok(batch.into_real())
    };
    let real_shape = &to_real_shape::<T>(shape, 2)[..];
    let solver_shape = match input.terms.psf {
        Some(_) => objective.compute_blurred_shape(real_shape, &load(0)?.shape)?,
        None => real_shape.to_vec(),
    };
    let options = LearnOptions { rank1: options.rank1 || defaults.rank1, ..options };
    let constraint = build_constraint(input.filter_shapes, solver_shape, &options, objective)?;
    let start_shape = start.map_or(shape, |model| &model.filters.shape);
    ensure!(
        start_shape == shape,
        Error::shape_mismatch(
            ("start", start_shape),
            ("filters", shape),
            "the starting model's filters must have the shape of the filters to learn"
        )
    );
    let real_start = start.map(ModelParts::to_real);
    let prior = objective.adapt_prior(defaults.build_prior::<T::Real>(&solver_options));
    prior.validate(shape)?;
    let control =
        solver_options.build_control(DEFAULT_ITERATION_LIMIT, DEFAULT_TOLERANCE, input.observer)?;
    // The λ of a calibrated model comes from the noise, and is estimated again.
    let start_lambda =
        defaults.select_lambda(objective.loss).filter(|_| defaults.calibration.is_none());
    let lambda = solver_options.select_lambda()?.or(start_lambda.map(Lambda::Absolute));
    let preprocess = options.preprocess.or(start_settings.map(|settings| settings.preprocess));
    let is_search = lambda.is_none()
        && matches!(shape, [_, _, (2..)])
        && objective.describe_extension().is_none()
        && constraint.allowed.is_none()
        && solver_options.solver == Solver::Descent
        && preprocess != Some(Preprocess::Contrast);
    let preprocess =
        preprocess.unwrap_or(if is_search { Preprocess::Robust } else { Preprocess::HighPass });
    objective.validate_preprocess(preprocess)?;
    let boundary =
        solver_options.boundary.or(defaults.boundary).or(is_search.then_some(Boundary::Open));

    let make_model = |trained: TrainedFilters<T::Real>| {
        let TrainedFilters { filters, lambda, peak, calibration } = trained;
        let settings = ModelSettings {
            lambda: Some(lambda),
            preprocess,
            peak: Some(peak).filter(|&peak| peak > 0.0),
            ridge: prior.ridge,
            non_negative: prior.non_negative,
            boundary,
            loss: objective.loss,
            huber_threshold: objective.huber_threshold,
            rank1: constraint.rank1,
            calibration,
        };
        let filters = remap_axes(&filters, &constraint.shape, real_shape, &|_, index| Some(index))?;
        ModelParts::new(CowArray::new(shape, extract_filters(shape, filters)), settings)
    };
    let on_checkpoint =
        |trained| checkpoint.map_or(Ok(()), |checkpoint| checkpoint(make_model(trained)?));
    if is_search {
        let (trained, report) = search_waveforms(&SearchInput {
            batch_count,
            load,
            start: real_start.as_ref(),
            constraint: &constraint,
            has_non_negative_codes: prior.non_negative,
            preprocess,
            seed: options.seed,
            control,
            checkpoint: checkpoint.and(Some(&on_checkpoint)),
        })?;
        return Ok(Fit { model: make_model(trained)?, report });
    }
    let (trained, report) = train_filters(&TrainingInput {
        batch_count,
        load,
        start: &|| {
            let filters = match &real_start {
                Some(model) => model.filters.values.to_vec(),
                None => Tensor::random([real_shape.iter().product()], options.seed).into_vec(),
            };
            remap_axes(&filters, real_shape, &constraint.shape, &|axis, index| {
                (index < shape[axis]).then_some(index)
            })
        },
        is_warm_start: start.is_some(),
        constraint: &constraint,
        support: &shape[2..],
        objective,
        lambda,
        prior,
        preprocess,
        boundary: boundary.unwrap_or_default(),
        seed: options.seed,
        control,
        checkpoint: checkpoint.and(Some(&on_checkpoint)),
        learn: match objective.select_solver(solver_options.solver, false) {
            Solver::Descent => descent::learn,
            Solver::Admm => admm::learn,
        },
    })?;
    Ok(Fit { model: make_model(trained)?, report })
}

/// Returns the shape of the filters that contains all of `filter_shapes`.
pub(super) fn combine_filter_shapes(
    filter_shapes: &[Vec<usize>],
    per_channel: bool,
) -> Result<Vec<usize>> {
    filter_shapes.iter().try_for_each(|set_shape| validate_filter_shape(set_shape))?;
    let mut shape = filter_shapes[0].clone();
    for set_shape in filter_shapes {
        ensure!(
            set_shape[0] == shape[0] && set_shape.len() == shape.len(),
            Error::shape_mismatch(
                ("and_filters", set_shape),
                ("filters", &filter_shapes[0]),
                "they must have the same channel count and number of extents"
            )
        );
        shape.iter_mut().zip(set_shape).for_each(|(max, &length)| *max = length.max(*max));
    }
    let filter_count: usize = filter_shapes.iter().map(|set_shape| set_shape[1]).sum();
    shape[1] = filter_count * if per_channel { shape[0] } else { 1 };
    validate_filter_shape(&shape)?;
    Ok(shape)
}

/// Returns the constraint on the solver's filters of `shape`, which hold those of `filter_shapes`.
pub(super) fn build_constraint(
    filter_shapes: &[Vec<usize>],
    shape: Vec<usize>,
    options: &LearnOptions,
    objective: &Objective<'_>,
) -> Result<Constraint> {
    let LearnOptions { zero_mean, non_negative_filters: non_negative, per_channel, rank1, .. } =
        *options;
    let is_complex = objective.is_complex;
    ensure!(
        !(zero_mean && non_negative),
        Error::invalid_parameter(
            "zero_mean",
            zero_mean,
            "non-negative filters cannot have zero mean"
        )
    );
    for (name, is_set) in [("non_negative_filters", non_negative), ("rank1", rank1)] {
        ensure!(
            !(is_set && is_complex),
            Error::invalid_parameter(name, is_set, "it requires real signals")
        );
    }
    let shape_by_filter = Vec::from_iter(
        filter_shapes.iter().flat_map(|set_shape| std::iter::repeat_n(set_shape, set_shape[1])),
    );
    let element_count = memory::ensure_array_fits::<f64>(&shape)?;
    let mut index = vec![0; shape.len()];
    let is_next_allowed = |_| {
        let [channel, filter] = [0, 1].map(|axis| index[axis] / count_parts(is_complex));
        let filter_shape = shape_by_filter[filter % shape_by_filter.len()];
        let is_in_support = (2..shape.len()).all(|axis| index[axis] < filter_shape[axis]);
        let is_in_channel = !per_channel || channel == filter / shape_by_filter.len();
        increment_index(&mut index, &shape);
        is_in_support && is_in_channel
    };
    let allowed = (per_channel || filter_shapes.len() > 1 || objective.terms.psf.is_some())
        .then(|| (0..element_count).map(is_next_allowed).collect());
    Ok(Constraint { shape, allowed, zero_mean, non_negative, rank1, is_complex })
}
