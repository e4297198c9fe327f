//! Tests of filter learning and of preprocessing.

use tubal::Error;
use tubal::prelude::*;
use tubal::tensor::indices;

use crate::convolutional::support::{compute_recovery_score, make_sparse_codes, pad_filters};
use crate::support::{assert_close, assert_error};

/// `learned_shape` is larger than `planted_shape`, since filters are identifiable only up to a
/// shift.
fn assert_filters_are_recovered<const N: usize>(
    solver: Solver,
    planted_shape: [usize; N],
    learned_shape: [usize; N],
    signal_shape: [usize; N],
    code_threshold: f64,
) {
    let filters = Tensor::<f64, N>::random(planted_shape, 1);
    let signals = pad_filters(&filters, signal_shape)
        .t_product(&make_sparse_codes(planted_shape[1], signal_shape, code_threshold, 2))
        .unwrap();
    let fit = Tcsc::new(learned_shape)
        .solver(solver)
        .preprocess(Preprocess::None)
        .lambda_ratio(0.15)
        .iterations(60)
        .fit(&signals)
        .unwrap();
    let score = compute_recovery_score(&filters, fit.model.filters());
    assert!(score > 0.98, "{solver:?} recovered {planted_shape:?} to {score}");
    assert!(
        (0..learned_shape[1])
            .all(|filter| fit.model.filters().at(1, filter).unwrap().norm() <= 1.0 + 1e-12)
    );

    let encoded_objective = fit.model.encode(&signals).unwrap().report.objective;
    assert!(
        (encoded_objective / fit.report.objective - 1.0).abs() < 0.02,
        "{encoded_objective} against {}",
        fit.report.objective
    );
}

#[test]
fn order_two_recovers_planted_dictionary() {
    assert_filters_are_recovered(Solver::Descent, [16, 6], [16, 8], [16, 600], 1.4);
    assert_filters_are_recovered(Solver::Admm, [16, 6], [16, 8], [16, 600], 1.4);
}

#[test]
fn planted_filters_are_recovered_from_a_signal() {
    assert_filters_are_recovered(Solver::Descent, [2, 2, 8], [2, 4, 16], [2, 2, 1000], 2.6);
    assert_filters_are_recovered(Solver::Admm, [2, 2, 8], [2, 4, 16], [2, 2, 1000], 2.6);
}

#[test]
fn planted_filters_are_recovered_from_an_image() {
    assert_filters_are_recovered(Solver::Descent, [3, 2, 3, 4], [3, 5, 7, 8], [3, 2, 50, 50], 2.8);
}

#[test]
fn planted_filters_are_recovered_from_a_colour_video() {
    assert_filters_are_recovered(
        Solver::Descent,
        [3, 2, 3, 3, 2],
        [3, 5, 6, 6, 4],
        [3, 1, 30, 30, 12],
        3.0,
    );
}

#[test]
fn unused_filters_are_reseeded() {
    // No random filter has a correlation with `event` above λ, so all start unused.
    let event = Tensor::<f64, 3>::random([2, 1, 30], 5);
    let signals = Tensor::from_fn([2, 1, 200], |[c, _, t]| {
        event.get([c, 0, t.wrapping_sub(50)]).copied().unwrap_or(0.0)
    });
    for solver in [Solver::Descent, Solver::Admm] {
        let settings = Tcsc::new([2, 3, 30]).solver(solver).preprocess(Preprocess::None);
        let model = settings.clone().lambda(0.9 * event.norm()).fit(&signals).unwrap().model;
        assert!(compute_recovery_score(&event, model.filters()) > 0.999);

        let max_lambda = format!("{:.4e}", event.norm());
        assert_error!(
            settings.lambda(1.01 * event.norm()).fit(&signals),
            Error::InvalidParameter { name: "lambda", requirement, .. }
                if requirement.contains(&max_lambda)
        );
    }
}

#[test]
fn lambda_is_robust_to_one_outlier() {
    let mut signals = Tensor::<f32, 3>::random([1, 1, 5000], 0);
    let learn_lambda = |signals: &Tensor<f32, 3>| {
        Tcsc::new([1, 2, 20])
            .lambda_ratio(0.05)
            .iterations(1)
            .fit(signals)
            .unwrap()
            .model
            .lambda()
            .unwrap()
    };
    let baseline = learn_lambda(&signals);
    signals[[0, 0, 777]] = -32768.0;
    assert!(learn_lambda(&signals) < 1.1 * baseline);
}

