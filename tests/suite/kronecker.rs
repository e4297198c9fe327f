//! Kronecker products and their sums, against explicit matrices.

use proptest::collection::vec;
use tubal::Error;
use tubal::prelude::*;

use crate::support::{assert_close, assert_error, assert_within, check_property, for_each_scalar};

fn make_random_sum<T: Scalar>(terms: usize, shapes: &[(usize, usize)]) -> KroneckerSum<T> {
    let factor = |(&(rows, columns), seed)| Tensor::random([terms, rows, columns], seed);
    KroneckerSum::new(shapes.iter().zip(0..).map(factor).collect()).unwrap()
}

/// Builds the matrix of `sum` entry by entry, from the definition.
fn build_explicit_matrix<T: Scalar>(sum: &KroneckerSum<T>) -> Tensor<T, 2> {
    let entry = |term, [mut row, mut column]: [usize; 2]| {
        sum.factors().iter().rev().fold(T::one(), |product, factor| {
            let [_, rows, columns] = factor.shape();
            let entry = factor[[term, row % rows, column % columns]];
            row /= rows;
            column /= columns;
            product * entry
        })
    };
    Tensor::from_fn(sum.shape(), |index| (0..sum.terms()).map(|term| entry(term, index)).sum())
}

/// Returns element `index` of `vec()` of one term of the factor of `mode`.
fn get_vec_element(sum: &KroneckerSum<f64>, mode: usize, term: usize, index: usize) -> f64 {
    let factor = &sum.factors()[mode];
    factor[[term, index % factor.shape()[1], index / factor.shape()[1]]]
}

#[test]
fn kronecker_matches_definition() {
    check_property(30, [0..5usize, 0..5, 0..5, 0..5], &|[rows, columns, height, width]| {
        let left = Tensor::<Complex<f64>, 2>::random([rows, columns], 0);
        let right = Tensor::random([width, height], 1);
        let expected = Tensor::from_fn([rows * height, columns * width], |[i, j]| {
            left[[i / height, j / width]] * right[[j % width, i % height]]
        });
        assert_eq!(left.kronecker(&right.permute([1, 0]).unwrap()).unwrap(), expected);
    });
}

#[test]
fn rearrange_gives_outer_products_and_round_trips() {
    fn check_case<const M: usize>() {
        check_property(20, (1..4usize, vec((1..5usize, 1..5usize), M)), &|(terms, shapes)| {
            let sum = make_random_sum(terms, &shapes);
            let shapes = shapes.try_into().unwrap();
            let matrix = build_explicit_matrix(&sum);
            let actual = matrix.rearrange::<M>(shapes).unwrap();
            let outer = |term, index: [usize; M]| -> f64 {
                (0..M).map(|mode| get_vec_element(&sum, mode, term, index[mode])).product()
            };
            let expected = |index| (0..terms).map(|term| outer(term, index)).sum();
            assert_close(&actual, &Tensor::from_fn(actual.shape(), expected));
            assert_eq!(actual.unrearrange(shapes).unwrap(), matrix);
        });
    }
    check_case::<2>();
    check_case::<3>();
}

#[test]
fn sum_operations_match_explicit_matrix() {
    fn check_case<T: Scalar>() {
        let sums = (
            1..4usize,
            vec((1..7usize, 1..7usize), 1..4),
            proptest::prop_oneof![0..5usize, 0..300usize],
        );
        check_property(25, sums, &|(terms, shapes, signal_count)| {
            let sum = make_random_sum::<T>(terms, &shapes);
            let matrix = build_explicit_matrix(&sum);
            let signals = Tensor::random([sum.shape()[1], signal_count], 7);
            assert_close(&sum.to_matrix().unwrap(), &matrix);
            let product = sum.apply(&signals).unwrap();
            let adjoint = matrix.batched_adjoint();
            assert_close(&product, &matrix.batched_product(&signals).unwrap());
            let adjoint_product = adjoint.batched_product(&product).unwrap();
            assert_close(&sum.apply_adjoint(&product).unwrap(), &adjoint_product);
            let gram = adjoint.batched_product(&matrix).unwrap();
            assert_close(&sum.gram().unwrap().to_matrix().unwrap(), &gram);
        });
    }
    for_each_scalar!(check_case);
}

