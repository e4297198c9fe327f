//! Tests of factorizations, inverses and norms against the explicit matrix of a tensor's product.
//!
//! That matrix is block-circulant under the DFT, and `(M⁻¹ ⊗ I) bdiag(Â) (M ⊗ I)` under any other
//! transform. The reference is a one-sided Jacobi SVD that shares no code with tubal's.

use std::f64::consts::PI;

use tubal::prelude::*;
use tubal::strategies::{ranked_tensors, shapes};
use tubal::tensor::indices;

use crate::algebra::product::compute_kronecker_product;
use crate::support::*;

type Complex64 = Complex<f64>;
type Matrix = Tensor<Complex64, 2>;

fn multiply_matrices(a: &Matrix, b: &Matrix) -> Matrix {
    a.batched_product(b).unwrap()
}

fn make_identity(size: usize) -> Matrix {
    Tensor::identity([size, size]).unwrap()
}

/// A one-sided Jacobi SVD: `matrix = columns * adjoint(rotations)`, where `columns` has orthogonal
/// columns and `rotations` is unitary.
struct JacobiSvd {
    columns: Matrix,
    rotations: Matrix,
    norms: Vec<f64>,
}

impl JacobiSvd {
    fn new(matrix: &Matrix) -> Self {
        let [rows, size] = matrix.shape();
        let stacked = Tensor::concatenate(0, &[matrix.clone(), make_identity(size)]).unwrap();
        let mut stacked_columns = stacked.permute([1, 0]).unwrap().to_tensor().into_vec();
        let compute_dot = |a: &[Complex64], b: &[Complex64]| {
            (0..rows).map(|i| a[i].conj() * b[i]).sum::<Complex64>()
        };
        let noise_floor = (1e-17 * matrix.norm()).powi(2);
        for [_, i, j] in indices([20, size, size]).filter(|[_, i, j]| i < j) {
            let (a, b) = stacked_columns.split_at_mut(j * (rows + size));
            let a = &mut a[i * (rows + size)..][..rows + size];
            let cross = compute_dot(a, b);
            let a_norm_sqr = compute_dot(a, a).re;
            let b_norm_sqr = compute_dot(b, b).re;
            if cross.norm() > noise_floor + 1e-15 * (a_norm_sqr * b_norm_sqr).sqrt() {
                let (sine, cosine) =
                    ((2.0 * cross.norm() / (a_norm_sqr - b_norm_sqr)).atan() / 2.0).sin_cos();
                let sine = cross / cross.norm() * sine;
                for (a, b) in a.iter_mut().zip(b) {
                    (*a, *b) = (*a * cosine + *b * sine.conj(), *b * cosine - *a * sine);
                }
            }
        }
        let extract_rows = |top, height| {
            Tensor::from_fn([height, size], |[i, j]| stacked_columns[j * (rows + size) + top + i])
        };
        let norms = stacked_columns
            .chunks(rows + size)
            .map(|column| compute_dot(column, column).re.sqrt())
            .collect();
        Self { columns: extract_rows(0, rows), rotations: extract_rows(rows, size), norms }
    }

    fn get_singular_values(&self, count: usize) -> Tensor<f64, 1> {
        let mut values = self.norms.clone();
        values.sort_by(|a, b| b.total_cmp(a));
        Tensor::from_fn([count], |[index]| values[index])
    }

    /// The matrix with `function` applied to each singular value above `cutoff`, and the others set
    /// to zero.
    fn map_singular_values(&self, cutoff: f64, function: &dyn Fn(f64) -> f64) -> Matrix {
        let compute_factor = |norm: f64| if norm > cutoff { function(norm) / norm } else { 0.0 };
        let scaled = Tensor::from_fn(self.columns.shape(), |[i, j]| {
            self.columns[[i, j]] * compute_factor(self.norms[j])
        });
        multiply_matrices(&scaled, &self.rotations.batched_adjoint())
    }
}

