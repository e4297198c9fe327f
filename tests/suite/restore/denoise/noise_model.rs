//! Estimation and reuse of noise models.

use tubal::Error;
use tubal::prelude::*;
use tubal::restore::NoiseModel;

use super::scenes::*;
use crate::support::assert_error;

fn estimate_noise<const N: usize>(noisy: &Tensor<f32, N>) -> NoiseModel {
    Denoise::new().estimate_noise(noisy).unwrap()
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual / expected - 1.0).abs() < tolerance, "{actual}, expected {expected}");
}

/// Returns a scene, and the same with noise that rises from 4 on the left to 16 on the right.
fn make_varying_noise(height: usize) -> [Tensor<f32, 4>; 2] {
    let clean = make_scene([1, 1, height, 160]);
    let noise = Tensor::<f32, 4>::random(clean.shape(), 1);
    let noisy = Tensor::from_fn(clean.shape(), |index| {
        clean[index] + (4.0 + 0.075 * index[3] as f32) * noise[index]
    });
    [clean, noisy]
}

#[test]
fn white_noise_has_only_a_sigma() {
    let model = estimate_noise(&add_noise(&make_scene([3, 1, 96, 96]), 7.0));
    model.sigma().as_slice().iter().for_each(|&sigma| assert_near(sigma, 7.0, 0.08));
    assert_eq!(model.gain().norm_max(), 0.0);
    assert_eq!(model.level_ranges(), [[1.0; 2]]);
    assert_eq!(model.correlations(), [0.0]);
}

#[test]
fn sigma_is_measured_in_clipped_and_incomplete_data() {
    let noise = Tensor::<f32, 4>::random([1, 1, 96, 96], 0) * 3.0;
    assert_near(estimate_noise(&noise.map(|value| value.min(0.0))).sigma()[[0, 0]], 3.0, 0.1);
    let noisy = make_scene(noise.shape()) + &noise;
    let draws = Tensor::<f32, 4>::random(noise.shape(), 1);
    let incomplete =
        noisy.zip(&draws, |value, draw| if draw > 0.6 { f32::NAN } else { value }).unwrap();
    assert_near(estimate_noise(&incomplete).sigma()[[0, 0]], 3.0, 0.2);
}

#[test]
fn camera_noise_has_a_gain_and_leaves_no_dark_speckles() {
    let clean = make_scene([1, 1, 128, 128]).map(|value| 3.0 + (value - 120.0).max(0.0));
    let noisy = add_noise(&draw_photons(&clean, 2.5), 4.0).map(|value| value + 100.0);
    let denoised = Denoise::new().run(&noisy).unwrap();
    assert_near(denoised.noise_model.gain()[[0, 0]], 2.5, 0.15);
    assert_near(denoised.noise_model.offset()[[0, 0]], 100.0 - 16.0 / 2.5, 0.03);
    let min = denoised.signals.as_slice().iter().copied().fold(f32::INFINITY, f32::min);
    assert!(min > 103.0 - 10.0, "{min}");
    assert!((denoised.signals.sum() - noisy.sum()).abs() < 0.2 * noisy.len() as f32);
}

#[test]
fn varying_level_is_estimated_and_removed() {
    let [clean, noisy] = make_varying_noise(96);
    let denoised = Denoise::new().run(&noisy).unwrap();
    let [low, high] = denoised.noise_model.level_ranges()[0];
    assert!(high > 2.3 * low, "{low} to {high}");
    assert!(compute_error_ratio(&denoised.signals, &noisy, &clean) < 0.33);
}

