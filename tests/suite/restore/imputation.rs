//! Completion by the method that cross-validation chooses.

use tubal::Error;
use tubal::prelude::*;
use tubal::restore::{FillMethod, Imputed};

use super::low_rank::{make_low_rank, make_missing_mask, mask_with_nan};
use crate::support::{assert_error, assert_within};

/// Returns the root mean square of `actual - expected` where `missing` is true.
fn measure_error<const N: usize>(
    actual: &Tensor<f64, N>,
    expected: &Tensor<f64, N>,
    missing: &Tensor<bool, N>,
) -> f64 {
    let count = missing.as_slice().iter().filter(|&&flag| flag).count();
    (actual - expected).norm() / (count as f64).sqrt()
}

/// Completes `clean` under `missing`, and checks that the known values keep their bits.
fn impute<const N: usize>(
    clean: &Tensor<f64, N>,
    missing: &Tensor<bool, N>,
) -> Imputed<Tensor<f64, N>> {
    let imputed = Imputation::new().missing(missing).run(clean).unwrap();
    let pairs = imputed.tensor.as_slice().iter().zip(clean.as_slice());
    assert!(pairs.zip(missing.as_slice()).all(|((a, b), &flag)| flag && a.is_finite() || a == b));
    assert_eq!(imputed.steps.iter().map(|step| step.count).sum::<usize>(), imputed.missing);
    imputed
}

/// A smooth plane of a high rank, with values from 1 to 3.
fn get_pixel(y: usize, x: usize) -> f64 {
    2.0 + ((y * y + 3 * x * y) as f64 / 150.0 + x as f64 / 9.0).sin()
}

#[test]
fn planted_matrices_are_recovered_exactly_at_any_scale() {
    for (shape, scale) in [([40, 25], 1.0), ([20, 90], 1e300), ([30, 30], 1e-300)] {
        let clean = make_low_rank(shape, 2, &Dft);
        let imputed = impute(&(&clean * scale), &make_missing_mask(shape));
        assert_within(&(imputed.tensor / scale), &clean, 1e-8);
    }
}

#[test]
fn weak_factors_are_recovered() {
    let weights = Tensor::from_fn([60, 4], |[_, factor]| 0.1f64.powi(factor as i32));
    let left = Tensor::<f64, 2>::random([60, 4], 0).zip(&weights, |a, b| a * b).unwrap();
    let clean = left.t_product(&Tensor::random([4, 40], 1)).unwrap();
    assert_within(&impute(&clean, &make_missing_mask(clean.shape())).tensor, &clean, 1e-7);
}

#[test]
fn tubes_and_transform_of_a_planted_tensor_are_found() {
    let clean = make_low_rank([20, 18, 8], 2, &Dct).permute([2, 0, 1]).unwrap().to_tensor();
    let imputed = impute(&clean, &make_missing_mask(clean.shape()));
    let method = &imputed.steps[0].method;
    assert!(
        matches!(method, FillMethod::NuclearNorm { axes: [1, 2], is_dct: true, .. }),
        "{method}"
    );
    assert_within(&imputed.tensor, &clean, 1e-5);
}

#[test]
fn table_in_mixed_units_is_filled_to_each_noise_level() {
    let shape = [300, 10];
    let noise_levels = Tensor::from_fn(shape, |[_, column]| if column < 5 { 0.01 } else { 0.5 });
    let noise = Tensor::<f64, 2>::random(shape, 5).zip(&noise_levels, |a, b| a * b).unwrap();
    let standardized = make_low_rank(shape, 2, &Dft) + noise;
    let get_unit = |column: usize| 10f64.powi(column as i32 % 7 - 3);
    let table = Tensor::from_fn(shape, |index @ [_, column]| match column {
        9 => 1e12,
        _ => 1e3 * column as f64 + get_unit(column) * standardized[index],
    });
    let missing = Tensor::<f64, 2>::random(shape, 4).map(|draw| draw > 1.5);
    let by_columns = impute(&table, &missing).tensor;
    let [table_by_rows, missing_by_rows] =
        [&table, &missing.map(f64::from)].map(|tensor| tensor.permute([1, 0]).unwrap().to_tensor());
    let by_rows = impute(&table_by_rows, &missing_by_rows.map(|flag| flag > 0.0)).tensor;
    for filled in [by_columns, by_rows.permute([1, 0]).unwrap().to_tensor()] {
        for column in 0..10 {
            let rows = Vec::from_iter((0..300).filter(|&row| missing[[row, column]]));
            let squares =
                rows.iter().map(|&row| (filled[[row, column]] - table[[row, column]]).powi(2));
            let error = (squares.sum::<f64>() / rows.len() as f64).sqrt() / get_unit(column);
            let limit = if column < 5 { 0.05 } else { 0.75 * f64::from(column < 9) };
            assert!(error <= limit, "column {column}: {error}");
        }
    }
}

