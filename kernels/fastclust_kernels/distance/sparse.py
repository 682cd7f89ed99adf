"""Distances and sums between sparse rows and dense centres, in time proportional to the entries.

A squared distance is ``|x|² + |c|² - 2 x·c`` in float64. Where that would lose more than three
digits, as near a centre or far from the origin, the differences are squared instead.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Floats, Indices, Reads, Writes, signed
from fastclust_kernels.layout import HEAD, PULL
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine, kernel, routine
from fastclust_kernels.simd.rows import stripe, weight
from fastclust_kernels.simd.vector import (
    load4,
    load16,
    multiply_add,
    prefetch,
    splat4,
    splat16,
    store,
    widen,
)

_CANCELS = 2.0**-10
_CANCELS_TWICE = 1e-20  # where even a sum in two words has too few digits left
_HIGH, _LOW, _ENTRIES = 0, 1, 2
NORM_COLUMNS = 3


class Rows(NamedTuple):
    """CSR arrays with sorted, distinct columns. A slice of ``starts`` is a run of the rows."""

    starts: Indices
    columns: Indices
    values: Floats


class Packed(NamedTuple):
    """Centres, transposed so that an entry of a row meets all of them in adjacent memory."""

    centers: F64
    norms: F64
    """Each squared norm as a sum of two words, and the count of entries that are not zero."""
    slots: I32
    """Each column's row of ``panel``, or -1 if it is zero in every centre."""
    panel: F64
    """As wide as there are centres, rounded up to a multiple of four."""


@inline_routine
def _add_exactly(high: float, low: float, term: float) -> tuple[float, float]:
    """Knuth's two-sum: ``low`` collects what ``high`` rounds away."""
    total = high + term
    seen = total - high
    return total, low + ((high - (total - seen)) + (term - seen))


@kernel
def pack(
    centers: Reads[F64, "k, d"],
    norms: Writes[F64, "k, NORM_COLUMNS"],
    slots: Writes[I32, "d"],
    panel: Writes[F64, "d, padded"],
) -> None:
    """Fill the arrays of a ``Packed``. ``panel`` has room for every column."""
    k, d = centers.shape
    for j in prange(k):
        high, low, entries = 0.0, 0.0, 0.0
        for c in range(d):
            high, low = _add_exactly(high, low, centers[j, c] * centers[j, c])
            entries = entries + (centers[j, c] != 0.0)
        norms[j, _HIGH], norms[j, _LOW], norms[j, _ENTRIES] = high, low, entries
    slot = 0
    for column in range(d):
        used = False
        for lane in range(panel.shape[1]):
            value = centers[lane, column] if lane < k else 0.0
            panel[slot, lane] = value
            used |= value != 0.0
        slots[column] = slot if used else -1
        slot += used


@routine
def _by_differences(X: Rows, i: int, packed: Packed, j: int) -> float:
    center, norm = packed.centers[j], packed.norms[j]
    near, high, low, met = 0.0, 0.0, 0.0, 0.0
    for entry in range(X.starts[i], X.starts[i + 1]):
        value = center[X.columns[entry]]
        near += (widen(X.values, entry) - value) ** 2
        high, low = _add_exactly(high, low, value * value)
        met += value != 0.0
    if met == norm[_ENTRIES]:
        return near
    result = near + ((norm[_HIGH] - high) + (norm[_LOW] - low))
    if result > _CANCELS_TWICE * norm[_HIGH]:
        return float(result)
    entry = signed(X.starts[i])
    for c in range(len(center)):
        if entry < X.starts[i + 1] and X.columns[entry] == c:
            entry += 1
        else:
            near += center[c] * center[c]
    return near


