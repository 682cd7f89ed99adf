"""Help with choosing the numbers of clusters and outliers."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclust.engine.coreset import coreset_size, draw_coreset
from fastclust.engine.problem import Problem
from fastclust.engine.sampling import all_rows
from fastclust.estimators.kmeans import KMeans
from fastclust.estimators.kmedoids import KMedoids
from fastclust.evaluation.curve import LOOK_AHEAD, Curve, has_room, trimmed_sum
from fastclust.evaluation.suggestion import default_grid, default_start, suggest
from fastclust.outliers.count import estimate_outliers
from fastclust.support import parameters
from fastclust.support.extras import require
from fastclust.support.limits import check_work
from fastclust.support.progress import reporting
from fastclust.support.work import settled_threads
from fastclust_kernels.arrays import F64

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHARES = (0, 0.01, 0.02, 0.05, 0.1)
_MOST_VALUES = 1000
_EXACT_ROWS = 2**20
_SAMPLED_CLUSTERS = 100
"""The default grid is fitted to a sample that is ample for so many clusters."""


@dataclasses.dataclass(frozen=True, eq=False)
class Exploration:
    """What `~fastclust.explore` found. Printing it gives the table of costs.

    Attributes
    ----------
    n_clusters : int
        The suggested number of clusters.
    n_outliers : int
        The suggested count, or weight, of rows to leave out.
    clear : bool
        Whether the costs bend clearly at ``n_clusters``, or the silhouette peaks there. If not, it
        is a weak suggestion: the best of the faint bends, or 1 if there is none and 1 was tried.
    k_values : list of int
    m_values : list of int
        The counts, or weights, of outliers that were tried.
    costs : ndarray of shape (len(k_values), len(m_values))
        The trimmed cost of each pair. NaN where fewer than k rows would be left.
    bends : ndarray of shape (len(k_values),)
        How many times faster the cost falls on the way to each k than after it.
    exact : bool
        Whether the costs are those of all rows, or estimates from a weighted sample.
    total_weight : float
        The number of rows, or their weight.
    silhouettes : ndarray of shape (len(k_values),)
        How much nearer the rows are to their own centre than to the next, from -1 to 1, without
        the outliers and the farthest tenth of the others. NaN for k = 1.
    criterion : {"bend", "silhouette"} or None
        Which of the two made the suggestion clear.
    """

    n_clusters: int
    n_outliers: float
    clear: bool
    k_values: list[int]
    m_values: list[float]
    costs: F64
    bends: F64
    exact: bool
    total_weight: float
    silhouettes: F64
    criterion: str | None

    @property
    def table(self) -> list[dict[str, Any]]:
        """One record for each fit, as ``pandas.DataFrame`` and ``polars.DataFrame`` take them."""
        return [
            {
                "n_clusters": k,
                "n_outliers": m,
                "share": m / self.total_weight,
                "cost": cost,
                "suggested": (k, m) == (self.n_clusters, self.n_outliers),
            }
            for k, costs in zip(self.k_values, self.costs.tolist(), strict=True)
            for m, cost in zip(self.m_values, costs, strict=True)
            if not math.isnan(cost)
        ]

    def __str__(self) -> str:
        lines = [["k", *(f"m={m:.8g}" for m in self.m_values), "bend", "silhouette"]]
        for i, k in enumerate(self.k_values):
            scores = f"{self.bends[i]:.1f}", f"{self.silhouettes[i]:.3f}"
            lines.append([str(k), *(f"{cost:.5g}" for cost in self.costs[i]), *scores])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        text = ["  ".join(map(str.rjust, line, widths)) for line in lines]
        text.append(f"Suggested: n_clusters={self.n_clusters}, n_outliers={self.n_outliers}.")
        if self.criterion == "silhouette":
            text.append("The costs have no sharp bend, but the silhouette peaks there.")
        elif not self.clear:
            text.append("The costs bend clearly at no k of these, and the silhouette has no peak.")
            text.append('For clusters that are not round, try SpectralClustering("auto").')
        return "\n".join(text)

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Draw the costs against the share dropped, and against k. Needs the ``plot`` extra.

        Parameters
        ----------
        figure : matplotlib.figure.Figure, optional
            Where to draw. By default, in a new figure of ``matplotlib.pyplot``.
        """
        colours = require("matplotlib", "plot").colormaps["viridis"]

        def style(index: int, suggested: int, count: int) -> dict[str, Any]:
            if index == suggested:
                return {"marker": ".", "color": "crimson", "linewidth": 2, "zorder": 3}
            return {"marker": ".", "color": colours(0.9 * index / count), "linewidth": 1}

        if figure is None:
            figure = require("matplotlib.pyplot", "plot").figure(None, (11, 4.5), layout="tight")
        by_share, by_k = figure.subplots(1, 2, sharey=True)
        shares = 100 * np.array(self.m_values) / self.total_weight
        row, column = self.k_values.index(self.n_clusters), self.m_values.index(self.n_outliers)
        every = math.ceil(len(self.k_values) / 6)
        for i, (k, costs) in enumerate(zip(self.k_values, self.costs, strict=True)):
            label = f"k={k}" if i == row or i % every == 0 else None
            by_share.plot(shares, costs, label=label, **style(i, row, len(self.k_values)))
        for j, (share, costs) in enumerate(zip(shares, self.costs.T, strict=True)):
            by_k.plot(self.k_values, costs, label=f"{share:.3g}%", **style(j, column, len(shares)))
        for axes, x in ((by_share, shares[column]), (by_k, self.n_clusters)):
            axes.plot(x, self.costs[row, column], "o", color="crimson", mfc="none", markersize=12)
            axes.legend(loc="upper right", ncols=2, fontsize="small")
        by_share.set(xlabel="Rows dropped (%)", ylabel="Trimmed cost", title="One curve for each k")
        by_share.set_yscale("log" if np.nanmin(self.costs) > 0 else "symlog")
        by_k.set(xlabel="Clusters, k", title="One curve for each share dropped")
        by_k.locator_params(axis="x", integer=True)
        if self.k_values[-1] > 2 * len(self.k_values):  # the grid is geometric
            by_k.set_xscale("log")
        figure.suptitle(f"Suggested: k={self.n_clusters}, m={self.n_outliers:,.8g}")
        return figure


