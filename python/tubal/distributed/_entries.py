"""The non-zero codes of a part of the signals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, get_index_dtype

from tubal import _native
from tubal._convolutional.arrays import swap_leading_axes
from tubal._convolutional.codes import to_library_codes
from tubal.distributed._tiles import Box, Periods, get_shape


class Entries(NamedTuple):
    """Codes with coordinates ``[axis, entry]`` in the whole array. Those before an open boundary are negative."""

    coordinates: NDArray[Any]
    values: NDArray[Any]

    @classmethod
    def from_sparse(cls, codes: coo_array, box: Box, periods: Periods) -> "Entries":
        """Return the entries of `codes`, which hold `box`."""
        coordinates = np.array(codes.coords, get_index_dtype(maxval=max(span.stop for span in box)))
        for axis, (span, period) in enumerate(zip(box, periods)):
            coordinates[axis] += span.start
            if period and _wraps_around(span, period):
                coordinates[axis] %= period
        return cls(coordinates, codes.data)

    @classmethod
    def concatenate(cls, parts: Sequence["Entries"]) -> "Entries":
        coordinates, values = zip(*parts)
        return cls(np.concatenate(coordinates, axis=1), np.concatenate(values))

    def select(self, is_selected: NDArray[np.bool_]) -> "Entries":
        return Entries(self.coordinates.compress(is_selected, axis=1), self.values[is_selected])

    def flag_inside(self, box: Box, periods: Periods) -> NDArray[np.bool_]:
        """Return whether each entry is in `box`."""
        is_inside = np.ones(len(self.values), bool)
        for positions, span, period in zip(self.coordinates, box, periods):
            if period and _wraps_around(span, period):
                is_inside &= (positions >= span.start % period) | (positions < span.stop % period)
            else:
                is_inside &= (positions >= span.start) & (positions < span.stop)
        return is_inside

    def crop(self, box: Box, periods: Periods) -> "Entries":
        return self.select(self.flag_inside(box, periods))

    def to_sparse(self, box: Box, periods: Periods) -> coo_array:
        """Return the sparse array that holds `box`, which must contain every entry."""
        offsets = []
        for positions, span, period in zip(self.coordinates, box, periods):
            offsets.append(np.subtract(positions, span.start, dtype=np.intp))
            if period and _wraps_around(span, period):
                offsets[-1] %= period
        return coo_array((self.values, tuple(offsets)), get_shape(box))


def _wraps_around(span: range, period: int) -> bool:
    return span.start < 0 or span.stop > period


def select_border(entries: Entries, box: Box, widths: tuple[int, ...]) -> Entries:
    """Return the entries of the tile `box` that are within `widths` of an end of an axis."""
    is_selected = np.zeros(len(entries.values), bool)
    for positions, span, width in zip(entries.coordinates, box, widths):
        if width:
            is_selected |= (positions < span.start + width) | (positions >= span.stop - width)
    return entries.select(is_selected)


def reconstruct_signals(entries: Entries, window: Box, periods: Periods, components: NDArray[Any]) -> NDArray[Any]:
    """Return the convolution of `entries` with the library's `components`, at the samples of `window`."""
    margins = [
        0 if len(span) == period else length - 1
        for span, period, length in zip(window[2:], periods[2:], components.shape[2:])
    ]
    extent = [range(span.start - margin, span.stop) for span, margin in zip(window[2:], margins)]
    box = (window[0], range(components.shape[1]), *extent)
    codes = to_library_codes(entries.crop(box, periods).to_sparse(box, periods), "codes")
    # The circular convolution wraps around only into the margins.
    signals = _native.decode_signals({"components": components, "preprocess": "none"}, codes, {})
    return swap_leading_axes(signals[tuple(slice(margin, None) for margin in (0, 0, *margins))])
