"""Tensor functions and operators against SciPy's functions of explicit matrices."""

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose
from scipy.sparse.linalg import cg, lsqr

import tubal
from tubal import linalg

REFERENCES = [(linalg.t_exp, scipy.linalg.expm), (linalg.t_log, scipy.linalg.logm), (linalg.t_sqrt, scipy.linalg.sqrtm)]


def make_tensor(shape, dtype=np.float64, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_near(actual, expected, epsilons=500):
    assert np.linalg.norm(actual - expected) <= epsilons * np.finfo(actual.dtype).eps * np.linalg.norm(expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize(("function", "reference"), REFERENCES)
def test_function_matches_scipy_on_block_circulant_matrix(function, reference, dtype):
    tensor = make_tensor((5, 5, 3, 4), dtype) / 12 + 2 * linalg.identity((5, 5, 3, 4), dtype=dtype)
    actual = function(tensor)
    assert actual.dtype == dtype
    assert_near(linalg.circulant(actual), reference(linalg.circulant(tensor).astype(np.complex128)))


@pytest.mark.parametrize(("function", "reference"), REFERENCES)
def test_function_matches_scipy_on_grcar_matrix(function, reference):
    matrix = sum(np.eye(30, k=offset) for offset in range(4)) - np.eye(30, k=-1)
    assert_near(function(matrix), reference(matrix))


def test_negative_eigenvalue_requires_complex_tensor():
    with pytest.raises(LinAlgError, match=r"slice \[1\].*no real principal square root"):
        linalg.t_sqrt([[[0.0, 4.0]]])
    assert_allclose(linalg.t_sqrt([[[0j, 4.0]]]), [[[1 + 1j, 1 - 1j]]])


@pytest.mark.parametrize("transform", ["dft", "dct"])
def test_general_factorizations_reproduce_tensor(transform):
    def multiply(left, right):
        return linalg.t_product(left, right, transform=transform)

    tensor = make_tensor((4, 4, 6))
    permutation, lower, upper = linalg.t_lu(tensor, transform=transform)
    assert_near(multiply(permutation, multiply(lower, upper)), tensor)
    values, vectors = linalg.t_eigen_general(tensor, transform=transform)
    assert_near(multiply(tensor, vectors), multiply(vectors, values))
    assert_near(linalg.t_trace(values), np.trace(tensor)[None, None])
    assert_near(linalg.t_determinant(values, transform=transform), linalg.t_determinant(tensor, transform=transform))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("transform", ["dft", "dct", make_tensor((5, 5)) + 4 * np.eye(5)])
def test_product_operator_has_exact_adjoint(transform, dtype):
    tensor = make_tensor((6, 3, 5), dtype)
    x = make_tensor((3, 2, 5), np.complex128, seed=1)
    operator = linalg.t_product_operator(tensor, columns=2, transform=transform)
    rhs = linalg.t_product(tensor, x, transform=transform).ravel()
    assert operator.dtype == dtype
    assert_near(operator @ x.ravel(), rhs)
    assert_near(operator.H @ np.eye(60), (operator @ np.eye(30)).conj().T)
    assert_allclose(lsqr(operator, rhs, atol=1e-13, btol=1e-13, iter_lim=500)[0], x.ravel(), atol=1e-8)


def test_kronecker_operator_and_least_squares_match_explicit_matrix():
    factors = [make_tensor((2, 5, 3)), make_tensor((2, 4, 2), seed=1)]
    matrix = linalg.kronecker_sum(factors)
    operator = linalg.kronecker_operator(factors)
    rhs = make_tensor((20,))
    expected = np.linalg.lstsq(matrix, rhs)[0]
    assert_near(operator @ np.eye(6), matrix)
    assert_near(linalg.kronecker_least_squares(factors, rhs), expected)
    assert_allclose(cg(operator.H @ operator, operator.H @ rhs, rtol=1e-12)[0], expected)
    assert_near(linalg.khatri_rao(*factors[0]), scipy.linalg.khatri_rao(*factors[0]))


def test_convolution_operator_matches_decoding():
    components = make_tensor((3, 2, 2, 4))
    codes = make_tensor((1, 3, 5, 6), seed=1)
    operator = linalg.convolution_operator(components, (5, 6))
    assert_near(operator @ codes.ravel(), tubal.conv_sparse_decode(codes, components).ravel())
    with pytest.raises(ValueError, match="within `extent`"):
        linalg.convolution_operator(components, (5, 3))


def test_convolution_operator_accepts_integer_extent():
    assert_near(linalg.convolution_operator([[[1, -1]]], 4) @ [0, 3, 0, 0], np.array([0.0, 3, -3, 0]))


def test_hosvd_reconstructs_tensor_within_error():
    tensor = make_tensor((6, 5, 4, 3)).cumsum(0).cumsum(1)
    core, factors = linalg.hosvd(tensor, error=0.3)
    assert core.size < tensor.size / 2
    assert np.linalg.norm(np.einsum("abcd,ia,jb,kc,ld", core, *factors) - tensor) <= 0.3 * np.linalg.norm(tensor)
    assert linalg.hosvd(tensor, ranks=(2, 3, 9, 1)).core.shape == (2, 3, 4, 1)
