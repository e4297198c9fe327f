"""Denoising and the algebra on chunks, stored arrays, and the use of memory and threads."""

import subprocess
import sys
import tracemalloc

import dask
import dask.array as da
import h5py
import numpy as np
import pytest
import zarr
from scipy.ndimage import gaussian_filter

import tubal
from tubal import distributed, linalg
from tubal.distributed import _denoise, _graph, _seams, _signals, _tiles


def make_image(shape):
    return 100 * (gaussian_filter(np.random.default_rng(0).standard_normal(shape), 4) > 0).astype(np.float32)


def compute_loss_in_db(actual, expected, clean):
    return 10 * np.log10(np.nanmean((actual - clean) ** 2) / np.nanmean((expected - clean) ** 2))


@pytest.mark.parametrize(
    ("shape", "chunks", "options"),
    [
        ((200, 260), ((100, 1, 99), 130), {}),
        ((130, 140, 3), (65, 70, 1), {"channel_axis": -1, "sigma": 15.0}),
        ((2, 130, 130), (2, 65, 130), {"axes": "nyx"}),
        ((2, 130, 130), (1, 130, 130), {"axes": "nyx"}),
    ],
)
def test_denoising_matches_the_whole(shape, chunks, options, client):
    clean = make_image(shape)
    noisy = clean + 15 * np.random.default_rng(1).standard_normal(shape, np.float32)
    noisy.flat[500] = np.nan
    expected = tubal.denoise(noisy, **options)
    result = distributed.denoise(da.from_array(noisy, chunks), **options)
    actual = result.compute()
    assert result.npartitions > 1 and result.dtype == actual.dtype == expected.dtype
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(noisy))
    assert compute_loss_in_db(actual, expected, clean) < 0.05


def test_a_varying_noise_level_is_estimated_from_a_mosaic(monkeypatch):
    monkeypatch.setattr(_tiles, "_MAX_SINGLE_READ_BYTES", 0)
    monkeypatch.setattr(_denoise, "_MAX_NOISE_VALUES", 1 << 17)
    monkeypatch.setattr(_denoise, "_MAX_DICTIONARY_VALUES", 1 << 16)
    clean = np.kron(make_image((100, 100)), np.ones((4, 4), np.float32)) + 200
    noisy = (clean + np.linspace(5, 30, 400) * np.random.default_rng(1).standard_normal(clean.shape)).astype(np.uint16)
    actual = distributed.denoise(da.from_array(noisy, 200)).compute()
    assert compute_loss_in_db(actual, tubal.denoise(noisy), clean) < 0.05


@pytest.mark.parametrize(("transform", "dtype"), [("dft", np.float32), ("dct", np.int32), ("dft", np.complex128)])
def test_t_product_matches_the_whole(transform, dtype, client):
    generator = np.random.default_rng(0)
    left, right = ((9 * generator.standard_normal(shape)).astype(dtype) for shape in ((9, 7, 4, 3), (7, 5, 4, 3)))
    product = distributed.t_product(da.from_array(left, (4, 3, 2, 3)), da.from_array(right, 2), transform=transform)
    expected = linalg.t_product(left, right, transform=transform)
    assert product.dtype == expected.dtype
    np.testing.assert_allclose(product.compute(), expected, atol=0.01)
    with pytest.raises(ValueError, match="columns of `left`"):
        distributed.t_product(left, left)


