"""What a fit takes besides its running time: memory, and the wait on first use."""

import functools
import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator

from bench import datasets
from bench.harness.cases import rows_at_scale
from bench.harness.memory import Resident, allocated
from bench.harness.report import Chart, Part, Table, Target
from bench.harness.timing import race
from fastclust import KMeans, KMedian

_FITS = {
    "KMeans": KMeans(16, random_state=0),
    "KMeans, 1% outliers": KMeans(16, n_outliers=0.01, random_state=0),
    "KMeans, lloyd": KMeans(16, algorithm="lloyd", max_iter=10, random_state=0),
    "KMedian, 1% outliers": KMedian(16, n_outliers=0.01, random_state=0),
}
_ALLOCATED = "allocated bytes a row"
_IMPORTS = "import numba, sklearn.cluster"
# Enough rows to reach the kernels that a small fit does without.
_FIRST_FIT = """
import numpy, fastclust
fastclust.KMeans(8, random_state=0).fit(numpy.random.default_rng(0).normal(size=(20_000, 4)))
"""


def memory(options: Namespace) -> Iterator[Part]:
    n = rows_at_scale(500_000, 5_000, options)
    X = datasets.planted(3 * n, 8, 16, 3 * n // 100).X.astype("float32")
    rows = []
    for name, model in _FITS.items():
        less, more = (functools.partial(model.fit, X[:size]) for size in (n, 3 * n))
        more()  # compiling allocates too
        low, high = allocated(less), allocated(more)
        resident = Resident()
        with resident.watch(name):
            more()
        rows.append(
            {
                "fit": name,
                _ALLOCATED: (high - low) / (2 * n),
                f"allocated MB at {n:,}": low / 1e6,
                f"allocated MB at {3 * n:,}": high / 1e6,
                f"resident MB at {3 * n:,}": resident[name] / 1e6,
            }
        )
    yield Table("Peak memory beyond the input, 8 float32 columns", rows, Chart("fit", _ALLOCATED))
    worst = max(row[_ALLOCATED] for row in rows)
    yield Target("Memory: bytes for each added row, worst fit", worst, "<=", 40)


def startup(options: Namespace) -> Iterator[Part]:
    with tempfile.TemporaryDirectory() as cache:
        private = {
            "NUMBA_CACHE_DIR": cache,
            "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        }

        def process(code: str) -> functools.partial:
            command = [sys.executable, "-c", code]
            return functools.partial(subprocess.run, command, env=os.environ | private, check=True)

        programs = {"import scikit-learn and Numba": process(_IMPORTS)}
        programs["fit from the cache"] = process(_FIRST_FIT)
        timings = race({"fit with an empty cache": process(_FIRST_FIT)}, 1)
        timings |= race(programs, options.repeats)
    rows = [
        {"process": name, "seconds": timing.seconds, "spread, %": round(100 * timing.spread, 1)}
        for name, timing in timings.items()
    ]
    yield Table("Whole processes; the fit is of 20,000 x 4", rows, Chart("process", "seconds"))
    cold, imports, warm = (timing.seconds for timing in timings.values())
    yield Target("First fit ever: seconds of compiling", cold - warm, "<=", 15)
    yield Target("First fit of a later process: seconds beyond imports", warm - imports, "<", 1)
