"""Coding on tiles, compared with one process and with the definition of the objective."""

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from scipy.ndimage import gaussian_filter
from sklearn.exceptions import ConvergenceWarning

import tubal
from tubal.distributed import conv_sparse_encode, transform


def make_problem(shape, atom_shape, dtype=np.float32, smoothness=0.7):
    generator = np.random.default_rng(0)
    sigmas = (0, 0, *[smoothness] * len(atom_shape))
    X = gaussian_filter(generator.standard_normal(shape), sigmas)
    components = gaussian_filter(generator.standard_normal((3, shape[1], *atom_shape)), sigmas)
    components /= np.linalg.vector_norm(components, axis=tuple(range(1, len(shape))), keepdims=True)
    return (X / X.std()).astype(dtype), components.astype(dtype)


def compute_objective(X, components, codes, mask=False, weights=(1, 1, 1), ridge=0, **_):
    residual = np.abs(np.where(mask, 0, X - tubal.conv_sparse_decode(codes, components)))
    penalty = codes.alpha * np.sum(np.abs(codes.data) * np.take(weights, codes.coords[1]))
    return np.nansum(residual**2) / 2 + penalty + ridge / 2 * np.sum(np.abs(codes.data) ** 2)


def check_codes(X, components, chunks, **options):
    expected = tubal.conv_sparse_encode(X, components, **options | {"tol": options.get("tol", 1e-3) / 10})
    result = conv_sparse_encode(da.from_array(X, chunks), components, **options)
    codes = result.compute()
    objective = compute_objective(X, components, codes, **options)
    assert objective <= (1 + options.get("tol", 1e-3)) * expected.objective
    assert result.objective == pytest.approx(objective, rel=1e-4)
    assert result.relative_error == pytest.approx(expected.relative_error, rel=0.02)
    assert (codes.shape, codes.dtype, codes.fingerprint) == (expected.shape, expected.dtype, expected.fingerprint)
    assert (result.shape, result.nnz, result.alpha) == (codes.shape, codes.nnz, expected.alpha)
    np.testing.assert_array_equal(result.to_dask_array().compute(), codes.toarray())
    np.testing.assert_allclose(result.decode().compute(), tubal.conv_sparse_decode(codes, components), atol=1e-3)


@pytest.mark.parametrize("boundary", ["circular", "open"])
@pytest.mark.parametrize(
    ("shape", "atom_shape", "chunks"),
    [
        ((50, 6), (), (20, 4)),
        ((3, 2, 300), (8,), (2, 1, (100, 3, 1, 60, 136))),
        ((1, 2, 100), (8,), 1),
        ((2, 1, 40, 30), (3, 4), (1, 1, 20, 30)),
        ((1, 2, 40, 75), (3, 4), (1, 2, 20, 25)),
        ((1, 1, 12, 60), (1, 4), (1, 1, 6, 30)),
        ((1, 1, 24, 24, 26), (2, 2, 2), (1, 1, 12, 12, 13)),
    ],
)
def test_objective_matches_one_process(shape, atom_shape, chunks, boundary):
    check_codes(*make_problem(shape, atom_shape), chunks, alpha=1.0, boundary=boundary)


@pytest.mark.parametrize("is_large", [False, True])
def test_objective_matches_one_process_on_a_cluster(is_large, client, monkeypatch):
    X, components = make_problem((1, 2, 40, 50), (3, 4))
    if is_large:
        monkeypatch.setattr("tubal.distributed._seams._MAX_BORDER_BYTES", 0)
        monkeypatch.setattr("tubal.distributed._tiles._MAX_SINGLE_READ_BYTES", 0)
    check_codes(X, components, (1, 2, 20, 25), alpha=0.5, preprocess="highpass")


def test_complex_objective_matches_one_process():
    X, components = make_problem((2, 2, 200), (8,))
    check_codes(X[:1] + 1j * X[1:], components * 1j ** np.arange(8).astype(np.float32), 50, alpha=0.5)


