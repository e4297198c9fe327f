//! Outliers in low photon counts, where zeros are not pepper and single photons are not impulses.

use super::impulses::mark_impulses;
use super::{Image, SCALE_SAMPLE_COUNT};
use crate::Real;
use crate::signal::{PoissonGaussianModel, select_quantile};
use crate::support::memory;

/// Hot pixels raise the index of dispersion, so a second fit excludes the values that exceed the
/// minimum by `MAX_RANGE_RATIO` times as much as the `RANGE_QUANTILE` does.
const RANGE_QUANTILE: f64 = 0.98;
const MAX_RANGE_RATIO: f64 = 4.0;
/// The constant of the Anscombe transform.
const ANSCOMBE_SHIFT: f64 = 0.375;

/// Returns the model of `plane` if it holds low photon counts, apart from its hot pixels.
pub(super) fn fit_counts<T: Real>(plane: &[T]) -> Option<PoissonGaussianModel> {
    PoissonGaussianModel::fit_low_counts(plane).or_else(|| {
        let values = plane.iter().step_by(plane.len().div_ceil(SCALE_SAMPLE_COUNT));
        let mut sample =
            Vec::from_iter(values.map(|value| value.to_double()).filter(|value| !value.is_nan()));
        let min = select_quantile(&mut sample, 0.0)?;
        let max = min + MAX_RANGE_RATIO * (select_quantile(&mut sample, RANGE_QUANTILE)? - min);
        let mut inliers = memory::copy_to_vec(plane);
        inliers
            .iter_mut()
            .filter(|value| value.to_double() > max)
            .for_each(|value| *value = T::nan());
        PoissonGaussianModel::fit_low_counts(&inliers)
    })
}

/// Sets the values of `plane` to NaN that are impulses after variance stabilization.
pub(super) fn mark_hot_pixels<T: Real>(
    plane: &mut [T],
    images: &[Image],
    model: PoissonGaussianModel,
) {
    let mut stabilized = memory::copy_to_vec(plane);
    for value in stabilized.iter_mut().filter(|value| !value.is_nan()) {
        *value = T::from_double(2.0 * (compute_count(*value, model) + ANSCOMBE_SHIFT).sqrt());
    }
    mark_impulses(&mut stabilized, images, 1.0);
    for (value, _) in plane.iter_mut().zip(&stabilized).filter(|pair| pair.1.is_nan()) {
        *value = T::nan();
    }
}

/// Rounds the values of `plane` that differ from `original` to integer counts, which noise
/// estimation requires.
pub(super) fn round_filled_counts<T: Real>(
    plane: &mut [T],
    original: &[T],
    model: PoissonGaussianModel,
) {
    for (value, &original) in plane.iter_mut().zip(original) {
        if value.is_finite() && *value != original {
            *value =
                T::from_double(model.offset + model.gain * compute_count(*value, model).round());
        }
    }
}

fn compute_count<T: Real>(value: T, model: PoissonGaussianModel) -> f64 {
    ((value.to_double() - model.offset) / model.gain).max(0.0)
}
