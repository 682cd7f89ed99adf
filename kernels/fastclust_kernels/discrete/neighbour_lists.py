"""The part of a cost table that matters: for each candidate centre, a list of the rows near it.

A row is served by one of its few nearest centres, so the entries beyond those decide no swap and
no bound. Leaving them out keeps about ``depth / k`` of the table.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I64, U32, Reads, Writes, signed
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    inline_routine,
    kernel,
    routine,
)
from fastclust_kernels.simd.rows import stripe


class NeighbourLists(NamedTuple):
    """Candidate ``j`` serves ``rows[starts[j]:starts[j + 1]]`` at the matching ``costs``."""

    starts: Reads[I64, "t + 1"]
    rows: Reads[U32, "entries"]
    costs: Reads[F64, "entries"]


@inline_routine
def span(lists: NeighbourLists, j: int) -> tuple[np.uint64, np.uint64]:
    """Candidate ``j``'s entries. Unsigned indices spare each access a test for wrapping."""
    return np.uint64(lists.starts[j]), np.uint64(lists.starts[j + 1])


@routine
def _count_rows(table: F64, radii: F64, counts: I64) -> None:
    for i in range(len(table)):
        radius = radii[i]
        for j in range(table.shape[1]):
            counts[j] += table[i, j] < radius


@kernel
def count_within(
    table: Reads[F64, "n, t"], radii: Reads[F64, "n"], counts: Writes[I64, "stripes, t"]
) -> None:
    """Count, for each column of a rows-by-candidates table, the entries below their radius."""
    for s in prange(len(counts)):
        start, stop = stripe(len(table), signed(s), len(counts))
        _count_rows(table[start:stop], radii[start:stop], counts[s])


@allocating_routine
def _list_rows(
    table: F64, radii: F64, start: int, stop: int, ends: I64, rows: U32, values: F64
) -> None:
    hits = np.empty(table.shape[1] + 1, np.uint32)
    for i in range(start, stop):
        radius, found = radii[i], np.uint64(0)
        for j in range(table.shape[1]):
            hits[found] = j
            found += np.uint64(table[i, j] < radius)
        for h in range(found):
            column = hits[h]
            at = np.uint64(ends[column])
            rows[at], values[at] = i, table[i, column]
            ends[column] += 1


@kernel
def list_within(
    table: Reads[F64, "n, t"],
    radii: Reads[F64, "n"],
    ends: Writes[I64, "stripes, t"],
    rows: Writes[U32, "entries"],
    values: Writes[F64, "entries"],
) -> None:
    """Write those entries column by column. ``ends`` comes with each stripe's first places."""
    for s in prange(len(ends)):
        start, stop = stripe(len(table), signed(s), len(ends))
        _list_rows(table, radii, start, stop, ends[s], rows, values)


@inline_routine
def _least_of_row(table: F64, i: int, least: F64) -> tuple[int, float]:
    last, nearest, largest = least.shape[1] - 1, 0, 0.0
    for place in range(last + 1):
        least[i, place] = np.inf
    for j in range(table.shape[1]):
        value = table[i, j]
        largest = max(largest, value)
        if value < least[i, last]:
            nearest = j if value < least[i, 0] else nearest
            for place in range(last + 1):
                held = least[i, place]
                least[i, place], value = min(held, value), max(held, value)
    return nearest, largest


@kernel
def least_costs(
    table: Reads[F64, "n, t"],
    least: Writes[F64, "n, depth"],
    nearest: Writes[I64, "n"],
    farthest: Writes[F64, "n"],
) -> None:
    """Each row's least few values in order, the column of the first, and its largest value."""
    for i in prange(len(table)):
        nearest[i], farthest[i] = _least_of_row(table, signed(i), least)


SCRATCH = 5
"""Rows of the scratch array that ``trimmed_sum`` takes. The last is left to its caller."""
