"""Colouring a graph with k colours so that neighbours differ: at all, and then cheaply.

The neighbours of vertex ``v`` are ``others[starts[v]:starts[v + 1]]``. ``costs[v, c]`` is the
price of giving ``v`` the colour ``c``. Colour ``k`` marks a vertex that has been dropped.
"""

from typing import NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64, I32, I64, Bools, Reads, Writes, signed
from fastclust_kernels.layout import HIGHEST_COST
from fastclust_kernels.runtime.jit import routine, serial_kernel

UNDECIDED, FOUND, IMPOSSIBLE = 0, 1, 2


@routine
def _best_other(
    starts: I64, others: I64, edges: I64, costs: F64, fines: F64, colors: I64, v: int, totals: F64
) -> tuple[int, float]:
    """The cheapest other colour for ``v``, fines included, and how much dearer it is."""
    for c in range(len(totals)):
        totals[c] = costs[v, c]
    for at in range(starts[v], starts[v + 1]):
        totals[colors[others[at]]] += fines[edges[at]]
    best = 0 if colors[v] else 1
    for c in range(len(totals)):
        if c != colors[v] and totals[c] < totals[best]:
            best = c
    return best, totals[best] - totals[colors[v]]


@serial_kernel
def repair(
    starts: Reads[I64, "n + 1"],
    others: Reads[I64, "ends"],
    edges: Reads[I64, "ends"],
    costs: Reads[F64, "n, k"],
    raises: Reads[F64, "count"],
    work: int,
    fines: Writes[F64, "edges"],
    colors: Writes[I64, "n"],
) -> bool:
    """Recolour vertices until no edge is violated, or ``work`` is spent. It needs two colours.

    An edge whose ends share a colour costs its *fine*. That is raised until one end is cheaper in
    another colour (Morris's breakout), and further by one of the random ``raises``. Fines never
    fall, so the search does not go round in circles. Return whether no edge is violated.
    """
    n, k = costs.shape
    queue, waiting, totals = np.empty(n, np.int64), np.empty(n, np.bool_), np.empty(k)
    for v in range(n):
        queue[v], waiting[v] = v, True
    head, count, moves = 0, n, 0
    while count and work > 0:
        v, clash = queue[head], -1
        for at in range(starts[v], starts[v + 1]):
            if colors[others[at]] == colors[v]:
                clash = at
                break
        work -= 1 + starts[v + 1] - starts[v]
        if clash < 0:
            waiting[v], head, count = False, (head + 1) % n, count - 1
            continue
        u = others[clash]
        color, regret = _best_other(starts, others, edges, costs, fines, colors, v, totals)
        other, rival = _best_other(starts, others, edges, costs, fines, colors, u, totals)
        if rival < regret:
            v, color, regret = u, other, rival
        if regret >= 0.0:
            fine = fines[edges[clash]] + regret + raises[moves % len(raises)]
            fines[edges[clash]] = min(fine, HIGHEST_COST)
        colors[v], moves = color, moves + 1
        if not waiting[v]:
            queue[(head + count) % n], waiting[v], count = v, True, count + 1
        first = queue[head]  # goes to the back, or one hard spot would take all the work
        queue[(head + count) % n], head = first, (head + 1) % n
        work -= 4 * k + starts[u + 1] - starts[u]
    return not count


@serial_kernel
def peel(
    starts: Reads[I64, "n + 1"], others: Reads[I64, "ends"], k: int, peeled: Writes[I64, "n"]
) -> int:
    """Remove vertices with under ``k`` neighbours until none is left. List and count them.

    However the rest are coloured, these can be put back in reverse order and each find a colour.
    """
    degrees, count = np.empty(len(peeled), np.int64), 0
    for v in range(len(peeled)):
        degrees[v] = starts[v + 1] - starts[v]
        if degrees[v] < k:
            peeled[count], count = v, count + 1
    done = 0
    while done < count:
        for at in range(starts[peeled[done]], starts[peeled[done] + 1]):
            degrees[others[at]] -= 1
            if degrees[others[at]] == k - 1:
                peeled[count], count = others[at], count + 1
        done += 1
    return count


class Backtracking(NamedTuple):
    """A search that can be resumed. Arrays have an entry for each vertex, unless noted."""

    order: Reads[I64, "searched"]
    """The vertices to search over, by rising priority."""
    ranks: Reads[I64, "n"]
    """Positions in ``order``, or -1."""
    peeled: Reads[I64, "rest"]
    """The other vertices, from ``peel``."""
    colors: Writes[I64, "n"]
    """-1 at first."""
    blocked: Writes[I32, "n, k"]
    """(vertices, k): neighbours with each colour. This and the rest are 0 at first."""
    saturation: Writes[I64, "n"]
    """How many different colours the neighbours have."""
    tournament: Writes[I64, "2 * n"]
    """Two entries for each vertex: a tree of maxima that finds the next one to colour."""
    path: Writes[I64, "n"]
    """The vertex that was coloured at each depth."""
    used: Writes[I64, "n + 1"]
    """The colours in use at each depth, with a spare entry."""
    visited: Writes[I64, "n"]
    """1 + the depth at which the vertex's component began."""
    cursor: Writes[I64, "3"]
    """The depth, the depth at which this component began, and whether the search has begun."""


@routine
def _rank(state: Backtracking, v: int) -> None:
    """Update the priority of ``v`` in the tournament: saturation, then rank; 0 once coloured."""
    n, tree = len(state.ranks), state.tournament
    if state.ranks[v] >= 0:
        at = n + v
        tree[at] = 1 + state.saturation[v] * n + state.ranks[v] if state.colors[v] < 0 else 0
        while at > 1:
            at //= 2
            tree[at] = max(tree[2 * at], tree[2 * at + 1])