#[test]
fn expected_error_is_near_the_actual_one() {
    let shape = [200, 16];
    let table = make_low_rank(shape, 3, &Dft) + Tensor::random(shape, 5) * 0.2;
    let missing = make_missing_mask(shape);
    let imputed = impute(&table, &missing);
    let actual = measure_error(&imputed.tensor, &table, &missing);
    let ratio = imputed.expected_error.unwrap() / actual;
    assert!(actual < 0.26 && (0.8..1.25).contains(&ratio), "{actual}, {ratio}");
}

#[test]
fn regular_masks_and_whole_rows_are_filled_from_neighbors() {
    let image = Tensor::from_fn([14, 18, 3], |[y, x, color]| get_pixel(y, x) + color as f64);
    let masks: [fn([usize; 3]) -> bool; 4] = [
        |[y, x, _]| (y + x) % 2 == 0,
        |[y, x, color]| y % 2 + x % 2 != color,
        |[y, ..]| y % 2 == 1,
        |[y, x, _]| y == 5 || x == 11,
    ];
    for (index, mask) in masks.into_iter().enumerate() {
        let missing = Tensor::from_fn(image.shape(), mask);
        let error = measure_error(&impute(&image, &missing).tensor, &image, &missing);
        assert!(error < 0.15, "mask {index}: {error}");
    }
}

#[test]
fn values_that_the_best_method_leaves_get_a_second_step() {
    let abundances = Tensor::<f64, 2>::random([80, 2], 0);
    let spectra = Tensor::from_fn([80, 30], |[sample, band]| {
        let position = band as f64 / 2.0;
        abundances[[sample, 0]] * position.sin() + abundances[[sample, 1]] * (position / 3.0).cos()
    });
    let scattered = make_missing_mask(spectra.shape());
    let missing = Tensor::from_fn(spectra.shape(), |index| scattered[index] || index[1] == 12);
    let imputed = impute(&spectra, &missing);
    assert_eq!(imputed.steps[1].method, FillMethod::Cubic { axis: 1 });
    assert_eq!(imputed.steps[1].count, 80);
    assert!(measure_error(&imputed.tensor, &spectra, &missing) < 2e-3);
}

#[test]
fn nonlocal_method_continues_a_texture() {
    let texture = Tensor::from_fn([20, 20], |[y, x]| f64::from((y + 2 * x) % 5 == 0));
    let missing = Tensor::from_fn(texture.shape(), |[y, x]| y == 11 && (8..14).contains(&x));
    let settings = Imputation::new().spatial_axes(&[0, 1]).nonlocal(true).missing(&missing);
    let imputed = settings.run(&texture).unwrap();
    assert_eq!(imputed.steps[0].method, FillMethod::Nonlocal { axes: vec![0, 1] });
    assert!(measure_error(&imputed.tensor, &texture, &missing) < 0.05);
}

#[test]
fn undetermined_values_are_named() {
    let table = make_low_rank([30, 20], 2, &Dft);
    let run = |mask: fn([usize; 2]) -> bool| {
        Imputation::new().missing(&Tensor::from_fn(table.shape(), mask)).run(&table)
    };
    let message = run(|[row, column]| column == 7 || row == column).unwrap_err().to_string();
    assert!(message.contains("30 missing") && message.contains("axis 1"), "{message}");
    assert!(message.contains("indices [7]"), "{message}");
    let message = run(|[row, column]| (row + column) % 2 == 1).unwrap_err().to_string();
    assert!(message.contains("300 missing values, the first at [0, 1]"), "{message}");

    let no_green =
        Tensor::from_fn([9, 9, 3], |[y, x, c]| if c == 1 { f64::NAN } else { get_pixel(y, x) });
    assert_error!(Imputation::new().run(&no_green), Error::InvalidData { .. });
    assert_error!(Imputation::new().time_axis(2).run(&table), Error::InvalidParameter { .. });
    assert_error!(
        Imputation::new().run(&Tensor::<f32, 2>::zeros([0, 3])),
        Error::InvalidShape { .. }
    );
}

