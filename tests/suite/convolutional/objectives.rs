//! Tests complex values, robust and custom terms, and blurs against their optimality conditions under
//! explicit matrices.

use proptest::prelude::*;
use tubal::Error;
use tubal::convolutional::{Coder, LossKind};
use tubal::prelude::*;
use tubal::signal::Psf;
use tubal::solver::{Loss, Penalty};
use tubal::tensor::indices;

use crate::convolutional::support::generate_shapes;
use crate::support::{assert_error, assert_within, check_property};

type Index = [usize; 4];
type Value = Complex<f64>;
type Images<T = Value> = Tensor<T, 4>;

const SOLVERS: [Solver; 2] = [Solver::Descent, Solver::Admm];

/// The entries of the matrix from codes to signals, by its definition. Each is a sample's index, a
/// code's index, a tap's index and the factor of the PSF.
struct Convolution(Vec<(Index, Index, Index, f64)>);

impl Convolution {
    /// Positions wrap around the codes' extent, and those beyond the signals are excluded.
    fn new(
        filter_shape: [usize; 4],
        psf: &Tensor<f64, 2>,
        code_shape: [usize; 4],
        shape: [usize; 4],
    ) -> Self {
        let mut entries = Vec::new();
        for code @ [filter, signal, ..] in indices(code_shape) {
            for tap in indices(filter_shape).filter(|tap| tap[1] == filter) {
                for shift in indices(psf.shape()) {
                    let [y, x] = [2, 3].map(|axis| {
                        let origin = code_shape[axis] - psf.shape()[axis - 2] / 2;
                        (origin + code[axis] + tap[axis] + shift[axis - 2]) % code_shape[axis]
                    });
                    if y < shape[2] && x < shape[3] {
                        entries.push(([tap[0], signal, y, x], code, tap, psf[shift] / psf.sum()));
                    }
                }
            }
        }
        Self(entries)
    }

    fn subtract_from(&self, signals: &Images, filters: &Images, codes: &Images) -> Images {
        let mut residual = signals.clone();
        for &(sample, code, tap, factor) in &self.0 {
            residual[sample] -= filters[tap] * codes[code] * factor;
        }
        residual
    }

    /// Returns the adjoints with respect to the codes and to the filters, applied to `dual`.
    fn apply_adjoints(&self, dual: &Images, filters: &Images, codes: &Images) -> [Images; 2] {
        let mut results = [codes, filters].map(|factor| Images::zeros(factor.shape()));
        for &(sample, code, tap, factor) in &self.0 {
            results[0][code] += filters[tap].conj() * dual[sample] * factor;
            results[1][tap] += codes[code].conj() * dual[sample] * factor;
        }
        results
    }
}

fn to_complex<T: Scalar<Real = f64>>(tensor: &Images<T>) -> Images {
    tensor.map(T::to_complex)
}

fn make_psf([height, width]: [usize; 2]) -> Tensor<f64, 2> {
    Tensor::from_fn([height, width], |[y, x]| (1 + y + 3 * x) as f64)
}

fn clip_modulus(value: Value, bound: f64) -> Value {
    value * (bound / value.norm()).min(1.0)
}

fn encode_precisely<T: Scalar<Real = f64>>(
    coder: Coder<'_, T, 4>,
    signals: &Images<T>,
) -> (Images, f64) {
    let encoded = coder.tolerance(1e-13).iterations(20_000).encode(signals).unwrap();
    (to_complex(&encoded.codes.sparse.to_dense().unwrap()), encoded.report.objective)
}

