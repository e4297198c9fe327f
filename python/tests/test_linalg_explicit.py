"""Unfoldings, block matrices, mode products and Kronecker products against their definitions."""

from functools import reduce

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

from tubal import linalg

# Small integers make every product exact.
TENSOR = np.random.default_rng(0).integers(-9, 10, (4, 3, 2, 1, 3, 2, 2), dtype=np.int16)
MATRIX = TENSOR.reshape(12, 24)
FACTOR_SHAPES = [(2, 3), (3, 2), (2, 4)]


@pytest.mark.parametrize("mode", range(-TENSOR.ndim, TENSOR.ndim))
def test_unfold_and_mode_product(mode):
    expected = np.moveaxis(TENSOR, mode, 0).reshape(TENSOR.shape[mode], -1, order="F")
    assert_array_equal(linalg.unfold(TENSOR, mode), expected, strict=True)
    assert_array_equal(linalg.fold_mode(expected, mode, TENSOR.shape), TENSOR, strict=True)
    matrix = MATRIX[:5, : TENSOR.shape[mode]].astype(np.float64)
    product = np.moveaxis(np.tensordot(matrix, TENSOR, (1, mode)), 0, mode)
    assert_array_equal(linalg.mode_product(TENSOR, mode, matrix), product, strict=True)


def test_mat_vec_stacks_slices():
    expected = np.vstack(TENSOR.reshape(4, 3, -1, order="F").transpose(2, 0, 1))
    assert_array_equal(linalg.mat_vec(TENSOR), expected, strict=True)
    assert_array_equal(linalg.fold(expected, TENSOR.shape), TENSOR, strict=True)
    assert_array_equal(linalg.mat_vec_along(TENSOR, 4), np.concatenate(np.split(TENSOR, 3, axis=4)), strict=True)
    assert_array_equal(linalg.mat_vec_along(TENSOR, -3), linalg.mat_vec_along(TENSOR, 4), strict=True)


def test_block_matrices():
    shifts = np.hstack([np.roll(MATRIX, 4 * shift, axis=0) for shift in range(3)])
    assert_array_equal(linalg.circular_shifts(MATRIX, 3), shifts, strict=True)
    assert_array_equal(linalg.block_diagonal(MATRIX, 3), scipy.linalg.block_diag(*np.split(MATRIX, 3)), strict=True)


def test_circulant_defines_product():
    right = TENSOR[:3, :2].astype(np.float64)
    expected = linalg.fold(linalg.circulant(TENSOR) @ linalg.mat_vec(right), (4, 2, *TENSOR.shape[2:]))
    assert_allclose(linalg.t_product(TENSOR, right), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
def test_kronecker_equals_numpy(dtype):
    left = MATRIX.astype(dtype)
    assert_array_equal(linalg.kronecker(left, left[:2, :5]), np.kron(left, left[:2, :5]), strict=True)


def test_rearrange_makes_outer_product():
    factors = [MATRIX[:rows, :columns] for rows, columns in FACTOR_SHAPES]
    matrix = reduce(np.kron, factors)
    expected = reduce(np.multiply.outer, [factor.ravel("F") for factor in factors])
    assert_array_equal(linalg.rearrange(matrix, FACTOR_SHAPES), expected, strict=True)
    assert_array_equal(linalg.unrearrange(expected, np.array(FACTOR_SHAPES)), matrix, strict=True)


def test_nearest_sum_of_two_factors_has_error_of_truncated_svd():
    matrix = MATRIX.astype(np.float64)
    values = np.linalg.svdvals(matrix.reshape(3, 4, 4, 6).swapaxes(1, 2).reshape(12, 24))
    expected_error = np.linalg.norm(values[2:]) / np.linalg.norm(values)
    factors, relative_error = linalg.nearest_kronecker_sum(matrix, [(3, 4), (4, 6)], 2)
    assert [factor.shape for factor in factors] == [(2, 3, 4), (2, 4, 6)]
    actual_error = np.linalg.norm(linalg.kronecker_sum(factors) - matrix) / np.linalg.norm(matrix)
    assert_allclose([relative_error, actual_error], expected_error, rtol=1e-12)


def test_sum_of_three_factors_is_built_and_recovered():
    rng = np.random.default_rng(0)
    factors = [rng.standard_normal((2, *shape)) for shape in FACTOR_SHAPES]
    matrix = sum(reduce(np.kron, term) for term in zip(*factors))
    assert_allclose(linalg.kronecker_sum(factors), matrix, rtol=0, atol=1e-14)
    assert linalg.nearest_kronecker_sum(matrix, FACTOR_SHAPES, terms=2).relative_error < 1e-10


@pytest.mark.parametrize(
    ("call", "exception", "message"),
    [
        (lambda: linalg.unfold(TENSOR, 7), ValueError, "`mode` is 7"),
        (lambda: linalg.unfold(TENSOR, -8), ValueError, "`mode` is -8"),
        (lambda: linalg.mode_product(TENSOR, 0, MATRIX), ValueError, r"`matrix` has shape \[12, 24\]"),
        (lambda: linalg.mode_product([1.0], 0, [[np.inf]]), ValueError, "`matrix` must be finite"),
        (lambda: linalg.mat_vec_along(TENSOR, 1), ValueError, "`axis` is 1"),
        (lambda: linalg.fold(MATRIX, (2, 2, 2)), ValueError, "`matrix` has shape"),
        (lambda: linalg.fold(MATRIX, (-1, 24)), ValueError, r"`shape` is \(-1, 24\)"),
        (lambda: linalg.block_diagonal(MATRIX, 0), ValueError, "`tensor` has shape"),
        (lambda: linalg.circular_shifts(MATRIX, 2.0), TypeError, "`blocks` is 2.0"),
        (lambda: linalg.kronecker(MATRIX, TENSOR), ValueError, "`right` has shape"),
        (lambda: linalg.kronecker([[np.nan]], MATRIX), ValueError, "`left` must be finite"),
        (lambda: linalg.rearrange(MATRIX, (3, 4)), TypeError, r"`shapes` is \(3, 4\)"),
        (lambda: linalg.rearrange(MATRIX, [(3, 4, 1)]), ValueError, "`shapes` is"),
        (lambda: linalg.rearrange(MATRIX, [(3, 4)]), ValueError, "`matrix` has shape"),
        (lambda: linalg.nearest_kronecker_sum(MATRIX, FACTOR_SHAPES, 0), ValueError, "`terms` is 0"),
        (lambda: linalg.kronecker_sum(3), TypeError, "`factors` is 3"),
        (lambda: linalg.kronecker_sum([]), ValueError, "`factors`"),
        (lambda: linalg.kronecker_sum([MATRIX]), ValueError, r"`factors` has shape \[12, 24\]"),
        (lambda: linalg.kronecker_sum([[[[1]]], [[[np.nan]]]]), ValueError, r"`factors\[1\]` must be finite"),
    ],
)
def test_errors_have_expected_class_and_name_parameter(call, exception, message):
    with pytest.raises(exception, match=message):
        call()
