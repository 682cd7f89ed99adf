"""Trial fits on a sample, which find the spread of each feature within clusters.

A column's overall spread mixes the noise within segments with the gaps between them, so dividing
by it shrinks just the columns that tell segments apart. Trimmed k-means and rescaling alternate
instead, which climbs the likelihood of normal clusters that share one spread for each feature.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastclust.estimators.kmeans import KMeans
from fastclust.support import parameters
from fastclust.support.work import settled_threads
from fastclust.tables.prepare.missing import filled
from fastclust.tables.prepare.survey import Survey
from fastclust.tables.scaling import Rows, Scaling
from fastclust_kernels.arrays import F64, I32, I64, Bools

_ROUNDS = 4
_DONOR_ROWS = 50_000
_THOROUGH_ROWS = 2000
"""Fewer rows get a longer search. It costs little, and their gaps then depend less on the seed."""
_TRIAL_EFFORT = 0.1
"""Clear gaps are found at once, and a long search is spent on telling equally poor cuts apart."""
_CLEAR = 2.0
"""A separation that halving one cluster cannot give: 1.3 if it is normal, 1.7 if uniform."""
_WIDE = 1.5 * _CLEAR
_LEAST_GAIN = 0.02
"""Of log-likelihood for each row. Without gaps, rescaling goes on gaining less than this."""
_MOST_TOUCHING = 5
"""More clusters without a gap beside them are a continuum, not the parts of one wide segment."""


def is_handful(sizes: F64 | I64, n: float) -> Bools:
    """Mark the clusters that are too small to be a segment of ``n`` rows."""
    return sizes < max(5, n / 200)


class _Fit(NamedTuple):
    centers: F64
    labels: I32


def _trial_fit(
    rows: Rows, k: int, share: float, seed: int, donors: F64 | None = None, effort: float = 1.0
) -> _Fit:
    """Fit trimmed k-means to scaled rows that may have missing values."""

    def fit(X: F64, weights: F64) -> _Fit:
        m = int(share * len(X))
        care = float(np.clip(_THOROUGH_ROWS / len(X), 1, 4))
        model = KMeans(min(k, len(X) - m), n_outliers=m, effort=effort * care)
        # The rest of `fit` finds a threshold and warns the user, which takes half as long again.
        problem = model._problem(X, weights / weights.mean())
        with settled_threads():
            solution = model._solve(problem, parameters.generator(seed))
            return _Fit(solution.centers, problem.labels(solution))

    whole = np.asarray(~np.isnan(rows.X).any(axis=1))
    if whole.all():
        return fit(*rows)
    if donors is None and whole.sum() >= max(len(whole) / 5, 5 * k):
        donors = fit(*rows.where(whole)).centers
    if donors is None:  # filling with medians makes false clusters, which some rounds dissolve
        donors = Survey.of(rows.X).median[None]
        for _ in range(_ROUNDS):
            donors = fit(filled(rows.X, donors), rows.weights).centers
    return fit(filled(rows.X, donors), rows.weights)


def stand_ins(rows: Rows, count: int, share: float, seed: int) -> F64:
    """Return typical points of scaled rows, from which to fill their missing values."""
    some = rows.thinned(max(_DONOR_ROWS, 50 * count), seed)
    return np.asarray(_trial_fit(some, count, min(share, 0.5), seed).centers)


def _separations(centers: F64, errors: F64, labels: I32, least: F64) -> F64:
    """Return the distance between each two centres, over the sum of the deviations along it."""
    lengths = np.linalg.norm(centers[:, None] - centers, axis=2)
    deviations = np.zeros_like(lengths)
    for j in np.unique(labels):
        directions = (centers - centers[j]) / np.maximum(lengths[j], 1e-300)[:, None]
        across = ((errors[labels == j] @ directions.T) ** 2).mean(axis=0)
        deviations[j] = np.sqrt(np.maximum(across, directions**2 @ least**2))
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(np.nan_to_num(lengths / (deviations + deviations.T), nan=np.inf))


class Form(NamedTuple):
    """The features either all as they are, or with the skewed ones transformed."""

    X: F64
    survey: Survey
    log_slopes: F64
    """For each cell, of the transform."""


class Trial(NamedTuple):
    """What one fit says about the scale."""

    bent: Bools
    """The features whose clusters are more nearly normal when transformed."""
    within: F64
    centers: F64
    """Both are unscaled, with the features ``bent``."""
    surprise: float
    """Minus the mean log-likelihood of normal clusters with the spreads ``within``."""
    separation: float
    """The least gap between two clusters, over the sum of their deviations across it."""
    seam: F64
    """The direction of that gap, in scaled units."""
    is_clear: bool
    """Whether all clusters lie apart, and none is a mere handful."""
    has_island: bool
    """Whether some cluster, and no mere handful, lies far from all others."""
    touching: int
    """How many clusters have no clear gap to their nearest."""


class Trials(NamedTuple):
    plain: Form
    transformed: Form
    weights: F64
    adjustable: Bools
    """The features whose spread is to be found. The others keep their deviation."""
    pooled: Callable[[F64], F64]
    """Evens out the spreads of the features that must share one."""
    k: int
    share: float
    seed: int

    def _clusters(self, form: Form, labels: I32) -> tuple[F64, F64, F64]:
        """Return the centres, the spreads, and each feature's part in the surprise."""
        kept = labels >= 0
        unit, weights = form.survey.deviation, self.weights[kept]
        X = Scaling(form.survey.median, unit).apply(form.X[kept])
        seen, members = ~np.isnan(X), (labels[kept] == np.arange(self.k)[:, None]) * weights
        centers = members @ np.nan_to_num(X) / np.maximum(members @ seen, 1e-300)
        total = np.maximum(weights @ seen, 1e-300)
        within = unit * np.sqrt(weights @ np.nan_to_num(X - centers[labels[kept]]) ** 2 / total)
        within = np.where(self.adjustable, np.maximum(self.pooled(within), form.survey.least), unit)
        stretch = weights @ np.nan_to_num(form.log_slopes[kept]) / total
        return form.survey.median + unit * centers, within, np.log(within) - stretch

    def run(self, bent: Bools, spread: F64, centers: F64 | None = None) -> Trial:
        forms = self.transformed, self.plain
        scaling = Scaling(np.where(bent, *(form.survey.median for form in forms)), spread)
        X = scaling.apply(np.where(bent, *(form.X for form in forms)))
        donors = None if centers is None else scaling.apply(centers)
        model = _trial_fit(
            Rows(X, self.weights), self.k, self.share, self.seed, donors, _TRIAL_EFFORT
        )
        labels, kept = model.labels, model.labels >= 0
        errors = np.nan_to_num(X[kept] - model.centers[labels[kept]])
        # Missing cells must not make clusters look tight: they add to neither errors nor gaps.
        errors /= np.maximum(1 - np.isnan(X).mean(axis=0), 0.01)
        least = np.where(bent, *(form.survey.least for form in forms)) / spread
        gaps = _separations(model.centers, errors, labels[kept], least)
        a, b = np.unravel_index(gaps.argmin(), gaps.shape)
        separation, seam = float(gaps[a, b]), model.centers[a] - model.centers[b]
        small = is_handful(np.bincount(labels[kept], minlength=len(gaps)), len(X))
        is_clear = separation > _CLEAR and not small.any()
        has_island = bool((gaps.min(axis=1) > _WIDE)[~small].any())

        without = self._clusters(self.plain, labels)
        is_same = self.transformed is self.plain
        with_logs = without if is_same else self._clusters(self.transformed, labels)
        bent = (with_logs[2] < without[2]) | ~self.adjustable
        means, within, parts = (
            np.where(bent, *both) for both in zip(with_logs, without, strict=True)
        )
        shares = np.bincount(labels[kept], self.weights[kept]) / self.weights[kept].sum()
        surprise = parts.sum() - shares @ np.log(np.maximum(shares, 1e-300))
        touching = int(np.count_nonzero(gaps.min(axis=1) <= _CLEAR))
        return Trial(
            bent, within, means, surprise, separation, seam, is_clear, has_island, touching
        )

    def _rescalings(self, bent: Bools, spread: F64) -> Iterator[Trial]:
        """Fit and rescale in turn, until the spreads settle, or only drift through a continuum."""
        centers, surprise = None, np.inf
        for _ in range(_ROUNDS):
            yield (trial := self.run(bent, spread, centers))
            has_gaps = trial.is_clear or trial.has_island
            drifts = not has_gaps and surprise - trial.surprise < _LEAST_GAIN
            if drifts or np.ptp(np.log(trial.within / spread)) < 0.05:
                return
            bent, spread, centers, surprise = trial[:4]

    def best(self) -> Trial:
        """Return the likeliest trial, from a start at the overall spreads and one at the peaks."""
        survey, everywhere = self.transformed.survey, np.ones(len(self.adjustable), np.bool_)
        starts = (
            (everywhere, survey.deviation),
            (~self.adjustable, np.where(self.adjustable, self.plain.survey.peak, survey.deviation)),
        )
        trials = [trial for start in starts for trial in self._rescalings(*start)]
        best = min(trials, key=lambda trial: trial.surprise)
        # Rescaling can cut one island out of a continuum, so it must show at the overall spreads.
        best = trial = best._replace(has_island=best.has_island and trials[0].has_island)
        # k-means would rather halve a large, wide segment than find a small one, and the halves
        # then make their column look narrow. Give that column less say, if clear gaps follow.
        spread = best.within
        may_be_halved = best.separation < _WIDE and best.touching <= _MOST_TOUCHING
        for _ in range(_ROUNDS if may_be_halved else 0):
            blame = self.adjustable * trial.seam**2 / (trial.seam**2).max()
            spread = self.pooled(spread * (1 + 0.6 * blame))
            trial = self.run(best.bent, spread, best.centers)
            if trial.is_clear and trial.separation > 1.25 * best.separation:
                same = trial.bent == best.bent
                return trial._replace(
                    bent=best.bent, within=np.maximum(spread, same * trial.within)
                )
        return best