fn assert_kkt_conditions_hold<T: Scalar<Real = f64>>() {
    let cases = (generate_shapes::<4>(4), any::<[bool; 7]>(), any::<u64>());
    check_property(20, cases, &|(
        (filter_shape, shape),
        [open, masked, weighted, elastic, huber, blurred, grouped],
        seed,
    )| {
        let filters = Images::<T>::random(filter_shape, seed);
        let signals = Images::<T>::random(shape, seed ^ 1);
        let mut mask = Images::<f64>::random(shape, seed ^ 2).map(|value| masked && value > 0.5);
        mask[[0; 4]] = false;
        let weights = Images::<f64>::random([filter_shape[1], 1, 1, 1], seed ^ 3)
            .map(|value| if weighted { 0.3 + value.abs() } else { 1.0 });
        let max_sides = [2, 3].map(|axis| shape[axis] - filter_shape[axis] + 1);
        let taps = make_psf(if blurred && !open { max_sides } else { [1, 1] });
        let psf = Psf::new(&taps).unwrap();
        let ridge = if elastic { 0.7 } else { 0.0 };
        let threshold = if huber { 0.4 } else { f64::MAX };
        let lambda = 0.2 * filters.norm() / (filter_shape[1] as f64).sqrt();

        let model = TcscModel::new(filters.clone()).unwrap();
        let coder = model.coder().lambda(lambda).missing(&mask).weights(&weights).ridge(ridge);
        let coder = coder.boundary(if open { Boundary::Open } else { Boundary::Circular });
        let coder = if huber { coder.huber_threshold(threshold) } else { coder };
        let coder = if blurred { coder.psf(&psf) } else { coder };
        let group_weight = if grouped { 0.5 * lambda } else { 0.0 };
        let coder = coder.groups(&[0], group_weight);
        for solver in SOLVERS {
            let (codes, _) = encode_precisely(coder.solver(solver), &signals);
            let filters = &to_complex(&filters);
            let matrix = Convolution::new(filter_shape, &taps, codes.shape(), shape);
            let residual = matrix.subtract_from(&to_complex(&signals), filters, &codes);
            let compute_dual = |value, is_missing| {
                if is_missing { Value::ZERO } else { clip_modulus(value, threshold) }
            };
            let dual = residual.zip(&mask, compute_dual).unwrap();
            let [correlations, _] = matrix.apply_adjoints(&dual, filters, &codes);
            // The optimum is a fixed point of the proximal gradient step.
            let thresholded = Images::from_fn(codes.shape(), |index| {
                let point = codes[index] * (1.0 - ridge) + correlations[index];
                point - clip_modulus(point, lambda * weights[[index[0], 0, 0, 0]])
            });
            for index in indices(codes.shape()) {
                let group = (1..4)
                    .fold(thresholded.view(), |view, axis| view.at(axis, index[axis]).unwrap());
                let expected = thresholded[index] * (1.0 - group_weight / group.norm()).max(0.0);
                assert!(
                    (codes[index] - expected).norm() < 1e-4 * lambda,
                    "{solver:?} at {index:?}: {}, {expected}",
                    codes[index]
                );
            }
        }
    });
}

#[test]
fn real_objectives_satisfy_kkt_conditions() {
    assert_kkt_conditions_hold::<f64>();
}

#[test]
fn complex_objectives_satisfy_kkt_conditions() {
    assert_kkt_conditions_hold::<Value>();
}

/// Any `u` with `|u| ≤ 1` and `|Aᴴ u| ≤ λ` proves that the optimum is at least `Re⟨u, y⟩`. A Huber
/// problem with a small threshold supplies one.
#[test]
fn l1_loss_closes_the_duality_gap() {
    fn check<T: Scalar<Real = f64>>() {
        let [lambda, threshold] = [3.0, 1e-3];
        let filters = Images::<T>::random([2, 2, 2, 3], 0);
        let signals = Images::<T>::random([2, 1, 5, 6], 1);
        let model = TcscModel::new(filters.clone()).unwrap();
        let [filters, samples] = [&filters, &signals].map(to_complex);
        let matrix =
            Convolution::new(filters.shape(), &make_psf([1, 1]), [2, 1, 5, 6], signals.shape());
        let smoothed = model.coder().lambda(lambda * threshold).huber_threshold(threshold);
        let (codes, _) = encode_precisely(smoothed, &signals);
        let dual = matrix
            .subtract_from(&samples, &filters, &codes)
            .map(|value| clip_modulus(value / threshold, 1.0));
        let infeasibility = matrix.apply_adjoints(&dual, &filters, &codes)[0].norm_max() / lambda;
        let lower_bound = dual.inner(&samples).unwrap().re / infeasibility.max(1.0);
        for solver in SOLVERS {
            let encoded = model
                .coder()
                .loss(LossKind::L1)
                .lambda(lambda)
                .solver(solver)
                .encode(&signals)
                .unwrap();
            let codes = to_complex(&encoded.codes.sparse.to_dense().unwrap());
            let objective = matrix.subtract_from(&samples, &filters, &codes).norm_l1()
                + lambda * codes.norm_l1();
            assert_eq!(encoded.report.stop, Stop::Converged);
            assert!((encoded.report.objective / objective - 1.0).abs() < 1e-9);
            assert!(objective < 1.001 * lower_bound, "{solver:?}: {objective}, {lower_bound}");
        }
    }
    check::<f64>();
    check::<Value>();
}

