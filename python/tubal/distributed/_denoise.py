"""Denoising of Dask arrays."""

import operator
import os
import tempfile
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, NDArray

import tubal
from tubal import _native
from tubal._restore.denoise import _get_dictionary, _validate_image
from tubal._restore.noise_model import NoiseModel
from tubal.distributed._graph import Graph, to_dask_array
from tubal.distributed._signals import select_dtype
from tubal.distributed._tiles import Box, Grid, map_windows, merge_chunks, to_slices

# Half of a search window plus a patch, by the number of extents.
_HALO_BY_EXTENT_COUNT = {1: 1152, 2: 32}
_VOLUME_HALO = 16

# The minimum length of a tile or a crop, in halos.
_MIN_TILE_FACTOR = 2

# The noise is estimated from up to this many values, and the dictionary is learned from up to that many.
_MAX_NOISE_VALUES = 1 << 23
_MAX_DICTIONARY_VALUES = 1 << 18

# A mosaic has about this many crops, and at least `_MIN_MOSAIC_POSITIONS` positions whatever the channel count.
_CROP_COUNT = 256
_MIN_MOSAIC_POSITIONS = 1 << 14

_LEARNING_OPTIONS = ("method", "patch_shape", "n_terms", "n_patches", "random_state", "verbose")
_TILE_OPTIONS = ("outliers", "protocol", "precision")


def denoise(
    image: ArrayLike,
    sigma: float | None = None,
    *,
    channel_axis: int | None = None,
    axes: str | None = None,
    noise_model: NoiseModel | str | os.PathLike[str] | None = None,
    model: Any = None,
    **options: Any,
) -> da.Array:
    """Denoise a chunked array as `tubal.denoise` does, with one noise model and one dictionary for all chunks.

    The call estimates both on the client, from a mosaic of evenly spaced crops of at most 2**23 values. The result is
    lazy. Each chunk is denoised with a halo: 1152 samples for one extent, 32 for two, and 16 for more.

    Parameters
    ----------
    image : dask.array.Array or array_like
        Real or complex values, in any chunks. A zarr array or an HDF5 dataset is chunked automatically.
    sigma, channel_axis, axes, noise_model, model : optional
        As for `tubal.denoise`. Each independent signal has its own noise model, unless one is given.
    **options
        `outliers`, `protocol`, `precision`, `method`, `patch_shape`, `n_terms`, `n_patches`, `random_state` and
        `verbose`, as for `tubal.denoise`.

    Returns
    -------
    dask.array.Array
        Floats with the shape and the units of `image`. Chunks that are shorter than two halos are merged.

    Examples
    --------
    >>> import dask.array as da, numpy as np, tubal.distributed
    >>> clean = np.kron(np.eye(4), np.ones((16, 32)))
    >>> noisy = da.from_array(clean + np.random.default_rng(0).normal(0, 0.2, clean.shape), 64)
    >>> print(np.std(tubal.distributed.denoise(noisy).compute() - clean) < 0.05)
    True
    """
    if unknown_names := options.keys() - {*_LEARNING_OPTIONS, *_TILE_OPTIONS}:
        raise TypeError(f"{sorted(unknown_names)} are not among the options {[*_TILE_OPTIONS, *_LEARNING_OPTIONS]}")
    image = to_dask_array(image, "image")
    if sigma is not None and noise_model is not None:
        raise ValueError(f"`sigma` is {sigma}, but must not be set with `noise_model`")
    labels = _label_axes(image.shape, channel_axis, axes)
    extent_axes = [axis for axis, label in enumerate(labels) if label not in "cn"]
    width = _select_halo(image.shape, extent_axes)
    min_lengths = [
        {"c": length, "n": 1}.get(label, _MIN_TILE_FACTOR * width) for label, length in zip(labels, image.shape)
    ]
    tiles = merge_chunks(image, min_lengths).astype(select_dtype(image.dtype))
    layout: dict[str, Any] = {"channel_axis": channel_axis, "axes": axes}
    noise_options: dict[str, Any] = layout | {
        "outliers": options.get("outliers", False),
        "precision": options.get("precision"),
    }

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "dictionary.npz")
        sample = _gather_mosaic(tiles, labels, _MAX_DICTIONARY_VALUES)
        dtype = tubal.denoise(sample, sigma, model=model, save_model=path, **layout, **options).dtype
        dictionary = _get_dictionary(path)._asdict()
    tile_options = noise_options | {"protocol": options.get("protocol")}
    if isinstance(noise_model, str | os.PathLike):
        noise_model = NoiseModel(_native.read_noise_model(noise_model))

    def denoise_signals(signals: da.Array, noise_contents: bytes | None) -> da.Array:
        graph = Graph()
        halo = [width if axis in extent_axes else 0 for axis in range(image.ndim)]
        settings = graph.add_value((dictionary, tile_options | {"noise_model": noise_contents}, sigma))
        blocks = map_windows(graph, signals, Grid(signals), halo, _denoise_window, tuple(extent_axes), settings)
        return graph.to_array(blocks, signals.chunks, dtype)

    def estimate_noise(signal: da.Array) -> bytes:
        estimate = tubal.estimate_noise(_gather_mosaic(signal, labels, _MAX_NOISE_VALUES), sigma, **noise_options)
        return _native.resize_noise_model(estimate._contents, [image.shape[axis] for axis in extent_axes])

    if noise_model is not None:
        if not isinstance(noise_model, NoiseModel):
            raise TypeError(f"`noise_model` has type {type(noise_model).__name__}, but must be a NoiseModel or a path")
        if len(noise_model.sigma) > 1:
            tiles = tiles.rechunk({labels.index("n"): -1}) if "n" in labels else tiles
        return denoise_signals(tiles, noise_model._contents)
    if all(tiles.numblocks[axis] == 1 for axis in extent_axes):
        return denoise_signals(tiles, None)
    if "n" not in labels:
        return denoise_signals(tiles, estimate_noise(tiles))
    axis = labels.index("n")
    signals = [tiles[(slice(None),) * axis + (slice(index, index + 1),)] for index in range(image.shape[axis])]
    return da.concatenate([denoise_signals(signal, estimate_noise(signal)) for signal in signals], axis)


