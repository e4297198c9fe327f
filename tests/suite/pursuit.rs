//! OMP against a naive reference implementation.

use proptest::prelude::*;
use tubal::Error;
use tubal::prelude::*;

use crate::support::{assert_close, assert_error, assert_within, check_property};

/// Naive OMP: selects atoms by normalized correlation, and solves the normal equations again after
/// each one.
fn run_reference_omp<T: Scalar<Real = f64>>(
    dictionary: &Tensor<T, 2>,
    signal: &Tensor<T, 2>,
    max_atoms: usize,
    limit: f64,
) -> Tensor<T, 2> {
    let mut code = Tensor::zeros([dictionary.shape()[1], 1]);
    let mut support = Vec::new();
    let get_column = |atom: usize| dictionary.at(1, atom).unwrap();
    loop {
        let residual = signal - dictionary.batched_product(&code).unwrap();
        if support.len() == max_atoms || residual.norm() <= limit {
            return code;
        }
        let compute_score = |atom: usize| {
            get_column(atom).inner(&residual).unwrap().modulus() / get_column(atom).norm()
        };
        support.push(
            (0..code.len()).max_by(|&a, &b| compute_score(a).total_cmp(&compute_score(b))).unwrap(),
        );
        let support_atoms = Tensor::concatenate(
            1,
            &support.iter().map(|&atom| get_column(atom)).collect::<Vec<_>>(),
        )
        .unwrap();
        let adjoint = support_atoms.batched_adjoint();
        let gram = adjoint.batched_product(&support_atoms).unwrap();
        let fit = gram.batched_solve(&adjoint.batched_product(signal).unwrap()).unwrap();
        support.iter().zip(fit.iter()).for_each(|(&atom, value)| code[[atom, 0]] = value);
    }
}

#[test]
fn codes_match_reference_omp() {
    check_against_reference::<f64, f32>();
    check_against_reference::<Complex<f64>, Complex<f32>>();
}

fn check_against_reference<T: Scalar<Real = f64>, Single: Scalar>() {
    let sizes = (8..40usize, 8..150usize, 1..7usize, 0.0..1.2, any::<u64>());
    check_property(24, sizes, &|(length, atoms, max_atoms, limit_fraction, seed)| {
        let noise = Tensor::<T, 2>::random([length, atoms], seed);
        let dictionary = Tensor::from_fn(noise.shape(), |[row, atom]| {
            noise[[row, atom]] * (1 + atom % 7).pow(2) as f64
        });
        let signals = Tensor::random([length, 5], seed ^ 1);
        let limit = limit_fraction * (length as f64).sqrt();
        let encode_column = |signal| {
            run_reference_omp(
                &dictionary,
                &signals.at(1, signal).unwrap().to_tensor(),
                max_atoms,
                limit,
            )
        };
        let expected =
            Tensor::concatenate(1, &(0..5).map(encode_column).collect::<Vec<_>>()).unwrap();

        let omp = Omp::new().atoms(max_atoms).residual(limit);
        assert_within(
            &omp.prepare(&dictionary).unwrap().encode(&signals).unwrap().to_dense().unwrap(),
            &expected,
            1e-11,
        );
        let f32_codes =
            omp.prepare(&dictionary.cast::<Single>()).unwrap().encode(&signals.cast()).unwrap();
        assert_within(&f32_codes.to_dense().unwrap().cast(), &expected, 1e-4);
    });
}

#[test]
fn ill_conditioned_complex_support_meets_the_residual_limit() {
    // Neighboring frequencies on a fine grid are too coherent for the Gram matrix.
    let dictionary =
        Tensor::from_fn([24, 400], |[time, atom]| Complex::cis((time * atom) as f64 / 2000.0));
    let planted = [([10, 0], Complex::new(1.0, 2.0)), ([330, 0], Complex::new(0.0, -3.0))];
    let planted = SparseTensor::from_entries([400, 1], planted).unwrap().to_dense().unwrap();
    let signal = dictionary.batched_product(&planted).unwrap();
    let codes = Omp::new().residual(1e-9).prepare(&dictionary).unwrap().encode(&signal).unwrap();
    let residual = signal - dictionary.batched_product(&codes.to_dense().unwrap()).unwrap();
    assert!(residual.norm() <= 1e-9, "{}", residual.norm());
}