@routine
def _paint(starts: I64, others: I64, state: Backtracking, v: int, color: int) -> None:
    """Colour a blank vertex, or blank a coloured one with ``color`` -1."""
    c, change = (color, 1) if color >= 0 else (state.colors[v], -1)
    state.colors[v] = color
    _rank(state, v)
    for at in range(starts[v], starts[v + 1]):
        u = others[at]
        state.blocked[u, c] += change
        if state.blocked[u, c] == max(change, 0):
            state.saturation[u] += change
            if state.colors[u] < 0:
                _rank(state, u)


@serial_kernel
def backtrack(
    starts: Reads[I64, "n + 1"], others: Reads[I64, "ends"], work: int, state: Backtracking
) -> int:
    """Search all colourings, always taking the most constrained vertex next (Brélaz's DSATUR).

    Colours not yet in use are alike, so only one of them is tried.
    """
    n, k = state.blocked.shape
    depth, floor, blank = state.cursor[0], state.cursor[1], signed(-1)
    if not state.cursor[2]:
        for v in state.order:
            _rank(state, v)
    # A call stops only here, before choosing a vertex, so the cursor is enough to resume.
    while state.tournament[1] and work > 0:
        v = state.path[depth] = state.order[(state.tournament[1] - 1) % n]
        if state.saturation[v] == 0:  # a new component: recolouring earlier ones cannot help it
            floor, state.used[depth] = depth, 0
        state.visited[v], color = floor + 1, signed(0)
        while True:
            limit = min(k, state.used[depth] + 1)
            while color < limit and state.blocked[v, color]:
                color += 1
            work -= k + 8 * (1 + starts[v + 1] - starts[v])
            if color < limit:
                break
            if depth == floor:
                state.cursor[1] = floor
                return IMPOSSIBLE
            depth -= 1
            v = state.path[depth]
            color = state.colors[v] + 1
            _paint(starts, others, state, v, blank)
        _paint(starts, others, state, v, color)
        state.used[depth + 1] = max(state.used[depth], color + 1)
        depth += 1
    state.cursor[0], state.cursor[1], state.cursor[2] = depth, floor, 1
    if state.tournament[1]:
        return UNDECIDED
    for last in range(len(state.peeled) - 1, -1, -1):
        v, color = state.peeled[last], signed(0)
        while state.blocked[v, color]:
            color += 1
        _paint(starts, others, state, v, color)
    return FOUND


@serial_kernel
def swap_chains(
    starts: Reads[I64, "n + 1"],
    others: Reads[I64, "ends"],
    costs: Reads[F64, "n, k"],
    first: int,
    stop: int,
    seen: Writes[Bools, "n, k"],
    chain: Writes[I64, "n"],
    colors: Writes[I64, "n"],
) -> int:
    """Lower the cost of a proper colouring, from vertices ``first`` to ``stop``. Count the swaps.

    A vertex takes a colour that it prefers, its neighbours of that colour take its old one, and
    so on (a Kempe chain). ``seen[v, c]`` says that this sweep has weighed ``v`` going to ``c``.
    """
    k, swaps = costs.shape[1], 0
    for v in range(first, stop):
        for b in range(k):
            a = colors[v]
            if a == k or seen[v, b] or not costs[v, b] < costs[v, a]:
                continue
            chain[0], seen[v, b], size, done, change, whole = v, True, 1, 0, 0.0, True
            colors[v] = ~a  # the complement marks a member of the chain, and keeps its colour
            while done < size:
                u, done = chain[done], done + 1
                target = a + b - ~colors[u]
                change += costs[u, target] - costs[u, ~colors[u]]
                for at in range(starts[u], starts[u + 1]):
                    w = others[at]
                    if colors[w] == target:
                        if seen[w, a + b - target]:  # weighed before: again would be quadratic
                            whole = False
                        else:
                            chain[size], size = w, size + 1
                            seen[w, a + b - target], colors[w] = True, ~target
            swap = whole and change < 0.0
            for i in range(size):
                colors[chain[i]] = a + b - ~colors[chain[i]] if swap else ~colors[chain[i]]
            swaps += swap
    return swaps


@serial_kernel
def readmit(
    starts: Reads[I64, "n + 1"],
    others: Reads[I64, "ends"],
    costs: Reads[F64, "n, k"],
    colors: Writes[I64, "n"],
) -> None:
    """Give each dropped vertex its cheapest colour that no neighbour has, if there is one."""
    n, k = costs.shape
    taken_for = np.empty(k + 1, np.int64)
    for c in range(k + 1):
        taken_for[c] = -1
    for v in range(n):
        if colors[v] == k:
            for at in range(starts[v], starts[v + 1]):
                taken_for[colors[others[at]]] = v
            for c in range(k):
                if taken_for[c] != v and (colors[v] == k or costs[v, c] < costs[v, colors[v]]):
                    colors[v] = c


@serial_kernel
def drop(
    starts: Reads[I64, "n + 1"],
    others: Reads[I64, "ends"],
    weights: Reads[F64, "n"],
    order: Reads[I64, "count"],
    ahead: Reads[F64, "count"],
    room: float,
    spare: float,
    k: int,
    colors: Writes[I64, "n"],
) -> None:
    """Drop vertices in ``order`` while they fit in ``room``, and never two neighbours.

    Rows outside the graph, of total weight ``spare``, fill the rest of the room. Weight
    ``ahead[i]`` of them is costlier than ``order[i]``, so goes first, unless they are too few.
    """
    for i in range(len(order)):
        v = order[i]
        fits = weights[v] + (ahead[i] if room <= spare else 0.0) <= room
        for at in range(starts[v], starts[v + 1]):
            fits &= colors[others[at]] != k
        if fits:
            colors[v], room = k, room - weights[v]
