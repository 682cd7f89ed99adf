"""What a fit tells a waiting user."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeAlias

Report: TypeAlias = Callable[[str, int, float], None]
"""Called with the phase, the step within it and the cost so far (NaN if unknown)."""


def silent(phase: str, step: int, cost: float) -> None:
    """Report nothing."""


@contextlib.contextmanager
def reporting(verbose: bool) -> Iterator[Report]:
    """Show a bar on standard error while the context lasts, if ``verbose``."""
    if not verbose:
        yield silent
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("starting", total=None)

        def report(phase: str, step: int, cost: float) -> None:
            detail = f", cost {cost:.6g}" if cost == cost else ""
            bar.update(task, description=f"{phase}, pass {step}{detail}")

        yield report
        bar.update(task, total=1, completed=1)