@pytest.mark.parametrize(("chunks", "transform", "unit"), [(30, "dft", 1), (6, "dct", 1), (200, "dft", 1j)])
def test_randomized_t_svd_finds_the_leading_tubes(chunks, transform, unit, client):
    generator = np.random.default_rng(0)
    factors = generator.standard_normal((150, 12, 5)) + unit * generator.standard_normal((150, 12, 5))
    factors *= 0.1 ** np.arange(12)[:, np.newaxis]
    tensor = linalg.t_product(factors, generator.standard_normal((12, 20, 5)), transform=transform)
    u, s, v = distributed.t_svd_randomized(
        da.from_array(tensor, (chunks, 12, 5)), 10, oversampling=1, transform=transform
    )
    expected = linalg.t_svd(tensor, 10, transform=transform)
    np.testing.assert_allclose(s, expected.s, rtol=1e-3, atol=1e-12)
    u = u.compute()
    gram = linalg.t_product(linalg.t_transpose(u, transform=transform), u, transform=transform)
    np.testing.assert_allclose(linalg.t_singular_values(gram, transform=transform), 1, atol=1e-10)
    actual = linalg.t_product(tensor, v, transform=transform)
    np.testing.assert_allclose(actual, linalg.t_product(u, s, transform=transform), atol=1e-9)


@pytest.mark.parametrize("kind", ["zarr", "hdf5"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_stored_array_is_never_in_memory(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(_graph, "_DEFAULT_CHUNK_SIZE", "1MiB")
    monkeypatch.setattr(_signals, "_MAX_SAMPLE_BYTES", 1 << 20)
    monkeypatch.setattr(_seams, "_MAX_BORDER_BYTES", 0)
    X = np.zeros((1, 16, 1024, 512), np.float32)
    X[..., 31::32, 31::32] = 10
    model = tubal.ConvolutionalDictionaryLearning(1, (2, 2), alpha=5.0, preprocess="none", max_iter=3, random_state=0)
    with h5py.File(tmp_path / "X.h5", "w") as file, dask.config.set(num_workers=1):
        if kind == "zarr":
            stored = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(1, 16, 128, 128))
        else:
            stored = file.create_dataset("X", data=X, chunks=(1, 16, 128, 128))
        tracemalloc.start()
        try:
            codes = distributed.transform(distributed.fit(model, stored), stored)
            peak_bytes = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert codes.nnz >= 32 * 16
    assert peak_bytes < X.nbytes / 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads the names of threads from /proc")
def test_tasks_use_one_thread_and_do_not_import_scikit_learn():
    program = """
import os, pathlib, sys
os.environ["OMP_NUM_THREADS"] = "4"
import dask.array as da, tubal.distributed
from tubal.distributed import _graph
graph = _graph.Graph()
graph.compute([graph.add_task(tubal.conv_sparse_encode, da.ones((1, 1, 9)).compute(), ((((1.0,),),)))])
tubal.distributed.t_product(da.ones((400, 40, 8), chunks=200), da.ones((40, 40, 8))).compute()
names = {path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")}
assert {name for name in names if name.startswith("tubal")} == {"tubal-0\\n"}, names
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_workers_read_hdf5_dataset(client, tmp_path):
    tensor = np.random.default_rng(0).normal(size=(12, 3, 4))
    with h5py.File(tmp_path / "tensor.h5", "w") as file:
        file["tensor"] = tensor
    with h5py.File(tmp_path / "tensor.h5") as file:
        product = distributed.t_product(file["tensor"], tensor[:3]).compute()
    np.testing.assert_allclose(product, tubal.linalg.t_product(tensor, tensor[:3]), atol=1e-12)


def test_denoise_rejects_masked_array():
    with pytest.raises(ValueError, match="`image` is a masked array"):
        distributed.denoise(da.ma.masked_equal(da.ones((64, 64), chunks=32), 0))


def test_chunk_without_known_value_is_not_decoded_as_zero():
    X = np.random.default_rng(0).normal(500, 1, (1, 1, 1200))
    model = tubal.ConvolutionalDictionaryLearning(2, 4, alpha=1.0, tol=0.1, random_state=0).fit(X)
    X[..., 200:1000] = np.nan
    decoded = distributed.transform(model, da.from_array(X, 200)).decode().compute()[0, 0]
    assert np.isnan(decoded[400:800]).all()
    np.testing.assert_allclose(decoded[:200], 500, atol=5)
