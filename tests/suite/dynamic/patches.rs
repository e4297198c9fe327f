//! Patch dictionaries and OMP on dynamic arrays, compared bit for bit with the typed API.

use tubal::Error;
use tubal::dictionary::{KSvdOptions, SuKroOptions, infer_modes};
use tubal::dynamic::{self, Precision, SparseEncodeOptions, Warning};
use tubal::io::{Array, ElementType, SparseArray, StoredDictionary};
use tubal::prelude::*;
use tubal::solver::Stop;

use crate::support::assert_error;

#[test]
fn learners_match_typed_results() {
    let samples = Tensor::<f32, 2>::random([200, 128], 0);
    let mut options = SuKroOptions::default();
    options.modes = vec![(2, 2); 7];
    options.iterations = Some(2);
    let expected = SuKro::new([(2, 2); 7]).iterations(2).fit(&samples.batched_adjoint()).unwrap();
    let actual = dynamic::learn_sukro(samples.into(), &options, None, None).unwrap();
    assert_eq!(actual.model, StoredDictionary::from(&expected.model));
    assert_eq!(actual.report, expected.report);

    let samples = Tensor::<f64, 2>::random([200, 12], 0);
    let expected = KSvd::new([(3, 6), (4, 8)]).fit(&samples.batched_adjoint()).unwrap();
    let actual = dynamic::learn_ksvd(samples.into(), &KSvdOptions::default(), None, None).unwrap();
    assert_eq!(actual.model, StoredDictionary::from(&expected.model));
}

#[test]
fn inferred_modes_have_requested_sizes() {
    for sample_len in 1..40 {
        for atom_count in 1..40 {
            let modes = infer_modes(sample_len, None, Some(atom_count)).unwrap();
            assert_eq!(modes.iter().map(|mode| mode.0).product::<usize>(), sample_len);
            assert_eq!(modes.iter().map(|mode| mode.1).product::<usize>(), atom_count);
        }
    }
    assert_eq!(infer_modes(7, None, Some(12)).unwrap(), [(1, 1), (7, 12)]);
    assert_error!(
        infer_modes(12, Some(&[5, 2]), None),
        Error::InvalidParameter { name: "patch", .. }
    );
}

#[test]
fn sukro_setter_order_does_not_matter() {
    let patches = Tensor::<f64, 2>::random([12, 50], 0);
    let learner = SuKro::new([(3, 4), (4, 5)]).iterations(2);
    let lambda_first = learner.clone().lambda(0.1).solver(SuKroSolver::LeastSquares);
    let lambda_last = learner.solver(SuKroSolver::LeastSquares).lambda(0.1);
    assert_eq!(lambda_first.fit(&patches).unwrap().model, lambda_last.fit(&patches).unwrap().model);
}

#[test]
fn sparse_encode_matches_typed_result_in_both_layouts() {
    let matrix = Tensor::<f32, 2>::random([16, 40], 0);
    let mut signals = Tensor::<f32, 2>::random([16, 30], 1);
    let dictionary = StoredDictionary::from_matrix(matrix.clone().into());
    let mut options = SparseEncodeOptions::default();
    options.pursuit = Omp::new().atoms(3);
    let expected = options.pursuit.prepare(&matrix).unwrap().encode(&signals).unwrap();
    let actual = dynamic::sparse_encode(&dictionary, signals.clone().into(), &options).unwrap();
    assert_eq!(actual.codes, SparseArray::from(&expected));

    options.samples_first = true;
    let actual = dynamic::sparse_encode(&dictionary, signals.batched_adjoint().into(), &options);
    let expected = Array::from(expected.to_dense().unwrap().batched_adjoint());
    assert_eq!(actual.unwrap().codes.to_dense().unwrap(), expected);

    signals[[2, 7]] = f32::NAN;
    assert_error!(
        dynamic::sparse_encode(&dictionary, signals.batched_adjoint().into(), &options),
        Error::NotFinite { index, .. } if index == &[7, 2]
    );
}

#[test]
fn sparse_encode_promotes_to_f64_unless_precision_is_set() {
    let dictionary = StoredDictionary::from_matrix(Tensor::<f32, 2>::random([16, 40], 0).into());
    let signals = Array::from(Tensor::<f32, 2>::random([16, 30], 1));
    let mut options = SparseEncodeOptions::default();
    options.pursuit = Omp::new().residual(1e-9);
    let promoted = dynamic::sparse_encode(&dictionary, signals.clone(), &options).unwrap();
    assert_eq!(promoted.codes.values().element(), ElementType::F64);
    assert_eq!(promoted.warnings, []);

    options.precision = Some(Precision::F32);
    let limited = dynamic::sparse_encode(&dictionary, signals, &options).unwrap();
    assert_eq!(limited.codes.values().element(), ElementType::F32);
    let max_residual = limited.max_residual;
    assert_eq!(limited.warnings, [Warning::ResidualLimitMissed { limit: 1e-9, max_residual }]);
}

#[test]
fn tolerance_stops_early_or_warns() {
    let samples = Array::from(Tensor::<f64, 2>::random([300, 9], 0));
    let learn_with = |iterations, tolerance| {
        let mut options = KSvdOptions::default();
        options.iterations = Some(iterations);
        options.tolerance = tolerance;
        dynamic::learn_ksvd(samples.clone(), &options, None, None).unwrap()
    };
    let complete_run = learn_with(100, None);
    assert_eq!(complete_run.objectives.len(), 100);
    assert_eq!(complete_run.warnings, []);

    let converged = learn_with(100, Some(0.01));
    assert_eq!(converged.report.stop, Stop::Converged);
    assert_eq!(converged.objectives, complete_run.objectives[..converged.report.iterations]);
    assert_eq!(converged.warnings, []);
    assert_eq!(learn_with(3, Some(0.01)).warnings, [Warning::NotConverged { iterations: 3 }]);
}

#[test]
fn mini_batches_converge_at_the_end_of_an_epoch() {
    let patches = Tensor::<f64, 2>::random([9, 300], 0);
    let learner = SuKro::new([(3, 4), (3, 4)]).batch(100).iterations(300).tolerance(0.01);
    let fit = learner.clone().fit(&patches).unwrap();
    assert_eq!(fit.report.stop, Stop::Converged);
    assert_eq!(fit.report.iterations % 3, 0);
    assert_ne!(learner.clone().shuffle(true).fit(&patches).unwrap().model, fit.model);
    assert_ne!(learner.seed(1).fit(&patches).unwrap().model, fit.model);
}

#[test]
fn coding_objective_is_half_the_squared_error() {
    let components = Tensor::<f64, 2>::random([40, 16], 0);
    let samples = Tensor::<f64, 2>::random([30, 16], 1);
    let dictionary = StoredDictionary::from_components(components.clone().into()).unwrap();
    assert_eq!(dictionary.to_components().unwrap(), Array::from(components.clone()));

    let pursuit = Omp::new().atoms(3);
    let matrix = components.batched_adjoint();
    let signals = samples.batched_adjoint();
    let codes = pursuit.prepare(&matrix).unwrap().encode(&signals).unwrap().to_dense().unwrap();
    let expected = 0.5 * (matrix.batched_product(&codes).unwrap() - &signals).norm().powi(2);
    let actual = dynamic::compute_coding_objective(&dictionary, samples.into(), pursuit).unwrap();
    assert!((actual - expected).abs() < 1e-12 * expected);
}
