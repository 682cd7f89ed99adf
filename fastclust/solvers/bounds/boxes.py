"""A lower bound for free centres in few dimensions, by spatial branch and bound.

For any multipliers, no k centres cost less than the multipliers' trimmed sum, less k times the
largest Lagrangian gain of a centre at any point. The multipliers are fitted against a growing pool
of the gain's local maxima, and its maximum over all space is then bounded by splitting boxes.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, minimize

from fastclust.backends import Cut
from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.bounds.group import Group
from fastclust.solvers.discrete.choice import Choice, Standing, powered
from fastclust.solvers.discrete.lagrangian import relax
from fastclust.support.work import SCALAR, calls
from fastclust_kernels.arrays import F64, I64, frozen
from fastclust_kernels.discrete.multipliers import Relaxation
from fastclust_kernels.discrete.spatial_bound import bound_boxes, soft_maximum
from fastclust_kernels.layout import HIGHEST_COST
from fastclust_kernels.trim.total import trim

Survey = Callable[[F64, F64], tuple[F64, F64]]
"""From the corners of boxes to a bound on the gain within each, and the point where that peaks."""

MOST_COLUMNS = 8
"""Beyond these, boxes are slow and prove little."""
_MAIN_SHARE = 0.98  # of the cost: wider rows are bounded by their main columns, if few hold this
_REACH = 1e4  # times the extent of the served rows

# Each of these buys a closer bound with time.
_ROUNDS = 12  # of fitting the multipliers and renewing the pool
_CLIMBS = 6  # steps from a point towards a local maximum
_POOL_PER_CENTRE = 48
_BOXES_PER_PASS = 100  # of the budget
# These are shares of the mean cluster's cost.
_SOFTEST, _HARDEST = 0.03, 1e-3  # the smoothing of the maximum: softer is easier, but looser
_TOLERANCE = 5e-4  # what the bound gives away so that the splitting ends


def _surveyor(group: Group, X: F64, multipliers: F64) -> Survey:
    weights, power = group.weights, group.problem.power

    def survey(lows: F64, highs: F64) -> tuple[F64, F64]:
        bounds, peaks = np.empty(len(lows)), np.empty(lows.shape)
        for part in calls(len(lows), 3 * SCALAR * X.size):
            group.check_in()
            bound_boxes(
                X, weights, multipliers, power, lows[part], highs[part], bounds[part], peaks[part]
            )
        return np.nan_to_num(bounds, nan=np.inf, posinf=np.inf), peaks

    return survey


def _climb(survey: Survey, points: F64) -> F64:
    for _ in range(_CLIMBS):
        points = survey(points, points)[1]
    return points


def _fit_multipliers(
    relaxed: Relaxation, multipliers: F64, most: F64, cost: float, softness: float, steps: int
) -> F64:
    """Maximise the bound over a pool, smoothed, by L-BFGS in variables of similar effect."""
    weights, k = relaxed.weights, relaxed.k
    units = cost * np.sqrt(relaxed.strides / weights / weights.sum())

    def loss(scaled: F64) -> tuple[float, F64]:
        trial, slope = scaled * units, np.zeros(len(units))
        largest = soft_maximum(relaxed.lists, weights, trial, softness * cost / k, slope)
        return (k * largest - (weights * trial).sum()) / cost, (k * slope - weights) * units / cost

    found = minimize(
        loss, np.minimum(multipliers, most) / units, jac=True, method="L-BFGS-B",
        bounds=Bounds(0.0, most / units), options={"maxfun": steps, "ftol": 0, "gtol": 0},
    )  # fmt: skip
    fitted: F64 = found.x * units
    return fitted


def _largest_gain(survey: Survey, X: F64, enough: float, slack: float, boxes: int) -> float:
    """Split the boxes with the highest bounds, until those are within ``slack`` of a true value."""
    lows, highs = X.min(axis=0, keepdims=True), X.max(axis=0, keepdims=True)
    bounds = np.array([math.inf])
    while boxes > 0 and len(bounds):
        order = np.argsort(-bounds, kind="stable")
        top, rest = np.split(order, [max(64, len(order) // 8)])
        low, high = np.tile(lows[top], (2, 1)), np.tile(highs[top], (2, 1))
        first, axes = np.arange(len(top)), (highs[top] / 2 - lows[top] / 2).argmax(axis=1)
        high[first, axes] = low[first + len(top), axes] = (
            low[first, axes] / 2 + high[first, axes] / 2
        )
        halves, peaks = survey(low, high)
        promising = np.clip(np.nan_to_num(peaks), low, high)[np.argsort(-halves)[:8]]
        enough = max(enough, survey(promising, promising)[0].max())
        bounds = np.append(bounds[rest], np.minimum(halves, np.tile(bounds[top], 2)))
        alive = bounds > enough + slack
        lows, highs = np.vstack([lows[rest], low])[alive], np.vstack([highs[rest], high])[alive]
        bounds, boxes = bounds[alive], boxes - len(low)
    return float(bounds.max(initial=enough + slack))


def _limits(near: Standing, multipliers: F64, weights: F64) -> F64:
    """How high each multiplier may go in one round, since the pool was found for these ones."""
    dropped = ~Cut.at(near.threshold).keeps(near.least[:, 0])
    most = 1.3 * multipliers + 0.3 * np.average(multipliers[~dropped], weights=weights[~dropped])
    # The outliers keep the highest multipliers, so the trimmed sum is linear in the others.
    most[dropped] = most[~dropped].max()
    limits: F64 = np.minimum(most, near.least[dropped, 0].min(initial=np.inf))
    return limits


def _main_columns(group: Group) -> I64:
    """The columns to use, or none if too much of the cost lies outside ``MOST_COLUMNS`` of them.

    Leaving a column out shortens every distance, so the bound stays valid.
    """
    X = group.problem.data.whole().X
    if X.shape[1] <= MOST_COLUMNS:
        return np.arange(X.shape[1])
    near = np.flatnonzero(
        (group.costs > 0) & (group.costs < np.minimum(group.caps, group.threshold))
    )
    squares = np.square(X[near] - group.centers[group.labels[near]])
    parts = group.weights[near] * group.costs[near] @ (squares / squares.sum(axis=1, keepdims=True))
    order = np.argsort(-parts, kind="stable")
    count = 1 + int(np.searchsorted(np.cumsum(parts[order]), _MAIN_SHARE * parts.sum()))
    return np.sort(order[: count * (count <= MOST_COLUMNS)])


def _within_reach(X: F64, group: Group) -> F64:
    """Pull in absurdly far outliers, which no number of splits would separate from the rest.

    Clipping shortens every distance too.
    """
    served = X[(group.costs <= group.threshold) & (group.costs < group.caps)]
    if not len(served):
        return frozen(X)
    low, high = served.min(axis=0), served.max(axis=0)
    reach = _REACH * (high - low).max()
    return frozen(X.clip(low - reach, high + reach))


def box_bound(group: Group, budget: int) -> float:
    """Bound a group's cost with free Euclidean centres. It is 0 where boxes are of no use."""
    if not len(columns := _main_columns(group)):
        return 0.0
    problem, cost, k, power = group.problem, group.cost, group.problem.k, group.problem.power
    X = _within_reach(problem.data.whole().X[:, columns].astype(np.float64), group)
    rng, multipliers, centers = np.random.default_rng(0), np.empty(0), group.centers[:, columns]
    pool, caps = X[problem.data.draw_rows(12 * k + 64, rng)], np.minimum(group.caps, HIGHEST_COST)
    for softness in np.geomspace(_SOFTEST, _HARDEST, _ROUNDS):
        points = np.vstack([centers, pool])
        table = np.minimum(powered(EUCLIDEAN.distances(X, points), power), caps[:, None])
        choice = Choice.of(problem, table)
        near = choice.standing(np.arange(k))
        relaxed, dual = relax(choice, near, len(points))
        multipliers = multipliers if len(multipliers) else dual.multipliers
        most = np.minimum(relaxed.ceilings, _limits(near, multipliers, choice.weights)).clip(
            max=caps
        )
        multipliers = _fit_multipliers(
            relaxed, multipliers, most, cost, softness, 1 + budget // _ROUNDS
        )
        survey = _surveyor(group, X, multipliers)
        best = points[
            np.argsort(-survey(points, points)[0], kind="stable")[: _POOL_PER_CENTRE * k + 64]
        ]
        starts = X[problem.data.draw_rows(8 * k + 32, rng)]
        pool = np.vstack([best, _climb(survey, np.vstack([best[::3], centers, starts]))])
        pool = np.unique(pool, axis=0)
    multipliers = np.minimum(multipliers, trim(multipliers, group.weights, problem.m)[1])
    survey = _surveyor(group, X, multipliers)
    known = float(survey(pool, pool)[0].max())
    largest = _largest_gain(survey, X, known, _TOLERANCE * cost / k, _BOXES_PER_PASS * budget)
    return group.bound_at(multipliers, k * largest)
