"""Tensor functions, and the factorizations of slices that need not be Hermitian."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from tubal import _native
from tubal.linalg._factorizations import TEigen
from tubal.linalg._products import Transform


class TLu(NamedTuple):
    """The t-LU factorization ``p * l * u``, with ``rank = min(rows, columns)``.

    Attributes
    ----------
    p : ndarray of shape (rows, rows, ...)
        Each transformed slice is a permutation matrix.
    l : ndarray of shape (rows, rank, ...)
        Lower triangular slices, whose transformed diagonal is 1.
    u : ndarray of shape (rank, columns, ...)
        Upper triangular slices.
    """

    p: NDArray[Any]
    l: NDArray[Any]
    u: NDArray[Any]


def t_exp(tensor: ArrayLike, *, transform: Transform = "dft") -> NDArray[Any]:
    """Compute the matrix exponential of each transformed slice.

    Parameters
    ----------
    tensor : array_like of shape (rows, rows, ...)
        The tensor.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    ndarray of shape (rows, rows, ...)
        The exponential.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_exp([[[0.0, 1.0]]]).round(4)
    array([[[1.5431, 1.1752]]])
    """
    return _native.t_exp(tensor, transform)


def t_log(tensor: ArrayLike, *, transform: Transform = "dft") -> NDArray[Any]:
    """Compute the principal logarithm of each transformed slice.

    The logarithm of a real tensor is real. Pass a complex tensor to allow negative eigenvalues.

    Parameters
    ----------
    tensor : array_like of shape (rows, rows, ...)
        The tensor.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    ndarray of shape (rows, rows, ...)
        The logarithm, whose eigenvalues have imaginary parts in ``(-pi, pi]``.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a transformed slice is singular, or the tensor is real and a slice has a negative eigenvalue.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_log([[[3.0, 1.0]]]).round(4)
    array([[[1.0397, 0.3466]]])
    """
    return _native.t_log(tensor, transform)


def t_sqrt(tensor: ArrayLike, *, transform: Transform = "dft") -> NDArray[Any]:
    """Compute the principal square root of each transformed slice.

    The root of a real tensor is real. Pass a complex tensor to allow negative eigenvalues.

    Parameters
    ----------
    tensor : array_like of shape (rows, rows, ...)
        The tensor.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    ndarray of shape (rows, rows, ...)
        The square root, whose eigenvalues have arguments in ``(-pi / 2, pi / 2]``, or are 0.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a transformed slice has the defective eigenvalue 0, or the tensor is real and a slice has a negative
        eigenvalue.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_sqrt([[[5, 4]]])
    array([[[2., 1.]]])
    """
    return _native.t_sqrt(tensor, transform)


def t_determinant(tensor: ArrayLike, *, transform: Transform = "dft") -> NDArray[Any]:
    """Compute the tube whose transform holds the determinant of each transformed slice.

    Parameters
    ----------
    tensor : array_like of shape (rows, rows, ...)
        The tensor.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    ndarray of shape (1, 1, ...)
        The determinant.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_determinant([[[2, 1], [0, 0]], [[0, 0], [2, 1]]])
    array([[[5., 4.]]])
    """
    return _native.t_determinant(tensor, transform)


def t_trace(tensor: ArrayLike) -> NDArray[Any]:
    """Compute the sum of the diagonal tubes, which is the trace under every transform.

    Parameters
    ----------
    tensor : array_like of shape (rows, rows, ...)
        The tensor.

    Returns
    -------
    ndarray of shape (1, 1, ...)
        The trace.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_trace([[[2, 1], [0, 0]], [[0, 0], [2, 1]]])
    array([[[4., 2.]]])
    """
    return _native.t_trace(tensor)


def t_lu(tensor: ArrayLike, *, transform: Transform = "dft") -> TLu:
    """Compute the LU factorization of each transformed slice, with partial pivoting.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    TLu
        The named tuple ``(p, l, u)``.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_lu([[1, 2], [4, 4]]).u
    array([[4., 4.],
           [0., 1.]])
    """
    return TLu(*_native.t_lu(tensor, transform))


def t_eigen_general(tensor: ArrayLike, *, transform: Transform = "dft") -> TEigen:
    """Compute the eigendecomposition ``tensor * vectors == vectors * values`` of any square tensor.

    In each transformed slice the vectors have unit norm, and the values are in order of decreasing modulus. The vectors
    of a defective eigenvalue are linearly dependent.

    Parameters
    ----------
    tensor : array_like of shape (rows, rows, ...)
        The tensor.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    TEigen
        The named tuple ``(values, vectors)``. Both are complex.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_eigen_general([[1, 5], [0, 2]]).values.diagonal()
    array([2.+0.j, 1.+0.j])
    """
    return TEigen(*_native.t_eigen_general(tensor, transform))
