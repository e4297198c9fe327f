"""Arrays as users have them, to and from the extension module."""

import gc
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from tubal import linalg
from tubal._arrays import split_mask

DTYPES = [np.dtype(code) for code in "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]]
VALUES = np.arange(24.0).reshape(2, 3, 4)


class ArraySubclass(np.ndarray):
    pass


class ArrayProvider:
    def __array__(self, dtype=None, copy=None):
        return VALUES


def make_unaligned(array):
    unaligned = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    unaligned[...] = array
    assert not unaligned.flags.aligned
    return unaligned


def make_read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def make_memory_map(array, directory):
    np.save(directory / "array.npy", array)
    return np.load(directory / "array.npy", mmap_mode="r")


def assert_converts_to(value, expected):
    """`mat_vec` only moves elements, so it shows what the extension module received."""
    actual = linalg.mat_vec(value)
    assert type(actual) is np.ndarray
    assert_array_equal(actual, np.vstack(np.moveaxis(expected, 2, 0)), strict=True)


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.char)
def test_every_dtype_keeps_its_values(dtype, byte_order):
    values = {"c": VALUES - 2j * VALUES, "i": VALUES - 12, "f": VALUES / 4 - 1}.get(dtype.kind, VALUES)
    array = values.astype(dtype.newbyteorder(byte_order))
    assert_converts_to(array, array.astype({"g": "f8", "G": "c16"}.get(dtype.char, dtype)))


@pytest.mark.parametrize(
    ("left_dtype", "right_dtype", "expected_dtype"),
    [
        ("f4", "f4", "f4"),
        ("f2", "?", "f4"),
        ("u1", "i2", "f4"),
        ("f4", "i4", "f8"),
        ("f4", "f8", "f8"),
        ("c8", "f4", "c8"),
        ("c8", "u8", "c16"),
    ],
)
def test_computation_promotes_dtypes(left_dtype, right_dtype, expected_dtype):
    product = linalg.t_product(np.ones((2, 3), left_dtype), np.ones((3, 1), right_dtype))
    assert_array_equal(product, np.full((2, 1), 3, expected_dtype), strict=True)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda array: np.flip(np.flip(array).copy()),
        lambda array: np.repeat(array, 2, axis=2)[..., ::2],
        lambda array: (array + 1j).real,
        lambda array: np.rec.fromarrays([array.astype("u1"), array]).f1,
        make_unaligned,
        make_read_only,
        np.ndarray.tolist,
        list,
        tuple,
        memoryview,
        lambda array: array.astype(object),
        np.frompyfunc(Fraction, 1, 1),
        lambda array: array.view(ArraySubclass),
        lambda _: ArrayProvider(),
        np.ma.masked_array,
        lambda array: np.ma.masked_less(array, 0),
    ],
)
def test_every_layout_and_container_keeps_its_values(convert):
    assert_converts_to(convert(VALUES), VALUES)


def test_zero_strides_are_expanded():
    broadcast = np.broadcast_to(VALUES[0], (5, 3, 4))
    assert_converts_to(broadcast, broadcast)


def test_complex_objects_keep_imaginary_part():
    assert_converts_to(np.array([[[1, np.complex64(2j)]]], object), np.array([[[1, 2j]]]))


def test_memory_map_keeps_its_values(tmp_path):
    assert_converts_to(make_memory_map(VALUES, tmp_path), VALUES)


@pytest.mark.parametrize("scalar", [1.0, np.float32(1), np.array(1.0), np.array(1.0, ">f8"), np.array(1, object)])
def test_scalar_has_no_axes(scalar):
    with pytest.raises(ValueError, match=r"`tensor` has shape \[\]"):
        linalg.t_qr(scalar)


@pytest.mark.parametrize("shape", [(0, 3, 4), (3, 0, 4), (3, 3, 0), (0, 0)])
def test_empty_arrays_give_empty_or_zero_results(shape):
    tensor = np.empty(shape, np.float32)
    product = linalg.t_product(tensor, linalg.t_transpose(tensor))
    assert_array_equal(product, np.zeros((shape[0], shape[0], *shape[2:]), np.float32), strict=True)
    assert linalg.t_svd(tensor).u.shape == (shape[0], min(shape[:2]), *shape[2:])


@pytest.mark.parametrize(
    ("value", "exception", "message"),
    [
        (None, TypeError, "is None"),
        ("text", TypeError, "has dtype"),
        (np.zeros((2, 2), "M8[s]"), TypeError, "has dtype"),
        (np.zeros((2, 2), "f4,f4"), TypeError, "has dtype"),
        ([[1.0, {}]], TypeError, "must hold numbers"),
        ([[10**400]], ValueError, "has a value outside the range"),
        ([[1, 2], [3]], ValueError, "is not a rectangular array"),
        (scipy.sparse.eye_array(2), TypeError, "is sparse"),
        (np.ma.masked_less(VALUES, 1), ValueError, "has masked values"),
        (list(np.ma.masked_less(VALUES, 1)), ValueError, "has masked values"),
    ],
)
def test_invalid_input_names_parameter(value, exception, message):
    with pytest.raises(exception, match=f"`right` {message}"):
        linalg.t_product(VALUES, value)


@pytest.mark.parametrize("convert", [np.ma.asarray, list])
def test_split_mask_returns_data_and_mask(convert):
    data, mask = split_mask(convert(np.ma.masked_less(VALUES, 5)))
    assert_array_equal(data, VALUES, strict=True)
    assert_array_equal(mask, VALUES < 5, strict=True)
    assert split_mask(convert(np.ma.masked_less(VALUES, 0)))[1] is None


def test_contiguous_input_is_not_copied(tmp_path):
    def count_numpy_copies(value):
        tracemalloc.start()
        linalg.t_transpose(value)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return round(peak_bytes / value.nbytes)

    array = np.ones((50, 50, 100), np.float32)
    assert count_numpy_copies(np.asfortranarray(array)) == 1
    for value in (array, array[1:], make_read_only(array), np.ma.asarray(array), make_memory_map(array, tmp_path)):
        assert count_numpy_copies(value) == 0


@pytest.mark.parametrize("rows", [2, 200], ids=["calling thread", "thread pool"])
@pytest.mark.parametrize("operation", [linalg.mat_vec, linalg.t_transpose, lambda matrix: linalg.t_qr(matrix).r])
def test_result_is_writable_and_independent_of_input(operation, rows):
    matrix = np.eye(rows)
    reference_count = sys.getrefcount(matrix)
    result = operation(matrix)
    assert sys.getrefcount(matrix) == reference_count
    assert result.flags.c_contiguous and result.flags.aligned
    result *= 2
    assert_array_equal(matrix, np.eye(rows))
    matrix[...] = 7
    diagonal = result.diagonal()
    del matrix, result
    gc.collect()
    assert_array_equal(np.abs(diagonal), np.full(rows, 2.0))
