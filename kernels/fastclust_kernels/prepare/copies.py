"""Copying listed rows. Threads share the waiting for memory, and the touching of new pages."""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import I64, Floats, Reads, Writes, signed
from fastclust_kernels.runtime.jit import inline_routine, kernel
from fastclust_kernels.simd.rows import AHEAD, fetch_ahead


@inline_routine
def copy_row(source: Floats, target: Floats) -> None:
    for c in range(len(source)):
        target[c] = source[c]


@kernel
def copy_rows(
    source: Reads[Floats, "n, d"],
    rows: Reads[I64, "count"],
    places: Reads[I64, "count or 0"],
    target: Writes[Floats, "any, d"],
) -> None:
    """``target[places] = source[rows]``. Without places, the rows go to the target in order."""
    for r in prange(len(rows)):
        fetch_ahead(source, rows, signed(r) + AHEAD, min(len(rows), signed(r) + AHEAD + 1))
        copy_row(source[rows[r]], target[places[r] if len(places) else np.int64(r)])
