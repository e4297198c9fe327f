//! Robust PCA of data with mixed units, missing entries or dense noise.

use tubal::Error;
use tubal::dynamic::{self, SparseFormat, Warning};
use tubal::io::Data;
use tubal::prelude::*;

use super::low_rank::{make_low_rank, make_outliers, mask_with_nan};
use crate::support::{assert_error, assert_within};

fn compute_rms<const N: usize>(tensor: &Tensor<f64, N>) -> f64 {
    tensor.norm() / (tensor.len() as f64).sqrt()
}

#[test]
fn variables_in_different_units_are_recovered_along_each_axis() {
    // The first case has one large variable, and the second differs only in its offsets.
    let get_units = |case: usize, variable: usize| match case {
        0 if variable == 0 => [300.0, 101_300.0],
        0 => [1.0, 0.0],
        1 => [1.0, [0.0, 7.0, 50.0, -290.0][variable % 4]],
        _ => [10f64.powi(variable as i32 % 6 - 2), 1e3 * (variable % 3) as f64],
    };
    for (shape, axis) in [([300, 40, 1], 1), ([40, 300, 1], 0), ([70, 60, 3], 2)] {
        let clean = make_low_rank(shape, 1, &Dft);
        let corrupted = &clean + make_outliers(shape);
        for case in 0..3 {
            let data = Tensor::from_fn(shape, |index| {
                let [gain, offset] = get_units(case, index[axis]);
                gain * corrupted[index] + offset
            });
            let parts = RobustPca::new().run(&data).unwrap();
            let error = compute_rms(&Tensor::from_fn(shape, |index| {
                let [gain, offset] = get_units(case, index[axis]);
                (parts.low_rank[index] - offset) / gain - clean[index]
            }));
            assert!(error < 0.02 && parts.is_separable, "{shape:?}, case {case}: {error}");
            assert_within(&(parts.low_rank + parts.sparse), &data, 1e-6);
        }
    }
}

#[test]
fn explicit_lambda_solves_the_problem_as_given() {
    let mut table = make_low_rank([300, 20], 2, &Dft);
    (0..300).for_each(|row| table[[row, 0]] *= 300.0);
    let standardized = RobustPca::new().run(&table).unwrap();
    let published = RobustPca::new().lambda(standardized.lambda).run(&table).unwrap();
    assert!(published.report.objective < 0.95 * standardized.report.objective);
    assert!(published.sparse.norm() > 0.5 * table.norm());
    assert!(standardized.sparse.norm() < 1e-3 * table.norm());
}

#[test]
fn missing_entries_are_estimated_and_are_not_outliers() {
    let shape = [60, 50, 3];
    let clean = make_low_rank(shape, 2, &Dft);
    let data = mask_with_nan(&(&clean + make_outliers(shape)));
    let parts = RobustPca::new().run(&data).unwrap();
    assert_within(&parts.low_rank, &clean, 1e-4);
    assert!(
        data.iter()
            .zip(parts.sparse.iter())
            .all(|(datum, outlier)| { !datum.is_nan() || outlier == 0.0 })
    );
    assert_eq!(parts.outliers, parts.sparse.iter().filter(|outlier| *outlier != 0.0).count());
    assert!(parts.report.objective.is_finite());
}

#[test]
fn undetermined_entries_stay_missing() {
    let clean = make_low_rank([40, 30], 1, &Dft);
    let masks: [fn([usize; 2]) -> bool; 2] = [|[row, _]| row == 7, |[i, j]| (i + j) % 2 == 0];
    for (is_missing, count) in masks.into_iter().zip([30, 600]) {
        let mask = Tensor::from_fn([40, 30], |index| f32::from(is_missing(index)));
        let (solver, layout) = Default::default();
        let format = SparseFormat::Signed;
        let parts = dynamic::robust_pca(
            clean.clone().into(),
            Some(mask.into()),
            &solver,
            &layout,
            format,
            None,
        )
        .unwrap();
        assert!(parts.warnings.contains(&Warning::UndeterminedValues { count }));
        let low_rank = parts.low_rank.into_tensor::<f64, 2>().unwrap();
        let expected = Tensor::from_fn([40, 30], is_missing);
        assert_eq!(low_rank.map(f64::is_nan), expected);
    }
}

