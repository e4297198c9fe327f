//! An orthogonal matrix whose leading columns approximate singular vectors, as a product of
//! Householder reflections.
//!
//! Vector `k` is stored in the basis that the first `k` reflections leave, so it has `k` entries
//! fewer, and only its direction matters. The matrix is orthogonal however coarsely the vectors are
//! quantized. So what they miss stays in the remaining rows, and no long axis needs a square matrix.

use bytemuck::{cast_slice, cast_slice_mut};

use super::basis::Direction;
use super::lines::{resize_buffer, transform_lines, transpose};
use crate::linalg::{Matrix, MatrixMut, multiply};
use crate::support::memory;
use crate::tensor::compute_sum_of_squares;
use crate::{Complex, Scalar};

/// The number of reflections in one pair of matrix products.
const BLOCK_LEN: usize = 48;
/// The maximum number of vectors in a factor, which bounds the work per value.
pub(crate) const MAX_RANK: usize = 768;

/// Below 0.5, so that a value near a threshold takes the level with fewer bits.
const ROUNDING_OFFSET: f64 = 0.42;

/// The levels of each vector. Complex entries are pairs.
pub(crate) type Factor = Vec<Vec<i64>>;

/// The values that one factor rotates: `[block_count, part_count, len, stride]` from `offset`,
/// along `len`. Two parts are the real and the imaginary one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub(crate) offset: usize,
    pub(crate) block_count: usize,
    pub(crate) part_count: usize,
    pub(crate) len: usize,
    pub(crate) stride: usize,
}

impl Region {
    pub(crate) fn value_count(&self) -> usize {
        self.part_count * self.len * self.column_count()
    }

    /// The number of columns of the unfolding.
    pub(crate) fn column_count(&self) -> usize {
        self.block_count * self.stride
    }

    /// The last vector of a complete basis follows from the others, so it is not counted.
    pub(crate) fn max_rank(&self) -> usize {
        (self.len - 1).min(self.column_count()).min(MAX_RANK)
    }
}

/// The matrix `Q = I - Wᵀ conj(V)` for consecutive reflections (the WY form), with `V` and `W` as
/// `[reflection_count, len]`.
#[derive(Default)]
struct Block {
    reflectors: Vec<f64>,
    weights: Vec<f64>,
}

pub(crate) struct Rotation {
    region: Region,
    blocks: Vec<Block>,
    rank: usize,
}

impl Rotation {
    fn new(region: Region) -> Self {
        Self { region, blocks: Vec::new(), rank: 0 }
    }

    pub(crate) fn from_factor(region: Region, factor: &Factor) -> Self {
        let mut rotation = Self::new(region);
        factor.iter().for_each(|levels| rotation.push_reflection(levels));
        rotation
    }

    /// Quantizes the consecutive unit `vectors`, each multiplied by its entry in `scales`.
    pub(crate) fn quantize(region: Region, vectors: &[f64], scales: &[f64]) -> (Self, Factor) {
        let Region { len, part_count, .. } = region;
        let vector_len = len * part_count;
        let mut rotation = Self::new(region);
        let mut factor = Factor::new();
        let mut scratch = Vec::new();
        for (vectors, scales) in
            vectors.chunks(BLOCK_LEN * vector_len).zip(scales.chunks(BLOCK_LEN))
        {
            let first_block = rotation.blocks.len();
            let mut rows = memory::copy_to_vec(&vectors[..scales.len() * vector_len]);
            let mut columns = memory::filled(0.0, rows.len());
            transpose(&rows, [scales.len(), len, part_count], &mut columns);
            rotation.apply_blocks(0, &mut columns, &mut scratch, Direction::Forward);
            transpose(&columns, [len, scales.len(), part_count], &mut rows);
            for (vector, scale) in rows.chunks_mut(vector_len).zip(scales) {
                rotation.apply_blocks(first_block, vector, &mut scratch, Direction::Forward);
                let entries = &vector[factor.len() * part_count..];
                let mut levels = memory::with_capacity(entries.len());
                levels.extend(
                    entries
                        .iter()
                        .map(|entry| (entry * scale + ROUNDING_OFFSET.copysign(*entry)) as i64),
                );
                rotation.push_reflection(&levels);
                factor.push(levels);
            }
        }
        (rotation, factor)
    }

