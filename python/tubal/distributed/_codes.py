"""Convolutional codes in the memory of Dask's workers."""

import math
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import IO, Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import TaskRef
from numpy.typing import NDArray
from scipy.sparse import coo_array, get_index_dtype, save_npz

from tubal import _native
from tubal._convolutional.codes import ConvolutionalCodes, to_library_codes
from tubal.distributed._entries import Entries, reconstruct_signals
from tubal.distributed._files import replace_atomically
from tubal.distributed._graph import Graph, Index
from tubal.distributed._seams import Metrics, Problem, Tile, select_tile_border
from tubal.distributed._signals import preprocess_tiles
from tubal.distributed._tiles import Box, Grid, gather_array

# Events are merged from the codes within this many filter lengths of their tile.
_EVENT_HALO_FACTOR = 32


class DistributedCodes:
    """The result of `conv_sparse_encode` or `transform`: sparse codes, in tiles that stay on the workers.

    Attributes
    ----------
    shape : tuple of int
        ``(n_samples, n_components, *extent)``. With an open boundary, each extent is ``atom_shape - 1`` longer.
    dtype : numpy.dtype
        The type of the coefficients.
    nnz : int
        The number of non-zero codes.
    alpha : float
        The regularization weight.
    boundary : {"circular", "open"}
        The boundary condition.
    objective, relative_error : float or None
        As in `tubal.ConvolutionalCodes`. They are None for a model of the waveform search.
    n_iter : int
        The number of rounds.
    """

    def __init__(
        self,
        graph: Graph,
        tiles: dict[Index, TaskRef],
        signals: da.Array,
        problem: Problem,
        pilot: ConvolutionalCodes,
        metrics: Metrics,
        round_count: int,
    ) -> None:
        self._graph = graph
        self._tiles = tiles
        self._grid = Grid(signals, problem.periods)
        self._signals = signals
        self._problem = problem
        self._fingerprint = pilot.fingerprint
        self._removed_parts = [name for name in ("gain", "offset") if getattr(pilot, name) is not None]
        self.shape = tuple(map(len, problem.get_owned_box(tuple(map(range, signals.shape)))))
        self.dtype = signals.dtype
        self.nnz = metrics.non_zero_count
        self.alpha = pilot.alpha
        self.boundary = pilot.boundary
        self.n_iter = round_count
        self.objective: float | None = None
        self.relative_error: float | None = None
        if problem.model.get("calibration") is None:
            self.objective = metrics.objective
            self.relative_error = math.sqrt(max(metrics.residual_energy, 0) / (metrics.signal_energy or math.inf))

    def __repr__(self) -> str:
        return f"DistributedCodes(shape={self.shape}, nnz={self.nnz}, n_tiles={len(self._tiles)})"

    def compute(self) -> ConvolutionalCodes:
        """Gather the codes, and the dense `offset` and `gain` of any preprocessing.

        Returns
        -------
        ConvolutionalCodes
            A `scipy.sparse.coo_array`, as `tubal.conv_sparse_encode` returns.
        """
        tiles = self._graph.compute(list(self._tiles.values()))
        codes = ConvolutionalCodes(_to_whole_array(Entries.concatenate([tile.entries for tile in tiles]), self.shape))
        for name in ("alpha", "boundary", "objective", "relative_error", "n_iter"):
            setattr(codes, name, getattr(self, name))
        codes.fingerprint = self._fingerprint
        for name in self._removed_parts:
            setattr(codes, name, gather_array(preprocess_tiles(self._signals, self._problem.model, name)))
        return codes

    def to_delayed(self) -> list[Delayed]:
        """Return the codes of each tile.

        Returns
        -------
        list of dask.delayed.Delayed
            Each gives a `scipy.sparse.coo_array` of the whole `shape`. Their sum is the codes.
        """
        graph = Graph(self._graph)
        return graph.to_delayed([graph.add_task(_convert_tile, tile, self.shape) for tile in self._tiles.values()])

    def to_dask_array(self) -> da.Array:
        """Return the codes as a lazy dense array, for `to_zarr` or `to_hdf5`.

        Returns
        -------
        dask.array.Array
            It has one chunk for each component and tile.
        """
        graph = Graph(self._graph)
        # The codes before an open boundary are a last chunk, whose entries the first tile holds.
        spans = [self._grid.list_spans(axis) for axis in range(len(self.shape))]
        spans[1] = [range(index, index + 1) for index in range(self.shape[1])]
        for axis in range(2, len(self.shape)):
            if margin := self.shape[axis] - self._grid.shape[axis]:
                spans[axis].append(range(-margin, 0))
        blocks = {}
        for index in np.ndindex(*map(len, spans)):
            tile = self._tiles[tuple(item % count for item, count in zip(index, self._grid.counts))]
            box = tuple(axis_spans[item] for axis_spans, item in zip(spans, index))
            blocks[index] = graph.add_task(_densify_tile, tile, box)
        return graph.to_array(blocks, tuple(tuple(map(len, axis_spans)) for axis_spans in spans), self.dtype)

    def decode(self) -> da.Array:
        """Return the lazy reconstruction, with what preprocessing removed.

        Returns
        -------
        dask.array.Array
            An array of the signals' shape, with their missing values filled. If preprocessing removed an offset, a
            chunk with no known value nearby has none, and is NaN.
        """
        graph = Graph(self._graph)
        problem = graph.add_value(self._problem)
        neighbours = self._add_neighbours(graph, self._problem.margins, (-1, 0))
        blocks = {
            index: graph.add_task(_decode_tile, tile, neighbours[index], self._grid.get_box(index), problem)
            for index, tile in self._tiles.items()
        }
        signals = graph.to_array(blocks, self._signals.chunks, self.dtype)
        for name in self._removed_parts:
            part = preprocess_tiles(self._signals, self._problem.model, name)
            signals = signals * part if name == "gain" else signals + part
        return signals

    def find_events(self) -> da.Array:
        """Return the lazy table of `ConvolutionalDictionaryLearning.find_events`, for signals with one extent.

        Returns
        -------
        dask.array.Array
            A structured array with chunks of unknown size, sorted by signal and position.
        """
        graph = Graph(self._graph)
        tables = self._add_events(graph)
        dtype = _list_events(coo_array((1, *self.shape[1:]), dtype=self.dtype), self._problem).dtype
        blocks: dict[Index, TaskRef] = {(index,): table for index, table in enumerate(tables)}
        return graph.to_array(blocks, ((np.nan,) * len(tables),), dtype)

    def save(self, directory: str | PathLike[str]) -> list[Path]:
        """Write each array of `to_delayed` from its worker, for `scipy.sparse.load_npz`.

        Parameters
        ----------
        directory : str or path-like
            A directory that all workers can write to. It is created, and must not hold other codes.

        Returns
        -------
        list of pathlib.Path
            The files, ``codes-0.npz`` and so on.
        """
        graph = Graph(self._graph)
        arrays = [graph.add_task(_convert_tile, tile, self.shape) for tile in self._tiles.values()]
        return _write_parts(graph, arrays, save_npz, Path(directory), "codes-{}.npz")

    def save_events(self, directory: str | PathLike[str]) -> list[Path]:
        """Write each chunk of `find_events` from its worker, as a CSV table.

        Parameters
        ----------
        directory : str or path-like
            A directory that all workers can write to. It is created, and must not hold other events.

        Returns
        -------
        list of pathlib.Path
            The files, ``events-0.csv`` and so on, in the order of the events.
        """
        graph = Graph(self._graph)
        return _write_parts(graph, self._add_events(graph), _write_table, Path(directory), "events-{}.csv")

    def _add_neighbours(
        self, graph: Graph, widths: tuple[int, ...], steps: tuple[int, ...]
    ) -> dict[Index, list[TaskRef]]:
        """Return, for each tile, the codes within `widths` of the ends of the tiles that are `steps` away."""
        grid = self._grid
        borders = {
            index: graph.add_task(select_tile_border, tile, grid.get_box(index), widths)
            for index, tile in self._tiles.items()
        }
        steps_by_axis = [steps if width else (0,) for width in widths]
        return {index: [borders[other] for other in grid.list_neighbours(index, steps_by_axis)] for index in grid}

    def _add_events(self, graph: Graph) -> list[TaskRef]:
        if len(self.shape) != 3:
            raise ValueError(f"the codes have shape {self.shape}, but events need one extent")
        problem = graph.add_value(self._problem)
        halo = _EVENT_HALO_FACTOR * (self._problem.margins[2] + 1)
        neighbours = self._add_neighbours(graph, (0, 0, halo), (-1, 0, 1))
        table_by_start = {}
        for index, tile in self._tiles.items():
            samples, _, times = self._grid.get_box(index)
            is_whole = self._grid.counts[2] == 1
            for span in [samples] if is_whole else [range(sample, sample + 1) for sample in samples]:
                box = (span, range(self.shape[1]), times)
                table = graph.add_task(_find_tile_events, tile, neighbours[index], box, self.shape, problem)
                table_by_start[span.start, times.start] = table
        return [table_by_start[start] for start in sorted(table_by_start)]