def _values(name: str, given: Any) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    values = list(itertools.islice(given, _MOST_VALUES + 1)) if several else [given]
    if not 0 < len(values) <= _MOST_VALUES:
        raise ValueError(f"{name} must have from 1 to {_MOST_VALUES:,} values to try.")
    return values


def _count(m: float) -> float:
    return int(m) if m.is_integer() else m


def _pose(X: Any, sample_weight: Any, metric: Any, power: int) -> tuple[Problem, bool]:
    """The problem without its k and m, and whether its centres are free or are medoids."""
    name = metric if isinstance(metric, str) else None
    if name == "cosine":  # "auto" lets rows of zeros be set aside
        return KMeans(1, n_outliers="auto", metric=name)._problem(X, sample_weight), True
    model = KMeans(1) if name == "euclidean" else KMedoids(1, metric=metric)
    return model._problem(X, sample_weight).replace(power=power), name == "euclidean"


def _costs(problem: Problem, curves: list[Curve], ks: list[int], exact: bool) -> F64:
    """The table of costs. If ``exact``, the rows are read once for each set of centres."""
    costs = np.full((len(ks), len(curves)), math.nan)
    for i, k in enumerate(ks):
        read, distances = None, np.empty(0)
        for j, curve in enumerate(curves):
            if (fit := curve.fits.get(k)) is None:
                continue
            cost = curve.costs[k]
            if exact and curve.problem.data is not problem.data:
                judge = problem.replace(k=k, m=curve.problem.m)
                if fit is not read:
                    read, distances = fit, np.asarray(judge.distances(fit.centers))
                cost = trimmed_sum(judge, distances)
            costs[i, j] = problem.published_cost(cost)
    return costs


