"""Neighbour lists and the prices of swaps, from lower bounds on Euclidean distances.

``bounds`` has a line for each candidate, as ``distance/lower.py`` makes it. A row is looked at only
if its bound is within its ``reach``, which is negative in the padding.
"""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F32, F64, I64, U32, Floats, Reads, Writes, signed
from fastclust_kernels.distance.quick import quick_square
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine, kernel
from fastclust_kernels.simd.rows import squared_distance, stripe
from fastclust_kernels.simd.vector import TILE, first_lane, lanes_up_to, load

_BLOCK_VALUES = 2**15  # of the rows that meet all of a share's candidates while they are in cache


@inline_routine
def _within_reach(bounds: F32, reach: F32, start: int, stop: int, rows: U32) -> int:
    count = np.uint64(0)
    for first in range(start, min(stop, len(reach)), TILE):
        lanes = lanes_up_to(load(bounds, first), load(reach, first))
        while lanes:
            rows[count] = first + first_lane(lanes)
            lanes &= lanes - np.uint64(1)
            count += np.uint64(1)
    return signed(count)


@allocating_routine
def _list(
    X: Floats,
    candidates: I64,
    power: int,
    bounds: F32,
    reach: F32,
    radii: F64,
    counts: I64,
    rows: U32,
    costs: F64,
) -> None:
    block = TILE * (1 + _BLOCK_VALUES // (TILE * X.shape[1]))
    near = np.empty(block, np.uint32)
    for start in range(0, len(X), block):
        for t in range(len(candidates)):
            count = np.uint64(counts[t] if start else 0)
            for at in range(_within_reach(bounds[t], reach, start, start + block, near)):
                square = quick_square(X, signed(near[at]), candidates[t])
                cost = square if power == 2 else math.sqrt(square)
                rows[t, count], costs[t, count] = near[at], cost
                count += np.uint64(cost < radii[near[at]])
            counts[t] = count


@kernel
def list_bounded(
    X: Reads[Floats, "n, d"],
    candidates: Reads[I64, "t"],
    power: int,
    bounds: Reads[F32, "t, padded"],
    reach: Reads[F32, "padded"],
    radii: Reads[F64, "n"],
    shares: int,
    counts: Writes[I64, "t"],
    rows: Writes[U32, "t or more, n"],
    costs: Writes[F64, "t or more, n"],
) -> None:
    """For each candidate, list the rows whose cost is below their radius."""
    for share in prange(shares):
        a, b = stripe(len(counts), signed(share), shares)
        _list(
            X, candidates[a:b], power, bounds[a:b], reach, radii, counts[a:b], rows[a:b], costs[a:b]
        )


@allocating_routine
def _change(rows: U32, costs: F64, terms: F64, owners: I64, losses: F64) -> float:
    gain, least, relief = 0.0, np.inf, np.zeros(len(losses))
    for at in range(len(rows)):
        i, cost = rows[at], costs[at]
        mass, first, second = terms[i, 0], terms[i, 1], terms[i, 2]
        gain += mass * (first - min(cost, first))
        relief[np.uint64(owners[i])] += mass * (second - min(max(cost, first), second))
    for j in range(len(losses)):
        least = min(least, losses[j] - relief[j])
    return least - gain


@allocating_routine
def _price(
    X: Floats,
    center: int,
    power: int,
    bounds: F32,
    reach: F32,
    unit: float,
    terms: F64,
    owners: I64,
    losses: F64,
) -> float:
    room = np.empty(len(X), np.uint32)
    rows = room[: _within_reach(bounds, reach, signed(0), len(X), room)]
    costs = np.empty(len(rows))
    for at in range(len(rows)):
        distance = unit * bounds[rows[at]]
        costs[at] = distance * distance if power == 2 else distance
    change = _change(rows, costs, terms, owners, losses)
    if change >= 0.0:
        return change
    for at in range(len(rows)):
        square = squared_distance(X, signed(rows[at]), X, center)
        costs[at] = square if power == 2 else math.sqrt(square)
    return _change(rows, costs, terms, owners, losses)


@kernel
def price_bounded(
    X: Reads[Floats, "n, d"],
    candidates: Reads[I64, "t"],
    power: int,
    bounds: Reads[F32, "t, padded"],
    reach: Reads[F32, "padded"],
    unit: float,
    terms: Reads[F64, "n, 3"],
    owners: Reads[I64, "n"],
    losses: Reads[F64, "k"],
    changes: Writes[F64, "t"],
) -> None:
    """At most what each candidate's best swap would add to the cost; exactly, if that is negative.

    ``terms`` has each row's weight and its two least costs, of which ``owners`` names the first.
    ``losses`` has what each centre's rows would lose by going to their second.
    """
    for t in prange(len(changes)):
        changes[t] = _price(X, candidates[t], power, bounds[t], reach, unit, terms, owners, losses)