def _to_whole_array(entries: Entries, shape: tuple[int, ...]) -> coo_array:
    coordinates = tuple(
        np.mod(positions, length, dtype=np.intp) for positions, length in zip(entries.coordinates, shape)
    )
    index_type = get_index_dtype(maxval=max(*shape, len(entries.values)))
    return coo_array((entries.values, tuple(positions.astype(index_type) for positions in coordinates)), shape)


def _convert_tile(tile: Tile, shape: tuple[int, ...]) -> coo_array:
    return _to_whole_array(tile.entries, shape)


def _densify_tile(tile: Tile, box: Box) -> NDArray[Any]:
    periods = (None,) * len(box)
    return tile.entries.crop(box, periods).to_sparse(box, periods).toarray()


def _decode_tile(tile: Tile, neighbours: list[Entries], box: Box, problem: Problem) -> NDArray[Any]:
    entries = Entries.concatenate([tile.entries, *neighbours])
    return reconstruct_signals(entries, box, problem.periods, problem.model["components"])


def _find_tile_events(
    tile: Tile, neighbours: list[Entries], box: Box, shape: tuple[int, ...], problem: Problem
) -> NDArray[np.void]:
    entries = Entries.concatenate([tile.entries, *neighbours]).crop(box[:1], (None,))
    table = _list_events(_to_whole_array(entries, shape), problem)
    return table[(table["position"] >= box[2].start) & (table["position"] < box[2].stop)]


