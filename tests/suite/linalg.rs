//! Batched products, solves and the SVD against their definitions.

use tubal::Error;
use tubal::prelude::*;
use tubal::tensor::indices;

use crate::support::*;

fn assert_product<T: Scalar>([rows, inner, columns, slice_count]: [usize; 4]) {
    let a = Tensor::<T, 3>::random([rows, inner, slice_count], 0);
    let b = Tensor::random([inner, columns, slice_count], 1);
    let expected = Tensor::from_fn([rows, columns, slice_count], |[i, j, slice]| {
        (0..inner).map(|k| a[[i, k, slice]] * b[[k, j, slice]]).sum()
    });
    assert_close(&a.batched_product(&b).unwrap(), &expected);
}

#[test]
fn batched_product_matches_definition() {
    fn check_scalar_type<T: Scalar>() {
        check_property(100, [0..12usize, 0..12, 0..12, 0..40], &assert_product::<T>);
        // These shapes select the parallel interleaved kernel, the per-slice kernel, and the
        // parallel blocks of a single matrix.
        [[3, 40, 5, 1001], [5, 90, 83, 19], [270, 60, 300, 1]]
            .into_iter()
            .for_each(assert_product::<T>);
    }
    for_each_scalar!(check_scalar_type);
}

/// Returns slices whose largest entries are on a shifted diagonal: well conditioned, but they need
/// pivoting.
fn make_pivoted_slices<T: Scalar>(size: usize, slice_count: usize) -> Tensor<T, 3> {
    let mut a = Tensor::random([size, size, slice_count], 0);
    for [row, slice] in indices([size, slice_count]) {
        a[[row, (row + slice) % size, slice]] += T::from_double(8.0 * (size as f64).sqrt());
    }
    a
}

#[test]
fn batched_solves_invert_product() {
    fn assert_solves<T: Scalar>([size, columns, slice_count]: [usize; 3]) {
        let a = make_pivoted_slices::<T>(size, slice_count);
        let x = Tensor::random([size, columns, slice_count], 1);
        assert_close(&a.batched_solve(&a.batched_product(&x).unwrap()).unwrap(), &x);
        let gram = a.batched_adjoint().batched_product(&a).unwrap();
        assert_close(&gram.batched_solve_positive(&gram.batched_product(&x).unwrap()).unwrap(), &x);
    }
    fn check_scalar_type<T: Scalar>() {
        check_property(60, [0..10usize, 0..6, 0..20], &assert_solves::<T>);
        [[3, 2, 2000], [33, 7, 37], [140, 9, 3]].into_iter().for_each(assert_solves::<T>);
    }
    for_each_scalar!(check_scalar_type);
}

fn assert_valid_svd<T: Scalar>(a: &Tensor<T, 3>) {
    let [rows, columns, slice_count] = a.shape();
    let svd = a.batched_svd().unwrap();
    let rank = rows.min(columns);
    let scaled = Tensor::from_fn([rows, rank, slice_count], |[i, j, slice]| {
        svd.u[[i, j, slice]].scaled(svd.values[[j, 0, slice]])
    });
    assert_close(&scaled.batched_product(&svd.v.batched_adjoint()).unwrap(), a);
    let identity =
        Tensor::from_fn([rank, rank, slice_count], |[i, j, _]| T::from_double((i == j).into()));
    for factor in [&svd.u, &svd.v] {
        assert_close(&factor.batched_adjoint().batched_product(factor).unwrap(), &identity);
    }
    for [j, _, slice] in indices(svd.values.shape()) {
        let next = svd.values.get([j + 1, 0, slice]).map_or(0.0, |next| next.to_double());
        assert!(svd.values[[j, 0, slice]].to_double() >= next);
    }
}

