"""Convolutional sparse coding of Dask arrays."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef
from numpy.typing import ArrayLike, NDArray

from tubal._arrays import to_native_array
from tubal._convolutional.arrays import to_library_components, to_library_signals
from tubal._convolutional.codes import ConvolutionalCodes
from tubal._convolutional.coding import Boundary, Preprocess, encode_signals
from tubal._warnings import record_warnings
from tubal.distributed import _signals
from tubal.distributed._codes import DistributedCodes
from tubal.distributed._entries import Entries
from tubal.distributed._graph import Graph, Index
from tubal.distributed._seams import Metrics, Problem, Round, Tile, persist_tiles
from tubal.distributed._sklearn import validate_estimator, warn_not_converged
from tubal.distributed._tiles import Box, Grid, map_windows

if TYPE_CHECKING:
    from tubal._convolutional.estimator import ConvolutionalDictionaryLearning

# The tolerance of `tubal.conv_sparse_encode`.
_DEFAULT_TOLERANCE = 1e-3

# The limit of `Metrics.remaining_decrease` as a fraction of the tolerance. With dense codes of smooth filters, the
# true excess of the objective was up to 14 times that estimate.
_SEAM_TOLERANCE_FRACTION = 0.04

# The overlap of the first round in filter lengths. It doubles in each round, up to half of a tile.
_INITIAL_OVERLAP_FACTOR = 2

_MAX_ROUNDS = 50

# Robust preprocessing and a calibrated model measure the noise in each tile, which needs this many filter lengths.
_MIN_ROBUST_TILE_FACTOR = 128

_LAMBDA_OPTIONS = ("alpha", "alpha_ratio", "sparsity", "error")
_SOLVER_OPTIONS = ("ridge", "positive_code", "max_iter", "tol")


def conv_sparse_encode(
    X: ArrayLike,
    components: ArrayLike,
    *,
    alpha: float | None = None,
    alpha_ratio: float | None = None,
    sparsity: float | None = None,
    error: float | None = None,
    mask: ArrayLike | None = None,
    boundary: Boundary | None = None,
    preprocess: Preprocess = "none",
    weights: ArrayLike | None = None,
    ridge: float | None = None,
    positive_code: bool = False,
    max_iter: int | None = None,
    tol: float | None = None,
) -> DistributedCodes:
    """Find the codes of `tubal.conv_sparse_encode` for a chunked array, and leave them on the workers.

    Each chunk is encoded alone. Strips across the seams are then solved with the other codes fixed, in rounds, until
    the whole meets `tol`. Chunks shorter than six filters are merged.

    Parameters
    ----------
    X : dask.array.Array or array_like of shape (n_samples, n_channels, *extent)
        The signals, in any chunks. A zarr array or an HDF5 dataset is chunked automatically. NaN is missing.
    components : array_like of shape (n_components, n_channels, *atom_shape)
        The filters.
    alpha : float, optional
        The weight of the l1 penalty.
    alpha_ratio, sparsity, error : float, optional
        As for `tubal.conv_sparse_encode`. They, or the default, set one `alpha` from a sample of `X`.
    mask : dask.array.Array or array_like, optional
        True at the missing values. It is broadcast to `X`.
    boundary, preprocess : str, optional
        As for `tubal.conv_sparse_encode`. The floor of "contrast" and the line noise of "robust" are each chunk's.
    weights : array_like of shape (n_components,), optional
        A non-negative factor of `alpha` for each component.
    ridge, positive_code, max_iter, tol : optional
        As for `tubal.conv_sparse_encode`. `max_iter` limits each solve.

    Returns
    -------
    DistributedCodes
        The codes, whose `compute` returns the sparse array.

    Warns
    -----
    ConvergenceWarning
        If a solve stops at `max_iter`, or the seams do not converge.

    Examples
    --------
    >>> import dask.array as da, numpy as np, tubal.distributed
    >>> X = np.zeros((1, 1, 100))
    >>> X[0, 0, 49:51] = [3, 4]
    >>> codes = tubal.distributed.conv_sparse_encode(da.from_array(X, 50), [[[0.6, 0.8]]], alpha=1.0)
    >>> codes.compute().toarray()[0, 0, 48:51].round(3)
    array([0., 4., 0.])
    """
    model = {"components": to_library_components(components), "preprocess": preprocess or "none"}
    options = {"alpha": alpha, "alpha_ratio": alpha_ratio, "sparsity": sparsity, "error": error, "ridge": ridge}
    options |= {"positive_code": positive_code, "max_iter": max_iter, "tol": tol}
    return _encode(model, X, mask, options | {"boundary": boundary, "weights": weights})


def transform(
    model: ConvolutionalDictionaryLearning, X: ArrayLike, *, mask: ArrayLike | None = None, **options: Any
) -> DistributedCodes:
    """Find the codes of ``model.transform`` for a chunked array, and leave them on the workers.

    A model of the waveform search measures noise and artifacts in each chunk, so the chunks have no common
    objective. They overlap by 16 filter lengths instead of exchanging codes.

    Parameters
    ----------
    model : ConvolutionalDictionaryLearning
        A fitted estimator.
    X, mask
        As for `conv_sparse_encode`.
    **options
        Options of `conv_sparse_encode`, except `preprocess`.

    Returns
    -------
    DistributedCodes
        The codes.

    Examples
    --------
    >>> import dask.array as da, numpy as np, tubal.distributed
    >>> X = np.zeros((1, 1, 200))
    >>> X[0, 0, 20:23] = X[0, 0, 99:102] = [1, 3, 2]
    >>> model = tubal.ConvolutionalDictionaryLearning(1, 3, alpha=0.1, preprocess="none", random_state=0).fit(X)
    >>> tubal.distributed.transform(model, da.from_array(X, 50)).find_events().compute()["position"]
    array([ 21, 100])
    """
    validate_estimator(model)
    names = {*_LAMBDA_OPTIONS, *_SOLVER_OPTIONS, "boundary", "weights"}
    if unknown_names := options.keys() - names:
        raise TypeError(f"{sorted(unknown_names)} are not among the options {sorted(names)}")
    defaults = dict.fromkeys(names) | {"boundary": model.boundary, "max_iter": model.transform_max_iter}
    defaults["ridge"] = model.ridge
    if options.get("alpha_ratio") is None:
        defaults["alpha"] = model.transform_alpha
    return _encode(model._build_model(), X, mask, defaults | options)


def _encode(model: dict[str, Any], X: Any, mask: Any, options: dict[str, Any]) -> DistributedCodes:
    X = _signals.to_signals(X)
    components = model["components"] = to_native_array(model["components"], "components")
    atom_shape = components.shape[2:]
    if X.ndim != components.ndim or X.shape[1] != len(components) or np.less(X.shape[2:], atom_shape).any():
        raise ValueError(
            f"`X` has shape {X.shape} and `components` has shape {components.swapaxes(0, 1).shape}, but they must have "
            "the same number of channels and of extents, and the components must fit in the signals"
        )
    weights = None if options["weights"] is None else to_native_array(options["weights"], "weights")
    if weights is not None and weights.shape != components.shape[1:2]:
        raise ValueError(f"`weights` has shape {weights.shape}, but must have one value for each component")
    is_calibrated = model.get("calibration") is not None
    is_robust = is_calibrated or model["preprocess"] == "robust"
    tile_factor = _MIN_ROBUST_TILE_FACTOR if is_robust else _signals.MIN_TILE_FACTOR
    dtype = _signals.select_dtype(X.dtype, components.dtype)
    tiles = _signals.to_tiles(X, mask, [tile_factor * length for length in atom_shape], dtype)
    pilot = _encode_sample(model, tiles, options)

    periods = (None, None, *(length if pilot.boundary == "circular" else None for length in X.shape[2:]))
    solver_options = {name: options[name] for name in _SOLVER_OPTIONS} | {"alpha": pilot.alpha}
    problem = Problem(model | {"peak": None}, solver_options, weights, X.shape, periods)
    if is_calibrated:
        if all(options[name] is None for name in _LAMBDA_OPTIONS):
            # The model's own alpha rises in the tiles that are noisier than its training data.
            solver_options["alpha"] = None
        graph, results, metrics = _encode_with_halos(tiles, problem)
        round_count = 1
    else:
        if pilot.alpha == 0 and max(tiles.numblocks[2:], default=1) > 1:
            raise ValueError("`alpha` is 0, but must be positive if `X` is chunked along an extent")
        signals = tiles if pilot.offset is None else _signals.preprocess_tiles(tiles, model, "values")
        tile_problem = dataclasses.replace(problem, model=problem.model | {"preprocess": "none"})
        graph, results, metrics, round_count = _run_rounds(signals, tile_problem)
    if metrics.unconverged_count:
        message = (
            f"{metrics.unconverged_count} solves of tiles and seams stopped before they converged: raise `max_iter`"
        )
        warn_not_converged(message)
    return DistributedCodes(graph, results, tiles, problem, pilot, metrics, round_count)


def _encode_sample(model: dict[str, Any], tiles: da.Array, options: dict[str, Any]) -> ConvolutionalCodes:
    """Encode a sample, so that the library validates `options`, and resolves alpha and the boundary."""
    atom_shape = model["components"].shape[2:]
    has_target = options["sparsity"] is not None or options["error"] is not None
    sample: NDArray[Any] = np.zeros((1, tiles.shape[1], *atom_shape), tiles.dtype)
    if options["alpha"] is None or has_target:
        sample = _signals.gather_sample(tiles, atom_shape, _signals.compute_position_limit(tiles), seed=0)
    if not has_target and options["max_iter"] != 0:
        options = options | {"max_iter": 1}
    with record_warnings():
        return encode_signals(model, to_library_signals(sample, None), **options, limit_name="max_iter")


def _run_rounds(signals: da.Array, problem: Problem) -> tuple[Graph, dict[Index, TaskRef], Metrics, int]:
    tolerance = _DEFAULT_TOLERANCE if problem.options["tol"] is None else problem.options["tol"]
    graph = Graph()
    tiles = None
    previous_objective = np.inf
    for round_index in range(_MAX_ROUNDS):
        graph, tiles, metrics = Round(graph, signals, _INITIAL_OVERLAP_FACTOR << round_index, problem).run(tiles)
        # Once a round gains nothing, the changes at the seams are rounding errors.
        decrease = min(metrics.remaining_decrease, previous_objective - metrics.objective)
        if metrics.unconverged_count or not decrease > _SEAM_TOLERANCE_FRACTION * tolerance * metrics.objective:
            break
        previous_objective = metrics.objective
    else:
        message = f"the seams did not converge in {_MAX_ROUNDS} rounds: use larger chunks, or raise `tol`"
        warn_not_converged(message)
    assert tiles is not None
    return graph, tiles, metrics, round_index + 1


def _encode_with_halos(signals: da.Array, problem: Problem) -> tuple[Graph, dict[Index, TaskRef], Metrics]:
    graph = Graph()
    halo = (0, 0, _signals.ROBUST_HALO_FACTOR * (problem.margins[2] + 1))
    tiles = map_windows(graph, signals, Grid(signals, problem.periods), halo, _encode_window, graph.add_value(problem))
    graph, metrics = persist_tiles(graph, tiles)
    return graph, tiles, metrics


def _encode_window(values: NDArray[Any], window: Box, box: Box, problem: Problem) -> Tile:
    """Encode the `window` of a recording, and keep the codes of its `box`."""
    is_circular = len(box[2]) == problem.periods[2]
    codes, unconverged_count = problem.solve(values, boundary="circular" if is_circular else "open")
    entries = Entries.from_sparse(codes, problem.to_code_box(window), (None,) * 3)
    # The last codes of an open boundary precede the window.
    positions = entries.coordinates[2]
    positions[positions >= window[2].stop] -= codes.shape[2]
    return Tile(entries.crop(problem.get_owned_box(box), (None,) * 3), Metrics(unconverged_count=unconverged_count))
