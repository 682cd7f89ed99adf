"""Trying a swap on its neighbourhood: a few centres, and the rows of those centres alone.

How much weight such a part should drop depends on all the other rows. So it drops the rows beyond
the whole problem's threshold instead, and pays for each what the farthest kept row does.
"""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.prepare.copies import copy_row
from fastclust_kernels.runtime.by_address import call
from fastclust_kernels.runtime.jit import allocating_routine, kernel
from fastclust_kernels.search.descent import (
    OUTCOME,
    TRIMMED_COST,
    WORK,
    Limits,
    Passes,
    price_beyond,
    total_weight,
)
from fastclust_kernels.search.offers import list_neighbourhood


@allocating_routine
def _rows_of(X: Floats, weights: F64, members: I32, order: I32, starts: I32) -> tuple[Floats, F64]:
    n = 0
    for j in members:
        n += starts[j + 1] - starts[j]
    part, masses, at = np.empty((n, X.shape[1]), X.dtype), np.empty(min(n, len(weights))), 0
    for j in members:
        for row in order[starts[j] : starts[j + 1]]:
            copy_row(X[np.uint64(row)], part[at])
            if len(weights):
                masses[at] = weights[np.uint64(row)]
            at += 1
    return part, masses


@allocating_routine
def _gain_of(
    descend: int,
    passes: Passes,
    X: Floats,
    weights: F64,
    power: int,
    limits: Limits,
    totals: F64,
    cap: float,
    order: I32,
    starts: I32,
    members: I32,
    centers: F64,
) -> tuple[float, float]:
    """Descend from ``centers[0]`` on the rows of ``members``. Return the gain and the work."""
    size, rival = 0.0, 0.0
    for j in members:
        size, rival = size + totals[0, j], rival + totals[1, j]
    if not size > 0.0:
        return -np.inf, 0.0
    part, masses = X, weights
    if len(members) < totals.shape[1]:
        part, masses = _rows_of(X, weights, members, order, starts)
    n, outcome = len(part), np.empty((1, OUTCOME))
    rival += price_beyond(total_weight(masses, n) - size, cap, power)
    call(
        descend,
        (signed(0), passes, part, masses, 0.0, cap, power, limits, rival, np.bool_(False), centers,
         np.empty((1, n), np.int32), np.empty((1, n)), np.empty((1, n)),
         np.empty((1, 2, len(members))), outcome),
    )  # fmt: skip
    return rival - outcome[0, TRIMMED_COST], outcome[0, WORK]


@kernel
def try_swaps(
    descend: int,
    passes: Passes,
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    power: int,
    limits: Limits,
    centers: Reads[F64, "k, d"],
    totals: Reads[F64, "2, k"],
    cap: float,
    order: Reads[I32, "n"],
    starts: Reads[I32, "k + 1"],
    movers: Reads[I64, "swaps"],
    places: Reads[F64, "swaps, d"],
    members: Writes[I32, "swaps, size"],
    ends: Writes[F64, "swaps, size, d"],
    gains: Writes[F64, "swaps"],
    work: Writes[F64, "swaps"],
) -> None:
    """List each swap's ``members``, and give where they end after a descent and what they save."""
    (assigning, summing, shares), (steps, least_gain, single_moves, momentum) = passes, limits
    for swap in prange(len(movers)):
        list_neighbourhood(centers, movers[swap], places, signed(swap), members[swap])
        for rank in range(1, members.shape[1]):
            copy_row(centers[members[swap, rank]], ends[swap, rank])
        copy_row(places[swap], ends[swap, 0])
        gains[swap], work[swap] = _gain_of(
            descend, (assigning, summing, shares), X, weights, power,
            (steps, least_gain, single_moves, momentum), totals, cap, order, starts, members[swap],
            ends[swap : swap + 1],
        )  # fmt: skip
