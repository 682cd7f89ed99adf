"""Centres for an inverted file, in which a query reads the lists of its nearest centres.

The centres of least cost serve it badly, in two ways. They put very many rows into one list where
rows are dense, which is also where most queries fall. And the mean of a loose cluster lies near
the middle of all rows, so near every query, which then reads that list in vain. Weights mend the
first fault, and moving each mean outwards mends the second.
"""

from typing import Any, NamedTuple

import numpy as np

from fastclust.data import InMemory, as_data
from fastclust.data.checks import check_finite
from fastclust.data.directions import to_unit_length
from fastclust.engine.condensing import dense
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.sampling import uniform_sample
from fastclust.engine.solution import Solution
from fastclust.metrics import euclidean_for
from fastclust.solvers.search.growth import coarse_start, grown
from fastclust.solvers.search.plan import Method, Shape, make_plan
from fastclust.solvers.search.solver import search
from fastclust.support import parameters
from fastclust.support.limits import MAX_CLUSTERS, check_memory, check_work
from fastclust.support.work import scan_work, settled_threads
from fastclust_kernels.arrays import F32, F64, Bools, frozen
from fastclust_kernels.layout import COST

_LEAST_PIVOTS, _NARROW = 16, 48
"""Up to so many columns there is a pivot for each list. Wider rows are dearer to compare and vary
less in their spacing, so they get fewer, down to an eighth."""
_FLOOR = 0.05  # of the median spacing: closer rows weigh no more, or repeats would take all weight
_JUNK = 4.0  # times the spacing that nine rows in ten stay within
_STRETCH = 0.4
"""The share of a cluster's variance that is added to its centre's squared distance from the middle.

With all of it, the centre would lie as far out as its rows, and tight clusters would get too many.
"""
_UNIT_TOLERANCE, _UNIT_SHARE = 0.02, 0.75  # bfloat16 has two digits, and some rows may be junk
_EFFORT, _UNIT_EFFORT = 0.5, 1.0  # on the sphere, stretching gains less and convergence more
_MOMENTUM = 0.5  # the one exact step on the sphere is lengthened, in place of a second
_TIGHT = 0.1
"""On the sphere all centres turn towards the middle, by the variance at this quantile, so that few
leave their clusters. That was found by trial: it saves 3% on sentences, and costs words 2%."""


class _Clusters(NamedTuple):
    means: F64
    variances: F64
    """The mean squared distance of each cluster's rows."""

    @classmethod
    def of(cls, problem: Problem, solution: Solution) -> "_Clusters":
        means, sizes = problem.means(solution), np.where(solution.sizes > 0, solution.sizes, np.inf)
        steps = np.square(means - solution.centers).sum(axis=1)
        return cls(means, np.maximum(solution.sums[:, COST] / sizes - steps, 0.0))


def _weights(sample: Problem, usable: Bools, rng: np.random.Generator) -> F64:
    """One over the squared spacing of the rows around each row, and 0 for junk.

    Centres of k-means have a density of (weight x density of rows) ** (D / (D + 2)) in D dimensions
    (Zador). This weight goes as density ** (2 / D), so in any dimension lists become equally long.
    The spacing is the distance to the second nearest *pivot*, or random row, as a row may be one.
    """
    share = np.clip(_NARROW / sample.data.width, 1 / 8, 1)
    rows, count = np.flatnonzero(usable), max(_LEAST_PIVOTS, int(share * sample.k))
    pivots = sample.centers_at(rng.choice(rows, min(count, len(rows)), replace=False))
    spacing = sample.metric.nearest(sample.data.whole().X, pivots, min(2, len(pivots)))[0][:, -1]
    if not len(apart := spacing[usable & (spacing > 0)]):
        return usable.astype(np.float64)
    usual, wide = np.median(apart), np.quantile(spacing[usable], 0.9, method="lower")
    kept = usable & (spacing <= _JUNK * wide) if wide else usable
    weights: F64 = 1 / (np.square(np.minimum(spacing / usual, 1e9)) + _FLOOR**2)
    return weights * kept if kept.sum() >= sample.k else weights


