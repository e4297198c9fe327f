//! The spectral subspace in which the signal of many bands lies.

use super::bands::{COVARIANCE_SAMPLE_COUNT, compute_covariance, sample_pixels};
use crate::tensor::Tensor;
use crate::tensor::strided::{compute_offsets, compute_row_major_strides, unravel_index};
use crate::transform::{Dct, Transform};
use crate::{Real, Result};

/// The subspace of up to this many bands or pixels comes from a full SVD, and that of more from
/// subspace iteration on `SKETCH_RANK` vectors, whose time is linear in the band count.
const MAX_DENSE_BAND_COUNT: usize = 256;
const SKETCH_RANK: usize = 96;
const POWER_ITERATIONS: usize = 3;
/// The margin above the Marchenko-Pastur edge, which the largest eigenvalue of noise exceeds by a
/// few percent, and by more if the bands' levels are estimates.
const EDGE_MARGIN: f64 = 1.05;

/// A spatially smooth component below that edge rises above it in the means over blocks of these
/// sides. On Jasper Ridge that lowered the error of the projection by up to a quarter.
const BLOCK_SIDES: [usize; 2] = [2, 4];
/// The minimum number of blocks along an axis that is divided.
const MIN_BLOCK_COUNT: usize = 4;
/// The maximum number of components that each side adds. Correlated noise would add all.
const MAX_ADDED_COUNT: usize = 4;

/// A component is Wiener-filtered along the bands, by its power within this many DCT frequencies.
/// That lowered the error of the projection by up to a tenth.
const POWER_RADIUS: usize = 7;

/// A component is a white field if its variance is over `MIN_WHITE_VARIANCE` times the noise's, and
/// differs by under `MAX_WHITE_DEVIATION` of itself from that of its scaled sums over blocks.
const MIN_WHITE_VARIANCE: f64 = 2.0;
const MAX_WHITE_DEVIATION: f64 = 0.25;
/// Noise that is correlated between bands gives at least this many white fields, and
/// `MIN_WHITE_FRACTION` of the components. Fewer may as well be the grain of as many materials.
const MIN_WHITE_COUNT: usize = 3;
const MIN_WHITE_FRACTION: f64 = 0.4;

/// Returns true if the components in `basis` show that the noise of `planes` is correlated between
/// the bands: the first has a scene, and many others are white fields.
pub(super) fn has_correlated_bands<T: Real>(
    planes: &[T],
    basis: &Tensor<f64, 2>,
    extent: &[usize],
) -> Result<bool> {
    let [band_count, component_count] = basis.shape();
    if band_count > MAX_DENSE_BAND_COUNT || component_count <= MIN_WHITE_COUNT {
        return Ok(false);
    }
    let Some(blocks) = sample_blocks(planes, extent, BLOCK_SIDES[0])? else { return Ok(false) };
    let project = |samples: &Tensor<f64, 2>| {
        compute_covariance(&basis.batched_adjoint().batched_product(samples)?)
    };
    let pixel_covariance = project(&sample_pixels(planes, band_count)?)?;
    let block_covariance = project(&blocks)?;
    let is_white = |&index: &usize| {
        let variance = pixel_covariance[[index; 2]];
        variance > MIN_WHITE_VARIANCE
            && (block_covariance[[index; 2]] / variance - 1.0).abs() < MAX_WHITE_DEVIATION
    };
    let min_count = MIN_WHITE_COUNT.max((MIN_WHITE_FRACTION * component_count as f64) as usize);
    Ok(!is_white(&0) && (1..component_count).filter(is_white).count() >= min_count)
}

/// Returns, as orthonormal columns, the components of `planes`, `[bands, extent...]`, that stand out
/// from their unit noise. There is at least one.
pub(super) fn compute_signal_subspace<T: Real>(
    planes: &[T],
    extent: &[usize],
) -> Result<Tensor<f64, 2>> {
    let band_count = planes.len() / extent.iter().product::<usize>();
    let mut vectors: Vec<Vec<f64>> = Vec::new();
    append_components(&mut vectors, &sample_pixels(planes, band_count)?, band_count)?;
    for side in BLOCK_SIDES {
        if vectors.len() < band_count
            && let Some(samples) = sample_blocks(planes, extent, side)?
        {
            let basis = to_columns(&vectors);
            let projection =
                basis.batched_product(&basis.batched_adjoint().batched_product(&samples)?)?;
            append_components(&mut vectors, &(samples - projection), MAX_ADDED_COUNT)?;
        }
    }
    Ok(to_columns(&vectors))
}

fn to_columns(vectors: &[Vec<f64>]) -> Tensor<f64, 2> {
    Tensor::from_fn([vectors[0].len(), vectors.len()], |[band, column]| vectors[column][band])
}

