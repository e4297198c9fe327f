//! Patches, noise estimates and denoising.

mod fidelity;
mod noise_model;
mod outliers;
mod scenes;

use proptest::prelude::*;
use tubal::Error;
use tubal::prelude::*;
use tubal::restore::{Method, Protocol};
use tubal::signal::psnr;
use tubal::tensor::indices;

use self::scenes::{add_noise, draw_photons, make_scene};
use crate::support::{assert_close, assert_error, assert_within, check_property};

fn assert_patches_match_definition<const N: usize>(max_length: usize) {
    let axis = (1..=max_length)
        .prop_flat_map(|length| (Just(length), 1..=length.min(9)))
        .prop_flat_map(|(length, size)| (Just(length), Just(size), 1..=size));
    check_property(8, prop::collection::vec(axis, N), &|axes| {
        let [extent, size, stride]: [[usize; N]; 3] =
            [0, 1, 2].map(|part| std::array::from_fn(|axis| <[usize; 3]>::from(axes[axis])[part]));
        let tensor = Tensor::<f64, N>::random(extent, 0);
        let patches = Patches::new(size).stride(stride);
        let is_patch_start = |start: &[usize; N]| {
            (0..N).all(|axis| {
                start[axis] + size[axis] == extent[axis]
                    || (start[axis] + size[axis] < extent[axis]
                        && start[axis].is_multiple_of(stride[axis]))
            })
        };
        // Replacing each patch with its first value reveals which patches contribute to each
        // sample.
        let columns = patches.extract(&tensor).unwrap();
        let mut sums = Tensor::zeros(extent);
        let mut counts = Tensor::<f64, N>::zeros(extent);
        assert_eq!(columns.shape()[1], indices(extent).filter(is_patch_start).count());
        for (column, start) in indices(extent).filter(is_patch_start).enumerate() {
            for (row, step) in indices(size).enumerate() {
                let index = std::array::from_fn(|axis| start[axis] + step[axis]);
                assert_eq!(columns[[row, column]], tensor[index]);
                sums[index] += tensor[start];
                counts[index] += 1.0;
            }
        }
        let averaged = patches.average(&tensor, |batch| {
            Ok(Tensor::from_fn(batch.shape(), |[_, column]| batch[[0, column]]))
        });
        assert_close(
            &averaged.unwrap(),
            &sums.zip(&counts, |sum: f64, count| sum / count).unwrap(),
        );
    });
}

#[test]
fn patches_of_any_order_cover_every_sample() {
    assert_patches_match_definition::<1>(40_000);
    assert_patches_match_definition::<2>(200);
    assert_patches_match_definition::<4>(9);
}

fn measure_psnr_gain<const N: usize>(
    settings: &Denoise,
    clean: &Tensor<f32, N>,
    noisy: &Tensor<f32, N>,
) -> f64 {
    psnr(&settings.run(noisy).unwrap().signals, clean, 255.0).unwrap()
        - psnr(noisy, clean, 255.0).unwrap()
}

fn measure_default_gain<const N: usize>(shape: [usize; N]) -> f64 {
    measure_psnr_gain(&Denoise::new(), &make_scene(shape), &add_noise(&make_scene(shape), 20.0))
}

#[test]
fn defaults_denoise_data_of_any_order() {
    let gains = [
        measure_default_gain([1, 1, 3000]),
        measure_default_gain([1, 1, 90, 101]),
        measure_default_gain([3, 2, 70, 64]),
        measure_default_gain([1, 1, 40, 45, 6]),
        measure_default_gain([1, 1, 300, 3]),
    ];
    assert!(
        gains.iter().zip([5.0, 8.0, 10.0, 7.0, 5.0]).all(|(&gain, min_gain)| gain > min_gain),
        "{gains:?}"
    );
}

