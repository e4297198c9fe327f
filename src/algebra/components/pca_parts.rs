//! Tensor PCA on run-time shapes: centring, projection and reconstruction.

use super::TensorPca;
use super::selection::{Component, Slices, select_components};
use crate::linalg::{Matrix, MatrixMut, multiply_in_parallel, normalize_phase};
use crate::scalar::{as_real_parts, as_real_parts_mut, compute_power_of_two_scale, precompiled};
use crate::support::error::ensure;
use crate::support::memory;
use crate::support::parallel::for_each_parallel;
use crate::support::simd::auto_vectorize;
use crate::tensor::copy::gather;
use crate::tensor::{
    DynTensor, Tensor, TensorView, collect_tiles, compute_max_abs_part, ensure_finite,
};
use crate::transform::TubePlan;
use crate::{Error, Real, Result, Scalar};

/// The number of values that one task centres and transforms, which stay in its cache.
const TILE_LEN: usize = 1 << 13;

/// The number of real values of the mean that one task sums.
const MEAN_CHUNK_LEN: usize = 1024;

type Plan<'a, T> = &'a dyn TubePlan<T, T>;

/// The fields of a [`PcaModel`](super::PcaModel).
#[derive(Clone, Debug)]
pub(crate) struct PcaParts<T: Scalar> {
    pub(crate) mean_shape: Vec<usize>,
    pub(crate) mean: Vec<T>,
    pub(crate) loadings: Tensor<T, 2>,
    pub(crate) slice_indices: Vec<usize>,
    pub(crate) variances: Vec<f64>,
    pub(crate) variance_ratios: Vec<f64>,
}

impl<T: Scalar> PcaParts<T> {
    /// [`TensorPca::fit`] for the row-major `samples` of `shape`. Also returns their scores.
    pub(crate) fn fit(
        options: &TensorPca,
        shape: &[usize],
        samples: &[T],
        plan: Plan<T>,
    ) -> Result<(Self, Tensor<T, 2>)> {
        precompiled!(T: Scalar, fit_model(
            options: &TensorPca, shape: &[usize], samples: &[T], plan: Plan<T>
        ) -> Result<(PcaParts<T>, Tensor<T, 2>)>)
    }

    pub(crate) fn project(
        &self,
        shape: &[usize],
        samples: &[T],
        plan: Plan<T>,
    ) -> Result<Tensor<T, 2>> {
        let parts = self;
        precompiled!(T: Scalar, project_samples(
            parts: &PcaParts<T>, shape: &[usize], samples: &[T], plan: Plan<T>
        ) -> Result<Tensor<T, 2>>)
    }

    pub(crate) fn reconstruct(
        &self,
        scores: TensorView<T, 2>,
        plan: Plan<T>,
    ) -> Result<DynTensor<T>> {
        let parts = self;
        precompiled!(T: Scalar, reconstruct_samples(
            parts: &PcaParts<T>, scores: TensorView<T, 2>, plan: Plan<T>
        ) -> Result<DynTensor<T>>)
    }

    /// The indices of the components of each slice that has any.
    fn group_by_slice(&self) -> Vec<Vec<usize>> {
        let mut order = Vec::from_iter(0..self.slice_indices.len());
        order.sort_by_key(|&component| self.slice_indices[component]);
        let groups = order.chunk_by(|&a, &b| self.slice_indices[a] == self.slice_indices[b]);
        groups.map(<[usize]>::to_vec).collect()
    }

    /// The scores of `slices`, which hold the centred samples times `scale`.
    fn compute_scores(&self, slices: &Slices<T>, scale: f64) -> Result<Tensor<T, 2>> {
        let [sample_count, _, feature_count] = slices.shape;
        let mut scores = Tensor::try_zeros([sample_count, self.slice_indices.len()])?;
        let mut jobs = Vec::new();
        for group in self.group_by_slice() {
            let product = memory::zeroed::<T>(&[sample_count, group.len()])?;
            jobs.push((self.loadings.select(0, &group)?, group, product));
        }
        for_each_parallel(jobs.iter_mut(), |(loadings, group, product)| {
            multiply_in_parallel(
                MatrixMut::new(product, [sample_count, group.len()]),
                slices.view_slice(self.slice_indices[group[0]]),
                Matrix::new(loadings.as_slice(), [group.len(), feature_count]).transpose(),
            );
        });
        let inverse_scale = Scalar::from_double(scale.recip());
        for (_, group, product) in jobs {
            for (sample, row) in product.chunks(group.len()).enumerate() {
                for (&component, value) in group.iter().zip(row) {
                    scores[[sample, component]] = value.scaled(inverse_scale);
                }
            }
        }
        let is_finite = compute_max_abs_part(scores.as_slice()).is_finite();
        ensure!(is_finite, Error::overflow::<T::Real>("the scores", &scores.shape()));
        Ok(scores)
    }
}