#[test]
fn fill_values_are_returned_and_not_fitted() {
    let mut clean = make_low_rank([40, 25], 2, &Dft);
    let missing = make_missing_mask(clean.shape());
    let known = (0..25).map(|column| [3, column]).find(|&index| !missing[index]).unwrap();
    clean[known] = 9.97e36;
    assert!((impute(&clean, &missing).tensor - &clean).norm() < 1e-6);
}

/// A table of rank 2 in mixed units, with noise of 0.1 units.
fn make_table() -> Tensor<f64, 2> {
    let shape = [80, 6];
    let standardized = make_low_rank(shape, 2, &Dft) + Tensor::random(shape, 5) * 0.1;
    let units = [1.0, 0.1, 5.0, 1.0, 0.5, 400.0];
    Tensor::from_fn(shape, |index @ [_, column]| units[column] * (2.0 + standardized[index]))
}

#[test]
fn gross_outliers_are_returned_and_not_fitted() {
    let missing = Tensor::from_fn([80, 6], |[row, column]| row % 11 == column);
    // The marker is no outlier in the last column alone.
    let outliers = [([7, 0], -999.0), ([8, 3], -999.0), ([20, 5], -999.0), ([11, 1], 30.0)];
    let [mut corrupted, mut masked] = [make_table(), make_table()];
    for (index, value) in outliers {
        (corrupted[index], masked[index]) = (value, f64::NAN);
    }
    let mut expected = Imputation::new().missing(&missing).run(&masked).unwrap().tensor;
    outliers.into_iter().for_each(|(index, value)| expected[index] = value);
    assert_eq!(impute(&corrupted, &missing).tensor, expected);
}

#[test]
fn extreme_sample_is_fitted() {
    let clean = make_low_rank([60, 8], 2, &Dft);
    let table = Tensor::from_fn(clean.shape(), |index| match index {
        [12, _] => 200.0 * clean[index],
        _ => clean[index],
    });
    let missing = Tensor::from_fn(table.shape(), |[row, column]| row % 11 == column);
    assert_within(&impute(&table, &missing).tensor, &table, 1e-3);
}

#[test]
fn extreme_sample_is_not_taken_for_fill_values() {
    let [left, right] = [0, 1].map(|seed| Tensor::<f64, 1>::random([60], seed));
    let table = Tensor::from_fn([60, 8], |[row, column]| match (row, column) {
        (12, 0) => 0.0,
        (_, 0) => right[[row]],
        (12, _) => 900.0 + 100.0 * column as f64,
        _ => {
            left[[row]] * (0.9 + 0.1 * column as f64) + right[[row]] * (-0.5f64).powi(column as i32)
        }
    });
    let missing = Tensor::from_fn(table.shape(), |[row, column]| row % 11 == column);
    assert_within(&impute(&table, &missing).tensor, &table, 1e-3);
}

#[test]
fn evenly_spaced_column_is_filled_exactly() {
    let mut table = make_table();
    (0..80).for_each(|row| table[[row, 0]] = 1.7e9 + 1800.0 * row as f64);
    let missing = Tensor::from_fn(table.shape(), |[row, column]| row % 11 == column);
    let filled = impute(&table, &missing).tensor;
    assert!((0..80).all(|row| filled[[row, 0]] == table[[row, 0]]));
}

#[test]
fn grids_are_validated_on_their_known_values() {
    for step in [2, 5] {
        let get_value = |y: usize, x: usize| {
            let [y, x] = [y, x].map(|index| index as f64 / step as f64);
            (y / 3.0).sin() + (x / 4.0 + y / 7.0).cos()
        };
        let image = Tensor::from_fn([12 * step + 1; 2], |[y, x]| get_value(y, x));
        let missing = Tensor::from_fn(image.shape(), |[y, x]| y % step + x % step > 0);
        let imputed = impute(&image, &missing);
        let actual = measure_error(&imputed.tensor, &image, &missing);
        // Bilinear interpolation has an error of 0.008.
        assert!(actual < 0.006, "step {step}: {actual}");
        // At a step of 2 the nonlocal method wins, whose error needs a larger grid to extrapolate.
        let is_accurate =
            imputed.expected_error.map(|error| (0.5..2.0).contains(&(error / actual)));
        assert_eq!(is_accurate, (step > 2).then_some(true), "step {step}");
    }
}