#[test]
fn sigma_separates_dense_noise_from_both_parts() {
    let shape = [80, 60, 4];
    let clean = make_low_rank(shape, 2, &Dft);
    let outliers = make_outliers(shape);
    let data = &clean + &outliers + Tensor::random(shape, 9) * 0.1;
    // The error of least squares with the true rank and outliers.
    let oracle_error = 0.1 * (2.0 * (80.0 + 60.0) / (80.0 * 60.0f64)).sqrt();
    let parts = RobustPca::new().sigma(0.1).run(&data).unwrap();
    assert_eq!((parts.rank, parts.is_separable), (2, true));
    assert!(compute_rms(&(parts.low_rank - &clean)) < 1.2 * oracle_error);
    let pairs = parts.sparse.iter().zip(outliers.iter());
    assert!(pairs.filter(|(actual, expected)| (*actual == 0.0) != (*expected == 0.0)).count() < 8);

    let parts = RobustPca::new().sigma(0.1).run(&mask_with_nan(&data)).unwrap();
    assert_eq!(parts.rank, 2);
    assert!(compute_rms(&(parts.low_rank - &clean)) < 1.5 * oracle_error);
}

#[test]
fn rank_limits_the_low_rank_part() {
    let shape = [60, 50];
    let clean = make_low_rank(shape, 3, &Dft);
    let data = &clean + make_outliers(shape) + Tensor::random(shape, 9) * 0.1;
    let unlimited = RobustPca::new().run(&data).unwrap();
    for rank in [1, 3] {
        let parts = RobustPca::new().rank(rank).run(&data).unwrap();
        assert_eq!((parts.rank, parts.report.stop), (rank, Stop::Converged));
        assert_eq!(parts.low_rank.tubal_rank(Some(1e-9)).unwrap(), rank);
        assert_within(&(&parts.low_rank + &parts.sparse), &data, 1e-6);
        let is_closer = (parts.low_rank - &clean).norm() < (&unlimited.low_rank - &clean).norm();
        assert_eq!(is_closer, rank == 3);
    }
    assert_error!(
        RobustPca::new().rank(0).run(&data),
        Error::InvalidParameter { name: "rank", .. }
    );
    assert_error!(
        RobustPca::new().sigma(-1.0).run(&data),
        Error::InvalidParameter { name: "sigma", .. }
    );
}

#[test]
fn data_without_a_decomposition_gets_a_warning() {
    let has_warning = |tensor: Tensor<f64, 2>, lambda: Option<f64>| {
        let mut solver = tubal::restore::RobustPcaOptions::default();
        solver.lambda = lambda;
        let format = SparseFormat::Omitted;
        let parts = dynamic::robust_pca(
            Data::from(tensor),
            None,
            &solver,
            &Default::default(),
            format,
            None,
        );
        parts
            .unwrap()
            .warnings
            .iter()
            .any(|warning| matches!(warning, Warning::NotSeparable { .. }))
    };
    let planted = make_low_rank([50, 40], 2, &Dft) + make_outliers([50, 40]);
    assert!(has_warning(Tensor::random([50, 40], 0), None));
    assert!(has_warning(Tensor::random([50, 1], 0), None));
    assert!(has_warning(planted.clone(), Some(10.0)));
    assert!(!has_warning(planted, None));
}

#[cfg(feature = "io")]
#[test]
fn bright_static_pixel_stays_in_the_background() {
    use tubal::dynamic::{SparseFormat, robust_pca};

    let background = Tensor::from_fn([24, 16, 16], |[frame, y, x]| {
        let brightness = if [y, x] == [3, 4] { 250.0 } else { 3.0 + ((y * x) % 5) as f64 };
        brightness + (frame as f64).sin()
    });
    let video = Tensor::from_fn(background.shape(), |index @ [frame, y, x]| {
        background[index] + if [y, x] == [8 + frame / 8, frame % 16] { 40.0 } else { 0.0 }
    });
    let video = tubal::io::Data::from(video).with_axes("tyx").unwrap();
    let format = SparseFormat::Signed;
    let parts = robust_pca(video, None, &Default::default(), &Default::default(), format, None);
    let low_rank = parts.unwrap().low_rank.into_tensor::<f64, 3>().unwrap();
    assert!((low_rank - background).norm_max() < 0.01);
}
