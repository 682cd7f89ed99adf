"""Metropolis moves for k-means, each priced from the rows that it touches.

A move is taken if it raises the cost by less than its *allowance*, which the caller draws from an
exponential distribution whose mean is the temperature.
"""

import math

import numpy as np

from fastclust_kernels.arrays import F64, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.layout import HEAD, WEIGHT
from fastclust_kernels.runtime.jit import routine, serial_kernel
from fastclust_kernels.simd.rows import squared_distance, weight
from fastclust_kernels.update.hartigan import hop, hop_price
from fastclust_kernels.update.sums import add_row


@routine
def _nearest(X: Floats, i: int, centers: F64) -> tuple[int, float]:
    label, least = 0, np.inf
    for j in range(len(centers)):
        squared = squared_distance(X, i, centers, j)
        if squared < least:
            label, least = j, squared
    return label, least


@routine
def _reassign(
    X: Floats,
    weights: F64,
    labels: I32,
    first: F64,
    cap: float,
    centers: F64,
    mover: int,
    safe: F64,
    sums: F64,
) -> float:
    """Add to ``sums`` the rows that change cluster after a jump, and return the added cost."""
    change, most, two = 0.0, cap * cap, signed(2)
    for i in range(len(X)):
        old, before = signed(labels[i]), first[i] * first[i]
        if old == mover:
            new, after = _nearest(X, i, centers)
        elif before > safe[old]:
            new, after = mover, squared_distance(X, i, centers, mover)
            if not after < before:
                continue
        else:
            continue
        mass = weight(weights, i)
        if mass > 0.0:
            change += mass * (min(after, most) - min(before, most))
        if old != mover and before <= most:
            add_row(X, i, centers, old, -mass, two, sums)
        if after <= most:
            add_row(X, i, centers, new, mass, two, sums)
    return change


@serial_kernel
def jump(
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    labels: Reads[I32, "n"],
    first: Reads[F64, "n"],
    cap: float,
    sizes: Reads[F64, "k"],
    movers: Reads[I64, "offers"],
    targets: Reads[F64, "offers, d"],
    allowances: Reads[F64, "offers"],
    centers: Writes[F64, "k, d"],
) -> tuple[int, float]:
    """Offer centres new places until one is taken. Return its position, or -1, and its price.

    ``centers`` are the means of clusters that weigh ``sizes``. The price includes moving the
    changed clusters to their new means. Rows farther than ``cap`` cost ``cap`` and enter no mean.
    """
    k, d = centers.shape
    sums, safe, home = np.empty((k, HEAD + d)), np.empty(k), np.empty(d)
    for offer in range(len(movers)):
        mover = movers[offer]
        for c in range(d):
            home[c], centers[mover, c] = centers[mover, c], targets[offer, c]
        for j in range(k):
            # A row within half the way from its centre to the mover stays where it is.
            safe[j] = squared_distance(centers, j, centers, mover) / 4
            for c in range(HEAD + d):
                sums[j, c] = 0.0
            sums[j, WEIGHT] = 0.0 if j == mover else sizes[j]
        change = _reassign(X, weights, labels, first, cap, centers, mover, safe, sums)
        for j in range(k):
            rate = 1.0 / sums[j, WEIGHT] if sums[j, WEIGHT] > 1e-9 * sizes[j] else 0.0
            for c in range(HEAD, HEAD + d):
                change -= rate * sums[j, c] * sums[j, c]
                sums[j, c] *= rate
        if change < allowances[offer] and math.isfinite(change):
            for j in range(k):
                for c in range(d):
                    centers[j, c] += sums[j, HEAD + c]
            return offer, change
        for c in range(d):
            centers[mover, c] = home[c]
    return -1, 0.0


@serial_kernel
def wander(
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    rows: Reads[I64, "count"],
    offers: Reads[I32, "count"],
    allowances: Reads[F64, "count"],
    labels: Writes[I32, "n"],
    sizes: Writes[F64, "k"],
    means: Writes[F64, "k, d"],
) -> tuple[int, float]:
    """Offer each of ``rows`` a cluster. Return the number of moves and the change in cost.

    Allowances are per unit of weight. The means follow every move, and no cluster is emptied.
    """
    moves, total = 0, 0.0
    for r in range(len(rows)):
        i = rows[r]
        old, new, mass = signed(labels[i]), signed(offers[r]), weight(weights, i)
        if old == new or sizes[old] <= mass * (1.0 + 1e-6):
            continue
        change = hop_price(X, i, mass, old, new, sizes, means)
        if change < mass * allowances[r]:
            hop(X, i, mass, old, new, sizes, means)
            labels[i], moves, total = new, moves + 1, total + change
    return moves, total
