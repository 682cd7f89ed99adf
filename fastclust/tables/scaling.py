"""Putting columns on one scale, in a way that junk cannot distort.

A column's overall spread mixes the noise within segments with the gaps between them, so dividing
by it shrinks just the columns that tell segments apart. Trial fits on a sample find the spread
within clusters instead, from the rows that they keep.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastclust.estimators.kmeans import KMeans
from fastclust.tables.holes import filled
from fastclust_kernels.arrays import F64, I64, Bools

SCALES = ("clusters", "robust", "standard", "none")
_FARTHEST = 1e100
"""Scaled values stop here, so that their squares stay finite."""
_GROSS = 30.0
"""A cell this many robust spreads from its column's median takes no part in trial fits."""
_ROUNDS = 4
_TRIAL_ROWS, _TRIAL_CLUSTERS = 10_000, 64
_MOST_STRETCH = 50.0
# For a normal variable, in deviations: from the first decile to the last, and the median error.
_DECILES, _MEDIAN_ERROR = 2.563, 0.6745


class Scaling(NamedTuple):
    shift: F64
    spread: F64

    def apply(self, X: F64) -> F64:
        with np.errstate(over="ignore"):
            scaled = X - self.shift
            scaled /= self.spread
        return np.clip(scaled, -_FARTHEST, _FARTHEST, out=scaled)

    def undo(self, X: F64) -> F64:
        return X * self.spread + self.shift


class Rows(NamedTuple):
    """Rows with NaN for holes, and their positive weights."""

    X: F64
    weights: F64

    def where(self, which: Bools | I64) -> "Rows":
        return Rows(self.X[which], self.weights[which])

    def thinned(self, size: int, seed: int) -> "Rows":
        return self if len(self.X) <= size else self.where(spread_out(len(self.X), size, seed))

    def scaled(self, scaling: Scaling) -> "Rows":
        return Rows(scaling.apply(self.X), self.weights)


def spread_out(n: int, size: int, seed: int) -> I64:
    """Draw one row from each of ``size`` equal runs, so that row order does not matter."""
    if n <= size:
        return np.arange(n)
    edges = np.arange(size + 1) * n // size
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])