def _list_events(codes: coo_array, problem: Problem) -> NDArray[np.void]:
    fields = to_library_codes(codes, "codes", "circular" if problem.periods[2] else "open")
    columns = _native.find_events(problem.model, fields, {})
    dtype = np.dtype([(name, column.dtype) for name, column in columns.items()])
    return np.rec.fromarrays(list(columns.values()), dtype).view(dtype, np.ndarray)


def _write_table(file: IO[bytes], table: NDArray[np.void]) -> None:
    np.savetxt(file, table, fmt="%s", delimiter=",", header=",".join(table.dtype.names or ()), comments="")


def _write_parts(
    graph: Graph, parts: list[TaskRef], write: Callable[[IO[bytes], Any], None], directory: Path, pattern: str
) -> list[Path]:
    directory = directory.absolute()
    if existing := next(directory.glob(pattern.format("*")), None):
        raise FileExistsError(f"`directory` already has {existing}, which would mix with the new files")
    directory.mkdir(parents=True, exist_ok=True)
    paths = [directory / pattern.format(str(index).zfill(len(str(len(parts) - 1)))) for index in range(len(parts))]
    graph.compute([graph.add_task(_write_part, part, write, path) for part, path in zip(parts, paths)])
    return paths


def _write_part(part: Any, write: Callable[[IO[bytes], Any], None], path: Path) -> None:
    with replace_atomically(path) as temporary_path, open(temporary_path, "wb") as file:
        write(file, part)
