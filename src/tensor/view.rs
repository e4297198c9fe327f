//! Borrowed views: slicing, axis permutation and broadcasting.

use std::marker::PhantomData;
use std::ops::{Bound, DerefMut, RangeBounds};

use super::{Element, Storage, Tensor, TensorView, TensorViewMut};
use crate::support::error::ensure;
use crate::{Error, Result};

impl<T: Element, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// The whole tensor, borrowed.
    pub fn view(&self) -> TensorView<'_, T, N> {
        Tensor {
            shape: self.shape,
            strides: self.strides,
            values: &self.values,
            element: PhantomData,
        }
    }

    pub(crate) fn ensure_axis(&self, axis: usize) -> Result<()> {
        ensure_axis_in_bounds("axis", axis, &self.shape)
    }

    /// Returns the shape of the slice `range` along `axis`, and the offset of its first element.
    fn compute_slice_layout(
        &self,
        axis: usize,
        range: impl RangeBounds<usize>,
    ) -> Result<([usize; N], usize)> {
        self.ensure_axis(axis)?;
        let mut shape = self.shape;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => shape[axis],
        };
        let is_in_bounds = start <= end && end <= shape[axis];
        ensure!(
            is_in_bounds,
            Error::invalid_parameter(
                "range",
                start..end,
                format_args!("must be a subrange of axis {axis} of shape {shape:?}")
            )
        );
        shape[axis] = end - start;
        Ok((shape, if shape.contains(&0) { 0 } else { start * self.strides[axis] }))
    }
}

impl<T: Element, const N: usize> Tensor<T, N> {
    /// The elements whose index along `axis` is in `range`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_fn([4, 5], |[i, j]| (10 * i + j) as f64);
    /// let corner = a.slice(0, 2..)?.slice(1, 3..)?;
    /// assert_eq!(corner.to_tensor().as_slice(), [23.0, 24.0, 33.0, 34.0]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N`, or `range` is reversed or out of bounds.
    pub fn slice(
        &self,
        axis: usize,
        range: impl RangeBounds<usize>,
    ) -> Result<TensorView<'_, T, N>> {
        self.view().slice(axis, range)
    }

    /// The slice at one `index` of `axis`, which keeps that axis with length 1. At order 3,
    /// axes 0, 1 and 2 give the horizontal, lateral and frontal slices.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N` or `index` is out of bounds.
    pub fn at(&self, axis: usize, index: usize) -> Result<TensorView<'_, T, N>> {
        self.view().at(axis, index)
    }

    /// The tube at `row` and `column`, of shape `[1, 1, tubes...]`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_fn([2, 2, 3], |[i, j, k]| (100 * i + 10 * j + k) as f64);
    /// assert!(a.tube(1, 0)?.iter().eq([100.0, 101.0, 102.0]));
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `row` or `column` is out of bounds.
    pub fn tube(&self, row: usize, column: usize) -> Result<TensorView<'_, T, N>> {
        self.view().tube(row, column)
    }

    /// The view whose axis `i` is this tensor's axis `axes[i]`, as in NumPy's `transpose`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let picture = Tensor::<f32, 3>::zeros([480, 640, 3]);
    /// assert_eq!(picture.permute([2, 0, 1])?.shape(), [3, 480, 640]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axes` is not a permutation of `0..N`.
    #[doc(alias = "transpose")]
    pub fn permute(&self, axes: [usize; N]) -> Result<TensorView<'_, T, N>> {
        self.view().permute(axes)
    }
}

