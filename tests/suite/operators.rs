//! Tests of linear operators and their solvers, against explicit matrices.

use tubal::Error;
use tubal::prelude::*;
use tubal::strategies::{shapes, tensors};

use crate::support::*;

/// The matrix of `operator`, after a check that `apply_adjoint` gives its conjugate transpose.
fn build_matrix<T: Scalar>(operator: &dyn LinearOperator<T>) -> Tensor<T, 2> {
    let [rows, columns] =
        [operator.output_shape(), operator.input_shape()].map(|shape| shape.iter().product());
    let map_unit_vectors = |[count, length]: [usize; 2], apply: &dyn Fn(&[T], &mut [T])| {
        let identity = Tensor::<T, 2>::identity([count; 2]).unwrap();
        let mut images = Tensor::from_fn([count, length], |_| T::one());
        for (unit, image) in
            identity.as_slice().chunks(count).zip(images.as_mut_slice().chunks_mut(length))
        {
            apply(unit, image);
        }
        images.permute([1, 0]).unwrap().to_tensor()
    };
    let matrix = map_unit_vectors([columns, rows], &|x, y| operator.apply(x, y).unwrap());
    let adjoint = map_unit_vectors([rows, columns], &|y, x| operator.apply_adjoint(y, x).unwrap());
    assert_close(&adjoint, &matrix.batched_adjoint());
    assert_error!(operator.apply(&[], &mut []), Error::InvalidShape { name: "input", .. });
    matrix
}

fn assert_maps<T: Scalar, const N: usize>(
    operator: &dyn LinearOperator<T>,
    input: &Tensor<T, N>,
    expected: Tensor<T, N>,
) {
    assert_eq!(operator.input_shape(), input.shape());
    assert_eq!(operator.output_shape(), expected.shape());
    let actual =
        build_matrix(operator).batched_product(&input.view().reshape([input.len(), 1]).unwrap());
    assert_close(&actual.unwrap().reshape(expected.shape()).unwrap(), &expected);
}

#[test]
fn product_operator_matches_t_product_and_has_exact_adjoint() {
    fn check_scalar_type<T: Scalar>() {
        check_property(8, tensors::<T, 4>(shapes(1..4, 8)), &|a| {
            let tubes = &a.shape()[2..];
            let x = Tensor::random(make_shape(a.shape()[1], 2, tubes), 1);
            assert_maps(&ProductOperator::new(&a, 2).unwrap(), &x, a.t_product(&x).unwrap());
            let make_matrix = |&length: &usize| {
                Tensor::<T, 2>::random([length; 2], 2) / T::from_double(3.0 * length as f64)
                    + Tensor::identity([length; 2]).unwrap()
            };
            let oblique = Matrices::new(tubes.iter().map(make_matrix)).unwrap();
            let expected = a.under(&oblique).t_product(&x.under(&oblique)).unwrap().into_tensor();
            assert_maps(&ProductOperator::new(&a.under(&oblique), 2).unwrap(), &x, expected);
        });
    }
    check_scalar_type::<f32>();
    check_scalar_type::<Complex<f64>>();
}

#[test]
fn model_operators_match_decoding() {
    let factors = vec![Tensor::<f64, 3>::random([2, 8, 9], 0), Tensor::random([2, 12, 13], 1)];
    let sum = KroneckerSum::new(factors).unwrap();
    assert_close(&build_matrix(&sum), &sum.to_matrix().unwrap());
    let patches = PatchModel::from_kronecker(sum).unwrap();
    assert_close(&build_matrix(&patches), patches.matrix());

    let model = TcscModel::new(Tensor::<f64, 4>::random([2, 3, 2, 3], 0)).unwrap();
    let codes = Tensor::random([3, 2, 3, 4], 1);
    let entries = tubal::tensor::indices(codes.shape()).map(|index| (index, codes[index]));
    let expected =
        model.decode(&SparseTensor::from_entries(codes.shape(), entries).unwrap().into());
    assert_maps(&model.to_operator([2, 2, 3, 4]).unwrap(), &codes, expected.unwrap());
    assert_error!(model.to_operator([2, 2, 3, 2]), Error::ShapeMismatch { .. });
}

fn get_tolerance<T: Scalar>() -> f64 {
    <T::Real as num_traits::Float>::epsilon().to_double().sqrt() * 3.0
}

