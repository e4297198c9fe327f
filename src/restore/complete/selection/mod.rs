//! The choice of a method by cross-validation on a crop of the data.

mod censoring;
mod holdout;
mod lattice;
mod matching;

mod validation;

pub(super) use self::censoring::MissingSample;
pub(super) use self::validation::Sample;
use self::validation::{ErrorNorms, Trial, Validation};
use super::candidates::{Candidate, MIN_NONLOCAL_PLANE_LEN};
use super::method::FillMethod;
use super::structure::Structure;
use crate::{Real, Result};

/// A low-rank trial with this relative error ends the search: its final run is exact, or nearly so.
const EXACT_ERROR: f64 = 0.005;
/// A relative error that rounding in `f32` explains.
const ROUNDING_ERROR: f64 = 1e-6;
/// The nonlocal method is not tried against a low-rank one with less than this fraction of the
/// error of interpolation. On photographs it has 0.4 to 0.8 of that.
const MIN_NONLOCAL_ERROR_RATIO: f64 = 0.3;
/// On images, the nonlocal method wins up to this ratio of errors. It loses little in flat regions,
/// and gains much in those with structure, which the hidden values may lack.
const NONLOCAL_PREFERENCE: f64 = 1.25;
/// A linear model replaces a warped one only below this ratio of errors, and with a lower absolute
/// error too. A few extreme values decide the ratio, and it may extrapolate wildly at others.
const MAX_UNWARPED_ERROR_RATIO: f64 = 0.9;
/// The nonlocal method is not tried on a sparser lattice. On a grid of elevations it had 0.7 times
/// the error of bilinear interpolation at a step of 2, 1.2 times at 3, and 1.5 times at 8.
const MAX_NONLOCAL_SUBSAMPLING: usize = 4;
/// Nor is it tried if interpolation has this relative error there, where any smoother fill wins the
/// trial. On text it then had 1.4 times the error of interpolation at the real gaps.
const MAX_LATTICE_ERROR: f64 = 0.7;
/// Half the gap gives at least this fraction of the error, as in cubic interpolation of smooth data.
const MIN_ERROR_RATIO: f64 = 0.0625;

/// Above this relative error the power law saturates, and extrapolated errors were twice too high.
const MAX_POWER_LAW_ERROR: f64 = 0.85;

impl<T: Real> Validation<'_, T> {
    /// Returns false if the trial of `method` on a lattice says too little about the real mask.
    fn can_validate(&self, method: &FillMethod, leader: Option<&Leader>) -> bool {
        let leader_error = leader.and_then(|leader| leader.expected).map_or(0.0, |it| it.relative);
        self.subsampling.is_none_or(|subsampling| match method {
            // Doubled gaps favor these, which lose to interpolation along each axis in turn.
            FillMethod::Mean { .. } | FillMethod::Harmonic { .. } => false,
            // It needs consecutive known values.
            FillMethod::Autoregressive { .. } => false,
            FillMethod::Nonlocal { .. } => {
                subsampling <= MAX_NONLOCAL_SUBSAMPLING && leader_error < MAX_LATTICE_ERROR
            }
            _ => true,
        })
    }

    /// Returns the factor from the error of `leader` on a lattice, whose gaps are twice the real
    /// ones, to that at the real gaps. It assumes a power law, and doubles the gaps once more.
    fn estimate_error_ratio(&self, leader: &Leader, candidate: &Candidate) -> Result<Option<f64>> {
        let coarser =
            Validation::from_lattice(&self.folds[0].values, &self.sample.shape, self.structure)?;
        let is_nonlocal = matches!(candidate.method, FillMethod::Nonlocal { .. });
        let min_len = if is_nonlocal { MIN_NONLOCAL_PLANE_LEN } else { 0 };
        let Some(coarser) = coarser.filter(|coarser| coarser.sample.values.len() >= min_len) else {
            return Ok(None);
        };
        let trial = coarser.run_trial(candidate, coarser.select_center(None))?;
        let errors = trial.and_then(|trial| coarser.measure_errors(&trial, &trial));
        let errors = errors.filter(|coarse| coarse.relative < MAX_POWER_LAW_ERROR);
        let ratio =
            leader.expected.zip(errors).map(|(fine, coarse)| fine.absolute / coarse.absolute);
        Ok(ratio.map(|ratio| if ratio < 1.0 { ratio.max(MIN_ERROR_RATIO) } else { 1.0 }))
    }

    fn select_better<'m>(&self, leader: Leader<'m>, mut challenger: Leader<'m>) -> Leader<'m> {
        let (Some(errors), Some(leader_errors), Some(leader_expected)) = (
            self.measure_errors(&challenger.trial, &leader.trial),
            self.measure_errors(&leader.trial, &challenger.trial),
            leader.expected,
        ) else {
            return leader;
        };
        let is_preferred = matches!(challenger.method, FillMethod::Nonlocal { axes } if axes.len() > 1)
            && self.subsampling.is_none()
            && !matches!(
                leader.method,
                FillMethod::FactorAnalysis { .. } | FillMethod::Nonlocal { .. }
            );
        let bound = match is_preferred {
            true => NONLOCAL_PREFERENCE * leader_errors.relative + ROUNDING_ERROR,
            false => leader_errors.relative,
        };
        let beats_warped = |linear: &Trial, warped: &Trial, error_ratio: f64| {
            error_ratio < MAX_UNWARPED_ERROR_RATIO && linear.has_lower_magnitudes(warped)
        };
        let ratio = errors.relative / leader_errors.relative;
        let is_better = if challenger.method.is_warped() && leader.method.is_low_rank() {
            !beats_warped(&leader.trial, &challenger.trial, ratio.recip())
        } else if leader.method.is_warped() && challenger.method.is_low_rank() {
            beats_warped(&challenger.trial, &leader.trial, ratio)
        } else {
            errors.relative < bound
        };
        if !is_better {
            return leader;
        }
        // A crop is typical of the ratio between two methods, but not of the error itself.
        if challenger.trial.is_cropped && leader_errors.relative > ROUNDING_ERROR {
            let absolute_ratio = errors.absolute / leader_errors.absolute;
            challenger.expected = Some(ErrorNorms {
                absolute: leader_expected.absolute
                    * if absolute_ratio.is_finite() { absolute_ratio } else { ratio },
                relative: leader_expected.relative * ratio,
            });
            challenger.uncropped_errors = leader.uncropped_errors.or(Some(leader.trial.errors));
        }
        challenger
    }
}

