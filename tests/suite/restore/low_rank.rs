//! Robust PCA and completion.

use std::ops::ControlFlow;

use tubal::Error;
use tubal::prelude::*;
use tubal::solver::Step;
use tubal::transform::{Matrices, Transform};

use crate::support::{assert_error, assert_within, make_shape};

/// Returns a random tensor of tubal rank `rank` under `transform`, with a root mean square of 1.
pub fn make_low_rank<const N: usize>(
    shape: [usize; N],
    rank: usize,
    transform: &impl Transform<f64>,
) -> Tensor<f64, N> {
    let left = Tensor::<f64, N>::random(make_shape(shape[0], rank, &shape[2..]), 1);
    let right = Tensor::<f64, N>::random(make_shape(rank, shape[1], &shape[2..]), 2);
    let product = left.under(transform).t_product(&right.under(transform)).unwrap().into_tensor();
    let factor = (product.len() as f64).sqrt() / product.norm();
    product * factor
}

/// Returns a sparse tensor with ±5 in about 1 of 22 entries.
pub fn make_outliers<const N: usize>(shape: [usize; N]) -> Tensor<f64, N> {
    Tensor::<f64, N>::random(shape, 3)
        .map(|draw| if draw.abs() > 2.0 { 5.0 * draw.signum() } else { 0.0 })
}

/// Returns a random mask that is true in about 30% of the entries.
pub fn make_missing_mask<const N: usize>(shape: [usize; N]) -> Tensor<bool, N> {
    Tensor::<f64, N>::random(shape, 4).map(|draw| draw > 0.52)
}

/// Returns `full_tensor` with NaN where [`gaps`] is true.
pub fn mask_with_nan<const N: usize>(full_tensor: &Tensor<f64, N>) -> Tensor<f64, N> {
    full_tensor
        .zip(
            &make_missing_mask(full_tensor.shape()),
            |value, is_missing| if is_missing { f64::NAN } else { value },
        )
        .unwrap()
}

fn assert_recovers<const N: usize>(shape: [usize; N], transform: &impl Transform<f64>) {
    let clean = make_low_rank(shape, 2, transform);
    let outliers = make_outliers(shape);
    let parts = RobustPca::new().run((&clean + &outliers).under(transform)).unwrap();
    assert_eq!((parts.report.stop, parts.rank), (Stop::Converged, 2), "{shape:?}");
    assert_within(&parts.low_rank, &clean, 1e-5);
    assert_within(&parts.sparse, &outliers, 1e-5);
    let non_zero_count = parts.sparse.as_slice().iter().filter(|&&value| value != 0.0).count();
    assert!(
        parts.outliers == non_zero_count && non_zero_count < outliers.len() / 20,
        "{non_zero_count}"
    );

    let completed = Completion::new().run(mask_with_nan(&clean).under(transform)).unwrap();
    assert_eq!((completed.report.stop, completed.unreached), (Stop::Converged, 0), "{shape:?}");
    assert_within(&completed.tensor, &clean, 1e-5);
}

#[test]
fn low_rank_tensors_are_recovered_at_orders_2_to_5() {
    assert_recovers([90, 100], &Dft);
    assert_recovers([40, 50, 7], &Dft);
    assert_recovers([50, 40, 4, 3], &Dft);
    assert_recovers([40, 40, 2, 3, 4], &Dft);
    assert_recovers([40, 50, 7], &Dct);
    assert_recovers([50, 40, 4, 3], &Dct);
    assert_recovers([40, 40, 2, 3, 4], &Dct);
}

fn make_hadamard(corner: f64) -> Matrices<f64> {
    let matrix = Tensor::from_fn([4, 4], |[i, j]| match i & j {
        _ if i + j == 0 => corner,
        common_bits => (-1.0f64).powi(common_bits.count_ones() as i32),
    });
    Matrices::new([matrix]).unwrap()
}

