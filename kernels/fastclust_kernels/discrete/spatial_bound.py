"""Upper bounds on a centre's Lagrangian gain within boxes, for spatial branch and bound."""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, Reads, Writes, signed
from fastclust_kernels.discrete.multipliers import lagrangian_gain
from fastclust_kernels.discrete.neighbour_lists import NeighbourLists, span
from fastclust_kernels.runtime.jit import kernel, routine, serial_kernel


@routine
def _box(
    X: F64, weights: F64, multipliers: F64, power: int, lows: F64, highs: F64, b: int, peaks: F64
) -> float:
    """Bound the gain within a box, by each row's chord in its squared distance.

    A row's part of the gain is convex in that distance, so the chord lies above it. The chords
    add up to a paraboloid, whose greatest value in the box is at its peak, clipped.
    """
    d, total, curvature = X.shape[1], 0.0, 0.0
    for c in range(d):
        peaks[b, c] = 0.0
    for i in range(len(X)):
        nearest, farthest, offset = 0.0, 0.0, 0.0
        for c in range(d):
            below, above = lows[b, c] - X[i, c], X[i, c] - highs[b, c]
            nearest += max(below, above, 0.0) ** 2
            farthest += min(below, above) ** 2
            offset += below * below
        if nearest >= (multipliers[i] if power == 2 else multipliers[i] * multipliers[i]):
            continue
        least = nearest if power == 2 else math.sqrt(nearest)
        most = farthest if power == 2 else math.sqrt(farthest)
        if most > multipliers[i]:
            slope = (multipliers[i] - least) / (farthest - nearest) if farthest > nearest else 0.0
        else:
            slope = 1.0 if power == 2 else 1.0 / (least + most) if most > 0.0 else 0.0
        total += weights[i] * (multipliers[i] - least)
        if slope > 0.0:  # positions count from the low corner, to keep their digits
            total -= weights[i] * slope * (offset - nearest)
            curvature += weights[i] * slope
            for c in range(d):
                peaks[b, c] += weights[i] * slope * (X[i, c] - lows[b, c])
    for c in range(d):
        peak = peaks[b, c] / curvature if curvature > 0.0 else 0.0
        inside = min(max(peak, 0.0), highs[b, c] - lows[b, c])
        total += curvature * inside * (2.0 * peak - inside)
        peaks[b, c] = lows[b, c] + peak
    return total


@kernel
def bound_boxes(
    X: Reads[F64, "n, d"],
    weights: Reads[F64, "n"],
    multipliers: Reads[F64, "n"],
    power: int,
    lows: Reads[F64, "boxes, d"],
    highs: Reads[F64, "boxes, d"],
    bounds: Writes[F64, "boxes"],
    peaks: Writes[F64, "boxes, d"],
) -> None:
    """A bound on the gain of any centre in each box, and where the bound peaks.

    For a box that is a point, these are its exact gain and a point that gains more.
    """
    for b in prange(len(lows)):
        bounds[b] = _box(X, weights, multipliers, power, lows, highs, signed(b), peaks)


@serial_kernel
def soft_maximum(
    lists: NeighbourLists,
    weights: Reads[F64, "n"],
    multipliers: Reads[F64, "n"],
    softness: float,
    slope: Writes[F64, "n"],
) -> float:
    """The log-sum-exp of all candidates' gains. Its gradient is added to ``slope``."""
    t = len(lists.starts) - 1
    shares, largest, total = np.empty(t), 0.0, 0.0
    for j in range(t):
        shares[j] = lagrangian_gain(lists, weights, multipliers, j)
        largest = max(largest, shares[j])
    for j in range(t):
        shares[j] = math.exp((shares[j] - largest) / softness)
        total += shares[j]
    for j in range(t):
        if shares[j] > 1e-9:
            start, stop = span(lists, j)
            for e in range(start, stop):
                i = lists.rows[e]
                slope[i] += weights[i] * shares[j] / total * (lists.costs[e] < multipliers[i])
    return largest + softness * math.log(total)
