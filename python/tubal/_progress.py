"""The progress bar of `verbose=True`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

ProgressCallback = Callable[[int, int, float], None]


@contextmanager
def show_progress(description: str, verbose: bool) -> Iterator[ProgressCallback | None]:
    """Yield a callback of the iteration, its limit and the objective that draws a bar, or None unless `verbose`."""
    # Under pythonw there is no standard error to draw on.
    if not verbose or sys.stderr is None:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=description) as bar:

        def update_bar(iteration: int, limit: int, objective: float) -> None:
            bar.total = limit
            bar.set_postfix(objective=f"{objective:.5g}", refresh=False)
            bar.update(iteration - bar.n)

        yield update_bar
