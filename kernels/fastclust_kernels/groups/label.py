"""A group's labels, from its centres."""

import numpy as np

from fastclust_kernels.arrays import F64, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.assign.hamerly import refresh_rows
from fastclust_kernels.groups.rows import GROUP, fetch_rows, is_finite, position
from fastclust_kernels.runtime.by_address import call, job
from fastclust_kernels.runtime.jit import allocating_routine


@allocating_routine
def assign(assigning: int, X: Floats, centers: F64) -> tuple[I32, F64]:
    """Each row's nearest centre and its exact distance. ``assigning`` is ``hamerly.reassign``."""
    n, work = len(X), np.empty(1, np.int64)
    labels, upper, lower = np.empty(n, np.int32), np.empty(n), np.empty(n)
    call(assigning, (X, centers[:0], centers, labels, upper, lower, lower[:0], None, work))
    refresh_rows(X, centers, labels, np.float64(0.0), signed(0), n, signed(1), upper)
    return labels, upper


@job
def label_group(
    index: int,
    assigning: int,
    flat: Reads[Floats, "values"],
    places: Reads[I64, "count, PLACE"],
    order: Reads[I32, "rows or 0"],
    centers: Reads[F64, "count, k, d"],
    thresholds: Reads[F64, "groups"],
    labels: Writes[I32, "rows"],
    done: Writes[I64, "groups"],
) -> None:
    """Label a group's rows, unless one is not finite. Centres that hold NaN come last."""
    place, own = places[index], centers[index]
    X, k = fetch_rows(flat, place, order, own.shape[1]), len(own)
    if is_finite(X):
        while k > 1 and np.isnan(own[k - 1, 0]):
            k -= 1
        nearest, distances = assign(assigning, X, own[:k])
        for i in range(len(X)):
            inside = distances[i] <= thresholds[place[GROUP]]
            labels[position(place, order, i)] = nearest[i] if inside else -1
        done[place[GROUP]] = 1
