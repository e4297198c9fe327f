//! Clean signals, noise and error measures for the denoising tests.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Distribution, Gamma, Poisson};
use tubal::prelude::*;

/// Returns discs, stripes and a ramp with values from about 20 to 230, mixed differently in each
/// channel.
pub fn make_scene<const N: usize>(shape: [usize; N]) -> Tensor<f32, N> {
    Tensor::from_fn(shape, |index| {
        let get_coordinate = |axis: usize| if axis < N { index[axis] as f32 } else { 0.0 };
        let channel_weight = (0.4 * get_coordinate(0)).cos();
        let row = get_coordinate(2) + get_coordinate(4);
        let column = get_coordinate(3) + 5.0 * get_coordinate(1);
        let disc = f32::from((row % 48.0 - 24.0).hypot(column % 48.0 - 12.0) < 17.0);
        let stripes = f32::from(row % 96.0 > 60.0) * (0.7 * row + 0.4 * column).sin();
        60.0 + 90.0 * disc
            + 35.0 * channel_weight * stripes
            + 45.0 * (1.0 + (0.02 * column).sin() * channel_weight) * (1.0 - disc / 2.0)
    })
}

pub fn add_noise<const N: usize>(clean: &Tensor<f32, N>, sigma: f32) -> Tensor<f32, N> {
    Tensor::random(clean.shape(), 1) * sigma + clean
}

/// Returns `gain` times Poisson counts whose means are `clean / gain`.
pub fn draw_photons<const N: usize>(clean: &Tensor<f32, N>, gain: f32) -> Tensor<f32, N> {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let draw_count = |&mean: &f32| gain * Poisson::new(mean / gain).unwrap().sample(&mut rng);
    Tensor::from_vec(clean.shape(), clean.as_slice().iter().map(draw_count).collect::<Vec<_>>())
        .unwrap()
}

/// Returns `clean` times gamma variables of mean 1, as in a radar image of `look_count` looks.
pub fn draw_speckle(clean: &Tensor<f32, 4>, look_count: f32) -> Tensor<f32, 4> {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let gamma = Gamma::new(look_count, look_count.recip()).unwrap();
    let values = clean.as_slice().iter().map(|value| value * gamma.sample(&mut rng));
    Tensor::from_vec(clean.shape(), values.collect::<Vec<_>>()).unwrap()
}

/// Returns an image of unit-variance noise that is blurred by `[1, 2, 1]` along both axes.
pub fn make_blurred_noise([height, width]: [usize; 2], seed: u64) -> Tensor<f32, 4> {
    let white = Tensor::<f32, 2>::random([height + 2, width + 2], seed);
    Tensor::from_fn([1, 1, height, width], |[_, _, y, x]| {
        let weights = [1.0, 2.0, 1.0];
        (0..9)
            .map(|tap| weights[tap / 3] * weights[tap % 3] * white[[y + tap / 3, x + tap % 3]])
            .sum::<f32>()
            / 6.0
    })
}

/// Returns an image like one of grass: its spectrum falls gently, and its contrast varies between
/// blocks of 4×4 pixels by factors of about `exp(contrast_spread)`.
pub fn make_grass(side: usize, contrast_spread: f32, seed: u64) -> Tensor<f32, 4> {
    let white = Tensor::<f32, 2>::random([side + 1; 2], seed);
    let contrasts = make_blurred_noise([side.div_ceil(4); 2], seed + 5000);
    Tensor::from_fn([1, 1, side, side], |[.., y, x]| {
        let mix_row = |row: usize| white[[row, x]] + 0.3 * white[[row, x + 1]];
        let contrast = (contrast_spread * contrasts[[0, 0, y / 4, x / 4]]).exp();
        10.0 * contrast * (mix_row(y) + 0.3 * mix_row(y + 1))
    })
}

/// Returns a `[bands, 1, side, side]` mixture of three smooth spectra.
pub fn make_cube(band_count: usize, side: usize) -> Tensor<f32, 4> {
    let abundances = make_scene([1, 3, side, side]);
    Tensor::from_fn([band_count, 1, side, side], |[band, _, y, x]| {
        let phase = 3.0 * band as f32 / band_count as f32;
        let get_term = |material: usize| {
            abundances[[0, material, y, x]] * (1.2 + (phase * (material + 1) as f32).cos())
        };
        (0..3).map(get_term).sum()
    })
}

/// Returns the error of `denoised` as a fraction of that of `noisy`.
pub fn compute_error_ratio<const N: usize>(
    denoised: &Tensor<f32, N>,
    noisy: &Tensor<f32, N>,
    clean: &Tensor<f32, N>,
) -> f32 {
    (denoised - clean).norm() / (noisy - clean).norm()
}
