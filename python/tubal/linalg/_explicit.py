"""Unfoldings and block matrices. They only move elements, so they keep the dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from tubal import _native


def unfold(tensor: ArrayLike, mode: int) -> NDArray[Any]:
    """Return the matrix whose columns are the fibers along one axis.

    Parameters
    ----------
    tensor : array_like
        The tensor.
    mode : int
        The axis that indexes the rows of the matrix. A negative value counts from the end.

    Returns
    -------
    ndarray of shape (tensor.shape[mode], columns)
        The unfolding. Its columns enumerate the other indices in column-major order.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> tubal.linalg.unfold(np.arange(8).reshape(2, 2, 2), 0)
    array([[0, 2, 1, 3],
           [4, 6, 5, 7]])
    """
    return _native.unfold(tensor, mode)


def fold_mode(matrix: ArrayLike, mode: int, shape: Sequence[int]) -> NDArray[Any]:
    """Invert `unfold`.

    Parameters
    ----------
    matrix : array_like of shape (shape[mode], columns)
        The unfolding.
    mode : int
        The axis that indexes the rows of the matrix. A negative value counts from the end.
    shape : sequence of int
        The shape of the tensor.

    Returns
    -------
    ndarray
        The tensor.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.fold_mode([[0, 2, 1, 3]], 0, (1, 2, 2))
    array([[[0, 1],
            [2, 3]]])
    """
    return _native.fold_mode(matrix, mode, shape)


def mat_vec(tensor: ArrayLike) -> NDArray[Any]:
    """Stack the frontal slices vertically, with the first tube axis varying fastest.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.

    Returns
    -------
    ndarray of shape (rows * tube_size, columns)
        The block vector.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.mat_vec([[[1, 2], [3, 4]]])
    array([[1, 3],
           [2, 4]])
    """
    return _native.mat_vec(tensor)


def mat_vec_along(tensor: ArrayLike, axis: int) -> NDArray[Any]:
    """Stack the slices along one tube axis vertically.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    axis : int
        A tube axis, so neither of the first two. A negative value counts from the end.

    Returns
    -------
    ndarray of shape (rows * tensor.shape[axis], columns, ...)
        The stacked tensor, whose axis `axis` has length 1.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> tubal.linalg.mat_vec_along(np.ones((4, 3, 5, 2)), 2).shape
    (20, 3, 1, 2)
    """
    return _native.mat_vec_along(tensor, axis)


def fold(matrix: ArrayLike, shape: Sequence[int]) -> NDArray[Any]:
    """Invert `mat_vec`.

    Parameters
    ----------
    matrix : array_like of shape (rows * tube_size, columns)
        The block vector.
    shape : sequence of int
        The shape of the tensor.

    Returns
    -------
    ndarray
        The tensor.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.fold([[1], [2], [3]], (1, 1, 3))
    array([[[1, 2, 3]]])
    """
    return _native.fold(matrix, shape)


def circular_shifts(tensor: ArrayLike, blocks: int) -> NDArray[Any]:
    """Partition the rows into blocks, and concatenate all their circular shifts horizontally.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    blocks : int
        The number of row blocks, which must divide ``rows``.

    Returns
    -------
    ndarray of shape (rows, columns * blocks, ...)
        The block-circulant tensor.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.circular_shifts([[1], [2]], 2)
    array([[1, 2],
           [2, 1]])
    """
    return _native.circular_shifts(tensor, blocks)


def circulant(tensor: ArrayLike) -> NDArray[Any]:
    """Return the block-circulant matrix, which defines the t-product under the DFT.

    ``circulant(a) @ mat_vec(b)`` is ``mat_vec(t_product(a, b))``.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.

    Returns
    -------
    ndarray of shape (rows * tube_size, columns * tube_size)
        The matrix, with one level of blocks for each tube axis.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.circulant([[[1, 2, 3]]])
    array([[1, 3, 2],
           [2, 1, 3],
           [3, 2, 1]])
    """
    return _native.circulant(tensor)


def block_diagonal(tensor: ArrayLike, blocks: int) -> NDArray[Any]:
    """Partition the rows into blocks, and put them on a diagonal.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    blocks : int
        The number of row blocks, which must divide ``rows``.

    Returns
    -------
    ndarray of shape (rows, columns * blocks, ...)
        The block-diagonal tensor.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.block_diagonal([[1], [2]], 2)
    array([[1, 0],
           [0, 2]])
    """
    return _native.block_diagonal(tensor, blocks)
