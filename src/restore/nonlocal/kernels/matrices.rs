//! Products and inverses of interleaved matrices. Each entry is a SIMD vector, and each lane belongs
//! to another group of patches, so no operation crosses lanes.
//!
//! Unlike the kernels of `linalg::batch`, these are inlined into their caller's kernel, allocate
//! nothing, and use the symmetry of their results.

use bytemuck::{Pod, Zeroable};

use crate::support::memory::Aligned;
use crate::support::simd::Lanes;
use crate::{Real, Result};

/// The side of a register block. Storage is padded to a multiple of it.
const BLOCK: usize = 4;

/// A row-major matrix of vectors `V`. Products read its padding, but no result depends on it.
pub(crate) struct LaneMatrix<V> {
    entries: Aligned<V>,
    pub(crate) row_count: usize,
    pub(crate) column_count: usize,
    /// Odd, so that the entries of a column do not share a cache set.
    stride: usize,
}

impl<V: Pod> LaneMatrix<V> {
    pub(crate) fn zeroed(row_count: usize, column_count: usize) -> Result<Self> {
        let stride = column_count.next_multiple_of(BLOCK) + 1;
        let entries = Aligned::zeroed(&[row_count.next_multiple_of(BLOCK), stride])?;
        Ok(Self { entries, row_count, column_count, stride })
    }

    /// Creates the square matrix with the entries `get_entry(row, column)`.
    pub(crate) fn from_fn(size: usize, get_entry: impl Fn(usize, usize) -> V) -> Result<Self> {
        let mut matrix = Self::zeroed(size, size)?;
        for row in 0..size {
            let entries = matrix.row_mut(row).iter_mut().enumerate();
            entries.for_each(|(column, entry)| *entry = get_entry(row, column));
        }
        Ok(matrix)
    }

    /// Overwrites this matrix with the transpose of `source`.
    #[inline(always)]
    pub(crate) fn copy_transposed(&mut self, source: &Self) {
        let entries = &mut *self.entries;
        for row in 0..source.row_count {
            for (column, &entry) in source.row(row).iter().enumerate() {
                entries[column * self.stride + row] = entry;
            }
        }
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> &[V] {
        &self.entries[row * self.stride..][..self.column_count]
    }

    #[inline(always)]
    pub(crate) fn row_mut(&mut self, row: usize) -> &mut [V] {
        &mut self.entries[row * self.stride..][..self.column_count]
    }

    /// Returns `len` entries from `first_column` on, of the `BLOCK` rows from `first_row` on.
    #[inline(always)]
    fn get_panel(&self, first_row: usize, first_column: usize, len: usize) -> [&[V]; BLOCK] {
        let entries = &self.entries[first_row * self.stride + first_column..];
        let stride = self.stride;
        [
            &entries[..len],
            &entries[stride..][..len],
            &entries[2 * stride..][..len],
            &entries[3 * stride..][..len],
        ]
    }

    /// Copies the lower triangle to the upper one.
    #[inline(always)]
    fn mirror_lower_triangle(&mut self) {
        let entries = &mut *self.entries;
        for row in 0..self.row_count {
            for column in 0..row {
                entries[column * self.stride + row] = entries[row * self.stride + column];
            }
        }
    }
}

/// The entries of a product that are computed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    All,
    /// The lower triangle, and some entries next to it.
    Lower,
    /// `Lower`, for operands that are both upper triangular.
    LowerOfTriangular,
}

/// Writes `part` of `left * rightᵀ` to `product`.
#[inline(always)]
pub(crate) fn multiply_transposed<T: Real, L: Lanes<T>>(
    lanes: L,
    product: &mut LaneMatrix<L::Vector>,
    [left, right]: [&LaneMatrix<L::Vector>; 2],
    part: Part,
) {
    let width = get_block_width::<L::Vector>();
    for row in (0..left.row_count).step_by(BLOCK) {
        let first_term = if part == Part::LowerOfTriangular { row } else { 0 };
        let term_count = left.column_count - first_term;
        let left_rows = left.get_panel(row, first_term, term_count);
        let column_count = if part == Part::All { right.row_count } else { row + BLOCK };
        for column in (0..column_count).step_by(BLOCK) {
            let right_rows = right.get_panel(column, first_term, term_count);
            for first in (0..BLOCK).step_by(width) {
                let mut sums = [[L::Vector::zeroed(); BLOCK]; BLOCK];
                for term in 0..term_count {
                    for (sums, left_row) in sums.iter_mut().zip(left_rows) {
                        for index in 0..width {
                            let factor = right_rows[first + index][term];
                            sums[index] = lanes.mul_add(left_row[term], factor, sums[index]);
                        }
                    }
                }
                store_block(product, [row, column + first], sums);
            }
        }
    }
}

