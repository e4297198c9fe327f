//! Tests that the robust losses ignore outliers with their default settings.

use tubal::convolutional::LossKind;
use tubal::prelude::*;

use crate::convolutional::support::{compute_recovery_score, make_sparse_codes};
use crate::support::assert_within;

const LOSSES: [LossKind; 2] = [LossKind::Huber, LossKind::L1];

/// Returns a model with filters of norm 1, and signals of about 1% non-zero codes under it.
fn make_problem() -> (TcscModel<f64, 3>, Tensor<f64, 3>) {
    let mut filters = Tensor::<f64, 3>::random([2, 2, 16], 0);
    for index in 0..2 {
        let mut filter = filters.slice_mut(1, index..=index).unwrap();
        filter /= filter.norm();
    }
    let model = TcscModel::new(filters).unwrap();
    let codes = SparseTensor::from_dense(&make_sparse_codes(2, [2, 1, 2000], 2.5, 1));
    let signals = model.decode(&codes.into()).unwrap();
    (model, signals)
}

/// Adds weak noise, and `amplitude` to 2% of the samples.
fn add_outliers(signals: &Tensor<f64, 3>, amplitude: f64) -> Tensor<f64, 3> {
    let noise = Tensor::<f64, 3>::random(signals.shape(), 2) * 0.01;
    let outliers = Tensor::<f64, 3>::random(signals.shape(), 3)
        .map(|value| amplitude * f64::from(value > 2.05));
    signals + &noise + &outliers
}

#[test]
fn default_settings_ignore_outliers_of_any_size() {
    let (model, clean) = make_problem();
    let model = TcscModel::new(model.filters().cast::<f32>()).unwrap();
    for loss in LOSSES {
        for amplitude in [5.0, 1e4, 1e30] {
            let signals = add_outliers(&clean, amplitude).cast::<f32>();
            let encoded = model.coder().loss(loss).encode(&signals).unwrap();
            let actual = model.decode(&encoded.codes).unwrap().cast::<f64>();
            assert_eq!(encoded.report.stop, Stop::Converged);
            assert_within(&actual, &clean, 0.1);
            let signals = signals.cast::<f64>();
            let expected_error = (&signals - &actual).norm() / signals.norm();
            assert!((encoded.relative_error - expected_error).abs() < 1e-4);
        }
    }
}

#[test]
fn targets_and_debiasing_keep_ignoring_outliers() {
    let (model, clean) = make_problem();
    let signals = add_outliers(&clean, 5.0);
    for loss in LOSSES {
        let encoded = model.coder().loss(loss).sparsity(0.985).debias().encode(&signals).unwrap();
        assert_eq!(encoded.report.stop, Stop::Converged);
        assert!((0.985..0.986).contains(&encoded.codes.sparse.sparsity()));
        assert_within(&model.decode(&encoded.codes).unwrap(), &clean, 0.02);
    }
}

#[test]
fn outliers_do_not_leak_into_the_local_mean() {
    let ramp = Tensor::from_fn([2, 1, 2000], |[.., time]| 20.0 + time as f64 / 500.0);
    let model = make_problem().0.with_preprocess(Preprocess::HighPass);
    let coder = model.coder().loss(LossKind::Huber);
    let codes = coder.encode(&add_outliers(&ramp, 1e3)).unwrap().codes;
    assert!((model.decode(&codes).unwrap() - ramp).norm_max() < 0.1);
}

/// The median filter takes a waveform of two samples for impulses, so it is clipped at first.
#[test]
fn clipping_keeps_a_large_waveform() {
    let model = TcscModel::new(Tensor::from_vec([1, 1, 2], vec![0.6, -0.8]).unwrap()).unwrap();
    let mut signals = Tensor::<f64, 3>::random([1, 1, 40], 0) * 0.01;
    [signals[[0, 0, 20]], signals[[0, 0, 21]]] = [60.0, -80.0];
    let codes = model.coder().lambda(0.1).loss(LossKind::Huber).encode(&signals).unwrap().codes;
    assert!((codes.sparse.to_dense().unwrap()[[0, 0, 20]] - 99.9).abs() < 0.1);
}

/// A filter that has a single code can fit the impulses under it.
#[test]
fn surplus_filters_do_not_fit_impulses() {
    let clean = Tensor::from_fn([3, 1, 40, 40], |[.., y, x]| ((x + 2 * y) as f32 / 3.0).sin());
    let draws = Tensor::<f32, 4>::random(clean.shape(), 0);
    let signals = clean
        .zip(&draws, |value, draw| if draw.abs() > 1.65 { 10.0 * draw.signum() } else { value })
        .unwrap();
    let model =
        Tcsc::new([3, 8, 6, 6]).loss(LossKind::Huber).iterations(20).fit(&signals).unwrap().model;
    let decoded = model.decode(&model.encode(&signals).unwrap().codes).unwrap();
    assert!((decoded - clean).norm_max() < 5.0, "an impulse of 10 was reconstructed");
}

#[test]
fn learning_recovers_filters_under_outliers() {
    let (planted, clean) = make_problem();
    let signals = add_outliers(&clean, 30.0);
    for loss in LOSSES {
        let learner = Tcsc::new([2, 4, 24]).preprocess(Preprocess::None).loss(loss).iterations(60);
        let model = learner.fit(&signals).unwrap().model;
        let score = compute_recovery_score(planted.filters(), model.filters());
        assert!(score > 0.95, "{loss:?}: {score}");
        assert_eq!(model.loss(), loss);
        assert_within(&model.decode(&model.encode(&signals).unwrap().codes).unwrap(), &clean, 0.2);
    }
}
