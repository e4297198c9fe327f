"""Learning from chunks: its objective, its traffic, checkpoints and lost workers."""

import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from dask.distributed import WorkerPlugin
from scipy.ndimage import gaussian_filter
from sklearn.exceptions import ConvergenceWarning

import tubal
from tubal.distributed import conv_sparse_encode, fit

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def make_signals(shape):
    X = gaussian_filter(np.random.default_rng(0).laplace(size=shape) ** 3, (0, 0.5, *[0.8] * (len(shape) - 2)))
    return (X / X.std()).astype(np.float32)


def make_model(atom_shape, **options):
    defaults = {"n_components": 6, "alpha": 0.5, "preprocess": "none", "max_iter": 40, "random_state": 0}
    return tubal.ConvolutionalDictionaryLearning(atom_shape=atom_shape, **defaults | options)


@pytest.mark.parametrize(
    ("shape", "atom_shape", "chunks", "options"),
    [
        ((2000, 4), None, (300, 2), {}),
        ((2, 3, 3000), 7, (1, 1, (1000, 2, 1998)), {"rank1": True}),
        ((2, 2, 64, 60), (4, 4), (1, 2, 32, 30), {"preprocess": None, "alpha": None, "zero_mean": True}),
        ((1, 1, 20, 20, 36), (3, 3, 3), 18, {"positive_code": True, "ridge": 0.1}),
    ],
)
def test_objective_matches_one_process(shape, atom_shape, chunks, options):
    X = make_signals(shape)
    expected = make_model(atom_shape, **options).fit(X)
    model = fit(make_model(atom_shape, **options), da.from_array(X, chunks))
    assert -model.score(X) < -1.01 * expected.score(X)
    assert (model.alpha_, model.preprocess_, model.boundary_) == (expected.alpha_, expected.preprocess_, None)
    assert (model.components_.dtype, model.extent_) == (np.float32, shape[2:])
    assert model.objectives_[-1] == pytest.approx(expected.objectives_[-1], rel=0.05)
    if model.zero_mean:
        np.testing.assert_allclose(model.components_.mean(axis=(2, 3)), 0, atol=1e-6)
    if model.rank1:
        assert np.all(np.linalg.svd(model.components_).S[:, 1] < 1e-5)


@pytest.mark.parametrize(("max_positions", "scale"), [(None, 1e-150), (40_000, 1.0)])
def test_a_pattern_of_each_chunk_is_learned(max_positions, scale):
    patterns = np.eye(4)[:, :, np.newaxis] * [0.6, 0.8]
    X = np.zeros((1, 4, 5, 20_000))
    for index, pattern in enumerate(patterns):
        X[0, :, index].reshape(4, -1, 50)[..., 10:12] = 10 * pattern[:, np.newaxis]
    X[:, :, 4] = np.nan
    # The last filter matches nothing, so it must be reinitialized from the residual.
    start = patterns[..., ::-1] + 0.1 * np.roll(patterns, 1, axis=0)
    start[:, 3] = start[3] = 0
    model = make_model(2, n_components=4, alpha=scale, dict_init=start)
    fit(model, da.from_array(scale * X.reshape(1, 4, -1), (1, 4, 20_000)), max_positions=max_positions)
    assert np.all(np.abs(np.einsum("kct,lct->kl", patterns, model.components_)).max(axis=1) > 0.99)


def test_waveform_search_matches_one_process():
    X = np.random.default_rng(0).standard_normal((1, 2, 40, 100))
    X[..., 40:46] += [0, 5, 12, -9, -4, 0]
    X = X.reshape(1, 2, -1)
    model = fit(make_model(10, alpha=None, preprocess=None), da.from_array(X, 1000))
    np.testing.assert_array_equal(model.components_, make_model(10, alpha=None, preprocess=None).fit(X).components_)


