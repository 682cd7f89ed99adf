"""Descent and annealing by swaps, within a pool of candidates."""

import math

import numpy as np

from fastclust.solvers.discrete.choice import DEPTH, Choice, Standing
from fastclust.support.work import SCALAR, rows_per_call
from fastclust_kernels.arrays import I64
from fastclust_kernels.discrete import swap

_ENTRY_WORK = 3 * SCALAR  # reading an entry of a list, with its scattered updates
_HOT_SHARE = 0.4  # of the candidates whose rises set the first temperature: more roams further
_CHILL = 8  # the least rises over the last temperature: more ends closer to a plain descent
_STAGES, _STAGE_SWEEPS = 4, 1  # the most stages of one cooling, and the least sweeps in each
_CHAIN_SWEEPS = 5  # a shorter chain has no time to leave its start


class Swaps:
    """A search from ``start``, among sorted candidates that include it.

    Each row is listed by the candidates that are no farther than its fourth nearest centre at the
    start. So the first swap is priced exactly, and nearly all later ones. A row that no centre
    lists pays its cost to the farthest of the first centres.
    """

    def __init__(
        self, choice: Choice, start: Standing, pool: I64, rng: np.random.Generator
    ) -> None:
        k, ceilings = len(start.chosen), choice.ceilings(start.cost)
        radii = np.minimum(np.nextafter(start.least[:, -1], np.inf), ceilings)
        self._lists = choice.within(pool, radii)
        self._weights = choice.weights
        self._penalties = np.minimum(start.farthest, ceilings) if k >= DEPTH else ceilings
        self._m, self._pool, self._rng = choice.m, pool, rng
        self._order = rng.permutation(len(pool))
        self._chosen = np.searchsorted(pool, start.chosen)
        self._best, self._least = self._chosen.copy(), math.inf
        self.changes = np.full(len(pool), np.inf)
        """What each candidate's best swap would have added to the cost when last priced."""

    @property
    def sweep_work(self) -> int:
        """Roughly the entries read when every candidate is offered a swap."""
        return len(self._lists.rows) + 16 * len(self._pool)

    @property
    def best(self) -> I64:
        return self._pool[self._best]

    @property
    def current(self) -> I64:
        return self._pool[self._chosen]

    def _run(self, hot: float, cold: float, work: int, chains: int = 1) -> bool:
        """Run chains from the current choice, and go on from where the lowest of them ends."""
        orders = np.array(
            [self._rng.permutation(self._order) for _ in range(chains - 1)] + [self._order]
        )
        choices, prices = np.tile(self._chosen, (chains, 1)), np.tile(self.changes, (chains, 1))
        bests, outcomes = np.empty_like(choices), np.empty((chains, swap.OUTCOME))
        swap.swap_search.for_each(
            chains, *self._lists, self._weights, self._penalties, self._m, orders, hot, cold, work,
            self._rng.integers(2**62, size=chains), choices, bests, prices, outcomes,
        )  # fmt: skip
        best, last = outcomes[:, swap.LEAST_COST].argmin(), outcomes[:, swap.LAST_COST].argmin()
        if outcomes[best, swap.LEAST_COST] < self._least or not hot:
            self._best, self._least = bests[best], float(outcomes[best, swap.LEAST_COST])
        self._chosen, self.changes = choices[last], prices[last]
        return bool(outcomes[last, swap.ENDED])

    def descend(self) -> None:
        """Go back to the best choice, and swap while that lowers the cost."""
        self._chosen = self._best.copy()
        while True:
            before = self._least
            # Each call must have time to offer every candidate a swap.
            ended = self._run(0.0, 0.0, rows_per_call(_ENTRY_WORK) + self.sweep_work)
            if ended or not self._least < before:
                break

    def temperatures(self) -> tuple[float, float]:
        """Hot enough to move any centre, and too cold to move many, judged after a descent.

        Both come from the rises in cost that the candidates' best swaps would bring, so they suit
        any scale of cost and any number of rows to a cluster.
        """
        rises = np.sort(self.changes[np.isfinite(self.changes)])
        rises = rises[rises > 1e-9 * self._least]
        if not len(rises):
            return 0.0, 0.0
        cold = float(rises[: -(-len(self._best) // 2)].mean()) / _CHILL
        return max(float(rises[: math.ceil(_HOT_SHARE * len(rises))].mean()), 4 * cold), cold

    def anneal(self, hot: float, cold: float, work: float, chains: int) -> None:
        """Swap on from the current choice while the temperature falls from hot to cold.

        The work is divided among ``chains``, which run side by side. A few times on the way, all
        go on from the lowest of them, as in population annealing.
        """
        stages = math.ceil(work / rows_per_call(_ENTRY_WORK)) if cold > 0 else 0
        if stages and chains > 1:
            stages = max(stages, int(min(_STAGES, work / chains / self.sweep_work / _STAGE_SWEEPS)))
        for stage in range(stages):
            first, last = (hot * (cold / hot) ** (s / stages) for s in (stage, stage + 1))
            self._run(first, last, int(work / stages / chains), chains)


def after_swaps(
    choice: Choice, chosen: I64, candidates: int, sweeps: int, rng: np.random.Generator
) -> Standing:
    """Swap among all candidates, annealing for so many sweeps, while that gains much."""
    best, pool = choice.standing(chosen), np.arange(candidates)
    while best.cost > 0:
        swaps, before = Swaps(choice, best, pool, rng), best.cost
        swaps.descend()
        if sweeps:
            swaps.anneal(
                *swaps.temperatures(), sweeps * swaps.sweep_work, -(-sweeps // _CHAIN_SWEEPS)
            )
            swaps.descend()
        best = min(best, choice.standing(swaps.best), key=lambda standing: standing.cost)
        if not best.cost < 0.9 * before:  # also if both have overflowed
            break
    return best