fn fit_model<T: Scalar>(
    options: &TensorPca,
    shape: &[usize],
    samples: &[T],
    plan: Plan<T>,
) -> Result<(PcaParts<T>, Tensor<T, 2>)> {
    let sample_count = shape[0];
    let requirement = "must have at least 2 samples along axis 0, and no empty axis";
    ensure!(
        sample_count >= 2 && !samples.is_empty(),
        Error::invalid_shape("samples", shape, requirement)
    );
    ensure!(
        options.components != Some(0),
        Error::invalid_parameter("components", 0, "must be at least 1")
    );
    if let Some(variance) = options.variance {
        let requirement = "must be above 0 and at most 1";
        ensure!(
            variance > 0.0 && variance <= 1.0,
            Error::invalid_parameter("variance", variance, requirement)
        );
    }
    memory::ensure_copies_fit::<T>(shape, 2.0)?;
    let mut mean = memory::zeroed::<T>(&shape[1..])?;
    let spread = compute_mean(as_real_parts(samples), as_real_parts_mut(&mut mean));
    if !spread.is_finite() || !compute_max_abs_part(&mean).is_finite() {
        ensure_finite("the samples", shape, samples)?;
        return Err(Error::overflow::<T::Real>("the centred samples", shape));
    }
    let scale = compute_power_of_two_scale::<T::Real>(spread);
    let slices = transform_centred(samples, &mean, shape[1], scale, plan)?;
    let (components, total_energy) = select_components(&slices, options)?;

    let mut loadings = Tensor::try_zeros([components.len(), shape[1]])?;
    for (target, component) in loadings.as_mut_slice().chunks_mut(shape[1]).zip(&components) {
        target.copy_from_slice(&component.loading);
        normalize_phase(target);
    }
    let map_energies = |function: &dyn Fn(f64) -> f64| {
        components.iter().map(|&Component { energy, .. }| function(energy)).collect()
    };
    let parts = PcaParts {
        mean_shape: [&[1], &shape[1..]].concat(),
        mean,
        loadings,
        slice_indices: components.iter().map(|component| component.slice_index).collect(),
        variances: map_energies(&|energy| energy / (sample_count - 1) as f64 / scale / scale),
        variance_ratios: map_energies(&|energy| energy / total_energy.max(f64::MIN_POSITIVE)),
    };
    let scores = parts.compute_scores(&slices, scale)?;
    Ok((parts, scores))
}

fn project_samples<T: Scalar>(
    parts: &PcaParts<T>,
    shape: &[usize],
    samples: &[T],
    plan: Plan<T>,
) -> Result<Tensor<T, 2>> {
    ensure!(
        shape.get(1..) == parts.mean_shape.get(1..),
        Error::shape_mismatch(
            ("samples", shape),
            ("mean", &parts.mean_shape),
            "each sample must have the shape of the mean"
        )
    );
    if samples.is_empty() {
        return Tensor::try_zeros([0, parts.slice_indices.len()]);
    }
    ensure_finite("the samples", shape, samples)?;
    parts.compute_scores(&transform_centred(samples, &parts.mean, shape[1], 1.0, plan)?, 1.0)
}