/// A view of a view borrows from the original tensor, so these calls can be chained.
impl<T: Element, const N: usize> TensorView<'_, T, N> {
    /// The elements whose index along `axis` is in `range`.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N`, or `range` is reversed or out of bounds.
    pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let (shape, start) = self.compute_slice_layout(axis, range)?;
        Ok(Self { shape, values: &self.values[start..], ..self })
    }

    /// The slice at one `index` of `axis`, which keeps that axis with length 1.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N` or `index` is out of bounds.
    pub fn at(self, axis: usize, index: usize) -> Result<Self> {
        self.select_index("index", axis, index)
    }

    /// [`at`](Self::at), with `name` as the parameter name of `index` in the error.
    fn select_index(self, name: &'static str, axis: usize, index: usize) -> Result<Self> {
        self.ensure_axis(axis)?;
        let shape = self.shape;
        ensure!(
            index < shape[axis],
            Error::invalid_parameter(
                name,
                index,
                format_args!("must be less than the length of axis {axis} of shape {shape:?}")
            )
        );
        self.slice(axis, index..=index)
    }

    /// The tube at `row` and `column`, of shape `[1, 1, tubes...]`.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `row` or `column` is out of bounds.
    pub fn tube(self, row: usize, column: usize) -> Result<Self> {
        const { assert!(N >= 2, "a tube needs a row and a column") };
        self.select_index("row", 0, row)?.select_index("column", 1, column)
    }

    /// The view whose axis `i` is this one's axis `axes[i]`.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axes` is not a permutation of `0..N`.
    #[doc(alias = "transpose")]
    pub fn permute(self, axes: [usize; N]) -> Result<Self> {
        let is_permutation = (0..N).all(|axis| axes.contains(&axis));
        ensure!(
            is_permutation,
            Error::invalid_parameter(
                "axes",
                axes,
                format_args!("must be a permutation of the axes of shape {:?}", self.shape)
            )
        );
        Ok(self.permuted(axes))
    }

    /// Broadcasts to `shape` by repeating each axis of length 1, without a copy.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] if an axis has neither length 1 nor its length in `shape`, or
    /// [`Error::TooLarge`] if `shape` overflows the address space.
    #[doc(alias = "broadcast_to")]
    pub fn broadcast(self, shape: [usize; N]) -> Result<Self> {
        crate::support::memory::count_elements::<T>(&shape)?;
        let broadcast_strides =
            super::strided::compute_broadcast_strides("self", &self.shape, &shape)?;
        let strides =
            std::array::from_fn(|axis| self.strides[axis] * broadcast_strides[axis].min(1));
        Ok(Self { shape, strides, ..self })
    }

    /// [`permute`](Self::permute) without validation: `axes` must be a permutation of `0..N`.
    pub(crate) fn permuted(self, axes: [usize; N]) -> Self {
        let shape = axes.map(|i| self.shape[i]);
        let strides = axes.map(|i| self.strides[i]);
        Self { shape, strides, ..self }
    }
}

impl<T: Element, const N: usize, S: Storage<T> + DerefMut> Tensor<T, N, S> {
    /// The whole tensor, borrowed mutably.
    pub fn view_mut(&mut self) -> TensorViewMut<'_, T, N> {
        Tensor {
            shape: self.shape,
            strides: self.strides,
            values: &mut self.values,
            element: PhantomData,
        }
    }
}

impl<T: Element, const N: usize> Tensor<T, N> {
    /// A mutable view of the elements whose index along `axis` is in `range`.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let mut a = Tensor::<f64, 2>::zeros([2, 3]);
    /// let mut corner = a.slice_mut(0, 1..)?.slice_mut(1, 1..)?;
    /// corner += 1.0;
    /// assert_eq!(a.as_slice(), [0.0, 0.0, 0.0, 0.0, 1.0, 1.0]);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N`, or `range` is reversed or out of bounds.
    pub fn slice_mut(
        &mut self,
        axis: usize,
        range: impl RangeBounds<usize>,
    ) -> Result<TensorViewMut<'_, T, N>> {
        self.view_mut().slice_mut(axis, range)
    }
}

impl<T: Element, const N: usize> TensorViewMut<'_, T, N> {
    /// The elements whose index along `axis` is in `range`. It consumes the view, so that calls can
    /// be chained. To keep the view, call [`view_mut`](Self::view_mut) first.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N`, or `range` is reversed or out of bounds.
    pub fn slice_mut(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let (shape, start) = self.compute_slice_layout(axis, range)?;
        let Self { strides, values, element, .. } = self;
        Ok(Self { shape, strides, values: &mut values[start..], element })
    }
}

/// Checks that `axis` is an axis of `shape`. `name` is its parameter name in the error.
pub(super) fn ensure_axis_in_bounds(
    name: &'static str,
    axis: usize,
    shape: &[usize],
) -> Result<()> {
    ensure!(
        axis < shape.len(),
        Error::invalid_parameter(
            name,
            axis,
            format_args!("must be less than the axis count of shape {shape:?}")
        )
    );
    Ok(())
}
