//! Tests of tensor functions, LU, the general eigendecomposition and equilibration, against power
//! series of explicit matrices and against closed forms.

use std::f64::consts::PI;

use tubal::Error;
use tubal::prelude::*;
use tubal::strategies::{shapes, tensors};
use tubal::tensor::indices;

use crate::support::*;

type Complex64 = Complex<f64>;

fn make_matrix<const SIZE: usize>(rows: [[f64; SIZE]; SIZE]) -> Tensor<f64, 2> {
    Tensor::from_fn([SIZE; 2], |[i, j]| rows[i][j])
}

fn make_diagonal(values: &[f64]) -> Tensor<f64, 2> {
    Tensor::from_fn([values.len(); 2], |[i, j]| if i == j { values[i] } else { 0.0 })
}

/// `basis * matrix * basis⁻¹` for a dense, well-conditioned basis.
fn change_basis(matrix: &Tensor<f64, 2>, seed: u64) -> Tensor<f64, 2> {
    let size = matrix.shape()[0];
    let basis = Tensor::<f64, 2>::random([size; 2], seed).t_qr().unwrap().q
        + Tensor::random([size; 2], seed + 1) * (0.2 / (size as f64).sqrt());
    basis.t_product(matrix).unwrap().t_product(&basis.t_inverse().unwrap()).unwrap()
}

/// `D matrix D⁻¹` for the diagonal `D` of `scales`.
fn scale_similarly(matrix: &Tensor<f64, 2>, scales: &[f64]) -> Tensor<f64, 2> {
    Tensor::from_fn(matrix.shape(), |[i, j]| matrix[[i, j]] * scales[i] / scales[j])
}

#[track_caller]
fn assert_entries_close(actual: &Tensor<f64, 2>, expected: &Tensor<f64, 2>, tolerance: f64) {
    let is_close = |(a, b): (f64, f64)| (a - b).abs() <= tolerance * b.abs();
    assert!(actual.iter().zip(expected.iter()).all(is_close), "{actual:?}\n{expected:?}");
}

fn sum_exponential_series(matrix: &Tensor<Complex64, 2>) -> Tensor<Complex64, 2> {
    let mut term = Tensor::identity(matrix.shape()).unwrap();
    let mut sum = term.clone();
    for degree in 1..30 {
        term = term.batched_product(matrix).unwrap() / f64::from(degree);
        sum += &term;
    }
    sum
}

fn make_square<T: Scalar, const N: usize>(a: &Tensor<T, N>) -> Tensor<T, N> {
    let size = a.shape()[0].min(a.shape()[1]);
    a.slice(0, ..size).unwrap().slice(1, ..size).unwrap().to_tensor()
}

