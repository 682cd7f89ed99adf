"""Limits on each cluster's kept weight, and the reasons why some can never be met."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclust.backends.cut import allowance
from fastclust.engine.problem import Problem
from fastclust.links import ImpossibleConstraintsError, Links
from fastclust.solvers.constrained.transport import TOLERANCE
from fastclust.support import parameters
from fastclust_kernels.arrays import F64


class Sizes(NamedTuple):
    lower: float
    upper: float

    def hold(self, sizes: F64) -> bool:
        slack = TOLERANCE * sizes.sum()
        return bool(self.lower - slack <= sizes.min() and sizes.max() <= self.upper + slack)

    def misfit(self, sizes: F64) -> F64:
        """How far each size lies outside the limits."""
        return np.maximum(0.0, np.maximum(sizes - self.upper, self.lower - sizes))

    def of_bins(self, k: int, m: float) -> tuple[F64, F64]:
        """The limits of ``k`` clusters, and of a bin for exactly ``m`` outliers if ``m > 0``."""
        lower, upper = (np.array([limit] * k + [m] * (m > 0), np.float64) for limit in self)
        return lower, upper

    def scaled(self, share: float) -> "Sizes":
        """The limits for a share of the weight. They are widened to whole numbers."""
        return Sizes(np.floor(self.lower * share), np.ceil(self.upper * share))


def _limit(name: str, value: Any, default: float, counts_rows: bool) -> float:
    if value is None or (isinstance(value, float) and value == default):
        return default
    limit = parameters.number(name, value)
    if counts_rows and 0 < limit < 1:
        raise ValueError(
            f"{name} is a number of rows, or their weight, and not a share: got {value}."
        )
    return limit


def _check_counts(sizes: Sizes, weights: F64, problem: Problem) -> None:
    """Some cluster gets at least its share of the sorted ``weights``, and some at most that."""
    what = f"of {len(weights):,} rows or must_link groups, one of n_clusters={problem.k} gets"
    few, many = len(weights) // problem.k, -(-len(weights) // problem.k)
    if not problem.m and (least := weights[:many].sum()) > sizes.upper + TOLERANCE * weights.sum():
        raise ImpossibleConstraintsError(
            f"size_max={sizes.upper:g} is impossible: {what} {many:,} or more, "
            f"which weigh at least {least:.13g}."
        )
    if (most := weights[::-1][:few].sum()) < sizes.lower - TOLERANCE * weights.sum():
        raise ImpossibleConstraintsError(
            f"size_min={sizes.lower:g} is impossible: {what} {few:,} or fewer, "
            f"which weigh at most {most:.13g}."
        )


def _check_whole_rows(sizes: Sizes, problem: Problem, links: Links) -> None:
    """Refuse limits that fail because rows and must-linked groups cannot be split."""
    weights = problem.data.row_weights.copy()
    groups = np.bincount(links.groups, weights[links.rows])
    weights[links.rows] = 0.0
    # Outliers can take a part of a free row, but only the whole of a group.
    least_kept = weights - problem.m
    weights[links.heads] = groups
    least_kept[links.heads] = np.where(groups > allowance(problem.m), groups, 0.0)
    if least_kept[row := least_kept.argmax()] > sizes.upper * (1 + TOLERANCE):
        joined = np.isin(links.groups, links.groups[links.rows == row]).sum() > 1
        what = (
            f"the rows that must_link joins to row {row} weigh" if joined else f"row {row} weighs"
        )
        raise ImpossibleConstraintsError(
            f"size_max={sizes.upper:g} is impossible: {what} {weights[row]:g}."
        )
    if sizes.lower > 0 and (count := np.count_nonzero(weights)) < problem.k:
        raise ImpossibleConstraintsError(
            f"size_min={sizes.lower:g} is impossible: only {count} rows or must_link groups "
            f"have any weight, for n_clusters={problem.k}."
        )
    if len(problem.data.weights) or links.n_groups:
        _check_counts(sizes, np.sort(weights[weights > 0]), problem)


def _unit(problem: Problem) -> float:
    """A weight of which every cluster's size is a multiple, or 0 if none is known."""
    weights = problem.data.weights
    if len(weights) and ((weights == (common := float(weights.max()))) | (weights == 0)).all():
        dropped = problem.m / common
        if abs(dropped - round(dropped)) <= TOLERANCE * dropped:
            return common
    return float(problem.data.counts_rows)


def as_sizes(size_min: Any, size_max: Any, problem: Problem, links: Links) -> Sizes:
    """Check the limits, and narrow them to sizes that whole rows can add up to."""
    whole, k, kept = problem.data.counts_rows, problem.k, problem.data.total_weight - problem.m
    lower = _limit("size_min", size_min, 0.0, whole)
    upper = _limit("size_max", size_max, math.inf, whole)
    if lower > upper:
        raise ImpossibleConstraintsError(f"size_min={size_min} is above size_max={size_max}.")
    least = most = kept / k
    if unit := _unit(problem):
        slack = 0.0 if whole else TOLERANCE * kept / k / unit
        lower, most = unit * np.ceil(np.array([lower, most]) / unit - slack)
        upper, least = unit * np.floor(np.array([upper, least]) / unit + slack)
    rows = f"a weight of {kept:,.12g}" if len(problem.data.weights) else f"{kept:,.0f} rows"
    what = f"n_clusters={k} clusters must share {rows}{' beside the outliers' * (problem.m > 0)}"
    if upper < most * (1 - TOLERANCE):
        raise ImpossibleConstraintsError(
            f"size_max={size_max} is impossible: {what}. "
            f"Raise size_max to {most:.13g} or more, or raise n_clusters."
        )
    if lower > least * (1 + TOLERANCE):
        raise ImpossibleConstraintsError(
            f"size_min={size_min} is impossible: {what}. "
            f"Lower size_min to {least:.13g} or less, or lower n_clusters."
        )
    sizes = Sizes(float(lower), float(upper))
    _check_whole_rows(sizes, problem, links)
    return sizes
