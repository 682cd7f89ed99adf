"""What a fit tells a waiting user."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from fastclust.support.streams import progress_console

Report: TypeAlias = Callable[[str, int, float], None]
"""Called with the phase, the step within it and the cost so far (NaN if unknown)."""
Watch: TypeAlias = Callable[[int, int], None]
"""Called with the rows that a pass has covered, and the number of all rows."""


def silent(phase: str, step: int, cost: float) -> None:
    """Report nothing."""


def unwatched(done: int, total: int) -> None:
    """Show nothing of a pass."""


class Progress(NamedTuple):
    report: Report
    watch: Watch


@contextlib.contextmanager
def reporting(verbose: bool, listener: Report = silent) -> Iterator[Progress]:
    """Tell ``listener`` of each step, and if ``verbose`` show a bar on standard error.

    The bar fills with each pass over rows that are read in blocks, and pulses otherwise. Where
    standard error is no terminal, as in a log, each phase leaves a line.
    """
    if not verbose:
        yield Progress(listener, unwatched)
        return
    from rich import progress

    console, latest = progress_console(), ""
    text = progress.TextColumn("{task.description}", markup=False)
    columns = progress.BarColumn(), progress.TimeElapsedColumn(), text
    with progress.Progress(*columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=None)

        def report(phase: str, step: int, cost: float) -> None:
            nonlocal latest
            if latest not in ("", phase) and not (console.is_terminal or console.is_jupyter):
                console.print(bar.tasks[0].description, markup=False)
            latest, detail = phase, "" if math.isnan(cost) else f", cost {cost:.6g}"
            bar.update(task, description=f"{phase}, pass {step}{detail}")
            listener(phase, step, cost)

        def watch(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total + 1)  # a full bar would stop the clock

        yield Progress(report, watch)
        bar.update(task, total=1, completed=1)