#[test]
fn fit_rejects_invalid_input() {
    let signals = Tensor::<f32, 3>::random([1, 1, 50], 0);
    assert_error!(
        Tcsc::new([1, 0, 5]).fit(&signals),
        Error::InvalidShape { name: "filters", shape, .. } if shape == &[1, 0, 5]
    );
    assert_error!(
        Tcsc::new([1, 1_000_000_000, 5]).fit(&signals),
        Error::InvalidShape { name: "filters", shape, .. } if shape == &[1, 1_000_000_000, 5]
    );
    assert_error!(
        Tcsc::new([1, 2, 51]).fit(&signals),
        Error::ShapeMismatch { name: "filters", shape, other_shape, .. }
            if shape == &[1, 2, 51] && other_shape == &[1, 1, 50]
    );
    assert_error!(
        Tcsc::new([1, 2, 5]).fit(&signals.map(|_| 7.0)),
        Error::InvalidData { name: "source", reason } if reason.contains("all zeros")
    );
    assert_error!(
        Tcsc::new([1, 2, 5]).fit(&Vec::<Tensor<f32, 3>>::new()),
        Error::InvalidData { name: "source", reason } if reason.contains("no signals")
    );
    let batches = [signals.view(), signals.slice(2, 1..).unwrap()];
    assert_error!(
        Tcsc::new([1, 2, 5]).solver(Solver::Admm).fit(&batches),
        Error::ShapeMismatch { name: "source", shape, other_shape, .. }
            if shape == &[1, 1, 50] && other_shape == &[1, 1, 49]
    );
    let error = Tcsc::new([1, 2, 5]).solver(Solver::Admm).fit(&batches).unwrap_err();
    assert!(error.to_string().starts_with("the arrays have shapes [1, 1, 50] and [1, 1, 49], but"));
}

#[test]
fn preprocessing_is_invertible_and_maps_constants_to_zero() {
    let signals = Tensor::<f64, 4>::random([2, 2, 13, 20], 0).map(|value| 50.0 + value);
    for preprocess in [Preprocess::HighPass, Preprocess::Contrast] {
        let (detail, removed) = preprocess.apply(&signals, [2, 1, 5, 4]).unwrap();
        assert!(detail.sum().abs() < 0.05 * detail.norm_l1());
        assert_close(&removed.restore(detail).unwrap(), &signals);
        assert_eq!(preprocess.apply(&signals.map(|_| 0.1), [2, 1, 5, 4]).unwrap().0.norm(), 0.0);
    }
}

#[test]
fn high_pass_subtracts_exponentially_weighted_mean() {
    // For filters of 11, the weights are those of Tikhonov smoothing with weight 5.
    let decay = (11.0 - 21f64.sqrt()) / 10.0;
    let image = Tensor::<f64, 4>::random([1, 1, 14, 17], 0);
    let expected = Tensor::from_fn(image.shape(), |[_, _, y, x]| {
        let compute_weight =
            |[i, j]: [usize; 2]| decay.powi((i.abs_diff(y) + j.abs_diff(x)) as i32);
        let sum: f64 =
            indices([14, 17]).map(|[i, j]| compute_weight([i, j]) * image[[0, 0, i, j]]).sum();
        image[[0, 0, y, x]] - sum / indices([14, 17]).map(compute_weight).sum::<f64>()
    });
    assert_close(&Preprocess::HighPass.apply(&image, [1, 1, 11, 11]).unwrap().0, &expected);
}

#[test]
fn high_pass_cutoff_scales_with_filter_size() {
    for support in [10, 100, 1000] {
        let compute_gain = |period: usize| {
            let wave = Tensor::from_fn([1, 1, 100 * support], |[.., t]| {
                (std::f64::consts::TAU * t as f64 / period as f64).sin()
            });
            Preprocess::HighPass.apply(&wave, [1, 1, support]).unwrap().0.norm() / wave.norm()
        };
        assert!(compute_gain(support / 2) > 0.8 && compute_gain(10 * support) < 0.05);
    }
}

#[test]
fn contrast_normalization_equalizes_high_amplitude_segments() {
    let noise = Tensor::<f32, 3>::random([1, 1, 3000], 0);
    let signal =
        Tensor::from_fn(noise.shape(), |index| noise[index] * [1.0, 10.0, 1000.0][index[2] / 1000]);
    let (detail, _) = Preprocess::Contrast.apply(&signal, [1, 1, 11]).unwrap();
    let compute_rms = |start: usize| detail.slice(2, start..start + 900).unwrap().norm() / 30.0;
    // Segments with less than the median amplitude are not amplified.
    assert!(
        compute_rms(50) < 0.2
            && (compute_rms(1050) - 1.0).abs() < 0.2
            && (compute_rms(2050) - 1.0).abs() < 0.1
    );
}
