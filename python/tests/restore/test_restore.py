import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import tubal


def make_noisy(shape, sigma=10.0):
    """Returns a step edge along the first axis, and the same with Gaussian noise."""
    clean = np.full(shape, 60, np.float32)
    clean[shape[0] // 2 :] = 180
    return clean, (clean + np.random.default_rng(0).normal(0, sigma, shape)).astype(np.float32)


def make_low_rank(shape=(30, 28, 4)):
    """Returns a tensor of tubal rank 2, and a mask of 30% of its values."""
    rng = np.random.default_rng(1)
    left = np.fft.rfft(rng.standard_normal((shape[0], 2, shape[2])))
    right = np.fft.rfft(rng.standard_normal((2, *shape[1:])))
    return np.fft.irfft(np.einsum("irk,rjk->ijk", left, right), shape[2]), rng.random(shape) < 0.3


def assert_identical(actual, expected):
    assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("shape", "options", "flags"),
    [
        ((48, 40), {}, ""),
        ((40, 50), {"outliers": True}, "--outliers"),
        ((600,), {"sigma": 9, "method": "odct"}, "--sigma 9 --method odct"),
        ((40, 36, 3), {"channel_axis": -1, "random_state": 4}, "--axes yxc --seed 4"),
        ((30, 2, 36), {"channel_axis": 1, "precision": "f64"}, "--axes ycx --precision f64"),
        ((20, 20, 3), {"axes": "zyx", "n_terms": 2}, "--axes zyx --terms 2"),
        (
            (48, 40),
            {"method": "ksvd", "protocol": "paper", "patch_shape": (4, 5), "n_patches": 300},
            "--method ksvd --protocol paper --patch 4x5 --training-patches 300",
        ),
    ],
)
def test_denoise_equals_cli(run_cli, tmp_path, shape, options, flags):
    clean, noisy = make_noisy(shape)
    np.save(tmp_path / "input.npy", noisy)
    run_cli("denoise", "input.npy", "-o", "output.npy", *flags.split())
    actual = tubal.denoise(noisy, **options)
    assert_identical(actual, np.load(tmp_path / "output.npy"))
    assert np.std(actual - clean) < 5


def test_denoise_reuses_saved_model(tmp_path):
    noisy = make_noisy((48, 40))[1]
    path = tmp_path / "model.npz"
    expected = tubal.denoise(noisy, patch_shape=(5, 4), save_model=path)
    assert_identical(tubal.denoise(noisy, model=path), expected)
    assert_identical(tubal.denoise(noisy, model=tubal.load(path)), expected)
    with pytest.raises(ValueError, match="`model.patch_shape_`"):
        tubal.denoise(noisy[:3], 10, model=path)
    with pytest.raises(NotFittedError):
        tubal.denoise(noisy, model=tubal.KSVD())


def test_denoise_reuses_noise_model(run_cli, tmp_path):
    noisy = np.random.default_rng(0).normal(0, np.linspace(2, 8, 160), (64, 160))
    np.save(tmp_path / "input.npy", noisy)
    run_cli("denoise", "input.npy", "--save-noise-model", "cli.npz", "-o", "output.npy")
    noise = tubal.estimate_noise(noisy)
    noise.save(tmp_path / "noise.npz")
    for model in (pickle.loads(pickle.dumps(noise)), tmp_path / "cli.npz", tubal.load(tmp_path / "noise.npz")):
        assert_identical(tubal.denoise(noisy, noise_model=model), np.load(tmp_path / "output.npy"))
    with pytest.raises(ValueError, match=r"`noise_model`.*extent"):
        tubal.denoise(noisy[:, 100:], noise_model=noise)
    assert tubal.denoise(noisy[:, 100:], noise_model=noise.crop((0, 100), (64, 60))).std() < 1
    with pytest.raises(TypeError, match="`noise_model`"):
        tubal.denoise(noisy, noise_model=3.0)


def test_denoise_keeps_missing_values():
    clean, noisy = make_noisy((40, 50))
    noisy[3, 7], noisy[20:25] = np.inf, np.nan
    actual = tubal.denoise(noisy)
    is_known = np.isfinite(noisy)
    assert_identical(actual[~is_known], noisy[~is_known])
    assert np.std((actual - clean)[is_known]) < 5


@pytest.mark.parametrize("function", [tubal.denoise, tubal.estimate_sigma])
def test_colour_image_requires_channel_axis(function):
    with pytest.raises(ValueError, match="`channel_axis=-1`.*`axes='zyx'`"):
        function(np.zeros((20, 20, 3)))


