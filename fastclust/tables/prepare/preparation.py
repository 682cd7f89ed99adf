"""Choosing the transforms and the scale with which a table is clustered."""

from typing import NamedTuple

import numpy as np

from fastclust.support.workers import by_columns, cached_parts, mapped
from fastclust.tables.options import TableError
from fastclust.tables.prepare.encoding import (
    CATEGORY,
    LATITUDE,
    LONGITUDE,
    NUMBER,
    SCALARS,
    VECTOR,
    Column,
    Encoding,
)
from fastclust.tables.prepare.skew import Log, fit_log
from fastclust.tables.prepare.survey import Survey
from fastclust.tables.prepare.trials import Form, Trial, Trials
from fastclust.tables.scaling import Rows, Scaling
from fastclust_kernels.arrays import F64, Bools

UNKNOWN_SHARE = 0.02
"""What trial fits leave out while the share of outliers is yet to be found."""
_SURVEYED_ROWS, _TRIAL_ROWS, _TRIAL_CLUSTERS = 200_000, 10_000, 64
_TRIAL_FEATURES = 200
"""Beyond so many, no one column's scale matters enough to pay for trial fits."""
_TIED = 0.25
"""A column with this share of equal cells keeps its overall scale. Such cells form a
cluster with no spread, so it would always seem to have clear gaps."""
_FLAG = 0.0, 1.0, 1.0, 1.0, 1.0, 0.5, 1.0
"""The survey of a category's feature. Two levels are then as far apart as two random values of a
standardised number."""


class Preparation(NamedTuple):
    encoding: Encoding
    scaling: Scaling
    scale: str
    """The name of the scaling, which is never "auto"."""

    def scaled(self, rows: Rows) -> Rows:
        X = np.empty((len(rows.X), self.encoding.n_features))

        def fill(part: slice) -> None:
            X[part] = self.scaling.apply(self.encoding.features(rows.X[part]))

        list(mapped(fill, cached_parts(*X.shape)))
        return Rows(X, rows.weights)

    def unshifted(self) -> "Preparation":
        """The same with zero left where it is, since directions are taken from there."""
        return self._replace(scaling=self.scaling._replace(shift=np.zeros_like(self.scaling.shift)))


def _survey(X: F64, encoding: Encoding) -> Survey:
    """Survey the features. Those of a category stay 0 and 1; vectors and maps keep their shape."""
    flags = encoding.features_of(CATEGORY)
    table = np.tile(np.array(_FLAG)[:, None], encoding.n_features)
    table[:, ~flags] = Survey.of(X[:, ~flags] if flags.any() else X)
    for c in encoding.columns_of(VECTOR):
        table[1:-1, encoding.span(c)] = np.sqrt(np.mean(table[1, encoding.span(c)] ** 2))
    return Survey(table[0], *map(encoding.pooled, table[1:]))


def _fit_logs(X: F64, features: set[int], forced: bool) -> dict[int, Log]:
    def fit(part: slice, columns: F64) -> list[tuple[int, Log | None]]:
        numbered = enumerate(columns, part.start)
        return [(f, fit_log(cells, forced)) for f, cells in numbered if f in features]

    return {f: log for found in by_columns(fit, X) for f, log in found if log}


