//! Completion by factor analysis: a low-rank model that does not shrink its leading factors, with a
//! mean and a noise level for each variable. Its residuals are then interpolated.

mod packed;

mod kriging;
mod model;
mod warping;

use rayon::prelude::*;

use self::kriging::interpolate_residuals;
use self::model::{BATCH_LEN, Batch, FactorModel};
use self::packed::{compute_product, count_packed, iter_packed};
use self::warping::Warp;
use super::region::{flag_missing, to_finite};
use super::standardization::Standardization;
use crate::linalg::Matrix;
use crate::restore::low_rank::connectivity::Components;
use crate::restore::low_rank::samples::make_slice_reader;
use crate::solver::{Control, Report};
use crate::support::fork_join::EraseJoins;
use crate::support::memory;
use crate::{Real, Result};

/// The rank starts here and grows. On a spectral cube, a start at 20 converged later, to a rank of
/// 7 and not 16, and lost 1 dB.
const INITIAL_RANK: usize = 6;

/// An iteration's cost is quadratic in the rank. The nuclear norm serves higher ones.
const MAX_RANK: usize = 24;

/// New factors are tried at this interval of iterations, which those that are noise do not survive.
const GROWTH_INTERVAL: usize = 5;
const MIN_GROWTH: usize = 3;

/// Samples join the fit until each variable has this many known values. The loadings' uncertainty
/// then adds at most `MAX_RANK / MAX_FITTED_COUNT` to the error's variance.
const MAX_FITTED_COUNT: usize = 4096;

/// With fewer known values for each variable, their deviations are too uncertain to divide by.
const MIN_STANDARDIZED_COUNT: usize = 32;

/// The bound on a value's leverage, which keeps its leave-one-out residual finite.
const MAX_LEVERAGE: f64 = 0.999;

/// Fills NaN in `values`, whose last axis holds the variables and whose other axes the samples.
/// Those that no path of known values connects stay NaN. Returns the rank and the report, or `None`
/// if nothing can be filled. The objective is the geometric mean of the relative noise levels, and
/// the tolerance bounds its relative change in [`GROWTH_INTERVAL`] iterations.
pub(super) fn fill_by_factors<T: Real>(
    values: &mut [T],
    shape: &[usize],
    has_mixed_units: bool,
    control: &Control,
) -> Result<Option<(usize, Report)>> {
    Ok(predict_values(values, shape, has_mixed_units, control)?.map(|prediction| prediction.fit))
}

/// [`fill_by_factors`] for variables that are normal after a [`Warp`] of each.
pub(super) fn fill_by_warped_factors<T: Real>(
    values: &mut [T],
    shape: &[usize],
    control: &Control,
) -> Result<Option<(usize, Report)>> {
    let variable_count = shape[shape.len() - 1];
    let fit_warp = |variable| Warp::fit(values[variable..].iter().copied().step_by(variable_count));
    let warps: Vec<_> = (0..variable_count).into_par_iter().erase_joins().map(fit_warp).collect();
    let mut warped = memory::try_with_capacity(shape)?;
    let pairs = values.iter().zip(warps.iter().cycle());
    warped.extend(pairs.map(|(value, warp)| T::from_double(warp.apply(value.to_double()))));
    let Some(Prediction { fit, deviations }) = predict_values(&mut warped, shape, true, control)?
    else {
        return Ok(None);
    };
    let chunk_len = BATCH_LEN * variable_count;
    values.par_chunks_mut(chunk_len).enumerate().erase_joins().for_each(|(index, values)| {
        for ((value, offset), warp) in
            values.iter_mut().zip(index * chunk_len..).zip(warps.iter().cycle())
        {
            if value.is_nan() {
                let [mean, deviation] = [warped[offset], deviations[offset]].map(T::to_double);
                *value = warp.compute_inverse_mean(mean, deviation);
            }
        }
    });
    Ok(Some(fit))
}

/// The result of [`predict_values`].
struct Prediction<T> {
    /// The rank and the report.
    fit: (usize, Report),
    /// At each filled value, the deviation of its error.
    deviations: Vec<T>,
}