def explore(
    X: Any,
    n_clusters: int | Iterable[int] | None = None,
    n_outliers: float | str | Iterable[float | str] | None = None,
    *,
    power: int = 2,
    metric: Any = "euclidean",
    sample_weight: Any = None,
    random_state: Any = None,
    verbose: bool = False,
) -> Exploration:
    """Fit a grid of cluster and outlier counts, and suggest one of each.

    The suggested m is what ``n_outliers="auto"`` finds at the suggested k, and is added to the
    grid. The suggested k is where the cost, without those rows, most sharply stops falling.
    Where it has no sharp bend, as with embeddings, it is where the silhouette peaks.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    n_clusters : int or iterable of int, optional
        The values of k. By default they grow from 1 to at most 400, or a tenth of the rows, and
        more are added near the best.
    n_outliers : int, float or iterable of these, optional
        The counts, or shares in [0, 1), to leave out. By default 0, 1, 2, 5 and 10%.
    power : {1, 2}, default=2
        2 for the cost of `KMeans`, 1 for that of `KMedian`.
    metric : str or callable, default="euclidean"
        With "cosine" the costs are those of `KMeans` in that metric, whatever the power. With any
        other of `KMedoids` they are those of medoids, which take longer.
    sample_weight : array-like of shape (n_samples,), optional
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.
    verbose : bool, default=False
        Show progress on standard error.

    Returns
    -------
    Exploration
        With ``n_clusters``, ``n_outliers``, ``table`` and ``plot()``.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(90, 2)) + 20 * np.eye(3, 2).repeat(30, axis=0)
    >>> found = explore(np.vstack([X, [[999, 999]]]), range(1, 7), random_state=0)
    >>> found.n_clusters, found.n_outliers
    (3, 1)
    """
    power, rng = parameters.whole("power", power, 1, 2), parameters.generator(random_state)
    problem, free = _pose(X, sample_weight, metric, power)
    data, aside = problem.data, problem.set_aside
    (n, d), total = data.shape, data.total_weight + aside
    rows = min(n, int(data.total_weight)) if data.counts_rows else n
    asked = default_start(rows) if n_clusters is None else _values("n_clusters", n_clusters)
    ks = sorted({parameters.whole("n_clusters", k, 1, n) for k in asked})

    def weights_of(values: Iterable[Any]) -> list[float]:
        given = (parameters.outlier_weight(m, total, data.counts_rows) for m in values)
        return [max(0.0, m - aside) for m in given]

    shares = _values("n_outliers", SHARES if n_outliers is None else n_outliers)
    ms = weights_of(m for m in shares if not parameters.is_auto(m))
    work = (len(ms) + len(SHARES)) * sum(ks) * problem.metric.work(d)
    work *= min(n, 300 * coreset_size(ks[-1]))
    check_work(30 * work, f"A grid up to n_clusters={ks[-1]:,}", "Try fewer or lower values.")
    problem = problem.replace(k=ks[-1])
    if not has_room(problem, ks[-1]):
        raise ValueError(f"n_clusters={ks[-1]} is more than the rows' total weight, {total:g}.")
    with (
        reporting(parameters.flag("verbose", verbose)) as (problem.report, _),
        settled_threads(),
    ):
        # With many centres, no small cluster is called outliers.
        problem.m = estimate_outliers(problem)
        size = coreset_size(_SAMPLED_CLUSTERS if n_clusters is None else ks[-1] + LOOK_AHEAD)
        # The search for medoids makes coresets of its own, led by the rows that it starts from.
        sample = draw_coreset(problem, rng, size) if free else all_rows(problem)
        guide = Curve(sample.replace(m=problem.m), free, rng)
        if n_clusters is None:
            ks = default_grid(guide, min(rows, sample.data.shape[0]))
        else:  # a bend needs its neighbours
            guide.add([max(1, ks[0] - 1), *ks, *range(ks[-1], ks[-1] + LOOK_AHEAD + 1)])
        curve_at = functools.cache(guide.at)
        trimmed = (curve_at(m) for m in weights_of(SHARES) if m > problem.m)
        k, criterion, bends = suggest(guide, trimmed, ks)
        m = problem.m if k == problem.k else estimate_outliers(problem.replace(k=k, m=0.0))
        ms, exact = sorted({*ms, m}), n <= _EXACT_ROWS or not free
        costs = _costs(problem, list(map(curve_at, ms)), ks, exact)
    bend_row, silhouette_row = (
        np.array([scores.get(k, math.nan) for k in ks]) for scores in (bends, guide.silhouettes())
    )
    return Exploration(
        k, _count(m + aside), criterion is not None, ks, [_count(m + aside) for m in ms],
        costs, bend_row, exact, total, silhouette_row, criterion,
    )  # fmt: skip
