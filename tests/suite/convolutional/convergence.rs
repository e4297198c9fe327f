//! Tests `Stop::Converged` against a lower bound on the optimum, on ill-conditioned filters.

use proptest::prelude::*;
use tubal::prelude::*;

use crate::convolutional::support::{
    compute_max_lambda, make_smooth_noise, make_sparse_codes, pad_filters,
};
use crate::support::{assert_within, check_property};

const FILTER_SHAPE: [usize; 3] = [1, 4, 10];
const SIGNAL_SHAPE: [usize; 3] = [1, 1, 48];

#[derive(Clone, Copy, Debug)]
enum FilterKind {
    /// Copies of one filter that differ by this fraction.
    Coherent(f64),
    /// Moving sums of this many samples of noise.
    Smooth(usize),
    /// Norms that differ by this factor from one filter to the next.
    BadlyScaled(f64),
}

fn make_filters(kind: FilterKind, seed: u64) -> Tensor<f64, 3> {
    let noise = Tensor::<f64, 3>::random(FILTER_SHAPE, seed);
    let common = Tensor::<f64, 1>::random([FILTER_SHAPE[2]], seed ^ 1);
    match kind {
        FilterKind::Coherent(difference) => {
            Tensor::from_fn(FILTER_SHAPE, |index| common[[index[2]]] + difference * noise[index])
        }
        FilterKind::Smooth(width) => make_smooth_noise(FILTER_SHAPE, width, seed).cast(),
        FilterKind::BadlyScaled(factor) => {
            Tensor::from_fn(FILTER_SHAPE, |index| noise[index] * factor.powi(index[1] as i32 - 2))
        }
    }
}

struct Lasso {
    filters: Tensor<f64, 3>,
    signal: Tensor<f64, 3>,
    lambda: f64,
}

impl Lasso {
    /// Rounds the data to `f32`, so that both precisions solve the same problem.
    fn new(filters: &Tensor<f64, 3>, signal: &Tensor<f64, 3>, lambda_fraction: f64) -> Self {
        let filters = filters.cast::<f32>().cast();
        let signal = signal.cast::<f32>().cast();
        Self { lambda: lambda_fraction * compute_max_lambda(&filters, &signal), filters, signal }
    }

    fn compute_residual(&self, codes: &Tensor<f64, 3>) -> Tensor<f64, 3> {
        &self.signal - pad_filters(&self.filters, SIGNAL_SHAPE).t_product(codes).unwrap()
    }

    fn compute_objective(&self, codes: &Tensor<f64, 3>) -> f64 {
        self.compute_residual(codes).norm().powi(2) / 2.0 + self.lambda * codes.norm_l1()
    }

    fn solve<T: Real>(&self, solver: Solver, tolerance: f64) -> (Tensor<f64, 3>, Stop) {
        let model = TcscModel::new(self.filters.cast::<T>()).unwrap();
        let coder = model.coder().solver(solver).lambda(self.lambda).tolerance(tolerance);
        let encoded = coder.encode(&self.signal.cast()).unwrap();
        (encoded.codes.sparse.to_dense().unwrap().cast(), encoded.report.stop)
    }

    /// The objective of a long run, which its duality gap proves to be within 1e-4 of the optimum.
    fn compute_optimum(&self) -> f64 {
        let (codes, _) = self.solve::<f64>(Solver::Descent, 1e-8);
        let residual = self.compute_residual(&codes);
        let dual =
            &residual * (self.lambda / compute_max_lambda(&self.filters, &residual)).min(1.0);
        let lower_bound = dual.inner(&self.signal).unwrap() - dual.norm().powi(2) / 2.0;
        let objective = self.compute_objective(&codes);
        assert!(objective <= lower_bound * (1.0 + 1e-4), "{objective} above {lower_bound}");
        objective
    }
}

#[test]
fn converged_objective_is_within_tolerance() {
    let kinds = prop_oneof![
        (-2.5..-1.0f64).prop_map(|exponent| FilterKind::Coherent(10f64.powf(exponent))),
        (3..7usize).prop_map(FilterKind::Smooth),
        (2.0..10.0).prop_map(FilterKind::BadlyScaled),
    ];
    check_property(30, (kinds, -2.5..-0.5f64, 0.0..0.5, any::<u64>()), &|(
        kind,
        exponent,
        noise,
        seed,
    )| {
        let filters = make_filters(kind, seed);
        let codes = make_sparse_codes::<f64, 3>(FILTER_SHAPE[1], SIGNAL_SHAPE, 2.0, seed ^ 2);
        let signal = pad_filters(&filters, SIGNAL_SHAPE).t_product(&codes).unwrap()
            + Tensor::random(SIGNAL_SHAPE, seed ^ 3) * noise;
        let lasso = Lasso::new(&filters, &signal, 10f64.powf(exponent));
        let optimum = lasso.compute_optimum();
        let compute_excess = |codes| lasso.compute_objective(&codes) / optimum - 1.0;
        for (codes, stop) in
            [lasso.solve::<f32>(Solver::Descent, 1e-3), lasso.solve::<f64>(Solver::Descent, 1e-3)]
        {
            let excess = compute_excess(codes);
            assert!(stop == Stop::Converged && excess <= 1e-3, "descent: {stop} at {excess:e}");
        }
        let (codes, stop) = lasso.solve::<f64>(Solver::Admm, 1e-3);
        let excess = compute_excess(codes);
        assert!(stop != Stop::Converged || excess <= 1e-3, "ADMM: {stop} at {excess:e}");
    });
}