class Preparer:
    """Holds all that does not depend on the number of clusters.

    ``transform`` lists the columns that must be transformed; None leaves it to their skew.
    """

    def __init__(
        self, rows: Rows, encoding: Encoding, scale: str, transform: list[int] | None, seed: int
    ) -> None:
        self.scale, self.seed, self.is_forced = scale, seed, transform is not None
        rows = rows.thinned(_SURVEYED_ROWS, seed)
        if scale == "degrees":
            encoding = Encoding([Column(LATITUDE), Column.of_longitudes(rows.X)])
        self._in_km = scale in ("auto", "km") and encoding.features_of(LATITUDE, LONGITUDE).all()
        if scale == "km" and not self._in_km:
            raise TableError("--scale km needs a table of only latitudes and longitudes.")
        self.rows = Rows(encoding.features(rows.X), rows.weights)
        chosen = encoding.columns_of(NUMBER) if transform is None else transform
        features = encoding.feature_starts[chosen].tolist()
        if transform is None:  # a logarithm would bend a map
            features = np.setdiff1d(features, np.r_[0:0, *encoding.coordinates()]).tolist()
        logs = _fit_logs(self.rows.X, set(features), self.is_forced) if features else {}
        self.encoding = encoding.with_logs(logs)
        self.bent = self.rows.X
        if logs:
            self.bent = self.encoding.features(rows.X)
        if scale not in ("none", "degrees"):
            self.survey = _survey(self.bent, encoding)

    def gross(self, values: F64) -> Bools:
        """Mark the rows with a cell far beyond the rest of its column."""
        if self.scale in ("none", "degrees"):
            return np.zeros(len(values), np.bool_)
        features, parts = self.encoding.features, cached_parts(*values.shape)
        return np.concatenate(list(mapped(lambda p: self.survey.gross(features(values[p])), parts)))

    def _trials(self, k: int, share: float) -> Trials | None:
        """Set up trial fits, unless there are too few rows to show a cluster's spread."""
        plain = self.rows.thinned(_TRIAL_ROWS, self.seed)
        bent = Rows(self.bent, self.rows.weights).thinned(_TRIAL_ROWS, self.seed).X
        gross, k = self.survey.gross(bent), min(k, _TRIAL_CLUSTERS)
        plain, bent = plain.where(~gross), bent[~gross]
        adjustable = self.encoding.features_of(*SCALARS) & (self.survey.tied < _TIED)
        if len(bent) < 5 * k or not adjustable.any():
            return None
        slopes, survey = np.zeros_like(bent), np.array(self.survey)
        for f, log in [] if self.is_forced else self.encoding.logs():
            slopes[:, f] = log.log_slope(plain.X[:, f])
            survey[:, [f]] = Survey.of(self.rows.X[:, [f]])
        transformed = Form(bent, self.survey, slopes)
        as_given = transformed
        if not self.is_forced and any(self.encoding.logs()):
            as_given = Form(plain.X, Survey(*survey), np.zeros_like(bent))
        share = min(max(share - gross.mean(), 0.0) + 0.002 if share else 0.01, 0.5)
        return Trials(
            as_given,
            transformed,
            plain.weights,
            adjustable,
            self.encoding.pooled,
            k,
            share,
            self.seed,
        )

    def overall(self, share: float) -> Preparation:
        """Return the preparation that looks at each column by itself."""
        encoding, scale, d = self.encoding, self.scale, self.encoding.n_features
        if scale in ("none", "degrees"):
            unit = 180 / np.pi if scale == "degrees" else 1.0
            return Preparation(encoding, Scaling(np.zeros(d), np.full(d, unit)), scale)
        if self._in_km:
            return Preparation(encoding, Scaling(np.zeros(d), np.ones(d)), "km")
        if scale in ("auto", "trimmed"):
            # Where no row is to be left out, a long tail must not take all the centres.
            spread = self.survey.deviation if share else self.survey.tailed
            return Preparation(encoding, Scaling(self.survey.median, spread), "trimmed")
        robust = Scaling(self.survey.median, self.survey.robust)
        if scale != "standard":
            return Preparation(encoding, robust, scale)
        mean, deviation, X = np.zeros(d), np.ones(d), robust.apply(self.bent)
        for f in np.flatnonzero(encoding.features_of(*SCALARS) & ~np.isnan(X).all(axis=0)):
            mean[f], deviation[f] = np.nanmean(X[:, f]), np.nanstd(X[:, f]) or 1.0
        spread = encoding.pooled(deviation * robust.spread)
        return Preparation(encoding, Scaling(robust.undo(mean), spread), scale)

    def within(self, k: int, share: float) -> tuple[Preparation, Trial] | None:
        """Scale by the spread within ``k`` clusters, and return the trial fit that found it."""
        is_wanted = self.scale == "auto" and k > 1 and self.encoding.n_features <= _TRIAL_FEATURES
        trials = self._trials(k, share) if is_wanted or self.scale == "clusters" else None
        if trials is None:
            return None
        best = trials.best()
        if self._in_km:
            return self.overall(share), best
        logs = {f: log for f, log in self.encoding.logs() if best.bent[f] or self.is_forced}
        shift = np.where(best.bent, self.survey.median, trials.plain.survey.median)
        scaling = Scaling(shift, best.within)
        return Preparation(self.encoding.with_logs(logs), scaling, "clusters"), best

    def has_gaps(self, k: int) -> bool:
        """Tell whether the rows without gross cells form ``k`` clusters that all lie apart."""
        found = self.within(k, 0.0)
        return found is not None and found[1].is_clear

    def choose(self, k: int, share: float) -> Preparation:
        """Return the preparation for ``k`` clusters and a ``share`` of outliers.

        Where clusters overlap, the spread within them only echoes the cuts that k-means made, and
        rescaling by it lets one column take over. So "auto" uses it only where there are true gaps,
        which inflate the overall spread: between all clusters, or a wide one around any of them.
        """
        if not self._in_km and (found := self.within(k, share)):
            preparation, trial = found
            if trial.is_clear or trial.has_island or self.scale == "clusters":
                return preparation
        return self.overall(share)
