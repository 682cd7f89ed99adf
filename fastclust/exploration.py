"""Help with choosing the numbers of clusters and outliers."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclust import parameters
from fastclust.data import as_data
from fastclust.estimators.kmeans import KMeans
from fastclust.extras import require
from fastclust.junk import junk_weight
from fastclust.limits import check_work
from fastclust.problem import Problem
from fastclust.progress import reporting, silent
from fastclust.seeding import Coverage, plus_plus
from fastclust.solvers.population import improve
from fastclust.summary import summarise, summary_size
from fastclust.trials import Trial
from fastclust_kernels.arrays import F64

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CLUSTERS = 30
_SHARES = (0, 0.01, 0.02, 0.05, 0.1)
_MOST_VALUES = 1000
_EXACT_ROWS = 2**20
_CLEAR = 1.5
_LOOK_AHEAD = 3
_SIDE_EFFORT = 0.25
"""For the curves that decide nothing, and start from the centres of the one that does."""


@dataclasses.dataclass(frozen=True, eq=False)
class Exploration:
    """What `explore` found. Printing it gives the table of costs.

    Attributes
    ----------
    n_clusters : int
        The suggested number of clusters.
    n_outliers : int
        The suggested count, or weight, of rows to leave out.
    clear : bool
        Whether the costs bend clearly at ``n_clusters``. If they do nowhere, the suggestion is 1
        where that was tried, and otherwise the best of the weak bends.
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
        if figure is None:
            figure = require("matplotlib.pyplot", "plot").figure(None, (11, 4.5), layout="tight")
        by_share, by_k = figure.subplots(1, 2, sharey=True)
        shares = 100 * np.array(self.m_values) / self.total_weight
        row, column = self.k_values.index(self.n_clusters), self.m_values.index(self.n_outliers)
        for i, (k, costs) in enumerate(zip(self.k_values, self.costs, strict=True)):
            colour = "crimson" if i == row else colours(0.9 * i / len(self.k_values))
            by_share.plot(shares, costs, ".-", color=colour, linewidth=1 + (i == row))
            if i == row or i % math.ceil(len(self.k_values) / 8) == 0:
                by_share.annotate(f" {k}", (shares[-1], costs[-1]), color=colour, va="center")
        for j, (share, costs) in enumerate(zip(shares, self.costs.T, strict=True)):
            colour = "crimson" if j == column else colours(0.9 * j / len(shares))
            by_k.plot(self.k_values, costs, ".-", color=colour, label=f"{share:.3g}%")
        for axes, x in ((by_share, shares[column]), (by_k, self.n_clusters)):
            axes.plot(x, self.costs[row, column], "o", color="crimson", mfc="none", markersize=12)
        by_share.set(xlabel="Rows dropped (%)", ylabel="Trimmed cost", title="One curve for each k")
        by_share.set_yscale("log" if np.nanmin(self.costs) > 0 else "symlog")
        by_k.set(xlabel="Clusters, k", title="One curve for each share dropped")
        by_k.locator_params(axis="x", integer=True)
        by_k.legend()
        figure.suptitle(f"Suggested: k={self.n_clusters}, m={self.n_outliers:,.8g}")
        return figure


class _Curve:
    """Fits for rising k at one m, on one summary, each started from a neighbour's centres."""

    def __init__(
        self, problem: Problem, ks: list[int], rng: np.random.Generator, guide: "_Curve | None"
    ) -> None:
        ks = [k for k in ks if _fits(problem, k)]
        size = summary_size(max(ks, default=1))
        self.summary = summarise(problem.replace(k=max(ks, default=1)), rng, size)
        self.fits: dict[int, Trial] = {}
        centers = None
        for k in ks:
            small = self.summary.replace(k=k, report=silent)
            starts = [plus_plus(small, rng) if centers is None else _grow(small, centers, rng)]
            if guide and k in guide.fits:
                starts.append(guide.fits[k].centers)
            start = min(starts, key=lambda centers: small.evaluate(centers).cost)
            self.fits[k] = improve(small, start, rng, _SIDE_EFFORT if guide else 1.0)
            centers = self.fits[k].centers
            problem.report(f"m={problem.m:.8g}", k, self.fits[k].cost)

    def bends(self) -> dict[int, float]:
        """The fall in cost on the way to each k, over the steepest of the next few falls.

        Falls are slopes on logarithmic axes, where data without clusters gives a straight line.
        """
        ks, costs = list(self.fits), np.array([fit.cost for fit in self.fits.values()])
        if not costs.all():  # there are only so many distinct rows
            return {ks[int(costs.argmin())]: math.inf}
        falls = np.maximum(-np.diff(np.log(costs)) / np.diff(np.log(ks)), 1e-3)
        return {
            k: float(falls[i] / falls[i + 1 : i + 1 + _LOOK_AHEAD].max())
            for i, k in enumerate(ks[1:-1])
        }


