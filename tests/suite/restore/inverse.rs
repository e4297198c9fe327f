//! Deconvolution, and plug-and-play on any operator. Their images are small, and their names let
//! the portable build skip them with the other denoising tests.

use tubal::prelude::*;
use tubal::{Error, dynamic};

use crate::support::{assert_error, assert_within};

const EXTENT: [usize; 2] = [28, 32];

/// A rectangle and a slanted edge, which also extend beyond the image.
fn get_scene_value(y: isize, x: isize) -> f64 {
    let is_in_rectangle = (6..16).contains(&y) && (-9..14).contains(&x);
    50.0 + 100.0 * f64::from(is_in_rectangle) + 60.0 * f64::from(x + y / 2 > 28)
}

fn make_scene() -> Tensor<f64, 4> {
    Tensor::from_fn([1, 1, EXTENT[0], EXTENT[1]], |[.., y, x]| {
        get_scene_value(y as isize, x as isize)
    })
}

/// An asymmetric PSF with an even side, which does not sum to 1.
fn make_psf() -> Tensor<f64, 2> {
    Tensor::from_fn([4, 5], |[y, x]| (1 + y + 2 * x) as f64)
}

/// Convolves the unbounded scene by the definition, and adds noise of deviation 1.
fn make_blurred() -> Tensor<f64, 4> {
    let psf = make_psf();
    let blurred = Tensor::from_fn(make_scene().shape(), |[.., y, x]| {
        let get_term = |[i, j]: [usize; 2]| {
            psf[[i, j]]
                * get_scene_value((y + 2) as isize - i as isize, (x + 2) as isize - j as isize)
        };
        Tensor::from_fn(psf.shape(), get_term).sum() / psf.sum()
    });
    blurred + Tensor::random(make_scene().shape(), 0)
}

#[test]
fn denoising_prior_deconvolves_up_to_the_edges() {
    let blurred = make_blurred();
    let result = PlugAndPlay::new().deconvolve(&blurred, &make_psf()).unwrap();
    assert!((0.75..1.5).contains(&result.noise[[0, 0]]), "{}", result.noise);
    let error = (&result.signals - make_scene()).norm() / (&blurred - make_scene()).norm();
    assert!(error < 0.35, "{error}");
}

#[test]
fn denoising_prior_is_invariant_to_units_and_fills_masked_values() {
    let settings = PlugAndPlay::new().sigma(1.0).iterations(4);
    let is_missing = |[.., y, x]: [usize; 4]| (3 * y + x) % 11 == 0;
    let blurred = make_blurred();
    let fill = |value| {
        Tensor::from_fn(
            blurred.shape(),
            |index| if is_missing(index) { value } else { blurred[index] },
        )
    };
    let expected = settings.deconvolve(&fill(f64::NAN), &make_psf()).unwrap().signals;
    assert!((&expected - make_scene()).norm() < 0.6 * (&blurred - make_scene()).norm());
    assert_within(
        &settings.deconvolve(&fill(9.97e36), &make_psf()).unwrap().signals,
        &expected,
        1e-3,
    );

    let mut options = tubal::restore::PlugAndPlayOptions::default();
    options.sigma = Some(1e-30);
    options.iterations = Some(4);
    let data = ((fill(-500.0) + 1e6) * 1e-30).reshape(EXTENT).unwrap();
    let mask = Tensor::from_fn(EXTENT, |[y, x]| f32::from(is_missing([0, 0, y, x])));
    let (psf, mask) = (make_psf().into(), Some(mask.into()));
    let result = dynamic::deconvolve(data.into(), psf, mask, &options, &Default::default(), None);
    let actual = result.unwrap().signals.into_tensor::<f64, 2>().unwrap() * 1e30 - 1e6;
    assert_within(&actual, &expected.reshape(EXTENT).unwrap(), 1e-3);
}

#[test]
fn denoising_prior_deconvolves_motion_without_noise_and_under_shot_noise() {
    let psf = Tensor::<f64, 2>::identity([7, 7]).unwrap();
    let get_blob_value = |y: isize, x: isize| {
        1.0 + 500.0 * (((y - 24).pow(2) + (x - 24).pow(2)) as f64 / -50.0).exp()
    };
    let scenes: [fn(isize, isize) -> f64; 2] = [get_scene_value, get_blob_value];
    for (get_value, gain) in scenes.into_iter().zip([0.0, 1.0]) {
        let render = |radius: isize| {
            Tensor::from_fn([1, 1, 48, 48], |[.., y, x]| {
                let samples =
                    (-radius..=radius).map(|step| get_value(y as isize + step, x as isize + step));
                samples.sum::<f64>() / (2 * radius + 1) as f64
            })
        };
        let add_noise = |value: f64, draw: f64| value + gain * value.sqrt() * draw;
        let blurred = render(3).zip(&Tensor::random([1, 1, 48, 48], 0), add_noise).unwrap();
        let actual = PlugAndPlay::new().deconvolve(&blurred, &psf).unwrap().signals;
        let error = (actual - render(0)).norm() / (blurred - render(0)).norm();
        assert!(error < 0.5, "gain {gain}: {error}");
    }
}

