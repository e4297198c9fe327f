//! Mode unfolding (matricization) in the convention of Kolda and Bader: the first index varies
//! fastest.

use super::strided::{invert_permutation, permute_values};
use super::view::ensure_axis_in_bounds;
use super::{Element, Storage, Tensor, TensorView, to_axis_array};
use crate::support::error::ensure;
use crate::support::memory;
use crate::{Error, Result};

impl<T: Element, const N: usize, S: Storage<T>> Tensor<T, N, S> {
    /// The mode-`mode` unfolding: a matrix with one row for each index of axis `mode`. Its columns
    /// enumerate the other indices in column-major order.
    ///
    /// ```
    /// # use tubal::prelude::*;
    /// let a = Tensor::<f64, 3>::random([2, 3, 4], 0);
    /// let matrix = a.unfold(1)?;
    /// assert_eq!(matrix[[2, 1 + 2 * 3]], a[[1, 2, 3]]);
    /// assert_eq!(matrix.fold_mode(1, a.shape())?, a);
    /// # Ok::<(), tubal::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `mode >= N`.
    #[doc(alias = "matricize", alias = "tenmat")]
    pub fn unfold(&self, mode: usize) -> Result<Tensor<T, 2>> {
        Ok(Matricization::along_mode(&self.shape, mode)?.unfold(self))
    }
}

impl<T: Element, S: Storage<T>> Tensor<T, 2, S> {
    /// The tensor of `shape` whose [`unfold(mode)`](Self::unfold) is this matrix.
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidParameter`] if `mode >= N`.
    /// - [`Error::InvalidShape`] if this matrix does not have the shape of that unfolding.
    /// - [`Error::TooLarge`] if `shape` overflows the address space.
    pub fn fold_mode<const N: usize>(
        &self,
        mode: usize,
        shape: [usize; N],
    ) -> Result<Tensor<T, N>> {
        memory::count_elements::<T>(&shape)?;
        let matricization = Matricization::along_mode(&shape, mode)?;
        matricization.ensure_matrix_shape("self", &self.shape)?;
        Ok(matricization.fold(&self.to_contiguous()))
    }
}

/// A permutation of the axes of a tensor, after which its row-major elements are those of a matrix.
pub(crate) struct Matricization<'a> {
    /// The shape of the tensor.
    shape: &'a [usize],
    /// The unfolded axis, or `None` for `MatVec`.
    mode: Option<usize>,
    /// The tensor's axes in the matrix's storage order, slowest first.
    pub(crate) axes: Vec<usize>,
    pub(crate) matrix_shape: [usize; 2],
}

impl<'a> Matricization<'a> {
    /// The unfolding of a tensor of `shape` along the axis `mode`.
    pub(crate) fn along_mode(shape: &'a [usize], mode: usize) -> Result<Self> {
        ensure_axis_in_bounds("mode", mode, shape)?;
        let mut axes = Vec::from_iter((0..shape.len()).rev());
        axes[..shape.len() - mode].rotate_right(1);
        let matrix_shape = [shape[mode], shape[..mode].iter().chain(&shape[mode + 1..]).product()];
        Ok(Self { shape, mode: Some(mode), axes, matrix_shape })
    }

    /// `MatVec`, which stacks the frontal slices vertically. `shape` must have at least 2 axes.
    pub(crate) fn mat_vec(shape: &'a [usize]) -> Self {
        let axes = (2..shape.len()).rev().chain([0, 1]).collect();
        let matrix_shape = [shape[0] * shape[2..].iter().product::<usize>(), shape[1]];
        Self { shape, mode: None, axes, matrix_shape }
    }

    /// Returns an error unless the parameter `name`, of `actual_shape`, has the matrix's shape.
    pub(crate) fn ensure_matrix_shape(
        &self,
        name: &'static str,
        actual_shape: &[usize],
    ) -> Result<()> {
        let Self { shape, matrix_shape, .. } = self;
        ensure!(actual_shape == matrix_shape, {
            let form = self.mode.map_or("MatVec".into(), |mode| format!("mode-{mode} unfolding"));
            let requirement = format!("the {form} of shape {shape:?} has shape {matrix_shape:?}");
            Error::invalid_shape(name, actual_shape, requirement)
        });
        Ok(())
    }

    /// Copies `tensor`, which must have the tensor's shape, to the matrix.
    pub(crate) fn unfold<T: Element, const N: usize>(
        &self,
        tensor: &Tensor<T, N, impl Storage<T>>,
    ) -> Tensor<T, 2> {
        let values = tensor.view().permuted(to_axis_array(&self.axes)).to_tensor().values;
        Tensor::from_row_major(self.matrix_shape, values)
    }

    /// Copies the row-major `values` of the matrix to the tensor, whose order must be `N`.
    pub(crate) fn fold<T: Element, const N: usize>(&self, values: &[T]) -> Tensor<T, N> {
        TensorView::from_row_major(to_axis_array(&permute_values(self.shape, &self.axes)), values)
            .permuted(to_axis_array(&invert_permutation(&self.axes)))
            .to_tensor()
    }
}
