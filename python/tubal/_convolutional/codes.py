"""Sparse codes with what decoding needs besides the coefficients."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array, get_index_dtype, issparse, sparray

from tubal._arrays import to_native_array
from tubal._convolutional.arrays import swap_leading_axes, to_library_array

_DECODING_ATTRIBUTES = ("offset", "gain", "boundary", "fingerprint")
_METRICS = ("alpha", "huber_threshold", "relative_error", "objective", "n_iter")


def _keep_attributes(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Return the elementwise `operation` of `coo_array`, with a result that decodes as its operand does."""

    @wraps(operation)
    def apply_operation(codes: "ConvolutionalCodes", *operands: Any, **options: Any) -> Any:
        result = operation(codes, *operands, **options)
        if result is codes or not issparse(result):
            return result
        others = [operand for operand in (*operands, *options.values()) if isinstance(operand, ConvolutionalCodes)]
        if result.shape == codes.shape and all(_have_equal_attributes(codes, other) for other in others):
            return codes.with_coefficients(result)
        return _drop_attributes(result, [codes, *others])

    return apply_operation


class ConvolutionalCodes(coo_array):
    """The result of encoding: a `scipy.sparse.coo_array` ``[n_samples, n_components, *extent]``.

    A coefficient places the first element of its component at its position. With an open boundary, each extent is
    ``atom_shape - 1`` longer than the signals', and the extra positions at its end are the negative ones.

    `offset`, `gain`, `boundary` and `fingerprint` survive `copy`, `pickle`, in-place edits, elementwise arithmetic
    and the selection of samples, such as ``codes[1:3]``. Other operations drop them, and decoding then raises a
    `ValueError` if they may be needed. Conversions, such as `toarray`, give plain arrays: see `with_coefficients`.

    Attributes
    ----------
    offset, gain : ndarray or None
        The local mean and contrast that preprocessing removed, with the shape of the signals. Decoding returns
        ``convolution * gain + offset``.
    boundary : {"circular", "open"} or None
        The boundary condition of the encoding.
    fingerprint : int or None
        A hash of the components. Decoding rejects other components, unless this is set to None.
    alpha : float or None
        The regularization weight that was used.
    huber_threshold : float or None
        The threshold that was used, if the loss is Huber's.
    relative_error : float or None
        The norm of the residual divided by the norm of the preprocessed signals.
    objective : float or None
        The objective, summed over the samples, before any debiasing.
    n_iter : int or None
        The number of iterations.
    """

    offset: NDArray[Any] | None = None
    gain: NDArray[Any] | None = None
    boundary: str | None = None
    fingerprint: int | None = None
    alpha: float | None = None
    huber_threshold: float | None = None
    relative_error: float | None = None
    objective: float | None = None
    n_iter: int | None = None

    __abs__ = _keep_attributes(coo_array.__abs__)
    __neg__ = _keep_attributes(coo_array.__neg__)
    __round__ = _keep_attributes(coo_array.__round__)
    __add__ = _keep_attributes(coo_array.__add__)
    __radd__ = _keep_attributes(coo_array.__radd__)
    __sub__ = _keep_attributes(coo_array.__sub__)
    __rsub__ = _keep_attributes(coo_array.__rsub__)
    __mul__ = _keep_attributes(coo_array.__mul__)
    __rmul__ = _keep_attributes(coo_array.__rmul__)
    __truediv__ = _keep_attributes(coo_array.__truediv__)
    astype = _keep_attributes(coo_array.astype)
    maximum = _keep_attributes(coo_array.maximum)
    minimum = _keep_attributes(coo_array.minimum)
    multiply = _keep_attributes(coo_array.multiply)
    power = _keep_attributes(coo_array.power)

    def __getitem__(self, key: Any) -> Any:
        result = super().__getitem__(key)
        if not issparse(result):
            return result
        sample_key, *other_keys = key if isinstance(key, tuple) and key else [key]
        selects_samples = all(item is ... or (isinstance(item, slice) and item == slice(None)) for item in other_keys)
        if not selects_samples or result.ndim != self.ndim:
            return _drop_attributes(result, [self])
        selection = copy_attributes(self, type(self)(result))
        selection.offset = None if self.offset is None else self.offset[sample_key]
        selection.gain = None if self.gain is None else self.gain[sample_key]
        return selection

    def copy(self) -> Self:
        """Return a copy of the coefficients and the attributes."""
        result = super().copy()
        for name in _DECODING_ATTRIBUTES + _METRICS:
            value = getattr(self, name)
            setattr(result, name, value.copy() if isinstance(value, np.ndarray) else value)
        return result

    def with_coefficients(self, coefficients: ArrayLike | sparray) -> Self:
        """Return other coefficients with the offset, gain, boundary and fingerprint of these codes.

        Parameters
        ----------
        coefficients : array_like or sparse array
            Edited codes of the same shape.

        Returns
        -------
        ConvolutionalCodes
            Codes that decode as these do.

        Examples
        --------
        >>> import tubal
        >>> components = [[[0.6, 0.8]]]
        >>> codes = tubal.conv_sparse_encode([[[0.0, 3.0, 4.0, 0.0]]], components, alpha=1.0, boundary="open")
        >>> tubal.conv_sparse_decode(codes.with_coefficients(2 * codes.toarray()), components).round(3)
        array([[[0. , 4.8, 6.4, 0. ]]])
        """
        result = type(self)(to_coo(coefficients, "coefficients"))
        if result.shape != self.shape:
            raise ValueError(f"`coefficients` has shape {result.shape}, but must have that of the codes, {self.shape}")
        copy_attributes(self, result)
        return result


