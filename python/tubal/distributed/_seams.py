"""The lasso on tiles, by block coordinate descent with overlapping blocks (the alternating Schwarz method).

A round solves each tile's interior, and then strips across the seams: first those between two tiles, then those where
four meet, and so on. The blocks of one phase share no sample, so they run in parallel and the objective never rises.
"""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef
from numpy.typing import NDArray

from tubal._convolutional.codes import ConvolutionalCodes
from tubal._convolutional.coding import encode_signals
from tubal._warnings import record_warnings
from tubal.distributed._entries import Entries, reconstruct_signals, select_border
from tubal.distributed._graph import Graph, Index
from tubal.distributed._signals import to_masked_signals
from tubal.distributed._tiles import Box, Grid, Periods, Piece, assemble_window, cut_borders, to_slices

# The weight of a code that must stay zero.
_PROHIBITIVE_WEIGHT = 1e30

# Up to this total size, the signals' borders stay in memory during a round. Otherwise each phase reads them again.
_MAX_BORDER_BYTES = 64 << 20


class Metrics(NamedTuple):
    """Sums over tiles. One tile's include the changes in its strips, so only their total has a meaning."""

    signal_energy: float = 0
    residual_energy: float = 0
    penalty: float = 0
    # The decrease of the objective that the last round left to the interiors.
    remaining_decrease: float = 0
    unconverged_count: int = 0
    non_zero_count: int = 0

    @property
    def objective(self) -> float:
        return self.residual_energy / 2 + self.penalty


def _sum_metrics(parts: Sequence[Metrics]) -> Metrics:
    return Metrics(*map(sum, zip(*parts)))


class Tile(NamedTuple):
    """The codes whose first element is in a tile, or in a strip."""

    entries: Entries
    metrics: Metrics


@dataclass(frozen=True)
class Problem:
    """What every task needs to know. `options` are those of `encode_signals`, except `weights` and `boundary`."""

    model: dict[str, Any]
    options: dict[str, Any]
    weights: NDArray[Any] | None
    shape: tuple[int, ...]
    periods: Periods

    @property
    def margins(self) -> tuple[int, ...]:
        """The number of samples that a code affects after its own, along each axis."""
        return 0, 0, *(length - 1 for length in self.model["components"].shape[2:])

    def to_code_box(self, box: Box) -> Box:
        return box[0], range(self.model["components"].shape[1]), *box[2:]

    def get_owned_box(self, box: Box) -> Box:
        """Return the codes that belong to the tile `box`. The first tile has those before an open boundary."""
        spans = zip(self.to_code_box(box), self.margins, self.periods)
        return tuple(
            range(-margin, span.stop) if span.start == 0 and not period else span for span, margin, period in spans
        )

    def get_interior_box(self, box: Box) -> Box:
        """Return the codes of the tile `box` that affect no other tile."""
        spans = zip(self.get_owned_box(box), self.margins, self.shape, self.periods)
        return tuple(
            span if span.stop == length and (span.start == 0 or not period) else range(span.start, span.stop - margin)
            for span, margin, length, period in spans
        )

    def get_window(self, block: Box) -> Box:
        """Return the samples that the codes of `block` affect."""
        spans = zip(block[2:], self.margins[2:], self.periods[2:])
        extent = [
            span if len(span) == period else range(span.start, span.stop + margin) for span, margin, period in spans
        ]
        return block[0], range(self.shape[1]), *extent

    def solve(self, values: NDArray[Any], **options: Any) -> tuple[ConvolutionalCodes, int]:
        """Return the circular codes of `values`, and the number of solves that stopped at their limit."""
        signals = to_masked_signals(values)
        if signals is None:
            shape = (len(values), self.model["components"].shape[1], *values.shape[2:])
            return ConvolutionalCodes(shape, dtype=values.dtype), 0
        defaults = {"weights": self.weights, "boundary": "circular", "limit_name": "max_iter"}
        with record_warnings() as warnings:
            return encode_signals(self.model, signals, **defaults | self.options | options), len(warnings)

    def compute_residual(self, values: NDArray[Any], entries: Entries, window: Box) -> NDArray[Any]:
        """Return `values` minus the reconstruction from `entries`, with NaN at the missing values."""
        return values - reconstruct_signals(entries, window, self.periods, self.model["components"])

    def compute_penalty(self, entries: Entries) -> float:
        magnitudes = np.abs(entries.values).astype(np.float64)
        weighted = magnitudes if self.weights is None else magnitudes * self.weights[entries.coordinates[1]]
        ridge = self.options["ridge"] or 0
        return float(self.options["alpha"] * weighted.sum() + ridge / 2 * np.vdot(magnitudes, magnitudes))


