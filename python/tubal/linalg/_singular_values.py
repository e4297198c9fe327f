"""The singular values, and the norms, ranks and thresholding that follow from them."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike, NDArray

from tubal import _native
from tubal.linalg._products import Transform


def t_singular_values(tensor: ArrayLike, *, transform: Transform = "dft") -> NDArray[Any]:
    """Compute the singular values of each transformed slice.

    Under the DFT, their union is the set of singular values of the block-circulant matrix.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    real ndarray of shape (min(rows, columns), 1, ...)
        The singular values, in descending order along axis 0.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_singular_values([[[3, 1]]])
    array([[[4., 2.]]])
    """
    return _native.t_singular_values(tensor, transform)


def t_spectral_norm(tensor: ArrayLike, *, transform: Transform = "dft") -> float:
    """Compute the largest singular value of any transformed slice.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    float
        The tensor spectral norm.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_spectral_norm([[[3, 1]]])
    4.0
    """
    return _native.t_spectral_norm(tensor, transform)


def t_nuclear_norm(tensor: ArrayLike, *, transform: Transform = "dft") -> float:
    """Compute the tensor nuclear norm.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes, which must be orthogonal. See `tubal.linalg`.

    Returns
    -------
    float
        The sum of the singular values of all transformed slices, divided by the factor by which the transform
        multiplies squared norms. For the DFT, that is the size of a tube.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_nuclear_norm([[[3, 1]]])
    3.0
    """
    return _native.t_nuclear_norm(tensor, transform)


def multi_rank(tensor: ArrayLike, *, tolerance: float | None = None, transform: Transform = "dft") -> NDArray[Any]:
    """Compute the rank of each transformed slice.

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
    int64 ndarray of shape (1, 1, ...)
        The ranks.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> tubal.linalg.multi_rank(np.ones((2, 2, 3)))
    array([[[1, 0, 0]]])
    """
    return _native.multi_rank(tensor, tolerance, transform)


def tubal_rank(tensor: ArrayLike, *, tolerance: float | None = None, transform: Transform = "dft") -> int:
    """Compute the largest rank of a transformed slice.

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
    int
        The tubal rank.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> tubal.linalg.tubal_rank(np.ones((2, 2, 3)))
    1
    """
    return _native.tubal_rank(tensor, tolerance, transform)


def t_threshold(tensor: ArrayLike, threshold: float, *, transform: Transform = "dft") -> NDArray[Any]:
    """Subtract a threshold from every singular value, clamping at zero.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    threshold : float
        The non-negative amount to subtract.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes, which must be orthogonal. See `tubal.linalg`.

    Returns
    -------
    ndarray of shape (rows, columns, ...)
        The ``x`` that minimizes ``threshold * t_nuclear_norm(x) + norm(x - tensor) ** 2 / 2``.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_threshold([[[3, 1]]], 3)
    array([[[0.5, 0.5]]])
    """
    return _native.t_threshold(tensor, threshold, transform)
