"""Putting columns on one scale, in a way that junk cannot distort.

A column's overall spread mixes the noise within segments with the gaps between them, so dividing
by it shrinks just the columns that tell segments apart. Trial fits on a sample find the spread
within clusters instead, from the rows that they keep.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from fastclust.estimators.kmeans import KMeans
from fastclust.support import notices
from fastclust.tables.prepare.missing import filled
from fastclust_kernels.arrays import F64, I64, Bools

SCALES = ("clusters", "robust", "standard", "none")
UNKNOWN_SHARE = 0.02
"""What trial fits leave out while the share of junk is yet to be found."""
_FARTHEST = 1e100
"""Scaled values stop here, so that their squares stay finite."""
_GROSS = 30.0
"""A cell this many robust spreads from its column's median takes no part in trial fits."""
_ROUNDS = 4
_TRIAL_ROWS, _TRIAL_CLUSTERS, _DONOR_ROWS = 10_000, 64, 50_000
_MOST_STRETCH = 50.0
_CLEAR = 2.0
"""A separation that halving one cluster cannot give: 1.3 if it is normal, 1.7 if uniform."""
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


def _grain(values: F64, spread: float) -> float:
    """Return the usual step between the levels of a column of counts or flags, or else 0."""
    levels, counts = np.unique(values, return_counts=True)
    common = counts > max(1, len(values) / 200)  # junk between the levels makes no level
    steps = np.diff(levels[common])
    steps = steps[steps <= _GROSS * spread]  # and nor does a placeholder
    if not len(steps) or counts[common].sum() < 0.8 * len(values):
        return 0.0
    return float(np.quantile(steps, 0.5, method="lower"))