/// The conversions from an operand type `F` to explicit matrices, and the properties of its
/// transform.
struct Representation<'a, F> {
    /// Returns the matrix that multiplies `MatVec` of a right operand.
    to_explicit: &'a dyn Fn(&F) -> Matrix,
    /// Returns a matrix that is unitarily equivalent to `bdiag(Â)`, on which orthogonality is
    /// defined.
    to_sliced: &'a dyn Fn(&F) -> Matrix,
    tube_len: usize,
    /// The transform's ℓ, if it is orthogonal.
    gain: Option<f64>,
    tolerance: f64,
}

/// Checks every `TAlgebra` operation on `a`, of tubal rank `rank`, with the right-hand side `rhs`
/// and the positive definite `gram`.
fn assert_algebra<T: Scalar, const N: usize, F>(
    representation: &Representation<F>,
    a: &F,
    rhs: &F,
    gram: &F,
    rank: usize,
) where
    F: TAlgebra<T, N, Owned = F>,
{
    let Representation { to_explicit, to_sliced, tube_len, gain, tolerance } = *representation;
    let assert_near =
        |actual: &Matrix, expected: &Matrix| assert_within(actual, expected, tolerance);
    let assert_orthonormal = |q: &Matrix| {
        assert_near(&multiply_matrices(&q.batched_adjoint(), q), &make_identity(q.shape()[1]))
    };
    let multiply_factors = |u: &F, s: &F, v: &F| {
        multiply_matrices(
            &multiply_matrices(&to_sliced(u), &to_sliced(s)),
            &to_sliced(v).batched_adjoint(),
        )
    };
    let [rows, columns, ..] = a.to_spectrum().unwrap().slices().shape();
    let assert_zero_outside =
        |matrix: &Matrix, width: usize, is_in_pattern: &dyn Fn(usize, usize) -> bool| {
            let height = matrix.shape()[0] / tube_len;
            let masked = Tensor::from_fn(matrix.shape(), |[i, j]| {
                matrix[[i, j]] * f64::from(is_in_pattern(i % height, j % width))
            });
            assert_near(matrix, &masked);
        };
    let matrix = to_sliced(a);
    let thin_rank = rows.min(columns);
    let jacobi = JacobiSvd::new(&matrix);
    let expected = jacobi.get_singular_values(thin_rank * tube_len);

    let svd = a.t_svd().unwrap();
    assert_near(&multiply_factors(&svd.u, &svd.s, &svd.v), &matrix);
    assert_near(&to_explicit(&svd.product()), &to_explicit(a));
    [&svd.u, &svd.v].into_iter().for_each(|factor| assert_orthonormal(&to_sliced(factor)));
    assert_zero_outside(&to_sliced(&svd.s), thin_rank, &|i, j| i == j);
    let values = a.t_singular_values().unwrap().cast::<f64>().into_vec();
    assert!((tube_len..values.len()).all(|index| values[index - tube_len] >= values[index]));
    let mut sorted = values.clone();
    sorted.sort_by(|a, b| b.total_cmp(a));
    assert_within(&Tensor::from_vec([sorted.len()], sorted).unwrap(), &expected, tolerance);
    let largest = expected[[0]];
    assert!((a.t_spectral_norm().unwrap().to_double() - largest).abs() <= tolerance * largest);

    let TQr { q, r } = a.t_qr().unwrap();
    assert_near(&multiply_matrices(&to_explicit(&q), &to_explicit(&r)), &to_explicit(a));
    assert_orthonormal(&to_sliced(&q));
    assert_zero_outside(&to_sliced(&r), columns, &|i, j| i <= j);

    // Under a transform that is not orthogonal, rounding errors grow with its condition number.
    let noise = tolerance * largest;
    let cutoff = gain.is_none().then_some(tolerance);
    assert_eq!(a.tubal_rank(cutoff).unwrap(), rank);
    assert!(a.multi_rank(cutoff).unwrap().iter().all(|actual| actual == rank));
    let inverse = jacobi.map_singular_values(noise, &f64::recip).batched_adjoint();
    let condition = if rank == 0 { 1.0 } else { largest / expected[[rank * tube_len - 1]] };
    assert_within(
        &to_sliced(&a.t_pseudo_inverse(cutoff).unwrap()),
        &inverse,
        tolerance * condition,
    );
    let solution = to_sliced(&a.t_least_squares(rhs, cutoff).unwrap());
    assert_within(&solution, &multiply_matrices(&inverse, &to_sliced(rhs)), tolerance * condition);

    let lower = to_sliced(&gram.t_cholesky().unwrap());
    assert_near(&multiply_matrices(&lower, &lower.batched_adjoint()), &to_sliced(gram));
    assert_zero_outside(&lower, rows, &|i, j| i >= j);
    assert_near(
        &multiply_matrices(&to_explicit(&gram.t_inverse().unwrap()), &to_explicit(gram)),
        &make_identity(rows * tube_len),
    );
    assert_near(
        &multiply_matrices(&to_explicit(gram), &to_explicit(&gram.t_solve(rhs).unwrap())),
        &to_explicit(rhs),
    );
    // Shift the eigenvalues down, so that the tensor is indefinite.
    let shift = -gram.t_spectral_norm().unwrap() * T::Real::from_double(0.7);
    let indefinite =
        F::from_spectrum(gram.to_spectrum().unwrap().into_owned().plus_identity(shift).unwrap())
            .unwrap();
    let TEigen { vectors, values } = indefinite.t_eigen().unwrap();
    assert_near(&multiply_factors(&vectors, &values, &vectors), &to_sliced(&indefinite));
    assert_orthonormal(&to_sliced(&vectors));
    assert_zero_outside(&to_sliced(&values), rows, &|i, j| i == j);

    let Some(gain) = gain else { return };
    let nuclear = expected.sum() / gain;
    assert!((a.t_nuclear_norm().unwrap().to_double() - nuclear).abs() <= tolerance * nuclear);
    let thresholded = jacobi.map_singular_values(largest / 3.0, &|value| value - largest / 3.0);
    assert_near(&to_sliced(&a.t_threshold(largest / 3.0).unwrap()), &thresholded);
    assert_near(
        &to_sliced(&a.t_svd_randomized(Sketch::new(rank).oversampling(1)).unwrap().product()),
        &matrix,
    );
    let compute_residual_norm = |svd: &TSvd<F>| (to_sliced(&svd.product()) - &matrix).norm();
    let tail_norm = a.t_singular_values().unwrap().slice(0, 1..).unwrap().norm().to_double();
    assert!(
        (compute_residual_norm(&a.t_svd_truncated(1).unwrap()) - tail_norm).abs()
            <= tolerance * matrix.norm()
    );
    let (truncated, ranks) = a.t_svd_retaining(0.8).unwrap();
    let count: usize = ranks.iter().sum();
    let compute_relative_tail =
        |count: usize| expected.slice(0, count..).unwrap().norm() / matrix.norm().max(1e-300);
    assert!(
        (compute_residual_norm(&truncated) - compute_relative_tail(count) * matrix.norm()).abs()
            <= tolerance * matrix.norm()
    );
    // Both values of a conjugate pair are retained together, so `count` may exceed the minimum by
    // one.
    assert!(
        compute_relative_tail(count).powi(2) <= 0.2
            && (count < 2 || compute_relative_tail(count - 2).powi(2) > 0.2)
    );
}

