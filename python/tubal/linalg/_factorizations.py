"""Factorizations under the t-product."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from tubal import _native
from tubal.linalg._products import Transform


class TSvd(NamedTuple):
    """The thin t-SVD ``u * s * t_transpose(v)``.

    Attributes
    ----------
    u : ndarray of shape (rows, rank, ...)
        Orthonormal lateral slices.
    s : ndarray of shape (rank, rank, ...)
        Each transformed slice is diagonal, with singular values in descending order.
    v : ndarray of shape (columns, rank, ...)
        Orthonormal lateral slices. Unlike the third result of `numpy.linalg.svd`, it is not transposed.
    """

    u: NDArray[Any]
    s: NDArray[Any]
    v: NDArray[Any]


class RetainedTSvd(NamedTuple):
    """A t-SVD whose transformed slices are truncated to different ranks.

    Attributes
    ----------
    u, s, v : ndarray
        The factors, as in `TSvd`.
    ranks : int64 ndarray of shape (1, 1, ...)
        The rank of each transformed slice.
    """

    u: NDArray[Any]
    s: NDArray[Any]
    v: NDArray[Any]
    ranks: NDArray[Any]


class TQr(NamedTuple):
    """The thin t-QR factorization ``q * r``, with ``rank = min(rows, columns)``.

    Attributes
    ----------
    q : ndarray of shape (rows, rank, ...)
        Orthonormal lateral slices.
    r : ndarray of shape (rank, columns, ...)
        Upper triangular slices.
    """

    q: NDArray[Any]
    r: NDArray[Any]


class TEigen(NamedTuple):
    """An eigendecomposition: ``tensor * vectors == vectors * values``.

    Attributes
    ----------
    values : ndarray of shape (rows, rows, ...)
        Each transformed slice is diagonal. The eigenvalues of `t_eigen` are real and in descending order.
    vectors : ndarray of shape (rows, rows, ...)
        The eigenvectors, as lateral slices. Those of `t_eigen` are orthonormal.
    """

    values: NDArray[Any]
    vectors: NDArray[Any]


def t_svd(tensor: ArrayLike, rank: int | None = None, *, transform: Transform = "dft") -> TSvd:
    """Compute the thin t-SVD, or that of the best approximation of a tubal rank.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    rank : int, optional
        The maximum number of singular tubes. It needs an orthogonal transform. The default is all of them.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    TSvd
        The named tuple ``(u, s, v)``.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> a = np.random.default_rng(0).standard_normal((6, 5, 4))
    >>> u, s, v = tubal.linalg.t_svd(a, rank=2)
    >>> u.shape, s.shape, v.shape
    ((6, 2, 4), (2, 2, 4), (5, 2, 4))
    """
    return TSvd(*_native.t_svd(tensor, rank, transform))


def t_svd_retaining(tensor: ArrayLike, energy: float, *, transform: Transform = "dft") -> RetainedTSvd:
    """Compute the t-SVD with the fewest singular values that hold a fraction of the squared norm.

    Singular values that equal the smallest retained one are retained too.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    energy : float
        The fraction of the squared Frobenius norm to retain, from 0 to 1.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes, which must be orthogonal. See `tubal.linalg`.

    Returns
    -------
    RetainedTSvd
        The named tuple ``(u, s, v, ranks)``.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_svd_retaining([[[3, 1]]], 0.7).ranks
    array([[[1, 0]]])
    """
    factors, ranks = _native.t_svd_retaining(tensor, energy, transform)
    return RetainedTSvd(*factors, ranks)


def t_svd_randomized(
    tensor: ArrayLike,
    rank: int,
    *,
    oversampling: int | None = None,
    power_steps: int | None = None,
    random_state: int | None = None,
    transform: Transform = "dft",
) -> TSvd:
    """Approximate a truncated t-SVD by a randomized SVD (Halko, Martinsson and Tropp 2011).

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    rank : int
        The maximum number of singular tubes.
    oversampling : int, optional
        The number of random test vectors in addition to `rank`. The default is 10.
    power_steps : int, optional
        The number of power iterations. Slowly decaying singular values need more. The default is 2.
    random_state : int, optional
        The seed of the test vectors. The default is 0, so calls are reproducible.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes, which must be orthogonal. See `tubal.linalg`.

    Returns
    -------
    TSvd
        The named tuple ``(u, s, v)``.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> a = np.random.default_rng(0).standard_normal((6, 5, 4))
    >>> tubal.linalg.t_svd_randomized(a, 2).s.shape
    (2, 2, 4)
    """
    return TSvd(*_native.t_svd_randomized(tensor, rank, oversampling, power_steps, random_state, transform))


def t_qr(tensor: ArrayLike, *, transform: Transform = "dft") -> TQr:
    """Compute the thin t-QR factorization.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    TQr
        The named tuple ``(q, r)``.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> a = np.random.default_rng(0).standard_normal((6, 5, 4))
    >>> q, r = tubal.linalg.t_qr(a)
    >>> np.allclose(tubal.linalg.t_product(q, r), a)
    True
    """
    return TQr(*_native.t_qr(tensor, transform))


def t_cholesky(tensor: ArrayLike, *, transform: Transform = "dft") -> NDArray[Any]:
    """Compute the Cholesky factor under the t-product.

    Parameters
    ----------
    tensor : array_like of shape (rows, rows, ...)
        A t-symmetric, positive definite tensor.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    ndarray of shape (rows, rows, ...)
        The lower triangular ``lower`` with ``lower * t_transpose(lower) == tensor``.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a transformed slice is not Hermitian and positive definite.

    Examples
    --------
    >>> import tubal
    >>> tubal.linalg.t_cholesky([[[5, 4]]])
    array([[[2., 1.]]])
    """
    return _native.t_cholesky(tensor, transform)


def t_eigen(tensor: ArrayLike, *, transform: Transform = "dft") -> TEigen:
    """Compute the eigendecomposition of a t-symmetric tensor.

    Parameters
    ----------
    tensor : array_like of shape (rows, rows, ...)
        A tensor that equals its `t_transpose`.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    TEigen
        The named tuple ``(values, vectors)``.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a transformed slice is not Hermitian.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> values, vectors = tubal.linalg.t_eigen(np.array([[2, 1], [1, 2]])[..., None])
    >>> np.diag(values[..., 0])
    array([3., 1.])
    """
    return TEigen(*_native.t_eigen(tensor, transform))
