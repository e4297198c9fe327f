//! Tests masks, boundaries, penalties and constraints against their optimality conditions.

use std::sync::Mutex;

use proptest::prelude::*;
use tubal::Error;
use tubal::convolutional::Coder;
use tubal::prelude::*;
use tubal::signal::Masked;

use crate::convolutional::support::{
    compute_max_lambda, compute_recovery_score, generate_shapes, make_smooth_noise,
    make_sparse_codes, pad_filters,
};
use crate::support::{assert_close, assert_error, assert_within, check_property};

type Images = Tensor<f64, 4>;

fn make_precise_coder<'a>(model: &'a TcscModel<f64, 4>, lambda: f64) -> Coder<'a, f64, 4> {
    model.coder().lambda(lambda).tolerance(1e-14).iterations(50_000)
}

/// Computes the negative gradient of the data term with the explicit circulant matrix. Under an
/// open boundary the codes are larger than the signals, and the extra rows are excluded.
fn compute_correlations(
    filters: &Images,
    signals: &Images,
    mask: &Tensor<bool, 4>,
    codes: &Images,
) -> Images {
    let mut shape = codes.shape();
    shape[0] = signals.shape()[0];
    let matrix = pad_filters(filters, shape).circulant().unwrap();
    let fit = matrix.batched_product(&codes.mat_vec()).unwrap().fold(shape).unwrap();
    let residual = Tensor::from_fn(shape, |index| {
        if mask.get(index) == Some(&false) { signals[index] - fit[index] } else { 0.0 }
    });
    matrix
        .batched_adjoint()
        .batched_product(&residual.mat_vec())
        .unwrap()
        .fold(codes.shape())
        .unwrap()
}

/// Returns the group along `axes` that contains the code at `index`.
fn select_group<'a>(
    codes: &'a Images,
    axes: &[usize],
    index: [usize; 4],
) -> TensorView<'a, f64, 4> {
    let other_axes = (0..4).filter(|axis| !axes.contains(axis));
    other_axes.fold(codes.view(), |view, axis| view.at(axis, index[axis]).unwrap())
}

#[test]
fn every_option_combination_satisfies_kkt_conditions() {
    let options = (any::<[bool; 6]>(), any::<[[bool; 4]; 2]>(), any::<u64>());
    check_property(60, (generate_shapes::<4>(6), options), &|(
        (filter_shape, signal_shape),
        ([open, masked, weighted, non_negative, elastic, grouped], [varies, spans], seed),
    )| {
        let filters = Images::random(filter_shape, seed);
        let clean = Images::random(signal_shape, seed ^ 1);
        let mut mask = Images::random(signal_shape, seed ^ 2).map(|value| masked && value > 0.5);
        mask[[0; 4]] = false;
        let signals = clean
            .zip(&mask, |value, is_missing| if is_missing { f64::NAN } else { value })
            .unwrap();
        let mut shape = signals.shape();
        shape[0] = filter_shape[1];
        (2..4).for_each(|axis| shape[axis] += if open { filter_shape[axis] - 1 } else { 0 });
        let weight_shape =
            std::array::from_fn(|axis| if weighted && varies[axis] { shape[axis] } else { 1 });
        let weights = Images::random(weight_shape, seed ^ 3).map(|value| 0.3 + value.abs());
        let lambda = 0.2 * compute_max_lambda(&filters, &clean);
        let ridge = if elastic { 0.7 } else { 0.0 };

        let model = TcscModel::new(filters.clone()).unwrap();
        let coder =
            make_precise_coder(&model, lambda).missing(&mask).weights(&weights).ridge(ridge);
        let coder = coder.boundary(if open { Boundary::Open } else { Boundary::Circular });
        let axes = Vec::from_iter((0..4).filter(|&axis| grouped && spans[axis]));
        let (coder, group_weight) = match axes[..] {
            [] => (coder, 0.0),
            _ => (coder.groups(&axes, lambda), lambda),
        };
        for solver in [Solver::Descent, Solver::Admm] {
            let coder = if non_negative { coder.non_negative() } else { coder }.solver(solver);
            let codes = coder.encode(&signals).unwrap().codes.sparse.to_dense().unwrap();
            let correlations =
                compute_correlations(&filters, &signals, &mask, &codes) - &codes * ridge;
            let weights = weights.view().broadcast(shape).unwrap();
            let compute_magnitude =
                |correlation: f64| if non_negative { correlation } else { correlation.abs() };
            let kkt_violations = correlations
                .zip(&weights, |correlation, weight| {
                    (compute_magnitude(correlation) - lambda * weight).max(0.0)
                })
                .unwrap();
            for index in tubal::tensor::indices(shape) {
                let code = codes[index];
                let correlation = correlations[index];
                let violation = match select_group(&codes, &axes, index).norm() {
                    0.0 => select_group(&kkt_violations, &axes, index).norm() - group_weight,
                    _ if code == 0.0 => kkt_violations[index],
                    norm => {
                        correlation
                            - lambda * weights[index] * code.signum()
                            - group_weight * code / norm
                    }
                    .abs(),
                };
                assert!(
                    violation < 1e-4 * lambda && (code >= 0.0 || !non_negative),
                    "{solver:?}: {code}, {correlation}"
                );
            }
        }
    });
}

