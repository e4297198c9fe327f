//! The powers and fourth moments of patches, and the tests that tell noise from texture by them.
//!
//! Noise has a flat spectrum and Gaussian coefficients. A natural texture has a spectrum that falls,
//! and a local variance that varies, which gives its coefficients an excess kurtosis of 1 to 4
//! (Zoran and Weiss 2009). Adding noise lowers both in proportion.

use super::sampling::find_min_max;

/// The minimum number of patches in an estimate, unless that is more than half of them.
const MIN_FLAT_PATCH_COUNT: usize = 32;
/// Those are left out whose leading power is `MAX_FLAT_SPREAD` times that of the flattest eighth, or
/// of the flattest `MIN_REFERENCE_COUNT`.
const MAX_FLAT_SPREAD: f64 = 4.0;
const MIN_REFERENCE_COUNT: usize = 4;
/// Further patches are flat if their leading power is at most this multiple of the estimate.
const MAX_FLAT_POWER_RATIO: f64 = 1.1;
/// The number of times that they are selected, each time with the new estimate.
const FLAT_ROUND_COUNT: usize = 3;
/// The maximum ratio of leading to trailing power in patches of pure noise.
const MAX_NOISE_POWER_RATIO: f64 = 2.0;

/// The flattest patches are textured as their ratio of leading to trailing power rises through this
/// range. It is 1 for white noise, and up to 1.2 after a codec.
const TEXTURED_POWER_RATIOS: [f64; 2] = [1.1, 1.4];
/// The trailing power of textured patches counts as texture in proportion to its texture score: the
/// excess kurtosis plus the relative fall from the third quarter to the last. On crops of 18
/// photographs, the median was 0.02 to 0.11 if noise had over 85% of that power, and 0.8 to 1.3 if
/// it had under 40%.
const MAX_TEXTURE_SCORE: f64 = 0.3;
/// The score of noise is below this value over the square root of the number of coefficients in
/// nine of ten samples.
const TEXTURE_SCORE_ERROR: f64 = 8.5;
/// The flattest patches of a texture may look like noise by chance, most often in a small image. So
/// the patches with up to this multiple of their leading power are tested too, among the flattest
/// quarter or the flattest `MIN_CANDIDATE_COUNT`.
const MAX_SIMILAR_POWER_RATIO: f64 = 3.0;
const MIN_CANDIDATE_COUNT: usize = 256;
/// Above this multiple of the second quarter's power, the leading power is that of a mosaic or a
/// gradient, and does not select similar patches. The flattest patches of grass reach about 4.
const MAX_LEADING_RATIO: f64 = 7.0;
/// Similar patches show texture as far as three values rise through these ranges: a score for their spectrum's
/// shape, their texture score, and the flattest patches' ratio of leading to trailing power. On 4,356
/// noisy crops of 32 to 256 pixels a side, this test cut those that a Wiener filter harmed from 125 to
/// 9. It costs 0.24 dB of 2.1 up to 64 pixels, and 0.1 dB of 2.4 above.
const SIMILAR_SHAPE_SCORES: [f64; 2] = [0.54, 0.67];
const SIMILAR_TEXTURE_SCORES: [f64; 2] = [0.15, 0.25];
const SIMILAR_POWER_RATIOS: [f64; 2] = [0.97, 1.13];
/// Their spectrum levels off if it drops this many times more into the third quarter than into the last.
const MIN_SIMILAR_KNEE_RATIO: f64 = 4.0;
/// The least noise fraction of the groups with the higher levels, if the level is to vary.
const MIN_VARYING_NOISE_FRACTION: f64 = 0.6;
/// Their maximum bimodality. Uniform noise has 0.56, and a dithered image or a bar code nearly 1.
const MAX_BIMODALITY: f64 = 0.7;

