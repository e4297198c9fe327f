//! Robust PCA and completion on data with offsets, fill values and heavy tails.

use tubal::prelude::*;
use tubal::transform::Transform;

use crate::restore::low_rank::{make_low_rank, make_outliers, mask_with_nan};
use crate::support::assert_within;

const NETCDF_FILL_VALUE: f64 = 9.96921e36;

/// Returns the low-rank part that `settings` finds in the precision `T`, which must converge.
#[track_caller]
fn run_robust_pca<T: Real, const N: usize>(
    settings: RobustPca<'_>,
    data: &Tensor<f64, N>,
    transform: &impl Transform<T>,
) -> Tensor<f64, N> {
    let parts = settings.run(data.cast::<T>().under(transform)).unwrap();
    assert_eq!(parts.report.stop, Stop::Converged);
    let non_zero_count = parts.sparse.as_slice().iter().filter(|value| !value.is_zero()).count();
    assert_eq!(parts.outliers, non_zero_count);
    parts.low_rank.cast()
}

/// Masks 30% of `data` and returns its completion in the precision `T`, which must converge and
/// preserve the known entries.
#[track_caller]
fn run_completion<T: Real, const N: usize>(
    data: &Tensor<f64, N>,
    transform: &impl Transform<T>,
) -> Tensor<f64, N> {
    let data = mask_with_nan(data).cast::<T>();
    let completed = Completion::new().run(data.under(transform)).unwrap();
    assert_eq!(completed.report.stop, Stop::Converged);
    let mut pairs = data.as_slice().iter().zip(completed.tensor.as_slice());
    assert!(pairs.all(|(datum, value)| datum.is_nan() || datum == value));
    completed.tensor.cast()
}

/// Asserts a root mean square error of at most `limit`.
#[track_caller]
fn assert_rmse<const N: usize>(actual: &Tensor<f64, N>, expected: &Tensor<f64, N>, limit: f64) {
    let rmse = (actual - expected).norm() / (expected.len() as f64).sqrt();
    assert!(rmse <= limit, "RMSE {rmse:e} exceeds {limit:e} for shape {:?}", expected.shape());
}

/// Overwrites 3% of the entries, cycling through `fill_values`.
fn scatter_values<const N: usize>(data: &Tensor<f64, N>, fill_values: &[f64]) -> Tensor<f64, N> {
    let mut data = data.clone();
    let draws = Tensor::<f64, N>::random(data.shape(), 7);
    let entries = data.as_mut_slice().iter_mut().zip(draws.as_slice());
    for ((value, _), &fill_value) in
        entries.filter(|(_, draw)| **draw > 1.88).zip(fill_values.iter().cycle())
    {
        *value = fill_value;
    }
    data
}

/// Checks both methods on `clean` with scattered `fill_values`, which may be empty.
#[track_caller]
fn assert_recovers<T: Real, const N: usize>(
    clean: &Tensor<f64, N>,
    fill_values: &[f64],
    transform: &impl Transform<T>,
    limit: f64,
) {
    let corrupted = scatter_values(&(clean + &make_outliers(clean.shape())), fill_values);
    assert_rmse(&run_robust_pca(RobustPca::new(), &corrupted, transform), clean, limit);

    let data = scatter_values(clean, fill_values);
    let is_known_fill_value = mask_with_nan(&data).map(|value| fill_values.contains(&value));
    let clear_fill_values = |tensor: &Tensor<f64, N>| {
        tensor
            .zip(&is_known_fill_value, |value, is_fill| if is_fill { 0.0 } else { value })
            .unwrap()
    };
    assert_rmse(
        &clear_fill_values(&run_completion(&data, transform)),
        &clear_fill_values(clean),
        limit,
    );
}

fn assert_recovers_with_offsets<const N: usize>(
    shape: [usize; N],
    transform: &(impl Transform<f32> + Transform<f64>),
) {
    let signal = make_low_rank(shape, 2, transform);
    for offset in [1e2f64, -1e3, 1e5, 1e7] {
        let limit = 1e-3 + offset.abs() * f64::from(f32::EPSILON) / 2.0;
        assert_recovers::<f32, N>(&signal.map(|value| value + offset), &[], transform, limit);
    }
    assert_recovers::<f64, N>(&signal.map(|value| value + 1e4), &[], transform, 1e-5);
    assert_recovers::<f64, N>(&signal.map(|value| value + 1e12), &[], transform, 1e-4);
}

#[test]
fn error_with_an_offset_is_bounded_by_input_rounding() {
    assert_recovers_with_offsets([100, 70], &Dft);
    assert_recovers_with_offsets([50, 60, 5], &Dft);
    assert_recovers_with_offsets([60, 50, 2, 3], &Dct);
}

#[test]
fn offsets_may_differ_by_row_column_or_channel() {
    let signal = make_low_rank([80, 70, 3], 2, &Dft);
    for axis in 0..3 {
        let clean = Tensor::from_fn(signal.shape(), |index| {
            signal[index] + 1e5 * (1.5 + (index[axis] as f64).sin())
        });
        assert_recovers::<f32, 3>(&clean, &[], &Dft, 0.02);
    }
}

#[test]
fn fill_values_do_not_affect_the_other_entries() {
    let clean = make_low_rank([60, 50, 4], 2, &Dft);
    let with_offset = clean.map(|value| value + 1e5);
    let mixed = [NETCDF_FILL_VALUE, f32::MIN.into(), -9999.0, 1e20];
    for fill_values in mixed.chunks(1).chain([&mixed[..]]) {
        assert_recovers::<f32, 3>(&clean, fill_values, &Dft, 1e-4);
        assert_recovers::<f32, 3>(&with_offset, fill_values, &Dft, 0.01);
    }
    assert_recovers::<f64, 3>(&clean, &[1e300, f64::MIN], &Dft, 1e-5);
}

