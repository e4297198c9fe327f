//! Learning a patch dictionary from a matrix of samples.

use std::ops::ControlFlow;
use std::sync::mpsc;

use super::{get_matrix_shape, view_matrix};
use crate::dictionary::{KSvd, KSvdOptions, SuKro, SuKroOptions, infer_modes};
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, Precision, StoredDictionary, Warning, select_scalar};
use crate::solver::{Fit, Observer, Report, Step};
use crate::support::error::ensure;
use crate::support::memory;
use crate::{Error, Real, Result};

/// The result of [`learn_ksvd`] and [`learn_sukro`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LearnedDictionary {
    /// The learned dictionary.
    pub model: StoredDictionary,
    /// The stop reason, iteration count and last objective.
    pub report: Report,
    /// Half the squared error with which each iteration encoded its samples.
    pub objectives: Vec<f64>,
    /// [`Warning::NotConverged`], if a positive tolerance was not met.
    pub warnings: Vec<Warning>,
}

enum Learner {
    KSvd(KSvdOptions),
    SuKro(SuKroOptions),
}

/// [`KSvd::fit`] on the rows of `samples`, `[count, length]`. If `options` has no modes, they are
/// the defaults of [`infer_modes`].
///
/// ```
/// use tubal::dictionary::KSvdOptions;
/// use tubal::prelude::*;
///
/// let samples = Tensor::<f32, 2>::random([300, 16], 0);
/// let fit = tubal::dynamic::learn_ksvd(samples.into(), &KSvdOptions::default(), None, None)?;
/// assert_eq!(fit.model.matrix().shape(), [16, 64]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::InvalidShape`] if `samples` is not a matrix whose rows are patches,
/// [`Error::InvalidData`] if it is complex, and the errors of [`KSvd::fit`].
pub fn learn_ksvd(
    samples: Array,
    options: &KSvdOptions,
    precision: Option<Precision>,
    observer: Option<&dyn Observer>,
) -> Result<LearnedDictionary> {
    let modes = resolve_modes(&samples, &options.modes)?;
    let learner = Learner::KSvd(KSvdOptions { modes, ..*options });
    let scalar = select_scalar(precision, &[samples.element()]);
    dispatch!(Real, scalar, fit_dictionary(learner, samples, observer))
}

/// [`SuKro::fit`] on the rows of `samples`, with the conventions of [`learn_ksvd`].
///
/// ```
/// use tubal::dictionary::SuKroOptions;
/// use tubal::prelude::*;
///
/// let samples = Tensor::<f32, 2>::random([300, 16], 0);
/// let fit = tubal::dynamic::learn_sukro(samples.into(), &SuKroOptions::default(), None, None)?;
/// assert_eq!(fit.model.factors()[0].shape(), [5, 4, 8]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::InvalidShape`] if `samples` is not a matrix whose rows are patches,
/// [`Error::InvalidData`] if it is complex, and the errors of [`SuKro::fit`].
pub fn learn_sukro(
    samples: Array,
    options: &SuKroOptions,
    precision: Option<Precision>,
    observer: Option<&dyn Observer>,
) -> Result<LearnedDictionary> {
    let modes = resolve_modes(&samples, &options.modes)?;
    let learner = Learner::SuKro(SuKroOptions { modes, ..*options });
    let scalar = select_scalar(precision, &[samples.element()]);
    dispatch!(Real, scalar, fit_dictionary(learner, samples, observer))
}

/// Validates the shape of `samples`, and returns `modes`, or the default if it is empty.
fn resolve_modes(samples: &Array, modes: &[(usize, usize)]) -> Result<Vec<(usize, usize)>> {
    let shape @ [_, sample_len] = get_matrix_shape("samples", samples)?;
    ensure!(!shape.contains(&0), Error::invalid_shape("samples", &shape, "must not be empty"));
    if modes.is_empty() {
        return infer_modes(sample_len, None, None);
    }
    let patch = Vec::from_iter(modes.iter().map(|mode| mode.0));
    let patch_len = memory::count_elements::<u8>(&patch)?;
    ensure!(
        patch_len == sample_len,
        Error::invalid_shape(
            "samples",
            &shape,
            format_args!("must have {patch_len} columns for the patch shape {patch:?}")
        )
    );
    Ok(modes.to_vec())
}

fn fit_dictionary<T: Real>(
    learner: Learner,
    samples: Array,
    observer: Option<&dyn Observer>,
) -> Result<LearnedDictionary> {
    let samples = samples.into_scalar::<T>()?;
    // Checked before the transposition, so that the error has the caller's index.
    samples.ensure_finite("the samples")?;
    let patches = view_matrix::<T>("samples", &samples)?.permuted([1, 0]);
    let (Learner::KSvd(KSvdOptions { tolerance, .. })
    | Learner::SuKro(SuKroOptions { tolerance, .. })) = learner;
    // The residuals and the codes.
    memory::ensure_address_space(samples.shape(), 2.0 * samples.as_bytes().len() as f64)?;
    let (sender, objectives) = mpsc::channel();
    let record_step = |step: Step| {
        _ = sender.send(step.objective);
        observer.map_or(ControlFlow::Continue(()), |observer| observer.observe(step))
    };
    let Fit { model, report } = match learner {
        Learner::KSvd(options) => KSvd::from(options).observer(&record_step).fit(&patches),
        Learner::SuKro(options) => SuKro::from(options).observer(&record_step).fit(&patches),
    }?;
    let has_tolerance = tolerance.is_some_and(|tolerance| tolerance > 0.0);
    Ok(LearnedDictionary {
        model: StoredDictionary::from(&model),
        report,
        objectives: objectives.try_iter().collect(),
        warnings: Vec::from_iter(Warning::from_report(report).filter(|_| has_tolerance)),
    })
}
