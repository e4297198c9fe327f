//! Denoising never moves the data away from the truth, and keeps small features.

use proptest::prelude::*;
use tubal::prelude::*;

use super::scenes::*;
use crate::support::check_property;

const SIDE: usize = 64;

/// A signal that occupies the high frequencies, as noise does.
#[derive(Clone, Copy, Debug)]
enum Pattern {
    /// Glyphs of random pixels on a background, clipped to 8 bits.
    Text {
        background: f32,
    },
    Tones {
        count: usize,
    },
    Chirp {
        rate: f32,
    },
    Sawtooth {
        frequency: f32,
    },
    Grating {
        frequencies: [f32; 2],
    },
    BayerMosaic,
    /// A random tile, repeated.
    Tiles {
        period: usize,
    },
    /// Random black and white squares.
    Bits {
        side: usize,
    },
    /// A Gaussian random field.
    Texture,
    /// A nearly white natural texture.
    Grass {
        contrast_spread: f32,
    },
    /// The same beside a darker flat region, which resembles photon noise or a varying level.
    Lawn,
    /// A small crop of nearly Gaussian grass, whose flattest patches may be white by chance.
    GrassCrop {
        side: usize,
    },
    /// Such grass on a slope, over half of the image. It resembles a step in the level.
    ShadedLawn,
    /// A square of white Gaussian texture without a scene. On a darker page it would be photon noise.
    WhiteSquare,
    /// A randomly dithered ramp on a page.
    Dithering,
}

fn make_pattern(pattern: Pattern, seed: u64) -> Tensor<f32, 4> {
    let random = Tensor::<f32, 2>::random([SIDE; 2], seed);
    let make_image = |get_value: &dyn Fn(usize, usize) -> f32| {
        Tensor::from_fn([1, 1, SIDE, SIDE], |[.., y, x]| get_value(y, x))
    };
    let make_series = |get_value: &dyn Fn(f64) -> f64| {
        Tensor::from_fn([1, 1, 1, SIDE * SIDE], |[.., t]| get_value(t as f64) as f32)
    };
    match pattern {
        Pattern::Text { background } => make_image(&|y, x| {
            let is_ink = y % 16 < 8 && x >= 12 && random[[x, y]] > 0.0;
            if is_ink {
                (128.0 + 50.0 * random[[y, x]]).round().clamp(0.0, 255.0)
            } else {
                background
            }
        }),
        Pattern::Tones { count } => make_series(&|t| {
            (0..count)
                .map(|tone| 40.0 * (t * f64::from(10.0 * random[[0, tone]]) + tone as f64).sin())
                .sum()
        }),
        Pattern::Chirp { rate } => make_series(&|t| 100.0 * (f64::from(rate) * t * t).sin()),
        Pattern::Sawtooth { frequency } => {
            make_series(&|t| 200.0 * (f64::from(frequency) * t).fract())
        }
        Pattern::Grating { frequencies: [a, b] } => {
            make_image(&|y, x| 80.0 * (a * y as f32 + b * x as f32).sin())
        }
        Pattern::BayerMosaic => {
            let scene = make_scene([1, 1, SIDE, SIDE]);
            make_image(&|y, x| scene[[0, 0, y, x]] * [0.4, 1.0, 0.7][y % 2 + x % 2])
        }
        Pattern::Tiles { period } => make_image(&|y, x| 50.0 * random[[y % period, x % period]]),
        Pattern::Bits { side } => {
            make_image(&|y, x| 255.0 * f32::from(random[[y / side, x / side]] > 0.0))
        }
        Pattern::Texture => make_blurred_noise([SIDE; 2], seed) * 40.0,
        Pattern::Grass { contrast_spread } => make_grass(96, contrast_spread, seed),
        Pattern::Lawn => {
            let grass = make_grass(SIDE, 0.2, seed);
            make_image(&|y, x| if x < SIDE / 2 { 40.0 } else { 150.0 + grass[[0, 0, y, x]] })
        }
        Pattern::GrassCrop { side } => make_grass(side, 0.1, seed),
        Pattern::ShadedLawn => {
            let grass = make_grass(SIDE, 0.0, seed);
            make_image(&|y, x| x as f32 + if y < SIDE / 2 { 0.0 } else { grass[[0, 0, y, x]] })
        }
        Pattern::Dithering => make_image(&|y, x| {
            let is_white = random[[x, y]] < (x as f32 - 32.0) / 40.0;
            if y < 20 { 200.0 } else { 255.0 * f32::from(is_white) }
        }),
        Pattern::WhiteSquare => make_image(&|y, x| {
            if y.min(x) < 20 { 240.0 } else { 150.0 + 20.0 * random[[x, y]] }
        }),
    }
}

