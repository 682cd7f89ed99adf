"""Run one section under the conditions that all share, and collect what it yields."""

import importlib
import time
import traceback
import warnings
from argparse import Namespace
from collections.abc import Iterator

from sklearn.exceptions import ConvergenceWarning

from bench.harness.report import Absent, Part, Section, Target, Unusable, render
from fastclust import TightGroupWarning

BROKEN = "it stopped with an error"


def _parts(name: str, module: str, options: Namespace) -> Iterator[Part]:
    function = getattr(importlib.import_module(f"bench.sections.{module}"), name)
    with warnings.catch_warnings():
        # Sections cut fits short and drop true clusters on purpose, and report the cost of it.
        for category in (ConvergenceWarning, TightGroupWarning):
            warnings.simplefilter("ignore", category)
        for part in function(options):
            trial = isinstance(part, Target) and options.scale != 1
            yield part.doubted(f"at scale {options.scale:g}") if trial else part


def section(name: str, module: str, options: Namespace) -> Section:
    """Print each part as it comes. A section that stops early keeps the parts before that."""
    start, parts, stopped = time.perf_counter(), [], ""
    try:
        for part in _parts(name, module, options):
            parts.append(part)
            print(render(part), flush=True)
    except Absent as reason:
        stopped = str(reason)
    except Unusable:
        raise
    except Exception:  # the other sections' minutes of work are still worth having
        traceback.print_exc()
        stopped = BROKEN
    if stopped:
        parts.append(f"The rest of this section was not measured: {stopped}.")
        print(render(parts[-1]), flush=True)
    return Section(name, time.perf_counter() - start, parts, stopped)
