"""Showing how far each phase of a long run has come."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.progress import Progress

from fastclust.support.streams import progress_console

_PAUSE = 3.0
"""Seconds between the lines of a log, where a bar cannot be redrawn."""


@contextlib.contextmanager
def phase(name: str, verbose: bool) -> Iterator[Callable[[float], None]]:
    """Give a function to call with the share that is done, for a bar on standard error."""
    console = progress_console()
    if verbose and console.is_terminal:
        columns = Progress.get_default_columns()
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(name, total=None)
            yield lambda done: bar.update(task, total=1.0, completed=done)
        return
    due = time.monotonic() + _PAUSE

    def log(done: float) -> None:
        nonlocal due
        if verbose and time.monotonic() >= due:
            console.out(f"{name} [{'#' * round(20 * done):-<20}] {done:.0%}", highlight=False)
            due = time.monotonic() + _PAUSE

    yield log
