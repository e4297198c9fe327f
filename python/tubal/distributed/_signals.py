"""Signals ``[n_samples, n_channels, *extent]`` as tiles of floats with NaN at the missing values, and their samples."""

import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef
from numpy.typing import DTypeLike, NDArray

from tubal import _native
from tubal._convolutional.arrays import swap_leading_axes, to_library_signals
from tubal.distributed._graph import Graph, to_dask_array
from tubal.distributed._tiles import Box, Grid, gather_array, get_shape, map_windows, merge_chunks, to_slices

# The minimum length of a tile in filter lengths, which leaves space for a seam at each end.
MIN_TILE_FACTOR = 6

# A crop has at least this many positions, and this many filter lengths for each number of extents. Robust
# preprocessing needs those of a recording.
_MIN_CROP_POSITIONS = 4096
_CROP_FACTOR_BY_EXTENT_COUNT = {1: 32, 2: 8}
_VOLUME_CROP_FACTOR = 4

# The default limits of a sample. One process learns from crops above the same number of positions.
_MAX_SAMPLE_POSITIONS = 1 << 20
_MAX_SAMPLE_BYTES = 64 << 20

# The halo of preprocessing in filter lengths. The highpass kernel decays to 1e-6 within it. Robust preprocessing
# has medians over up to 16 filter lengths.
_HALO_FACTOR = 3
ROBUST_HALO_FACTOR = 16


def select_dtype(*dtypes: DTypeLike) -> np.dtype[Any]:
    """Return the type that the library computes in for inputs of `dtypes`."""
    dtype = np.result_type(np.float32, *dtypes)
    return {"g": np.dtype(np.float64), "G": np.dtype(np.complex128)}.get(dtype.char, dtype)


def to_signals(X: Any) -> da.Array:
    """Return `X` as a Dask array with a sample axis and a channel axis."""
    array = to_dask_array(X, "X", allows_mask=True)
    if array.ndim < 2:
        raise ValueError(f"`X` has shape {array.shape}, but must have the axes [n_samples, n_channels, *extent]")
    return array


def to_tiles(X: da.Array, mask: Any, min_extent: Sequence[int], dtype: DTypeLike) -> da.Array:
    """Return `X` in chunks that have all channels and at least `min_extent`, with NaN at its missing values."""
    tiles = merge_chunks(X, (1, X.shape[1], *min_extent))
    flags: Any = False
    if mask is not None:
        flags = to_dask_array(mask, "mask")
        if flags.ndim > X.ndim or any(a not in (1, b) for a, b in zip(flags.shape[::-1], X.shape[::-1])):
            raise ValueError(f"`mask` has shape {flags.shape}, but must broadcast to `X`, {X.shape}")
        flags = flags[(np.newaxis,) * (X.ndim - flags.ndim)]
        flags = flags.rechunk([-1 if length == 1 else chunks for length, chunks in zip(flags.shape, tiles.chunks)])
    return da.map_blocks(_mark_missing, tiles, flags, dtype, meta=np.empty((0,) * X.ndim, dtype))


def _mark_missing(chunk: NDArray[Any], mask: Any, dtype: DTypeLike, block_info: Any = None) -> NDArray[Any]:
    values = np.ma.filled(np.asanyarray(chunk, dtype), np.nan)
    if np.any(mask):
        values = np.where(mask, values.dtype.type(np.nan), values)
    if (is_infinite := np.isinf(values)).any():
        local_index = np.unravel_index(is_infinite.argmax(), values.shape)
        index = [int(start + item) for (start, _), item in zip(block_info[0]["array-location"], local_index)]
        raise ValueError(f"`X` must be finite or NaN, but found {values[local_index]} at {index}")
    return values


def to_masked_signals(values: NDArray[Any]) -> dict[str, Any] | None:
    """Return `values` as the library takes them, or None if they are all missing."""
    missing = np.isnan(values)
    return None if missing.all() else to_library_signals(values, missing if missing.any() else None)


