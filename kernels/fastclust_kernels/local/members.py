"""Listing and fetching each cluster's rows.

Throughout this package a row is ``X[i]`` times its factor in ``scales``, which has one for each
row, or one for all. So cosine k-means needs no normalised copy.
"""

from typing import Any

import numpy as np
from numba import prange

from fastclust_kernels.arrays import I32, I64, Bools, Floats, Reads, Writes, signed
from fastclust_kernels.runtime.jit import (
    inline_routine,
    kernel,
    reordering_routine,
    routine,
)
from fastclust_kernels.simd.rows import stripe
from fastclust_kernels.simd.vector import prefetch


@routine
def _count(labels: I32, start: int, stop: int, counts: I64) -> None:
    for j in range(len(counts)):
        counts[j] = 0
    for i in range(np.uint64(start), np.uint64(stop)):
        counts[np.uint64(labels[i])] += 1


@routine
def _place(labels: I32, start: int, stop: int, starts: I64, places: I64, order: I32) -> None:
    for cluster in range(len(places)):
        places[cluster] += starts[cluster]
    for i in range(np.uint64(start), np.uint64(stop)):
        j = np.uint64(labels[i])
        order[np.uint64(places[j])] = i
        places[j] += 1


@routine
def _first_places(counts: I64, starts: I64) -> None:
    """Turn each share's counts into the places of its first rows within their clusters."""
    for j in range(len(starts)):
        starts[j] = 0
    for counted in counts:
        for j in range(len(counted)):
            counted[j], starts[j + 1] = starts[j + 1], starts[j + 1] + counted[j]
    for j in range(1, len(starts)):
        starts[j] += starts[j - 1]


@kernel
def group(
    labels: Reads[I32, "n"], shares: int, starts: Writes[I64, "k + 1"], order: Writes[I32, "n"]
) -> None:
    """Sort the rows by label, so that cluster ``j`` has ``order[starts[j]:starts[j + 1]]``."""
    n, k = len(labels), len(starts) - 1
    places = np.empty((shares, k), np.int64)
    for share in prange(shares):
        start, stop = stripe(n, signed(share), shares)
        _count(labels, start, stop, places[share])
    _first_places(places, starts)
    for share in prange(shares):
        start, stop = stripe(n, signed(share), shares)
        _place(labels, start, stop, starts, places[share], order)


@kernel
def renumber(
    numbers: Reads[I32, "k, 2"], sides: Reads[Bools, "n"], labels: Writes[I32, "n"]
) -> None:
    """Give each row the new number of its side of its cluster."""
    for i in prange(len(labels)):
        labels[i] = numbers[np.uint64(labels[i]), np.uint64(sides[i])]


@inline_routine
def first_from(starts: I64, place: int) -> int:
    """The first cluster that starts at or after a place in the order."""
    low, high = 0, len(starts) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if starts[middle] < place else (low, middle)
    return low


@inline_routine
def fetch_part(X: Floats, i: int, part: int, parts: int) -> None:
    """Start loading one of some parts of a row. Asked for it all, the processor would stall."""
    d, line = X.shape[1], 64 // X.itemsize
    c = part * line
    while c < d + line - 1:
        prefetch(X, i * d + min(c, d - 1))
        c += parts * line


@inline_routine
def factor_of(scales: Floats, i: int) -> Any:
    return scales[np.uint64(min(i, len(scales) - 1))]


@reordering_routine
def square_to(x: Floats, factor: Any, mean: Floats) -> float:
    """The squared distance from a row to a mean, in float64."""
    total = 0.0
    for c in range(len(x)):
        gap = np.float64(factor * x[c]) - mean[c]
        total += gap * gap
    return total
