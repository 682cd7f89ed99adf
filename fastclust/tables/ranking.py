"""After a fit: which rows of the whole table are outliers, and the clusters' numbers by size."""

import math

import numpy as np

from fastclust.backends import Cut
from fastclust.data import UNIT_WEIGHTS
from fastclust.support import parameters
from fastclust.tables.estimating import Task
from fastclust.tables.explain.memory import remember
from fastclust.tables.labelled import Labelled
from fastclust.tables.model import TableModel
from fastclust.tables.prepare.intake import Intake
from fastclust.tables.scaling import spread_out
from fastclust.tables.scoring import score
from fastclust.tables.spool import scratch
from fastclust_kernels.arrays import F64, I32, Bools


def _trim(intake: Intake, distances: F64, m: float) -> tuple[Bools, float]:
    """Mark the rows beyond the cut that drops weight ``m``, and return the last distance kept."""
    n = len(distances)
    dropped = np.zeros(n, np.bool_)
    if m == 0:
        return dropped, math.inf
    # A cut takes no NaN and nothing negative, as a mixture's distances can be.
    keys, least = scratch(n, np.float64), min(0.0, np.fmin.reduce(distances))
    for rows in intake.scan.slices():
        keys[rows] = np.nan_to_num(distances[rows] - least, nan=0.0)
    # The selection copies the rows from a floor upward, so a good guess at one saves memory.
    floor = np.quantile(keys[spread_out(n, 100_000, 0)], max(0, 0.99 - 2 * m / intake.total_weight))
    weights = UNIT_WEIGHTS if intake.weights is None else intake.weights
    cut = Cut.among(keys, weights, m, float(floor))
    for rows in intake.scan.slices():
        dropped[rows] = ~cut.counted_from(rows.start).keeps(keys[rows]) & ~np.isnan(distances[rows])
    return dropped, float(np.fmax.reduce(distances, where=~dropped, initial=least))


def _outliers(task: Task, intake: Intake, distances: F64, unit: float) -> tuple[Bools, float]:
    """Mark the table's outliers, and return the threshold for later tables."""
    estimator, automatic = task.estimator, parameters.is_auto(task.n_outliers)
    m = float(estimator.n_outliers_) if automatic else task.m
    if not task.n_outliers or (m and not (automatic and task.is_sampled)):
        return _trim(intake, distances, m)
    # Rows that the fit did not see are judged as predict will judge those of a later table.
    fitted = distances[task.indices[estimator.labels_ >= 0]] if automatic else distances
    threshold = float(np.fmax.reduce(fitted))
    if automatic and math.isfinite(estimator.threshold_):
        threshold = max(threshold, unit * estimator.threshold_)
    return distances > threshold, threshold


def _numbers_by_size(intake: Intake, clusters: I32, dropped: Bools, centers: F64) -> I32:
    sizes = np.zeros(len(centers))
    for rows in intake.scan.slices():
        weights = ~dropped[rows] * (1.0 if intake.weights is None else intake.weights[rows])
        sizes += np.bincount(clusters[rows] + 1, weights, len(centers) + 1)[1:]
    return np.argsort(np.lexsort((*centers.T[::-1], -sizes))).astype(np.int32)


def label(model: TableModel, task: Task, intake: Intake, verbose: bool) -> Labelled:
    """Label every row, and complete the model with its threshold, numbers and training record."""
    scan, positions, fitted = intake.scan, intake.positions, task.estimator.labels_
    scores = score(model, scan, positions, verbose)
    dropped, threshold = _outliers(task, intake, scores.distances, model.distance_unit)
    model.threshold = max(threshold, model.distance_unit * model.threshold)
    if task.limits_sizes:  # the limits hold for the fit's own labels, also where rows tie
        dropped[task.indices] = fitted < 0
        scores.nearest[task.indices[fitted >= 0]] = fitted[fitted >= 0]
    model.numbers = _numbers_by_size(intake, scores.nearest, dropped, model.scaled_centers)
    model.scaled_centers = model.scaled_centers[np.argsort(model.numbers)]
    for rows in scan.slices():
        scores.nearest[rows] = np.append(model.numbers, -1)[scores.nearest[rows]]
    left_out, described = intake.left_out, intake.described
    result = Labelled(model, scan, positions, scores, dropped, left_out, described, is_fit=True)
    model.training = remember(result)
    return result
