//! The SVD `A V = U diag(σ)` of interleaved matrices by one-sided Jacobi (Hestenes): pairs of
//! columns are rotated until all are orthogonal. A sweep takes `O(rows * columns²)` time.
//!
//! It needs several times the arithmetic of a bidiagonal SVD, but has no per-lane branches and no
//! scalar dependency chains.

use bytemuck::cast_slice_mut;
use num_traits::Zero;

use super::packing::{MAX_LANES, get_pack_width};
use crate::scalar::add_product;
use crate::scalar::{as_real_parts, as_real_parts_mut};
use crate::support::memory::{Aligned, CACHE_LINE};
use crate::support::simd::{Kernel, Lanes, get_lane_count, vectorize};
use crate::{Complex, Real, Result, Scalar};

/// The magnitude that inputs are scaled to, at which fourth powers neither overflow nor underflow
/// in `f32`.
pub(super) const WORKING_MAGNITUDE: f64 = 65536.0;

/// The iteration limit. Convergence typically takes about ten sweeps.
const MAX_SWEEPS: usize = 30;

/// The limit on `min(rows, columns)²` for the interleaved SVD, for each lane of a SIMD vector.
const MAX_SQUARED_RANK_PER_LANE: usize = 20;

/// The limit on `rows * columns` for the interleaved SVD, for each lane of a SIMD vector.
const MAX_ENTRIES_PER_LANE: usize = 128;

/// The ratio of the largest column's rounding error to the norm below which a column is negligible.
const NEGLIGIBLE_NORM_RATIO: f64 = 4096.0;

/// Returns true if the interleaved SVD is faster than per-slice calls for `slice_count` matrices of
/// shape `[rows, columns]`.
pub(super) fn should_interleave_svd<T: Scalar>(
    [rows, columns]: [usize; 2],
    slice_count: usize,
) -> bool {
    let rank = rows.min(columns);
    let simd_width = get_lane_count::<T::Real>();
    slice_count >= get_pack_width::<T, true>()
        && rank * rank <= MAX_SQUARED_RANK_PER_LANE * simd_width
        && rows * columns <= MAX_ENTRIES_PER_LANE * simd_width
}

/// A singular value, and the column whose norm it is.
#[derive(Clone, Copy)]
pub(super) struct SingularValue {
    column: usize,
    pub(super) value: f64,
}

/// Interleaved matrices with `columns <= rows`, after their columns have been orthogonalized.
pub(super) struct OneSidedJacobi<T> {
    /// `[columns, height, lanes]`: `A V` in the first `rows` rows, and below it `V` if that is
    /// kept.
    values: Aligned<T>,
    rows: usize,
    height: usize,
    /// The columns' squared norms, `[columns, lanes]`.
    squared_norms: Vec<f64>,
    has_converged: bool,
}

impl<T: Scalar> OneSidedJacobi<T> {
    const LANE_COUNT: usize = get_pack_width::<T, true>();

    /// Orthogonalizes the matrices with entries `get_entry([row, column], lane)`. The largest entry
    /// of each lane must be zero or of the order of [`WORKING_MAGNITUDE`].
    #[inline]
    pub(super) fn new(
        [rows, columns]: [usize; 2],
        keeps_rotations: bool,
        get_entry: impl Fn([usize; 2], usize) -> T,
    ) -> Result<Self> {
        let height = rows + if keeps_rotations { columns } else { 0 };
        let mut values = Aligned::zeroed(&[columns, height, Self::LANE_COUNT])?;
        for (column, lines) in values.chunks_exact_mut(height * Self::LANE_COUNT).enumerate() {
            for (row, line) in lines.chunks_exact_mut(Self::LANE_COUNT).enumerate() {
                if row < rows {
                    (0..Self::LANE_COUNT)
                        .for_each(|lane| line[lane] = get_entry([row, column], lane));
                } else if row == rows + column {
                    line.fill(T::one());
                }
            }
        }
        let has_converged =
            vectorize(SweepKernel { values: &mut values, matrix_shape: [rows, columns], height });
        let mut squared_norms = vec![0.0; columns * Self::LANE_COUNT];
        let sums = squared_norms.chunks_exact_mut(Self::LANE_COUNT);
        for (sums, lines) in sums.zip(values.chunks_exact(height * Self::LANE_COUNT)) {
            let mut lane_sums = [T::Real::zero(); MAX_LANES];
            for line in lines.chunks_exact(Self::LANE_COUNT).take(rows) {
                lane_sums
                    .iter_mut()
                    .zip(line)
                    .for_each(|(sum, value)| *sum += value.modulus_squared());
            }
            sums.iter_mut().zip(lane_sums).for_each(|(sum, value)| *sum = value.to_double());
        }
        Ok(Self { values, rows, height, squared_norms, has_converged })
    }

