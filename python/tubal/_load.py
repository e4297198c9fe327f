"""Reading of any model file."""

from os import PathLike, fspath
from pathlib import Path
from typing import Any

from tubal import _native
from tubal._restore.noise_model import NoiseModel


def load(path: str | PathLike[str]) -> Any:
    """Read a model that the CLI or an estimator's `save` wrote.

    Parameters
    ----------
    path : str or path-like
        A ``.npz`` file.

    Returns
    -------
    ConvolutionalDictionaryLearning, KroneckerDictionaryLearning, KSVD or NoiseModel
        The fitted model.

    Raises
    ------
    OSError
        If the file cannot be read.
    ValueError
        If it is not a model.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy as np
    >>> import tubal
    >>> X = np.random.default_rng(0).standard_normal((3, 2, 50))
    >>> model = tubal.ConvolutionalDictionaryLearning(4, 5, alpha=1.0, max_iter=2).partial_fit(X)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     model.save(pathlib.Path(directory, "model.npz"))
    ...     tubal.load(pathlib.Path(directory, "model.npz")).components_.shape
    (4, 2, 5)
    """
    match _read_file_kind(path):
        case "tcsc":
            return _load_convolutional_model(path)
        case "patch-dictionary":
            from tubal._patch_estimators import load_patch_model

            return load_patch_model(path)
        case "noise-model":
            return NoiseModel(_native.read_noise_model(path))
        case kind:
            contents = "plain arrays" if kind is None else f"data of the kind {kind!r}"
            raise ValueError(f"{fspath(path)} holds {contents}, but `path` must name a model")


def _load_convolutional_model(path: str | PathLike[str]) -> Any:
    from tubal._convolutional.estimator import ConvolutionalDictionaryLearning

    model = _native.read_convolutional_model(path)
    _, component_count, *atom_shape = model["components"].shape
    names = ("alpha", "preprocess", "loss", "huber_threshold", "ridge", "positive_code", "rank1")
    parameters = {name: model[name] for name in names}
    if model["calibration"] is not None:
        parameters["alpha"] = None
    estimator = ConvolutionalDictionaryLearning(component_count, tuple(atom_shape), **parameters)
    estimator._set_model(model, [])
    estimator.extent_ = None
    return estimator


def _read_file_kind(path: str | PathLike[str]) -> str | None:
    try:
        return _native.read_file_kind(path)
    except ValueError:
        if not Path(path).is_file():
            raise
        with open(path, "rb") as file:
            if file.read(2) == b"PK":
                raise
    # The library's error would advise converting the file to a plain array, which is not a model either.
    raise ValueError(
        f"{fspath(path)} is not an NPZ file, but `path` must name a model that `save` or the CLI wrote. "
        "Read plain arrays with `numpy.load`, and pickled estimators with `pickle.load`"
    )