#[test]
fn complex_descent_matches_admm_across_blocks() {
    let model = TcscModel::new(Images::<Complex<f32>>::random([1, 2, 3, 4], 0)).unwrap();
    let signals = Images::random([1, 1, 48, 60], 1);
    let coder = model.coder().lambda(5.0).boundary(Boundary::Open);
    let [actual, expected] = SOLVERS.map(|solver| coder.solver(solver).encode(&signals).unwrap());
    assert!((actual.report.objective / expected.report.objective - 1.0).abs() < 1e-3);

    let sparse = coder.sparsity(0.95).start(&actual.codes).debias().encode(&signals).unwrap();
    assert!((0.95..0.952).contains(&sparse.codes.sparse.sparsity()));
    let error = (model.decode(&sparse.codes).unwrap() - &signals).norm() / signals.norm();
    assert!((f64::from(error) - sparse.relative_error).abs() < 1e-4);
}

#[test]
fn complex_coding_commutes_with_a_phase() {
    let model = TcscModel::new(Images::<Value>::random([2, 3, 3, 2], 0)).unwrap();
    let model = model.with_preprocess(Preprocess::HighPass);
    let signals = Images::<Value>::random([2, 2, 6, 7], 1);
    let mask = Images::from_fn([1, 1, 6, 7], |[.., y, x]| y == x);
    let phase = Value::from_polar(1.0, 0.7);
    let coder = model.coder().lambda(4.0).missing(&mask).tolerance(1e-12);
    for coder in [coder, coder.groups(&[1], 2.0)] {
        let [expected, actual] =
            [signals.clone(), &signals * phase].map(|signals| coder.inpaint(&signals).unwrap().0);
        assert_within(&actual, &(expected * phase), 1e-4);
    }
}

/// Under an open boundary the solver has codes that it does not return, so the oracle is the problem
/// of the blurred filters.
#[test]
fn open_boundary_through_a_blur_matches_blurred_filters() {
    let filters = Images::<f64>::random([1, 2, 2, 3], 0);
    let signals = Images::<f64>::random([1, 2, 7, 8], 1);
    let taps = make_psf([3, 4]);
    let mut blurred = Images::zeros([1, 2, 4, 6]);
    for (tap @ [_, filter, y, x], shift) in indices(filters.shape())
        .flat_map(|tap| indices(taps.shape()).map(move |shift| (tap, shift)))
    {
        blurred[[0, filter, y + shift[0], x + shift[1]]] += filters[tap] * taps[shift] / taps.sum();
    }
    let [model, oracle] = [filters, blurred]
        .map(|filters| TcscModel::new(filters).unwrap().with_boundary(Boundary::Open));
    let (codes, objective) = encode_precisely(oracle.coder().lambda(0.3).ridge(0.1), &signals);
    let psf = Psf::new(&taps).unwrap();
    let weights = Images::from_fn([1, 1, 7, 8], |_| 2.0);
    let coder = model.coder().lambda(0.15).weights(&weights).ridge(0.1).psf(&psf);
    let start = coder.encode(&signals).unwrap().codes;
    let (actual, actual_objective) = encode_precisely(coder.start(&start), &signals);
    assert!((actual_objective / objective - 1.0).abs() < 1e-9);
    let expected = Images::from_fn([2, 2, 8, 10], |[filter, signal, y, x]| {
        let [y, x] =
            [(y, 7, 10, 2, 1), (x, 8, 13, 3, 2)].map(|(index, length, period, margin, origin)| {
                (if index < length { index } else { index + margin } + period - origin) % period
            });
        codes[[filter, signal, y, x]]
    });
    assert_within(&actual, &expected, 1e-4);
}