fn get_tolerance<T: Scalar>() -> f64 {
    200.0 * <T::Real as num_traits::Float>::epsilon().to_double()
}

fn assert_algebra_under_dft<T: Scalar, const N: usize>((a, rank): (Tensor<T, N>, usize)) {
    let shape = a.shape();
    let to_explicit = |a: &Tensor<T, N>| a.circulant().unwrap().cast();
    let tube_len = shape[2..].iter().product();
    let representation = Representation {
        to_explicit: &to_explicit,
        to_sliced: &to_explicit,
        tube_len,
        gain: Some(tube_len as f64),
        tolerance: get_tolerance::<T>(),
    };
    let rhs = Tensor::random(make_shape(shape[0], 2, &shape[2..]), 1);
    let gram = rhs.t_product(&rhs.t_transpose()).unwrap();
    let gram = Tensor::identity(gram.shape()).unwrap() * T::from_double(tube_len as f64) + gram;
    assert_algebra(&representation, &a, &rhs, &gram, rank);
}

fn check_algebra_under_dft<T: Scalar, const N: usize>() {
    check_property(12, ranked_tensors::<T, N>(shapes(1..5, 14)), &assert_algebra_under_dft);
}

#[test]
fn algebra_under_dft_matches_block_circulant_matrix() {
    for_each_scalar!(check_algebra_under_dft::<4>);
    check_algebra_under_dft::<f64, 2>();
    check_algebra_under_dft::<f64, 5>();
}

