"""Warnings that point at the user's code."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_PACKAGE_DIRECTORY = os.path.dirname(__file__) + os.sep

# The warnings that were shown. `warnings.warn` would add this record to the caller's globals, which raises an error in
# a program that is iterating over them.
_REGISTRY_BY_MODULE: dict[str, dict[Any, Any]] = {}

_RECORDED_MESSAGES: ContextVar[list[str] | None] = ContextVar("recorded_messages", default=None)


@contextmanager
def record_warnings() -> Iterator[list[str]]:
    """Yield a list that receives this thread's `warn_user` messages. `warnings.catch_warnings` affects all threads."""
    messages: list[str] = []
    token = _RECORDED_MESSAGES.set(messages)
    try:
        yield messages
    finally:
        _RECORDED_MESSAGES.reset(token)


def warn_user(message: str, category: type[Warning]) -> None:
    """Warn, with the location of the first caller outside this package."""
    if (messages := _RECORDED_MESSAGES.get()) is not None:
        messages.append(message)
        return
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE_DIRECTORY):
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "<string>")
    registry = _REGISTRY_BY_MODULE.setdefault(module, {})
    warnings.warn_explicit(message, category, frame.f_code.co_filename, frame.f_lineno, module, registry)