/// The offset that preprocessing removes is blurred too, so the result must explain the input.
#[test]
fn decoded_signals_blur_to_the_input_under_a_high_pass() {
    let signals = Images::<f64>::random([1, 1, 6, 8], 0) + 10.0;
    let impulse = Images::from_fn([1, 1, 2, 3], |index| f64::from(index == [0; 4]));
    let model = TcscModel::new(impulse).unwrap().with_preprocess(Preprocess::HighPass);
    let taps = Tensor::from_vec([2, 3], vec![1.0, 0.0, 2.0, 1.0, 9.0, 0.5]).unwrap();
    let psf = Psf::new(&taps).unwrap();
    let codes = model.coder().lambda(1e-6).psf(&psf).encode(&signals).unwrap().codes;
    let sharp = to_complex(&model.decode(&codes).unwrap());
    let matrix = Convolution::new([1; 4], &taps, signals.shape(), signals.shape());
    let residual = matrix.subtract_from(
        &to_complex(&signals),
        &Images::from_fn([1; 4], |_| Value::ONE),
        &sharp,
    );
    assert!(residual.norm_max() < 1e-4);
}

/// At a stationary point, the negative gradient of each filter is a positive multiple of it.
#[test]
fn learned_filters_are_stationary() {
    fn check<T: Scalar<Real = f64>>(threshold: Option<f64>, psf_shape: [usize; 2]) {
        let signals = Images::<T>::random([2, 1, 5, 6], 3);
        let taps = make_psf(psf_shape);
        let psf = Psf::new(&taps).unwrap();
        let learner = Tcsc::new([2, 2, 2, 2]).lambda(0.5).preprocess(Preprocess::None).psf(&psf);
        let learner = threshold.into_iter().fold(learner, Tcsc::huber_threshold);
        for solver in SOLVERS {
            let fit = learner
                .clone()
                .solver(solver)
                .tolerance(1e-8)
                .iterations(1000)
                .fit(&signals)
                .unwrap();
            let (codes, objective) = encode_precisely(fit.model.coder().psf(&psf), &signals);
            assert!((fit.report.objective / objective - 1.0).abs() < 1e-5, "{solver:?}");
            let filters = &to_complex(fit.model.filters());
            let matrix = Convolution::new(filters.shape(), &taps, codes.shape(), signals.shape());
            let residual = matrix.subtract_from(&to_complex(&signals), filters, &codes);
            let dual = residual.map(|value| clip_modulus(value, threshold.unwrap_or(f64::MAX)));
            let [_, gradients] = matrix.apply_adjoints(&dual, filters, &codes);
            for index in 0..2 {
                let gradient = gradients.at(1, index).unwrap().to_tensor();
                assert_within(
                    &(&gradient / Value::from(gradient.norm())),
                    &filters.at(1, index).unwrap(),
                    5e-3,
                );
            }
        }
    }
    check::<Value>(None, [1, 1]);
    check::<f64>(Some(0.6), [1, 1]);
    check::<f64>(None, [2, 3]);
    check::<Value>(Some(0.8), [1, 2]);
}

/// The ℓ1 norm of codes whose magnitudes are at most a bound.
struct BoundedCodes(f64);

impl Penalty for BoundedCodes {
    fn evaluate(&self, _: &[usize], codes: &[f64]) -> f64 {
        codes.iter().map(|code| code.abs()).sum()
    }

    fn apply_prox(&self, _: &[usize], codes: &mut [f64], step: f64) {
        codes
            .iter_mut()
            .for_each(|code| *code = (code.abs() - step).clamp(0.0, self.0).copysign(*code));
    }
}

/// Least squares with a variance of `1 + |sample| / unit`.
struct WeightedSquares {
    unit: f64,
}

impl Loss for WeightedSquares {
    fn evaluate(&self, residual: f64, sample: f64) -> f64 {
        residual * residual / 2.0 / (1.0 + sample.abs() / self.unit)
    }

    fn apply_prox(&self, residual: f64, sample: f64, step: f64) -> f64 {
        residual / (1.0 + step / (1.0 + sample.abs() / self.unit))
    }
}

