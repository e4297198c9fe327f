//! Seeded inputs, reference arithmetic in `Complex<f64>`, and assertions for the kernels' unit tests.

use faer::{Conj, Mat, MatRef};
use num_traits::Float;

use super::dense::{Field, compute_product, orthonormalize, to_adjoint};
use crate::scalar::to_complex_f64;
use crate::support::memory::{Aligned, CACHE_LINE};
use crate::tensor::Tensor;
use crate::{Complex, Real, Scalar};

/// The tolerance on the relative error in the Frobenius norm, in units of the scalar's epsilon.
const TOLERANCE_IN_EPSILONS: f64 = 64.0;

/// A matrix in the type that represents every scalar exactly.
pub(crate) type Reference = Tensor<Complex<f64>, 2>;

/// Calls the generic function `$check` for each scalar type.
macro_rules! for_each_scalar {
    ($check:ident) => {
        $check::<f32>();
        $check::<f64>();
        $check::<$crate::Complex<f32>>();
        $check::<$crate::Complex<f64>>();
    };
}
pub(crate) use for_each_scalar;

pub(crate) fn make_random<T: Scalar>(shape: [usize; 2], seed: u64) -> Mat<T> {
    Tensor::<T, 2>::random(shape, seed).to_faer()
}

/// Returns a pack of `entry_count` interleaved random entries, and its lane count.
pub(crate) fn make_random_pack<T: Scalar>(entry_count: usize, seed: u64) -> (Aligned<T>, usize) {
    let shape = [entry_count, CACHE_LINE / size_of::<T>()];
    let mut pack = Aligned::zeroed(&shape).unwrap();
    pack.copy_from_slice(Tensor::<T, 2>::random(shape, seed).as_slice());
    (pack, shape[1])
}

/// Returns an orthogonal projector of rank `size / 2`: its eigenvalues are two clusters, 1 and 0.
pub(crate) fn make_projector<T: Field>(size: usize) -> Mat<T> {
    let basis = orthonormalize(make_random::<T>([size, size / 2], 0));
    compute_product(basis.as_ref(), Conj::No, &to_adjoint(&basis))
}

pub(crate) fn make_diagonal(values: &[f64]) -> Reference {
    Tensor::from_fn([values.len(); 2], |[i, j]| Complex::from(if i == j { values[i] } else { 0.0 }))
}

pub(crate) fn to_reference<T: Scalar>(matrix: MatRef<T>) -> Reference {
    Tensor::from_fn([matrix.nrows(), matrix.ncols()], |[i, j]| to_complex_f64(matrix[(i, j)]))
}

/// Reads the row-major matrix of `shape` at the start of `values`.
pub(crate) fn read_matrix<T: Scalar>(values: &[T], shape: [usize; 2]) -> Reference {
    Tensor::from_fn(shape, |[i, j]| to_complex_f64(values[i * shape[1] + j]))
}

/// Returns the entries in `lane` of an interleaved `pack`.
pub(crate) fn read_lane<T: Scalar>(pack: &[T], lane: usize) -> Vec<T> {
    pack[lane..].iter().step_by(CACHE_LINE / size_of::<T>()).copied().collect()
}

/// Returns the matrix product of `factors`, by its definition.
pub(crate) fn multiply_all(factors: &[&Reference]) -> Reference {
    factors[1..].iter().fold(factors[0].clone(), |left, right| {
        let [inner, columns] = right.shape();
        assert_eq!(left.shape()[1], inner);
        Tensor::from_fn([left.shape()[0], columns], |[i, j]| {
            (0..inner).map(|k| left[[i, k]] * right[[k, j]]).sum()
        })
    })
}

/// Asserts that `actual` equals `expected` to the precision of `T`.
#[track_caller]
pub(crate) fn assert_close<T: Scalar>(actual: &Reference, expected: &Reference) {
    let error = (actual.clone() - expected).norm();
    let tolerance = TOLERANCE_IN_EPSILONS * T::Real::epsilon().to_double() * expected.norm();
    let scalar_name = std::any::type_name::<T>();
    assert!(error <= tolerance, "{scalar_name}, {:?}: {error:e} > {tolerance:e}", actual.shape());
}

#[track_caller]
pub(crate) fn assert_orthonormal<T: Scalar>(columns: &Reference) {
    let identity = make_diagonal(&vec![1.0; columns.shape()[1]]);
    assert_close::<T>(&multiply_all(&[&columns.batched_adjoint(), columns]), &identity);
}

/// Asserts that `matrix = u * diag(values) * vᴴ`, with orthonormal columns and descending `values`.
#[track_caller]
pub(crate) fn assert_diagonalizes<T: Scalar>(
    matrix: &Reference,
    u: &Reference,
    values: &[f64],
    v: &Reference,
) {
    assert!(values.is_sorted_by(|a, b| a >= b), "{values:?}");
    assert_orthonormal::<T>(u);
    assert_orthonormal::<T>(v);
    assert_close::<T>(&multiply_all(&[u, &make_diagonal(values), &v.batched_adjoint()]), matrix);
}

/// Asserts that `matrix = q * r`, with orthonormal columns in `q`, and an upper triangular `r`
/// whose diagonal is non-negative.
#[track_caller]
pub(crate) fn assert_is_qr<T: Scalar>(matrix: &Reference, q: &Reference, r: &Reference) {
    assert_orthonormal::<T>(q);
    assert_close::<T>(&multiply_all(&[q, r]), matrix);
    let normalized = Tensor::from_fn(r.shape(), |[i, j]| match i == j {
        true => Complex::from(r[[i, j]].norm()),
        false => r[[i, j]] * f64::from(i < j),
    });
    assert_close::<T>(r, &normalized);
}
