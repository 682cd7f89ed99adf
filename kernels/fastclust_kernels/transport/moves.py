"""The cheapest piece to move from one bin to another, found only when a path wants it."""

import math

import numpy as np

from fastclust_kernels.arrays import F64, I32, Floats, signed
from fastclust_kernels.runtime.jit import inline_routine, routine
from fastclust_kernels.simd.rows import AHEAD, SLACK
from fastclust_kernels.simd.vector import prefetch
from fastclust_kernels.transport.network import Members, Moves, Pieces, cost_in


@inline_routine
def _insert(listed: I32, extras: F64, count: int, piece: int, extra: float) -> None:
    """Add to a binary heap of ``count`` entries, whose first is the cheapest."""
    while count and extras[(count - 1) // 2] > extra:
        parent = (count - 1) // 2
        listed[count], extras[count], count = listed[parent], extras[parent], parent
    listed[count], extras[count] = piece, extra


@inline_routine
def _remove_first(listed: I32, extras: F64, count: int) -> None:
    last, at, child = count - 1, 0, 1
    while child < last:
        child += child + 1 < last and extras[child + 1] < extras[child]
        if extras[last] <= extras[child]:
            break
        listed[at], extras[at], at, child = listed[child], extras[child], child, 2 * child + 1
    listed[at], extras[at] = listed[last], extras[last]


@routine
def _enlist(listed: I32, extras: F64, count: int, piece: int, extra: float) -> tuple[int, float]:
    """Add to a heap. Return its new size, and a lower bound on any entries that it gave up.

    A full heap gives up its last entry and all dearer ones, which are about a third.
    """
    limit = np.inf
    if count == len(listed):
        limit, count = extras[count - 1], 0
        for slot in range(len(listed) - 1):
            if extras[slot] <= limit:
                _insert(listed, extras, count, signed(listed[slot]), extras[slot])
                count += 1
    if extra < limit:
        _insert(listed, extras, count, piece, extra)
    return count + (extra < limit), limit


@inline_routine
def _set_least(moves: Moves, a: int, b: int, extra: float) -> None:
    if extra != moves.least[0, a, b]:
        moves.least[0, a, b] = moves.least[1, b, a] = extra


@inline_routine
def _offer(moves: Moves, a: int, b: int, piece: int, extra: float) -> None:
    """List a piece of bin ``a`` if it is among the cheapest to move to ``b``."""
    if extra < moves.unlisted[a, b]:
        _set_least(moves, a, b, min(moves.least[0, a, b], extra))
        count = signed(moves.counts[a, b])
        count, limit = _enlist(moves.pieces[a, b], moves.extras[a, b], count, piece, extra)
        moves.counts[a, b], moves.unlisted[a, b] = count, min(moves.unlisted[a, b], limit)


@routine
def _list_afresh(
    X: Floats, centers: F64, pieces: Pieces, members: Members, moves: Moves, a: int, b: int
) -> int:
    """Fill the list for moves from ``a`` to ``b``, and return how many pieces that looked at.

    Members come by rising margin, so the search can stop before the end. It goes twice as far as
    the cheapest piece needs, which fills the list for later paths at no more than twice the work.
    """
    moves.counts[a, b], moves.unlisted[a, b] = 0, np.inf
    _set_least(moves, a, b, np.inf)
    piece, looks = signed(pieces.last_arrival[a]), 0
    while piece >= 0:
        if pieces.weights[piece] > 0.0:
            extra = cost_in(X, signed(pieces.rows[piece]), centers, b) - pieces.costs[piece]
            _offer(moves, a, b, piece, extra)
        piece, looks = signed(pieces.next_in_bin[piece]), looks + 1
    start, stop = members.starts[a], members.starts[a + 1]
    toll, needed = members.prices[b] - members.prices[a], 0
    for at in range(start, stop):
        bound = members.margins[at] - toll
        needed += bound < moves.least[0, a, b]
        if bound >= moves.unlisted[a, b] or at - start >= 2 * needed:
            moves.unlisted[a, b] = min(moves.unlisted[a, b], bound)
            break
        coming = signed(members.rows[min(at + AHEAD, stop - 1)])
        prefetch(X, coming * X.shape[1])
        prefetch(pieces.weights, coming)
        prefetch(pieces.costs, coming)
        i, looks = signed(members.rows[at]), looks + 1
        if pieces.weights[i] > 0.0:
            _offer(moves, a, b, i, cost_in(X, i, centers, b) - pieces.costs[i])
    return looks


@inline_routine
def cheapest(
    X: Floats, centers: F64, pieces: Pieces, members: Members, moves: Moves, a: int, b: int
) -> tuple[int, int]:
    """Make this pair's bound exact. Return the piece that has it, or -1, and the looks made."""
    listed, extras, looks = moves.pieces[a, b], moves.extras[a, b], 0
    while True:
        while moves.counts[a, b] and pieces.weights[listed[0]] == 0.0:
            _remove_first(listed, extras, signed(moves.counts[a, b]))
            moves.counts[a, b] -= 1
        best, least = (signed(listed[0]), extras[0]) if moves.counts[a, b] else (-1, np.inf)
        if least <= moves.unlisted[a, b]:
            _set_least(moves, a, b, least)
            return best, looks
        looks += _list_afresh(X, centers, pieces, members, moves, a, b)


@routine
def _announce(
    X: Floats, centers: F64, prices: F64, pieces: Pieces, moves: Moves, piece: int
) -> None:
    """Bring the bounds and lists of a bin up to date for a piece that has just arrived.

    Far centres need no distance: the triangle inequality bounds the move. It is used where it
    leaves an edge at least half its length, since a weaker bound would lure searches there.
    """
    i, a, cost = signed(pieces.rows[piece]), signed(pieces.bins[piece]), pieces.costs[piece]
    diameter = 2.0 * math.sqrt(cost)
    for b in range(len(prices)):
        if max(a, b) < len(centers):
            bound = moves.gaps[a, b] * (moves.gaps[a, b] / SLACK - diameter * SLACK)
            if bound < np.inf and 2.0 * bound > moves.least[0, a, b] + (prices[a] - prices[b]):
                moves.unlisted[a, b] = min(moves.unlisted[a, b], bound)
                _set_least(moves, a, b, min(moves.least[0, a, b], bound))
                continue
        _offer(moves, a, b, piece, cost_in(X, i, centers, b) - cost)


@routine
def move(
    X: Floats,
    centers: F64,
    prices: F64,
    pieces: Pieces,
    moves: Moves,
    piece: int,
    b: int,
    weight: float,
) -> None:
    """Move some of a piece's weight to bin ``b``. There must be room for one more piece."""
    pieces.weights[piece] -= weight
    i = target = signed(pieces.rows[piece])
    while target >= 0 and pieces.bins[target] != b:
        target = signed(pieces.next_of_row[target])
    if target < 0:
        target = pieces.used[0]
        pieces.used[0] += 1
        pieces.rows[target], pieces.bins[target], pieces.weights[target] = i, b, 0.0
        pieces.costs[target] = cost_in(X, i, centers, b)
        pieces.next_of_row[target], pieces.next_of_row[i] = pieces.next_of_row[i], target
        pieces.next_in_bin[target], pieces.last_arrival[b] = pieces.last_arrival[b], target
    if pieces.weights[target] == 0.0:
        _announce(X, centers, prices, pieces, moves, target)
    pieces.weights[target] += weight
