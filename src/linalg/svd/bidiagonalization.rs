//! The factorization `A = U B Vᴴ` with an upper bidiagonal `B`, by Householder (Golub-Kahan)
//! bidiagonalization in `O(rows * columns²)` time.
//!
//! The left and right updates are fused into one pass over the matrix for each column. faer 0.24
//! makes two passes, and spends most of its time between them when the matrix is small.

use faer::{Mat, MatRef};

use super::householder::{Householder, HouseholderSequence, allocate_aligned, make_householder};
use super::split_complex::SplitComplex;
use crate::support::simd::{Kernel, Lanes, vectorize};
use crate::{Real, Scalar};

/// `left · B · rightᴴ`, where `B` consists of `diagonal` and `superdiagonal`.
pub(super) struct Bidiagonalization<T> {
    pub(super) left: HouseholderSequence<T>,
    pub(super) right: HouseholderSequence<T>,
    pub(super) diagonal: Vec<T>,
    pub(super) superdiagonal: Vec<T>,
}

/// A copy of a matrix with `columns <= rows`, in the layout of the bidiagonalization kernel.
pub(super) struct BidiagonalizationWorkspace<T: Scalar> {
    shape: (usize, usize),
    /// The columns as [`SplitComplex`] blocks, followed by four scratch columns.
    buffer: Mat<T::Real>,
}

impl<T: Scalar> BidiagonalizationWorkspace<T> {
    /// Copies `matrix / scale_factor`, whose largest entry must be of order 1.
    pub(super) fn new(matrix: MatRef<T>, scale_factor: f64) -> Self {
        vectorize(LoadKernel { matrix, scale_factor })
    }

    /// Bidiagonalizes the matrix. Unless `keeps_left` is true, the left Householder sequence stays
    /// empty, which saves a copy of the matrix.
    pub(super) fn bidiagonalize(self, keeps_left: bool) -> Bidiagonalization<T> {
        vectorize(BidiagonalizeKernel { workspace: self, keeps_left })
    }
}

struct LoadKernel<'a, T> {
    matrix: MatRef<'a, T>,
    scale_factor: f64,
}

impl<R: Real, T: Scalar<Real = R>> Kernel<R> for LoadKernel<'_, T> {
    type Output = BidiagonalizationWorkspace<T>;

    #[inline(always)]
    fn run<L: Lanes<R>>(self, lanes: L) -> BidiagonalizationWorkspace<T> {
        let shape @ (rows, size) = self.matrix.shape();
        let factor = R::from_double(1.0 / self.scale_factor);
        let column_len = rows.div_ceil(L::WIDTH) * SplitComplex::<T, L>::BLOCK;
        let mut buffer = allocate_aligned(column_len * (size + 4));
        for (column, source) in
            buffer.col_as_slice_mut(0).chunks_exact_mut(column_len).zip(self.matrix.col_iter())
        {
            for (row, &value) in source.iter().enumerate() {
                SplitComplex::new(lanes).set(column, row, value.scaled(factor));
            }
        }
        BidiagonalizationWorkspace { shape, buffer }
    }
}

struct BidiagonalizeKernel<T: Scalar> {
    workspace: BidiagonalizationWorkspace<T>,
    keeps_left: bool,
}

impl<R: Real, T: Scalar<Real = R>> Kernel<R> for BidiagonalizeKernel<T> {
    type Output = Bidiagonalization<T>;

    #[inline(always)]
    fn run<L: Lanes<R>>(self, lanes: L) -> Bidiagonalization<T> {
        let Self {
            workspace: BidiagonalizationWorkspace { shape: (rows, size), mut buffer },
            keeps_left,
        } = self;
        let split = SplitComplex::new(lanes);
        let block_len = SplitComplex::<T, L>::BLOCK;
        let mut left = HouseholderSequence::with_capacity(rows, if keeps_left { size } else { 0 });
        let mut right = HouseholderSequence::with_capacity(size, size);
        let column_len = rows.div_ceil(L::WIDTH) * block_len;
        let (columns, rest) = buffer.col_as_slice_mut(0).split_at_mut(column_len * size);
        // Each step defers its rank-2 update `− vector · projectionsᵀ − image · rowᵀ` to the pass
        // of the next step.
        let (vectors, images) = rest.split_at_mut(2 * column_len);
        let (mut vector, mut next_vector) = vectors.split_at_mut(column_len);
        let (image, sum) = images.split_at_mut(column_len);
        let [mut values, mut projections, mut row, mut diagonal, mut superdiagonal] =
            [rows, size, size, size, size - 1].map(|length| vec![T::zero(); length]);
        right.push(&row, 0.0);
        for step in 0..size {
            let offset = step / L::WIDTH * block_len;
            let terms = [&vector[offset..], &image[offset..]];
            let (column, trailing) = columns[step * column_len..].split_at_mut(column_len);
            split.update_and_dot(
                &mut column[offset..],
                terms,
                [projections[step], row[step]],
                terms[0],
            );
            let values = &mut values[step..];
            for (value, index) in values.iter_mut().zip(step..) {
                *value = split.get(column, index);
            }
            let Householder { beta, tau, .. } = make_householder(values);
            diagonal[step] = beta;
            if keeps_left {
                left.push(values, tau);
            }
            let next = step + 1;
            if next == size {
                break;
            }
            next_vector[offset..][..block_len].fill(R::zero());
            for (&value, index) in values.iter().zip(step..) {
                split.set(next_vector, index, value);
            }

            sum[offset..].fill(R::zero());
            let tau = R::from_double(tau);
            for (column, index) in trailing.chunks_exact_mut(column_len).zip(next..) {
                let factors = [projections[index], row[index]];
                projections[index] = split
                    .update_and_dot(&mut column[offset..], terms, factors, &next_vector[offset..])
                    .scaled(tau);
                row[index] = split.get(column, step) - projections[index];
                // After its leading 1, the right Householder vector is a multiple of `row`, so its
                // product with the matrix can be accumulated before that multiple is known.
                if index > next {
                    split.add_scaled(&mut sum[offset..], &column[offset..], row[index].conjugate());
                }
            }
            let Householder { beta, tau, tail_scale } = make_householder(&mut row[next..]);
            superdiagonal[step] = beta;
            let mut inner_product = T::zero();
            for index in next..size {
                values[index - next] = row[index].conjugate();
                inner_product += projections[index] * values[index - next];
            }
            right.push(&values[..size - next], tau);
            let tau = R::from_double(tau);
            image[offset..].fill(R::zero());
            for (source, factor) in [
                (&*sum, tail_scale.conjugate()),
                (&*trailing, T::one()),
                (&*next_vector, -inner_product),
            ] {
                split.add_scaled(&mut image[offset..], &source[offset..], factor.scaled(tau));
            }
            std::mem::swap(&mut vector, &mut next_vector);
        }
        Bidiagonalization { left, right, diagonal, superdiagonal }
    }
}

#[cfg(test)]
mod tests;
