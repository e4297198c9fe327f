//! Products, the transpose and the identity.

use super::operands::{
    apply_binary, ensure_tensor_order, evaluate_result, get_matrix_shape, to_array, with_spectrum,
};
use super::options::{AlgebraOptions, TubeTransform, dispatch_transform};
#[cfg(doc)]
use crate::algebra::Under;
use crate::algebra::mode::compute_mode_product;
use crate::algebra::plan::multiply_under;
use crate::algebra::product::{build_dft_identity, multiply_under_dft, transpose_under_dft};
use crate::algebra::scaled::build_identity_under;
use crate::dynamic::precision::dispatch;
use crate::dynamic::{Array, ElementType, Precision, select_scalar};
use crate::support::memory;
#[cfg(doc)]
use crate::tensor::Tensor;
use crate::{Result, Scalar};

/// The t-product: [`Tensor::t_product`] under the DFT, and otherwise [`Under::t_product`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// let b = Array::from(Tensor::<f32, 3>::random([3, 2, 5], 1));
/// assert_eq!(t_product(a, b, &AlgebraOptions::default())?.shape(), [4, 2, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`Under::t_product`], and the [common errors](super#common-errors).
pub fn t_product(left: Array, right: Array, options: &AlgebraOptions) -> Result<Array> {
    ensure_tensor_order("left", left.shape())?;
    ensure_tensor_order("right", right.shape())?;
    dispatch_transform!(options, &[left.element(), right.element()], |T, transform| {
        apply_binary::<T>(left, right, &|operands| match options.transform {
            TubeTransform::Dft => multiply_under_dft(operands),
            _ => multiply_under(operands, transform),
        })
    })
}

/// The adjoint: [`Tensor::t_transpose`] under the DFT, and otherwise [`Under::t_transpose`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// assert_eq!(t_transpose(a, &AlgebraOptions::default())?.shape(), [3, 4, 5]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`Under::t_transpose`], and the [common errors](super#common-errors).
pub fn t_transpose(tensor: Array, options: &AlgebraOptions) -> Result<Array> {
    fn transpose_array<T: Scalar>(tensor: Array) -> Result<Array> {
        ensure_tensor_order("tensor", tensor.shape())?;
        let tensor = tensor.into_scalar::<T>()?;
        // A memory map can be larger than the available memory.
        memory::ensure_array_fits::<T>(tensor.shape())?;
        Ok(to_array(transpose_under_dft::<T>(tensor.shape(), tensor.as_slice())))
    }
    if options.transform == TubeTransform::Dft {
        return dispatch!(
            Scalar,
            options.select_scalar(&[tensor.element()]),
            transpose_array(tensor)
        );
    }
    with_spectrum!(tensor, options, TRANSPOSE, |spectrum| evaluate_result(spectrum.t_transpose()))
}

/// The identity for operands of type `element`: [`Tensor::identity`] under the DFT, and otherwise
/// [`Under::identity`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let eye = identity(&[1, 1, 2], tubal::io::ElementType::F64, &AlgebraOptions::default())?;
/// assert_eq!(eye.into_tensor::<f64, 3>()?.as_slice(), [1.0, 0.0]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`Under::identity`], and the [common errors](super#common-errors).
pub fn identity(shape: &[usize], element: ElementType, options: &AlgebraOptions) -> Result<Array> {
    ensure_tensor_order("shape", shape)?;
    dispatch_transform!(options, &[element], |T, transform| match options.transform {
        TubeTransform::Dft => build_dft_identity::<T>(shape).map(to_array),
        _ => build_identity_under::<T>(shape, transform).map(to_array),
    })
}

/// The n-mode product: [`Tensor::mode_product`].
///
/// ```
/// # use tubal::{dynamic::linalg::*, io::Array, prelude::*};
/// let a = Array::from(Tensor::<f64, 3>::random([4, 3, 5], 0));
/// let matrix = Array::from(Tensor::<f64, 2>::random([2, 5], 1));
/// assert_eq!(mode_product(a, 2, matrix, None)?.shape(), [4, 3, 2]);
/// # Ok::<(), tubal::Error>(())
/// ```
///
/// # Errors
/// Those of [`Tensor::mode_product`], and the [common errors](super#common-errors).
pub fn mode_product(
    tensor: Array,
    mode: usize,
    matrix: Array,
    precision: Option<Precision>,
) -> Result<Array> {
    get_matrix_shape("matrix", &matrix)?;
    let scalar = select_scalar(precision, &[tensor.element(), matrix.element()]);
    dispatch!(
        Scalar,
        scalar,
        apply_binary(tensor, matrix, &|operands| compute_mode_product(operands, mode))
    )
}
