//! The algebra on values near the ends of the floating-point range, on graded matrices, and on
//! input that violates its assumptions.

use num_traits::Float;
use tubal::Error;
use tubal::prelude::*;

use crate::support::{assert_close, assert_error, assert_within, for_each_scalar};

/// 127 for `f32` and 1023 for `f64`.
fn get_max_exponent<T: Scalar>() -> i32 {
    (T::Real::max_value().to_double() / 1.5).log2() as i32
}

/// `tensor * 2^exponent`, in two steps so that each factor is representable.
fn scale_tensor<T: Scalar, const N: usize>(tensor: &Tensor<T, N>, exponent: i32) -> Tensor<T, N> {
    let [first, second] =
        [exponent / 2, exponent - exponent / 2].map(|part| T::Real::from_double(2f64.powi(part)));
    tensor.map(|value| value.scaled(first).scaled(second))
}

/// Values near 1, so that the sum of a tube is far larger than any of them.
fn make_positive<T: Scalar>(shape: [usize; 3], seed: u64) -> Tensor<T, 3> {
    Tensor::<T, 3>::random(shape, seed).map(|value| T::one() + value * T::from_double(0.1))
}

#[test]
fn products_succeed_whenever_the_result_is_representable() {
    fn check_scalar_type<T: Scalar>() {
        let max_exponent = get_max_exponent::<T>();
        let subnormal = -max_exponent - 12;
        for tube_len in [1, 64, 67] {
            let a = make_positive::<T>([3, 4, tube_len], 0);
            let b = make_positive([4, 2, tube_len], 1);
            for [left_shift, right_shift] in [
                [max_exponent - 1, -33],
                [-33, max_exponent - 1],
                [max_exponent / 2, max_exponent / 2 - 9],
                [subnormal, max_exponent - 1],
                [40, subnormal],
                [-max_exponent / 2, 2 - max_exponent / 2],
            ] {
                let left = scale_tensor(&a, left_shift);
                let right = scale_tensor(&b, right_shift);
                // Scaling back is exact, so these are the operands after rounding to subnormals.
                let a = scale_tensor(&left, -left_shift);
                let b = scale_tensor(&right, -right_shift);
                let unscale =
                    |product: &Tensor<T, 3>| scale_tensor(product, -left_shift - right_shift);
                let expected = a.t_product(&b).unwrap();
                assert_close(&unscale(&left.t_product(&right).unwrap()), &expected);

                let plan = ProductPlan::new(a.shape(), b.shape(), &Dft).unwrap();
                let mut actual = Tensor::zeros(expected.shape());
                plan.run(&left, &right, &mut actual).unwrap();
                assert_close(&unscale(&actual), &expected);

                let expected = a.under(&Dct).t_product(&b.under(&Dct)).unwrap();
                let actual = left.under(&Dct).t_product(&right.under(&Dct)).unwrap();
                assert_close(&unscale(actual.tensor()), expected.tensor());
            }
            assert_error!(
                scale_tensor(&a, max_exponent - 1).t_product(&scale_tensor(&b, 2)),
                Error::Overflow { shape, .. } if shape[..2] == [a.shape()[0], b.shape()[1]]
            );
        }
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn matrix_product_rescales_overflowing_terms() {
    let row = Tensor::from_vec([1, 2], vec![3e38f32, -2e38]).unwrap();
    let column = Tensor::from_vec([2, 1], vec![4.0, 5.0]).unwrap();
    assert_close(&row.t_product(&column).unwrap(), &Tensor::from_fn([1, 1], |_| 2e38));
}

#[test]
fn factorizations_and_solves_rescale_overflowing_transform() {
    fn check_scalar_type<T: Scalar>() {
        let max_exponent = get_max_exponent::<T>();
        let shape = [3, 3, 128];
        let noise = make_positive::<T>(shape, 0);
        let identity = Tensor::identity(shape).unwrap();
        let a =
            (noise.t_transpose() + &noise) * T::from_double(0.25) + identity * T::from_double(8.0);
        let rhs = make_positive::<T>([3, 2, 128], 1);
        let tolerance = 1000.0 * T::Real::epsilon().to_double();
        let assert_scaled = |actual: Tensor<T, 3>, expected: Tensor<T, 3>, shift: i32| {
            assert_within(&scale_tensor(&actual, -shift), &expected, tolerance);
        };
        for shift in [max_exponent - 5, 7 - max_exponent] {
            let scaled = scale_tensor(&a, shift);
            assert_scaled(scaled.t_svd().unwrap().s, a.t_svd().unwrap().s, shift);
            assert_scaled(scaled.t_svd().unwrap().product(), a.clone(), shift);
            assert_scaled(
                scaled.t_svd_truncated(2).unwrap().s,
                a.t_svd_truncated(2).unwrap().s,
                shift,
            );
            assert_scaled(scaled.t_qr().unwrap().r, a.t_qr().unwrap().r, shift);
            assert_scaled(scaled.t_eigen().unwrap().values, a.t_eigen().unwrap().values, shift);
            assert_scaled(scaled.t_cholesky().unwrap(), a.t_cholesky().unwrap(), shift / 2);
            assert_scaled(scaled.t_inverse().unwrap(), a.t_inverse().unwrap(), -shift);
            assert_scaled(scaled.t_pseudo_inverse(None).unwrap(), a.t_inverse().unwrap(), -shift);
            let thresholded = scaled.t_threshold(2f64.powi(shift)).unwrap();
            assert_scaled(thresholded, a.t_threshold(1.0).unwrap(), shift);
            let transposed = scaled.under(&Dft).t_transpose().unwrap().into_tensor();
            assert_scaled(transposed, a.t_transpose(), shift);
            assert_eq!(scaled.tubal_rank(None).unwrap(), 3);
            let ratio = scaled.t_nuclear_norm().unwrap() / a.t_nuclear_norm().unwrap();
            assert!((ratio.to_double() / 2f64.powi(shift) - 1.0).abs() < tolerance);
        }
        for [matrix_shift, rhs_shift] in [
            [max_exponent - 5, max_exponent - 1],
            [-max_exponent / 2 - 3, max_exponent / 2 + 1],
            [0, max_exponent - 1],
        ] {
            let matrix = scale_tensor(&a, matrix_shift);
            let scaled_rhs = scale_tensor(&rhs, rhs_shift);
            for actual in [matrix.t_solve(&scaled_rhs), matrix.t_least_squares(&scaled_rhs, None)] {
                assert_scaled(actual.unwrap(), a.t_solve(&rhs).unwrap(), rhs_shift - matrix_shift);
            }
        }
        // These results are transformed values, and are not representable.
        assert_error!(
            scale_tensor(&a, max_exponent - 5).spectrum(),
            Error::Overflow { shape, .. } if shape == &[3, 3, 128]
        );
        assert_error!(
            scale_tensor(&a, max_exponent - 5).t_spectral_norm(),
            Error::Overflow { shape, .. } if shape == &[3, 1, 128]
        );

        let impulse =
            scale_tensor(&Tensor::<T, 3>::identity([2, 2, 67]).unwrap(), max_exponent - 1);
        assert_close(&impulse.spectrum().unwrap().to_tensor().unwrap(), &impulse);
    }
    for_each_scalar!(check_scalar_type);
}

/// Checks `t_eigen` on `D A D`, for a well-conditioned `A` and a diagonal `D` that spans `decades`
/// in scattered order. Every slice is the same matrix.
///
/// The product of the eigenvalues must be `det(D)² det(A)`, and the determinant of `A` comes from
/// its Cholesky factor. The sum of their reciprocals must be the trace of `D⁻¹ A⁻¹ D⁻¹`.
fn assert_graded_eigenvalues<T: Scalar>(size: usize, tube_len: usize, decades: f64) {
    let noise = Tensor::<T, 2>::random([size; 2], size as u64);
    let core = (noise.batched_adjoint() + &noise) * T::from_double(0.1 / (size as f64).sqrt())
        + Tensor::identity([size; 2]).unwrap();
    let get_scale = |index: usize| {
        let fraction = ((index * 7 + 1) % size) as f64 / (size - 1) as f64;
        (decades * (fraction - 0.5) * 10f64.log2()).round().exp2()
    };
    let graded = Tensor::from_fn([size, size, tube_len], |[i, j, k]| {
        core[[i, j]] * T::from_double(f64::from(k == 0) * get_scale(i) * get_scale(j))
    });
    let TEigen { vectors, values } = graded.t_eigen().unwrap();
    let get_real = |value: T| value.to_complex().re.to_double();
    let eigenvalues = Vec::from_iter((0..size).map(|index| get_real(values[[index, index, 0]])));
    assert!(eigenvalues.is_sorted_by(|a, b| a >= b));

    let lower = core.t_cholesky().unwrap();
    let inverse = core.t_inverse().unwrap();
    let log_ratio: f64 = (0..size)
        .map(|i| eigenvalues[i].ln() - 2.0 * (get_real(lower[[i, i]]) * get_scale(i)).ln())
        .sum();
    let trace: f64 = (0..size).map(|i| get_real(inverse[[i, i]]) / get_scale(i).powi(2)).sum();
    let trace_error = eigenvalues.iter().map(|value| value.recip()).sum::<f64>() / trace - 1.0;
    let tolerance = 100.0 * size as f64 * T::Real::epsilon().to_double();
    assert!(
        log_ratio.abs() < tolerance && trace_error.abs() < tolerance,
        "size {size}, depth {tube_len}, {decades} decades: errors {log_ratio:e} and {trace_error:e}"
    );
    assert_close(
        &vectors.t_transpose().t_product(&vectors).unwrap(),
        &Tensor::identity(graded.shape()).unwrap(),
    );
    assert_close(&graded.t_product(&vectors).unwrap(), &vectors.t_product(&values).unwrap());
}

#[test]
fn eigenvalues_of_graded_matrices_have_relative_accuracy() {
    fn check_scalar_type<T: Scalar>() {
        for [size, tube_len] in [[2, 1], [2, 64], [3, 64], [8, 64], [30, 2], [65, 1], [130, 1]] {
            for decades in [2.0, 4.0, 20.0] {
                assert_graded_eigenvalues::<T>(size, tube_len, decades);
            }
        }
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn eigenvalues_of_diagonal_matrices_are_exact() {
    for diagonal in [[1e4f32, 1e-4], [1e-30, -1e30], [0.0, -1e-20]] {
        let matrix = Tensor::from_fn([2, 2], |[i, j]| if i == j { diagonal[i] } else { 0.0 });
        assert_eq!(matrix.t_eigen().unwrap().values, matrix);
    }
}

#[test]
fn cholesky_and_eigen_reject_non_hermitian_slices() {
    fn check_scalar_type<T: Scalar>() {
        for [size, tube_len] in [[3, 1], [3, 40], [90, 2]] {
            // A large first row must not mask the asymmetry of the other rows.
            for first_entry in [2.0, 1e4] {
                let mut a = Tensor::<T, 3>::identity([size, size, tube_len]).unwrap();
                a[[0, 0, 0]] = T::from_double(first_entry);
                (a[[1, 2, 0]], a[[2, 1, 0]]) = (T::from_double(0.5), T::from_double(-0.5));
                let spectrum = a.spectrum().unwrap();
                assert_error!(
                    spectrum.t_solve_positive(&spectrum),
                    Error::NotHermitian { entry: [1, 2], .. }
                );
                assert_error!(
                    a.batched_solve_positive(&a),
                    Error::NotHermitian { entry: [1, 2], .. }
                );
                assert_error!(a.t_cholesky(), Error::NotHermitian { entry: [1, 2], .. });
                assert_error!(a.t_eigen(), Error::NotHermitian { entry: [1, 2], .. });
            }
        }
    }
    for_each_scalar!(check_scalar_type);

    // Symmetric frontal slices are not t-symmetric, and complex symmetric is not Hermitian.
    let tube = Tensor::from_vec([1, 1, 3], vec![4.0, 1.0, 0.0]).unwrap().spectrum().unwrap();
    assert_error!(
        tube.t_solve_positive(&tube),
        Error::NotHermitian { slice_index, .. } if slice_index == &[1]
    );
    let symmetric = Tensor::from_fn([2, 2], |[i, j]| Complex::new(f64::from(i == j), 0.1));
    assert_error!(
        symmetric.batched_solve_positive(&symmetric),
        Error::NotHermitian { slice_index, .. } if slice_index.is_empty()
    );
}

#[test]
fn batched_solve_positive_accepts_an_upper_triangle() {
    let [upper, full] =
        [0.0, 1.0].map(|lower| Tensor::from_vec([2, 2], vec![2.0, 1.0, lower, 3.0]).unwrap());
    assert_close(&upper.batched_solve_positive(&full).unwrap(), &Tensor::identity([2, 2]).unwrap());
}

#[test]
fn broadcast_rejects_a_shape_that_overflows() {
    let scalar = Tensor::<f32, 3>::zeros([1; 3]);
    for shape in [[usize::MAX, 2, 1], [1 << 22; 3], [0, usize::MAX, usize::MAX]] {
        assert_error!(scalar.view().broadcast(shape), Error::TooLarge { shape: actual, .. } if *actual == shape);
    }
}

#[test]
fn overflow_reports_the_shape_of_the_result() {
    // A spectrum stores `[rows, columns, slices]`, which is not the shape of its tensor.
    let identity = Tensor::<f64, 4>::identity([2, 2, 4, 6]).unwrap().spectrum().unwrap();
    let large = Tensor::<f64, 4>::random([2, 3, 4, 6], 0).spectrum().unwrap() * 1e200;
    for result in [(&identity * 1e200).t_product(&large), (&identity * 1e-200).t_solve(&large)] {
        assert_error!(result, Error::Overflow { shape, .. } if shape == &[2, 3, 4, 6]);
    }

    // `mode_product` permutes the axes for these shapes.
    let tensor = Tensor::from_fn([5, 3, 2], |_| 1e200);
    assert_error!(
        tensor.mode_product(1, &Tensor::from_fn([64, 3], |_| 1e200)),
        Error::Overflow { shape, .. } if shape == &[5, 64, 2]
    );

    let diagonal = Tensor::<f64, 2>::identity([3, 3]).unwrap() * (f64::MAX / 2.0);
    assert_error!(diagonal.t_nuclear_norm(), Error::Overflow { scalar: "f64", .. });
    let graded = Tensor::from_vec([2, 3], vec![1e-20f32, 0.0, 0.0, 0.0, 1e-39, 0.0]).unwrap();
    assert_error!(
        graded.t_pseudo_inverse(Some(0.0)),
        Error::Overflow { shape, scalar: "f32", .. } if shape == &[3, 2]
    );
}
