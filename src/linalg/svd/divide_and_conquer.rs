//! The SVD of a large real f64 matrix by faer's divide and conquer (Gu and Eisenstat, 1995), in
//! `O(rows * columns²)` time, most of it in matrix products.
//!
//! faer 0.24 can leave a relative residual of 1e-5 on clustered singular values, or return them
//! unsorted. So each result is verified, in `O(rows * columns)` time.

use std::any::Any;

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::svd::{ComputeSvdVectors::Thin, SvdParams, svd, svd_scratch};
use faer::{Auto, Conj, Mat, Par};

use super::factors::SvdFactors;
use crate::linalg::dense::{Field, compute_product};
use crate::tensor::Tensor;

/// The column count from which this is clearly faster than QR iteration, whose rotations run in
/// parallel. On one thread they are equal near 430 columns, and it is 1.45 times as fast at 1024.
/// In the other scalar types it gains at most 14% there, which does not repay their compile time.
const MIN_COLUMN_COUNT: usize = 768;

/// The largest accepted root-mean-square error of the factors, relative to their norms. Accurate
/// factors have errors of about 10 rounding errors.
const MAX_RELATIVE_ERROR: f64 = 100.0 * f64::EPSILON;

/// The number of random vectors that verify the factors.
const PROBE_COUNT: usize = 4;

/// Returns the thin SVD of `matrix`, which has `columns <= rows`. Returns `None` if `matrix` is not
/// large and of type f64, or if the factors are inaccurate.
pub(super) fn try_divide_and_conquer<T: Field>(matrix: &Mat<T>) -> Option<SvdFactors<T>> {
    let matrix = (matrix as &dyn Any).downcast_ref::<Mat<f64>>()?;
    if matrix.ncols() < MIN_COLUMN_COUNT {
        return None;
    }
    let factors = decompose_by_faer(matrix).filter(|factors| is_accurate(matrix, factors))?;
    (Box::new(factors) as Box<dyn Any>).downcast().ok().map(|factors| *factors)
}

fn decompose_by_faer(matrix: &Mat<f64>) -> Option<SvdFactors<f64>> {
    let (rows, columns) = matrix.shape();
    // faer's QR skips nearly dependent columns, so the caller reduces tall matrices.
    let parameters = SvdParams { qr_ratio_threshold: f64::INFINITY, ..Auto::<f64>::auto() };
    let workspace = svd_scratch::<f64>(rows, columns, Thin, Thin, Par::Seq, parameters.into());
    let mut u = Mat::zeros(rows, columns);
    let mut values = Diag::zeros(columns);
    let mut v = Mat::zeros(columns, columns);
    svd(
        matrix.as_ref(),
        values.as_mut(),
        Some(u.as_mut()),
        Some(v.as_mut()),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(workspace)),
        parameters.into(),
    )
    .ok()?;
    Some(SvdFactors { u, values: (0..columns).map(|index| values[index]).collect(), v })
}

/// Tests `A V = U diag(σ)`, `UᵀU = I` and `VᵀV = I` on random vectors (Freivalds, 1977), and the
/// order of the singular values.
fn is_accurate(matrix: &Mat<f64>, SvdFactors { u, values, v }: &SvdFactors<f64>) -> bool {
    let multiply =
        |left: &Mat<f64>, right: &Mat<f64>| compute_product(left.as_ref(), Conj::No, right);
    let probes = Tensor::<f64, 2>::random([values.len(), PROBE_COUNT], 0).to_faer();
    let is_close = |actual: Mat<f64>, expected: &Mat<f64>, scale: f64| {
        (actual - expected).norm_l2() <= MAX_RELATIVE_ERROR * scale * probes.norm_l2()
    };
    let is_orthonormal = |vectors: &Mat<f64>| {
        let images = multiply(vectors, &probes);
        is_close(compute_product(vectors.transpose(), Conj::No, &images), &probes, 1.0)
    };
    let scaled_probes =
        Mat::from_fn(values.len(), PROBE_COUNT, |row, column| values[row] * probes[(row, column)]);
    values.is_sorted_by(|left, right| left >= right && *right >= 0.0)
        && is_orthonormal(u)
        && is_orthonormal(v)
        && is_close(
            multiply(matrix, &multiply(v, &probes)),
            &multiply(u, &scaled_probes),
            values[0],
        )
}

#[cfg(test)]
mod tests;