def _compute_energy(values: NDArray[Any]) -> float:
    """Return the sum of the squared magnitudes of the values that are not NaN."""
    magnitudes = np.abs(values).ravel()
    np.fmax(magnitudes, 0, out=magnitudes)
    return float(np.einsum("i,i", magnitudes, magnitudes, dtype=np.float64))


def _encode_tile(chunk: NDArray[Any], box: Box, problem: Problem) -> Tile:
    """Encode a tile alone, with unknown values around it, and keep the codes of its interior."""
    spans = zip(box, problem.margins, problem.periods)
    margins = tuple(0 if len(span) == period else margin for span, margin, period in spans)
    padded_box = tuple(range(span.start - margin, span.stop) for span, margin in zip(box, margins))
    padding = [(margin, 0) for margin in margins]
    codes, unconverged_count = problem.solve(np.pad(chunk, padding, constant_values=np.nan) if any(margins) else chunk)
    # Only an axis that is not split wraps around.
    periods = tuple(None if margin else period for margin, period in zip(margins, problem.periods))
    entries = Entries.from_sparse(codes, problem.to_code_box(padded_box), periods)
    interior = problem.get_interior_box(box)
    signal_energy = _compute_energy(chunk)
    residual_energy = signal_energy * (codes.relative_error or 0) ** 2

    # Removing the other codes changes the residual only in disjoint slabs at the tile's ends.
    border = select_border(entries, box, tuple(2 * margin for margin in margins))
    remainder = list(box)
    for axis, margin in enumerate(margins):
        if margin and box[axis] != range(problem.shape[axis]):
            for span in (box[axis][:margin], box[axis][-margin:]):
                slab = (*remainder[:axis], span, *remainder[axis + 1 :])
                for sign, part in ((1, border.crop(interior, periods)), (-1, border)):
                    reconstruction = reconstruct_signals(part, slab, periods, problem.model["components"])
                    residual_energy += sign * _compute_energy(chunk[to_slices(slab, box)] - reconstruction)
            remainder[axis] = box[axis][margin:-margin]
    entries = entries.crop(interior, periods)
    metrics = Metrics(signal_energy, residual_energy, problem.compute_penalty(entries), 0, unconverged_count)
    return Tile(entries, metrics)


def _solve_block(
    borders: list[list[Piece]],
    codes: list[Entries],
    block: Box,
    seam_axes: tuple[int, ...],
    overlaps: tuple[int, ...],
    problem: Problem,
) -> Tile:
    """Return the best codes in `block` with all others fixed, and the change of the metrics."""
    periods = problem.periods
    window = problem.get_window(block)
    code_window = problem.to_code_box(window)
    entries = Entries.concatenate(codes)
    is_free = entries.flag_inside(block, periods)
    start = entries.select(is_free)
    target = problem.compute_residual(assemble_window(borders, window, periods), entries.select(~is_free), window)
    weights = np.full((1, 1, *target.shape[2:]), _PROHIBITIVE_WEIGHT, target.real.dtype)
    weights[0, 0][to_slices(block, code_window)[2:]] = 1
    if problem.weights is not None:
        factors = problem.weights.reshape(-1, *[1] * (target.ndim - 2))
        weights = np.where(weights == 1, factors.astype(weights.dtype), weights)
    solution, unconverged_count = problem.solve(target, weights=weights, init=start.to_sparse(code_window, periods))
    result = Entries.from_sparse(solution, code_window, periods)

    old_residual = problem.compute_residual(target, start, window)
    new_residual = problem.compute_residual(target, result, window)
    # The fixed codes were optimal for the old residual. Solving for them alone would gain at most half the energy of
    # the change in the samples that they affect. The ends of a strip are left to the blocks of later phases.
    middle = [slice(None)] * target.ndim
    inner = [slice(None)] * target.ndim
    for axis, overlap in enumerate(overlaps):
        if axis in seam_axes:
            inner[axis] = slice(problem.margins[axis], len(block[axis]))
        elif overlap:
            middle[axis] = slice(overlap, len(block[axis]) - overlap)
    change = (new_residual - old_residual)[tuple(middle)]
    change[tuple(inner)] = 0
    metrics = Metrics(
        residual_energy=_compute_energy(new_residual) - _compute_energy(old_residual),
        penalty=problem.compute_penalty(result) - problem.compute_penalty(start),
        remaining_decrease=_compute_energy(change) / 2,
        unconverged_count=unconverged_count,
    )
    return Tile(result, metrics)