def test_estimate_sigma_has_one_value_per_channel_and_signal():
    sigmas = np.array([[2.0, 4.0, 8.0], [3.0, 6.0, 12.0]])
    noise = np.random.default_rng(0).standard_normal((2, 150, 150, 3)) * sigmas[:, None, None]
    assert_allclose(tubal.estimate_sigma(noise, axes="nyxc"), sigmas, rtol=0.1, strict=True)
    assert_allclose(tubal.estimate_sigma(noise[..., 0], axes="nyx"), sigmas[:, 0], rtol=0.1, strict=True)
    assert_allclose(tubal.estimate_sigma(noise[0], channel_axis=-1), sigmas[0], rtol=0.1, strict=True)
    assert tubal.estimate_sigma(noise[1], True, channel_axis=2) == pytest.approx(7, rel=0.1)
    assert type(tubal.estimate_sigma(noise[0, ..., 0])) is float


def test_complete_accepts_nan_masks_and_masked_arrays():
    tensor, missing = make_low_rank()
    expected = tubal.complete(np.where(missing, np.nan, tensor))
    assert_allclose(expected, tensor, atol=1e-4)
    corrupted = np.where(missing, 1e3, tensor)
    assert_identical(tubal.complete(corrupted, missing), expected)
    assert_identical(tubal.complete(np.ma.array(corrupted, mask=missing)), expected)
    assert_identical(tubal.complete(np.ma.masked_invalid(np.where(missing, np.inf, tensor))), expected)
    in_top_rows = np.arange(30)[:, None, None] < 15
    assert_identical(
        tubal.complete(np.ma.array(corrupted, mask=missing & in_top_rows), missing & ~in_top_rows), expected
    )
    assert_array_equal(corrupted[missing], 1e3)


def test_complete_broadcasts_mask_over_channels():
    tensor, missing = make_low_rank()
    expected = tubal.complete(tensor, missing[..., :1], method="low-rank")
    actual = tubal.complete(np.moveaxis(tensor, 2, 0), missing[..., 0], channel_axis=0, method="low-rank")
    assert_identical(actual, np.moveaxis(expected, 2, 0))


def test_complete_reports_its_choice_and_expected_error():
    rng = np.random.default_rng(0)
    table = rng.standard_normal((300, 2)) @ rng.standard_normal((2, 12)) + 0.1 * rng.standard_normal((300, 12))
    missing = rng.random(table.shape) < 0.1
    filled, info = tubal.complete(table, missing, return_info=True)
    assert (info.method, info.n_missing) == ("factor-analysis", missing.sum())
    assert info.steps == (("factor-analysis on axes [1]", missing.sum()),)
    assert info.expected_error == pytest.approx(np.std((filled - table)[missing]), rel=0.3)
    assert tubal.complete(table, missing, sigma=0.1, return_info=True)[1].method == "low-rank"
    with pytest.raises(ValueError, match=r"`array`.*axis 0 has no known value at the indices \[7\]"):
        tubal.complete(table, (np.arange(300) == 7)[:, None])


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, ""),
        ({"method": "low-rank"}, "--method low-rank"),
        ({"sigma": 0.1, "tol": 1e-3, "transform": "dct"}, "--sigma 0.1 --tolerance 1e-3 --transform dct"),
        ({"rows": (0, -1), "columns": 1, "window": 14}, "--rows 0,2 --columns 1 --window 14"),
        ({"axes": "tyx", "precision": "f32"}, "--axes tyx --precision f32"),
    ],
)
def test_complete_equals_cli(run_cli, tmp_path, options, flags):
    tensor, missing = make_low_rank()
    tensor[missing] = np.nan
    np.save(tmp_path / "input.npy", tensor)
    run_cli("complete", "input.npy", "-o", "output.npy", *flags.split())
    assert_identical(tubal.complete(tensor, **options), np.load(tmp_path / "output.npy"))


def test_low_rank_functions_warn():
    tensor, missing = make_low_rank()
    with pytest.warns(ConvergenceWarning, match="`max_iter`") as records:
        tubal.complete(tensor, missing, max_iter=2)
    assert records[0].filename == __file__
    with pytest.warns(ConvergenceWarning):
        assert tubal.robust_pca(tensor, max_iter=2).n_iter == 2
    with pytest.warns(UserWarning, match="nothing to fill"):
        tubal.complete(tensor)
    with pytest.warns(UserWarning, match="larger than the input"):
        tubal.compress(np.eye(3), 0.1)


def test_robust_pca_recovers_planted_parts():
    tensor = make_low_rank()[0]
    outliers = 20.0 * (np.random.default_rng(2).random(tensor.shape) < 0.02)
    low_rank, sparse = result = tubal.robust_pca(tensor + outliers)
    assert_allclose(low_rank, tensor, atol=1e-4)
    assert_allclose(sparse, outliers, atol=1e-4)
    assert result.rank == 2
    assert result.alpha == pytest.approx((30 * 4) ** -0.5)


