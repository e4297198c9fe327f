//! Generators and oracles that the convolutional tests share.

use proptest::prelude::*;
use tubal::prelude::*;

/// Generates compatible filter and signal shapes, with extents up to `max_extent`.
pub fn generate_shapes<const N: usize>(
    max_extent: usize,
) -> impl Strategy<Value = ([usize; N], [usize; N])> {
    let axis = (1..=max_extent).prop_flat_map(|extent| (1..=extent, Just(extent)));
    (1..=4usize, 1..=5usize, 1..=3usize, prop::collection::vec(axis, N)).prop_map(
        |(channel_count, filter_count, signal_count, axes)| {
            let mut filter_shape: [usize; N] = std::array::from_fn(|axis| axes[axis].0);
            let mut signal_shape: [usize; N] = std::array::from_fn(|axis| axes[axis].1);
            filter_shape[..2].copy_from_slice(&[channel_count, filter_count]);
            signal_shape[..2].copy_from_slice(&[channel_count, signal_count]);
            (filter_shape, signal_shape)
        },
    )
}

/// Zero-pads `filters` to the extent of `shape`.
pub fn pad_filters<T: Real, const N: usize>(
    filters: &Tensor<T, N>,
    mut shape: [usize; N],
) -> Tensor<T, N> {
    shape[..2].copy_from_slice(&filters.shape()[..2]);
    Tensor::from_fn(shape, |index| filters.get(index).copied().unwrap_or(T::zero()))
}

/// Returns random codes for signals of `shape`: normal values, zeroed unless their magnitude
/// exceeds `threshold`.
pub fn make_sparse_codes<T: Real, const N: usize>(
    filter_count: usize,
    mut shape: [usize; N],
    threshold: f64,
    seed: u64,
) -> Tensor<T, N> {
    shape[0] = filter_count;
    Tensor::<T, N>::random(shape, seed)
        .map(|value| if value.abs().to_double() > threshold { value } else { T::zero() })
}

/// Returns the smallest λ at which all codes are zero.
pub fn compute_max_lambda<T: Real, const N: usize>(
    filters: &Tensor<T, N>,
    signals: &Tensor<T, N>,
) -> f64 {
    pad_filters(filters, signals.shape())
        .t_transpose()
        .t_product(signals)
        .unwrap()
        .norm_max()
        .to_double()
}

/// Returns noise smoothed by a moving sum of `width` along the last axis. Its shifts are highly
/// correlated, which is the worst case for coordinate descent.
pub fn make_smooth_noise<const N: usize>(
    shape: [usize; N],
    width: usize,
    seed: u64,
) -> Tensor<f32, N> {
    let noise = Tensor::<f32, N>::random(shape, seed);
    Tensor::from_fn(shape, |index| {
        let get_shifted = |step: usize| {
            noise[std::array::from_fn(|axis| {
                if axis == N - 1 { (index[axis] + step) % shape[axis] } else { index[axis] }
            })]
        };
        (0..width).map(get_shifted).sum()
    })
}

/// Returns the minimum, over the `planted` filters, of the maximum normalized correlation with a
/// `learned` filter at any shift.
pub fn compute_recovery_score<const N: usize>(
    planted: &Tensor<f64, N>,
    learned: &Tensor<f64, N>,
) -> f64 {
    let padded_shape = learned.shape().map(|length| 2 * length);
    let correlations = pad_filters(planted, padded_shape)
        .t_transpose()
        .t_product(&pad_filters(learned, padded_shape))
        .unwrap();
    let compute_max_correlation = |filter| {
        correlations.at(0, filter).unwrap().norm_max() / planted.at(1, filter).unwrap().norm()
    };
    (0..planted.shape()[1]).map(compute_max_correlation).fold(1.0, f64::min)
}
