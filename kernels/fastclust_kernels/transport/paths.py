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
def _length(bins: Bins, moves: Moves, u: int, v: int, direction: int) -> float:
    extra = moves.least[u, v] if direction > 0 else moves.least[v, u]
    return max(float(extra + direction * (bins.prices[v] - bins.prices[u])), 0.0)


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
    distances: F64,
    parents: I64,
    order: I64,
) -> tuple[int, int]:
    """Find the nearest bin that can absorb weight or whose price reaches 0, and change the prices.

    Return that bin, or -1 if there is none, and the looks made. ``parents`` holds the path.
    Edges are lower bounds until a bin is about to be settled through one.
    """
    count, looks = len(order), 0
    for v in range(count):
        distances[v], parents[v], order[v] = np.inf, source, v
    # ``order`` lists the settled bins, and then the others.
    distances[source], settled, at = 0.0, 0, source
    end, reach, freed = signed(-1), np.inf, False
    while at >= 0 and distances[order[at]] < reach:
        v = order[at]
        if v != source:
            a, b = (parents[v], v) if direction > 0 else (v, parents[v])
            bound = moves.least[a, b]
            looks += cheapest(X, centers, pieces, members, moves, a, b)[1]
            if moves.least[a, b] > bound:  # the edge was longer than its bound, so choose again
                distances[v] = np.inf
                for u in order[:settled]:
                    through = distances[u] + _length(bins, moves, u, v, direction)
                    if through < distances[v]:
                        distances[v], parents[v] = through, u
                nearest = np.inf
                for other in range(settled, count):
                    if distances[order[other]] < nearest:
                        at, nearest = other, distances[order[other]]
                looks += count
                continue
        if _surplus(bins, v, direction) < -bins.tolerance:
            end, reach, freed = v, distances[v], False
            break
        if distances[v] + _until_free(bins, v, direction) < reach:
            end, reach, freed = v, distances[v] + _until_free(bins, v, direction), True
        order[at], order[settled] = order[settled], v
        settled, at, nearest, here = settled + 1, signed(-1), np.inf, distances[v]
        for other in range(settled, count):
            w = order[other]
            through = here + _length(bins, moves, v, w, direction)
            if through < distances[w]:
                distances[w], parents[w] = through, v
            if distances[w] < nearest:
                at, nearest = other, distances[w]
        looks += count
    if end >= 0:
        for v in order[:settled]:
            change = min(max(reach - distances[v], 0.0), _until_free(bins, v, direction))
            bins.prices[v] += direction * change
        if freed:
            bins.prices[end] = 0.0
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
        move(X, centers, pieces, moves, chosen[v], b, moved)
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
    distances, parents = np.empty(count), np.empty(count, np.int64)
    order = np.empty(count, np.int64)
    for direction in range(1, -2, -2):
        for source in range(count):
            while _surplus(bins, source, direction) > bins.tolerance:
                if looks <= 0 or pieces.used[0] + count > len(pieces.rows):
                    return False
                end, made = _search(
                    X, centers, bins, pieces, members, moves, source, direction,
                    distances, parents, order,
                )  # fmt: skip
                if end < 0:
                    break
                looks -= made + _push(
                    X, centers, bins, pieces, members, moves, source, end, direction,
                    parents, order,
                )  # fmt: skip
    return True