def test_robust_pca_takes_masks_noise_and_a_rank():
    tensor = make_low_rank()[0]
    rng = np.random.default_rng(2)
    missing = rng.random(tensor.shape) < 0.1
    noisy = np.where(missing, 1e3, tensor + rng.normal(0, 0.01, tensor.shape))
    result = tubal.robust_pca(np.ma.array(noisy, mask=missing), sigma=0.01, rank=2)
    assert_allclose(result.low_rank, tensor, atol=0.05)
    assert not result.sparse[missing].any()
    assert_identical(tubal.robust_pca(noisy, mask=missing, sigma=0.01, rank=2).low_rank, result.low_rank)
    with pytest.warns(UserWarning, match="not low-rank plus sparse"):
        tubal.robust_pca(rng.normal(size=(30, 20)))


def test_robust_pca_equals_cli(run_cli, tmp_path):
    video = make_noisy((10, 12, 14))[1].astype(np.uint8)
    np.save(tmp_path / "input.npy", video)
    run_cli("rpca", "input.npy", "-o", "low.npy", "--sparse", "sparse.npy", "--axes", "tyx", "--lambda", 0.05)
    with pytest.warns(UserWarning, match="not low-rank plus sparse"):
        low_rank, sparse = tubal.robust_pca(video, 0.05, axes="tyx")
    assert_identical(low_rank, np.load(tmp_path / "low.npy"))
    assert_identical(sparse, np.load(tmp_path / "sparse.npy"))


@pytest.mark.parametrize(
    ("dtype", "options", "flags"),
    [
        ("f4", {"error": 0.05, "transform": "dct"}, "--error 0.05 --transform dct"),
        ("u1", {"ratio": 3}, "--ratio 3"),
        ("f8", {"max_bytes": 6000, "rows": (0, 1), "columns": 2}, "--bytes 6000 --rows 0,1 --columns 2"),
    ],
)
def test_compress_equals_cli(run_cli, tmp_path, dtype, options, flags):
    cube = make_noisy((40, 30, 20))[1].astype(dtype)
    np.save(tmp_path / "input.npy", cube)
    metrics = run_cli("compress", "input.npy", "-o", "cli.npz", *flags.split())
    run_cli("decompress", "cli.npz", "-o", "output.npy")
    compressed = tubal.compress(cube, **options)
    compressed.save(tmp_path / "python.npz")
    assert (tmp_path / "python.npz").read_bytes() == (tmp_path / "cli.npz").read_bytes() == bytes(compressed)
    assert (compressed.n_triplets, compressed.decomposition) == (metrics["triplets"], metrics["decomposition"])
    assert compressed.ratio == cube.nbytes / compressed.nbytes
    assert_identical(tubal.decompress(compressed), np.load(tmp_path / "output.npy"))


def test_compress_restores_nan_and_masked_values():
    table = np.outer(np.arange(40.0), np.arange(60.0))
    table[3, 4] = np.nan
    masked = np.ma.masked_greater(table, 2000)
    compressed = tubal.compress(masked, 1e-3)
    expected = masked.filled(np.nan)
    actual = tubal.decompress(compressed)
    assert_array_equal(np.isnan(actual), np.isnan(expected))
    assert np.nansum((actual - expected) ** 2) <= 1e-6 * np.nansum(expected**2)


def test_decompress_accepts_object_path_and_bytes(tmp_path):
    cube = make_noisy((40, 30, 20))[1]
    compressed = tubal.compress(cube, 0.05)
    expected = tubal.decompress(compressed)
    assert compressed.error == pytest.approx(np.linalg.norm(expected - cube) / np.linalg.norm(cube), rel=1e-4)
    assert compressed.error <= 0.05
    path = tmp_path / "compressed.npz"
    compressed.save(path)
    for source in (
        pickle.loads(pickle.dumps(compressed)),
        path,
        str(path),
        path.read_bytes(),
        bytearray(bytes(compressed)),
    ):
        assert_identical(tubal.decompress(source), expected)
    with pytest.raises(FileNotFoundError, match="absent.npz"):
        tubal.decompress(tmp_path / "absent.npz")
    with pytest.raises(ValueError, match="bytes in memory"):
        tubal.decompress(bytes(compressed)[:100])
    with pytest.raises(TypeError, match="`compressed`"):
        tubal.decompress(cube)


def test_verbose_shows_progress(capsys):
    tubal.complete(*make_low_rank(), verbose=True)
    assert "completing" in capsys.readouterr().err


