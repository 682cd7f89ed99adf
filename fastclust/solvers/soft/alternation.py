"""The loop of the soft methods: share the rows out, trim, sum, and update the components.

Only a score and a label are held for each row. A pass that scores the rows also sums those that
are safely short of the cut, so trimming adds a second look at the few rows near it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from fastclust.backends import Cut, Ranking
from fastclust.backends.cpu.ranking import ArrayRanking
from fastclust.backends.protocol import Band
from fastclust.data import Block, Data
from fastclust.engine.problem import Problem
from fastclust.engine.trimming import Rank, find_cut
from fastclust.support.limits import check_memory
from fastclust.support.work import (
    EXACT,
    rows_per_call,
    rows_per_table,
    slices,
    stripe_count,
    tables,
)
from fastclust_kernels.arrays import F64, I32, I64, Floats, frozen
from fastclust_kernels.runtime import threads
from fastclust_kernels.update import soft
from fastclust_kernels.update.soft import Components

_SUM_TABLES = 8  # tables' worth of partial sums: more fill more threads, where moments are large
_STRIPE_WORK = 2**21  # less would not repay a stripe's own partial sums
_CANCELLATION = 1e4  # a squared step this many times a variance leaves it twelve digits


def padded(points: F64) -> F64:
    """Points as the kernel takes its anchors."""
    k, d = points.shape
    result = np.zeros((k, d + -d % soft.WIDTH))
    result[:, :d] = points
    return result


def around(centers: F64, fuzziness: float) -> Components:
    """Components that share rows out by Euclidean distance."""
    centers = np.array(centers, np.float64, order="C")
    k, d = centers.shape
    return Components(
        centers, np.ones((k, d)), np.empty((0, 0, 0)), np.empty((0, d)), np.zeros(k),
        float(fuzziness), padded(centers),
    )  # fmt: skip


class Request(NamedTuple):
    """What a pass computes."""

    components: Components
    products: bool = False
    """Whether to sum the products of all pairs of columns, or only the squares."""
    below: float = 0.0
    """Rows that score less are summed at once."""

    @property
    def moments_shape(self) -> tuple[int, int, int]:
        k, d = self.components.centers.shape
        rows = d + d % 2 if self.products else 1
        return k, soft.SECOND + rows, self.components.anchors.shape[1]

    @property
    def work(self) -> int:
        """Multiply-adds for one row, at most."""
        return math.prod(self.moments_shape) + self.components.factors.size

    def same_as(self, other: "Request") -> bool:
        mine: Any = self.components
        others: Any = other.components
        return self[1:] == other[1:] and (mine is others or all(map(np.array_equal, mine, others)))


def _run(
    X: Floats, weights: F64, request: Request, shares: Floats | None = None
) -> tuple[F64, I32, F64]:
    """Return the scores, the labels and the moments of the rows that score below the limit."""
    shares = np.empty((0, 0), X.dtype) if shares is None else shares
    n, shape = len(X), request.moments_shape
    scores, labels = np.empty(n), np.empty(n, np.int32)
    if request.below > 0:
        most = max(4, rows_per_table(math.prod(shape) / _SUM_TABLES))
        parts = np.zeros(
            (min(most, stripe_count(n, max(256, _STRIPE_WORK // request.work))), *shape)
        )
    else:
        parts = np.zeros((min(threads.shares(), n), 0, 0, 0))
    for rows in slices(n, max(rows_per_call(EXACT * request.work), soft.WIDTH * len(parts))):
        soft.sweep(
            X[rows], weights[rows], request.components, request.below,
            scores[rows], labels[rows], shares[rows], parts,
        )  # fmt: skip
    return scores, labels, parts.sum(axis=0)


class _Rest(NamedTuple):
    """The moments of the rows that a pass summed, and the other rows with their scores."""

    request: Request
    moments: F64
    rows: I64
    scores: F64


class _Scores(NamedTuple):
    """Each row's score and label after a pass."""

    request: Request
    scores: F64
    labels: I32


def _recall(block: Block, key: str, request: Request) -> Any:
    """What the memo holds for this request. Anything older is freed, before more is allocated."""
    if key in block.memo and not block.memo[key].request.same_as(request):
        del block.memo[key]
    return block.memo.get(key)


def _pass(block: Block, request: Request) -> tuple[_Scores, _Rest | None]:
    scores, labels, moments = _run(block.X, block.weights, request)
    block.memo["scores"] = known = _Scores(request, scores, labels)
    if request.below == 0:
        return known, None
    rows = np.flatnonzero(scores >= request.below)
    # Small, so that it outlasts the scores where the memo is rationed.
    block.memo["rest"] = rest = _Rest(request, moments, rows, scores[rows])
    return known, rest


def _rank(block: Block, request: Request) -> Ranking:
    known = _recall(block, "scores", request) or _pass(block, request)[0]
    return ArrayRanking(block, known.labels, known.scores)


def ranking(components: Components) -> Rank:
    """A function, fit for ``data.map``, that gives a block's scores and labels."""
    return partial(_rank, request=Request(components))


