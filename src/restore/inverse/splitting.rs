//! Plug-and-play splitting (Venkatakrishnan et al. 2013; Zhang et al. 2021): the proximal map of a
//! data term alternates with the nonlocal denoiser, whose noise level falls geometrically.
//!
//! The constants were chosen on six photographs under Gaussian, box and motion blurs.

use crate::linalg::{Matrix, MatrixMut, compute_mode_basis, multiply_in_parallel};
use crate::restore::nonlocal::{FilterOptions, Layout, remove_white_noise};
use crate::solver::{Control, Stop};
use crate::support::memory;
use crate::support::simd::add_multiple;
use crate::{Real, Result};

/// The denoiser's noise level starts from this fraction of the signal's standard deviation. From
/// 0.3 to 1.2, the result changes by under 0.1 dB.
const FIRST_LEVEL_RATIO: f64 = 0.55;
/// Its last level, in units of the measurements' noise.
const LAST_LEVEL: f64 = 1.5;
/// The penalty times the squared level. Gaussian blurs favour less, but at 0.28, the noise
/// that a motion blur amplifies costs 1 dB.
const PENALTY_FACTOR: f64 = 0.4;
/// The penalty stays at that of this level while the level is higher. A smaller one leaves the data
/// step too ill-conditioned: a noise-free motion blur had 9 times the error.
const MAX_PENALTY_LEVEL: f64 = 18.0;
/// The weight of the dual variable: 0 is half-quadratic splitting, and 1 is ADMM. Both lose 0.05 to
/// 0.2 dB.
const DUAL_WEIGHT: f64 = 0.5;
/// The rounds of the group filter in one step, which starts from the last step's estimate.
const ROUND_COUNT: usize = 2;
/// The number of last steps whose patches overlap densely.
const FINAL_STEP_COUNT: usize = 3;

/// The least-squares term `‖A x − y‖²`, scaled so that `A` has norm 1 and the noise variance 1.
pub(super) trait DataTerm<T> {
    /// Overwrites `x` with the minimizer of the term plus `penalty ‖x − prior‖²`.
    fn apply_prox(&mut self, prior: &[T], penalty: f64, x: &mut [T]) -> Result<()>;
}

/// Improves the planes `estimate`, whose standard deviation is about `signal_level`. They are
/// denoised as the principal components of their channels, and clipped at their `lower_bounds`, if any.
pub(super) fn solve_by_splitting<T: Real>(
    data_term: &mut dyn DataTerm<T>,
    estimate: &mut [T],
    layout: Layout,
    signal_level: f64,
    lower_bounds: &[f64],
    control: &Control<'_>,
) -> Result<Stop> {
    let channel_count = layout.channel_count;
    let shape = [channel_count, estimate.len() / channel_count];
    let basis = compute_mode_basis(&shape, estimate, 0, channel_count)?;
    let basis = Matrix::new(basis.as_slice(), [channel_count; 2]);
    let rotate_channels = |basis: Matrix<T>, source: &[T], factor: f64, target: &mut [T]| {
        target.fill(T::zero());
        let target = MatrixMut::new(target, shape).with_accumulation(T::from_double(factor));
        multiply_in_parallel(target, basis, Matrix::new(source, shape));
    };
    let first_level = (FIRST_LEVEL_RATIO * signal_level).max(LAST_LEVEL);
    let dual_weight = T::from_double(DUAL_WEIGHT);
    let mut fitted = memory::copy_to_vec(estimate);
    let mut dual = memory::zeroed(&shape)?;
    let mut noisy = memory::zeroed(&shape)?;
    let mut denoised = memory::zeroed(&shape)?;
    let report = control.iterate(|iteration| {
        let progress = (iteration + 1) as f64 / control.limit as f64;
        let level = first_level * (LAST_LEVEL / first_level).powf(progress);
        let prior = &mut noisy;
        prior.copy_from_slice(estimate);
        add_multiple(prior, -dual_weight, &dual);
        data_term.apply_prox(
            prior,
            PENALTY_FACTOR / level.min(MAX_PENALTY_LEVEL).powi(2),
            &mut fitted,
        )?;

        // `dual` holds the denoiser's input until its output is subtracted.
        dual.iter_mut().zip(&fitted).for_each(|(dual, &value)| *dual = value + dual_weight * *dual);
        rotate_channels(basis, &dual, level.recip(), &mut noisy);
        rotate_channels(basis, estimate, level.recip(), &mut denoised);
        let is_draft = iteration + FINAL_STEP_COUNT < control.limit;
        let options = FilterOptions { round_count: Some(ROUND_COUNT), patch_side: None, is_draft };
        remove_white_noise(&noisy, &mut denoised, layout, &options)?;
        rotate_channels(basis.transpose(), &denoised, level, estimate);
        for (plane, &bound) in estimate.chunks_mut(shape[1]).zip(lower_bounds) {
            plane.iter_mut().for_each(|value| *value = value.max(T::from_double(bound)));
        }
        add_multiple(&mut dual, -T::one(), estimate);
        Ok((level, iteration + 1 == control.limit))
    })?;
    Ok(report.stop)
}
