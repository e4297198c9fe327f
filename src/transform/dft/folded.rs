//! The DFT of short real rows as a matrix product that exploits the symmetries of the DFT matrix.
//!
//! Samples `j` and `n - j` share their cosine and negate their sine, so their sum gives the real
//! part of each bin and their difference the imaginary part. For an even `n`, samples `n/2 - j` and
//! `n/2 + j` repeat both up to the sign `(-1)ᵏ` of bin `k`. A row therefore takes `n²/2` or `n²/4`
//! multiplications, in full SIMD vectors. The matrix is symmetric, so the inverse uses the same
//! product, and unfolds its result instead.

use std::f64::consts::TAU;

use bytemuck::{Zeroable, cast_slice, pod_align_to_mut};

use crate::Real;
use crate::support::memory::CACHE_LINE;
use crate::support::simd::{Kernel, Lanes, get_lane_count, prefetch, vectorize};

/// The register block: 12 accumulators leave enough of AVX2's 16 registers for the operands.
const BLOCK_ROWS: usize = 6;
const BLOCK_VECTORS: usize = 2;

/// The number of samples in a term of an even length, which is also the period of its signs.
const MAX_TERM_LEN: usize = 4;

/// The vector multiplications for each sample at which the FFT was as fast, in t-products with
/// AVX-512: for even lengths without a prime factor above 5, and for all others.
const MAX_PRODUCTS_SMOOTH: usize = 5;
const MAX_PRODUCTS: usize = 10;

/// The forward and the inverse DFT of real rows of one length.
pub(super) struct FoldedDft<R> {
    row_len: usize,
    /// The number of input values in a term: 2 or [`MAX_TERM_LEN`].
    term_len: usize,
    /// The number of blocks of [`BLOCK_VECTORS`] vectors that cover the bins.
    block_count: usize,
    forward: FoldedMatrix<R>,
    inverse: FoldedMatrix<R>,
}

struct FoldedMatrix<R> {
    /// The indices of each term's values in an input row.
    indices: Vec<[usize; MAX_TERM_LEN]>,
    /// For each value of a term, its coefficient in each lane. The pattern repeats along a vector.
    signs: [[f64; MAX_TERM_LEN]; MAX_TERM_LEN],
    /// `[blocks, terms, BLOCK_VECTORS]` vectors of weighted `(cos, -sin)` pairs, from `start` on.
    values: Vec<R>,
    /// The index of the first value on a cache line boundary.
    start: usize,
}

/// Returns `term_len` for rows of `row_len`.
fn select_term_len<R: Real>(row_len: usize) -> usize {
    if row_len.is_multiple_of(2) && get_lane_count::<R>() >= MAX_TERM_LEN {
        MAX_TERM_LEN
    } else {
        2
    }
}

fn count_blocks<R: Real>(row_len: usize) -> usize {
    (2 * (row_len / 2 + 1)).div_ceil(BLOCK_VECTORS * get_lane_count::<R>())
}

/// Returns true if [`FoldedDft`] is the faster transform for rows of `row_len`.
pub(super) fn is_faster_than_fft<R: Real>(row_len: usize) -> bool {
    let is_smooth = |primes: &[usize]| {
        let remove_factor = |mut length: usize, &prime: &usize| {
            while length.is_multiple_of(prime) {
                length /= prime;
            }
            length
        };
        row_len.is_multiple_of(2) && primes.iter().fold(row_len, remove_factor) == 1
    };
    let max_products = if is_smooth(&[2, 3, 5]) { MAX_PRODUCTS_SMOOTH } else { MAX_PRODUCTS };
    let term_count = row_len / select_term_len::<R>(row_len) + 1;
    let product_count = term_count.saturating_mul(BLOCK_VECTORS * count_blocks::<R>(row_len));
    !is_smooth(&[2, 3]) && product_count / row_len < max_products
}

/// Returns the real and the imaginary part of `exp(-2πi index / length)`.
pub(super) fn compute_twiddle(index: usize, length: usize) -> [f64; 2] {
    let index = index % length;
    let (sine, cosine) = (-TAU * index as f64 / length as f64).sin_cos();
    // Round at multiples of π/2, where the sine and cosine of the rounded angle are inexact.
    if (4 * index).is_multiple_of(length) { [cosine.round(), sine.round()] } else { [cosine, sine] }
}

