"""Choosing the centres that a crowded solution can best do without."""

import numpy as np

from fastclust_kernels.arrays import F64, I32, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import routine, serial_kernel
from fastclust_kernels.sample.d2 import capped_cost
from fastclust_kernels.simd.rows import squared_distance, weight

_FREE, _SHIELDED, _GONE = 0, 1, 2


@routine
def _neighbour(centers: F64, j: int, state: I64) -> int:
    nearest, least = j, np.inf
    for other in range(len(centers)):
        apart = squared_distance(centers, j, centers, other)
        if other != j and state[other] != _GONE and apart < least:
            nearest, least = other, apart
    return nearest


@serial_kernel
def remove_centers(
    weights: Reads[F64, "n or 0"],
    power: int,
    centers: Reads[F64, "k, d"],
    labels: Reads[I32, "n"],
    first: Reads[F64, "n"],
    second: Reads[F64, "n"],
    threshold: float,
    caps: Reads[F64, "k"],
    handicaps: Reads[F64, "k"],
    out: Writes[F64, "fewer, d"],
) -> None:
    """Copy to ``out`` all centres but those whose kept rows would miss them least.

    A row's loss is the step to its second centre, or to its cluster's cap if that is nearer. The
    neighbour will move to meet those rows, so a loss counts by the neighbour's share of their joint
    weight, and by its handicap. Two close centres each look spare while the other is there, so
    once one goes, its neighbour stays (Fritzke 2020).
    """
    k, d = centers.shape
    losses, sizes, state = np.empty(k), np.empty(k), np.empty(k, np.int64)
    for j in range(k):
        losses[j], sizes[j], state[j] = 0.0, 0.0, _FREE
    for i in range(len(labels)):
        if first[i] <= threshold:
            j, mass = labels[i], weight(weights, i)
            loss = capped_cost(second[i], caps[j], power) - capped_cost(first[i], caps[j], power)
            losses[j] += mass * max(0.0, loss)
            sizes[j] += mass
    for j in range(k):
        if sizes[j] > 0.0:
            other = sizes[_neighbour(centers, j, state)]
            losses[j] *= handicaps[j] * max(0.25, other / (other + sizes[j]))
    for _ in range(k - len(out)):
        spare = signed(0)
        for j in range(k):
            if state[j] < state[spare] or (state[j] == state[spare] and losses[j] < losses[spare]):
                spare = j
        state[_neighbour(centers, spare, state)] = _SHIELDED
        state[spare] = _GONE
    count = 0
    for j in range(k):
        if state[j] != _GONE:
            for c in range(d):
                out[count, c] = centers[j, c]
            count += 1