    /// Fills `sorted` with the singular values of `lane` in descending order. Returns false if the
    /// iteration did not converge, or if a column is too small to normalize.
    #[must_use]
    pub(super) fn sort_singular_values(
        &self,
        lane: usize,
        sorted: &mut Vec<SingularValue>,
    ) -> bool {
        let squared_norms = self.squared_norms[lane..].iter().step_by(Self::LANE_COUNT);
        sorted.clear();
        sorted.extend(
            squared_norms
                .map(|square| square.sqrt())
                .enumerate()
                .map(|(column, value)| SingularValue { column, value }),
        );
        sorted.sort_unstable_by(|a, b| b.value.total_cmp(&a.value));
        self.has_converged && sorted.iter().all(|entry| entry.value > compute_min_norm::<T::Real>())
    }

    /// Returns the left or right singular vector of `lane` that belongs to a singular value.
    #[inline]
    pub(super) fn get_singular_vector(
        &self,
        is_left: bool,
        lane: usize,
        SingularValue { column, value }: SingularValue,
    ) -> impl Iterator<Item = T> {
        let (rows, factor) =
            if is_left { (0..self.rows, value.recip()) } else { (self.rows..self.height, 1.0) };
        let lines = &self.values[column * self.height * Self::LANE_COUNT + lane..];
        rows.map(move |row| lines[row * Self::LANE_COUNT].scaled(Scalar::from_double(factor)))
    }
}

/// Returns the smallest usable column norm, far below the rounding error of the largest column.
fn compute_min_norm<R: Real>() -> f64 {
    WORKING_MAGNITUDE * R::epsilon().to_double() / NEGLIGIBLE_NORM_RATIO
}

/// Runs Jacobi sweeps, and returns true if all columns became orthogonal. A lane that has converged
/// is not modified further.
struct SweepKernel<'a, T> {
    values: &'a mut [T],
    matrix_shape: [usize; 2],
    height: usize,
}

impl<R: Real, T: Scalar<Real = R>> Kernel<R> for SweepKernel<'_, T> {
    type Output = bool;

    #[inline(always)]
    fn run<L: Lanes<R>>(self, lanes: L) -> bool {
        let Self { values, matrix_shape: [rows, columns], height } = self;
        let rotator = JacobiRotator::<T, L>::new(lanes);
        let vectors_per_line = CACHE_LINE / size_of::<L::Vector>();
        let vectors: &mut [L::Vector] = cast_slice_mut(as_real_parts_mut(values));
        // Preallocated, because a `push` that might reallocate would spill the accumulators from
        // registers to the stack.
        let mut rotations = vec![([0; 2], [lanes.splat(R::zero()); 2]); columns];
        let mut has_converged = true;
        for vector_index in 0..vectors_per_line {
            let get_column_range = |column: usize| {
                column * height * vectors_per_line + vector_index
                    ..(column + 1) * height * vectors_per_line
            };
            let mut rounds = 0..MAX_SWEEPS * columns;
            let mut idle_round_count = 0;
            // The pairs of one round are disjoint (round-robin ordering), so their latencies
            // overlap.
            while idle_round_count < columns
                && let Some(round) = rounds.next()
            {
                let index_sum = round % columns;
                let mut rotation_count = 0;
                for first in 0..columns {
                    let second = if first <= index_sum {
                        index_sum - first
                    } else {
                        index_sum + columns - first
                    };
                    if first < second {
                        let pair =
                            [&vectors[get_column_range(first)], &vectors[get_column_range(second)]];
                        if let Some(rotation) =
                            rotator.compute_rotation(pair, rows, vectors_per_line)
                        {
                            rotations[rotation_count] = ([first, second], rotation);
                            rotation_count += 1;
                        }
                    }
                }
                idle_round_count = if rotation_count == 0 { idle_round_count + 1 } else { 0 };
                for &(pair, rotation) in &rotations[..rotation_count] {
                    let pair = vectors
                        .get_disjoint_mut(pair.map(get_column_range))
                        .expect("the two columns are distinct");
                    rotator.rotate_columns(pair, rotation, vectors_per_line);
                }
            }
            has_converged &= idle_round_count == columns;
        }
        has_converged
    }
}

