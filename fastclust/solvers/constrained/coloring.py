"""Putting linked groups into k clusters so that no cannot-link is violated.

That is graph colouring, which is NP-complete from k = 3. Two searches take turns: a local one,
which finds cheap colourings of large graphs, and a complete one, which can prove there is none.
A colouring is *proper* if it violates no cannot-link.
"""

from collections.abc import Iterator

import numpy as np

from fastclust.links import BudgetExhaustedError, ImpossibleConstraintsError, Links, name_pairs
from fastclust.support.work import SCALAR, calls, rows_per_call
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.discrete import coloring
from fastclust_kernels.layout import FARTHEST

_STEP_WORK = 16 * SCALAR  # a step looks at one pair, which is a read from anywhere in memory
_MEAN_RAISE = 0.2  # of a typical regret: larger fines end a search sooner, at a higher cost
_RAISES = 1021  # random raises for one call to cycle through: more only take longer to draw
_FIRST_TURN = 64  # scans: a longer turn spares more graphs the complete search, but delays proofs
_TRY = 256  # scans for an optional colouring: more would rescue a few more starts, slowly
_SWEEPS = 20  # a cap on the time of one assignment; the next one carries on where this stopped


def _calls(steps: int, least: int = 0) -> Iterator[int]:
    """Split steps into calls that are short enough for Ctrl-C, but allow ``least`` in one."""
    most = max(rows_per_call(_STEP_WORK), least)
    return (min(most, steps - done) for done in range(0, steps, most))


class Repair:
    """The local search, which starts from each group's cheapest cluster.

    A group's *regret* is what a cluster costs it beyond its cheapest. Regrets are scaled so that
    a typical second choice has 1, and a violated pair's *fine* grows until it outweighs one.
    """

    def __init__(self, links: Links, costs: F64, rng: np.random.Generator) -> None:
        self.links, self.rng = links, rng
        self.colors: I64 = costs.argmin(axis=1)
        regrets = costs - costs.min(axis=1, keepdims=True)
        gaps = np.where(regrets > 0, regrets, np.inf).min(axis=1)
        gaps = gaps[gaps < np.inf]
        unit = np.median(gaps) if len(gaps) else 1.0
        with np.errstate(over="ignore"):
            self.costs = np.minimum(regrets / unit, FARTHEST)  # fines rise to its square
        self.fines = np.zeros(len(links.pairs))
        self.scan = costs.size + len(links.others)
        """The steps that it takes to look at every cost and pair once."""

    def run(self, steps: int) -> bool:
        """Search on, and return whether ``colors`` now satisfies every cannot-link."""
        links = self.links
        if self.costs.shape[1] == 1:
            return not len(links.pairs)
        # Each call begins by checking every group, so it needs a few scans to get anywhere.
        return any(
            coloring.repair(
                links.starts, links.others, links.edges, self.costs,
                self.rng.exponential(_MEAN_RAISE, _RAISES), share, self.fines, self.colors,
            )
            for share in _calls(steps, 4 * self.scan)
        )  # fmt: skip


def _search_all(links: Links, k: int, fines: F64, steps: int) -> I64 | None:
    """The complete search: return a colouring, raise if there is none, or give up with None.

    It starts with the groups that the local search fined most, where a contradiction is likeliest.
    """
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
    for share in _calls(steps):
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
    turn, left = _FIRST_TURN * repair.scan, budget
    while left > 0:
        turn = min(turn, (left + 1) // 2)
        if repair.run(turn):
            return repair.colors
        if (colors := _search_all(links, k, repair.fines, turn)) is not None:
            return colors
        # The complete search starts again in each turn, so turns grow fast to waste little.
        turn, left = 4 * turn, left - 2 * turn
    raise BudgetExhaustedError(
        f"No clustering that satisfies cannot_link was found within budget={budget:,}, though "
        f"one may exist. Raise budget or n_clusters={k}, or remove some pairs."
    )


def try_colors(links: Links, costs: F64, rng: np.random.Generator, budget: int) -> I64 | None:
    """A short local search, for a caller that already has a proper colouring to fall back on."""
    repair = Repair(links, costs, rng)
    return repair.colors if repair.run(min(budget, _TRY * repair.scan)) else None


def cheapen(links: Links, costs: F64, colors: I64) -> I64:
    """Return a proper colouring that costs no more than this one. With two colours it is best."""
    (n, k), colors = costs.shape, colors.copy()
    chain = np.empty(n, np.int64)
    for _ in range(_SWEEPS):
        seen = np.zeros((n, k), bool)
        swaps = sum(
            coloring.swap_chains(
                links.starts, links.others, costs, run.start, min(n, run.stop), seen, chain, colors
            )
            for run in calls(n, _STEP_WORK * k * (1 + len(links.others) / n))
        )
        if not swaps:
            break
    return colors