/// The best candidate so far.
struct Leader<'a> {
    index: usize,
    method: &'a FillMethod,
    trial: Trial,
    expected: Option<ErrorNorms>,
    /// The errors of the last leader on the whole sample, if `trial` is on a crop.
    uncropped_errors: Option<Vec<f64>>,
}

/// The result of [`select_candidate`].
#[derive(Default)]
pub(super) struct Choice {
    pub(super) index: usize,
    /// The error at the missing values, if comparable ones could be hidden.
    pub(super) expected: Option<ErrorNorms>,
    /// Whether a low-rank model predicts the hidden values exactly, or nearly so.
    pub(super) is_exact: bool,
}

/// Returns the best of `candidates` for `values`, or `None` if none of them fills a value in its
/// `sample`. Two are compared on the hidden values that both predict.
pub(super) fn select_candidate<T: Real>(
    values: &[T],
    missing: &MissingSample<T>,
    sample: &Sample<T>,
    structure: &Structure,
    candidates: &[Candidate],
) -> Result<Option<Choice>> {
    let validation = Validation::new(sample.clone(), structure)?;
    let mut best: Option<Leader> = None;
    let mut center = validation.select_center(None);
    let mut interpolation_error = 0.0;
    for (index, candidate @ Candidate { method, .. }) in candidates.iter().enumerate() {
        if candidates.len() > 1 && !validation.can_validate(method, best.as_ref()) {
            continue;
        }
        if let Some(Leader { method: leading, expected: Some(expected), .. }) = best {
            let sufficient_error = match method {
                _ if !leading.is_low_rank() => {
                    interpolation_error = expected.relative;
                    if sample.shape == structure.shape { ROUNDING_ERROR } else { 0.0 }
                }
                FillMethod::Nonlocal { .. } => {
                    EXACT_ERROR.max(MIN_NONLOCAL_ERROR_RATIO * interpolation_error)
                }
                _ => EXACT_ERROR,
            };
            if expected.relative < sufficient_error {
                break;
            }
        }
        let Some(trial) = validation.run_trial(candidate, center)? else { continue };
        let expected = validation.measure_errors(&trial, &trial);
        let challenger = Leader { index, method, trial, expected, uncropped_errors: None };
        best = Some(match best {
            Some(leader) if leader.expected.is_some() || expected.is_none() => {
                validation.select_better(leader, challenger)
            }
            _ => {
                center = validation.select_center(Some(&challenger.trial));
                challenger
            }
        });
    }
    let Some(leader) = best else { return Ok(None) };
    let is_exact = leader.method.is_low_rank()
        && leader.expected.is_some_and(|expected| expected.relative < EXACT_ERROR);
    let ratio = if validation.subsampling.is_some() {
        validation.estimate_error_ratio(&leader, &candidates[leader.index])?
    } else if is_exact {
        Some(1.0)
    } else {
        let errors = leader.uncropped_errors.as_ref().unwrap_or(&leader.trial.errors);
        validation.estimate_matched_ratio(leader.method, errors, values, missing)
    };
    let expected = leader.expected.zip(ratio).map(|(ErrorNorms { absolute, relative }, ratio)| {
        ErrorNorms { absolute: absolute * ratio, relative: relative * ratio }
    });
    Ok(Some(Choice { index: leader.index, expected, is_exact }))
}