#[test]
fn correlate_matches_explicit_matrix() {
    check_property(25, (1..4usize, vec((1..7usize, 1..7usize), 1..4), 1..70usize), &|(
        terms,
        shapes,
        signal_count,
    )| {
        let sum = make_random_sum::<f32>(terms, &shapes);
        let signals = Tensor::random([signal_count, sum.shape()[0]], 7);
        let mut actual = Tensor::random([signal_count, sum.shape()[1]], 8);
        tubal::pursuit::Dictionary::correlate(&sum, signals.as_slice(), actual.as_mut_slice())
            .unwrap();
        assert_close(&actual, &signals.batched_product(&build_explicit_matrix(&sum)).unwrap());
    });
}

#[test]
fn apply_is_bit_identical_across_thread_counts() {
    let sum = make_random_sum::<f32>(3, &[(8, 16); 2]);
    let signals = Tensor::random([256, 1001], 5);
    let [serial, parallel] = [1, 3].map(|thread_count| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        pool.install(|| sum.apply(&signals).unwrap())
    });
    assert_eq!(serial, parallel);
    assert_close(&parallel, &build_explicit_matrix(&sum).batched_product(&signals).unwrap());
}

/// The reverse order would need an intermediate result of 10¹⁰ values for each signal.
#[test]
fn apply_orders_length_reducing_modes_first() {
    const SIGNAL_LEN: usize = 100_000;
    let row = Tensor::<f64, 3>::random([1, 1, SIGNAL_LEN], 0);
    let column = Tensor::random([1, SIGNAL_LEN, 1], 1);
    let signal = Tensor::random([SIGNAL_LEN, 1], 2);
    let weight: f64 = row.iter().zip(signal.iter()).map(|(a, b)| a * b).sum();
    let expected = Tensor::from_fn([SIGNAL_LEN, 1], |[index, _]| weight * column[[0, index, 0]]);
    for factors in [vec![row.clone(), column.clone()], vec![column, row]] {
        assert_within(
            &KroneckerSum::new(factors).unwrap().apply(&signal).unwrap(),
            &expected,
            1e-10,
        );
    }
}

#[test]
fn nearest_error_equals_norm_of_discarded_singular_values() {
    check_property(30, ([(1..5usize, 1..5usize), (1..5, 1..5)], 1..6usize), &|(shapes, terms)| {
        let [(rows, columns), (height, width)] = shapes;
        let matrix = Tensor::<Complex<f64>, 2>::random([rows * height, columns * width], 3);
        let values = matrix.rearrange(shapes).unwrap().batched_svd().unwrap().values;
        let min_error = values.iter().skip(terms).map(|value| value * value).sum::<f64>().sqrt();
        let sum = KroneckerSum::nearest(&matrix, &shapes, terms).unwrap();
        assert_eq!(sum.factors()[1].shape(), [terms, height, width]);
        assert!(((build_explicit_matrix(&sum) - &matrix).norm() - min_error).abs() < 1e-12);
    });
}

#[test]
fn nearest_recovers_planted_sums_at_any_scale() {
    fn check_case<T: Scalar>() {
        let epsilon = num_traits::Float::epsilon;
        let tolerance = 1e3 * <T::Real as Real>::to_double(epsilon());
        let shapes = [(3, 4), (2, 5), (4, 2), (2, 2)];
        for (modes, planted_terms, terms) in [(1, 1, 2), (2, 3, 3), (3, 3, 3), (3, 1, 3), (4, 2, 2)]
        {
            for scale in [0.0, 1e-25, 1.0, 1e25] {
                let matrix =
                    build_explicit_matrix(&make_random_sum::<T>(planted_terms, &shapes[..modes]));
                let matrix = matrix.map(|value| value * T::from_double(scale));
                let sum = KroneckerSum::nearest(&matrix, &shapes[..modes], terms).unwrap();
                assert_within(&build_explicit_matrix(&sum), &matrix, tolerance);
            }
        }
    }
    for_each_scalar!(check_case);
}

