//! Compression to a target error or size.

use tubal::Error;
use tubal::prelude::*;
use tubal::restore::{Compressed, Decomposition};
use tubal::transform::Transform;

use crate::restore::low_rank::make_low_rank;
use crate::support::{assert_error, assert_within, check_property, lengths};

/// Checks the error and the size of `compress`'s results against the targets and the reports.
fn assert_meets_targets<const N: usize, Tr: Transform<f64>>(
    data: &Tensor<f64, N>,
    compress: impl Fn(Compression) -> tubal::Result<Compressed<f64, N, Tr>>,
) {
    let measure_error = |compressed: &Compressed<f64, N, Tr>| {
        let error = (compressed.decompress().unwrap() - data).norm() / data.norm();
        assert!((compressed.error() - error).abs() < 1e-12, "{error}");
        error
    };
    for target_error in [0.5, 1e-3, 1e-9] {
        let compressed = compress(Compression::to_error(target_error)).unwrap();
        let error = measure_error(&compressed);
        assert!(error <= target_error, "{error} for {target_error}");

        let max_bytes = compressed.bytes() * 5 / 4;
        let size_limited = compress(Compression::to_bytes(max_bytes)).unwrap();
        assert!(size_limited.bytes() <= max_bytes && measure_error(&size_limited) <= target_error);
    }
}

#[test]
fn error_and_size_meet_the_target_and_match_the_report() {
    check_property(6, lengths(4, 600), &|shape| {
        let data = Tensor::<f64, 4>::random(shape.try_into().unwrap(), 0);
        assert_meets_targets(&data, |target| target.run(&data));
        assert_meets_targets(&data, |target| target.run(data.under(&Dct)));
        assert_meets_targets(&data, |target| target.run_auto(&data));
    });
    let matrix = Tensor::random([30, 9], 0);
    assert_meets_targets(&matrix, |target| target.run(&matrix));
    let line = Tensor::from_fn([301], |[time]| (time as f64).sqrt());
    assert_meets_targets(&line, |target| target.run_auto(&line));
    for scale in [1e200, 1e-200] {
        let data = Tensor::random([5, 4, 2, 3, 4], 0) * scale;
        assert_meets_targets(&data, |target| target.run(&data));
    }
}

#[test]
fn low_tubal_rank_is_found_in_any_axis_order() {
    let dft = make_low_rank([40, 30, 12], 2, &Dft);
    let dct = make_low_rank([40, 30, 12], 2, &Dct);
    // Tubes of length 12 have 7 slices that are not conjugates of others.
    for (data, is_dct, slice_count) in [(dft, false, 7), (dct, true, 12)] {
        for (order, rows, columns) in [([0, 1, 2], 0, 1), ([2, 1, 0], 1, 2), ([0, 2, 1], 0, 2)] {
            let compressed =
                Compression::to_error(1e-6).run_auto(&data.permute(order).unwrap()).unwrap();
            assert_eq!(compressed.decomposition(), &Decomposition::TSvd { rows, columns, is_dct });
            assert_eq!(compressed.triplets(), 2 * slice_count);
            // An error of 1e-6 takes 20 bits for each of the 2 × 68 × 12 degrees of freedom.
            assert!(compressed.bytes() < 2 * 68 * 12 * 22 / 8, "{}", compressed.bytes());
        }
    }
}

#[test]
fn low_multilinear_rank_is_found_along_a_long_axis_too() {
    let mut data = Tensor::<f64, 3>::random([2, 3, 4], 0);
    for (axis, [len, rank]) in [[300, 2], [12, 3], [14, 4]].into_iter().enumerate() {
        data = data.mode_product(axis, &Tensor::random([len, rank], axis as u64 + 1)).unwrap();
    }
    let compressed = Compression::to_error(1e-5).run_auto(&data).unwrap();
    assert_eq!(compressed.decomposition(), &Decomposition::Hosvd { ranks: vec![2, 3, 4] });
    assert!(compressed.bytes() < (600 + 36 + 56 + 24) * 20 / 8, "{}", compressed.bytes());
}

#[test]
fn noise_takes_little_more_than_its_entropy() {
    // A uniform quantizer at high rate needs 0.25 bits above the Gaussian rate-distortion bound.
    let noise = Tensor::<f64, 3>::random([20, 30, 40], 0);
    let bound = 24_000.0 * (-(1e-3f64.log2()) + 0.25) / 8.0;
    let bytes = Compression::to_error(1e-3).run_auto(&noise).unwrap().bytes() as f64;
    assert!((0.99 * bound..1.02 * bound).contains(&bytes), "{bytes} for {bound}");

    // Below the noise, a large component of low rank adds only its own degrees of freedom.
    let matrix = Tensor::<f64, 2>::random([150, 160], 1) + make_low_rank([150, 160], 2, &Dft) * 1e4;
    let bytes = Compression::to_error(1e-7).run_auto(&matrix).unwrap().bytes() as f64;
    assert!(bytes < 1.02 * bound + 2.0 * 310.0 * 24.0 / 8.0, "{bytes} for {bound}");
}