def test_rounds_continue_until_a_tight_tolerance_holds():
    X, components = make_problem((1, 1, 400), (16,), np.float64, smoothness=2.5)
    check_codes(X, components, 100, alpha=0.1, tol=1e-5, max_iter=5000)


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0.5, "weights": [1, 0.2, 3], "ridge": 0.1, "positive_code": True},
        {"alpha_ratio": 0.2, "preprocess": "highpass"},
        {"alpha": 0.5, "mask": np.arange(75) % 50 < 30},
    ],
)
def test_options_match_one_process(options):
    X, components = make_problem((1, 2, 40, 75), (3, 4))
    check_codes(
        (20 * X + 100).astype(np.uint8) if "preprocess" in options else X, components, (1, 2, 20, 25), **options
    )


def test_nan_is_missing_even_in_whole_tiles():
    X, components = make_problem((1, 2, 400), (8,))
    X[..., 90:310] = X[0, 0, 350] = np.nan
    check_codes(X, components, (1, 2, 50), alpha=0.5)


@pytest.fixture(scope="module")
def recording():
    generator = np.random.default_rng(1)
    X = generator.standard_normal((2, 2, 9000)) * [[1], [5]] + np.linspace(0, 50, 9000)
    waveform = np.outer([1, -5], 15 * np.hanning(12) * np.sin(np.arange(12) / 1.5))
    # Some occurrences straddle the seams.
    for start in range(94, 8900, 100):
        X[..., start : start + 12] += waveform
    return X.astype(np.float32)


@pytest.mark.parametrize("options", [{}, {"alpha": 40.0, "tol": 0.01}], ids=["search", "lasso"])
def test_events_match_one_process(recording, options, tmp_path, client):
    model = tubal.ConvolutionalDictionaryLearning(1, 16, random_state=0, **options).fit(recording)
    expected = model.find_events(recording)
    codes = transform(model, da.from_array(recording, (2, 1, 3000)))
    events = codes.find_events().compute()
    assert len(expected) >= 178
    for name in ("signal", "filter", "position"):
        np.testing.assert_array_equal(events[name], expected[name])
    np.testing.assert_allclose(events["amplitude"], expected["amplitude"], rtol=0.1)
    np.testing.assert_allclose(codes.decode().compute(), model.inverse_transform(codes.compute()), atol=1e-3)
    tables = [np.genfromtxt(path, events.dtype, delimiter=",", skip_header=1) for path in codes.save_events(tmp_path)]
    np.testing.assert_array_equal(np.concatenate(tables), events)


def test_tiles_are_written_by_the_workers(tmp_path, client):
    X, components = make_problem((2, 2, 200), (8,))
    codes = conv_sparse_encode(da.from_array(X, (1, 2, 100)), components, alpha=1.0, boundary="open")
    expected = codes.compute().toarray()
    paths = codes.save(tmp_path / "codes")
    assert len(paths) == 4 and paths == sorted((tmp_path / "codes").iterdir())
    np.testing.assert_array_equal(sum(scipy.sparse.load_npz(path).toarray() for path in paths), expected)
    np.testing.assert_array_equal(sum(part.toarray() for part in dask.compute(*codes.to_delayed())), expected)
    with pytest.raises(FileExistsError, match="already has"):
        codes.save(tmp_path / "codes")


def test_iteration_limit_warns_once_on_the_client(client):
    X, components = make_problem((1, 2, 200), (8,))
    with pytest.warns(ConvergenceWarning, match="raise `max_iter`") as warnings:
        conv_sparse_encode(da.from_array(X, 100), components, alpha=0.1, max_iter=1)
    assert len(warnings) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": da.zeros((1, 3, 200))}, "same number of channels"),
        ({"X": da.zeros((0, 2, 200))}, "must not be empty"),
        ({"X": da.where(da.arange(200, chunks=50) == 170, np.inf, da.ones((1, 2, 1)))}, r"inf at \[0, 0, 170\]"),
        ({"mask": np.zeros(7)}, "must broadcast"),
        ({"weights": np.ones((1, 3, 200))}, "one value for each component"),
        ({"alpha": -1.0}, "`alpha`"),
        ({"alpha": 0.0}, "must be positive"),
        ({"max_iter": 0}, "max_iter"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    X, components = make_problem((1, 2, 200), (8,))
    with pytest.raises(ValueError, match=message):
        conv_sparse_encode(**{"X": da.from_array(X, 100), "components": components, "alpha": 1.0} | arguments)
