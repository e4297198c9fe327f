//! Tests encoding and decoding against the t-product, the explicit circulant matrix and direct
//! convolution.

use std::ops::ControlFlow;

use proptest::prelude::*;
use tubal::Error;
use tubal::convolutional::Codes;
use tubal::prelude::*;
use tubal::solver::Step;
use tubal::tensor::indices;

use crate::convolutional::support::{
    compute_max_lambda, generate_shapes, make_smooth_noise, make_sparse_codes, pad_filters,
};
use crate::support::{assert_close, assert_error, check_property};

fn compute_objective<T: Real, const N: usize>(
    filters: &Tensor<T, N>,
    signals: &Tensor<T, N>,
    codes: &Tensor<T, N>,
    lambda: f64,
) -> f64 {
    let residual = signals - pad_filters(filters, signals.shape()).t_product(codes).unwrap();
    residual.norm().to_double().powi(2) / 2.0 + lambda * codes.norm_l1().to_double()
}

fn assert_decode_matches_t_product<T: Real, const N: usize>(
    (filter_shape, signal_shape): ([usize; N], [usize; N]),
    seed: u64,
) {
    let filters = Tensor::<T, N>::random(filter_shape, seed);
    let codes = make_sparse_codes(filters.shape()[1], signal_shape, 1.0, seed ^ 1);
    let model = TcscModel::new(filters.clone()).unwrap();
    let decoded = model.decode(&SparseTensor::from_dense(&codes).into()).unwrap();
    assert_close(&decoded, &pad_filters(&filters, signal_shape).t_product(&codes).unwrap());
}

/// Asserts the lasso's KKT conditions: each correlation with the residual is λ times its code's
/// sign, or at most λ in magnitude where the code is zero.
fn assert_optimal(correlations: &[f64], codes: &[f64], lambda: f64) {
    assert!(codes.iter().any(|&code| code != 0.0));
    for (&correlation, &code) in correlations.iter().zip(codes) {
        let violation = if code == 0.0 {
            correlation.abs() - lambda
        } else {
            (correlation - lambda * code.signum()).abs()
        };
        assert!(
            violation <= 1e-4 * lambda,
            "correlation {correlation} for code {code}, lambda {lambda}"
        );
    }
}

fn assert_codes_are_optimal<const N: usize>(
    (filter_shape, signal_shape): ([usize; N], [usize; N]),
    lambda_fraction: f64,
    seed: u64,
) {
    let filters = Tensor::<f64, N>::random(filter_shape, seed);
    let signals = Tensor::random(signal_shape, seed ^ 1);
    let matrix = pad_filters(&filters, signals.shape()).circulant().unwrap();
    let lambda = lambda_fraction * compute_max_lambda(&filters, &signals);
    let model = TcscModel::new(filters).unwrap();
    for solver in [Solver::Descent, Solver::Admm] {
        let encoded = model
            .coder()
            .solver(solver)
            .lambda(lambda)
            .tolerance(1e-13)
            .iterations(20_000)
            .encode(&signals)
            .unwrap();
        let codes = encoded.codes.sparse.to_dense().unwrap().mat_vec();
        let residual = signals.mat_vec() - matrix.batched_product(&codes).unwrap();
        assert_optimal(
            matrix.batched_adjoint().batched_product(&residual).unwrap().as_slice(),
            codes.as_slice(),
            lambda,
        );
        let objective = residual.norm().powi(2) / 2.0 + lambda * codes.norm_l1();
        assert!((encoded.report.objective / objective - 1.0).abs() < 1e-10);
        assert!((encoded.relative_error - residual.norm() / signals.norm()).abs() < 1e-10);
    }
}