@allocating_routine
def _distance_rows(X: Rows, packed: Packed, start: int, stop: int, out: F64) -> None:
    panel, width, longest = packed.panel, packed.panel.shape[1], 0
    for i in range(start, stop):
        longest = max(longest, X.starts[i + 1] - X.starts[i])
    offsets, factors, dots = np.empty(longest, np.int64), np.empty(longest), np.empty(width)
    for i in range(start, stop):
        count, own = 0, 0.0
        for entry in range(np.uint64(X.starts[i]), np.uint64(X.starts[i + 1])):
            slot, value = packed.slots[np.uint64(X.columns[entry])], widen(X.values, signed(entry))
            offsets[np.uint64(count)], factors[np.uint64(count)] = slot * width, value
            own += value * value
            count += slot >= 0
        lane = 0
        while lane + 16 <= width:
            wide = splat16(0.0)
            for r in range(np.uint64(count)):
                prefetch(panel, offsets[r] + lane + 24)
                wide = multiply_add(load16(panel, offsets[r] + lane), splat16(factors[r]), wide)
            store(dots, lane, wide)
            lane += 16
        while lane < width:
            narrow = splat4(0.0)
            for r in range(np.uint64(count)):
                narrow = multiply_add(load4(panel, offsets[r] + lane), splat4(factors[r]), narrow)
            store(dots, lane, narrow)
            lane += 4
        for j in range(out.shape[1]):
            scale = own + packed.norms[j, _HIGH]
            squared = scale - 2.0 * dots[j]
            if not squared > _CANCELS * scale:
                squared = _by_differences(X, i, packed, j)
            out[i, j] = math.sqrt(squared)


@kernel
def distances(
    starts: Reads[Indices, "n + 1"],
    columns: Reads[Indices, "entries"],
    values: Reads[Floats, "entries"],
    centers: Reads[F64, "k, d"],
    norms: Reads[F64, "k, NORM_COLUMNS"],
    slots: Reads[I32, "d"],
    panel: Reads[F64, "d, padded"],
    shares: int,
    out: Writes[F64, "n, k"],
) -> None:
    """The table from ``Rows`` to ``Packed`` centres, whose arrays are given one by one."""
    for share in prange(shares):
        start, stop = stripe(len(out), signed(share), shares)
        X, packed = Rows(starts, columns, values), Packed(centers, norms, slots, panel)
        _distance_rows(X, packed, start, stop, out)


@allocating_routine
def _sum_cluster(
    X: Rows, weights: F64, boundary: int, kept: float, rows: I64, center: F64, out: F64
) -> None:
    present, total = np.zeros(len(center)), 0.0
    for c in range(len(center)):
        out[HEAD + c] = 0.0
    for i in rows:
        mass = kept if i == boundary else weight(weights, i)
        total += mass
        for entry in range(np.uint64(X.starts[i]), np.uint64(X.starts[i + (mass > 0.0)])):
            at = np.uint64(X.columns[entry])
            out[np.uint64(HEAD) + at] += mass * (X.values[entry] - center[at])
            present[at] += mass
    # A column that every row has gets exactly nothing here, however large it is.
    for c in range(len(center)):
        out[HEAD + c] -= (total - present[c]) * center[c]
    out[PULL] = total


@kernel
def sum_differences(
    starts: Reads[Indices, "n + 1"],
    columns: Reads[Indices, "entries"],
    values: Reads[Floats, "entries"],
    weights: Reads[F64, "n or 0"],
    centers: Reads[F64, "k, d"],
    counted: Reads[I32, "n"],
    boundary: tuple[int, int, float],
    shares: int,
    out: Writes[F64, "k, HEAD + d"],
) -> None:
    """Complete a k-means tally. ``boundary`` is the cut's row, its cluster and what it keeps."""
    n, k = len(counted), len(centers)
    row, home, kept = boundary
    ends, order = np.empty(k + 1, np.int64), np.empty(n, np.int64)
    for j in range(k + 1):
        ends[j] = 0
    for i in range(n):
        label = home if i == row else counted[i]
        ends[label + 1] += label >= 0
    for j in range(k):
        ends[j + 1] += ends[j]
    firsts = np.empty(k, np.int64)
    for j in range(k):
        firsts[j] = ends[j]
    for i in range(n):
        label = home if i == row else counted[i]
        if label >= 0:
            order[ends[label]] = i
            ends[label] += 1
    for share in prange(shares):
        for own in range(signed(share), k, shares):
            rows = order[firsts[own] : ends[own]]
            X = Rows(starts, columns, values)
            _sum_cluster(X, weights, row, kept, rows, centers[own], out[own])