#[test]
fn every_method_denoises_under_both_protocols() {
    let clean = make_scene([1, 1, 64, 64]);
    for method in [Method::Odct, Method::KSvd, Method::SuKro, Method::SuKroAdmm, Method::SeDiL] {
        for protocol in [Protocol::Refined, Protocol::Paper] {
            let settings = Denoise::new()
                .sigma(20.0)
                .method(method)
                .protocol(protocol)
                .patch([5, 5])
                .training_patches(1500);
            let gain = measure_psnr_gain(&settings, &clean, &add_noise(&clean, 20.0));
            assert!(gain > 5.0, "{method:?}, {protocol:?}: {gain}");
        }
    }
}

#[test]
fn noise_is_estimated_and_removed_per_band() {
    let clean = make_scene([24, 1, 48, 48]);
    let get_band_sigma = |band: usize| 1.0 + (band * 7 % 25) as f32;
    let noise = Tensor::<f32, 4>::random(clean.shape(), 1);
    let noisy = Tensor::from_fn(clean.shape(), |index| {
        clean[index] + get_band_sigma(index[0]) * noise[index]
    });
    let denoised = Denoise::new().run(&noisy).unwrap();
    for band in 0..24 {
        let error =
            (denoised.signals.at(0, band).unwrap() - clean.at(0, band).unwrap()).norm() / 48.0;
        let estimated_sigma = denoised.noise[[band, 0]] as f32;
        assert!(
            (estimated_sigma / get_band_sigma(band) - 1.0).abs() < 0.2
                && error < 0.9 * get_band_sigma(band),
            "band {band}: {estimated_sigma}, {error}"
        );
    }
}

#[test]
fn signal_dependent_noise_gain_is_close_to_white_noise_gain() {
    let clean = make_scene([1, 1, 160, 160]);
    let signal_dependent = clean
        .zip(&Tensor::<f32, 4>::random(clean.shape(), 1), |value, noise| {
            value + noise * (3.0 * value).sqrt()
        })
        .unwrap();
    let white = add_noise(&clean, (&signal_dependent - &clean).norm() / 160.0);
    let gains =
        [signal_dependent, white].map(|noisy| measure_psnr_gain(&Denoise::new(), &clean, &noisy));
    assert!(gains[0] > 0.85 * gains[1], "{gains:?}");
}

#[test]
fn low_photon_counts_preserve_mean_intensity() {
    for mean in [0.1, 0.4, 1.5] {
        let clean = make_scene([1, 1, 128, 128]);
        let clean = &clean * (mean * clean.len() as f32 / clean.sum());
        let counts = draw_photons(&clean, 1.0);
        let denoised = Denoise::new().run(&counts).unwrap().signals;
        let intensity_ratio = denoised.sum() / counts.sum();
        assert!((intensity_ratio - 1.0).abs() < 0.05, "{intensity_ratio} of {mean}");
        assert_within(&denoised, &clean, 0.35);
    }
}

#[test]
fn chroma_texture_is_not_classified_as_noise() {
    let texture = Tensor::<f32, 3>::random([3, 33, 33], 2);
    let clean = Tensor::from_fn([3, 1, 64, 64], |[channel, _, y, x]| {
        let corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
            .map(|[i, j]| texture[[channel, (y + i) / 2, (x + j) / 2]]);
        128.0 + 8.0 * corners.iter().sum::<f32>()
    });
    let gain = measure_psnr_gain(&Denoise::new(), &clean, &add_noise(&clean, 10.0));
    assert!(gain > 0.5, "{gain}");
}

#[test]
fn clipping_bias_is_removed() {
    let clean = make_scene([1, 1, 160, 160]).map(|value| (value - 110.0).max(0.0));
    let white = add_noise(&clean, 20.0);
    let gains = [white.map(|value| value.max(0.0)), white]
        .map(|noisy| measure_psnr_gain(&Denoise::new(), &clean, &noisy));
    assert!(gains[0] > 0.67 * gains[1], "{gains:?}");
}

#[test]
fn result_is_invariant_to_scale_and_thread_count() {
    let noisy = add_noise(&make_scene([1, 1, 150, 40]), 20.0);
    let run_scaled = |thread_count, scale: f32| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        pool.install(|| Denoise::new().run(&(&noisy * scale))).unwrap().signals / scale
    };
    assert!(run_scaled(1, 1.0) == run_scaled(3, 2f32.powi(-70)));
}