#[test]
fn dependent_and_zero_atoms_give_a_least_squares_fit() {
    let basis = Tensor::<f32, 2>::random([12, 4], 0);
    let mixed = basis.batched_product(&Tensor::random([4, 9], 1)).unwrap();
    let dictionary =
        Tensor::concatenate(1, &[Tensor::zeros([12, 2]), basis.clone(), basis.clone(), mixed])
            .unwrap();
    let signals = Tensor::random([12, 200], 2);
    let codes = Omp::new().prepare(&dictionary).unwrap().encode(&signals).unwrap();
    assert_eq!(codes.non_zeros(), 4 * 200);
    let fit = dictionary.batched_product(&codes.to_dense().unwrap()).unwrap();
    let project =
        |signals: &Tensor<f32, 2>| basis.batched_adjoint().batched_product(signals).unwrap();
    assert_within(&project(&fit), &project(&signals), 1e-4);
}

#[test]
fn exact_code_stops_at_rounding_error() {
    let dictionary = Tensor::<f32, 2>::random([64, 100], 0);
    let planted =
        SparseTensor::from_entries([100, 2], [([3, 0], 1.0), ([50, 0], -2e-4), ([77, 0], 0.5)])
            .unwrap()
            .to_dense()
            .unwrap();
    let signals = dictionary.batched_product(&planted).unwrap();
    for scale in [1.0, 1e-30, 1e30] {
        let codes = Omp::new().prepare(&dictionary).unwrap().encode(&(&signals * scale)).unwrap();
        assert_eq!(codes.non_zeros(), 3);
        assert_close(&(codes.to_dense().unwrap() / scale), &planted);
    }
}

#[test]
fn encode_is_bit_identical_across_thread_counts_and_layouts() {
    let dictionary = Tensor::<f32, 2>::random([16, 50], 0);
    let rows = Tensor::random([2000, 16], 1);
    let coder = Omp::new().residual(3.0).prepare(&dictionary).unwrap();
    let signals = rows.permute([1, 0]).unwrap();
    let make_pool =
        |thread_count| rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
    let codes = make_pool(1).install(|| coder.encode(&signals)).unwrap();
    assert!(codes == make_pool(3).install(|| coder.encode(&signals.to_tensor())).unwrap());
    let residual = signals - dictionary.batched_product(&codes.to_dense().unwrap()).unwrap();
    assert!((0..2000).all(|signal| residual.at(1, signal).unwrap().norm() <= 3.0001));
}

#[test]
fn omp_rejects_invalid_arguments() {
    let dictionary = Tensor::<f64, 2>::random([4, 6], 0);
    let mut signals = Tensor::zeros([4, 3]);
    let coder = Omp::new().prepare(&dictionary).unwrap();
    assert_eq!(coder.encode(&Tensor::zeros([4, 0])).unwrap().shape(), [6, 0]);
    signals[[2, 1]] = f64::NAN;
    assert_error!(
        coder.encode(&signals),
        Error::NotFinite { what, value, index }
            if what == "the signals" && value == "NaN" && index == &[2, 1]
    );
    assert_error!(
        coder.encode(&Tensor::zeros([5, 3])),
        Error::ShapeMismatch { name: "signals", shape, other_shape, .. }
            if shape == &[5, 3] && other_shape == &[4, 6]
    );
    assert_error!(Omp::new().prepare(&signals), Error::NotFinite { value, .. } if value == "NaN");
    assert_error!(
        Omp::new().residual(-1.0).prepare(&dictionary),
        Error::InvalidParameter { name: "residual", value, .. } if value == "-1.0"
    );
    assert_error!(
        Omp::new().atoms(0).prepare(&dictionary),
        Error::InvalidParameter { name: "atoms", value, .. } if value == "0"
    );
}

/// The residual norm of each signal, computed in `f64`.
fn compute_residual_norms<T: Real>(
    dictionary: &Tensor<T, 2>,
    signals: &Tensor<T, 2>,
    codes: &SparseTensor<T, 2>,
) -> Vec<f64> {
    let fit = dictionary.cast::<f64>().batched_product(&codes.to_dense().unwrap().cast()).unwrap();
    let residual = signals.cast::<f64>() - fit;
    (0..signals.shape()[1]).map(|signal| residual.at(1, signal).unwrap().norm()).collect()
}

