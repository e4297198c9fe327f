//! Unfoldings and block matrices. They only move elements, so they keep the element type.

use super::operands::ensure_tensor_order;
use crate::Result;
#[cfg(doc)]
use crate::algebra::BlockMatrices;
use crate::algebra::explicit::{BlockPattern, plan_axis_stacking};
use crate::dynamic::Array;
use crate::support::memory;
use crate::tensor::Matricization;
#[cfg(doc)]
use crate::tensor::Tensor;
use crate::tensor::strided::{invert_permutation, permute_values};

/// The mode-`mode` unfolding: [`Tensor::unfold`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(unfold(a, 1)?.shape(), [3, 20]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`Tensor::unfold`], and the [common errors](super#common-errors).
pub fn unfold(tensor: Array, mode: usize) -> Result<Array> {
    let Matricization { axes, matrix_shape, .. } = Matricization::along_mode(tensor.shape(), mode)?;
    tensor.permute_axes(&axes)?.reshape(&matrix_shape)
}

/// The tensor of `shape` whose [`unfold`] along `mode` is `matrix`: [`Tensor::fold_mode`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(fold_mode(unfold(a.clone(), 1)?, 1, a.shape())?, a);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`Tensor::fold_mode`], and the [common errors](super#common-errors).
pub fn fold_mode(matrix: Array, mode: usize, shape: &[usize]) -> Result<Array> {
    memory::count_elements::<u8>(shape)?;
    fold_matrix(matrix, shape, &Matricization::along_mode(shape, mode)?)
}

/// The frontal slices stacked vertically: [`BlockMatrices::mat_vec`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(mat_vec(a)?.shape(), [20, 3]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// If `tensor` has fewer than 2 axes, or the result does not fit in memory.
pub fn mat_vec(tensor: Array) -> Result<Array> {
    ensure_tensor_order("tensor", tensor.shape())?;
    let Matricization { axes, matrix_shape, .. } = Matricization::mat_vec(tensor.shape());
    tensor.permute_axes(&axes)?.reshape(&matrix_shape)
}

/// Stacks the slices along the tube axis `axis`: [`BlockMatrices::mat_vec_along`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(mat_vec_along(a, 2)?.shape(), [20, 3, 1]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`BlockMatrices::mat_vec_along`], and the [common errors](super#common-errors).
pub fn mat_vec_along(tensor: Array, axis: usize) -> Result<Array> {
    let (axes, shape) = plan_axis_stacking(tensor.shape(), axis)?;
    tensor.permute_axes(&axes)?.reshape(&shape)
}

/// The tensor of `shape` whose [`mat_vec`] is `matrix`: [`BlockMatrices::fold`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(fold(mat_vec(a.clone())?, a.shape())?, a);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`BlockMatrices::fold`], and the [common errors](super#common-errors).
pub fn fold(matrix: Array, shape: &[usize]) -> Result<Array> {
    ensure_tensor_order("shape", shape)?;
    memory::count_elements::<u8>(shape)?;
    fold_matrix(matrix, shape, &Matricization::mat_vec(shape))
}

/// All circular shifts of `blocks` row blocks, concatenated horizontally:
/// [`BlockMatrices::circular_shifts`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(circular_shifts(a, 2)?.shape(), [4, 6, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`BlockMatrices::circular_shifts`], and the [common errors](super#common-errors).
pub fn circular_shifts(tensor: Array, blocks: usize) -> Result<Array> {
    build_block_matrix(&tensor, BlockPattern::Circulant(&[blocks]))
}

/// The block-circulant matrix: [`BlockMatrices::circulant`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(circulant(a)?.shape(), [20, 15]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`BlockMatrices::circulant`], and the [common errors](super#common-errors).
pub fn circulant(tensor: Array) -> Result<Array> {
    let shape = tensor.shape().to_vec();
    let stacked = mat_vec(tensor)?;
    build_block_matrix(&stacked, BlockPattern::Circulant(&shape[2..]))
}

/// The block-diagonal matrix of `blocks` row blocks: [`BlockMatrices::block_diagonal`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(block_diagonal(a, 4)?.shape(), [4, 12, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`BlockMatrices::block_diagonal`], and the [common errors](super#common-errors).
pub fn block_diagonal(tensor: Array, blocks: usize) -> Result<Array> {
    build_block_matrix(&tensor, BlockPattern::Diagonal(blocks))
}

fn fold_matrix(matrix: Array, shape: &[usize], matricization: &Matricization) -> Result<Array> {
    matricization.ensure_matrix_shape("matrix", matrix.shape())?;
    let axes = &matricization.axes;
    matrix.reshape(&permute_values(shape, axes))?.permute_axes(&invert_permutation(axes))
}

fn build_block_matrix(source: &Array, pattern: BlockPattern) -> Result<Array> {
    ensure_tensor_order("tensor", source.shape())?;
    let mut matrix = Array::zeros(&pattern.compute_shape(source.shape())?, source.element())?;
    matrix.nodata = source.nodata;
    pattern.copy_blocks(source.shape()[0], source.as_bytes(), matrix.as_bytes_mut());
    Ok(matrix)
}
