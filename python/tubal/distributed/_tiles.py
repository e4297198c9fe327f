"""The grid of an array's chunks, and windows that extend into adjacent chunks."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef
from numpy.typing import NDArray

from tubal.distributed._graph import Graph, Index

# A range of positions along each axis. It may extend beyond the array.
Box = tuple[range, ...]
# The length of each axis that wraps around, and None for the others.
Periods = tuple[int | None, ...]
# A part of an array, and its values.
Piece = tuple[Box, NDArray[Any]]

# Above this size, halos are cut from a second read of the chunks. Otherwise each chunk would stay in memory until its
# neighbours have been read, which is a whole row of chunks or more.
_MAX_SINGLE_READ_BYTES = 64 << 20


def merge_chunks(array: da.Array, min_lengths: Sequence[int]) -> da.Array:
    """Return `array` with adjacent chunks merged until they have `min_lengths`, or span their axis."""
    chunks = []
    for lengths, min_length in zip(array.chunks, min_lengths):
        merged = [0]
        for length in lengths:
            if merged[-1] >= min_length:
                merged.append(0)
            merged[-1] += length
        if merged[-1] < min_length:
            merged[-2:] = [sum(merged[-2:])]
        chunks.append(tuple(merged))
    return array.rechunk(tuple(chunks))


class Grid:
    """The boxes of an array's chunks, which are its tiles."""

    def __init__(self, array: da.Array, periods: Periods | None = None) -> None:
        self.shape: tuple[int, ...] = array.shape
        self.counts: tuple[int, ...] = array.numblocks
        self.periods: Periods = periods or (None,) * array.ndim
        self._edges = [[0, *itertools.accumulate(lengths)] for lengths in array.chunks]

    def __iter__(self) -> Iterator[Index]:
        return np.ndindex(self.counts)

    def get_box(self, index: Index) -> Box:
        return tuple(range(edges[item], edges[item + 1]) for edges, item in zip(self._edges, index))

    def list_spans(self, axis: int) -> list[range]:
        return list(itertools.starmap(range, itertools.pairwise(self._edges[axis])))

    def list_neighbours(self, index: Index, steps: Sequence[Sequence[int]]) -> list[Index]:
        """Return the other tiles that are one of `steps` away from `index` along each axis."""
        candidates = []
        for item, axis_steps, count, period in zip(index, steps, self.counts, self.periods):
            items = {(item + step) % count if period else item + step for step in axis_steps}
            candidates.append(sorted(item for item in items if 0 <= item < count))
        return [other for other in itertools.product(*candidates) if other != index]

    def restrict_to_split_axes(self, widths: Sequence[int]) -> tuple[int, ...]:
        """Return `widths` with zero for each axis that has one tile."""
        return tuple(width if count > 1 else 0 for width, count in zip(widths, self.counts))


def get_shape(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def to_slices(box: Box, outer: Box) -> tuple[slice, ...]:
    """Return the index of `box` in an array that holds `outer`."""
    return tuple(slice(span.start - other.start, span.stop - other.start) for span, other in zip(box, outer))


def gather_array(array: da.Array) -> NDArray[Any]:
    """Return the values of `array`. Its `compute` would concatenate them on one worker."""
    graph = Graph()
    grid = Grid(array)
    chunks = graph.add_array(array)
    pieces = list(zip(map(grid.get_box, chunks), graph.compute(list(chunks.values()))))
    return assemble_window([pieces], tuple(map(range, array.shape)), grid.periods)


def cut_borders(chunk: NDArray[Any], box: Box, widths: tuple[int, ...]) -> list[Piece]:
    """Return copies of the slabs of `widths` at both ends of each axis."""
    pieces = []
    for axis, width in enumerate(widths):
        for span in {box[axis][:width], box[axis][-width:]} if width else ():
            slab = (*box[:axis], span, *box[axis + 1 :])
            pieces.append((slab, chunk[to_slices(slab, box)].copy()))
    return pieces


def assemble_window(borders: Sequence[list[Piece]], window: Box, periods: Periods) -> NDArray[Any]:
    """Return the values of `window`, with NaN outside the array. The pieces of `borders` must cover the rest."""
    pieces = list(itertools.chain(*borders))
    result = np.full(get_shape(window), np.nan, pieces[0][1].dtype)
    for box, values in pieces:
        for pairs in itertools.product(*map(_intersect_spans, box, window, periods)):
            source, target = zip(*pairs)
            result[target] = values[source]
    return result


def _intersect_spans(source: range, target: range, period: int | None) -> list[tuple[slice, ...]]:
    """Return the indices in `source` and in `target` of each run of positions that they have in common."""
    pairs = []
    for shift in (-period, 0, period) if period else (0,):
        start = max(source.start + shift, target.start)
        stop = min(source.stop + shift, target.stop)
        if start < stop:
            origins = (source.start + shift, target.start)
            pairs.append(tuple(slice(start - origin, stop - origin) for origin in origins))
    return pairs


def map_windows(
    graph: Graph, array: da.Array, grid: Grid, halo: Sequence[int], function: Callable[..., Any], *arguments: Any
) -> dict[Index, TaskRef]:
    """Add ``function(values, window, box, *arguments)`` for each tile's `box`, and its `window` with `halo`.

    `array` holds floats, and no chunk is shorter than `halo`. A window ends where an axis without a period does.
    """
    halo = grid.restrict_to_split_axes(halo)
    chunks = graph.add_array(array)
    sources = graph.add_array_copy(array) if any(halo) and array.nbytes > _MAX_SINGLE_READ_BYTES else chunks
    borders = {index: graph.add_task(cut_borders, sources[index], grid.get_box(index), halo) for index in grid}
    results = {}
    for index in grid:
        box = grid.get_box(index)
        window = tuple(
            range(span.start - width, span.stop + width)
            if period
            else range(max(span.start - width, 0), min(span.stop + width, length))
            for span, width, length, period in zip(box, halo, grid.shape, grid.periods)
        )
        neighbours = grid.list_neighbours(index, [(-1, 0, 1) if width else (0,) for width in halo])
        inputs = [borders[other] for other in neighbours]
        results[index] = graph.add_task(
            _process_window, chunks[index], inputs, window, box, grid.periods, function, *arguments
        )
    return results


def _process_window(
    chunk: NDArray[Any],
    borders: list[list[Piece]],
    window: Box,
    box: Box,
    periods: Periods,
    function: Callable[..., Any],
    *arguments: Any,
) -> Any:
    values = assemble_window([[(box, chunk)], *borders], window, periods) if borders else chunk
    return function(values, window, box, *arguments)