#[test]
fn factors_of_rank_one_and_of_zeros_are_real_and_orthogonal() {
    for tubes in [[1, 1], [1, 2], [1, 6], [1, 12], [14, 1], [6, 4], [3, 5]] {
        for rank in [0, 1] {
            let make_random = |rows, columns| {
                Tensor::<f64, 4>::random(make_shape(rows, columns, &tubes), rows as u64)
            };
            assert_algebra_under_dft((
                make_random(4, rank).t_product(&make_random(rank, 3)).unwrap(),
                rank,
            ));
        }
    }
}

fn build_dct_matrix(length: usize) -> Matrix {
    Tensor::from_fn([length, length], |[k, j]| {
        let angle = PI * (k * (2 * j + 1) % (4 * length)) as f64 / (2 * length) as f64;
        (angle.cos() * (if k == 0 { 1.0 } else { 2.0 } / length as f64).sqrt()).into()
    })
}

fn assert_algebra_under<T: Scalar, Tr: Transform<T>>(
    transform: &Tr,
    matrices: &[Matrix; 2],
    gain: Option<f64>,
    dimensions: [usize; 3],
) {
    let [rows, rank, columns] = dimensions;
    let tubes = matrices.each_ref().map(|matrix| matrix.shape()[0]);
    let rank = rank.min(rows).min(columns);
    let tube_len = tubes[0] * tubes[1];
    let build_transform_matrix = |size| {
        matrices
            .iter()
            .fold(make_identity(size), |inner, outer| compute_kronecker_product(outer, &inner))
    };
    let to_sliced = |a: &Under<T, 4, Tr>| {
        let stacked = multiply_matrices(
            &build_transform_matrix(a.tensor().shape()[0]),
            &a.tensor().mat_vec().cast(),
        );
        stacked.block_diagonal(tube_len).unwrap()
    };
    let to_explicit = |a: &Under<T, 4, Tr>| {
        let [rows, columns, ..] = a.tensor().shape();
        build_transform_matrix(rows)
            .batched_solve(&multiply_matrices(&to_sliced(a), &build_transform_matrix(columns)))
            .unwrap()
    };
    let make_random =
        |rows, columns, seed| Tensor::<T, 4>::random(make_shape(rows, columns, &tubes), seed);
    let left = make_random(rows, rank, 0);
    let right = make_random(rank, columns, 1);
    let a = left.under(transform).t_product(&right.under(transform)).unwrap();

    let identity = Under::identity(make_shape(rows, rows, &tubes), transform).unwrap();
    let rhs = identity.t_product(&make_random(rows, 2, 2).under(transform)).unwrap();
    let transposed = rhs.t_transpose().unwrap();
    let product = transposed.t_product(&a).unwrap().tensor().mat_vec().cast();
    assert_within(
        &product,
        &multiply_matrices(&to_explicit(&transposed), &a.tensor().mat_vec().cast()),
        get_tolerance::<T>(),
    );
    assert_within(
        &to_sliced(&transposed),
        &to_sliced(&rhs).batched_adjoint(),
        get_tolerance::<T>(),
    );
    assert_within(&to_explicit(&identity), &make_identity(rows * tube_len), get_tolerance::<T>());

    let gram = rhs.t_product(&transposed).unwrap();
    let weight = gram.t_spectral_norm().unwrap() / T::Real::from_double(4.0);
    let gram = gram.to_spectrum().unwrap().into_owned().plus_identity(weight).unwrap();
    let gram = Under::<T, 4, Tr>::from_spectrum(gram).unwrap();
    let representation = Representation {
        to_explicit: &to_explicit,
        to_sliced: &to_sliced,
        tube_len,
        gain,
        tolerance: get_tolerance::<T>(),
    };
    assert_algebra(&representation, &a, &rhs, &gram, rank);
}