#[test]
fn step_in_the_level_is_located_and_removed() {
    let clean = make_scene([1, 1, 64, 112]);
    let noise = Tensor::<f32, 4>::random(clean.shape(), 1);
    let noisy = Tensor::from_fn(clean.shape(), |index| {
        clean[index] + if index[3] < 54 { 3.0 } else { 15.0 } * noise[index]
    });
    let denoised = Denoise::new().run(&noisy).unwrap();
    let [low, high] = denoised.noise_model.level_ranges()[0];
    assert_near(high / low, 5.0, 0.3);
    for columns in [0..48, 60..72, 72..112] {
        let [denoised, noisy, clean] = [&denoised.signals, &noisy, &clean]
            .map(|image| image.slice(3, columns.clone()).unwrap());
        let ratio = (denoised - clean).norm() / (noisy - clean).norm();
        assert!(ratio < 0.5, "{columns:?}: {ratio}");
    }
}

#[test]
fn speckle_is_estimated_and_removed_without_bias() {
    let clean = make_scene([1, 1, 80, 80]).map(|value| value * value / 100.0);
    for look_count in [1.0, 4.0, 30.0] {
        let noisy = draw_speckle(&clean, look_count);
        let denoised = Denoise::new().run(&noisy).unwrap();
        assert_near(denoised.noise_model.speckle()[[0, 0]], f64::from(look_count).powf(-0.5), 0.15);
        assert_eq!(denoised.noise_model.gain()[[0, 0]], 0.0);
        assert_near(denoised.signals.sum().into(), noisy.sum().into(), 0.04);
        let ratio = compute_error_ratio(&denoised.signals, &noisy, &clean);
        assert!(ratio < 0.4, "{look_count} looks: {ratio}");
    }
}

#[test]
fn two_regions_do_not_show_speckle() {
    let texture = Tensor::<f32, 4>::random([1, 1, 64, 64], 0);
    let clean = Tensor::from_fn(texture.shape(), |index @ [.., y, x]| {
        if y.min(x) < 20 { 40.0 } else { 150.0 + 20.0 * texture[index] }
    });
    assert_eq!(estimate_noise(&add_noise(&clean, 1.0)).speckle()[[0, 0]], 0.0);
}

#[test]
fn noise_that_is_correlated_between_bands_is_removed() {
    let clean = make_cube(12, 48);
    let white = Tensor::<f32, 3>::random([14, 48, 48], 1);
    let noisy = Tensor::from_fn(clean.shape(), |index @ [band, _, y, x]| {
        let neighbours = white[[band, y, x]] + white[[band + 2, y, x]];
        clean[index] + 4.0 * (neighbours + 2.0 * white[[band + 1, y, x]])
    });
    let denoised = Denoise::new().run(&noisy).unwrap();
    assert_near(denoised.noise[[4, 0]], 4.0 * 6f64.sqrt(), 0.2);
    let ratio = compute_error_ratio(&denoised.signals, &noisy, &clean);
    assert!(ratio < 0.5, "{ratio}");
}

#[test]
fn chroma_shows_the_noise_under_a_grey_texture() {
    let grass = make_grass(64, 0.5, 0);
    let clean = Tensor::from_fn([3, 1, 64, 64], |[.., y, x]| grass[[0, 0, y, x]]);
    let model = estimate_noise(&add_noise(&clean, 4.0));
    model.sigma().as_slice().iter().for_each(|&sigma| assert_near(sigma, 4.0, 0.08));
}

#[test]
fn smooth_field_under_white_noise_is_not_correlated_noise() {
    let clean = make_scene([1, 1, 128, 128]) + make_blurred_noise([128; 2], 0) * 10.0;
    let model = estimate_noise(&add_noise(&clean, 4.0));
    assert!(model.sigma()[[0, 0]] < 1.4 * 4.0, "{}", model.sigma());
}

#[test]
fn correlated_noise_is_estimated_and_removed() {
    let clean = make_scene([1, 1, 128, 128]);
    let noisy = make_blurred_noise([128; 2], 0) * 10.0 + &clean;
    let denoised = Denoise::new().run(&noisy).unwrap();
    assert_near(denoised.noise[[0, 0]], 10.0, 0.15);
    assert_near(denoised.noise_model.correlations()[0], 2.0 / 3.0, 0.1);
    assert!(compute_error_ratio(&denoised.signals, &noisy, &clean) < 0.65);
}

