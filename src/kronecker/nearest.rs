//! The nearest sum of Kronecker products, as a low-rank approximation of the rearranged matrix: a
//! truncated SVD for two factors, and a CP decomposition for more.

use num_traits::Float;

use super::khatri_rao::{TermAxis, compute_khatri_rao};
use super::layout::{
    Order, Shapes, count_factor_entries, ensure_factors_fit, permute_axes, rearrange,
};
use crate::linalg::{
    Matrix, MatrixMut, cholesky_solve, compute_leading_vectors, estimate_svd_bytes, multiply,
    multiply_in_parallel,
};
use crate::scalar::compute_power_of_two_scale;
use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::{Tensor, compute_max_abs_part, compute_sum_of_squares, ensure_finite};
use crate::{Error, Real, Result, Scalar};

/// The maximum number of sweeps of alternating least squares.
const MAX_SWEEPS: usize = 1000;

/// Alternating least squares stops when a sweep decreases the squared error by at most this
/// fraction.
const TOLERANCE: f64 = 1e-8;

/// The relative weight of the proximal term in the normal equations, in machine epsilons per term.
const DAMPING_EPSILONS: f64 = 10.0;

/// Computes the factors of [`KroneckerSum::nearest`](super::KroneckerSum::nearest).
pub(super) fn compute_nearest_factors<T: Scalar>(
    matrix: &[T],
    shape: [usize; 2],
    shapes: Shapes,
    term_count: usize,
) -> Result<Vec<Tensor<T, 3>>> {
    ensure_factors_fit(shapes, shape)?;
    ensure!(!matrix.is_empty(), Error::invalid_shape("matrix", &shape, "must not be empty"));
    ensure!(term_count > 0, Error::invalid_parameter("terms", term_count, "must be at least 1"));
    ensure_finite("the matrix", &shape, matrix)?;
    let zeros =
        shapes.iter().map(|&(rows, columns)| Tensor::try_zeros([term_count, rows, columns]));
    let mut factors: Vec<Tensor<T, 3>> = zeros.collect::<Result<_>>()?;

    let lengths = count_factor_entries(shapes);
    let scale = compute_power_of_two_scale::<T::Real>(compute_max_abs_part(matrix));
    let mut array = rearrange(matrix, shapes, Order::RowMajor)?;
    scale_values(&mut array, scale);
    // One term for each fibre along the longest axis represents every array exactly.
    let useful_term_count = term_count.min(array.len() / lengths.iter().max().unwrap_or(&1));
    let cp_factors = match *lengths {
        [_] => vec![array],
        [rows, columns] => {
            compute_leading_terms(&array, [rows, columns], useful_term_count)?.into()
        }
        _ => compute_cp_decomposition(&array, &lengths, useful_term_count)?,
    };

    let get_vector =
        |mode: usize, term: usize| &cp_factors[mode][term * lengths[mode]..][..lengths[mode]];
    let compute_norm = |mode, term| compute_sum_of_squares(get_vector(mode, term)).sqrt();
    let compute_weight =
        |term| (0..lengths.len()).map(|mode| compute_norm(mode, term)).product::<f64>();
    let mut terms_by_weight =
        Vec::from_iter((0..useful_term_count).map(|term| (compute_weight(term), term)));
    terms_by_weight.sort_by(|a, b| b.0.total_cmp(&a.0));
    let take_root = |value: f64| value.powf(1.0 / lengths.len() as f64);
    for (mode, factor) in factors.iter_mut().enumerate() {
        let targets = factor.as_mut_slice().chunks_mut(lengths[mode]);
        for (target, &(weight, term)) in
            targets.zip(&terms_by_weight).filter(|(_, (weight, _))| *weight != 0.0)
        {
            target.copy_from_slice(get_vector(mode, term));
            scale_values(target, take_root(weight) / compute_norm(mode, term) / take_root(scale));
        }
    }
    Ok(factors)
}

fn scale_values<T: Scalar>(values: &mut [T], factor: f64) {
    let factor = Scalar::from_double(factor);
    values.iter_mut().for_each(|value| *value = value.scaled(factor));
}

/// Returns `[term_count, rows]` and `[term_count, columns]`, whose outer products sum to the best
/// approximation of `matrix` with that rank. The vectors of the shorter dimension have unit norm.
fn compute_leading_terms<T: Scalar>(
    matrix: &[T],
    shape: [usize; 2],
    term_count: usize,
) -> Result<[Vec<T>; 2]> {
    let short_len = shape[0].min(shape[1]);
    let long_len = shape[0].max(shape[1]);
    let term_count = term_count.min(short_len);
    let mut singular_vectors = memory::zeroed(&[term_count, short_len])?;
    let mut projections = memory::zeroed(&[term_count, long_len])?;
    memory::ensure_address_space(&shape, estimate_svd_bytes::<T>(shape, 1))?;
    let converged = compute_leading_vectors(matrix, shape, &mut singular_vectors);
    ensure!(converged, Error::no_convergence("SVD", "the rearranged matrix", &shape, &[]));
    let target = MatrixMut::new(&mut projections, [term_count, long_len]);
    let matrix = Matrix::new(matrix, shape);
    let vectors = Matrix::new(&singular_vectors, [term_count, short_len]);
    if shape[0] > shape[1] {
        multiply_in_parallel(target, vectors, matrix.transpose());
        Ok([projections, singular_vectors.into_iter().map(T::conjugate).collect()])
    } else {
        multiply_in_parallel(target, vectors.adjoint().transpose(), matrix);
        Ok([singular_vectors, projections])
    }
}