def compress_array(array):
    return tubal.compress(array, 0.1)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (tubal.denoise, "image"),
        (tubal.estimate_sigma, "image"),
        (tubal.complete, "array"),
        (tubal.robust_pca, "array"),
        (compress_array, "array"),
    ],
)
def test_invalid_array_is_named(function, name):
    infinite = np.ones((20, 30))
    infinite[3, 7] = np.inf
    if name != "image":
        with pytest.raises(ValueError, match=rf"`{name}` must be finite.*\[3, 7\]"):
            function(infinite)
    complex_arrays = [np.ones((20, 30), complex)] if function is compress_array else []
    for array in (*complex_arrays, np.ones((0, 30)), 1.0):
        with pytest.raises(ValueError, match=f"`{name}`"):
            function(array)


@pytest.mark.parametrize(
    ("function", "options", "exception"),
    [
        (tubal.denoise, {"sigma": -1}, ValueError),
        (tubal.denoise, {"sigma": "1"}, TypeError),
        (tubal.denoise, {"channel_axis": 2}, ValueError),
        (tubal.denoise, {"axes": "yy"}, ValueError),
        (tubal.denoise, {"method": "median"}, ValueError),
        (tubal.denoise, {"patch_shape": (4, -4)}, ValueError),
        (tubal.denoise, {"patch_shape": (61, 4)}, ValueError),
        (tubal.denoise, {"n_terms": 0}, ValueError),
        (tubal.denoise, {"n_patches": 0}, ValueError),
        (tubal.denoise, {"random_state": -1}, ValueError),
        (tubal.denoise, {"model": np.eye(4)}, TypeError),
        (tubal.denoise, {"method": "ksvd", "model": "model.npz"}, ValueError),
        (tubal.denoise, {"n_jobs": 1.5}, TypeError),
        (tubal.complete, {"mask": np.ones((3, 3), bool)}, ValueError),
        (tubal.complete, {"mask": np.ones((60, 70), complex)}, ValueError),
        (tubal.complete, {"method": "mean"}, ValueError),
        (tubal.complete, {"method": "nonlocal", "sigma": 1}, ValueError),
        (tubal.complete, {"max_iter": 0}, ValueError),
        (tubal.complete, {"max_iter": 2.5}, TypeError),
        (tubal.complete, {"rows": 5, "columns": 0}, ValueError),
        (tubal.complete, {"rows": 0.5, "columns": 0}, TypeError),
        (tubal.robust_pca, {"alpha": -1}, ValueError),
        (tubal.robust_pca, {"tol": 2}, ValueError),
        (tubal.robust_pca, {"window": -1}, ValueError),
        (tubal.robust_pca, {"transform": "haar"}, ValueError),
        (tubal.compress, {"error": None}, ValueError),
        (tubal.compress, {"error": 1.5}, ValueError),
        (tubal.compress, {"max_bytes": 10}, ValueError),
        (tubal.compress, {"ratio": 1e6}, ValueError),
        (tubal.compress, {"precision": "f16", "error": 0.1}, ValueError),
    ],
)
def test_invalid_option_is_named(function, options, exception):
    with pytest.raises(exception, match=f"`{next(iter(options))}`"):
        function(make_noisy((60, 70))[1], **options)


def test_zero_terms_are_rejected_for_constant_input_and_pure_noise():
    for image in (np.ones((40, 40)), np.random.default_rng(0).standard_normal((40, 40))):
        with pytest.raises(ValueError, match="`n_terms` is 0"):
            tubal.denoise(image, n_terms=0)


def test_sigma_for_each_channel_suggests_average_sigmas():
    image = make_noisy((40, 40, 3))[1]
    with pytest.raises(TypeError, match=r"`sigma` is .*average_sigmas"):
        tubal.denoise(image, tubal.estimate_sigma(image, channel_axis=-1), channel_axis=-1)


def test_only_denoise_suggests_sigma_for_a_small_extent():
    with pytest.raises(ValueError, match=r"too small for noise estimation$"):
        tubal.estimate_sigma(np.ones((1, 1)))
    with pytest.raises(ValueError, match="too small for noise estimation: set `sigma`"):
        tubal.denoise(np.ones((1, 1)))


def test_complete_treats_pandas_na_as_missing(monkeypatch):
    table = np.outer(np.arange(20.0), np.arange(30.0)).astype(object)
    table[3, 4] = None
    expected = tubal.complete(table)
    table[3, 4] = object()
    monkeypatch.setitem(sys.modules, "pandas", SimpleNamespace(NA=table[3, 4]))
    np.testing.assert_array_equal(tubal.complete(table), expected)


def test_verbose_works_without_standard_error(monkeypatch):
    table = np.outer(np.arange(20.0), np.arange(30.0))
    expected = tubal.robust_pca(table).low_rank
    monkeypatch.setattr(sys, "stderr", None)
    np.testing.assert_array_equal(tubal.robust_pca(table, verbose=True).low_rank, expected)
