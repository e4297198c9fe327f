//! Statistics across channels: principal components, and each band's prediction from the others.

use crate::linalg::{Matrix, MatrixMut, multiply};
use crate::signal::select_quantile;
use crate::support::memory;
use crate::tensor::Tensor;
use crate::tensor::strided::CHUNK_LEN;
use crate::{Real, Result};

/// With at least this many channels, they are treated as spectral bands, which are strongly
/// correlated and have independent noise. Fewer are treated as colors, whose noise a camera or a
/// codec has correlated.
pub(in crate::restore::denoise) const MIN_BAND_COUNT: usize = 8;

/// The number of pixels for the channel covariance, if the planes have that many.
pub(super) const COVARIANCE_SAMPLE_COUNT: usize = 1 << 14;
/// A pixel is left out of it if its squared norm is this many times that at `OUTLIER_QUANTILE`.
const MAX_SQUARED_NORM_RATIO: f64 = 100.0;
const OUTLIER_QUANTILE: f64 = 0.98;

/// A band is regressed on a block of at most this many adjacent bands, so that the time is linear in
/// their number.
const MAX_BLOCK_LEN: usize = 128;
/// The minimum number of pixels for each band of a block.
const MIN_SAMPLES_PER_BAND: usize = 4;
/// The ridge of that regression, relative to a band's variance.
const RIDGE: f64 = 1e-12;
/// A band is a combination of others if its residual has under this fraction of its variance.
const MIN_RESIDUAL_FRACTION: f64 = 1e-10;
/// The maximum ratio of a residual's variance to its band's noise, for which it is corrected.
const MAX_INFLATION: f64 = 1.5;

/// The minimum number of samples per matrix product in [`mix_planes`].
const MIN_MIX_WIDTH: usize = 64;

/// Returns `[channels, samples]`: evenly spaced pixels of the `planes`, without each plane's mean.
pub(super) fn sample_pixels<T: Real>(planes: &[T], channel_count: usize) -> Result<Tensor<f64, 2>> {
    let length = planes.len() / channel_count;
    let sample_count = length.min(COVARIANCE_SAMPLE_COUNT);
    let mut samples = Tensor::try_zeros([channel_count, sample_count])?;
    for (row, plane) in samples.as_mut_slice().chunks_mut(sample_count).zip(planes.chunks(length)) {
        row.iter_mut()
            .enumerate()
            .for_each(|(index, value)| *value = plane[index * length / sample_count].to_double());
        let mean = row.iter().sum::<f64>() / sample_count as f64;
        row.iter_mut().for_each(|value| *value -= mean);
    }
    Ok(samples)
}

pub(super) fn compute_covariance(samples: &Tensor<f64, 2>) -> Result<Tensor<f64, 2>> {
    Ok(samples.batched_product(&samples.permute([1, 0])?)? / samples.shape()[1] as f64)
}

/// Returns all principal components of the `planes`, as columns. If `is_robust`, a few extreme
/// pixels do not decide them.
pub(super) fn compute_full_basis<T: Real>(
    planes: &[T],
    channel_count: usize,
    is_robust: bool,
) -> Result<Tensor<f64, 2>> {
    let mut samples = sample_pixels(planes, channel_count)?;
    if is_robust {
        let sample_count = samples.shape()[1];
        let rows = || samples.as_slice().chunks(sample_count);
        let medians =
            Vec::from_iter(rows().flat_map(|row| select_quantile(&mut row.to_vec(), 0.5)));
        let compute_norm = |pixel: usize| {
            rows().zip(&medians).map(|(row, median)| (row[pixel] - median).powi(2)).sum()
        };
        let norms: Vec<f64> = (0..sample_count).map(compute_norm).collect();
        let max_norm = MAX_SQUARED_NORM_RATIO
            * select_quantile(&mut norms.clone(), OUTLIER_QUANTILE).unwrap_or(0.0);
        samples = Tensor::from_fn(samples.shape(), |index @ [channel, pixel]| {
            if norms[pixel] <= max_norm { samples[index] - medians[channel] } else { 0.0 }
        });
    }
    Ok(compute_covariance(&samples)?.batched_svd()?.u)
}

