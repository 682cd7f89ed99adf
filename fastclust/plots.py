"""Plots of a clustering. Each takes plain arrays and returns its Matplotlib axes."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastclust.support.extras import require
from fastclust_kernels.arrays import F64, I64

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Paul Tol's colour-blind-safe hues. Black is for outliers alone.
COLORS = (
    *("#4477aa", "#ee7733", "#228833", "#aa3377", "#66ccee"),
    *("#ccbb44", "#332288", "#ee6677", "#44aa99", "#997755"),
)
OUTLIER_COLOR = "#111111"
DRAWN = 6000
"""The most kept rows in a scatter plot; a tenth as many outliers."""
_NUMBERED = 30


def color(label: int) -> str:
    """Return the colour in which these plots draw a cluster, or the outliers for -1."""
    return OUTLIER_COLOR if label < 0 else COLORS[label % len(COLORS)]


def _axes(ax: "Axes | None") -> "Axes":
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _labels(labels: ArrayLike, n: int | None = None) -> I64:
    array = np.asarray(labels)
    if array.ndim != 1 or array.dtype.kind not in "iu" or n not in (None, len(array)):
        raise ValueError(f"labels must be one integer for each row, got shape {array.shape}.")
    if not len(array):
        raise ValueError("There are no rows to draw.")
    return array


def _some(rows: I64, most: int) -> I64:
    return rows if len(rows) <= most else np.random.default_rng(0).choice(rows, most, False)


def _leading(vectors: F64) -> F64:
    """Return the two directions along which some vectors are longest."""
    axes, found = (
        np.zeros((2, vectors.shape[1])),
        np.linalg.svd(vectors, full_matrices=False)[2][:2],
    )
    largest = found[np.arange(len(found)), np.abs(found).argmax(axis=1)]
    axes[: len(found)] = found * np.sign(largest)[:, None]
    return axes


def projection_axes(X: F64, labels: I64) -> F64:
    """Return the two directions in which the kept rows' clusters are best told apart.

    Principal axes serve the clusters that are far apart anyway, and may put near ones on top of
    each other. So pairs of clusters that a plane hides get more say in the next plane.
    """
    if X.shape[1] <= 2:
        return np.eye(2, X.shape[1])
    kept = (labels >= 0) | (labels.max() < 0)
    X, labels = X[kept], labels[kept]
    found, sizes = np.unique(labels, return_counts=True)
    means = np.array([X[labels == j].mean(axis=0) for j in found[np.argsort(-sizes)[:_NUMBERED]]])
    rows = X[:: len(X) // 1000 + 1] - X.mean(axis=0)
    rows /= np.linalg.norm(rows) or 1.0
    first, second = np.triu_indices(len(means), 1)
    gaps = means[first] - means[second]
    gaps = gaps[gaps.any(axis=1)]
    if len(gaps) < 3:  # the line through two centres, or the principal axes, hide nothing more
        return _leading(np.vstack([rows, *(10 * gap / np.linalg.norm(gap) for gap in gaps)]))
    gaps /= np.linalg.norm(gaps, axis=1).min()
    planes, say = [], (gaps**2).sum(axis=1) ** -2.0
    for _ in range(20):
        axes = _leading(gaps * np.sqrt(say / say.sum())[:, None])
        crowding = 1 / (((gaps @ axes.T) ** 2).sum(axis=1) + 0.01)
        planes.append((crowding.sum(), axes))
        say *= crowding**0.3
    return min(planes, key=lambda plane: plane[0])[1]


def plot_projection(X: ArrayLike, labels: ArrayLike, *, ax: "Axes | None" = None) -> "Axes":
    """Scatter the rows on the two axes that best show the kept rows' clusters.

    Outliers shape neither the axes nor their limits: those beyond the limits sit on the edge.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)
        As in ``labels_``, with -1 for outliers.
    ax : Axes, optional
    """
    X = np.asarray(X)
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, got shape {X.shape}.")
    labels, ax = _labels(labels, len(X)), _axes(ax)
    kept = _some(np.flatnonzero(labels >= 0), DRAWN)
    dropped = _some(np.flatnonzero(labels < 0), DRAWN // 10)
    basis = kept if len(kept) else dropped
    axes = projection_axes(X[basis].astype(np.float64), labels[basis])

    def project(rows: I64) -> F64:
        points: F64 = X[rows] @ axes.T
        if X.shape[1] == 1:  # spread out upward, so that density shows
            points[:, 1] = np.random.default_rng(0).random(len(rows))
        return points

    low, high = project(basis).min(axis=0), project(basis).max(axis=0)
    margin = np.where(high > low, high - low, 1 + np.abs(high)) * (0.15 if len(dropped) else 0.02)
    points, size = project(kept), float(np.clip(12_000 / max(len(kept), 1), 5, 30))
    colors = [color(label) for label in labels[kept]]
    ax.scatter(points[:, 0], points[:, 1], size, colors, alpha=0.6, linewidths=0)
    present = np.unique(labels[kept])
    for label in present if len(present) <= _NUMBERED else []:
        x, y = np.median(points[labels[kept] == label], axis=0)
        box = {"boxstyle": "circle", "fc": "white", "ec": color(label), "lw": 1.5}
        ax.text(x, y, str(label), ha="center", va="center", size=9, weight="bold", bbox=box)
    points = project(dropped)
    pinned = np.clip(points, low - margin, high + margin)
    beyond = (pinned != points).any(axis=1)
    for which, marker, name in ((~beyond, "x", "outlier"), (beyond, "d", "beyond the edge")):
        if which.any():
            ax.plot(
                *pinned[which].T, marker, ms=4, mew=0.8, mfc="none", c=OUTLIER_COLOR, label=name
            )
    if len(dropped):
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)
    low, high = low - 1.2 * margin, high + 1.2 * margin
    names = ("first axis", "second axis") if X.shape[1] > 2 else ("first column", "second column")
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel=names[0], ylabel=names[1])
    ax.yaxis.set_visible(X.shape[1] > 1)
    return ax


def plot_distances(
    distances: ArrayLike, n_outliers: int = 0, *, ax: "Axes | None" = None, presorted: bool = False
) -> "Axes":
    """Draw the distances from the farthest down. The outliers end where the curve falls steeply.

    Parameters
    ----------
    distances : array-like of shape (n_samples,)
        Such as ``-model.score_samples(X)``. NaN is ignored.
    n_outliers : int, default=0
        Where to draw the cut.
    ax : Axes, optional
    presorted : bool, default=False
        Whether ``distances`` is as ``numpy.sort`` leaves it, which saves a copy.
    """
    rising: Any = np.asarray(distances) if presorted else np.sort(np.ravel(distances))
    n, ax = int(np.searchsorted(rising, np.inf, "right")), _axes(ax)
    ax.set(xlabel="share of rows, farthest first", ylabel="distance")
    if not n:
        return ax
    ranks = np.unique(np.r_[np.geomspace(1, n, 1500).round(), n_outliers, n_outliers + 1])
    ranks = ranks[(ranks >= 1) & (ranks <= n)].astype(np.int64)
    values, shares, dropped = rising[n - ranks], ranks / len(rising), ranks <= n_outliers
    ax.plot(shares, values, color="#bbbbbb", lw=1)
    ax.plot(shares[~dropped], values[~dropped], ".", ms=3, color=COLORS[0], label="kept")
    if n_outliers:
        ax.plot(shares[dropped], values[dropped], ".", ms=3, color=OUTLIER_COLOR, label="outliers")
        cut = (n_outliers + 0.5) / len(rising)
        ax.axvline(cut, color="#cc3311", ls="--", label=f"cut at {n_outliers / len(rising):.2%}")
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    typical = abs(rising[n // 2])
    if 0 < 20 * typical < values[0]:  # or far outliers would flatten the rest
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(typical)))
        ax.set_ylim(top=2 * values[0])
    ax.set_ylim(bottom=min(0, values[-1]))
    ax.legend(frameon=False)
    return ax


def plot_sizes(labels: ArrayLike, *, ax: "Axes | None" = None) -> "Axes":
    """Draw one bar for each cluster, and one at -1 for the outliers."""
    found, sizes = np.unique(_labels(labels), return_counts=True)
    ax = _axes(ax)
    bars = ax.bar(found, sizes, color=[color(label) for label in found])
    if len(found) <= 12:
        ax.bar_label(bars, [f"{size:,}" for size in sizes], size=8)
        ax.set_xticks(found)
    ax.set(xlabel="cluster", ylabel="rows")
    return ax
