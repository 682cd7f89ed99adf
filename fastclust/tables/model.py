"""A fitted estimator together with the way from a table's cells to its rows."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclust.tables.labelled import Labelled, Scores
from fastclust.tables.options import ReadOptions, TableError, shown
from fastclust.tables.phases import phase
from fastclust.tables.prepare.columns import check_readable
from fastclust.tables.prepare.missing import filled
from fastclust.tables.read.scan import Scan
from fastclust.tables.read.sources import open_table
from fastclust.tables.read.table import default_name, name_key
from fastclust.tables.scaling import SCALES, Scaling
from fastclust.tables.spool import scratch
from fastclust_kernels.arrays import F64, I32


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
        In the table's own units, largest cluster first.
    scale : str
        The name of the scaling.
    scaling : (shift, spread)
        A scaled cell is ``(cell - shift) / spread``.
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
    """Scaled points from which holes are filled."""
    numbers: I32
    """The number that each of the estimator's clusters is known by."""
    threshold: float

    @classmethod
    def around(cls, estimator: Any) -> "TableModel":
        """Let an estimator that was fitted to unscaled rows label tables."""
        if (centers := own_centers(estimator)) is None:
            raise TableError(
                f"This {type(estimator).__name__} has no centres to fill holes from. "
                "Fit it with the command or with fit_table to label tables."
            )
        k, d = centers.shape
        names = list(getattr(estimator, "feature_names_in_", map(default_name, range(d))))
        estimator = copy.copy(estimator)
        vars(estimator).pop("feature_names_in_", None)  # it will be given arrays
        unscaled, numbers = Scaling(np.zeros(d), np.ones(d)), np.arange(k, dtype=np.int32)
        threshold = float(estimator.threshold_)
        return cls(estimator, names, d, "none", unscaled, centers, centers, numbers, threshold)

    def __repr__(self) -> str:
        return f"TableModel({self.estimator!r}, columns={self.columns!r})"

    @property
    def centers(self) -> F64:
        return self.scaling.undo(self.scaled_centers)

    def prepare(self, values: F64) -> F64:
        """Scale rows of ``columns`` and fill their holes, as the estimator needs them."""
        return filled(self.scaling.apply(values), self.donors)

    def score(self, scan: Scan, positions: list[int], verbose: bool) -> Scores:
        """Find each row's nearest cluster and its distance."""
        untrimmed = copy.copy(self.estimator)
        untrimmed.threshold_ = np.inf
        nearest, distances = scratch(scan.n_rows, np.int32), scratch(scan.n_rows, np.float64)
        with_holes = without_cells = 0
        with phase("labelling", verbose) as advance:
            for rows, values in scan.blocks(positions):
                X = self.prepare(values)
                own = untrimmed.predict(X)
                if own.min() < 0 or own.max() >= len(self.numbers):
                    raise TableError("The model puts a row in none of its clusters.")
                nearest[rows] = self.numbers[own]
                holes = np.isnan(values).sum(axis=1)
                blank = holes == len(positions)
                distances[rows] = np.where(blank, np.nan, 0.0 - untrimmed.score_samples(X))
                with_holes += int(np.count_nonzero(holes))
                without_cells += int(blank.sum())
                advance(rows.stop / scan.n_rows)
        return Scores(nearest, distances, with_holes, without_cells)

    def predict(self, table: Any, *, verbose: bool = False, **reading: Any) -> Labelled:
        """Label the rows of another table. A row's label never depends on the other rows.

        Parameters
        ----------
        table : path, data frame or array
            Its columns are matched by name, whatever their order and case.
        verbose : bool, default=False
            Show progress on standard error.
        **reading
            Any of the fields of ``fastclust.tables.ReadOptions``.
        """
        options = ReadOptions(**reading)
        source = open_table(table, options)
        positions = source.positions(self.columns, "The model needs")
        if source.is_matrix and len(source.names) > self.width:
            raise TableError(
                f"The model was fitted to {self.width} columns, and {source.title} has "
                f"{len(source.names)}, without names to choose by."
            )
        with phase("reading", verbose) as advance:
            scan = Scan(source, positions, options, advance)
        for profile in scan.profiles.values():
            check_readable(profile, scan.notation)
            if not profile.numbers:
                scan.notes.append(f"Column {shown(profile.name)} is empty.")
        scores = self.score(scan, positions, verbose)
        used = set(positions)
        left_out = {
            name: "not in the model" for j, name in enumerate(source.names) if j not in used
        }
        return Labelled(self, scan, positions, scores, scores.distances > self.threshold, left_out)

    def to_stored(self) -> dict[str, Any]:
        """Return everything but the estimator as numbers, strings and arrays."""
        return {
            "columns": self.columns,
            "width": self.width,
            "scale": self.scale,
            "shift": self.scaling.shift,
            "spread": self.scaling.spread,
            "centers": self.scaled_centers,
            "donors": self.donors,
            "numbers": self.numbers,
            "threshold": self.threshold,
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

        scaling = Scaling(finite("shift", d), finite("spread", d))
        centers, donors = finite("centers", k, d), finite("donors", len(stored["donors"]), d)
        threshold = float(stored["threshold"])
        for name, sound in {
            "columns": isinstance(columns, list) and len(set(map(name_key, columns))) == d,
            "width": len(columns) == d <= stored["width"],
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
        )