fn predict_values<T: Real>(
    values: &mut [T],
    shape: &[usize],
    has_mixed_units: bool,
    control: &Control,
) -> Result<Option<Prediction<T>>> {
    let variable_axis = shape.len() - 1;
    let variable_count = shape[variable_axis];
    let sample_count = values.len() / variable_count;
    let missing = flag_missing(values)?;
    let components =
        Components::find(&make_slice_reader(values), [sample_count, variable_count, 1]);
    let is_fillable = |sample: usize, variable: usize| {
        missing[sample * variable_count + variable]
            && components.as_ref().is_none_or(|graph| graph.connects(sample, variable))
    };
    if !(0..sample_count).any(|sample| (0..variable_count).any(|at| is_fillable(sample, at))) {
        return Ok(None);
    }

    let known_count = missing.iter().filter(|&&is_missing| !is_missing).count();
    let is_by_variable = has_mixed_units || known_count >= MIN_STANDARDIZED_COUNT * variable_count;
    let units = Standardization::measure(values, shape, is_by_variable.then_some(variable_axis));
    let get_slice = |variable: usize| if is_by_variable { variable } else { 0 };
    let make_batch = |samples: &mut dyn Iterator<Item = &[T]>| {
        let mut batch = Batch { values: Vec::new(), mask: Vec::new() };
        for sample in samples {
            batch.mask.extend(sample.iter().map(|value| f64::from(!value.is_nan())));
            batch.values.extend(sample.iter().enumerate().map(|(variable, &value)| {
                if value.is_nan() { 0.0 } else { units.normalize(get_slice(variable), value) }
            }));
        }
        batch
    };
    let fitted_samples = select_samples(&missing, variable_count);
    let row_count = 2 * fitted_samples.len() + 12 * count_packed(MAX_RANK + 2);
    memory::ensure_array_fits::<f64>(&[row_count, variable_count])?;
    let batches = Vec::from_iter(fitted_samples.chunks(BATCH_LEN).map(|samples| {
        make_batch(&mut samples.iter().map(|at| &values[at * variable_count..][..variable_count]))
    }));
    let (model, report) = fit_model(&batches, variable_count, control)?;
    drop(batches);

    // At a known value, its standardized residual. At a missing one, its prediction's deviation.
    let mut residuals: Vec<T> = memory::zeroed(shape)?;
    let predictor = Predictor::new(&model);
    let chunk_len = BATCH_LEN * variable_count;
    let chunks = values.par_chunks_mut(chunk_len).zip(residuals.par_chunks_mut(chunk_len));
    chunks.enumerate().erase_joins().for_each(|(index, (values, residuals))| {
        let batch = make_batch(&mut values.chunks(variable_count));
        let [means, variances] = predictor.predict_batch(&batch);
        for (offset, (value, residual)) in values.iter_mut().zip(residuals).enumerate() {
            let variable = offset % variable_count;
            let noise_variance = model.noise_variances[variable];
            if !value.is_nan() {
                let leverage = (variances[offset] / noise_variance).clamp(0.0, MAX_LEVERAGE);
                let deviation = (noise_variance * (1.0 - leverage)).sqrt();
                *residual = to_finite((batch.values[offset] - means[offset]) / deviation);
            } else if is_fillable(index * BATCH_LEN + offset / variable_count, variable) {
                *value = units.denormalize(get_slice(variable), means[offset]);
                let deviation = (noise_variance + variances[offset].max(0.0)).sqrt();
                *residual = to_finite(deviation * units.deviations[get_slice(variable)]);
            }
        }
    });
    interpolate_residuals(&mut residuals, &missing, shape, |offset, correction| {
        values[offset] = to_finite(values[offset].to_double() + correction);
    });
    Ok(Some(Prediction { fit: (model.rank, report), deviations: residuals }))
}