#[test]
fn custom_terms_satisfy_kkt_conditions_at_any_scale() {
    fn check<T: Scalar<Real = f64>>(unit: f64) {
        let filters = Images::<T>::random([2, 3, 2, 2], 0) * T::from_double(10.0);
        let signals = Images::<T>::random([2, 1, 4, 5], 1) * T::from_double(unit);
        let [lambda, bound] = [4.0 * unit, 0.02 * unit];
        let model = TcscModel::new(filters.clone()).unwrap();
        let (penalty, loss) = (BoundedCodes(bound), WeightedSquares { unit });
        let coder = model.coder().lambda(lambda).custom_penalty(&penalty).custom_loss(&loss);
        assert_eq!(coder.encode(&signals).unwrap().report.stop, Stop::Converged);
        let (codes, objective) = encode_precisely(coder, &signals);
        let [filters, signals] = [&filters, &signals].map(to_complex);
        let matrix =
            Convolution::new(filters.shape(), &make_psf([1, 1]), codes.shape(), signals.shape());
        let residual = matrix.subtract_from(&signals, &filters, &codes);
        let dual = residual
            .zip(&signals, |residual, sample| residual / (1.0 + sample.norm() / unit))
            .unwrap();
        let expected_objective = dual.inner(&residual).unwrap().re / 2.0 + lambda * codes.norm_l1();
        assert!((objective / expected_objective - 1.0).abs() < 1e-9);
        let step = 1e-3;
        let point =
            &codes + &(&matrix.apply_adjoints(&dual, &filters, &codes)[0] * Value::from(step));
        let expected =
            point.map(|value| clip_modulus(value - clip_modulus(value, step * lambda), bound));
        assert_within(&codes, &expected, 1e-5);
        assert!((codes.norm_max() / bound - 1.0).abs() < 1e-9);
    }
    check::<f64>(1e-6);
    check::<Value>(1e4);
}

#[test]
fn learning_minimizes_custom_terms() {
    let signals = Images::<f64>::random([1, 2, 6, 6], 0);
    let (penalty, loss) = (BoundedCodes(0.5), WeightedSquares { unit: 1.0 });
    let learner = Tcsc::new([1, 2, 2, 2]).lambda(0.3).preprocess(Preprocess::None);
    let fit = learner.custom_penalty(&penalty).custom_loss(&loss).fit(&signals).unwrap();
    let coder = fit.model.coder().custom_penalty(&penalty).custom_loss(&loss);
    assert!((fit.report.objective / encode_precisely(coder, &signals).1 - 1.0).abs() < 1e-3);
}

#[test]
fn invalid_objectives_are_named() {
    let model = TcscModel::new(Images::<f64>::random([1, 2, 3, 3], 0)).unwrap();
    let signals = Images::random([1, 1, 6, 6], 1);
    let coder = model.coder();
    let learner = || Tcsc::new([1, 2, 3, 3]);
    for psf in [Psf::new(&make_psf([7, 1])), Psf::new(&make_psf([5, 1])), Psf::new(&signals)] {
        let psf = &psf.unwrap();
        assert_error!(coder.psf(psf).encode(&signals), Error::ShapeMismatch { name: "psf", .. });
        assert_error!(learner().psf(psf).fit(&signals), Error::ShapeMismatch { name: "psf", .. });
    }
    for coder in [coder.huber_threshold(0.0), coder.huber_threshold(1.0).loss(LossKind::L1)] {
        assert_error!(
            coder.encode(&signals),
            Error::InvalidParameter { name: "huber_threshold", .. }
        );
    }
    assert_error!(
        coder.custom_penalty(&BoundedCodes(1.0)).ridge(1.0).encode(&signals),
        Error::InvalidData { name: "custom_penalty", .. }
    );
    assert_error!(
        coder.custom_loss(&WeightedSquares { unit: f64::NAN }).encode(&signals),
        Error::InvalidData { name: "custom_loss", .. }
    );
    assert_error!(
        learner().loss(LossKind::L1).lambda(3.0).fit(&signals),
        Error::InvalidParameter { name: "lambda", .. }
    );

    let complex = Images::<Value>::random([1, 1, 6, 6], 2);
    for (learner, expected) in [
        (learner().non_negative(), "non_negative"),
        (learner().rank1(), "rank1"),
        (learner().preprocess(Preprocess::Contrast), "preprocess"),
    ] {
        assert_error!(learner.fit(&complex), Error::InvalidParameter { name, .. } if *name == expected);
    }
    let start = TcscModel::new(Images::<Value>::random([1, 2, 3, 3], 3)).unwrap();
    assert_error!(learner().start(&start).fit(&signals), Error::InvalidData { name: "start", .. });
}