def _solve_interior(chunk: NDArray[Any], tile: Tile, codes: list[Entries], box: Box, problem: Problem) -> Tile:
    block = problem.get_interior_box(box)
    solution = _solve_block([[(box, chunk)]], [tile.entries, *codes], block, (), (), problem)
    tile = Tile(tile.entries, tile.metrics._replace(remaining_decrease=0, unconverged_count=0))
    return _replace_blocks(tile, [solution], (block,), box, problem)


def _replace_blocks(tile: Tile, solutions: list[Tile], blocks: tuple[Box, ...], box: Box, problem: Problem) -> Tile:
    """Return the tile `box` with the codes of `blocks` from `solutions`, and the metrics of those that end in it."""
    owned_box = problem.get_owned_box(box)
    is_replaced = np.zeros(len(tile.entries.values), bool)
    parts = []
    metrics = [tile.metrics]
    for solution, block in zip(solutions, blocks):
        is_replaced |= tile.entries.flag_inside(block, problem.periods)
        parts.append(solution.entries.crop(owned_box, problem.periods))
        if all(span[-1] in owned for span, owned in zip(block, owned_box)):
            metrics.append(solution.metrics)
    return Tile(Entries.concatenate([tile.entries.select(~is_replaced), *parts]), _sum_metrics(metrics))


def select_tile_border(tile: Tile, box: Box, widths: tuple[int, ...]) -> Entries:
    return select_border(tile.entries, box, widths)


def _get_metrics(tile: Tile) -> Metrics:
    return tile.metrics._replace(non_zero_count=len(tile.entries.values))


def persist_tiles(graph: Graph, tiles: dict[Index, TaskRef]) -> tuple[Graph, Metrics]:
    """Wait for `tiles`, and return the graph that holds them, and their metrics."""
    total = graph.add_reduction(_sum_metrics, [graph.add_task(_get_metrics, tile) for tile in tiles.values()])
    graph = graph.persist([*tiles.values(), total])
    return graph, graph.compute([total])[0]