/// Returns `[bands, samples]`: the centred sums over evenly spaced blocks of `side`, scaled so that
/// their noise has unit variance. Returns `None` if no axis is long enough.
fn sample_blocks<T: Real>(
    planes: &[T],
    extent: &[usize],
    side: usize,
) -> Result<Option<Tensor<f64, 2>>> {
    let size = Vec::from_iter(
        extent.iter().map(|&length| if length >= MIN_BLOCK_COUNT * side { side } else { 1 }),
    );
    let strides = compute_row_major_strides(extent);
    let offsets = compute_offsets(&size, &strides);
    if offsets.len() == 1 {
        return Ok(None);
    }
    let block_counts = Vec::from_iter(extent.iter().zip(&size).map(|(length, side)| length / side));
    let block_count: usize = block_counts.iter().product();
    let sample_count = block_count.min(COVARIANCE_SAMPLE_COUNT);
    let starts = Vec::from_iter((0..sample_count).map(|sample| {
        let index = unravel_index(sample * block_count / sample_count, &block_counts);
        (0..extent.len()).map(|axis| index[axis] * size[axis] * strides[axis]).sum::<usize>()
    }));
    let scale = (offsets.len() as f64).sqrt().recip();
    let mut sums = Vec::new();
    for plane in planes.chunks(extent.iter().product()) {
        let sum_block = |start: &usize| {
            offsets.iter().map(|offset| plane[start + offset].to_double()).sum::<f64>()
        };
        sums.extend(starts.iter().map(|start| scale * sum_block(start)));
    }
    sample_pixels(&sums, sums.len() / sample_count).map(Some)
}

/// Appends up to `max_count` principal components of `samples` whose variance exceeds the
/// Marchenko-Pastur edge to the orthonormal `vectors`, which end up with at least one.
fn append_components(
    vectors: &mut Vec<Vec<f64>>,
    samples: &Tensor<f64, 2>,
    max_count: usize,
) -> Result<()> {
    let [band_count, sample_count] = samples.shape();
    let (components, variances) = compute_principal_components(samples)?;
    let edge = EDGE_MARGIN * (1.0 + (band_count as f64 / sample_count as f64).sqrt()).powi(2);
    let count = variances.iter().take(max_count).take_while(|&&variance| variance > edge).count();
    for (column, &variance) in
        variances.iter().enumerate().take(count.max(usize::from(vectors.is_empty())))
    {
        let mut vector = Vec::from_iter((0..band_count).map(|band| components[[band, column]]));
        if variance > edge {
            // The variance of each element's error, to first order.
            filter_spectrum(
                &mut vector,
                variance / (variance - 1.0).powi(2) / sample_count as f64,
            )?;
        }
        for other in vectors.iter() {
            let overlap: f64 = vector.iter().zip(other).map(|(a, b)| a * b).sum();
            vector.iter_mut().zip(other).for_each(|(value, other)| *value -= overlap * other);
        }
        let norm = vector.iter().map(|value| value * value).sum::<f64>().sqrt();
        if norm > 1e-3 {
            vectors.push(vector.iter().map(|value| value / norm).collect());
        }
    }
    Ok(())
}

/// Returns the leading principal components of `samples`, as columns, and their variances.
fn compute_principal_components(samples: &Tensor<f64, 2>) -> Result<(Tensor<f64, 2>, Vec<f64>)> {
    let [band_count, sample_count] = samples.shape();
    if band_count <= MAX_DENSE_BAND_COUNT {
        let svd = compute_covariance(samples)?.batched_svd()?;
        return Ok((svd.u, svd.values.into_vec()));
    }
    let svd = if sample_count <= MAX_DENSE_BAND_COUNT {
        samples.batched_svd()?
    } else {
        let transposed = samples.permute([1, 0])?;
        let mut right_vectors = Tensor::random([sample_count, SKETCH_RANK], 0);
        for _ in 0..POWER_ITERATIONS {
            let left_vectors = samples.batched_product(&right_vectors)?.batched_svd()?.u;
            right_vectors = transposed.batched_product(&left_vectors)?.batched_svd()?.u;
        }
        samples.batched_product(&right_vectors)?.batched_svd()?
    };
    Ok((svd.u, svd.values.map(|value| value * value / sample_count as f64).into_vec()))
}

/// Wiener-filters the unit `vector`, whose elements have errors of `variance`, in the DCT domain.
/// A vector that is not smooth has power at all frequencies, and so only changes its scale.
fn filter_spectrum(vector: &mut [f64], variance: f64) -> Result<()> {
    let length = vector.len();
    let plan = Transform::<f64>::plan(&Dct, &[length])?;
    let mut scratch = vec![0.0; plan.scratch_len(1)];
    let mut spectrum = vec![0.0; length];
    plan.forward(vector, &mut spectrum, &mut scratch);
    // The error takes less than half of the power, so the result is not zero.
    let variance = variance.min(0.5 / length as f64);
    let filtered = Vec::from_iter((0..length).map(|index| {
        let window =
            &spectrum[index.saturating_sub(POWER_RADIUS)..length.min(index + POWER_RADIUS + 1)];
        let power = window.iter().map(|value| value * value).sum::<f64>() / window.len() as f64;
        spectrum[index] * (1.0 - variance / power).max(0.0)
    }));
    plan.inverse(&filtered, vector, &mut scratch);
    Ok(())
}
