//! Changes of shape that need no copy: reshaping, squeezing and striding.

use std::marker::PhantomData;

use crate::support::error::ensure;
use crate::support::memory;
use crate::tensor::{Element, Tensor, TensorView};
use crate::{Error, Result};

impl<T: Element, const N: usize> Tensor<T, N> {
    /// Reinterprets the row-major elements with a new `shape` of any order, without a copy.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let matrix = Tensor::from_fn([2, 6], |[i, j]| (6 * i + j) as f32);
    /// assert_eq!(matrix.reshape([2, 3, 2])?[[1, 1, 0]], 8.0);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidParameter`] if `shape` has a different element count.
    /// - [`Error::TooLarge`] if `shape` overflows the address space.
    pub fn reshape<const M: usize>(self, shape: [usize; M]) -> Result<Tensor<T, M>> {
        ensure_same_len::<T>(&self.shape, &shape)?;
        Ok(Tensor::from_row_major(shape, self.values))
    }

    /// Removes `axis`, which must have length 1. `M` is `N - 1`.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N`, or its length is not 1.
    #[doc(alias = "remove_axis")]
    pub fn squeeze<const M: usize>(self, axis: usize) -> Result<Tensor<T, M>> {
        let shape = compute_squeezed_shape(self.shape, axis)?;
        self.reshape(shape)
    }

    /// The view of every `step`th slice along `axis`, from the first.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N` or `step` is 0.
    pub fn step_by(&self, axis: usize, step: usize) -> Result<TensorView<'_, T, N>> {
        self.view().step_by(axis, step)
    }
}

impl<'a, T: Element, const N: usize> TensorView<'a, T, N> {
    /// The view of the same elements, in row-major order, with a new `shape`. It can always split
    /// an axis, and add or remove axes of length 1.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::from_fn([2, 4, 3], |[i, j, k]| 100 * i + 10 * j + k);
    /// assert_eq!(a.at(2, 1)?.reshape([8])?[[5]], 111);
    /// assert_eq!(a.at(2, 1)?.step_by(1, 2)?.squeeze(2)?[[1, 1]], 121);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidShape`] if it would merge axes that are not contiguous with each other, and
    /// the errors of reshaping an owned tensor.
    pub fn reshape<const M: usize>(self, shape: [usize; M]) -> Result<TensorView<'a, T, M>> {
        ensure_same_len::<T>(&self.shape, &shape)?;
        let mut strides = [0; M];
        ensure!(
            self.is_empty() || write_strides(&self.shape, &self.strides, &shape, &mut strides),
            Error::invalid_shape(
                "self",
                &self.shape,
                format_args!(
                    "its strides {:?} cannot give shape {shape:?}: reshape `to_tensor()` instead",
                    self.strides
                )
            )
        );
        Ok(Tensor { shape, strides, values: self.values, element: PhantomData })
    }

    /// Removes `axis`, which must have length 1. `M` is `N - 1`.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N`, or its length is not 1.
    #[doc(alias = "remove_axis")]
    pub fn squeeze<const M: usize>(self, axis: usize) -> Result<TensorView<'a, T, M>> {
        self.reshape(compute_squeezed_shape(self.shape, axis)?)
    }

    /// The view of every `step`th slice along `axis`, from the first.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `axis >= N` or `step` is 0.
    pub fn step_by(mut self, axis: usize, step: usize) -> Result<Self> {
        self.ensure_axis(axis)?;
        ensure!(step > 0, Error::invalid_parameter("step", step, "must be at least 1"));
        self.shape[axis] = self.shape[axis].div_ceil(step);
        if self.shape[axis] > 1 {
            self.strides[axis] *= step;
        }
        Ok(self)
    }
}

fn ensure_same_len<T>(old_shape: &[usize], shape: &[usize]) -> Result<()> {
    ensure!(
        memory::count_elements::<T>(shape)? == old_shape.iter().product::<usize>(),
        Error::invalid_parameter(
            "shape",
            shape,
            format_args!("must have the element count of the tensor's shape {old_shape:?}")
        )
    );
    Ok(())
}

fn compute_squeezed_shape<const N: usize, const M: usize>(
    shape: [usize; N],
    axis: usize,
) -> Result<[usize; M]> {
    const { assert!(M + 1 == N, "squeezing removes one axis") };
    ensure!(
        shape.get(axis) == Some(&1),
        Error::invalid_parameter(
            "axis",
            axis,
            format_args!("must be an axis of length 1 of shape {shape:?}")
        )
    );
    Ok(std::array::from_fn(|index| shape[index + usize::from(index >= axis)]))
}

/// Writes the `strides` that give a non-empty view the new `shape`. Returns false if none exist.
fn write_strides(
    old_shape: &[usize],
    old_strides: &[usize],
    shape: &[usize],
    strides: &mut [usize],
) -> bool {
    let mut old_axes = old_shape.iter().zip(old_strides).rev().filter(|(length, _)| **length > 1);
    // The length and the stride of the merged old axes that no new axis has consumed yet.
    let mut remaining_len = 1;
    let mut next_stride = 1;
    for (&length, stride) in shape.iter().zip(strides).rev() {
        while !usize::is_multiple_of(remaining_len, length) {
            let Some((&old_len, &old_stride)) = old_axes.next() else { return false };
            if remaining_len == 1 {
                next_stride = old_stride;
            } else if old_stride != next_stride * remaining_len {
                return false;
            }
            remaining_len *= old_len;
        }
        *stride = next_stride;
        next_stride *= length;
        remaining_len /= length;
    }
    true
}