#[test]
fn operations_reject_invalid_arguments() {
    let mut matrix = Tensor::<f64, 2>::random([6, 8], 0);
    let shapes = [(2, 4), (3, 2)];
    let mismatched_shapes = [(2, 4), (3, 3)];
    assert_error!(
        matrix.rearrange(mismatched_shapes),
        Error::InvalidShape { name: "matrix", shape, requirement }
            if shape == &[6, 8] && requirement.contains("[6, 12]")
    );
    assert_error!(
        KroneckerSum::nearest(&matrix, &mismatched_shapes, 1),
        Error::InvalidShape { name: "matrix", shape, requirement }
            if shape == &[6, 8] && requirement.contains("(3, 3)")
    );
    assert_error!(
        matrix.unrearrange(shapes),
        Error::InvalidShape { name: "self", shape, requirement }
            if shape == &[6, 8] && requirement.contains("[8, 6]")
    );
    assert_error!(
        KroneckerSum::nearest(&matrix, &shapes, 0),
        Error::InvalidParameter { name: "terms", value, .. } if value == "0"
    );
    assert_error!(
        KroneckerSum::nearest(&matrix, &[], 1),
        Error::InvalidParameter { name: "shapes", value, .. } if value == "[]"
    );
    assert_error!(matrix.rearrange([(usize::MAX, 1), (2, 8)]), Error::TooLarge { .. });
    let sum = make_random_sum(2, &shapes);
    assert_error!(
        sum.apply(&matrix),
        Error::ShapeMismatch { name: "signals", shape, other_shape, .. }
            if shape == &[6, 8] && other_shape == &[6, 8]
    );
    assert_error!(
        sum.apply_adjoint(&matrix.map(|_| f64::MAX)),
        Error::Overflow { shape, scalar: "f64", .. } if shape == &[8, 8]
    );
    matrix[[1, 2]] = f64::NAN;
    assert_error!(
        sum.apply_adjoint(&matrix),
        Error::NotFinite { what, value, index }
            if what == "the signals" && value == "NaN" && index == &[1, 2]
    );
    assert_error!(
        matrix.kronecker(&matrix),
        Error::NotFinite { value, index, .. } if value == "NaN" && index == &[1, 2]
    );
    assert_error!(
        KroneckerSum::nearest(&matrix, &shapes, 1),
        Error::NotFinite { value, index, .. } if value == "NaN" && index == &[1, 2]
    );
    let zeros = Tensor::zeros([2, 3, 3]);
    let non_finite = matrix.reshape([2, 3, 8]).unwrap();
    assert_error!(
        KroneckerSum::new(vec![zeros.clone(), non_finite]),
        Error::NotFinite { what, value, index }
            if what == "factor 1" && value == "NaN" && index == &[0, 1, 2]
    );
    assert_error!(
        KroneckerSum::new(vec![zeros, Tensor::zeros([1, 3, 3])]),
        Error::ShapeMismatch { name: "factors", shape, other_shape, .. }
            if shape == &[1, 3, 3] && other_shape == &[2, 3, 3]
    );
    assert_error!(
        KroneckerSum::<f64>::new(vec![]),
        Error::InvalidShape { name: "factors", shape, .. } if shape == &[0]
    );
}

#[test]
fn unrepresentable_results_return_overflow() {
    let factor = Tensor::from_fn([1, 2, 3], |_| 1e25f32);
    let sum = KroneckerSum::new(vec![factor; 2]).unwrap();
    assert_error!(sum.to_matrix(), Error::Overflow { shape, .. } if shape == &[4, 9]);
    assert_error!(sum.gram(), Error::Overflow { shape, .. } if shape == &[1, 3, 3]);
    let complex_factor = Tensor::from_fn([1, 2, 3], |_| Complex::new(1e25f32, 0.0));
    let complex_sum = KroneckerSum::new(vec![complex_factor; 2]).unwrap();
    assert_error!(complex_sum.to_matrix(), Error::Overflow { scalar: "f32", .. });
    let matrix = Tensor::from_fn([2, 3], |_| 1e25f32);
    assert_error!(matrix.kronecker(&matrix), Error::Overflow { scalar: "f32", .. });
}

#[cfg(feature = "cli")]
#[test]
fn kron_command_recovers_factors() {
    let fixture = crate::cli::fixture::CliFixture::new();
    let matrix = build_explicit_matrix(&make_random_sum::<f64>(2, &[(3, 4), (5, 2)]));
    fixture.write_array("d.npy", matrix.clone());
    let metrics = fixture.run("kron d.npy --factors 3x4,5x2 --terms 2 -o k.npz");
    assert!(metrics["relative_error"].as_f64().unwrap() < 1e-14);
    let mut archive = tubal::io::Archive::open(fixture.path("k.npz")).unwrap();
    let factors =
        ["factor0", "factor1"].map(|name| archive.array(name).unwrap().into_tensor().unwrap());
    assert_close(&build_explicit_matrix(&KroneckerSum::new(factors.into()).unwrap()), &matrix);
    fixture.assert_fails(
        "kron d.npy --factors 3x4,5x3 -o k.npz",
        1,
        &["d.npy", "(5, 3)", "[15, 8]"],
    );
    fixture.assert_fails("kron d.npy --factors 3x4,5 -o k.npz", 2, &["as in 3x4"]);
}