#[test]
fn recovery_accepts_only_orthogonal_transforms() {
    assert_recovers([50, 50, 4], &make_hadamard(1.0));
    let tensor = Tensor::<f64, 3>::random([5, 5, 4], 0);
    assert_error!(
        RobustPca::new().run(tensor.under(&make_hadamard(2.0))),
        Error::InvalidTransform { operation: "robust PCA", .. }
    );
}

/// Reference ADMM on the public algebra API. `prox_data_term` is the data term's proximal map.
fn solve_reference_admm(
    data: &Tensor<f64, 4>,
    prox_data_term: impl Fn(f64, f64) -> f64 + Sync,
) -> Tensor<f64, 4> {
    let mut low_rank = Tensor::zeros(data.shape());
    let mut dual = Tensor::zeros(data.shape());
    for _ in 0..400 {
        let fitted = (&low_rank - &dual).zip(data, &prox_data_term).unwrap();
        low_rank = (&fitted + &dual).t_threshold(4.0).unwrap();
        dual += &(fitted - &low_rank);
    }
    low_rank
}

#[test]
fn full_rank_data_reaches_the_reference_admm_optimum() {
    for shape @ [rows, columns, ..] in [[14, 12, 3, 2], [60, 5, 1, 4], [4, 30, 2, 1]] {
        let data = make_low_rank(shape, 1, &Dft) + Tensor::random(shape, 5) * 0.3;
        let lambda = ((rows.max(columns) * shape[2] * shape[3]) as f64).sqrt().recip();
        let compute_objective = |low_rank: &Tensor<f64, 4>| {
            low_rank.t_nuclear_norm().unwrap() + lambda * (&data - low_rank).norm_l1()
        };
        let expected = compute_objective(&solve_reference_admm(&data, |entry, datum| {
            entry + (datum - entry).clamp(-4.0 * lambda, 4.0 * lambda)
        }));
        let parts = RobustPca::new().run(&data).unwrap();
        assert!((parts.lambda / lambda - 1.0).abs() < 1e-12);
        assert!((parts.report.objective / compute_objective(&parts.low_rank) - 1.0).abs() < 1e-9);
        assert!(
            (parts.report.objective / expected - 1.0).abs() < 1e-3,
            "{:?} for {expected}",
            parts.report
        );
        assert_within(&(parts.low_rank + &parts.sparse), &data, 1e-6);

        let data = mask_with_nan(&data);
        let expected =
            solve_reference_admm(&data, |entry, datum| if datum.is_nan() { entry } else { datum });
        let actual = Completion::new().run(&data).unwrap().tensor;
        let [expected, actual] = [expected, actual].map(|tensor| tensor.t_nuclear_norm().unwrap());
        assert!((actual / expected - 1.0).abs() < 1e-3, "{actual} for {expected}");
    }
}

#[test]
fn recovery_is_invariant_to_scale_precision_and_thread_count() {
    let clean = make_low_rank([60, 50, 24], 2, &Dft);
    let corrupted = &clean + &make_outliers(clean.shape());
    for scale in [1e-200, 1e200] {
        let parts = RobustPca::new().run(&(&corrupted * scale)).unwrap();
        assert_within(&parts.low_rank, &(&clean * scale), 1e-5);
    }
    for scale in [1e-30, 1e30] {
        let [clean, corrupted, incomplete] = [&clean, &corrupted, &mask_with_nan(&clean)]
            .map(|tensor| (tensor * scale).cast::<f32>());
        assert_within(&RobustPca::new().run(&corrupted).unwrap().low_rank, &clean, 1e-4);
        assert_within(&Completion::new().run(&incomplete).unwrap().tensor, &clean, 1e-4);
    }
    let [serial, parallel] = [1, 3].map(|thread_count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        pool.install(|| RobustPca::new().run(&corrupted).unwrap().low_rank)
    });
    assert!(serial == parallel);
}

#[test]
fn robust_pca_recovers_despite_one_extreme_outlier() {
    let clean = make_low_rank([40, 40, 6], 2, &Dft);
    let mut corrupted = &clean + &make_outliers(clean.shape());
    corrupted[[1, 2, 3]] = 1e9;
    assert_within(&RobustPca::new().run(&corrupted).unwrap().low_rank, &clean, 1e-5);
}

