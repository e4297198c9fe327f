//! The right singular vectors of a tall matrix `A`, from `Aᴴ A = V diag(σ²) Vᴴ` in double
//! precision.
//!
//! The Gram matrix is one `O(rows * columns²)` product, whereas QR takes many passes over `A`. It
//! resolves singular values down to 1e-8 of the largest.

use faer::{Mat, MatRef};

use super::decompose::compute_right_vectors;
use crate::linalg::dense::{Field, Matrix, MatrixMut, multiply, multiply_in_parallel};
use crate::scalar::{from_complex_f64, to_complex_f64};
use crate::support::simd::auto_vectorize;
use crate::{Complex, Real};

/// The number of entries in a band of rows that stays in cache.
const BAND_ENTRIES: usize = 1 << 14;

/// The minimum number of rows in a band. The products of thinner bands are inefficient.
const MIN_BAND_HEIGHT: usize = 128;

/// The maximum number of bands in one parallel task.
const MAX_BANDS_PER_TASK: usize = 16;

/// The smallest column count at which the product of one band runs in parallel.
const MIN_PARALLEL_COLUMNS: usize = 256;

/// Returns the number of rows to process at a time in a matrix of `columns` columns.
pub(super) fn compute_band_height(columns: usize) -> usize {
    (BAND_ENTRIES / columns).max(MIN_BAND_HEIGHT)
}

/// [`compute_right_vectors`] through the Gram matrix. The rows or the columns of `matrix` must be
/// contiguous.
pub(super) fn compute_right_vectors_by_gram<T: Field>(
    matrix: MatRef<T>,
    select_count: &dyn Fn(&[f64]) -> usize,
) -> Option<(Vec<f64>, Mat<T>)> {
    if T::IS_COMPLEX {
        decompose_gram::<T, Complex<f64>>(matrix, select_count)
    } else {
        decompose_gram::<T, f64>(matrix, select_count)
    }
}

fn decompose_gram<T: Field, Wide: Field>(
    matrix: MatRef<T>,
    select_count: &dyn Fn(&[f64]) -> usize,
) -> Option<(Vec<f64>, Mat<T>)> {
    let gram = compute_gram::<T, Wide>(matrix);
    let size = matrix.ncols();
    let diagonal = (0..size).map(|index| gram[(index, index)].to_complex().re.to_double());
    let scale_factor = diagonal.fold(f64::MIN_POSITIVE, f64::max);
    let to_square_roots =
        |squares: &[f64]| Vec::from_iter(squares.iter().map(|square| square.sqrt()));
    let (squares, vectors) = compute_right_vectors(gram.as_ref(), scale_factor, &|squares| {
        select_count(&to_square_roots(squares))
    })?;
    Some((
        to_square_roots(&squares),
        Mat::from_fn(size, vectors.ncols(), |i, j| {
            from_complex_f64(to_complex_f64(vectors[(i, j)]))
        }),
    ))
}

/// Returns `matrixᴴ * matrix`, accumulated in the double-precision type `Wide`.
fn compute_gram<T: Field, Wide: Field>(matrix: MatRef<T>) -> Mat<Wide> {
    let (rows, size) = matrix.shape();
    let height = compute_band_height(matrix.ncols());
    if rows > MAX_BANDS_PER_TASK * height {
        let (top, bottom) = matrix.split_at_row(rows / 2);
        let (mut sum, bottom_sum) =
            rayon::join(|| compute_gram::<T, Wide>(top), || compute_gram::<T, Wide>(bottom));
        for column in 0..size {
            let pairs =
                sum.col_as_slice_mut(column).iter_mut().zip(bottom_sum.col_as_slice(column));
            pairs.for_each(|(sum, &term)| *sum += term);
        }
        return sum;
    }
    let mut sum = Mat::zeros(size, size);
    let mut buffer = vec![Wide::zero(); height.min(rows) * size];
    for first_row in (0..rows).step_by(height) {
        let band = widen_band(matrix.subrows(first_row, height.min(rows - first_row)), &mut buffer);
        let multiply_band =
            if size < MIN_PARALLEL_COLUMNS { multiply } else { multiply_in_parallel };
        multiply_band(
            MatrixMut::from(sum.as_mut()).with_accumulation(Wide::one()),
            band.adjoint(),
            band,
        );
    }
    sum
}

/// Converts `band` to `Wide` in `buffer`, and preserves its memory order.
fn widen_band<'a, T: Field, Wide: Field>(
    band: MatRef<T>,
    buffer: &'a mut [Wide],
) -> Matrix<'a, Wide> {
    let is_row_major = band.col_stride() == 1;
    let segments = if is_row_major { band } else { band.transpose() };
    auto_vectorize(
        #[inline(always)]
        || {
            for (targets, segment) in
                buffer.chunks_exact_mut(segments.ncols()).zip(segments.row_iter())
            {
                let segment =
                    segment.try_as_row_major().expect("rows or columns are contiguous").as_slice();
                targets
                    .iter_mut()
                    .zip(segment)
                    .for_each(|(target, &value)| *target = from_complex_f64(to_complex_f64(value)));
            }
        },
    );
    let copy = Matrix::new(buffer, [segments.nrows(), segments.ncols()]);
    if is_row_major { copy } else { copy.transpose() }
}

#[cfg(test)]
mod tests;
