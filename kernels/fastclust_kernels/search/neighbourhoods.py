"""Which centre a swap should take away, and which others it disturbs."""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import allocating_routine, kernel, routine
from fastclust_kernels.sample.d2 import capped_cost
from fastclust_kernels.simd.rows import FAR, squared_distance, weight

_LEAST_SHARE = 0.25  # a heavy cluster's rows spread over several neighbours, which move less


@routine
def _nearest_other(centers: F64, j: int) -> int:
    nearest, least = j, np.inf
    for other in range(len(centers)):
        apart = squared_distance(centers, j, centers, other)
        if other != j and apart < least:
            nearest, least = other, apart
    return nearest


@kernel
def removal_losses(
    weights: Reads[F64, "n or 0"],
    power: int,
    centers: Reads[F64, "k, d"],
    sizes: Reads[F64, "k"],
    labels: Reads[I32, "n"],
    first: Reads[F64, "n"],
    second: Reads[F64, "n"],
    threshold: float,
    losses: Writes[F64, "k"],
) -> None:
    """Estimate what the cost would rise by without each centre, if its kept rows stay kept.

    Those rows go to their second centres. The neighbour then moves to meet them, so the loss counts
    by the neighbour's share of their joint weight, as in Ward's criterion.
    """
    for j in range(len(losses)):
        losses[j] = 0.0
    for i in range(len(labels)):
        loss = capped_cost(second[i], FAR, power) - capped_cost(first[i], FAR, power)
        losses[np.uint64(labels[i])] += (
            weight(weights, i) * max(0.0, loss) * (first[i] <= threshold)
        )
    for cluster in prange(len(losses)):
        other = sizes[_nearest_other(centers, signed(cluster))]
        if sizes[cluster] > 0.0:
            losses[cluster] *= max(_LEAST_SHARE, other / (other + sizes[cluster]))


@allocating_routine
def _list_neighbours(centers: F64, mover: int, places: F64, swap: int, members: I32) -> None:
    k = len(centers)
    apart = np.empty((2, k))
    for j in range(k):
        apart[0, j] = min(squared_distance(centers, mover, centers, j), FAR * FAR)
        apart[1, j] = min(squared_distance(places, swap, centers, j), FAR * FAR)
    nearest = mover
    for rank in range(len(members)):
        for j in range(k if rank else 0):
            nearest = j if apart[rank % 2, j] < apart[rank % 2, nearest] else nearest
        members[rank], apart[0, nearest], apart[1, nearest] = nearest, np.inf, np.inf


@kernel
def neighbourhoods(
    centers: Reads[F64, "k, d"],
    movers: Reads[I64, "swaps"],
    places: Reads[F64, "swaps, d"],
    members: Writes[I32, "swaps, size"],
) -> None:
    """List for each swap the centre that moves, and then others, all different.

    These are in turn the nearest to its new place, and the nearest to its old one.
    """
    for swap in prange(len(movers)):
        _list_neighbours(centers, movers[swap], places, signed(swap), members[swap])
