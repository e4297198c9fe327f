"""What the estimators share. Importing this module imports scikit-learn."""

import os
from numbers import Integral
from typing import TypeAlias

import numpy as np
from sklearn.utils import check_random_state

RandomStateLike: TypeAlias = int | np.random.RandomState | np.random.Generator | None

_SEED_LIMIT = 2**64


def draw_seed(random_state: RandomStateLike) -> int:
    """Return the library's seed. An integer is used unchanged, as the CLI's `--seed` is.

    A generator supplies the seed. `None` selects NumPy's global generator, as in scikit-learn.
    """
    if isinstance(random_state, Integral):
        if not 0 <= int(random_state) < _SEED_LIMIT:
            raise ValueError(f"`random_state` is {random_state}, but must be from 0 to 2**64 - 1")
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(_SEED_LIMIT, dtype=np.uint64))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(_SEED_LIMIT, dtype=np.uint64))
    raise TypeError(f"`random_state` is {random_state!r}, but must be an integer, a NumPy generator or None")


def validate_model_path(path: str | os.PathLike[str]) -> None:
    """Reject a `path` that `save` cannot write. The library's error would list the formats of plain arrays."""
    if not os.fsdecode(path).lower().endswith(".npz"):
        raise ValueError(f"`path` is {os.fspath(path)!r}, but must end in .npz. For a pickle, use `pickle.dump`")
