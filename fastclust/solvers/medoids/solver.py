"""k-medoids with outliers: annealed swaps on a coreset, then better medoids from all rows."""

import math

import numpy as np

from fastclust.engine.coreset import coreset_size, draw_coreset
from fastclust.engine.problem import Problem
from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.discrete.choice import ALL, KEPT_COSTS, Choice, Standing, computed_costs
from fastclust.solvers.discrete.enumeration import best_columns
from fastclust.solvers.discrete.swaps import Swaps
from fastclust.solvers.medoids.bounded import BoundedChoice
from fastclust.solvers.medoids.recentre import Medoids, evaluate_medoids, recentre
from fastclust.support.stopping import stop_requested
from fastclust.support.work import slices
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.layout import HIGHEST_COST

# Each of these buys a lower cost with time.
_POOL_PER_CENTRE, _LEAST_POOL = 32, 128  # candidates that the swaps choose among at one time
_CORESET_ROWS = 2**14  # where distances are cheap enough to search on so many
_ENUMERATED_ROWS = 1200  # the most for branch and bound, which keeps all their costs
_POOL_WORK, _SWEEP_WORK = 5e8, 2e9  # the most for one pool's distances, and for those of all pairs
_BOUNDED_COLUMNS = 24  # that a lower bound gets through while a distance gets through one
_PHASES = 6  # the most pools in one cooling
_CHAIN_WORK = 1.6e7  # the least for each chain, times effort: one long chain is a little better
_MOST_CHAINS = 16
_ROUNDING = 1e-12  # of the cost


def _draw(masses: F64, count: int, rng: np.random.Generator) -> I64:
    """Draw rows by mass without replacement. Those with none come last."""
    with np.errstate(all="ignore"):
        arrivals = rng.exponential(size=len(masses)) / masses
    return np.argpartition(arrivals, count - 1)[:count]


def _choice(problem: Problem) -> Choice:
    if problem.metric is not EUCLIDEAN:
        return Choice.of(problem)
    if (n := problem.data.shape[0]) ** 2 > KEPT_COSTS:
        return BoundedChoice.among(problem)
    return Choice.of(problem, computed_costs(problem, ALL, np.arange(n)))


class _Search:
    """The best medoids so far of a problem in memory, and what is known of the other rows."""

    def __init__(self, problem: Problem, start: I64 | None, rng: np.random.Generator) -> None:
        self.problem, self.rng, self.choice = problem, rng, _choice(problem)
        (n, d), k, weights = problem.data.shape, problem.k, self.choice.weights
        self.eligible = np.flatnonzero(weights)
        self.best = self.choice.standing(_draw(weights, k, rng) if start is None else start)
        self.changes = np.full(n, np.inf)
        affordable = max(4 * k, int(_POOL_WORK / (n * problem.metric.work(d))), _LEAST_POOL)
        self.pool_size = min(max(_POOL_PER_CENTRE * k, _LEAST_POOL), affordable)
        self.rounds = 0

    def pool(self, around: Standing) -> I64:
        """The medoids, the rows that last came closest to replacing one, and fresh draws."""
        rows, share = self.eligible, self.pool_size // 3
        if len(rows) > 1.5 * self.pool_size:
            weights, costs = self.choice.weights, np.minimum(around.least[:, 0], around.threshold)
            promising = np.argpartition(self.changes, share)[:share]
            promising = promising[np.isfinite(self.changes[promising])]
            masses = weights * (costs + around.cost / weights.sum())
            rows = np.append(promising, _draw(masses, self.pool_size - len(promising), self.rng))
            rows = rows[weights[rows] > 0]
        return np.union1d(around.chosen, rows)

    def offer(self, chosen: I64) -> float:
        """Keep these medoids if they are no worse, and return the share of the cost saved."""
        before = self.best
        if not np.array_equal(chosen, before.chosen):
            found = self.choice.standing(chosen)
            self.best = found if found.cost <= before.cost else before
        self.rounds += 1
        self.problem.report("swaps", self.rounds, self.best.cost)
        return 1 - self.best.cost / before.cost

    def keep(self, swaps: Swaps, pool: I64) -> float:
        self.changes[pool] = swaps.changes
        return self.offer(swaps.best)

    def descend(self, pool: I64) -> float:
        if self.best.cost == 0:
            return 0.0
        swaps = Swaps(self.choice, self.best, pool, self.rng)
        swaps.descend()
        return self.keep(swaps, pool)

    def anneal(self, work: float, chains: int) -> None:
        """Anneal from the best medoids. A long run draws a new pool a few times on the way."""
        n, current = len(self.changes), self.best
        phases = int(np.clip(work / (6 * n * min(n, self.pool_size)), 1, _PHASES))
        for phase in range(phases):
            if self.best.cost == 0 or stop_requested():
                return
            pool = self.pool(current)
            swaps = Swaps(self.choice, current, pool, self.rng)
            if phase == 0:
                swaps.descend()
                hot, cold = swaps.temperatures()
                fall = (cold / hot) ** (1 / phases) if hot else 0.0
            swaps.anneal(hot, hot * fall, work / phases, chains)
            hot *= fall
            if phase < phases - 1:
                current = self.choice.standing(swaps.current)
            else:
                swaps.descend()
            self.keep(swaps, pool)

    def enumerate(self, effort: float) -> None:
        """Look for better medoids among all rows by branch and bound."""
        pool = np.union1d(self.best.chosen, self.eligible)
        table = np.minimum(self.choice.costs(ALL, pool), HIGHEST_COST)
        start = np.searchsorted(pool, self.best.chosen)
        self.offer(pool[best_columns(self.problem, table, start, None, effort).columns])

    def sweep(self) -> None:
        """Price every row's best swap, and search among the most promising, until none helps."""
        rows, gained = self.eligible, True
        while gained and self.best.cost > 0:
            changes = self.choice.prices(self.best, rows)
            order = rows[changes.argsort(kind="stable")]
            hopeful = np.count_nonzero(changes < -_ROUNDING * self.best.cost)
            pools = (order[some] for some in slices(int(hopeful), self.pool_size))
            gained = any(self.descend(np.union1d(self.best.chosen, pool)) > 0 for pool in pools)