/// Returns integer spectra that mix four smooth endmembers and have a large offset, so any two are
/// nearly parallel.
fn make_coherent_spectra(count: usize, seed: u64) -> Tensor<f32, 2> {
    let abundances = Tensor::<f64, 2>::random([4, count], seed);
    let noise = Tensor::<f64, 2>::random([48, count], seed ^ 1);
    Tensor::from_fn([48, count], |[band, index]| {
        let endmember =
            |endmember_index: usize| (band as f64 / (4.0 + 3.0 * endmember_index as f64)).sin();
        let mixture: f64 = (0..4)
            .map(|endmember_index| {
                abundances[[endmember_index, index]] * endmember(endmember_index)
            })
            .sum();
        (20_000.0 + 500.0 * mixture + 10.0 * noise[[band, index]]).round() as f32
    })
}

#[test]
fn f32_meets_the_residual_limit_with_the_atom_count_of_f64() {
    check_property(6, (5.0..80.0, any::<u64>()), &|(limit, seed)| {
        let dictionary = make_coherent_spectra(90, seed);
        let signals = make_coherent_spectra(12, seed ^ 2);
        let omp = Omp::new().residual(limit);
        let (codes, report) =
            omp.prepare(&dictionary).unwrap().encode_with_report(&signals).unwrap();
        let max_residual =
            compute_residual_norms(&dictionary, &signals, &codes).into_iter().fold(0.0, f64::max);
        assert!(max_residual <= limit, "{max_residual} above {limit}");
        assert!((report.max_residual / max_residual - 1.0).abs() < 1e-9);
        assert_eq!(report.precision_limited_count, 0);
        let expected = omp.prepare(&dictionary.cast::<f64>()).unwrap().encode(&signals.cast());
        assert_eq!(codes.non_zeros(), expected.unwrap().non_zeros());
    });
}

#[test]
fn constant_offset_adds_one_atom() {
    let dictionary = Tensor::from_fn([32, 32], |[sample, atom]| {
        (std::f32::consts::PI * (sample as f32 + 0.5) * atom as f32 / 32.0).cos()
    });
    for offset in [1e2, 1e3, 6e4] {
        let entries = [([0, 0], offset), ([3, 0], 9.0), ([11, 0], -6.0), ([20, 0], 4.0)];
        let planted = SparseTensor::from_entries([32, 1], entries).unwrap().to_dense().unwrap();
        let signal = dictionary.batched_product(&planted).unwrap().map(f32::round);
        let codes = Omp::new().residual(3.0).prepare(&dictionary).unwrap().encode(&signal).unwrap();
        assert!(codes.iter().map(|([atom, _], _)| atom).eq([0, 3, 11, 20]), "offset {offset}");
    }
}

#[test]
fn f64_meets_the_limit_where_the_gram_matrix_is_singular() {
    // Monomials: the Gram matrix has a condition number above 1e16.
    let dictionary =
        Tensor::from_fn([60, 14], |[sample, power]| (sample as f64 / 59.0).powi(power as i32));
    let signal = Tensor::from_fn([60, 1], |[sample, _]| (sample as f64 / 9.0).sin());
    let codes = Omp::new().residual(1e-7).prepare(&dictionary).unwrap().encode(&signal).unwrap();
    assert!(compute_residual_norms(&dictionary, &signal, &codes)[0] <= 1e-7);
}

#[test]
fn encode_reports_limit_below_f32_precision() {
    let dictionary = Tensor::from_vec([2, 2], vec![0.7f32, 0.700_03, 0.3, 0.299_99]).unwrap();
    let signal = Tensor::from_vec([2, 1], vec![0.9f32, -0.47]).unwrap();
    let coder = Omp::new().residual(2e-6).prepare(&dictionary).unwrap();
    assert_error!(
        coder.encode(&signal),
        Error::InvalidParameter { name: "residual", requirement, .. } if requirement.contains("f32")
    );
    let (codes, report) = coder.encode_with_report(&signal).unwrap();
    assert_eq!(report.precision_limited_count, 1);
    let actual = compute_residual_norms(&dictionary, &signal, &codes)[0];
    assert!(actual > 2e-6 && (report.max_residual / actual - 1.0).abs() < 1e-4);
}