#[test]
fn functions_match_power_series_of_block_circulant_matrix() {
    fn check_scalar_type<T: Scalar>() {
        check_property(10, tensors::<T, 4>(shapes(1..5, 12)), &|a| {
            let a = make_square(&a);
            let a = &a / a.t_spectral_norm().unwrap() * T::from_double(2.0);
            let explicit = a.circulant().unwrap().cast();
            let exponential = a.t_exp().unwrap();
            let expected = sum_exponential_series(&explicit);
            assert_close(&exponential.circulant().unwrap(), &expected.cast());
            assert_close(&exponential.t_log().unwrap(), &a);
            let expected = sum_exponential_series(&(explicit / 2.0));
            assert_close(&exponential.t_sqrt().unwrap().circulant().unwrap(), &expected.cast());
            let expected = a.t_trace().unwrap().t_exp().unwrap();
            assert_close(&exponential.t_determinant().unwrap(), &expected);
        });
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn functions_under_other_transforms_act_on_each_slice() {
    let transform =
        Matrices::new([Tensor::random([3, 3], 0) * 0.2 + Tensor::identity([3, 3]).unwrap()])
            .unwrap();
    let a = Under::new(Tensor::<f64, 3>::random([4, 4, 3], 1) * 0.3, transform);
    let spectrum = a.to_spectrum().unwrap();
    let expected = spectrum.map_slices(|_, slice| Ok(sum_exponential_series(&slice.cast()).cast()));
    let expected = expected.unwrap().to_tensor().unwrap();
    assert_close(a.t_exp().unwrap().tensor(), &expected);
    assert_close(&spectrum.t_exp().unwrap().to_tensor().unwrap(), &expected);
    assert_close(a.t_exp().unwrap().t_log().unwrap().tensor(), a.tensor());
    assert_close(&spectrum.t_trace().unwrap().to_tensor().unwrap(), a.t_trace().unwrap().tensor());
}

#[test]
fn functions_of_defective_matrix_match_closed_forms() {
    let make_toeplitz = |[a, b, c]: [f64; 3]| make_matrix([[a, b, c], [0.0, a, b], [0.0, 0.0, a]]);
    let exponential = 4f64.exp();
    for seed in 0..10 {
        let make_dense = |coefficients| change_basis(&make_toeplitz(coefficients), seed);
        let a = make_dense([4.0, 1.0, 0.0]);
        assert_close(
            &a.t_exp().unwrap(),
            &make_dense([exponential, exponential, exponential / 2.0]),
        );
        assert_close(&a.t_log().unwrap(), &make_dense([4f64.ln(), 0.25, -1.0 / 32.0]));
        assert_close(&a.t_sqrt().unwrap(), &make_dense([2.0, 0.25, -1.0 / 64.0]));

        // Rounding splits these eigenvalues by 1e-5, across zero or across the branch cut.
        let nilpotent = make_dense([0.0, 1.0, 0.0]);
        assert_error!(
            nilpotent.t_sqrt(),
            Error::Undefined { function: "principal square root", .. }
        );
        assert_error!(nilpotent.t_log(), Error::Singular { .. });
        assert_error!((-&a).t_log(), Error::Undefined { function: "real principal logarithm", .. });
        let negated = -a.cast::<Complex64>();
        assert_close(
            &negated.t_sqrt().unwrap(),
            &(a.t_sqrt().unwrap().cast::<Complex64>() * Complex64::I),
        );
        let expected = a.t_log().unwrap().cast::<Complex64>()
            + Tensor::<Complex64, 2>::identity([3, 3]).unwrap() * Complex::new(0.0, PI);
        assert_close(&negated.t_log().unwrap(), &expected);
    }
}

#[test]
fn functions_of_non_normal_matrices_are_accurate_in_each_entry() {
    for [a, coupling, b] in [[1.0, 1e15, 2.0], [1e-12, 1.0, 30.0], [0.5, 1e200, 3.0f64]] {
        let apply_function = |function: fn(f64) -> f64| {
            let slope = (function(a) - function(b)) / (a - b);
            make_matrix([[function(a), 0.0], [coupling * slope, function(b)]])
        };
        let matrix = apply_function(|value| value);
        assert_entries_close(&matrix.t_exp().unwrap(), &apply_function(f64::exp), 1e-13);
        assert_entries_close(&matrix.t_log().unwrap(), &apply_function(f64::ln), 1e-13);
        assert_entries_close(&matrix.t_sqrt().unwrap(), &apply_function(f64::sqrt), 1e-13);
    }
    // A stiff system, whose slow mode decays at the rate 1 - 1e-10.
    let stiff = make_matrix([[-1e10, 1.0], [1.0, -1.0]]).t_exp().unwrap();
    assert!((stiff[[1, 1]].ln() + 1.0 - 1e-10).abs() < 1e-14);
}

#[test]
fn functions_commute_with_extreme_scaling() {
    let a = change_basis(&make_diagonal(&[0.5, 1.0, 2.0, 3.0]), 0);
    let scales = [1e-20, 1.0, 1e30, 1e5];
    let scaled = scale_similarly(&a, &scales);
    type Function = fn(&Tensor<f64, 2>) -> tubal::Result<Tensor<f64, 2>>;
    let functions: [Function; 3] = [|a| a.t_exp(), |a| a.t_log(), |a| a.t_sqrt()];
    for function in functions {
        let unscaled = scale_similarly(&function(&scaled).unwrap(), &scales.map(f64::recip));
        assert_close(&unscaled, &function(&a).unwrap());
    }
    for factor in [1e-300, 1e300f64] {
        assert_close(&(&a * factor).t_sqrt().unwrap(), &(a.t_sqrt().unwrap() * factor.sqrt()));
        let expected = a.t_log().unwrap() + make_diagonal(&[factor.ln(); 4]);
        assert_close(&(&a * factor).t_log().unwrap(), &expected);
    }
    // The eigenvalues of this graded matrix are 1e-24 * 2/3, 1e-12 * 3/4 and 1, to 12 digits.
    let grades = [1e-12, 1e-6, 1.0];
    let graded =
        Tensor::from_fn([3, 3], |[i, j]| grades[i] * grades[j] * if i == j { 1.0 } else { 0.5 });
    let trace = graded.t_log().unwrap().t_trace().unwrap()[[0, 0]];
    assert!((trace - 0.5e-36f64.ln()).abs() < 1e-10, "{trace}");
    assert_error!((a * 1e3).t_exp(), Error::Overflow { what: "the exponential", .. });
    let determinant = make_diagonal(&[1e200, 1e200, -1e-150, 1e-150]).t_determinant().unwrap();
    assert_close(&determinant, &make_matrix([[-1e100]]));
}

#[test]
fn square_root_of_singular_tensor_is_accurate() {
    fn check_scalar_type<T: Scalar>() {
        check_property(12, (2..12usize, 1..3usize, 1..9usize), &|(size, rank, depth)| {
            // A multiple of an orthogonal projector, with several zero eigenvalues in each slice.
            let q = Tensor::<T, 3>::random([size + rank, rank, depth], 0).t_qr().unwrap().q;
            let projector = q.t_product(&q.t_transpose()).unwrap();
            let square = &projector * T::from_double(9.0);
            assert_close(&square.t_sqrt().unwrap(), &(&projector * T::from_double(3.0)));
            assert_error!(square.t_log(), Error::Singular { .. });
        });
    }
    for_each_scalar!(check_scalar_type);
    for seed in 0..10 {
        let root = change_basis(&make_diagonal(&[0.0, 2.0, 0.0, 1.0, 0.0]), seed);
        assert_close(&root.t_product(&root).unwrap().t_sqrt().unwrap(), &root);
    }
    let interleaved = make_matrix([[0.0, 1.0, 1.0], [0.0, 1.0, 1.0], [0.0, 0.0, 0.0]]);
    assert_close(&interleaved.t_sqrt().unwrap(), &interleaved);
    // All slices but the first hold only rounding errors, of either sign.
    let constant = Tensor::from_fn([2, 2, 14], |[i, j, _]| if i == j { 0.3 } else { 0.1 });
    assert_close(&constant.t_product(&constant).unwrap().t_sqrt().unwrap(), &constant);
    assert_eq!(Tensor::<f64, 3>::zeros([2, 2, 3]).t_sqrt().unwrap().norm(), 0.0);
}

#[test]
fn real_tensor_with_negative_eigenvalue_has_no_real_root() {
    // The transform is [1, -1 ± 0i, 1]: the negative eigenvalue is in a complex slice.
    let a = Tensor::from_vec([1, 1, 4], vec![0.0, 0.0, 1.0, 0.0]).unwrap();
    assert_error!(
        a.t_sqrt(),
        Error::Undefined { function: "real principal square root", slice_index, .. } if slice_index == &[1]
    );
    let a = a.cast::<Complex64>();
    let root = a.t_sqrt().unwrap();
    assert_close(&root.t_product(&root).unwrap(), &a);
    // A rotation has complex eigenvalues, and a real logarithm.
    let generator = make_matrix([[0.0, 3.0], [-3.0, 0.0]]);
    assert_close(&generator.t_exp().unwrap().t_log().unwrap(), &generator);
    assert_error!(Tensor::<f64, 2>::zeros([2, 3]).t_exp(), Error::InvalidShape { .. });
    assert_error!(make_matrix([[f64::NAN]]).t_log(), Error::NotFinite { .. });
}

fn assert_lu_factorizes<T: Scalar>(a: Tensor<T, 3>) {
    let TLu { p, l, u } = a.t_lu().unwrap();
    assert_close(&p.t_product(&l).unwrap().t_product(&u).unwrap(), &a);
    assert_close(&p.t_product(&p.t_transpose()).unwrap(), &Tensor::identity(p.shape()).unwrap());
    assert!(indices(l.shape()).all(|index @ [i, j, _]| i >= j || l[index].is_zero()));
    assert!(indices(u.shape()).all(|index @ [i, j, _]| i <= j || u[index].is_zero()));
}

#[test]
fn lu_factorizes_slices_of_any_shape_and_rank() {
    check_property(20, tensors::<f32, 3>(shapes(0..6, 9)), &assert_lu_factorizes);
    for shape in [[70, 45, 2], [40, 75, 3], [64, 64, 1]] {
        assert_lu_factorizes(Tensor::<Complex64, 3>::random(shape, 0));
    }
    assert_lu_factorizes(Tensor::from_fn([4, 4, 2], |[i, j, _]| (j % 2 * i) as f64));
    assert_eq!(make_matrix([[0.0, 2.0], [3.0, 0.0]]).t_determinant().unwrap()[[0, 0]], -6.0);
    assert_eq!(Tensor::<f64, 3>::zeros([0, 0, 2]).t_determinant().unwrap().as_slice(), [1.0, 0.0]);
}

fn assert_diagonalizes<T: Scalar, const N: usize>(a: &Tensor<T, N>) {
    let TEigen { vectors, values } = a.t_eigen_general().unwrap();
    assert_close(&a.t_product(&vectors).unwrap(), &vectors.t_product(&values).unwrap());
    let singular_values = vectors.t_singular_values().unwrap().cast::<f64>();
    assert!(singular_values.iter().all(|value| value > 1e-3), "{singular_values}");
}

#[test]
fn general_eigendecomposition_diagonalizes_each_slice() {
    check_property(20, tensors::<Complex<f32>, 3>(shapes(1..7, 9)), &|a| {
        let a = make_square(&a);
        assert_diagonalizes(&a);
        let values = a.spectrum().unwrap().t_eigen_general().unwrap().values;
        let get_modulus = |i, k| values.slices()[[i, i, k]].norm();
        let shape = [a.shape()[0] - 1, a.shape()[2]];
        assert!(indices(shape).all(|[i, k]| get_modulus(i, k) >= get_modulus(i + 1, k)));
    });
    assert_diagonalizes(&Tensor::<Complex64, 2>::random([40, 40], 0));
    // A cyclic permutation stalls the QR iteration without exceptional shifts.
    assert_diagonalizes(&Tensor::from_fn([5, 5], |[i, j]| (i + 1) % 5 == j).cast::<Complex64>());
    for seed in 0..30 {
        assert_diagonalizes(&change_basis(&make_diagonal(&[1.0, 1.0, 1.0, 0.0, 0.0, -2.0]), seed));
    }
    let rotation = make_matrix([[0.0, 1.0], [-1.0, 0.0]]);
    assert_error!(
        rotation.t_eigen_general(),
        Error::Undefined { function: "real eigendecomposition", .. }
    );
}

#[test]
fn solves_do_not_depend_on_units_of_rows_and_columns() {
    let triangle = make_matrix([[1e4, 1.0], [0.0, 1e-4]]).cast::<f32>();
    let expected = make_matrix([[1e-4, -1.0], [0.0, 1e4]]);
    assert_entries_close(&triangle.t_inverse().unwrap().cast(), &expected, 1e-6);

    let make_exponents = || proptest::array::uniform5(-40..40i32);
    check_property(60, (make_exponents(), make_exponents(), 1..5usize), &|(
        rows,
        columns,
        bandwidth,
    )| {
        let a = Tensor::<f64, 3>::random([5, 5, 3], 0);
        let a = Tensor::from_fn(a.shape(), |index @ [i, j, _]| {
            a[index] * f64::from(i.abs_diff(j) <= bandwidth)
        }) + Tensor::identity(a.shape()).unwrap() * 8.0;
        let scale_tubes = |a: &Tensor<f64, 3>, rows: [i32; 5], columns: [i32; 5]| {
            Tensor::from_fn(a.shape(), |index @ [i, j, _]| {
                a[index] * 10f64.powi(rows[i] + columns[j])
            })
        };
        let x = Tensor::random([5, 5, 3], 1);
        let rhs = scale_tubes(&a.t_product(&x).unwrap(), rows, rows);
        let actual = scale_tubes(&a, rows, columns).t_solve(&rhs).unwrap();
        assert_within(&scale_tubes(&actual, columns, rows.map(|exponent| -exponent)), &x, 1e-11);
    });
    let dependent = make_matrix([[1e10, 3.0], [1.0, 3e-10]]);
    assert_error!(dependent.t_inverse(), Error::Singular { .. });
}
