"""Complex arrays in OMP and restoration."""

import numpy as np
import pytest

import tubal


def make_complex(seed, *shape):
    return np.random.default_rng(seed).standard_normal((*shape, 2)) @ [1, 1j]


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_sparse_encode_recovers_planted_codes(dtype):
    components = make_complex(0, 60, 30).astype(dtype)
    planted = np.eye(4, 60, 7) * (2 - 1j) + np.eye(4, 60, 30) * 3j
    codes = tubal.sparse_encode((planted @ components).astype(dtype), components, 2)
    assert codes.dtype == dtype
    np.testing.assert_allclose(codes.toarray(), planted, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_low_rank_matrix_is_recovered(dtype):
    clean = (make_complex(1, 70, 2) @ make_complex(2, 2, 60)).astype(dtype)
    draws = np.random.default_rng(3).random(clean.shape)
    for options in [{}, {"method": "low-rank"}, {"rows": 1, "columns": 0, "window": 35}]:
        filled = tubal.complete(np.where(draws < 0.3, np.nan, clean), **options)
        assert filled.dtype == dtype
        assert np.linalg.norm(filled - clean) < 0.01 * np.linalg.norm(clean)
    parts = tubal.robust_pca(clean + dtype(30j) * (draws < 0.05), mask=draws > 0.9)
    assert parts.sparse.dtype == dtype
    np.testing.assert_allclose(parts.low_rank, clean, atol=0.01)


def test_denoise_and_estimate_sigma_use_the_complex_deviation():
    clean = 10 * np.exp(1j * np.add.outer(np.arange(64), np.arange(64)) / 20)
    noise = make_complex(4, 64, 64)
    assert tubal.estimate_sigma(clean + noise) == pytest.approx(noise.std(), rel=0.1)
    assert np.std(tubal.denoise(clean + noise) - clean) < 0.3 * noise.std()
