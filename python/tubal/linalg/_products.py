"""Products, the transpose and the identity."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tubal import _native

Transform: TypeAlias = Literal["dft", "dct"] | ArrayLike | Sequence[ArrayLike] | None


def t_product(left: ArrayLike, right: ArrayLike, *, transform: Transform = "dft") -> NDArray[Any]:
    """Multiply two tensors as matrices of tubes.

    Under the DFT, tubes multiply by circular convolution.

    Parameters
    ----------
    left : array_like of shape (rows, inner, ...)
        The left operand.
    right : array_like of shape (inner, columns, ...)
        The right operand, with the same tube shape.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    ndarray of shape (rows, columns, ...)
        The t-product.

    Examples
    --------
    >>> import tubal
    >>> delay = [[[0, 1, 0, 0]]]
    >>> tubal.linalg.t_product(delay, [[[1, 2, 3, 4]]])
    array([[[4., 1., 2., 3.]]])
    """
    return _native.t_product(left, right, transform)


def t_transpose(tensor: ArrayLike, *, transform: Transform = "dft") -> NDArray[Any]:
    """Return the adjoint under the t-product: the conjugate transpose of each transformed slice.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    ndarray of shape (columns, rows, ...)
        The adjoint.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_transpose([[[1, 2, 3, 4]]])
    array([[[1., 4., 3., 2.]]])
    """
    return _native.t_transpose(tensor, transform)


def identity(shape: Sequence[int], dtype: DTypeLike = np.float64, *, transform: Transform = "dft") -> NDArray[Any]:
    """Return the identity of the t-product.

    Parameters
    ----------
    shape : sequence of int
        The shape ``(rows, rows, ...)``.
    dtype : dtype, default=float64
        The type of the tensors that it will multiply.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    ndarray
        The tensor whose transformed slices are identity matrices.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.identity((1, 1, 3))
    array([[[1., 0., 0.]]])
    """
    try:
        prototype = np.empty(0, dtype)
    except TypeError as error:
        raise TypeError(f"invalid `dtype`: {error}") from None
    return _native.identity(shape, prototype, transform)


def mode_product(tensor: ArrayLike, mode: int, matrix: ArrayLike) -> NDArray[Any]:
    """Multiply each fiber along one axis by a matrix (the n-mode product).

    Parameters
    ----------
    tensor : array_like
        The tensor.
    mode : int
        The axis. A negative value counts from the end.
    matrix : array_like of shape (rows, tensor.shape[mode])
        The matrix.

    Returns
    -------
    ndarray
        The product, whose axis `mode` has length ``rows``.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> tubal.linalg.mode_product(np.ones((4, 3, 5)), 2, np.ones((2, 5))).shape
    (4, 3, 2)
    """
    return _native.mode_product(tensor, mode, matrix)
