"""Completion of missing values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

from tubal import _native
from tubal._arrays import merge_masks
from tubal._progress import show_progress
from tubal._restore.low_rank import AxisList, Transform, _format_axes
from tubal._sparse import Precision

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Method: TypeAlias = Literal["auto", "low-rank", "nonlocal"]


@dataclass(frozen=True)
class CompletionInfo:
    """What `complete` did.

    Attributes
    ----------
    method : str
        The method that filled the most values: "linear", "cubic", "mean", "autoregressive", "harmonic", "nonlocal",
        "factor-analysis" or "low-rank". It is "none" if there was nothing to choose one for.
    steps : tuple of (str, int)
        Each method that cross-validation chose, with its axes, and the number of values that it filled.
    expected_error : float or None
        The RMS error on known values that were hidden, in the data's units. An exact recovery is much better. It
        is None if no known values are comparable with the missing ones, as with clipped peaks or a checkerboard.
    expected_relative_error : float or None
        The same in standard deviations of the data, or of each variable if their units differ.
    rank : int or None
        The rank of a low-rank model.
    n_missing : int
        The number of values that were filled.
    """

    method: str
    steps: tuple[tuple[str, int], ...]
    expected_error: float | None
    expected_relative_error: float | None
    rank: int | None
    n_missing: int


@overload
def complete(
    array: ArrayLike,
    mask: ArrayLike | None = ...,
    *,
    method: Method = ...,
    return_info: Literal[False] = ...,
    sigma: float | None = ...,
    max_iter: int | None = ...,
    tol: float | None = ...,
    window: int | None = ...,
    channel_axis: int | None = ...,
    axes: str | None = ...,
    rows: AxisList = ...,
    columns: AxisList = ...,
    transform: Transform = ...,
    precision: Precision = ...,
    n_jobs: int | None = ...,
    verbose: bool = ...,
) -> NDArray[Any]: ...
@overload
def complete(
    array: ArrayLike,
    mask: ArrayLike | None = ...,
    *,
    method: Method = ...,
    return_info: Literal[True],
    sigma: float | None = ...,
    max_iter: int | None = ...,
    tol: float | None = ...,
    window: int | None = ...,
    channel_axis: int | None = ...,
    axes: str | None = ...,
    rows: AxisList = ...,
    columns: AxisList = ...,
    transform: Transform = ...,
    precision: Precision = ...,
    n_jobs: int | None = ...,
    verbose: bool = ...,
) -> tuple[NDArray[Any], CompletionInfo]: ...
def complete(
    array: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    method: Method = "auto",
    return_info: bool = False,
    sigma: float | None = None,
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
) -> NDArray[Any] | tuple[NDArray[Any], CompletionInfo]:
    """Fill missing values in a table, signal, image, video or tensor.

    By default, some known values are hidden in the pattern of the missing ones, and the method that predicts them best
    is used: interpolation, autoregression, nonlocal patches, factor analysis or the tensor nuclear norm. Variables may
    differ in their units. Known values are returned unchanged, unless `sigma` is set.

    Parameters
    ----------
    array : array-like or numpy.ma.MaskedArray
        Real or complex values. Those that are NaN or masked are missing.
    mask : array-like, optional
        True at further missing values. It has the axes of `array`, with or without the channel axis, and its axes of
        length 1 are broadcast.
    method : {"auto", "low-rank", "nonlocal"}, default="auto"
        "low-rank" minimizes the tensor nuclear norm of `array` as it is given. Setting `sigma`, `max_iter`, `tol`,
        `window`, `rows`, `columns` or `transform` selects it. "nonlocal" fills from similar patches nearby.
    return_info : bool, default=False
        Whether to also return a `CompletionInfo`, with the chosen method and its expected error.
    sigma : float, optional
        The noise's standard deviation: the maximum RMS difference from the known values. The default is 0.
    max_iter : int, optional
        The maximum number of iterations. The default is 500.
    tol : float, optional
        The relative tolerance on the residual. The default is 1e-4 for 8-bit data, else 1e-5 in single precision and
        1e-7 in double precision.
    window : int, optional
        The maximum number of columns to solve jointly. The default is 64 frames of a video, else all.
    channel_axis : int, optional
        The axis of the channels, which the default `rows` and `columns` skip.
    axes : str, optional
        Instead of `channel_axis`, a letter for each axis: c channel, n signal, and y, x, t, z extents. A video, such
        as "tyxc", has its pixels as the rows and its frames as the columns.
    rows, columns : int, sequence of int or str, optional
        The axes, by index or by letter, that are merged into the rows and into the columns. The others are the tubes.
        Give both or neither. The default is the first two axes.
    transform : {"dft", "dct"}, optional
        The transform along the tubes. The default is "dft"; "dct" is for tubes that are not periodic.
    precision : {"f32", "f64"}, optional
        The precision to compute in. The default is "f32" if float32 represents the dtype of `array` exactly.
    n_jobs : int, optional
        The number of threads; -1 is all cores. The default is ``OMP_NUM_THREADS``, or all cores.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    filled : numpy.ndarray
        Floats with the shape and the units of `array`.
    info : CompletionInfo
        Only if `return_info` is true.

    Raises
    ------
    ValueError
        If nothing determines some values, such as an empty row of a table whose rows have no order. For "low-rank",
        that is any empty row or column, and a regular mask such as a checkerboard.

    Warns
    -----
    ConvergenceWarning
        If `tol` is not met in `max_iter` iterations.
    UserWarning
        If nothing is missing.

    Examples
    --------
    >>> import numpy as np, tubal
    >>> table = np.outer(np.arange(20.0), np.arange(30.0))
    >>> table[3, 4] = np.nan
    >>> print(tubal.complete(table)[3, 4].round(1))
    12.0

    >>> signal = np.sin(np.arange(1000) / 10)
    >>> filled, info = tubal.complete(signal, np.arange(1000) % 7 == 3, return_info=True)
    >>> info.method, info.expected_error < 0.02
    ('autoregressive', True)
    """
    array, mask = merge_masks(array, mask, "array")
    with show_progress("completing", verbose) as progress:
        filled, fields = _native.complete(
            array,
            {
                "mask": mask,
                "method": method,
                "sigma": sigma,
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
    return (filled, CompletionInfo(*fields)) if return_info else filled
