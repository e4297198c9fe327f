//! Copies that reorder, repeat or add slices along one axis.

use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::segments::collect_segments;
use crate::tensor::view::ensure_axis_in_bounds;
use crate::tensor::{Element, Storage, Tensor, TensorView};
use crate::{Error, Result};

impl<T: Element, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// Copies the slices at `indices` of `axis`, in that order. Indices may repeat.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_vec([3], vec![1, 2, 3])?;
    /// assert_eq!(a.select(0, &[2, 2, 0])?.as_slice(), [3, 3, 1]);
    /// assert_eq!(a.flip(0)?.as_slice(), [3, 2, 1]);
    /// assert_eq!(a.roll(0, 1)?.as_slice(), [3, 1, 2]);
    /// assert_eq!(a.pad(0, [1, 2], 0)?.as_slice(), [0, 1, 2, 3, 0, 0]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N` or an index is out of bounds, or
    /// [`Error::TooLarge`] if the result does not fit in memory.
    #[doc(alias = "take")]
    pub fn select(&self, axis: usize, indices: &[usize]) -> Result<Tensor<T, N>> {
        self.ensure_axis(axis)?;
        if let Some(index) = indices.iter().find(|&&index| index >= self.shape[axis]) {
            let shape = self.shape;
            let requirement =
                format!("must be less than the length of axis {axis} of shape {shape:?}");
            return Err(Error::invalid_parameter("indices", index, requirement));
        }
        self.gather_slices(axis, indices.len(), |index| indices[index])
    }

    /// Reverses the order of the slices along `axis`.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N`, or [`Error::TooLarge`] if the result does not fit
    /// in memory.
    #[doc(alias = "invert_axis")]
    pub fn flip(&self, axis: usize) -> Result<Tensor<T, N>> {
        self.ensure_axis(axis)?;
        let length = self.shape[axis];
        self.gather_slices(axis, length, |index| length - 1 - index)
    }

    /// Moves each slice along `axis` from index `i` to `i + shift`, modulo the length.
    ///
    /// # Errors
    /// As for [`flip`](Self::flip).
    #[doc(alias = "circshift")]
    pub fn roll(&self, axis: usize, shift: isize) -> Result<Tensor<T, N>> {
        self.ensure_axis(axis)?;
        let length = self.shape[axis];
        let split = length - (shift as i128).rem_euclid(length.max(1) as i128) as usize;
        let view = self.view();
        Tensor::concatenate(axis, &[view.slice(axis, split..)?, view.slice(axis, ..split)?])
    }

    /// Adds `widths[0]` slices of `value` before those along `axis`, and `widths[1]` after them.
    ///
    /// # Errors
    /// As for [`flip`](Self::flip).
    pub fn pad(&self, axis: usize, widths: [usize; 2], value: T) -> Result<Tensor<T, N>> {
        self.ensure_axis(axis)?;
        let values = [value];
        let [before, after] = widths.map(|width| {
            let mut shape = self.shape;
            shape[axis] = width;
            TensorView::from_row_major([1; N], &values[..]).broadcast(shape)
        });
        Tensor::concatenate(axis, &[before?, self.view(), after?])
    }

    /// Iterates over the views [`at`](Tensor::at) each index of `axis`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_vec([2, 2], vec![3.0, 5.0, 4.0, 12.0])?;
    /// assert!(a.axis_iter(1)?.map(|column| column.norm()).eq([5.0, 13.0]));
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N`.
    #[expect(clippy::missing_panics_doc, reason = "each index is in bounds")]
    pub fn axis_iter(
        &self,
        axis: usize,
    ) -> Result<impl DoubleEndedIterator<Item = TensorView<'_, T, N>> + ExactSizeIterator> {
        self.ensure_axis(axis)?;
        let view = self.view();
        Ok((0..self.shape[axis]).map(move |index| view.at(axis, index).expect("it is in bounds")))
    }

    /// Copies the slice at `to_source_index(i)` of `axis` to index `i`, for each `i < length`.
    fn gather_slices(
        &self,
        axis: usize,
        length: usize,
        to_source_index: impl Fn(usize) -> usize + Sync,
    ) -> Result<Tensor<T, N>> {
        let mut shape = self.shape;
        let source_len = std::mem::replace(&mut shape[axis], length);
        let element_count = memory::ensure_array_fits::<T>(&shape)?;
        let stride: usize = shape[axis + 1..].iter().product();
        let source = &*self.to_contiguous();
        let to_source_index = &to_source_index;
        let values = if stride == 1 {
            collect_segments(element_count, |offset| {
                let row = &source[offset / length * source_len..];
                (offset % length..length).map(move |index| row[to_source_index(index)])
            })
        } else {
            collect_segments(element_count, |offset| {
                let row = offset / stride;
                let source_row = row / length * source_len + to_source_index(row % length);
                source[source_row * stride..][offset % stride..stride].iter().copied()
            })
        };
        Ok(Tensor::from_row_major(shape, values))
    }
}

impl<T: Element, const N: usize> Tensor<T, N> {
    /// Joins `parts` of equal shape and order `N - 1` along a new `axis`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let planes = [0, 1, 2].map(|seed| Tensor::<f32, 2>::random([4, 5], seed));
    /// assert_eq!(Tensor::stack(2, &planes)?.shape(), [4, 5, 3]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`concatenate`](Self::concatenate).
    pub fn stack<const M: usize>(
        axis: usize,
        parts: &[Tensor<T, M, impl Storage<T>>],
    ) -> Result<Self> {
        const { assert!(M + 1 == N, "stacking adds one axis") };
        let views = parts.iter().map(|part| {
            let mut shape = part.shape.to_vec();
            shape.insert(axis.min(M), 1);
            ensure_axis_in_bounds("axis", axis, &shape)?;
            ensure!(
                part.shape == parts[0].shape,
                Error::shape_mismatch(
                    ("parts", &part.shape),
                    ("parts[0]", &parts[0].shape),
                    "all parts must have equal shapes"
                )
            );
            part.view().reshape(crate::tensor::to_axis_array(&shape))
        });
        Self::concatenate(axis, &views.collect::<Result<Vec<_>>>()?)
    }
}