#[test]
fn batched_svd_is_orthonormal_sorted_and_reconstructs_input() {
    fn check_scalar_type<T: Scalar>() {
        let make_random = |shape| Tensor::<T, 3>::random(shape, 0);
        check_property(40, [0..9usize, 0..9, 0..7], &|shape| assert_valid_svd(&make_random(shape)));
        // These shapes cover blocked reflections, the initial QR factorization from an aspect ratio
        // of 2, and the parallel strips from 160 columns up.
        for shape in [[130, 127, 2], [163, 170, 1], [35, 18, 2], [36, 18, 2], [3, 2000, 2]] {
            assert_valid_svd(&make_random(shape));
        }
        assert_valid_svd(&make_random([6, 1, 3]).batched_product(&make_random([1, 5, 3])).unwrap());
        assert_valid_svd(&Tensor::<T, 3>::zeros([4, 3, 2]));
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn interleaved_svd_handles_mixed_scales_and_ranks() {
    fn check_scalar_type<T: Scalar>() {
        check_property(12, [1..13usize, 1..13], &|[rows, columns]| {
            let full_rank = Tensor::<T, 3>::random([rows, columns, 37], 0);
            let rank_one =
                [[rows, 1, 37], [1, columns, 37]].map(|shape| Tensor::<T, 3>::random(shape, 1));
            let rank_one = rank_one[0].batched_product(&rank_one[1]).unwrap();
            let a = Tensor::from_fn(full_rank.shape(), |index @ [i, j, slice]| {
                let value = match slice % 5 {
                    0 => rank_one[index],
                    1 if i == 0 || j == 0 => T::zero(),
                    2 => full_rank[index] * T::from_double(0.03f64.powi(j as i32)),
                    _ => full_rank[index],
                };
                value * T::from_double(1e-6f64.powi(slice as i32 % 7 - 3))
            });
            let svd = a.batched_svd().unwrap();
            assert_valid_svd(&a);
            for slice in 0..37 {
                let single_svd = a.at(2, slice).unwrap().batched_svd().unwrap();
                assert_close(&svd.values.at(2, slice).unwrap(), &single_svd.values);
            }
        });
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn svd_and_solve_handle_extreme_scales() {
    for (scale, slice_count) in [(1e200, 3), (1e-200, 3), (1e200, 9), (1e-200, 9)] {
        let a = make_pivoted_slices::<Complex<f64>>(5, slice_count) * Complex::from(scale);
        assert_valid_svd(&a);
        let x = Tensor::random([5, 2, slice_count], 1);
        assert_close(&a.batched_solve(&a.batched_product(&x).unwrap()).unwrap(), &x);
    }
}

#[test]
fn batched_operations_reject_invalid_input() {
    let mut a = Tensor::<f64, 4>::random([3, 3, 40, 50], 0);
    for [y, x] in [[7, 9], [38, 1]] {
        (0..3).for_each(|j| a[[2, j, y, x]] = 0.3 * a[[0, j, y, x]] - a[[1, j, y, x]]);
    }
    assert_error!(
        a.batched_solve(&a),
        Error::Singular { shape, slice_index, .. }
            if shape == &[3, 3, 40, 50] && slice_index == &[7, 9]
    );
    assert_error!(
        a.batched_solve_positive(&a),
        Error::NotHermitian { shape, .. } if shape == &[3, 3, 40, 50]
    );
    let indefinite = a.batched_adjoint() + &a;
    assert_error!(
        indefinite.batched_solve_positive(&a),
        Error::NotPositiveDefinite { shape, .. } if shape == &[3, 3, 40, 50]
    );
    let wide = Tensor::zeros([2, 3, 40, 50]);
    assert_error!(
        wide.batched_solve(&a),
        Error::InvalidShape { name: "tensor", shape, .. } if shape == &[2, 3, 40, 50]
    );
    assert_error!(
        a.batched_solve(&wide),
        Error::ShapeMismatch { other_name: "rhs", shape, other_shape, .. }
            if shape == &[3, 3, 40, 50] && other_shape == &[2, 3, 40, 50]
    );
    a[[1, 2, 3, 4]] = f64::NAN;
    assert_error!(
        a.batched_svd(),
        Error::NotFinite { value, index, .. } if value == "NaN" && index == &[1, 2, 3, 4]
    );
    assert_error!(
        a.batched_solve(&a),
        Error::NotFinite { value, index, .. } if value == "NaN" && index == &[1, 2, 3, 4]
    );
    assert_error!(
        wide.batched_product(&a),
        Error::NotFinite { what, index, .. }
            if what == "the right operand" && index == &[1, 2, 3, 4]
    );
}

#[test]
fn batched_operations_report_overflow_with_the_real_type() {
    let large = Tensor::from_fn([2, 3], |_| Complex::new(f32::MAX, 0.0));
    assert_error!(
        large.batched_adjoint().batched_product(&large),
        Error::Overflow { shape, scalar: "f32", .. } if shape == &[3, 3]
    );
    assert_error!(
        large.batched_svd(),
        Error::Overflow { shape, scalar: "f32", .. } if shape == &[2, 3]
    );
    assert_error!(
        (Tensor::identity([2, 2]).unwrap() * Complex::new(0.25, 0.0)).batched_solve(&large),
        Error::Overflow { shape, scalar: "f32", .. } if shape == &[2, 3]
    );
}

#[test]
fn error_messages_identify_the_matrix_or_slice() {
    let matrix = Tensor::from_vec([2, 2], vec![1.0, 2.0, 3.0, 6.0]).unwrap();
    assert_eq!(
        matrix.batched_solve(&matrix).unwrap_err().to_string(),
        "the matrix of shape [2, 2] is singular: a pivot is zero to working precision"
    );
    assert_eq!(
        matrix.batched_solve_positive(&matrix).unwrap_err().to_string(),
        "a Cholesky solve requires Hermitian positive definite slices, but the matrix of shape \
         [2, 2] is not Hermitian: entry [0, 1] is 2, and entry [1, 0] is 3"
    );
    let tube = Tensor::from_vec([1, 1, 2], vec![1.0, -1.0]).unwrap();
    assert_eq!(
        tube.batched_solve_positive(&tube).unwrap_err().to_string(),
        "slice [1] of the tensor of shape [1, 1, 2] is not positive definite"
    );
}
