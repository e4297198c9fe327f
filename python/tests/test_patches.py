import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, orthogonal_mp
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import tubal


@pytest.fixture(params=[tubal.KSVD, tubal.KroneckerDictionaryLearning])
def estimator(request):
    return request.param(random_state=0)


@pytest.fixture
def samples():
    return np.random.default_rng(0).standard_normal((300, 4, 5)).cumsum(1).cumsum(2).reshape(300, 20)


@pytest.fixture
def components():
    atoms = np.random.default_rng(1).standard_normal((50, 20))
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("options", "reference_options"),
    [({"n_nonzero_coefs": 5}, {"n_nonzero_coefs": 5}), ({"max_residual": 2}, {"tol": 4}), ({}, {"n_nonzero_coefs": 3})],
)
def test_sparse_encode_equals_scikit_learn(samples, components, options, reference_options):
    expected = orthogonal_mp(components.T, samples.T, **reference_options).T
    assert_allclose(tubal.sparse_encode(samples, components, **options).toarray(), expected, atol=1e-10)


def test_sparse_encode_equals_cli(run_cli, tmp_path, samples, components):
    samples, components = samples.astype("f4"), 3 * components.astype("f4")
    np.save(tmp_path / "dictionary.npy", components.T)
    np.save(tmp_path / "signals.npy", samples.T)
    run_cli("omp", "dictionary.npy", "signals.npy", "--atoms", 6, "--residual", 4, "-o", "codes.npy")
    actual = tubal.sparse_encode(samples, components, 6, max_residual=4).toarray()
    assert actual.dtype == np.float32
    assert_array_equal(actual, np.load(tmp_path / "codes.npy").T)


def test_sparse_encode_reports_shapes_and_indices_as_given(samples, components):
    with pytest.raises(ValueError, match=r"`samples` has shape \[300, 19\] and `components` has shape \[50, 20\]"):
        tubal.sparse_encode(samples[:, 1:], components)
    with pytest.raises(ValueError, match=r"`samples` has shape \[20\]"):
        tubal.sparse_encode(samples[0], components)
    with pytest.warns(UserWarning, match="cannot meet the residual limit"):
        tubal.sparse_encode(samples, components[:3], max_residual=0.1)
    assert tubal.sparse_encode(samples[:0], components).shape == (0, 50)
    components[2, 7] = np.nan
    with pytest.raises(ValueError, match=r"`components` must be finite.*\[2, 7\]"):
        tubal.sparse_encode(samples, components)


@parametrize_with_checks([tubal.KSVD(max_iter=5), tubal.KroneckerDictionaryLearning(max_iter=5)])
def test_scikit_learn_conformance(estimator, check):
    check(estimator)


def test_fit_decreases_objective(estimator, samples):
    estimator.set_params(n_components=30, max_iter=6).fit(samples)
    assert estimator.patch_shape_ == (4, 5)
    assert_allclose(np.linalg.norm(estimator.components_, axis=1), np.ones(30))
    assert estimator.objectives_.shape == (estimator.n_iter_,) == (6,)
    assert estimator.objectives_[-1] < 0.8 * estimator.objectives_[0]

    codes = orthogonal_mp(estimator.components_.T, samples.T, n_nonzero_coefs=3).T
    reconstruction = codes @ estimator.components_
    assert_allclose(estimator.inverse_transform(estimator.transform(samples)), reconstruction, atol=1e-9)
    objective = np.sum((samples - reconstruction) ** 2) / 2
    assert estimator.score(samples) == pytest.approx(-objective / 300)
    assert estimator.set_params(max_iter=7).fit(samples).objectives_[-1] == pytest.approx(objective)


def test_tol_stops_early_or_warns(estimator, samples):
    assert 5 < estimator.set_params(tol=0.01, max_iter=200).fit(samples).n_iter_ < 200
    with pytest.warns(ConvergenceWarning, match="`max_iter`"):
        estimator.set_params(max_iter=3).fit(samples)


def test_clone_pickle_and_thread_count_keep_results(estimator, samples):
    expected = estimator.set_params(sparse_output=False, n_jobs=1).fit_transform(samples)
    assert_array_equal(clone(estimator).set_params(n_jobs=3).fit_transform(samples), expected)
    assert_array_equal(pickle.loads(pickle.dumps(estimator)).transform(samples), expected)


