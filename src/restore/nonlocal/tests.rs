//! Tests of the entry points.

use super::geometry::{Axes, DataKind};
use super::*;
use crate::Real;
use crate::tensor::Tensor;
use crate::tensor::strided::unravel_index;

/// Returns `len` standard normal values.
pub(super) fn make_noise<T: Real>(len: usize, seed: u64) -> Vec<T> {
    Tensor::<T, 1>::random([len], seed).into_vec()
}

pub(super) fn make_layout(channel_count: usize, extent: &[usize]) -> Layout<'_> {
    Layout { channel_count, extent, frame_axis: None }
}

/// Returns planes of oblique square waves from -4 to 4, with a period of 14 samples.
pub(super) fn make_stripes<T: Real>(layout: Layout) -> Vec<T> {
    let compute_value = |offset: usize| {
        let index = unravel_index(offset % layout.plane_len(), layout.extent);
        let phase = index.iter().sum::<usize>() + 3 * (offset / layout.plane_len());
        T::from_double(if phase % 14 < 7 { 4.0 } else { -4.0 })
    };
    (0..layout.channel_count * layout.plane_len()).map(compute_value).collect()
}

pub(super) fn add_noise<T: Real>(clean: &[T]) -> Vec<T> {
    clean.iter().zip(make_noise::<T>(clean.len(), 1)).map(|(&value, noise)| value + noise).collect()
}

pub(super) fn compute_rmse<T: Real>(actual: &[T], expected: &[T]) -> f64 {
    let errors = actual.iter().zip(expected).map(|(&a, &b)| (a - b).to_double().powi(2));
    (errors.sum::<f64>() / actual.len() as f64).sqrt()
}

/// Denoises with the noisy planes as the pilot, which is the worst one.
fn denoise<T: Real>(noisy: &[T], layout: Layout) -> Vec<T> {
    let mut estimate = noisy.to_vec();
    let options = FilterOptions { round_count: Some(4), ..Default::default() };
    remove_white_noise(noisy, &mut estimate, layout, &options).unwrap();
    estimate
}

type Fill<T> = fn(&mut [T], &[bool], Layout) -> crate::Result<()>;

/// Hides `missing` in `truth` and fills it. Asserts that the known values are unchanged.
fn complete<T: Real>(fill: Fill<T>, truth: &[T], missing: &[bool], layout: Layout) -> Vec<T> {
    let hide = |(&value, &is_missing): (&T, &bool)| if is_missing { T::nan() } else { value };
    let mut values: Vec<T> = truth.iter().zip(missing).map(hide).collect();
    fill(&mut values, missing, layout).unwrap();
    assert!(
        (0..truth.len())
            .all(|at| values[at].is_finite() && (missing[at] || values[at] == truth[at]))
    );
    values
}

fn make_random_mask(len: usize) -> Vec<bool> {
    make_noise::<f32>(len, 2).into_iter().map(|value| value > 0.0).collect()
}

#[test]
fn white_noise_is_removed_in_every_order() {
    let cases: [(usize, &[usize]); 5] =
        [(1, &[3000]), (2, &[40, 37]), (1, &[300, 1, 5]), (1, &[14, 15, 16]), (1, &[6, 7, 6, 9])];
    for (channel_count, extent) in cases {
        let layout = make_layout(channel_count, extent);
        let clean = make_stripes::<f32>(layout);
        let error = compute_rmse(&denoise(&add_noise(&clean), layout), &clean);
        assert!(error < 0.5, "extent {extent:?}: error {error}");
    }
}

#[test]
fn tiny_and_constant_planes_are_unchanged() {
    let extents: [&[usize]; 6] = [&[1], &[2], &[1, 3], &[3, 2, 2], &[20, 20], &[2; 7]];
    for extent in extents {
        let layout = make_layout(2, extent);
        let constant = vec![7.0f64; 2 * layout.plane_len()];
        assert!(compute_rmse(&denoise(&constant, layout), &constant) < 1e-12);
        let missing: Vec<bool> =
            (0..constant.len()).map(|at| at % layout.plane_len() == 1).collect();
        let filled = complete(fill_missing, &constant, &missing, layout);
        assert!(compute_rmse(&filled, &constant) < 1e-12);
    }
}