/// Returns samples from all over the data, until each variable has [`MAX_FITTED_COUNT`] values.
fn select_samples(missing: &[bool], variable_count: usize) -> Vec<usize> {
    let sample_count = missing.len() / variable_count;
    // An odd step visits each index below a power of two once.
    let period = sample_count.next_power_of_two();
    let step = (period as f64 / std::f64::consts::GOLDEN_RATIO) as usize | 1;
    let mut counts = vec![0; variable_count];
    let samples = (0..period).map(|index| index.wrapping_mul(step) % period);
    let is_selected = |&sample: &usize| {
        let flags = &missing[sample * variable_count..][..variable_count];
        let is_needed =
            |(&is_missing, &count): (&bool, &usize)| !is_missing && count < MAX_FITTED_COUNT;
        let is_selected = flags.iter().zip(&counts).any(is_needed);
        if is_selected {
            counts.iter_mut().zip(flags).for_each(|(count, &flag)| *count += usize::from(!flag));
        }
        is_selected
    };
    samples.filter(|&sample| sample < sample_count).filter(is_selected).collect()
}

fn fit_model(
    batches: &[Batch],
    variable_count: usize,
    control: &Control,
) -> Result<(FactorModel, Report)> {
    let mut sums_of_squares = vec![0.0; variable_count];
    for sample in batches.iter().flat_map(|batch| batch.values.chunks(variable_count)) {
        sums_of_squares.iter_mut().zip(sample).for_each(|(sum, value)| *sum += value * value);
    }
    let max_rank = MAX_RANK.min(variable_count - 1);
    let mut model = FactorModel::new(variable_count, INITIAL_RANK.min(max_rank));
    let mut last_noise_level = f64::INFINITY;
    let report = control.iterate(|iteration| {
        if iteration > 0 && iteration % GROWTH_INTERVAL == 0 {
            model.add_factors((model.rank / 2).max(MIN_GROWTH).min(max_rank - model.rank));
        }
        model.update(batches, &sums_of_squares)?;
        let logarithms = model.noise_variances.iter().map(|variance| variance.ln());
        let noise_level = (0.5 * logarithms.sum::<f64>() / variable_count as f64).exp();
        let mut has_converged = false;
        if (iteration + 1) % GROWTH_INTERVAL == 0 {
            has_converged =
                (noise_level - last_noise_level).abs() <= control.tolerance * noise_level;
            last_noise_level = noise_level;
        }
        Ok((noise_level, has_converged))
    })?;
    Ok((model, report))
}

/// A fitted model, with the products that all its predictions share.
struct Predictor<'a> {
    model: &'a FactorModel,
    weighted_moments: Vec<f64>,
    /// The weight of each packed entry of a negated covariance in each variable's variance.
    variance_weights: Vec<f64>,
}

impl<'a> Predictor<'a> {
    fn new(model: &'a FactorModel) -> Self {
        let loadings = Vec::from_iter(model.means().chunks(model.noise_variances.len()));
        let variance_weights = iter_packed(model.rank).flat_map(|(row, column)| {
            let weight = if row == column { -1.0 } else { -2.0 };
            loadings[row].iter().zip(loadings[column]).map(move |(a, b)| weight * a * b)
        });
        let variance_weights = variance_weights.collect();
        Self { model, weighted_moments: model.weight_moments(), variance_weights }
    }

    /// Returns the posterior mean and variance of each value of `batch`, without its noise.
    fn predict_batch(&self, batch: &Batch) -> [Vec<f64>; 2] {
        let variable_count = self.model.noise_variances.len();
        let sample_count = batch.mask.len() / variable_count;
        let mut posteriors = self.model.infer_factors(&self.weighted_moments, batch);
        let (covariances, factors) =
            posteriors.split_at_mut(count_packed(self.model.rank) * sample_count);
        factors[self.model.rank * sample_count..].fill(1.0);
        [(factors, self.model.means()), (covariances, &self.variance_weights)].map(
            |(left, right)| {
                let inner_len = left.len() / sample_count;
                compute_product(
                    Matrix::new(left, [inner_len, sample_count]).transpose(),
                    Matrix::new(right, [inner_len, variable_count]),
                    [sample_count, variable_count],
                )
            },
        )
    }
}