def _fits(problem: Problem, k: int) -> bool:
    data = problem.data
    return k <= data.shape[0] and (not data.counts_rows or k + problem.m <= data.total_weight)


def _grow(problem: Problem, centers: F64, rng: np.random.Generator) -> F64:
    """Add centres greedily until there are ``problem.k``."""
    coverage = Coverage.of(problem, centers)
    rows = np.zeros(problem.k - len(centers), np.int64)
    for j in range(len(rows)):
        if len(drawn := coverage.draw(16, rng)):
            rows[j] = coverage.add_best(drawn)
    return np.vstack([centers, problem.centers_at(rows)])


def _values(name: str, given: Any) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    values = list(itertools.islice(given, _MOST_VALUES + 1)) if several else [given]
    if not 0 < len(values) <= _MOST_VALUES:
        raise ValueError(f"{name} must have from 1 to {_MOST_VALUES:,} values to try.")
    return values


def _count(m: float) -> float:
    return int(m) if m.is_integer() else m


def explore(
    X: Any,
    n_clusters: int | Iterable[int] | None = None,
    n_outliers: float | str | Iterable[float | str] | None = None,
    *,
    power: int = 2,
    sample_weight: Any = None,
    random_state: Any = None,
    verbose: bool = False,
) -> Exploration:
    """Fit a grid of cluster and outlier counts, and suggest one of each.

    The suggested m is what ``n_outliers="auto"`` finds at the suggested k, and is added to the
    grid. The suggested k is where the cost, without that junk, most sharply stops falling.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    n_clusters : int or iterable of int, optional
        The values of k. By default 1 to 30, or up to a fifth of the rows if that is less.
    n_outliers : int, float or iterable of these, optional
        The counts, or shares in [0, 1), to leave out. By default 0, 1, 2, 5 and 10%.
    power : {1, 2}, default=2
        2 for the cost of `KMeans`, 1 for that of `KMedian`.
    sample_weight : array-like of shape (n_samples,), optional
    random_state : int, Generator or RandomState, optional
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
    data = as_data(X, sample_weight)
    (n, d), total = data.shape, data.total_weight
    if n_clusters is None:
        n_clusters = range(1, min(_MOST_CLUSTERS, max(1, n // 5)) + 1)
    ks = sorted(
        {parameters.whole("n_clusters", k, 1, n) for k in _values("n_clusters", n_clusters)}
    )
    ms = {
        parameters.outlier_weight(m, total, data.counts_rows)
        for m in _values("n_outliers", _SHARES if n_outliers is None else n_outliers)
        if not parameters.is_auto(m)
    }
    work = (len(ms) + 1.0) * sum(ks) * (d + 8) * min(n, 300 * summary_size(ks[-1]))
    check_work(30 * work, f"A grid up to n_clusters={ks[-1]:,}", "Try fewer or lower values.")
    problem = Problem(data, ks[-1], 0.0, power, KMeans()._metric(data))
    if not _fits(problem, ks[-1]):
        raise ValueError(f"n_clusters={ks[-1]} is more than the rows' total weight, {total:g}.")
    with reporting(parameters.flag("verbose", verbose)) as problem.report:
        # With the most centres, no small cluster is taken for junk. The bend needs neighbours.
        m = junk_weight(problem)
        padded = sorted({max(1, ks[0] - 1), *ks, ks[-1] + 1})
        guide = _Curve(problem.replace(m=m), padded, rng, None)
        by_k = guide.bends()
        bends = np.array([by_k.get(k, math.nan) for k in ks])
        sharpness = np.nan_to_num(bends)
        clear = bool(sharpness.max() >= _CLEAR)
        k = ks[int(sharpness.argmax())] if clear or ks[0] > 1 else 1
        suggested = junk_weight(problem.replace(k=k)) if k < ks[-1] else m
        m_values, exact = sorted({*ms, suggested}), n <= _EXACT_ROWS
        costs = np.full((len(ks), len(m_values)), math.nan)
        for j, weight in enumerate(m_values):
            trimmed = problem.replace(m=weight)
            curve = guide if weight == m else _Curve(trimmed, ks, rng, guide)
            judge = trimmed if exact else curve.summary
            for i, count in enumerate(ks):
                if count in curve.fits:
                    costs[i, j] = judge.replace(k=count).evaluate(curve.fits[count].centers).cost
    return Exploration(
        k, _count(suggested), clear, ks, list(map(_count, m_values)),
        costs, bends, exact, total,
    )  # fmt: skip