#[test]
fn correlated_photon_noise_is_estimated() {
    let scene = make_scene([1, 1, 128, 128]);
    let clean = Tensor::from_fn(scene.shape(), |index| {
        1.0 + scene[index] * (index[3] as f32 / 128.0).powi(2)
    });
    let noise = make_blurred_noise([128; 2], 0);
    let noisy = clean.zip(&noise, |value, noise| value + (0.3 * value).sqrt() * noise).unwrap();
    let denoised = Denoise::new().run(&noisy).unwrap();
    // The black level is assumed, which lowers the gain.
    assert_near(denoised.noise_model.gain()[[0, 0]], 0.3, 0.5);
    assert_near(denoised.noise_model.correlations()[0], 2.0 / 3.0, 0.15);
    let ratio = compute_error_ratio(&denoised.signals, &noisy, &clean);
    assert!(ratio < 0.8, "{ratio}");
}

#[test]
fn lines_of_text_are_not_correlated_noise() {
    let ink = make_blurred_noise([64; 2], 0) * 30.0;
    let clean = Tensor::from_fn(ink.shape(), |index @ [.., y, x]| {
        2.0 * x as f32 + if y % 20 < 11 { ink[index] } else { 0.0 }
    });
    assert!(estimate_noise(&add_noise(&clean, 1.0)).sigma()[[0, 0]] < 1.4);
}

#[test]
fn tile_is_denoised_as_within_the_whole() {
    let [clean, noisy] = make_varying_noise(48);
    let whole = Denoise::new().run(&noisy).unwrap();
    let settings = Denoise::new().noise_model(whole.noise_model.clone());
    assert_eq!(settings.run_with(&whole.model, &noisy).unwrap().signals, whole.signals);

    let tile = noisy.slice(3, 64..).unwrap();
    assert_error!(settings.run(&tile), Error::InvalidData { name: "noise_model", .. });
    let settings = Denoise::new().noise_model(whole.noise_model.crop(&[0, 64], &[48, 96]).unwrap());
    let actual = settings.run_with(&whole.model, &tile).unwrap().signals;
    let expected = whole.signals.slice(3, 112..).unwrap();
    // The tile's patches lie on another grid, which changes the result by a part of its error.
    let change = (actual.slice(3, 48..).unwrap() - expected).norm();
    assert!(change < 0.5 * (expected - clean.slice(3, 112..).unwrap()).norm(), "{change}");
}

#[test]
fn clip_levels_of_one_tile_do_not_clamp_another() {
    let clean = make_scene([1, 1, 64, 64]);
    let noisy = add_noise(&clean, 5.0);
    let model = estimate_noise(&noisy.map(|value| value.clamp(105.0, 195.0)));
    assert!(model.sigma()[[0, 0]] > 2.0);
    let clean = clean * 2.0;
    let noisy = add_noise(&clean, 5.0);
    let denoised = Denoise::new().noise_model(model).run(&noisy).unwrap();
    let ratio = compute_error_ratio(&denoised.signals, &noisy, &clean);
    assert!(ratio < 0.9, "{ratio}");
}

#[test]
fn gain_is_estimated_if_dark_regions_are_textured() {
    let clean = Tensor::from_fn([1, 1, 128, 128], |[.., y, x]| {
        let phase = 0.004 * (x * x + y * y) as f32 + 0.5 * x as f32;
        let texture = 40.0 * phase.sin() * (0.37 * y as f32).sin();
        if x < 64 { 150.0 + 3.0 * x as f32 + texture } else { 1500.0 }
    });
    let noisy = draw_photons(&clean, 1.0);
    assert_near(estimate_noise(&noisy).gain()[[0, 0]], 1.0, 0.2);
}

