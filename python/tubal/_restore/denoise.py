"""Denoising and noise estimation."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from tubal import _native
from tubal._arrays import to_native_array
from tubal._progress import show_progress
from tubal._restore.noise_model import NoiseModel
from tubal._sparse import PatchDictionary, Precision

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike, NDArray

    from tubal._patch_estimators import PatchEstimator

_RGB_CHANNEL_COUNTS = (3, 4)


def denoise(
    image: ArrayLike,
    sigma: float | None = None,
    *,
    channel_axis: int | None = None,
    axes: str | None = None,
    noise_model: NoiseModel | str | os.PathLike[str] | None = None,
    outliers: bool = False,
    method: Literal["sukro", "sukro-admm", "ksvd", "sedil", "odct"] | None = None,
    protocol: Literal["refined", "paper"] | None = None,
    patch_shape: Sequence[int] | None = None,
    n_terms: int | None = None,
    n_patches: int | None = None,
    model: PatchEstimator | str | os.PathLike[str] | None = None,
    save_model: str | os.PathLike[str] | None = None,
    precision: Precision = None,
    random_state: int | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> NDArray[Any]:
    """Denoise an image, a volume, a video or a recording, with a patch dictionary that is learned from it.

    Parameters
    ----------
    image : array-like
        Real or complex values, with any number of axes. NaN and infinity are missing values, and are copied to the result.
    sigma : float, optional
        The standard deviation of white noise, in the units of `image`. By default the noise is estimated for each
        channel. It may then increase with the intensity, vary over the image, and be spatially correlated.
        Complex noise has ``sigma / sqrt(2)`` in each part, as `numpy.std` measures it.
    channel_axis : int, optional
        The axis of the channels, as in scikit-image. It or `axes` is required if `image` has three or more axes and
        the last has length 3 or 4.
    axes : str, optional
        Instead of `channel_axis`, a letter for each axis: c channel, n independent signal, and y, x, t, z extents.
    noise_model : NoiseModel or path-like, optional
        The result of `estimate_noise`, or its file, to use instead of estimating the noise. It excludes `sigma`.
    outliers : bool, default=False
        Whether to also remove impulses, hot pixels, stripes and dead lines.
    method : {"sukro", "sukro-admm", "ksvd", "sedil", "odct"}, optional
        The dictionary: a sum of Kronecker products, by least squares (the default) or ADMM; a dense matrix; one
        Kronecker product; or the fixed overcomplete DCT.
    protocol : {"refined", "paper"}, optional
        "refined" (the default) filters groups of similar patches after sparse coding. "paper" is
        the protocol of Elad and Aharon (2006).
    patch_shape : sequence of int, optional
        The patch length along each extent. The default depends on the number of extents and on the noise level.
    n_terms : int, optional
        The number of Kronecker products of "sukro" and "sukro-admm". The default is 5.
    n_patches : int, optional
        The number of training patches.
    model : KSVD, KroneckerDictionaryLearning or path-like, optional
        A fitted estimator or a model file, to use instead of learning a dictionary. Patches are coded with their
        means subtracted, so fit it to such patches.
    save_model : path-like, optional
        An NPZ file to write the dictionary to, for `model` or `tubal.load`.
    precision : {"f32", "f64"}, optional
        The precision to compute in. The default is "f32" if float32 represents the dtype of `image` exactly.
    random_state : int, optional
        The seed for sampling the training patches. The default is 0, so results are reproducible.
    n_jobs : int, optional
        The number of threads; -1 is all cores. The default is ``OMP_NUM_THREADS``, or all cores.
    verbose : bool, default=False
        Whether to show a progress bar while the dictionary is learned.

    Returns
    -------
    numpy.ndarray
        Floats with the shape and the units of `image`. Unlike in scikit-image, integers are not rescaled to [0, 1].

    Examples
    --------
    >>> import numpy as np, tubal
    >>> clean = np.kron(np.eye(4), np.ones((16, 16)))
    >>> noisy = clean + np.random.default_rng(0).normal(0, 0.2, clean.shape)
    >>> print(np.std(tubal.denoise(noisy) - clean) < 0.05)
    True
    """
    if getattr(sigma, "ndim", 0) > 0 or isinstance(sigma, list | tuple):
        raise TypeError(
            f"`sigma` is {sigma!r}, but must be one number: pass `average_sigmas=True` to `estimate_sigma`, "
            "or omit `sigma` to estimate it for each channel"
        )
    learning_options = {"method": method, "patch_shape": patch_shape, "n_terms": n_terms, "n_patches": n_patches}
    for name, value in learning_options.items():
        if model is not None and value is not None:
            raise ValueError(f"`{name}` is {value!r}, but must not be set with `model`, which replaces learning")
    if isinstance(noise_model, str | os.PathLike):
        noise_model = NoiseModel(_native.read_noise_model(noise_model))
    if not isinstance(noise_model, NoiseModel | None):
        raise TypeError(f"`noise_model` has type {type(noise_model).__name__}, but must be a NoiseModel or a path")
    with show_progress("learning", verbose) as progress:
        return _native.denoise(
            _validate_image(image, channel_axis, axes),
            None if model is None else _get_dictionary(model)._asdict(),
            {
                "sigma": sigma,
                "noise_model": None if noise_model is None else noise_model._contents,
                "outliers": outliers,
                "channel_axis": channel_axis,
                "axes": axes,
                "protocol": protocol,
                "save_model": save_model,
                "precision": precision,
                "random_state": random_state,
                "n_jobs": n_jobs,
                "progress": progress,
                **learning_options,
            },
        )


def estimate_noise(
    image: ArrayLike,
    sigma: float | None = None,
    *,
    channel_axis: int | None = None,
    axes: str | None = None,
    outliers: bool = False,
    precision: Precision = None,
    n_jobs: int | None = None,
) -> NoiseModel:
    """Estimate the noise model that `denoise` would use, to inspect it or to reuse it for other tiles.

    Parameters
    ----------
    image : array-like
        Real or complex values, with any number of axes. NaN and infinity are missing values.
    sigma, channel_axis, axes, outliers, precision, n_jobs : optional
        As for `denoise`.

    Returns
    -------
    NoiseModel
        In the units of `image`.

    Examples
    --------
    >>> import numpy as np, tubal
    >>> photons = np.random.default_rng(0).poisson(np.linspace(10, 200, 200), (200, 200))
    >>> print(tubal.estimate_noise(3.0 * photons).gain.round())
    [[3.]]
    """
    options = {"sigma": sigma, "channel_axis": channel_axis, "axes": axes, "outliers": outliers}
    array = _validate_image(image, channel_axis, axes)
    return NoiseModel(_native.estimate_noise(array, {**options, "precision": precision, "n_jobs": n_jobs}))


def estimate_sigma(
    image: ArrayLike,
    average_sigmas: bool = False,
    *,
    channel_axis: int | None = None,
    axes: str | None = None,
    precision: Precision = None,
    n_jobs: int | None = None,
) -> float | NDArray[Any]:
    """Estimate the standard deviation of the noise, as `denoise` does.

    Parameters
    ----------
    image : array-like
        Real or complex values, with any number of axes. NaN and infinity are missing values.
    average_sigmas : bool, default=False
        Whether to return the mean over all channels and signals.
    channel_axis, axes, precision, n_jobs : optional
        As for `denoise`.

    Returns
    -------
    float or numpy.ndarray
        In the units of `image`: a float, or shape (n_channels,) if there is a channel axis. If `axes` has an n, there
        is a leading axis of signals.

    Examples
    --------
    >>> import numpy as np, tubal
    >>> noise = np.random.default_rng(0).normal(0, 5, (200, 200))
    >>> round(tubal.estimate_sigma(noise))
    5
    """
    sigmas = estimate_noise(image, channel_axis=channel_axis, axes=axes, precision=precision, n_jobs=n_jobs).sigma
    if np.iscomplexobj(image):
        sigmas = np.hypot(sigmas[:, ::2], sigmas[:, 1::2])
    if channel_axis is None and "c" not in (axes or ""):
        sigmas = sigmas[:, 0]
    if "n" not in (axes or ""):
        sigmas = sigmas[0]
    return float(sigmas.mean()) if average_sigmas or sigmas.ndim == 0 else sigmas


def _validate_image(image: ArrayLike, channel_axis: int | None, axes: str | None) -> NDArray[Any]:
    """Convert `image`, and reject a probable colour image that would be treated as a thin volume."""
    array = to_native_array(image, "image")
    if channel_axis is None and axes is None and array.ndim >= 3 and array.shape[-1] in _RGB_CHANNEL_COUNTS:
        extent_labels = "0123456789tzyx"[-array.ndim :]
        raise ValueError(
            f"`image` has shape {array.shape}, so its last axis may hold colours: pass `channel_axis=-1` if it does, "
            f"or `axes={extent_labels!r}` if every axis is an extent"
        )
    return array


def _get_dictionary(model: PatchEstimator | str | os.PathLike[str]) -> PatchDictionary:
    if isinstance(model, str | os.PathLike):
        return PatchDictionary(*_native.read_patch_model(model))
    from tubal._patch_estimators import PatchEstimator

    if not isinstance(model, PatchEstimator):
        raise TypeError(
            f"`model` has type {type(model).__name__}, but must be a KSVD, a KroneckerDictionaryLearning or a path"
        )
    return model._get_dictionary()