    /// Appends the reflection that maps the direction of `levels` to the next coordinate axis. It is
    /// the identity if they are zero.
    fn push_reflection(&mut self, levels: &[i64]) {
        let Region { len, part_count, .. } = self.region;
        let mut reflector = memory::filled(0.0, len * part_count);
        let entries = &mut reflector[self.rank * part_count..];
        entries.iter_mut().zip(levels).for_each(|(entry, &level)| *entry = level as f64);
        let norm = compute_sum_of_squares(entries).sqrt();
        match compute_sum_of_squares(&entries[..part_count]).sqrt() {
            0.0 => entries[0] = norm,
            pivot => entries[..part_count].iter_mut().for_each(|part| *part *= 1.0 + norm / pivot),
        }
        // With a squared norm of 2, the reflection is `I - v vᴴ`.
        let factor = (2.0 / compute_sum_of_squares(entries).max(1.0)).sqrt();
        entries.iter_mut().for_each(|entry| *entry *= factor);
        if self.rank.is_multiple_of(BLOCK_LEN) {
            self.blocks.push(Block::default());
        }
        let last_block = self.blocks.len() - 1;
        let mut weights = memory::copy_to_vec(&reflector);
        self.apply_blocks(last_block, &mut weights, &mut Vec::new(), Direction::Inverse);
        self.blocks[last_block].reflectors.extend(reflector);
        self.blocks[last_block].weights.extend(weights);
        self.rank += 1;
    }

    /// Multiplies the `values` of the region by `Qᴴ`, or by `Q` for the inverse.
    pub(crate) fn apply(&self, values: &mut [f64], direction: Direction) {
        let Region { len, part_count, stride, .. } = self.region;
        if self.rank == 0 {
            return;
        }
        transform_lines(values, [part_count * len, stride], &|batch, scratch| {
            if part_count == 1 {
                return self.apply_blocks(0, batch, scratch, direction);
            }
            let entry_count = batch.len() / 2;
            let mut pairs = memory::filled(0.0, batch.len());
            transpose(batch, [2, entry_count, 1], &mut pairs);
            self.apply_blocks(0, &mut pairs, scratch, direction);
            transpose(&pairs, [entry_count, 2, 1], batch);
        });
    }

    /// Applies the blocks from `first_block` to the row-major `matrix` of real or complex entries.
    fn apply_blocks(
        &self,
        first_block: usize,
        matrix: &mut [f64],
        scratch: &mut Vec<f64>,
        direction: Direction,
    ) {
        let Region { len, part_count, .. } = self.region;
        let subtract = match part_count {
            1 => subtract_projection::<f64>,
            _ => subtract_projection::<Complex<f64>>,
        };
        let blocks = &self.blocks[first_block..];
        for index in 0..blocks.len() {
            let index =
                if direction == Direction::Forward { index } else { blocks.len() - 1 - index };
            let Block { reflectors, weights } = &blocks[index];
            let operands = match direction {
                Direction::Forward => [&reflectors[..], weights],
                Direction::Inverse => [&weights[..], reflectors],
            };
            // The rows above a block's first pivot are unchanged.
            subtract(matrix, operands, (first_block + index) * BLOCK_LEN..len, scratch);
        }
    }
}

/// Subtracts `leftᵀ conj(right) matrix` from the `rows` of `matrix`, which end at its last row.
fn subtract_projection<V: Scalar>(
    matrix: &mut [f64],
    [left, right]: [&[f64]; 2],
    rows: std::ops::Range<usize>,
    scratch: &mut Vec<f64>,
) {
    let [left, right] = [left, right].map(cast_slice::<f64, V>);
    let count = left.len() / rows.end;
    if count == 0 {
        return;
    }
    resize_buffer(scratch, count * (matrix.len() / rows.end));
    let products = cast_slice_mut::<f64, V>(scratch);
    let matrix = cast_slice_mut::<f64, V>(matrix);
    let shape @ [_, column_count] = [rows.len(), matrix.len() / rows.end];
    let matrix = &mut matrix[rows.start * column_count..];
    let [left, right] = [left, right].map(|vectors| {
        Matrix::from_strided(&vectors[rows.start..], [count, rows.len()], rows.end).transpose()
    });
    multiply(
        MatrixMut::new(products, [count, column_count]),
        right.adjoint(),
        Matrix::new(matrix, shape),
    );
    let target = MatrixMut::new(matrix, shape).with_accumulation(-V::one());
    multiply(target, left, Matrix::new(products, [count, column_count]));
}

#[cfg(test)]
mod tests;
