"""From a table's values to the features that an estimator sees, before they are scaled.

A row's *values* are one number for each column: the number itself, a date's days or a category's
code; a vector gives several. Among the *features*, each common level of a category has a 0/1
column of its own, a skewed number is transformed, and a latitude and a longitude become km.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastclust.tables.prepare.places import Map, near, on_earth
from fastclust.tables.prepare.skew import Log
from fastclust_kernels.arrays import F64, I64, Bools

KINDS = "number", "date", "category", "vector", "latitude", "longitude"
NUMBER, DATE, CATEGORY, VECTOR, LATITUDE, LONGITUDE = KINDS
SCALARS = NUMBER, DATE, LATITUDE, LONGITUDE
"""The kinds whose cell is one quantity, so that they have a median."""


class Column(NamedTuple):
    """How one column is used."""

    kind: str = NUMBER
    length: int = 1
    """A vector's."""
    levels: Sequence[str] = ()
    """A category's common values. A rare or unseen one is 0 in all of their features."""
    counts_missing: bool = False
    """Whether a missing category is a level, after the others. If not, it is filled."""
    date_format: str | None = None
    log: Log | None = None
    west: float = -180.0
    """Longitudes are written from here to 360 degrees further east."""
    partner: int | None = None
    map: Map | None = None
    """For a longitude, which column is its latitude, and what turns the two into features.

    An easting has its northing for a partner, and needs no map.
    """

    @classmethod
    def of_longitudes(cls, degrees: F64) -> "Column":
        """Return the column for the longitudes in rows of latitude and longitude."""
        return cls(LONGITUDE, west=0.0 if (degrees[on_earth(degrees), 1] > 180).any() else -180.0)

    def written(self, longitudes: F64) -> F64:
        """Return longitudes as this column writes them."""
        return near(longitudes, self.west + 180)

    @property
    def n_features(self) -> int:
        if self.map:  # the latitude has the first of the map's two or three
            return 1 if self.map.is_flat else 2
        return len(self.levels) + self.counts_missing if self.kind == CATEGORY else self.length

    def to_stored(self) -> dict[str, Any]:
        return {k: v for k, v in self._asdict().items() if v != self._field_defaults[k]}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Column":
        """Rebuild it from a file, trusting nothing."""
        self = cls(**stored)
        log = None if self.log is None else Log(*map(float, self.log))
        self = self._replace(log=log, map=None if self.map is None else Map(*self.map))
        if not (
            self.kind in KINDS
            and type(self.length) is int
            and (self.length == 1 or (self.length > 1 and self.kind == VECTOR))
            and all(type(level) is str for level in self.levels)
            and type(self.counts_missing) is bool
            and self.n_features > 0
            and isinstance(self.date_format, str | None)
            and self.west in (-180, 0)
            and (not self.map or (self.kind == LONGITUDE and np.isfinite(self.map).all()))
        ) or (
            log
            and not (
                self.kind == NUMBER
                and np.isfinite(log).all()
                and min(log.unit, log.top - log.origin, log.slope) > 0
            )
        ):
            raise ValueError("the encoding of a column cannot be right")
        return self


class Encoding:
    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = list(columns)
        lengths, widths = [c.length for c in columns], [c.n_features for c in columns]
        self.value_starts = np.cumsum([0, *lengths])
        self.feature_starts = np.cumsum([0, *widths])
        self.n_features = int(self.feature_starts[-1])
        self.value_owners = np.repeat(np.arange(len(columns)), lengths)
        self.feature_owners = np.repeat(np.arange(len(columns)), widths)
        """The column that each value and each feature belongs to."""
        self.kinds = np.array([column.kind for column in columns])
        owners = self.feature_owners
        within = np.arange(self.n_features) - self.feature_starts[owners]
        self._sources = self.value_starts[owners] + within * self.features_of(VECTOR)
        self._is_plain = not any(c.kind == CATEGORY or c.log or c.map for c in columns)
        partners = [column.partner for column in columns if column.map]
        if partners and sorted(partners, key=str) != sorted(self.columns_of(LATITUDE), key=str):
            raise ValueError("its latitudes and longitudes are not in pairs")

    def columns_of(self, *kinds: str) -> list[int]:
        return [c for c, column in enumerate(self.columns) if column.kind in kinds]

    def features_of(self, *kinds: str) -> Bools:
        return np.isin(self.kinds, kinds)[self.feature_owners]

    def span(self, c: int) -> slice:
        """Return where a column's features are."""
        return slice(self.feature_starts[c], self.feature_starts[c + 1])

    def logs(self) -> Iterator[tuple[int, Log]]:
        """Yield each transformed feature with its transform."""
        for c, column in enumerate(self.columns):
            if column.log:
                yield int(self.feature_starts[c]), column.log

    def places(self) -> Iterator[tuple[I64, I64, Map]]:
        """Yield where each place has its two values and its features, and its map."""
        for c, column in enumerate(self.columns):
            if column.map and (partner := column.partner) is not None:
                features = np.r_[self.span(partner), self.span(c)]
                yield self.value_starts[[partner, c]], features, column.map

    def coordinates(self) -> Iterator[I64]:
        """Yield the features of each place, be it in degrees or on a map's grid."""
        for c, column in enumerate(self.columns):
            if column.partner is not None:
                yield np.r_[self.span(column.partner), self.span(c)]

    def longitudes(self) -> list[int]:
        """Return where the longitudes are among the values."""
        return [int(self.value_starts[c]) for c in self.columns_of(LONGITUDE)]

    def pooled(self, spreads: F64) -> F64:
        """Give the features of each place one spread, the root mean square of theirs."""
        spreads = spreads.copy()
        for features in self.coordinates():
            spreads[features] = np.hypot.reduce(spreads[features]) / np.sqrt(len(features))
        return spreads

    def with_logs(self, logs: dict[int, Log]) -> "Encoding":
        """Return the encoding in which just these features are transformed."""
        pairs = zip(self.columns, self.feature_starts.tolist(), strict=False)
        return Encoding([column._replace(log=logs.get(f)) for column, f in pairs])

    def features(self, values: F64) -> F64:
        """Return the features, which may be ``values`` itself."""
        if self._is_plain:
            return values
        is_same_width = values.shape[1] == self.n_features  # then a copy does, and is faster
        X: F64 = values.copy() if is_same_width else np.take(values, self._sources, axis=1)
        for c in self.columns_of(CATEGORY):
            column, codes = self.columns[c], values[:, self.value_starts[c]]
            flags, missing = X[:, self.span(c)], np.isnan(codes)
            flags[:, : len(column.levels)] = codes[:, None] == np.arange(len(column.levels))
            if column.counts_missing:
                flags[:, -1] = missing
            else:
                flags[missing] = np.nan
        for f, log in self.logs():
            X[:, f] = log.apply(X[:, f])
        for pair, features, chart in self.places():
            X[:, features] = chart.apply(values[:, pair])
        return X

    def values(self, X: F64) -> F64:
        """Undo ``features`` for centres. A mix of levels has no code, so a category gets NaN."""
        X = X.copy()
        for f, log in self.logs():
            X[:, f] = log.undo(X[:, f])
        values = np.full((len(X), len(self.value_owners)), np.nan)
        numeric = ~self.features_of(CATEGORY)
        values[:, self._sources[numeric]] = X[:, numeric]
        for pair, features, chart in self.places():
            values[:, pair] = chart.undo(X[:, features])
            values[:, pair[1]] = self.columns[self.value_owners[pair[1]]].written(
                values[:, pair[1]]
            )
        return values