#[test]
fn descent_matches_admm_with_options_across_blocks() {
    let filters = Images::random([2, 3, 5, 4], 0);
    let signals = Images::random([2, 2, 75, 83], 1);
    let mask = Images::random([1, 1, 75, 83], 2).map(|value| value > 1.0);
    let weights = Images::random([3, 1, 75, 83], 3).map(|value| 0.5 + value.abs());
    let model = TcscModel::new(filters).unwrap();
    let coder = model
        .coder()
        .lambda(8.0)
        .tolerance(1e-7)
        .missing(&mask)
        .weights(&weights)
        .boundary(Boundary::Open);
    for coder in [coder, coder.lambda(4.0).groups(&[1, 3], 16.0), coder.groups(&[0], 2.0)] {
        let [descent, admm] = [coder, coder.solver(Solver::Admm)]
            .map(|coder| coder.encode(&signals).unwrap().report.objective);
        assert!((descent / admm - 1.0).abs() < 1e-6, "{descent} against {admm}");
    }
}

#[test]
fn admm_schedule_gives_closed_form_first_iterate() {
    // With one tap `d`, the first iterate is `d y / (d² + ρ)`, soft-thresholded by `λ / ρ`.
    let model = TcscModel::new(Images::from_fn([1; 4], |_| 40.0)).unwrap();
    let signal = Images::from_fn([1; 4], |_| 900.0);
    let coder = model.coder().lambda(400.0).iterations(1);
    let codes = coder.admm_schedule(200.0, 0.1, 500.0).encode(&signal).unwrap().codes.sparse;
    assert!((codes.values()[0] - 18.0).abs() < 1e-12, "{codes:?}");
    assert_error!(
        coder.admm_schedule(0.0, 0.1, 1.0).encode(&signal),
        Error::InvalidParameter { name: "admm_schedule", value, .. } if value == "(0.0, 0.1, 1.0)"
    );
}

#[test]
fn groups_are_optimal_along_any_axes() {
    let filters = Images::random([2, 3, 2, 3], 0);
    let signals = Images::random([2, 3, 5, 6], 1);
    let model = TcscModel::new(filters.clone()).unwrap();
    let empty_mask = signals.map(|_| false);
    for (axes, weight) in [(&[0][..], 4.0), (&[1], 4.0), (&[2, 3], 17.0)] {
        let codes = make_precise_coder(&model, 0.0)
            .groups(axes, weight)
            .encode(&signals)
            .unwrap()
            .codes
            .sparse
            .to_dense()
            .unwrap();
        let correlations = compute_correlations(&filters, &signals, &empty_mask, &codes);
        let mut has_zero_and_nonzero = [false; 2];
        for index in tubal::tensor::indices(codes.shape()) {
            let [code, correlation] =
                [&codes, &correlations].map(|tensor| select_group(tensor, axes, index).to_tensor());
            has_zero_and_nonzero[usize::from(code.norm() > 0.0)] = true;
            match code.norm() {
                0.0 => assert!(correlation.norm() < weight * 1.0001),
                norm => assert_within(&correlation, &(code * (weight / norm)), 1e-4),
            }
        }
        assert_eq!(has_zero_and_nonzero, [true; 2], "{axes:?}");
    }
}

