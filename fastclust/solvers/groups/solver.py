"""Fitting and labelling groups: a compiled job for each, which threads take as they come free.

A group that is large enough to fill all threads goes through the default solver, as does one whose
costs overflow or underflow. Every group starts from the same seed, so its result depends on no
other group, nor on how they are numbered.
"""

import functools
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastclust.backends import Cut
from fastclust.data import InMemory
from fastclust.data.intake import as_weights
from fastclust.data.magnitudes import check_magnitudes
from fastclust.engine.descent import as_published
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.solution import Solution
from fastclust.solvers.column import is_one_column, solve_column
from fastclust.solvers.groups.plan import GIANT, plan_groups
from fastclust.solvers.groups.rows import Grouped
from fastclust.solvers.search.solver import search
from fastclust.support.work import EXACT, scan_work, sparing_threads
from fastclust_kernels.arrays import F64, I32, Floats
from fastclust_kernels.groups import fit, label
from fastclust_kernels.search.descent import passes

Lift = Callable[[Problem, Solution], float]
"""The threshold for new rows after an ordinary fit."""


class Fitted(NamedTuple):
    centers: Floats
    """(groups, k, d). Those that a group has no rows for come last, and hold NaN."""
    labels: I32
    """By position."""
    costs: F64
    thresholds: F64
    """The distance beyond which a group's new rows are outliers."""


def _heaviest(rows: Grouped, groups: Any, k: int) -> F64:
    """The weight of the k heaviest rows in each of some groups."""
    sizes = rows.sizes[groups]
    owners = np.repeat(np.arange(len(sizes)), sizes)
    ranks = np.arange(len(owners)) - (np.cumsum(sizes) - sizes)[owners]
    at = rows.starts[groups][owners] + ranks
    weights = rows.weights[(rows.order[at] if len(rows.order) else at) % len(rows.weights)]
    top = weights[np.lexsort((-weights, owners))] * (ranks < k)
    return np.bincount(owners, top, len(sizes)).astype(np.float64)


def outlier_weights(rows: Grouped, n_outliers: float, k: int) -> F64:
    """The weight that each group drops, for a count or a share. It never takes the last k rows.

    Whole weights stand for repeated rows. With others, a share is not rounded or limited, and a
    count leaves as much as the k heaviest rows weigh.
    """
    totals, whole = rows.sizes.astype(np.float64), np.ones(len(rows.sizes), bool)
    if n_outliers and len(weights := rows.weights):
        totals = rows.reduce(np.add, weights)
        whole = rows.reduce(np.logical_and, weights == np.rint(weights))
    if not isinstance(n_outliers, Integral):
        asked = float(n_outliers) * totals
        rounded = np.minimum(np.floor(asked + 0.5), totals - k).clip(0)
        return np.asarray(np.where(whole, rounded, asked))
    spared = np.full(len(totals), float(k))
    if not whole.all():
        spared = np.where(whole, k, k * rows.reduce(np.maximum, rows.weights))
        close = np.flatnonzero(~whole & (n_outliers > totals - spared))
        spared[close] = _heaviest(rows, close, k)
        spared = np.where(whole | (totals - spared > 1e-12 * totals), spared, totals)
    limited: F64 = (totals - spared).clip(0, float(n_outliers))
    return limited


def _fit_alone(
    rows: Grouped, group: int, m: float, effort: float, seed: int, lift: Lift | None, into: Fitted
) -> None:
    X, weights = rows.rows(group), rows.weights_of(group)
    data = InMemory(X, as_weights(weights, len(X)) if len(weights) else weights)
    problem = Problem(data, min(into.centers.shape[1], len(X)), m)
    run = functools.partial(search, problem, np.random.default_rng(seed), effort=effort)
    try:
        check_magnitudes(data)
        centers = (solve_column(problem, effort, run) if is_one_column(problem) else run()).centers
        solution = evaluate_repaired(problem, as_published(problem, centers.copy()))
    except ValueError as error:
        raise ValueError(f"In {rows.name(group)}: {error}") from None
    if len(solution.empty):
        centers = solution.centers[np.sort(np.unique(solution.centers, True, axis=0)[1])]
        solution = (problem := problem.replace(k=len(centers))).evaluate(centers)
    into.centers[group, : problem.k], into.costs[group] = solution.centers, solution.cost
    into.labels[rows.positions(group)] = problem.labels(solution)
    into.thresholds[group] = lift(problem, solution) if lift else np.inf


def fit_groups(
    rows: Grouped, k: int, outliers: F64, effort: float, seed: int, lift: Lift | None
) -> Fitted:
    count, d = len(rows.sizes), rows.X.shape[-1]
    plans, figures = (
        plan_groups(rows.sizes, d, k, outliers, effort),
        np.full((count, fit.FIGURES), np.nan),
    )
    fitted = Fitted(
        np.full((count, k, d), np.nan, rows.dtype), np.empty(rows.starts[-1], np.int32),
        figures[:, fit.COST], figures[:, fit.THRESHOLD],
    )  # fmt: skip
    code = fit.callees(rows.dtype.name, d, swapping=d > 1 or bool(outliers.any()))
    for groups, flat, places in rows.batches(np.flatnonzero(~plans.giant), plans.work):
        with sparing_threads(plans.work[groups].sum()):
            fit.fit_group.for_each(
                len(groups), code, flat, places, rows.order, rows.weights, outliers,
                plans.table[groups], seed, int(bool(lift)), fitted.centers, fitted.labels, figures,
            )  # fmt: skip
    for group in np.flatnonzero(np.isnan(fitted.costs)).tolist():
        _fit_alone(rows, group, float(outliers[group]), effort, seed, lift, fitted)
    return fitted


def label_groups(rows: Grouped, centers: Floats, thresholds: F64) -> I32:
    """Each row's nearest centre of its group, or -1 beyond the threshold or without a group."""
    _, k, d = centers.shape
    labels = np.full(np.prod(rows.X.shape[:-1]), -1, np.int32)
    work, done = rows.sizes * scan_work(1, k + EXACT, d), (rows.sizes == 0).astype(np.int64)
    for groups, flat, places in rows.batches(
        np.flatnonzero(~done.astype(bool) & (work < GIANT)), work
    ):
        with sparing_threads(work[groups].sum()):
            label.label_group.for_each(
                len(groups), passes(rows.dtype.name)[0], flat, places, rows.order,
                centers[groups].astype(np.float64), thresholds, labels, done,
            )  # fmt: skip
    for group in np.flatnonzero(done == 0).tolist():
        own = centers[group, ~np.isnan(centers[group, :, 0])].astype(np.float64)
        problem = Problem(InMemory(rows.rows(group)), len(own))
        labels[rows.positions(group)] = problem.labels_at(own, Cut.at(thresholds[group]))
    return labels
