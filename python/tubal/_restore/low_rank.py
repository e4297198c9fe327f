"""Robust PCA, which treats an array as a tensor of low tubal rank."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from numpy.lib.array_utils import normalize_axis_tuple

from tubal import _native
from tubal._arrays import merge_masks
from tubal._progress import show_progress
from tubal._sparse import Precision

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

AxisList: TypeAlias = int | Sequence[int] | str | None
Transform: TypeAlias = Literal["dft", "dct"] | None


@dataclass(frozen=True, eq=False)
class RobustPCAResult:
    """The result of `robust_pca`. It unpacks as ``low_rank, sparse``.

    Attributes
    ----------
    low_rank, sparse : numpy.ndarray
        The two parts, which have the shape of the input. Their sum equals it to within the tolerance or the noise.
    rank : int
        The tubal rank of `low_rank`.
    alpha : float
        The weight of the sparse part that was used.
    n_iter : int
        The number of iterations that ran.
    """

    low_rank: NDArray[Any]
    sparse: NDArray[Any]
    rank: int
    alpha: float
    n_iter: int

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter((self.low_rank, self.sparse))


def robust_pca(
    array: ArrayLike,
    alpha: float | None = None,
    *,
    mask: ArrayLike | None = None,
    sigma: float | None = None,
    rank: int | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    window: int | None = None,
    channel_axis: int | None = None,
    axes: str | None = None,
    rows: AxisList = None,
    columns: AxisList = None,
    transform: Transform = None,
    precision: Precision = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> RobustPCAResult:
    """Decompose an array into a low-rank and a sparse part, such as a video's background and foreground.

    It minimizes ``nuclear_norm(low_rank) + alpha * abs(sparse).sum()`` (Lu et al., 2016).

    Parameters
    ----------
    array : array-like or numpy.ma.MaskedArray
        Real or complex values with two or more axes. Those that are NaN or masked are missing: `low_rank` estimates them.
    alpha : float, optional
        The weight of the sparse part, for the data as given. The default standardizes variables with very different
        units or offsets, and is ``1 / sqrt(max(n_rows, n_columns) * size)``, where `size` is that of a tube under the
        DFT, and 1 under the DCT.
    mask : array-like, optional
        True at further missing values, as for `complete`.
    sigma : float, optional
        The standard deviation of dense noise, which then belongs to neither part. The default is 0.
    rank : int, optional
        The maximum rank of `low_rank`. By default there is no limit.
    max_iter, tol, window, channel_axis, axes, rows, columns, transform, precision, n_jobs, verbose : optional
        As for `complete`. For a video, pass ``axes="tyx"`` or ``axes="tyxc"``.

    Returns
    -------
    RobustPCAResult
        It unpacks as ``low_rank, sparse``.

    Warns
    -----
    ConvergenceWarning
        If `tol` is not met in `max_iter` iterations.
    UserWarning
        If `low_rank` has full rank or `sparse` is dense, or if `low_rank` has NaN where no known value determines it.

    Examples
    --------
    >>> import numpy as np, tubal
    >>> video = np.tile(np.random.default_rng(0).random((12, 16)), (20, 1, 1))
    >>> video[7, 3, 4] += 5
    >>> background, foreground = tubal.robust_pca(video, axes="tyx")
    >>> np.argwhere(abs(foreground) > 0.01)
    array([[7, 3, 4]])
    """
    array, mask = merge_masks(array, mask, "array")
    with show_progress("separating", verbose) as progress:
        fields = _native.robust_pca(
            array,
            {
                "alpha": alpha,
                "mask": mask,
                "sigma": sigma,
                "rank": rank,
                "max_iter": max_iter,
                "tol": tol,
                "window": window,
                "channel_axis": channel_axis,
                "axes": axes,
                "rows": _format_axes(rows, "rows", array.ndim),
                "columns": _format_axes(columns, "columns", array.ndim),
                "transform": transform,
                "precision": precision,
                "n_jobs": n_jobs,
                "progress": progress,
            },
        )
    return RobustPCAResult(*fields)


def _format_axes(axis_list: AxisList, name: str, axis_count: int) -> str | None:
    """Return the parameter `name` in the library's syntax: letters, or zero-based indices with commas."""
    if axis_list is None or isinstance(axis_list, str):
        return axis_list
    try:
        return ",".join(map(str, normalize_axis_tuple(axis_list, axis_count, f"`{name}`")))
    except (TypeError, OverflowError):
        raise TypeError(f"`{name}` is {axis_list!r}, but must be an axis, a sequence of axes or a string") from None
