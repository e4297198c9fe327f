//! How fast a plane varies along each axis, which tells the frames of a video from the axes of a
//! volume, and weights the neighbors in a smooth fill.

use crate::Real;
use crate::tensor::strided::compute_row_major_strides;

/// The most positions that are sampled. With 90% missing, about 650 of them have a known neighbor.
const MAX_SAMPLE_COUNT: usize = 1 << 16;

/// The lags that are tried in turn. A regular mask may have no known pair at the first.
const LAGS: [usize; 5] = [1, 2, 3, 4, 8];

/// The fewest pairs for an estimate.
const MIN_PAIR_COUNT: usize = 16;

/// The fraction of the largest differences that is left out, so that outliers decide nothing.
const TRIMMED_FRACTION: f64 = 0.05;

/// The lower bound of a relative roughness.
const MIN_ROUGHNESS: f64 = 1e-3;

/// Returns at most [`MAX_SAMPLE_COUNT`] offsets below `len`, with no period that an axis could share.
pub(crate) fn sample_offsets(len: usize) -> impl Iterator<Item = usize> {
    let step = std::f64::consts::GOLDEN_RATIO;
    (0..len.min(MAX_SAMPLE_COUNT)).map(move |index| match len <= MAX_SAMPLE_COUNT {
        true => index,
        false => ((index as f64 * step).fract() * len as f64) as usize,
    })
}

/// Returns the trimmed mean squared difference of adjacent values along each axis of `plane`,
/// relative to the largest. An axis without enough known pairs gets 1.
pub(super) fn measure_roughness<T: Real>(
    plane: &[T],
    missing: Option<&[bool]>,
    extent: &[usize],
) -> Vec<f64> {
    let is_known = |offset: usize| missing.is_none_or(|missing| !missing[offset]);
    let offsets: Vec<usize> = sample_offsets(plane.len()).filter(|&at| is_known(at)).collect();
    let measure_lag = |length: usize, stride: usize, lag: usize| {
        let mut differences: Vec<f64> = offsets
            .iter()
            .filter(|&&at| at / stride % length + lag < length && is_known(at + lag * stride))
            .map(|&at| (plane[at + lag * stride].to_double() - plane[at].to_double()).abs())
            .collect();
        (differences.len() >= MIN_PAIR_COUNT).then(|| {
            let rank = ((differences.len() - 1) as f64 * (1.0 - TRIMMED_FRACTION)) as usize;
            let (kept, &mut bound, _) = differences.select_nth_unstable_by(rank, f64::total_cmp);
            let scale = bound.clamp(f64::MIN_POSITIVE, f64::MAX);
            let energy: f64 = kept.iter().map(|&value| (value / scale).min(1.0).powi(2)).sum();
            // The variance of a random walk is proportional to the lag.
            scale * (energy / (rank * lag) as f64).sqrt()
        })
    };
    let deviations: Vec<Option<f64>> = extent
        .iter()
        .zip(compute_row_major_strides(extent))
        .map(|(&length, stride)| LAGS.iter().find_map(|&lag| measure_lag(length, stride, lag)))
        .collect();
    let largest = deviations.iter().flatten().fold(f64::MIN_POSITIVE, |a, &b| a.max(b));
    let normalize = |deviation: f64| (deviation / largest).powi(2).max(MIN_ROUGHNESS);
    deviations.into_iter().map(|deviation| deviation.map_or(1.0, normalize)).collect()
}