/// Writes `left * right` to `product`.
#[inline(always)]
pub(crate) fn multiply<T: Real, L: Lanes<T>>(
    lanes: L,
    product: &mut LaneMatrix<L::Vector>,
    [left, right]: [&LaneMatrix<L::Vector>; 2],
) {
    multiply_mapped(
        lanes,
        product,
        left,
        right,
        #[inline(always)]
        |entry| entry,
    );
}

/// [`multiply`] for a matrix `right` of scalars, which all lanes share.
#[inline(always)]
pub(crate) fn multiply_shared<T: Real, L: Lanes<T>>(
    lanes: L,
    product: &mut LaneMatrix<L::Vector>,
    left: &LaneMatrix<L::Vector>,
    right: &LaneMatrix<T>,
) {
    multiply_mapped(
        lanes,
        product,
        left,
        right,
        #[inline(always)]
        |entry| lanes.splat(entry),
    );
}

#[inline(always)]
fn multiply_mapped<T: Real, L: Lanes<T>, E: Pod>(
    lanes: L,
    product: &mut LaneMatrix<L::Vector>,
    left: &LaneMatrix<L::Vector>,
    right: &LaneMatrix<E>,
    to_vector: impl Fn(E) -> L::Vector,
) {
    let width = get_block_width::<L::Vector>();
    let term_count = left.column_count;
    let right_entries = &*right.entries;
    for column in (0..right.column_count).step_by(width) {
        for row in (0..left.row_count).step_by(BLOCK) {
            let left_rows = left.get_panel(row, 0, term_count);
            let mut sums = [[L::Vector::zeroed(); BLOCK]; BLOCK];
            for term in 0..term_count {
                let start = term * right.stride + column;
                let factors = &right_entries[start..start + width];
                for (sums, left_row) in sums.iter_mut().zip(left_rows) {
                    for index in 0..width {
                        let factor = to_vector(factors[index]);
                        sums[index] = lanes.mul_add(left_row[term], factor, sums[index]);
                    }
                }
            }
            store_block(product, [row, column], sums);
        }
    }
}

/// Returns the number of columns in a register block. AVX-512 has 32 registers, and AVX2 has 16.
#[inline(always)]
const fn get_block_width<V>() -> usize {
    if size_of::<V>() == 64 { BLOCK } else { BLOCK / 2 }
}

#[inline(always)]
fn store_block<V: Pod>(
    matrix: &mut LaneMatrix<V>,
    [row, column]: [usize; 2],
    sums: [[V; BLOCK]; BLOCK],
) {
    let entries = &mut matrix.entries[row * matrix.stride + column..];
    for (index, sums) in sums.into_iter().enumerate() {
        let targets = &mut entries[index * matrix.stride..][..get_block_width::<V>()];
        for (target, sum) in targets.iter_mut().zip(sums) {
            *target = sum;
        }
    }
}

/// Subtracts the mean row from each row of `matrix`, and writes it to `mean`.
#[inline(always)]
pub(crate) fn center_rows<T: Real, L: Lanes<T>>(
    lanes: L,
    matrix: &mut LaneMatrix<L::Vector>,
    mean: &mut [L::Vector],
) {
    let factor = lanes.splat(T::from_double(1.0 / matrix.row_count as f64));
    let entries = &mut *matrix.entries;
    for (block, means) in mean.chunks_mut(BLOCK).enumerate() {
        let mut sums = [L::Vector::zeroed(); BLOCK];
        for row in 0..matrix.row_count {
            let values = &entries[row * matrix.stride + block * BLOCK..][..BLOCK];
            for index in 0..BLOCK {
                sums[index] = lanes.mul_add(values[index], factor, sums[index]);
            }
        }
        for row in 0..matrix.row_count {
            let values = &mut entries[row * matrix.stride + block * BLOCK..][..BLOCK];
            for index in 0..BLOCK {
                values[index] = lanes.sub(values[index], sums[index]);
            }
        }
        for (mean, sum) in means.iter_mut().zip(sums) {
            *mean = sum;
        }
    }
}

