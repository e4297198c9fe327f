"""The noise model that denoising estimates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tubal import _native

if TYPE_CHECKING:
    from collections.abc import Sequence
    from os import PathLike

    from numpy.typing import NDArray


class NoiseModel:
    """The noise of a data set, and all else that `denoise` derives from the data as a whole.

    `estimate_noise` and `load` return one. With one model and one dictionary, a denoised value depends only on its
    neighbourhood, so tiles of a data set are treated alike. A model of one signal applies to any number of signals.

    Parameters
    ----------
    contents : bytes
        The contents of the model's file.

    Attributes
    ----------
    sigma : numpy.ndarray of shape (n_signals, n_channels)
        The noise's standard deviation. If it varies, this is its RMS.
    gain, speckle, offset : numpy.ndarray of shape (n_signals, n_channels)
        Poisson-Gaussian noise has the variance ``gain * (value - offset)``, and multiplicative noise the standard
        deviation ``speckle * (value - offset)``. Each is zero for other noise.
    level_range : numpy.ndarray of shape (n_signals, 2)
        The least and the greatest level over the extent, as multiples of `sigma`.
    correlation : numpy.ndarray of shape (n_signals,)
        The correlation of the noise at adjacent pixels, or zero if it is treated as white.
    n_components : numpy.ndarray of shape (n_signals,)
        The number of principal components of the channels that are denoised.

    Examples
    --------
    >>> import numpy as np, tubal
    >>> image = np.random.default_rng(0).normal(0, 5, (100, 200))
    >>> noise = tubal.estimate_noise(image)
    >>> print(noise.sigma.round())
    [[5.]]
    >>> tile = image[:, 120:]
    >>> tubal.denoise(tile, noise_model=noise.crop((0, 120), tile.shape)).shape
    (100, 80)
    """

    def __init__(self, contents: bytes) -> None:
        self._contents = contents
        properties = _native.describe_noise_model(contents)
        self.sigma: NDArray[Any] = properties["sigma"]
        self.gain: NDArray[Any] = properties["gain"]
        self.speckle: NDArray[Any] = properties["speckle"]
        self.offset: NDArray[Any] = properties["offset"]
        self.level_range: NDArray[Any] = np.array(properties["level_range"])
        self.correlation: NDArray[Any] = np.array(properties["correlation"])
        self.n_components: NDArray[Any] = np.array(properties["n_components"])

    def __repr__(self) -> str:
        return f"NoiseModel(sigma={np.array2string(self.sigma, precision=4, threshold=8)})"

    def crop(self, start: Sequence[int], shape: Sequence[int]) -> NoiseModel:
        """Return the model for a tile. Only a level that varies over the extent depends on the tile.

        Parameters
        ----------
        start, shape : sequence of int
            The tile's first index and its length along each extent, without the axes of channels and signals.

        Returns
        -------
        NoiseModel
            A model for arrays of the tile's shape.
        """
        return NoiseModel(_native.crop_noise_model(self._contents, start, shape))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, for `load` or the CLI's ``--noise-model``.

        Parameters
        ----------
        path : str or path-like
            A ``.npz`` file.
        """
        _native.write_noise_model(self._contents, path)
