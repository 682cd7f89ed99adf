"""Help with choosing the numbers of clusters and outliers."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclust.engine.coreset import coreset_size
from fastclust.estimators.kmeans import KMeans
from fastclust.estimators.kmedoids import KMedoids
from fastclust.evaluation.curve import LOOK_AHEAD, Curve, curve, has_room
from fastclust.outliers.count import estimate_outliers
from fastclust.support import parameters
from fastclust.support.extras import require
from fastclust.support.limits import check_work
from fastclust.support.progress import reporting
from fastclust_kernels.arrays import F64

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CLUSTERS = 30
SHARES = (0, 0.01, 0.02, 0.05, 0.1)
_MOST_VALUES = 1000
_EXACT_ROWS = 2**20
_FAINT, _CLEAR, _DECISIVE = 1.25, 1.5, 3.0
"""Bends. Data without clusters seldom has more than a faint one."""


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
        Whether the costs bend clearly at ``n_clusters``. If not, it is a weak suggestion: the
        best of the faint bends, or 1 if there is none and 1 was tried.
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
        lines = [["k", *(f"m={m:.8g}" for m in self.m_values), "bend"]]
        for k, costs, bend in zip(self.k_values, self.costs, self.bends, strict=True):
            lines.append([str(k), *(f"{cost:.5g}" for cost in costs), f"{bend:.1f}"])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        text = ["  ".join(map(str.rjust, line, widths)) for line in lines]
        text.append(f"Suggested: n_clusters={self.n_clusters}, n_outliers={self.n_outliers}.")
        if not self.clear:
            text.append("The costs bend clearly at no k of these.")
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


def _bends(curves: Iterable[Curve], ks: list[int]) -> F64:
    """The bends of the first curve, unless they are weak and a later one has a decisive bend.

    Noise between the clusters leaves no gap to count it by, and blurs the bend until it is
    trimmed. But trimming also removes small clusters, so the least that will do is best.
    """
    tried, needed = [], _DECISIVE
    for by_k in map(Curve.bends, curves):
        tried.append(np.array([by_k.get(k, math.nan) for k in ks]))
        sharpest = float(np.nan_to_num(tried[-1]).max())
        if sharpest >= needed:
            return tried[-1]
        if len(tried) == 1:
            needed = max(needed, 1.5 * sharpest)
    return tried[0]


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

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    n_clusters : int or iterable of int, optional
        The values of k. By default 1 to 30, or up to a fifth of the rows if that is less.
    n_outliers : int, float or iterable of these, optional
        The counts, or shares in [0, 1), to leave out. By default 0, 1, 2, 5 and 10%.
    power : {1, 2}, default=2
        2 for the cost of `KMeans`, 1 for that of `KMedian`.
    metric : str or callable, default="euclidean"
        With any other of `KMedoids`, the costs are those of medoids, which take longer.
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
    free = isinstance(metric, str) and metric == "euclidean"
    model = KMeans(1) if free else KMedoids(1, metric=metric)
    problem = model._problem(X, sample_weight)
    data = problem.data
    (n, d), total = data.shape, data.total_weight
    if n_clusters is None:
        rows = min(n, int(total)) if data.counts_rows else n
        n_clusters = range(1, min(_MOST_CLUSTERS, max(1, rows // 5)) + 1)
    ks = sorted(
        {parameters.whole("n_clusters", k, 1, n) for k in _values("n_clusters", n_clusters)}
    )
    ms = {
        parameters.outlier_weight(m, total, data.counts_rows)
        for m in _values("n_outliers", SHARES if n_outliers is None else n_outliers)
        if not parameters.is_auto(m)
    }
    work = (
        (len(ms) + len(SHARES))
        * sum(ks)
        * problem.metric.work(d)
        * min(n, 300 * coreset_size(ks[-1]))
    )
    check_work(30 * work, f"A grid up to n_clusters={ks[-1]:,}", "Try fewer or lower values.")
    problem = problem.replace(k=ks[-1], power=power)
    if not has_room(problem, ks[-1]):
        raise ValueError(f"n_clusters={ks[-1]} is more than the rows' total weight, {total:g}.")
    with reporting(parameters.flag("verbose", verbose)) as (problem.report, _):
        # With the most centres, no small cluster is called outliers. The bend needs neighbours.
        m = estimate_outliers(problem)
        padded = sorted({max(1, ks[0] - 1), *ks, *range(ks[-1], ks[-1] + LOOK_AHEAD + 1)})
        guide = curve(problem.replace(m=m), padded, free, rng, None)

        @functools.cache
        def curve_at(weight: float) -> Curve:
            return (
                guide if weight == m else curve(problem.replace(m=weight), padded, free, rng, guide)
            )

        usual = [parameters.outlier_weight(share, total, data.counts_rows) for share in SHARES]
        bends = _bends(map(curve_at, [m, *(weight for weight in usual if weight > m)]), ks)
        sharpness = np.nan_to_num(bends)
        clear = bool(sharpness.max() >= _CLEAR)
        k = ks[int(sharpness.argmax())] if sharpness.max() >= _FAINT or ks[0] > 1 else 1
        suggested = estimate_outliers(problem.replace(k=k)) if k < ks[-1] else m
        m_values, exact = sorted({*ms, suggested}), n <= _EXACT_ROWS or not free
        costs = np.full((len(ks), len(m_values)), math.nan)
        for j, weight in enumerate(m_values):
            coreset, fits = curve_at(weight)
            judge = problem.replace(m=weight) if exact else coreset
            for i, count in enumerate(ks):
                if count in fits:
                    costs[i, j] = judge.replace(k=count).evaluate(fits[count].centers).cost
    return Exploration(
        k, _count(suggested), clear, ks, list(map(_count, m_values)),
        costs, bends, exact, total,
    )  # fmt: skip