class Round:
    """One round, whose strips extend `overlap_factor` filter lengths into the interiors."""

    def __init__(self, graph: Graph, signals: da.Array, overlap_factor: int, problem: Problem) -> None:
        self._signals = signals
        self._grid = Grid(signals, problem.periods)
        self._problem = problem
        self._start_graph(graph)
        # Along an axis on which filters have length 1, tiles are independent.
        margins = self._grid.restrict_to_split_axes(problem.margins)
        self._overlaps = tuple(
            margin and min(overlap_factor * (margin + 1), min(lengths) // 2 - margin)
            for margin, lengths in zip(margins, signals.chunks)
        )
        self._signal_widths = tuple(map(operator.add, self._overlaps, margins))
        self._code_widths = tuple(map(operator.add, self._signal_widths, margins))
        self._seam_axes = [axis for axis, margin in enumerate(margins) if margin]

    def run(self, tiles: dict[Index, TaskRef] | None) -> tuple[Graph, dict[Index, TaskRef], Metrics]:
        """Return the tiles after this round, from those of the previous one if there was one."""
        tiles = self._add_interiors(tiles)
        border_fraction = np.sum(2 * np.multiply(self._signal_widths, self._grid.counts) / self._grid.shape)
        keeps_borders = border_fraction * self._signals.nbytes <= _MAX_BORDER_BYTES
        borders = self._add_signal_borders(self._seam_axes) if keeps_borders else {}
        for count in range(len(self._seam_axes)):
            for axes in itertools.combinations(self._seam_axes, count + 1):
                if not keeps_borders:
                    self._start_graph(persist_tiles(self._graph, tiles)[0])
                    borders = self._add_signal_borders(axes[:1])
                tiles = self._add_strips(tiles, borders, axes)
        graph, metrics = persist_tiles(self._graph, tiles)
        return graph, tiles, metrics

    def _start_graph(self, graph: Graph) -> None:
        self._graph = graph
        self._chunks = graph.add_array(self._signals)
        self._shared_problem = graph.add_value(self._problem)

    def _add_signal_borders(self, axes: Sequence[int]) -> dict[Index, TaskRef]:
        widths = tuple(width if axis in axes else 0 for axis, width in enumerate(self._signal_widths))
        return {
            index: self._graph.add_task(cut_borders, chunk, self._grid.get_box(index), widths)
            for index, chunk in self._chunks.items()
        }

    def _list_tiles_before(self, index: Index, axes: Sequence[int]) -> list[Index]:
        return self._grid.list_neighbours(index, [(-1, 0) if axis in axes else (0,) for axis in range(len(index))])

    def _add_code_borders(self, tiles: dict[Index, TaskRef]) -> dict[Index, TaskRef]:
        return {
            index: self._graph.add_task(select_tile_border, tile, self._grid.get_box(index), self._code_widths)
            for index, tile in tiles.items()
        }

    def _add_interiors(self, tiles: dict[Index, TaskRef] | None) -> dict[Index, TaskRef]:
        code_borders = self._add_code_borders(tiles or {})
        results = {}
        for index, chunk in self._chunks.items():
            box = self._grid.get_box(index)
            if tiles is None:
                results[index] = self._graph.add_task(_encode_tile, chunk, box, self._shared_problem)
            else:
                codes = [code_borders[other] for other in self._list_tiles_before(index, self._seam_axes)]
                results[index] = self._graph.add_task(
                    _solve_interior, chunk, tiles[index], codes, box, self._shared_problem
                )
        return results

    def _add_strips(
        self, tiles: dict[Index, TaskRef], borders: dict[Index, TaskRef], axes: tuple[int, ...]
    ) -> dict[Index, TaskRef]:
        """Solve the block that straddles the start of each tile along `axes`, and is in its interior along the rest."""
        graph = self._graph
        code_borders = self._add_code_borders(tiles)
        solutions: dict[Index, list[TaskRef]] = {index: [] for index in tiles}
        blocks: dict[Index, list[Box]] = {index: [] for index in tiles}
        for index in tiles:
            if any(index[axis] == 0 and not self._grid.periods[axis] for axis in axes):
                continue
            spans = list(self._problem.get_interior_box(self._grid.get_box(index)))
            for axis in axes:
                start = spans[axis].start
                overlap = self._overlaps[axis]
                spans[axis] = range(start - self._problem.margins[axis] - overlap, start + overlap)
            block = tuple(spans)
            covered = [index, *self._list_tiles_before(index, axes)]
            codes = [code_borders[other] for other in [index, *self._list_tiles_before(index, self._seam_axes)]]
            signals = [borders[other] for other in covered]
            solution = graph.add_task(_solve_block, signals, codes, block, axes, self._overlaps, self._shared_problem)
            for other in covered:
                solutions[other].append(solution)
                blocks[other].append(block)
        return {
            index: graph.add_task(
                _replace_blocks,
                tile,
                solutions[index],
                tuple(blocks[index]),
                self._grid.get_box(index),
                self._shared_problem,
            )
            for index, tile in tiles.items()
        }