def _survey_column(cells: F64) -> tuple[float, float, float, float]:
    values = np.sort(np.clip(cells[~np.isnan(cells)], -1e300, 1e300))
    if not len(values) or values[0] == values[-1]:
        return float(values[:1].sum()), 1.0, 1.0, 1.0
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9], method="nearest")
    apart = np.quantile(np.abs(values[values != median] - median), 0.5, method="lower")
    # Deciles see the small segments that quartiles miss, but a tenth of junk would move them.
    spread = min((high - low) / _DECILES, 5 * apart / _MEDIAN_ERROR)
    if sparse := high == low:  # mostly zero: the other values set the scale
        spread = apart / _DECILES
    spread = max(spread, 1e-300)
    window = max(1, len(values) // 5)
    narrowest = (values[window:] - values[:-window]).min()
    # Split by a 0/1 column, clusters have no spread in it, and it would outweigh all others.
    least = max(spread if sparse else spread / _MOST_STRETCH, _grain(values, spread) / 2)
    peak = min(narrowest or spread, spread)
    return median, max(spread, least), max(peak, least), least


class Survey(NamedTuple):
    """Each column by itself."""

    median: F64
    spread: F64
    peak: F64
    """The spread of the densest fifth of the values."""
    least: F64
    """The least spread that trial fits may conclude."""

    @classmethod
    def of(cls, X: F64) -> "Survey":
        return cls(*np.array([_survey_column(cells) for cells in X.T]).T)

    def gross(self, X: F64) -> Bools:
        """Mark the rows with a cell far beyond the rest of its column."""
        reach = _GROSS * self.spread
        return np.asarray(((self.median - reach > X) | (self.median + reach < X)).any(axis=1))


def _trial_fit(rows: Rows, k: int, share: float, seed: int, donors: F64 | None = None) -> KMeans:
    """Fit trimmed k-means to scaled rows that may have holes."""

    def fit(X: F64, weights: F64) -> KMeans:
        m = int(share * len(X))
        model = KMeans(min(k, len(X) - m), n_outliers=m, random_state=seed)
        with notices.collecting():  # not the user's fit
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


def stand_ins(rows: Rows, count: int, share: float, seed: int) -> F64:
    """Return typical points of scaled rows, from which to fill their holes."""
    some = rows.thinned(max(_DONOR_ROWS, 50 * count), seed)
    return np.asarray(_trial_fit(some, count, min(share, 0.5), seed).cluster_centers_)


class _Trial(NamedTuple):
    """What one fit says about the scale. Spreads and centres are in the table's units."""

    spread: F64
    """The one that the fit used."""
    centers: F64
    within: F64
    surprise: float
    """Minus the mean log-likelihood of normal clusters with the spreads ``within``."""
    smallest: int
    """The number of rows in the smallest cluster."""
    separation: float
    """The least gap between two clusters, over the sum of their deviations across it."""
    seam: F64
    """The direction of that gap, in scaled units."""


class _Trials(NamedTuple):
    rows: Rows
    survey: Survey
    k: int
    share: float
    seed: int

    def run(self, spread: F64, before: _Trial | None) -> _Trial:
        scaled = self.rows.scaled(Scaling(self.survey.median, spread))
        donors = before.centers / spread if before else None
        model = _trial_fit(scaled, self.k, self.share, self.seed, donors)
        labels, kept = model.labels_[model.labels_ >= 0], scaled.where(model.labels_ >= 0)
        centers, least = model.cluster_centers_, self.survey.least / spread
        errors = kept.X - centers[labels]
        seen, errors = kept.weights @ ~np.isnan(errors), np.nan_to_num(errors)
        within = np.sqrt(kept.weights @ errors**2 / np.where(seen > 0, seen, 1))
        within = spread * np.maximum(within, least)
        shares = np.bincount(labels, kept.weights) / kept.weights.sum()
        surprise = np.log(within).sum() - shares @ np.log(np.maximum(shares, 1e-300))
        weakest = _weakest_gap(centers, errors, labels, least)
        smallest = int(np.bincount(labels, minlength=self.k).min())
        return _Trial(spread, centers * spread, within, surprise, smallest, *weakest)

    def rescalings(self, start: F64) -> Iterator[_Trial]:
        """Fit and rescale in turn, until the spreads settle."""
        trial = None
        for _ in range(_ROUNDS):
            yield (trial := self.run(trial.within if trial else start, trial))
            if np.ptp(np.log(trial.within / trial.spread)) < 0.05:
                return

    def best_spread(self) -> F64:
        starts = self.survey.spread, self.survey.peak
        trials = (trial for start in starts for trial in self.rescalings(start))
        best = trial = min(trials, key=lambda trial: trial.surprise)
        # k-means would rather halve a large, wide segment than find a small one, and the halves
        # then make their column look narrow. Give that column less say, if clear gaps follow.
        spread = best.within
        for _ in range(_ROUNDS if best.separation < 1.5 * _CLEAR else 0):
            spread = spread * (1 + 0.6 * trial.seam**2 / (trial.seam**2).max())
            trial = self.run(spread, trial)
            if trial.separation > max(_CLEAR, 1.25 * best.separation):
                return np.asarray(np.maximum(spread, trial.within))
        return best.within


def _weakest_gap(centers: F64, errors: F64, labels: I64, least: F64) -> tuple[float, F64]:
    if len(centers) == 1:
        return np.inf, np.ones(len(least))
    lengths = cdist(centers, centers)
    deviations = np.zeros_like(lengths)
    for j in np.unique(labels):
        directions = (centers - centers[j]) / np.maximum(lengths[j], 1e-300)[:, None]
        across = ((errors[labels == j] @ directions.T) ** 2).mean(axis=0)
        deviations[j] = np.sqrt(np.maximum(across, directions**2 @ least**2))
    with np.errstate(invalid="ignore", divide="ignore"):
        separations = np.nan_to_num(lengths / (deviations + deviations.T), nan=np.inf)
    a, b = np.unravel_index(separations.argmin(), separations.shape)
    return float(separations[a, b]), centers[a] - centers[b]


def has_clear_gaps(
    rows: Rows, survey: Survey, spread: F64, k: int, share: float, seed: int
) -> bool:
    """Tell whether ``k`` clusters at this scale all lie apart, and none is a mere handful."""
    trials = _Trials(rows.thinned(_TRIAL_ROWS, seed), survey, k, min(share + 0.002, 0.5), seed)
    trial = trials.run(spread, None)
    return trial.separation > _CLEAR and trial.smallest >= max(10, len(trials.rows.X) / 200)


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
    share = min(max(share - gross.mean(), 0.0) + 0.002 if share else 0.01, 0.5)
    return Scaling(survey.median, _Trials(rows, survey, k, share, seed).best_spread())
