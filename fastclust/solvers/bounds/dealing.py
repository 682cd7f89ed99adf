"""Dealing rows into groups that each resemble the whole, and adding up the groups' bounds.

The sum is a bound however the weight is divided. Likeness only makes it high: a group that
resembles the whole has no centres that are much better than those of the whole.
"""

import math
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np

from fastclust.solvers.bounds.group import Group
from fastclust.solvers.bounds.methods import Method
from fastclust.support.limits import memory_limit
from fastclust_kernels.arrays import F64, I64, Floats
from fastclust_kernels.runtime.threads import serial, threads

_POWER_STEPS = 3  # towards a principal axis
_SHARED_FROM = 2  # times the mean importance: a row is shared by one group for each such amount
_WORKER_BYTES = 2e9  # more than the largest group takes


def _in_runs(X: Floats, rows: I64, run: int) -> list[I64]:
    """Halve rows along their principal axis again and again, down to runs of close neighbours."""
    if len(rows) <= run:
        return [rows]
    offsets = X[rows] - X[rows].mean(axis=0)
    offsets /= np.abs(offsets).max()
    along = offsets @ offsets[np.einsum("ic,ic->i", offsets, offsets).argmax()]
    for _ in range(_POWER_STEPS):
        along = offsets @ (along / np.linalg.norm(along) @ offsets)
    del offsets
    first, second = np.split(rows[np.argsort(along)], [run * max(1, round(len(rows) / run / 2))])
    return _in_runs(X, first, run) + _in_runs(X, second, run)


def deal(whole: Group, size: int) -> list[tuple[I64, F64]]:
    """The rows and weights of groups of about ``size`` rows. Each row's weight is used up exactly.

    A row that matters much, as in a small far cluster, is shared among several groups. Otherwise
    the groups without it would have a centre to spare.
    """
    X, k, labels = whole.problem.data.whole().X, whole.problem.k, whole.labels
    strata = np.where(whole.costs < whole.caps, labels, k)
    masses = np.bincount(strata, whole.weights, k + 1)[strata]
    importance = whole.weights * (whole.costs / whole.cost + (strata < k) / k / masses)
    copies = np.maximum(importance / importance.mean() // _SHARED_FROM, 1).astype(np.int64)
    np.minimum(copies, max(1, round(len(X) / size)), out=copies)
    count = max(1, round(copies.sum() / size))
    with np.errstate(all="ignore"):  # equal or huge rows give NaN, and then any order will do
        runs = [_in_runs(X, np.flatnonzero(strata == s), max(count, 2)) for s in range(k + 1)]
    order = np.concatenate([run for stratum in runs for run in stratum])
    dealt = order.repeat(copies[order])
    hands = (dealt[first::count] for first in range(count))
    return [(rows, whole.weights[rows] / copies[rows]) for rows in hands]


def sum_of_groups(whole: Group, method: Method) -> float:
    """Bound the capped cost of rows of which none is dropped, with a thread for each group."""
    problem, stopped = whole.problem, threading.Event()
    if whole.cost <= 0:
        return 0.0

    def check_in() -> None:
        if stopped.is_set():
            raise CancelledError

    def bound(hand: tuple[I64, F64]) -> float:
        rows, weights = hand
        with serial():
            part = problem.on_rows(rows, weights, 0.0)
            return Group(part, whole.caps[rows], whole.centers, check_in).bounded_by(method.bound)

    hands, bounds = deal(whole, method.rows), []
    workers = min(threads(), len(hands), max(1, int(memory_limit() / _WORKER_BYTES)))
    with ThreadPoolExecutor(workers, "fastclust-bound") as pool:
        try:
            for found in pool.map(bound, hands):
                bounds.append(found)
                problem.report("bounding", len(bounds), math.nan)
        finally:  # Ctrl-C arrives in this thread, and the others must hear of it
            stopped.set()
            pool.shutdown(cancel_futures=True)
    return math.fsum(bounds)
