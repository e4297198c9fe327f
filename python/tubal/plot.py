"""Figures of filters, convergence and events. They need matplotlib: ``pip install 'tubal[plot]'``."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator
except ModuleNotFoundError as error:
    raise ImportError("tubal.plot needs matplotlib: pip install 'tubal[plot]'", name="matplotlib") from error

from tubal._arrays import split_mask, to_native_array

__all__ = ["plot_convergence", "plot_events", "plot_filters"]

# The space beside and above a filter, as a fraction of its height.
_GAP_FRACTION = 0.2
_TITLE_FRACTION = 0.3

_MAX_FIGURE_INCHES = 16
_MAX_TICK_COUNT = 12

# More channels than this are drawn as a heat map, since their colours would be too alike.
_MAX_LEGEND_COUNT = 8
# The plots of a filter with one extent, and the space around them, in inches.
_PLOT_WIDTH = 2.2
_CURVES_HEIGHT = 1.0
_HEAT_MAP_HEIGHT = 1.8
_LABEL_WIDTH = 0.65
_LABEL_HEIGHT = 0.65
_LEGEND_WIDTH = 1.0

_EVENT_COLUMNS = {"signal", "filter", "position", "amplitude"}


def plot_filters(
    model: Any,
    *,
    indices: ArrayLike | None = None,
    n_columns: int | None = None,
    rate: float | None = None,
    channel_names: Sequence[str] | None = None,
) -> Figure:
    """Draw each filter, with its index and its largest absolute value as the title.

    Filters with one extent are curves, one for each channel. From 9 channels the strongest is black, and a heat
    map of channels by samples follows, with red for positive values. Images have zero as middle grey and are scaled
    separately, and three channels are colours. Up to 8 other channels are stacked, and more form a grid in row-major
    order. Further extents form a row.

    Parameters
    ----------
    model : estimator or array_like
        A fitted convolutional or patch dictionary, or filters ``(n_components, n_channels, *atom_shape)``.
    indices : array_like of int, optional
        The filters to draw. The default is all.
    n_columns : int, optional
        The number of filters in a row. The default makes the figure about square.
    rate : float, optional
        The sampling rate in Hz, for a time axis in seconds under filters with one extent.
    channel_names : sequence of str, optional
        The labels of the channels of filters with one extent. The default is their indices.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal.plot
    >>> figure = tubal.plot.plot_filters(np.ones((4, 3, 8, 8)) / 2)
    >>> figure.axes[3].get_title()
    '3: ±0.5'
    """
    filters = _get_filters(model)
    selected = np.arange(len(filters))
    if indices is not None:
        try:
            selected = selected[np.ravel(indices)] if np.size(indices) else selected[:0]
        except IndexError:
            raise ValueError(f"`indices` is {indices!r}, but must index the {len(filters)} filters") from None
    if len(selected) == 0:
        raise ValueError("`indices` is empty, but must select at least one filter")
    if n_columns is not None and n_columns < 1:
        raise ValueError(f"`n_columns` is {n_columns}, but must be positive")
    _validate_rate(rate)
    if channel_names is not None and len(channel_names) != filters.shape[1]:
        raise ValueError(f"`channel_names` has {len(channel_names)} names, but there are {filters.shape[1]} channels")
    if filters.ndim == 3:
        names = [f"ch{index}" for index in range(filters.shape[1])] if channel_names is None else channel_names
        # Matplotlib would read text between dollar signs as a formula.
        return _plot_waveforms(filters, selected, n_columns, rate, [str(name).replace("$", r"\$") for name in names])
    return _plot_images(filters, selected, n_columns)


def _validate_rate(rate: float | None) -> None:
    if rate is not None and not 0 < rate < math.inf:
        raise ValueError(f"`rate` is {rate}, but must be positive and finite")


def _format_title(index: int, peak: float) -> str:
    return f"{index}: ±{peak:.2g}" if peak else f"{index}: unused"


def _plot_waveforms(
    filters: NDArray[np.float64],
    selected: NDArray[np.intp],
    n_columns: int | None,
    rate: float | None,
    names: list[str],
) -> Figure:
    _, channel_count, length = filters.shape
    has_heat_map = channel_count > _MAX_LEGEND_COUNT
    heat_map_height = _HEAT_MAP_HEIGHT * has_heat_map
    cell_size = np.array([_LABEL_WIDTH + _PLOT_WIDTH, _LABEL_HEIGHT + _CURVES_HEIGHT + heat_map_height])
    square_column_count = math.ceil(math.sqrt(len(selected) * cell_size[1] / cell_size[0]))
    column_count = min(n_columns or square_column_count, len(selected))
    row_count = math.ceil(len(selected) / column_count)
    has_legend = 1 < channel_count <= _MAX_LEGEND_COUNT
    size = cell_size * [column_count, row_count] + [_LEGEND_WIDTH if has_legend else 0.2, 0.1]
    zoom = min(1, _MAX_FIGURE_INCHES / size.max())
    figure = plt.figure(figsize=tuple(size * zoom))
    font_size = 8 * zoom
    step = 1 / (rate or 1)
    time_range = (-0.5 * step, (length - 0.5) * step)

    def add_axes(cell: int, bottom: float, height: float) -> Axes:
        row, column = divmod(cell, column_count)
        corner = cell_size * [column, row_count - 1 - row] + [_LABEL_WIDTH, 0.7 * _LABEL_HEIGHT + bottom]
        axes = figure.add_axes(tuple(np.ravel([corner, [_PLOT_WIDTH, height]] / size)), xlim=time_range)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=rate is None))
        axes.tick_params(labelsize=font_size, length=3 * zoom, pad=2 * zoom)
        return axes

    for cell, index in enumerate(selected):
        channels = filters[index]
        peak = np.abs(channels).max()
        limit = peak or 1
        axes = add_axes(cell, heat_map_height, _CURVES_HEIGHT)
        axes.set_title(_format_title(index, peak), fontsize=9 * zoom, pad=3 * zoom, y=1)
        axes.axhline(0, color="0.85", linewidth=0.8)
        curves = axes.plot(step * np.arange(length), channels.T, linewidth=1)
        ticks = [-peak, 0, peak] if peak else [0]
        axes.set_yticks(ticks, [f"{tick:.2g}" for tick in ticks])
        axes.set_ylim(-1.15 * limit, 1.15 * limit)
        if has_heat_map:
            strongest = int(np.square(channels / limit).sum(axis=1).argmax())
            plt.setp(curves, color="lightslategrey", linewidth=0.4)
            plt.setp(curves[strongest], color="black", linewidth=1.3, zorder=3)
            axes.set_title(names[strongest], loc="right", fontsize=font_size, pad=3 * zoom, y=1)
            axes.set_xticks([])
            axes = add_axes(cell, 0, heat_map_height - 0.08)
            extent = (*time_range, channel_count - 0.5, -0.5)
            axes.imshow(channels / limit, "RdBu_r", vmin=-1, vmax=1, aspect="auto", extent=extent)
            axes.set_yticks(*zip(*_thin_ticks(list(enumerate(names)))))
        if cell + column_count >= len(selected):
            axes.set_xlabel("sample" if rate is None else "time (s)", fontsize=font_size, labelpad=2 * zoom)
    if has_legend:
        figure.legend(curves, names, loc="upper right", fontsize=font_size, frameon=False, handlelength=1)
    return figure


def _plot_images(filters: NDArray[np.float64], selected: NDArray[np.intp], n_columns: int | None) -> Figure:
    height, width = _arrange_tile(filters[0]).shape[:2]
    tile_width = min(max(width / height, 0.8), 8)
    cell_width = tile_width + _GAP_FRACTION * math.sqrt(tile_width)
    cell_height = 1 + _TITLE_FRACTION
    square_column_count = math.ceil(math.sqrt(len(selected) * cell_height / cell_width))
    column_count = min(n_columns or square_column_count, len(selected))
    row_count = math.ceil(len(selected) / column_count)
    # In units of a tile's height. Matplotlib's layout engines take seconds for hundreds of axes.
    size = np.array([column_count * cell_width, row_count * cell_height + _TITLE_FRACTION])
    tile_inches = min(2 if filters.shape[1] > _MAX_LEGEND_COUNT else 1, _MAX_FIGURE_INCHES / size.max())
    figure = plt.figure(figsize=tuple(size * tile_inches))
    for cell, index in enumerate(selected):
        row, column = divmod(cell, column_count)
        corner = [(column + 0.5) * cell_width - tile_width / 2, size[1] - (row + 1) * cell_height]
        axes = figure.add_axes(tuple(np.ravel([corner, [tile_width, 1]] / size)))
        peak = np.abs(filters[index]).max()
        _draw_image(axes, filters[index], peak or 1)
        axes.set_title(_format_title(index, peak), fontsize=9 * min(tile_inches, 1), pad=3 * tile_inches, y=1)
    return figure


def _get_filters(model: Any) -> NDArray[np.float64]:
    """Return `[n_components, n_channels, *atom_shape]` with at least one extent."""
    is_estimator = hasattr(model, "fit")
    filters = _to_real_array(_get_fitted_attribute(model, "components_") if is_estimator else model, "model")
    if filters.ndim < 2 or filters.size == 0 or not np.isfinite(filters).all():
        raise ValueError(
            f"`model` has shape {filters.shape}, but must be finite filters [n_components, n_channels, *atom_shape]"
        )
    if (patch_shape := getattr(model, "patch_shape_", None)) is not None:
        patches = filters.reshape(len(filters), *patch_shape)
        has_colour = len(patch_shape) >= 3 and patch_shape[-1] == 3
        return np.moveaxis(patches, -1, 1) if has_colour else patches[:, np.newaxis]
    return filters[:, np.newaxis] if filters.ndim == 2 else filters


def _get_fitted_attribute(model: Any, name: str) -> Any:
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    return getattr(model, name, ())


def _to_real_array(value: ArrayLike, name: str) -> NDArray[np.float64]:
    array = to_native_array(value, name)
    if array.dtype.kind == "c":
        raise ValueError(f"`{name}` is complex, but must be real")
    return array.astype(np.float64, copy=False)


def _draw_image(axes: Axes, values: NDArray[np.float64], peak: float) -> None:
    tile = _arrange_tile(0.5 + 0.5 * values / peak)
    axes.imshow(np.nan_to_num(tile, nan=1), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    axes.set_axis_off()


def _arrange_tile(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the filter `[n_channels, *frames, height, width]` as one image, with NaN between its planes."""
    channel_count, *_, height, width = values.shape
    planes = values.reshape(channel_count, -1, height, width)
    padded = np.pad(planes, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    rows = padded.swapaxes(1, 2).reshape(channel_count, height + 1, -1)
    if channel_count == 3:
        return np.moveaxis(rows, 0, -1)[:-1, :-1]
    square_column_count = math.ceil(math.sqrt(channel_count * rows.shape[1] / rows.shape[2]))
    column_count = 1 if channel_count <= _MAX_LEGEND_COUNT else square_column_count
    rows = np.pad(rows, [(0, -channel_count % column_count), (0, 0), (0, 0)], constant_values=np.nan)
    grid = rows.reshape(-1, column_count, *rows.shape[1:]).swapaxes(1, 2)
    return grid.reshape(-1, column_count * rows.shape[2])[:-1, :-1]


def plot_convergence(model: Any, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """Draw the objective against the iteration.

    Parameters
    ----------
    model : estimator or array_like
        A fitted estimator with ``objectives_``, or the objective of each iteration.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.
    label : str, optional
        The curve's entry in the legend.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> import tubal.plot
    >>> tubal.plot.plot_convergence([9.0, 4.0, 3.5]).lines[0].get_xdata()
    array([1, 2, 3])
    """
    is_estimator = hasattr(model, "fit")
    objectives = _to_real_array(_get_fitted_attribute(model, "objectives_") if is_estimator else model, "model")
    if objectives.ndim != 1 or objectives.size == 0:
        raise ValueError(
            f"`model` has objectives of shape {objectives.shape}, but needs one for each iteration. "
            "A model that was loaded has none"
        )
    axes = ax or plt.subplots(layout="constrained")[1]
    axes.plot(np.arange(1, len(objectives) + 1), objectives, marker=".", markersize=4, label=label)
    axes.set(xlabel="iteration", ylabel="objective")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if label is not None:
        axes.legend()
    return axes


def plot_events(
    X: Any, events: NDArray[np.void], *, signal: int = 0, rate: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the channels of a recording, and above them its events in one row and colour for each filter.

    A marker's area grows with the event's absolute amplitude, and it is hollow if that is negative.

    Parameters
    ----------
    X : array_like of shape (n_samples, n_channels, length), or list of (n_channels, length)
        The recordings. Masked and NaN values are gaps.
    events : ndarray
        The result of `ConvolutionalDictionaryLearning.find_events` for `X`.
    signal : int, default=0
        The index of the recording to draw.
    rate : float, optional
        The sampling rate in Hz, for a time axis in seconds.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> import numpy as np
    >>> import tubal.plot
    >>> X = np.zeros((1, 1, 100))
    >>> X[0, 0, 20:23] = X[0, 0, 50:53] = X[0, 0, 75:78] = [1, 3, 2]
    >>> model = tubal.ConvolutionalDictionaryLearning(1, 8, preprocess="none", random_state=0).fit(X)
    >>> tubal.plot.plot_events(X, model.find_events(X), rate=250).get_xlabel()
    'time (s)'
    """
    if not isinstance(events, np.ndarray) or not _EVENT_COLUMNS.issubset(events.dtype.names or ()):
        raise TypeError(
            f"`events` has type {type(events).__name__}, but must be the structured array that `find_events` returns "
            "for recordings or their codes"
        )
    if not isinstance(signal, int | np.integer):
        raise TypeError(f"`signal` is {signal!r}, but must be an integer")
    if not 0 <= signal < len(X):
        raise ValueError(f"`signal` is {signal}, but `X` has {len(X)} signals")
    _validate_rate(rate)
    data, missing = split_mask(X[signal])
    values = _to_real_array(data, "X")
    channels = np.ma.masked_invalid(values if missing is None else np.where(missing, np.nan, values))
    if channels.ndim != 2 or channels.size == 0:
        raise ValueError(f"`X[{signal}]` has shape {channels.shape}, but must have the axes [n_channels, length]")
    axes = ax or plt.subplots(figsize=(10, min(max(4, len(channels) / 6), _MAX_FIGURE_INCHES)), layout="constrained")[1]
    times = np.arange(channels.shape[1]) / (rate or 1)
    # Channel `index` fills at most the unit interval around `-index`. All channels have one scale.
    lows = channels.min(axis=1, keepdims=True)
    ranges = channels.max(axis=1, keepdims=True) - lows
    scale = float(ranges.filled(0).max()) or 1
    offsets = -np.arange(len(channels))
    axes.plot(times, (0.9 * (channels - lows - ranges / 2) / scale).T + offsets, color="0.2", linewidth=0.7)

    events = events[events["signal"] == signal]
    filter_indices = np.unique(events["filter"])
    row_height = min(0.1 * len(channels), 2, len(channels) / max(len(filter_indices), 1))
    rows = 0.5 + row_height * np.arange(len(filter_indices), 0, -1)
    for row, index in zip(rows, filter_indices):
        selected = events[events["filter"] == index]
        positions = selected["position"] / (rate or 1)
        sizes = 6 + 50 * np.abs(selected["amplitude"]) / np.abs(events["amplitude"]).max()
        colour = f"C{index % 10}"
        face_colours = np.where(selected["amplitude"] < 0, "white", colour).tolist()
        axes.vlines(positions, offsets[-1] - 0.5, row, color=colour, linewidth=0.6, alpha=0.35, zorder=1)
        axes.scatter(positions, np.full(len(selected), row), sizes, facecolors=face_colours, edgecolors=colour)

    ticks = [(row, f"filter {index}") for row, index in zip(rows, filter_indices)]
    ticks = _thin_ticks(ticks) + _thin_ticks([(offset, f"channel {-offset}") for offset in offsets])
    axes.set_yticks(*zip(*ticks), fontsize=8)
    axes.set(xlabel="position" if rate is None else "time (s)", xmargin=0.005)
    axes.set_title(f"signal {signal}: {len(events)} events, largest channel range {scale:.3g}", fontsize=10)
    return axes


def _thin_ticks(ticks: list[tuple[Any, str]]) -> list[tuple[Any, str]]:
    return ticks[:: math.ceil(len(ticks) / _MAX_TICK_COUNT) or 1]