def _moments(block: Block, request: Request, cut: Cut) -> F64:
    """The moments of a block's kept rows."""
    if request.below == math.inf:
        return _run(block.X, block.weights, request)[2]
    rest = None
    if 0 < request.below <= cut.threshold:
        rest = _recall(block, "rest", request) or _pass(block, request)[1]
    if rest is None:  # nothing was summed, or rows beyond the cut were
        scores = _rank(block, request).distances()
        rest = _Rest(request, np.zeros(request.moments_shape), np.arange(block.n), scores)
    cut, weights = cut.counted_from(block.start), block.weights_at(rest.rows)
    weights = cut.kept_weights(rest.scores, weights, rest.rows)
    near, weights = rest.rows[weights > 0], weights[weights > 0]
    total: F64 = rest.moments.copy()
    everything = request._replace(below=math.inf)
    for some in tables(len(near), block.X.shape[1]):
        total += _run(frozen(block.X[near[some]]), weights[some], everything)[2]
    return total


class Moments(NamedTuple):
    """What the kept rows give each component, when weighed by their shares."""

    masses: F64
    means: F64
    scatter: F64
    """Covariances about the means: (k, d, d), or their diagonals. Zero where there is no mass."""
    cost: float
    """The weighted sum of the kept rows' terms of the objective."""


def _centered(sums: F64, anchors: F64, d: int) -> Moments:
    masses, cost = sums[:, soft.TOTALS, soft.MASS], float(sums[0, soft.TOTALS, soft.COST])
    with np.errstate(over="ignore", invalid="ignore"):
        averages = sums[:, :, :d] / np.where(masses > 0, masses, 1.0)[:, None, None]
        steps, scatter = averages[:, soft.FIRST], averages[:, soft.SECOND : soft.SECOND + d]
        if sums.shape[1] == soft.SECOND + 1:
            scatter = np.maximum(scatter[:, 0] - steps**2, 0.0)
        else:
            scatter = np.tril(scatter) + np.tril(scatter, -1).mT
            scatter -= steps[:, :, None] * steps[:, None, :]
    if not (np.isfinite(scatter).all() and cost < soft.FARTHEST / 4):
        raise ValueError(
            "X has kept rows so far from every component that the sums overflow. "
            "Rescale X, or raise n_outliers to drop them."
        )
    return Moments(masses, anchors[:, :d] + steps, scatter, cost)


class Sweeper:
    """Makes trimmed passes over a problem, and remembers where the last cut lay."""

    def __init__(self, problem: Problem, products: bool = False) -> None:
        self.problem, self.products = problem, products
        self._band: Band | None = None

    def moments(self, components: Components, precise_to: float = math.inf) -> Moments:
        """Trim and sum. Variances below ``precise_to`` need not be resolved."""
        problem, d = self.problem, self.problem.data.shape[1]
        below = math.inf if problem.m == 0 else self._band[0] if self._band else 0.0
        request = Request(components, self.products, below)
        rank = partial(_rank, request=request)
        cut, self._band = find_cut(problem.data, rank, problem.m, self._band)
        found = _centered(problem.total(_moments, request, cut), components.anchors, d)
        variances = found.scatter.diagonal(0, 1, 2) if self.products else found.scatter
        steps = found.means - components.anchors[:, :d]
        if (steps**2 / _CANCELLATION > np.abs(variances) + precise_to).any():
            # A long step cancels the digits of the variance, so sum again about the new means.
            request = request._replace(components=components._replace(anchors=padded(found.means)))
            found = _centered(problem.total(_moments, request, cut), found.means, d)
        return found


class Model(Protocol):
    @property
    def components(self) -> Components: ...


M = TypeVar("M", bound=Model)
Update = Callable[[M, Moments], tuple[M, bool]]
"""From a model and its moments to the next model, and whether the change was negligible."""


def alternate(
    sweeper: Sweeper, model: M, update: Update[M], max_iter: int, precise_to: float = math.inf
) -> tuple[M, int, bool]:
    """Update until settled. Return the model, the number of passes and whether it settled."""
    step, settled = 0, False
    while step < max_iter and not settled:
        step += 1
        moments = sweeper.moments(model.components, precise_to)
        model, settled = update(model, moments)
        sweeper.problem.report("soft descent", step, moments.cost)
    return model, step, settled


def _shares(block: Block, components: Components) -> Floats:
    table = np.empty((block.n, len(components.centers)), block.X.dtype)
    _run(block.X, block.weights, Request(components), table)
    return table


def check_shares(data: Data, k: int, what: str, way_out: str) -> None:
    if not data.lazy:
        check_memory(data.shape[0] * k * data.dtype.itemsize, what, way_out)


def shares(data: Data, components: Components) -> Any:
    """The table of each row's share in each component, in the dtype of the rows."""
    k = len(components.centers)
    check_shares(data, k, "The table of probabilities", "Pass fewer rows at a time.")
    return data.per_row(_shares, components, dtype=data.dtype, width=k)