impl<R: Real> FoldedDft<R> {
    pub(super) fn new(row_len: usize) -> Self {
        let term_len = select_term_len::<R>(row_len);
        let block_count = count_blocks::<R>(row_len);
        let half = row_len / 2;
        let terms = 0..=row_len / term_len;
        // An index that is its own mirror image occurs twice in its term.
        let count_duplicates = |term: usize| {
            let count = |is_duplicate: bool| if is_duplicate { 2.0 } else { 1.0 };
            count((2 * term).is_multiple_of(row_len))
                * count(term_len == MAX_TERM_LEN && 4 * term == row_len)
        };
        let build_matrix =
            |scale: f64, signs, get_indices: &dyn Fn(usize) -> [usize; MAX_TERM_LEN]| {
                let block_bins = BLOCK_VECTORS * get_lane_count::<R>() / 2;
                let line_len = CACHE_LINE / size_of::<R>();
                let indices = Vec::from_iter(terms.clone().map(get_indices));
                let mut values =
                    vec![R::zero(); block_count * indices.len() * 2 * block_bins + line_len];
                let start = values.as_ptr().align_offset(CACHE_LINE);
                let entries = crate::tensor::indices([block_count, indices.len(), block_bins]);
                for (pair, [block, term, bin]) in values[start..].chunks_exact_mut(2).zip(entries) {
                    let twiddle = compute_twiddle(term * (block * block_bins + bin), row_len);
                    pair.copy_from_slice(
                        &twiddle.map(|part| R::from_double(scale * part / count_duplicates(term))),
                    );
                }
                FoldedMatrix { indices, signs, values, start }
            };
        let forward_signs =
            [[1.0; 4], [1.0, -1.0, 1.0, -1.0], [1.0, -1.0, -1.0, 1.0], [1.0, 1.0, -1.0, -1.0]];
        let forward = build_matrix(1.0, forward_signs, &|term| {
            [term, row_len - term, half - term, half + term].map(|index| index % row_len)
        });
        let inverse_signs = [
            [1.0, 0.0, 1.0, 0.0],
            [0.0, 1.0, 0.0, 1.0],
            [1.0, 0.0, -1.0, 0.0],
            [0.0, -1.0, 0.0, 1.0],
        ];
        // Each bin also stands for its omitted conjugate.
        let inverse = build_matrix(2.0, inverse_signs, &|term| {
            [2 * term, 2 * term + 1, 2 * (half - term), 2 * (half - term) + 1]
        });
        Self { row_len, term_len, block_count, forward, inverse }
    }

    /// The number of real scratch values that a transform needs.
    pub(super) fn scratch_len(&self) -> usize {
        let vector_count =
            BLOCK_ROWS * (self.forward.indices.len() + self.block_count * BLOCK_VECTORS);
        (vector_count + 1) * get_lane_count::<R>()
    }

    /// Writes the `row_len / 2 + 1` complex bins of each row of `rows` to `bins`.
    pub(super) fn transform_forward(&self, rows: &[R], bins: &mut [R], scratch: &mut [R]) {
        vectorize(FoldedProduct {
            dft: self,
            is_inverse: false,
            source: rows,
            target: bins,
            scratch,
        });
    }

    /// The unnormalized inverse of [`transform_forward`](Self::transform_forward).
    pub(super) fn transform_inverse(&self, bins: &[R], rows: &mut [R], scratch: &mut [R]) {
        vectorize(FoldedProduct {
            dft: self,
            is_inverse: true,
            source: bins,
            target: rows,
            scratch,
        });
    }
}

struct FoldedProduct<'a, R> {
    dft: &'a FoldedDft<R>,
    is_inverse: bool,
    source: &'a [R],
    target: &'a mut [R],
    scratch: &'a mut [R],
}

