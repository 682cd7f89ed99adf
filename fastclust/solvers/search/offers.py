"""Which swaps to try: places where a centre would gain much, and centres that are little needed."""

import numpy as np

from fastclust.backends import Trial
from fastclust.engine.problem import Problem
from fastclust.solvers.discrete.choice import HUGE, powered
from fastclust.solvers.search.dropping import cost_to_keep
from fastclust_kernels.arrays import F64, I64, Bools
from fastclust_kernels.search.neighbourhoods import removal_losses

_DRAWS = 6  # for each new place: fewer miss small clusters among many columns
_NOISE = 0.2  # in the logarithm of a centre's loss, so that rounds differ
_REUSE = 0.4 * np.arange(16)  # added to that logarithm, for each further swap that moves a centre
_DOUBT = 4.0  # a loss may be overstated: at 1 some optima are missed, and from 2 none


def _least_needed(losses: F64, count: int, rng: np.random.Generator) -> I64:
    """The centres that ``count`` swaps move. One may get several of them."""
    noise = _NOISE * rng.standard_normal((len(losses), len(_REUSE)))
    ranks: F64 = np.log(np.maximum(losses, 1e-300))[:, None] + _REUSE + noise
    return ranks.argpartition(count - 1, axis=None)[:count] // len(_REUSE)


class Offers:
    """Draws swaps for one solution.

    A centre's *loss* is what doing without it would cost. Its rows join the neighbours, or they are
    dropped, and then as much weight of outliers must be kept. That is cheap if the centre moves
    among outliers and serves them, so such swaps have losses of their own.
    """

    def __init__(self, problem: Problem, best: Trial) -> None:
        self._problem, self.best, merging = problem, best, np.empty(problem.k)
        removal_losses(
            problem.data.weights, problem.power, best.centers, best.sizes, best.labels, best.first,
            best.second, best.threshold, merging,
        )  # fmt: skip
        self._losses = self._losses_among_outliers = merging
        if problem.m:
            far = np.flatnonzero(best.first >= best.threshold)
            costs = np.minimum(powered(best.first[far], problem.power), HUGE)
            keeping = cost_to_keep(best.sizes, costs, problem.data.row_weights[far], problem.m)
            serving = np.where(keeping < np.inf, best.sizes * costs.min(initial=HUGE), np.inf)
            self._losses = np.minimum(merging, keeping - best.costs)
            self._losses_among_outliers = np.minimum(merging, serving - best.costs)

    @property
    def are_hopeless(self) -> bool:
        """Whether every centre is worth far more than a new one, even if that served two clusters.

        With outliers, a tighter cluster may lie among them, which would gain without such a limit.
        """
        most = min(self.best.cost, 2 * float(self.best.costs.max()))
        return not self._problem.m and (self._problem.k == 1 or self._losses.min() > _DOUBT * most)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[I64, F64]:
        """The centres to move and their new places; none if no cost is left."""
        places, outlying = self._places(count, rng)
        movers = np.empty(len(places), np.int64)
        for these, losses in ((~outlying, self._losses), (outlying, self._losses_among_outliers)):
            if wanted := int(these.sum()):
                movers[these] = _least_needed(losses, wanted, rng)
        return movers, places

    def _places(self, count: int, rng: np.random.Generator) -> tuple[F64, Bools]:
        """New places, each the best of a few draws, and which of them are at outliers."""
        problem, best = self._problem, self.best
        sampler = problem.sampler_at(best.first, best.threshold)
        rows = sampler.draw(count * _DRAWS, rng)
        if not len(rows):
            return best.centers[:0], np.empty(0, np.bool_)
        if problem.m:  # outliers take most of those draws, and would hide a small kept cluster
            kept = np.where(best.first <= best.threshold, best.first, 0.0)
            more = problem.sampler_at(kept, best.threshold).draw(len(rows), rng)
            rows = np.column_stack([rows, more]).ravel() if len(more) else rows
        # In many dimensions a row is far from every other, so a split stops short of it.
        homes, outlying = best.centers[best.labels[rows]], best.first[rows] > best.threshold
        short = np.maximum(0.8 - 1.1 * rng.random(len(rows)), 0.0) * ~outlying
        places = problem.centers_at(rows)
        places += short[:, None] * (homes - places)
        gains = sampler.gains(places).reshape(count, -1)
        chosen = gains.argmax(axis=1) + np.arange(0, len(rows), gains.shape[1])
        return places[chosen], outlying[chosen]