/// The linear regression of each band of a block on the others.
pub(in crate::restore::denoise) struct BandRegression {
    /// Maps the block's bands to their residuals, up to a constant for each.
    pub(in crate::restore::denoise) residual_matrix: Tensor<f64, 2>,
    /// The standard deviation of each band's own part of its residual, which bounds its noise even if
    /// no patch is flat. It is zero for a combination of other bands.
    pub(in crate::restore::denoise) sigmas: Vec<f64>,
    /// The fraction of each band's variance that remains in its residual.
    pub(super) residual_fractions: Vec<f64>,
}

impl BandRegression {
    /// Divides `band_count` bands of `length` pixels into blocks. Returns their lengths, or none if
    /// there are too few of either.
    pub(in crate::restore::denoise) fn list_block_lens(
        band_count: usize,
        length: usize,
    ) -> Vec<usize> {
        let max_len = MAX_BLOCK_LEN.min(length / MIN_SAMPLES_PER_BAND);
        let count =
            if max_len.min(band_count) < MIN_BAND_COUNT { 0 } else { band_count.div_ceil(max_len) };
        (0..count)
            .map(|block| (block + 1) * band_count / count - block * band_count / count)
            .collect()
    }

    /// Fits the finite `planes` of one block, whose squares must not overflow.
    pub(in crate::restore::denoise) fn fit<T: Real>(
        planes: &[T],
        band_count: usize,
    ) -> Result<Self> {
        let samples = sample_pixels(planes, band_count)?;
        let covariance = compute_covariance(&samples)?;
        let scales = Vec::from_iter((0..band_count).map(|band| match covariance[[band; 2]] {
            0.0 => 1.0,
            variance => variance.sqrt(),
        }));
        let correlation = Tensor::from_fn(covariance.shape(), |index @ [row, column]| {
            covariance[index] / scales[row] / scales[column]
                + if row == column { RIDGE } else { 0.0 }
        });
        let precision = correlation.batched_solve_positive(&Tensor::identity([band_count; 2])?)?;
        // The fit absorbs one degree of freedom for each band.
        let fitted_fraction = band_count as f64 / samples.shape()[1] as f64;
        let compute_sigma = |band: usize| {
            let fraction = precision[[band; 2]].recip();
            // The residual also holds the other bands' noise, times the squared coefficients.
            let compute_leak =
                |other: usize| precision[[band, other]].powi(2) * fraction / precision[[other; 2]];
            let inflation = ((0..band_count).map(compute_leak).sum::<f64>() - fitted_fraction)
                .clamp(1.0, MAX_INFLATION);
            let variance = fraction / (1.0 - fitted_fraction) / inflation;
            if fraction < MIN_RESIDUAL_FRACTION { 0.0 } else { scales[band] * variance.sqrt() }
        };
        Ok(Self {
            residual_matrix: Tensor::from_fn(precision.shape(), |index @ [row, column]| {
                precision[index] / precision[[row; 2]] * scales[row] / scales[column]
            }),
            sigmas: (0..band_count).map(compute_sigma).collect(),
            residual_fractions: (0..band_count).map(|band| precision[[band; 2]].recip()).collect(),
        })
    }
}

/// Replaces `planes` with `matrix * planes`. `matrix` has the shape `[output_count, input_count]`.
pub(in crate::restore::denoise) fn mix_planes<T: Real>(
    planes: &mut Vec<T>,
    matrix: Matrix<'_, T>,
    [output_count, input_count]: [usize; 2],
) {
    let length = planes.len() / input_count;
    if output_count > input_count {
        memory::assert_address_space::<T>(output_count * length);
        planes.resize(output_count * length, T::zero());
    }
    let step = (CHUNK_LEN / output_count.max(input_count)).max(MIN_MIX_WIDTH);
    let mut product = vec![T::zero(); output_count * step];
    for start in (0..length).step_by(step) {
        let width = step.min(length - start);
        multiply(
            MatrixMut::new(&mut product, [output_count, width]),
            matrix,
            Matrix::from_strided(&planes[start..], [input_count, width], length),
        );
        for (plane, row) in planes.chunks_mut(length).zip(product.chunks(width).take(output_count))
        {
            plane[start..start + width].copy_from_slice(row);
        }
    }
    planes.truncate(output_count * length);
}
