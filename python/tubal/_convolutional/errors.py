"""Error messages in the terms of the estimator, whose parameters differ from those of the functions that it calls."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any


@contextmanager
def replace_error_phrases(replacements: Mapping[str, str]) -> Iterator[None]:
    """Apply `replacements`, in order, to the message of a `TypeError` or a `ValueError`."""
    try:
        yield
    except (TypeError, ValueError) as error:
        message = str(error)
        for phrase, replacement in replacements.items():
            message = message.replace(phrase, replacement)
        if message != str(error):
            error.args = (message,)
        raise


def build_item_phrases(batches: Sequence[dict[str, Any]]) -> dict[str, str]:
    """Return replacements that name, for the shape of a batch, the first signal of the list with that shape."""
    phrases: dict[str, str] = {}
    for index, batch in enumerate(batches):
        shape = list(batch["X"][:, 0].shape)
        phrases.setdefault(f"`X` has shape {[1, *shape]}", f"`X[{index}]` has shape {shape}")
    return phrases
