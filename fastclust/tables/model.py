"""A fitted estimator together with the way from a table's cells to its rows."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastclust.support.upgrade import upgraded
from fastclust.tables.labelled import Labelled, Scores
from fastclust.tables.options import ReadOptions, TableError, counted, shown
from fastclust.tables.phases import phase
from fastclust.tables.prepare.categories import watchers, worth_describing
from fastclust.tables.prepare.columns import check_degrees, check_readable
from fastclust.tables.prepare.encoding import CATEGORY, DATE, VECTOR, Column, Encoding
from fastclust.tables.prepare.missing import filled
from fastclust.tables.read.dates import Dates
from fastclust.tables.read.levels import Levels
from fastclust.tables.read.marks import Precedent
from fastclust.tables.read.scan import Readers, Scan
from fastclust.tables.read.sources import open_table
from fastclust.tables.read.table import Table, default_name
from fastclust.tables.read.vectors import Vectors
from fastclust.tables.scaling import EARTH_RADIUS, SCALES, Scaling
from fastclust.tables.spool import scratch
from fastclust.tables.training import Training
from fastclust_kernels.arrays import F64, I32

_FEATURES_AT_ONCE = 1 << 21


def own_centers(estimator: Any) -> F64 | None:
    """Return a fitted estimator's centres, if its clusters have any."""
    centers = getattr(estimator, "cluster_centers_", getattr(estimator, "means_", None))
    return None if centers is None else np.array(centers, np.float64)