#[test]
fn degenerate_tensors_give_finite_parts() {
    for shape in [[30, 20, 4], [200, 3, 2], [1, 1, 1], [1, 7, 3]] {
        let zeros = Tensor::<f64, 3>::zeros(shape);
        let parts = RobustPca::new().run(&zeros).unwrap();
        assert_eq!((&parts.low_rank, &parts.sparse, parts.rank), (&zeros, &zeros, 0));
        assert_eq!(Completion::new().run(&zeros).unwrap().tensor, zeros);

        let spike = Tensor::from_fn(shape, |index| f64::from(index == [0; 3]));
        for data in [zeros.map(|_| 7.0), spike] {
            let parts = RobustPca::new().run(&data).unwrap();
            assert_eq!(parts.report.stop, Stop::Converged, "{shape:?}");
            assert_within(&(parts.low_rank + &parts.sparse), &data, 1e-6);
        }
    }
}

#[test]
fn nan_and_mask_are_equivalent_and_preserve_known_entries() {
    let full_tensor = Tensor::<f64, 3>::random([12, 10, 3], 0);
    let mask = make_missing_mask(full_tensor.shape());
    let with_infinities = full_tensor
        .zip(&mask, |value, is_missing| if is_missing { f64::INFINITY } else { value })
        .unwrap();
    let filled = Completion::new().run(&mask_with_nan(&full_tensor)).unwrap().tensor;
    assert_eq!(Completion::new().missing(&mask).run(&with_infinities).unwrap().tensor, filled);
    assert!(filled.norm().is_finite());
    assert_eq!(
        filled
            .zip(&mask, |value, is_missing| if is_missing { f64::INFINITY } else { value })
            .unwrap(),
        with_infinities
    );

    let row = Tensor::from_fn([12, 1, 1], |[row, ..]| row == 4);
    assert_eq!(Completion::new().missing(&row).run(&full_tensor).unwrap().unreached, 30);
}

#[test]
fn completion_with_sigma_reaches_the_residual_bound_and_denoises() {
    let clean = make_low_rank([50, 50, 5], 2, &Dft);
    let noisy = mask_with_nan(&(Tensor::random(clean.shape(), 5) * 0.2 + &clean));
    let [exact, denoised] =
        [0.0, 0.2].map(|sigma| Completion::new().sigma(sigma).run(&noisy).unwrap());
    assert_eq!(denoised.report.stop, Stop::Converged);
    assert!((&denoised.tensor - &clean).norm() < 0.8 * (exact.tensor - &clean).norm());
    let residuals = (denoised.tensor - &noisy).into_vec();
    let squares = Vec::from_iter(
        residuals.iter().filter(|residual| !residual.is_nan()).map(|residual| residual * residual),
    );
    assert!(((squares.iter().sum::<f64>() / squares.len() as f64).sqrt() - 0.2).abs() < 1e-5);
}

#[test]
fn windows_are_solved_independently() {
    let data = Tensor::<f64, 3>::random([20, 11, 3], 0);
    let windowed = RobustPca::new().window(4).run(&data).unwrap();
    for span in [0..3, 3..7, 7..11] {
        let expected = RobustPca::new().run(&data.slice(1, span.clone()).unwrap()).unwrap();
        assert_eq!(windowed.low_rank.slice(1, span.clone()).unwrap(), expected.low_rank);
        assert_eq!(windowed.sparse.slice(1, span).unwrap(), expected.sparse);
    }
}

