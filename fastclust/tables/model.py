"""A fitted estimator together with the way from a table's cells to its rows."""

import copy
import math
from typing import Any

import numpy as np

from fastclust.support.upgrade import upgraded
from fastclust.tables import storing
from fastclust.tables.fitted import Fitted, own_centers
from fastclust.tables.labelled import Labelled
from fastclust.tables.matching import read_for
from fastclust.tables.options import TableError, counted
from fastclust.tables.prepare.directions import compares_directions
from fastclust.tables.prepare.encoding import Column, Encoding
from fastclust.tables.prepare.intake import Names, named_columns
from fastclust.tables.read.table import default_name
from fastclust.tables.scaling import Scaling
from fastclust.tables.scoring import far_limits, score
from fastclust.tables.write.terminal import Printed


class TableModel(Fitted, Printed):
    """What ``fit_table`` learned. It labels other tables, and ``fastclust.save`` stores it.

    Attributes
    ----------
    estimator : estimator
        Fitted to the scaled rows, with its own numbering of the clusters.
    columns : list of str
        The columns used, in the order of ``centers``.
    centers : ndarray of shape (n_clusters, n_columns)
        In the table's own units, largest cluster first. Dates are days since 1970, a vector takes
        as many places as it is long, and a category or flag is NaN: the summary has its shares.
    categories : dict
        The common values of each category.
    scale : str
        The name of the scaling.
    scaling : (shift, spread)
        The estimator sees ``(feature - shift) / spread``. A number is one feature, after its
        transform if it has one; a category has one for each common value; a place is in km.
    threshold : float
        Rows at a greater distance are outliers.
    """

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
        model = cls(
            estimator, names, d, "none", unscaled, centers, centers, numbers, threshold, plain
        )
        model.by_direction = compares_directions(estimator)
        return model

    def __repr__(self) -> str:
        return f"TableModel({self.estimator!r}, columns={self.columns!r})"

    def predict(
        self, table: Any, *, describe: Names = None, verbose: bool = False, **reading: Any
    ) -> Labelled:
        """Label the rows of another table. A row's label never depends on the other rows.

        Parameters
        ----------
        table : path, data frame or array
            Its columns are matched by name, whatever their order and case.
        describe : list of str, optional
            Further columns that the summary and the report may show.
        verbose : bool, default=False
            Show progress on standard error.
        **reading
            Any of the fields of ``fastclust.tables.ReadOptions``. How the training table wrote
            its numbers and missing values is remembered.
        """
        scan, positions = read_for(self, table, verbose, reading)
        described = [
            j for j in named_columns(scan.table, describe, "--describe") if j not in positions
        ]
        scores = score(self, scan, positions, verbose, far_limits(self))
        if scores.rows_far_beyond and self.threshold == math.inf:
            scan.notes.append(
                f"Found {counted(scores.rows_far_beyond, 'row')} far beyond the training data. "
                "The model was fitted without --outliers, so every row gets a cluster."
            )
        reasons = dict.fromkeys(range(len(scan.table.names)), "not in the model")
        reasons |= dict.fromkeys(described, "described")
        left_out = {scan.table.names[j]: reasons[j] for j in sorted(reasons.keys() - positions)}
        dropped = scores.distances > self.threshold
        return Labelled(self, scan, positions, scores, dropped, left_out, described, is_fit=False)

    def to_stored(self) -> dict[str, Any]:
        """Return everything but the estimator as numbers, strings and arrays."""
        return storing.to_stored(self)

    @classmethod
    def from_stored(cls, estimator: Any, stored: dict[str, Any]) -> "TableModel":
        """Undo ``to_stored`` of any release."""
        return cls(**vars(storing.from_stored(estimator, upgraded(cls, stored))))

    def __getstate__(self) -> dict[str, Any]:
        return {"estimator": self.estimator, **self.to_stored()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self.from_stored(state["estimator"], state)))
