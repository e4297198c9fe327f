"""Conversion between Python's axis order and the library's, which has the first two axes swapped."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, NDArray

from tubal._arrays import split_mask, to_native_array


def swap_leading_axes(array: NDArray[Any]) -> NDArray[Any]:
    """Return `array` in the other axis order. It is copied unless one of the two axes has length 1."""
    return np.ascontiguousarray(array.swapaxes(0, 1))


def to_library_array(value: ArrayLike, name: str, axes: str) -> NDArray[Any]:
    """Return the parameter `name`, which must have `axes`, in the library's axis order."""
    is_plain_array = type(value) is np.ndarray
    # Normalizing the layout before the swap would copy twice.
    array = np.asarray(value) if is_plain_array else to_native_array(value, name)
    if array.ndim < 2:
        raise ValueError(f"`{name}` has shape {array.shape}, but must have the axes {axes}")
    return array.swapaxes(0, 1)


def to_library_components(components: ArrayLike, name: str = "components") -> NDArray[Any]:
    """Return `components` as `[n_channels, n_components, *atom_shape]`."""
    return to_library_array(components, name, "[n_components, n_channels, *atom_shape]")


def to_library_signals(X: ArrayLike, mask: ArrayLike | None) -> dict[str, Any]:
    """Return the signals, and the union of `mask` with their own mask, in the library's axis order."""
    data, missing = split_mask(X)
    signals = to_library_array(data, "X", "[n_samples, n_channels, *extent]")
    if mask is not None:
        flags = to_native_array(mask, "mask")
        if not np.isfinite(flags).all():
            raise ValueError("`mask` must be finite, and non-zero at the missing values")
        shape = signals.swapaxes(0, 1).shape
        try:
            flags = np.broadcast_to(flags.astype(bool, copy=False), shape)
        except ValueError:
            raise ValueError(f"`mask` has shape {flags.shape}, but must broadcast to `X`, {shape}") from None
        missing = flags if missing is None else flags | missing
    if missing is not None and missing.size > 0 and missing.all():
        raise ValueError(f"all {missing.size} values of `X` are masked, but at least one must be observed")
    return {"X": signals, "mask": None if missing is None else missing.swapaxes(0, 1)}


def to_library_weights(weights: ArrayLike, axis_count: int) -> NDArray[Any]:
    """Return `weights` with the `axis_count` axes of the codes. A vector lies along the components' axis."""
    array = to_native_array(weights, "weights")
    if array.ndim > axis_count:
        raise ValueError(f"`weights` has shape {array.shape}, but the codes have only {axis_count} axes")
    if array.ndim == 1:
        return array.reshape(-1, *[1] * (axis_count - 1))
    return np.array(array, ndmin=axis_count, copy=None).swapaxes(0, 1)


def to_library_group_axes(group_axes: int | Sequence[int], axis_count: int) -> list[int]:
    """Return the library's indices of `group_axes`, which may be negative."""
    try:
        axes = normalize_axis_tuple(group_axes, axis_count, "group_axes")  # type: ignore[arg-type]
    except (TypeError, OverflowError):
        raise TypeError(f"`group_axes` is {group_axes!r}, but must be one or more axes of the codes") from None
    if not axes:
        raise ValueError("`group_axes` is empty, but must be one or more axes of the codes")
    return [1 - axis if axis < 2 else axis for axis in axes]