def _select_halo(shape: tuple[int, ...], extent_axes: list[int]) -> int:
    return _HALO_BY_EXTENT_COUNT.get(sum(shape[axis] > 1 for axis in extent_axes), _VOLUME_HALO)


def _label_axes(shape: tuple[int, ...], channel_axis: int | None, axes: str | None) -> str:
    """Return c for the channel axis, n for the axis of independent signals, and other letters for extents."""
    if axes is not None:
        if len(axes) != len(shape):
            raise ValueError(f"`axes` is {axes!r}, but must have one letter for each axis of the shape {shape}")
        return axes
    if channel_axis is None:
        if len(shape) >= 3 and shape[-1] in (3, 4):
            _validate_image(np.empty((*[0] * (len(shape) - 1), shape[-1])), None, None)
        return "x" * len(shape)
    channel_axis = normalize_axis_index(channel_axis, len(shape), "channel_axis")
    return "".join("c" if axis == channel_axis else "x" for axis in range(len(shape)))


def _gather_mosaic(tiles: da.Array, labels: str, value_count: int) -> NDArray[Any]:
    """Return `tiles` if they have at most about `value_count` values, and otherwise a grid of evenly spaced crops."""
    channel_count = tiles.shape[labels.index("c")] if "c" in labels else 1
    budget = float(max(value_count // channel_count, _MIN_MOSAIC_POSITIONS))
    extent_axes = sorted((axis for axis, label in enumerate(labels) if label not in "cn"), key=tiles.shape.__getitem__)
    indices = [np.arange(length) if label == "c" else np.empty(0, int) for label, length in zip(labels, tiles.shape)]
    min_crop_length = _MIN_TILE_FACTOR * _select_halo(tiles.shape, extent_axes)
    # Short axes are kept whole, and leave their part of the budget to the others.
    for rank, axis in enumerate(extent_axes):
        length = tiles.shape[axis]
        target_length = min(length, round(budget ** (1 / (len(extent_axes) - rank))))
        crop_count = max(min(round(_CROP_COUNT ** (1 / len(extent_axes))), target_length // min_crop_length), 1)
        indices[axis] = _select_crops(length, target_length, crop_count)
        budget /= len(indices[axis])
    if "n" in labels:
        axis = labels.index("n")
        signal_count = min(max(int(budget), 1), tiles.shape[axis])
        indices[axis] = _select_crops(tiles.shape[axis], signal_count, signal_count)

    graph = Graph()
    grid = Grid(tiles)
    chunks = graph.add_array(tiles)
    parts = []
    targets = []
    for index in grid:
        box = grid.get_box(index)
        target = tuple(slice(*np.searchsorted(items, [span.start, span.stop])) for items, span in zip(indices, box))
        if all(part.start < part.stop for part in target):
            local_indices = np.ix_(*[items[part] - span.start for items, part, span in zip(indices, target, box)])
            parts.append(graph.add_task(operator.getitem, chunks[index], local_indices))
            targets.append(target)
    mosaic = np.empty([len(items) for items in indices], tiles.dtype)
    for target, part in zip(targets, graph.compute(parts)):
        mosaic[target] = part
    return mosaic


def _select_crops(length: int, target_length: int, crop_count: int) -> NDArray[Any]:
    """Return the indices of a crop at the centre of each of `crop_count` equal parts of an axis."""
    if target_length == length:
        return np.arange(length)
    crop_length = target_length // crop_count
    starts = (np.arange(crop_count) * length + (length - crop_count * crop_length) // 2) // crop_count
    return (starts[:, np.newaxis] + np.arange(crop_length)).ravel()


def _denoise_window(
    values: NDArray[Any], window: Box, box: Box, extent_axes: tuple[int, ...], settings: tuple[Any, ...]
) -> NDArray[Any]:
    dictionary, options, sigma = settings
    if options["noise_model"] is None:
        options = options | {"sigma": sigma}
    else:
        start = [window[axis].start for axis in extent_axes]
        shape = [len(window[axis]) for axis in extent_axes]
        options = options | {"noise_model": _native.crop_noise_model(options["noise_model"], start, shape)}
    return np.ascontiguousarray(_native.denoise(values, dictionary, options)[to_slices(box, window)])