#[test]
fn decode_matches_t_product_at_every_order() {
    let orders = (
        generate_shapes::<2>(1),
        generate_shapes::<3>(3000),
        generate_shapes::<4>(70),
        generate_shapes::<5>(17),
        generate_shapes::<6>(6),
    );
    check_property(12, (orders, any::<u64>()), &|(
        (order_2, order_3, order_4, order_5, order_6),
        seed,
    )| {
        assert_decode_matches_t_product::<f32, 2>(order_2, seed);
        assert_decode_matches_t_product::<f64, 3>(order_3, seed);
        assert_decode_matches_t_product::<f32, 4>(order_4, seed);
        assert_decode_matches_t_product::<f64, 4>(order_4, seed);
        assert_decode_matches_t_product::<f32, 5>(order_5, seed);
        assert_decode_matches_t_product::<f64, 6>(order_6, seed);
    });
}

#[test]
fn codes_satisfy_kkt_conditions_of_circulant_matrix() {
    let orders = (
        generate_shapes::<2>(1),
        generate_shapes::<3>(23),
        generate_shapes::<4>(7),
        generate_shapes::<5>(4),
    );
    check_property(12, (orders, 0.1..0.9, any::<u64>()), &|(
        (order_2, order_3, order_4, order_5),
        lambda_fraction,
        seed,
    )| {
        assert_codes_are_optimal(order_2, lambda_fraction, seed);
        assert_codes_are_optimal(order_3, lambda_fraction, seed);
        assert_codes_are_optimal(order_4, lambda_fraction, seed);
        assert_codes_are_optimal(order_5, lambda_fraction, seed);
    });
}

#[test]
fn single_channel_codes_are_optimal_across_block_boundaries() {
    // The lengths are prime, and large enough for many blocks.
    let filters = Tensor::<f64, 4>::random([1, 3, 4, 5], 0);
    let image = Tensor::random([1, 1, 131, 97], 1);
    let model = TcscModel::new(filters.clone()).unwrap();
    let codes = model.coder().lambda(6.0).tolerance(1e-13).encode(&image).unwrap().codes.sparse;
    let mut residual = image.clone();
    for ([filter, _, y, x], code) in codes.iter() {
        for [row, column] in indices([4, 5]) {
            residual[[0, 0, (y + row) % 131, (x + column) % 97]] -=
                code * filters[[0, filter, row, column]];
        }
    }
    let correlations = Tensor::from_fn(codes.shape(), |[filter, _, y, x]| {
        let compute_term = |[row, column]: [usize; 2]| {
            filters[[0, filter, row, column]] * residual[[0, 0, (y + row) % 131, (x + column) % 97]]
        };
        indices([4, 5]).map(compute_term).sum()
    });
    assert_optimal(correlations.as_slice(), codes.to_dense().unwrap().as_slice(), 6.0);
}

#[test]
fn single_code_decodes_to_unflipped_filter() {
    for size in [3, 4] {
        let filters = Tensor::<f64, 4>::random([2, 1, size, size], 0);
        let codes = SparseTensor::from_entries([1, 1, 12, 13], [([0, 0, 5, 7], 1.0)]).unwrap();
        let decoded = TcscModel::new(filters.clone()).unwrap().decode(&codes.into()).unwrap();
        assert_eq!(decoded.slice(2, 5..5 + size).unwrap().slice(3, 7..7 + size).unwrap(), filters);
        assert_eq!(decoded.iter().filter(|&value| value != 0.0).count(), filters.len());
    }
}

fn assert_defaults_stop_near_optimum<const N: usize>(
    filter_shape: [usize; N],
    signal_shape: [usize; N],
    width: usize,
) {
    let filters = make_smooth_noise(filter_shape, width, 0);
    let signals = make_smooth_noise(signal_shape, width, 1);
    let model = TcscModel::new(filters.clone()).unwrap();
    for lambda_fraction in [0.5, 0.1, 0.02] {
        let lambda = lambda_fraction * compute_max_lambda(&filters, &signals);
        let coder = model.coder().lambda(lambda);
        let optimum = coder.tolerance(1e-6).encode(&signals).unwrap().report.objective;
        for solver in [Solver::Descent, Solver::Admm] {
            let encoded = coder.solver(solver).encode(&signals).unwrap();
            let actual = compute_objective(
                &filters,
                &signals,
                &encoded.codes.sparse.to_dense().unwrap(),
                lambda,
            );
            assert_eq!(encoded.report.stop, Stop::Converged);
            assert!(
                (-1e-4..1e-3).contains(&(actual / optimum - 1.0)),
                "{solver:?} at {lambda_fraction}: {actual} against {optimum}"
            );
        }
    }
}

