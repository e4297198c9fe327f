//! Element-wise operations, parallel for large tensors.

use std::ops::DerefMut;

use rayon::prelude::*;

use super::segments::collect_segments;
use super::strided::CHUNK_LEN;
use super::{Element, Storage, Tensor, indices};
use crate::scalar::{from_complex_f64, to_complex_f64};
use crate::support::error::ensure;
use crate::support::fork_join::EraseJoins;
use crate::{Complex, Error, Result, Scalar};

impl<T: Element, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// Returns a tensor with `function` applied to each element.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_vec([2], vec![-1.0, 2.0])?;
    /// assert_eq!(a.map(|value| value > 0.0).as_slice(), [false, true]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    #[doc(alias = "arrayfun")]
    pub fn map<U: Element>(&self, function: impl Fn(T) -> U + Sync) -> Tensor<U, N> {
        let source = self.to_segments();
        let values = collect_segments(self.len(), |offset| {
            source.slice_from(offset).iter().map(|&a| function(a))
        });
        Tensor::from_row_major(self.shape, values)
    }

    /// Returns a tensor with `combine` applied to each pair of elements of `self` and `other`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_vec([2], vec![1.0, 5.0])?;
    /// let b = Tensor::from_vec([2], vec![3.0, 4.0])?;
    /// assert_eq!(a.zip(&b, f64::max)?.as_slice(), [3.0, 5.0]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] if the shapes differ.
    pub fn zip<U: Element, V: Element>(
        &self,
        other: &Tensor<U, N, impl Storage<U>>,
        combine: impl Fn(T, U) -> V + Sync,
    ) -> Result<Tensor<V, N>> {
        ensure_same_shape(&self.shape, &other.shape)?;
        let left = self.to_segments();
        let right = other.to_segments();
        let values = collect_segments(self.len(), |offset| {
            left.slice_from(offset)
                .iter()
                .zip(right.slice_from(offset))
                .map(|(&a, &b)| combine(a, b))
        });
        Ok(Tensor::from_row_major(self.shape, values))
    }
}

/// An element type that [`Tensor::cast`] converts from: a [`Scalar`], an integer or `bool`.
pub trait Numeric: Element {
    /// The nearest double-precision complex number.
    fn to_complex_f64(self) -> Complex<f64>;
}

impl<T: Scalar> Numeric for T {
    #[inline(always)]
    fn to_complex_f64(self) -> Complex<f64> {
        to_complex_f64(self)
    }
}

impl Numeric for bool {
    #[inline(always)]
    fn to_complex_f64(self) -> Complex<f64> {
        f64::from(self).into()
    }
}

macro_rules! impl_numeric {
    ($($integer:ty),+) => {$(
        impl Numeric for $integer {
            #[inline(always)]
            fn to_complex_f64(self) -> Complex<f64> {
                (self as f64).into()
            }
        }
    )+};
}
impl_numeric!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl<T: Numeric, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// Converts to the nearest values of a scalar type. Conversion to a real type discards
    /// the imaginary parts.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let single = Tensor::from_vec([1], vec![0.5f32])?;
    /// assert_eq!(single.cast::<Complex<f64>>()[[0]], Complex::new(0.5, 0.0));
    /// assert_eq!(Tensor::from_vec([1], vec![255u8])?.cast::<f32>()[[0]], 255.0);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    #[doc(alias = "astype")]
    pub fn cast<U: Scalar>(&self) -> Tensor<U, N> {
        self.map(|value| from_complex_f64(value.to_complex_f64()))
    }
}

impl<T: Element, const N: usize, S: Storage<T> + DerefMut> Tensor<T, N, S> {
    /// [`map`](Self::map), in place.
    pub fn apply(&mut self, function: impl Fn(T) -> T + Sync) {
        self.update_segments(|_, segment| {
            segment.iter_mut().for_each(|value| *value = function(*value))
        });
    }

    /// [`zip`](Self::zip), in place.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] if the shapes differ.
    #[allow(clippy::missing_panics_doc, reason = "equal shapes make the `expect` unreachable")]
    pub fn zip_apply<U: Element>(
        &mut self,
        other: &Tensor<U, N, impl Storage<U>>,
        combine: impl Fn(T, U) -> T + Sync,
    ) -> Result<()> {
        ensure_same_shape(&self.shape, &other.shape)?;
        let other = other.to_segments();
        self.update_segments(|start, mut target| {
            for segment in other.iter_range(start..start + target.len()) {
                let target =
                    target.split_off_mut(..segment.len()).expect("the segments cover `target`");
                target.iter_mut().zip(segment).for_each(|(a, &b)| *a = combine(*a, b));
            }
        });
        Ok(())
    }

    /// Overwrites the elements with those of `other`.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] if the shapes differ.
    #[doc(alias = "copyto")]
    pub fn assign(&mut self, other: &Tensor<T, N, impl Storage<T>>) -> Result<()> {
        self.zip_apply(other, |_, new| new)
    }

    /// Calls `update` with the row-major offset and the elements of each contiguous segment.
    fn update_segments(&mut self, update: impl Fn(usize, &mut [T]) + Sync) {
        let element_count = self.len();
        if !self.is_row_major() {
            // Mutable views are never permuted, so their last axis is contiguous.
            let mut outer_shape = self.shape;
            let row_len = std::mem::replace(&mut outer_shape[N - 1], 1);
            for (row, index) in indices(outer_shape).enumerate() {
                let start = self.compute_offset_or_panic(index);
                update(row * row_len, &mut self.values[start..][..row_len]);
            }
        } else if element_count < 2 * CHUNK_LEN {
            update(0, &mut self.values[..element_count]);
        } else {
            let chunks = self.values[..element_count].par_chunks_mut(CHUNK_LEN).enumerate();
            chunks
                .erase_joins()
                .for_each(|(chunk_index, segment)| update(chunk_index * CHUNK_LEN, segment));
        }
    }
}

pub(crate) fn ensure_same_shape(left: &[usize], right: &[usize]) -> Result<()> {
    ensure!(
        left == right,
        Error::shape_mismatch(("self", left), ("other", right), "the shapes must be equal")
    );
    Ok(())
}