@dataclass(eq=False, repr=False)
class TableModel:
    """What ``fit_table`` learned. It labels other tables, and ``fastclust.save`` stores it.

    Attributes
    ----------
    estimator : estimator
        Fitted to the scaled rows, with its own numbering of the clusters.
    columns : list of str
        The columns used, in the order of ``centers``.
    centers : ndarray of shape (n_clusters, n_columns)
        In the table's own units, largest cluster first. Dates are days since 1970, a vector takes
        as many places as it is long, and a category is NaN: the summary has its shares.
    categories : dict
        The common values of each category.
    scale : str
        The name of the scaling.
    scaling : (shift, spread)
        The estimator sees ``(feature - shift) / spread``. A number is one feature, after its
        transform if it has one; a category has one for each common value.
    threshold : float
        Rows at a greater distance are outliers.
    """

    estimator: Any
    columns: list[str]
    width: int
    """How many columns the table had in all."""
    scale: str
    scaling: Scaling
    scaled_centers: F64
    donors: F64
    """Scaled points from which missing values are filled."""
    numbers: I32
    """The number that each of the estimator's clusters is known by."""
    threshold: float
    encoding: Encoding
    training: Training | None = None
    """None if the training table is not known, as around a bare estimator."""
    labels_blank_rows: bool = False
    """Whether a row without data joins the largest cluster, in place of getting -1."""

    @classmethod
    def around(cls, estimator: Any) -> "TableModel":
        """Let an estimator that was fitted to unscaled rows label tables."""
        if (centers := own_centers(estimator)) is None:
            raise TableError(
                f"This {type(estimator).__name__} has no centres to fill missing values from. "
                "Fit it with the command or with fit_table to label tables."
            )
        k, d = centers.shape
        names = list(getattr(estimator, "feature_names_in_", map(default_name, range(d))))
        estimator = copy.copy(estimator)
        vars(estimator).pop("feature_names_in_", None)  # it will be given arrays
        unscaled, numbers = Scaling(np.zeros(d), np.ones(d)), np.arange(k, dtype=np.int32)
        threshold = float(estimator.threshold_)
        plain = Encoding([Column()] * d)
        return cls(
            estimator, names, d, "none", unscaled, centers, centers, numbers, threshold, plain
        )

    def __repr__(self) -> str:
        return f"TableModel({self.estimator!r}, columns={self.columns!r})"

    @property
    def centers(self) -> F64:
        return self.encoding.values(self.scaling.undo(self.scaled_centers))

    @property
    def categories(self) -> dict[str, list[str]]:
        pairs = zip(self.columns, self.encoding.columns, strict=True)
        return {name: list(column.levels) for name, column in pairs if column.levels}

    @property
    def distance_unit(self) -> float:
        """What the estimator's distances are multiplied by."""
        return EARTH_RADIUS if self.scale == "degrees" else 1.0

    def prepare(self, values: F64) -> F64:
        """Encode and scale rows of ``columns``, and fill what is missing, for the estimator."""
        return filled(self.scaling.apply(self.encoding.features(values)), self.donors)

    def score(self, scan: Scan, positions: list[int], verbose: bool) -> Scores:
        """Find each row's nearest cluster and its distance."""
        if self.scale == "degrees":
            check_degrees(scan, positions)
        untrimmed = copy.copy(self.estimator)
        untrimmed.threshold_ = np.inf
        nearest, distances = scratch(scan.n_rows, np.int32), scratch(scan.n_rows, np.float64)
        with_holes = without_cells = far_beyond = 0
        low, high = self._far_limits()
        step = _FEATURES_AT_ONCE // self.encoding.n_features + 1
        with phase("labelling", verbose) as advance:
            for rows, values in scan.blocks(positions):
                for start in range(0, len(values), step):
                    X = self.prepare(values[start : start + step])
                    own, part = untrimmed.predict(X), slice(start, start + step)
                    if own.min() < 0 or own.max() >= len(self.numbers):
                        raise TableError("The model puts a row in none of its clusters.")
                    nearest[rows][part] = self.numbers[own]
                    distances[rows][part] = 0.0 - self.distance_unit * untrimmed.score_samples(X)
                holes = np.isnan(values).sum(axis=1)
                blank = holes == values.shape[1]
                distances[rows][blank] = np.nan
                if not self.labels_blank_rows:
                    nearest[rows][blank] = -1
                with_holes += int(np.count_nonzero(holes))
                without_cells += int(blank.sum())
                far_beyond += int(((values < low) | (values > high)).any(axis=1).sum())
                advance(rows.stop / scan.n_rows)
        return Scores(nearest, distances, with_holes, without_cells, far_beyond)

    def _far_limits(self) -> tuple[F64, F64]:
        """Return the values that lie as far outside the training range as that range is wide."""
        owners = self.encoding.value_owners
        if self.training is not None:
            low, high = np.where(self.encoding.kinds == CATEGORY, np.nan, self.training.ranges)[
                :, owners
            ]
            with np.errstate(over="ignore"):
                return low - (high - low), high + (high - low)
        if self.encoding.columns != [Column()] * len(self.columns):  # it is being fitted
            return np.full(len(owners), -np.inf), np.full(len(owners), np.inf)
        # Only the centres are known, so allow ten times their extent, or 30 spreads.
        low, high = self.scaled_centers.min(axis=0), self.scaled_centers.max(axis=0)
        margin = max(10 * math.dist(low, high), 30 * (self.scale != "none")) or math.inf
        return self.scaling.undo(low - margin), self.scaling.undo(high + margin)

    def _readers(self, source: Table, positions: list[int], options: ReadOptions) -> Readers:
        readers: Readers = {}
        for j, column in zip(positions, self.encoding.columns, strict=True):
            if column.kind == CATEGORY:
                readers[j] = Levels(options.missing, column.levels, math.inf)
            elif column.kind == DATE:
                readers[j] = Dates(source.names[j], column.date_format)
            elif column.kind == VECTOR:
                readers[j] = Vectors(column.length)
        return readers

    def _check_columns(self, scan: Scan, positions: list[int]) -> None:
        """Refuse unreadable cells, and note what the model has to do without."""
        for j, column in zip(positions, self.encoding.columns, strict=True):
            profile = scan.profiles[j]
            check_readable(profile, scan.notation)
            if profile.width != column.length:
                raise TableError(
                    f"Column {shown(profile.name)} holds lists, and the model needs numbers."
                )
            if not profile.numbers:
                scan.notes.append(f"Column {shown(profile.name)} is empty.")
            if column.levels and (count := scan.levels[j].counts[len(column.levels) :].sum()):
                scan.notes.append(
                    f"In {counted(int(count), 'row')}, {shown(profile.name)} has a value that was "
                    f"rare or absent in the fit, such as "
                    f"{shown(scan.levels[j].names[len(column.levels)])}."
                )

    def _find_columns(self, source: Table) -> list[int]:
        """Return where the model's columns are in another table."""
        width, numbered = len(source.names), list(map(str, range(self.width)))
        unnamed = list(map(default_name, range(self.width)))
        for ours, theirs in ((numbered, unnamed), (unnamed, numbered)):  # X and pd.DataFrame(X)
            if source.names == theirs and set(self.columns) <= set(ours):
                places = {name: j for j, name in enumerate(ours)}
                return [places[name] for name in self.columns]
        positions = source.positions(self.columns, "The model needs")
        if source.unnamed & set(positions) and width > self.width:
            raise TableError(
                f"The model was fitted to {self.width} columns, and {source.title} has {width}, "
                "without names to choose by."
            )
        taken: dict[int, str] = {}
        for name, j in zip(self.columns, positions, strict=True):
            if taken.setdefault(j, name) != name:
                raise TableError(
                    f"The model needs both {shown(taken[j])} and {shown(name)}, and "
                    f"{source.title} has only {shown(source.names[j])}."
                )
        for j, name in taken.items():
            if width != self.width and any(twin not in taken for twin in source.twins(j)):
                raise TableError(f"The model needs {shown(name)}, which {source.title} has twice.")
        return positions

    def _precedent(self, names: list[str]) -> Precedent:
        """Return what tells 20.100 from 20100, for the model's columns under these names."""
        if (training := self.training) is not None:
            sizes = dict(zip(names, map(tuple, training.sizes.T), strict=True))
            return Precedent(training.decimal, training.grouped, sizes)
        margin = 3 * self.scaling.spread * (self.scale != "none")
        low = np.maximum(np.abs(self.centers).min(axis=0) - margin, 0)
        high = np.maximum(np.abs(self.centers).max(axis=0) + margin, 1)
        return Precedent(".", False, dict(zip(names, zip(low, high, strict=True), strict=True)))

    def predict(self, table: Any, *, verbose: bool = False, **reading: Any) -> Labelled:
        """Label the rows of another table. A row's label never depends on the other rows.

        Parameters
        ----------
        table : path, data frame or array
            Its columns are matched by name, whatever their order and case.
        verbose : bool, default=False
            Show progress on standard error.
        **reading
            Any of the fields of ``fastclust.tables.ReadOptions``. How the training table wrote
            its numbers and missing values is remembered.
        """
        options = ReadOptions(**reading)
        if (training := self.training) is not None:
            options = replace(
                options,
                missing=[*training.missing, *options.missing],
                units=[*training.units, *options.units],
                lenient=reading.get("lenient", training.lenient),
            )
        source = open_table(table, options)
        positions = self._find_columns(source)
        precedent = self._precedent([source.names[j] for j in positions])
        unused = sorted(set(range(len(source.names))) - set(positions))
        readers = self._readers(source, positions, options) | watchers(source, unused, options)
        with phase("reading", verbose) as advance:
            scan = Scan(source, positions, options, advance, readers, precedent)
        self._check_columns(scan, positions)
        scan.read_as_categories(described := worth_describing(scan, unused))
        scores = self.score(scan, positions, verbose)
        if scores.rows_far_beyond and self.threshold == math.inf:
            scan.notes.append(
                f"Found {counted(scores.rows_far_beyond, 'row')} far beyond the training data. "
                "The model was fitted without --outliers, so every row gets a cluster."
            )
        left_out = {source.names[j]: "not in the model" for j in unused}
        dropped = scores.distances > self.threshold
        return Labelled(self, scan, positions, scores, dropped, left_out, described, is_fit=False)

    def __getstate__(self) -> dict[str, Any]:
        return {"estimator": self.estimator, **self.to_stored()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self.from_stored(state["estimator"], upgraded(TableModel, state))))

    def to_stored(self) -> dict[str, Any]:
        """Return everything but the estimator as numbers, strings and arrays."""
        return {
            "columns": self.columns,
            "width": self.width,
            "scale": self.scale,
            "encoding": [column.to_stored() for column in self.encoding.columns],
            "labels_blank_rows": self.labels_blank_rows,
            "shift": self.scaling.shift,
            "spread": self.scaling.spread,
            "centers": self.scaled_centers,
            "donors": self.donors,
            "numbers": self.numbers,
            "threshold": self.threshold,
            "training": self.training and self.training._asdict(),
        }

    @classmethod
    def from_stored(cls, estimator: Any, stored: dict[str, Any]) -> "TableModel":
        """Undo ``to_stored``, trusting nothing."""
        d, columns, numbers = estimator.n_features_in_, stored["columns"], stored["numbers"]
        k = getattr(estimator, estimator._count_parameter)

        def finite(name: str, *shape: int) -> F64:
            array = np.asarray(stored[name], np.float64)
            if array.shape != shape or not array.size or not np.isfinite(array).all():
                raise ValueError(f"its {name} must be finite and of shape {shape}")
            return array

        encoded = [Column.from_stored(column) for column in stored["encoding"]]
        if sum(column.n_features for column in encoded) != d:
            raise ValueError("its encoding does not give the estimator's features")
        encoding, n_columns = Encoding(encoded), len(encoded)
        scaling = Scaling(finite("shift", d), finite("spread", d))
        centers, donors = finite("centers", k, d), finite("donors", len(stored["donors"]), d)
        threshold = float(stored["threshold"])
        for name, sound in {
            "columns": isinstance(columns, list)
            and len({c for c in columns if type(c) is str}) == n_columns,
            "width": len(columns) == n_columns <= stored["width"],
            "scale": stored["scale"] in SCALES,
            "spread": scaling.spread.min() > 0,
            "centers": len(getattr(estimator, "cluster_centers_", centers)) == k,
            "numbers": np.array_equal(np.sort(numbers), np.arange(k)),
            "threshold": not np.isnan(threshold),
        }.items():
            if not sound:
                raise ValueError(f"its {name} cannot be right")
        numbers = np.asarray(numbers, np.int32)
        return cls(
            estimator,
            columns,
            stored["width"],
            stored["scale"],
            scaling,
            centers,
            donors,
            numbers,
            threshold,
            encoding,
            stored["training"] and Training.from_stored(stored["training"], encoding, k),
            bool(stored["labels_blank_rows"]),
        )