#[test]
fn noise_model_rejects_other_data() {
    let noisy = Tensor::<f32, 4>::random([2, 2, 24, 24], 0);
    let settings = Denoise::new().noise_model(estimate_noise(&noisy));
    for axis in [0, 1] {
        assert_error!(
            settings.run(&noisy.slice(axis, ..1).unwrap()),
            Error::InvalidData { name: "noise_model", .. }
        );
    }
    assert_error!(settings.sigma(1.0).run(&noisy), Error::InvalidParameter { name: "sigma", .. });
    let model = estimate_noise(&make_varying_noise(48)[1]);
    assert_error!(model.crop(&[0, 100], &[48, 61]), Error::InvalidParameter { name: "start", .. });
}

#[cfg(feature = "io")]
#[test]
fn every_part_of_a_model_survives_its_file() {
    let scene = make_scene([1, 1, 128, 128]);
    let models = [
        estimate_noise(&make_varying_noise(48)[1]).crop(&[1, 2], &[30, 40]).unwrap(),
        estimate_noise(&(make_blurred_noise([128; 2], 0) * 10.0 + &scene)),
        estimate_noise(&draw_photons(&make_scene([2, 3, 32, 32]), 100.0)),
        estimate_noise(&draw_speckle(&scene, 4.0)),
        estimate_noise(&add_noise(&make_cube(12, 16), 5.0)),
    ];
    for model in models {
        assert_eq!(NoiseModel::from_bytes(&model.to_bytes().unwrap()).unwrap(), model);
    }
}

#[cfg(feature = "cli")]
#[test]
fn cli_saves_and_reuses_a_noise_model() {
    let fixture = crate::cli::fixture::CliFixture::new();
    fixture.write_array("noisy.npy", make_varying_noise(48)[1].clone().reshape([48, 160]).unwrap());
    fixture.write_array("other.npy", Tensor::<f32, 2>::random([48, 160], 0));
    let expected = fixture.run("denoise noisy.npy --save-noise-model noise.npz -o first.npy");
    let actual = fixture.run("denoise other.npy --noise-model noise.npz -o second.npy");
    assert!(expected["level_range"].is_array());
    assert_eq!(
        [&actual["sigma"], &actual["level_range"]],
        [&expected["sigma"], &expected["level_range"]]
    );
    fixture.assert_fails("denoise noisy.npy --noise-model noise.npz --sigma 1", 2, &["--sigma"]);
    fixture.assert_fails("denoise noisy.npy --noise-model other.npy", 1, &["noise model"]);
    fixture.assert_fails("denoise noisy.npy --save-noise-model a.npz -o a.npz", 2, &["same file"]);
}

#[cfg(feature = "cli")]
#[test]
fn cli_keeps_the_photons_of_low_counts_in_integer_formats() {
    use tubal::io::{Array, ElementType};
    let fixture = crate::cli::fixture::CliFixture::new();
    let counts =
        draw_photons(&(make_scene([1, 1, 96, 96]) / 500.0), 1.0).reshape([96, 96]).unwrap();
    let total = counts.sum();
    fixture.write_array("counts.tif", Array::from(counts).cast(ElementType::U16).unwrap());
    for (name, element) in [("out.tif", ElementType::F32), ("out.png", ElementType::U16)] {
        fixture.run(&format!("denoise counts.tif -o {name}"));
        let denoised = fixture.read_array(name);
        assert_eq!(denoised.element(), element);
        assert_near(denoised.into_tensor::<f64, 2>().unwrap().sum(), total.into(), 0.04);
    }
}

#[test]
fn clipped_region_does_not_lower_the_level_of_a_color_image() {
    let noise = Tensor::<f32, 4>::random([3, 1, 96, 96], 0);
    let image = Tensor::from_fn(noise.shape(), |index @ [channel, _, y, x]| {
        let scene = if x < 24 { 0.0 } else { (80 + 20 * channel + y + 40 * (x / 12 % 2)) as f32 };
        (scene + 10.0 * noise[index]).max(0.0)
    });
    assert_near(estimate_noise(&image).sigma()[[0, 0]], 10.0, 0.15);
}
