"""Deconvolution with a known point spread function."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tubal import _native
from tubal._arrays import merge_masks, to_native_array
from tubal._progress import show_progress
from tubal._sparse import Precision

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def deconvolve(
    image: ArrayLike,
    psf: ArrayLike,
    sigma: float | None = None,
    *,
    mask: ArrayLike | None = None,
    n_iter: int | None = None,
    channel_axis: int | None = None,
    axes: str | None = None,
    precision: Precision = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> NDArray[Any]:
    """Remove a known blur from an image or a volume, by plug-and-play with the nonlocal denoiser.

    No boundary condition is assumed, so the edges do not ring.

    Parameters
    ----------
    image : array-like or numpy.ma.MaskedArray
        Real values, with any number of axes. Those that are NaN or masked are ignored, and filled in the result.
    psf : array-like
        The point spread function, with one axis for each extent of `image`. Its origin is at ``shape // 2``, as in
        `scipy.ndimage.convolve`, and it is divided by its sum.
    sigma : float, optional
        The noise's standard deviation. A larger value gives a smoother result. It is estimated by default.
    mask : array-like, optional
        True at further missing values, as for `complete`.
    n_iter : int, optional
        The number of denoising steps. The default is 12.
    channel_axis, axes, precision, n_jobs, verbose : optional
        As for `denoise`. To deblur each frame of a stack with a two-dimensional `psf`, pass ``axes="nyx"``.

    Returns
    -------
    numpy.ndarray
        Floats with the shape and the units of `image`.

    Examples
    --------
    >>> import numpy as np, scipy.ndimage, tubal
    >>> sharp = np.zeros((32, 32))
    >>> sharp[10:20, 12:24] = 100
    >>> blurred = scipy.ndimage.uniform_filter(sharp, 5)
    >>> bool(abs(tubal.deconvolve(blurred, np.ones((5, 5))) - sharp).max() < 10)
    True
    """
    image, mask = merge_masks(image, mask, "image")
    with show_progress("deconvolving", verbose) as progress:
        return _native.deconvolve(
            image,
            to_native_array(psf, "psf"),
            {
                "sigma": sigma,
                "mask": mask,
                "n_iter": n_iter,
                "channel_axis": channel_axis,
                "axes": axes,
                "precision": precision,
                "n_jobs": n_jobs,
                "progress": progress,
            },
        )
