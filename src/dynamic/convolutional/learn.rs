//! Learning of convolutional filters from a training set.

use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError};

use super::training_set::TrainingSet;
use crate::convolutional::LearnOptions;
use crate::convolutional::runtime::{CustomTerms, LearnInput, ModelParts};
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Data, ElementType, Precision, StoredModel, Warning, select_scalar};
use crate::solver::{Fit, Observer, Report, Step};
use crate::{Error, Result, Scalar};

/// A set of filters of one size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilterBank {
    /// The number of filters.
    pub count: usize,
    /// A filter's length along each extent.
    pub support: Vec<usize>,
}

/// The settings of [`learn_filters`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LearnSettings {
    /// The options that a [`Tcsc`](crate::convolutional::Tcsc) has too.
    pub options: LearnOptions,
    /// The filters to learn, which get the training set's channels. If it is empty, they have the
    /// shape of those of `start`.
    pub filters: Vec<FilterBank>,
    /// A model to [warm-start](crate::convolutional::Tcsc::start) from. Passing each result to the
    /// next call, with new data, is incremental learning.
    #[doc(alias = "partial_fit")]
    pub start: Option<StoredModel>,
    /// The [blur](crate::convolutional::Tcsc::psf) of the inputs, with their extents in their order.
    pub psf: Option<Data>,
    /// The default is that of the training set.
    pub precision: Option<Precision>,
}

/// The result of [`learn_filters`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LearnResult {
    /// The learned model, or the model so far if the run was cancelled.
    pub model: StoredModel,
    /// The objective after each iteration.
    pub objectives: Vec<f64>,
    /// How the run ended.
    pub report: Report,
    /// [`Warning::NotConverged`] and [`Warning::NoWaveforms`], where they apply.
    pub warnings: Vec<Warning>,
}

/// Receives the model after each iteration. An error ends the run.
pub type CheckpointCallback<'a> = &'a (dyn Fn(StoredModel) -> Result<()> + Sync);

/// [`Tcsc::fit_with_checkpoints`](crate::convolutional::Tcsc::fit_with_checkpoints) at any order.
/// The default boundary is open if all inputs are [images](super::SignalInput::Image).
///
/// ```
/// use tubal::dynamic::{FilterBank, LearnSettings, TrainingSet, learn_filters};
/// use tubal::io::Array;
/// use tubal::prelude::*;
///
/// let mut training_set = TrainingSet::default();
/// training_set.push("noise", Array::from(Tensor::<f32, 3>::random([2, 1, 400], 0)).into())?;
/// let mut settings = LearnSettings::default();
/// settings.filters = vec![FilterBank { count: 4, support: vec![16] }];
/// settings.options.solver_options.lambda_ratio = Some(0.1);
/// settings.options.solver_options.iterations = Some(3);
/// let learned = learn_filters(&training_set, &settings, None, None)?;
/// assert_eq!(learned.model.filters().shape(), [2, 4, 16]);
/// assert_eq!(learned.objectives.len(), 3);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// As for that method. Also if `settings` has neither filters nor a starting model, an input
/// has another order than the filters, or all inputs are images and their element types
/// differ.
#[doc(alias = "fit")]
pub fn learn_filters(
    training_set: &TrainingSet,
    settings: &LearnSettings,
    observer: Option<&dyn Observer>,
    checkpoint: Option<CheckpointCallback<'_>>,
) -> Result<LearnResult> {
    let mut element_types = training_set.collect_element_types()?;
    // A starting model makes the result complex, but does not raise its precision.
    let complex_start =
        settings.start.as_ref().filter(|start| start.filters.element().is_complex());
    element_types.extend(complex_start.map(|_| ElementType::ComplexF32));
    let scalar = select_scalar(settings.precision, &element_types);
    let objectives = Mutex::new(Vec::new());
    let record_step = |step: Step| {
        objectives.lock().unwrap_or_else(PoisonError::into_inner).push(step.objective);
        observer.map_or(ControlFlow::Continue(()), |observer| observer.observe(step))
    };
    let Fit { model, report } =
        dispatch!(Scalar, scalar, learn_as(training_set, settings, &record_step, checkpoint))?;
    let objectives = objectives.into_inner().unwrap_or_else(PoisonError::into_inner);
    let is_empty = model.find_unused_filters()?.len() == model.filters.shape()[1];
    let warnings = Warning::from_report(report)
        .into_iter()
        .chain(is_empty.then_some(Warning::NoWaveforms))
        .collect();
    Ok(LearnResult { model, objectives, report, warnings })
}

fn learn_as<T: Scalar>(
    training_set: &TrainingSet,
    settings: &LearnSettings,
    observer: &dyn Observer,
    checkpoint: Option<CheckpointCallback<'_>>,
) -> Result<Fit<StoredModel>> {
    let start = settings.start.as_ref().map(StoredModel::to_parts::<T>).transpose()?;
    let channel_count = training_set.channel_count();
    let make_shape = |bank: &FilterBank| [&[channel_count, bank.count], &bank.support[..]].concat();
    let filter_shapes = match (&settings.filters[..], &start) {
        ([], Some(start)) => vec![[&[channel_count], &start.filters.shape[1..]].concat()],
        ([], None) => {
            let requirement = "must not be empty without a starting model";
            return Err(Error::invalid_parameter("filters", &settings.filters, requirement));
        }
        (banks, _) => banks.iter().map(make_shape).collect(),
    };
    let mut options = settings.options;
    options.solver_options.apply_default_boundary(training_set.has_only_images());
    let on_model = |model: ModelParts<'static, T>| {
        checkpoint.map_or(Ok(()), |checkpoint| checkpoint(StoredModel::from_parts(model)))
    };
    let psf = settings.psf.clone().map(Data::into_psf).transpose()?;
    let input = LearnInput {
        filter_shapes: &filter_shapes,
        options,
        start,
        terms: CustomTerms { psf: psf.as_ref(), ..CustomTerms::default() },
        batch_count: training_set.item_count(),
        load: &|index, filter_shape| training_set.load_batch(index, filter_shape),
        observer: Some(observer),
        checkpoint: checkpoint.and(Some(&on_model)),
    };
    let Fit { model, report } = input.learn()?;
    Ok(Fit { model: StoredModel::from_parts(model), report })
}
