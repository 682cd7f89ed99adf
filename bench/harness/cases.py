"""The data that sections share, and how ``--scale`` shrinks their work."""

import functools
import math
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from sklearn.cluster import kmeans_plusplus

from bench import datasets
from bench.harness.report import Absent
from fastclust_kernels.arrays import Floats

T = TypeVar("T")

_STAND_INS = [(100_000, 2, 100), (200_000, 8, 25), (20_000, 16, 100), (5_000, 512, 64)]
SHUTTLE_TASKS = [(5, 21), (10, 34), (15, 51)]
"""The k and m of Deshpande et al. (UAI 2020), for ``shuttle_rows``."""
_real_set = functools.cache(datasets.real_set)


class Case(NamedTuple):
    name: str
    X: Floats
    k: int


def rows_at_scale(n: int, k: int, options: Namespace) -> int:
    return max(round(n * options.scale), 4 * k)


def some(items: Sequence[T], options: Namespace) -> Sequence[T]:
    """All cases or seeds, or only the first few in a trial run: for work whose rows are fixed."""
    return items[: math.ceil(len(items) * options.scale)]


def need_real_sets() -> None:
    """End the section here if the public data sets are missing."""
    if not datasets.SHARED.is_dir():
        raise Absent("the real sets are not in ../shared/data")


def thinned(X: Floats, rows: int) -> Floats:
    """At least ``rows`` evenly spaced rows."""
    return np.ascontiguousarray(X[:: max(1, len(X) // rows)])


def gaussian_case(n: int, d: int, k: int, options: Namespace) -> Case:
    n = rows_at_scale(n, k, options)
    return Case(f"{n:,} x {d}, k={k}", datasets.gaussian(n, d), k)


def gaussian_cases(options: Namespace) -> Iterator[Case]:
    return (gaussian_case(*shape, options) for shape in datasets.GAUSSIAN_SHAPES)


def real_case(name: str, options: Namespace) -> Case:
    X, k = _real_set(name)
    return Case(name, thinned(X, rows_at_scale(len(X), k, options)), k)


def shuttle_rows(options: Namespace) -> Floats:
    """Shuttle's training rows, unscaled, which the literature on trimmed k-means uses."""
    X = _real_set("shuttle")[0][:43_500]
    return thinned(X, rows_at_scale(len(X), 100, options))


def stand_in_caveat(options: Namespace) -> str:
    """Empty if ``clustered_cases`` gives the real sets."""
    return "" if options.full and datasets.SHARED.is_dir() else "generated data for the real sets"


def clustered_cases(
    options: Namespace, dtypes: Iterable[str] = ("float32", "float64")
) -> Iterator[Case]:
    """The real sets if they are asked for and present, and generated mixtures otherwise."""
    if stand_in_caveat(options):
        shapes = [(rows_at_scale(n, k, options), d, k) for n, d, k in _STAND_INS]
        cases = (Case(f"{n:,} x {d}", datasets.overlapping(n, d, k), k) for n, d, k in shapes)
    else:
        cases = (real_case(name, options) for name in datasets.REAL_SETS)
    for name, X, k in cases:
        for dtype in dtypes:
            yield Case(f"{name}, k={k}, {dtype}", X.astype(dtype, copy=False), k)


def first_rows(case: Case) -> Floats:
    """A start for noise."""
    return case.X[: case.k].copy()


def spread_start(case: Case) -> Floats:
    """A start for clustered data, which favours no program and does not change with ours."""
    return kmeans_plusplus(case.X, case.k, random_state=0)[0]