#[test]
fn a_repeated_fill_value_is_found_a_few_ranges_from_the_data() {
    let clean = make_low_rank([60, 50, 4], 2, &Dft);
    let fill_value = (-8.0 * clean.norm_max()).round();
    assert_recovers::<f32, 3>(&clean, &[fill_value], &Dft, 1e-4);
}

#[test]
fn one_fill_value_appears_in_the_sparse_part_and_the_objective() {
    let clean = make_low_rank([120, 60], 2, &Dft);
    let mut data = clean.cast::<f32>();
    data[[3, 4]] = NETCDF_FILL_VALUE as f32;
    let lambda = 120f64.sqrt().recip();
    for settings in [RobustPca::new(), RobustPca::new().lambda(lambda)] {
        let parts = settings.run(&data).unwrap();
        assert_rmse(&parts.low_rank.cast(), &clean, 1e-4);
        assert_eq!((parts.sparse[[3, 4]], parts.rank), (data[[3, 4]], 2));
        assert!((parts.report.objective / (parts.lambda * NETCDF_FILL_VALUE) - 1.0).abs() < 1e-6);
    }
}

#[test]
fn fill_values_may_cover_most_rows() {
    let clean = make_low_rank([200, 60], 2, &Dft);
    let data =
        Tensor::from_fn(
            clean.shape(),
            |index @ [row, _]| {
                if row < 80 { clean[index] } else { NETCDF_FILL_VALUE }
            },
        );
    for actual in [
        run_robust_pca::<f32, 2>(RobustPca::new(), &data, &Dft),
        run_completion::<f32, 2>(&data, &Dft),
    ] {
        assert_within(&actual.slice(0, 0..80).unwrap(), &clean.slice(0, 0..80).unwrap(), 1e-3);
    }
}

#[test]
fn robust_pca_rejects_distinct_outliers_of_any_magnitude() {
    let clean = make_low_rank([60, 50, 4], 2, &Dft);
    let values = Vec::from_iter((1..220).map(|exponent| (-1.48f64).powi(exponent)));
    let low_rank =
        run_robust_pca::<f32, 3>(RobustPca::new(), &scatter_values(&clean, &values), &Dft);
    assert_rmse(&low_rank, &clean, 1e-4);
}

#[test]
fn an_explicit_lambda_keeps_the_optimum_of_noisy_data() {
    let noisy = make_low_rank([40, 30, 3], 1, &Dft) + Tensor::random([40, 30, 3], 5) * 0.3;
    let settings = RobustPca::new().lambda(0.08);
    // Both values are in the sparse support, so the optimum is the same.
    let [expected, actual] = [20.0, 1e300]
        .map(|value| run_robust_pca::<f64, 3>(settings, &scatter_values(&noisy, &[value]), &Dft));
    assert_rmse(&actual, &expected, 0.01);

    let data = noisy.map(|value| value + 1e4);
    let parts = settings.run(&data).unwrap();
    let objective =
        parts.low_rank.t_nuclear_norm().unwrap() + 0.08 * (data - &parts.low_rank).norm_l1();
    assert!((parts.report.objective / objective - 1.0).abs() < 1e-9);
}

#[test]
fn large_values_of_low_rank_are_signal() {
    let [left, right] = [1, 2].map(|seed| Tensor::<f64, 1>::random([90], seed));
    let log_normal = Tensor::from_fn([90, 90], |[i, j]| (left[[i]] + right[[j]]).exp());
    let gaussian = Tensor::from_fn([90, 90], |index| {
        index.map(|index| (-(index as f64 - 45.0).powi(2) / 90.0).exp()).iter().product::<f64>()
    });
    let saturated = Tensor::from_fn([90, 90], |[i, j]| {
        if i < 40 && j < 40 { 255.0 } else { 0.1 * left[[i]] * right[[j]] }
    });
    for (clean, tolerance) in [(log_normal, 1e-2), (gaussian, 1e-3), (saturated, 1e-3)] {
        assert_within(&run_completion::<f32, 2>(&clean, &Dft), &clean, tolerance);
        let low_rank = run_robust_pca::<f32, 2>(RobustPca::new().lambda(0.5), &clean, &Dft);
        assert_within(&low_rank, &clean, 1e-4);
    }
}

#[test]
fn mostly_constant_data_keeps_its_signal() {
    let signal = make_low_rank([60, 60], 1, &Dft).map(f64::abs);
    for constant in [0.0, 1e5] {
        let clean = Tensor::from_fn([100, 100], |index @ [i, j]| {
            constant + if i < 60 && j < 60 { signal[index] } else { 0.0 }
        });
        assert_recovers::<f32, 2>(&clean, &[NETCDF_FILL_VALUE], &Dft, 0.02);
    }
}

#[test]
fn constant_data_is_recovered_around_fill_values() {
    let clean = Tensor::from_fn([60, 50], |_| 7.0);
    assert_recovers::<f32, 2>(&clean, &[-9999.0], &Dft, 1e-3);
}

#[test]
fn each_window_has_its_own_offset_on_any_thread_count() {
    let signal = make_low_rank([200, 120, 4], 2, &Dft);
    let clean = Tensor::from_fn(signal.shape(), |index| signal[index] + [1e5, -3e4][index[1] / 60]);
    let data = scatter_values(&clean, &[-9999.0]).cast::<f32>();
    let [serial, parallel] = [1, 3].map(|thread_count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        pool.install(|| RobustPca::new().window(60).run(&data).unwrap())
    });
    assert_rmse(&serial.low_rank.cast(), &clean, 0.01);
    assert!(serial.low_rank == parallel.low_rank && serial.report == parallel.report);
}
