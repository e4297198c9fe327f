import numpy as np
import pytest
import scipy.ndimage

import tubal


def make_blurred(shape, psf):
    sharp = np.full(shape, 20, np.float32)
    sharp[tuple(slice(length // 3, 2 * length // 3) for length in shape)] = 120
    blurred = scipy.ndimage.convolve(sharp, psf / psf.sum()) + np.random.default_rng(0).normal(0, 0.5, shape)
    return sharp, blurred.astype(np.float32)


@pytest.mark.parametrize(("shape", "psf_shape"), [((300,), (8,)), ((32, 36), (4, 5)), ((14, 16, 18), (3, 2, 3))])
def test_origin_is_that_of_scipy_at_any_order(shape, psf_shape):
    psf = np.random.default_rng(1).uniform(0.5, 1, psf_shape)
    sharp, blurred = make_blurred(shape, psf)
    # An origin that is off by one would leave more error than the blur.
    assert np.linalg.norm(tubal.deconvolve(blurred, psf) - sharp) < 0.5 * np.linalg.norm(blurred - sharp)


def test_deconvolve_equals_cli(run_cli, tmp_path):
    psf = np.ones((3, 3))
    colour = make_blurred((24, 26), psf)[1][..., None] * np.float32([1, 0.5, 0.8])
    mask = np.eye(24, 26, dtype=bool)
    for name, array in {"input": colour, "psf": psf, "mask": mask}.items():
        np.save(tmp_path / f"{name}.npy", array)
    run_cli("deconvolve", "input.npy", "--psf", "psf.npy", "--missing", "mask.npy", "--axes", "yxc", "-o", "out.npy")
    np.testing.assert_array_equal(
        tubal.deconvolve(colour, psf, mask=mask, channel_axis=-1), np.load(tmp_path / "out.npy")
    )


@pytest.mark.parametrize("psf", [np.ones((3, 3, 3)), np.ones((30, 3)), [[1.0, -1.0]], [[np.nan]]])
def test_invalid_psf_is_named(psf):
    with pytest.raises(ValueError, match="psf"):
        tubal.deconvolve(np.zeros((20, 20)), psf)
