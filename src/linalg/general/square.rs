//! A square, row-major matrix of `Complex<f64>`, and the primitives that the kernels share.

use std::ops::{Index, IndexMut, Range};

use super::Complex64;
use crate::Scalar;
use crate::linalg::dense::{Matrix, MatrixMut, copy_from_real, multiply_in_parallel, try_to_real};
use crate::support::memory;
use crate::support::simd::{add_multiple, auto_vectorize};

#[derive(Clone)]
pub(super) struct Square {
    pub(super) size: usize,
    pub(super) values: Vec<Complex64>,
}

impl Square {
    pub(super) fn from_fn(size: usize, mut entry: impl FnMut(usize, usize) -> Complex64) -> Self {
        let mut values = memory::with_capacity(size * size);
        for row in 0..size {
            values.extend((0..size).map(|column| entry(row, column)));
        }
        Self { size, values }
    }

    /// The identity times `factor`.
    pub(super) fn from_scalar(size: usize, factor: f64) -> Self {
        Self::from_fn(size, |row, column| if row == column { factor } else { 0.0 }.into())
    }

    pub(super) fn row(&self, row: usize) -> &[Complex64] {
        &self.values[row * self.size..][..self.size]
    }

    pub(super) fn row_mut(&mut self, row: usize) -> &mut [Complex64] {
        &mut self.values[row * self.size..][..self.size]
    }

    pub(super) fn to_adjoint(&self) -> Self {
        Self::from_fn(self.size, |row, column| self[[column, row]].conj())
    }

    /// Returns `self * other`, in real arithmetic if both are real.
    pub(super) fn multiply(&self, other: &Self) -> Self {
        let size = self.size;
        let Some((left, right)) = try_to_real(&self.values).zip(try_to_real(&other.values)) else {
            return Self { size, values: multiply_square(size, &self.values, &other.values) };
        };
        let mut product = Self::from_scalar(size, 0.0);
        copy_from_real(&multiply_square(size, &left, &right), &mut product.values);
        product
    }

    /// Adds `factor * other`.
    pub(super) fn add_scaled(&mut self, factor: f64, other: &Self) {
        self.values.iter_mut().zip(&other.values).for_each(|(sum, term)| *sum += term * factor);
    }

    pub(super) fn scale(&mut self, factor: f64) {
        self.values.iter_mut().for_each(|value| *value *= factor);
    }

    /// The largest sum of moduli in a row, or NaN if an entry is NaN.
    pub(super) fn compute_norm(&self) -> f64 {
        let sums = (0..self.size).map(|row| self.row(row).iter().copied().map(to_modulus).sum());
        sums.fold(0.0, |max, sum: f64| if sum > max || sum.is_nan() { sum } else { max })
    }

    pub(super) fn is_upper_triangular(&self) -> bool {
        (0..self.size).all(|row| self.row(row)[..row].iter().all(|&value| value == Complex64::ZERO))
    }

    /// Multiplies `columns` of rows `row` and `row + 1` by `rotation` from the left.
    #[inline(always)]
    pub(super) fn rotate_rows(&mut self, rotation: Rotation, row: usize, columns: Range<usize>) {
        let (upper, lower) = self.values[row * self.size..].split_at_mut(self.size);
        for (a, b) in upper[columns.clone()].iter_mut().zip(&mut lower[columns]) {
            [*a, *b] = rotation.apply(*a, *b);
        }
    }

    /// Multiplies the first `row_count` rows of columns `column` and `column + 1` by the adjoint of
    /// `rotation` from the right.
    #[inline(always)]
    pub(super) fn rotate_columns(&mut self, rotation: Rotation, column: usize, row_count: usize) {
        let rotation = Rotation { sine: rotation.sine.conj(), ..rotation };
        for row in self.values.chunks_exact_mut(self.size).take(row_count) {
            [row[column], row[column + 1]] = rotation.apply(row[column], row[column + 1]);
        }
    }
}

impl Index<[usize; 2]> for Square {
    type Output = Complex64;

    #[inline(always)]
    fn index(&self, [row, column]: [usize; 2]) -> &Complex64 {
        &self.values[row * self.size + column]
    }
}

impl IndexMut<[usize; 2]> for Square {
    #[inline(always)]
    fn index_mut(&mut self, [row, column]: [usize; 2]) -> &mut Complex64 {
        &mut self.values[row * self.size + column]
    }
}

/// The Givens rotation `[cosine, sine; -conj(sine), cosine]`.
#[derive(Clone, Copy)]
pub(super) struct Rotation {
    cosine: f64,
    sine: Complex64,
}

impl Rotation {
    /// The rotation that maps `[a, b]` to a multiple of `[1, 0]`.
    pub(super) fn new(a: Complex64, b: Complex64) -> Self {
        if b == Complex64::ZERO {
            return Self { cosine: 1.0, sine: b };
        }
        let norm = to_modulus(Complex64::new(to_modulus(a), to_modulus(b)));
        Self { cosine: to_modulus(a) / norm, sine: to_phase(a) * (b.conj() / norm) }
    }

    #[inline(always)]
    fn apply(self, a: Complex64, b: Complex64) -> [Complex64; 2] {
        [a * self.cosine + self.sine * b, b * self.cosine - self.sine.conj() * a]
    }
}

/// The product of two row-major matrices of shape `[size, size]`.
pub(super) fn multiply_square<T: Scalar>(size: usize, left: &[T], right: &[T]) -> Vec<T> {
    let shape = [size; 2];
    let mut product = memory::filled(T::zero(), size * size);
    let target = MatrixMut::new(&mut product, shape);
    multiply_in_parallel(target, Matrix::new(left, shape), Matrix::new(right, shape));
    product
}

/// `|value|`. Only values whose square is out of range take the slower `hypot`.
#[inline]
pub(super) fn to_modulus(value: Complex64) -> f64 {
    let square = value.norm_sqr();
    if square.is_normal() { square.sqrt() } else { value.norm() }
}

/// `value / |value|`, or 1 for zero.
pub(super) fn to_phase(value: Complex64) -> Complex64 {
    if value == Complex64::ZERO { Complex64::ONE } else { value / to_modulus(value) }
}

/// `dividend / divisor`, without squaring `divisor`.
pub(super) fn divide(dividend: Complex64, divisor: Complex64) -> Complex64 {
    let modulus = to_modulus(divisor);
    dividend * (divisor.conj() / modulus) / modulus
}

/// `target += factor * values`.
pub(super) fn add_row(target: &mut [Complex64], factor: Complex64, values: &[Complex64]) {
    if factor != Complex64::ZERO {
        auto_vectorize(
            #[inline(always)]
            || add_multiple(target, factor, values),
        );
    }
}

/// `Σ left[i] * right[i]`, without conjugation.
pub(super) fn sum_products(left: &[Complex64], right: &[Complex64]) -> Complex64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

/// Scales `vector` to unit norm, unless it is zero, and returns its previous norm.
pub(super) fn normalize(vector: &mut [Complex64]) -> f64 {
    let largest = vector.iter().copied().map(to_modulus).fold(0.0, f64::max);
    if largest == 0.0 {
        return 0.0;
    }
    let ratio = vector.iter().map(|value| (value / largest).norm_sqr()).sum::<f64>().sqrt();
    vector.iter_mut().for_each(|value| *value = *value / largest / ratio);
    largest * ratio
}
