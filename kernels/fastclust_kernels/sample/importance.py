"""Drawing the rows of a coreset, each on its own by its importance."""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F32, F64, I32, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import kernel, routine
from fastclust_kernels.sample.d2 import capped_cost
from fastclust_kernels.sample.random import uniform
from fastclust_kernels.simd.rows import FAR, stripe
from fastclust_kernels.trim.select import close_ranks

STRATA = 4096
"""One for each power of two in a distance, on each side of the cut."""


@routine
def _thin_rows(
    distances: F64,
    bits: I64,
    weights: F64,
    counted: I32,
    rates: F64,
    per_cost: float,
    power: int,
    seed: int,
    offset: int,
    start: int,
    stop: int,
    rows: I32,
    chances: F32,
    strata: F64,
) -> int:
    for stratum in range(STRATA):
        strata[stratum] = 0.0
    end = start
    for i in range(np.uint64(start), np.uint64(stop)):
        mass, dropped = weights[i] if len(weights) else 1.0, counted[i] < 0
        cost = 0.0 if dropped else capped_cost(distances[i], FAR, power)
        chance = min(1.0, mass * (rates[counted[i]] + per_cost * cost))
        if uniform(seed, offset + signed(i)) < chance:
            rows[end], chances[end] = i, chance
            end += 1
        strata[np.uint64(((bits[i] >> 52) & 2047) * 2 + dropped)] += mass
    return end - start


@kernel
def thin(
    distances: Reads[F64, "n"],
    bits: Reads[I64, "n"],
    weights: Reads[F64, "n or 0"],
    counted: Reads[I32, "n"],
    rates: Reads[F64, "k + 1"],
    per_cost: float,
    power: int,
    seed: int,
    offset: int,
    stripes: int,
    rows: Writes[I32, "n"],
    chances: Writes[F32, "n"],
    strata: Writes[F64, "STRATA"],
) -> int:
    """Keep each row with a chance of its weight times its cluster's rate plus its cost's.

    The last rate is for dropped rows, and ``bits`` is an integer view of the distances. It lists
    the rows kept and their chances, and returns their number. ``strata`` gets all rows' weights.
    """
    parts, counts = np.empty((stripes, STRATA)), np.empty(stripes, np.int64)
    for s in prange(stripes):
        start, stop = stripe(len(distances), signed(s), stripes)
        counts[s] = _thin_rows(
            distances, bits, weights, counted, rates, per_cost, power, seed, offset, start, stop,
            rows, chances, parts[s],
        )  # fmt: skip
    for stratum in prange(STRATA):
        total = 0.0
        for part in range(stripes):
            total += parts[part, stratum]
        strata[stratum] = total
    close_ranks(chances, counts)
    return close_ranks(rows, counts)