#[test]
fn noise_free_data_is_preserved() {
    let flat = Tensor::from_fn([3, 1, 20, 20], |_| 7.0f32);
    let smooth = make_scene([3, 1, 64, 64]);
    assert_eq!(Denoise::new().run(&flat).unwrap().signals, flat);
    assert_eq!(Denoise::new().sigma(0.0).run(&smooth).unwrap().signals, smooth);
    assert_within(&Denoise::new().run(&smooth).unwrap().signals, &smooth, 1e-3);
}

#[test]
fn denoise_and_patches_reject_invalid_input() {
    let noisy = Tensor::<f32, 4>::random([1, 1, 40, 50], 0);
    let new_settings = Denoise::new;
    assert_error!(
        new_settings().sigma(-1.0).run(&noisy),
        Error::InvalidParameter { name: "sigma", value, .. } if value == "-1.0"
    );
    assert_error!(
        new_settings().patch([41, 8]).run(&noisy),
        Error::InvalidParameter { name: "patch", value, requirement }
            if value == "[41, 8]" && requirement.contains("[40, 50]")
    );
    assert_error!(
        new_settings().patch([40, 40]).run(&noisy),
        Error::InvalidParameter { name: "patch", value, .. } if value == "[40, 40]"
    );
    assert_error!(
        new_settings().training_patches(0).run(&noisy),
        Error::InvalidParameter { name: "training_patches", value, .. } if value == "0"
    );
    assert_error!(
        new_settings().run(&noisy.slice(2, ..1).unwrap().slice(3, ..2).unwrap()),
        Error::InvalidShape { name: "signals", .. }
    );
    assert_error!(
        Patches::new([1, 1, 4, 4]).stride([1, 1, 5, 1]).extract(&noisy),
        Error::InvalidParameter { name: "stride", value, .. } if value == "[1, 1, 5, 1]"
    );
    assert_error!(
        Patches::new([1, 1, 4, 4]).sample(&noisy, 0, 0),
        Error::InvalidParameter { name: "count", value, .. } if value == "0"
    );
}

#[cfg(feature = "cli")]
#[test]
fn cli_estimates_the_noise_and_reuses_a_saved_model() {
    use tubal::io::{Array, ElementType};
    let fixture = crate::cli::fixture::CliFixture::new();
    let clean = make_scene([1, 1, 80, 90]) * 200.0;
    let noisy = add_noise(&clean, 2000.0).reshape([80, 90]).unwrap();
    fixture.write_array("noisy.png", Array::from(noisy).cast(ElementType::U16).unwrap());
    let metrics = fixture.run("denoise noisy.png --save model.npz -o first.png");
    assert!((metrics["sigma"][0].as_f64().unwrap() / 2000.0 - 1.0).abs() < 0.1);
    assert_eq!(fixture.read_array("first.png").element(), ElementType::U16);
    assert!(fixture.path("model-atoms.png").exists());
    fixture.assert_fails("denoise noisy.png --save ./a.npz -o a.npz", 2, &["same file"]);
    fixture.assert_fails("denoise noisy.png --save a.npz -o a-atoms.png", 2, &["same file"]);

    fixture.run("denoise noisy.png --model model.npz -o again.npy");
    let [first, second] = ["first.png", "again.npy"]
        .map(|name| fixture.read_array(name).into_tensor::<f32, 2>().unwrap());
    assert_within(&second, &first, 1e-3);
    assert!((first - clean.reshape([80, 90]).unwrap()).norm() < 0.5 * 2000.0 * 7200f32.sqrt());

    fixture.write_array("cube.npy", Tensor::<f32, 3>::random([9, 9, 9], 0));
    fixture.assert_fails("denoise cube.npy", 2, &["--axes"]);
    fixture.assert_fails("denoise noisy.png --sigma -1", 2, &["sigma", "negative"]);
    fixture.assert_fails("denoise noisy.png --patch 81x2", 1, &["noisy.png", "larger"]);
}