/// The statistics of a patch, or their means over several.
#[derive(Clone, Copy, Default)]
pub(super) struct PatchStats {
    /// The offset of the patch's centre in the array.
    pub(super) offset: usize,
    pub(super) mean: f64,
    /// The power where signal is expected. It ranks the patches.
    pub(super) signal_power: f64,
    /// The power where only noise is expected, independent of `signal_power` for pure noise.
    pub(super) noise_power: f64,
    /// The power in the second, third and last quarter of the eigenvectors.
    pub(super) quarter_powers: [f64; 3],
    /// The mean fourth power of the coefficients in the third and last quarter.
    pub(super) fourth_moments: [f64; 2],
    /// `1 / (kurtosis - skewness²)` of the values: 1 for two levels, and about 0.35 for Gaussian noise.
    pub(super) bimodality: f64,
    /// The number of coefficients in the last two quarters, or zero if they were not measured.
    pub(super) trailing_count: usize,
}

impl PatchStats {
    /// Returns true if the spectrum is as flat as that of noise.
    pub(super) fn is_noise(&self) -> bool {
        self.signal_power <= MAX_NOISE_POWER_RATIO * self.noise_power
    }

    /// Returns the fraction of the trailing power, from 0 to 1, that can be attributed to noise. If
    /// the spectrum `has_knee`, it levels off, and its fall is no evidence of texture.
    pub(super) fn estimate_noise_fraction(&self, has_knee: bool) -> f64 {
        let [_, third, last] = self.quarter_powers;
        if self.trailing_count == 0 || third <= 0.0 || last <= 0.0 {
            return 1.0;
        }
        let fall = if has_knee { 0.0 } else { third / last - 1.0 };
        let score = self.compute_excess_kurtosis() + fall
            - TEXTURE_SCORE_ERROR / (self.trailing_count as f64).sqrt();
        let weight = compute_ramp(self.signal_power / self.noise_power, TEXTURED_POWER_RATIOS)
            * compute_ramp(score, [0.0, MAX_TEXTURE_SCORE]);
        // The fourth moments of fill values may overflow.
        if weight.is_nan() { 1.0 } else { 1.0 - weight }
    }

    /// Returns the excess kurtosis of the trailing coefficients, or zero if it is negative.
    fn compute_excess_kurtosis(&self) -> f64 {
        let [_, third, last] = self.quarter_powers;
        let [third_moment, last_moment] = self.fourth_moments;
        ((third_moment / third.powi(2) + last_moment / last.powi(2)) / 2.0 - 3.0).max(0.0)
    }

    /// Like [`estimate_noise_fraction`](Self::estimate_noise_fraction), but from the patches that are
    /// similar to these, the flattest of the sorted `patch_stats`. Sampling error counts as texture.
    pub(super) fn estimate_similar_noise_fraction(&self, patch_stats: &[Self]) -> f64 {
        if self.signal_power > MAX_LEADING_RATIO * self.quarter_powers[0] {
            return 1.0;
        }
        let max_power = MAX_SIMILAR_POWER_RATIO * self.signal_power;
        let candidate_count = MIN_CANDIDATE_COUNT.max(patch_stats.len() / 4);
        let count = patch_stats.partition_point(|stats| stats.signal_power <= max_power);
        let similar = average_stats(&patch_stats[..count.min(candidate_count)]);
        let [second, third, last] = similar.quarter_powers;
        let kurtosis = similar.compute_excess_kurtosis();
        let [wide_fall, fall] = [second, third].map(|power| (power / last).ln());
        let has_knee = second - third > MIN_SIMILAR_KNEE_RATIO * (third - last);
        // The edges in a mosaic have kurtosis too, but a spectrum that hardly falls.
        let shape_score = wide_fall + fall + kurtosis.min(wide_fall / 2.0);
        let weight = compute_ramp(shape_score, SIMILAR_SHAPE_SCORES)
            * compute_ramp(kurtosis + if has_knee { 0.0 } else { fall }, SIMILAR_TEXTURE_SCORES)
            * compute_ramp(self.signal_power / self.noise_power, SIMILAR_POWER_RATIOS);
        if weight.is_nan() { 1.0 } else { 1.0 - weight }
    }

    /// Returns these statistics for patches that are scaled to a `noise_power` of 1.
    fn to_normalized(self) -> Self {
        let power = self.noise_power;
        Self {
            signal_power: self.signal_power / power,
            noise_power: 1.0,
            quarter_powers: self.quarter_powers.map(|value| value / power),
            fourth_moments: self.fourth_moments.map(|value| value / power / power),
            ..self
        }
    }
}