#[test]
fn default_tolerance_stops_near_optimum_for_signal_image_and_video() {
    assert_defaults_stop_near_optimum([2, 6, 40], [2, 1, 1500], 12);
    assert_defaults_stop_near_optimum([3, 12, 5, 6], [3, 1, 30, 41], 3);
    assert_defaults_stop_near_optimum([3, 7, 4, 4, 3], [3, 1, 12, 14, 6], 2);
}

#[test]
fn batched_encoding_matches_individual_objectives() {
    let filters = make_smooth_noise([2, 5, 16], 4, 0);
    let signals = [
        make_smooth_noise([2, 1, 300], 4, 1) * 0.3,
        Tensor::zeros([2, 1, 300]),
        make_smooth_noise([2, 1, 300], 4, 2) * 5.0,
    ];
    let model = TcscModel::new(filters.clone()).unwrap().with_lambda(10.0).unwrap();
    let batched_codes = model
        .encode(&Tensor::concatenate(1, &signals).unwrap())
        .unwrap()
        .codes
        .sparse
        .to_dense()
        .unwrap();
    for (index, signal) in signals.iter().enumerate() {
        let expected = model.encode(signal).unwrap().report.objective;
        let actual = compute_objective(
            &filters,
            signal,
            &batched_codes.at(1, index).unwrap().to_tensor(),
            10.0,
        );
        assert!((actual - expected).abs() <= 1e-3 * expected, "{actual} against {expected}");
    }
}

#[test]
fn zero_solution_is_found_in_one_iteration() {
    let mut filters = Tensor::<f64, 3>::random([2, 3, 4], 0);
    filters.slice_mut(1, 1..2).unwrap().apply(|_| 0.0);
    let signals = Tensor::random([2, 2, 20], 1);
    let model = TcscModel::new(filters.clone()).unwrap();
    let max_lambda = compute_max_lambda(&filters, &signals);
    for solver in [Solver::Descent, Solver::Admm] {
        let coder = model.coder().solver(solver);
        for encoded in
            [coder.lambda(max_lambda * 1.000001).encode(&signals), coder.encode(&(&signals * 0.0))]
        {
            let encoded = encoded.unwrap();
            assert_eq!((encoded.codes.sparse.non_zeros(), encoded.report.iterations), (0, 1));
            assert!(encoded.report.objective.is_finite() && encoded.relative_error.is_finite());
        }
        for lambda in [max_lambda * 0.99, 0.0] {
            let codes = coder.lambda(lambda).encode(&signals).unwrap().codes.sparse;
            assert!(
                codes.non_zeros() > 0
                    && codes.iter().all(|([filter, ..], code)| filter != 1 && code.is_finite())
            );
        }
    }
}

#[test]
fn reconstruction_is_scale_invariant() {
    let filters = make_smooth_noise([2, 4, 9], 3, 0);
    let signals = make_smooth_noise([2, 1, 200], 3, 1);
    for preprocess in [Preprocess::None, Preprocess::HighPass, Preprocess::Contrast] {
        let model = TcscModel::new(filters.clone()).unwrap().with_preprocess(preprocess);
        let reconstruct = |scale: f32| {
            model.decode(&model.encode(&(&signals * scale)).unwrap().codes).unwrap() / scale
        };
        for exponent in [-80, 80] {
            assert_close(&reconstruct(2f32.powi(exponent)), &reconstruct(1.0));
        }
    }
}

#[test]
fn results_are_independent_of_thread_count() {
    let signals = make_smooth_noise([3, 2, 101, 90], 3, 0);
    let fit_and_encode = |thread_count| {
        rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap().install(|| {
            let model = Tcsc::new([3, 9, 5, 5])
                .lambda_ratio(0.2)
                .iterations(4)
                .fit(&signals)
                .unwrap()
                .model;
            (model.encode(&signals).unwrap().codes, model)
        })
    };
    assert!(fit_and_encode(1) == fit_and_encode(3));
}