#[test]
fn gap_beyond_the_correlation_length_gets_the_mean() {
    let noise = Tensor::<f64, 1>::random([600], 0);
    let signal = Tensor::from_fn([595], |[start]| noise.as_slice()[start..][..5].iter().sum());
    let missing = Tensor::from_fn(signal.shape(), |[index]| (200..300).contains(&index));
    let filled = impute(&signal, &missing).tensor;
    // The signal has a deviation of 2.2.
    assert!((215..285).all(|index| filled[[index]].abs() < 0.7));
}

#[test]
fn oscillations_continue_across_long_gaps() {
    let tones = Tensor::from_fn([500], |[index]| {
        (index as f64 / 3.0).sin() + (index as f64 / 7.0).cos() + 40.0
    });
    let noisy = &tones + Tensor::random([500], 0) * 0.1;
    let missing =
        Tensor::from_fn([500], |[index]| index < 10 || (200..260).contains(&index) || index > 470);
    for (signal, limit) in [(&tones, 1e-4), (&noisy, 0.15)] {
        let imputed = impute(signal, &missing);
        assert_eq!(imputed.steps[0].method, FillMethod::Autoregressive { axis: 0 });
        let error = measure_error(&imputed.tensor, signal, &missing);
        assert!(error < limit, "{error}");
    }
}

#[test]
fn lognormal_table_is_filled_in_range_and_better_than_by_means() {
    let shape = [150, 8];
    for seed in 0..4 {
        let normal = make_low_rank(shape, 2, &Dft) + Tensor::random(shape, seed) * 0.3;
        let table = Tensor::from_fn(shape, |index @ [_, column]| {
            (1.5 * normal[index]).exp() * f64::powi(1.0 + seed as f64, column as i32)
        });
        let missing = Tensor::<f64, 2>::random(shape, 10 + seed).map(|draw| draw > 1.0);
        let filled = impute(&table, &missing).tensor;
        let mut error_ratio = 0.0;
        for column in 0..8 {
            let (hidden, known): (Vec<_>, Vec<_>) =
                (0..150).map(|row| [row, column]).partition(|&index| missing[index]);
            let mean = known.iter().map(|&at| table[at]).sum::<f64>() / known.len() as f64;
            let max = known.iter().map(|&at| table[at]).fold(0.0, f64::max);
            assert!(hidden.iter().all(|&at| filled[at] > 0.0 && filled[at] <= max));
            let error: f64 = hidden.iter().map(|&at| (filled[at] - table[at]).powi(2)).sum();
            let baseline: f64 = hidden.iter().map(|&at| (mean - table[at]).powi(2)).sum();
            error_ratio += (error / baseline).sqrt() / 8.0;
        }
        assert!(error_ratio < 0.8, "seed {seed}: {error_ratio}");
    }
}

#[test]
fn heavy_tailed_planted_matrix_is_recovered_exactly() {
    let left = Tensor::<f64, 2>::random([80, 2], 0).map(|value| value.powi(3));
    let clean = left.t_product(&Tensor::random([2, 20], 1)).unwrap();
    assert_within(&impute(&clean, &make_missing_mask(clean.shape())).tensor, &clean, 1e-6);
}

#[test]
fn variables_keep_their_sign_and_their_repeated_extremes() {
    let normal = make_low_rank([200, 6], 2, &Dft) + Tensor::random([200, 6], 5) * 0.1;
    let table = Tensor::from_fn(normal.shape(), |index| match index {
        [_, 0] => normal[index].max(0.0) + 1e-3 * normal[index].abs(),
        [_, 1] => normal[index].clamp(-0.5, 0.5),
        _ => normal[index],
    });
    let missing = Tensor::from_fn(table.shape(), |[row, column]| row % 7 == column);
    let filled = impute(&table, &missing).tensor;
    assert!((0..200).all(|row| filled[[row, 0]] > 0.0 && filled[[row, 1]].abs() <= 0.5));
    assert!(measure_error(&filled, &table, &missing) < 0.3);
}