#[test]
fn denoising_never_increases_the_error_at_a_high_snr() {
    let layout = make_layout(1, &[32, 32]);
    for amplitude in [1e1, 1e2, 1e3, 1e4, 1e5, 1e6] {
        let clean: Vec<f32> =
            make_stripes(layout).iter().map(|value: &f32| amplitude * value).collect();
        let noisy = add_noise(&clean);
        let ratio = compute_rmse(&denoise(&noisy, layout), &clean) / compute_rmse(&noisy, &clean);
        assert!(ratio < 1.001, "amplitude {amplitude}: ratio {ratio}");
    }
}

#[test]
fn a_huge_value_affects_only_its_neighborhood() {
    let layout = make_layout(1, &[60, 24]);
    let clean = make_stripes::<f32>(layout);
    let far = 30 * 24;
    for huge in [1e9, 1e20, f32::MAX] {
        let mut noisy = add_noise(&clean);
        noisy[50..53].copy_from_slice(&[huge, huge, -huge]);
        let denoised = denoise(&noisy, layout);
        assert!(denoised.iter().all(|value| value.is_finite()));
        assert_eq!(denoised[50..53], noisy[50..53]);
        assert!(compute_rmse(&denoised[53..], &clean[53..]) < 1.0);
        assert!(compute_rmse(&denoised[far..], &clean[far..]) < 0.5);
    }
    let mut truth = clean.clone();
    truth[50..53].copy_from_slice(&[f32::MAX, f32::MAX, f32::MIN]);
    let filled = complete(fill_missing, &truth, &make_random_mask(truth.len()), layout);
    assert!(compute_rmse(&filled[far..], &clean[far..]) < 0.3);
}

#[test]
fn results_do_not_depend_on_the_thread_count() {
    let layout = make_layout(1, &[24, 150]);
    let noisy = add_noise(&make_stripes::<f32>(layout));
    let [serial, parallel] = [1, 3].map(|thread_count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        pool.install(|| denoise(&noisy, layout))
    });
    assert_eq!(serial, parallel);
}

/// Returns unit-variance noise that is the sum of 3 adjacent values along a diagonal of `extent`,
/// and its autocovariance.
fn make_diagonal_noise([height, width]: [usize; 2]) -> (Vec<f32>, Autocovariance) {
    let white = make_noise::<f32>((height + 2) * (width + 2), 3);
    let compute_value = |at: usize| {
        let start = at / width * (width + 2) + at % width;
        (0..3).map(|step| white[start + step * (width + 3)]).sum::<f32>() / 3f32.sqrt()
    };
    let mut values = vec![0.0; 5 * 7];
    for row in 0..5usize {
        values[row * 7 + row + 1] = 1.0 - row.abs_diff(2) as f64 / 3.0;
    }
    ((0..height * width).map(compute_value).collect(), Autocovariance { shape: vec![5, 7], values })
}

#[test]
fn correlated_noise_is_removed_best_with_its_own_covariance() {
    // The axes are stored in reverse order.
    let layout = make_layout(1, &[48, 40]);
    let clean = make_stripes::<f32>(layout);
    let (noise, autocovariance) = make_diagonal_noise([48, 40]);
    let noisy: Vec<f32> = clean.iter().zip(noise).map(|(value, noise)| value + noise).collect();
    let white = Autocovariance { shape: vec![1, 1], values: vec![1.0] };
    let [error, white_error] = [autocovariance, white].map(|autocovariance| {
        compute_rmse(&remove_correlated_noise(&noisy, layout, &[autocovariance]).unwrap(), &clean)
    });
    assert!(error < 0.4 && error < 0.8 * white_error, "{error} against {white_error}");
}

