"""Finding the nearest cluster and the distance of every row in a table."""

import copy
import math

import numpy as np

from fastclust.tables.fitted import Fitted
from fastclust.tables.labelled import Scores
from fastclust.tables.options import TableError
from fastclust.tables.phases import phase
from fastclust.tables.prepare.columns import check_degrees
from fastclust.tables.prepare.directions import has_data
from fastclust.tables.prepare.encoding import CATEGORY
from fastclust.tables.prepare.places import near
from fastclust.tables.read.scan import Scan
from fastclust.tables.scaling import rows_of_only, rows_with
from fastclust.tables.spool import scratch
from fastclust_kernels.arrays import F64, I32

_FEATURES_AT_ONCE = 1 << 19


def _measure(model: Fitted, values: F64) -> tuple[I32, F64]:
    """Return some rows' clusters and distances. A row without data has no distance."""
    untrimmed = copy.copy(model.estimator)
    untrimmed.threshold_ = np.inf
    X = model.scaled(values)
    blank = ~has_data(X, model.by_direction)
    if model.encoding.columns_of(CATEGORY):  # a missing category may have a feature
        blank |= rows_of_only(np.isnan(values))
    X = model.complete(X)
    if model.by_direction:
        X[blank] = 1.0
    own = untrimmed.predict(X)
    if own.min() < 0 or own.max() >= len(model.numbers):
        raise TableError("The model puts a row in none of its clusters.")
    nearest = model.numbers[own]
    distances = 0.0 - model.distance_unit * np.asarray(untrimmed.score_samples(X), np.float64)
    distances[blank] = np.nan
    if not model.labels_blank_rows:
        nearest[blank] = -1
    return nearest, distances


def score(
    model: Fitted,
    scan: Scan,
    positions: list[int],
    verbose: bool,
    limits: tuple[F64, F64] | None = None,
) -> Scores:
    """Score the rows, whose columns are at ``positions``, and count those beyond ``limits``."""
    if model.scale == "degrees":
        check_degrees(scan, positions)
    nearest, distances = scratch(scan.n_rows, np.int32), scratch(scan.n_rows, np.float64)
    with_holes = without_cells = far_beyond = 0
    step = _FEATURES_AT_ONCE // model.encoding.n_features + 1
    with phase("labelling", verbose) as advance:
        for rows, values in scan.blocks(positions):
            for start in range(0, len(values), step):
                part = slice(start, start + step)
                nearest[rows][part], distances[rows][part] = _measure(model, values[part])
            blank = np.isnan(distances[rows])
            with_holes += int(np.count_nonzero(rows_with(np.isnan(values)) | blank))
            without_cells += int(np.count_nonzero(blank))
            if limits:
                for v in model.encoding.longitudes():
                    values[:, v] = near(values[:, v], (limits[0][v] + limits[1][v]) / 2)
                far_beyond += int(rows_with((values < limits[0]) | (values > limits[1])).sum())
            advance(rows.stop / scan.n_rows)
    return Scores(nearest, distances, with_holes, without_cells, far_beyond)


def far_limits(model: Fitted) -> tuple[F64, F64]:
    """Return the values that lie as far outside the training range as that range is wide."""
    if model.training is not None:
        ranges = np.where(model.encoding.kinds == CATEGORY, np.nan, model.training.ranges)
        low, high = ranges[:, model.encoding.value_owners]
        with np.errstate(over="ignore"):
            return low - (high - low), high + (high - low)
    # Only the centres are known, so allow ten times their extent, or 30 spreads.
    low, high = model.scaled_centers.min(axis=0), model.scaled_centers.max(axis=0)
    margin = max(10 * math.dist(low, high), 30 * (model.scale != "none")) or math.inf
    return model.scaling.undo(low - margin), model.scaling.undo(high + margin)