#[test]
fn large_groups_just_above_threshold_become_nonzero() {
    // White-noise filters compete at every position. Smooth ones make a group's size oscillate.
    for (filter_count, width) in [(12, 1), (4, 9)] {
        let make_smooth = |shape, seed| make_smooth_noise(shape, width, seed).cast::<f64>();
        let filters = make_smooth([3, filter_count, 5, 10], 0);
        let signals = make_smooth([3, 2, 14, 26], 1);
        let model = TcscModel::new(filters.clone()).unwrap();
        let empty_mask = signals.map(|_| false);
        let zeros = Images::zeros([filter_count, 2, 14, 26]);
        let correlations = compute_correlations(&filters, &signals, &empty_mask, &zeros);
        for axes in [&[2, 3][..], &[0, 2, 3]] {
            for fraction in [0.7, 0.8, 0.9, 0.97] {
                let weight = fraction * select_group(&correlations, axes, [0; 4]).norm();
                let coder = model.coder().lambda(0.0).groups(axes, weight).tolerance(1e-7);
                let [descent, admm] = [coder, coder.solver(Solver::Admm)]
                    .map(|coder| coder.encode(&signals).unwrap().report.objective);
                assert!((descent / admm - 1.0).abs() < 1e-5, "{descent} against {admm}");
            }
        }
    }
}

#[test]
fn large_group_of_tiny_codes_does_not_drift_in_f32() {
    let make_positive = |shape, seed| Images::random(shape, seed).map(|value| 1.0 + value.abs());
    let filters = make_positive([3, 6, 11, 11], 0);
    let signals = make_positive([3, 1, 40, 44], 1);
    let max_weight = filters.norm_l1() * signals.norm_l1() / 3.0 / (6.0 * 40.0 * 44.0f64).sqrt();
    let f64_model = TcscModel::new(filters.clone()).unwrap();
    let f32_model = TcscModel::new(filters.cast::<f32>()).unwrap();
    for weight in [0.9 * max_weight, 0.97 * max_weight] {
        let expected = make_precise_coder(&f64_model, 0.0)
            .groups(&[0, 2, 3], weight)
            .encode(&signals)
            .unwrap();
        let coder = f32_model.coder().lambda(0.0).groups(&[0, 2, 3], weight);
        let actual = coder.encode(&signals.cast()).unwrap();
        let ratio = actual.report.objective / expected.report.objective;
        assert!((ratio - 1.0).abs() < 1e-3 && expected.codes.sparse.non_zeros() > 0, "{ratio}");
    }
}

#[test]
fn debias_solves_least_squares_on_same_support() {
    let filters = Images::random([2, 3, 3, 3], 0);
    let signals = Images::random([2, 1, 8, 7], 1);
    let model = TcscModel::new(filters.clone()).unwrap();
    let lambda = 0.3 * compute_max_lambda(&filters, &signals);
    let [plain, debiased] =
        [make_precise_coder(&model, lambda), make_precise_coder(&model, lambda).debias()]
            .map(|coder| coder.encode(&signals).unwrap());
    let before = plain.codes.sparse;
    let after = debiased.codes.sparse;
    assert!(before.iter().map(|entry| entry.0).eq(after.iter().map(|entry| entry.0)));
    let correlations = compute_correlations(
        &filters,
        &signals,
        &signals.map(|_| false),
        &after.to_dense().unwrap(),
    );
    assert!(
        after.iter().all(|(index, _)| correlations[index].abs() < 1e-5)
            && debiased.relative_error < plain.relative_error
    );
}

