"""Arrays as users have them, in the layout that the extension module borrows."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def to_native_array(value: ArrayLike, name: str) -> NDArray[Any]:
    """Return `value` as an aligned, C-contiguous array in native byte order, copying it only if necessary."""
    if value is None:
        raise TypeError(f"`{name}` is None, but must be an array")
    if has_masked_values(value):
        raise ValueError(f"`{name}` has masked values, but this operation needs all of them")
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value):
        raise TypeError(f"`{name}` is sparse, but must be a dense array: call its `toarray()`")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"`{name}` is not a rectangular array: {error}") from None
    dtype = array.dtype
    if dtype.kind == "O":
        if "pandas" in sys.modules:
            pandas_missing = sys.modules["pandas"].NA
            array = np.asarray(
                np.frompyfunc(lambda item: None if item is pandas_missing else item, 1, 1)(array), object
            )
        is_complex = any(isinstance(element, complex | np.complexfloating) for element in array.flat)
        try:
            return np.array(array, np.complex128 if is_complex else np.float64, order="C")
        except OverflowError as error:
            raise ValueError(f"`{name}` has a value outside the range of float64: {error}") from None
        except (TypeError, ValueError) as error:
            raise TypeError(f"`{name}` must hold numbers: {error}") from None
    if dtype.kind not in "biufc":
        raise TypeError(f"`{name}` has dtype {dtype}, but must be real or complex")
    if dtype.char in "gG":
        dtype = np.dtype(np.float64 if dtype.kind == "f" else np.complex128)
    return np.require(array, dtype.newbyteorder("="), ["C", "ALIGNED"])


def is_masked_array(value: object) -> bool:
    """Return whether `value` is a masked array, without importing `numpy.ma`."""
    return "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray)


def has_masked_values(value: object) -> bool:
    """Return whether `value`, or an item at any depth of nested lists and tuples, has masked values."""
    if not isinstance(value, list | tuple):
        return is_masked_array(value) and np.ma.is_masked(value)
    # Comparing the types avoids a call for each number.
    return not set(map(type, value)) <= {bool, int, float, complex} and any(map(has_masked_values, value))


def split_mask(value: ArrayLike) -> tuple[ArrayLike, NDArray[np.bool_] | None]:
    """Return the data of `value`, and its mask if it has masked values."""
    if isinstance(value, list | tuple) and has_masked_values(value):
        parts: list[Any] = [split_mask(item) for item in value]
        return split_mask(np.ma.stack([np.ma.array(data, mask=mask) for data, mask in parts]))
    if not is_masked_array(value):
        return value, None
    array: np.ma.MaskedArray = np.ma.asarray(value)
    return array.data, np.ma.getmaskarray(array) if np.ma.is_masked(array) else None


def merge_masks(value: ArrayLike, mask: ArrayLike | None, name: str) -> tuple[NDArray[Any], ArrayLike | None]:
    """Return the parameter `name` and one mask, which together mark its masked values and those of `mask`."""
    data, array_mask = split_mask(value)
    array = to_native_array(data, name)
    if mask is None or array_mask is None:
        return array, array_mask if mask is None else mask
    # `mask` may have fewer axes than `array_mask`.
    return np.where(array_mask, np.float32("nan"), array), mask