def _survey_column(cells: F64) -> tuple[float, float, float, float, float]:
    values = np.sort(np.clip(cells[~np.isnan(cells)], -1e300, 1e300))
    if not len(values) or values[0] == values[-1]:
        return float(values[:1].sum()), 1.0, 1.0, 1.0, 0.0
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9], method="nearest")
    apart = np.quantile(np.abs(values[values != median] - median), 0.5, method="lower")
    # Deciles see the small segments that quartiles miss, but a tenth of junk would move them.
    spread = min((high - low) / _DECILES, 5 * apart / _MEDIAN_ERROR)
    if sparse := high == low:  # mostly zero: the other values set the scale
        spread = apart / _DECILES
    spread = max(spread, 1e-300)
    steps = np.diff(values[np.abs(values - median) <= _GROSS * spread])
    grain = np.quantile(steps[steps > 0], 0.5, method="lower") if steps.any() else 0.0
    window = max(1, len(values) // 5)
    narrowest = (values[window:] - values[:-window]).min()
    least = spread if sparse else spread / _MOST_STRETCH
    peak = np.clip(max(narrowest, grain / 2), least, spread) if narrowest else spread
    return median, spread, peak, least, grain


class Survey(NamedTuple):
    """Each column by itself."""

    median: F64
    spread: F64
    peak: F64
    """The spread of the densest fifth of the values."""
    least: F64
    """The least spread that trial fits may conclude."""
    grain: F64
    """The usual step between neighbouring values: 1 for counts, next to 0 for measurements."""

    @classmethod
    def of(cls, X: F64) -> "Survey":
        return cls(*np.array([_survey_column(cells) for cells in X.T]).T)

    def gross(self, X: F64) -> Bools:
        """Mark the rows with a cell far beyond the rest of its column."""
        reach = _GROSS * self.spread
        return np.asarray(((self.median - reach > X) | (self.median + reach < X)).any(axis=1))


def trial_fit(rows: Rows, k: int, share: float, seed: int, donors: F64 | None = None) -> KMeans:
    """Fit trimmed k-means to scaled rows that may have holes."""

    def fit(X: F64, weights: F64) -> KMeans:
        m = int(share * len(X))
        model = KMeans(min(k, len(X) - m), n_outliers=m, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(X, sample_weight=weights / weights.mean())

    whole = np.asarray(~np.isnan(rows.X).any(axis=1))
    if whole.all():
        return fit(*rows)
    if donors is None and whole.sum() >= max(len(whole) / 5, 5 * k):
        donors = fit(*rows.where(whole)).cluster_centers_
    if donors is None:  # filling with medians makes false clusters, which some rounds dissolve
        donors = Survey.of(rows.X).median[None]
        for _ in range(_ROUNDS):
            donors = fit(filled(rows.X, donors), rows.weights).cluster_centers_
    return fit(filled(rows.X, donors), rows.weights)


def _rescalings(
    rows: Rows, survey: Survey, start: F64, k: int, share: float, seed: int
) -> Iterator[tuple[float, F64]]:
    """Fit and rescale in turn. Yield each spread, after a measure of how well its fit explains
    the rows: their surprise under normal clusters that share those spreads."""
    spread, donors = start, None
    for _ in range(_ROUNDS):
        scaled = rows.scaled(Scaling(survey.median, spread))
        model = trial_fit(scaled, k, share, seed, donors)
        labels, kept = model.labels_[model.labels_ >= 0], scaled.where(model.labels_ >= 0)
        squares = (kept.X - model.cluster_centers_[labels]) ** 2
        seen = kept.weights @ ~np.isnan(squares)
        variance = kept.weights @ np.nan_to_num(squares) / np.where(seen > 0, seen, 1)
        # Rounding hides a spread of grain/√12. Without it, any 0/1 column would explain all.
        within = spread * np.sqrt(variance + (survey.grain / spread) ** 2 / 12)
        within = np.maximum(within, survey.least)
        shares = np.bincount(labels, kept.weights) / kept.weights.sum()
        yield np.log(within).sum() - shares @ np.log(np.maximum(shares, 1e-300)), within
        if np.ptp(np.log(within / spread)) < 0.05:
            return
        spread, donors = within, model.cluster_centers_ * (spread / within)


def find_scaling(
    rows: Rows, survey: Survey, scale: str, k: int, share: float, seed: int
) -> Scaling:
    """Return the scaling named ``scale``, for ``k`` clusters and a ``share`` of outliers."""
    d = rows.X.shape[1]
    if scale == "none":
        return Scaling(np.zeros(d), np.ones(d))
    robust = Scaling(survey.median, survey.spread)
    if scale == "standard":
        columns = [cells[~np.isnan(cells)] for cells in robust.apply(rows.X).T]
        moments = [(c.mean(), c.std() or 1.0) if len(c) else (0.0, 1.0) for c in columns]
        mean, deviation = np.array(moments).T
        return Scaling(robust.undo(mean), deviation * robust.spread)
    rows = rows.thinned(_TRIAL_ROWS, seed)
    gross = survey.gross(rows.X)
    rows, k = rows.where(~gross), min(k, _TRIAL_CLUSTERS)
    if scale == "robust" or len(rows.X) < 5 * k:  # too few rows to show a cluster's spread
        return robust
    share = min(max(share - gross.mean(), 0.0) + 0.01, 0.5)
    trials = (
        trial
        for start in (survey.spread, survey.peak)
        for trial in _rescalings(rows, survey, start, k, share, seed)
    )
    return Scaling(survey.median, min(trials, key=lambda trial: trial[0])[1])