#[test]
fn tiny_lambda_does_not_report_premature_convergence() {
    // The filter passes the alternating component of the signal with a gain of 1e-5.
    let filters = Tensor::from_vec([1, 1, 2], vec![0.5, 0.499_99]).unwrap();
    let signal = Tensor::from_fn(SIGNAL_SHAPE, |[.., index]| 2.0 + (-1f64).powi(index as i32));
    let lasso = Lasso::new(&filters, &signal, 1e-8);
    let exact_codes = pad_filters(&lasso.filters, SIGNAL_SHAPE).t_solve(&lasso.signal).unwrap();
    let upper_bound = lasso.compute_objective(&exact_codes);
    for solver in [Solver::Descent, Solver::Admm] {
        for (codes, stop) in [lasso.solve::<f32>(solver, 1e-3), lasso.solve::<f64>(solver, 1e-3)] {
            let objective = lasso.compute_objective(&codes);
            assert!(
                stop != Stop::Converged || objective <= 1.001 * upper_bound,
                "{solver:?}: {objective}"
            );
        }
    }
}

#[test]
fn f32_reaches_tolerance_below_its_step_resolution() {
    let filters = make_filters(FilterKind::Coherent(0.01), 0);
    let lasso = Lasso::new(&filters, &Tensor::random(SIGNAL_SHAPE, 1), 0.01);
    let (codes, stop) = lasso.solve::<f32>(Solver::Descent, 1e-6);
    let excess = lasso.compute_objective(&codes) / lasso.compute_optimum() - 1.0;
    assert!(stop == Stop::Converged && excess <= 1e-6, "{stop} at {excess:e}");
}

#[test]
fn groups_converge_under_filters_of_very_different_norms() {
    for (scale, seed) in [(300.0, 0), (1000.0, 1)] {
        let mut filters = Tensor::<f32, 3>::random([1, 3, 10], seed);
        filters.slice_mut(1, 0..1).unwrap().apply(|value| value * scale);
        let model = TcscModel::new(filters).unwrap();
        let signal = make_smooth_noise(SIGNAL_SHAPE, 4, seed + 2) * 0.5;
        let coder = model.coder().lambda(0.02).groups(&[0], 0.02);
        let reference = coder.solver(Solver::Admm).tolerance(0.0).iterations(3000);
        let upper_bound = reference.encode(&signal).unwrap().report.objective;
        let report = coder.encode(&signal).unwrap().report;
        assert_eq!(report.stop, Stop::Converged);
        assert!(report.objective <= 1.001 * upper_bound, "{report} above {upper_bound}");
    }
}

#[test]
fn split_channel_codes_match_single_channel_codes() {
    check_property(8, (2..5usize, 1..4usize, 1..3usize, any::<u64>()), &|(
        channel_count,
        filter_count,
        signal_count,
        seed,
    )| {
        let filters = Tensor::<f64, 3>::random([channel_count, filter_count, 5], seed);
        let signals = Tensor::random([channel_count, signal_count, 40], seed ^ 1);
        let weights =
            Tensor::<f64, 3>::random([channel_count * filter_count, signal_count, 40], seed ^ 2)
                .map(|value| 1.0 + value.abs());
        let encode =
            |model: &TcscModel<f64, 3>, signals: &Tensor<f64, 3>, weights: &Tensor<f64, 3>| {
                model
                    .coder()
                    .lambda(1.0)
                    .weights(weights)
                    .tolerance(1e-12)
                    .encode(signals)
                    .unwrap()
                    .codes
            };
        let split = TcscModel::new(filters.clone()).unwrap().split_channels().unwrap();
        let codes = encode(&split, &signals, &weights);
        let actual = codes.sparse.to_dense().unwrap();
        for channel in 0..channel_count {
            let select = |tensor: &Tensor<f64, 3>, len: usize| {
                tensor.slice(0, channel * len..(channel + 1) * len).unwrap().to_tensor()
            };
            let model = TcscModel::new(select(&filters, 1)).unwrap();
            let expected = encode(&model, &select(&signals, 1), &select(&weights, filter_count));
            assert_within(
                &select(&actual, filter_count),
                &expected.sparse.to_dense().unwrap(),
                1e-6,
            );
        }
        let expected = pad_filters(split.filters(), signals.shape()).t_product(&actual).unwrap();
        assert_within(&split.decode(&codes).unwrap(), &expected, 1e-12);
    });
}
