"""Successive shortest paths between bins, until every load is within its limits.

The graph has a node for each bin, and not for each row: an edge moves the cheapest piece from one
bin to the next. Prices make all lengths non-negative, so Dijkstra's search applies, and it raises
the prices so that its path has length 0.

A search runs in a *direction*: +1 takes weight away from a bin that has too much, and -1 brings
weight to one that has too little. Each is the other's mirror image.
"""

import numpy as np

from fastclust_kernels.arrays import F64, I64, Floats, Reads, signed
from fastclust_kernels.runtime.jit import inline_routine, routine, serial_kernel
from fastclust_kernels.simd.vector import (
    add,
    load4,
    maximum,
    minimum,
    smallest,
    splat4,
    store,
    subtract,
)
from fastclust_kernels.transport.moves import cheapest, move
from fastclust_kernels.transport.network import Bins, Members, Moves, Pieces


@inline_routine
def _surplus(bins: Bins, a: int, direction: int) -> float:
    """The weight that bin ``a`` must lose or gain at its price. If negative, what it can absorb."""
    at_upper = bins.prices[a] > 0.0 or (bins.prices[a] == 0.0 and direction > 0)
    return float(direction * (bins.loads[a] - (bins.upper[a] if at_upper else bins.lower[a])))


@inline_routine
def _until_free(bins: Bins, a: int, direction: int) -> float:
    """How far a price can move in ``direction`` until it is 0, where the other limit takes over."""
    ahead = -direction * bins.prices[a]
    return float(ahead) if ahead > 0.0 and bins.lower[a] < bins.upper[a] else np.inf


@inline_routine
def _relax(extras: F64, tolls: F64, toll: float, here: float, keys: F64) -> int:
    """Lower ``keys`` along a settled bin's edges, and return the bin with the least key."""
    count, best, zero = len(keys), splat4(np.inf), splat4(0.0)
    for w in range(0, count - 3, 4):
        length = add(load4(extras, w), subtract(load4(tolls, w), splat4(toll)))
        # The added 0 keeps LLVM from making this a masked store, which is slow on AMD.
        key = minimum(add(splat4(here), maximum(length, zero)), add(load4(keys, w), zero))
        store(keys, w, key)
        best = minimum(key, best)
    nearest = smallest(best)
    for w in range(count - count % 4, count):
        keys[w] = min(keys[w], here + max(extras[w] + (tolls[w] - toll), 0.0))
        nearest = min(nearest, keys[w])
    for w in range(count):
        if keys[w] == nearest:
            return w
    return 0


@routine
def _search(
    X: Floats,
    centers: F64,
    bins: Bins,
    pieces: Pieces,
    members: Members,
    moves: Moves,
    source: int,
    direction: int,
    scratch: F64,
    parents: I64,
    settled: I64,
) -> tuple[int, int]:
    """Find the nearest bin that can absorb weight or whose price reaches 0, and change the prices.

    Return that bin, or -1 if there is none, and the looks made. ``parents`` holds the path.
    Edges are lower bounds until a bin is about to be settled through one.
    """
    # A settled bin has its distance, and an infinite key and toll, so that it is never chosen.
    distances, keys, tolls, prices = scratch[0], scratch[1], scratch[2], bins.prices
    onward, back = moves.least[signed(direction < 0)], moves.least[signed(direction > 0)]
    for w in range(len(keys)):
        keys[w], tolls[w] = np.inf, direction * prices[w]
    keys[source], v, count, looks = 0.0, source, 0, 0
    end, reach, freed = signed(-1), np.inf, False
    while keys[v] < reach:
        looks += len(keys)
        if v != source:
            key, keys[v] = keys[v], np.inf
            for u in settled[:count]:
                through = distances[u] + max(back[v, u] + (tolls[v] - direction * prices[u]), 0.0)
                if through < keys[v]:
                    keys[v], parents[v] = through, u
            a, b = (parents[v], v) if direction > 0 else (v, parents[v])
            if keys[v] > key:  # an edge was longer than its bound, so choose again
                v = _relax(onward[source], tolls, 0.0, np.inf, keys)
                continue
            bound = moves.least[0, a, b]
            looks += cheapest(X, centers, pieces, members, moves, a, b)[1]
            if moves.least[0, a, b] > bound:
                continue
        distances[v], keys[v], tolls[v] = keys[v], np.inf, np.inf
        if _surplus(bins, v, direction) < -bins.tolerance:
            end, reach, freed = v, distances[v], False
            break
        if distances[v] + _until_free(bins, v, direction) < reach:
            end, reach, freed = v, distances[v] + _until_free(bins, v, direction), True
        settled[count], count = v, count + 1
        v = _relax(onward[v], tolls, direction * prices[v], distances[v], keys)
    if end >= 0:
        for v in settled[:count]:
            change = min(max(reach - distances[v], 0.0), _until_free(bins, v, direction))
            prices[v] += direction * change
        if freed:
            prices[end] = 0.0
    return end, looks


@routine
def _push(
    X: Floats,
    centers: F64,
    bins: Bins,
    pieces: Pieces,
    members: Members,
    moves: Moves,
    source: int,
    end: int,
    direction: int,
    parents: I64,
    chosen: I64,
) -> int:
    """Move as much weight along the path as its ends and its pieces allow. Return the looks."""
    weight, looks = min(_surplus(bins, source, direction), -_surplus(bins, end, direction)), 0
    if weight <= bins.tolerance:
        return 0
    v = end
    while v != source:
        a, b = (parents[v], v) if direction > 0 else (v, parents[v])
        chosen[v] = cheapest(X, centers, pieces, members, moves, a, b)[0]
        weight, v = min(weight, pieces.weights[chosen[v]]), parents[v]
    v = end
    while v != source:
        a, b = (parents[v], v) if direction > 0 else (v, parents[v])
        held = pieces.weights[chosen[v]]
        # Leave no sliver behind: that of a far outlier could outweigh the whole cost.
        moved = held if held - weight <= min(weight, bins.tolerance / 2) else weight
        move(X, centers, bins.prices, pieces, moves, chosen[v], b, moved)
        bins.loads[a] -= moved
        bins.loads[b] += moved
        v, looks = parents[v], looks + len(parents)
    return looks


@serial_kernel
def balance(
    X: Reads[Floats, "n, d"],
    centers: Reads[F64, "k, d"],
    bins: Bins,
    pieces: Pieces,
    members: Members,
    moves: Moves,
    looks: int,
) -> bool:
    """Move weight until the assignment is optimal, and return whether that was reached.

    It stops early after about ``looks`` distances, or when ``pieces`` has no room for another
    path, and can then be called again. A limit that no path can meet is left unmet.
    """
    count = len(bins.prices)
    scratch, parents = np.empty((3, count)), np.empty(count, np.int64)
    order = np.empty(count, np.int64)
    for direction in range(1, -2, -2):
        for source in range(count):
            while _surplus(bins, source, direction) > bins.tolerance:
                if looks <= 0 or pieces.used[0] + count > len(pieces.rows):
                    return False
                end, made = _search(
                    X, centers, bins, pieces, members, moves, source, direction,
                    scratch, parents, order,
                )  # fmt: skip
                if end < 0:
                    break
                looks -= made + _push(
                    X, centers, bins, pieces, members, moves, source, end, direction,
                    parents, order,
                )  # fmt: skip
    return True
