"""Rows that occur many times, such as the colours of a photograph."""

import math
from typing import NamedTuple

import numpy as np

from fastclust.data.base import UNIT_WEIGHTS, Data
from fastclust.support.work import SCALAR, scan_work, sparing_threads
from fastclust_kernels.arrays import F64, I32, I64, Floats, frozen
from fastclust_kernels.prepare.repeats import number_rows
from fastclust_kernels.runtime.threads import shares

_PROBE = 8  # times the root of n: if each row occurs twice, a sample this large holds 32 such pairs


class Distinct(NamedTuple):
    """Where each distinct row first appears, what its repeats weigh, and which one each row is."""

    rows: I64
    weights: F64
    numbers: I32


def distinct_rows(X: Floats, weights: F64) -> Distinct:
    n = len(X)
    rows, totals, numbers = np.empty(n, np.int64), np.empty(n), np.empty(n, np.int32)
    with sparing_threads(scan_work(n, SCALAR, X.shape[1])):
        count = number_rows(frozen(X).view(np.uint32), weights, shares(), numbers, rows, totals)
    return Distinct(rows[:count].copy(), totals[:count].copy(), numbers)


def seems_repetitive(data: Data, share: float) -> bool:
    """Whether a sample suggests that at most a ``share`` of the rows are distinct.

    The rows that it misses are estimated from those that it holds once and twice (Chao 1984).
    """
    n = data.shape[0]
    rows = np.arange(n)
    if (size := _PROBE * math.isqrt(n)) < n:
        rows = np.random.default_rng(0).choice(n, size, replace=False, shuffle=False)
    counts = distinct_rows(data.take(rows), UNIT_WEIGHTS).weights
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    return bool(len(counts) + once * (once - 1) / (2 * twice + 2) <= share * n)
