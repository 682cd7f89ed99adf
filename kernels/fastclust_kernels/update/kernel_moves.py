"""Hartigan's moves in a kernel's feature space, from the kernel matrix alone."""

import numpy as np

from fastclust_kernels.arrays import F64, I32, Floats, Reads, Writes, signed
from fastclust_kernels.runtime.jit import routine, serial_kernel

_ROUNDING = 1e-6  # of a row's cost: a smaller gain may be the rounding of a float32 matrix


@routine
def _add(K: Floats, i: int, mass: float, j: int, sums: F64, sizes: F64, norms: F64) -> None:
    """Add row ``i`` to cluster ``j``. A negative mass takes it out."""
    row, total = K[i], sums[j]
    norms[j] += mass * (2.0 * total[i] + mass * row[i])
    sizes[j] += mass
    for other in range(len(row)):
        total[other] += mass * row[other]


@serial_kernel
def move_rows(
    K: Reads[Floats, "n, n"],
    masses: Reads[F64, "n"],
    sweeps: int,
    labels: Writes[I32, "n"],
    sums: Writes[F64, "k, n"],
) -> int:
    """Move single rows while that lowers the cost, and return the sweeps that were made.

    ``sums`` comes as zeros, and leaves with each cluster's weighted sum of its rows of ``K``.
    """
    k = len(sums)
    sizes, norms = np.zeros(k), np.zeros(k)
    for i in range(len(K)):
        if masses[i] > 0.0:
            _add(K, i, masses[i], signed(labels[i]), sums, sizes, norms)
    for sweep in range(sweeps):
        moved = False
        for i in range(len(K)):
            old, mass = signed(labels[i]), masses[i]
            if not 0.0 < mass < sizes[old] * (1.0 - _ROUNDING):
                continue
            size, new = sizes[old], old
            square = K[i, i] + (norms[old] / size - 2.0 * sums[old, i]) / size
            least = square * size / (size - mass) * (1.0 - _ROUNDING) - 1e-14
            for j in range(k):
                size = sizes[j]
                price = K[i, i] * size + norms[j] / size - 2.0 * sums[j, i] if size else 0.0
                if j != old and price < least * (size + mass):
                    new, least = j, price / (size + mass)
            if new != old:
                _add(K, i, -mass, old, sums, sizes, norms)
                _add(K, i, mass, new, sums, sizes, norms)
                labels[i], moved = new, True
        if not moved:
            return sweep + 1
    return sweeps