def test_learning_resumes_from_its_checkpoint(tmp_path):
    X = make_signals((2, 2, 64, 60))
    chunks = da.from_array(X, (1, 2, 32, 60))
    path = tmp_path / "checkpoint.npz"
    with pytest.warns(ConvergenceWarning, match="after 12 iterations"):
        first = fit(make_model((4, 4), max_iter=12, tol=0), chunks, checkpoint=path)
    np.testing.assert_array_equal(tubal.load(path).components_, first.components_)
    resumed = fit(make_model((4, 4), max_iter=30, tol=0), chunks, checkpoint=path)
    assert resumed.n_iter_ == 30 and resumed.objectives_[12] < first.objectives_[2]
    np.testing.assert_array_equal(resumed.objectives_[:12], first.objectives_)
    assert resumed.score(X) == pytest.approx(fit(make_model((4, 4), max_iter=30, tol=0), chunks).score(X), rel=0.01)
    assert list(tmp_path.iterdir()) == [path]

    with pytest.raises(ValueError, match="`alpha` is 2.0, but `checkpoint` .* has 0.5"):
        fit(make_model((4, 4), alpha=2.0), chunks, checkpoint=path)
    first.save(path)
    with pytest.raises(ValueError, match="not a checkpoint"):
        fit(make_model((4, 4)), chunks, checkpoint=path)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"solver": "admm"}, "requires 'descent'"), ({"max_iter": 0}, "max_iter"), ({"tol": -1}, "tol")],
)
def test_invalid_parameters_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        fit(make_model(4, **options), da.from_array(make_signals((2, 1, 100))))


def list_transferred_keys(dask_worker):
    return [key for transfer in dask_worker.transfer_incoming_log for key in transfer["keys"]]


async def stop_work_stealing(dask_scheduler):
    await dask_scheduler.extensions["stealing"].stop()


async def start_work_stealing(dask_scheduler):
    await dask_scheduler.extensions["stealing"].start()


def test_iterations_transfer_neither_signals_nor_codes(client):
    chunks = da.from_array(make_signals((4, 1, 100, 100)), (1, 1, 100, 100))
    client.run(lambda dask_worker: dask_worker.transfer_incoming_log.clear())
    # An idle worker would steal batches whenever the other one is preempted.
    client.run_on_scheduler(stop_work_stealing)
    try:
        fit(make_model((4, 4), max_iter=15, tol=0), chunks)
    finally:
        client.run_on_scheduler(start_work_stealing)
    keys = [key for keys in client.run(list_transferred_keys).values() for key in keys]
    assert any(key[0].startswith("update_filters") for key in keys)
    assert not [key for key in keys if key[0].startswith(("refine_codes", "prepare_batch"))]


class KillWorker(WorkerPlugin):
    """Kills the first worker that starts its `count`-th task with `prefix`."""

    def __init__(self, prefix, count, marker_path):
        self.prefix = prefix
        self.count = count
        self.marker_path = marker_path

    def transition(self, key, start, finish, **_):
        if finish == "executing" and key[0].startswith(self.prefix):
            self.count -= 1
            if self.count == 0 and not self.marker_path.exists():
                self.marker_path.touch()
                os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(("prefix", "count"), [("refine_codes", 24), ("solve_block", 3)])
def test_a_killed_worker_does_not_change_the_result(prefix, count, tmp_path, client):
    chunks = da.from_array(make_signals((1, 2, 64, 60)), (1, 2, 32, 30))

    def compute_codes():
        components = fit(make_model((4, 4), max_iter=20, tol=0), chunks).components_
        return conv_sparse_encode(chunks, components, alpha=0.5).compute().toarray()

    client.register_plugin(KillWorker(prefix, count, tmp_path / "killed"), name="kill")
    try:
        actual = compute_codes()
    finally:
        client.unregister_worker_plugin("kill")
    assert (tmp_path / "killed").exists()
    with dask.config.set(scheduler="threads"):
        np.testing.assert_array_equal(actual, compute_codes())


def test_converged_checkpoint_resumes_under_a_smaller_tolerance(tmp_path):
    chunks = da.from_array(make_signals((2, 2, 32, 30)), (1, 2, 32, 30))
    path = tmp_path / "checkpoint.npz"
    first = fit(make_model((4, 4), max_iter=200, tol=0.1), chunks, checkpoint=path)
    assert fit(make_model((4, 4), max_iter=200, tol=0.1), chunks, checkpoint=path).n_iter_ == first.n_iter_
    assert fit(make_model((4, 4), max_iter=200, tol=0.01), chunks, checkpoint=path).n_iter_ > first.n_iter_