/// Computes a CP decomposition of `array` by alternating least squares. Returns one factor
/// `[term_count, length]` for each axis.
fn compute_cp_decomposition<T: Scalar>(
    array: &[T],
    lengths: &[usize],
    term_count: usize,
) -> Result<Vec<Vec<T>>> {
    let mut unfoldings = Vec::new();
    let mut factors = Vec::new();
    for (mode, &length) in lengths.iter().enumerate() {
        let mut axes = Vec::from_iter(0..lengths.len());
        axes[..=mode].rotate_right(1);
        let unfolding = permute_axes(array, lengths, &axes)?;
        // Initialize with the unfolding's leading singular vectors (HOSVD), and with random vectors
        // for any further terms.
        let mut factor = Tensor::<T, 2>::random([term_count, length], mode as u64).into_vec();
        scale_values(&mut factor, (length as f64).sqrt().recip());
        let [leading, _] =
            compute_leading_terms(&unfolding, [length, array.len() / length], term_count)?;
        factor[..leading.len()].copy_from_slice(&leading);
        unfoldings.push(unfolding);
        factors.push(factor);
    }
    let mut residual = memory::copy_to_vec(array);
    let mut error = f64::INFINITY;
    for _ in 0..MAX_SWEEPS {
        let mut khatri_rao = Vec::new();
        // Update axis 0 last: its unfolding is `array` itself, so the residual can reuse
        // `khatri_rao`.
        for (mode, unfolding) in unfoldings.iter().enumerate().rev() {
            let mut fixed = Vec::from_iter(factors.iter().map(Vec::as_slice));
            fixed.remove(mode);
            khatri_rao = compute_khatri_rao(&fixed, term_count, TermAxis::Rows)?;
            update_factor(&mut factors[mode], unfolding, &khatri_rao, term_count)?;
        }
        let shape = [lengths[0], array.len() / lengths[0]];
        residual.copy_from_slice(array);
        multiply_in_parallel(
            MatrixMut::new(&mut residual, shape).with_accumulation(-T::one()),
            Matrix::new(&factors[0], [term_count, shape[0]]).transpose(),
            Matrix::new(&khatri_rao, [term_count, shape[1]]),
        );
        let previous_error = std::mem::replace(&mut error, compute_sum_of_squares(&residual));
        if error >= previous_error * (1.0 - TOLERANCE) {
            break;
        }
    }
    Ok(factors)
}

/// Sets `factor` to the damped least-squares solution of `unfolding = factorᵀ * khatri_rao`.
fn update_factor<T: Scalar>(
    factor: &mut [T],
    unfolding: &[T],
    khatri_rao: &[T],
    term_count: usize,
) -> Result<()> {
    let length = factor.len() / term_count;
    let column_count = khatri_rao.len() / term_count;
    let conjugates = Matrix::new(khatri_rao, [term_count, column_count]).adjoint().transpose();
    let mut gram = memory::zeroed(&[term_count, term_count])?;
    let transposed = Matrix::new(khatri_rao, [term_count, column_count]).transpose();
    multiply(MatrixMut::new(&mut gram, [term_count, term_count]), conjugates, transposed);
    // A small proximal term keeps the system solvable for linearly dependent terms, and does not
    // change the fixed point.
    let damping = DAMPING_EPSILONS * term_count as f64 * T::Real::epsilon().to_double();
    let damping = T::from_double(damping * compute_max_abs_part(&gram).max(damping));
    gram.iter_mut().step_by(term_count + 1).for_each(|entry| *entry += damping);
    factor.iter_mut().for_each(|entry| *entry *= damping);
    let target = MatrixMut::new(factor, [term_count, length]).with_accumulation(T::one());
    multiply_in_parallel(
        target,
        conjugates,
        Matrix::new(unfolding, [length, column_count]).transpose(),
    );
    let solved = cholesky_solve(&mut gram, factor, [term_count, length]);
    ensure!(
        solved,
        Error::singular(
            "the Gram matrix",
            &[term_count; 2],
            &[],
            format_args!("the {term_count} Kronecker terms are linearly dependent: reduce `terms`")
        )
    );
    Ok(())
}
