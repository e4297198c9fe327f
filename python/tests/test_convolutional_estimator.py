import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import tubal
from tubal import ConvolutionalDictionaryLearning

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SIGNALS = np.random.default_rng(0).standard_normal((3, 2, 40))
WAVEFORMS = np.array([[1.0, 2, 5, 2, 1], [2, -2, 3, -2, 2]])


def make_model(**parameters):
    defaults = {"n_components": 4, "atom_shape": 5, "max_iter": 5, "random_state": 0}
    if "alpha" not in parameters:
        # Without a weight, a fit to the noise in `SIGNALS` would leave every component zero.
        defaults["alpha_ratio"] = 0.05
    return ConvolutionalDictionaryLearning(**defaults | parameters)


def make_recordings(labels):
    """Recording `index` has the waveform of its label twice, with peaks at `12 + index` and `52 + index`."""
    recordings = 0.01 * np.random.default_rng(0).standard_normal((len(labels), 1, 100))
    for index, label in enumerate(labels):
        for start in (10 + index, 50 + index):
            recordings[index, 0, start : start + 5] += WAVEFORMS[label]
    return recordings


@parametrize_with_checks(
    [
        ConvolutionalDictionaryLearning(max_iter=5),
        ConvolutionalDictionaryLearning(max_iter=5, sparse_output=False, flatten_output=True),
    ],
    expected_failed_checks=lambda _: {"check_complex_data": "complex signals are supported"},
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_complex_model_keeps_its_loss_in_a_file(tmp_path):
    signals = SIGNALS + 1j * SIGNALS[::-1]
    model = make_model(loss="l1", alpha=1.0).fit(signals)
    assert model.components_.dtype == np.complex128 and model.unused_components_ == []
    assert not hasattr(model, "patterns_")
    model.save(tmp_path / "model.npz")
    loaded = tubal.load(tmp_path / "model.npz")
    assert loaded.loss == "l1"
    codes = loaded.transform(signals)
    assert_array_equal(codes.toarray(), model.transform(signals).toarray())
    residual = signals - model.inverse_transform(codes)
    assert_allclose(codes.objective, np.abs(residual).sum() + np.abs(codes.data).sum(), rtol=1e-9)


def test_fit_recovers_a_waveform_and_its_events():
    recordings = make_recordings([0] * 4)
    model = make_model(n_components=1, atom_shape=12, preprocess="none", max_iter=100).fit(recordings)
    assert np.abs(np.correlate(model.components_[0, 0], WAVEFORMS[0], "full")).max() > 0.999 * np.sqrt(35)
    for source in (recordings, list(recordings), model.transform(recordings), model.transform(list(recordings))):
        events = model.find_events(source)
        assert events.dtype.names == ("signal", "filter", "position", "amplitude")
        assert_array_equal(events["signal"], [0, 0, 1, 1, 2, 2, 3, 3])
        assert_array_equal(events["position"], [12, 52, 13, 53, 14, 54, 15, 55])
        assert_allclose(np.abs(events["amplitude"]), np.sqrt(35) - model.alpha_, rtol=0.01)


def test_fit_warns_at_max_iter_and_records_objectives():
    with pytest.warns(ConvergenceWarning, match="max_iter") as records:
        model = make_model().fit(SIGNALS)
    assert records[0].filename == __file__
    assert model.components_.shape == (4, 2, 5)
    assert model.n_iter_ == len(model.objectives_) == 5
    assert model.objectives_[-1] < model.objectives_[0]


def test_only_the_seed_determines_the_result():
    model = make_model(n_jobs=1).fit(SIGNALS)
    assert_array_equal(clone(model).set_params(n_jobs=3).fit(SIGNALS).components_, model.components_)
    assert not np.allclose(make_model(random_state=1).fit(SIGNALS).components_, model.components_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(SIGNALS).data, model.transform(SIGNALS).data)


@pytest.mark.parametrize("boundary", ["circular", "open"])
@pytest.mark.parametrize("preprocess", ["highpass", "contrast", "none"])
def test_inverse_transform_returns_the_signals(preprocess, boundary):
    signals = SIGNALS + 10
    model = make_model(preprocess=preprocess, boundary=boundary, transform_alpha=0.01).fit(signals)
    codes = model.transform(signals)
    offset = 0 if preprocess == "none" else codes.offset
    gain = codes.gain if preprocess == "contrast" else 1
    error = np.linalg.norm((model.inverse_transform(codes) - signals) / gain)
    assert error / np.linalg.norm((signals - offset) / gain) == pytest.approx(codes.relative_error)
    assert codes.relative_error < 0.05


def test_plain_codes_keep_the_boundary_and_warn_of_the_missing_offset():
    model = make_model(boundary="open").fit(SIGNALS)
    codes = model.transform(SIGNALS)
    with pytest.warns(UserWarning, match="lack the offset"):
        actual = model.inverse_transform(codes.toarray())
    assert_allclose(actual + codes.offset, model.inverse_transform(codes))


def test_matrix_is_ordinary_dictionary_learning():
    samples = SIGNALS.reshape(40, 6)
    model = make_model(atom_shape=None, alpha=0.3).fit(samples)
    codes = model.transform(samples).toarray()
    assert_allclose(model.inverse_transform(codes), codes @ model.components_, atol=1e-12)
    objective = np.sum((samples - codes @ model.components_) ** 2) / 2 + 0.3 * np.abs(codes).sum()
    assert model.score(samples) == pytest.approx(-objective / 40)


def test_edits_of_components_take_effect(tmp_path):
    model = make_model().fit(SIGNALS)
    codes = model.transform(SIGNALS)
    model.components_ *= -1
    assert_allclose(model.transform(SIGNALS).toarray(), -codes.toarray())
    with pytest.raises(ValueError, match="another model"):
        model.inverse_transform(codes)
    model.components_ = model.components_[:3]
    assert model.transform(SIGNALS).shape == (3, 3, 40)
    model.save(tmp_path / "model.npz")
    assert_array_equal(tubal.load(tmp_path / "model.npz").components_, model.components_)
    with pytest.raises(ValueError, match=re.escape("`components_` has shape [3, 2, 5]")):
        model.partial_fit(SIGNALS)


def test_constraints_and_penalties():
    assert_allclose(make_model(zero_mean=True).fit(SIGNALS).components_.mean(axis=2), 0, atol=1e-12)
    assert make_model(positive_dict=True).fit(SIGNALS).components_.min() == 0
    assert make_model(positive_code=True).fit_transform(SIGNALS).data.min() > 0
    assert make_model(ridge=10).fit_transform(SIGNALS).data.std() < make_model().fit_transform(SIGNALS).data.std() / 3
    active_channels = make_model(per_channel=True).fit(SIGNALS).components_.any(axis=2)
    assert_array_equal(active_channels, np.repeat(np.eye(2, dtype=bool), 4, axis=0))
    components = make_model(n_components=[2, 1], atom_shape=[3, 6]).fit(SIGNALS).components_
    assert_array_equal(np.count_nonzero(components[:, 0], axis=1), [3, 3, 6])


def test_masked_values_are_ignored():
    mask = np.random.default_rng(1).random(SIGNALS.shape) < 0.2
    expected = make_model().fit_transform(np.where(mask, np.nan, SIGNALS), mask=mask)
    actual = make_model().fit_transform(np.ma.array(np.where(mask, 1e6, SIGNALS), mask=mask))
    assert_array_equal(actual.toarray(), expected.toarray())


@pytest.mark.parametrize(
    ("shape", "convert"), [((40, 6), list), (SIGNALS.shape, lambda signals: [list(signal) for signal in signals])]
)
def test_masks_of_rows_in_lists_apply(shape, convert):
    signals = np.ma.masked_greater(SIGNALS, 1).reshape(shape)
    model = make_model(atom_shape=(5,) * (len(shape) - 2))
    assert_array_equal(model.fit_transform(convert(signals)).toarray(), model.fit_transform(signals).toarray())


def test_list_of_data_frames_has_channels_in_rows():
    signals = [SIGNALS[0], SIGNALS[1, :, :25]]
    pandas = pytest.importorskip("pandas")
    frames = [pandas.DataFrame(signal.T) for signal in signals]
    with pytest.raises(ValueError, match=r"`X\[1\]` has shape \(25, 2\).*transpose"):
        make_model().fit(frames)
    actual = make_model().fit([frame.T for frame in frames])
    assert_array_equal(actual.components_, make_model().fit(signals).components_)


def test_list_of_signals_of_different_sizes():
    signals = [SIGNALS[0], SIGNALS[1, :, :25], np.where(np.arange(40) == 7, np.nan, SIGNALS[2])]
    masks = [None, None, np.arange(40) == 7]
    model = make_model(transform_alpha=0.01).fit(signals, mask=masks)
    codes = model.transform(signals, mask=masks)
    assert [item.shape for item in codes] == [(1, 4, 40), (1, 4, 25), (1, 4, 40)]
    reconstructions = model.inverse_transform(codes)
    assert_allclose(reconstructions[1], signals[1], atol=0.15)
    assert np.isfinite(reconstructions[2]).all()
    with pytest.raises(ValueError, match=re.escape("X[2] contains infinity")):
        model.fit([np.nan_to_num(signal, nan=np.inf) for signal in signals])


@pytest.mark.filterwarnings("error")
def test_partial_fit_continues_from_the_components_and_keeps_alpha():
    model = make_model(alpha_ratio=0.1).partial_fit(SIGNALS)
    restarted = make_model(alpha=model.alpha_, dict_init=model.components_.copy()).partial_fit(2 * SIGNALS)
    model.partial_fit(2 * SIGNALS)
    assert model.n_iter_ == len(model.objectives_) == 10
    assert model.alpha_ == restarted.alpha_
    assert_array_equal(model.components_, restarted.components_)


def test_transform_options():
    model = make_model().fit(SIGNALS)
    assert model.transform(SIGNALS).alpha == model.alpha_
    assert 1 - model.transform(SIGNALS, sparsity=0.9).nnz / 480 == pytest.approx(0.9, abs=0.005)
    with pytest.raises(TypeError, match="spasity"):
        model.transform(SIGNALS, spasity=0.9)
    with pytest.raises(ValueError, match="scale differs.*`transform_alpha`"):
        model.transform(1000 * SIGNALS)
    with pytest.warns(ConvergenceWarning, match="increase `transform_max_iter`"):
        assert model.set_params(transform_alpha=50, transform_max_iter=1).transform(1000 * SIGNALS).n_iter == 1


def test_grid_search_selects_enough_components():
    search = GridSearchCV(make_model(preprocess="none", alpha=0.5, max_iter=30), {"n_components": [1, 4]}, cv=2)
    assert search.fit(make_recordings([0, 1] * 4)).best_params_ == {"n_components": 4}


def test_pipeline_classifies_recordings():
    labels = [0, 1] * 8
    recordings = make_recordings(labels)
    pooling = FunctionTransformer(lambda codes: abs(codes).sum(axis=2))
    pipeline = make_pipeline(make_model(preprocess="none", max_iter=30), pooling, LogisticRegression())
    assert pipeline.fit(recordings[:8], labels[:8]).score(recordings[8:], labels[8:]) == 1


@pytest.mark.parametrize("classifier", [LinearSVC(), SVC(), SGDClassifier(), RandomForestClassifier(30)])
def test_flattened_codes_suit_classifiers_in_a_grid_search(classifier):
    labels = np.array([0, 1] * 8)
    recordings = 0.01 * np.random.default_rng(0).standard_normal((16, 1, 30))
    recordings[:, 0, 10:15] += WAVEFORMS[labels]
    pipeline = make_pipeline(make_model(flatten_output=True), clone(classifier).set_params(random_state=0))
    grid = {"convolutionaldictionarylearning__n_components": [2, 4]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(recordings[:12], labels[:12])
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(recordings[12:]), labels[12:])


@pytest.mark.parametrize("boundary", ["circular", "open"])
def test_flattened_codes_have_feature_names_and_decode(boundary):
    images = np.ma.masked_greater(SIGNALS, 2.2).reshape(3, 2, 5, 8) + 10
    model = make_model(atom_shape=(2, 3), boundary=boundary).fit(images)
    codes = model.transform(images)
    expected = model.inverse_transform(codes)
    model.set_params(flatten_output=True)
    for signals in (images, list(images)):
        matrix = model.transform(signals)
        assert_array_equal(matrix.toarray(), codes.toarray().reshape(3, -1))
        assert len(model.get_feature_names_out()) == matrix.shape[1]
        assert_array_equal(model.inverse_transform(matrix), expected)
        assert_array_equal(model.inverse_transform(matrix[1:]), expected[1:])
    with pytest.raises(ValueError, match="`flatten_output` must have .* columns"):
        model.inverse_transform(matrix.toarray()[:, 1:])
    with pytest.raises(ValueError, match=re.escape("extent (8, 5), but `flatten_output` requires `extent_`, (5, 8)")):
        model.transform(images.swapaxes(2, 3))
    with pytest.raises(ValueError, match="different extents, but `flatten_output`"):
        model.transform([images[0], images[1, :, 1:]])


def test_loaded_model_needs_an_extent_to_decode_flattened_codes(tmp_path):
    model = make_model(flatten_output=True).fit(SIGNALS)
    model.save(tmp_path / "model.npz")
    loaded = tubal.load(tmp_path / "model.npz").set_params(flatten_output=True)
    codes = loaded.transform(SIGNALS)
    with pytest.raises(ValueError, match="`extent_` is None"):
        loaded.inverse_transform(codes)
    loaded.extent_ = (40,)
    assert_array_equal(loaded.inverse_transform(codes), model.inverse_transform(codes))


def test_flatten_output_does_not_affect_events_or_score():
    model = make_model().fit(SIGNALS)
    events, score = model.find_events(SIGNALS), model.score(SIGNALS)
    model.set_params(flatten_output=True)
    assert_array_equal(model.find_events(SIGNALS), events)
    assert_array_equal(model.find_events(model.transform(SIGNALS)), events)
    assert model.score(SIGNALS) == score


def test_codes_whose_attributes_were_dropped_are_rejected():
    model = make_model().fit(SIGNALS)
    for method in (model.inverse_transform, model.find_events):
        with pytest.raises(ValueError, match="`X`.*with_coefficients"):
            method(model.transform(SIGNALS)[..., :30])


def test_dense_output_decodes_and_suits_pandas():
    model = make_model(preprocess="none", boundary="open").fit(SIGNALS)
    codes = model.transform(SIGNALS)
    expected = model.inverse_transform(codes)
    model.set_params(sparse_output=False)
    assert_array_equal(model.transform(SIGNALS), codes.toarray())
    assert_array_equal(
        model.inverse_transform(model.transform([SIGNALS[0]])), model.inverse_transform(model.transform(SIGNALS[:1]))
    )
    pytest.importorskip("pandas")
    frame = model.set_params(flatten_output=True).set_output(transform="pandas").fit_transform(SIGNALS)
    assert_array_equal(frame, codes.toarray().reshape(3, -1))
    assert frame.columns[-1] == "convolutionaldictionarylearning175"
    assert_array_equal(model.inverse_transform(frame), expected)


def test_models_and_events_equal_those_of_the_cli(run_cli, tmp_path):
    np.save(tmp_path / "signals.npy", SIGNALS)
    options = ["--filters", 4, "--size", 5, "--iterations", 5, "--seed", 7, "--ridge", 0.1, "--non-negative"]
    run_cli("learn", "signals.npy", "--axes", "nct", "--lambda-ratio", 0.05, *options, "-o", "cli.npz")
    model = make_model(random_state=7, ridge=0.1, positive_code=True).fit(SIGNALS)
    loaded = tubal.load(tmp_path / "cli.npz")
    assert_array_equal(loaded.components_, model.components_)
    assert_array_equal(loaded.transform(SIGNALS).toarray(), model.transform(SIGNALS).toarray())
    model.save(tmp_path / "python.npz")
    run_cli("encode", "python.npz", "signals.npy", "--axes", "nct", "-o", "events.csv")
    expected = np.genfromtxt(tmp_path / "events.csv", delimiter=",", names=True, dtype=None)
    assert_array_equal(model.find_events(SIGNALS), expected)


@pytest.mark.parametrize("estimator_type", [tubal.KSVD, tubal.KroneckerDictionaryLearning])
def test_load_returns_patch_estimators(estimator_type, tmp_path):
    model = estimator_type(patch_shape=(2, 3), max_iter=2).fit(SIGNALS.reshape(40, 6))
    model.save(tmp_path / "model.npz")
    loaded = tubal.load(tmp_path / "model.npz")
    assert type(loaded) is estimator_type
    assert_array_equal(loaded.components_, model.components_)


def test_load_rejects_other_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.npz"):
        tubal.load(tmp_path / "absent.npz")
    np.savez(tmp_path / "arrays.npz", filters=SIGNALS)
    with pytest.raises(ValueError, match="arrays.npz holds plain arrays"):
        tubal.load(tmp_path / "arrays.npz")
    np.save(tmp_path / "filters.npy", SIGNALS)
    np.savetxt(tmp_path / "filters.txt", SIGNALS[0])
    for name in ("filters.npy", "filters.txt"):
        with pytest.raises(ValueError, match=f"{name} is not an NPZ file, but `path` must name a model"):
            tubal.load(tmp_path / name)
    (tmp_path / "partial.npz").write_bytes((tmp_path / "arrays.npz").read_bytes()[:100])
    with pytest.raises(ValueError, match="truncated"):
        tubal.load(tmp_path / "partial.npz")


def test_save_requires_a_fitted_model_and_an_npz_path(tmp_path):
    with pytest.raises(NotFittedError):
        make_model().save(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="`path`.*must end in .npz"):
        make_model().fit(SIGNALS).save(tmp_path / "model.pkl")


@pytest.mark.parametrize(
    ("parameters", "X", "exception", "message"),
    [
        ({"atom_shape": None}, SIGNALS, ValueError, "`atom_shape` is None, but must have one length for each of the 1"),
        ({}, SIGNALS[:, 0], ValueError, "pass X[:, None]"),
        ({"atom_shape": 41}, SIGNALS, ValueError, "`atom_shape` [41] must not be larger"),
        ({"atom_shape": 2.5}, SIGNALS, TypeError, "`atom_shape` is [2.5]"),
        ({"n_components": 0}, SIGNALS, ValueError, "`n_components` has the value 0"),
        ({"n_components": [2, 2]}, SIGNALS, ValueError, "one shape for each of [2, 2]"),
        ({"alpha": 1e3}, SIGNALS, ValueError, "`alpha` is 1000"),
        ({"dict_init": np.ones((2, 4, 5))}, SIGNALS, ValueError, "`dict_init` has shape [2, 4, 5]"),
        ({"dict_init": np.ones((3, 2, 5))}, SIGNALS, ValueError, "`n_components` and `atom_shape` has shape [4, 2, 5]"),
        ({"dict_init": np.full((4, 2, 5), np.nan)}, SIGNALS, ValueError, "`dict_init` must be finite"),
        ({}, SIGNALS.reshape(1, 3, 8, 10), ValueError, "For equal lengths, pass (5, 5)"),
        ({}, [SIGNALS[0], SIGNALS[1, :, :4]], ValueError, "`X[1]` has shape [2, 4]"),
        ({}, [SIGNALS[0].tolist(), SIGNALS[1, :, :9].tolist()], ValueError, "`X` is not a rectangular array"),
        ({"random_state": -1}, SIGNALS, ValueError, "`random_state` is -1"),
        ({}, [SIGNALS[0], SIGNALS[1, :1]], ValueError, "`X[1]` has shape (1, 40)"),
        ({}, [SIGNALS[0, 0], SIGNALS[0, 0, :9]], ValueError, "needs a channel axis"),
    ],
)
def test_errors_name_the_parameter(parameters, X, exception, message):
    with pytest.raises(exception, match=re.escape(message)):
        make_model(**parameters).fit(X)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"transform_alpha": -1}, {}, "`transform_alpha` is -1"),
        ({"transform_alpha": 1}, {"alpha": -1}, "`alpha` is -1"),
        ({"transform_max_iter": 0}, {}, "`transform_max_iter` is 0"),
        ({}, {"max_iter": 0}, "`max_iter` is 0"),
        ({}, {"X": SIGNALS[0]}, "`X` must have the axes [n_samples, n_channels, *extent]"),
        ({}, {"X": [SIGNALS[0], SIGNALS[1, :, :4]]}, "`components_` has shape [4, 2, 5] and `X[1]` has shape [2, 4]"),
        ({}, {"X": list(SIGNALS), "mask": [None, None, True]}, "values of `X[2]` are masked"),
    ],
)
def test_transform_errors_name_the_parameter(parameters, arguments, message):
    model = make_model(**parameters).fit(SIGNALS)
    with pytest.raises(ValueError, match=re.escape(message)):
        model.transform(**{"X": SIGNALS} | arguments)