#[test]
fn lsqr_finds_minimum_norm_and_damped_solutions() {
    fn check_scalar_type<T: Scalar>() {
        check_property(16, ([1..14usize, 1..14, 1..14], -1..2i32), &|(
            [rows, rank, columns],
            exponent,
        )| {
            let rank = rank.min(rows).min(columns);
            let make_basis =
                |length, seed| Tensor::<T, 2>::random([length, rank], seed).t_qr().unwrap().q;
            let weights = Tensor::from_fn([rank; 2], |[i, j]| {
                T::from_double(f64::from(i == j) * (1 + i) as f64)
            });
            let magnitude = 1e15f64.powi(exponent);
            let left = make_basis(rows, 0).t_product(&weights).unwrap() * T::from_double(magnitude);
            let a = left.t_product(&make_basis(columns, 1).t_transpose()).unwrap();
            let operator = ProductOperator::new(&a, 1).unwrap();
            let rhs = Tensor::random([rows, 1], 2);
            let solution = Lsqr::new().solve(&operator, &rhs).unwrap();
            assert_eq!(solution.report.stop, Stop::Converged);
            assert_within(
                &solution.x,
                &a.t_least_squares(&rhs, None).unwrap(),
                get_tolerance::<T>(),
            );

            let mut x = Tensor::<T, 2>::random([columns, 1], 3) / T::from_double(magnitude);
            let damping =
                Tensor::<T, 2>::identity([columns; 2]).unwrap() * T::from_double(2.0 * magnitude);
            let stacked_rhs =
                Tensor::concatenate(0, &[rhs.clone(), damping.t_product(&x).unwrap()]).unwrap();
            let stacked = Tensor::concatenate(0, &[a, damping]).unwrap();
            let solver = Lsqr::new().damping(2.0 * magnitude);
            let report =
                solver.solve_in_place(&operator, rhs.as_slice(), x.as_mut_slice()).unwrap();
            assert_within(
                &x,
                &stacked.t_least_squares(&stacked_rhs, None).unwrap(),
                get_tolerance::<T>(),
            );
            let residual_norm = (stacked.t_product(&x).unwrap() - stacked_rhs).norm().to_double();
            assert!((report.objective / residual_norm - 1.0).abs() < 1e-3);
        });
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn conjugate_gradient_matches_direct_solve() {
    fn check_scalar_type<T: Scalar>() {
        check_property(10, (1..6usize, 1..9usize, -1..2i32), &|(size, depth, exponent)| {
            let a = Tensor::<T, 3>::random([4 * size, size, depth], 0);
            let gram =
                a.t_transpose().t_product(&a).unwrap() * T::from_double(1e20f64.powi(exponent));
            let operator = ProductOperator::new(&gram, 2).unwrap();
            let rhs = Tensor::random([size, 2, depth], 1);
            let expected = gram.t_solve(&rhs).unwrap();
            // A tolerance of 0 ends at the rounding errors.
            for solver in [ConjugateGradient::new(), ConjugateGradient::new().tolerance(0.0)] {
                let solution = solver.solve(&operator, &rhs).unwrap();
                assert_eq!(solution.report.stop, Stop::Converged);
                assert_within(&solution.x, &expected, get_tolerance::<T>());
            }
            let inverse = ProductOperator::new(&gram.t_inverse().unwrap(), 2).unwrap();
            let solution =
                ConjugateGradient::new().preconditioner(&inverse).solve(&operator, &rhs).unwrap();
            assert_eq!(solution.report.iterations, 1);
            assert_within(&solution.x, &expected, get_tolerance::<T>());
        });
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn solvers_report_limits_and_reject_bad_systems() {
    let a = Tensor::<f64, 2>::random([9, 9], 0);
    let operator = ProductOperator::new(&a, 1).unwrap();
    let rhs = Tensor::random([9, 1], 1);
    assert_eq!(
        Lsqr::new().iterations(2).solve(&operator, &rhs).unwrap().report.stop,
        Stop::IterationLimit
    );
    assert_eq!(Lsqr::new().solve(&operator, &(&rhs * 0.0)).unwrap().x.norm(), 0.0);
    assert_error!(Lsqr::new().solve(&operator, &a), Error::InvalidShape { name: "rhs", .. });
    assert_error!(Lsqr::new().solve(&operator, &(&rhs * f64::NAN)), Error::NotFinite { .. });
    assert_error!(Lsqr::new().damping(-1.0).solve(&operator, &rhs), Error::InvalidParameter { .. });
    let indefinite = ProductOperator::new(&(a.t_transpose() + &a), 1).unwrap();
    assert_error!(
        ConjugateGradient::new().solve(&indefinite, &rhs),
        Error::NotPositiveDefinite { .. }
    );
    let tall = ProductOperator::new(&a.slice(1, ..4).unwrap(), 1).unwrap();
    assert_error!(ConjugateGradient::new().solve(&tall, &rhs), Error::ShapeMismatch { .. });
}

#[test]
fn kronecker_least_squares_matches_explicit_matrix() {
    fn check_scalar_type<T: Scalar>() {
        check_property(16, (proptest::array::uniform4(1..5usize), 1..4u64), &|(
            [m, n, p, q],
            term_count,
        )| {
            let make_term =
                |seed| [Tensor::<T, 2>::random([m, n], seed), Tensor::random([p, q], seed + 9)];
            let terms = Vec::from_iter((0..term_count).map(make_term));
            let products = terms.iter().map(|[left, right]| left.kronecker(right).unwrap());
            let matrix = products.reduce(|sum, product| sum + product).unwrap();
            let rhs = Tensor::random([m * p, 2], 20);
            let actual = KroneckerSum::from_terms(&terms).unwrap().least_squares(&rhs).unwrap();
            assert_within(
                &actual,
                &matrix.t_least_squares(&rhs, None).unwrap(),
                get_tolerance::<T>(),
            );

            let left = &terms[0][0];
            let right = Tensor::random([p, n], 21);
            let expected =
                Tensor::from_fn([m * p, n], |[i, j]| left[[i / p, j]] * right[[i % p, j]]);
            assert_eq!(left.khatri_rao(&right).unwrap(), expected);
        });
    }
    check_scalar_type::<f32>();
    check_scalar_type::<Complex<f64>>();
    let terms = [1, 2].map(|size| [Tensor::<f64, 2>::zeros([size, 1])]);
    assert_error!(KroneckerSum::from_terms(&terms), Error::ShapeMismatch { .. });
}