#[test]
fn targets_are_met_within_tolerance_and_warm_start_saves_iterations() {
    let model = TcscModel::new(make_smooth_noise([2, 10, 4, 5], 2, 0)).unwrap();
    let signals = make_smooth_noise([2, 1, 50, 60], 2, 1);
    for fraction in [0.9, 0.99, 0.999] {
        let actual =
            model.coder().sparsity(fraction).encode(&signals).unwrap().codes.sparse.sparsity();
        assert!(
            actual >= fraction && 1.0 - actual > 0.93 * (1.0 - fraction),
            "{actual} for {fraction}"
        );
    }
    for fraction in [0.1, 0.5, 0.9] {
        let actual = model.coder().error(fraction).encode(&signals).unwrap().relative_error;
        assert!((0.97 * fraction..=fraction).contains(&actual), "{actual} for {fraction}");
    }
    let path = model.coder().path(&signals, &[4.2, 4.0]).unwrap();
    let cold = model.coder().lambda(4.0).encode(&signals).unwrap().report;
    assert!(
        (path[1].report.objective / cold.objective - 1.0).abs() < 1e-3
            && path[1].report.iterations < cold.iterations
    );

    assert_error!(
        model.coder().sparsity(0.5).encode(&signals),
        Error::InvalidParameter { name: "sparsity", requirement, .. }
            if requirement.contains("0.8")
    );
    assert_error!(
        model.coder().error(0.0).encode(&signals),
        Error::InvalidParameter { name: "error", value, .. } if value == "0.0"
    );
    let single_filter_model = TcscModel::new(make_smooth_noise([2, 1, 4, 5], 2, 0)).unwrap();
    assert_error!(
        single_filter_model.coder().error(0.1).encode(&signals),
        Error::UnreachableTarget { name: "error", target: 0.1, .. }
    );
}

#[test]
fn open_boundary_does_not_wrap() {
    let model = TcscModel::new(Images::random([1, 4, 4, 4], 0)).unwrap();
    let corner =
        Tensor::from_fn([1, 1, 20, 20], |[.., y, x]| if y < 2 && x < 3 { 5.0 } else { 0.0 });
    let reconstruct = |boundary| {
        model
            .decode(&model.coder().lambda(1.0).boundary(boundary).encode(&corner).unwrap().codes)
            .unwrap()
    };
    let compute_far_edge_norm = |boundary| reconstruct(boundary).slice(2, 17..).unwrap().norm();
    assert!(
        compute_far_edge_norm(Boundary::Open) == 0.0
            && compute_far_edge_norm(Boundary::Circular) > 0.1
    );
    assert_within(&reconstruct(Boundary::Open), &corner, 0.3);
}

#[test]
fn inpaint_fills_masked_samples_and_ignores_their_values() {
    let image = Tensor::from_fn([3, 1, 48, 48], |[c, _, y, x]| {
        100.0 + 40.0 * ((x + y) as f64 * 0.8 + c as f64).sin() + y as f64
    });
    let mask = Tensor::from_fn([1, 1, 48, 48], |[.., y, x]| y.abs_diff(x / 2 + 10) < 2);
    let fill_masked = |fill_value: f64| {
        image
            .zip(&mask.view().broadcast(image.shape()).unwrap(), |value, is_missing| {
                if is_missing { fill_value } else { value }
            })
            .unwrap()
    };
    let source = Masked { signals: &fill_masked(f64::NAN), missing: mask.view() };
    let model =
        Tcsc::new([3, 4, 9, 9]).boundary(Boundary::Open).iterations(20).fit(&source).unwrap().model;
    let inpainted = model.coder().missing(&mask).inpaint(&fill_masked(1e6)).unwrap().0;
    assert_eq!(inpainted, model.coder().missing(&mask).inpaint(&fill_masked(0.0)).unwrap().0);
    assert_eq!(inpainted.slice(2, 40..).unwrap(), image.slice(2, 40..).unwrap());
    assert!((&inpainted - &image).norm() < 0.05 * (fill_masked(0.0) - &image).norm());

    assert_error!(
        model.coder().missing(&mask.map(|_| true)).encode(&image),
        Error::InvalidData { name: "missing", .. }
    );
    assert_error!(
        model.coder().missing(&mask.slice(3, 1..).unwrap()).encode(&image),
        Error::ShapeMismatch { name: "missing", shape, .. } if shape == &[1, 1, 48, 47]
    );
    assert_error!(
        model.coder().weights(&Tensor::zeros([3, 1, 1, 1])).encode(&image),
        Error::ShapeMismatch { name: "weights", shape, .. } if shape == &[3, 1, 1, 1]
    );
    assert_error!(
        model.coder().weights(&Tensor::from_fn([1; 4], |_| -1.0)).encode(&image),
        Error::InvalidData { name: "weights", reason } if reason.contains("-1")
    );
}