def _cluster(sample: Problem, rng: np.random.Generator, effort: float) -> _Clusters:
    """The search of ``KMeans`` for many centres, without its exact passes."""
    if sample.data.sparse:
        return _Clusters.of(sample, search(sample, rng, effort=effort))
    least_gain = make_plan(Shape.of(sample), effort).search_gain
    found = grown(sample, coarse_start(sample, rng), sample.k, rng, effort, least_gain)
    costs = np.bincount(found.labels, found.masses * found.squares.clip(max=found.cap), sample.k)
    return _Clusters(found.means, costs / np.where(found.sizes > 0, found.sizes, np.inf))


def _stretched(clusters: _Clusters, middle: F64, share: float) -> F64:
    """Each mean's offset from ``middle``, longer by a ``share`` of its cluster's variance."""
    offsets = clusters.means - middle
    squares = np.square(offsets).sum(axis=1)
    factors = np.sqrt(1 + share * clusters.variances / np.where(squares > 0, squares, np.inf))
    stretched: F64 = offsets * factors[:, None]
    return stretched


def _free_centers(sample: Problem, rng: np.random.Generator) -> F64:
    clusters = _cluster(sample, rng, _EFFORT)
    middle: F64 = clusters.means.mean(axis=0)
    return middle + _stretched(clusters, middle, _STRETCH)


def _unit_centers(sample: Problem, rng: np.random.Generator) -> F64:
    """Bringing a mean to unit length stretches it already, unless the rows share a direction."""
    first = _cluster(sample, rng, _UNIT_EFFORT).means
    clusters = _Clusters.of(sample, evaluate_repaired(sample, _directions(first)))
    clusters = clusters._replace(means=clusters.means + _MOMENTUM * (clusters.means - first))
    middle = clusters.means.mean(axis=0)
    offsets = _stretched(clusters, middle, _STRETCH * float(middle @ middle))
    return _directions((1 + np.quantile(clusters.variances, _TIGHT)) * middle + offsets)


def _directions(centers: F64) -> F64:
    """Any direction will do for a mean of rows that cancel out."""
    directions: F64 = to_unit_length(centers)[0].clip(-1, 1)
    return directions


def index_centers(X: Any, n_lists: int, random_state: Any = None) -> F32:
    """Return centres for an inverted-file index, chosen so that a search reads few rows.

    Each row is meant for the list of its nearest centre, by Euclidean distance. If the rows have
    unit length, so have the centres, which then serve the inner product and the cosine too.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Anything that ``KMeans`` takes, such as the result of ``open_rows``. Of many rows, only a
        sample from all over ``X`` is used. Stray rows far from all others get no list.
    n_lists : int
        The number of lists.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat.

    Returns
    -------
    ndarray of shape (n_lists, n_features), float32

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 8))
    >>> centers = index_centers(X, 20, random_state=0)
    >>> lists = KMeans.from_centers(centers).predict(X)
    >>> centers.shape, len(set(lists))
    ((20, 8), 20)
    """
    k, rng = (
        parameters.whole("n_lists", n_lists, 1, MAX_CLUSTERS),
        parameters.generator(random_state),
    )
    data = as_data(X, sparse=True)
    if k > data.shape[0]:
        raise ValueError(f"n_lists={k} is more than the {data.shape[0]} rows of X.")
    problem = Problem(data, k, metric=euclidean_for(data))
    size = make_plan(Shape.of(problem), method=Method.GROWTH).search_rows
    what, way_out = f"n_lists={k:,} with {data.width:,} columns", "Lower n_lists."
    check_memory(
        48.0 * k * data.width + size * data.row_entries * data.dtype.itemsize, what, way_out
    )
    check_work(scan_work(size, k, data.row_entries), what, way_out)
    with settled_threads():
        sample = uniform_sample(problem, size, rng)
        sample = sample if data.is_mostly_zeros else dense(sample)
        on_sphere = np.abs(sample.distances(np.zeros((1, data.width))) - 1) < _UNIT_TOLERANCE
        is_unit = on_sphere.mean() >= _UNIT_SHARE
        weights = _weights(sample, on_sphere | ~is_unit, rng)
        sample = sample.on_data(InMemory(sample.data.whole().X, frozen(weights)))
        with sample.sparing_threads():
            centers = (_unit_centers if is_unit else _free_centers)(sample, rng)
    with np.errstate(over="ignore"):
        rounded = centers.astype(np.float32)
    check_finite(rounded, "X is too large for float32: the matrix of centres")
    if 2 * len(np.unique(rounded, axis=0)) < len(np.unique(centers, axis=0)):
        raise ValueError(
            "float32 cannot tell most centres apart. Shift X to its mean, or rescale it."
        )
    return rounded
