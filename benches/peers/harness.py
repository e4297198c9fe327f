"""Timing tubal and its peers."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass
class Comparison:
    """The seconds that each side took for the same job."""

    tubal_seconds: float
    peer_seconds: float
    note: str = ""

    def __str__(self) -> str:
        times = " | ".join(
            f"{1e3 * seconds:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"
            for seconds in (self.tubal_seconds, self.peer_seconds)
        )
        return f"{times} | {self.peer_seconds / self.tubal_seconds:.1f}x | {self.note}"


# The name of each row of a table, and what measures its other cells.
Cases = Iterator[tuple[str, Callable[[], Comparison | str]]]


def time_call(job: Callable[[], Any], max_runs: int = 9) -> tuple[float, Any]:
    """The median seconds of up to `max_runs` runs, fewer once they pass 2 s, and the result."""
    times: list[float] = []
    while len(times) < max_runs and sum(times) < 2:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def wait_for_idle_cores() -> None:
    """The threads of OpenBLAS spin for a while after its last call."""
    time.sleep(0.2)


def time_tubal(job: Callable[[], Any], max_runs: int = 9) -> tuple[float, Any]:
    wait_for_idle_cores()
    return time_call(job, max_runs)


def compute_relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def require_equal(actual: np.ndarray, expected: np.ndarray) -> None:
    """A time counts only for the right result."""
    if (
        actual.shape != expected.shape
        or not compute_relative_error(actual, expected) < np.finfo(actual.dtype).eps ** 0.5
    ):
        raise ValueError(f"the results differ: shapes {actual.shape} and {expected.shape}")