def _search_in_memory(
    problem: Problem, start: I64 | None, rng: np.random.Generator, effort: float
) -> tuple[_Search, bool]:
    """Search a problem in memory. Also return whether every swap was tried at the end."""
    search, (n, d) = _Search(problem, start, rng), problem.data.shape
    while search.descend(search.pool(search.best)) > 0.5:
        pass
    # Slow cooling pays more than restarts do. A small problem needs, and gets, few sweeps.
    cycles, work = math.ceil(effort**0.2), effort * n * min(max(n * n / 700, 600), 16_000)
    chains = int(np.clip(work / max(1.0, effort) / _CHAIN_WORK, 1, _MOST_CHAINS))
    for _ in range(cycles):
        search.anneal(work / cycles, chains)
    if effort >= 4 and n <= _ENUMERATED_ROWS and search.best.cost > 0:
        search.enumerate(effort / 20)
    columns = d // _BOUNDED_COLUMNS if isinstance(search.choice, BoundedChoice) else d
    if thorough := n * n <= max(KEPT_COSTS, _SWEEP_WORK * effort / problem.metric.work(columns)):
        search.sweep()
    return search, thorough


def _coreset(problem: Problem, rng: np.random.Generator, effort: float) -> Problem:
    work = _POOL_PER_CENTRE * problem.k * problem.metric.work(problem.data.shape[1])
    size = max(coreset_size(problem.k, effort), int(min(_CORESET_ROWS, _POOL_WORK / work)))
    return draw_coreset(problem, rng, size)


def _led_by(rows: I64, coreset: Problem, problem: Problem) -> Problem:
    """The coreset with some of the problem's rows in front, without weight."""
    held = np.arange(coreset.data.shape[0])
    weights = np.append(np.zeros(len(rows)), coreset.data.row_weights)
    return problem.on_rows(np.append(rows, coreset.sources(held)), weights, coreset.m)


def medoids(
    problem: Problem, rng: np.random.Generator, effort: float = 1.0, start: I64 | None = None
) -> Medoids:
    """Find k rows of low trimmed cost, never worse than ``start``. There is no guarantee.

    The search computes the distances from the coreset's rows to a few pools of about 32 k
    candidates, and keeps about 128 of them for each row.
    """
    coreset, first = _coreset(problem, rng, effort), start
    whole = coreset.data.shape == problem.data.shape
    if start is not None and not whole:
        coreset, first = _led_by(start, coreset, problem), np.arange(problem.k)
    search, thorough = _search_in_memory(coreset, first, rng, effort)
    solution = evaluate_medoids(problem, coreset.sources(search.best.chosen))
    if start is not None:
        solution = min(solution, evaluate_medoids(problem, start), key=lambda found: found.cost)
    if not (whole and thorough):
        solution = recentre(problem, solution, coreset, rng, effort)
    return solution.replace(n_iter=search.rounds)