def preprocess_tiles(tiles: da.Array, model: dict[str, Any], part: str) -> da.Array:
    """Return the lazy `part` of preprocessing: the "values", the "offset" or the "gain"."""
    factor = ROBUST_HALO_FACTOR if model["preprocess"] == "robust" else _HALO_FACTOR
    halo = (0, 0, *(factor * length for length in model["components"].shape[2:]))
    graph = Graph()
    blocks = map_windows(graph, tiles, Grid(tiles), halo, _preprocess_window, model, part)
    return graph.to_array(blocks, tiles.chunks, tiles.dtype)


def _preprocess_window(values: NDArray[Any], window: Box, box: Box, model: dict[str, Any], part: str) -> NDArray[Any]:
    signals = to_masked_signals(values)
    if signals is None:
        return np.full(get_shape(box), 1 if part == "gain" else np.nan, values.dtype)
    result = swap_leading_axes(_native.preprocess_signals(model, signals, {})[part])
    if part == "values" and signals["mask"] is not None:
        result[np.isnan(values)] = np.nan
    return np.ascontiguousarray(result[to_slices(box, window)])


def count_positions(shape: Sequence[int]) -> int:
    return shape[0] * math.prod(shape[2:])


def compute_position_limit(tiles: da.Array) -> int:
    """Return the default number of positions in a sample of `tiles`."""
    return min(_MAX_SAMPLE_POSITIONS, _MAX_SAMPLE_BYTES // (tiles.shape[1] * tiles.itemsize))


def compute_crop_shape(tiles: da.Array, atom_shape: Sequence[int]) -> tuple[int, ...]:
    """Return a shape that fits in every tile and, if they allow it, is several filters long."""
    sample_count, channel_count, *max_extent = map(min, tiles.chunks)
    factor = _CROP_FACTOR_BY_EXTENT_COUNT.get(len(atom_shape), _VOLUME_CROP_FACTOR)
    min_length = round(_MIN_CROP_POSITIONS ** (1 / max(len(atom_shape), 1)))
    extent = [min(limit, max(min_length, factor * length)) for limit, length in zip(max_extent, atom_shape)]
    return min(sample_count, max(_MIN_CROP_POSITIONS // math.prod(extent), 1)), channel_count, *extent


def add_crops(
    graph: Graph, tiles: da.Array, crop_shape: tuple[int, ...], position_count: int, generator: np.random.Generator
) -> list[TaskRef]:
    """Add tasks that stack disjoint random crops of one tile each, with about `position_count` positions in all.

    Systematic sampling gives each tile its fraction of the crops, rounded up or down. One without crops is not read.
    """
    grid = Grid(tiles)
    chunks = graph.add_array(tiles)
    crops_per_position = max(position_count / count_positions(crop_shape), 1) / count_positions(tiles.shape)
    quota = generator.random()
    stacks = []
    for index in grid:
        shape = get_shape(grid.get_box(index))
        crop_count, quota = divmod(quota + crops_per_position * count_positions(shape), 1)
        if crop_count > 0:
            cell_counts, remainders = np.divmod(shape, crop_shape)
            cells = generator.choice(cell_counts.prod(), min(int(crop_count), cell_counts.prod()), replace=False)
            origins = np.transpose(np.unravel_index(np.sort(cells), cell_counts)) * crop_shape
            origins += generator.integers(remainders + 1)
            stacks.append(graph.add_task(_stack_crops, chunks[index], origins, crop_shape))
    return stacks


def _stack_crops(chunk: NDArray[Any], origins: NDArray[Any], crop_shape: tuple[int, ...]) -> NDArray[Any]:
    return np.concatenate([chunk[tuple(map(slice, origin, origin + crop_shape))] for origin in origins])


def gather_sample(
    tiles: da.Array, atom_shape: Sequence[int], position_count: int, seed: int
) -> np.ma.MaskedArray[Any, Any]:
    """Return all of `tiles` if they have at most `position_count` positions, and otherwise crops with that many."""
    if count_positions(tiles.shape) <= position_count:
        values = gather_array(tiles)
    else:
        graph = Graph()
        crop_shape = compute_crop_shape(tiles, atom_shape)
        stacks = add_crops(graph, tiles, crop_shape, position_count, np.random.default_rng(seed))
        values = np.concatenate(graph.compute(stacks))
    return np.ma.array(values, mask=np.isnan(values))
