"""Checkpoints of learning: model files with one more member, which holds the progress."""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tubal import _native
from tubal.distributed._files import replace_atomically

if TYPE_CHECKING:
    from tubal._convolutional.estimator import ConvolutionalDictionaryLearning

_MEMBER_NAME = "distributed_progress"

# The parameters that may change when learning resumes.
_RESUMABLE_PARAMETERS = {
    "max_iter",
    "tol",
    "n_jobs",
    "verbose",
    "transform_alpha",
    "transform_max_iter",
    "sparse_output",
    "flatten_output",
}


def describe_job(model: ConvolutionalDictionaryLearning, shape: tuple[int, ...]) -> dict[str, str]:
    """Return what must be equal for a checkpoint to apply."""
    parameters = {name: value for name, value in model.get_params().items() if name not in _RESUMABLE_PARAMETERS}
    if parameters["dict_init"] is not None:
        parameters["dict_init"] = hashlib.sha256(np.asarray(parameters["dict_init"]).tobytes()).hexdigest()
    if isinstance(parameters["random_state"], np.random.RandomState | np.random.Generator):
        parameters["random_state"] = None
    return {
        name: json.dumps(value, default=lambda item: item.tolist())
        for name, value in (parameters | {"X.shape": shape}).items()
    }


def write_checkpoint(path: Path, model: dict[str, Any], progress: dict[str, Any]) -> None:
    """Write the library's `model`, and the JSON object `progress`."""
    member = io.BytesIO()
    np.save(member, np.frombuffer(json.dumps(progress).encode(), np.uint8))
    with replace_atomically(path) as temporary_path:
        _native.write_convolutional_model(model, temporary_path)
        with zipfile.ZipFile(temporary_path, "a") as archive:
            archive.writestr(f"{_MEMBER_NAME}.npy", member.getvalue())


def read_checkpoint(path: Path, job: dict[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the model and the progress of a checkpoint of `job`."""
    model = _native.read_convolutional_model(path)
    with np.load(path) as archive:
        if _MEMBER_NAME not in archive:
            raise ValueError(f"`checkpoint` is {str(path)!r}, which is a model but not a checkpoint: use another path")
        progress = json.loads(archive[_MEMBER_NAME].tobytes())
    for name, value in job.items():
        if (saved_value := progress["job"].get(name)) != value:
            raise ValueError(f"`{name}` is {value}, but `checkpoint` {str(path)!r} has {saved_value}: use another path")
    return model, progress