#[test]
fn clipped_peaks_and_checkerboards_have_no_expected_error() {
    let noise = Tensor::<f64, 1>::random([404], 0);
    let signal =
        Tensor::from_fn([400], |[start]| noise.as_slice()[start..][..5].iter().sum::<f64>().exp());
    assert_eq!(impute(&signal, &signal.map(|value| value > 20.0)).expected_error, None);

    let image = Tensor::from_fn([15, 15], |[y, x]| get_pixel(y, x));
    let checkerboard = Tensor::from_fn(image.shape(), |[y, x]| (y + x) % 2 == 0);
    assert_eq!(impute(&image, &checkerboard).expected_error, None);
}

#[test]
fn one_gap_in_a_signal_with_spikes_has_no_expected_error() {
    let noise = Tensor::<f64, 1>::random([250], 0);
    let signal = noise.map(|value| value.powi(5));
    let missing = Tensor::from_fn([250], |[index]| (105..115).contains(&index));
    assert_eq!(impute(&signal, &missing).expected_error, None);
    assert!(impute(&noise, &missing).expected_error.is_some_and(|error| (error - 1.0).abs() < 0.3));
}

#[test]
fn expected_error_is_that_of_similar_neighborhoods() {
    let noise = Tensor::<f64, 1>::random([240], 0);
    let signal = Tensor::from_fn([240], |[index]| {
        (index as f64 / 5.0).sin() + noise[[index]] * if index < 160 { 0.01 } else { 0.3 }
    });
    let missing = Tensor::from_fn([240], |[index]| index < 150 && index % 11 == 5);
    let imputed = impute(&signal, &missing);
    let ratio = imputed.expected_error.unwrap() / measure_error(&imputed.tensor, &signal, &missing);
    assert!((0.5..3.0).contains(&ratio), "{ratio}");
}

#[test]
fn subsampled_axis_beside_an_ordered_one_needs_little_evidence() {
    // Each known column shares one of its two terms with the next.
    let texture = Tensor::from_fn([24, 65], |[y, x]| {
        [x / 4, x / 4 + 1].map(|index| (y as f64 / 2.0 + (index * index) as f64).sin()).iter().sum()
    });
    let missing = Tensor::from_fn(texture.shape(), |[_, x]| x % 4 > 0);
    assert_eq!(impute(&texture, &missing).steps[0].method.axes(), [1]);
}

#[test]
fn tiny_and_constant_arrays_are_filled() {
    let signal = Tensor::from_fn([3], |[index]| [1.0, f64::NAN, 3.0][index]);
    assert_eq!(Imputation::new().run(&signal).unwrap().tensor[[1]], 2.0);
    for (shape, value) in
        [([2, 2, 1], 7.0), ([1, 2, 1], -1e308), ([6, 5, 4], 0.0), ([3, 9, 2], 0.1)]
    {
        let constant = Tensor::from_fn(shape, |_| value);
        let missing = Tensor::from_fn(shape, |index| index == [0, 1, 0]);
        let filled = impute(&constant, &missing).tensor;
        assert!((filled[[0, 1, 0]] - value).abs() <= 1e-9 * f64::abs(value), "{shape:?}");
    }
}

#[test]
fn result_does_not_depend_on_the_thread_count() {
    let table =
        mask_with_nan(&(make_low_rank([300, 12], 3, &Dft) + Tensor::random([300, 12], 5) * 0.1));
    let [one, three] = [1, 3].map(|count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap();
        pool.install(|| Imputation::new().run(&table).unwrap().tensor)
    });
    assert_eq!(one, three);
}

#[test]
fn window_receives_the_rows_that_only_other_windows_know() {
    let clean = make_low_rank([40, 60], 1, &Dft);
    let scattered = make_missing_mask(clean.shape());
    let missing = Tensor::from_fn(clean.shape(), |index @ [row, column]| {
        scattered[index] || row % 9 == column / 20
    });
    let completed = Completion::new().window(20).missing(&missing).run(&clean).unwrap();
    assert_eq!(completed.unreached, 0);
    assert_within(&completed.tensor, &clean, 1e-4);
}