/// Returns the position of `value` in the range from `start` to `end`, clamped to `[0, 1]`.
pub(super) fn compute_ramp(value: f64, [start, end]: [f64; 2]) -> f64 {
    ((value - start) / (end - start)).clamp(0.0, 1.0)
}

/// Returns true if the `groups` of patches with the higher `noise_power` owe it to noise, and not to
/// a texture such as grass or dithering.
pub(super) fn is_variation_noise(groups: &[PatchStats]) -> bool {
    let groups = groups.iter().filter(|group| group.noise_power > 0.0);
    let [min, max] = find_min_max(&Vec::from_iter(groups.clone().map(|group| group.noise_power)));
    let upper_groups = groups.filter(|group| group.noise_power >= min.sqrt() * max.sqrt());
    is_pooled_noise(upper_groups)
}

/// Returns true if `groups`, each scaled to its positive `noise_power`, together look like noise.
pub(super) fn is_pooled_noise<'a>(groups: impl Iterator<Item = &'a PatchStats>) -> bool {
    let pooled = average_stats(&Vec::from_iter(groups.map(|group| group.to_normalized())));
    pooled.estimate_noise_fraction(false) >= MIN_VARYING_NOISE_FRACTION
        && pooled.bimodality < MAX_BIMODALITY
}

/// Returns [`PatchStats::bimodality`] for a `patch` whose mean is zero.
pub(super) fn compute_bimodality(patch: &[f64]) -> f64 {
    let [min, max] = find_min_max(patch);
    let [second, third, fourth] = [2, 3, 4].map(|order| {
        patch.iter().map(|value| (value / (max - min)).powi(order)).sum::<f64>()
            / patch.len() as f64
    });
    second.powi(3) / (fourth * second - third * third)
}

/// Averages the flattest `fraction` of `patch_stats`, which it reorders and which is not empty, and
/// all further patches that are as flat as their noise.
pub(super) fn average_flattest(patch_stats: &mut [PatchStats], fraction: f64) -> PatchStats {
    patch_stats.sort_by(|a, b| a.signal_power.total_cmp(&b.signal_power));
    let mut min_count = ((fraction * patch_stats.len() as f64) as usize)
        .max(MIN_FLAT_PATCH_COUNT.min(patch_stats.len().div_ceil(2)));
    // A page of text has fewer flat patches than that, and the others are far from flat.
    let reference_count = MIN_REFERENCE_COUNT.max(min_count / 8).min(min_count);
    let max_power = MAX_FLAT_SPREAD * patch_stats[reference_count - 1].signal_power;
    min_count = patch_stats[..min_count].partition_point(|stats| stats.signal_power <= max_power);
    // Under clipping the two powers are correlated, so the first estimate is too low.
    let mut flattest = average_stats(&patch_stats[..min_count]);
    for _ in 0..FLAT_ROUND_COUNT {
        let max_power = MAX_FLAT_POWER_RATIO * flattest.noise_power;
        let flat_count = patch_stats.partition_point(|stats| stats.signal_power <= max_power);
        flattest = average_stats(&patch_stats[..min_count.max(flat_count)]);
    }
    flattest
}

pub(super) fn average_stats(patch_stats: &[PatchStats]) -> PatchStats {
    let compute_mean = |get_field: &dyn Fn(&PatchStats) -> f64| {
        patch_stats.iter().map(get_field).sum::<f64>() / patch_stats.len() as f64
    };
    PatchStats {
        offset: 0,
        trailing_count: patch_stats.iter().map(|stats| stats.trailing_count).sum(),
        mean: compute_mean(&|stats| stats.mean),
        bimodality: compute_mean(&|stats| stats.bimodality),
        signal_power: compute_mean(&|stats| stats.signal_power),
        noise_power: compute_mean(&|stats| stats.noise_power),
        quarter_powers: [0, 1, 2].map(|index| compute_mean(&|stats| stats.quarter_powers[index])),
        fourth_moments: [0, 1].map(|index| compute_mean(&|stats| stats.fourth_moments[index])),
    }
}