fn assert_error_does_not_grow(pattern: Pattern, sigma: f32, seed: u64) {
    let clean = make_pattern(pattern, seed);
    let mut noisy = Tensor::random(clean.shape(), seed + 1) * sigma + &clean;
    if let Pattern::Text { .. } = pattern {
        noisy = noisy.map(|value| value.round().clamp(0.0, 255.0));
    }
    let denoised = Denoise::new().run(&noisy).unwrap();
    let [before, after] = [&noisy, &denoised.signals].map(|signal| (signal - &clean).norm());
    // The filter's rounding and the leakage of a noise-free chirp stay below the second term.
    assert!(
        after <= 1.01 * before + 1e-3 * clean.norm(),
        "{pattern:?} at sigma {sigma}, estimated as {}: error {after}, from {before}",
        denoised.noise[[0, 0]]
    );
}

fn check_patterns(patterns: impl Strategy<Value = Pattern>) {
    let sigmas = prop_oneof![1 => Just(0.0f32), 5 => (0.0f32..5.5).prop_map(f32::exp2)];
    check_property(12, (patterns, sigmas, 0u64..1000), &|(pattern, sigma, seed)| {
        assert_error_does_not_grow(pattern, sigma, seed)
    });
}

#[test]
fn error_of_text_does_not_grow() {
    check_patterns(
        prop::sample::select(vec![0.0, 200.0, 255.0])
            .prop_map(|background| Pattern::Text { background }),
    );
}

#[test]
fn error_of_tones_does_not_grow() {
    check_patterns(prop_oneof![
        (1usize..16).prop_map(|count| Pattern::Tones { count }),
        (1e-4f32..1e-3).prop_map(|rate| Pattern::Chirp { rate }),
        (0.01f32..0.1).prop_map(|frequency| Pattern::Sawtooth { frequency }),
    ]);
}

#[test]
fn continuous_values_are_not_taken_for_photon_counts() {
    // The gap between its two least values would pass for a gain.
    assert_error_does_not_grow(Pattern::Chirp { rate: 0.00076108554 }, 35.457275, 856);
}

#[test]
fn error_of_textures_does_not_grow() {
    check_patterns(prop_oneof![
        [0.5f32..3.1, -3.1f32..3.1].prop_map(|frequencies| Pattern::Grating { frequencies }),
        Just(Pattern::BayerMosaic),
        (2usize..20).prop_map(|period| Pattern::Tiles { period }),
        (1usize..4).prop_map(|side| Pattern::Bits { side }),
        Just(Pattern::Texture),
    ]);
}

#[test]
fn error_of_natural_textures_does_not_grow() {
    let patterns = prop_oneof![
        (0.3f32..0.9).prop_map(|contrast_spread| Pattern::Grass { contrast_spread }),
        Just(Pattern::Lawn),
    ];
    let sigmas = (0.0f32..4.5).prop_map(f32::exp2);
    check_property(12, (patterns, sigmas, 0u64..1000), &|(pattern, sigma, seed)| {
        assert_error_does_not_grow(pattern, sigma, seed)
    });
}

#[test]
fn error_of_small_or_bounded_textures_does_not_grow() {
    let patterns = prop_oneof![
        2 => (32usize..64).prop_map(|side| Pattern::GrassCrop { side }),
        1 => Just(Pattern::ShadedLawn),
        1 => Just(Pattern::WhiteSquare),
        1 => Just(Pattern::Dithering),
    ];
    let sigmas = (0.0f32..2.5).prop_map(f32::exp2);
    check_property(16, (patterns, sigmas, 0u64..1000), &|(pattern, sigma, seed)| {
        assert_error_does_not_grow(pattern, sigma, seed)
    });
}

#[test]
fn error_of_unrelated_bands_does_not_grow() {
    let bands = Vec::from_iter((0..8).map(|seed| make_grass(SIDE, 0.3, seed)));
    let clean = Tensor::from_fn([8, 1, SIDE, SIDE], |[band, _, y, x]| bands[band][[0, 0, y, x]]);
    let noisy = Tensor::random(clean.shape(), 8) + &clean;
    let ratio = compute_error_ratio(&Denoise::new().run(&noisy).unwrap().signals, &noisy, &clean);
    assert!(ratio < 1.01, "{ratio}");
}

#[test]
fn noise_on_tones_and_mosaics_is_removed() {
    for pattern in [Pattern::Tones { count: 2 }, Pattern::BayerMosaic, Pattern::Tiles { period: 9 }]
    {
        let clean = make_pattern(pattern, 3);
        let noisy = add_noise(&clean, 5.0);
        let ratio =
            compute_error_ratio(&Denoise::new().run(&noisy).unwrap().signals, &noisy, &clean);
        assert!(ratio < 0.65, "{pattern:?}: {ratio}");
    }
}