/// Jacobi rotations of SIMD vectors of `T`. A real number is stored in both parts of a complex
/// lane.
struct JacobiRotator<T: Scalar, L: Lanes<T::Real>> {
    lanes: L,
    /// `(1, −1)` in each complex lane: an elementwise product with it conjugates a vector.
    signs: L::Vector,
    /// `−i` in each complex lane.
    minus_i: L::Vector,
}

impl<R: Real, T: Scalar<Real = R>, L: Lanes<R>> JacobiRotator<T, L> {
    #[inline(always)]
    fn new(lanes: L) -> Self {
        let imaginary_sign = if T::IS_COMPLEX { -R::one() } else { R::one() };
        let signs =
            lanes.load(as_real_parts(&[Complex::new(R::one(), imaginary_sign); CACHE_LINE / 8]));
        let minus_i =
            lanes.load(as_real_parts(&[Complex::new(R::zero(), imaginary_sign); CACHE_LINE / 8]));
        Self { lanes, signs, minus_i }
    }

    /// Returns the sum of the real and imaginary parts of each value.
    #[inline(always)]
    fn sum_parts(&self, vector: L::Vector) -> L::Vector {
        if !T::IS_COMPLEX {
            return vector;
        }
        let times_minus_i =
            self.lanes.complex_mul_add(vector, self.minus_i, self.lanes.splat(R::zero()));
        self.lanes.mul_add(times_minus_i, self.signs, vector)
    }

    /// Returns the `[cosine, sine]` that orthogonalizes columns `a` and `b`, or `None` if they are
    /// already orthogonal in every lane.
    #[inline(always)]
    fn compute_rotation(
        &self,
        [a, b]: [&[L::Vector]; 2],
        rows: usize,
        vectors_per_line: usize,
    ) -> Option<[L::Vector; 2]> {
        let lanes = self.lanes;
        let [zero, one] = [lanes.splat(R::zero()), lanes.splat(R::one())];
        let [mut a_norm_squared, mut b_norm_squared, mut inner_product] = [zero; 3];
        for row in 0..rows {
            let a = a[row * vectors_per_line];
            let b = b[row * vectors_per_line];
            (a_norm_squared, b_norm_squared) =
                (lanes.mul_add(a, a, a_norm_squared), lanes.mul_add(b, b, b_norm_squared));
            inner_product = lanes
                .add(inner_product, add_product::<T, L>(lanes, lanes.mul(a, self.signs), b, zero));
        }
        let a_norm_squared = self.sum_parts(a_norm_squared);
        let b_norm_squared = self.sum_parts(b_norm_squared);
        let inner_squared = self.sum_parts(lanes.mul(inner_product, inner_product));
        let floor = lanes.splat(R::from_double(compute_min_norm::<R>().powi(4)));
        let tolerance = lanes.splat(R::from_double(rows.max(4) as f64) * R::epsilon().powi(2));
        let inner_limit =
            lanes.mul(lanes.mul_add(a_norm_squared, b_norm_squared, floor), tolerance);

        let half_gap =
            lanes.mul(lanes.sub(b_norm_squared, a_norm_squared), lanes.splat(R::from_double(0.5)));
        let root = lanes.sqrt(lanes.mul_add(half_gap, half_gap, inner_squared));
        let denominator = lanes
            .if_greater([zero, half_gap], [lanes.sub(half_gap, root), lanes.add(half_gap, root)]);
        let ratio =
            lanes.if_greater([inner_squared, inner_limit], [lanes.div(one, denominator), zero]);
        let cosine =
            lanes.div(one, lanes.sqrt(lanes.mul_add(lanes.mul(inner_squared, ratio), ratio, one)));
        let rotation = [cosine, lanes.mul(inner_product, lanes.mul(ratio, cosine))];
        if lanes.reduce_max(lanes.sub(inner_squared, inner_limit)) > R::zero() {
            Some(rotation)
        } else {
            None
        }
    }

    #[inline(always)]
    fn rotate_columns(
        &self,
        [a, b]: [&mut [L::Vector]; 2],
        [cosine, sine]: [L::Vector; 2],
        vectors_per_line: usize,
    ) {
        let lanes = self.lanes;
        let reverse_sine = lanes.sub(lanes.splat(R::zero()), lanes.mul(sine, self.signs));
        for (a, b) in a.chunks_mut(vectors_per_line).zip(b.chunks_mut(vectors_per_line)) {
            (a[0], b[0]) = (
                add_product::<T, L>(lanes, reverse_sine, b[0], lanes.mul(cosine, a[0])),
                add_product::<T, L>(lanes, sine, a[0], lanes.mul(cosine, b[0])),
            );
        }
    }
}

#[cfg(test)]
mod tests;