#[test]
fn constrained_filters_are_stationary() {
    let signals = Images::random([2, 2, 9, 8], 0).map(|value| value + 0.5);
    let base = Tcsc::new([2, 2, 3, 3])
        .preprocess(Preprocess::None)
        .lambda(1.5)
        .tolerance(1e-12)
        .iterations(3000);
    let empty_mask = signals.map(|_| false);
    for kind in 0..4 {
        let settings = [
            base.clone().zero_mean(),
            base.clone().non_negative_filters(),
            base.clone().and_filters([2, 1, 2, 1]),
            base.clone().per_channel(),
        ];
        let is_allowed = |[channel, filter, y, x]: [usize; 4]| match kind {
            2 => filter < 2 || (y < 2 && x < 1),
            3 => filter / 2 == channel,
            _ => true,
        };
        let project = |filters: &Images| {
            let compute_mean = |channel, filter| filters.tube(channel, filter).unwrap().sum() / 9.0;
            let cone = Tensor::from_fn(filters.shape(), |index| match kind {
                0 => filters[index] - compute_mean(index[0], index[1]),
                1 => filters[index].max(0.0),
                _ => f64::from(is_allowed(index)) * filters[index],
            });
            Tensor::from_fn(cone.shape(), |index| {
                cone[index] / cone.at(1, index[1]).unwrap().norm()
            })
        };
        let model = settings[kind].fit(&signals).unwrap().model;
        let filters = model.filters();
        let codes =
            make_precise_coder(&model, 1.5).missing(&empty_mask).encode(&signals).unwrap().codes;
        assert_close(&project(filters), filters);
        assert!(kind != 1 || filters.iter().all(|value| value >= 0.0));
        let negative_gradient = (&signals - model.decode(&codes).unwrap())
            .t_product(&codes.sparse.to_dense().unwrap().t_transpose())
            .unwrap();
        assert_within(
            &project(&Tensor::from_fn(filters.shape(), |index| {
                filters[index] + 0.02 * negative_gradient[index]
            })),
            filters,
            1e-4,
        );

        let admm_model = settings[kind]
            .clone()
            .solver(Solver::Admm)
            .boundary(Boundary::Open)
            .iterations(10)
            .fit(&signals)
            .unwrap()
            .model;
        assert_within(&project(admm_model.filters()), admm_model.filters(), 1e-9);
    }
}

#[test]
fn split_channel_objective_is_sum_over_channels() {
    let model = TcscModel::new(Images::random([2, 3, 3, 3], 0)).unwrap();
    let signals = Images::random([2, 1, 9, 9], 1);
    let compute_objective = |model: &TcscModel<f64, 4>, signals: Images| {
        make_precise_coder(model, 1.0).encode(&signals).unwrap().report.objective
    };
    let compute_channel_objective = |channel| {
        compute_objective(
            &TcscModel::new(model.filters().at(0, channel).unwrap().to_tensor()).unwrap(),
            signals.at(0, channel).unwrap().to_tensor(),
        )
    };
    let split = model.split_channels().unwrap();
    assert!(
        (compute_objective(&split, signals.clone())
            / (compute_channel_objective(0) + compute_channel_objective(1))
            - 1.0)
            .abs()
            < 1e-9
    );
    assert_eq!(split.stack_channels().unwrap(), model);
    assert_error!(model.stack_channels(), Error::InvalidData { name: "filters", .. });
}

/// A source of a million recordings with the same planted `filters`, which counts its loads.
struct SyntheticSource {
    filters: Tensor<f64, 3>,
    load_count: Mutex<usize>,
}

impl Signals<f64, 3> for SyntheticSource {
    fn count(&self) -> usize {
        1_000_000
    }