#[test]
fn correlated_denoising_accepts_degenerate_covariances_and_huge_values() {
    let layout = make_layout(2, &[48, 20]);
    let clean = make_stripes::<f32>(layout);
    let mut noisy = add_noise(&clean);
    noisy[0] = f32::MAX;
    let indefinite = Autocovariance { shape: vec![1, 3], values: vec![0.6, 0.9, 0.6] };
    let zero = Autocovariance { shape: vec![1, 1], values: vec![0.0] };
    let denoised = remove_correlated_noise(&noisy, layout, &[indefinite, zero]).unwrap();
    let plane_len = layout.plane_len();
    assert_eq!(denoised[0], f32::MAX);
    assert!(compute_rmse(&denoised[1..plane_len], &clean[1..plane_len]) < 0.9);
    assert_eq!(denoised[plane_len..], noisy[plane_len..]);
}

#[test]
fn only_a_rough_axis_holds_frames() {
    let layout = make_layout(1, &[20, 20, 12]);
    let classify = |frame_step: usize| {
        let compute_value =
            |at: usize| ((at / 240 + at / 12 % 20 + at % 12 * frame_step) as f32 * 0.2).sin();
        let axes = Axes::new(layout, &Vec::from_iter((0..4800).map(compute_value)), None);
        (axes.classify(), axes.strides[0])
    };
    assert_eq!(classify(1).0, DataKind::Volume);
    assert_eq!(classify(5), (DataKind::Video, 1));
}

#[test]
fn completion_recovers_a_texture_in_any_units() {
    let layout = make_layout(2, &[32, 36]);
    let stripes = make_stripes::<f64>(layout);
    let units = [[1e-9, 0.0], [300.0, 1e12]];
    let get_units = |offset: usize| units[offset / layout.plane_len()];
    let truth: Vec<f64> =
        (0..stripes.len()).map(|at| stripes[at] * get_units(at)[0] + get_units(at)[1]).collect();
    let missing = make_random_mask(truth.len());
    let measure_error = |fill: Fill<f64>| {
        let filled = complete(fill, &truth, &missing, layout);
        let normalize = |at: usize| (filled[at] - get_units(at)[1]) / get_units(at)[0];
        compute_rmse(&Vec::from_iter((0..filled.len()).map(normalize)), &stripes)
    };
    assert!(measure_error(fill_missing) < 0.1 * measure_error(fill_smoothly));
}

#[test]
fn completion_follows_a_scratch_through_several_blocks() {
    let layout = make_layout(1, &[20, 600]);
    let truth = make_stripes::<f32>(layout);
    let missing: Vec<bool> =
        (0..truth.len()).map(|at| [9, 10, 580].contains(&(at % 600))).collect();
    let [error, smooth_error] = [fill_missing, fill_smoothly]
        .map(|fill: Fill<f32>| compute_rmse(&complete(fill, &truth, &missing, layout), &truth));
    assert!(error < 0.1 * smooth_error, "{error} against {smooth_error}");
}

#[test]
fn smooth_fill_interpolates_under_structured_masks() {
    let layout = make_layout(1, &[9, 40, 41]);
    let indices = || (0..layout.plane_len()).map(|at| unravel_index(at, layout.extent));
    let ramp: Vec<f64> = indices().map(|index| index.iter().sum::<usize>() as f64).collect();
    let masks: [fn(&[usize]) -> bool; 4] = [
        |index| index.iter().sum::<usize>() % 2 == 0,
        |index| index[0] % 2 == 1,
        |index| (10..14).contains(&index[1]),
        |index| (5..35).contains(&index[1]) && (5..35).contains(&index[2]),
    ];
    for is_missing in masks {
        let missing: Vec<bool> = indices().map(|index| is_missing(&index)).collect();
        let error = compute_rmse(&complete(fill_smoothly, &ramp, &missing, layout), &ramp);
        assert!(error < 0.02 * ramp[ramp.len() - 1], "error {error}");
    }
}

#[test]
fn completion_rejects_a_channel_without_known_values() {
    let result = fill_missing(&mut [0.0f32; 4], &[false, true, true, true], make_layout(2, &[2]));
    assert!(format!("{:?}", result.unwrap_err()).contains("channel 1"));
}