def test_grid_search_and_pipeline(estimator, samples):
    assert GridSearchCV(estimator, {"n_nonzero_coefs": [1, 4]}, cv=2).fit(samples).best_params_ == {
        "n_nonzero_coefs": 4
    }
    labels = samples.sum(1) > 0
    pipeline = make_pipeline(estimator, LogisticRegression(solver="liblinear"))
    assert pipeline.fit(samples, labels).score(samples, labels) > 0.9


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_saved_model_gives_same_results(run_cli, tmp_path, estimator, samples, dtype):
    samples = samples.astype(dtype)
    expected = estimator.fit(samples).transform(samples).toarray()
    estimator.save(tmp_path / "model.npz")
    loaded = tubal.load(tmp_path / "model.npz")
    assert type(loaded) is type(estimator)
    assert_array_equal(loaded.components_, estimator.components_, strict=True)
    assert_array_equal(loaded.transform(samples).toarray(), expected)
    assert clone(loaded).fit(samples).components_.shape == estimator.components_.shape

    np.save(tmp_path / "signals.npy", samples.T)
    run_cli("omp", "model.npz", "signals.npy", "--atoms", 3, "-o", "codes.npy")
    assert_array_equal(np.load(tmp_path / "codes.npy").T, expected)
    run_cli("denoise", "signals.npy", "--model", "model.npz", "-o", "denoised.npy")
    assert_array_equal(tubal.denoise(samples.T, model=estimator), np.load(tmp_path / "denoised.npy"))


def test_kronecker_options_take_effect(samples):
    def fit_model(**options):
        return tubal.KroneckerDictionaryLearning(**{"max_iter": 4, "random_state": 0} | options).fit(samples)

    variants = [
        {},
        {"random_state": 1},
        {"batch_size": 100},
        {"batch_size": 100, "shuffle": False},
        {"solver": "admm"},
        {"solver": "admm", "max_inner_iter": 5},
        {"alpha": 1.0},
    ]
    assert len({fit_model(**options).components_.tobytes() for options in variants}) == len(variants)
    model = fit_model(patch_shape=(2, 2, 5), n_components=(2, 3, 6), n_terms=2)
    assert [factor.shape for factor in model.factors_] == [(2, 2, 2), (2, 2, 3), (2, 5, 6)]


@pytest.mark.parametrize(
    ("options", "exception"),
    [
        ({"n_components": 0}, ValueError),
        ({"n_components": -1}, ValueError),
        ({"n_components": 2.5}, TypeError),
        ({"n_components": (2, 3, 4)}, ValueError),
        ({"patch_shape": (3, 7)}, ValueError),
        ({"n_nonzero_coefs": 0}, ValueError),
        ({"max_residual": -1}, ValueError),
        ({"max_iter": 0}, ValueError),
        ({"tol": np.nan}, ValueError),
        ({"n_terms": 0}, ValueError),
        ({"solver": "newton"}, ValueError),
        ({"alpha": -1}, ValueError),
        ({"alpha": 1, "solver": "least-squares"}, ValueError),
        ({"batch_size": 0}, ValueError),
        ({"max_inner_iter": 0, "solver": "admm"}, ValueError),
        ({"patch_shape": (2, 2, 5), "solver": "admm"}, ValueError),
        ({"random_state": "0"}, TypeError),
    ],
)
def test_invalid_parameter_is_named(samples, options, exception):
    with pytest.raises(exception, match=f"`{next(iter(options))}`"):
        tubal.KroneckerDictionaryLearning(**options).fit(samples)


@pytest.mark.parametrize("method", ["fit", "transform", "score", "inverse_transform"])
@pytest.mark.parametrize("convert", [np.ma.asarray, list, lambda rows: [list(row) for row in rows]])
def test_masked_samples_are_rejected(estimator, samples, method, convert):
    estimator.set_params(n_components=20, max_iter=1).fit(samples)
    with pytest.raises(ValueError, match="`X` has masked values"):
        getattr(estimator, method)(convert(np.ma.masked_greater(samples, 5)))


def test_kronecker_arrays_are_read_only(samples, tmp_path):
    fitted = tubal.KroneckerDictionaryLearning(max_iter=1, random_state=0).fit(samples)
    fitted.save(tmp_path / "model.npz")
    for model in (fitted, pickle.loads(pickle.dumps(fitted)), tubal.load(tmp_path / "model.npz")):
        for array in (model.components_, model.scale_, *model.factors_):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
        for name in ("components_", "scale_", "factors_"):
            with pytest.raises(AttributeError, match=name):
                setattr(model, name, getattr(model, name))


def test_edits_of_ksvd_components_take_effect(samples):
    model = tubal.KSVD(max_iter=1, sparse_output=False)
    codes = model.fit_transform(samples)
    model.components_ *= -1
    assert_allclose(model.transform(samples), -codes)


def test_save_requires_an_npz_path(estimator, samples, tmp_path):
    with pytest.raises(ValueError, match="`path`.*must end in .npz"):
        estimator.fit(samples).save(tmp_path / "model.pkl")
