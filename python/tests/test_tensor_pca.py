"""TensorPCA against the SVD of each transformed slice, and scikit-learn's conventions."""

import pickle

import numpy as np
import pytest
import scipy.fft
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import parametrize_with_checks

import tubal

SAMPLES = np.random.default_rng(0).standard_normal((9, 14, 6)).cumsum(2) + 50
CENTRED = SAMPLES - SAMPLES.mean(0)
MATRICES = {
    "dct": scipy.fft.dct(np.eye(6), axis=0, norm="ortho"),
    "dft": np.fft.fft(np.eye(6)),
    "pca": np.linalg.svd(CENTRED.reshape(-1, 6), full_matrices=False).Vh,
}


@pytest.mark.parametrize("transform", [*MATRICES, MATRICES["dct"]])
@pytest.mark.parametrize("n_components", [5, 0.9, None])
def test_scores_match_svd_of_each_slice(transform, n_components):
    matrix = MATRICES[transform] if isinstance(transform, str) else transform
    left, values, _ = np.linalg.svd(np.moveaxis(CENTRED @ matrix.T, 2, 0), full_matrices=False)
    pca = tubal.TensorPCA(n_components, tube_transform=transform)
    scores = pca.fit_transform(SAMPLES)
    order = np.argsort(-values.ravel())[: pca.n_components_]
    assert_allclose(abs(scores), abs(left * values[:, None]).transpose(1, 0, 2).reshape(9, -1)[:, order], atol=1e-10)
    assert_allclose(pca.explained_variance_, scores.var(0, ddof=1))
    assert_allclose(pca.explained_variance_ratio_, values.ravel()[order] ** 2 / (values**2).sum())
    assert_array_equal(pickle.loads(pickle.dumps(pca)).transform(SAMPLES), scores)
    if n_components is None:
        assert_allclose(pca.inverse_transform(scores), SAMPLES)


def test_matrix_gives_ordinary_pca():
    expected = PCA(3).fit(SAMPLES[..., 0])
    assert_allclose(tubal.TensorPCA(3).fit(SAMPLES[..., 0]).loadings_, expected.components_, atol=1e-12)


def test_errors_name_python_parameters():
    with pytest.raises(ValueError, match="`n_components` is 1.5"):
        tubal.TensorPCA(1.5).fit(SAMPLES)
    with pytest.raises(ValueError, match="`tube_transform`"):
        tubal.TensorPCA(tube_transform="haar").fit(SAMPLES)
    with pytest.raises(ValueError, match="`X` has shape"):
        tubal.TensorPCA().fit(SAMPLES).transform(SAMPLES[..., :3])
    with pytest.raises(ValueError, match="masked"):
        tubal.TensorPCA().fit(np.ma.masked_greater(SAMPLES, 52))


@parametrize_with_checks([tubal.TensorPCA(2)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
