"""The memory that a fit takes beyond its input."""

import functools
from argparse import Namespace
from collections.abc import Iterator

from bench import datasets
from bench.harness.cases import rows_at_scale
from bench.harness.memory import Resident, allocated
from bench.harness.report import Chart, Part, Table, Target
from fastclust import KMeans, KMedian

_FITS = {
    "KMeans": KMeans(16, random_state=0),
    "KMeans, 1% outliers": KMeans(16, n_outliers=0.01, random_state=0),
    "KMeans, lloyd": KMeans(16, algorithm="lloyd", max_iter=10, random_state=0),
    "KMedian, 1% outliers": KMedian(16, n_outliers=0.01, random_state=0),
}
_ALLOCATED = "allocated bytes a row"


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
