"""Compression to a target error or size."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tubal import _native
from tubal._arrays import split_mask, to_native_array
from tubal._restore.low_rank import AxisList, Transform, _format_axes
from tubal._sparse import Precision

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class CompressedArray:
    """The result of `compress`. It can be pickled, and ``bytes(compressed)`` is the contents of its file.

    Attributes
    ----------
    shape : tuple of int
        The shape of the input.
    ratio : float
        The size of the input's values, divided by `nbytes`.
    error : float
        The norm of the decompression error, as a fraction of the input's norm.
    n_triplets : int
        The number of rank-one terms of a t-SVD, or of singular vectors of a HOSVD, that are stored.
    decomposition : str
        A description of the decomposition.
    """

    shape: tuple[int, ...]
    _contents: bytes = field(repr=False)
    ratio: float
    error: float
    n_triplets: int
    decomposition: str

    @property
    def nbytes(self) -> int:
        """The size of the file."""
        return len(self._contents)

    def __bytes__(self) -> bytes:
        return self._contents

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an NPZ file to `path` atomically. `decompress` and the CLI's ``tubal decompress`` read it."""
        _native.write_compressed(self._contents, path)


def compress(
    array: ArrayLike,
    error: float | None = None,
    *,
    ratio: float | None = None,
    max_bytes: int | None = None,
    channel_axis: int | None = None,
    axes: str | None = None,
    rows: AxisList = None,
    columns: AxisList = None,
    transform: Transform = None,
    precision: Precision = None,
    n_jobs: int | None = None,
) -> CompressedArray:
    """Compress an array to exactly one of the targets `error`, `ratio` and `max_bytes`.

    It chooses a HOSVD or a t-SVD, and entropy-codes the quantized factors.

    Parameters
    ----------
    array : array-like or numpy.ma.MaskedArray
        Real values. Those that are NaN or masked are restored as NaN, and do not count in the error or the norm.
    error : float, optional
        The maximum norm of the error, as a fraction of the norm of `array`.
    ratio : float, optional
        The minimum compression ratio.
    max_bytes : int, optional
        The maximum size of the file, with its headers.
    channel_axis, axes, rows, columns, transform : optional
        As for `robust_pca`. Any of `rows`, `columns` and `transform` selects that t-SVD.
    precision : {"f32", "f64"}, optional
        The precision of the decompressed values. The default is "f32" if float32 represents the dtype exactly.
    n_jobs : int, optional
        As for `complete`.

    Returns
    -------
    CompressedArray
        The compressed array, with its `ratio` and `error`.

    Warns
    -----
    UserWarning
        If the result is larger than `array`.

    Examples
    --------
    >>> import numpy as np, tubal
    >>> y, x, band = np.ogrid[:40, :50, :30]
    >>> compressed = tubal.compress(np.sin((y * x + 9 * band) / 500), error=0.01)
    >>> compressed.error <= 0.01, compressed.ratio > 200
    (True, True)
    """
    targets = {"error": error, "ratio": ratio, "max_bytes": max_bytes}
    if sum(target is not None for target in targets.values()) != 1:
        raise ValueError(f"exactly one of `error`, `ratio` and `max_bytes` must be set, but they are {targets}")
    array, mask = split_mask(array)
    array = to_native_array(array, "array")
    if mask is not None:
        array = np.where(mask, np.float32("nan"), array)
    fields = _native.compress(
        array,
        {
            "channel_axis": channel_axis,
            "axes": axes,
            "rows": _format_axes(rows, "rows", array.ndim),
            "columns": _format_axes(columns, "columns", array.ndim),
            "transform": transform,
            "precision": precision,
            "n_jobs": n_jobs,
            **targets,
        },
    )
    return CompressedArray(array.shape, *fields)


def decompress(
    compressed: CompressedArray | bytes | bytearray | memoryview | str | os.PathLike[str],
    *,
    precision: Precision = None,
    n_jobs: int | None = None,
) -> NDArray[Any]:
    """Decompress the result of `compress`, or of the CLI's ``tubal compress``.

    Parameters
    ----------
    compressed : CompressedArray, bytes or path-like
        The compressed array, the contents of its file, or the file's path.
    precision : {"f32", "f64"}, optional
        The precision of the result. The default is that of the compression.
    n_jobs : int, optional
        As for `complete`.

    Returns
    -------
    numpy.ndarray
        An array of the original shape. Integers have their original dtype.

    Examples
    --------
    >>> import numpy as np, tubal
    >>> table = np.outer(np.arange(100), np.arange(200)).astype(np.uint16)
    >>> restored = tubal.decompress(tubal.compress(table, error=0.01))
    >>> restored.shape, restored.dtype
    ((100, 200), dtype('uint16'))
    """
    if isinstance(compressed, CompressedArray | bytes | bytearray | memoryview):
        return _native.decompress(bytes(compressed), {"precision": precision, "n_jobs": n_jobs})
    if isinstance(compressed, str | os.PathLike):
        return _native.decompress(compressed, {"precision": precision, "n_jobs": n_jobs})
    raise TypeError(
        f"`compressed` has type {type(compressed).__name__}, but must be a CompressedArray, bytes or a path"
    )