#[test]
fn report_contains_stop_reason() {
    let model = TcscModel::new(make_smooth_noise([1, 4, 9], 3, 0)).unwrap();
    let signals = make_smooth_noise([1, 1, 200], 3, 1);
    let cancel_at_second_iteration = |step: Step| {
        if step.iteration == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    for (coder, stop) in [
        (model.coder().iterations(2), Stop::IterationLimit),
        (model.coder().observer(&cancel_at_second_iteration), Stop::Cancelled),
    ] {
        let report = coder.encode(&signals).unwrap().report;
        assert_eq!((report.iterations, report.stop), (2, stop));
    }
}

#[test]
fn encode_and_decode_reject_invalid_input() {
    let model = TcscModel::new(Tensor::<f32, 4>::random([3, 4, 5, 5], 0)).unwrap();
    let signals = Tensor::random([3, 1, 8, 8], 1);
    let mut nan_signals = signals.clone();
    nan_signals[[1, 0, 2, 3]] = f32::NAN;
    let scaled = model.clone().with_lambda(1.0).unwrap().with_peak(3.0).unwrap();
    assert_error!(
        model.encode(&Tensor::zeros([2, 1, 8, 8])),
        Error::ShapeMismatch { name: "filters", shape, other_shape, .. }
            if shape == &[3, 4, 5, 5] && other_shape == &[2, 1, 8, 8]
    );
    assert_error!(
        model.encode(&Tensor::zeros([3, 1, 8, 4])),
        Error::ShapeMismatch { name: "filters", shape, other_shape, .. }
            if shape == &[3, 4, 5, 5] && other_shape == &[3, 1, 8, 4]
    );
    assert_error!(
        model.encode(&Tensor::zeros([3, 0, 8, 8])),
        Error::InvalidShape { name: "signals", shape, .. } if shape == &[3, 0, 8, 8]
    );
    assert_error!(
        model.encode(&nan_signals),
        Error::NotFinite { value, index, .. } if value == "NaN" && index == &[1, 0, 2, 3]
    );
    assert_error!(
        model.coder().lambda(-1.0).encode(&signals),
        Error::InvalidParameter { name: "lambda", value, .. } if value == "-1.0"
    );
    assert_error!(
        model.coder().lambda_ratio(f64::NAN).encode(&signals),
        Error::InvalidParameter { name: "lambda_ratio", value, .. } if value == "NaN"
    );
    assert_error!(
        model.coder().iterations(0).encode(&signals),
        Error::InvalidParameter { name: "iterations", value, .. } if value == "0"
    );
    assert_error!(scaled.encode(&(&signals * 257.0)), Error::InvalidData { name: "signals", .. });
    let codes: Codes<f32, 4> = SparseTensor::from_entries([5, 1, 8, 8], []).unwrap().into();
    assert_error!(
        model.decode(&codes),
        Error::ShapeMismatch { name: "codes", shape, other_shape, .. }
            if shape == &[5, 1, 8, 8] && other_shape == &[3, 4, 5, 5]
    );
}

#[test]
fn dense_codes_of_smooth_filter_reach_optimum() {
    let gaussian =
        Tensor::from_fn([1, 1, 30], |[.., index]| (-(index as f64 - 15.0).powi(2) / 20.0).exp());
    let model = TcscModel::new(gaussian).unwrap();
    let signal = Tensor::random([1, 1, 400], 0);
    let coder = || model.coder().lambda(0.01);
    let reference = coder().solver(Solver::Admm).tolerance(0.0).iterations(3000);
    let optimum = reference.encode(&signal).unwrap().report.objective;
    let actual = coder().encode(&signal).unwrap().report.objective;
    assert!(actual < 1.001 * optimum, "{actual} against {optimum}");
    let solve_with_limit =
        |limit| coder().iterations(limit).encode(&signal).unwrap().report.objective;
    assert!([1, 10, 20, 30, 40].map(solve_with_limit).is_sorted_by(|a, b| a >= b));
}
