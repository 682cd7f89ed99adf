"""Which rows are noise, for ``n_outliers="auto"`` where clusters may have any shape.

A row's score is its *sparsity*, the mean distance to its nearest rows. Clusters differ in density,
so each group that the neighbour graph falls into has a limit of its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclust.outliers.tails import BULK, ERRORS, ODDS, far_beyond_tail, quantiles
from fastclust.solvers.spectral import affinity
from fastclust.solvers.spectral.affinity import SPARSITY_NEIGHBOURS, TUNED_NEIGHBOURS, Nodes
from fastclust.solvers.spectral.eigengap import ROUGH_TOL, natural_partition
from fastclust.solvers.spectral.neighbours import index_of
from fastclust.solvers.spectral.normalised_cuts import CutOptions, Partition
from fastclust.solvers.spectral.reference import Reference
from fastclust.solvers.spectral.survey import Survey
from fastclust.support.progress import Report
from fastclust_kernels.arrays import F64, I64, Bools

_CLUMPS = 0.1
"""Of the mean cluster's weight: so much may go in dense clumps for which k leaves no cluster."""
_ROOM = 1.5  # over its sparsest row: a clean group's limit, for rows that it was not measured on
_STEPS = 3  # beyond the upper quartile; they leave out at most 3% of a clean cluster
_CORNER = 4.0  # in two dimensions, a corner is twice as sparse as the middle, and by chance thrice
_SURVEYED_ROWS = 20_000  # for a count alone; more would take quadratic time on wide rows


class Noise(NamedTuple):
    weight: float
    survey: Survey
    units: F64
    """For each known point, its group's limit over the highest limit."""
    needs_units: bool
    """Whether some row that is kept is as sparse as some that is noise."""
    limit: float
    """Noise has a higher sparsity than this, in those units."""
    groups: Partition
    options: CutOptions
    """With which the groups were cut."""


def _far(scores: F64, weights: F64, dimension: float) -> Bools:
    """Mark the rows far beyond the tail, and sparser than a corner of a uniform cluster may be.

    Even a normal cluster's sparsities have a tail as heavy as a power law, so it is that of their
    roots which is continued.
    """
    beyond: Bools = scores > (1 + _CORNER / dimension) * quantiles(scores, weights, 0.5)[0]
    return beyond & far_beyond_tail(scores ** (min(dimension, 2) / 4), weights)


def _background(scores: F64, weights: F64) -> float:
    """The score beyond which the rows most exceed a clean tail, or infinity if they nowhere do.

    In a clean tail, each *step*, of the ratio from the median to the upper quartile, at least
    halves the rows. That is exact for a normal cluster in two columns.
    """
    (median, upper), order = quantiles(scores, weights, 0.5, BULK), np.argsort(scores)
    scores, shares = scores[order], np.cumsum(weights[order]) / weights.sum()
    if not 0 < median < upper < scores[-1]:
        return math.inf
    last = np.flatnonzero((scores[:-1] >= upper) & (np.diff(scores) > 0))  # of the rows kept
    steps = np.log(scores[last + 1] / upper) / math.log(upper / median)
    expected = len(scores) * (1 - BULK) * 0.5**steps
    excess = len(scores) * (1 - shares[last]) - ODDS * expected - ERRORS * np.sqrt(expected + 1)
    return float(scores[last[excess.argmax()]]) if excess.max() > 0 else math.inf


def _limits(groups: list[tuple[F64, F64]], dimension: float) -> list[float]:
    """From each group's sparsities and weights, the sparsity beyond which its rows are noise.

    What is far beyond a group's tail always is. But a background of noise joins the tail and passes
    for a part of it. If any group shows one, all of them end a few steps into their tails.
    """
    clean, noisy, has_background = [], [], False
    for scores, weights in groups:
        near = ~_far(scores, weights, dimension)
        median, upper = quantiles(scores, weights, 0.5, BULK)
        start, highest = _background(scores[near], weights[near]), float(scores[near].max())
        clean.append(min(_ROOM * highest, (highest + scores[~near].min(initial=math.inf)) / 2))
        steps = upper * (upper / median) ** _STEPS if 0 < median < upper else math.inf
        noisy.append(min(clean[-1], start, steps))
        has_background |= start < math.inf
    return noisy if has_background else clean


