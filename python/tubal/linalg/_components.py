"""The principal-component transform and the higher-order SVD."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from tubal import _native


class Hosvd(NamedTuple):
    """A Tucker decomposition: `core` times ``factors[k]`` along each axis ``k``.

    Attributes
    ----------
    core : ndarray
        Without truncation, its slices along each axis are orthogonal, with decreasing norms.
    factors : list of ndarray of shape (length, rank)
        Orthonormal columns for each axis.
    """

    core: NDArray[Any]
    factors: list[NDArray[Any]]


def pca_transform(tensor: ArrayLike) -> list[NDArray[Any]]:
    """Compute the orthogonal transform onto the principal components along each tube axis.

    It concentrates the norm of `tensor` in the first slices. The tubes are not centred, because a transform is linear.

    Parameters
    ----------
    tensor : array_like of shape (rows, columns, ...)
        The tensor.

    Returns
    -------
    list of ndarray
        One unitary matrix for each tube axis, to pass as `transform`.

    Examples
    --------
    >>> import tubal
    >>> tensor = [[[3, 4], [6, 8]]]
    >>> tubal.linalg.multi_rank(tensor, transform=tubal.linalg.pca_transform(tensor))
    array([[[1, 0]]])
    """
    return _native.pca_transform(tensor)


def hosvd(tensor: ArrayLike, *, ranks: Sequence[int] | None = None, error: float | None = None) -> Hosvd:
    """Compute the higher-order SVD, truncated one axis at a time.

    Parameters
    ----------
    tensor : array_like
        The tensor, of any order.
    ranks : sequence of int, optional
        The maximum length of each axis of the core.
    error : float, optional
        The maximum norm of the error, relative to that of `tensor`. `ranks` takes precedence.

    Returns
    -------
    Hosvd
        The named tuple ``(core, factors)``.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal
    >>> tubal.linalg.hosvd(np.ones((2, 4, 2)), error=1e-9).core
    array([[[4.]]])
    """
    return Hosvd(*_native.hosvd(tensor, ranks, error))
