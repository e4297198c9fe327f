//! The steps of learning and encoding for signals that are in several processes.

use super::input::{ArrangedSignals, SignalInput};
use super::learn::{FilterBank, LearnSettings};
use super::training_set::TrainingSet;
use crate::convolutional::runtime::{CustomTerms, DistributedLearner};
pub use crate::convolutional::runtime::{FilterStatistics, LearningState, LocalCodes};
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, Data, StoredModel, select_scalar};
use crate::solver::Stop;
use crate::{Error, Real, Result};

/// The result of [`preprocess_signals`]. Each array is `[channels, signals, extent...]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PreprocessedSignals {
    /// The preprocessed signals, which are zero where they are missing.
    pub values: Array,
    /// The local mean, if it was subtracted.
    pub offset: Option<Array>,
    /// The local standard deviation, if the signals were divided by it.
    pub gain: Option<Array>,
}

/// Applies the preprocessing of `model` to `input`, without its calibration.
///
/// # Errors
///
/// Those of [`encode_signals`](super::encode_signals) that concern the signals.
pub fn preprocess_signals(model: &StoredModel, input: SignalInput) -> Result<PreprocessedSignals> {
    fn preprocess<T: Real>(
        model: &StoredModel,
        ArrangedSignals { values, layout }: ArrangedSignals,
    ) -> Result<PreprocessedSignals> {
        let model = model.to_parts::<T>()?;
        let batch = layout.build_batch(&model.filters.shape, values.to_cow()?, layout.to_mask())?;
        let (values, removed) = model.preprocess_batch(batch)?;
        let [offset, gain] = removed.map(|part| part.map(Array::from_cow));
        Ok(PreprocessedSignals { values: Array::from_cow(values), offset, gain })
    }
    let signals = input.arrange(false)?;
    let scalar = select_scalar(None, &[model.filters.element(), signals.layout.element]);
    dispatch!(Real, scalar, preprocess(model, signals))
}

/// Runs one process's part of an iteration of learning: refines the `codes` of its preprocessed
/// `signals`, and returns their statistics. `settings.start` holds the initial filters, λ, the peak
/// and the boundary.
///
/// ```
/// use tubal::dynamic::{LearnSettings, TrainingSet, distributed};
/// use tubal::io::{Array, StoredModel};
/// use tubal::prelude::*;
///
/// let mut signals = TrainingSet::default();
/// signals.push("noise", Array::from(Tensor::<f32, 3>::random([2, 1, 400], 0)).into())?;
/// let model = TcscModel::new(Tensor::<f32, 3>::random([2, 4, 9], 1) * 0.2)?.with_lambda(1.0)?;
/// let mut settings = LearnSettings::default();
/// settings.start = Some(StoredModel::from(&model));
/// let mut state = distributed::LearningState::default();
/// let mut codes = distributed::LocalCodes::default();
/// for _ in 0..5 {
///     let statistics = distributed::refine_codes(&settings, &state, &signals, &mut codes)?;
///     distributed::update_filters(&settings, &mut state, &statistics, 0)?;
/// }
/// assert!(state.objectives[4] < state.objectives[0]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// As for [`learn_filters`](super::learn_filters). Also if there is no starting model, it has no λ,
/// or `state` is that of other filters.
pub fn refine_codes(
    settings: &LearnSettings,
    state: &LearningState,
    signals: &TrainingSet,
    codes: &mut LocalCodes,
) -> Result<FilterStatistics> {
    fn refine<T: Real>(
        settings: &LearnSettings,
        mut state: LearningState,
        signals: &TrainingSet,
        codes: &mut LocalCodes,
    ) -> Result<FilterStatistics> {
        let learner = create_learner::<T>(settings, &mut state)?;
        let load_batch = |index| signals.load_batch(index, learner.filter_shape());
        let batches = (0..signals.item_count()).map(load_batch).collect::<Result<_>>()?;
        learner.refine_codes(&state, batches, codes)
    }
    let scalar = select_scalar(settings.precision, &signals.collect_element_types()?);
    dispatch!(Real, scalar, refine(settings, state.clone(), signals, codes))
}

/// Completes an iteration with the sum of all processes' `statistics`, and returns the reason to
/// stop, if there is one. `previous_iterations` on other signals count towards the iteration limit.
///
/// # Errors
///
/// As for [`refine_codes`], and if `statistics` are those of other filters or are not finite.
pub fn update_filters(
    settings: &LearnSettings,
    state: &mut LearningState,
    statistics: &FilterStatistics,
    previous_iterations: usize,
) -> Result<Option<Stop>> {
    create_learner::<f64>(settings, state)?.update_filters(state, statistics, previous_iterations)
}

fn create_learner<'a, T: Real>(
    settings: &'a LearnSettings,
    state: &mut LearningState,
) -> Result<DistributedLearner<'a, T>> {
    let model = settings.start.as_ref();
    let model = model.ok_or_else(|| Error::invalid_data("start", "a model is required"))?;
    let model = model.to_parts::<T>()?;
    let shape = &model.filters.shape;
    let make_shape = |bank: &FilterBank| [&[shape[0], bank.count], &bank.support[..]].concat();
    let filter_shapes = match &settings.filters[..] {
        [] => vec![shape.clone()],
        banks => banks.iter().map(make_shape).collect(),
    };
    let psf = settings.psf.clone().map(Data::into_psf).transpose()?;
    let terms = CustomTerms { psf: psf.as_ref(), ..CustomTerms::default() };
    DistributedLearner::new(model, &filter_shapes, settings.options, terms, state)
}