def _is_junk(nodes: Nodes, scores: F64, far: Bools, members: I64) -> bool:
    """Whether a group is too light to have a density, or is junk strewn around the other rows.

    Such junk is far sparser than the bulk. So may a cluster be, but the bulk does not fit into
    twice its width.
    """
    weights = nodes.weights[members]
    if weights.sum() < SPARSITY_NEIGHBOURS * np.median(nodes.weights):
        return True
    if np.average(far[members], weights=weights) <= 0.5:
        return False
    middle = index_of(nodes.X[members[[scores[members].argmin()]]])
    width = np.median(middle.query(nodes.X[members], 1).distances)
    return bool(2 * width > middle.query(nodes.X[~far], 1).distances.max())


def find_noise(survey: Survey, k: int | None, report: Report) -> Noise:
    """Judge surveyed rows, of which ``k`` clusters are wanted, or as many as there are.

    The draws have a fixed seed, so the answer depends on the rows and k alone.
    """
    if k is not None:
        survey = survey.without_clumps(k, _CLUMPS * survey.totals.sum() / k)
    nodes, options = survey.nodes(), CutOptions(tol=ROUGH_TOL, report=report)
    graphs, rng = affinity.tuned().graphs(nodes, None), np.random.default_rng(0)
    dimension = nodes.near.dimension()
    groups = natural_partition(graphs, nodes.weights, dimension, options, rng)
    dimension = max(dimension, min(2, nodes.X.shape[1]))  # a curve's tails lie beside it
    scores = affinity.sparsity(nodes.near, nodes.weights)
    far, limits = _far(scores, nodes.weights, dimension), np.zeros(len(scores))
    parts = (np.flatnonzero(groups.labels == label) for label in np.unique(groups.labels))
    real = [part for part in parts if not _is_junk(nodes, scores, far, part)]
    real = real or [np.arange(len(scores))]
    found = _limits([(scores[part], nodes.weights[part]) for part in real], dimension)
    for part, limit in zip(real, found, strict=True):
        limits[part] = limit
    limit = max(found)
    units = np.divide(limits, limit, out=np.ones(len(limits)), where=limits > 0)
    limit *= 1 + 1e-12  # a row at its group's limit stays within it after the division
    is_noise, counts = survey.sparsities(units).fitted > limit, survey.weights > 0
    plain = survey.sparsities().fitted
    mixed = plain[~is_noise & counts].max() >= plain[is_noise & counts].min(initial=math.inf)
    weight = float(survey.weights[is_noise].sum())
    report("outliers", 1, math.nan)
    return Noise(weight, survey, units, bool(mixed), limit, groups, options)


def noise_weight(X: Any, weights: F64, k: int, report: Report) -> float:
    """The weight of the noise. Many rows are measured against evenly spaced distinct ones."""
    if X.shape[0] <= _SURVEYED_ROWS:
        return find_noise(Survey.of(X, weights, TUNED_NEIGHBOURS, report), k, report).weight
    first, place = affinity.distinct(X)
    totals = np.bincount(place, weights).astype(np.float64)
    chosen = np.flatnonzero(totals)[:: math.ceil(np.count_nonzero(totals) / _SURVEYED_ROWS)]
    survey = Survey.of(X[first[chosen]], totals[chosen], TUNED_NEIGHBOURS, report)
    nodes = (noise := find_noise(survey, k, report)).survey.nodes()
    reference = Reference(nodes.X, nodes.weights, noise.groups.labels, noise.units)
    rest = np.setdiff1d(np.arange(len(first)), chosen)
    # A surveyed row has itself among its neighbours, at no distance, and these rows do not.
    scores = reference.sparsity(X[first[rest]]) * (1 - 1 / SPARSITY_NEIGHBOURS)
    return noise.weight + float(totals[rest][scores > noise.limit].sum())