impl<R: Real> Kernel<R> for FoldedProduct<'_, R> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes<R>>(self, lanes: L) {
        let Self { dft, is_inverse, source, target, scratch } = self;
        let bins_len = 2 * (dft.row_len / 2 + 1);
        let matrix = if is_inverse { &dft.inverse } else { &dft.forward };
        let source_len = if is_inverse { bins_len } else { dft.row_len };
        let target_len = if is_inverse { dft.row_len } else { bins_len };
        let term_count = matrix.indices.len();
        let mut signs = [L::Vector::zeroed(); MAX_TERM_LEN];
        for (vector, pattern) in signs.iter_mut().zip(&matrix.signs) {
            let values: &mut [R] = bytemuck::cast_slice_mut(std::slice::from_mut(vector));
            values
                .iter_mut()
                .zip(pattern.iter().cycle())
                .for_each(|(value, &sign)| *value = R::from_double(sign));
        }
        let coefficients: &[[L::Vector; BLOCK_VECTORS]] = cast_slice(
            &matrix.values[matrix.start..]
                [..dft.block_count * term_count * BLOCK_VECTORS * L::WIDTH],
        );
        let (terms, products) =
            pod_align_to_mut::<R, L::Vector>(scratch).1.split_at_mut(BLOCK_ROWS * term_count);
        let terms = terms.as_chunks_mut::<BLOCK_ROWS>().0;
        let products =
            &mut products.as_chunks_mut::<BLOCK_VECTORS>().0[..BLOCK_ROWS * dft.block_count];

        let prefetch_step = (BLOCK_ROWS * source_len).div_ceil(dft.block_count * term_count);
        for (source, target) in
            source.chunks(BLOCK_ROWS * source_len).zip(target.chunks_mut(BLOCK_ROWS * target_len))
        {
            // Rows after the last repeat it, and their products are discarded.
            let rows: [&[R]; BLOCK_ROWS] = std::array::from_fn(|row| {
                &source[(row * source_len).min(source.len() - source_len)..][..source_len]
            });
            for (terms, indices) in terms.iter_mut().zip(&matrix.indices) {
                let mut sums = [L::Vector::zeroed(); BLOCK_ROWS];
                for (&index, &sign) in indices.iter().zip(&signs).take(dft.term_len) {
                    for row in 0..BLOCK_ROWS {
                        sums[row] = lanes.mul_add(lanes.splat(rows[row][index]), sign, sums[row]);
                    }
                }
                *terms = sums;
            }
            let mut next_line = source.as_ptr_range().end;
            for block in 0..dft.block_count {
                let mut sums = [[L::Vector::zeroed(); BLOCK_VECTORS]; BLOCK_ROWS];
                for (terms, coefficients) in terms.iter().zip(&coefficients[block * term_count..]) {
                    // The next rows arrive from memory during the arithmetic.
                    prefetch(next_line);
                    next_line = next_line.wrapping_add(prefetch_step);
                    for row in 0..BLOCK_ROWS {
                        for vector in 0..BLOCK_VECTORS {
                            sums[row][vector] =
                                lanes.mul_add(terms[row], coefficients[vector], sums[row][vector]);
                        }
                    }
                }
                for (row, sums) in sums.into_iter().enumerate() {
                    products[row * dft.block_count + block] = sums;
                }
            }
            for (target, products) in
                target.chunks_exact_mut(target_len).zip(products.chunks_exact(dft.block_count))
            {
                let products = &cast_slice::<_, R>(products)[..bins_len];
                if is_inverse {
                    unfold_row(products, target)
                } else {
                    target.copy_from_slice(products)
                }
            }
        }
    }
}

/// Combines the even and odd parts of the first half of a row, which `parts` holds in pairs.
#[inline(always)]
fn unfold_row<R: Real>(parts: &[R], row: &mut [R]) {
    let parts = parts.as_chunks::<2>().0;
    let (front, back) = row.split_at_mut(parts.len());
    for (value, &[even, odd]) in front.iter_mut().zip(parts) {
        *value = even + odd;
    }
    for (value, &[even, odd]) in back.iter_mut().rev().zip(&parts[1..]) {
        *value = even - odd;
    }
}

#[cfg(test)]
mod tests;
