"""Putting linked groups into k clusters so that no cannot-link is violated.

That is graph colouring, which is NP-complete from k = 3. Two searches take turns: a local one,
which finds cheap colourings of large graphs, and a complete one, which can prove there is none.
"""

from collections.abc import Iterator

import numpy as np

from fastclust.links import BudgetExhaustedError, ImpossibleConstraintsError, Links, name_pairs
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.discrete import coloring

_WORK_PER_CALL = 2 * 10**7
_RAISE, _RAISES = 0.2, 1021
_SWEEPS = 20


def _calls(work: int, least: int = 0) -> Iterator[int]:
    """Split work into calls that are short enough for Ctrl-C."""
    most = max(_WORK_PER_CALL, least)
    return (min(most, work - done) for done in range(0, work, most))


class Repair:
    """The local search, which starts from each group's cheapest cluster."""

    def __init__(self, links: Links, costs: F64, rng: np.random.Generator) -> None:
        self.links, self.rng = links, rng
        self.colors: I64 = costs.argmin(axis=1)
        regrets = costs - costs.min(axis=1, keepdims=True)
        gaps = np.where(regrets > 0, regrets, np.inf).min(axis=1)
        gaps = gaps[gaps < np.inf]
        unit = np.median(gaps) if len(gaps) else 1.0
        with np.errstate(over="ignore"):
            self.costs = np.minimum(regrets / unit, 1e100)
        self.fines = np.zeros(len(links.pairs))
        self.scan = costs.size + len(links.others)
        """The work of looking at everything once."""

    def run(self, work: int) -> bool:
        """Search on, and return whether ``colors`` is now proper."""
        links = self.links
        if self.costs.shape[1] == 1:
            return not len(links.pairs)
        return any(
            coloring.repair(
                links.starts, links.others, links.edges, self.costs,
                self.rng.exponential(_RAISE, _RAISES), share, self.fines, self.colors,
            )
            for share in _calls(work, 4 * self.scan)
        )  # fmt: skip


def _search_all(links: Links, k: int, fines: F64, work: int) -> I64 | None:
    """The complete search. It starts where fines are high, since any contradiction lies there."""
    n = links.n_groups
    peeled = np.empty(n, np.int64)
    peeled = peeled[: coloring.peel(links.starts, links.others, k, peeled)]
    degrees, ranks = np.diff(links.starts), np.full(n, -1)
    trouble = np.bincount(links.others, fines[links.edges], n)
    order = np.lexsort((degrees, trouble))
    order = order[~np.isin(order, peeled)]
    ranks[order] = np.arange(len(order))
    counters = (np.zeros(size, np.int64) for size in (n, 2 * n, n, n + 1, n, 3))
    state = coloring.Backtracking(
        order, ranks, peeled, np.full(n, -1), np.zeros((n, k), np.int32), *counters
    )
    for share in _calls(work):
        verdict = coloring.backtrack(links.starts, links.others, share, state)
        if verdict == coloring.FOUND:
            return state.colors
        if verdict == coloring.IMPOSSIBLE:
            involved = state.visited == state.cursor[1] + 1
            ends = links.groups[np.searchsorted(links.rows, links.pairs)]
            joins = (np.bincount(links.groups)[involved] > 1).any()
            raise ImpossibleConstraintsError(
                f"The constraints are impossible with n_clusters={k}: the cannot_link pairs "
                f"{name_pairs(links.pairs[involved[ends].all(axis=1)])} need more clusters"
                + (", given the rows that must_link joins to theirs." if joins else ".")
            )
    return None


def find_colors(links: Links, costs: F64, rng: np.random.Generator, budget: int) -> I64:
    """Return a proper colouring, or raise the error that says why there is none."""
    k, repair = costs.shape[1], Repair(links, costs, rng)
    turn, left = 64 * repair.scan, budget
    while left > 0:
        turn = min(turn, (left + 1) // 2)
        if repair.run(turn):
            return repair.colors
        if (colors := _search_all(links, k, repair.fines, turn)) is not None:
            return colors
        turn, left = 4 * turn, left - 2 * turn
    raise BudgetExhaustedError(
        f"No clustering that satisfies cannot_link was found within budget={budget:,}, though "
        f"one may exist. Raise budget or n_clusters={k}, or remove some pairs."
    )


def cheapen(links: Links, costs: F64, colors: I64) -> None:
    """Lower the cost of a proper colouring, in place. With two colours the result is optimal."""
    n, k = costs.shape
    chain, step = np.empty(n, np.int64), max(1, _WORK_PER_CALL // (8 * k))
    for _ in range(_SWEEPS):
        seen = np.zeros((n, k), bool)
        swaps = sum(
            coloring.swap_chains(
                links.starts, links.others, costs, first, min(n, first + step), seen, chain, colors
            )
            for first in range(0, n, step)
        )
        if not swaps:
            break