#[test]
fn algebra_under_other_transforms_matches_kronecker_form() {
    fn check_scalar_type<T: Scalar>() {
        check_property(8, ([1..5usize, 0..5, 1..5], lengths(2, 12)), &|(dimensions, tubes)| {
            let tubes = [tubes[0], tubes[1]];
            assert_algebra_under::<T, _>(&Dct, &tubes.map(build_dct_matrix), Some(1.0), dimensions);
            let oblique = tubes.map(|length| {
                let noise = Tensor::<T, 2>::random([length, length], 3);
                &noise / T::from_complex(noise.norm().into())
                    + make_identity(length).cast::<T>() * T::from_double(2.0)
            });
            let scaled =
                oblique.each_ref().map(|matrix| matrix.t_qr().unwrap().q * T::from_double(3.0));
            for (matrices, gain) in [(oblique, None), (scaled, Some(81.0))] {
                let reference_matrices = matrices.each_ref().map(Tensor::cast);
                assert_algebra_under(
                    &Matrices::new(matrices).unwrap(),
                    &reference_matrices,
                    gain,
                    dimensions,
                );
            }
        });
    }
    check_scalar_type::<f32>();
    check_scalar_type::<Complex64>();
}

#[test]
fn fast_dct_matches_dct_matrix() {
    fn check_scalar_type<T: Scalar>() {
        for [height, width] in [[129, 2], [3, 256], [131, 130]] {
            let a = Tensor::<T, 4>::random([1, 2, height, width], 0);
            let expected = a.mode_product(2, &build_dct_matrix(height).cast::<T>()).unwrap();
            let expected = expected.mode_product(3, &build_dct_matrix(width).cast::<T>()).unwrap();
            let spectrum = Spectrum::new(&a, Dct).unwrap();
            assert_close(&spectrum.slices().clone().reshape(a.shape()).unwrap(), &expected);
            assert_close(&spectrum.to_tensor().unwrap(), &a);
        }
    }
    for_each_scalar!(check_scalar_type);
}

#[test]
fn singular_values_are_indexed_by_frequency() {
    check_property(20, lengths(3, 200), &|tubes| {
        let a = Tensor::<f64, 5>::random(make_shape(1, 1, &tubes), 0);
        let expected = Tensor::from_fn(a.shape(), |frequency| {
            let compute_cycles = |index: [usize; 5]| {
                (2..5)
                    .map(|k| (index[k] * frequency[k] % tubes[k - 2]) as f64 / tubes[k - 2] as f64)
                    .sum::<f64>()
            };
            indices(a.shape())
                .map(|index| Complex64::from_polar(a[index], 2.0 * PI * compute_cycles(index)))
                .sum::<Complex64>()
                .norm()
        });
        assert_close(&a.t_singular_values().unwrap(), &expected);
    });
}
