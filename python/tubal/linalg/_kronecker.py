"""Kronecker products, their rearrangement, and sums of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from tubal import _native


class NearestKroneckerSum(NamedTuple):
    """A sum of Kronecker products that approximates a matrix.

    Attributes
    ----------
    factors : list of ndarray of shape (terms, factor_rows, factor_columns)
        One array for each factor shape. `kronecker_sum` builds their matrix.
    relative_error : float
        The Frobenius norm of the error divided by that of the matrix, or 0 for a zero matrix.
    """

    factors: list[NDArray[Any]]
    relative_error: float


def kronecker(left: ArrayLike, right: ArrayLike) -> NDArray[Any]:
    """Compute the Kronecker product of two matrices.

    Parameters
    ----------
    left : array_like of shape (left_rows, left_columns)
        The left operand.
    right : array_like of shape (right_rows, right_columns)
        The right operand.

    Returns
    -------
    ndarray of shape (left_rows * right_rows, left_columns * right_columns)
        The matrix whose block ``[i, j]`` is ``left[i, j] * right``.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.kronecker([[1, 10]], [[2, 3]])
    array([[ 2.,  3., 20., 30.]])
    """
    return _native.kronecker(left, right)


def kronecker_sum(factors: Sequence[ArrayLike]) -> NDArray[Any]:
    """Compute the matrix of a sum of Kronecker products from its factors.

    Parameters
    ----------
    factors : sequence of array_like of shape (terms, factor_rows, factor_columns)
        The factors, in the order of `numpy.kron`, as `nearest_kronecker_sum` returns them.

    Returns
    -------
    ndarray of shape (rows, columns)
        The sum of ``factors[0][term] ⊗ factors[1][term] ⊗ ...`` over all terms.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.kronecker_sum([[[[1, 0]], [[0, 1]]], [[[2, 3]], [[4, 5]]]])
    array([[2., 3., 4., 5.]])
    """
    return _native.kronecker_sum(factors)


def rearrange(matrix: ArrayLike, shapes: Sequence[tuple[int, int]]) -> NDArray[Any]:
    """Permute the entries so that a Kronecker product becomes an outer product.

    ``B ⊗ C`` becomes ``outer(vec(B), vec(C))``, where ``vec`` stacks columns. The dtype is kept.

    Parameters
    ----------
    matrix : array_like of shape (rows, columns)
        The matrix. Its shape is the product of `shapes`.
    shapes : sequence of (int, int)
        The rows and columns of each factor, in the order of `numpy.kron`.

    Returns
    -------
    ndarray
        The tensor with one axis for the entries of each factor.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.rearrange([[2, 3, 20, 30]], [(1, 2), (1, 2)])
    array([[ 2,  3],
           [20, 30]])
    """
    return _native.rearrange(matrix, shapes)


def unrearrange(tensor: ArrayLike, shapes: Sequence[tuple[int, int]]) -> NDArray[Any]:
    """Invert `rearrange`.

    Parameters
    ----------
    tensor : array_like
        The tensor with one axis for the entries of each factor.
    shapes : sequence of (int, int)
        The rows and columns of each factor, in the order of `numpy.kron`.

    Returns
    -------
    ndarray of shape (rows, columns)
        The matrix.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.unrearrange([[2, 3], [20, 30]], [(1, 2), (1, 2)])
    array([[ 2,  3, 20, 30]])
    """
    return _native.unrearrange(tensor, shapes)


def nearest_kronecker_sum(matrix: ArrayLike, shapes: Sequence[tuple[int, int]], terms: int) -> NearestKroneckerSum:
    """Find the sum of Kronecker products that is nearest to a matrix in the Frobenius norm.

    For two factors the result is the global optimum, from an SVD. For more it comes from alternating least squares, and
    may be a local optimum. Terms are sorted by decreasing norm.

    Parameters
    ----------
    matrix : array_like of shape (rows, columns)
        The matrix. Its shape is the product of `shapes`.
    shapes : sequence of (int, int)
        The rows and columns of each factor, in the order of `numpy.kron`.
    terms : int
        The number of products in the sum.

    Returns
    -------
    NearestKroneckerSum
        The named tuple ``(factors, relative_error)``.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> matrix = np.kron([[1, 2], [3, 4]], np.eye(3))
    >>> factors, relative_error = tubal.linalg.nearest_kronecker_sum(matrix, [(2, 2), (3, 3)], terms=1)
    >>> np.allclose(tubal.linalg.kronecker_sum(factors), matrix)
    True
    """
    return NearestKroneckerSum(*_native.nearest_kronecker_sum(matrix, shapes, terms))


def khatri_rao(left: ArrayLike, right: ArrayLike) -> NDArray[Any]:
    """Compute the column-wise Kronecker product of two matrices.

    Parameters
    ----------
    left : array_like of shape (left_rows, columns)
        The left operand.
    right : array_like of shape (right_rows, columns)
        The right operand.

    Returns
    -------
    ndarray of shape (left_rows * right_rows, columns)
        The matrix whose column ``j`` is ``numpy.kron(left[:, j], right[:, j])``.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.khatri_rao([[1, 10]], [[2, 3]])
    array([[ 2., 30.]])
    """
    return _native.khatri_rao(left, right)


def kronecker_least_squares(factors: Sequence[ArrayLike], rhs: ArrayLike) -> NDArray[Any]:
    """Find the ``x`` of minimum norm that minimizes ``norm(kronecker_sum(factors) @ x - rhs)``, without that matrix.

    One term is solved directly, and more by LSQR. It can treat singular values below about 100 machine epsilons of
    the largest as zero, which is 1e-5 in float32.

    Parameters
    ----------
    factors : sequence of array_like of shape (terms, factor_rows, factor_columns)
        The factors, in the order of `numpy.kron`.
    rhs : array_like of shape (rows,) or (rows, rhs_columns)
        The right-hand side.

    Returns
    -------
    ndarray of shape (columns,) or (columns, rhs_columns)
        The solution.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a sum of several terms is too ill-conditioned for LSQR. Damp it, with `kronecker_operator` and SciPy's solver.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.kronecker_least_squares([[[[2]]], [[[1, 0], [0, 4]]]], [2, 8])
    array([1., 1.])
    """
    return _native.kronecker_least_squares(factors, rhs)