/// Returns the sum of the squares of `entries`.
#[inline(always)]
pub(crate) fn compute_energy<T: Real, L: Lanes<T>>(lanes: L, entries: &[L::Vector]) -> L::Vector {
    let mut energy = L::Vector::zeroed();
    for &entry in entries {
        energy = lanes.mul_add(entry, entry, energy);
    }
    energy
}

/// The smallest shift of [`invert_shifted`], in rounding errors of the trace. The Cholesky
/// factorization of a singular Gram matrix then meets no negative pivot.
const MIN_RELATIVE_SHIFT: f64 = 8.0;

/// Overwrites `matrix`, of which the lower triangle of a positive semidefinite `A` is given, with
/// `(A + shift * I)⁻¹`. The shift is raised where it is within the rounding error of `A`.
///
/// `factor` receives `L⁻ᵀ` for the Cholesky factor `L`, and must be zero below its diagonal. The
/// cost is `size³ / 2` multiplications.
#[inline(always)]
pub(crate) fn invert_shifted<T: Real, L: Lanes<T>>(
    lanes: L,
    matrix: &mut LaneMatrix<L::Vector>,
    factor: &mut LaneMatrix<L::Vector>,
    shift: L::Vector,
) {
    let size = matrix.row_count;
    let stride = matrix.stride;
    let zero = L::Vector::zeroed();
    let mut trace = zero;
    for row in 0..size {
        trace = lanes.add(trace, matrix.row(row)[row]);
    }
    let tolerance = lanes.splat(T::from_double(MIN_RELATIVE_SHIFT) * T::epsilon());
    let shift = lanes.max(lanes.mul(trace, tolerance), shift);
    for step in 0..size {
        let pivot_row = matrix.row(step);
        let pivot =
            lanes.sub(lanes.add(pivot_row[step], shift), compute_energy(lanes, &pivot_row[..step]));
        // No exact pivot is below the shift.
        let inverse = lanes.div(lanes.splat(T::one()), lanes.sqrt(lanes.max(pivot, shift)));
        for first_row in ((step + 1) / BLOCK * BLOCK..size).step_by(BLOCK) {
            let panel = matrix.get_panel(first_row, 0, step);
            let sums = multiply_panel(lanes, panel, &matrix.row(step)[..step]);
            // Rows up to `step` write entries on and above the diagonal, which are not read again.
            for (row, sum) in (first_row..size).zip(sums) {
                let entry = &mut matrix.entries[row * stride + step];
                *entry = lanes.mul(lanes.sub(*entry, sum), inverse);
            }
        }
        for first_row in (0..step).step_by(BLOCK) {
            let panel = factor.get_panel(first_row, first_row, step - first_row);
            let sums = multiply_panel(lanes, panel, &matrix.row(step)[first_row..step]);
            for (row, sum) in (first_row..step).zip(sums) {
                factor.entries[row * stride + step] = lanes.mul(lanes.sub(zero, sum), inverse);
            }
        }
        factor.row_mut(step)[step] = inverse;
    }
    multiply_transposed(lanes, matrix, [factor, factor], Part::LowerOfTriangular);
    matrix.mirror_lower_triangle();
}

/// Returns the inner product of each row of `panel` with `vector`.
#[inline(always)]
fn multiply_panel<T: Real, L: Lanes<T>>(
    lanes: L,
    panel: [&[L::Vector]; BLOCK],
    vector: &[L::Vector],
) -> [L::Vector; BLOCK] {
    let mut sums = [L::Vector::zeroed(); BLOCK];
    for (term, &factor) in vector.iter().enumerate() {
        for (sum, row) in sums.iter_mut().zip(panel) {
            *sum = lanes.mul_add(row[term], factor, *sum);
        }
    }
    sums
}

#[cfg(test)]
mod tests;
