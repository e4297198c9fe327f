"""Codes as a matrix with one row for each sample, for the estimator's `flatten_output`."""

import math
from typing import Any

import numpy as np
from scipy.sparse import get_index_dtype

from tubal._convolutional.codes import ConvolutionalCodes, copy_attributes, to_coo


def find_common_extent(batches: list[dict[str, Any]]) -> tuple[int, ...] | None:
    """Return the extent of the signals, or None if they have several."""
    extents = {batch["X"].shape[2:] for batch in batches}
    return extents.pop() if len(extents) == 1 else None


def concatenate_batches(batches: list[dict[str, Any]], expected_extent: tuple[int, ...] | None) -> dict[str, Any]:
    """Return one batch with all signals. They must have one extent, so that a column has one meaning."""
    extent = find_common_extent(batches)
    if extent is None:
        raise ValueError("the signals of `X` have different extents, but `flatten_output` requires equal ones")
    if expected_extent is not None and extent != tuple(expected_extent):
        raise ValueError(f"`X` has the extent {extent}, but `flatten_output` requires `extent_`, {expected_extent}")
    if len(batches) == 1:
        return batches[0]
    masks = [np.zeros(batch["X"].shape, bool) if batch["mask"] is None else batch["mask"] for batch in batches]
    mask = np.concatenate(masks, axis=1)
    return {"X": np.concatenate([batch["X"] for batch in batches], axis=1), "mask": mask if mask.any() else None}


def compute_code_shape(
    components_shape: tuple[int, ...], extent: tuple[int, ...] | None, boundary: str | None
) -> tuple[int, ...]:
    """Return the shape of one sample's codes."""
    component_count, _, *atom_shape = components_shape
    if extent is None and atom_shape:
        raise ValueError("`extent_` is None, but `flatten_output` requires it here: set it to the signals' extent")
    if boundary == "open":
        extent = tuple(length + atom_length - 1 for length, atom_length in zip(extent or (), atom_shape))
    return component_count, *(extent or ())


def flatten_codes(codes: ConvolutionalCodes) -> ConvolutionalCodes:
    """Return `codes` with the shape `[n_samples, n_features]`, and their attributes."""
    matrix = codes.reshape(codes.shape[0], -1)
    # SciPy gives 64-bit indices to arrays with more than two axes, and scikit-learn's solvers reject those.
    index_type = get_index_dtype(maxval=max(matrix.shape))
    matrix.coords = tuple(indices.astype(index_type) for indices in matrix.coords)
    return copy_attributes(codes, matrix, with_metrics=True)


def unflatten_codes(matrix: Any, code_shape: tuple[int, ...]) -> Any:
    """Return the rows of `matrix` with the shape `code_shape`, and its attributes if it has any."""
    sparse = to_coo(matrix, "X")
    if sparse.shape[1:] != (math.prod(code_shape),):
        raise ValueError(
            f"`X` has shape {sparse.shape}, but with `flatten_output` must have {math.prod(code_shape)} columns, "
            f"for codes of shape {code_shape}"
        )
    codes = sparse.reshape(sparse.shape[0], *code_shape)
    return copy_attributes(matrix, ConvolutionalCodes(codes)) if isinstance(matrix, ConvolutionalCodes) else codes