def copy_attributes(
    source: ConvolutionalCodes, target: ConvolutionalCodes, *, with_metrics: bool = False
) -> ConvolutionalCodes:
    """Give `target` the attributes that decoding `source` needs, and return it."""
    for name in _DECODING_ATTRIBUTES + (_METRICS if with_metrics else ()):
        setattr(target, name, getattr(source, name))
    return target


def _have_equal_attributes(first: ConvolutionalCodes, second: ConvolutionalCodes) -> bool:
    return all(np.array_equal(getattr(first, name), getattr(second, name)) for name in _DECODING_ATTRIBUTES)


def _drop_attributes(result: sparray, sources: list[ConvolutionalCodes]) -> coo_array:
    """Return `result` as a plain array if `sources` decode as plain arrays, and otherwise without a `boundary`."""
    is_plain = all(codes.boundary == "circular" and codes.offset is None and codes.gain is None for codes in sources)
    return coo_array(result) if is_plain else ConvolutionalCodes(result)


def to_decodable_codes(codes: ArrayLike | sparray, name: str, default_boundary: str | None) -> dict[str, Any]:
    """Return `to_library_codes` of `codes`, unless an operation dropped their attributes."""
    # Encoding always sets `boundary`.
    if isinstance(codes, ConvolutionalCodes) and codes.boundary is None:
        raise ValueError(
            f"`{name}` is the result of an operation that dropped the `boundary`, `offset` and `gain` of the original "
            "codes. Restore them with `original.with_coefficients(result)`, or set `result.boundary` to decode the "
            "coefficients alone"
        )
    return to_library_codes(codes, name, default_boundary)


def to_coo(codes: ArrayLike | sparray, name: str) -> coo_array:
    """Return the dense or sparse parameter `name` as a plain `coo_array`."""
    array: Any = codes if issparse(codes) else to_native_array(codes, name)
    if array.ndim < 2:
        raise ValueError(f"`{name}` has shape {array.shape}, but must have the axes [n_samples, n_components, *extent]")
    # SciPy has no sparse float16.
    return coo_array(array.astype(np.float32) if array.dtype == np.float16 else array)


def to_library_codes(codes: ArrayLike | sparray, name: str, default_boundary: str | None = None) -> dict[str, Any]:
    """Return dense or sparse `codes`, and their attributes if they have any, in the library's axis order."""
    sparse = to_coo(codes, name)
    # The library's error would give an index into the non-zeros.
    if not (is_finite := np.isfinite(sparse.data)).all():
        entry = is_finite.argmin()
        index = [int(axis_indices[entry]) for axis_indices in sparse.coords]
        raise ValueError(f"`{name}` must be finite, but found {sparse.data[entry]} at {index}")
    sample_indices, component_indices, *positions = sparse.coords
    sample_count, component_count, *extent = sparse.shape
    fields: dict[str, Any] = {attribute: getattr(codes, attribute, None) for attribute in _DECODING_ATTRIBUTES}
    for part in ("offset", "gain"):
        if fields[part] is not None:
            fields[part] = to_library_array(fields[part], part, "of the signals")
    return fields | {
        "shape": [component_count, sample_count, *extent],
        "coordinates": np.concatenate(
            [component_indices, sample_indices, *positions], dtype=np.uintp, casting="unsafe"
        ),
        "codes": sparse.data,
        "boundary": fields["boundary"] or default_boundary,
    }


def from_library_codes(fields: dict[str, Any]) -> ConvolutionalCodes:
    """Return the codes of the extension module in Python's axis order."""
    component_count, sample_count, *extent = fields["shape"]
    # Some scikit-learn estimators accept only 32-bit indices.
    index_type = get_index_dtype(maxval=max(*fields["shape"], len(fields["codes"])))
    coordinates = fields["coordinates"].astype(index_type).reshape(len(fields["shape"]), len(fields["codes"]))
    component_indices, sample_indices, *positions = coordinates
    codes = ConvolutionalCodes(
        (fields["codes"], (sample_indices, component_indices, *positions)),
        shape=(sample_count, component_count, *extent),
    )
    for name in _DECODING_ATTRIBUTES + _METRICS:
        value = fields[name]
        setattr(codes, name, swap_leading_axes(value) if isinstance(value, np.ndarray) else value)
    return codes