#[test]
fn report_records_iteration_limit_and_cancellation() {
    let data = Tensor::<f64, 3>::random([20, 12, 3], 0);
    let report = Completion::new().iterations(3).run(&mask_with_nan(&data)).unwrap().report;
    assert_eq!((report.stop, report.iterations), (Stop::IterationLimit, 3));
    let cancel = |step: Step| {
        if step.iteration == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let report = RobustPca::new().window(4).observer(&cancel).run(&data).unwrap().report;
    assert_eq!((report.stop, report.iterations), (Stop::Cancelled, 2));
}

#[test]
fn recovery_rejects_invalid_input() {
    let mut data = Tensor::<f64, 3>::random([4, 5, 3], 0);
    let robust_pca = RobustPca::new();
    let new_completion = Completion::new;
    assert_error!(
        new_completion().run(&data.map(|_| f64::NAN)),
        Error::InvalidData { name: "tensor", .. }
    );
    assert_error!(
        new_completion().missing(&data.map(|_| true)).run(&data),
        Error::InvalidData { name: "tensor", .. }
    );
    assert_error!(
        new_completion().missing(&make_missing_mask([5, 4, 3])).run(&data),
        Error::ShapeMismatch { name: "missing", shape, other_shape, .. }
            if shape == &[5, 4, 3] && other_shape == &[4, 5, 3]
    );
    assert_error!(
        new_completion().missing(&make_missing_mask([4, 5])).run(&data),
        Error::ShapeMismatch { name: "missing", shape, other_shape, .. }
            if shape == &[4, 5] && other_shape == &[4, 5, 3]
    );
    assert_error!(
        new_completion().sigma(-1.0).run(&data),
        Error::InvalidParameter { name: "sigma", value, .. } if value == "-1.0"
    );
    assert_error!(
        robust_pca.lambda(0.0).run(&data),
        Error::InvalidParameter { name: "lambda", value, .. } if value == "0.0"
    );
    assert_error!(
        robust_pca.window(0).run(&data),
        Error::InvalidParameter { name: "window", value, .. } if value == "0"
    );
    assert_error!(
        robust_pca.iterations(0).run(&data),
        Error::InvalidParameter { name: "iterations", value, .. } if value == "0"
    );
    assert_error!(
        robust_pca.run(&Tensor::<f64, 3>::zeros([4, 0, 3])),
        Error::InvalidShape { name: "tensor", shape, .. } if shape == &[4, 0, 3]
    );
    data[[1, 2, 0]] = f64::NEG_INFINITY;
    assert_error!(
        new_completion().run(&data),
        Error::NotFinite { value, index, .. } if value == "-inf" && index == &[1, 2, 0]
    );
    assert_error!(
        robust_pca.run(&data),
        Error::NotFinite { value, index, .. } if value == "-inf" && index == &[1, 2, 0]
    );
}

#[test]
fn entries_under_a_regular_mask_are_nan_and_counted_as_unreached() {
    let masks: [fn([usize; 3]) -> bool; 2] =
        [|[y, x, _]| (y + x) % 2 == 0, |[y, x, c]| y % 2 + x % 2 != c];
    for (is_missing, count) in masks.into_iter().zip([384, 512]) {
        let get_value = |index @ [y, x, c]: [usize; 3]| match is_missing(index) {
            true => f64::NAN,
            false => (20 + y + 2 * x) as f64 * (1.0 - 0.2 * c as f64),
        };
        for limit in [8, 500] {
            let image = Tensor::from_fn([16, 16, 3], get_value);
            let completed = Completion::new().iterations(limit).run(&image).unwrap();
            assert_eq!((completed.unreached, completed.unreached_index), (count, Some([0, 0])));
            assert_eq!(completed.tensor.map(f64::is_nan), image.map(f64::is_nan));
        }
    }
}

#[test]
fn small_fill_values_are_not_unreached() {
    let clean = make_low_rank([40, 20], 2, &Dft);
    let incomplete = mask_with_nan(&clean);
    assert_eq!(Completion::new().iterations(1).run(&incomplete).unwrap().unreached, 0);
    let with_large_column = Tensor::from_fn(clean.shape(), |index @ [_, column]| match column {
        0 => 1e3 * clean[index],
        _ => incomplete[index],
    });
    assert_eq!(Completion::new().run(&with_large_column).unwrap().unreached, 0);
}