#[test]
fn denoising_prior_ignores_hot_pixels_padding_and_saturation() {
    let scene = make_scene();
    let blurred = make_blurred();
    let mut damaged = Tensor::from_fn(
        scene.shape(),
        |index @ [.., y, _]| if y < 4 { 0.0 } else { blurred[index] },
    );
    damaged[[0, 0, 22, 8]] = 3000.0;
    let result = PlugAndPlay::new().deconvolve(&damaged, &make_psf()).unwrap().signals;
    assert_eq!(result.slice(2, 0..4).unwrap().norm(), 0.0);
    let measure_error =
        |image: &Tensor<f64, 4>| (image - &scene).slice(2, 4..EXTENT[0]).unwrap().norm();
    assert!(measure_error(&result) < 0.4 * measure_error(&blurred));

    // The rectangle, of 150, is clipped, but the slopes at its edges tell its height.
    let saturated = blurred.map(|value| value.min(135.0));
    let result = PlugAndPlay::new().deconvolve(&saturated, &make_psf()).unwrap().signals;
    assert!(measure_error(&result) < 0.6 * measure_error(&saturated));
}

#[test]
fn denoising_prior_does_not_take_sharp_stars_for_shot_noise() {
    let psf = Tensor::from_fn([3, 3], |[y, x]| {
        0.2f64.powi((y.abs_diff(1) + x.abs_diff(1)) as i32) / 1.96
    });
    let get_value = |y: usize, x: usize| match y % 9 == 4 && x % 9 == 4 {
        true => 20.0 + 100.0 * 1.5f64.powi((y / 9 * 4 + x / 9) as i32),
        false => 20.0,
    };
    let noise = Tensor::<f64, 4>::random([1, 1, 36, 36], 0);
    let stars = Tensor::from_fn(noise.shape(), |[.., y, x]| get_value(y, x));
    let blurred = Tensor::from_fn(noise.shape(), |index @ [.., y, x]| {
        let mean = Tensor::from_fn([3, 3], |[i, j]| {
            psf[[i, j]] * get_value((y + i + 35) % 36, (x + j + 35) % 36)
        })
        .sum();
        mean + mean.sqrt() * noise[index]
    });
    let result = PlugAndPlay::new().deconvolve(&blurred, &psf).unwrap().signals;
    assert!((result - &stars).norm() < 0.5 * (blurred - &stars).norm());
}

#[test]
fn invalid_psf_is_named() {
    let image = make_blurred();
    let settings = PlugAndPlay::new();
    assert_error!(
        settings.deconvolve(&image, &Tensor::from_fn([29, 3], |_| 1.0)),
        Error::ShapeMismatch { .. }
    );
    assert_error!(
        settings.deconvolve(&image, &Tensor::from_fn([3], |_| 1.0)),
        Error::ShapeMismatch { .. }
    );
    for psf in [
        Tensor::from_fn([1, 3], |[_, x]| x as f64 - 1.0),
        Tensor::zeros([3, 3]),
        Tensor::zeros([0, 3]),
    ] {
        assert_error!(settings.deconvolve(&image, &psf), Error::InvalidData { name: "psf", .. });
    }
    assert_error!(settings.deconvolve(&image, &(make_psf() * f64::NAN)), Error::NotFinite { .. });
    assert_error!(
        settings.deconvolve(&(image * f64::NAN), &make_psf()),
        Error::InvalidData { name: "signals", .. }
    );
}

#[test]
fn denoising_prior_recovers_an_image_from_fewer_measurements() {
    let truth = make_scene().reshape([1, 28, 32]).unwrap();
    /// Sums of adjacent pixels in every row, at three of four columns, in large units.
    struct PairSums;
    impl LinearOperator<f64> for PairSums {
        fn input_shape(&self) -> Vec<usize> {
            vec![1, 28, 32]
        }
        fn output_shape(&self) -> Vec<usize> {
            vec![28 * 24]
        }
        fn apply(&self, image: &[f64], sums: &mut [f64]) -> tubal::Result<()> {
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = 1e3 * image[index + index / 3..][..2].iter().sum::<f64>();
            }
            Ok(())
        }
        fn apply_adjoint(&self, sums: &[f64], image: &mut [f64]) -> tubal::Result<()> {
            image.fill(0.0);
            for (index, sum) in sums.iter().enumerate() {
                image[index + index / 3..][..2].iter_mut().for_each(|pixel| *pixel += 1e3 * sum);
            }
            Ok(())
        }
    }
    let mut sums = Tensor::zeros([28 * 24]);
    PairSums.apply(truth.as_slice(), sums.as_mut_slice()).unwrap();
    sums += Tensor::random([28 * 24], 1) * 2e3;
    let mut least_squares = Tensor::zeros(truth.shape());
    Lsqr::new().solve_in_place(&PairSums, sums.as_slice(), least_squares.as_mut_slice()).unwrap();
    let actual = PlugAndPlay::new().sigma(2e3).solve(&PairSums, &sums).unwrap().signals;
    assert!((actual - &truth).norm() < 0.5 * (least_squares - &truth).norm());
    assert_error!(
        PlugAndPlay::new().solve::<f64, 3, 1>(&PairSums, &sums),
        Error::InvalidParameter { name: "sigma", .. }
    );
    assert_error!(
        PlugAndPlay::new().sigma(1.0).solve::<f64, 2, 1>(&PairSums, &sums),
        Error::InvalidShape { name: "operator", .. }
    );
}