#[test]
fn rare_spectrum_outside_the_subspace_is_kept() {
    let clean = make_cube(48, 40);
    let mut noisy = add_noise(&clean, 10.0);
    let baseline = Denoise::new().run(&noisy).unwrap();
    assert!(baseline.noise_model.component_counts()[0] <= 4);
    assert!(compute_error_ratio(&baseline.signals, &noisy, &clean) < 0.2);
    let bands = [5, 17, 18, 40];
    bands.iter().for_each(|&band| noisy[[band, 0, 11, 23]] += 55.0);
    let difference = Denoise::new().run(&noisy).unwrap().signals - baseline.signals;
    let retained =
        bands.iter().map(|&band| difference[[band, 0, 11, 23]]).sum::<f32>() / (4.0 * 55.0);
    assert!(retained > 0.8, "{retained}");
}

#[test]
fn subspace_of_many_bands_is_found() {
    let clean = make_cube(300, 24);
    let noisy = add_noise(&clean, 10.0);
    let denoised = Denoise::new().sigma(10.0).run(&noisy).unwrap();
    assert_eq!(denoised.noise_model.component_counts(), [3]);
    assert!(compute_error_ratio(&denoised.signals, &noisy, &clean) < 0.13);
}

#[test]
fn faint_spot_on_a_flat_background_is_kept() {
    let clean = Tensor::from_fn([1, 1, SIDE, SIDE], |[.., y, x]| {
        3.5 * (-((y as f32 - 30.0).powi(2) + (x as f32 - 21.0).powi(2)) / 2.88).exp()
    });
    let peak = Denoise::new().run(&add_noise(&clean, 1.0)).unwrap().signals[[0, 0, 30, 21]];
    assert!(peak > 0.45 * 3.5, "{peak}");
}

#[test]
fn puncta_at_low_counts_are_kept() {
    // Sixteen puncta of 2 photons on a background of 0.3.
    let clean = Tensor::from_fn([1, 1, SIDE, SIDE], |[.., y, x]| {
        let [row, column] = [y, x].map(|index| (index % 16) as f32 - 8.0);
        0.3 + 2.0 * (-(row * row + column * column) / 2.0).exp()
    });
    let noisy = draw_photons(&clean, 1.0);
    let denoised = Denoise::new().run(&noisy).unwrap().signals;
    let peaks = (0..16).map(|index| denoised[[0, 0, 8 + index / 4 * 16, 8 + index % 4 * 16]]);
    let retained = (peaks.sum::<f32>() / 16.0 - 0.3) / 2.0;
    assert!(retained > 0.3, "{retained}");
    assert!(compute_error_ratio(&denoised, &noisy, &clean) < 0.4);
}

#[test]
fn large_offset_changes_nothing() {
    let noisy = add_noise(&make_scene([1, 1, SIDE, SIDE]), 10.0).cast::<f64>();
    let settings = Denoise::new().method(tubal::restore::Method::Odct);
    let expected = settings.run(&noisy).unwrap().signals;
    let actual = settings.run(&noisy.map(|value| value + 1e12)).unwrap().signals;
    let change = (actual.map(|value| value - 1e12) - expected).norm() / SIDE as f64;
    assert!(change < 0.5, "{change}");
}

#[test]
fn missing_and_fill_values_are_copied_and_affect_only_their_neighbourhood() {
    let clean = make_scene([3, 1, SIDE, 48]);
    let noisy = add_noise(&clean, 10.0);
    let measure_error = |signals: &Tensor<f32, 4>| {
        (signals.slice(2, 24..).unwrap() - clean.slice(2, 24..).unwrap()).norm()
    };
    let expected = measure_error(&Denoise::new().run(&noisy).unwrap().signals);
    for fill_value in [f32::NAN, f32::NEG_INFINITY, f32::MAX, -9999.0] {
        let is_filled = |[channel, _, y, x]: [usize; 4]| channel < 2 && y < 6 && x < 8;
        let filled = Tensor::from_fn(noisy.shape(), |index| {
            if is_filled(index) { fill_value } else { noisy[index] }
        });
        let denoised = Denoise::new().run(&filled).unwrap().signals;
        for index in tubal::tensor::indices(noisy.shape()) {
            let is_copied = denoised[index].to_bits() == fill_value.to_bits()
                || (denoised[index] - fill_value).abs() < 50.0;
            assert!(
                if is_filled(index) {
                    is_copied
                } else {
                    (denoised[index] - clean[index]).abs() < 100.0
                },
                "{fill_value} at {index:?}: {}",
                denoised[index]
            );
        }
        assert!(measure_error(&denoised) < 1.25 * expected, "{fill_value}");
    }
}

#[test]
fn data_without_known_values_is_copied() {
    for shape in [[1, 1, 20, 20], [10, 2, 8, 8]] {
        let signals = Tensor::from_fn(shape, |_| f32::NAN);
        for settings in [Denoise::new(), Denoise::new().sigma(1.0), Denoise::new().outliers(true)] {
            assert!(
                settings
                    .run(&signals)
                    .unwrap()
                    .signals
                    .as_slice()
                    .iter()
                    .all(|value| value.is_nan())
            );
        }
    }
}