#[test]
fn report_contains_max_residual() {
    let dictionary = Tensor::<f32, 2>::random([16, 50], 0);
    let signals = Tensor::random([16, 900], 1);
    for omp in [Omp::new().atoms(3), Omp::new().residual(3.0), Omp::new().residual(100.0)] {
        let (codes, report) =
            omp.prepare(&dictionary).unwrap().encode_with_report(&signals).unwrap();
        let expected =
            compute_residual_norms(&dictionary, &signals, &codes).into_iter().fold(0.0, f64::max);
        assert!((report.max_residual / expected - 1.0).abs() < 1e-6, "{report:?}, {expected}");
    }
}

#[test]
fn atoms_whose_squares_overflow_or_underflow_are_selected() {
    let unit_atoms = Tensor::<f32, 2>::random([12, 20], 0);
    let signals = Tensor::random([12, 6], 1);
    let omp = Omp::new().atoms(4);
    let expected = omp.prepare(&unit_atoms).unwrap().encode(&signals).unwrap().to_dense().unwrap();
    for scales in [[1e-25, 1e-25], [1.0, 1e-25], [1e25, 1.0]] {
        let dictionary =
            Tensor::from_fn([12, 20], |index| unit_atoms[index] * scales[index[1] % 2]);
        let codes = omp.prepare(&dictionary).unwrap().encode(&signals).unwrap().to_dense().unwrap();
        let actual = Tensor::from_fn([20, 6], |index| codes[index] * scales[index[0] % 2]);
        assert_within(&actual, &expected, 1e-5);
    }
}

#[test]
fn encode_skips_overflowing_gram_matrix_of_kronecker_sum() {
    let signals = Tensor::random([12, 6], 2);
    // The first scales overflow a factor of the Gram matrix, and the second only their product.
    for scales in [[1e25f32, 1.0], [1e12, 1e12]] {
        let factors = vec![
            Tensor::<f32, 3>::random([2, 3, 4], 0).map(|value| value * scales[0]),
            Tensor::<f32, 3>::random([2, 4, 5], 1).map(|value| value * scales[1]),
        ];
        let sum = KroneckerSum::new(factors).unwrap();
        assert_error!(Dictionary::gram(&sum), Error::Overflow { scalar: "f32", .. });
        let codes = Omp::new().atoms(12).prepare(&sum).unwrap().encode(&signals).unwrap();
        assert_within(&sum.apply(&codes.to_dense().unwrap()).unwrap(), &signals, 1e-4);
    }
}

#[test]
fn encode_returns_overflow_for_unrepresentable_codes() {
    let dictionary = Tensor::from_vec([1, 1], vec![1e-10f32]).unwrap();
    let signals = Tensor::from_vec([1, 2], vec![1.0, 1e35]).unwrap();
    assert_error!(
        Omp::new().prepare(&dictionary).unwrap().encode(&signals),
        Error::Overflow { shape, scalar: "f32", .. } if shape == &[1, 2]
    );
}

#[test]
fn encode_skips_gram_matrix_for_few_signals_and_many_atoms() {
    let dictionary = Tensor::<f64, 2>::random([8, 3000], 0);
    let signal = Tensor::random([8, 1], 1);
    let mut codes = None;
    let allocations = allocation_counter::measure(|| {
        codes = Some(Omp::new().atoms(3).prepare(&dictionary).unwrap().encode(&signal).unwrap());
    });
    assert!(allocations.bytes_max < 4 * 8 * 3000 * 8, "{allocations:?}");
    assert_within(
        &codes.unwrap().to_dense().unwrap(),
        &run_reference_omp(&dictionary, &signal, 3, 0.0),
        1e-11,
    );
}

#[test]
fn correlate_rejects_wrong_lengths() {
    let model = Odct::new([(2, 3), (2, 2)]).model::<f64>().unwrap();
    let dictionaries: [&dyn Dictionary<f64>; 3] =
        [&model, model.matrix(), model.structure().unwrap()];
    for dictionary in dictionaries {
        dictionary.correlate(&[1.0; 8], &mut [0.0; 12]).unwrap();
        for (signals_len, correlations_len) in [(7, 6), (8, 6), (4, 12), (8, 13), (0, 6)] {
            let result =
                dictionary.correlate(&vec![1.0; signals_len], &mut vec![0.0; correlations_len]);
            assert_error!(
                result,
                Error::ShapeMismatch { name: "signals", shape, other_shape, .. }
                    if shape == &[signals_len] && other_shape == &[correlations_len]
            );
        }
    }
}