fn reconstruct_samples<T: Scalar>(
    parts: &PcaParts<T>,
    scores: TensorView<T, 2>,
    plan: Plan<T>,
) -> Result<DynTensor<T>> {
    let [sample_count, component_count] = scores.shape();
    ensure!(
        component_count == parts.slice_indices.len(),
        Error::shape_mismatch(
            ("scores", &scores.shape()),
            ("loadings", &parts.loadings.shape()),
            "`scores` must have one column for each component"
        )
    );
    ensure_finite("the scores", &scores.shape(), &scores.to_contiguous())?;
    let shape = [&[sample_count], &parts.mean_shape[1..]].concat();
    if memory::ensure_array_fits::<T>(&shape)? == 0 {
        return Ok(DynTensor { shape, values: Vec::new() });
    }
    let feature_count = shape[1];
    let row_len = plan.slices() * feature_count;
    let mut slices = memory::zeroed::<T>(&[sample_count, row_len])?;
    for group in parts.group_by_slice() {
        let target = &mut slices[parts.slice_indices[group[0]] * feature_count..];
        let loadings = parts.loadings.select(0, &group)?;
        multiply_in_parallel(
            MatrixMut::from_strided(target, [sample_count, feature_count], row_len),
            Matrix::new(scores.select(1, &group)?.as_slice(), [sample_count, group.len()]),
            Matrix::new(loadings.as_slice(), loadings.shape()).adjoint().transpose(),
        );
    }
    let sample_len = parts.mean.len();
    let tiles = [sample_count, 1, sample_len];
    let values = collect_tiles(
        tiles,
        TILE_LEN.div_ceil(sample_len),
        sample_len,
        |first, _, tile: &mut [T]| {
            let count = tile.len() / sample_len;
            let mut spectra = memory::filled(T::zero(), count * row_len);
            let strides = [row_len, 1, feature_count];
            gather(
                &slices[first * row_len..],
                &[count, feature_count, plan.slices()],
                &strides,
                &mut spectra,
            );
            plan.inverse(
                &spectra,
                tile,
                &mut memory::filled(T::zero(), plan.scratch_len(count * feature_count)),
            );
            for sample in tile.chunks_mut(sample_len) {
                sample.iter_mut().zip(&parts.mean).for_each(|(value, &mean)| *value += mean);
            }
        },
    )?;
    let is_finite = compute_max_abs_part(&values).is_finite();
    ensure!(is_finite, Error::overflow::<T::Real>("the reconstructed samples", &shape));
    Ok(DynTensor { shape, values })
}

/// Writes the mean of the rows of `samples` to `mean`, and returns their largest deviation from the
/// first row. The deviations are summed, so a large offset costs no accuracy.
fn compute_mean<R: Real>(samples: &[R], mean: &mut [R]) -> f64 {
    let row_len = mean.len();
    let mut spreads = vec![0.0; row_len.div_ceil(MEAN_CHUNK_LEN)];
    let chunks = mean.chunks_mut(MEAN_CHUNK_LEN).zip(&mut spreads).enumerate();
    for_each_parallel(chunks, |(chunk_index, (mean, spread))| {
        let start = chunk_index * MEAN_CHUNK_LEN;
        let origins = &samples[start..][..mean.len()];
        let mut sums = vec![0.0; mean.len()];
        let mut maxima = vec![0.0; mean.len()];
        auto_vectorize(
            #[inline(always)]
            || {
                for row in samples.chunks_exact(row_len) {
                    let pairs = row[start..].iter().zip(origins);
                    for ((sum, max), (value, origin)) in sums.iter_mut().zip(&mut maxima).zip(pairs)
                    {
                        let deviation = value.to_double() - origin.to_double();
                        *sum += deviation;
                        *max = deviation.abs().max(*max);
                    }
                }
            },
        );
        let row_count = (samples.len() / row_len) as f64;
        for (mean, (origin, sum)) in mean.iter_mut().zip(origins.iter().zip(sums)) {
            *mean = R::from_double(origin.to_double() + sum / row_count);
        }
        *spread = compute_max_abs_part(&maxima);
    });
    compute_max_abs_part(&spreads)
}

/// Transforms the tubes of `(samples - mean) * scale`, in one pass over memory.
fn transform_centred<T: Scalar>(
    samples: &[T],
    mean: &[T],
    feature_count: usize,
    scale: f64,
    plan: Plan<T>,
) -> Result<Slices<T>> {
    let shape @ [sample_count, slice_count, _] =
        [samples.len() / mean.len(), plan.slices(), feature_count];
    let row_len = slice_count * feature_count;
    let scale = Scalar::from_double(scale);
    let tiles = [sample_count, 1, row_len];
    let values =
        collect_tiles(tiles, TILE_LEN.div_ceil(row_len), row_len, |first, _, tile: &mut [T]| {
            let count = tile.len() / row_len;
            let mut centred = memory::with_capacity(count * mean.len());
            for sample in samples.chunks(mean.len()).skip(first).take(count) {
                centred.extend(
                    sample.iter().zip(mean).map(|(&value, &mean)| (value - mean).scaled(scale)),
                );
            }
            let mut spectra = memory::filled(T::zero(), tile.len());
            let mut scratch = memory::filled(T::zero(), plan.scratch_len(count * feature_count));
            plan.forward(&centred, &mut spectra, &mut scratch);
            gather(
                &spectra,
                &[count, slice_count, feature_count],
                &[row_len, 1, slice_count],
                tile,
            );
        })?;
    Ok(Slices { shape, values })
}
