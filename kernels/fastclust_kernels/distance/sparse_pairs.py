"""Euclidean distances between two sets of sparse rows, through an inverted index of the second."""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import kernel, routine

_CANCELS = 2.0**-10  # below this share of the norms, a difference of products has lost three digits


@routine
def _by_differences(starts: I64, columns: I64, values: F64, i: int, j: int) -> float:
    a, b, total = starts[i], starts[j], 0.0
    while a < starts[i + 1] or b < starts[j + 1]:
        in_a = a < starts[i + 1] and (b == starts[j + 1] or columns[a] <= columns[b])
        in_b = b < starts[j + 1] and (a == starts[i + 1] or columns[b] <= columns[a])
        total += ((values[a] if in_a else 0.0) - (values[b] if in_b else 0.0)) ** 2
        a, b = a + in_a, b + in_b
    return math.sqrt(total)


@routine
def _add_products(value: float, holders: I64, held: F64, out: F64) -> None:
    for at in range(len(holders)):
        out[np.uint64(holders[at])] += value * held[at]


@routine
def _from_products(own: float, norms: F64, out: F64) -> bool:
    """Turn products into distances, or into -1 where they cancel. Did any?"""
    cancels = False
    for j in range(len(out)):
        square = own + norms[j] - 2.0 * out[j]
        sound = square > _CANCELS * (own + norms[j])
        out[j] = math.sqrt(abs(square)) if sound else -1.0
        cancels |= not sound
    return cancels


@kernel
def pair_distances(
    starts: Reads[I64, "n + 1"],
    columns: Reads[I64, "entries"],
    values: Reads[F64, "entries"],
    norms: Reads[F64, "n"],
    top: int,
    left: int,
    firsts: Reads[I64, "d + 1"],
    holders: Reads[I64, "indexed"],
    held: Reads[F64, "indexed"],
    out: Writes[F64, "rows, others"],
) -> None:
    """The table from a CSR matrix's rows from ``top`` on to its rows from ``left`` on.

    ``firsts``, ``holders`` and ``held`` are the latter as CSC, and ``norms`` are squared.
    """
    for r in prange(len(out)):
        i, row = top + signed(r), out[r]
        for j in range(len(row)):
            row[j] = 0.0
        for entry in range(starts[i], starts[i + 1]):
            start, stop = firsts[columns[entry]], firsts[columns[entry] + 1]
            _add_products(values[entry], holders[start:stop], held[start:stop], row)
        if _from_products(norms[i], norms[left:], row):
            for j in range(len(row)):
                if row[j] < 0.0:
                    row[j] = _by_differences(starts, columns, values, i, left + j)
