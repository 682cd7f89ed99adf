"""Hartigan's single-row moves for sparse rows, each in time proportional to the row's entries.

A move changes every column of two means. So a mean is held as a factor times a vector, together
with its squared length, and only the row's own columns of the vector change.
"""

import numpy as np

from fastclust_kernels.arrays import F64, I64, Reads, Writes
from fastclust_kernels.runtime.jit import serial_kernel

_ROUNDING = 1e-11  # of the squared lengths: a smaller gain may be an error of the inner products
_FACTORS = 1e50  # a factor stays between this and its inverse


@serial_kernel
def transfer_sparse(
    starts: Reads[I64, "rows + 1"],
    columns: Reads[I64, "entries"],
    values: Reads[F64, "entries"],
    weights: Reads[F64, "rows"],
    routes: Reads[I64, "rows, 2"],
    sizes: Writes[F64, "k"],
    norms: Writes[F64, "k"],
    factors: Writes[F64, "k"],
    vectors: Writes[F64, "k, d"],
) -> float:
    """Move each row from the first cluster of its route to the second if that gains.

    Return the gain in all.
    """
    gain, dots = 0.0, np.empty(2)
    for i in range(len(weights)):
        (old, new), mass, own = routes[i], weights[i], 0.0
        if old == new or sizes[old] <= mass * (1.0 + 1e-6):
            continue
        if max(factors[old], 1.0 / factors[new]) > _FACTORS:
            continue
        dots[0], dots[1] = 0.0, 0.0
        for e in range(starts[i], starts[i + 1]):
            own += values[e] * values[e]
            dots[0] += values[e] * factors[old] * vectors[old, columns[e]]
            dots[1] += values[e] * factors[new] * vectors[new, columns[e]]
        leave, join = mass / (sizes[old] - mass), mass / (sizes[new] + mass)
        saved = sizes[old] * leave * (own - 2.0 * dots[0] + norms[old])
        paid = sizes[new] * join * (own - 2.0 * dots[1] + norms[new])
        if not saved - paid > _ROUNDING * sizes[old] * leave * (own + norms[old] + norms[new]):
            continue
        gain += saved - paid
        for side in range(2):  # the mean becomes stay * mean + step * x
            j, step = routes[i, side], join if side else -leave
            stay = 1.0 - step if step < 0.5 else sizes[j] / (sizes[j] + mass)
            norms[j] = stay * (stay * norms[j] + 2.0 * step * dots[side]) + step * step * own
            factors[j], sizes[j] = factors[j] * stay, sizes[j] + (mass if side else -mass)
            for e in range(starts[i], starts[i + 1]):
                vectors[j, columns[e]] += step / factors[j] * values[e]
    return gain
