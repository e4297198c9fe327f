"""Inverses, linear systems and least squares."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike, NDArray

from tubal import _native
from tubal.linalg._products import Transform


def t_inverse(tensor: ArrayLike, *, transform: Transform = "dft") -> NDArray[Any]:
    """Compute the inverse under the t-product.

    Parameters
    ----------
    tensor : array_like of shape (rows, rows, ...)
        The tensor.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    ndarray of shape (rows, rows, ...)
        The inverse.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a transformed slice is singular to working precision.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_inverse([[[3, 1]]])
    array([[[ 0.375, -0.125]]])
    """
    return _native.t_inverse(tensor, transform)


def t_pseudo_inverse(
    tensor: ArrayLike, *, tolerance: float | None = None, transform: Transform = "dft"
) -> NDArray[Any]:
    """Compute the Moore-Penrose inverse of each transformed slice.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    tolerance : float, optional
        Singular values up to this fraction of the largest of any slice count as zero. The default is a bound on the
        rounding errors.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    ndarray of shape (columns, rows, ...)
        The pseudo-inverse.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_pseudo_inverse([[[1, 1]]])
    array([[[0.25, 0.25]]])
    """
    return _native.t_pseudo_inverse(tensor, tolerance, transform)


def t_solve(tensor: ArrayLike, rhs: ArrayLike, *, transform: Transform = "dft") -> NDArray[Any]:
    """Solve ``t_product(tensor, x) == rhs`` for ``x``.

    Parameters
    ----------
    tensor : array_like of shape (rows, rows, ...)
        The coefficients.
    rhs : array_like of shape (rows, rhs_columns, ...)
        The right-hand side.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    ndarray of shape (rows, rhs_columns, ...)
        The solution.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a transformed slice is singular to working precision.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_solve([[[3, 1]]], [[[5, 7]]])
    array([[[1., 2.]]])
    """
    return _native.t_solve(tensor, rhs, transform)


def t_least_squares(
    tensor: ArrayLike, rhs: ArrayLike, *, tolerance: float | None = None, transform: Transform = "dft"
) -> NDArray[Any]:
    """Find the ``x`` of minimum norm that minimizes ``norm(t_product(tensor, x) - rhs)``.

    Under a transform that is not orthogonal, both norms are those of the transformed tensors.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The coefficients.
    rhs : array_like of shape (rows, rhs_columns, ...)
        The right-hand side.
    tolerance : float, optional
        Singular values up to this fraction of the largest of any slice count as zero. The default is a bound on the
        rounding errors.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    ndarray of shape (columns, rhs_columns, ...)
        The solution.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_least_squares([[[1, 1]]], [[[1, 3]]])
    array([[[1., 1.]]])
    """
    return _native.t_least_squares(tensor, rhs, tolerance, transform)