#[test]
fn missing_values_are_restored_and_cost_little() {
    let complete = make_low_rank([50, 60], 2, &Dft);
    let is_missing = |[y, x]: [usize; 2]| y == 7 || (y * y + 3 * x * x + x * y) % 23 == 0;
    let data =
        Tensor::from_fn(
            [50, 60],
            |index| if is_missing(index) { f64::NAN } else { complete[index] },
        );
    let compressed = Compression::to_error(1e-3).run_auto(&data).unwrap();
    let actual = compressed.decompress().unwrap();
    assert_eq!(actual.map(f64::is_nan), data.map(f64::is_nan));
    let [actual, expected] =
        [actual, data].map(|tensor| tensor.map(|value| if value.is_nan() { 0.0 } else { value }));
    let error = (actual - &expected).norm() / expected.norm();
    assert!(error <= 1e-3 && (compressed.error() - error).abs() < 1e-12, "{error}");
    // Coding the errors of a plain interpolation would take over 3,000 bytes.
    assert!(compressed.bytes() < 1000, "{}", compressed.bytes());

    let compressed =
        Compression::to_error(0.1).run(&Tensor::from_fn([3, 4], |_| f32::NAN)).unwrap();
    assert!(compressed.decompress().unwrap().as_slice().iter().all(|value| value.is_nan()));
}

#[test]
fn error_is_below_truncated_t_svd_of_equal_size() {
    let data = Tensor::<f64, 3>::random([30, 20, 5], 0);
    let truncated = data.t_svd_truncated(3).unwrap().product();
    let compressed = Compression::to_bytes(3 * 50 * 5 * 2).run(&data).unwrap();
    assert!(compressed.error() < (truncated - &data).norm() / data.norm());
}

#[test]
fn integers_round_trip_exactly_at_zero_error() {
    let data = Tensor::<f32, 3>::random([12, 10, 3], 0)
        .map(|draw| (draw * 90.0 + 128.0).round().clamp(0.0, 255.0));
    let round_trip = |target_error| {
        Compression::to_error(target_error).integers(0.0, 255.0).run(&data)?.decompress()
    };
    assert_eq!(round_trip(0.0).unwrap(), data);
    let lossy = round_trip(0.1).unwrap();
    assert_within(&lossy, &data, 0.1);
    assert_eq!(lossy.map(|value| value.round().clamp(0.0, 255.0)), lossy);
}

#[test]
fn rank_one_integer_data_stores_one_triplet() {
    let stripes = Tensor::from_fn([90, 70, 3], |[y, x, _]| (y % 5 * (x % 40)) as f32);
    for target_error in [0.0, 1e-6] {
        let compressed =
            Compression::to_error(target_error).integers(0.0, 255.0).run(&stripes).unwrap();
        assert_eq!((compressed.triplets(), compressed.decompress().unwrap()), (1, stripes.clone()));
    }
}

#[test]
fn zeros_are_exact_and_invalid_input_is_rejected() {
    let zeros = Tensor::<f32, 3>::zeros([4, 5, 3]);
    let compressed = Compression::to_error(0.1).run(&zeros).unwrap();
    assert_eq!(
        (compressed.triplets(), compressed.error(), compressed.decompress().unwrap()),
        (0, 0.0, zeros)
    );

    let mut data = Tensor::<f32, 3>::random([4, 5, 3], 0);
    assert_error!(
        Compression::to_error(1e-12).run(&data),
        Error::UnreachableTarget { name: "error", target: 1e-12, .. }
    );
    assert_error!(
        Compression::to_error(f64::NAN).run(&data),
        Error::InvalidParameter { name: "error", value, .. } if value == "NaN"
    );
    assert_error!(
        Compression::to_bytes(5).run(&data),
        Error::InvalidParameter { name: "bytes", value, .. } if value == "5"
    );
    data[[0, 1, 2]] = f32::INFINITY;
    assert_error!(
        Compression::to_error(0.1).run(&data),
        Error::NotFinite { value, index, .. } if value == "inf" && index == &[0, 1, 2]
    );
}

#[test]
fn reported_error_is_accurate_with_an_offset_or_a_fill_value() {
    let mut with_fill_value = make_low_rank([30, 20, 4], 2, &Dft);
    let with_offset = with_fill_value.map(|value| value + 1e5);
    with_fill_value[[3, 4, 1]] = 9.96921e36;
    for data in [with_offset, with_fill_value].map(|data| data.cast::<f32>()) {
        let compressed = Compression::to_error(1e-6).run(&data).unwrap();
        let [actual, expected] = [compressed.decompress().unwrap(), data].map(|x| x.cast::<f64>());
        let error = (actual - &expected).norm() / expected.norm();
        assert!(error <= 1e-6 && (compressed.error() - error).abs() <= 1e-9 * error, "{error:e}");
    }
}

#[test]
fn an_error_whose_square_underflows_is_not_reported_as_zero() {
    let mut data = Tensor::<f64, 2>::zeros([6, 5]);
    (data[[0, 0]], data[[3, 3]]) = (2f64.powi(1000), 1.0);
    let compressed = Compression::to_error(0.1).run(&data).unwrap();
    assert_eq!(compressed.decompress().unwrap()[[3, 3]], 0.0);
    assert!(compressed.error() >= 2f64.powi(-1000));
}
