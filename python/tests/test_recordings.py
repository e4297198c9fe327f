import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import tubal
from tubal import ConvolutionalDictionaryLearning

PATTERN = np.array([0.1, 0.7, -0.5, 0.5, 0, 0, 0, 0])
STARTS = np.arange(100, 3900, 130)


def make_recording():
    recording = np.random.default_rng(0).standard_normal((1, len(PATTERN), 4000)).astype(np.float32)
    for start in STARTS:
        recording[0, :, start : start + 5] += np.outer(PATTERN, [5, 11, 18, -9, -4])
    return recording


def fit_model(recording):
    return ConvolutionalDictionaryLearning(3, 16, rank1=True, random_state=0).fit(recording)


def test_rank1_fit_exposes_factors_and_gives_one_event_per_occurrence():
    recording = make_recording()
    recording[..., 20:60] = np.nan
    model = fit_model(recording)
    assert model.unused_components_ == [1, 2]
    assert model.patterns_[0] @ PATTERN > 0.99
    assert_allclose(model.patterns_[:, :, None] * model.waveforms_[:, None], model.components_, atol=1e-6)
    assert_array_equal(model.find_events(recording)["position"], STARTS + 2)
    assert_array_equal(model.find_events([recording[0]])["position"], STARTS + 2)


def test_noise_gives_a_model_without_components_and_a_warning():
    noise = np.random.default_rng(1).standard_normal((5, 2, 800))
    with pytest.warns(ConvergenceWarning, match="no waveform"):
        model = fit_model(noise)
    assert model.unused_components_ == [0, 1, 2]
    assert len(model.find_events(noise)) == 0


def test_transform_accepts_an_outlier_and_rejects_a_smaller_scale():
    recording = make_recording()
    model = fit_model(recording)
    with pytest.raises(ValueError, match="scale differs"):
        model.transform(recording / 100)
    recording[0, 1, 50] = 1e9
    assert_array_equal(model.find_events(recording)["position"], STARTS + 2)


def test_loaded_model_encodes_identically(tmp_path):
    recording = make_recording()
    model = fit_model(recording)
    model.save(tmp_path / "model.npz")
    loaded = tubal.load(tmp_path / "model.npz")
    assert loaded.rank1
    assert_array_equal(loaded.transform(recording).toarray(), model.transform(recording).toarray())


def test_cli_learns_the_same_factors(tmp_path, run_cli):
    recording = make_recording()
    np.save(tmp_path / "y.npy", recording)
    metrics = run_cli("learn", "y.npy", "--axes", "nct", "--filters", 3, "--size", 16, "--rank1", "-o", "model.npz")
    assert metrics["unused_filters"] == [1, 2]
    model = fit_model(recording)
    with np.load(tmp_path / "model.npz") as stored:
        assert_array_equal(stored["patterns"].T, model.patterns_)
        assert_array_equal(stored["waveforms"], model.waveforms_)
