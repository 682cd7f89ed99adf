"""A long column of few distinct values, such as counts or grey levels, in one quick pass.

Each stripe of rows has a hash table of the values themselves, small enough to stay in the cache.
"""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, Floats, Reads, Writes, signed
from fastclust_kernels.runtime.jit import kernel, routine
from fastclust_kernels.simd.rows import stripe

_BITS = 13
SLOTS = 2**_BITS


@routine
def _count_stripe(
    X: Floats, weights: F64, s: int, stripes: int, values: F64, totals: F64, slots: I32
) -> bool:
    (start, stop), room = stripe(len(X), s, stripes), SLOTS // 2
    for empty in range(SLOTS):
        values[empty], totals[empty] = np.nan, 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        value = np.float64(X[i, 0])
        bits = value.view(np.uint64)
        slot = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(
            64 - _BITS
        )
        while values[slot] != value:
            if values[slot] == values[slot]:
                slot = (slot + np.uint64(1)) & np.uint64(SLOTS - 1)
            elif room:
                values[slot], room = value, room - 1
            else:
                return False
        totals[slot] += weights[i] if len(weights) else 1.0
        slots[i] = s * SLOTS + signed(slot)
    return True


@kernel
def count(
    X: Reads[Floats, "n, 1"],
    weights: Reads[F64, "n or 0"],
    values: Writes[F64, "stripes, SLOTS"],
    totals: Writes[F64, "stripes, SLOTS"],
    slots: Writes[I32, "n"],
) -> bool:
    """Weigh each value and note each row's slot, unless there are too many. Free slots hold NaN."""
    full = 0
    for s in prange(len(values)):
        full += not _count_stripe(X, weights, signed(s), len(values), values[s], totals[s], slots)
    return full == 0


@kernel
def look_up(table: Reads[I32, "slots"], slots: Writes[I32, "n"]) -> None:
    """Replace each row's slot with that entry of the table."""
    for i in prange(len(slots)):
        slots[i] = table[np.uint32(slots[i])]
