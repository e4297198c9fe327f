"""Convolutional dictionary learning on Dask arrays."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef
from numpy.typing import ArrayLike, NDArray

from tubal import _native
from tubal._progress import show_progress
from tubal._warnings import record_warnings
from tubal.distributed import _signals
from tubal.distributed._checkpoint import describe_job, read_checkpoint, write_checkpoint
from tubal.distributed._graph import Graph
from tubal.distributed._sklearn import validate_estimator, warn_not_converged

if TYPE_CHECKING:
    from tubal._convolutional.estimator import ConvolutionalDictionaryLearning

# The iteration limit of the estimator.
_DEFAULT_ITERATION_LIMIT = 200

# The number of iterations on one set of crops, as in one process.
_ITERATIONS_PER_STAGE = 25

# The number of iterations in one graph, after which the client sees the filters.
_ITERATIONS_PER_GRAPH = 10

# The training set is divided into batches of this many positions, within the limits of their count. A batch is one task
# in each iteration. The count does not depend on the cluster, so neither does the result.
_POSITIONS_PER_BATCH = 1 << 17
_MIN_BATCH_COUNT = 8
_MAX_BATCH_COUNT = 256

# With a given alpha, the initial filters come from the default sample divided by this.
_SMALL_SAMPLE_DIVISOR = 8

# The limits of the sample of the waveform search, as in one process.
_MAX_SEARCH_POSITIONS = 1 << 22
_MAX_SEARCH_VALUES = 1 << 25


def fit(
    model: ConvolutionalDictionaryLearning,
    X: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    max_positions: int | None = None,
    checkpoint: str | PathLike[str] | None = None,
) -> ConvolutionalDictionaryLearning:
    """Learn one model from all chunks of an array.

    The signals and their codes stay on the workers. In each iteration, those receive the filters and return a
    gradient. A chunk that does not span its signal is learned with an open boundary, so no codes are exchanged.

    The client reads one sample of at most 64 MiB, for `alpha_` and the initial filters. The waveform search,
    which is the default for recordings without `alpha`, samples its data in one process too, and so runs on the client.

    Parameters
    ----------
    model : ConvolutionalDictionaryLearning
        The estimator to fit, in place. Its solver must be the default.
    X : dask.array.Array or array_like of shape (n_samples, n_channels, *extent)
        The signals, in any chunks. A zarr array or an HDF5 dataset is chunked automatically. NaN is missing.
    mask : dask.array.Array or array_like, optional
        True at the missing values. It is broadcast to `X`.
    max_positions : int, optional
        The largest `X`, in samples times extent, that is learned whole. A larger one is learned from crops with half
        as many positions, which are spread evenly over the chunks and replaced every 25 iterations. The default is
        2**20, as in one process, or 64 MiB. Raise it with the size of the cluster, whose memory must hold that many.
    checkpoint : str or path-like, optional
        A ``.npz`` file on the client that is replaced every 10 iterations, and that `tubal.load` reads. If it exists,
        learning resumes from it, and `max_iter` includes its iterations. It must belong to the same data.

    Returns
    -------
    ConvolutionalDictionaryLearning
        `model`.

    Warns
    -----
    ConvergenceWarning
        If learning from all of `X` stops at `max_iter`.

    Examples
    --------
    >>> import dask.array as da, numpy as np, tubal.distributed
    >>> X = np.zeros((4, 1, 100))
    >>> X[:, 0, 20:23] = X[:, 0, 70:73] = [1, 3, 2]
    >>> model = tubal.ConvolutionalDictionaryLearning(1, 8, alpha=0.1, preprocess="none", random_state=0)
    >>> model = tubal.distributed.fit(model, da.from_array(X, (2, 1, 50)))
    >>> model.find_events(X[:1])["position"]
    array([21, 71])
    """
    from tubal._base import draw_seed, validate_model_path
    from tubal._convolutional.inputs import build_filter_banks

    validate_estimator(model)
    if model.solver == "admm":
        raise ValueError("`solver` is 'admm', but distributed learning requires 'descent'")
    if max_positions is not None and operator.index(max_positions) < 1:
        raise ValueError(f"`max_positions` is {max_positions}, but must be positive")
    X = _signals.to_signals(X)
    if X.dtype.kind == "c":
        raise ValueError("`X` is complex, but distributed learning requires real signals")
    banks = build_filter_banks(model.n_components, model.atom_shape, X.ndim - 2)
    atom_shape = [max(lengths) for lengths in zip(*(bank["atom_shape"] for bank in banks))]
    min_extent = [_signals.MIN_TILE_FACTOR * length for length in atom_shape]
    tiles = _signals.to_tiles(X, mask, min_extent, _signals.select_dtype(X.dtype))

    path = None
    if checkpoint is not None:
        validate_model_path(checkpoint)
        path = Path(checkpoint)
    job = describe_job(model, X.shape)
    limits = [None if limit is None else float(limit) for limit in (model.max_iter, model.tol)]
    is_resumed = False
    if path is not None and path.exists():
        trained, progress = read_checkpoint(path, job)
        has_same_limits = progress["limits"] == limits
        # A waveform search has no state to continue from.
        is_resumed = has_same_limits or trained["calibration"] is None
        progress |= {"limits": limits, "is_final": progress["is_final"] and has_same_limits}
    if not is_resumed:
        seed = draw_seed(model.random_state)
        trained, objectives = _learn_from_sample(model, tiles, atom_shape, seed)
        progress = {"job": job, "seed": seed, "objectives": objectives, "is_final": trained["calibration"] is not None}
        progress["limits"] = limits
        if path is not None:
            write_checkpoint(path, trained, progress)
    limit = _DEFAULT_ITERATION_LIMIT if model.max_iter is None else model.max_iter
    if not progress["is_final"] and len(progress["objectives"]) < limit:
        options = model.get_params() | {"banks": banks, "seed": 0, "max_iter": limit, "n_jobs": None, "dict_init": None}
        options |= {"random_state": None}
        position_limit = max_positions or _signals.compute_position_limit(tiles)
        with show_progress("learning", model.verbose) as report_progress:
            for components in _run_stages(trained, tiles, options, position_limit, progress):
                trained["components"] = components
                if path is not None:
                    write_checkpoint(path, trained, progress)
                if report_progress is not None:
                    report_progress(len(progress["objectives"]), limit, progress["objectives"][-1])
    model._set_model(trained, progress["objectives"])
    model.extent_ = X.shape[2:]
    return model


def _learn_from_sample(
    model: ConvolutionalDictionaryLearning, tiles: da.Array, atom_shape: list[int], seed: int
) -> tuple[dict[str, Any], list[float]]:
    """Return the library's model after one iteration on a sample, or the result and the objectives of a search.

    That iteration validates the parameters, and resolves all that depends on the data.
    """
    from sklearn.base import clone

    iteration_limit = 1 if model.max_iter is None else min(model.max_iter, 1)
    pilot = clone(model).set_params(random_state=seed, max_iter=iteration_limit, verbose=False)
    position_count = _signals.compute_position_limit(tiles)
    with record_warnings():
        if model.alpha is not None:
            # A small sample suffices, unless it has no signal above `alpha`. The full one repeats any other error.
            with contextlib.suppress(ValueError):
                pilot.fit(_signals.gather_sample(tiles, atom_shape, position_count // _SMALL_SAMPLE_DIVISOR, seed))
        if not pilot.__sklearn_is_fitted__():
            pilot.fit(_signals.gather_sample(tiles, atom_shape, position_count, seed))
    if pilot.calibration_ is None:
        return pilot._build_model(), []
    position_count = min(_MAX_SEARCH_POSITIONS, _MAX_SEARCH_VALUES // tiles.shape[1])
    pilot.set_params(max_iter=model.max_iter, verbose=model.verbose)
    pilot.fit(_signals.gather_sample(tiles, atom_shape, position_count, seed))
    return pilot._build_model(), pilot.objectives_.tolist()


def _run_stages(
    trained: dict[str, Any], tiles: da.Array, options: dict[str, Any], position_limit: int, progress: dict[str, Any]
) -> Iterator[NDArray[Any]]:
    """Yield the library's filters after each graph of iterations, and update `progress`."""
    objectives = progress["objectives"]
    components = trained["components"]
    is_cropped = _signals.count_positions(tiles.shape) > position_limit
    crop_shape = _signals.compute_crop_shape(tiles, components.shape[2:])
    is_truncated = crop_shape[2:] != tiles.shape[2:] if is_cropped else math.prod(tiles.numblocks[2:]) > 1
    boundary = "open" if is_truncated else trained["boundary"]
    while not progress["is_final"] and len(objectives) < options["max_iter"]:
        graph = Graph()
        first_iteration = len(objectives)
        if is_cropped:
            position_count = position_limit // 2
            generator = np.random.default_rng([progress["seed"], first_iteration])
            pieces = _signals.add_crops(graph, tiles, crop_shape, position_count, generator)
            last_iteration = min(first_iteration + _ITERATIONS_PER_STAGE, options["max_iter"])
        else:
            position_count = _signals.count_positions(tiles.shape)
            pieces = list(graph.add_array(tiles).values())
            last_iteration = options["max_iter"]
        start = trained | {"components": components, "boundary": boundary}
        stage_options = options | {"start": start, "previous_iterations": first_iteration}
        batch_count = min(len(pieces), _MAX_BATCH_COUNT, max(_MIN_BATCH_COUNT, position_count // _POSITIONS_PER_BATCH))
        for state in _run_stage(graph, pieces, batch_count, stage_options, last_iteration - first_iteration):
            objectives[first_iteration:] = (state["objectives"] * np.square(trained["peak"] or 1.0)).tolist()
            progress["is_final"] = state["has_converged"]
            components = state["filters"].reshape(components.shape).astype(components.dtype)
            yield components
    if not (is_cropped or progress["is_final"]):
        message = f"learning stopped after {len(objectives)} iterations, before it converged: raise `max_iter`"
        warn_not_converged(message)


def _run_stage(
    graph: Graph, pieces: list[TaskRef], batch_count: int, options: dict[str, Any], iteration_count: int
) -> Iterator[dict[str, Any]]:
    """Yield the library's state after each graph of iterations on `pieces`."""
    shared_options = graph.add_value(options)
    batches = [
        graph.add_task(_prepare_batch, pieces[index::batch_count], shared_options, slot=index)
        for index in range(batch_count)
    ]
    results: list[Any] = [({}, None)] * batch_count
    state: dict[str, Any] = {}
    for start in range(0, iteration_count, _ITERATIONS_PER_GRAPH):
        shared_state = graph.add_value(state)
        for _ in range(min(_ITERATIONS_PER_GRAPH, iteration_count - start)):
            results = [
                graph.add_task(_refine_codes, batch, result, shared_state, shared_options, slot=index)
                for index, (batch, result) in enumerate(zip(batches, results))
            ]
            # A task of its own extracts the statistics, so that the codes stay on their worker.
            statistics = [
                graph.add_task(operator.getitem, result, 1, slot=index) for index, result in enumerate(results)
            ]
            total = graph.add_reduction(_sum_statistics, statistics)
            shared_state = graph.add_task(_update_filters, total, shared_state, shared_options)
        graph = graph.persist([shared_options, *batches, *results, shared_state])
        [state] = graph.compute([shared_state])
        yield state
        if state["has_stopped"]:
            return


def _prepare_batch(pieces: list[NDArray[Any]], options: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the preprocessed signals of `pieces`, as the library takes them."""
    batch = []
    for signals in filter(None, map(_signals.to_masked_signals, pieces)):
        values = _native.preprocess_signals(options["start"], signals, {})["values"]
        batch.append({"X": values, "mask": None if signals["mask"] is None else np.ascontiguousarray(signals["mask"])})
    return batch


def _refine_codes(
    batch: list[dict[str, Any]], previous: tuple[Any, Any], state: dict[str, Any], options: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    if state.get("has_stopped") or not batch:
        return {}, None
    return _native.refine_codes(batch, previous[0], state, options)


def _sum_statistics(parts: list[dict[str, Any] | None]) -> dict[str, Any] | None:
    present = [part for part in parts if part is not None]
    if not present:
        return None
    sums = {
        name: sum(part[name] for part in present)
        for name in ("objective", "curvature", "energies", "negative_gradient")
    }
    return max(present, key=lambda part: part["max_residual"]) | sums


def _update_filters(
    statistics: dict[str, Any] | None, state: dict[str, Any], options: dict[str, Any]
) -> dict[str, Any]:
    if state.get("has_stopped"):
        return state
    if statistics is None:
        raise ValueError("all values in the crops of `X` are missing: raise `max_positions`")
    return _native.update_filters(statistics, state, options)
