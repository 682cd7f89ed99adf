"""Exact single-row moves for k-means (Hartigan and Wong 1979).

Leaving a cluster moves its mean away and joining one draws its mean closer, so a row can gain by
moving to a centre that is not its nearest. Lloyd's iteration never sees such moves. They matter
where clusters are small or have many dimensions.
"""

import numpy as np

from fastclust_kernels.arrays import F64, I32, Floats, Reads, Writes, signed
from fastclust_kernels.assign.screen import aligned, make_panel, norms_at, screen, tile_size
from fastclust_kernels.layout import COUNT, WEIGHT
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine, routine, serial_kernel
from fastclust_kernels.simd.rows import squared_distance, weight
from fastclust_kernels.simd.vector import (
    TILE,
    add,
    load,
    minimum,
    multiply,
    splat,
    store,
    where_less,
)


@routine
def hop_price(X: Floats, i: int, mass: float, old: int, new: int, sizes: F64, means: F64) -> float:
    """What moving a row would add to the cost. It errs a hair high, so that ties never move."""
    saved = mass * (sizes[old] / (sizes[old] - mass)) * squared_distance(X, i, means, old)
    paid = mass * (sizes[new] / (sizes[new] + mass)) * squared_distance(X, i, means, new)
    return float(paid - saved * (1.0 - 1e-9))


@routine
def hop(X: Floats, i: int, mass: float, old: int, new: int, sizes: F64, means: F64) -> None:
    """Move a row, which must not be all of its cluster, and update both sizes and means."""
    leave, join = mass / (sizes[old] - mass), mass / (sizes[new] + mass)
    for c in range(X.shape[1]):
        means[old, c] -= leave * (X[i, c] - means[old, c])
        means[new, c] += join * (X[i, c] - means[new, c])
    sizes[old] -= mass
    sizes[new] += mass


@routine
def _transfer(X: Floats, i: int, mass: float, old: int, new: int, sizes: F64, means: F64) -> float:
    """Move a row if that lowers the cost, and return the gain."""
    if old == new or sizes[old] <= mass * (1.0 + 1e-6):
        return 0.0
    price = hop_price(X, i, mass, old, new, sizes, means)
    if not price < 0.0:
        return 0.0
    hop(X, i, mass, old, new, sizes, means)
    return -price


@inline_routine
def _is_torn(
    own: float, other: float, mass: float, size: float, inverse: float, usual: float
) -> bool:
    """Whether a row at these squared distances is close enough to a tie to be worth a try.

    Joining a cluster discounts a distance by about ``mass`` times the ``inverse`` of its size. The
    means also move during a round, for which twice the ``usual`` inverse is allowed.
    """
    return own * size * (1.0 + mass * max(1.2 * inverse, 2.0 * usual)) > other * (size - mass)


@allocating_routine
def transfer_rows(
    X: Floats, weights: F64, centers: F64, kept: I32, upper: F64, lower: F64, sums: F64, means: F64
) -> float:
    """Make one round of moves, and return the gain.

    ``kept`` labels the kept rows by their nearest of ``centers``, and ``means`` are those
    clusters' means. Only ``means`` changes: the next assignment finds the moved rows nearest to
    their new centres. The bounds only save work, since exact distances choose the rows to try.
    """
    n, k = len(X), len(means)
    sizes, rows = np.empty(k), np.empty(n + TILE, np.int64)
    mean_inverse, most_inverse, weight_sum, row_count = 0.0, 0.0, 0.0, 0.0
    for j in range(k):
        sizes[j] = sums[j, WEIGHT]
        mean_inverse += 1.0 / (sizes[j] * k)
        most_inverse = max(most_inverse, 1.0 / sizes[j])
        weight_sum, row_count = weight_sum + sizes[j], row_count + sums[j, COUNT]
    count, usual_mass = 0, weight_sum / row_count
    for row in range(np.uint64(n)):  # without branches, and without tests for negative indices
        mass, size = weights[row] if len(weights) else 1.0, sizes[np.uint64(max(kept[row], 0))]
        own, other = upper[row] ** 2, max(lower[row], 0.0) ** 2
        rows[np.uint64(count)] = row
        torn = _is_torn(own, other, mass, size, most_inverse, mean_inverse)
        count += torn & (mass > 0.0) & (kept[row] >= 0)
    for pad in range(count, count + TILE):
        rows[pad] = 0

    panel = make_panel(X, centers)
    tile, lanes = aligned(tile_size(panel)), aligned(TILE)
    at, gain = norms_at(panel), 0.0
    for first in range(0, count, TILE):
        screen(X, rows, first, panel, tile)
        for lane in range(TILE):
            tile[at + (max(0, kept[rows[first + lane]]) + 1) * TILE + lane] = np.inf
        best, target, norm = splat(np.inf), splat(0.0), load(tile, at)
        for j in range(k):
            discount = splat(sums[j, WEIGHT] / (sums[j, WEIGHT] + usual_mass))
            price = multiply(add(norm, load(tile, at + (j + 1) * TILE)), discount)
            target = where_less(price, best, splat(j), target)
            best = minimum(price, best)
        store(lanes, 0, target)
        for lane in range(min(TILE, count - first)):
            i = rows[first + lane]
            old, new, mass = signed(kept[i]), signed(lanes[lane]), weight(weights, i)
            own, other = squared_distance(X, i, centers, old), squared_distance(X, i, centers, new)
            if _is_torn(own, other, mass, sums[old, WEIGHT], 1.0 / sums[new, WEIGHT], mean_inverse):
                gain += _transfer(X, i, mass, old, new, sizes, means)
    return gain


@serial_kernel
def transfer(
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    centers: Reads[F64, "k, d"],
    kept: Reads[I32, "n"],
    upper: Reads[F64, "n"],
    lower: Reads[F64, "n"],
    sums: Reads[F64, "k, HEAD + d"],
    means: Writes[F64, "k, d"],
) -> float:
    """``transfer_rows`` for callers in Python. Each move depends on the one before it."""
    return transfer_rows(X, weights, centers, kept, upper, lower, sums, means)
