"""Many steps of greedy k-means++ in one call, since on a coreset a step is shorter than a call."""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F32, F64, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.assign.screen import Panel, make_panel
from fastclust_kernels.prepare.copies import copy_row
from fastclust_kernels.runtime.jit import allocating_routine, kernel, routine
from fastclust_kernels.sample.d2 import MARKS, RUN, draw_in_runs, gains_of_rows, run_cost
from fastclust_kernels.simd.rows import (
    AHEAD,
    BATCH,
    FAR,
    SLACK,
    append_rest,
    fetch_ahead,
    squared_distance,
    stripe,
)
from fastclust_kernels.simd.vector import append_unless_less, load4, splat4
from fastclust_kernels.trim.select import close_ranks, copy_from, largest_kept, select

LEAST_FALL = 0.8
"""One more centre seldom lowers the threshold to less than this share of it."""
_PRUNE_FROM = 2000  # rows; with fewer, the distances between centres cost more than a scan
_SHARED_RADII = 1024  # fewer distances between centres take less time than a launch


@routine
def _safe_radii(centers: F64, candidates: F64, share: int, shares: int, radii: F64) -> None:
    """For a share of the centres, the distance within which no candidate can win their rows."""
    start, stop = stripe(len(radii), share, shares)
    for j in range(start, stop):
        least = np.inf
        for other in range(len(candidates)):
            least = min(least, squared_distance(centers, j, candidates, other))
        for c in range(4):
            radii[j, c] = min(math.sqrt(least), FAR) * 0.5 / SLACK


@routine
def _best(gains: F64) -> int:
    best, most = 0, -1.0
    for j in range(gains.shape[1]):
        gain = 0.0
        for s in range(len(gains)):
            gain += gains[s, j]
        if gain > most:
            best, most = j, gain
    return best


@allocating_routine
def _adopt_rows(
    X: Floats,
    centers: F64,
    home: int,
    mark: int,
    marks: F32,
    start: int,
    stop: int,
    distances: F64,
    homes: I32,
) -> None:
    """Give the rows that centre ``home`` wins their exact distance. Only those with a ``mark`` can.

    A mark of 0 stands for all rows.
    """
    rows, half = np.empty(BATCH + 4, np.int64), splat4(0.5 if mark else -1.0)
    for first in range(start, stop, BATCH):
        last, listed, count = min(stop, first + BATCH), signed(0), signed(0)
        for i in range(first, last - 3, 4):
            listed = append_unless_less(rows, listed, i, load4(marks, i), half)
        for r in range(append_rest(rows, listed, first, last)):
            row = rows[np.uint64(count)] = rows[r]
            count += mark == 0 or signed(marks[np.uint64(row)]) & mark != 0
        for r in range(count):
            fetch_ahead(X, rows, r + AHEAD, min(count, r + AHEAD + 1))
            at, distance = (
                np.uint64(rows[r]),
                math.sqrt(squared_distance(X, rows[r], centers, home)),
            )
            if distance < distances[at]:
                distances[at], homes[at] = distance, home


@routine
def _threshold(distances: F64, weights: F64, m: float, counts: I64, top: F64, masses: F64) -> float:
    """Select among the values that each share has copied, or among all if those are too few."""
    close_ranks(masses, counts)
    threshold = select(top, masses, close_ranks(top, counts), m)[0]
    return threshold if threshold >= 0.0 else largest_kept(distances, weights, m, top, masses)


@kernel
def add_centers(
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    m: float,
    power: int,
    uniforms: Reads[F64, "steps, draws"],
    stripes: int,
    shares: int,
    distances: Writes[F64, "n"],
    homes: Writes[I32, "n"],
    centers: Writes[F64, "known + steps, d"],
    rows: Writes[I64, "steps"],
    threshold: Writes[F64, "1"],
) -> None:
    """In each step, draw rows by their capped cost and make a centre of the one that saves most.

    ``homes`` says to which of the known centres each distance is. Costs are capped at the
    ``threshold``, which is kept up to date. Once no cost is left, the remaining ``rows`` are -1.
    """
    (n, d), (steps, draws) = X.shape, uniforms.shape
    ends, drawn = np.empty((n + RUN - 1) // RUN), np.empty(draws, np.int64)
    candidates, gains = np.empty((draws, d)), np.empty((stripes, draws))
    marks, counts = np.empty(n, np.float32), np.empty(shares, np.int64)
    top, masses = np.empty(n if m > 0.0 else 0), np.empty(n if m > 0.0 else 0)
    for step in range(steps):
        rows[step] = -1
    for step in range(steps):
        cap = threshold[0]
        for run in prange(len(ends)):
            ends[run] = run_cost(distances, weights, cap, power, signed(run))
        if not draw_in_runs(distances, weights, cap, power, uniforms[step], ends, drawn) > 0.0:
            return
        for j in range(draws):
            copy_row(X[drawn[j]], candidates[j])
        home, fields = len(centers) - steps + step, make_panel(X, candidates)[:]
        radii = np.empty((home if n >= _PRUNE_FROM else 0, 4))  # the width that look_up reads
        if len(radii) * draws < _SHARED_RADII:
            _safe_radii(centers, candidates, signed(0), signed(1), radii)
        else:
            for part in prange(shares):
                _safe_radii(centers, candidates, signed(part), shares, radii)
        for s in prange(stripes):
            start, stop = stripe(n, signed(s), stripes)
            gains_of_rows(
                X, weights, Panel(*fields), distances, homes, radii, cap, power, start, stop,
                marks, gains[s],
            )  # fmt: skip
        best = _best(gains)
        rows[step], mark = drawn[best], 1 << best if draws <= MARKS else 0
        copy_row(X[rows[step]], centers[home])
        for share in prange(shares):
            first, last = stripe(n, signed(share), shares)
            _adopt_rows(X, centers, home, mark, marks, first, last, distances, homes)
            if m > 0.0:
                floor = LEAST_FALL * cap
                counts[share] = copy_from(distances, weights, floor, first, last, top, masses)
        if m > 0.0:
            threshold[0] = _threshold(distances, weights, m, counts, top, masses)
