"""Validation of the estimator's signals and atom shapes."""

from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from tubal._arrays import split_mask, to_native_array
from tubal._convolutional.arrays import to_library_signals
from tubal._convolutional.errors import replace_error_phrases

# scikit-learn's estimator checks require its own phrase.
_AXIS_ORDER_PHRASES = {
    "features as input.": "features as input. The features are the channels: `X` must have the axes "
    "[n_samples, n_channels, *extent]. For one signal, pass X[None]"
}


def is_signal_list(X: object) -> TypeGuard[Sequence[Any]]:
    """Return whether `X` is a list of arrays `[n_channels, *extent]`, rather than one nested array."""
    if not isinstance(X, list | tuple) or not X or not all(hasattr(item, "__array__") for item in X):
        return False
    if all(np.ndim(item) < 2 for item in X):
        if len({np.shape(item) for item in X}) > 1:
            raise ValueError("`X` holds vectors of different lengths, but each signal needs a channel axis: x[None]")
        return False
    return True


def validate_batches(estimator: BaseEstimator, X: Any, mask: Any, *, reset: bool) -> list[dict[str, Any]]:
    """Return one batch in the library's axis order, or one for each signal of a list."""
    if not is_signal_list(X):
        with replace_error_phrases(_AXIS_ORDER_PHRASES):
            return [_validate_batch(estimator, X, mask, reset)]
    masks = [None] * len(X) if mask is None else mask
    if not isinstance(masks, list | tuple) or len(masks) != len(X):
        raise ValueError(f"`mask` must be a list with a mask or None for each of the {len(X)} signals of `X`")
    signals = [np.asanyarray(item) for item in X]
    batches = []
    for index, (signal, signal_mask) in enumerate(zip(signals, masks)):
        if signal.ndim != signals[0].ndim or signal.shape[:1] != signals[0].shape[:1]:
            raise ValueError(
                f"`X[{index}]` has shape {signal.shape} and `X[0]` has shape {signals[0].shape}, but they must have "
                "the same number of channels and of axes, [n_channels, *extent]. If the channels are columns, as in "
                "a DataFrame, transpose each signal"
            )
        with replace_error_phrases({"`X`": f"`X[{index}]`", "`mask`": f"`mask[{index}]`"}):
            batch = _validate_batch(estimator, signal[np.newaxis], signal_mask, reset)
        if batch["mask"] is None:
            # The library's error would not say which signal is not finite.
            requirement = "allow-nan" if signal.ndim == 2 else True
            values = np.abs(batch["X"]) if np.iscomplexobj(batch["X"]) else batch["X"]
            check_array(values, allow_nd=True, ensure_all_finite=requirement, input_name=f"X[{index}]")
        batches.append(batch)
    return batches


def _validate_batch(estimator: BaseEstimator, X: Any, mask: Any, reset: bool) -> dict[str, Any]:
    data, missing = split_mask(X)
    if isinstance(data, list | tuple):
        data = to_native_array(data, "X")
    # scikit-learn rejects complex data, so it validates the real part.
    is_complex = not issparse(data) and np.asarray(data).dtype.kind == "c"
    real_part = np.real(data) if is_complex else data
    validated = validate_data(estimator, real_part, reset=reset, allow_nd=True, ensure_all_finite=False)
    signals = np.asarray(data) if is_complex else validated
    return to_library_signals(signals if missing is None else np.ma.array(signals, mask=missing), mask)


def build_filter_banks(n_components: Any, atom_shape: Any, extent_count: int) -> list[dict[str, Any]]:
    """Return the count and the shape of each set of atoms, for signals with `extent_count` extents."""
    if not isinstance(n_components, list | tuple):
        n_components, atom_shape = [n_components], [atom_shape]
    elif not n_components or not isinstance(atom_shape, list | tuple) or len(atom_shape) != len(n_components):
        raise ValueError(f"`atom_shape` is {atom_shape!r}, but must have one shape for each of {n_components}")
    banks = []
    for count, shape in zip(n_components, atom_shape):
        lengths = [] if shape is None else list(shape) if np.iterable(shape) else [shape]
        if len(lengths) != extent_count:
            hint = ""
            if len(lengths) == extent_count + 1:
                hint = ". For one channel, pass X[:, None]"
            elif len(lengths) == 1:
                hint = f". For equal lengths, pass {tuple(lengths * extent_count)}"
            raise ValueError(
                f"`atom_shape` is {shape!r}, but must have one length for each of the {extent_count} extents of `X`, "
                f"whose axes are [n_samples, n_channels, *extent]{hint}"
            )
        for name, value in [("n_components", count), *(("atom_shape", length) for length in lengths)]:
            if isinstance(value, int | np.integer) and value < 1:
                raise ValueError(f"`{name}` has the value {value}, but must be positive")
        banks.append({"n_components": count, "atom_shape": lengths})
    return banks
