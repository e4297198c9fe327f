"""The t-product algebra against NumPy's matrix functions on each transformed slice."""

import inspect
import pickle
from functools import reduce

import numpy as np
import pytest
import scipy.fft
from numpy.linalg import LinAlgError
from numpy.testing import assert_array_equal

from tubal import linalg


def make_tensor(shape, dtype=np.float64, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


class Algebra:
    """A transform, as `tubal.linalg` takes it and as explicit matrices, with a tube shape and a dtype."""

    def __init__(self, kind, tube_shape, dtype):
        self.tube_shape = tube_shape
        self.dtype = np.dtype(dtype)
        make_matrix = {
            "dft": lambda length: np.fft.fft(np.eye(length)),
            "dct": lambda length: scipy.fft.dct(np.eye(length), axis=0, norm="ortho"),
            "matrices": lambda length: 2 * np.linalg.qr(make_tensor((length, length))).Q,
        }[kind]
        matrices = [make_matrix(length) for length in tube_shape]
        self.options = {"transform": matrices if kind == "matrices" else kind}
        self.matrix = reduce(np.kron, matrices, np.eye(1))

    def make_operand(self, rows, columns, seed=0):
        return make_tensor((rows, columns, *self.tube_shape), self.dtype, seed)

    def make_positive_definite(self, rows):
        slices = self.to_slices(self.make_operand(2 * rows, rows))
        tubes = np.linalg.solve(self.matrix, (slices.conj().mT @ slices).reshape(len(slices), -1))
        tensor = tubes.T.reshape(rows, rows, *self.tube_shape)
        return (tensor if self.dtype.kind == "c" else tensor.real).astype(self.dtype)

    def to_slices(self, tensor):
        """Returns the transformed slices, as `[slices, rows, columns]`."""
        assert tensor.shape[2:] == self.tube_shape
        assert tensor.dtype == self.dtype
        return np.einsum("st,ijt->sij", self.matrix, tensor.reshape(*tensor.shape[:2], -1))

    def assert_close(self, actual, expected):
        assert np.shape(actual) == np.shape(expected)
        assert np.linalg.norm(actual - expected) <= 200 * np.finfo(self.dtype).eps * np.linalg.norm(expected)

    def assert_orthonormal(self, slices):
        gram = slices.conj().mT @ slices
        self.assert_close(gram, np.broadcast_to(np.eye(slices.shape[2]), gram.shape))

    def multiply_svd(self, svd):
        return self.to_slices(svd.u) @ self.to_slices(svd.s) @ self.to_slices(svd.v).conj().mT


@pytest.fixture(
    params=[
        (kind, tube_shape, dtype)
        for kind in ("dft", "dct", "matrices")
        for tube_shape, dtype in (((), "f8"), ((6,), "f4"), ((5,), "c8"), ((3, 4), "c16"), ((2, 3, 1, 2, 2), "f8"))
    ],
    ids=str,
)
def algebra(request):
    return Algebra(*request.param)


def test_product_transpose_and_identity(algebra):
    left = algebra.make_operand(4, 3)
    right = algebra.make_operand(3, 2, seed=1)
    product = linalg.t_product(left, right, **algebra.options)
    algebra.assert_close(algebra.to_slices(product), algebra.to_slices(left) @ algebra.to_slices(right))
    transposed = linalg.t_transpose(left, **algebra.options)
    algebra.assert_close(algebra.to_slices(transposed), algebra.to_slices(left).conj().mT)
    slices = algebra.to_slices(linalg.identity((3, 3, *algebra.tube_shape), algebra.dtype, **algebra.options))
    algebra.assert_close(slices, np.broadcast_to(np.eye(3), slices.shape))


def test_svd(algebra):
    tensor = algebra.make_operand(5, 3)
    slices = algebra.to_slices(tensor)
    left, values, right = np.linalg.svd(slices, full_matrices=False)
    svd = linalg.t_svd(tensor, **algebra.options)
    algebra.assert_close(algebra.multiply_svd(svd), slices)
    algebra.assert_close(algebra.to_slices(svd.s), values[..., None] * np.eye(3))
    algebra.assert_orthonormal(algebra.to_slices(svd.u))
    algebra.assert_orthonormal(algebra.to_slices(svd.v))
    expected = left[..., :2] * values[:, None, :2] @ right[:, :2]
    for function in (linalg.t_svd, linalg.t_svd_randomized):
        algebra.assert_close(algebra.multiply_svd(function(tensor, rank=2, **algebra.options)), expected)


def test_svd_retaining_keeps_largest_values(algebra):
    tensor = algebra.make_operand(5, 3)
    left, values, right = np.linalg.svd(algebra.to_slices(tensor), full_matrices=False)
    descending = np.sort(values, axis=None)[::-1]
    smallest = descending[np.searchsorted(np.cumsum(descending**2), 0.8 * np.sum(values**2))]
    is_retained = values >= smallest * (1 - 1e-9)
    svd = linalg.t_svd_retaining(tensor, 0.8, **algebra.options)
    assert_array_equal(svd.ranks, is_retained.sum(1).reshape(1, 1, *algebra.tube_shape), strict=True)
    algebra.assert_close(algebra.multiply_svd(svd), left * (values * is_retained)[:, None] @ right)


def test_functions_of_singular_values(algebra):
    tensor = algebra.make_operand(3, 5)
    left, values, right = np.linalg.svd(algebra.to_slices(tensor), full_matrices=False)
    actual = linalg.t_singular_values(tensor, **algebra.options)
    assert actual.dtype == np.finfo(algebra.dtype).dtype
    algebra.assert_close(actual, values.T.reshape(3, 1, *algebra.tube_shape))
    algebra.assert_close(linalg.t_spectral_norm(tensor, **algebra.options), values.max())
    gain = np.linalg.norm(algebra.matrix, 2) ** 2
    algebra.assert_close(linalg.t_nuclear_norm(tensor, **algebra.options), values.sum() / gain)
    ranks = np.sum(values > 0.6 * values.max(), axis=1).reshape(1, 1, *algebra.tube_shape)
    assert_array_equal(linalg.multi_rank(tensor, tolerance=0.6, **algebra.options), ranks, strict=True)
    assert linalg.tubal_rank(tensor, tolerance=0.6, **algebra.options) == ranks.max()
    assert linalg.tubal_rank(tensor[[0, 1, 0]], **algebra.options) == 2
    threshold = values.mean()
    algebra.assert_close(
        algebra.to_slices(linalg.t_threshold(tensor, threshold, **algebra.options)),
        left * np.maximum(values - threshold, 0)[:, None] @ right,
    )


def test_qr(algebra):
    tensor = algebra.make_operand(5, 3)
    factors = linalg.t_qr(tensor, **algebra.options)
    algebra.assert_orthonormal(algebra.to_slices(factors.q))
    algebra.assert_close(
        algebra.to_slices(factors.q) @ np.triu(algebra.to_slices(factors.r)), algebra.to_slices(tensor)
    )


def test_cholesky_and_eigen(algebra):
    tensor = algebra.make_positive_definite(3)
    slices = algebra.to_slices(tensor)
    algebra.assert_close(algebra.to_slices(linalg.t_cholesky(tensor, **algebra.options)), np.linalg.cholesky(slices))
    eigen = linalg.t_eigen(tensor, **algebra.options)
    values = algebra.to_slices(eigen.values)
    vectors = algebra.to_slices(eigen.vectors)
    algebra.assert_close(values, np.linalg.eigvalsh(slices)[:, ::-1, None] * np.eye(3))
    algebra.assert_close(vectors @ values @ vectors.conj().mT, slices)


def test_inverse_and_solve(algebra):
    tensor = algebra.make_positive_definite(3)
    rhs = algebra.make_operand(3, 2, seed=1)
    inverse = np.linalg.inv(algebra.to_slices(tensor))
    algebra.assert_close(algebra.to_slices(linalg.t_inverse(tensor, **algebra.options)), inverse)
    solution = linalg.t_solve(tensor, rhs, **algebra.options)
    algebra.assert_close(algebra.to_slices(solution), inverse @ algebra.to_slices(rhs))


@pytest.mark.parametrize("tolerance", [None, 0.55])
def test_pseudo_inverse_and_least_squares(algebra, tolerance):
    tensor = algebra.make_operand(6, 3)
    rhs = algebra.make_operand(6, 2, seed=1)
    norms = np.linalg.norm(algebra.to_slices(tensor), 2, axis=(1, 2))
    expected = np.linalg.pinv(algebra.to_slices(tensor), rtol=(tolerance or 0) * norms.max() / norms)
    options = {"tolerance": tolerance, **algebra.options}
    algebra.assert_close(algebra.to_slices(linalg.t_pseudo_inverse(tensor, **options)), expected)
    solution = linalg.t_least_squares(tensor, rhs, **options)
    algebra.assert_close(algebra.to_slices(solution), expected @ algebra.to_slices(rhs))


def test_randomized_svd_uses_each_option():
    tensor = make_tensor((40, 30, 3))
    default = linalg.t_svd_randomized(tensor, 2).s
    assert_array_equal(linalg.t_svd_randomized(tensor, 2, oversampling=10, power_steps=2, random_state=0).s, default)
    for name in ("oversampling", "power_steps", "random_state"):
        assert not np.array_equal(linalg.t_svd_randomized(tensor, 2, **{name: 1}).s, default)


@pytest.mark.parametrize("convert", [np.array, list, tuple, lambda rows: [rows], lambda rows: (np.array(rows),)])
def test_transform_accepts_matrix_or_sequence(convert):
    square = linalg.t_product([[[2, 1]]], [[[2, 1]]], transform=convert([[1, 0], [1, 1]]))
    assert_array_equal(square, [[[4.0, 5.0]]], strict=True)


def test_complex_transform_gives_complex_result_in_operand_precision():
    tensor = make_tensor((2, 2, 4), np.float32)
    actual = linalg.t_product(tensor, tensor, transform=np.fft.fft(np.eye(4)))
    assert actual.dtype == np.complex64
    Algebra("dft", (4,), "c8").assert_close(actual, linalg.t_product(tensor, tensor))


def test_factors_survive_pickling():
    svd = linalg.t_svd(make_tensor((3, 2, 4)))
    restored = pickle.loads(pickle.dumps(svd))
    assert type(restored) is linalg.TSvd
    assert_array_equal(restored.v, svd.v)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_results_have_bits_of_cli(run_cli, tmp_path, dtype):
    tensor = make_tensor((24, 24, 5, 6), dtype)
    np.save(tmp_path / "tensor.npy", tensor)
    run_cli("product", "tensor.npy", "tensor.npy", "-o", "product.npy")
    assert_array_equal(linalg.t_product(tensor, tensor), np.load(tmp_path / "product.npy"), strict=True)
    run_cli("svd", "tensor.npy", "-o", "svd.npz")
    with np.load(tmp_path / "svd.npz") as expected:
        assert_array_equal(linalg.t_svd(tensor).u, expected["u"], strict=True)


CUBE = make_tensor((3, 3, 4))
WITH_NAN = np.where(np.arange(36).reshape(3, 3, 4) == 23, np.nan, CUBE)


@pytest.mark.parametrize(
    ("call", "exception", "message"),
    [
        (lambda: linalg.t_product(CUBE, CUBE[:2]), ValueError, r"`left` has shape \[3, 3, 4\] and `right`"),
        (lambda: linalg.t_product(CUBE, [1.0]), ValueError, r"`right` has shape \[1\]"),
        (lambda: linalg.t_product(CUBE, WITH_NAN), ValueError, r"`right` must be finite.*\[1, 2, 3\]"),
        (lambda: linalg.t_product(1e200 * CUBE, 1e200 * CUBE), ValueError, "overflows"),
        (lambda: linalg.t_solve(CUBE, WITH_NAN), ValueError, "`rhs` must be finite"),
        (lambda: linalg.t_solve(WITH_NAN, CUBE), ValueError, "`tensor` must be finite"),
        (lambda: linalg.t_solve(CUBE, CUBE[:2]), ValueError, "`rhs` has shape"),
        (lambda: linalg.t_inverse(CUBE[:2]), ValueError, "`tensor` has shape"),
        (lambda: linalg.t_inverse(np.ones((2, 2, 3))), LinAlgError, "singular"),
        (lambda: linalg.t_eigen(CUBE), LinAlgError, "not Hermitian"),
        (lambda: linalg.t_cholesky(-np.eye(2)), LinAlgError, "not positive definite"),
        (lambda: linalg.t_svd(CUBE, -1), ValueError, "`rank` is -1"),
        (lambda: linalg.t_svd(CUBE, 10**30), ValueError, "`rank` is 1000"),
        (lambda: linalg.t_svd(CUBE, 1.5), TypeError, "`rank` is 1.5"),
        (lambda: linalg.t_svd_randomized(CUBE, None), TypeError, "`rank` is None"),
        (lambda: linalg.t_svd_randomized(CUBE, 1, random_state=-1), ValueError, "`random_state` is -1"),
        (lambda: linalg.t_svd_retaining(CUBE, 2), ValueError, "`energy` is 2"),
        (lambda: linalg.t_threshold(CUBE, "1"), TypeError, "`threshold` is '1'"),
        (lambda: linalg.t_threshold(CUBE, np.nan), ValueError, "`threshold` is NaN"),
        (lambda: linalg.tubal_rank(CUBE, tolerance=-1), ValueError, "`tolerance` is -1"),
        (lambda: linalg.identity((2, 3)), ValueError, "`shape` has shape"),
        (lambda: linalg.identity(3), TypeError, "`shape` is 3"),
        (lambda: linalg.identity((1,) * 65), ValueError, "`shape` has 65 axes"),
        (lambda: linalg.identity((2, 2), "U1"), TypeError, "`dtype`"),
        (lambda: linalg.identity((2, 2), "real"), TypeError, "`dtype`"),
        (lambda: linalg.t_qr(CUBE, transform="fft"), ValueError, '`transform` is "fft"'),
        (lambda: linalg.t_qr(CUBE, transform=np.eye(3)), ValueError, r"^`transform` is for tubes of shape \[3\]"),
        (lambda: linalg.t_qr(CUBE, transform=np.eye(4, 3)), ValueError, r"`transform` has shape \[4, 3\]"),
        (lambda: linalg.t_qr(CUBE, transform=np.ones((4, 4))), LinAlgError, "transform's matrix .* is singular"),
        (lambda: linalg.t_svd(CUBE, 1, transform=np.tri(4)), ValueError, "transform .* not orthogonal"),
    ],
)
def test_errors_have_expected_class_and_name_parameter(call, exception, message):
    with pytest.raises(exception, match=message) as raised:
        call()
    assert raised.type is exception


def test_transform_none_is_the_dft():
    np.testing.assert_array_equal(linalg.t_product(CUBE, CUBE, transform=None), linalg.t_product(CUBE, CUBE))


@pytest.mark.parametrize("name", linalg.__all__)
def test_help_does_not_expand_type_aliases(name):
    assert "_SupportsArray" not in str(inspect.signature(getattr(linalg, name)))