    fn load(&self, index: usize) -> tubal::Result<Tensor<f64, 3>> {
        *self.load_count.lock().unwrap() += 1;
        let codes =
            SparseTensor::from_dense(&make_sparse_codes(2, [1, 1, 50_000], 2.8, index as u64));
        TcscModel::new(self.filters.clone())?.decode(&codes.into())
    }
}

#[test]
fn fit_crops_large_source_and_resumes() {
    let source =
        SyntheticSource { filters: Tensor::random([1, 2, 10], 1), load_count: Mutex::new(0) };
    let checkpoints = Mutex::new(Vec::new());
    let settings =
        Tcsc::new([1, 4, 20]).preprocess(Preprocess::None).lambda_ratio(0.15).tolerance(0.0);
    let record_checkpoint = |model| {
        checkpoints.lock().unwrap().push(model);
        Ok(())
    };
    let fit =
        settings.clone().iterations(30).fit_with_checkpoints(&source, record_checkpoint).unwrap();
    assert!(
        compute_recovery_score(&source.filters, fit.model.filters()) > 0.98
            && *source.load_count.lock().unwrap() < 100
    );
    assert_eq!((fit.report.iterations, checkpoints.lock().unwrap().last()), (30, Some(&fit.model)));
    assert_eq!(fit.report.stop, Stop::Finished);

    let resumed = Tcsc::new([1, 4, 20]).start(&fit.model).iterations(1).fit(&source).unwrap().model;
    assert!(compute_recovery_score(&source.filters, resumed.filters()) > 0.98);
    assert_eq!((resumed.lambda(), resumed.preprocess()), (fit.model.lambda(), Preprocess::None));
    assert_error!(
        Tcsc::new([1, 5, 20]).start(&resumed).fit(&source),
        Error::ShapeMismatch { name: "start", shape, other_shape, .. }
            if shape == &[1, 4, 20] && other_shape == &[1, 5, 20]
    );
}

#[test]
fn model_retains_ridge_and_non_negativity() {
    let signals = Tensor::<f64, 3>::random([2, 1, 80], 0);
    let settings = Tcsc::new([2, 3, 6]);
    let learner = settings.clone().lambda_ratio(0.05).non_negative().ridge(0.5).iterations(3);
    let model = learner.fit(&signals).unwrap().model;
    let unregularized = model.clone().with_non_negative(false).with_ridge(0.0).unwrap();
    let encode = |coder: Coder<'_, f64, 3>| coder.encode(&signals).unwrap().codes;
    assert_eq!(encode(model.coder()), encode(unregularized.coder().non_negative().ridge(0.5)));
    assert_eq!(encode(model.coder().ridge(0.0)), encode(unregularized.coder().non_negative()));
    assert_ne!(encode(model.coder()), encode(model.coder().ridge(0.0)));

    let resumed = settings.start(&model).iterations(1).fit(&signals).unwrap().model;
    assert_eq!((resumed.ridge(), resumed.non_negative()), (0.5, true));
    assert_error!(
        model.with_ridge(-1.0),
        Error::InvalidParameter { name: "ridge", value, .. } if value == "-1.0"
    );
}

#[test]
fn small_filters_meet_targets_and_overflow_returns_error() {
    let filters = Tensor::<f32, 3>::random([2, 4, 9], 0);
    let signals = Tensor::random([2, 1, 300], 1);
    let small = TcscModel::new(&filters * 1e-8).unwrap();
    let error = small.coder().error(0.3).encode(&signals).unwrap().relative_error;
    assert!((0.29..=0.3).contains(&error), "{error}");
    let sparsity = small.coder().sparsity(0.9).encode(&signals).unwrap().codes.sparse.sparsity();
    assert!((0.9..0.905).contains(&sparsity), "{sparsity}");

    let huge = signals.map(|value| 3e38f32.copysign(value));
    assert_error!(
        small.coder().lambda(1e30).encode(&huge),
        Error::Overflow { what, scalar: "f32", .. } if what.starts_with("the code tensor")
    );
    assert_error!(
        Preprocess::HighPass.apply(&huge, [2, 4, 9]),
        Error::Overflow { what: "the local mean of the signals", scalar: "f32", .. }
    );
}
